"""The MPFNN: from the uncertainty of the most probable set to the forecast and its 90% interval.

As in the paper, each hidden neuron is a product of powers of the inputs, and only the output weights
are learned, by model predictive filtering. The inputs are `most_probable_set.INPUTS`.

    Neurons                                               Outputs, as logarithms
    expected_rise × crowding, expected_fall × crowding    the median GDOP ÷ that of the most probable set
    rise_spread, fall_spread                              the interval's half-widths below and above it

So where every probability is 0 or 1 the forecast is exact, whatever the weights.
"""

from collections.abc import Sequence
from typing import Final

import numpy as np

from ...dop import Array
from .filter import ModelPredictiveFilter

MISS_RATE: Final = 0.1
NEURON_COUNT: Final = 4
MAX_CORRECTION: Final = 1.0
MIN_HALF_WIDTH: Final = 0.002
"""The error from whole-degree directions alone."""
MIN_SPREAD_FACTOR: Final = 0.25
"""Each half-width of the interval is at least this multiple of its spread, whatever the weights."""

# The normal density at its median and at its 95th percentile. They scale quantile errors to residuals.
_MEDIAN_DENSITY: Final = 0.4
_TAIL_DENSITY: Final = 0.1


class Mpfnn:
    def __init__(self, correction: ModelPredictiveFilter, interval: ModelPredictiveFilter) -> None:
        self.correction = correction
        """Weights (2, 1) on the first two neurons."""
        self.interval = interval
        """Weights (2, 2) on the last two."""
        self._weights: list[float] = [
            *correction.weights.ravel().tolist(),
            *interval.weights.ravel().tolist(),
        ]

    @staticmethod
    def create_untrained() -> Mpfnn:
        """No correction, and the interval of a normal distribution."""
        interval = np.array([[0.0, 1.645], [1.645, 0.0]])
        return Mpfnn(
            ModelPredictiveFilter.from_prior(np.zeros((2, 1)), 1.0),
            ModelPredictiveFilter.from_prior(interval, 1.0),
        )

    def compute_outputs(self, inputs: Sequence[float]) -> tuple[float, float, float]:
        """The correction, and the interval's half-widths below and above the corrected value."""
        rise, fall, rise_spread, fall_spread = _compute_activations(inputs)
        rise_weight, fall_weight, rise_below, rise_above, fall_below, fall_above = self._weights
        correction = min(max(rise_weight * rise + fall_weight * fall, -MAX_CORRECTION), MAX_CORRECTION)
        below = max(rise_below * rise_spread + fall_below * fall_spread, MIN_SPREAD_FACTOR * fall_spread)
        above = max(rise_above * rise_spread + fall_above * fall_spread, MIN_SPREAD_FACTOR * rise_spread)
        return correction, below + MIN_HALF_WIDTH, above + MIN_HALF_WIDTH

    def train_on_batch(
        self,
        inputs: Sequence[Sequence[float]],
        log_ratios: Array,
        sample_weights: Array,
        forgetting_factor: float,
    ) -> Mpfnn:
        """`log_ratios` holds log(true GDOP ÷ that of the most probable set) for each row of `inputs`.

        Each output is a quantile, so a residual encodes only the sign of the error. This is Fisher scoring of
        the quantile loss, with the spreads as the scale of the errors.
        """
        hidden = np.array([_compute_activations(row) for row in inputs])
        correction, below, above = np.array([self.compute_outputs(row) for row in inputs]).T
        scale = np.hypot(hidden[:, 2], hidden[:, 3]) + MIN_HALF_WIDTH
        errors, precision = log_ratios - correction, sample_weights / scale
        median_residuals = 0.5 * np.sign(errors) * scale / _MEDIAN_DENSITY
        tail_residuals = (np.array([errors < -below, errors > above]) - MISS_RATE / 2) * scale / _TAIL_DENSITY
        return Mpfnn(
            self.correction.apply_residuals(
                hidden[:, :2], median_residuals[:, None], precision, forgetting_factor
            ),
            self.interval.apply_residuals(hidden[:, 2:], tail_residuals.T, precision, forgetting_factor),
        )


def _compute_activations(inputs: Sequence[float]) -> tuple[float, float, float, float]:
    expected_rise, expected_fall, rise_spread, fall_spread, crowding = inputs
    return expected_rise * crowding, expected_fall * crowding, rise_spread, fall_spread
