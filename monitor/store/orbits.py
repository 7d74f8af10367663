"""Reading a user's almanac or two-line elements."""

from pathlib import Path

from navwatch.config.errors import InputError
from navwatch.config.reading import read_text
from navwatch.models.errors import ModelError
from navwatch.models.orbits import KeplerOrbits, TleOrbits
from navwatch.models.orbits_text import parse_orbits

MAX_FILE_BYTES = 16 << 20


def load_orbits(path: Path) -> KeplerOrbits | TleOrbits:
    try:
        return parse_orbits(read_text(path, MAX_FILE_BYTES, "an orbit file"))
    except ModelError as error:
        raise InputError(f"{path}: {error}") from None
