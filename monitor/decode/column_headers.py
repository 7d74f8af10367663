"""Mapping of CSV headings and JSON member names to canonical keys and unit scale factors."""

from functools import lru_cache
from math import degrees
from typing import Final

from navwatch.config.spreadsheet import normalize_heading
from navwatch.models.earth import KNOT_MPS

from ..epoch import Motion
from ..value import get_fields
from .hemispheres import assign_hemisphere_keys

MOTION_KEYS: Final = tuple(get_fields(Motion()))
ALIASES: Final = {
    "time": "utc",
    "timestamp": "utc",
    "speed_mps": "ground_speed_mps",
    "course_deg": "track_deg",
}
QUALITY_KEYS: Final = frozenset({"accuracy_m", "accuracy95_m", "hdop", "satellites_used"})
NUMBER_KEYS: Final = frozenset({*MOTION_KEYS, *QUALITY_KEYS, "t_s", "lat_deg", "lon_deg", "altitude_m"})
TEXT_KEYS: Final = frozenset({"utc", "date", "fix"})

# Unit suffixes, with the factor to the canonical unit. Only angles may omit the unit.
_ANGLE_UNITS: Final = {"": 1.0, "deg": 1.0, "degrees": 1.0, "rad": degrees(1)}
_RATE_UNITS: Final = {"deg_s": 1.0, "deg_min": 1 / 60, "rad_s": degrees(1)}
_LENGTH_UNITS: Final = {"m": 1.0, "metres": 1.0, "meters": 1.0, "ft": 0.3048, "feet": 0.3048}
_SPEED_UNITS: Final = {
    "mps": 1.0, "m_s": 1.0, "km_h": 1 / 3.6, "kmh": 1 / 3.6, "kph": 1 / 3.6, "mph": 0.44704,
    "kn": KNOT_MPS, "kt": KNOT_MPS, "kts": KNOT_MPS, "knots": KNOT_MPS,
}  # fmt: skip
_QUANTITIES: Final = (
    ("utc", ("utc", "time", "timestamp", "datetime", "date_time"), {"": 1.0, "utc": 1.0}),
    ("date", ("date",), {"": 1.0, "utc": 1.0}),
    ("fix", ("fix",), {"": 1.0}),
    ("t_s", ("t", "time", "elapsed"), {"s": 1.0, "sec": 1.0, "seconds": 1.0}),
    ("lat_deg", ("lat", "latitude"), _ANGLE_UNITS),
    ("lon_deg", ("lon", "lng", "long", "longitude"), _ANGLE_UNITS),
    ("altitude_m", ("altitude", "alt", "elevation"), _LENGTH_UNITS),
    ("accuracy_m", ("accuracy", "horizontal_accuracy", "h_acc", "hacc"), _LENGTH_UNITS),
    ("accuracy95_m", ("accuracy95",), _LENGTH_UNITS),
    ("hdop", ("hdop",), {"": 1.0}),
    ("satellites_used", ("satellites_used", "satellites", "sats", "nsats", "num_sats", "num_sv"), {"": 1.0}),
    ("heading_deg", ("heading", "true_heading", "heading_true", "hdt"), _ANGLE_UNITS),
    ("magnetic_heading_deg", ("magnetic_heading", "heading_magnetic", "hdm"), _ANGLE_UNITS),
    ("track_deg", ("track", "course", "cog"), _ANGLE_UNITS),
    ("pitch_deg", ("pitch",), _ANGLE_UNITS),
    ("roll_deg", ("roll", "heel"), _ANGLE_UNITS),
    ("turn_rate_deg_s", ("turn_rate", "rate_of_turn", "rot"), _RATE_UNITS),
    ("ground_speed_mps", ("ground_speed", "speed", "sog"), _SPEED_UNITS),
    ("log_speed_mps", ("log_speed", "water_speed", "stw", "airspeed"), _SPEED_UNITS),
    ("climb_mps", ("climb", "vertical_speed"), _SPEED_UNITS),
)
_KEY_AND_SCALE_BY_HEADING: Final = {
    f"{name}_{unit}".rstrip("_"): (key, scale)
    for key, names, units in _QUANTITIES
    for name in names
    for unit, scale in units.items()
}
_KEY_BY_UNITLESS_HEADING: Final = {
    name: key for key, names, _ in _QUANTITIES for name in names if name not in _KEY_AND_SCALE_BY_HEADING
}


@lru_cache(maxsize=256)
def parse_heading(heading: str) -> tuple[str, float]:
    """Return the canonical key and unit scale factor. An unknown `heading` is only normalised."""
    normalised = normalize_heading(heading)
    return _KEY_AND_SCALE_BY_HEADING.get(normalised, (normalised, 1.0))


@lru_cache(maxsize=64)
def resolve_json_keys(names: tuple[str, ...]) -> tuple[str, ...]:
    """Return the canonical key for each member name of a JSON row."""
    keys = [ALIASES.get(name, name) for name in names]
    assign_hemisphere_keys(names, keys)
    return tuple(keys)


def find_key_for_unitless_heading(heading: str) -> str | None:
    """Return the canonical key for a `heading`, such as "Speed", that lacks a required unit."""
    return _KEY_BY_UNITLESS_HEADING.get(normalize_heading(heading))
