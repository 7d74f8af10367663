"""Estimates the complex gain from heading × speed to ground velocity: compass offset and log scale."""

from math import sqrt
from typing import Final, NamedTuple

from ..modelfile import Fields

PRIOR_GAIN_SIGMA: Final = 0.15
"""Prior standard deviation of the gain about 1, for a true heading and a speed log."""
MIN_RELATIVE_SIGMA: Final = 0.03
"""Compass deviation varies with heading by about 2°, which a single gain cannot model."""
MAX_RELATIVE_SIGMA: Final = 0.45
MAX_GAIN: Final = 3.0
"""A gain is used only if 1 ÷ `MAX_GAIN` < |gain| < `MAX_GAIN` and sigma ÷ |gain| < `MAX_RELATIVE_SIGMA`."""
MAX_BLOCK_COUNT: Final = 60.0
"""Memory of the exponential averages, in blocks."""
MAX_STORED_SUM: Final = 1e18
"""A stored sum of larger magnitude is corrupt."""

# Standard deviation of the current or wind, and of its change between blocks. Each has a constant term and a
# term proportional to the speed.
CURRENT_SIGMA_MPS: Final = 0.5
CURRENT_SIGMA_FRACTION: Final = 0.15
CHANGE_SIGMA_MPS: Final = 0.15
CHANGE_SIGMA_FRACTION: Final = 0.04


class Calibration(NamedTuple):
    """The sums of a weighted least-squares fit to blocks of about one minute.

    The `change_*` sums fit velocity differences between blocks, in which the current cancels. The `level_*`
    sums fit the velocity itself, which the current biases, so all blocks together have the weight of one.
    """

    block_count: float = 0.0
    level_weight: float = 0.0
    level_product: complex = 0j
    change_weight: float = 0.0
    change_product: complex = 0j
    change_square: float = 0.0

    def to_fields(self) -> dict[str, float]:
        return {
            "blocks": self.block_count,
            "level_weight": self.level_weight,
            "level_along": self.level_product.real,
            "level_across": self.level_product.imag,
            "change_weight": self.change_weight,
            "change_along": self.change_product.real,
            "change_across": self.change_product.imag,
            "change_square": self.change_square,
        }

    def add_block(
        self, sensor_product: complex, ground_mps: complex, product_change: complex, ground_change: complex
    ) -> Calibration:
        """Return the sums with one more block: its mean sensor product and velocity, and their changes."""
        block_count = min(self.block_count + 1, MAX_BLOCK_COUNT)
        decay, speed_mps = 1 - 1 / MAX_BLOCK_COUNT, abs(ground_mps)
        level_precision = 1 / (CURRENT_SIGMA_MPS**2 + (CURRENT_SIGMA_FRACTION * speed_mps) ** 2)
        change_precision = 1 / (CHANGE_SIGMA_MPS**2 + (CHANGE_SIGMA_FRACTION * speed_mps) ** 2)
        return Calibration(
            block_count,
            self.level_weight
            + (level_precision * abs(sensor_product) ** 2 - self.level_weight) / block_count,
            self.level_product
            + (level_precision * ground_mps * sensor_product.conjugate() - self.level_product) / block_count,
            decay * self.change_weight + change_precision * abs(product_change) ** 2,
            decay * self.change_product + change_precision * ground_change * product_change.conjugate(),
            decay * self.change_square + change_precision * abs(ground_change) ** 2,
        )

    def estimate_gain(self, magnetic: bool) -> tuple[complex, float]:
        """Return the gain and its standard error. The gain is 0 if the estimate is implausible."""
        information = self.level_weight + self.change_weight + 1e-6
        gain = (self.level_product + self.change_product) / information
        residual = self.change_square - 2 * (gain.conjugate() * self.change_product).real
        information /= max(1.0, (residual + abs(gain) ** 2 * self.change_weight) / max(1.0, self.block_count))

        # For a magnetic compass, the prior constrains only the log's scale, not the offset.
        expected = gain / abs(gain) if magnetic and gain else 1 + 0j
        if abs(gain - expected) ** 2 < 4 * (1 / information + PRIOR_GAIN_SIGMA**2):
            gain += (expected - gain) / (1 + information * PRIOR_GAIN_SIGMA**2)
            information += 0.0 if magnetic else PRIOR_GAIN_SIGMA**-2
        magnitude = abs(gain)
        sigma = sqrt(1 / information + (MIN_RELATIVE_SIGMA * magnitude) ** 2)
        return (
            gain if sigma < MAX_RELATIVE_SIGMA * magnitude and 1 / MAX_GAIN < magnitude < MAX_GAIN else 0j,
            sigma,
        )


def parse_calibration(fields: Fields) -> Calibration:
    def read_product(name: str) -> complex:
        along, across = (
            read_bounded_number(fields, f"{name}_{part}", -MAX_STORED_SUM, MAX_STORED_SUM)
            for part in ("along", "across")
        )
        return complex(along, across)

    return Calibration(
        read_bounded_number(fields, "blocks", 0.0, MAX_BLOCK_COUNT),
        read_bounded_number(fields, "level_weight", 0.0, MAX_STORED_SUM),
        read_product("level"),
        read_bounded_number(fields, "change_weight", 0.0, MAX_STORED_SUM),
        read_product("change"),
        read_bounded_number(fields, "change_square", 0.0, MAX_STORED_SUM),
    )


def read_bounded_number(fields: Fields, name: str, low: float, high: float) -> float:
    value = fields.get_number(name)
    if not low <= value <= high:
        raise fields.make_field_error(name, f"from {low:g} to {high:g}")
    return value
