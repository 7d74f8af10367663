"""Assignment of each byte range of a stream to the epoch that the decoder derives from it."""

from collections import deque
from collections.abc import Sequence
from typing import Final

from ..epoch import Epoch
from .cycle import Cycle
from .decoder import Decoder
from .frame_search import find_line, find_line_end, find_line_start, split_lines, split_raw_lines
from .framing import Frames, Message
from .lines import MAX_LINE_BYTES
from .log_interfaces import FramedLog
from .nmea.fix import get_min_field_count
from .nmea.sentence import get_kind
from .reports import Report
from .scanning import DOLLAR

# Beyond this, as in a telemetry-only log, frames are emitted without waiting for an epoch.
_MAX_PENDING_BYTES: Final = 1 << 18
_MAX_UNFRAMED_BYTES: Final = 4 * MAX_LINE_BYTES


class TimedFrame:
    """A terminated line, one sentence of a line with several, a binary message, or unframed bytes."""

    def __init__(
        self,
        t_s: float,
        data: bytes,
        text: str | None,
        protocol: str,
        epoch: Epoch | None,
        other_receiver: bool = False,
        sentences: Sequence[bytes] = (),
        time_s: float | None = None,
    ) -> None:
        self.t_s, self.data = t_s, data
        self.text = text
        """The sentence, from its `$` and without its checksum, or the JSON object or the row."""
        self.protocol = protocol
        """An adapter's name, "text", or "" for corrupt data, AIS and blank lines."""
        self.epoch = epoch
        """For a duplicate, or another receiver's bytes, this is the epoch that was current at the time."""
        self.other_receiver = other_receiver
        self.sentences = sentences
        """Set in place of `text` if `data` has several sentences of one cycle, and any bytes between them."""
        self.time_s = time_s
        """The arrival time of the last byte, or else the timestamp that a `FramedLog` gives the message."""

    def split_sentences(self) -> list[TimedFrame]:
        """Return a frame for each of `sentences` and for the bytes between them, or else this frame."""
        if not self.sentences:
            return [self]
        frames = []
        for data, text in split_lines(self.data, self.sentences):
            protocol, other_receiver = ("text", self.other_receiver) if text else ("", False)
            frames.append(
                TimedFrame(self.t_s, data, text, protocol, self.epoch, other_receiver, (), self.time_s)
            )
        return frames


class _PendingFrame:
    def __init__(self, protocol: str, cycle: Cycle, data: bytes = b"") -> None:
        self.protocol, self.data = protocol, data
        self.cycle = cycle
        """The cycle that was open after the decoder processed the frame."""
        self.previous_cycle = cycle
        """The main receiver's open cycle before that."""
        self.lines: list[bytes] = []
        """One row, or consecutive sentences."""
        self.reports: list[Report] = []
        self.logged_s: float | None = None

    @property
    def has_sentences(self) -> bool:
        return bool(self.lines) and self.lines[0][0] == DOLLAR


class Timeline:
    """Emits each frame once its epoch is known. The frames concatenate to the original stream.

    For a whole-file log format it emits only the messages, and only if the format is a `FramedLog`.
    """

    def __init__(self, merges_sentences: bool = False) -> None:
        """With `merges_sentences`, a cycle's consecutive sentences may be one frame, which is much faster."""
        self._merges_sentences = merges_sentences
        self._decoder = Decoder()
        self._unframed = b""
        self._pending: deque[_PendingFrame] = deque()
        self._pending_byte_count = 0
        self._new_epochs: deque[Epoch] = deque()
        self._epoch: Epoch | None = None
        self._reads: deque[tuple[int, float | None]] = deque()
        """For each read whose arrival time differs from the previous one: its offset and that time."""
        self._fed_byte_count = self._emitted_byte_count = 0
        self._last_read_s: float | None = None
        self._arrival_s: float | None = None

    @property
    def period_s(self) -> float:
        return self._decoder.main.clock.period_ms / 1000

    def feed_bytes(self, data: bytes, arrival_s: float | None = None) -> list[TimedFrame]:
        if arrival_s != self._last_read_s:
            self._reads.append((self._fed_byte_count, arrival_s))
            self._last_read_s = arrival_s
        self._fed_byte_count += len(data)
        self._process_bytes(self._decoder.reader.detect_format(data, may_wait=True), is_last=False)
        return self._pop_resolved_frames(is_last=False)

    def flush(self) -> list[TimedFrame]:
        self._process_bytes(self._decoder.reader.detect_format(b"", may_wait=False), is_last=True)
        self._decoder.flush_receivers()
        return self._pop_resolved_frames(is_last=True)

    def _process_bytes(self, data: bytes, is_last: bool) -> None:
        reader = self._decoder.reader
        if reader.log_format is None:
            self._unframed += data
            self._process_frames(reader.split_frames(data) + (reader.flush() if is_last else []))
            retained_byte_count = 0 if is_last else _MAX_UNFRAMED_BYTES // 2
            if len(self._unframed) > 2 * retained_byte_count:
                split_offset = len(self._unframed) - retained_byte_count
                self._enqueue_unframed(self._unframed[:split_offset], self._decoder.main.cycles.open_cycle)
                self._unframed = self._unframed[split_offset:]
        elif isinstance(reader.log_format, FramedLog):
            for logged_s, message, reports in reader.log_format.read_records(data, is_last):
                frame = self._decode_message(message, "mavlink", reports)
                frame.logged_s = logged_s
                self._enqueue_frame(frame)

    def _process_frames(self, frames: Frames) -> None:
        decoded: list[_PendingFrame] = []
        for frame in frames:
            if isinstance(frame, Message):
                reports = frame.parse_reports(self._decoder.statistics)
                decoded.append(self._decode_message(frame.data, frame.adapter.name, reports))
            else:
                self._decode_lines(frame, decoded)
        self._assign_bytes(decoded)

    def _decode_message(self, data: bytes, protocol: str, reports: list[Report]) -> _PendingFrame:
        previous_cycle = self._decoder.main.cycles.open_cycle
        self._decoder.handle_message(reports)
        frame = _PendingFrame(protocol, self._decoder.last_receiver.cycles.open_cycle, data)
        frame.previous_cycle, frame.reports = previous_cycle, reports
        return frame

    def _decode_lines(self, lines: list[bytes], decoded: list[_PendingFrame]) -> None:
        """Only a fix sentence or a row can open a cycle, so the sentences after one are decoded with it."""
        decoder, start = self._decoder, 0
        ends = [
            index
            for index, line in enumerate(lines)
            if line[0] != DOLLAR or get_min_field_count(get_kind(line))
        ]
        for end in [*ends, len(lines)]:
            while start < end:
                is_sentence = lines[start][0] == DOLLAR
                batch = lines[start : end if is_sentence else start + 1]
                start += len(batch)
                previous_cycle = decoder.main.cycles.open_cycle
                decoder.handle_frames([batch])
                cycle = decoder.last_receiver.cycles.open_cycle
                if is_sentence and decoded and decoded[-1].cycle is cycle and decoded[-1].has_sentences:
                    decoded[-1].lines += batch
                else:
                    frame = _PendingFrame("text", cycle)
                    frame.previous_cycle, frame.lines = previous_cycle, batch
                    decoded.append(frame)

    def _assign_bytes(self, frames: list[_PendingFrame]) -> None:
        """Locate each of `frames` in the raw stream, and enqueue it after the unframed bytes before it."""
        stream, consumed_offset = self._unframed, 0
        start = _find_frame(stream, frames[0], 0) if frames else 0
        for index, frame in enumerate(frames):
            next_frame = frames[index + 1] if index + 1 < len(frames) else None
            if frame.lines:
                begin = find_line_start(stream, consumed_offset, start)
                end, next_start = _find_lines_end(stream, frame, start, next_frame)
                frame.data = stream[begin:end]
            else:
                begin, end = start, start + len(frame.data)
                next_start = _find_frame(stream, next_frame, end)
            self._enqueue_unframed(stream[consumed_offset:begin], frame.previous_cycle)
            self._enqueue_frame(frame)
            consumed_offset, start = end, next_start
        self._unframed = stream[consumed_offset:]

    def _enqueue_unframed(self, data: bytes, cycle: Cycle) -> None:
        if data:
            self._enqueue_frame(_PendingFrame("", cycle, data))

    def _enqueue_frame(self, frame: _PendingFrame) -> None:
        if frame.data:
            self._pending.append(frame)
            self._pending_byte_count += len(frame.data)

    def _pop_resolved_frames(self, is_last: bool) -> list[TimedFrame]:
        self._new_epochs += self._decoder.pop_epochs()
        frames: list[TimedFrame] = []
        pending = self._pending
        while pending:
            frame = pending[0]
            if len(frame.lines) > 1 and (frame.cycle.deferred or not self._merges_sentences):
                pending.extendleft(reversed(_split_pending_frame(pending.popleft())))
                continue
            cycle = self._find_cycle(frame) if frame.cycle.deferred else frame.cycle
            is_resolved = cycle.epoch is not None or cycle.dropped
            if not (is_resolved or is_last or self._pending_byte_count > _MAX_PENDING_BYTES):
                break
            pending.popleft()
            self._pending_byte_count -= len(frame.data)
            self._emitted_byte_count += len(frame.data)
            while self._reads and self._reads[0][0] < self._emitted_byte_count:
                self._arrival_s = self._reads.popleft()[1]
            if cycle.epoch is not self._epoch:
                self._advance_to_epoch(cycle.epoch)
            epoch = self._epoch or (self._new_epochs[0] if self._new_epochs else None)
            lines = frame.lines
            frames.append(
                TimedFrame(
                    epoch.t_s if epoch else 0.0,
                    frame.data,
                    lines[0].decode("latin-1") if len(lines) == 1 else None,
                    frame.protocol,
                    epoch,
                    cycle.from_other_receiver and bool(lines or frame.reports),
                    lines if len(lines) > 1 else (),
                    frame.logged_s if self._arrival_s is None else self._arrival_s,
                )
            )
        return frames

    def _advance_to_epoch(self, epoch: Epoch | None) -> None:
        """Do nothing if `epoch` is not one of the new epochs."""
        for new_epoch in self._new_epochs:
            if new_epoch is epoch:
                break
        else:
            return
        while self._epoch is not epoch:
            self._epoch = self._new_epochs.popleft()

    def _find_cycle(self, frame: _PendingFrame) -> Cycle:
        """Return the next cycle if the decoder deferred the frame's content to it."""
        cycle, contents = frame.cycle, [*frame.lines, *frame.reports]
        if any(content is deferred for deferred in cycle.deferred for content in contents):
            return next((later.cycle for later in self._pending if later.cycle is not cycle), cycle)
        return cycle


def _find_frame(stream: bytes, frame: _PendingFrame | None, offset: int) -> int:
    """Return the offset of `frame`, or the end of `stream` if it is `None`."""
    if frame is None:
        return len(stream)
    return (
        find_line(stream, frame.lines[0], offset)
        if frame.lines
        else max(offset, stream.find(frame.data, offset))
    )


def _find_lines_end(
    stream: bytes, frame: _PendingFrame, start: int, next_frame: _PendingFrame | None
) -> tuple[int, int]:
    """Return the offsets at which `frame` ends and the content of `next_frame` starts."""
    lines = frame.lines
    offset = start + len(lines[0])
    if len(lines) > 1 and next_frame and next_frame.has_sentences and next_frame.lines[0] not in lines:
        next_start = _find_frame(stream, next_frame, offset)
        end = find_line_start(stream, offset, next_start)
        if end > offset and stream.find(b"$", end, next_start) < 0:  # so the other lines need no search
            return end, next_start
    for line in lines[1:]:
        offset = find_line(stream, line, offset) + len(line)
    next_start = _find_frame(stream, next_frame, offset)
    end = find_line_end(stream, offset, next_start)
    if next_frame is None and stream[end - 1] not in b"\r\n" and (partial := stream.find(b"$", offset)) >= 0:
        end = partial  # An unterminated line continues with a sentence that is not decoded yet.
    return end, next_start


def _split_pending_frame(frame: _PendingFrame) -> list[_PendingFrame]:
    parts = []
    for data, line in split_raw_lines(frame.data, frame.lines):
        part = _PendingFrame("text" if line else "", frame.cycle, data)
        part.lines = [line] if line else []
        parts.append(part)
    return parts
