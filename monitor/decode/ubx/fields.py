"""Reads the integer fields of a payload. Compiled, this allocates nothing, unlike `struct`."""

from struct import calcsize
from typing import final

from librt.strings import read_u16_le, read_u32_le
from mypy_extensions import i64

from .messages import LAYOUTS


@final
class IntegerField:
    """The field `name` of the message type `key`."""

    def __init__(self, key: int, name: str) -> None:
        offset, code = LAYOUTS[key].fields[name]
        bit_count = 8 * calcsize("<" + code)
        self._offset: i64 = offset
        self._bit_count: i64 = bit_count
        self._sign_bit: i64 = 1 << bit_count - 1 if code.islower() else 0

    def read_value(self, payload: bytes) -> int:
        """Raises `IndexError` if `payload` is too short."""
        value: i64
        if self._bit_count == 32:
            value = int(read_u32_le(payload, self._offset))
        elif self._bit_count == 16:
            value = int(read_u16_le(payload, self._offset))
        else:
            value = payload[self._offset]
        return value - 2 * (value & self._sign_bit)


@final
class PvtFields:
    """The fields that NAV-PVT, NAV-PVAT and HNR-PVT share, at different offsets."""

    def __init__(self, key: int) -> None:
        self.itow_ms = IntegerField(key, "iTOW")
        self.year = IntegerField(key, "year")
        self.month = IntegerField(key, "month")
        self.day = IntegerField(key, "day")
        self.hour = IntegerField(key, "hour")
        self.minute = IntegerField(key, "min")
        self.second = IntegerField(key, "second")
        self.fraction_ns = IntegerField(key, "nano")
        self.validity_flags = IntegerField(key, "valid")
        self.fix_type = IntegerField(key, "fixType")
        self.flags = IntegerField(key, "flags")
        self.lat_e7 = IntegerField(key, "lat")
        self.lon_e7 = IntegerField(key, "lon")
        self.height_mm = IntegerField(key, "hMSL")
        self.accuracy_mm = IntegerField(key, "hAcc")
        self.speed_mm_s = IntegerField(key, "gSpeed")
        self.course_e5 = IntegerField(key, "headMot")
