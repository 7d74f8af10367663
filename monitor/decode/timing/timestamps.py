"""Parsing, formatting and arithmetic for the times and dates in feeds."""

import re
from datetime import UTC, date, datetime
from typing import Final

from mypy_extensions import i64

from ..cache import LastResultCache
from ..scanning import POINT, ZERO, parse_digits

DAY_MS: Final = 86_400_000
TIMESTAMP_TOLERANCE_MS: Final = 15  # The timestamps of one cycle's messages may differ by 10 ms.
WHOLE_SECOND_DIGITS: Final = 6  # hhmmss
_MINUTE_MS: Final = 60_000
_DAY_MINUTES: Final = 1440
_UNIX_ORDINAL: Final = date(1970, 1, 1).toordinal()
_PLACEHOLDER_YEAR: Final = 1980  # GPS week 0, which receivers report until they have acquired the date.
_PLACEHOLDER_YEAR_FIELDS: Final = (b"1980", b"80")
_MAX_YEAR: Final = 2199
_YEAR_2000_UNIX_MS: Final = 946_684_800_000
_YEAR_2200_UNIX_MS: Final = 7_258_118_400_000
_TWO_DIGITS: Final = [f"{number:02d}" for number in range(100)]
_FRACTIONS: Final = [f".{tens}{digit}Z" for tens in _TWO_DIGITS for digit in "0123456789"]
"""The end of a timestamp, by millisecond."""
_UNIX_TIME_PATTERN: Final = re.compile(r"([0-9]{10}|[0-9]{9}(?![0-9]))((?:[0-9]{3}){0,3})(?:\.([0-9]*))?")


def parse_time_of_day_ms(text: str) -> int:
    return parse_time_field_ms(text.encode())


def parse_time_field_ms(field: bytes) -> int:
    """Parse hhmmss.ss into milliseconds of the UTC day. Raises `ValueError`."""
    size: i64 = len(field)
    if size < WHOLE_SECOND_DIGITS:
        raise ValueError(field)
    digits = parse_digits(field, 0, WHOLE_SECOND_DIGITS)
    hour, minute, second = digits // 10_000, digits // 100 % 100, digits % 100
    has_valid_point = size == WHOLE_SECOND_DIGITS or field[WHOLE_SECOND_DIGITS] == POINT
    if not (0 <= hour < 24 and minute < 60 and second <= 60 and has_valid_point):
        raise ValueError(field)
    tod_ms = (hour * 60 + minute) * _MINUTE_MS + second * 1000
    digit_ms: i64 = 100
    for offset in range(WHOLE_SECOND_DIGITS + 1, size):
        digit: i64 = field[offset] - ZERO
        if not 0 <= digit <= 9:
            raise ValueError(field)
        tod_ms += digit * digit_ms
        digit_ms //= 10
    return tod_ms


def resolve_day(tod_ms: int, reference_day: int, reference_tod_ms: int) -> int:
    """Return the Unix day of `tod_ms`, which is near the reference time but may be across midnight."""
    return (
        reference_day
        + (reference_tod_ms + compute_tod_step_ms(reference_tod_ms, tod_ms) - tod_ms + 1000) // DAY_MS
    )


def to_day_and_tod_ms(timestamp: datetime) -> tuple[int | None, int]:
    """Split a UTC `timestamp` into Unix day and time of day. The day is `None` for a placeholder date."""
    seconds = (timestamp.hour * 60 + timestamp.minute) * 60 + timestamp.second
    day = timestamp.toordinal() - _UNIX_ORDINAL if _PLACEHOLDER_YEAR < timestamp.year <= _MAX_YEAR else None
    return day, seconds * 1000 + timestamp.microsecond // 1000


def is_plausible_day(day: int) -> bool:
    return (_PLACEHOLDER_YEAR + 1 - 1970) * 365.25 <= day < (_MAX_YEAR + 1 - 1970) * 365.25


def is_utc(unix_ms: int) -> bool:
    """Whether `unix_ms` is a plausible UTC time. Smaller values count from boot or from an unset clock."""
    return _YEAR_2000_UNIX_MS < unix_ms < _YEAR_2200_UNIX_MS


def compute_tod_step_ms(from_ms: int, to_ms: int) -> int:
    """Return `to_ms - from_ms` wrapped to ±12 h, allowing for a leap second that contains `from_ms`."""
    step_ms = to_ms - from_ms
    if step_ms < -DAY_MS // 2:
        return step_ms + DAY_MS + (1000 if from_ms >= DAY_MS else 0)
    return step_ms - DAY_MS if step_ms > DAY_MS // 2 else step_ms


def _compute_unix_day(packed_date: int) -> int | None:
    try:
        return (
            date(packed_date >> 16, packed_date >> 8 & 0xFF, packed_date & 0xFF).toordinal() - _UNIX_ORDINAL
        )
    except ValueError:
        return None


_UNIX_DAYS: Final = LastResultCache(_compute_unix_day)


def get_unix_day(year: int, month: int, day: int) -> int | None:
    """Return the days since 1970, or `None` if there is no such date. `month` and `day` are below 256."""
    return _UNIX_DAYS.get(year << 16 | month << 8 | day)


def parse_unix_day(text: str) -> int | None:
    return parse_date_field(text.encode())


def parse_date_field(field: bytes) -> int | None:
    """Parse ddmmyy or ddmmyyyy into days since 1970. `None` for an empty, invalid or placeholder date."""
    size = len(field)
    if size not in (6, 8):
        return None
    day_and_month, year = parse_digits(field, 0, 4), parse_digits(field, 4, size)
    if size == 6 and year >= 0:
        year += 1900 if year >= 80 else 2000
    if day_and_month < 0 or not _PLACEHOLDER_YEAR < year <= _MAX_YEAR:
        return None
    return get_unix_day(year, day_and_month % 100, day_and_month // 100)


def is_placeholder_date(field: bytes) -> bool:
    return field[4:] in _PLACEHOLDER_YEAR_FIELDS


def _format_iso_day(day: int) -> str:
    return date.fromordinal(day + _UNIX_ORDINAL).isoformat()


_ISO_DAYS: Final = LastResultCache(_format_iso_day)


def _format_iso_minute(unix_minute: int) -> str:
    day, minute = unix_minute // _DAY_MINUTES, unix_minute % _DAY_MINUTES
    return f"{_ISO_DAYS.get(day)}T{_TWO_DIGITS[minute // 60]}:{_TWO_DIGITS[minute % 60]}:"


_ISO_MINUTES: Final = LastResultCache(_format_iso_minute)


def format_day_and_tod(day: int, tod_ms: int) -> str:
    """Format as ISO 8601, with a leap second as 23:59:60."""
    minute = min(tod_ms, DAY_MS - 1) // _MINUTE_MS
    iso_minute, second = _ISO_MINUTES.get(day * _DAY_MINUTES + minute), (tod_ms - minute * _MINUTE_MS) // 1000
    return f"{iso_minute}{_TWO_DIGITS[second]}{_FRACTIONS[tod_ms % 1000]}"


def format_timestamp(unix_s: float) -> str:
    return datetime.fromtimestamp(unix_s, UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z")


def parse_timestamp(text: str) -> datetime:
    """Parse Unix time in s, ms, µs or ns, or ISO 8601 whose default zone is UTC. Raises `ValueError`."""
    try:
        if match := _UNIX_TIME_PATTERN.fullmatch(text):
            return datetime.fromtimestamp(float(f"{match[1]}.{match[2]}{match[3] or 0}"), UTC)
        timestamp = datetime.fromisoformat(text)
        return timestamp.astimezone(UTC) if timestamp.tzinfo else timestamp.replace(tzinfo=UTC)
    except OverflowError:
        raise ValueError(text) from None
