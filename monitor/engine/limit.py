"""Compares the 95% radius with `limit_m`, and generates the limit events."""

from math import inf
from typing import Final

from ..records import LimitEvent, LimitState

CLEAR_FRACTION: Final = 0.9
CLEAR_DELAY_S: Final = 10.0
"""Hysteresis: a radius above `CLEAR_FRACTION` × `limit_m` must stay within the limit this long to clear."""


class LimitMonitor:
    def __init__(self, limit_m: float, warn_s: float) -> None:
        self.limit_m, self._warn_s = limit_m, warn_s
        self.state: LimitState = "clear"
        self._last_exceeded_s = -inf

    def compute_state(
        self, radius95_m: float | None, remaining_s: float | None, period_s: float
    ) -> LimitState:
        """`remaining_s` is the time to the limit. It is `None` outside an outage, which disables "near"."""
        if radius95_m is None or radius95_m > self.limit_m or (remaining_s is not None and remaining_s == 0):
            return "passed"
        return (
            "near" if remaining_s is not None and remaining_s <= max(self._warn_s, 2 * period_s) else "clear"
        )

    def update_state(
        self, t_s: float, radius95_m: float | None, remaining_s: float | None, period_s: float
    ) -> LimitEvent | None:
        previous_state, state = self.state, self.compute_state(radius95_m, remaining_s, period_s)
        if state == "passed":
            self._last_exceeded_s, remaining_s = t_s, 0.0
        elif (
            t_s - self._last_exceeded_s < CLEAR_DELAY_S
            and (radius95_m or 0.0) > CLEAR_FRACTION * self.limit_m
        ):
            return None
        if state == previous_state or (previous_state == "near" and state == "clear"):
            return None
        self.state = state
        event = (
            "limit_exceeded"
            if state == "passed"
            else "limit_cleared"
            if previous_state == "passed"
            else "limit_warning"
        )
        return LimitEvent(
            t_s, event, limit_m=self.limit_m, radius95_m=radius95_m, seconds_to_limit=remaining_s
        )

    def end_outage(self) -> None:
        """Reset a "near" state, so that the next outage generates its own warning."""
        if self.state == "near":
            self.state = "clear"
