"""GPS time, which counts weeks from 1980 and has no leap seconds."""

from bisect import bisect_right
from datetime import UTC, datetime
from typing import Final

WEEK_MS: Final = 604_800_000
_MAX_WEEK_LAG_MS: Final = 60_000
_GPS_EPOCH_UNIX_MS: Final = 315_964_800_000

# The months at whose start GPS time minus UTC increased by one second (IERS Bulletin C).
_LEAP_MONTHS: Final = (
    (1981, 7), (1982, 7), (1983, 7), (1985, 7), (1988, 1), (1990, 1), (1991, 1), (1992, 7), (1993, 7),
    (1994, 7), (1996, 1), (1997, 7), (1999, 1), (2006, 1), (2009, 1), (2012, 7), (2015, 7), (2017, 1),
)  # fmt: skip
LATEST_LEAP_S: Final = len(_LEAP_MONTHS)
_LEAPS_UNIX_MS: Final = [datetime(*month, 1, tzinfo=UTC).timestamp() * 1000 for month in _LEAP_MONTHS]


def get_leap_seconds(unix_ms: int) -> int:
    """Return GPS time minus UTC at `unix_ms`, in seconds."""
    return bisect_right(_LEAPS_UNIX_MS, unix_ms)


def gps_to_unix_ms(week: int, week_ms: int, leap_s: int | None = None) -> int:
    """Convert GPS time to Unix time. Pass `leap_s` if the receiver reports it: it may be more recent."""
    gps_ms = _GPS_EPOCH_UNIX_MS + week * WEEK_MS + week_ms
    if leap_s is None:
        leap_s = get_leap_seconds(gps_ms - 1000 * get_leap_seconds(gps_ms))
    return gps_ms - 1000 * leap_s


def correct_stale_week(unix_ms: int, expected_unix_ms: int) -> int:
    """Correct a time whose week number changed shortly before or after its time of week wrapped.

    An autopilot takes the two from separate messages of the receiver.
    """
    week_ms = unix_to_gps(unix_ms)[1]
    if min(week_ms, WEEK_MS - week_ms) > _MAX_WEEK_LAG_MS:
        return unix_ms
    corrected_ms = unix_ms + (WEEK_MS if week_ms <= _MAX_WEEK_LAG_MS else -WEEK_MS)
    return corrected_ms if abs(corrected_ms - expected_unix_ms) <= _MAX_WEEK_LAG_MS else unix_ms


def unix_to_gps(unix_ms: int) -> tuple[int, int]:
    """Return the GPS week and the time of week in milliseconds."""
    return divmod(unix_ms + 1000 * get_leap_seconds(unix_ms) - _GPS_EPOCH_UNIX_MS, WEEK_MS)
