"""Encodes epochs as GPS_INPUT, the message that supplies an autopilot with a fix from a computer."""

from collections.abc import Iterator
from itertools import cycle
from math import ceil
from typing import Any, Final

from ...decode.autopilot import frames, mavlink
from ...decode.autopilot.sender_selector import GPS_INPUT
from ...decode.autopilot.vehicle import FIX_2D, NO_FIX
from ...decode.timing.gps_time import unix_to_gps
from ...epoch import Epoch, ReceiverDop
from ..changes import ReportedFix, extract_fix

_SYSTEM_ID: Final = 255  # The ground station id, since an autopilot may be configured to accept no other.
_COMPONENT_ID: Final = 220  # MAV_COMP_ID_GPS.
_FIX_3D: Final = 3
_MAX_INTERVAL_S: Final = 0.2  # ArduPilot reports a receiver as unhealthy if its mean interval exceeds 215 ms.
_ASSUMED_HDOP: Final = 1.0  # ArduPilot does not arm without an HDOP.
_NO_DOP: Final = ReceiverDop(None, None, None)
_MAX_STATIONARY_SPEED_MPS: Final = 0.5
# An epoch has no vertical velocity, speed accuracy or vertical accuracy.
_ALWAYS_IGNORED: Final = 0x10 | 0x20 | 0x80


def build_position_fields(position: ReportedFix) -> dict[str, Any]:
    north_mps, east_mps = position.compute_velocity_mps()
    return {
        "lat": round(position.lat_deg * 1e7),
        "lon": round(position.lon_deg * 1e7),
        "alt": position.altitude_m or 0.0,
        "vn": north_mps,
        "ve": east_mps,
    }


class GpsInputWriter:
    """Writes MAVLink 2. GPS_INPUT cannot mark dead reckoning, so that is sent as no fix."""

    def __init__(self) -> None:
        self._definition = frames.load_definitions()[GPS_INPUT]
        self._headers = cycle(
            bytes([frames.SYNC_2, 0, 0, 0, sequence, _SYSTEM_ID, _COMPONENT_ID, GPS_INPUT, 0, 0])
            for sequence in range(256)
        )
        self._fields: dict[str, Any] = {}

    def write(self, epoch: Epoch) -> bytes:
        self._fields = _build_fields(epoch)
        return self._encode_message(self._fields, epoch, 0.0)

    def fill_interval(
        self, epoch: Epoch, next_epoch: Epoch | None, interval_s: float
    ) -> Iterator[tuple[float, bytes]]:
        """Yield the messages inside `interval_s` after `epoch`, each with its time since `epoch`.

        `epoch` must be the latest argument of `write`. The position is extrapolated, since interpolation
        would smooth a jump. A frozen position stays frozen.
        """
        fix, fields = extract_fix(epoch), self._fields
        is_frozen = next_epoch and (next_epoch.lat_deg, next_epoch.lon_deg) == (epoch.lat_deg, epoch.lon_deg)
        step_count = ceil(round(interval_s / _MAX_INTERVAL_S, 1))
        for step in range(1, step_count):
            elapsed_s = round(interval_s * step / step_count, 3)
            if fix and not is_frozen:
                position = fix.extrapolate(elapsed_s)
                fields["lat"], fields["lon"] = round(position.lat_deg * 1e7), round(position.lon_deg * 1e7)
            yield elapsed_s, self._encode_message(fields, epoch, elapsed_s)

    def _encode_message(self, fields: dict[str, Any], epoch: Epoch, elapsed_s: float) -> bytes:
        if epoch.unix_s is None:
            fields["time_usec"] = round((1 + epoch.t_s + elapsed_s) * 1e6)  # As if since boot; 0 is no time.
        else:
            unix_ms = max(0, round((epoch.unix_s + elapsed_s) * 1000))
            week, fields["time_week_ms"] = unix_to_gps(unix_ms)
            fields["time_usec"], fields["time_week"] = 1000 * unix_ms, max(0, week)
        return self._definition.build_frame(next(self._headers), self._definition.pack(fields))


def _build_fields(epoch: Epoch) -> dict[str, Any]:
    """Return all fields except the times."""
    if not (position := extract_fix(epoch)):
        return {"fix_type": NO_FIX, "ignore_flags": mavlink.ALL_IGNORED}
    dop = epoch.receiver_dop or _NO_DOP
    hdop, vdop = dop.hdop or dop.pdop or _ASSUMED_HDOP, dop.vdop  # PDOP is an upper bound of HDOP.
    # A stationary receiver omits its course.
    has_velocity = epoch.speed_mps is not None and (
        epoch.course_deg is not None or epoch.speed_mps < _MAX_STATIONARY_SPEED_MPS
    )
    ignore_flags = (
        _ALWAYS_IGNORED
        | (mavlink.NO_ALTITUDE if epoch.altitude_m is None else 0)
        | (mavlink.NO_VDOP if vdop is None else 0)
        | (0 if has_velocity else mavlink.NO_VELOCITY)
        | (mavlink.NO_HORIZONTAL_ACCURACY if epoch.position_sigma_m is None else 0)
    )
    return build_position_fields(position) | {
        "fix_type": FIX_2D if epoch.is_2d else _FIX_3D,
        "hdop": hdop,
        "vdop": vdop or 0.0,
        "horiz_accuracy": epoch.position_sigma_m or 0.0,
        "satellites_visible": min(epoch.used_count or mavlink.UNKNOWN_COUNT, mavlink.UNKNOWN_COUNT),
        "ignore_flags": ignore_flags,
    }
