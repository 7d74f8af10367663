"""Estimates the delay of a live feed by comparing arrival times with timestamps."""

from typing import Final

_RATE_WINDOW_S: Final = 3.0  # Long relative to a link's jitter.
_RATE_TOLERANCE: Final = 0.15
# At 4800 baud, a cycle that lists all satellites can delay the next by nearly this much.
_MAX_JITTER_S: Final = 1.0
_MAX_DRIFT_FRACTION: Final = 0.2
"""Delay growth below this fraction of the elapsed time is clock drift, not a stall."""
# Clears the constant delay left by a paused replay or a suspended host.
_STEADY_DELAY_TIMEOUT_S: Final = 600.0
_STEADY_DELAY_TOLERANCE_S: Final = 1.0


class ArrivalDelayEstimator:
    def __init__(self) -> None:
        self.is_real_time = False
        """Whether timestamps advance at the rate of arrival times, unlike in a replay at another speed."""
        self._delay_s = 0.0  # Relative to the minimum recent delay.
        self._window_timestamp_s = self._window_arrival_s = 0.0
        self._steady_duration_s = self._steady_delay_s = 0.0

    @property
    def late_s(self) -> float:
        return round(self._delay_s, 3) if self._delay_s > _MAX_JITTER_S else 0.0

    def update(self, timestamp_step_s: float, arrival_step_s: float) -> None:
        """Update the delay from the interval between two epochs, by timestamp and by arrival time."""
        if self.is_real_time:
            allowed_drift_s = 0.0 if self.late_s else _MAX_DRIFT_FRACTION * timestamp_step_s
            self._delay_s = max(0.0, self._delay_s + arrival_step_s - timestamp_step_s - allowed_drift_s)
            self._expire_steady_delay(timestamp_step_s)
        self._window_timestamp_s += timestamp_step_s
        self._window_arrival_s += arrival_step_s
        if self._window_timestamp_s >= _RATE_WINDOW_S:
            if not self.late_s:
                self.is_real_time = abs(
                    self._window_arrival_s / self._window_timestamp_s - 1
                ) <= _RATE_TOLERANCE or (
                    self.is_real_time and self._window_arrival_s > self._window_timestamp_s / 2
                )
            self._window_timestamp_s = self._window_arrival_s = 0.0

    def try_skip_backlog(self, step_s: float) -> bool:
        """If a forward jump of `step_s` only skips a backlog, deduct it from the delay and return `True`."""
        if not (self.late_s and 0 < step_s <= self._delay_s + _MAX_JITTER_S):
            return False
        self._delay_s = max(0.0, self._delay_s - step_s)
        return True

    def _expire_steady_delay(self, elapsed_s: float) -> None:
        if not self.late_s or abs(self._delay_s - self._steady_delay_s) > _STEADY_DELAY_TOLERANCE_S:
            self._steady_duration_s, self._steady_delay_s = 0.0, self._delay_s
        self._steady_duration_s += elapsed_s
        if self._steady_duration_s > _STEADY_DELAY_TIMEOUT_S:
            self._delay_s = 0.0
