"""A send queue for one reader, so that a slow or absent reader never blocks the writer."""

import threading
import time
from collections import deque
from collections.abc import Callable

from .spool import MAX_QUEUED_AGE_S, MAX_QUEUED_BYTES

DRAIN_TIMEOUT_S = 1.0
"""On close, the queue is dropped if the reader accepts no bytes for this long."""


class OutputChannel:
    """Sends from its own thread. Data is dropped in units of a whole `write`, oldest first.

    `send` must return the number of bytes that it accepted, within a fraction of a second. An `OSError` from
    it ends the thread. `on_drop` receives the number of dropped bytes.
    """

    def __init__(self, send: Callable[[memoryview], int], on_drop: Callable[[int], None]) -> None:
        self._send = send
        self._on_drop = on_drop
        self._queue: deque[tuple[float, bytes]] = deque()
        self._queued_bytes = 0
        self._condition = threading.Condition()
        self._closed_at_s: float | None = None
        self._thread = threading.Thread(target=self._run_sender, daemon=True)
        self._thread.start()

    @property
    def is_alive(self) -> bool:
        return self._thread.is_alive()

    def write(self, data: bytes) -> None:
        with self._condition:
            self._drop_stale()
            self._queue.append((time.monotonic(), data))
            self._queued_bytes += len(data)
            self._condition.notify()

    def start_closing(self) -> None:
        """Let the thread exit once the queue is empty. Does not block."""
        with self._condition:
            self._closed_at_s = self._closed_at_s or time.monotonic()
            self._condition.notify()

    def close(self) -> None:
        self.start_closing()
        self._thread.join()

    def _drop_stale(self) -> None:
        cutoff_s = time.monotonic() - MAX_QUEUED_AGE_S
        while self._queue and (self._queue[0][0] < cutoff_s or self._queued_bytes > MAX_QUEUED_BYTES):
            self._on_drop(len(self._pop_oldest()))

    def _pop_oldest(self) -> bytes:
        _, data = self._queue.popleft()
        self._queued_bytes -= len(data)
        return data

    def _wait_for_data(self) -> bytes | None:
        with self._condition:
            self._drop_stale()
            self._condition.wait_for(lambda: self._queue or self._closed_at_s)
            return self._pop_oldest() if self._queue else None

    def _run_sender(self) -> None:
        while (data := self._wait_for_data()) is not None:
            unsent, last_progress_s = memoryview(data), time.monotonic()
            while unsent:
                try:
                    sent_bytes = self._send(unsent)
                except OSError:
                    return
                if sent_bytes:
                    unsent, last_progress_s = unsent[sent_bytes:], time.monotonic()
                elif (
                    self._closed_at_s
                    and time.monotonic() - max(last_progress_s, self._closed_at_s) > DRAIN_TIMEOUT_S
                ):
                    self._on_drop(len(unsent) + self._queued_bytes)
                    return
