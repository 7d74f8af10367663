"""The time base of one receiver.

`Clock` converts timestamps, which may step, have gaps or be empty, and the arrival times of a live feed into
a monotonic `t_s`. Only a warning depends on the system clock, so a recording replays to the same epochs.

Only this module sets an epoch's time fields. To combine feeds, use `shift_epoch` and `continue_feed`.
"""

from collections.abc import Callable
from copy import replace
from time import time
from typing import Final

from navwatch.models.earth import compute_distance_m, wrap_angle_deg

from ...epoch import DEFAULT_PERIOD_S, Epoch
from ..cycle import Cycle
from ..reports import DateReport
from .arrival_delay import ArrivalDelayEstimator
from .timestamps import (
    DAY_MS,
    compute_tod_step_ms,
    format_day_and_tod,
    format_timestamp,
    is_plausible_day,
    resolve_day,
)

_GAP_THRESHOLD_PERIODS: Final = 2.5
GAP_THRESHOLD_MS: Final = 3000
_MIN_SILENCE_TIMEOUT_S: Final = 2.5  # So that a 1 Hz feed's outage is reported within 3 s.
_MAX_PERIOD_MS: Final = 600_000
_PERIOD_SAMPLE_COUNT: Final = 9  # The period is the median of this many steps.
# An epoch that arrives sooner after the previous one is part of a backlog.
_MAX_BACKLOG_SPACING_PERIODS: Final = 0.6

_MISSED_EPOCH_PERIODS: Final = 1.5  # A longer interval means that at least one epoch is missing.
_ROLLOVER_DAYS: Final = 1024 * 7
_ROLLOVER_TOLERANCE_DAYS: Final = 7  # The longest gap that can be measured across a week rollover.
_MAX_GAP_DAYS: Final = 365  # A larger change of date is a clock step.
_MAX_ACQUISITION_GAP_MS: Final = 600_000  # Before the first fix, a longer step is time acquisition.
_BOOT_WINDOW_MS: Final = 120_000  # After a boot, a receiver's time of day is within this of midnight.
_MAX_DATE_LAG_MS: Final = 120_000  # An instrument may change its date this long after midnight.
# The correction made by firmware whose count of leap seconds is outdated.
_MAX_LEAP_CORRECTION_MS: Final = 3000
_MAX_RTC_ERROR_MS: Final = 60_000  # The drift of a receiver's backup clock in a month without power.

_MIN_MOVING_SPEED_MPS: Final = 2.0
_PERIOD_DISTANCE_TOLERANCE: Final = 0.3
# With `_NEAR_RADIUS_MARGIN_M`, allows for coarse timestamps and rounded positions.
_NEAR_RADIUS_PERIODS: Final = 3
_NEAR_RADIUS_MARGIN_M: Final = 10.0
_MIN_FAR_TO_NEAR_RATIO: Final = 10
_MAX_COURSE_CHANGE_DEG: Final = 45.0

_ROLLOVER_WARNING: Final = (
    "The receiver's date is 1,024 weeks behind this computer's, as after a GPS week rollover. "
    "The records give the corrected date."
)
_OLD_DATE_WARNING: Final = (
    "The receiver's date is over 19 years ago. Unless the log is that old, the date is 1,024 weeks early, "
    "as after a GPS week rollover. The records give the date as received."
)
_DATE_CHANGE_WARNING: Final = (
    "The receiver's date changed while its time of day was continuous, as when it sends a local date. "
    "This is not treated as a clock step, and the records give the date as received."
)


def is_gap(gap_s: float, period_s: float) -> bool:
    """Whether `gap_s` between two epochs is long enough to be an outage."""
    return gap_s > max(GAP_THRESHOLD_MS / 1000, _GAP_THRESHOLD_PERIODS * period_s)


def compute_gap_threshold_ms(period_ms: int) -> int:
    """Return the longest interval between two epochs that is not a gap."""
    return max(GAP_THRESHOLD_MS, int(_GAP_THRESHOLD_PERIODS * period_ms))


def compute_time_offset_s(primary: Epoch, secondary: Epoch, period_s: float) -> float:
    """Return the time from `primary` to `secondary`, a concurrent epoch of another receiver.

    The result is 0 if either has no time of day, or if the difference exceeds the gap threshold.
    """
    if primary.tod_s is None or secondary.tod_s is None:
        return 0.0
    step_s = compute_tod_step_ms(round(primary.tod_s * 1000), round(secondary.tod_s * 1000)) / 1000
    return 0.0 if is_gap(abs(step_s), period_s) else step_s


def compute_silence_timeout_s(period_s: float) -> float:
    """Return the time without an epoch after which a receiver counts as silent."""
    return max(_MIN_SILENCE_TIMEOUT_S, _GAP_THRESHOLD_PERIODS * period_s)


def shift_epoch(epoch: Epoch, offset_s: float) -> Epoch:
    """Return a copy of `epoch` and of its secondary epoch, on a time scale that is `offset_s` ahead."""
    secondary = epoch.secondary and shift_epoch(epoch.secondary, offset_s)
    return replace(epoch, t_s=round(epoch.t_s + offset_s, 3), secondary=secondary)


def continue_feed(previous: Epoch, epoch: Epoch) -> None:
    """Set `epoch.after_gap` where `epoch` follows `previous`, which is from another receiver or log."""
    epoch.after_gap = not previous.is_silent and is_gap(epoch.t_s - previous.t_s, previous.period_s)


def create_secondary_epoch(primary: Epoch, cycle: Cycle) -> Epoch:
    """Create the epoch of another receiver's `cycle` on the same feed, on the time scale of `primary`."""
    epoch = Epoch(
        primary.t_s, None if cycle.tod_ms is None else cycle.tod_ms / 1000, period_s=primary.period_s
    )
    epoch.t_s = round(primary.t_s + compute_time_offset_s(primary, epoch, primary.period_s), 3)
    return epoch


class Clock:
    def __init__(self, log_warning: Callable[[str], None] | None = None) -> None:
        """`log_warning` is called at most once with each warning about the receiver's date."""
        self.epoch_count = 0
        self.period_ms = round(DEFAULT_PERIOD_S * 1000)
        self.gap_threshold_ms = _MAX_PERIOD_MS
        """A longer interval between epochs is a gap."""
        self.last_arrival_s = 0.0
        """On a live feed, the arrival time of the last received epoch, or the start time of the feed."""
        self._t_ms = 0
        self._last_received_t_ms = 0  # Of the last epoch that was not silent.
        self._silent_epoch_count = 0
        self._steps_ms: list[int] = []
        self._regular_step_count = 0  # The number of latest steps that equal the period.
        # How far silent epochs advanced `_t_ms` beyond timestamps that were only delayed.
        self._silence_lead_ms = 0
        self._arrival_delay = ArrivalDelayEstimator()
        self._last_epoch: Epoch | None = None
        self._last_cycle: Cycle | None = None
        self._last_fix: Epoch | None = None
        self._has_stepped_in_outage = False
        self._backward_step_ms = 0  # The size of the last suspect step, if it was backward.
        self._boot_tod_ms: int | None = None
        self._date_report: DateReport | None = None
        self._reported_unix_ms = 0  # The last timestamp whose date the receiver reported, or 0 if none.
        self._log_warning = log_warning
        self._logged_warnings: set[str] = set()

        # The last cycle with a timestamp, and the times derived from it.
        self._last_timestamped_cycle: Cycle | None = None
        self._tod_ms = 0
        self._day: int | None = None
        self._last_timestamped_t_ms = 0

    def create_epoch(self, cycle: Cycle, is_receiver_switch: bool) -> Epoch:
        """Advance to `cycle` and create its epoch. It is from a new receiver if `is_receiver_switch`."""
        tod_ms, gap_deadline_ms = cycle.tod_ms, self._t_ms + self.gap_threshold_ms
        if cycle.fix == "gnss":
            self._boot_tod_ms = None
        elif tod_ms is not None and self._is_boot_time(cycle, tod_ms):
            self._boot_tod_ms, tod_ms = tod_ms, None
        if tod_ms is None:
            self._t_ms = self._estimate_untimed_t_ms(cycle)
            epoch = Epoch(self._t_ms / 1000)
            epoch.unix_s = self._extrapolate_unix_s(epoch.t_s)
        else:
            epoch = self._create_timed_epoch(cycle, tod_ms, is_receiver_switch)
        epoch.period_s = self.period_ms / 1000
        if is_receiver_switch:
            epoch.after_clock_step = True
        if self._t_ms > gap_deadline_ms:
            epoch.after_gap = True
        if tod_ms is not None:
            self._last_timestamped_cycle, self._tod_ms, self._last_timestamped_t_ms = (
                cycle,
                tod_ms,
                self._t_ms,
            )
        if cycle.arrived_s is not None:
            self.last_arrival_s = epoch.arrival_s = cycle.arrived_s
            epoch.late_s = self._arrival_delay.late_s
        if cycle.fix == "gnss":
            self._last_fix, self._has_stepped_in_outage = epoch, False
        self._last_epoch, self._last_cycle = epoch, cycle
        self._last_received_t_ms, self._silent_epoch_count = self._t_ms, 0
        self.epoch_count += 1
        return epoch

    def set_date_report(self, report: DateReport) -> None:
        self._date_report = report

    def update_period(self, step_ms: int) -> None:
        self._regular_step_count = self._regular_step_count + 1 if step_ms == self.period_ms else 0
        if self._regular_step_count > _PERIOD_SAMPLE_COUNT:
            return
        steps_ms = self._steps_ms
        steps_ms.append(step_ms)
        if len(steps_ms) > _PERIOD_SAMPLE_COUNT:
            steps_ms.pop(0)
        if step_ms != self.period_ms or len(steps_ms) == 1:
            self.period_ms = min(_MAX_PERIOD_MS, sorted(steps_ms)[(len(steps_ms) - 1) // 2])
            self.gap_threshold_ms = compute_gap_threshold_ms(self.period_ms)

    def set_period(self, period_ms: int) -> None:
        self._steps_ms, self._regular_step_count = [], 0
        self.update_period(period_ms)

    def start_live_feed(self, now_s: float) -> None:
        """Start timing a live feed at `now_s`, or restart where two recordings were concatenated."""
        self.last_arrival_s, self._arrival_delay = now_s, ArrivalDelayEstimator()
        self._last_received_t_ms, self._silent_epoch_count = self._t_ms, 0

    def get_silence_deadline_s(self) -> float:
        """Return the time at which the next silent epoch is due, unless an epoch is received first."""
        return (
            self.last_arrival_s + compute_silence_timeout_s(self.period_ms / 1000) + self._silent_epoch_count
        )

    def create_silent_epoch(self) -> Epoch:
        if self.epoch_count:
            silence_duration_ms = round(
                (compute_silence_timeout_s(self.period_ms / 1000) + self._silent_epoch_count) * 1000
            )
            self._t_ms = max(self._t_ms, self._last_received_t_ms + silence_duration_ms)
        self._silent_epoch_count += 1
        epoch = Epoch(self._t_ms / 1000, is_silent=True, period_s=self.period_ms / 1000)
        last_epoch = self._last_epoch
        if last_epoch is not None and last_epoch.tod_s is not None:
            epoch.tod_s = round(last_epoch.tod_s + epoch.t_s - last_epoch.t_s, 3) % 86_400
        if (unix_s := self._extrapolate_unix_s(epoch.t_s)) is not None:
            epoch.unix_s, epoch.utc = unix_s, format_timestamp(unix_s)
        self._last_epoch = epoch
        return epoch

    def _estimate_untimed_t_ms(self, cycle: Cycle) -> int:
        """Estimate the time of a cycle with no timestamp from its arrival time, or else from the period."""
        if not self.epoch_count:
            return 0
        if cycle.arrived_s is not None:
            arrival_step_ms = round((cycle.arrived_s - self.last_arrival_s) * 1000)
            is_on_time = self._arrival_delay.is_real_time and not self._arrival_delay.late_s
            if is_on_time or arrival_step_ms > _MISSED_EPOCH_PERIODS * self.period_ms:
                return max(self._t_ms, self._last_received_t_ms + arrival_step_ms)
        return self._t_ms + self.period_ms

    def _create_timed_epoch(self, cycle: Cycle, tod_ms: int, is_receiver_switch: bool) -> Epoch:
        reported_day = day = self._resolve_reported_day(cycle, tod_ms)
        timed_cycle, last_day = self._last_timestamped_cycle, self._day
        if timed_cycle is None:
            self._t_ms = self._estimate_untimed_t_ms(cycle)
            epoch = Epoch(self._t_ms / 1000)
        else:
            elapsed_ms = self._compute_elapsed_ms(cycle, timed_cycle, tod_ms, day, is_receiver_switch)
            is_clock_step, is_backlog = self._advance_time(cycle, elapsed_ms)
            epoch = Epoch(self._t_ms / 1000)
            if is_clock_step or is_backlog:
                epoch.after_clock_step = True
            may_have_stepped = is_clock_step or self._has_stepped_in_outage
            if (
                may_have_stepped
                and cycle.is_utc
                and timed_cycle.is_utc
                and not (is_receiver_switch or is_backlog)
            ):
                epoch.clock_step_s = step_s = self._detect_suspect_step_s(cycle, tod_ms, day)
                if step_s is not None:
                    self._backward_step_ms = max(0, round(-step_s * 1000))
            if day is not None and last_day is not None and day != last_day:
                self._check_date_change(tod_ms, day - last_day, is_clock_step)
            now_s, previous_arrival_s = cycle.arrived_s, timed_cycle.arrived_s
            if (
                now_s is not None
                and previous_arrival_s is not None
                and elapsed_ms
                and not (is_clock_step or is_receiver_switch)
            ):
                self._arrival_delay.update(elapsed_ms / 1000, now_s - previous_arrival_s)
            if day is None and last_day is not None:
                day = last_day + round(
                    (self._tod_ms + self._t_ms - self._last_timestamped_t_ms - tod_ms) / DAY_MS
                )
        if not cycle.is_utc:
            self._day, epoch.unix_s = None, self._extrapolate_unix_s(epoch.t_s)
            return epoch
        self._day = day
        epoch.tod_s = tod_s = tod_ms / 1000
        if day is not None:
            epoch.utc, epoch.unix_s = format_day_and_tod(day, tod_ms), day * 86_400 + tod_s
        if reported_day is not None:
            self._reported_unix_ms = reported_day * DAY_MS + tod_ms
        return epoch

    def _resolve_reported_day(self, cycle: Cycle, tod_ms: int) -> int | None:
        day, report, last_day = cycle.day, self._date_report, self._day
        if day is None and report is not None and cycle.is_utc:
            day = report.day if report.tod_ms is None else resolve_day(tod_ms, report.day, report.tod_ms)
            self._date_report = None
        if day is None or (last_day is not None and day == last_day and self._last_fix is not None):
            return day
        if not is_plausible_day(day):
            return None
        if cycle.arrived_s is not None:
            rollover_count = _count_rollovers(int(cycle.arrived_s // 86_400) - day, tolerance_days=1)
            if rollover_count > 0:
                self._warn_once(_ROLLOVER_WARNING)
                return day + rollover_count * _ROLLOVER_DAYS
        if cycle.fix == "gnss" and day + _ROLLOVER_DAYS <= (cycle.arrived_s or time()) // 86_400:
            self._warn_once(_OLD_DATE_WARNING)
        return day

    def _check_date_change(self, tod_ms: int, day_count: int, is_clock_step: bool) -> None:
        """Warn if only the date changed, and not because midnight passed."""
        is_continuous = (
            not is_clock_step and 0 < compute_tod_step_ms(self._tod_ms, tod_ms) <= self.gap_threshold_ms
        )
        is_midnight = day_count == 1 and (tod_ms < self._tod_ms or tod_ms <= _MAX_DATE_LAG_MS)
        if is_continuous and not is_midnight and self._last_fix is not None:
            self._warn_once(_DATE_CHANGE_WARNING)

    def _warn_once(self, warning: str) -> None:
        if self._log_warning is not None and warning not in self._logged_warnings:
            self._logged_warnings.add(warning)
            self._log_warning(warning)

    def _compute_elapsed_ms(
        self, cycle: Cycle, timed_cycle: Cycle, tod_ms: int, day: int | None, is_receiver_switch: bool
    ) -> int | None:
        """Return the time since the last timestamp by the feed's clock, or `None` if that clock stepped."""
        if cycle.is_utc != timed_cycle.is_utc:
            return _compute_uptime_step_ms(timed_cycle, cycle)
        elapsed_ms = compute_tod_step_ms(self._tod_ms, tod_ms)
        if day is not None and self._day is not None and not 0 <= elapsed_ms <= self.gap_threshold_ms:
            day_count = _remove_rollovers(day - self._day)
            if abs(day_count) > _MAX_GAP_DAYS:
                return None
            elapsed_ms = day_count * DAY_MS + tod_ms - self._tod_ms
        return (
            None
            if elapsed_ms > GAP_THRESHOLD_MS
            and (is_receiver_switch or self._is_step_forward(cycle, elapsed_ms))
            else elapsed_ms
        )

    def _advance_time(self, cycle: Cycle, elapsed_ms: int | None) -> tuple[bool, bool]:
        """Advance `t_s`. Return whether the feed's clock stepped, and whether `cycle` is backlogged."""
        if elapsed_ms is None or elapsed_ms <= 0:
            self._t_ms += self.period_ms
            return True, False
        uncounted_ms, silent_ms = (
            self._compute_uncounted_ms(elapsed_ms),
            self._t_ms - self._last_received_t_ms,
        )
        if self._silence_lead_ms and not self._silent_epoch_count and cycle.arrived_s is not None:
            arrival_step_ms = (cycle.arrived_s - self.last_arrival_s) * 1000
            # The feed was paused and has no backlog.
            if arrival_step_ms > _MAX_BACKLOG_SPACING_PERIODS * self.period_ms:
                self._silence_lead_ms = 0
        if self._silence_lead_ms or (silent_ms > 0 and uncounted_ms < -self.period_ms):
            # Silent epochs already counted this time, so hold `t_s` until the timestamps reach it.
            self._t_ms += max(0, uncounted_ms - self._silence_lead_ms)
            self._silence_lead_ms = max(0, self._silence_lead_ms - uncounted_ms)
            return False, True
        if uncounted_ms < -self.period_ms:
            self._t_ms += self.period_ms
            return True, False
        if uncounted_ms > 0:
            self._t_ms += uncounted_ms
        if self._t_ms - self._last_received_t_ms == elapsed_ms:
            self.update_period(elapsed_ms)
        return False, False

    def _compute_uncounted_ms(self, elapsed_ms: int) -> int:
        """Return the part of `elapsed_ms` that no untimed or silent epoch has counted."""
        return self._last_timestamped_t_ms + elapsed_ms - self._t_ms

    def _is_step_forward(self, cycle: Cycle, elapsed_ms: int) -> bool:
        """Whether a forward jump of `elapsed_ms` is a clock step and not a gap in the feed."""
        last_cycle = self._last_cycle
        if last_cycle is None or self._compute_uncounted_ms(elapsed_ms) <= self.gap_threshold_ms:
            return False
        if self._backward_step_ms and abs(elapsed_ms - self._backward_step_ms) <= self.gap_threshold_ms:
            return True  # This step reverses an earlier backward step, as when spoofing ends.
        if 0 < (_compute_uptime_step_ms(last_cycle, cycle) or 0) <= self.gap_threshold_ms:
            return True
        if self._arrival_delay.is_real_time and cycle.arrived_s is not None:
            return True  # A real gap would have caused a silence of the same duration.
        if self._silent_epoch_count or last_cycle.lat_deg is None or cycle.lat_deg is None:
            return elapsed_ms > (_MAX_ACQUISITION_GAP_MS if self._last_fix is None else DAY_MS)
        return _has_moved_one_period(last_cycle, cycle, self.period_ms / 1000, elapsed_ms / 1000)

    def _detect_suspect_step_s(self, cycle: Cycle, tod_ms: int, day: int | None) -> float | None:
        """Return the size of the latest clock step, or `None` if it has a benign cause."""
        fix = self._last_fix
        if fix is None:
            return self._detect_acquisition_step_back_s(tod_ms, day)
        if cycle.fix != "gnss":  # The time is arbitrary after a restart, so defer the check to the next fix.
            self._has_stepped_in_outage = True
            return None
        if fix.tod_s is None:
            return None
        fix_tod_ms = round(fix.tod_s * 1000)
        timestamp_step_ms = compute_tod_step_ms(fix_tod_ms, tod_ms)
        is_continuous = 0 <= timestamp_step_ms <= self.gap_threshold_ms
        if day is not None and fix.unix_s is not None and not is_continuous:
            day_count = _remove_rollovers(day - round((fix.unix_s - fix.tod_s) / 86_400))
            timestamp_step_ms = day_count * DAY_MS + tod_ms - fix_tod_ms
        step_ms = timestamp_step_ms - (self._t_ms - round(fix.t_s * 1000))
        if self._has_stepped_in_outage:  # A log does not show how long the receiver was off.
            is_suspect = abs(step_ms) > _MAX_RTC_ERROR_MS and (
                step_ms < 0 or self._arrival_delay.is_real_time
            )
        else:
            is_suspect = abs(step_ms) > _MAX_LEAP_CORRECTION_MS
        return (
            step_ms / 1000
            if is_suspect and not self._arrival_delay.try_skip_backlog(step_ms / 1000)
            else None
        )

    def _detect_acquisition_step_back_s(self, tod_ms: int, day: int | None) -> float | None:
        """Return a backward step before the first fix.

        A starting receiver may report no time or an old time, but never a future time, so such a step is
        suspect.
        """
        if day is None or not self._reported_unix_ms:
            return None
        day_count = _remove_rollovers(day - self._reported_unix_ms // DAY_MS)
        step_ms = day_count * DAY_MS + tod_ms - self._reported_unix_ms % DAY_MS
        return step_ms / 1000 if -_MAX_GAP_DAYS * DAY_MS < step_ms < -_MAX_RTC_ERROR_MS else None

    def _is_boot_time(self, cycle: Cycle, tod_ms: int) -> bool:
        """Whether `tod_ms` counts from the default time of a restarted receiver that has no GNSS time yet."""
        if (
            self._last_timestamped_cycle is None
            or self._last_fix is None
            or not (cycle.is_utc and self._last_timestamped_cycle.is_utc)
        ):
            return False
        step_ms = abs(compute_tod_step_ms(self._tod_ms, tod_ms))
        if step_ms <= self.gap_threshold_ms:
            return False
        if (
            self._boot_tod_ms is not None
            and abs(compute_tod_step_ms(self._boot_tod_ms, tod_ms)) <= _BOOT_WINDOW_MS
        ):
            return cycle.day is None
        jumped_to_midnight = (
            abs(compute_tod_step_ms(0, tod_ms)) <= _BOOT_WINDOW_MS and step_ms > _BOOT_WINDOW_MS
        )
        return cycle.has_placeholder_date or (jumped_to_midnight and cycle.day is None)

    def _extrapolate_unix_s(self, t_s: float) -> float | None:
        last_epoch = self._last_epoch
        return (
            None
            if last_epoch is None or last_epoch.unix_s is None
            else round(last_epoch.unix_s + t_s - last_epoch.t_s, 3)
        )


def _count_rollovers(day_count: int, tolerance_days: int) -> int:
    """Return the number of GPS week rollovers in `day_count`, or 0 if it is not a whole number of them."""
    rollover_count = round(day_count / _ROLLOVER_DAYS)
    return rollover_count if abs(day_count - rollover_count * _ROLLOVER_DAYS) <= tolerance_days else 0


def _remove_rollovers(day_count: int) -> int:
    return day_count - _count_rollovers(day_count, _ROLLOVER_TOLERANCE_DAYS) * _ROLLOVER_DAYS


def _compute_uptime_step_ms(earlier: Cycle, later: Cycle) -> int | None:
    before, after = earlier.fix_report, later.fix_report
    if before is None or after is None or before.uptime_ms is None or after.uptime_ms is None:
        return None
    elapsed_ms = after.uptime_ms - before.uptime_ms
    return elapsed_ms if elapsed_ms < DAY_MS else None


def _has_moved_one_period(last_cycle: Cycle, cycle: Cycle, period_s: float, elapsed_s: float) -> bool:
    """Whether a moving vehicle's displacement matches `period_s` and not `elapsed_s`."""
    speed_mps = last_cycle.speed_mps or 0.0
    if min(speed_mps, cycle.speed_mps or 0.0) <= _MIN_MOVING_SPEED_MPS:
        return False
    displacement_m = compute_distance_m(
        last_cycle.lat_deg or 0.0, last_cycle.lon_deg or 0.0, cycle.lat_deg or 0.0, cycle.lon_deg or 0.0
    )
    period_distance_m = speed_mps * period_s
    if abs(displacement_m - period_distance_m) < _PERIOD_DISTANCE_TOLERANCE * period_distance_m:
        return True
    near_radius_m = _NEAR_RADIUS_PERIODS * period_distance_m + _NEAR_RADIUS_MARGIN_M
    course_change_deg = abs(wrap_angle_deg((cycle.course_deg or 0.0) - (last_cycle.course_deg or 0.0)))
    is_gap_distance_large = speed_mps * elapsed_s > _MIN_FAR_TO_NEAR_RATIO * near_radius_m
    return (
        is_gap_distance_large
        and 0 < displacement_m < near_radius_m
        and course_change_deg < _MAX_COURSE_CHANGE_DEG
    )
