"""Converts an autopilot's data to reports. MAVLink and both flight log formats share these rules."""

from math import asin, atan2, degrees, isfinite
from typing import Final

from ...epoch import ReceiverDop, ReceiverStatus
from ..reports import (
    AccuracyReport,
    FixReport,
    FlightSensorReport,
    MotionReport,
    Report,
    StatusReport,
    UsedReport,
)
from ..timing.clock import compute_gap_threshold_ms
from ..timing.gps_time import correct_stale_week
from ..timing.timestamps import DAY_MS, is_utc
from .flight_sensors import AccelerometerIntegrator, Barometer

RECEIVERS: Final = ("", "gps2")
NO_FIX: Final = 1
FIX_2D: Final = 2
"""The fix type of a 2D fix in MAVLink, ArduPilot and PX4. Better fixes have higher values."""

# The estimator's flags, which have the same values in MAVLink and in ArduPilot's logs.
_RELATIVE_POSITION: Final = 0x08
_ABSOLUTE_POSITION: Final = 0x10
_CONSTANT_POSITION_MODE: Final = 0x80

_MAX_ESTIMATE_AGE_MS: Final = 2500  # Ground stations request the position at 1 Hz or more.
_MAX_RECEIVER_PERIOD_MS: Final = 4000  # The receiver's period on a slow link. Also the initial value.
_MIN_ESTIMATE_INTERVAL_MS: Final = 190  # Decimates estimates from up to 50 Hz to about 5 Hz.
_QUATERNION_NORM_TOLERANCE: Final = 0.01  # A quaternion further from unit norm is unset or corrupt.
_MIN_ATTITUDE_INTERVAL_MS: Final = 40  # Attitude may be logged at 400 Hz.


def quaternion_to_readings(w: float, x: float, y: float, z: float) -> dict[str, float]:
    """Return heading, pitch and roll from the quaternion that rotates the body frame to NED."""
    sine_of_pitch = 2 * (w * y - z * x)
    if not abs(w * w + x * x + y * y + z * z - 1) < _QUATERNION_NORM_TOLERANCE:
        return {}
    return {
        "heading_deg": degrees(atan2(2 * (w * z + x * y), 1 - 2 * (y * y + z * z))) % 360,
        "pitch_deg": degrees(asin(max(-1.0, min(1.0, sine_of_pitch)))),
        "roll_deg": degrees(atan2(2 * (w * x + y * z), 1 - 2 * (x * x + y * y))),
    }


class AutopilotState:
    """Receiver and estimator state. Times are the autopilot's milliseconds since boot.

    The autopilot's estimate depends on its receiver, so it is not an independent source. It is reported, as
    dead reckoning, only while the primary receiver has no fix or is silent.
    """

    def __init__(self) -> None:
        self.utc_offset_ms: int | None = None
        """UTC minus the time since boot."""
        self.estimate_sigma_m: float | None = None
        self.accelerometers, self.barometer = AccelerometerIntegrator(), Barometer()
        self._has_position = True
        self._estimate: FixReport | None = None
        self._estimate_ms = 0
        self._has_fix: bool | None = None
        self._has_receiver_reported = True
        """Whether the primary receiver has reported since the last estimate."""
        self._silence_start_ms = 0
        self._receiver_ms: int | None = None
        self._receiver_period_ms = _MAX_RECEIVER_PERIOD_MS
        self._reported_ms: int | None = None
        self._motion_ms = 0

    def set_estimator_flags(self, flags: int) -> None:
        position_flags = flags & (_RELATIVE_POSITION | _ABSOLUTE_POSITION)
        self._has_position = bool(position_flags) and not flags & _CONSTANT_POSITION_MODE

    def process_fix(
        self,
        fix: FixReport,
        boot_ms: int | None,
        unix_ms: int = 0,
        hdop: float | None = None,
        vdop: float | None = None,
        sigma_m: float | None = None,
    ) -> list[Report]:
        """Return the reports for a receiver's solution. `unix_ms` is the receiver's UTC, if available."""
        has_fix, is_primary = fix.fix != "none", fix.receiver == RECEIVERS[0]
        # A receiver with no fix may repeat its last time.
        has_utc = is_utc(unix_ms) and (has_fix or boot_ms is None)
        if has_utc and boot_ms is not None and self.utc_offset_ms is not None:
            unix_ms = correct_stale_week(unix_ms, boot_ms + self.utc_offset_ms)
        if has_utc and boot_ms is not None and (is_primary or not self._has_fix):
            self.utc_offset_ms = unix_ms - boot_ms
        if is_primary:
            self._has_fix, self._has_receiver_reported = has_fix, True
        if is_primary and boot_ms is not None:
            if self._receiver_ms is not None and boot_ms > self._receiver_ms:
                self._receiver_period_ms = min(boot_ms - self._receiver_ms, _MAX_RECEIVER_PERIOD_MS)
            self._receiver_ms = boot_ms
            if not has_fix and self._estimate and abs(boot_ms - self._estimate_ms) < _MAX_ESTIMATE_AGE_MS:
                return self._build_dead_reckoning_reports()
            if self._reported_ms is not None and 0 < self._reported_ms - boot_ms < _MAX_ESTIMATE_AGE_MS:
                return []  # The first fix after an outage may be slightly older than the last estimate.
            self._reported_ms = boot_ms
        self._set_time(fix, boot_ms)
        if has_utc:
            fix.day, fix.tod_ms = divmod(unix_ms, DAY_MS)
        if not has_fix:
            fix.lat_deg = fix.lon_deg = fix.altitude_m = fix.speed_mps = fix.course_deg = None
            return [fix]
        reports: list[Report] = [fix]
        if hdop or vdop:
            dop = ReceiverDop(None, hdop or None, vdop or None)
            reports.append(UsedReport(receiver=fix.receiver, tod_ms=fix.tod_ms, dop=dop))
        if sigma_m:
            reports.append(AccuracyReport(receiver=fix.receiver, tod_ms=fix.tod_ms, sigma_m=sigma_m))
        if boot_ms is not None and fix.fix == "gnss":
            reports += self._build_sensor_reports(fix, boot_ms)
        return reports

    def process_estimate(
        self,
        boot_ms: int,
        lat_deg: float,
        lon_deg: float,
        altitude_m: float,
        speed_mps: float | None = None,
        course_deg: float | None = None,
    ) -> list[Report]:
        """Process the autopilot's position estimate. Zero `lat_deg` and `lon_deg` mean no position."""
        if not (self._has_position and (lat_deg or lon_deg) and isfinite(lat_deg + lon_deg)):
            self._estimate = None
            return []
        # Restart the silence timer after a receiver report or a link interruption.
        if self._has_receiver_reported or abs(boot_ms - self._estimate_ms) > _MAX_ESTIMATE_AGE_MS:
            self._silence_start_ms, self._has_receiver_reported = boot_ms, False
        self._estimate_ms = boot_ms
        self._estimate = FixReport(
            fix="dead_reckoning",
            lat_deg=lat_deg,
            lon_deg=lon_deg,
            altitude_m=altitude_m,
            speed_mps=speed_mps,
            course_deg=course_deg,
        )
        is_silent = boot_ms - self._silence_start_ms > compute_gap_threshold_ms(self._receiver_period_ms)
        return self._build_dead_reckoning_reports() if is_silent or self._has_fix is False else []

    def process_attitude(self, boot_ms: int, readings: dict[str, float]) -> list[Report]:
        if readings:
            self.accelerometers.add_attitude(
                boot_ms, readings["roll_deg"], readings["pitch_deg"], readings["heading_deg"]
            )
        if 0 < boot_ms - self._motion_ms < _MIN_ATTITUDE_INTERVAL_MS:
            return []
        self._motion_ms = boot_ms
        return self.build_motion_reports(boot_ms, readings)

    def build_motion_reports(self, boot_ms: int | None, readings: dict[str, float]) -> list[Report]:
        report = MotionReport(readings=readings)
        if boot_ms is not None and self.utc_offset_ms is not None:
            unix_ms = boot_ms + self.utc_offset_ms
            report.unix_s, report.tod_ms = unix_ms / 1000, unix_ms % DAY_MS
        return [report]

    def _build_sensor_reports(self, fix: FixReport, boot_ms: int) -> list[Report]:
        inertial, altitude_m = (
            self.accelerometers.compute_velocity(boot_ms),
            self.barometer.get_altitude_m(boot_ms),
        )
        if inertial is None and altitude_m is None:
            return []
        return [
            FlightSensorReport(
                receiver=fix.receiver, tod_ms=fix.tod_ms, inertial=inertial, pressure_altitude_m=altitude_m
            )
        ]

    def _build_dead_reckoning_reports(self) -> list[Report]:
        estimate, reported_ms = self._estimate, self._reported_ms
        if estimate is None:
            return []
        step_ms = _MIN_ESTIMATE_INTERVAL_MS if reported_ms is None else self._estimate_ms - reported_ms
        if -_MAX_ESTIMATE_AGE_MS < step_ms < _MIN_ESTIMATE_INTERVAL_MS:
            return []
        self._reported_ms = self._estimate_ms
        self._set_time(estimate, self._estimate_ms)
        if self.estimate_sigma_m:
            return [estimate, AccuracyReport(tod_ms=estimate.tod_ms, sigma_m=self.estimate_sigma_m)]
        return [estimate]

    def _set_time(self, fix: FixReport, boot_ms: int | None) -> None:
        fix.uptime_ms = boot_ms
        if boot_ms is not None and self.utc_offset_ms is not None and is_utc(boot_ms + self.utc_offset_ms):
            fix.day, fix.tod_ms = divmod(boot_ms + self.utc_offset_ms, DAY_MS)


def build_status_reports(index: int, status: ReceiverStatus) -> list[Report]:
    return [StatusReport(receiver=RECEIVERS[index], status=status)] if 0 <= index < len(RECEIVERS) else []
