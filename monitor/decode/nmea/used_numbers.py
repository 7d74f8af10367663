"""Mapping of the numbers in a cycle's GSA sentences to satellite ids."""

from functools import lru_cache
from typing import Final

from navwatch.models.sky import Satellites, System, intern_satellite, make_satellite_id

from .numbering import MAX_NATIVE_NUMBER, list_candidate_satellites, resolve_system
from .sentence import format_talker

_SLOT_COUNT: Final = 12
_SYSTEM_PRIORITY: Final = (
    System.GPS,
    System.GALILEO,
    System.BEIDOU,
    System.QZSS,
    System.NAVIC,
    System.GLONASS,
)


@lru_cache(maxsize=256)
def resolve_used_satellites(sentences: tuple[tuple[int, str, bytes], ...], listed: Satellites) -> Satellites:
    """Each of `sentences` is the talker, the system id, and the comma-separated satellite numbers."""
    used: set[int] = set()
    assigned_systems: set[System] = set()
    for talker, system_id, fields in sentences:
        numbers = [int(text) for text in fields.split(b",") if text.isdigit() and len(text) <= 4]
        system = resolve_system(format_talker(talker), system_id)
        if system is None and numbers and max(numbers) <= MAX_NATIVE_NUMBER:
            system = _infer_system(numbers, listed, assigned_systems)
            if len(numbers) < _SLOT_COUNT:  # A full sentence may continue in the next.
                assigned_systems.add(system)
        for number in numbers:
            satellite_ids = list_candidate_satellites(system, number)
            for sat in satellite_ids:
                if sat in listed:
                    used.add(sat)
                    break
            else:
                used.update(satellite_ids[:1])
    return frozenset(map(intern_satellite, used))


def _infer_system(numbers: list[int], listed: Satellites, assigned_systems: set[System]) -> System:
    """Return the system with most of `numbers` in `listed`. Before NMEA 4.10, GN has no system id."""

    def score_system(system: System) -> tuple[int, bool]:
        candidate_lists = (
            list_candidate_satellites(system, number) or [make_satellite_id(system, 0)] for number in numbers
        )
        return sum(
            satellite_ids[0] in listed for satellite_ids in candidate_lists
        ), system not in assigned_systems

    return max(_SYSTEM_PRIORITY, key=score_system)
