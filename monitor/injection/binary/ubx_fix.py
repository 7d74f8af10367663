"""Removes or falsifies the fix in a UBX solution. In an outage, only listed fields are kept."""

from functools import cache
from typing import Any, Final

from ...decode.ubx import messages as ubx
from ...decode.ubx.ecef import ecef_to_geodetic, geodetic_to_ecef_m, rotate_ned_to_ecef
from ...decode.ubx.messages import FIX_OK, LAYOUTS
from ...epoch import Epoch
from ..changes import Change, ReportedFix
from .bit_masks import apply_mask, build_mask

SOLUTION_KEYS: Final = frozenset({
    ubx.NAV_PVT, ubx.NAV_PVAT, ubx.HNR_PVT, ubx.NAV_SOL, ubx.NAV_STATUS, ubx.NAV_DOP, ubx.NAV_POSLLH,
    ubx.NAV_HPPOSLLH, ubx.NAV_POSECEF, ubx.NAV_HPPOSECEF, ubx.NAV_VELNED, ubx.NAV_VELECEF,
})  # fmt: skip
_ECEF_KEYS: Final = (ubx.NAV_SOL, ubx.NAV_POSECEF, ubx.NAV_HPPOSECEF, ubx.NAV_VELECEF)

_FIELDS_KEPT_IN_OUTAGE: Final = (
    "iTOW", "fTOW", "week", "year", "month", "day", "hour", "min", "second", "nano", "valid", "tAcc",
    "version", "flags2", "ttff", "msss",
)  # fmt: skip
_TIME_FLAGS: Final = dict.fromkeys((ubx.NAV_SOL, ubx.NAV_STATUS, ubx.HNR_PVT), 0x0C)  # Week and time are set.
_CARRIER_SOLUTION: Final = 0xC0  # In NAV-STATUS's `flags2`.
_DECLINATION_VALID: Final = 0x08  # In `valid`.
_DEAD_RECKONING: Final = 1
_NO_DOPS: Final = dict.fromkeys(("gDOP", "pDOP", "tDOP", "vDOP", "hDOP", "nDOP", "eDOP"), 9999)
# The accuracy values that a receiver sends when it has no fix.
_NO_ACCURACIES: Final = {
    **dict.fromkeys(("hAcc", "vAcc", "pAcc", "hAccTenthMm", "vAccTenthMm", "pAccTenthMm"), 0xFFFFFFFF),
    "sAcc": 20_000,
    "sAccCm": 2000,
    "headAcc": 18_000_000,
}


def change_fix(key: int, payload: bytes, reference: Epoch, change: Change) -> bytes:
    position = change.position
    edited = (
        apply_mask(payload, *_build_outage_masks(key, position is not None)) if change.outage else payload
    )
    if position is None:
        return edited
    layout = LAYOUTS[key]
    geoid_height_m = _compute_geoid_height_m(layout.unpack(payload), reference, change)
    build_fields = _build_ecef_fields if key in _ECEF_KEYS else _build_geodetic_fields
    return layout.pack(build_fields(position, geoid_height_m), edited)


@cache
def _build_outage_masks(key: int, is_dead_reckoning: bool) -> tuple[bytes, bytes]:
    """Return the bits to keep and the bits to set."""
    kept_bits = {"flags": _TIME_FLAGS.get(key, 0), "valid": 0xFF ^ _DECLINATION_VALID}
    if key == ubx.NAV_STATUS:
        kept_bits["flags2"] = 0xFF ^ _CARRIER_SOLUTION
    if is_dead_reckoning:  # Accuracies stay zero (unknown): the original values describe a GNSS fix.
        values = {"fixType": _DEAD_RECKONING, "flags": FIX_OK}
    else:
        values = _NO_ACCURACIES | {"invalid": 1, "flags3": 1}
    return build_mask(LAYOUTS[key], _FIELDS_KEPT_IN_OUTAGE, kept_bits), LAYOUTS[key].pack(_NO_DOPS | values)


def _compute_geoid_height_m(original: dict[str, Any], reference: Epoch, change: Change) -> float:
    """Return the ellipsoidal height minus the altitude."""
    if "hMSL" in original:
        return float(original["height"] - original["hMSL"]) / 1000
    if (
        "ecefX" not in original
        or not (original["ecefX"] or original["ecefY"])
        or (change.outage and reference.altitude_m is None)
    ):
        return 0.0
    # If the feed has no altitude, the result is the full ellipsoidal height, which a fault preserves.
    position_ecef_m = original["ecefX"] / 100, original["ecefY"] / 100, original["ecefZ"] / 100
    lat_deg, lon_deg = ecef_to_geodetic(*position_ecef_m)
    up = rotate_ned_to_ecef(lat_deg, lon_deg, 0, 0, -1)
    height_m = sum(
        (a - b) * c
        for a, b, c in zip(position_ecef_m, geodetic_to_ecef_m(lat_deg, lon_deg, 0), up, strict=True)
    )
    return height_m - (reference.altitude_m or 0.0)


def _build_geodetic_fields(position: ReportedFix, geoid_height_m: float) -> dict[str, int]:
    altitude_m, speed_mps = position.altitude_m or 0.0, position.speed_mps or 0.0
    north_mps, east_mps = position.compute_velocity_mps()
    speed_mm_s, speed_cm_s = round(speed_mps * 1000), round(speed_mps * 100)
    return {
        "lat": round(position.lat_deg * 1e7), "lon": round(position.lon_deg * 1e7), "latHp": 0, "lonHp": 0,
        "hMSL": round(altitude_m * 1000), "height": round((altitude_m + geoid_height_m) * 1000),
        "velN": round(north_mps * 1000), "velE": round(east_mps * 1000),
        "velNCm": round(north_mps * 100), "velECm": round(east_mps * 100),
        "gSpeed": speed_mm_s, "speed": speed_mm_s, "gSpeedCm": speed_cm_s, "speedCm": speed_cm_s,
        "headMot": round((position.course_deg or 0.0) * 1e5),
    }  # fmt: skip


def _build_ecef_fields(position: ReportedFix, geoid_height_m: float) -> dict[str, int]:
    lat_deg, lon_deg, altitude_m = position.lat_deg, position.lon_deg, position.altitude_m or 0.0
    values = (
        *geodetic_to_ecef_m(lat_deg, lon_deg, altitude_m + geoid_height_m),
        *rotate_ned_to_ecef(lat_deg, lon_deg, *position.compute_velocity_mps(), 0.0),
    )
    names = "ecefX", "ecefY", "ecefZ", "ecefVX", "ecefVY", "ecefVZ"
    return {name: round(value * 100) for name, value in zip(names, values, strict=True)}
