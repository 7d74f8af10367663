"""Segments heading and speed samples, at any rate, into legs of about a second."""

from math import ceil, radians
from typing import NamedTuple

from ..copying import Copyable
from ..earth import wrap_angle_deg
from . import Real

COMMIT_INTERVAL_S = 0.9973
"""Just under a second, and no multiple of a common sample period, so that rounding cannot move a boundary."""
MIN_LEG_S = 1e-9
MAX_LEG_S = 20.0
MAX_LEG_TURN_DEG = 20.0


class Leg(NamedTuple):
    """A segment with a constant turn rate and a constant acceleration."""

    dt_s: Real
    turn_rad: Real
    end_speed_mps: Real


class LegSegmenter(Copyable):
    """A sample within `COMMIT_INTERVAL_S` of the last committed one gives legs that the next sample replaces.

    So a feed gives the same legs at 1 Hz and at 100 Hz, sensor noise is never differenced over a short step,
    and single-precision sums onboard take at most 3,610 additions an hour.
    """

    def __init__(self, heading_deg: float | None, speed_mps: float) -> None:
        self._elapsed_s, self._heading_deg, self._speed_mps = 0.0, heading_deg, speed_mps

    def compute_legs(
        self, elapsed_s: float, heading_deg: float | None, speed_mps: float
    ) -> tuple[list[Leg], bool]:
        """The legs from the last committed sample to this one, and whether this one is committed too."""
        if self._heading_deg is None:
            self._heading_deg = heading_deg  # the first known heading is not a turn
        duration_s, start_speed_mps = elapsed_s - self._elapsed_s, self._speed_mps
        if duration_s < MIN_LEG_S:
            return [], False
        turn_deg = 0.0
        if heading_deg is not None and self._heading_deg is not None:
            turn_deg = wrap_angle_deg(heading_deg - self._heading_deg)
        leg_count = ceil(max(duration_s / MAX_LEG_S, abs(turn_deg) / MAX_LEG_TURN_DEG))
        dt_s, turn_rad, speed_change_mps = (
            duration_s / leg_count,
            radians(turn_deg) / leg_count,
            (speed_mps - start_speed_mps) / leg_count,
        )
        legs = [
            Leg(dt_s, turn_rad, start_speed_mps + speed_change_mps * (index + 1))
            for index in range(leg_count)
        ]
        if duration_s >= COMMIT_INTERVAL_S:
            self._elapsed_s, self._heading_deg, self._speed_mps = elapsed_s, heading_deg, speed_mps
        return legs, duration_s >= COMMIT_INTERVAL_S
