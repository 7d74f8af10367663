"""A log as scheduled bursts of bytes, with outages and faults injected."""

import logging
import re
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from copy import replace
from dataclasses import dataclass
from itertools import groupby, islice
from math import ceil, inf
from operator import attrgetter
from typing import Final

from navwatch.config.errors import InputError
from navwatch.config.plan import Protocol

from ..decode.frame_search import split_lines
from ..decode.timeline import TimedFrame
from ..epoch import DEFAULT_PERIOD_S, Epoch
from ..injection import Fault, Outage
from ..injection.burst import Burst
from ..injection.changes import ChangeGenerator, format_incident
from ..injection.editor import FeedEditor
from ..injection.epochs import apply_change
from ..injection.text.envelope import parse_envelope
from ..links.arrival import Role
from ..links.recording import LogFile
from .nmea_encoding import encode_nmea
from .pacing import PacedLog
lazy from ..decode.autopilot.tlog import build_tlog_record
lazy from ..injection.binary import GpsInputWriter

_MAX_BUFFERED_BYTES: Final = 1 << 18  # of one epoch, during the look-ahead for the next
_OUTLIER_WINDOW_BURSTS: Final = 8
_DAY_S: Final = 86_400
_NOON_S: Final = 43_200.0  # the start time assigned to a log without times
_AIS: Final = re.compile(rb"![A-Z]{2}VD[MO],[^*\r\n]*\*[0-9A-Fa-f]{2}")
_get_data: Final = attrgetter("data")

_LOG = logging.getLogger(__name__)


@dataclass(frozen=True)
class Playback:
    outages: Sequence[Outage] = ()
    faults: Sequence[Fault] = ()
    start_s: float = 0.0
    loop: bool = False
    max_gap_s: float = inf
    strip_stamps: bool = False
    keep_tlog_stamps: bool = False
    """Set for a file target. A link never carries .tlog timestamps."""
    role: Role = "main"
    """Which of a recording's sources to send."""
    protocol: Protocol = "same"
    start_unix_s: float | None = None
    """Shift the log's dates so that it starts at this time."""


def generate_log_bursts(
    open_log: Callable[[], LogFile], playback: Playback, log_warnings: bool = True
) -> Iterator[Burst]:
    """`due_s` starts at 0. Outages, faults and `start_s` refer to the log's `t_s`, in every pass."""
    due_s, start_unix_s = 0.0, playback.start_unix_s
    while True:
        with open_log() as log:
            replay_pass, last_s = _ReplayPass(PacedLog(log, playback.role), playback, start_unix_s), inf
            for burst in replay_pass.generate_bursts():
                if (step_s := burst.due_s - last_s) > 0:
                    due_s += step_s if step_s < playback.max_gap_s else playback.max_gap_s
                last_s = burst.due_s
                burst.due_s = due_s + burst.change.delay_s if burst.change else due_s
                yield burst
        for warning in replay_pass.iter_warnings() if log_warnings else ():
            _LOG.warning(warning)
        if not playback.loop:
            return
        due_s, start_unix_s, log_warnings = (
            due_s + replay_pass.period_s,
            replay_pass.compute_next_start_unix_s(),
            False,
        )


class _ReplayPass:
    """One pass through the log."""

    def __init__(self, log: PacedLog, playback: Playback, start_unix_s: float | None) -> None:
        self._log, self._playback = log, playback
        has_injections = bool(playback.outages or playback.faults)
        self._encode: Callable[[Epoch], bytes] | None = None
        self._gps_input = GpsInputWriter() if playback.protocol == "gps-input" else None
        if self._gps_input:
            self._encode = self._gps_input.write
        elif playback.protocol == "nmea" or not log.has_messages:
            self._encode = encode_nmea
        if not log.first_epochs and (has_injections or self._encode or start_unix_s is not None):
            raise InputError(
                f"{log.path} starts with no fixes, so it can only be sent as it is. "
                "Leave out --outage, --fault, --as and --now."
            )
        # A receiver's time is reliable only with a fix, so prefer a dated fix for the log's start time.
        timed_epochs = [epoch for epoch in log.first_epochs if epoch.tod_s is not None]
        reference_epoch = max(
            timed_epochs, key=lambda epoch: (epoch.unix_s is not None, epoch.fix == "gnss"), default=None
        )
        self._has_date = reference_epoch.unix_s is not None if reference_epoch else start_unix_s is not None
        self._origin_s = (
            (reference_epoch.unix_s or reference_epoch.tod_s or 0.0) - reference_epoch.t_s
            if reference_epoch
            else _NOON_S
        )
        """The log's own time at `t_s` 0: since 1970, or since midnight if it has no date."""
        self._shift_s = 0.0
        if start_unix_s is not None:
            if not (reference_epoch or self._encode):
                raise InputError(f"{log.path} has no times to move. Leave --now out.")
            # Shift by whole seconds, so that time fields keep their format.
            self._shift_s = ceil(round(start_unix_s - playback.start_s - self._origin_s, 3))
            if not self._has_date:
                self._shift_s %= _DAY_S
        self._editor = FeedEditor(ChangeGenerator(playback.outages, playback.faults), self._shift_s)
        self._uses_editor = bool(has_injections or self._shift_s or playback.start_s)
        self._writes_tlog = log.is_tlog and playback.keep_tlog_stamps

    @property
    def period_s(self) -> float:
        return self._editor.epoch.period_s if self._editor.epoch else DEFAULT_PERIOD_S

    def generate_bursts(self) -> Iterator[Burst]:
        """Each `due_s` is on the log's own clock."""
        bursts = _clamp_time_outliers(self._generate_edited_bursts())
        return self._encode_bursts(bursts, self._encode) if self._encode else bursts

    def _generate_edited_bursts(self) -> Iterator[Burst]:
        """For a log that is sent in another protocol, yield one empty burst for each epoch."""
        editor, start_s = self._editor, self._playback.start_s
        first_s, offset_s, started = None, 0.0, not start_s
        frames, get_time_s = self._log.schedule_frames()
        is_edited = self._uses_editor or self._playback.strip_stamps or self._writes_tlog
        get_bytes = self._edit_frame if is_edited else _get_data
        for group, next_epoch in _group_by_epoch(frames):
            epoch = group[0].epoch
            is_new = epoch is not editor.epoch
            if epoch and is_new:
                editor.begin_epoch(epoch, next_epoch)
            if first_s is None:
                first_s = get_time_s(group[0])
            offset_s = epoch.t_s if epoch else 0.0
            for clock_s, timed_frames in groupby(group, get_time_s):
                if not self._log.first_epochs:
                    offset_s = clock_s - first_s
                if not self._encode:
                    data = b"".join(map(get_bytes, timed_frames))
                elif is_new:
                    data, is_new = b"", False
                else:
                    break
                if offset_s >= start_s:
                    yield Burst(clock_s, data if started else editor.csv_header + data, epoch, editor.change)
                    started = True
        if not started:
            raise InputError(f"{self._log.path} ends after {offset_s:g} s. Give a --start before that.")

    def iter_warnings(self) -> Iterator[str]:
        for incident in self._editor.change_generator.incidents:
            if incident.end_s <= self._playback.start_s:
                yield f"The {format_incident(incident)} is over before --start, so it was never sent."
        yield from self._editor.change_generator.iter_warnings()

    def compute_next_start_unix_s(self) -> float | None:
        """Return the start time of the next pass, or `None` if dates are not shifted."""
        if self._playback.start_unix_s is None or not (last := self._editor.epoch):
            return None
        last_s = max(self._origin_s + last.t_s, last.unix_s or 0.0)  # its clock may have stepped forward
        return last_s + self._shift_s + self.period_s

    def _edit_frame(self, frame: TimedFrame) -> bytes:
        editor, data = self._editor, frame.data
        if self._playback.strip_stamps:
            if frame.sentences:
                return b"".join(map(self._edit_frame, frame.split_sentences()))
            data = _strip_logger_fields(frame)
        if self._uses_editor:
            if frame.sentences:
                if not editor.must_see_sentences:
                    return data
                return editor.edit_lines(split_lines(data, frame.sentences), frame.other_receiver)
            data = editor.edit_message(data, frame.text, frame.protocol, frame.other_receiver)
        if self._writes_tlog and data and (logged_s := frame.time_s) is not None:
            delay_s = editor.change.delay_s if editor.change else 0.0
            return build_tlog_record(logged_s + self._shift_s + delay_s, data)
        return data

    def _encode_bursts(self, bursts: Iterable[Burst], encode: Callable[[Epoch], bytes]) -> Iterator[Burst]:
        previous: tuple[Burst, Epoch | None] | None = None
        for burst in bursts:
            epoch = self._modify_epoch(burst)
            if previous:
                yield from self._fill_interval(*previous, burst, epoch)
            data = self._editor.apply_corruption(encode(epoch), burst.change) if epoch else b""
            yield Burst(burst.due_s, data, burst.true_epoch, burst.change)
            previous = burst, epoch

    def _fill_interval(
        self, burst: Burst, epoch: Epoch | None, next_burst: Burst, next_epoch: Epoch | None
    ) -> Iterator[Burst]:
        """Yield the GPS_INPUT between two epochs. Of a gap in the log, only one period is filled."""
        if not (self._gps_input and epoch and (next_true := next_burst.true_epoch)):
            return
        is_gap = next_true.after_gap or next_true.after_clock_step
        interval_s = epoch.period_s if is_gap else next_true.t_s - epoch.t_s
        latest_s = max(burst.due_s, next_burst.due_s)
        for elapsed_s, message in self._gps_input.fill_interval(epoch, next_epoch, interval_s):
            data = self._editor.apply_corruption(message, burst.change)
            yield Burst(min(burst.due_s + elapsed_s, latest_s), data, burst.true_epoch, burst.change)

    def _modify_epoch(self, burst: Burst) -> Epoch | None:
        """Return the epoch to encode, or `None` if the receiver is silent."""
        epoch, change = burst.true_epoch, burst.change
        if not epoch or (change and change.is_silence):
            return None
        if epoch.tod_s is None:  # an autopilot logs time since boot, and a reader needs a time of day
            time_s = round(self._origin_s + epoch.t_s, 3)
            epoch = replace(epoch, tod_s=time_s % _DAY_S, unix_s=time_s if self._has_date else None)
        return apply_change(epoch, change) if change else epoch


def _group_by_epoch(frames: Iterable[TimedFrame]) -> Iterator[tuple[list[TimedFrame], Epoch | None]]:
    """Yield the frames of each epoch and the next epoch. Groups over `_MAX_BUFFERED_BYTES` are split."""
    group: list[TimedFrame] = []
    epoch, size_bytes = None, 0
    for frame in frames:
        if frame.epoch is not epoch or size_bytes > _MAX_BUFFERED_BYTES:
            if group:
                yield group, None if frame.epoch is epoch else frame.epoch
            group, epoch, size_bytes = [], frame.epoch, 0
        group.append(frame)
        size_bytes += len(frame.data)
    if group:
        yield group, None


def _clamp_time_outliers(bursts: Iterator[Burst]) -> Iterator[Burst]:
    """Clamp each `due_s` to the minimum in the window ahead, so that outliers cannot stall the replay."""
    window, last_s = deque(islice(bursts, _OUTLIER_WINDOW_BURSTS)), -inf
    times_s = deque(burst.due_s for burst in window)
    while window:
        burst = window.popleft()
        if (earliest_s := min(times_s)) >= last_s:
            last_s = earliest_s
        elif burst.due_s >= last_s:
            last_s = min([time_s for time_s in times_s if time_s >= last_s])
        elif max(times_s) < last_s:  # a real backward clock step
            last_s = burst.due_s
        times_s.popleft()
        burst.due_s = last_s
        yield burst
        if (next_burst := next(bursts, None)) is not None:
            window.append(next_burst)
            times_s.append(next_burst.due_s)


def _strip_logger_fields(frame: TimedFrame) -> bytes:
    """Return the frame's bytes without a logger's timestamp or tag block."""
    if frame.text is None:
        reports = [] if frame.protocol else _AIS.findall(frame.data)
        return b"".join([report + b"\r\n" for report in reports]) or frame.data
    wrapper = parse_envelope(frame.data, frame.text)
    if not (wrapper.prefix or wrapper.suffix):
        return frame.data
    return wrapper.junk + frame.text.encode("latin-1") + wrapper.checksum + b"\r\n"
