"""Least-squares support vector regression (Suykens and Vandewalle).

Samples are rows. A model predicts in the precision of its input, so float32 inference can be validated.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
lazy from scipy.linalg import lu_factor, lu_solve

from .modelfile import Fields

type Floats = NDArray[np.floating[Any]]

QUANTILE_ITERATION_COUNT = 24


def round_to_float32(values: Floats) -> NDArray[np.float64]:
    """`values` rounded to the precision of a model file, with dtype float64."""
    return values.astype(np.float32).astype(np.float64)


def compute_rms(values: Floats) -> float:
    return float(np.sqrt(np.mean(np.square(values, dtype=np.float64))))


@dataclass(frozen=True)
class Kernel:
    """exp(−‖x − z‖² / scale) if `degree` is 0, else (x·z / scale + 1)^degree."""

    scale: float
    degree: int = 0

    def __call__(self, x: Floats, vectors: Floats) -> Floats:
        """The kernel between `x` (one sample, or one per row) and each row of `vectors`."""
        values: Floats
        if self.degree:
            dot_products: Floats = x @ vectors.T
            values = (dot_products / self.scale + 1) ** self.degree
        elif x.ndim == 1:
            offsets = vectors - x
            values = np.exp(np.vecdot(offsets, offsets) / -self.scale)
        else:
            squared_distances: Floats = (
                np.vecdot(x, x)[:, None] + np.vecdot(vectors, vectors) - 2 * x @ vectors.T
            )
            values = np.exp(squared_distances / -self.scale)
        return values


@dataclass(frozen=True, eq=False)
class Lssvm:
    kernel: Kernel
    vectors: Floats
    weights: Floats
    bias: float

    def predict(self, x: Floats) -> Floats:
        vectors, weights = self.vectors.astype(x.dtype, copy=False), self.weights.astype(x.dtype, copy=False)
        prediction: Floats = self.kernel(x, vectors) @ weights + self.bias
        return prediction

    def round_to_float32(self) -> Lssvm:
        """A copy with all parameters rounded to the precision of a model file."""
        kernel = Kernel(float(np.float32(self.kernel.scale)), self.kernel.degree)
        return Lssvm(
            kernel,
            round_to_float32(self.vectors),
            round_to_float32(self.weights),
            float(np.float32(self.bias)),
        )

    def to_fields(self) -> dict[str, Any]:
        return {
            "kernel": "polynomial" if self.kernel.degree else "gaussian",
            "scale": self.kernel.scale,
            "degree": self.kernel.degree,
            "vectors": self.vectors,
            "weights": self.weights,
            "bias": self.bias,
        }

    @classmethod
    def from_fields(cls, fields: Fields, input_count: int) -> Self:
        is_polynomial = fields.get_text("kernel", "gaussian", "polynomial") == "polynomial"
        kernel = Kernel(
            fields.get_number("scale", above=0), fields.get_integer("degree", 1, 8) if is_polynomial else 0
        )
        vectors = fields.get_array("vectors", None, input_count).astype(np.float64)
        return cls(
            kernel,
            vectors,
            fields.get_array("weights", len(vectors)).astype(np.float64),
            fields.get_number("bias"),
        )


def build_system_matrix(gram: Floats, gamma: float) -> NDArray[np.float64]:
    """A = [[0, 1ᵀ], [1, K + I/γ]], for which A [b; α] = [0; y]."""
    matrix = np.ones((len(gram) + 1, len(gram) + 1))
    matrix[0, 0] = 0
    matrix[1:, 1:] = gram + np.eye(len(gram)) / gamma
    return matrix


def fit_lssvm(kernel: Kernel, gamma: float, x: Floats, y: Floats) -> Lssvm:
    """Every sample becomes a support vector."""
    solution = lu_solve(lu_factor(build_system_matrix(kernel(x, x), gamma)), np.concatenate([[0.0], y]))
    return Lssvm(kernel, x, solution[1:], float(solution[0]))


def refit(kernel: Kernel, vectors: Floats, x: Floats, y: Floats, ridge: float) -> Lssvm:
    """Fit the weights of the fixed support `vectors` to all samples by least squares.

    `ridge` penalises large weights, which lose accuracy in single precision: a weight of 1 costs as much as a
    root-mean-square error of `ridge`.
    """
    design = np.column_stack([kernel(x, vectors), np.ones(len(x))])
    penalty = ridge * np.sqrt(len(x)) * np.eye(len(vectors), len(vectors) + 1)
    solution = np.linalg.lstsq(np.vstack([design, penalty]), np.concatenate([y, np.zeros(len(vectors))]))[0]
    return Lssvm(kernel, vectors, solution[:-1], float(solution[-1]))


def fit_quantile(
    design: Floats, y: Floats, weights: Floats, quantile: float, ridge: float, vector_count: int
) -> Floats:
    """The coefficients of `design` that leave the fraction `quantile` of the weighted samples below the fit.

    Uses iteratively reweighted least squares, so that each squared residual r² costs the pinball loss:
    quantile × |r| above the fit and (1 − quantile) × |r| below. `ridge` penalises the first `vector_count`
    coefficients.
    """
    penalty = np.diag(np.where(np.arange(design.shape[1]) < vector_count, ridge, 1e-9) * weights.sum())
    reweighted = weights
    for iteration in range(QUANTILE_ITERATION_COUNT):
        weighted = design.T * reweighted
        solution: Floats = np.linalg.solve(weighted @ design + penalty, weighted @ y)
        residuals = y - design @ solution
        # The first solution is the mean, from which convergence to the quantile is slow.
        if not iteration:
            residuals -= np.quantile(residuals, quantile)
        reweighted = (
            weights * np.where(residuals > 0, quantile, 1 - quantile) / np.maximum(abs(residuals), 0.01)
        )
    return solution


def tune(
    kernels: Iterable[Kernel],
    gammas: Sequence[float],
    x: Floats,
    y: Floats,
    x_validation: Floats,
    y_validation: Floats,
) -> tuple[Kernel, float]:
    """The kernel and γ with the minimum validation error, computed in the precision of `x_validation`."""

    def compute_error(candidate: tuple[Kernel, float]) -> float:
        return compute_rms(fit_lssvm(*candidate, x, y).predict(x_validation) - y_validation)

    return min(((kernel, gamma) for kernel in kernels for gamma in gammas), key=compute_error)
