"""A source that carries only telemetry: live, or a log that is aligned by its timestamps."""

import logging
from collections.abc import Iterable, Iterator
from itertools import islice
from typing import Final, NamedTuple

from navwatch.config.errors import InputError

from ..epoch import Epoch
from .framing import Frames, Message
from .instruments import READING_TIMEOUT_S, InstrumentReadings, classify_instrument_sentence
from .logger_timestamps import parse_logger_unix_s
from .nmea.fields import TIME_FIELD, ZDA_TIME
from .reports import MotionReport, Report
from .source_reader import SourceReader
from .text_formats import TextParser
from .timing.alignment import compute_age_s
from .timing.timestamps import DAY_MS, parse_time_of_day_ms
lazy from .rows import Row

_TIME_FIELD: Final = {**TIME_FIELD, "ZDA": ZDA_TIME, "SHR": 1}  # The last is PASHR.
_MAX_UNTIMED_READINGS: Final = 2000  # A log is rejected if this many readings precede its first timestamp.
# Maximum distance of a logger's timestamp from the start of its sentence.
_MAX_TIMESTAMP_DISTANCE_BYTES: Final = 400


class _TimedReading(NamedTuple):
    content: str | MotionReport
    unix_s: float | None
    tod_ms: int | None
    t_s: float | None


class TelemetryFeed:
    def __init__(self, instruments: InstrumentReadings) -> None:
        self.reader = SourceReader()
        self.text_formats = TextParser(self.reader.statistics)
        self._instruments = instruments
        self._sentence_tod_ms: int | None = None
        self._text = b""  # The latest raw bytes, which are searched for each sentence's timestamp.
        self._text_offset = 0

    def feed_bytes(self, data: bytes, sender: str = "") -> None:
        """Apply live telemetry immediately, so that its timestamp is its arrival time."""
        for reading in self._parse_bytes(self.reader.detect_format(data, may_wait=False), sender):
            self.apply_reading(reading)

    def apply_reading(self, reading: _TimedReading) -> None:
        if isinstance(reading.content, str):
            self._instruments.handle_sentence(reading.content)
        else:
            self._instruments.handle_report(reading.content)

    def read_log(self, chunks: Iterable[bytes]) -> Iterator[_TimedReading]:
        reader = self.reader
        for chunk in chunks:
            data = reader.detect_format(chunk, may_wait=True)
            self._text = self._text[self._text_offset :][-2 * _MAX_TIMESTAMP_DISTANCE_BYTES :] + data
            self._text_offset = 0
            yield from self._parse_bytes(data, "")
        self._text += (rest := reader.detect_format(b"", may_wait=False))
        yield from self._parse_bytes(rest, "")
        if reader.log_format is not None:
            yield from _extract_motion_readings(reader.parse_log_chunk(reader.log_format, None))
        yield from self._parse_frames(reader.flush())

    def _parse_bytes(self, data: bytes, sender: str) -> Iterator[_TimedReading]:
        if self.reader.log_format is None:
            return self._parse_frames(self.reader.split_frames(data, sender))
        return _extract_motion_readings(self.reader.parse_log_chunk(self.reader.log_format, data))

    def _parse_frames(self, frames: Frames) -> Iterator[_TimedReading]:
        for frame in frames:
            if isinstance(frame, Message):
                yield from _extract_motion_readings(frame.parse_reports(self.reader.statistics))
                continue
            for content in frame:
                line = content.decode("latin-1")
                if line.startswith("$"):
                    if reading := self._parse_sentence(line):
                        yield reading
                elif isinstance(item := self.text_formats.read(line), Row):
                    yield from _extract_motion_readings([item.build_motion_report()])
                else:
                    yield from _extract_motion_readings(item or ())

    def _parse_sentence(self, line: str) -> _TimedReading | None:
        time_index = _TIME_FIELD.get(line[3:6])
        time = "".join(line.split(",")[time_index : time_index + 1]) if time_index else ""
        if time[:1].isdigit():
            try:
                self._sentence_tod_ms = parse_time_of_day_ms(time)
            except ValueError:
                self.reader.statistics.record_rejection("malformed")
                return None
        if not classify_instrument_sentence(line):
            return None
        unix_s = self._find_timestamp(line)
        tod_ms = self._sentence_tod_ms if unix_s is None else round(unix_s * 1000) % DAY_MS
        return _TimedReading(line, unix_s, tod_ms, None)

    def _find_timestamp(self, sentence: str) -> float | None:
        text = self._text
        start = text.find(sentence.encode("latin-1"), self._text_offset)
        if start < 0:
            return None
        self._text_offset = start + len(sentence)
        before = text[max(0, start - _MAX_TIMESTAMP_DISTANCE_BYTES) : start + 1].splitlines()[-1]
        after = text[start : start + _MAX_TIMESTAMP_DISTANCE_BYTES].splitlines()[0]
        return parse_logger_unix_s((before + after[1:]).decode("latin-1"))


def _extract_motion_readings(reports: Iterable[Report | None]) -> Iterator[_TimedReading]:
    for report in reports:
        if isinstance(report, MotionReport):
            yield _TimedReading(report, report.unix_s, report.tod_ms, report.t_s)


class TelemetryLog:
    """Passes a log's readings to `InstrumentReadings` up to each epoch's time, and no further."""

    def __init__(self, feed: TelemetryFeed, chunks: Iterable[bytes], name: str) -> None:
        self.used_count = 0
        self._feed = feed
        readings = feed.read_log(chunks)
        self._next_reading = next(filter(_is_timed, islice(readings, _MAX_UNTIMED_READINGS)), None)
        self._readings = filter(_is_timed, readings)
        error_message = feed.text_formats.row_parser.first_error
        if self._next_reading is None:
            remedy = error_message or (
                "It needs a logger's timestamp on each line, ZDA or GGA sentences among the others, or "
                "columns such as utc, heading_deg and ground_speed_mps."
            )
            raise InputError(f"{name} has no telemetry with a time to align with the fixes. {remedy}")
        if error_message:
            logging.getLogger(__name__).warning("%s: %s", name, error_message)

    def advance_to_epoch(self, epoch: Epoch) -> None:
        while (reading := self._next_reading) is not None:
            lag_s = compute_age_s(epoch, reading.unix_s, reading.tod_ms, reading.t_s)
            if lag_s is None or lag_s < 0:
                return
            if lag_s <= READING_TIMEOUT_S:
                self._feed.apply_reading(reading)
                self.used_count += 1
            self._next_reading = next(self._readings, None)


def _is_timed(reading: _TimedReading) -> bool:
    return reading.tod_ms is not None or reading.t_s is not None
