"""Periodic schedules of injected outages."""

from bisect import bisect_left
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from ..epoch import Epoch

PHASE_STEP_S = 60
MIN_FIX_SPAN_S = 45.0
"""A shorter span of fixes has too little data for both training and an outage."""


class Schedule(NamedTuple):
    first_start_s: float
    duration_s: float
    period_s: float

    def split_segments(self, times_s: Sequence[float]) -> Iterator[tuple[slice, slice]]:
        """For each outage, yield the slice of `times_s` that precedes it and the slice that it hides."""
        next_index = 0
        while next_index < len(times_s):
            elapsed_period_count = max(
                0, (times_s[next_index] - self.first_start_s - self.duration_s) // self.period_s + 1
            )
            start_s = self.first_start_s + elapsed_period_count * self.period_s
            if start_s + self.duration_s <= times_s[next_index]:  # rounding must not repeat the last outage
                start_s += self.period_s
            start, end = (
                bisect_left(times_s, t_s, next_index) for t_s in (start_s, start_s + self.duration_s)
            )
            yield slice(next_index, start), slice(start, end)
            next_index = end


def _build_phase_shifted_schedules(first_start_s: int, duration_s: int, period_s: int) -> list[Schedule]:
    return [
        Schedule(first_start_s + shift_s, duration_s, period_s)
        for shift_s in range(0, period_s, PHASE_STEP_S)
    ]


def scale_schedules_to_log(schedules: Sequence[Schedule], epochs: Sequence[Epoch]) -> Sequence[Schedule]:
    """Return `schedules`, scaled down if the last fix precedes the end of the first outage.

    The first outage then starts at one third of the span of the fixes, and all durations scale equally.
    """
    first = schedules[0]
    fix_times_s = [epoch.t_s for epoch in epochs if epoch.fix == "gnss"] or [0.0]
    span_s = fix_times_s[-1] - fix_times_s[0]
    if fix_times_s[-1] >= first.first_start_s + first.duration_s or span_s < MIN_FIX_SPAN_S:
        return schedules
    scale = span_s / (3 * first.first_start_s)
    return [
        Schedule(fix_times_s[0] + scale * first_start_s, scale * duration_s, scale * period_s)
        for first_start_s, duration_s, period_s in schedules
    ]


GDOP_SCHEDULES = _build_phase_shifted_schedules(600, 300, 900)
COASTING_SCHEDULES = _build_phase_shifted_schedules(400, 180, 600) + _build_phase_shifted_schedules(
    400, 300, 900
)
