"""A ground station's telemetry log: each MAVLink frame follows a Unix timestamp in microseconds."""

import re
from collections.abc import Iterable, Iterator
from struct import Struct
from typing import Final

from ..adapter import INCOMPLETE
from ..reports import Report
from . import frames
from .mavlink import SYSTEM_TIME, MavlinkAdapter

TIMESTAMP_BYTES: Final = 8
_unpack_timestamp: Final = Struct(">Q").unpack_from
_RECORD_START: Final = re.compile(rb"\0[\0-\x1f].{6}[\xfd\xfe]", re.DOTALL)  # A time before the year 2255.
_HEAD_BYTES: Final = 4096
# About 20 s of telemetry. If it contains no SYSTEM_TIME, the date comes from the logger's timestamps.
_LOOK_AHEAD_BYTES: Final = 65_536


def is_tlog(head: bytes) -> bool:
    """Whether `head` has two consecutive records near its start, or consists of a single record."""
    for match in _RECORD_START.finditer(head, 0, _HEAD_BYTES):
        length = frames.check_frame(head, match.end() - 1)[0]
        end = match.end() - 1 + length
        if length > 0 and (end == len(head) or _RECORD_START.match(head, end)):
            next_length = frames.check_frame(head, end + TIMESTAMP_BYTES)[0]
            if next_length > 0 or (next_length == INCOMPLETE and match.start() == 0):
                return True
    return False


def build_tlog_record(unix_s: float, frame: bytes) -> bytes:
    return round(unix_s * 1e6).to_bytes(TIMESTAMP_BYTES, "big") + frame


def iter_tlog_frames(chunks: Iterable[bytes]) -> Iterator[tuple[float, bytes]]:
    """Yield the Unix time and the bytes of each valid frame in a log."""
    records = RecordSplitter()
    for chunk in chunks:
        yield from ((timestamp_us / 1e6, frame) for timestamp_us, frame in records.split_records(chunk))
    yield from (
        (timestamp_us / 1e6, frame) for timestamp_us, frame in records.split_records(b"", is_final=True)
    )


class RecordSplitter:
    """Splits a log into timestamps and frames. A run of corrupt bytes counts as one message."""

    def __init__(self) -> None:
        self.message_count = 0
        self.corrupt_count = 0
        self.mavlink = MavlinkAdapter()
        self._buffer = b""
        self._is_resyncing = False

    def split_records(self, chunk: bytes, is_final: bool = False) -> list[tuple[int, bytes]]:
        frames.load_definitions()  # Raises `InputError` if the autopilot extra is not installed.
        data, offset, records = self._buffer + chunk, 0, []
        size, find_length = len(data), self.mavlink.message_length
        while offset < size:
            start = offset + TIMESTAMP_BYTES
            length = find_length(data, start)
            if length > 0:
                records.append((_unpack_timestamp(data, offset)[0], data[start : start + length]))
                offset, self._is_resyncing = start + length, False
                continue
            if length == INCOMPLETE and not is_final:
                break
            if not self._is_resyncing:
                self.message_count += 1
                self.corrupt_count += 1
                self._is_resyncing = True
            match = _RECORD_START.search(data, offset + 1)
            offset = match.start() if match else max(offset + 1, len(data) - TIMESTAMP_BYTES)
        self._buffer = data[offset:]
        self.message_count += len(records)
        return records


class TlogReader(RecordSplitter):
    def __init__(self) -> None:
        super().__init__()
        self.name = "tlog"
        self._look_ahead_buffer: bytes | None = b""

    def matches_header(self, head: bytes) -> bool:
        return is_tlog(head)

    def feed_bytes(self, data: bytes) -> Iterable[Report]:
        return [report for _, _, reports in self.read_records(data) for report in reports]

    def finish_log(self) -> Iterable[Report]:
        return [report for _, _, reports in self.read_records(b"", is_last=True) for report in reports]

    def read_records(self, data: bytes, is_last: bool = False) -> Iterator[tuple[float, bytes, list[Report]]]:
        """Yield the Unix time, the bytes and the reports of each valid frame."""
        mavlink = self.mavlink
        if self._look_ahead_buffer is not None:
            data = self._look_ahead_buffer = self._look_ahead_buffer + data
            if len(data) < _LOOK_AHEAD_BYTES and not is_last:
                return
            initial_message_ids = [
                frames.get_message_id(frame)
                for _, frame in RecordSplitter().split_records(data[:_LOOK_AHEAD_BYTES])
            ]
            mavlink.utc_from_logger, self._look_ahead_buffer = SYSTEM_TIME not in initial_message_ids, None
        for timestamp_us, frame in self.split_records(data, is_last):
            mavlink.logger_ms = timestamp_us // 1000
            yield timestamp_us / 1e6, frame, mavlink.read(frame)
