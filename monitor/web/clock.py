"""Converts `t_s` to UTC, consistently for a whole page."""

from collections import deque
from datetime import UTC, datetime
from typing import Final, NamedTuple

from ..epoch import Epoch
from ..records import EpochRecord

MIN_STEP_S: Final = 1.5
"""A smaller change of the offset is a leap second, or jitter on a live feed."""
STARTUP_DURATION_S: Final = 900.0
MAX_LEAP_S: Final = 20.0
"""A receiver decodes the leap seconds within 12.5 minutes of start-up. The correction is retroactive."""
MAX_STEP_COUNT: Final = 1000
_TIME_OF_DAY, _DATED, _TRUSTED = range(1, 4)


class UtcOffset(NamedTuple):
    start_s: float
    utc_minus_t_s: float


class PageClock:
    """Within a log segment, a time of higher quality replaces the earlier offset, and only a trusted fix
    can step the clock.
    """

    def __init__(self) -> None:
        self._offsets: deque[UtcOffset] = deque(maxlen=MAX_STEP_COUNT)
        self._is_dated = False
        self._quality = 0
        self._segment_start_s: float | None = None

    def add_epoch(self, record: EpochRecord, epoch: Epoch) -> None:
        if self._segment_start_s is None:
            self._segment_start_s = record.t_s
        if epoch.unix_s is not None:
            utc_s, quality = epoch.unix_s, _TRUSTED if record.trust.verdict == "trusted" else _DATED
            if not self._is_dated:  # an earlier segment may have had only the time of day
                self._offsets.clear()
                self._is_dated, self._quality = True, 0
        elif epoch.tod_s is not None and not self._is_dated:
            utc_s, quality = epoch.tod_s, _TIME_OF_DAY
        else:
            return
        offset_s, start_s = utc_s - record.t_s, self._segment_start_s
        if quality > self._quality:
            if self._quality:
                self._offsets.pop()
            self._quality = quality
        elif quality < _TRUSTED or (step_s := abs(offset_s - self._offsets[-1].utc_minus_t_s)) < MIN_STEP_S:
            return
        elif (
            self._offsets[-1].start_s == start_s
            and record.t_s - start_s < STARTUP_DURATION_S
            and step_s < MAX_LEAP_S
        ):
            self._offsets.pop()
        else:
            start_s = record.t_s
        self._offsets.append(UtcOffset(start_s, round(offset_s, 3)))

    def end_segment(self) -> None:
        self._quality, self._segment_start_s = 0, None

    def format_utc(self, t_s: float) -> str | None:
        """ISO 8601, or `None` without a date."""
        if not self._is_dated:
            return None
        earlier_offsets = (offset for offset in reversed(self._offsets) if offset.start_s <= round(t_s, 3))
        time = datetime.fromtimestamp(
            round(t_s + next(earlier_offsets, self._offsets[0]).utc_minus_t_s, 3), UTC
        )
        return time.isoformat(timespec="milliseconds").replace("+00:00", "Z")

    def build_view(self) -> dict[str, object]:
        return {"dated": self._is_dated, "offsets": list(self._offsets)}
