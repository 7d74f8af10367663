"""`--reference-position`: the surveyed position of a fixed antenna."""

from collections.abc import Sequence
from typing import Final

from .errors import InputError

MAX_HEIGHT_M: Final = 9000.0
"""Above the highest summit."""


def parse_reference_position(value: str | Sequence[float]) -> tuple[float, float, float | None]:
    """Return the latitude and longitude in degrees, and the height in metres if `value` has one."""
    try:
        numbers = [
            float(part) for part in (value.replace("−", "-").split(",") if isinstance(value, str) else value)
        ]
    except ValueError:
        numbers = []
    limits = (90.0, 180.0, MAX_HEIGHT_M)
    if len(numbers) not in (2, 3) or not all(
        abs(number) <= limit for number, limit in zip(numbers, limits, strict=False)
    ):
        raise InputError(
            f"--reference-position {value!r:.60} is not a position. Write LAT,LON or LAT,LON,HEIGHT_M "
            "in decimal degrees with a decimal point, south and west negative, as in -33.8568,151.2153,25."
        )
    return numbers[0], numbers[1], numbers[2] if len(numbers) == 3 else None
