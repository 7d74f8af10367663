"""Principal component analysis, linear and in kernel form. Samples are rows."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
lazy from scipy.linalg import eigh

from .lssvm import Floats, Kernel, round_to_float32
from .modelfile import Fields


@dataclass(frozen=True, eq=False)
class Projection:
    """z = matrix (x − mean). A one-dimensional `matrix` scales each input."""

    mean: Floats
    matrix: Floats

    def __call__(self, x: Floats) -> Floats:
        centred, matrix = x - self.mean.astype(x.dtype, copy=False), self.matrix.astype(x.dtype, copy=False)
        scores: Floats = centred * matrix if matrix.ndim == 1 else centred @ matrix.T
        return scores

    def round_to_float32(self) -> Projection:
        return Projection(round_to_float32(self.mean), round_to_float32(self.matrix))

    def to_fields(self) -> dict[str, Any]:
        return {"mean": self.mean, "projection": self.matrix}

    @classmethod
    def from_fields(cls, fields: Fields, input_count: int | None = None) -> Self:
        mean = fields.get_array("mean", input_count)
        shape = (len(mean),) if np.ndim(fields.get("projection", 0)) == 1 else (None, len(mean))
        return cls(mean.astype(np.float64), fields.get_array("projection", *shape).astype(np.float64))


def fit_standardisation(x: Floats) -> Projection:
    """The projection to zero mean and unit variance. A constant input maps to 0."""
    std = x.std(axis=0)
    is_variable = std > 1e-9 * np.abs(x).max(axis=0)
    return Projection(x.mean(axis=0), np.divide(1, std, out=np.zeros_like(std), where=is_variable))


def compute_principal_axes(rows: Floats) -> tuple[Floats, Floats]:
    """The principal axes of `rows`, without centring, and the mean square along each."""
    _, singular_values, axes = np.linalg.svd(rows, full_matrices=False)
    # The sign of an SVD axis is platform-dependent.
    signs = np.sign(axes[np.arange(len(axes)), np.abs(axes).argmax(axis=1)])
    return axes * signs[:, None], singular_values**2 / len(rows)


def fit_linear_pca(x: Floats, component_count: int, scale: Floats | float = 1.0) -> Projection:
    """The first components of `x * scale`, with the scale folded into the projection."""
    mean = x.mean(axis=0)
    return Projection(mean, compute_principal_axes((x - mean) * scale)[0][:component_count] * scale)


class KernelPca:
    """Components in a kernel's feature space (Schölkopf, Smola and Müller), largest first."""

    def __init__(self, kernel: Kernel, x: Floats, component_count: int) -> None:
        self._kernel, self._x = kernel, x
        gram = kernel(x, x)
        self._column_means = gram.mean(axis=0)
        centred = self._centre_gram(gram)
        values, vectors = eigh(centred, subset_by_index=(len(x) - component_count, len(x) - 1))
        values = np.maximum(values[::-1], 1e-12 * values[-1])
        self._weights = vectors[:, ::-1] / np.sqrt(values)
        self.cumulative_contribution = np.cumsum(values) / np.trace(centred)
        """The fraction of the variance explained by the first component, the first two, and so on."""

    def __call__(self, x: Floats) -> Floats:
        scores: Floats = self._centre_gram(self._kernel(x, self._x)) @ self._weights
        return scores

    def _centre_gram(self, gram: Floats) -> Floats:
        """K − JK − KJ + JKJ, with the training samples' means on the left."""
        shifted = gram - self._column_means
        centred: Floats = shifted - shifted.mean(axis=1, keepdims=True)
        return centred
