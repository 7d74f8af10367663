"""Calibrates the interval by how much this feed's GDOP has recently varied.

The usage probabilities treat the satellites as independent, but a change of surroundings removes several at
once. That error is mostly upward, and larger on a feed whose GDOP varies.
"""

from math import exp, log
from typing import Final

from ..copying import Copyable
from .model import Forecast
from .most_probable_set import MAX_GDOP

_MEAN_TIME_CONSTANT_S: Final = 40.0  # short, so that the motion of the satellites is no deviation
_DEVIATION_TIME_CONSTANT_S: Final = 500.0
# Until the feed shows otherwise, assume the deviation of a single-system receiver in a car.
_PRIOR_DEVIATION: Final = 0.15
_PRIOR_DURATION_S: Final = 20.0
_MAX_FIX_DURATION_S: Final = 10.0  # so that the first fix after an outage does not represent the outage

# Half-widths, as logarithms. They were chosen for the worst coverage among the real logs of over 20 minutes.
_MIN_LOG_ABOVE: Final = 0.05
_DEVIATION_FACTOR_ABOVE: Final = 3.0
_MAX_HALF_WIDTH: Final = 0.55


class GdopVariation(Copyable):
    """The moving mean of log GDOP, and the mean absolute deviation from it."""

    def __init__(self) -> None:
        self._duration_s = self._mean = 0.0
        self._deviation = _PRIOR_DEVIATION

    def add_fix(self, gdop: float, elapsed_s: float) -> None:
        """`elapsed_s` is the time since the previous fix."""
        if gdop < MAX_GDOP and elapsed_s > 0.0:
            fix_duration_s = min(elapsed_s, _MAX_FIX_DURATION_S)
            self._duration_s = duration_s = min(self._duration_s + fix_duration_s, _DEVIATION_TIME_CONSTANT_S)
            log_gdop = log(gdop)
            self._mean += fix_duration_s / min(duration_s, _MEAN_TIME_CONSTANT_S) * (log_gdop - self._mean)
            gain = fix_duration_s / (duration_s + _PRIOR_DURATION_S)
            self._deviation += gain * (abs(log_gdop - self._mean) - self._deviation)

    def widen_interval(self, forecast: Forecast) -> Forecast:
        """Return `forecast` with at least the half-widths that the deviation requires."""
        value, low, high, pdop, hdop, vdop, tdop = forecast
        log_below = min(self._deviation, _MAX_HALF_WIDTH)
        log_above = min(_MIN_LOG_ABOVE + _DEVIATION_FACTOR_ABOVE * self._deviation, _MAX_HALF_WIDTH)
        low, high = min(low, value * exp(-log_below)), max(high, value * exp(log_above))
        return Forecast(value, low, high, pdop, hdop, vdop, tdop)
