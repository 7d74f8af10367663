"""Parsing of the sentences of compasses, speed logs and attitude sensors."""

from collections.abc import Callable
from functools import lru_cache
from math import degrees
from typing import Final

from navwatch.models.earth import KNOT_MPS

from .rare_sentences import parse_pashr, parse_prdid, parse_psxn, parse_vbw
from .readings import Readings, parse_readings

_DIRECTION_SIGNS: Final = {"E": 1.0, "W": -1.0}
_XDR_ANGLES: Final = {
    "PTCH": "pitch_deg", "PITCH": "pitch_deg", "TRIM": "pitch_deg", "ROLL": "roll_deg", "HEEL": "roll_deg",
}  # fmt: skip


def _parse_signed_angle_deg(angle: str, direction: str) -> float:
    return float(angle) * _DIRECTION_SIGNS[direction]


def _parse_hdt(fields: list[str]) -> Readings:
    _, heading = fields[:2]
    return parse_readings(1, heading_deg=heading)


def _parse_ths(fields: list[str]) -> Readings:
    _, heading, mode = fields[:3]
    return parse_readings(1, heading_deg=heading) if mode in ("A", "E") else {}


def _parse_hdm(fields: list[str]) -> Readings:
    _, heading = fields[:2]
    return parse_readings(1, magnetic_heading_deg=heading)


def _parse_hdg(fields: list[str]) -> Readings:
    _, sensor, deviation, deviation_direction, variation = fields[:5]
    readings = parse_readings(1, magnetic_heading_deg=sensor)
    if readings and deviation:
        readings["magnetic_heading_deg"] += _parse_signed_angle_deg(deviation, deviation_direction)
    if readings and variation:
        variation_deg = _parse_signed_angle_deg(variation, fields[-1])
        readings["heading_deg"] = (readings["magnetic_heading_deg"] + variation_deg) % 360
    return readings


def _parse_rot(fields: list[str]) -> Readings:
    _, deg_per_minute, status = fields[:3]
    return parse_readings(1 / 60, turn_rate_deg_s=deg_per_minute) if status == "A" else {}


def _parse_vhw(fields: list[str]) -> Readings:
    _, true_heading, _, magnetic_heading, _, knots, _, kmh = fields[:8]
    speed = (
        parse_readings(KNOT_MPS, log_speed_mps=knots) if knots else parse_readings(1 / 3.6, log_speed_mps=kmh)
    )
    return parse_readings(1, heading_deg=true_heading, magnetic_heading_deg=magnetic_heading) | speed


def _parse_xdr(fields: list[str]) -> Readings:
    readings = {}
    for index in range(1, len(fields) - 3, 4):
        kind, value, unit, name = fields[index : index + 4]
        if kind == "A" and unit == "D" and value and name.upper() in _XDR_ANGLES:
            readings[_XDR_ANGLES[name.upper()]] = float(value)
    return readings


def _parse_vnymr(fields: list[str]) -> Readings:
    """The yaw is treated as magnetic, because the sentence does not show whether a declination is set."""
    _, yaw, pitch, roll, _, _, _, _, _, _, _, _, yaw_rate_rad_s = fields[:13]
    attitude = parse_readings(1, magnetic_heading_deg=yaw, pitch_deg=pitch, roll_deg=roll)
    return attitude | parse_readings(degrees(1), turn_rate_deg_s=yaw_rate_rad_s)


# In ascending priority: if two give the same quantity, the later entry wins.
PARSERS: Final[dict[str, Callable[[list[str]], Readings]]] = {
    "XDR": _parse_xdr, "VHW": _parse_vhw, "VBW": parse_vbw, "HDM": _parse_hdm, "HDG": _parse_hdg,
    "$VNYMR": _parse_vnymr, "ROT": _parse_rot, "$PRDID": parse_prdid, "$PSXN,": parse_psxn,
    "$PASHR": parse_pashr, "HDT": _parse_hdt, "THS": _parse_ths,
}  # fmt: skip


@lru_cache(maxsize=1024)
def parse_instrument_sentence(kind: str, line: str, known_variation_deg: float | None) -> Readings | None:
    """Return `None` if the sentence is malformed. The result is cached and must not be mutated."""
    try:
        readings = PARSERS[kind](line.split(","))
    except ValueError, LookupError:
        return None
    magnetic_deg = readings.get("magnetic_heading_deg")
    if kind != "HDG" or magnetic_deg is None or not known_variation_deg:
        return readings
    if readings.get("heading_deg") == magnetic_deg % 360:  # A compass with no variation set writes 0.
        readings["heading_deg"] = (magnetic_deg + known_variation_deg) % 360
    return readings
