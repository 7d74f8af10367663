"""Derives the time fields of modified epochs with the decoder's own `Clock` and `ArrivalDelayEstimator`.

A fault changes only timestamps and arrival times. Whether that is a gap, a clock step or latency is decided
by the rules that apply to the bytes of a real feed.
"""

from copy import replace
from typing import Final

from ..decode.cycle import Cycle
from ..decode.reports import FixReport
from ..decode.timing.arrival_delay import ArrivalDelayEstimator
from ..decode.timing.clock import Clock, shift_epoch
from ..decode.timing.timestamps import DAY_MS
from ..epoch import Epoch

_MAX_ARRIVAL_STEP_S: Final = 3600.0  # As in the decoder, a longer step starts another recording.
_DEADLINE_TOLERANCE_S: Final = 0.001  # The resolution of `t_s`.


class EpochRetimer:
    """Must receive every epoch. Until a timestamp is changed or an epoch is dropped, it modifies none."""

    def __init__(self) -> None:
        self._clock = Clock()
        self._has_diverged = False
        self._origin_s = 0.0  # The feed's `t_s` minus that of `_clock`.
        self._arrival_origin_s: float | None = None  # The latest arrival time minus its true `t_s`.
        self._receiver = ""
        self._has_utc = self._is_silent = False

    def retime_epoch(self, epoch: Epoch, clock_offset_s: float, is_live: bool) -> Epoch:
        """`epoch` has the true `t_s` and flags, and timestamps that include `clock_offset_s`."""
        self._has_diverged |= bool(clock_offset_s)
        # Only the decoder has the evidence for a benign step of the true feed, such as the talker.
        is_switch = (
            epoch.after_clock_step and epoch.clock_step_s is None
        ) or epoch.receiver != self._receiver
        cycle = self._build_cycle(epoch, clock_offset_s)
        ends_unreported_silence = False
        if is_live:
            cycle.arrived_s = self._update_arrival_s(epoch)
            ends_unreported_silence = bool(self._advance_silence(cycle.arrived_s)) and not self._is_silent
        timed = self._clock.create_epoch(cycle, is_switch and self._clock.epoch_count > 0)
        self._receiver, self._is_silent = epoch.receiver, False
        if not self._has_diverged or self._clock.epoch_count == 1:
            self._origin_s = epoch.t_s - timed.t_s
            return epoch
        retimed = replace(
            shift_epoch(epoch, self._origin_s + timed.t_s - epoch.t_s),
            tod_s=timed.tod_s,
            utc=timed.utc,
            unix_s=timed.unix_s,
            after_gap=timed.after_gap or ends_unreported_silence,
            after_clock_step=timed.after_clock_step,
            clock_step_s=timed.clock_step_s,
            late_s=timed.late_s,
            period_s=timed.period_s,
        )
        return epoch if retimed == epoch else retimed

    def skip_epoch(self, epoch: Epoch, is_live: bool) -> Epoch | None:
        """Handle a dropped or silent `epoch`. Return the silent epoch that is due on a live feed, if any."""
        self._has_diverged |= not epoch.is_silent
        silent = self._advance_silence(self._update_arrival_s(epoch)) if is_live else None
        self._is_silent |= silent is not None
        if not self._has_diverged:
            return epoch
        return silent and replace(shift_epoch(silent, self._origin_s), motion=epoch.motion)

    def _advance_silence(self, now_s: float) -> Epoch | None:
        """Create the silent epochs that are due by `now_s`, and return the last."""
        silent = None
        while self._clock.get_silence_deadline_s() <= now_s + _DEADLINE_TOLERANCE_S:
            silent = self._clock.create_silent_epoch()
        return silent

    def _update_arrival_s(self, epoch: Epoch) -> float:
        """Return the arrival time of `epoch`. That of a silent epoch is extrapolated by `t_s`."""
        last_origin_s = self._arrival_origin_s
        origin_s = (last_origin_s or 0.0) if epoch.arrival_s is None else epoch.arrival_s - epoch.t_s
        self._arrival_origin_s = origin_s
        if last_origin_s is None or abs(origin_s - last_origin_s) > _MAX_ARRIVAL_STEP_S:
            self._clock.start_live_feed(origin_s + epoch.t_s)
        return origin_s + epoch.t_s

    def _build_cycle(self, epoch: Epoch, clock_offset_s: float) -> Cycle:
        cycle = Cycle()
        cycle.fix, cycle.lat_deg, cycle.lon_deg = epoch.fix, epoch.lat_deg, epoch.lon_deg
        cycle.speed_mps, cycle.course_deg = epoch.speed_mps, epoch.course_deg
        if not self._has_utc:  # The time base is the sender's uptime, up to the first epoch with UTC.
            uptime_ms = round((epoch.t_s + clock_offset_s) * 1000)
            cycle.fix_report = FixReport(fix=epoch.fix, uptime_ms=uptime_ms)
            cycle.tod_ms, cycle.is_utc = uptime_ms % DAY_MS, False
        if epoch.tod_s is not None:
            cycle.tod_ms = round(epoch.tod_s * 1000)
            cycle.day = None if epoch.unix_s is None else round((epoch.unix_s - epoch.tod_s) / 86_400)
            cycle.is_utc = self._has_utc = True
        return cycle


class LatencyTracker:
    """Must receive every epoch. It treats a log as a feed that arrives at the pace of its `t_s`."""

    def __init__(self) -> None:
        self._estimator = ArrivalDelayEstimator()
        self._last_times_s: tuple[float, float] | None = None

    def delay_epoch(self, epoch: Epoch, delay_s: float) -> Epoch:
        """Return `epoch` as sent `delay_s` late, and no earlier than its predecessor."""
        sent_s = epoch.t_s + delay_s
        if self._last_times_s:
            last_t_s, last_sent_s = self._last_times_s
            sent_s = max(sent_s, last_sent_s)
            self._estimator.update(epoch.t_s - last_t_s, sent_s - last_sent_s)
        self._last_times_s = epoch.t_s, sent_s
        if sent_s == epoch.t_s:
            return epoch
        arrival_s = None if epoch.arrival_s is None else epoch.arrival_s + sent_s - epoch.t_s
        return replace(epoch, late_s=epoch.late_s + self._estimator.late_s, arrival_s=arrival_s)
