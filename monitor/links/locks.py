"""Advisory file locks, so that two runs do not write to one file."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
lazy import fcntl


def try_lock(descriptor: int) -> bool:
    """Take an exclusive lock. False if another process holds it; true if the file system has no locks."""
    if sys.platform != "win32":
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except OSError as error:
            return not isinstance(error, BlockingIOError)
    return True


@contextmanager
def hold_lock_file(path: Path) -> Iterator[bool]:
    """Create and lock `path`, and delete it on exit. Yields false if another process holds the lock."""
    while True:
        with open(os.open(path, os.O_RDONLY | os.O_CREAT, 0o666), "rb", 0) as file:
            if not try_lock(file.fileno()):
                yield False
                return
            if os.fstat(file.fileno()).st_nlink:  # otherwise its holder deleted it after it was opened here
                try:
                    yield True
                finally:
                    with suppress(OSError):
                        path.unlink()
                return
