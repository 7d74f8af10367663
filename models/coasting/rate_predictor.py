"""Evaluates the coast model for one input, without numpy's overhead for each call."""

from math import exp, log
from typing import Final, final

from librt.vecs import vec
from mypy_extensions import i64

MAX_LOG_RATE: Final = 8.0
"""Upper limit of the natural logarithm of a predicted rate in m/s, for any input."""


@final
class RatePredictor:
    """The arguments are the arrays of a `CoastModel`, flattened by rows."""

    def __init__(
        self, means: list[float], axes: list[float], vectors: list[float], weights: list[float], scale: float
    ) -> None:
        self._means, self._axes = vec[float](means), vec[float](axes)
        self._vectors, self._weights = vec[float](vectors), vec[float](weights)
        self._scale = scale

    def __reduce__(self) -> tuple[object, ...]:
        arrays = self._means, self._axes, self._vectors, self._weights
        return RatePredictor, (*map(list, arrays), self._scale)

    def predict_rates_mps(self, feature_values: vec[float]) -> vec[float]:
        """Return error ÷ age at each of `AGES_S`, for one result of `compute_features`."""
        means, vectors, feature_count = self._means, self._vectors, len(feature_values)
        centred = vec[float]([log(feature_values[index]) - means[index] for index in range(feature_count)])
        point = _multiply_matrix(self._axes, centred)
        vector_count = len(vectors) // len(point)
        terms = vec[float]([1.0] * (vector_count + feature_count + 1))  # The last one is the bias.
        offset: i64 = 0
        for index in range(vector_count):
            square = 0.0
            for component in point:
                difference = component - vectors[offset]
                square += difference * difference
                offset += 1
            terms[index] = exp(-square / self._scale)
        for index in range(feature_count):
            terms[vector_count + index] = centred[index]
        return vec[float]([exp(min(value, MAX_LOG_RATE)) for value in _multiply_matrix(self._weights, terms)])


def _multiply_matrix(matrix: vec[float], column: vec[float]) -> vec[float]:
    product = vec[float]([0.0] * (len(matrix) // len(column)))
    offset: i64 = 0
    for index in range(len(product)):
        total = 0.0
        for value in column:
            total += matrix[offset] * value
            offset += 1
        product[index] = total
    return product
