"""Satellites as a receiver lists them.

A satellite is one integer, `1000 × system + its own number`, so that sets of them are cheap.
`Sky` objects and sets of satellites are immutable, and the decoder returns the *same object* until
its content changes. So an identity check (`is`) tells whether a cached result is still valid.
"""

from enum import IntEnum
from typing import Any, Final

type Satellites = frozenset[int]
type Dops = tuple[float, float, float, float, float]
"""GDOP, PDOP, HDOP, VDOP and TDOP."""
NO_SATELLITES: Final[Satellites] = frozenset()
SYSTEM_STRIDE: Final = 1000
"""A satellite id floor-divided by this is its system."""


class System(IntEnum):
    """Numbered as the NMEA 4.11 system id, with SBAS added."""

    GPS = 1
    GLONASS = 2
    GALILEO = 3
    BEIDOU = 4
    QZSS = 5
    NAVIC = 6
    SBAS = 7


def make_satellite_id(system: System, number: int) -> int:
    """`number` is the PRN (120 to 158 for SBAS), or the slot for GLONASS."""
    return system * SYSTEM_STRIDE + number


_SATELLITE_KEYS: Final[list[Any]] = list(range((max(System) + 1) * SYSTEM_STRIDE))


def intern_satellite(sat: int) -> Any:
    """Return `sat` as the one object that represents it in sets and dictionaries.

    Compiled code allocates an `int` each time it stores one or looks one up, and a lookup is slower unless
    the key is the stored object. The return type `Any` keeps the result from being unboxed.
    """
    return _SATELLITE_KEYS[sat] if 0 <= sat < len(_SATELLITE_KEYS) else sat


def split_satellite_id(sat: int) -> tuple[System, int]:
    return System(sat // SYSTEM_STRIDE), sat % SYSTEM_STRIDE


def format_satellite_name(sat: int) -> str:
    """The RINEX name, such as G07."""
    system, number = split_satellite_id(sat)
    return f"{' GRECJIS'[system]}{number % 100:02d}"


class Geometry:
    """The DOPs of one set of satellites under one sky."""

    def __init__(self, used: Satellites, dops: Dops | None, is_complete: bool) -> None:
        self.used, self.dops = used, dops
        self.is_complete = is_complete
        """Each used satellite has a direction. Otherwise `dops` is an upper bound."""


class Sky:
    """The satellites that the receiver lists, and their directions."""

    def __init__(self, listed: Satellites, directions_deg: dict[int, tuple[float, float]]) -> None:
        self.listed = listed
        self.directions_deg = directions_deg
        """Azimuth and elevation of those listed satellites whose direction is known."""
        self.last_geometry: Geometry | None = None
        """The cache of `dop.compute_geometry`."""

    def __reduce__(self) -> tuple[object, ...]:
        return Sky, (self.listed, self.directions_deg)


NO_SKY: Final = Sky(NO_SATELLITES, {})
