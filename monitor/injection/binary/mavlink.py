"""Rewrites MAVLink messages to be consistent with an injected outage or fault."""

from typing import Any, Final

from ...decode.autopilot import frames
from ...decode.autopilot.mavlink import ALL_IGNORED, UNKNOWN, has_airspeed_sensor
from ...decode.autopilot.sender_selector import SenderSelector
from ...decode.autopilot.vehicle import NO_FIX
from ...decode.timing.gps_time import gps_to_unix_ms, unix_to_gps
from ...decode.timing.timestamps import is_utc
from ...epoch import Epoch
from ..changes import Change, NextEpochChange, ReportedFix
from .gps_input import build_position_fields

_RECEIVER_MESSAGES: Final = frozenset(("GPS_RAW_INT", "GPS2_RAW", "HIL_GPS", "GPS_INPUT"))
_ESTIMATOR_MESSAGES: Final = ("EKF_STATUS_REPORT", "ESTIMATOR_STATUS")
_EDITED_MESSAGES: Final = _RECEIVER_MESSAGES | {"GLOBAL_POSITION_INT", "VFR_HUD"}
# While the position is masked or falsified, only messages known to be independent of it are forwarded. Local
# positions, targets, terrain, camera events, ADS-B output and unknown messages would leak it.
_ALLOWED_MESSAGES: Final = frozenset(
    """
    HEARTBEAT SYS_STATUS EXTENDED_SYS_STATE SYSTEM_TIME TIMESYNC PING AUTOPILOT_VERSION PARAM_VALUE
    PARAM_REQUEST_READ PARAM_REQUEST_LIST REQUEST_DATA_STREAM COMMAND_ACK MISSION_CURRENT ATTITUDE
    ATTITUDE_QUATERNION ATTITUDE_TARGET AHRS RAW_IMU SCALED_IMU SCALED_IMU2 SCALED_IMU3 HIGHRES_IMU HIL_SENSOR
    RAW_PRESSURE SCALED_PRESSURE SCALED_PRESSURE2 SCALED_PRESSURE3 AIRSPEED SENSOR_OFFSETS VIBRATION
    DISTANCE_SENSOR RANGEFINDER OPTICAL_FLOW OPTICAL_FLOW_RAD RC_CHANNELS RC_CHANNELS_RAW RC_CHANNELS_SCALED
    MANUAL_CONTROL SERVO_OUTPUT_RAW ACTUATOR_OUTPUT_STATUS ESC_TELEMETRY_1_TO_4 ESC_TELEMETRY_5_TO_8 RPM
    BATTERY_STATUS BATTERY2 POWER_STATUS HWSTATUS MCU_STATUS MEMINFO RADIO RADIO_STATUS GNSS_INTEGRITY
    ADSB_VEHICLE AIS_VESSEL GPS_RTCM_DATA
    """.split()  # noqa: SIM905
)
_FIELDS_KEPT_IN_OUTAGE: Final = ("time_usec", "time_week", "time_week_ms", "gps_id", "id")
_NO_FIX_FIELDS: Final = dict.fromkeys(("eph", "epv", "vel", "cog"), UNKNOWN) | {
    "fix_type": NO_FIX,
    "ignore_flags": ALL_IGNORED,
}
_UNIX_TIME_FIELDS: Final = ("time_usec", "time_unix_usec", "time_utc")
_TIME_FIELDS: Final = frozenset((*_UNIX_TIME_FIELDS, "time_week"))
_SYNTHETIC_AIRSPEED_TOLERANCE_MPS: Final = 1.0
"""Without SYS_STATUS, an airspeed this near the ground speed is assumed to be derived from GNSS."""


class MavlinkEditor:
    """Must receive every frame, changed or not, to select the same vehicle as the decoder."""

    def __init__(self) -> None:
        self._definitions = frames.load_definitions()
        self._selector = SenderSelector(suppress_warning=True)
        self._has_airspeed_sensor: bool | None = None

    def edit_message(
        self, frame: bytes, reference: Epoch, change: Change | None, next_step: NextEpochChange | None = None
    ) -> bytes:
        """Return the edited `frame`, or `b""` to drop it.

        `next_step` is the next epoch and its change, since an estimate may be sent before the fix that it
        contains.
        """
        message_id = frames.get_message_id(frame)
        definition = self._definitions.get(message_id)
        name = definition.name if definition else ""
        if name in _RECEIVER_MESSAGES or name == "HEARTBEAT":
            self._selector.accept_frame(frame, message_id)
        elif definition and name == "SYS_STATUS" and self._selector.accept_frame(frame, message_id):
            self._has_airspeed_sensor = has_airspeed_sensor(definition.unpack(frames.get_payload(frame)))
        next_change = next_step[1] if next_step else None
        masking_change = change if change and change.hides_true_fix else None
        if (
            masking_change is None
            and name not in _RECEIVER_MESSAGES
            and next_change
            and next_change.hides_true_fix
        ):
            masking_change = next_change
        other_system_ids = self._selector.other_system_ids
        if other_system_ids and frames.get_sender_id(frame) >> 8 in other_system_ids:
            masking_change = None
        clock_offset_s = change.clock_offset_s if change else 0.0
        if masking_change is None and not clock_offset_s:
            return frame
        if masking_change and not _is_forwarded(name, masking_change):
            return b""
        if definition is None or frames.check_frame(frame, 0)[1] != definition.crc_extra:
            return b"" if masking_change else frame
        has_time = (
            clock_offset_s and definition.is_flat and not _TIME_FIELDS.isdisjoint(definition.field_names)
        )
        if not (has_time or (masking_change and name in _EDITED_MESSAGES)):
            return frame
        original = definition.unpack(frames.get_payload(frame))
        fields: dict[str, Any] | None = original
        if masking_change and name == "VFR_HUD":
            fields = original | self._build_speed_fields(original, masking_change.position)
        elif masking_change and name == "GLOBAL_POSITION_INT":
            fields = original | _build_estimate_fields(masking_change.position)
        elif masking_change and name in _RECEIVER_MESSAGES:
            fields = _mask_fix(name, original, masking_change)
        if fields is None:
            return b""
        if has_time and (shifted_times := _shift_times(fields, round(clock_offset_s * 1000))):
            fields = fields | shifted_times
        return frame if fields is original else definition.build_frame(frame, definition.pack(fields))

    def _build_speed_fields(self, hud: dict[str, Any], position: ReportedFix | None) -> dict[str, float]:
        """Without an airspeed sensor, an autopilot derives VFR_HUD's `airspeed` from the true fix."""
        speed_mps = (position.speed_mps if position else None) or 0.0
        is_measured = self._has_airspeed_sensor
        if is_measured is None:
            is_measured = abs(hud["airspeed"] - hud["groundspeed"]) > _SYNTHETIC_AIRSPEED_TOLERANCE_MPS
        return {"groundspeed": speed_mps} | (
            {"airspeed": speed_mps} if hud["airspeed"] and not is_measured else {}
        )


def _is_forwarded(name: str, masking_change: Change) -> bool:
    if name in _ESTIMATOR_MESSAGES:  # In an outage, their accuracy would be that of the masked fix.
        return masking_change.outage is None
    return name in _ALLOWED_MESSAGES or name in _EDITED_MESSAGES


def _mask_fix(name: str, fields: dict[str, Any], change: Change) -> dict[str, Any] | None:
    if not change.affects_all_receivers and (name == "GPS2_RAW" or fields.get("gps_id") or fields.get("id")):
        return fields
    if change.is_silence:
        return None
    if change.position and not change.outage:
        return fields | _build_false_fix_fields(name, fields, change.position)
    return {key: fields[key] for key in _FIELDS_KEPT_IN_OUTAGE if key in fields} | _NO_FIX_FIELDS


def _build_false_fix_fields(name: str, true_fields: dict[str, Any], position: ReportedFix) -> dict[str, Any]:
    fields = build_position_fields(position)
    if name == "GPS_INPUT":
        return fields
    shift_mm = 0 if position.altitude_m is None else round(position.altitude_m * 1000) - true_fields["alt"]
    ellipsoid_height_mm = true_fields.get("alt_ellipsoid")  # 0 if the sender omits this extension
    return {
        "lat": fields["lat"],
        "lon": fields["lon"],
        "alt": true_fields["alt"] + shift_mm,
        "alt_ellipsoid": ellipsoid_height_mm + shift_mm if ellipsoid_height_mm else 0,
        "vn": _to_int16_cm(fields["vn"]),
        "ve": _to_int16_cm(fields["ve"]),
        "vel": UNKNOWN if position.speed_mps is None else min(UNKNOWN - 1, round(position.speed_mps * 100)),
        "cog": UNKNOWN if position.course_deg is None else round(position.course_deg * 100) % 36_000,
    }


def _build_estimate_fields(position: ReportedFix | None) -> dict[str, int]:
    """Return GLOBAL_POSITION_INT fields: the estimate tracks a false `position`, and is zero with none."""
    if position is None:
        return dict.fromkeys(("lat", "lon", "alt", "vx", "vy", "vz"), 0)
    fields = build_position_fields(position)
    return {
        "lat": fields["lat"],
        "lon": fields["lon"],
        "alt": round(fields["alt"] * 1000),
        "vx": _to_int16_cm(fields["vn"]),
        "vy": _to_int16_cm(fields["ve"]),
    }


def _to_int16_cm(metres: float) -> int:
    """Convert to centimetres, clamped to a signed 16-bit field."""
    return max(-0x7FFF, min(0x7FFF, round(metres * 100)))


def _shift_times(fields: dict[str, Any], shift_ms: int) -> dict[str, int]:
    """Return the absolute time fields shifted by `shift_ms`. Times since boot are not shifted."""
    shifted_times: dict[str, int] = {
        name: max(0, fields[name] + 1000 * shift_ms)
        for name in _UNIX_TIME_FIELDS
        if name in fields and is_utc(fields[name] // 1000)
    }
    if fields.get("time_week") and "time_week_ms" in fields:
        week, shifted_times["time_week_ms"] = unix_to_gps(
            gps_to_unix_ms(fields["time_week"], fields["time_week_ms"]) + shift_ms
        )
        shifted_times["time_week"] = week & 0xFFFF
    return shifted_times
