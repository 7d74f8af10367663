"""Distinguishing an output of `replay` or `simulate` from a user's log, which has the same format.

The marker is an extended attribute, so the content is unchanged. It includes the size and modification time,
so any change invalidates it. Without extended attributes, no file counts as an output.
"""

import os
import sys
from contextlib import suppress
from pathlib import Path
from typing import Final

_ATTRIBUTE: Final = "user.navwatch.written_by"


def mark_as_output(path: Path, command: str) -> None:
    if sys.platform == "linux":
        with suppress(OSError):
            os.setxattr(path, _ATTRIBUTE, _compute_marker(path, command))


def is_marked_output(path: Path, command: str) -> bool:
    if sys.platform == "linux":
        with suppress(OSError):
            return os.getxattr(path, _ATTRIBUTE) == _compute_marker(path, command)
    return False


def _compute_marker(path: Path, command: str) -> bytes:
    status = path.stat()
    return f"{command} {status.st_size} {status.st_mtime_ns}".encode()
