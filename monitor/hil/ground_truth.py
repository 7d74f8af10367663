"""Records the epochs sent, to compute the log time and the position error of each device report."""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterable
from math import inf, remainder
from typing import Final, NamedTuple

from navwatch.models.dop import CIRCLE_95_SIGMAS
from navwatch.models.earth import compute_distance_m, compute_offset_m, move_position

from ..epoch import Epoch
from ..injection.changes import Change, extract_fix

MAX_LATENCY_S: Final = 2.0
"""The largest wall-clock latency at which a report is still evaluated at its own timestamp.

Without this tolerance, the host's scheduling jitter would be multiplied by the plan's `speed`.
"""
MAX_INTERPOLATION_GAP_S: Final = 3.0
_TIMESTAMP_RESOLUTION_S: Final = 0.011  # NMEA times are usually cut to hundredths
_DAY_S: Final = 86_400


class DeviceReport(NamedTuple):
    t_s: float
    """In log time."""
    reports_fix: bool
    error_m: float | None = None
    """Of the fix or estimate. `None` if there is neither, or the log has no fix to compare it with."""
    reports_estimate: bool = False
    """The position is marked as dead-reckoned."""
    radius95_m: float | None = None
    """The accuracy that the device states."""
    time_error_s: float | None = None
    """The absolute error of a fix's timestamp."""


class _SentEpoch(NamedTuple):
    t_s: float
    sent_s: float
    """The log time at which the epoch was sent. Later than `t_s` during a `delay` fault."""
    monotonic_s: float
    """The monotonic clock's time at which the epoch was sent."""
    tod_s: float | None
    """The true time, with the date shift of `now`. Likewise `unix_s`."""
    unix_s: float | None


class GroundTruth:
    def __init__(self, speed: float) -> None:
        self.times_s: list[float] = []
        self.fix_times_s: list[float] = []
        self._speed = speed
        self._positions_deg: list[tuple[float, float]] = []
        self._sent_epochs: list[_SentEpoch] = []
        self._sent_by_second: dict[int, list[tuple[float, _SentEpoch]]] = defaultdict(list)

    def record_epoch(self, true_epoch: Epoch, change: Change | None, monotonic_s: float) -> None:
        """Record that `true_epoch` was sent at `monotonic_s`."""
        sent_s = true_epoch.t_s + (change.delay_s if change else 0.0)
        shift_s, offset_s = (change.date_shift_s, change.clock_offset_s) if change else (0.0, 0.0)
        sent = _SentEpoch(
            true_epoch.t_s,
            max(sent_s, self._sent_epochs[-1].sent_s if self._sent_epochs else 0.0),
            monotonic_s,
            None if true_epoch.tod_s is None else true_epoch.tod_s + shift_s,
            None if true_epoch.unix_s is None else true_epoch.unix_s + shift_s,
        )
        self._sent_epochs.append(sent)
        self.times_s.append(true_epoch.t_s)
        if fix := extract_fix(true_epoch):
            self.fix_times_s.append(true_epoch.t_s)
            self._positions_deg.append((fix.lat_deg, fix.lon_deg))
        if true_epoch.tod_s is not None:  # a device may report either the falsified or the true time
            for tod_s in {round((true_epoch.tod_s + added_s) % _DAY_S, 3) for added_s in (shift_s, offset_s)}:
                self._sent_by_second[int(tod_s)].append((tod_s, sent))

    def build_reports(self, received_epochs: Iterable[tuple[float, Epoch]]) -> list[DeviceReport]:
        """Convert (monotonic arrival time, epoch) pairs from the device to reports, sorted by log time."""
        reports: list[DeviceReport] = []
        last_tod_s = None
        for arrival_s, epoch in received_epochs:
            if not self._sent_epochs or arrival_s < self._sent_epochs[0].monotonic_s:
                continue
            t_s = self._to_log_time_s(arrival_s)
            oldest_s = self._to_log_time_s(arrival_s - MAX_LATENCY_S)
            timestamp_s = self._match_timestamp_s(epoch, oldest_s, t_s, reports[-1].t_s if reports else -inf)
            # A report that repeats the previous timestamp is assigned to the next epoch.
            if timestamp_s is not None and epoch.tod_s == last_tod_s:
                next_index = bisect_right(self.times_s, reports[-1].t_s)
                timestamp_s = min([t_s, *self.times_s[next_index : next_index + 1]])
            last_tod_s = epoch.tod_s
            if timestamp_s is not None:
                t_s = max(timestamp_s, oldest_s)
            reports.append(self._evaluate_epoch(epoch, round(t_s, 3)))
        return sorted(reports, key=lambda report: report.t_s)

    def _evaluate_epoch(self, epoch: Epoch, t_s: float) -> DeviceReport:
        if epoch.lat_deg is None or epoch.lon_deg is None or (epoch.status and epoch.status.unsafe):
            return DeviceReport(t_s, False)
        true_deg, is_fix = self._interpolate_position_deg(t_s), epoch.fix == "gnss"
        return DeviceReport(
            t_s,
            is_fix,
            compute_distance_m(*true_deg, epoch.lat_deg, epoch.lon_deg) if true_deg else None,
            reports_estimate=not is_fix,
            radius95_m=None if epoch.position_sigma_m is None else CIRCLE_95_SIGMAS * epoch.position_sigma_m,
            time_error_s=self._compute_time_error_s(epoch, t_s) if is_fix else None,
        )

    def _compute_time_error_s(self, epoch: Epoch, t_s: float) -> float | None:
        """Compare the dates too, if the device and the log both have one.

        Without `tod_s` a fix has no timestamp, as after an autopilot's reboot: its `unix_s` is extrapolated.
        """
        sent = self._sent_epochs[max(0, bisect_right(self.times_s, t_s) - 1)]
        if epoch.tod_s is None or sent.tod_s is None:
            return None
        if epoch.unix_s is not None and sent.unix_s is not None:
            return round(abs(epoch.unix_s - sent.unix_s - (t_s - sent.t_s)), 3)
        return round(abs(remainder(epoch.tod_s - sent.tod_s - (t_s - sent.t_s), _DAY_S)), 3)

    def _to_log_time_s(self, monotonic_s: float) -> float:
        """Convert `monotonic_s` to log time, clamped to the first and last epoch sent."""
        next_index = bisect_right(self._sent_epochs, monotonic_s, key=lambda sent: sent.monotonic_s)
        if next_index in (0, len(self._sent_epochs)):
            return self._sent_epochs[-1 if next_index else 0].sent_s
        last = self._sent_epochs[next_index - 1]
        return min(
            last.sent_s + (monotonic_s - last.monotonic_s) * self._speed, self._sent_epochs[next_index].sent_s
        )

    def _match_timestamp_s(
        self, epoch: Epoch, oldest_s: float, arrived_s: float, previous_s: float
    ) -> float | None:
        """Return the log time of `epoch.tod_s`, or `None` if it matches no epoch sent by `arrived_s`.

        A clock fault gives several epochs the same timestamp. The first that was sent after `oldest_s` and
        after the previous report's `previous_s` is selected, else the last.
        """
        if epoch.tod_s is None:
            return None
        candidates = []
        for tod_s, sent in self._sent_by_second.get(int(epoch.tod_s), ()):
            if sent.sent_s <= arrived_s:
                t_s = sent.sent_s + epoch.tod_s - tod_s
                is_stale = t_s < oldest_s or t_s <= previous_s
                mismatch_s = max(abs(epoch.tod_s - tod_s), _TIMESTAMP_RESOLUTION_S)
                candidates.append((mismatch_s, is_stale, -t_s if is_stale else t_s, t_s))
        return min(candidates)[-1] if candidates else None

    def _interpolate_position_deg(self, t_s: float) -> tuple[float, float] | None:
        times_s, t_s = self.fix_times_s, round(t_s, 3)
        previous_index = bisect_right(times_s, t_s) - 1
        if previous_index >= 0 and times_s[previous_index] == t_s:
            return self._positions_deg[previous_index]
        if (
            not 0 <= previous_index < len(times_s) - 1
            or times_s[previous_index + 1] - times_s[previous_index] > MAX_INTERPOLATION_GAP_S
        ):
            return None
        fraction = (t_s - times_s[previous_index]) / (times_s[previous_index + 1] - times_s[previous_index])
        north_m, east_m = compute_offset_m(
            *self._positions_deg[previous_index], *self._positions_deg[previous_index + 1]
        )
        return move_position(*self._positions_deg[previous_index], fraction * north_m, fraction * east_m)
