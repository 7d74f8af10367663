"""The time and the fix of one navigation solution, from whichever messages the receiver sends.

Every message of a solution carries the same `iTOW`, its GPS time of week in milliseconds.
"""

from math import atan2, degrees, hypot
from typing import Final

from ...epoch import Fix, ReceiverDop
from ..reports import AccuracyReport, FixReport, Report, UsedReport
from ..timing.gps_time import LATEST_LEAP_S, WEEK_MS, gps_to_unix_ms
from ..timing.timestamps import DAY_MS, get_unix_day
from . import messages as ubx
from .ecef import ecef_to_geodetic, rotate_ecef_to_north_east
from .fields import IntegerField, PvtFields
from .messages import FIX_OK, LAYOUTS

# By `fixType`: none, dead reckoning, 2D, 3D, GNSS with dead reckoning, and a surveyed timing receiver.
_FIX_BY_TYPE: Final[tuple[Fix, ...]] = ("none", "dead_reckoning", "gnss", "gnss", "gnss", "gnss")
_FIX_TYPE_2D: Final = 2
_DATE_VALID: Final = 0x01
_TIME_VALID: Final = 0x02
_WEEK_SET: Final = 0x04
_TOW_SET: Final = 0x08
_TOW_VALID: Final = 0x01  # In NAV-TIMEGPS, as are the next two.
_WEEK_VALID: Final = 0x02
_LEAP_VALID: Final = 0x04
_UTC_VALID: Final = 0x04  # In NAV-TIMEUTC.
_INVALID_POSITION: Final = 0x01
_UNKNOWN_DOP: Final = 9999

# Precision ranks. If several messages carry a solution's position, the highest rank is used.
_RANK_NO_POSITION: Final = 0
_RANK_ECEF: Final = 1
_RANK_GEODETIC: Final = 2
_RANK_HIGH_PRECISION: Final = 3

_PVT: Final = PvtFields(ubx.NAV_PVT)
_PVT_USED_COUNT: Final = IntegerField(ubx.NAV_PVT, "numSV")
_PVT_PDOP: Final = IntegerField(ubx.NAV_PVT, "pDOP")
_PVT_FLAGS3: Final = IntegerField(ubx.NAV_PVT, "flags3")
_PVAT: Final = PvtFields(ubx.NAV_PVAT)
_PVAT_USED_COUNT: Final = IntegerField(ubx.NAV_PVAT, "numSV")
_HIGH_RATE_PVT: Final = PvtFields(ubx.HNR_PVT)
_PDOP: Final = IntegerField(ubx.NAV_DOP, "pDOP")
_VDOP: Final = IntegerField(ubx.NAV_DOP, "vDOP")
_HDOP: Final = IntegerField(ubx.NAV_DOP, "hDOP")
_TIMEGPS_WEEK: Final = IntegerField(ubx.NAV_TIMEGPS, "week")
_TIMEGPS_LEAP_S: Final = IntegerField(ubx.NAV_TIMEGPS, "leapS")
_TIMEGPS_VALIDITY: Final = IntegerField(ubx.NAV_TIMEGPS, "valid")
_ITOW: Final = IntegerField(ubx.NAV_DOP, "iTOW")
"""It is first in NAV-TIMEGPS too."""
_unpack_sol: Final = LAYOUTS[ubx.NAV_SOL].build_unpacker(
    "iTOW week fixType flags ecefX ecefY ecefZ pAcc ecefVX ecefVY ecefVZ pDOP numSV"
)
_unpack_status: Final = LAYOUTS[ubx.NAV_STATUS].build_unpacker("iTOW fixType flags")
_unpack_posllh: Final = LAYOUTS[ubx.NAV_POSLLH].build_unpacker("iTOW lon lat hMSL hAcc")
_unpack_hpposllh: Final = LAYOUTS[ubx.NAV_HPPOSLLH].build_unpacker(
    "invalid iTOW lon lat hMSL lonHp latHp hAccTenthMm"
)
_unpack_posecef: Final = LAYOUTS[ubx.NAV_POSECEF].build_unpacker("iTOW ecefX ecefY ecefZ pAcc")
_unpack_velned: Final = LAYOUTS[ubx.NAV_VELNED].build_unpacker("iTOW gSpeedCm headMot")
_unpack_velecef: Final = LAYOUTS[ubx.NAV_VELECEF].build_unpacker("iTOW ecefVX ecefVY ecefVZ")
_unpack_timeutc: Final = LAYOUTS[ubx.NAV_TIMEUTC].build_unpacker(
    "iTOW nano year month day hour min second valid"
)


class SolutionReader:
    """Accumulates one solution. Each `read_` method parses a payload and returns the updated reports.

    A position is reported only together with a fix type and its OK flag from the same solution.
    """

    def __init__(self) -> None:
        self.itow_ms = -1
        self.tod_ms: int | None = None
        self.has_reported_fix = False
        """Whether any solution has yet had both a position and a fix type."""
        self._day: int | None = None
        self._utc_offset_ms: int | None = None
        """UTC minus iTOW. UTC counts from 1970 if `_has_date`."""
        self._has_date = False
        self._leap_s: int | None = None
        self._has_receiver_utc = False
        self._has_nav_dop = False
        self._fix: Fix | None = None
        self._is_2d = False
        self._precision_rank = _RANK_NO_POSITION
        self._lat_deg = self._lon_deg = self._accuracy_m = 0.0
        self._altitude_m: float | None = None
        self._speed_mps: float | None = None
        self._course_deg: float | None = None
        self._used_count: int | None = None

    def set_itow(self, itow_ms: int) -> None:
        """Start a new solution if `itow_ms` differs from the current iTOW."""
        if itow_ms == self.itow_ms:
            return
        if itow_ms > WEEK_MS:
            raise ValueError(f"iTOW is {itow_ms} ms, expected at most {WEEK_MS} ms.")
        if self._utc_offset_ms is not None and itow_ms < self.itow_ms - WEEK_MS // 2:
            self._utc_offset_ms += WEEK_MS
        self.itow_ms = itow_ms
        self._set_utc_offset(self._utc_offset_ms, self._has_date)
        self._fix, self._precision_rank = None, _RANK_NO_POSITION
        self._altitude_m = self._speed_mps = self._course_deg = self._used_count = None

    def read_pvt(self, payload: bytes) -> list[Report]:
        is_invalid = _PVT_FLAGS3.read_value(payload) & _INVALID_POSITION
        self._read_pvt_fields(_PVT, payload)
        if is_invalid:
            self._fix = "none"
        self._used_count = _PVT_USED_COUNT.read_value(payload)
        return self._build_reports(_PVT_PDOP.read_value(payload))

    def read_pvat(self, payload: bytes) -> list[Report]:
        self._read_pvt_fields(_PVAT, payload)
        self._used_count = _PVAT_USED_COUNT.read_value(payload)
        return self._build_reports()

    def read_high_rate(self, payload: bytes) -> list[Report]:
        self._read_pvt_fields(_HIGH_RATE_PVT, payload)
        return self._build_reports()

    def read_sol(self, payload: bytes) -> list[Report]:
        itow_ms, week, fix_type, flags, x, y, z, accuracy_cm, vx, vy, vz, pdop, used_count = _unpack_sol(
            payload
        )
        self.set_itow(itow_ms)
        self._set_gps_time(bool(flags & _TOW_SET), week if flags & _WEEK_SET else None)
        self._set_fix_type(fix_type, flags)
        self._used_count = used_count
        self._set_ecef_position(x, y, z, accuracy_cm)
        self._set_ecef_velocity(vx, vy, vz)
        return self._build_reports(pdop)

    def read_status(self, payload: bytes) -> list[Report]:
        itow_ms, fix_type, flags = _unpack_status(payload)
        self.set_itow(itow_ms)
        if self._fix is not None:
            return []
        if self._utc_offset_ms is None or not flags & _TOW_SET:
            self._set_gps_time(bool(flags & _TOW_SET), None)
        self._set_fix_type(fix_type, flags)
        return self._build_reports()

    def read_posllh(self, payload: bytes) -> list[Report]:
        itow_ms, lon, lat, height_mm, accuracy_mm = _unpack_posllh(payload)
        self.set_itow(itow_ms)
        if self._precision_rank >= _RANK_GEODETIC:
            return []
        self._set_geodetic_position(lat, lon, height_mm, accuracy_mm)
        return self._build_reports()

    def read_hpposllh(self, payload: bytes) -> list[Report]:
        invalid, itow_ms, lon, lat, height_mm, lon_hp, lat_hp, accuracy = _unpack_hpposllh(payload)
        self.set_itow(itow_ms)
        if invalid & _INVALID_POSITION:
            return []
        lat_deg, lon_deg = (100 * lat + lat_hp) / 1e9, (100 * lon + lon_hp) / 1e9
        self._set_position(_RANK_HIGH_PRECISION, lat_deg, lon_deg, height_mm / 1000, accuracy / 10_000)
        return self._build_reports()

    def read_posecef(self, payload: bytes) -> list[Report]:
        itow_ms, x, y, z, accuracy_cm = _unpack_posecef(payload)
        self.set_itow(itow_ms)
        if self._precision_rank != _RANK_NO_POSITION:
            return []
        self._set_ecef_position(x, y, z, accuracy_cm)
        return self._build_reports()

    def read_velned(self, payload: bytes) -> list[Report]:
        itow_ms, speed_cm_s, course = _unpack_velned(payload)
        self.set_itow(itow_ms)
        if self._speed_mps is not None:
            return []
        self._set_velocity(10 * speed_cm_s, course)
        return self._build_reports()

    def read_velecef(self, payload: bytes) -> list[Report]:
        itow_ms, vx, vy, vz = _unpack_velecef(payload)
        self.set_itow(itow_ms)
        if self._speed_mps is not None or self._precision_rank == _RANK_NO_POSITION:
            return []
        self._set_ecef_velocity(vx, vy, vz)
        return self._build_reports()

    def read_dop(self, payload: bytes) -> list[Report]:
        pdop, vdop, hdop = _PDOP.read_value(payload), _VDOP.read_value(payload), _HDOP.read_value(payload)
        self.set_itow(_ITOW.read_value(payload))
        self._has_nav_dop = True
        return [
            UsedReport(
                tod_ms=self.tod_ms, dop=ReceiverDop(_decode_dop(pdop), _decode_dop(hdop), _decode_dop(vdop))
            )
        ]

    def read_timegps(self, payload: bytes) -> list[Report]:
        validity_flags = _TIMEGPS_VALIDITY.read_value(payload)
        if validity_flags & _LEAP_VALID:
            self._leap_s = _TIMEGPS_LEAP_S.read_value(payload)
        if self._has_receiver_utc:
            return []
        self.set_itow(_ITOW.read_value(payload))
        had_date, week = self._has_date, _TIMEGPS_WEEK.read_value(payload)
        self._set_gps_time(bool(validity_flags & _TOW_VALID), week if validity_flags & _WEEK_VALID else None)
        return [] if had_date else self._build_reports()

    def read_timeutc(self, payload: bytes) -> list[Report]:
        itow_ms, fraction_ns, year, month, day, hour, minute, second, validity_flags = _unpack_timeutc(
            payload
        )
        if not validity_flags & _UTC_VALID:
            return []
        self.set_itow(itow_ms)
        had_date = self._has_date
        self._set_utc(
            _DATE_VALID | _TIME_VALID, get_unix_day(year, month, day), hour, minute, second, fraction_ns
        )
        return [] if had_date else self._build_reports()

    def _read_pvt_fields(self, fields: PvtFields, payload: bytes) -> None:
        # One of these two is last in each layout, so a short payload changes no state.
        course_e5, accuracy_mm = fields.course_e5.read_value(payload), fields.accuracy_mm.read_value(payload)
        self.set_itow(fields.itow_ms.read_value(payload))
        self._set_utc(
            fields.validity_flags.read_value(payload),
            get_unix_day(
                fields.year.read_value(payload),
                fields.month.read_value(payload),
                fields.day.read_value(payload),
            ),
            fields.hour.read_value(payload),
            fields.minute.read_value(payload),
            fields.second.read_value(payload),
            fields.fraction_ns.read_value(payload),
        )
        self._set_fix_type(fields.fix_type.read_value(payload), fields.flags.read_value(payload))
        self._set_geodetic_position(
            fields.lat_e7.read_value(payload),
            fields.lon_e7.read_value(payload),
            fields.height_mm.read_value(payload),
            accuracy_mm,
        )
        self._set_velocity(fields.speed_mm_s.read_value(payload), course_e5)

    def _set_fix_type(self, fix_type: int, flags: int) -> None:
        self._fix = _FIX_BY_TYPE[fix_type] if flags & FIX_OK and fix_type < len(_FIX_BY_TYPE) else "none"
        self._is_2d = fix_type == _FIX_TYPE_2D

    def _set_utc(
        self, validity_flags: int, day: int | None, hour: int, minute: int, second: int, fraction_ns: int
    ) -> None:
        """Set the receiver's UTC. It overrides UTC derived from GPS time, to match the receiver's NMEA."""
        self._has_receiver_utc = True
        if (
            not validity_flags & _TIME_VALID
            or hour > 23
            or minute > 59
            or second > 60
            or abs(fraction_ns) > 1_000_000_000
        ):
            self._set_utc_offset(None, False)
            return
        tod_ms = 1000 * (3600 * hour + 60 * minute + second) + round(fraction_ns / 1e6)
        day = day if validity_flags & _DATE_VALID else None
        self._set_utc_offset((day or 0) * DAY_MS + tod_ms - self.itow_ms, day is not None)
        if second == 60 and tod_ms >= DAY_MS:  # A leap second belongs to the day that it ends.
            self.tod_ms, self._day = tod_ms, day

    def _set_gps_time(self, has_tow: bool, week: int | None) -> None:
        if not has_tow:
            self._has_receiver_utc = False
            self._set_utc_offset(None, False)
        elif self._has_receiver_utc:
            return
        elif week is not None and week > 0:
            self._set_utc_offset(gps_to_unix_ms(week, self.itow_ms, self._leap_s) - self.itow_ms, True)
        else:
            self._set_utc_offset(-1000 * (self._leap_s or LATEST_LEAP_S), False)

    def _set_utc_offset(self, offset_ms: int | None, has_date: bool) -> None:
        self._utc_offset_ms, self._has_date = offset_ms, has_date
        if offset_ms is None:
            self.tod_ms = self._day = None
        else:
            unix_ms = self.itow_ms + offset_ms
            self.tod_ms, self._day = unix_ms % DAY_MS, unix_ms // DAY_MS if has_date else None

    def _set_position(
        self, precision_rank: int, lat_deg: float, lon_deg: float, altitude_m: float | None, accuracy_m: float
    ) -> None:
        if precision_rank >= self._precision_rank:
            self._precision_rank, self._lat_deg, self._lon_deg = precision_rank, lat_deg, lon_deg
            self._altitude_m, self._accuracy_m = altitude_m, accuracy_m

    def _set_geodetic_position(self, lat_e7: int, lon_e7: int, height_mm: int, accuracy_mm: int) -> None:
        self._set_position(_RANK_GEODETIC, lat_e7 / 1e7, lon_e7 / 1e7, height_mm / 1000, accuracy_mm / 1000)

    def _set_velocity(self, speed_mm_s: int, course_e5: int) -> None:
        self._speed_mps, self._course_deg = speed_mm_s / 1000, course_e5 / 1e5 % 360

    def _set_ecef_position(self, x_cm: int, y_cm: int, z_cm: int, accuracy_cm: int) -> None:
        """ECEF has no height above sea level, and its 3D accuracy overestimates the horizontal error."""
        if self._precision_rank > _RANK_ECEF:
            return
        lat_deg, lon_deg = (
            ecef_to_geodetic(x_cm / 100, y_cm / 100, z_cm / 100) if x_cm or y_cm or z_cm else (0.0, 0.0)
        )
        self._set_position(_RANK_ECEF, lat_deg, lon_deg, None, accuracy_cm / 100)

    def _set_ecef_velocity(self, x_cm_s: int, y_cm_s: int, z_cm_s: int) -> None:
        if self._speed_mps is None:
            north, east = rotate_ecef_to_north_east(self._lat_deg, self._lon_deg, x_cm_s, y_cm_s, z_cm_s)
            self._speed_mps, self._course_deg = hypot(north, east) / 100, degrees(atan2(east, north)) % 360

    def _build_reports(self, pdop: int = _UNKNOWN_DOP) -> list[Report]:
        if self._fix is None or self._precision_rank == _RANK_NO_POSITION:
            return []
        self.has_reported_fix = True
        tod_ms = self.tod_ms
        fix = FixReport(fix=self._fix, tod_ms=tod_ms, day=self._day, is_2d=self._is_2d)
        if tod_ms is None:
            fix.uptime_ms = self.itow_ms  # iTOW counts from boot until the time is acquired.
        if self._fix == "none":
            return [fix]
        fix.lat_deg, fix.lon_deg, fix.altitude_m = self._lat_deg, self._lon_deg, self._altitude_m
        fix.speed_mps, fix.course_deg, fix.used_count = self._speed_mps, self._course_deg, self._used_count
        reports: list[Report] = [fix]
        if self._accuracy_m > 0:
            # hAcc is the RMS horizontal error, so it overestimates sigma.
            reports.append(AccuracyReport(tod_ms=tod_ms, sigma_m=self._accuracy_m))
        if not self._has_nav_dop and 0 < pdop < _UNKNOWN_DOP:
            reports.append(UsedReport(tod_ms=tod_ms, dop=ReceiverDop(pdop / 100, None, None)))
        return reports


def _decode_dop(hundredths: int) -> float | None:
    return hundredths / 100 if hundredths not in (0, _UNKNOWN_DOP) else None
