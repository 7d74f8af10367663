"""Reads and shifts the time fields of UBX messages."""

from datetime import datetime, timedelta
from functools import cache, lru_cache
from typing import Final

from ...decode.timing.gps_time import WEEK_MS, get_leap_seconds
from ...decode.ubx import messages as ubx
from ...decode.ubx.messages import LAYOUTS, Layout

_MAX_NEGATIVE_NANO_NS: Final = (
    5_000_000  # The calendar is rounded to 10 ms, so `nano` may be negative by up to this.
)
_TIME_FIELD_NAMES: Final = (
    "iTOW", "rcvTow", "week", "leapS", "year", "month", "day", "hour", "min", "second", "nano",
)  # fmt: skip
_SOLUTION_CLASSES: Final = (ubx.NAV_CLASS, 0x28, 0x29)  # NAV, HNR and NAV2.
_ITOW_FIRST: Final = Layout("iTOW:I")
_OTHER_LAYOUTS: Final = {
    # NAV-ODO, NAV-SVIN, NAV-RELPOSNED and NAV-DAHEADING begin with a version.
    **dict.fromkeys((0x0109, 0x013B, 0x013C, 0x0145), Layout("4x iTOW:I")),
    0x0126: Layout("iTOW:I 5x leapS:b"),  # NAV-TIMELS.
    0x0162: Layout("12x iTOW:I"),  # NAV-PL.
    0x2802: Layout("8x iTOW:I"),  # HNR-INS.
    0x1015: Layout("8x iTOW:I"),  # ESF-INS.
    **dict.fromkeys((0x1010, 0x1014), _ITOW_FIRST),  # ESF-STATUS and ESF-ALG.
}
# The other systems' times and the trusted time are not shifted. They are dropped, since they would contradict
# the shifted messages.
_UNSHIFTED_TIME_KEYS: Final = (0x0123, 0x0124, 0x0125, 0x0127, 0x0163, 0x0164)


class TimeFields:
    """The time fields of one message type."""

    def __init__(self, layout: Layout) -> None:
        self._layout = layout
        self._names = [name for name in layout.fields if name in _TIME_FIELD_NAMES]
        self._struct = layout.build_struct(" ".join(self._names))
        name, self._ms_per_unit = ("iTOW", 1) if "iTOW" in layout.fields else ("rcvTow", 1000)
        self._time_of_week_struct = layout.build_struct(name)

    def read_time_of_week_ms(self, payload: bytes) -> int | None:
        if len(payload) < self._layout.size:
            return None
        itow_ms: float = self._time_of_week_struct.unpack_from(payload)[0] * self._ms_per_unit
        return round(itow_ms) if 0 <= itow_ms <= WEEK_MS else None

    def shift_times(self, payload: bytes, shift_ms: int, leap_change_s: int) -> bytes:
        if (itow_ms := self.read_time_of_week_ms(payload)) is None:
            return payload
        fields = dict(zip(self._names, self._struct.unpack_from(payload), strict=False))
        week_carry, fields["iTOW"] = divmod(itow_ms + shift_ms + 1000 * leap_change_s, WEEK_MS)
        if "leapS" in fields:
            fields["leapS"] += leap_change_s
        if "rcvTow" in fields:
            fields["rcvTow"] += (fields["iTOW"] - itow_ms) / 1000
        if fields.get("week"):
            fields["week"] += week_carry
        if fields.get("year"):
            _shift_calendar(fields, shift_ms)
        return self._layout.pack(fields, base_payload=payload)


@cache
def get_time_fields(key: int) -> TimeFields | None:
    if key >> 8 == 0x29:  # NAV2 repeats NAV's messages for a second solution.
        key = ubx.NAV_CLASS << 8 | key & 0xFF
    default = _ITOW_FIRST if key >> 8 in _SOLUTION_CLASSES else None
    layout = LAYOUTS.get(key) or _OTHER_LAYOUTS.get(key, default)
    return TimeFields(layout) if layout and ("iTOW" in layout.fields or "rcvTow" in layout.fields) else None


def shift_time(key: int, payload: bytes, unix_s: float | None, shift_s: float) -> bytes | None:
    """Shift UTC from `unix_s` by `shift_s`. GPS time also gains the leap seconds in that interval."""
    if key in _UNSHIFTED_TIME_KEYS:
        return None
    time_fields = get_time_fields(key)
    return time_fields.shift_times(payload, *_compute_shift(unix_s, shift_s)) if time_fields else payload


@lru_cache(maxsize=1)  # The messages of an epoch have the same arguments.
def _compute_shift(unix_s: float | None, shift_s: float) -> tuple[int, int]:
    """Return the shift in milliseconds, and the change in the number of leap seconds."""
    shift_ms, unix_ms = round(shift_s * 1000), round((unix_s or 0) * 1000)
    return shift_ms, get_leap_seconds(unix_ms + shift_ms) - get_leap_seconds(unix_ms) if unix_ms else 0


def _shift_calendar(fields: dict[str, int], shift_ms: int) -> None:
    carry_s, nano_ns = divmod(fields["nano"] + shift_ms * 1_000_000 + _MAX_NEGATIVE_NANO_NS, 1_000_000_000)
    fields["nano"] = nano_ns - _MAX_NEGATIVE_NANO_NS
    minute = datetime(fields["year"], fields["month"], fields["day"], fields["hour"], fields["min"])
    shifted = minute + timedelta(0, fields["second"] + carry_s)
    fields["year"], fields["month"], fields["day"] = shifted.year, shifted.month, shifted.day
    fields["hour"], fields["min"], fields["second"] = shifted.hour, shifted.minute, shifted.second
