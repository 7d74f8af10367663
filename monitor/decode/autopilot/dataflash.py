"""ArduPilot's onboard log (.bin). FMT records in the log describe all the others."""

from collections.abc import Callable, Iterable
from struct import Struct, calcsize
from typing import Any, Final

from ...epoch import ReceiverStatus
from ..adapter import HEAD_BYTES
from ..reports import AccuracyReport, FixReport, Report
from ..timing.gps_time import gps_to_unix_ms
from .optional_imports import import_extra
from .vehicle import FIX_2D, RECEIVERS, AutopilotState, build_status_reports

type Fields = dict[str, Any]
type Reader = Callable[[str, Fields], list[Report]]

_SYNC: Final = b"\xa3\x95"
_HEADER_BYTES: Final = 3
_FMT: Final = 0x80
_FMT_FIELDS: Final = Struct("<3xBB4s16s64s")
_UNKNOWN_ACCURACY_M: Final = 655.0  # The field's largest value.
_DECODED_COLUMNS: Final = frozenset((
    "TimeUS", "TimeMS", "T", "I", "Instance", "H", "Health", "Status", "Lat", "Lng", "Alt", "Spd", "GCrs",
    "NSats", "HDop", "GWk", "GMS", "Week", "HAcc", "hAcc", "noisePerMS", "C", "PI", "SS", "Yaw", "Pitch",
    "Roll", "Airspeed", "AccX", "AccY", "AccZ", "AH", "Press",
))  # fmt: skip


class _RecordFormat:
    """The layout of one record type. Raises `KeyError` or `ValueError` if the FMT record is corrupt."""

    def __init__(self, length: int, codes: str, columns: str) -> None:
        format_table = import_extra("pymavlink.DFReader", "An ArduPilot log").FORMAT_TO_STRUCT
        self._columns: list[str] = []
        self._divisors: list[tuple[str, int]] = []
        struct_format = "<3x"
        for column, code in zip(columns.split(","), codes, strict=True):
            struct_code, multiplier, _ = format_table[code]
            if column not in _DECODED_COLUMNS:
                struct_format += f"{calcsize('<' + struct_code)}x"
                continue
            struct_format += struct_code
            self._columns.append(column)
            if multiplier:
                self._divisors.append((column, round(1 / multiplier)))
        self._struct = Struct(struct_format)
        if self._struct.size != length:
            raise ValueError(f"FMT codes {codes!r} do not match length {length}.")
        self.is_numeric = all(format_table[code][2] is not str for code in codes)

    def unpack(self, data: bytes, start: int) -> Fields:
        """Return the fields that are in `_DECODED_COLUMNS`."""
        fields = dict(zip(self._columns, self._struct.unpack_from(data, start)))  # noqa: B905 - As in `frames`.
        for column, divisor in self._divisors:
            fields[column] /= divisor
        return fields


class DataflashReader:
    """Records have no checksum, so one is valid only if sync bytes follow directly after it."""

    def __init__(self) -> None:
        self.name = "ardupilot"
        self.message_count = 0
        self.corrupt_count = 0
        self._buffer = b""
        self._is_resyncing = False
        self._lengths = [_FMT_FIELDS.size if type_id == _FMT else 0 for type_id in range(256)]
        self._decoded_formats: dict[int, tuple[str, Reader, _RecordFormat]] = {}
        self._vehicle = AutopilotState()
        self._next_sigmas_m: dict[int, float] = {}
        self._last_fixes: dict[int, FixReport] = {}
        self._readers: dict[str, Reader] = {
            "GPS": self._read_receiver,
            "GPS2": self._read_receiver,
            "GPA": self._read_accuracy,
            "GPA2": self._read_accuracy,
            "UBX3": self._read_legacy_accuracy,
            "UBX1": self._read_rf_noise,
            "UBY1": self._read_rf_noise,
            "POS": self._read_estimate,
            "EKF4": self._read_estimator,
            "NKF4": self._read_estimator,
            "XKF4": self._read_estimator,
            "ATT": self._read_attitude,
            "ARSP": self._read_airspeed,
            "IMU": self._read_accelerometers,
            "BARO": self._read_barometer,
        }

    def matches_header(self, head: bytes) -> bool:
        """Whether `head` starts with FMT records, as every log does. The first may be corrupt."""
        fmt_header = _SYNC + bytes([_FMT])
        start = head.find(fmt_header, 0, HEAD_BYTES)
        return start >= 0 and (
            head.startswith(fmt_header, start + _FMT_FIELDS.size) or head[start + 5 : start + 8] == b"FMT"
        )

    def feed_bytes(self, data: bytes) -> Iterable[Report]:
        return self._parse_records(self._buffer + data)

    def finish_log(self) -> Iterable[Report]:
        return self._parse_records(self._buffer + _SYNC, is_final=True)

    def _parse_records(self, data: bytes, is_final: bool = False) -> list[Report]:
        reports: list[Report] = []
        lengths, formats = self._lengths, self._decoded_formats
        offset, last_offset, record_count = 0, len(data) - len(_SYNC), 0
        is_at_sync = data.startswith(_SYNC)
        while offset < last_offset:
            type_id = data[offset + 2]
            end = offset + lengths[type_id]
            if end > last_offset and not is_final:
                break
            if is_at_sync and end > offset and data[end : end + 2] == _SYNC:
                record_count += 1
                self._is_resyncing = False
                try:
                    if type_id in formats:
                        name, reader, layout = formats[type_id]
                        reports += reader(name, layout.unpack(data, offset))
                    elif type_id == _FMT:
                        self._define_format(*_FMT_FIELDS.unpack_from(data, offset))
                except KeyError, ValueError, OverflowError:
                    self.corrupt_count += 1
                offset = end
                continue
            if not self._is_resyncing:
                record_count += 1
                self.corrupt_count += 1
                self._is_resyncing = True
            sync_offset = data.find(_SYNC, offset + 1)
            offset, is_at_sync = sync_offset if sync_offset >= 0 else len(data) - 1, True
        self.message_count += record_count
        self._buffer = data[offset:]
        return reports

    def _define_format(self, type_id: int, length: int, *texts: bytes) -> None:
        name, codes, columns = (text.partition(b"\0")[0].decode("ascii") for text in texts)
        if type_id == _FMT:
            return
        self._lengths[type_id] = length if length >= _HEADER_BYTES else 0
        self._decoded_formats.pop(type_id, None)
        if name in self._readers and (layout := _RecordFormat(length, codes, columns)).is_numeric:
            self._decoded_formats[type_id] = name, self._readers[name], layout

    def _read_receiver(self, name: str, fields: Fields) -> list[Report]:
        index = _get_instance(name, fields)
        if index >= len(RECEIVERS):  # The third instance is the autopilot's blend of the first two.
            return []
        fix = self._last_fixes[index] = FixReport(
            receiver=RECEIVERS[index],
            fix="gnss" if fields["Status"] >= FIX_2D else "none",
            is_2d=fields["Status"] == FIX_2D,
            lat_deg=fields["Lat"],
            lon_deg=fields["Lng"],
            altitude_m=fields["Alt"],
            speed_mps=fields["Spd"],
            course_deg=fields["GCrs"] % 360,
            used_count=int(fields["NSats"]),
        )
        boot_ms: int | None
        if "TimeUS" in fields:
            boot_ms, week, week_ms = _get_boot_ms(fields), fields["GWk"], fields["GMS"]
        else:  # Until 2015, TimeMS was GPS time in this record alone.
            boot_ms, week, week_ms = fields.get("T"), fields.get("Week", 0), fields.get("TimeMS", 0)
        unix_ms = gps_to_unix_ms(int(week), int(week_ms))
        sigma_m = self._next_sigmas_m.pop(index, None)
        reports = self._vehicle.process_fix(
            fix, None if boot_ms is None else int(boot_ms), unix_ms, fields["HDop"], None, sigma_m
        )
        if not reports or fix.fix == "none":
            del self._last_fixes[index]
        return reports

    def _read_accuracy(self, name: str, fields: Fields) -> list[Report]:
        """GPA follows its GPS record."""
        fix = self._last_fixes.pop(_get_instance(name, fields), None)
        if fix is None or not 0 < fields["HAcc"] < _UNKNOWN_ACCURACY_M:
            return []
        return [AccuracyReport(receiver=fix.receiver, tod_ms=fix.tod_ms, sigma_m=fields["HAcc"])]

    def _read_legacy_accuracy(self, name: str, fields: Fields) -> list[Report]:
        """UBX3 comes before its GPS record."""
        self._next_sigmas_m[_get_instance(name, fields)] = fields["hAcc"]
        return []

    def _read_rf_noise(self, name: str, fields: Fields) -> list[Report]:
        noise_level = float(fields["noisePerMS"]) or None
        return build_status_reports(_get_instance(name, fields), ReceiverStatus(noise_level=noise_level))

    def _read_estimate(self, _name: str, fields: Fields) -> list[Report]:
        return self._vehicle.process_estimate(
            _get_boot_ms(fields), fields["Lat"], fields["Lng"], fields["Alt"]
        )

    def _read_estimator(self, _name: str, fields: Fields) -> list[Report]:
        is_primary = "C" not in fields or fields["C"] == fields.get("PI", 0)
        if is_primary and "SS" in fields:
            self._vehicle.set_estimator_flags(int(fields["SS"]))
        return []

    def _read_attitude(self, _name: str, fields: Fields) -> list[Report]:
        readings = {
            "heading_deg": fields["Yaw"] % 360,
            "pitch_deg": fields["Pitch"],
            "roll_deg": fields["Roll"],
        }
        return self._vehicle.process_attitude(_get_boot_ms(fields), readings)

    def _read_airspeed(self, name: str, fields: Fields) -> list[Report]:
        if _get_instance(name, fields) or not _is_healthy(fields):
            return []
        return self._vehicle.build_motion_reports(_get_boot_ms(fields), {"log_speed_mps": fields["Airspeed"]})

    def _read_accelerometers(self, name: str, fields: Fields) -> list[Report]:
        if fields.get("AH", True):  # The sensor is healthy.
            self._vehicle.accelerometers.add_sample(
                _get_boot_ms(fields),
                fields["AccX"],
                fields["AccY"],
                fields["AccZ"],
                _get_instance(name, fields),
            )
        return []

    def _read_barometer(self, name: str, fields: Fields) -> list[Report]:
        """The record's `Alt` is not used, since arming resets it."""
        if _is_healthy(fields):
            self._vehicle.barometer.add_pressure(
                _get_boot_ms(fields), fields["Press"], _get_instance(name, fields)
            )
        return []


def _is_healthy(fields: Fields) -> bool:
    return bool(fields.get("H", fields.get("Health", True)))


def _get_instance(name: str, fields: Fields) -> int:
    """Return the sensor index. Newer logs have it in a field; older logs use a separate record type."""
    return int(fields.get("I") or fields.get("Instance") or name in ("GPS2", "GPA2"))


def _get_boot_ms(fields: Fields) -> int:
    return int(fields["TimeUS"] // 1000 if "TimeUS" in fields else fields.get("TimeMS", 0))
