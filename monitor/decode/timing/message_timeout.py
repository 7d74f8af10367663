"""An adaptive timeout for a periodic message that is not sent in every epoch."""

from math import inf
from typing import Final

# Until the interval is known. Receivers list their satellites at least every 10 s.
_INITIAL_TIMEOUT_S: Final = 15.0
_MIN_TIMEOUT_S: Final = 2.5
_MAX_TIMEOUT_S: Final = 180.0
# Allows for a few lost messages, or for a list whose parts are sent in rotation.
_TIMEOUT_INTERVALS: Final = 4.5


class MessageTimeout:
    def __init__(self) -> None:
        self.last_received_s = -inf
        self._interval_s = inf

    def record_message(self, t_s: float) -> None:
        self._interval_s = t_s - self.last_received_s
        self.last_received_s = t_s

    def record_report(self, t_s: float) -> None:
        """Record only the first report at `t_s`, since an epoch may have several of one type."""
        if t_s > self.last_received_s:
            self.record_message(t_s)

    def get_timeout_s(self) -> float:
        if self._interval_s > _MAX_TIMEOUT_S:
            return _INITIAL_TIMEOUT_S
        return min(_MAX_TIMEOUT_S, max(_MIN_TIMEOUT_S, _TIMEOUT_INTERVALS * self._interval_s))

    def is_expired(self, t_s: float) -> bool:
        return t_s - self.last_received_s > self.get_timeout_s()
