"""Coordinates whose hemisphere is a letter or a word, in the same cell or in a separate column."""

import re
from collections.abc import Sequence
from typing import Final

from navwatch.config.spreadsheet import normalize_heading

HEMISPHERE_KEYS: Final = {"lat_deg": "lat_hemisphere", "lon_deg": "lon_hemisphere"}
"""The key of the hemisphere column for each coordinate key."""

_SIGNS: Final = {
    "lat_deg": {"n": "+", "north": "+", "s": "-", "south": "-"},
    "lon_deg": {"e": "+", "east": "+", "w": "-", "west": "-"},
}
_EXPECTED_LETTERS: Final = {"lat_deg": "N or S", "lon_deg": "E or W"}
_WORD: Final = "north|south|east|west|[nsew]"
_COORDINATE: Final = re.compile(
    rf"(?P<prefix>{_WORD})?\s*(?P<sign>[-+]?)(?P<magnitude>(?:\d+\.?\d*|\.\d+)(?:e[-+]?\d+)?)"
    rf"\s*°?\s*(?P<suffix>{_WORD})?"
)

# These patterns match a heading in lower case, without separators.
_LABEL: Final = "(hem|hemi|hemisphere|dir|direction|ref|ind|indicator|cardinal)"
_AXIS_HEADINGS: Final = {
    key: re.compile(f"(gps|gnss)?({_LABEL}?({axis})?({letters}){_LABEL}?|({axis}){_LABEL}|{_LABEL}({axis}))")
    for key, axis, letters in (
        ("lat_deg", "lat|latitude", "ns|nors|northsouth|northorsouth"),
        ("lon_deg", "lon|lng|long|longitude", "ew|eorw|eastwest|eastorwest"),
    )
}
_LABEL_HEADING: Final = re.compile(rf"{_LABEL}\d?")


def assign_hemisphere_keys(headings: Sequence[str], keys: list[str]) -> None:
    """Set the entries of `keys` whose heading names a hemisphere column."""
    names = [normalize_heading(heading).replace("_", "") for heading in headings]
    for key, pattern in _AXIS_HEADINGS.items():
        for index, name in enumerate(names):
            if pattern.fullmatch(name):
                # Without another latitude column, "Latitude N/S" holds the number and the letter.
                is_coordinate = key not in keys and name.startswith(("lat", "lon", "lng"))
                keys[index] = key if is_coordinate and name.endswith(("ns", "ew")) else HEMISPHERE_KEYS[key]
    if any(key in keys for key in HEMISPHERE_KEYS.values()):
        return
    # Headings that name no axis follow the order of the coordinates. A single "Direction" is a course.
    indices = [index for index, name in enumerate(names) if _LABEL_HEADING.fullmatch(name)]
    coordinate_keys = [key for key in dict.fromkeys(keys) if key in HEMISPHERE_KEYS]
    if len(indices) == len(coordinate_keys) == 2 and len({names[index][:3] for index in indices}) == 1:
        for index, key in zip(indices, coordinate_keys, strict=True):
            keys[index] = HEMISPHERE_KEYS[key]
    else:
        for index in indices:
            if names[index].startswith("hem"):
                keys[index] = HEMISPHERE_KEYS["lat_deg"]


def is_hemisphere(key: str, text: str) -> bool:
    return text.lower() in _SIGNS[key]


class CoordinateParser:
    """Once a coordinate has had a hemisphere, a later value with neither hemisphere nor sign is an error."""

    def __init__(self) -> None:
        self._keys_with_hemisphere: set[str] = set()

    def to_signed_text(self, key: str, text: str, hemisphere_cell: str | None) -> str:
        """Return `text` as a signed number, or unchanged if it is not a coordinate.

        `hemisphere_cell` is `None` if there is no hemisphere column. Raises `ValueError` if the hemisphere
        is missing, invalid or contradictory.
        """
        needs_hemisphere = hemisphere_cell is not None or key in self._keys_with_hemisphere
        if not (needs_hemisphere or text[:1].isalpha() or text[-1:].isalpha()):
            return text
        match = _COORDINATE.fullmatch(text.lower())
        if match is None:
            return text
        words = [word for word in (match["prefix"], match["suffix"], hemisphere_cell) if word]
        signs = {_SIGNS[key].get(word.lower(), "") for word in words}
        if words and "" not in signs:
            self._keys_with_hemisphere.add(key)
        if not float(match["magnitude"]):
            return "0"
        if match["sign"]:
            signs.add(match["sign"])
        if len(signs) == 1 and "" not in signs:
            return signs.pop() + str(match["magnitude"])
        value, expected = f"{text:.40} {hemisphere_cell or '':.20}".strip(), _EXPECTED_LETTERS[key]
        if len(signs) > 1 and "" not in signs:
            raise ValueError(f"{key} `{value}` names both hemispheres. Give either a sign or {expected}.")
        raise ValueError(f"{key} `{value}` has no valid hemisphere. Give {expected}.")
