"""The adapter for MAVLink."""

from collections.abc import Callable
from math import atan2, cos, degrees, hypot, isfinite, sin
from typing import Any, Final

from navwatch.models.earth import STANDARD_GRAVITY_MPS2

from ...epoch import Fix, ReceiverStatus
from ..reports import FixReport, Report
from ..timing.gps_time import gps_to_unix_ms
from ..timing.timestamps import is_utc
from ..ubx.interference import is_interference_detected
from . import frames
from .boot_clock import BootClock
from .sender_selector import GPS2_RAW, GPS_INPUT, GPS_RAW_INT, HEARTBEAT, HIL_GPS, SenderSelector
from .vehicle import FIX_2D, RECEIVERS, AutopilotState, build_status_reports, quaternion_to_readings

type Fields = dict[str, Any]

SYS_STATUS: Final = 1
SYSTEM_TIME: Final = 2
SCALED_IMU: Final = 26
RAW_IMU: Final = 27
SCALED_PRESSURE: Final = 29
ATTITUDE: Final = 30
ATTITUDE_QUATERNION: Final = 31
GLOBAL_POSITION_INT: Final = 33
VFR_HUD: Final = 74
HIGHRES_IMU: Final = 105
EKF_STATUS_REPORT: Final = 193
ESTIMATOR_STATUS: Final = 230
GNSS_INTEGRITY: Final = 441

UNKNOWN: Final = 0xFFFF
"""The value of a 16-bit field that is unknown."""
UNKNOWN_COUNT: Final = 255
# GPS_INPUT's `ignore_flags`.
NO_ALTITUDE: Final = 0x01
NO_HDOP: Final = 0x02
NO_VDOP: Final = 0x04
NO_VELOCITY: Final = 0x08
NO_HORIZONTAL_ACCURACY: Final = 0x40
ALL_IGNORED: Final = 0xFF

_AIRSPEED_SENSOR: Final = 0x10  # In SYS_STATUS.
_PRESSURE_ALTITUDE_UPDATED: Final = 0x800  # In HIGHRES_IMU.
_PX4_AUTOPILOT: Final = 12  # In HEARTBEAT.
_INAV_ESTIMATE_COUNT: Final = 99  # INAV sends its dead reckoning as a 3D fix with this many satellites.
_RAIM_OK: Final = 2
_RAIM_FAILED: Final = 3
_MAX_PITCH_RAD: Final = 1.4  # Closer to the vertical, the heading rate is ill-conditioned.


class MavlinkAdapter(frames.MavlinkFramer):
    def __init__(self) -> None:
        self.logger_ms: int | None = None
        """For a log, the logger's Unix timestamp for the current message."""
        self.utc_from_logger = False
        self._readers: dict[int, Callable[[int, Fields], list[Report]]] = {
            HEARTBEAT: self._read_heartbeat,
            SYS_STATUS: self._read_sensors,
            SYSTEM_TIME: self._read_time,
            GPS_RAW_INT: self._read_receiver,
            GPS2_RAW: self._read_receiver,
            HIL_GPS: self._read_receiver,
            GPS_INPUT: self._read_input,
            GNSS_INTEGRITY: self._read_integrity,
            GLOBAL_POSITION_INT: self._read_estimate,
            EKF_STATUS_REPORT: self._read_estimator,
            ESTIMATOR_STATUS: self._read_estimator,
            ATTITUDE: self._read_attitude,
            ATTITUDE_QUATERNION: self._read_quaternion,
            VFR_HUD: self._read_airspeed,
            SCALED_IMU: self._read_accelerometers,
            RAW_IMU: self._read_accelerometers,
            HIGHRES_IMU: self._read_accelerometers,
            SCALED_PRESSURE: self._read_barometer,
        }
        super().__init__(frozenset(self._readers))
        self._selector = SenderSelector()
        self._state = _SystemState(None)

    def read(self, message: bytes) -> list[Report]:
        message_id = frames.get_message_id(message)
        reader = self._readers.get(message_id)
        if reader is None or not self._selector.accept_frame(message, message_id):
            return []
        system_id = (self._selector.selected_id or 0) >> 8
        if system_id != self._state.system_id:
            self._state = _SystemState(system_id)
        self._state.clock.logger_ms = self.logger_ms
        return reader(message_id, frames.load_definitions()[message_id].unpack(frames.get_payload(message)))

    def _read_heartbeat(self, _message_id: int, fields: Fields) -> list[Report]:
        self._state.is_px4 = fields["autopilot"] == _PX4_AUTOPILOT
        return []

    def _read_time(self, message_id: int, fields: Fields) -> list[Report]:
        clock = self._state.clock
        clock.update_utc_offset(
            clock.update_boot_time(message_id, fields["time_boot_ms"]), fields["time_unix_usec"] // 1000
        )
        return []

    def _read_receiver(self, message_id: int, fields: Fields) -> list[Report]:
        index = 1 if message_id == GPS2_RAW or fields.get("id") else 0
        fix = _build_fix_report(index, fields)
        fix.altitude_m = fields["alt"] / 1000
        fix.speed_mps, fix.course_deg = _decode_hundredths(fields["vel"]), _decode_hundredths(fields["cog"])
        accuracy_mm = fields.get("h_acc", 0)
        sigma_m = accuracy_mm / 1000 if accuracy_mm < 0xFFFFFFFF else None
        hdop, vdop = _decode_hundredths(fields["eph"]), _decode_hundredths(fields["epv"])
        if fix.fix == "dead_reckoning":  # INAV's accuracy is then a constant.
            hdop = vdop = sigma_m = None
        return self._process_timed_fix(message_id, fix, fields["time_usec"] // 1000, hdop, vdop, sigma_m)

    def _read_input(self, message_id: int, fields: Fields) -> list[Report]:
        if fields["gps_id"] >= len(RECEIVERS):
            return []
        fix, ignore_flags = _build_fix_report(fields["gps_id"], fields), fields["ignore_flags"]
        if not ignore_flags & NO_ALTITUDE:
            fix.altitude_m = fields["alt"]
        if not ignore_flags & NO_VELOCITY:
            fix.speed_mps, fix.course_deg = _to_speed_and_course(fields["vn"], fields["ve"])
        time_ms = fields["time_usec"] // 1000
        if fields["time_week"] and not is_utc(time_ms):
            time_ms = gps_to_unix_ms(fields["time_week"], fields["time_week_ms"])
        hdop = None if ignore_flags & NO_HDOP else fields["hdop"]
        vdop = None if ignore_flags & NO_VDOP else fields["vdop"]
        sigma_m = None if ignore_flags & NO_HORIZONTAL_ACCURACY else fields["horiz_accuracy"]
        return self._process_timed_fix(message_id, fix, time_ms, hdop, vdop, sigma_m)

    def _process_timed_fix(
        self,
        message_id: int,
        fix: FixReport,
        time_ms: int,
        hdop: float | None,
        vdop: float | None,
        sigma_m: float | None,
    ) -> list[Report]:
        """Timestamp `fix` and return its reports.

        `time_ms` counts from boot or from 1970. ArduPilot sends the time of the last fix, or zero.
        """
        state = self._state
        clock, vehicle = state.clock, state.vehicle
        last_ms, last_lat_deg, last_lon_deg = state.last_solutions.get(fix.receiver, (0, None, None))
        state.last_solutions[fix.receiver] = time_ms, fix.lat_deg, fix.lon_deg
        monotonic_ms: int | None
        if time_ms in (0, last_ms):
            if time_ms and fix.fix != "none" and (fix.lat_deg, fix.lon_deg) == (last_lat_deg, last_lon_deg):
                return []  # A duplicate: the stream rate exceeds the receiver's solution rate.
            time_ms, monotonic_ms = 0, clock.estimate_now_ms()
            if monotonic_ms is None and self.utc_from_logger and self.logger_ms:
                time_ms = self.logger_ms
        elif not is_utc(time_ms):
            monotonic_ms = clock.update_boot_time(message_id, time_ms)
        else:
            monotonic_ms = clock.estimate_now_ms()
        if (
            self.utc_from_logger
            and vehicle.utc_offset_ms is None
            and self.logger_ms
            and monotonic_ms is not None
        ):
            clock.update_utc_offset(monotonic_ms, self.logger_ms)
        reports = vehicle.process_fix(fix, monotonic_ms, time_ms, hdop, vdop, sigma_m)
        if is_utc(time_ms) and fix.fix != "none":  # Its time since boot was estimated from another message.
            fix.uptime_ms = None
        return reports

    def _read_integrity(self, _message_id: int, fields: Fields) -> list[Report]:
        """`id` is the receiver's index, except from PX4, which sends a device id for its first receiver."""
        state, raim = self._state, fields["raim_state"]
        is_second = fields["id"] == 1 and RECEIVERS[1] in state.last_solutions and not state.is_px4
        status = ReceiverStatus(
            spoofing=is_interference_detected(fields["spoofing_state"]),
            jamming=is_interference_detected(fields["jamming_state"]),
            unsafe=raim == _RAIM_FAILED if raim in (_RAIM_OK, _RAIM_FAILED) else None,
        )
        return build_status_reports(int(is_second), status)

    def _read_estimate(self, message_id: int, fields: Fields) -> list[Report]:
        monotonic_ms = self._state.clock.update_boot_time(message_id, fields["time_boot_ms"])
        speed_mps, course_deg = _to_speed_and_course(fields["vx"] / 100, fields["vy"] / 100)
        return self._state.vehicle.process_estimate(
            monotonic_ms,
            fields["lat"] / 1e7,
            fields["lon"] / 1e7,
            fields["alt"] / 1000,
            speed_mps,
            course_deg,
        )

    def _read_estimator(self, message_id: int, fields: Fields) -> list[Report]:
        vehicle = self._state.vehicle
        vehicle.set_estimator_flags(fields["flags"])
        if message_id == ESTIMATOR_STATUS:  # ArduPilot's "variances" are test ratios, which give no sigma.
            vehicle.estimate_sigma_m = fields["pos_horiz_accuracy"]
        return []

    def _read_attitude(self, message_id: int, fields: Fields) -> list[Report]:
        monotonic_ms = self._state.clock.update_boot_time(message_id, fields["time_boot_ms"])
        roll, pitch = fields["roll"], fields["pitch"]
        readings = {
            "heading_deg": degrees(fields["yaw"]) % 360,
            "pitch_deg": degrees(pitch),
            "roll_deg": degrees(roll),
        }
        if isfinite(roll) and abs(pitch) < _MAX_PITCH_RAD:
            turn_rate = (fields["pitchspeed"] * sin(roll) + fields["yawspeed"] * cos(roll)) / cos(pitch)
            readings["turn_rate_deg_s"] = degrees(turn_rate)
        return self._state.vehicle.process_attitude(monotonic_ms, readings)

    def _read_quaternion(self, message_id: int, fields: Fields) -> list[Report]:
        monotonic_ms = self._state.clock.update_boot_time(message_id, fields["time_boot_ms"])
        readings = quaternion_to_readings(fields["q1"], fields["q2"], fields["q3"], fields["q4"])
        return self._state.vehicle.process_attitude(monotonic_ms, readings)

    def _read_sensors(self, _message_id: int, fields: Fields) -> list[Report]:
        self._state.has_airspeed_sensor = has_airspeed_sensor(fields)
        return []

    def _read_airspeed(self, _message_id: int, fields: Fields) -> list[Report]:
        """Report airspeed only if it is measured. Without a sensor, an autopilot derives it from GNSS."""
        state = self._state
        is_measured = state.has_airspeed_sensor
        if is_measured is None:
            is_measured = fields["airspeed"] not in (0, fields["groundspeed"])
        readings = {"climb_mps": fields["climb"]}
        if is_measured:
            readings["log_speed_mps"] = fields["airspeed"]
        return state.vehicle.build_motion_reports(state.clock.estimate_now_ms(), readings)

    def _read_accelerometers(self, message_id: int, fields: Fields) -> list[Report]:
        """RAW_IMU has no standard unit. ArduPilot sends milli-g, and the integrator detects any other."""
        vehicle, source = self._state.vehicle, message_id << 8 | fields.get("id", 0)
        time_ms = fields["time_boot_ms"] if message_id == SCALED_IMU else fields["time_usec"] // 1000
        monotonic_ms = self._state.clock.convert_time_ms(time_ms)
        if monotonic_ms is None:
            return []
        scale = 1.0 if message_id == HIGHRES_IMU else STANDARD_GRAVITY_MPS2 / 1000
        vehicle.accelerometers.add_sample(
            monotonic_ms, scale * fields["xacc"], scale * fields["yacc"], scale * fields["zacc"], source
        )
        if fields.get("fields_updated", 0) & _PRESSURE_ALTITUDE_UPDATED:
            vehicle.barometer.add_altitude(monotonic_ms, fields["pressure_alt"], source)
        return []

    def _read_barometer(self, _message_id: int, fields: Fields) -> list[Report]:
        if (monotonic_ms := self._state.clock.convert_time_ms(fields["time_boot_ms"])) is not None:
            self._state.vehicle.barometer.add_pressure(monotonic_ms, 100 * fields["press_abs"])
        return []


def has_airspeed_sensor(sys_status: Fields) -> bool:
    healthy = sys_status["onboard_control_sensors_present"] & sys_status["onboard_control_sensors_health"]
    return bool(healthy & _AIRSPEED_SENSOR)


class _SystemState:
    """The decoder's state for the selected system."""

    def __init__(self, system_id: int | None) -> None:
        self.system_id = system_id
        self.vehicle = AutopilotState()
        self.clock = BootClock(self.vehicle)
        self.is_px4 = False
        self.has_airspeed_sensor: bool | None = None
        self.last_solutions: dict[str, tuple[int, float | None, float | None]] = {}


def _build_fix_report(index: int, fields: Fields) -> FixReport:
    used_count = fields["satellites_visible"]  # Despite its name, ArduPilot and PX4 send the number used.
    fix: Fix = "dead_reckoning" if used_count == _INAV_ESTIMATE_COUNT else "gnss"
    return FixReport(
        receiver=RECEIVERS[index],
        fix=fix if fields["fix_type"] >= FIX_2D else "none",
        is_2d=fields["fix_type"] == FIX_2D,
        lat_deg=fields["lat"] / 1e7,
        lon_deg=fields["lon"] / 1e7,
        used_count=None if used_count in (UNKNOWN_COUNT, _INAV_ESTIMATE_COUNT) else used_count,
    )


def _decode_hundredths(value: int) -> float | None:
    return None if value == UNKNOWN else value / 100


def _to_speed_and_course(north_mps: float, east_mps: float) -> tuple[float, float]:
    return hypot(north_mps, east_mps), degrees(atan2(east_mps, north_mps)) % 360
