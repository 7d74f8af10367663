"""A budget that matches a datasheet's table of position errors after outages of given lengths.

With it, everything that takes a budget takes such a table too.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, Final

import numpy as np

from ..dop import CIRCLE_95_SIGMAS
from . import Array
from .budget import Budget
from .paths import fly
from .propagation import radius95_m

# Errors that grow as the time to the powers 1, 1.5, 2 and 3.
_TERMS: Final = (
    "initial_velocity_mps",
    "accel_random_walk_mps_sqrt_h",
    "initial_tilt_arcmin",
    "gyro_bias_deg_h",
)
_MIN_END_FRACTION: Final = 0.25
"""The minimum variance fraction of the slowest term in the first row, and of the fastest in the last row.

A table does not constrain shorter or longer outages, and this keeps the radius conservative for both.
"""
_STEP_COUNT: Final = 200
_ITERATION_COUNT: Final = 200


def fit_budget(name: str, durations_s: Sequence[float], sigmas_m: Sequence[float]) -> tuple[Budget, Array]:
    """The budget, and its radius at each row as a multiple of the row's, which is 1 or more.

    The mount is a platform, on which a turn cannot average the errors away.
    """
    zero_budget = Budget(name=name, mount="platform")
    t_s = np.union1d(np.geomspace(durations_s[0] / 20, durations_s[-1], _STEP_COUNT), [0, *durations_s])
    path, rows = fly(t_s, lat_deg=45), np.searchsorted(t_s, durations_s) - 1
    radii_m = np.array(
        [
            radius95_m(_replace_terms(zero_budget, unit_sigmas), path)[rows]
            for unit_sigmas in np.eye(len(_TERMS))
        ]
    )
    fractions = (radii_m / (CIRCLE_95_SIGMAS * np.array(sigmas_m))) ** 2  # A row for each term.
    min_variances = np.array(
        [_MIN_END_FRACTION / fractions[0, 0], 0, 0, _MIN_END_FRACTION / fractions[-1, -1]]
    )
    variances = 1 / fractions.max(axis=1)
    for _ in range(_ITERATION_COUNT):  # The multiplicative update of non-negative least squares.
        variances *= fractions.sum(axis=1) / (fractions @ (variances @ fractions))
        variances = np.maximum(variances, min_variances)
    variances /= (variances @ fractions).min()
    return _replace_terms(zero_budget, np.sqrt(variances)), np.sqrt(variances @ fractions)


def _replace_terms(budget: Budget, sigmas: Array) -> Budget:
    """`sigmas` are rounded, so that every machine gets the same budget and finds the same cached model."""
    terms: dict[str, Any] = {key: float(f"{sigma:.4g}") for key, sigma in zip(_TERMS, sigmas, strict=True)}
    return replace(budget, **terms)
