"""Orbits from the text of a YUMA almanac, a SEM almanac or two-line elements."""

import re
from collections.abc import Iterator

import numpy as np
lazy from sgp4.io import compute_checksum

from .earth import ROTATION_RAD_S
from .errors import ModelError
from .orbits import Array, KeplerOrbits, TleOrbits, compute_almanac_epoch_unix_s
from .sky import System, make_satellite_id

_REMEDY = "Download the file again."
_YUMA_RECORD_LINE_COUNT = 13
_SEM_RECORD_FIELD_COUNT = 14
_TLE_SYSTEMS = (
    (System.GPS, r"GPS|NAVSTAR", 32),
    (System.GLONASS, r"COSMOS|GLONASS", 32),
    (System.GALILEO, r"GSAT0|GALILEO", 36),
    (System.BEIDOU, r"BEIDOU", 63),
)


def parse_orbits(text: str) -> KeplerOrbits | TleOrbits:
    """The orbits of the healthy satellites in `text`, whose format is detected from its content."""
    lines = [line.strip() for line in text.splitlines() if line.strip()]
    if any(line.upper().startswith("ID:") for line in lines):
        return _parse_yuma(lines)
    if any(re.match(r"1 [ \w]{5}[A-Z] ", line) for line in lines):
        return _parse_tle(lines)
    if len(lines) > 1 and lines[0].split()[0].isdecimal() and re.fullmatch(r"\d+\s+\d+", lines[1]):
        return _parse_sem(lines)
    raise ModelError("it is not a YUMA almanac, a SEM almanac or two-line elements. Give one of those.")


def _parse_yuma(lines: list[str]) -> KeplerOrbits:
    rows = []
    for start in (index for index, line in enumerate(lines) if line.upper().startswith("ID:")):
        record = lines[start : start + _YUMA_RECORD_LINE_COUNT]
        if len(record) < _YUMA_RECORD_LINE_COUNT or not record[-1].lower().startswith("week"):
            raise ModelError(f"the YUMA record at {' '.join(lines[start].split())!r} is truncated. {_REMEDY}")
        rows.append([_parse_number(line.rpartition(":")[2]) for line in record])
    prn, health, e, toa_s, inclination, node_rate, sqrt_a, node, perigee, mean_anomaly, _, _, week = np.array(
        rows
    ).T
    return _build_almanac_orbits(
        np.array([prn, week, toa_s, sqrt_a, e, inclination, node, node_rate, perigee, mean_anomaly]), health
    )


def _parse_sem(lines: list[str]) -> KeplerOrbits:
    record_count, week, toa_s = (_parse_number(token) for token in (lines[0].split()[0], *lines[1].split()))
    numbers = [_parse_number(token) for line in lines[2:] for token in line.split()]
    if len(numbers) != record_count * _SEM_RECORD_FIELD_COUNT:
        raise ModelError(
            f"the SEM almanac does not match its header's count of {record_count:.0f} records. {_REMEDY}"
        )
    columns = np.reshape(numbers, (-1, _SEM_RECORD_FIELD_COUNT)).T
    prn, _, _, e, inclination_offset, node_rate, sqrt_a, node, perigee, mean_anomaly, _, _, health, _ = (
        columns
    )
    # SEM uses semicircles.
    angles_rad = np.pi * np.array([0.3 + inclination_offset, node, node_rate, perigee, mean_anomaly])
    ones = np.ones_like(prn)
    return _build_almanac_orbits(np.array([prn, week * ones, toa_s * ones, sqrt_a, e, *angles_rad]), health)


def _build_almanac_orbits(columns: Array, health: Array) -> KeplerOrbits:
    prn, week, toa_s, sqrt_a, e, inclination, node, node_rate, perigee, mean_anomaly = columns[:, health == 0]
    if not len(prn):
        raise ModelError("the almanac lists no healthy satellite. Give another one.")
    is_valid = (prn >= 1) & (prn <= 63) & (sqrt_a > 2600) & (sqrt_a < 8192) & (e >= 0) & (e < 0.3)
    if not is_valid.all():
        raise ModelError(f"the almanac's orbit for PRN {prn[~is_valid][0]:g} is out of range. {_REMEDY}")
    if len(set(prn.astype(int))) < len(prn):
        raise ModelError("the almanac lists a satellite twice. Give one almanac, not several joined.")
    return KeplerOrbits(
        satellites=tuple(make_satellite_id(System.GPS, int(number)) for number in prn),
        epoch_unix_s=compute_almanac_epoch_unix_s(week, toa_s),
        semi_major_m=sqrt_a**2,
        eccentricity=e,
        inclination_rad=inclination,
        node_longitude_rad=node - ROTATION_RAD_S * toa_s,
        node_rate_rad_s=node_rate,
        perigee_rad=perigee,
        mean_anomaly_rad=mean_anomaly,
        has_week_rollover=True,
    )


def _parse_number(token: str) -> float:
    try:
        value = float(token)
    except ValueError:
        value = np.nan
    if not abs(value) < 1e9:
        raise ModelError(f"the almanac field {token.strip()[:30]!r} is not a valid number. {_REMEDY}")
    return value


def _parse_tle(lines: list[str]) -> TleOrbits:
    """Satellites whose titles give no number, as with GLONASS, are assigned the lowest unused numbers."""
    entries = list(_iterate_tle_entries(lines))
    numbered: dict[int, tuple[str, str]] = {}
    unnumbered: dict[int, tuple[str, str]] = {}
    for system, pattern, max_number in _TLE_SYSTEMS:
        available = [make_satellite_id(system, number) for number in range(1, max_number + 1)]
        unassigned_pairs = []
        for title, pair in entries:
            if re.search(pattern, title):
                number_match = re.search(r"\((?:PRN ?[A-Z]?|[GREC])(\d\d?)\)", title)
                if number_match and (sat := make_satellite_id(system, int(number_match[1]))) in available:
                    available.remove(sat)
                    numbered[sat] = pair
                else:
                    unassigned_pairs.append(pair)
        unnumbered.update(zip(available, unassigned_pairs, strict=False))
    if not numbered and not unnumbered:
        raise ModelError(
            "no title line names a GPS, GLONASS, Galileo or BeiDou satellite. "
            "Give elements with a title above each pair of lines, such as 'GPS BIIF-2 (PRN 01)'."
        )
    return TleOrbits(numbered | unnumbered, frozenset(unnumbered))


def _iterate_tle_entries(lines: list[str]) -> Iterator[tuple[str, tuple[str, str]]]:
    for title, first, second in zip(["", *lines], lines, [*lines[1:], ""], strict=False):
        if first.startswith("1 "):
            for line in first, second:
                if not (len(line) == 69 and line.isascii() and line[68] == str(compute_checksum(line))):
                    raise ModelError(f"the elements under {title[:30]!r} are truncated or corrupt. {_REMEDY}")
            yield title.upper(), (first, second)
