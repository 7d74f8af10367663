"""The interface that each kind of onboard model implements on the host.

Inputs and outputs are flat rows of float32, which the kind's `nw_driver` passes to its public C functions.
One row starts a run, and each later row is a step with a few outputs. NaN means unknown.
"""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from math import nan
from typing import Any, ClassVar, NamedTuple

import numpy as np
from numpy.typing import NDArray

from navwatch.models.errors import ModelError
from navwatch.models.lssvm import Lssvm
from navwatch.models.modelfile import Fields
from navwatch.models.pca import Projection

Rows = NDArray[np.float32]
Array = NDArray[np.float64]

TOLERANCE = 1e-3
"""The maximum relative error between a board's output and the host's."""

# As in the runtime.
MAX_WIDTH = 64
HORIZON_S = 3600.0

_PERTURBATIONS = (-3e-6, 3e-6)
"""Relative changes to a trial's inputs, of the size of the accumulated float32 rounding error."""


class Trial(NamedTuple):
    """One run, in float32."""

    start: Rows
    """One row, which may be empty."""
    steps: Rows
    """(steps, width)."""
    limit_m: float = 100.0
    """The radius limit of the countdown."""


class Run(ABC):
    """The kind's C state and calls, in double precision."""

    @abstractmethod
    def process_step(self, row: Sequence[float]) -> Sequence[float]:
        """Return the outputs for `row`, with NaN wherever the board gives none."""

    def compute_seconds_to_limit(self, limit_m: float) -> float:
        return nan


class Reference(ABC):
    kind: ClassVar[str]
    output_names: ClassVar[tuple[str, ...]]
    """The names of a step's outputs. A radius comes first."""
    has_countdown: ClassVar[bool] = False
    floors: Sequence[float]
    """For each output, then for the countdown: the minimum denominator of the relative error."""

    @abstractmethod
    def __init__(self, fields: Fields) -> None:
        """Raises `ModelError` for any file that the runtime would reject."""

    @abstractmethod
    def start_run(self, row: Sequence[float]) -> Run: ...

    def start_trial(self, trial: Trial) -> Run:
        return self.start_run(trial.start.tolist())

    @abstractmethod
    def generate_trial(self, rng: np.random.Generator) -> Trial:
        """Return a random trial for `verify`. Together, the trials should cover every branch."""

    @abstractmethod
    def generate_test_trial(self, rng: np.random.Generator) -> Trial:
        """Return a trial to store as the file's test vectors, at four bytes for each input and output."""

    @abstractmethod
    def generate_worst_case_trial(self, rng: np.random.Generator) -> Trial:
        """Return a trial at 1 Hz whose last 12 steps include those with the highest instruction count."""

    @abstractmethod
    def describe_model(self) -> dict[str, Any]:
        """Return the model's size for `inspect`, with the key `support_vectors` or `neurons`."""

    def measure_float32_error(self, rng: np.random.Generator) -> float:
        """Return the maximum relative error from float32, for a kind that is sensitive to precision."""
        return 0.0

    def compute_outputs(self, trial: Trial, countdown_stride: int = 1) -> Array:
        """Return a row for each step: its outputs, then any countdown.

        The countdown is computed every `countdown_stride` steps, and is NaN at the others.
        """
        run, rows = self.start_trial(trial), []
        for step_number, step in enumerate(trial.steps.tolist(), 1):
            row = list(run.process_step(step))
            if self.has_countdown:
                row.append(
                    nan if step_number % countdown_stride else run.compute_seconds_to_limit(trial.limit_m)
                )
            rows.append(row)
        return np.array(rows, float)

    def compute_errors(self, actual: Array, expected: Array) -> Array:
        """Return each step's maximum relative error. An output that is NaN on one side only counts as 1."""
        with np.errstate(invalid="ignore", over="ignore"):
            floors = np.maximum(self.floors, 1e-30)
            magnitudes = np.abs(expected)
            scales = np.maximum(magnitudes, floors)
            differences = actual - expected
            errors = np.abs(differences) / scales
        errors[np.isnan(actual) & np.isnan(expected)] = 0.0
        max_errors: Array = np.nan_to_num(errors, nan=1.0, posinf=1.0).max(axis=1)
        return max_errors

    def find_threshold_steps(self, trial: Trial, countdown_stride: int = 1) -> NDArray[np.bool_]:
        """Return a mask of the steps so close to a threshold that rounding determines their outputs."""
        expected, is_near_threshold = (
            self.compute_outputs(trial, countdown_stride),
            np.zeros(len(trial.steps), bool),
        )
        steps = trial.steps.astype(float)
        is_fractional = steps != steps.round()  # integers may be flags or ids
        for perturbation in _PERTURBATIONS:
            perturbed = Trial(
                trial.start, steps * (1 + perturbation * is_fractional), trial.limit_m * (1 + perturbation)
            )
            is_near_threshold |= (
                self.compute_errors(self.compute_outputs(perturbed, countdown_stride), expected)
                > TOLERANCE / 2
            )
        return is_near_threshold


def to_float32(values: Any) -> Rows:
    return np.asarray(values, np.float32)


def sample_log_uniform(rng: np.random.Generator, low: float, high: float) -> float:
    return float(low * (high / low) ** rng.random())


def check_pca_width(pca: Projection, max_width: int = MAX_WIDTH) -> None:
    if max(pca.matrix.shape) > max_width:
        raise ModelError(
            f"The model's PCA has width {max(pca.matrix.shape)}, but a board supports at most "
            f"{max_width} inputs and components. Train a model with fewer."
        )


def describe_lssvm(pca: Projection, lssvm: Lssvm) -> dict[str, Any]:
    return {
        "kernel": "polynomial" if lssvm.kernel.degree else "gaussian",
        "support_vectors": len(lssvm.vectors),
        "components": len(pca.matrix),
        "inputs": len(pca.mean),
    }


def measure_float32_log_error(lssvm: Lssvm, rng: np.random.Generator) -> float:
    """Return the float32 error of an LSSVM that outputs a logarithm, sampled among its support vectors."""
    z = rng.dirichlet(np.full(len(lssvm.vectors), 0.05), 500) @ lssvm.vectors
    return float(abs(lssvm.predict(z.astype(np.float32)) - lssvm.predict(z)).max())
