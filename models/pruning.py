"""LSSVM pruning: drop the least important support vectors, retrain, and repeat."""

from collections.abc import Callable, Iterator
from typing import Literal

import numpy as np

from .lssvm import Floats, Kernel, Lssvm, build_system_matrix

type Criterion = Literal["kuh", "de_kruif", "suykens"]

DROPPED_FRACTION = 0.05

# Each takes the weights α, the diagonal of P = A⁻¹ and γ. The smallest magnitudes are dropped first.
CRITERIA: dict[Criterion, Callable[[Floats, Floats, float], Floats]] = {
    "kuh": lambda alpha, diagonal, gamma: alpha * (1 / gamma - 1 / diagonal),
    "de_kruif": lambda alpha, diagonal, _gamma: alpha / diagonal,
    "suykens": lambda alpha, _diagonal, _gamma: alpha,
}


def iterate_pruned_models(
    kernel: Kernel, gamma: float, x: Floats, y: Floats, min_vector_count: int, criterion: Criterion = "kuh"
) -> Iterator[Lssvm]:
    """Yield the full model, then smaller retrained ones down to exactly `min_vector_count` vectors."""
    gram, kept_indices = kernel(x, x), np.arange(len(x))
    while True:
        inverse = np.linalg.inv(build_system_matrix(gram[np.ix_(kept_indices, kept_indices)], gamma))
        solution = inverse[:, 1:] @ y[kept_indices]
        yield Lssvm(kernel, x[kept_indices], solution[1:], float(solution[0]))
        if len(kept_indices) <= min_vector_count:
            return
        importance = np.abs(CRITERIA[criterion](solution[1:], inverse.diagonal()[1:], gamma))
        drop_count = min(
            max(1, round(DROPPED_FRACTION * len(kept_indices))), len(kept_indices) - min_vector_count
        )
        kept_indices = kept_indices[np.sort(np.argsort(importance, kind="stable")[drop_count:])]


def prune_to(kernel: Kernel, gamma: float, x: Floats, y: Floats, vector_count: int) -> Lssvm:
    *_, smallest = iterate_pruned_models(kernel, gamma, x, y, vector_count)
    return smallest
