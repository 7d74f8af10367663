"""Queued writing to files and standard output, so that a full disk or stalled reader blocks no live feed."""

import errno
import os
import select
import threading
import time
import zlib
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from math import inf
from pathlib import Path
from typing import Final, Literal, Protocol

from navwatch.config.errors import InputError

STANDARD_OUTPUT: Final = "standard output"
"""The display name of standard output in events and error messages."""
NOT_READ_REASON: Final = "it is not being read"
_DISK_FULL_ERRNOS: Final = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
MAX_QUEUED_BYTES = 4 << 20
"""Over an hour of JSON records at 1 Hz."""
MAX_QUEUED_AGE_S = 5.0
"""Older navigation data would mislead its reader."""
RETRY_INTERVAL_S = 1.0
FIFO_TIMEOUT_S = 5.0
"""On a live feed, a write fails if a FIFO has no reader, or its reader takes no byte, for this long."""
_FIFO_POLL_INTERVAL_S: Final = 0.05
_ITEM_OVERHEAD_BYTES: Final = 150
_BATCH_SIZE_BYTES: Final = 1 << 16
_MIN_LIVE_QUEUE_FILL_TIME_S: Final = 20.0
"""Queueing `MAX_QUEUED_BYTES` in less time takes over 280 epochs per second, as from a piped log."""
_MAX_LIVE_HZ: Final = 200
_MAX_LIVE_WRITE_BYTES: Final = 8192
"""About ten JSON records."""
_MAX_RETAINED_EVENT_WRITES: Final = 500
SHUTDOWN_TIMEOUT_S: Final = 1.5
_JOIN_TIMEOUT_S: Final = 0.25


class OutputHealth:
    """The status of a live run's outputs, reported to the monitor from their writer threads."""

    def __init__(self, supports_backpressure: bool = False) -> None:
        self.supports_backpressure = supports_backpressure
        self.changes: deque[tuple[Literal["output_lost", "output_restored"], str, str | None]] = deque()
        self.backpressured: set[str] = set()
        """The outputs whose full queue pauses the source, because a log is piped in at full speed."""
        self._lost_outputs: set[str] = set()
        self._shutdown_deadline_s = inf

    def report_lost(self, name: str, reason: str) -> None:
        if name not in self._lost_outputs:
            self._lost_outputs.add(name)
            self.changes.append(("output_lost", name, reason))

    def report_working(self, name: str) -> None:
        """Queue "output_restored" if `name` was reported lost."""
        if name in self._lost_outputs:
            self._lost_outputs.discard(name)
            self.changes.append(("output_restored", name, None))

    def set_shutdown_deadline(self) -> None:
        """Limit `join_thread` to `SHUTDOWN_TIMEOUT_S` from now. Called when the run is asked to stop."""
        self._shutdown_deadline_s = min(self._shutdown_deadline_s, time.monotonic() + SHUTDOWN_TIMEOUT_S)

    def join_thread(self, thread: threading.Thread) -> None:
        thread.join(_JOIN_TIMEOUT_S)
        while thread.is_alive() and time.monotonic() < self._shutdown_deadline_s:
            thread.join(_JOIN_TIMEOUT_S)


class Writer(Protocol):
    def write(self, data: bytes) -> None: ...

    def close(self) -> None: ...


class FileWriter:
    """Bytes that a failed `write` left unwritten are written first by the next, so no line is truncated."""

    def __init__(
        self, path: str, descriptor: int | None = None, header: bytes = b"", is_live: bool = False
    ) -> None:
        """Without `descriptor`, the file is opened at the first write, since opening a FIFO blocks.

        With `is_live`, a FIFO's `write` raises `TimeoutError` after `FIFO_TIMEOUT_S` without progress.
        """
        self._path, self._descriptor = path, descriptor
        self._timeout_s = FIFO_TIMEOUT_S if is_live and Path(path).is_fifo() else None
        self._gzip = zlib.compressobj(wbits=31) if path.lower().endswith(".gz") else None
        self._unwritten = header

    def write(self, data: bytes) -> None:
        if self._gzip and data:
            data = self._gzip.compress(data) + self._gzip.flush(zlib.Z_SYNC_FLUSH)
        self._unwritten += data
        if self._descriptor is None:
            self._descriptor = (
                _open_fifo(self._path, self._timeout_s) if self._timeout_s else open_for_writing(self._path)
            )
        while self._unwritten:
            try:
                self._unwritten = self._unwritten[os.write(self._descriptor, self._unwritten) :]
            except BlockingIOError:  # a FIFO, or another process made standard output non-blocking
                if not select.select([], [self._descriptor], [], self._timeout_s)[1]:
                    raise TimeoutError(errno.ETIMEDOUT, NOT_READ_REASON) from None
            except OSError as error:
                error.filename = self._path
                raise

    def close(self) -> None:
        if self._descriptor in (None, 1, 2):
            return
        try:
            if self._gzip:
                self._unwritten += self._gzip.flush()
                self.write(b"")
        finally:
            os.close(self._descriptor)


def open_for_writing(path: str | os.PathLike[str], flags: int = os.O_APPEND) -> int:
    return os.open(path, os.O_WRONLY | os.O_CREAT | flags | getattr(os, "O_BINARY", 0), 0o666)


def _open_fifo(path: str, timeout_s: float) -> int:
    deadline_s = time.monotonic() + timeout_s
    while time.monotonic() < deadline_s:
        try:
            return os.open(path, os.O_WRONLY | os.O_NONBLOCK)
        except OSError as error:
            if error.errno != errno.ENXIO:  # no reader yet
                raise
        time.sleep(_FIFO_POLL_INTERVAL_S)
    raise TimeoutError(errno.ETIMEDOUT, NOT_READ_REASON)


@contextmanager
def translate_open_errors(name: str, live: bool) -> Iterator[None]:
    """Convert an `OSError` on opening `name` to `InputError`. If `live`, ignore a full disk."""
    try:
        yield
    except OSError as error:
        if not (live and error.errno in _DISK_FULL_ERRNOS):
            raise InputError(
                f"Cannot write to {name}: {error.strerror}. "
                "Check the directory, its permissions and its free space."
            ) from None


class Spool:
    """A queue and a thread in front of `writer`. When the queue is full, the oldest writes are dropped.

    After an `OSError`, empty writes are retried until one succeeds. `write_interval_s` is the minimum time
    between writes, which saves wake-ups where latency does not matter. With `drop_stale`, real-time epochs
    are also dropped after `MAX_QUEUED_AGE_S`, since the reader would treat them as current.
    `try_write` writes all of its data or none, and never blocks. It is tried first while nothing is queued.
    """

    def __init__(
        self,
        name: str,
        writer: Writer,
        health: OutputHealth,
        write_interval_s: float = 0.0,
        drop_stale: bool = False,
        try_write: Callable[[bytes], bool] | None = None,
    ) -> None:
        self._name, self._writer, self._health, self._write_interval_s = (
            name,
            writer,
            health,
            write_interval_s,
        )
        self._drops_stale, self._try_write = drop_stale, try_write
        self._is_idle = False
        self._queue: deque[tuple[float, bytes, bool]] = deque()
        self._retained: deque[bytes] = deque(maxlen=_MAX_RETAINED_EVENT_WRITES)
        self._queued_bytes = 0
        self._lock = threading.Lock()  # entered directly, which is faster than through `_condition`
        self._condition = threading.Condition(self._lock)
        self._closing = threading.Event()
        self._error: OSError | None = None
        self._is_backpressuring = False
        self.stalled = False
        """Set by the owner when it detects that the written data is not being read."""
        self._thread = threading.Thread(target=self._run_writer, name=name, daemon=True)
        self._thread.start()

    def write(self, data: bytes, keep: bool = False) -> None:
        """Data with `keep`, such as an event, is retained when the queue drops writes."""
        if self._name == STANDARD_OUTPUT and isinstance(self._error, BrokenPipeError):
            raise self._error
        with self._lock:
            if self._is_idle and self._try_write and self._try_write(data):
                return
            self._is_idle = False
            self._queue.append((time.monotonic(), data, keep))
            self._queued_bytes += len(data) + _ITEM_OVERHEAD_BYTES
            if self._queued_bytes > MAX_QUEUED_BYTES:
                self._handle_overflow()
            elif self._drops_stale and len(self._queue) > 1:
                self._drop_expired()
            self._condition.notify()

    def discard_queue_and_report_lost(self) -> None:
        self.stalled = True
        self._health.report_lost(self._name, NOT_READ_REASON)
        with self._lock:
            self._queue.clear()
            self._queued_bytes = 0
            self._is_backpressuring = False
            self._health.backpressured.discard(self._name)

    def close(self) -> None:
        with self._lock:
            self._closing.set()
            self._condition.notify()
        self._health.join_thread(self._thread)

    def _handle_overflow(self) -> None:
        is_piped_log = (
            self._is_backpressuring or time.monotonic() - self._queue[0][0] < _MIN_LIVE_QUEUE_FILL_TIME_S
        )
        if is_piped_log and self._health.supports_backpressure and not self._error:
            self._is_backpressuring = True
            self._health.backpressured.add(self._name)
            return
        while self._queued_bytes > MAX_QUEUED_BYTES:
            self._drop_oldest()

    def _drop_expired(self) -> None:
        """Large or very frequent writes come from a piped log, not in real time, so they never expire."""
        queue, cutoff_s = self._queue, time.monotonic() - MAX_QUEUED_AGE_S
        if len(queue) < _MAX_LIVE_HZ * MAX_QUEUED_AGE_S and not self._is_backpressuring:
            while queue and queue[0][0] < cutoff_s and len(queue[0][1]) < _MAX_LIVE_WRITE_BYTES:
                self._drop_oldest()

    def _drop_oldest(self) -> None:
        self._health.report_lost(self._name, NOT_READ_REASON)
        data, keep = self._pop_oldest()
        if keep:
            self._retained.append(data)

    def _pop_oldest(self) -> tuple[bytes, bool]:
        _, data, keep = self._queue.popleft()
        self._queued_bytes -= len(data) + _ITEM_OVERHEAD_BYTES
        return data, keep

    def _wait_for_batch(self) -> bytes | None:
        """Block for the next batch. Returns `None` once the spool is closed and drained."""
        with self._lock:
            while not (self._queue or self._retained):
                if self._closing.is_set():
                    return None
                self._is_idle = True
                self._condition.wait()
            batch = bytearray().join(self._retained)
            self._retained.clear()
            while self._queue and len(batch) < _BATCH_SIZE_BYTES:
                batch += self._pop_oldest()[0]
            if self._queued_bytes < MAX_QUEUED_BYTES / 2:
                self._health.backpressured.discard(self._name)
            self._is_backpressuring &= bool(self._queue)
            return bytes(batch)

    def _run_writer(self) -> None:
        while (data := self._wait_for_batch()) is not None and self._write_with_retry(data):
            if self._queued_bytes < _BATCH_SIZE_BYTES and not self.stalled:
                self._health.report_working(self._name)
                if self._write_interval_s:
                    self._closing.wait(self._write_interval_s)
        try:
            self._writer.close()
        except OSError as error:
            self._report_error(error)

    def _write_with_retry(self, data: bytes) -> bool:
        while True:
            is_last_attempt = self._closing.is_set()
            try:
                self._writer.write(data)
            except OSError as error:
                self._report_error(error)
                if is_last_attempt or (isinstance(error, TimeoutError) and self._closing.is_set()):
                    return False
                data = b""
                self._closing.wait(RETRY_INTERVAL_S)
            else:
                self._error = None
                return True

    def _report_error(self, error: OSError) -> None:
        with self._lock:
            self._error = error
            self._health.backpressured.discard(self._name)
        if not (self._name == STANDARD_OUTPUT and isinstance(error, BrokenPipeError)):
            self._health.report_lost(self._name, error.strerror or str(error))
