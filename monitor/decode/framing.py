"""Splitting of one sender's bytes into binary messages, identified by sync bytes, and lines of text."""

import re
from typing import Final

from mypy_extensions import mypyc_attr

from .adapter import INCOMPLETE, MAX_MESSAGE_BYTES, Adapter
from .lines import DecodeStatistics, LineFramer
from .protocols import ADAPTERS
from .reports import Report
from .scanning import find_non_ascii

_SENTENCE: Final = re.compile(rb"\$[A-Z][A-Z0-9]{2,9},[ -#%-)+-~]*\*[0-9A-Fa-f]{1,2}[\r\n$]")
_JSON_LINE_OR_IWG1: Final = re.compile(rb'\{ ?"\w+": ?[ -z|]{1,200}[ -~]*\}[\r\n]|IWG1,\d{4}')
_ANY_SENTENCE: Final = re.compile(rb"[$!][A-Z][A-Z0-9]{3,9},[ -~]{3,200}(\*[0-9A-Fa-f]{2}|[\r\n])")


@mypyc_attr(acyclic=True)
class Message:
    """One binary message with a valid checksum."""

    def __init__(self, adapter: Adapter, data: bytes) -> None:
        self.adapter = adapter
        self.data = data

    def parse_reports(self, statistics: DecodeStatistics) -> list[Report]:
        """A malformed message is counted in `statistics`, and has no reports."""
        try:
            return self.adapter.read(self.data)
        except ValueError:
            statistics.record_rejection("malformed")
            return []


type Frames = list[Message | list[bytes]]
"""Binary messages and batches of lines, in stream order."""


def create_adapters() -> list[Adapter]:
    return [factory() for factory in ADAPTERS]


class Framer:
    def __init__(self, statistics: DecodeStatistics, adapters: list[Adapter]) -> None:
        self._statistics = statistics
        self._lines = LineFramer(statistics)
        self._adapter_by_sync: list[Adapter | None] = [None] * 256
        for adapter in adapters:
            for sync in adapter.sync_bytes:
                self._adapter_by_sync[sync] = adapter
        self._last_adapter: Adapter | None = None
        self._pending = b""  # Possibly the start of a binary message.

    @property
    def has_buffered_bytes(self) -> bool:
        return bool(self._pending or self._lines.partial_line)

    def feed_bytes(self, data: bytes, is_datagram: bool = False) -> Frames:
        frames: Frames = []
        text = self._extract_messages(self._pending + data, frames, may_wait=True)
        frames.append(self._lines.feed_datagram(text) if is_datagram else self._lines.feed_bytes(text))
        return frames

    def flush(self) -> Frames:
        """Return the buffered frames after end of stream or loss of the link."""
        frames: Frames = []
        text = self._extract_messages(self._pending, frames, may_wait=False)
        frames.append(self._lines.feed_bytes(text + b"\n"))
        return frames

    def _extract_messages(self, data: bytes, frames: Frames, may_wait: bool) -> bytes:
        """Append to `frames` up to the last binary message, and return the text after it."""
        self._pending = b""
        if data.isascii():
            return data
        consumed_offset = offset = next_message_offset = 0
        while offset < len(data):
            adapter = self._adapter_by_sync[data[offset]]
            if adapter is None:
                offset = find_non_ascii(data, offset + 1)
                continue
            length = adapter.message_length(data, offset)
            if length > 0:
                if consumed_offset < offset or len(self._lines.partial_line):
                    frames.append(self._lines.feed_before_message(data[consumed_offset:offset]))
                frames.append(Message(adapter, data[offset : offset + length]))
                self._statistics.line_count += 1
                self._last_adapter = adapter
                consumed_offset = offset = offset + length
                continue
            if (
                length == INCOMPLETE
                and may_wait
                and offset >= max(next_message_offset, len(data) - MAX_MESSAGE_BYTES)
            ):
                next_message_offset = self._find_next_message(data, offset + 1, adapter)
                if next_message_offset == len(data):
                    self._pending = data[offset:]
                    return data[consumed_offset:offset]
            offset += 1
        return data[consumed_offset:]

    def _find_next_message(self, data: bytes, offset: int, pending_adapter: Adapter) -> int:
        """Return the offset of a complete message inside an incomplete one, or `len(data)` if none.

        Such a message proves that the length field of the incomplete one is invalid.
        """
        if sentence := _SENTENCE.search(data, offset):
            return sentence.start()
        while (offset := find_non_ascii(data, offset)) < len(data):
            adapter = self._adapter_by_sync[data[offset]]
            # Any other protocol may be the payload, as RTCM is inside MAVLink.
            is_candidate = adapter is pending_adapter or adapter is self._last_adapter
            if is_candidate and adapter is not None and adapter.message_length(data, offset) > 0:
                break
            offset += 1
        return offset


def contains_message(data: bytes) -> bool:
    """Return whether `data` contains a message of a supported protocol, as at the correct baud rate."""
    if _ANY_SENTENCE.search(data) or _JSON_LINE_OR_IWG1.search(data):
        return True
    framer = Framer(DecodeStatistics(), create_adapters())
    return any(isinstance(frame, Message) for frame in framer.feed_bytes(data) + framer.flush())
