"""Samples of the feed, seconds apart, on which the GDOP forecast is trained."""

from collections.abc import Sequence
from typing import Final, NamedTuple

from ..copying import Copyable
from ..sky import NO_SATELLITES, Satellites, Sky

SAMPLE_INTERVAL_S: Final = 10.0
MAX_SAMPLE_INTERVAL_S: Final = 90.0
SHORT_LAG_S: Final = 2.9
LONG_LAG_S: Final = 6.5
"""A receiver takes seconds to start or stop using a signal: up to eight in the log `car-garmin`."""

_MAX_CHANGE_COUNT: Final = 130  # enough for a change in every epoch of the long lag at 20 Hz


type FixSets = tuple[float, Satellites, Satellites]
"""The time of a fix, its used satellites and its tracked satellites."""


class SkySample(NamedTuple):
    t_s: float
    sky: Sky
    cn0_dbhz: dict[int, float]
    tracked_before: tuple[Satellites, Satellites]
    """The satellites that were tracked `SHORT_LAG_S` and `LONG_LAG_S` earlier."""
    used: Satellites = NO_SATELLITES
    """Empty without a fix."""
    gdop: float | None = None
    earlier_fixes: Sequence[FixSets] = ()
    """Since the previous sample, in order: at least each fix after which either set changed."""


class TrackingHistory(Copyable):
    """The sets of tracked satellites during the last `LONG_LAG_S`."""

    def __init__(self) -> None:
        self.tracked = NO_SATELLITES
        # The time of each change, and the previous set.
        self._changes: list[tuple[float, Satellites]] = []

    def record_change(self, t_s: float, tracked: Satellites) -> None:
        changes = self._changes
        if changes and changes[-1][0] < t_s - LONG_LAG_S:
            changes.clear()
        elif len(changes) == _MAX_CHANGE_COUNT:
            del changes[0]
        changes.append((t_s, self.tracked))
        self.tracked = tracked

    def get_tracked_before(self, t_s: float) -> tuple[Satellites, Satellites]:
        return self._get_tracked_at(t_s - SHORT_LAG_S), self._get_tracked_at(t_s - LONG_LAG_S)

    def _get_tracked_at(self, t_s: float) -> Satellites:
        tracked = self.tracked
        for changed_s, previous_set in reversed(self._changes):
            if changed_s <= t_s:
                break
            tracked = previous_set
        return tracked
