"""Conversion of an instrument's fields to numeric readings."""

from typing import Final, SupportsFloat

type Readings = dict[str, float]
"""Keyed by the field names of `Motion`, and "drift_angle_deg"."""

SENTINEL_VALUES: Final = frozenset({999.0, 999.9, 999.99, 999.999, 9999.0, 9999.9, 9999.99})
"""Values, of either sign, that instruments and loggers write for a missing reading."""


def parse_readings(scale: float, **values: str | SupportsFloat | None) -> Readings:
    """Multiply `values` by `scale`, omitting empty fields and sentinels. Raises `ValueError`."""
    numbers = {name: float(value) for name, value in values.items() if value is not None and value != ""}
    return {name: number * scale for name, number in numbers.items() if abs(number) not in SENTINEL_VALUES}
