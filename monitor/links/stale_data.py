"""Flushing of unread data from a pipe or pty, so that a reader that resumes gets no stale fix."""

import os
import stat
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
lazy import fcntl
lazy import termios

from .spool import STANDARD_OUTPUT, FileWriter, OutputHealth, Spool

STANDARD_OUTPUT_PATH = "/proc/self/fd/1"
"""On Linux, opens a pipe again, with flags that the processes which share standard output do not see."""
UNREAD_TIMEOUT_S = 1.5
"""Unread data is flushed at this age. At 1 Hz, a reader may miss one epoch and catch up at the next."""
_MAX_LIVE_WRITE_BYTES = 2048
"""A larger write holds ten or more epochs, so the source is a piped log. Such data is never flushed."""


class StaleDataFlusher:
    def __init__(self) -> None:
        self.stalled = False
        self.unread_since_s: float | None = None

    def flush_if_stale(self, has_unread: bool, discard_unread: Callable[[], None]) -> None:
        """Call before each write. `has_unread` is true while earlier bytes remain unread."""
        now_s = time.monotonic()
        if not has_unread:
            self.unread_since_s, self.stalled = now_s, False
        elif self.unread_since_s is None:
            self.unread_since_s = now_s
        elif now_s - self.unread_since_s >= UNREAD_TIMEOUT_S:
            discard_unread()
            self.unread_since_s, self.stalled = now_s, True


def is_pipe(name: str) -> bool:
    """True for a FIFO, and for "-" if standard output is a pipe. Only Linux can open that one's read end."""
    if name == "-":
        return sys.platform == "linux" and stat.S_ISFIFO(os.fstat(1).st_mode)
    return Path(name).is_fifo()


class FlushingPipeWriter:
    def __init__(self, name: str, health: OutputHealth) -> None:
        if name == "-":
            name, self._path, self._descriptor = STANDARD_OUTPUT, STANDARD_OUTPUT_PATH, 1
        else:  # O_RDWR keeps the FIFO open while readers connect and disconnect
            self._path, self._descriptor = name, os.open(name, os.O_RDWR | os.O_NONBLOCK)
        self._spool = Spool(name, FileWriter(name, self._descriptor, is_live=True), health)
        self._flusher = StaleDataFlusher()

    def write(self, data: bytes) -> None:
        if len(data) > _MAX_LIVE_WRITE_BYTES:
            self._flusher.unread_since_s = None
        else:
            has_unread = any(fcntl.ioctl(self._descriptor, termios.FIONREAD, bytes(4)))
            self._flusher.flush_if_stale(has_unread, self._discard_unread)
        self._spool.stalled = self._flusher.stalled
        self._spool.write(data)

    def close(self) -> None:
        if self._flusher.stalled:
            self._discard_unread()
        self._spool.close()

    def _discard_unread(self) -> None:
        self._spool.discard_queue_and_report_lost()
        with suppress(OSError), open(os.open(self._path, os.O_RDONLY | os.O_NONBLOCK), "rb", 0) as reader:
            reader.read(1 << 20)
