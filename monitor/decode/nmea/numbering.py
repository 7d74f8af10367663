"""Mapping of NMEA satellite numbers to satellite ids."""

from functools import lru_cache
from itertools import starmap
from typing import Final

from navwatch.models.sky import System, make_satellite_id

from ...bands import build_band_table
from .sentence import pack_letters

_SYSTEM_BY_TALKER: Final = {
    "GL": System.GLONASS,
    "GA": System.GALILEO,
    "GB": System.BEIDOU,
    "BD": System.BEIDOU,
    "GQ": System.QZSS,
    "QZ": System.QZSS,
    "GI": System.NAVIC,
    "GP": System.GPS,
}
_SYSTEM_BY_ID: Final = {str(system.value): system for system in System if system is not System.SBAS}

# (first number, last number, system, offset to subtract). Of overlapping ranges, the more probable is first.
_RANGES: Final = (
    (1, 32, System.GPS, 0),
    (33, 64, System.SBAS, -87),
    (65, 99, System.GLONASS, 64),
    (120, 158, System.SBAS, 0),
    (101, 136, System.GALILEO, 100),
    (201, 264, System.BEIDOU, 200),
    (193, 202, System.QZSS, 192),
    (301, 336, System.GALILEO, 300),
    (401, 464, System.BEIDOU, 400),
    (501, 515, System.NAVIC, 500),
    (901, 918, System.NAVIC, 900),
)
MAX_NATIVE_NUMBER: Final = 64
_TRIMBLE_BEIDOU_BASE: Final = 100

SINGLE_SYSTEM_TALKERS: Final = frozenset(map(pack_letters, _SYSTEM_BY_TALKER.keys() - {"GP"}))
GNSS_TALKERS: Final = frozenset(map(pack_letters, (*_SYSTEM_BY_TALKER, "GN", "PQ")))

BAND_BY_SIGNAL_ID: Final = build_band_table(
    {
        System.GPS: {"L1": (1, 2, 3), "L2": (4, 5, 6), "L5": (7, 8)},
        System.SBAS: {"L1": (1,), "L5": (7, 8)},
        System.GLONASS: {"L1": (1, 2), "L2": (3, 4)},
        System.GALILEO: {"E5a": (1,), "E5b": (2,), "E5": (3,), "E6": (4, 5), "E1": (6, 7)},
        System.BEIDOU: {"B1I": (1, 2), "B1C": (3, 4), "B2a": (5, 7), "B2b": (6, 11, 12), "B3": (8, 9, 10)},
        System.QZSS: {"L1": (1, 2, 3, 4), "L2": (5, 6), "L5": (7, 8), "L6": (9, 10)},
        System.NAVIC: {"L5": (1, 3), "S": (2, 4), "L1": (5,)},
    }
)
"""By (system, GSV's signal id), as in NMEA 4.11."""


def resolve_system(talker: str, system_id: str) -> System | None:
    """Quectel's talker PQ is BeiDou unless a system id or a satellite number identifies QZSS."""
    return _SYSTEM_BY_ID.get(system_id) or (
        System.BEIDOU if talker == "PQ" else _SYSTEM_BY_TALKER.get(talker)
    )


@lru_cache(maxsize=1024)
def list_candidate_satellites(system: System | None, number: int) -> list[int]:
    """Return the satellite ids that `number` may denote under `system`, most probable first.

    The result is cached and must not be mutated.
    """
    if system is System.BEIDOU and _TRIMBLE_BEIDOU_BASE < number <= _TRIMBLE_BEIDOU_BASE + MAX_NATIVE_NUMBER:
        number -= _TRIMBLE_BEIDOU_BASE
    matches = [
        (range_system, number - base)
        for first, last, range_system, base in _RANGES
        if first <= number <= last
    ]
    if system not in (None, System.GPS):  # GPS sentences also carry the shared and vendor ranges.
        native: list[tuple[System, int]] = [(system, number)] if 0 < number <= MAX_NATIVE_NUMBER else []
        matches = native or [match for match in matches if match[0] is system] or matches
    if not matches and 0 < number < 1000:  # An unknown numbering scheme still distinguishes satellites.
        matches = [(system or System.GPS, number)]
    return list(starmap(make_satellite_id, matches))
