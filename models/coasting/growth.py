"""The error bound as a function of outage age."""

from bisect import bisect_right
from typing import Final

AGES_S: Final[tuple[float, ...]] = (3.0, 10.0, 25.0, 60.0, 130.0, 280.0, 600.0, 1200.0)
"""The outage ages at which the model predicts the bound."""
KNOTS_S: Final[tuple[float, ...]] = (0.0, *AGES_S)
REFERENCE_AGE_S: Final = 130.0
"""The outage age at which rules are compared and `ErrorScale` trials are scored."""
REFERENCE_KNOT_INDEX: Final = KNOTS_S.index(REFERENCE_AGE_S)


class ErrorGrowthCurve:
    """Piecewise linear between `KNOTS_S`, and extrapolated past the last knot. Every slope is positive."""

    __slots__ = ("bounds_m", "slopes_mps")

    def __init__(self, bounds_m: list[float], slopes_mps: list[float]) -> None:
        self.bounds_m = bounds_m
        self.slopes_mps = slopes_mps

    def compute_bound_m(self, age_s: float) -> float:
        knot_index = bisect_right(KNOTS_S, age_s) - 1
        return self.bounds_m[knot_index] + self.slopes_mps[knot_index] * (age_s - KNOTS_S[knot_index])

    def compute_time_to_grow_s(self, age_s: float, increase_m: float, extra_mps: float = 0.0) -> float:
        """Return the time from `age_s` until the bound has grown by `increase_m`.

        `extra_mps` is added to every slope.
        """
        if increase_m <= 0:
            return 0.0
        segment_start_s = age_s
        for index, segment_end_s in enumerate(AGES_S):
            if segment_end_s > age_s:
                slope_mps = self.slopes_mps[index] + extra_mps
                if slope_mps * (segment_end_s - segment_start_s) >= increase_m:
                    return segment_start_s - age_s + increase_m / slope_mps
                increase_m -= slope_mps * (segment_end_s - segment_start_s)
                segment_start_s = segment_end_s
        return segment_start_s - age_s + increase_m / (self.slopes_mps[-1] + extra_mps)

    def limit_slopes(self, other: ErrorGrowthCurve) -> ErrorGrowthCurve:
        """Return the curve that has the smaller of the two slopes in each segment."""
        slopes_mps = [a if a < b else b for a, b in zip(self.slopes_mps, other.slopes_mps, strict=True)]
        bounds_m = [0.0]
        for knot_index, age_s in enumerate(AGES_S):
            bounds_m.append(bounds_m[knot_index] + slopes_mps[knot_index] * (age_s - KNOTS_S[knot_index]))
        return ErrorGrowthCurve(bounds_m, slopes_mps)
