"""The `screen` kind. The start row is empty, and a step is the model's inputs."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from navwatch.models.drift.screening import EAST, NORTH, ScreenModel
from navwatch.models.inertial.budget import SOURCES
from navwatch.models.lssvm import compute_rms
from navwatch.models.modelfile import Fields

from .base import Reference, Rows, Run, Trial, check_pca_width, describe_lssvm, to_float32

_SAMPLE_COUNT = 500


class ScreenReference(Reference, Run):
    kind = "screen"
    output_names = ("error_m",)

    def __init__(self, fields: Fields) -> None:
        self.model = ScreenModel.from_fields(fields)
        check_pca_width(self.model.pca)
        # A signed error can be near 0, so the floor of the relative error is the output's RMS.
        self.floors = [
            compute_rms(
                self.model.predict(self._sample_inputs(np.random.default_rng(0), _SAMPLE_COUNT).astype(float))
            )
        ]

    def start_run(self, row: Sequence[float]) -> Run:
        return self

    def process_step(self, row: Sequence[float]) -> Sequence[float]:
        return [float(self.model.predict(np.array([row]))[0])]

    def generate_trial(self, rng: np.random.Generator) -> Trial:
        return Trial(to_float32([]), self._sample_inputs(rng, 12))

    generate_worst_case_trial = generate_trial

    def generate_test_trial(self, rng: np.random.Generator) -> Trial:
        return Trial(to_float32([]), self._sample_inputs(rng, 2))

    def describe_model(self) -> dict[str, Any]:
        description = describe_lssvm(self.model.pca, self.model.lssvm)
        if self.model.budget:
            description |= {"mission": self.model.mission, "sources": [source.name for source in SOURCES]}
        return description

    def measure_float32_error(self, rng: np.random.Generator) -> float:
        x = self._sample_inputs(rng, _SAMPLE_COUNT)
        single_m, double_m = (self.model.predict(inputs).astype(float) for inputs in (x, x.astype(float)))
        return float(self.compute_errors(single_m[:, None], double_m[:, None]).max())

    def _sample_inputs(self, rng: np.random.Generator, sample_count: int) -> Rows:
        budget, pca, vectors = self.model.budget, self.model.pca, self.model.lssvm.vectors
        if budget:
            errors = budget.get_source_sigmas() * rng.standard_normal((sample_count, len(SOURCES)))
            return to_float32(np.column_stack([errors, rng.choice([NORTH, EAST], sample_count)]))
        # Without a budget, only the support vectors indicate the inputs' distribution.
        matrix = np.diag(pca.matrix) if pca.matrix.ndim == 1 else pca.matrix
        z = rng.normal(vectors.mean(axis=0), vectors.std(axis=0), (sample_count, len(matrix)))
        return to_float32(pca.mean + np.linalg.lstsq(matrix, z.T)[0].T)
