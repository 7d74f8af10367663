"""Model predictive filtering (Crassidis and Markley, 1997) of a network's output weights.

The weights w are the state, with ẇ = f(w) + D. Each step takes the model error D that minimises
½ rᵀR⁻¹r + ½ DᵀAD for the next residual r. With the hidden outputs Ψ and Δt = 1:

    D = (ΨᵀR⁻¹Ψ + A)⁻¹ ΨᵀR⁻¹ (y − ŷ − Ψ f(w)),    w ← w + f(w) + D

Here A is the information accumulated before the step, so that one pass converges, and f(w) returns the
weights to their prior as that information decays. So a direction that the data no longer
excite neither winds up nor freezes.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from ...dop import Array


@dataclass(frozen=True, slots=True)
class ModelPredictiveFilter:
    """Weights of shape (neurons, outputs), and their information matrix. The outputs share one gain."""

    weights: Array
    sample_information: Array
    """The information accumulated from samples. A is this plus the prior's information."""
    prior_weights: Array
    prior_strength: float
    """The prior's information about each weight."""

    @classmethod
    def from_prior(cls, weights: Array, prior_strength: float) -> Self:
        return cls(weights, np.zeros((len(weights), len(weights))), weights, prior_strength)

    def apply_residuals(
        self, hidden: Array, residuals: Array, precision: Array | float = 1.0, forgetting_factor: float = 1.0
    ) -> ModelPredictiveFilter:
        """One step over any number of samples, equal to a step for each in turn.

        `hidden` is Ψ (samples, neurons), `residuals` is y − ŷ (samples, outputs), `precision` is the
        diagonal of R⁻¹, and `forgetting_factor` is the fraction of `sample_information` that is retained.
        """
        weighted = hidden.T * precision
        sample_information = forgetting_factor * self.sample_information + weighted @ hidden
        information = sample_information + self.prior_strength * np.eye(len(sample_information))
        # f(w) = −A⁻¹·prior_term, so one linear solve gives f(w) + D.
        prior_term = (1 - forgetting_factor) * self.prior_strength * (self.weights - self.prior_weights)
        weights = self.weights + np.linalg.solve(information, weighted @ residuals - prior_term)
        return ModelPredictiveFilter(weights, sample_information, self.prior_weights, self.prior_strength)
