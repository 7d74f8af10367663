"""Recent signal and usage statistics of each satellite, as exponential moving averages.

The averages decay by the feed's timestamps, so they suit samples a second or a minute apart. All objects are
immutable once built, so an earlier history can represent the last fix before an outage.
"""

from collections import defaultdict
from math import exp, expm1, inf
from typing import Final

from ...sky import intern_satellite
from ..samples import MAX_SAMPLE_INTERVAL_S, SAMPLE_INTERVAL_S, SkySample
from .mask import MAX_MASK_DEG, ElevationMask

SHORT_TIME_CONSTANT_S: Final = 30.0
LONG_TIME_CONSTANT_S: Final = 500.0
UNLISTED_TIMEOUT_S: Final = 900.0
"""The statistics of a satellite are dropped once it has not been listed for this long."""
MAX_TREND_ELEVATION_DEG: Final = MAX_MASK_DEG + 4.0
"""The elevation trend is estimated only below this elevation, where a satellite may cross the mask."""

_PEAK_DECAY_DB_PER_S: Final = 1 / 600
_DEFAULT_ELEVATION_STEP_INTERVAL_S: Final = 200.0  # for a low satellite to rise or set by one degree
_MAX_ELEVATION_STEP_INTERVAL_S: Final = 400.0
_LISTING_LAG_S: Final = 15.0  # receivers refresh the listed directions only periodically


class ElevationTrend:
    """Interpolates within a listed whole-degree elevation, from the time since its last step."""

    def __init__(self, listed_deg: float, step_deg: float, step_t_s: float, step_interval_s: float) -> None:
        self.listed_deg = listed_deg
        self.step_deg = step_deg
        self.step_t_s = step_t_s
        self.step_interval_s = step_interval_s

    def copy_with_step(self, listed_deg: float, t_s: float) -> ElevationTrend:
        step_interval_s = (
            min(max(t_s - self.step_t_s, 1.0), _MAX_ELEVATION_STEP_INTERVAL_S)
            if self.step_deg
            else _DEFAULT_ELEVATION_STEP_INTERVAL_S
        )
        return ElevationTrend(listed_deg, self._compute_step_deg(listed_deg), t_s, step_interval_s)

    def estimate_elevation_deg(self, listed_deg: float, t_s: float) -> float:
        if listed_deg != self.listed_deg:
            return listed_deg - 0.5 * self._compute_step_deg(listed_deg)
        fraction = min((t_s - self.step_t_s + _LISTING_LAG_S) / self.step_interval_s, 0.95)
        return listed_deg + (fraction - 0.5) * self.step_deg

    def _compute_step_deg(self, listed_deg: float) -> float:
        return min(max(listed_deg - self.listed_deg, -1.0), 1.0)


class SignalStatistics:
    """The statistics of a satellite that are updated with or without a fix."""

    def __init__(
        self, listed_t_s: float, mean_dbhz: float, peak_dbhz: float, trend: ElevationTrend | None
    ) -> None:
        self.listed_t_s = listed_t_s
        self.mean_dbhz = mean_dbhz
        """The mean C/N0 over `SHORT_TIME_CONSTANT_S`, counting 0 while the satellite was not tracked."""
        self.peak_dbhz = peak_dbhz
        """The slowly decaying maximum of `mean_dbhz`. It indicates whether the ephemeris was decodable."""
        self.trend = trend


class UsageStatistics:
    """The usage of a satellite as of the last fix that listed it. It is *eligible* while above the mask.

    While the satellite is not listed, all fields, including `used`, keep their values for up to
    `UNLISTED_TIMEOUT_S`, so a gap in the receiver's list does not count as a period without use.
    """

    def __init__(self) -> None:
        self.used = False
        self.p_eligible = 0.0
        """The probability that the satellite was above the mask. It is 1 if `used`."""
        self.mean_dbhz = 0.0
        # Moving averages, as fractions of the time with a fix.
        self.used_fraction_short = 0.0
        self.eligible_fraction_short = 0.0
        self.used_fraction_long = 0.0
        self.eligible_fraction_long = 0.0
        self.tracked_fraction_long = 0.0


class _UsageChange:
    """A satellite's state at a sample (1 or 0), minus its weighted mean since the previous sample."""

    def __init__(self) -> None:
        self.used_short = 0.0
        self.used_long = 0.0
        self.tracked_long = 0.0

    def add_use(self, short_weight: float, long_weight: float) -> None:
        self.used_short += short_weight
        self.used_long += long_weight


_NO_CHANGE: Final = _UsageChange()
NO_SIGNAL: Final = SignalStatistics(-inf, 0.0, 0.0, None)
NO_USAGE: Final = UsageStatistics()


class UsageHistory:
    def __init__(
        self,
        t_s: float,
        fix_t_s: float,
        signals: dict[int, SignalStatistics],
        usage_statistics: dict[int, UsageStatistics],
    ) -> None:
        self.t_s = t_s
        self.fix_t_s = fix_t_s
        self.signals = signals
        self.usage_statistics = usage_statistics

    def copy_with_sample(self, sample: SkySample, mask: ElevationMask) -> UsageHistory:
        if not sample.sky.directions_deg:
            return self
        signals = self._compute_signal_statistics(sample)
        if sample.used:
            return UsageHistory(
                sample.t_s, sample.t_s, signals, self._compute_usage_statistics(sample, signals, mask)
            )
        usage_statistics = {sat: usage for sat, usage in self.usage_statistics.items() if sat in signals}
        return UsageHistory(sample.t_s, self.fix_t_s, signals, usage_statistics)

    def _compute_signal_statistics(self, sample: SkySample) -> dict[int, SignalStatistics]:
        t_s, cn0_dbhz, directions_deg = sample.t_s, sample.cn0_dbhz, sample.sky.directions_deg
        duration_s = _compute_sample_duration_s(self.t_s, t_s)
        gain = 1.0 - exp(-duration_s / SHORT_TIME_CONSTANT_S) if cn0_dbhz else 0.0
        decay_db = duration_s * _PEAK_DECAY_DB_PER_S
        signals = {}
        for sat, (_, elevation_deg) in directions_deg.items():
            key = intern_satellite(sat)
            previous, current_dbhz = self.signals.get(key, NO_SIGNAL), cn0_dbhz.get(key, 0.0)
            mean_dbhz = (
                current_dbhz
                if previous is NO_SIGNAL
                else previous.mean_dbhz + gain * (current_dbhz - previous.mean_dbhz)
            )
            peak_dbhz, trend = previous.peak_dbhz - decay_db, previous.trend
            if elevation_deg > MAX_TREND_ELEVATION_DEG:
                trend = None
            elif trend is None:
                trend = ElevationTrend(elevation_deg, 0.0, t_s, _DEFAULT_ELEVATION_STEP_INTERVAL_S)
            elif elevation_deg != trend.listed_deg:
                trend = trend.copy_with_step(elevation_deg, t_s - duration_s / 2)
            signals[key] = SignalStatistics(
                t_s, mean_dbhz, peak_dbhz if peak_dbhz > mean_dbhz else mean_dbhz, trend
            )
        for sat, signal in self.signals.items():
            if t_s - signal.listed_t_s < UNLISTED_TIMEOUT_S:
                signals.setdefault(intern_satellite(sat), signal)
        return signals

    def _compute_usage_statistics(
        self, sample: SkySample, signals: dict[int, SignalStatistics], mask: ElevationMask
    ) -> dict[int, UsageStatistics]:
        t_s, used = sample.t_s, sample.used
        cn0_dbhz, directions_deg = sample.cn0_dbhz, sample.sky.directions_deg
        duration_s = _compute_sample_duration_s(self.fix_t_s, t_s)
        short_gain, long_gain = (
            1.0 - exp(-duration_s / SHORT_TIME_CONSTANT_S),
            1.0 - exp(-duration_s / LONG_TIME_CONSTANT_S),
        )
        changes = _integrate_changes(sample, duration_s)
        usage_statistics = {}
        for sat, signal in signals.items():
            key = intern_satellite(sat)
            previous = self.usage_statistics.get(key, NO_USAGE)
            if key not in directions_deg:
                usage_statistics[key] = previous
                continue
            usage_statistics[key] = usage = UsageStatistics()
            usage.mean_dbhz = signal.mean_dbhz
            # `p_above_mask` applies to the part of `duration_s` in which the satellite was not used.
            if key in used:
                usage.used, usage.p_eligible, p_above_mask = True, 1.0, previous.p_eligible
            else:
                usage.p_eligible = p_above_mask = compute_p_above_mask(
                    signal, directions_deg[key][1], t_s, mask
                )
            change, use = changes.get(key, _NO_CHANGE), 1.0 if usage.used else 0.0
            used_short, used_long = use - change.used_short, use - change.used_long
            tracked_unused_long = max(
                (1.0 if key in cn0_dbhz else 0.0) - change.tracked_long - used_long, 0.0
            )
            usage.used_fraction_short = previous.used_fraction_short + short_gain * (
                used_short - previous.used_fraction_short
            )
            usage.eligible_fraction_short = previous.eligible_fraction_short + short_gain * (
                used_short + (1.0 - used_short) * p_above_mask - previous.eligible_fraction_short
            )
            usage.used_fraction_long = previous.used_fraction_long + long_gain * (
                used_long - previous.used_fraction_long
            )
            usage.eligible_fraction_long = previous.eligible_fraction_long + long_gain * (
                used_long + (1.0 - used_long) * p_above_mask - previous.eligible_fraction_long
            )
            usage.tracked_fraction_long = previous.tracked_fraction_long + long_gain * (
                used_long + tracked_unused_long * p_above_mask - previous.tracked_fraction_long
            )
        return usage_statistics


NO_HISTORY: Final = UsageHistory(-inf, -inf, {}, {})


def compute_p_above_mask(
    signal: SignalStatistics, listed_deg: float, t_s: float, mask: ElevationMask
) -> float:
    """The probability that a satellite listed at `listed_deg` is above the receiver's mask."""
    trend = signal.trend
    return mask.interpolate_p_above_mask(
        trend.estimate_elevation_deg(listed_deg, t_s) if trend else listed_deg
    )


def _integrate_changes(sample: SkySample, duration_s: float) -> dict[int, _UsageChange]:
    """Covers the satellites whose use or tracking changed in the `duration_s` before `sample`."""
    changes: dict[int, _UsageChange] = defaultdict(_UsageChange)
    later_used, later_tracked = sample.used, frozenset(sample.cn0_dbhz)
    for t_s, used, tracked in reversed(sample.earlier_fixes):
        elapsed_s = duration_s - (sample.t_s - t_s)
        if elapsed_s <= 0.0:
            break
        # The fraction of each average's new weight that precedes this change.
        long_weight = elapsed_s / duration_s
        short_weight = expm1(elapsed_s / SHORT_TIME_CONSTANT_S) / expm1(duration_s / SHORT_TIME_CONSTANT_S)
        if used is not later_used:
            for sat in later_used - used:
                changes[intern_satellite(sat)].add_use(short_weight, long_weight)
            for sat in used - later_used:
                changes[intern_satellite(sat)].add_use(-short_weight, -long_weight)
        if tracked is not later_tracked:
            for sat in later_tracked - tracked:
                changes[intern_satellite(sat)].tracked_long += long_weight
            for sat in tracked - later_tracked:
                changes[intern_satellite(sat)].tracked_long -= long_weight
        later_used, later_tracked = used, tracked
    return changes


def _compute_sample_duration_s(last_t_s: float, t_s: float) -> float:
    """The duration that the sample at `t_s` represents."""
    return SAMPLE_INTERVAL_S if last_t_s == -inf else min(t_s - last_t_s, MAX_SAMPLE_INTERVAL_S)
