"""Format detection and framing of one source's bytes, separately for each sender."""

from collections.abc import Iterable
from typing import Final

from .adapter import HEAD_BYTES
from .framing import Framer, Frames, create_adapters
from .lines import DecodeStatistics
from .log_interfaces import LogFormat
from .protocols import detect_log_format
from .reports import Report

_FIRST_BYTE_COUNT: Final = 8192
_MAX_SENDERS: Final = 16  # Some programs send each datagram from a new port.


class SourceReader:
    """A source is either a stream of lines and messages, or one file in a `LogFormat`."""

    def __init__(self) -> None:
        self.statistics = DecodeStatistics()
        self.log_format: LogFormat | None = None
        self._adapters = create_adapters()
        self._framers: dict[str, Framer] = {}
        self._head: bytes | None = b""
        self.first_bytes = b""
        """Kept to name the format of a source that gives no epoch."""
        self._last_message_count = self._last_corrupt_count = 0

    def detect_format(self, data: bytes, may_wait: bool) -> bytes:
        """Detect the log format, and return the bytes to decode. All input must pass through here first.

        With `may_wait`, the start of a log is buffered until it has `HEAD_BYTES` or ends with a newline.
        """
        if len(self.first_bytes) < _FIRST_BYTE_COUNT:
            self.first_bytes = (self.first_bytes + data)[:_FIRST_BYTE_COUNT]
        if self._head is not None:
            data = self._head = self._head + data
            if not data or (may_wait and len(data) < HEAD_BYTES and not data.endswith(b"\n")):
                return b""
            self._head = None
            self.log_format = detect_log_format(data)
        return data

    def split_frames(self, data: bytes, sender: str = "") -> Frames:
        """Split `data` into frames. If `sender` is not empty, `data` is one complete datagram."""
        framer = self._framers.get(sender)
        if framer is None:
            if len(self._framers) >= _MAX_SENDERS:
                idle_senders = (
                    name for name, candidate in self._framers.items() if not candidate.has_buffered_bytes
                )
                del self._framers[next(idle_senders, next(iter(self._framers)))]
            framer = self._framers[sender] = Framer(self.statistics, self._adapters)
        return framer.feed_bytes(data, is_datagram=bool(sender))

    def flush(self) -> Frames:
        """Flush all framers at end of stream or link loss, so that later data starts a new line."""
        return [frame for framer in self._framers.values() for frame in framer.flush()]

    def parse_log_chunk(self, log: LogFormat, data: bytes | None) -> Iterable[Report]:
        """Yield the reports in `data`. `data=None` marks the end of the log."""
        yield from log.finish_log() if data is None else log.feed_bytes(data)
        self.statistics.line_count += log.message_count - self._last_message_count
        if log.corrupt_count > self._last_corrupt_count:
            self.statistics.record_rejection("damaged", log.corrupt_count - self._last_corrupt_count)
        self._last_message_count, self._last_corrupt_count = log.message_count, log.corrupt_count
