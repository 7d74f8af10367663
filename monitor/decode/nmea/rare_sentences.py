"""Parsing of VBW and the proprietary attitude sentences with pynmea2.

Most feeds have none of them, so pynmea2 is imported on first use. This module must not be compiled, because
mypyc makes a lazy import eager. Each parser raises `ValueError` if its sentence is malformed.
"""

from math import atan2, degrees, hypot

lazy import pynmea2

from navwatch.models.earth import KNOT_MPS

from .readings import Readings, parse_readings


def parse_vbw(fields: list[str]) -> Readings:
    vbw = pynmea2.VBW(fields[0][1:3], "VBW", fields[1:])  # `pynmea2.parse` rejects the talker "--".
    _require_field(vbw, "data_validity_grnd_spd")
    is_water_valid, is_ground_valid = vbw.data_validity_water_spd == "A", vbw.data_validity_grnd_spd == "A"
    readings = parse_readings(KNOT_MPS, log_speed_mps=vbw.lon_water_spd) if is_water_valid else {}
    if is_ground_valid and (ground := parse_readings(1, along_kn=vbw.lon_grnd_spd)):
        along_kn, across_kn = ground["along_kn"], float(vbw.trans_grnd_spd or 0)
        readings["ground_speed_mps"] = hypot(along_kn, across_kn) * KNOT_MPS
        readings["drift_angle_deg"] = degrees(atan2(across_kn, along_kn))
    return readings


def parse_pashr(fields: list[str]) -> Readings:
    """Other PASHR sentences have a subtype in the time field, and no T in field 3."""
    if fields[3:4] != ["T"]:
        return {}
    # pynmea2 identifies this layout by a time with 2 or 3 decimals, which not every device sends.
    pashr = pynmea2.parse(",".join([fields[0], "000000.00", *fields[2:]]))
    _require_field(pashr, "pitch")
    return parse_readings(1, heading_deg=pashr.true_heading, roll_deg=pashr.roll, pitch_deg=pashr.pitch)


def parse_psxn(fields: list[str]) -> Readings:
    psxn = pynmea2.parse(",".join(fields))
    if not isinstance(psxn, pynmea2.sxn.SXN23):
        return {}
    _require_field(psxn, "head")
    return parse_readings(1, heading_deg=psxn.head, roll_deg=psxn.roll, pitch_deg=psxn.pitch)


def parse_prdid(fields: list[str]) -> Readings:
    prdid = pynmea2.parse(",".join(fields))
    _require_field(prdid, "heading")
    return parse_readings(1, heading_deg=prdid.heading, roll_deg=prdid.roll, pitch_deg=prdid.pitch)


def _require_field(sentence: pynmea2.NMEASentence, name: str) -> None:
    """Reject a sentence that ends before field `name`, which pynmea2 would return as empty."""
    if name not in sentence.name_to_idx or sentence.name_to_idx[name] >= len(sentence.data):
        raise ValueError(f"{sentence} has no field {name}")
