"""The PP-LSSVM that maps motion features to the 95th percentile of error ÷ age at each of `AGES_S`."""

from dataclasses import dataclass, field
from typing import Any, Final

import numpy as np
from librt.vecs import vec

from ..lssvm import Floats, Kernel
from ..modelfile import Fields
from ..pca import Projection
from ..vector import compute_length, compute_separation
from .growth import AGES_S
from .instruments import HEADING, HEADING_AND_SPEED, PropagationRule
from .path import PathState
from .rate_predictor import RatePredictor

FEATURES: Final = (
    "speed", "mean_speed", "max_speed", "uncertainty", "deviation", "short_deviation", "medium_deviation",
    "trend", "medium_trend", "long_trend", "rms_trend", "history", "heading", "heading_and_speed",
)  # fmt: skip
VARIABILITY_OFFSET_MPS: Final = 0.02
"""Added to each deviation and trend before taking the logarithm, since smaller values are noise."""
SPEED_OFFSET_MPS: Final = 0.3
"""The corresponding offset for the vehicle's speeds."""
HISTORY_OFFSET_S: Final = 10.0
"""The corresponding offset for `history_s`."""


def compute_features(state: PathState, rule: PropagationRule, max_speed_mps: float) -> vec[float]:
    """Return the feature values in the order of `FEATURES`. The model's inputs are their logarithms."""
    statistics = rule.statistics
    return vec[float](
        [
            compute_length(state.velocity_mps) + SPEED_OFFSET_MPS,
            state.mean_speed_mps + SPEED_OFFSET_MPS,
            max_speed_mps + SPEED_OFFSET_MPS,
            (0.0 if rule.kind == HEADING_AND_SPEED else state.uncertainty_mps) + SPEED_OFFSET_MPS,
            statistics.deviation_mps + VARIABILITY_OFFSET_MPS,
            statistics.short_deviation_mps + VARIABILITY_OFFSET_MPS,
            statistics.medium_deviation_mps + VARIABILITY_OFFSET_MPS,
            compute_separation(statistics.mean_mps, statistics.slow_mean_mps) + VARIABILITY_OFFSET_MPS,
            statistics.medium_trend_mps + VARIABILITY_OFFSET_MPS,
            statistics.long_trend_mps + VARIABILITY_OFFSET_MPS,
            statistics.rms_trend_mps + VARIABILITY_OFFSET_MPS,
            statistics.history_s + HISTORY_OFFSET_S,
            2.0 if rule.kind == HEADING else 1.0,
            2.0 if rule.kind == HEADING_AND_SPEED else 1.0,
        ]
    )


@dataclass(frozen=True, eq=False)
class CoastModel:
    """All ages share one set of support vectors, so one kernel evaluation gives the whole curve."""

    pca: Projection
    kernel: Kernel
    vectors: Floats
    weights: Floats
    """One row for each age: the support vector weights, the weights of the centred inputs, and a bias."""
    accuracy: dict[str, float] = field(default_factory=dict)

    def predict_log_rates(self, inputs: Floats) -> Floats:
        """Return ln(error ÷ age) for each row of `inputs` and each of `AGES_S`."""
        rates: Floats = build_design_matrix(self.pca, self.kernel, self.vectors, inputs) @ self.weights.T
        return rates

    def create_predictor(self) -> RatePredictor:
        arrays = self.pca.mean, self.pca.matrix, self.vectors, self.weights
        means, axes, vectors, weights = [array.ravel().tolist() for array in arrays]
        return RatePredictor(means, axes, vectors, weights, self.kernel.scale)

    def to_fields(self) -> dict[str, Any]:
        lssvm = {
            "kernel": "gaussian",
            "scale": self.kernel.scale,
            "vectors": self.vectors,
            "weights": self.weights,
        }
        return {"pca": self.pca.to_fields(), "lssvm": lssvm, "accuracy": self.accuracy}

    @classmethod
    def from_fields(cls, fields: Fields) -> CoastModel:
        pca, lssvm = fields.get_section("pca"), fields.get_section("lssvm")
        component_count = len(pca.get_array("projection", None, len(FEATURES)))
        lssvm.get_text("kernel", "gaussian")
        vectors = lssvm.get_array("vectors", None, component_count).astype(np.float64)
        weights = lssvm.get_array("weights", len(AGES_S), len(vectors) + len(FEATURES) + 1).astype(np.float64)
        accuracy = fields.get_section("accuracy")
        return cls(
            Projection.from_fields(pca, len(FEATURES)),
            Kernel(lssvm.get_number("scale", above=0)),
            vectors,
            weights,
            {name: accuracy.get_number(name) for name in accuracy},
        )


def build_design_matrix(pca: Projection, kernel: Kernel, vectors: Floats, inputs: Floats) -> Floats:
    """Return the kernel, linear and bias columns. The kernel columns vanish far from all of `vectors`."""
    return np.column_stack([kernel(pca(inputs), vectors), inputs - pca.mean, np.ones(len(inputs))])
