"""A log of any format as frames, timed by the most precise time source that the log has."""

import re
from collections.abc import Callable, Iterable, Iterator
from itertools import chain
from operator import attrgetter
from typing import Final

from navwatch.config.errors import InputError

from ..decode.log_interfaces import FramedLog
from ..decode.logger_timestamps import parse_logger_unix_s
from ..decode.protocols import detect_log_format
from ..decode.timeline import TimedFrame, Timeline
from ..links.arrival import Arrival, Role
from ..links.recording import LogFile
lazy from ..run.feed import Feed

MAX_LINE_BYTES: Final = 16 << 20
"""Far above the size of any message, and of the run of zero bytes that a logger's crash leaves."""
_DECODE_CHUNK_BYTES: Final = 8192  # decoded between two bursts, in about 1 ms
_MIN_SAMPLE_FRAMES: Final = 2000
_MAX_SAMPLE_FRAMES: Final = 50_000  # telemetry may start long before the receiver's output
_MAX_SAMPLE_BYTES: Final = 8 << 20
# A log that was timestamped during a replay or conversion has timestamps that run at the wrong rate.
_SPAN_TOLERANCE_FRACTION: Final = 0.2
_SPAN_TOLERANCE_S: Final = 2.0
_UNTERMINATED_DATAGRAM: Final = re.compile(rb"[${][ -~]*(?:\*[0-9A-Fa-f]{2}|\})")


class PacedLog:
    """Reads a sample from the start of the log, and raises `InputError` if it cannot be replayed."""

    def __init__(self, log: LogFile, role: Role) -> None:
        self.path = log.path
        arrivals = (arrival for arrival in log.read_arrivals() if arrival.role == role and arrival.data)
        first = next(arrivals, None)
        if first is None and role != "main":
            raise InputError(f"{log.path} is not a recording made with --{role}. Leave --source out.")
        if first is None:
            raise InputError(f"{log.path} is empty. Check the file's name.")
        log_format = detect_log_format(first.data)
        self.is_tlog = first.kind == "read" and isinstance(log_format, FramedLog)
        self.has_messages = self.is_tlog or log_format is None
        """False for an autopilot's onboard log, which contains no wire-format messages."""
        all_arrivals = chain([first], arrivals)
        self._remaining_frames = (
            chain.from_iterable(self._read_frame_batches(all_arrivals))
            if self.has_messages
            else _read_epoch_frames(all_arrivals)
        )
        self._sample = _read_sample(self._remaining_frames)
        self.first_epochs = [frame.epoch for frame in self._sample if frame.epoch]

    def schedule_frames(self) -> tuple[Iterator[TimedFrame], Callable[[TimedFrame], float]]:
        """Return the frames, and a getter of their times, which have any origin and may step backwards."""
        frames = chain(self._sample, self._remaining_frames)
        if self.is_tlog:
            return frames, attrgetter("time_s")
        if self._sample and self._sample[0].time_s is not None:
            return _fill_missing_times(frames), attrgetter("time_s")
        if self._has_valid_timestamps():
            return _fill_missing_times(_iter_timestamped_lines(frames)), attrgetter("time_s")
        if not self.first_epochs:
            raise InputError(
                f"{self.path} has neither fixes nor a logger's timestamps to pace the replay. "
                "Give a log that `navwatch watch` can read, or a recording."
            )
        return frames, attrgetter("t_s")

    def _has_valid_timestamps(self) -> bool:
        timestamps_s = {_parse_timestamp_s(frame) for frame in self._sample}
        known_s = [timestamp_s for timestamp_s in timestamps_s if timestamp_s is not None]
        fix_times_s = {frame.t_s for frame in self._sample}
        if len(known_s) < max(2, len(fix_times_s)):
            return False
        span_s, fix_span_s = max(known_s) - min(known_s), max(fix_times_s)
        return (
            not fix_span_s
            or abs(span_s - fix_span_s) < _SPAN_TOLERANCE_S + _SPAN_TOLERANCE_FRACTION * fix_span_s
        )

    def _read_frame_batches(self, arrivals: Iterable[Arrival]) -> Iterator[list[TimedFrame]]:
        """A frame has a `time_s` if it is from a .tlog, or was recorded from a live link."""
        timeline = Timeline(merges_sentences=True)
        line_length_bytes = 0
        for arrival in arrivals:
            data = arrival.data
            if arrival.sender and _UNTERMINATED_DATAGRAM.fullmatch(data):
                data += b"\r\n"
            line_length_bytes = 0 if b"\n" in data or b"\r" in data else line_length_bytes + len(data)
            if line_length_bytes > MAX_LINE_BYTES:
                raise InputError(
                    f"{self.path} has a line of over {MAX_LINE_BYTES >> 20} MiB, which no receiver sends. "
                    "Check the file's name, or cut that line out."
                )
            unix_s = None if arrival.kind == "read" else arrival.unix_s
            for start in range(0, len(data), _DECODE_CHUNK_BYTES):
                yield timeline.feed_bytes(data[start : start + _DECODE_CHUNK_BYTES], unix_s)
        yield timeline.flush()


def _read_epoch_frames(arrivals: Iterable[Arrival]) -> Iterator[TimedFrame]:
    """Yield one empty frame for each epoch."""
    feed = Feed()
    for arrival in chain(arrivals, [None]):
        for epoch in feed.process_arrival(arrival._replace(role="main")) if arrival else feed.finish():
            yield TimedFrame(epoch.t_s, b"", None, "", epoch)


def _read_sample(frames: Iterator[TimedFrame]) -> list[TimedFrame]:
    """Read enough frames to validate the log's timestamps and, within the limits, to find a dated fix."""
    sample: list[TimedFrame] = []
    size_bytes, has_date = 0, False
    for frame in frames:
        sample += frame.split_sentences()
        size_bytes += len(frame.data)
        epoch = frame.epoch
        has_date = has_date or bool(epoch and epoch.fix == "gnss" and epoch.unix_s is not None)
        required_count = _MIN_SAMPLE_FRAMES if has_date else _MAX_SAMPLE_FRAMES
        if len(sample) >= required_count or size_bytes > _MAX_SAMPLE_BYTES:
            break
    return sample


def _parse_timestamp_s(frame: TimedFrame) -> float | None:
    is_sentence = frame.text or (not frame.protocol and b"!" in frame.data)
    return parse_logger_unix_s(frame.data.decode("latin-1")) if is_sentence else None


def _iter_timestamped_lines(frames: Iterable[TimedFrame]) -> Iterator[TimedFrame]:
    for frame in frames:
        for line in frame.split_sentences():
            line.time_s = _parse_timestamp_s(line)
            yield line


def _fill_missing_times(frames: Iterator[TimedFrame]) -> Iterator[TimedFrame]:
    """A frame without a time gets that of the previous frame or, at the start, of the first timed frame."""
    leading_frames = []
    for first_timed in frames:
        leading_frames.append(first_timed)
        if (last_s := first_timed.time_s) is not None:
            break
    else:
        return
    for frame in chain(leading_frames, frames):
        if frame.time_s is None:
            frame.time_s = last_s
        last_s = frame.time_s
        yield frame
