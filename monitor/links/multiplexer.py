"""Multiplexing of a run's live sources into one stream of timestamped arrivals, in the monitor's thread."""

import select
import socket
import threading
import time
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import Final

from .arrival import Arrival, ArrivalClock, Role
from .sources import SourceLink
from .spool import OutputHealth

RETRY_INTERVAL_S: Final = 0.5
_MAX_SELECT_TIMEOUT_S: Final = 1.0
_PARTIAL_LINE_TIMEOUT_S: Final = 0.5
_MAX_PARTIAL_LINE_BYTES: Final = 4096
_BINARY_MODE_TIMEOUT_S: Final = 5.0


class _Source:
    def __init__(self, role: Role, name: str, link: SourceLink) -> None:
        self.role, self.name, self.link = role, name, link
        self.is_lost = False
        self.partial_line = b""
        self.partial_line_since_s = 0.0
        self._last_binary_s = 0.0

    def buffer_partial_line(self, data: bytes, now_s: float) -> bytes:
        """Return the bytes to forward now, and buffer a trailing partial line.

        A serial port delivers a few bytes per read. In a text feed a partial line cannot be decoded, so it is
        buffered for up to `_PARTIAL_LINE_TIMEOUT_S`. That keeps a recording small and readable by other
        tools. Every binary protocol has a non-ASCII sync byte, which disables buffering for
        `_BINARY_MODE_TIMEOUT_S`.
        """
        if not data.isascii():
            self._last_binary_s = now_s
        buffered = self.partial_line
        data = buffered + data
        end = max(data.rfind(b"\n"), data.rfind(b"\r")) + 1
        if now_s - self._last_binary_s < _BINARY_MODE_TIMEOUT_S or len(data) - end > _MAX_PARTIAL_LINE_BYTES:
            end = len(data)
        if end or not buffered:
            self.partial_line_since_s = now_s
        self.partial_line = data[end:]
        return data[:end]


class SourceMultiplexer:
    """Only `connect`, which can block, runs in other threads, so a line costs one thread wake-up."""

    def __init__(self, health: OutputHealth) -> None:
        self._health = health
        self._sources: list[_Source] = []
        self._sources_by_descriptor: dict[int, _Source] = {}
        self._connect_results: deque[tuple[_Source, OSError | None]] = deque()
        self._wakeup_reader, self._wakeup_writer = socket.socketpair()
        self._wakeup_writer.setblocking(False)
        self._closed = threading.Event()
        self._interrupted = False
        self._pending_accept_count = 0
        self._clock = ArrivalClock()

    def add_source(self, role: Role, name: str, link: SourceLink) -> None:
        self._sources.append(_Source(role, name, link))

    def interrupt_reading(self) -> None:
        """Safe to call from a signal handler or another thread, as is `request_fix_acceptance`."""
        self._interrupted = True
        self._send_wakeup()

    def request_fix_acceptance(self) -> None:
        self._pending_accept_count += 1
        self._send_wakeup()

    def close(self) -> None:
        self._closed.set()
        for source in self._sources:
            source.link.close()
        self._wakeup_reader.close()
        self._wakeup_writer.close()

    def read_arrivals(self, get_deadline_s: Callable[[], float | None]) -> Iterator[Arrival]:
        """Yield arrivals until the main source ends or `interrupt_reading` is called.

        An "idle" arrival is yielded if no data arrives by the time that `get_deadline_s` returns.
        """
        wakeup, sources_by_descriptor = self._wakeup_reader.fileno(), self._sources_by_descriptor
        for source in self._sources:
            self._start_connecting(source, 0.0)
        yield Arrival("idle", self._clock.read_unix_s())
        while not self._interrupted:
            if self._health.backpressured:
                self._wait_for_backpressure()
            now_s = self._clock.read_unix_s()
            timeout_s = min(
                _MAX_SELECT_TIMEOUT_S, (get_deadline_s() or now_s + _MAX_SELECT_TIMEOUT_S) - now_s
            )
            for source in self._sources:
                if source.partial_line:
                    timeout_s = min(timeout_s, source.partial_line_since_s + _PARTIAL_LINE_TIMEOUT_S - now_s)
            ready = select.select([wakeup, *sources_by_descriptor], [], [], max(0.0, timeout_s + 1e-4))[0]
            now_s = self._clock.read_unix_s()
            for descriptor in ready:
                if descriptor == wakeup:
                    yield from self._handle_wakeup(now_s)
                else:
                    yield from self._read_source(descriptor, now_s)
            for source in self._sources:
                if source.partial_line and now_s - source.partial_line_since_s >= _PARTIAL_LINE_TIMEOUT_S:
                    yield from self._flush_partial_line(source, now_s)
            if not ready:
                yield Arrival("idle", now_s)
        for source in self._sources:
            yield from self._flush_partial_line(source, self._clock.read_unix_s())

    def _read_source(self, descriptor: int, now_s: float) -> Iterator[Arrival]:
        source = self._sources_by_descriptor[descriptor]
        try:
            data, sender = source.link.read()
        except (OSError, EOFError) as error:
            del self._sources_by_descriptor[descriptor]
            source.link.close()
            yield from self._flush_partial_line(source, now_s)
            if isinstance(error, OSError):
                self._start_connecting(source, RETRY_INTERVAL_S)
                yield from self._report_loss(source, error, now_s)
            else:
                self._interrupted |= source.role == "main"
                yield Arrival("end", now_s, source.role)
            return
        if source.is_lost and data:
            source.is_lost = False
            yield Arrival("restored", now_s, source.role, source=source.name)
        if not sender:
            data = source.buffer_partial_line(data, now_s)
        if data:
            yield Arrival("data", now_s, source.role, data, sender=sender)

    def _flush_partial_line(self, source: _Source, now_s: float) -> Iterator[Arrival]:
        data, source.partial_line = source.partial_line, b""
        if data:
            yield Arrival("data", now_s, source.role, data)

    def _report_loss(self, source: _Source, error: OSError, now_s: float) -> Iterator[Arrival]:
        if not source.is_lost:
            source.is_lost = True
            yield Arrival("lost", now_s, source.role, source=source.name, reason=str(error.strerror or error))

    def _send_wakeup(self) -> None:
        with suppress(OSError):  # a wake-up is already pending, or the socket is closed
            self._wakeup_writer.send(b"!")

    def _handle_wakeup(self, now_s: float) -> Iterator[Arrival]:
        self._wakeup_reader.recv(4096)
        while self._connect_results:
            source, error = self._connect_results.popleft()
            if error:
                yield from self._report_loss(source, error, now_s)
            else:
                self._sources_by_descriptor[source.link.fileno()] = source
        if self._pending_accept_count:
            self._pending_accept_count = 0
            yield Arrival("accept", now_s)

    def _start_connecting(self, source: _Source, delay_s: float) -> None:
        threading.Thread(target=self._connect_with_retry, args=(source, delay_s), daemon=True).start()

    def _connect_with_retry(self, source: _Source, delay_s: float) -> None:
        while not self._closed.wait(delay_s):
            delay_s = RETRY_INTERVAL_S
            try:
                source.link.connect()
            except OSError as error:
                if not source.is_lost:
                    self._connect_results.append((source, error))
                    self._send_wakeup()
                continue
            self._connect_results.append((source, None))
            self._send_wakeup()
            if self._closed.is_set():
                source.link.close()
            return

    def _wait_for_backpressure(self) -> None:
        """Block until the outputs drain. The clock stops meanwhile, so the wait is not an outage."""
        paused_at_s = time.monotonic()
        while self._health.backpressured and not self._interrupted:
            time.sleep(0.005)
        self._clock.offset_s -= time.monotonic() - paused_at_s
