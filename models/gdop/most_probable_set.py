"""The most probable set of used satellites, and the uncertainty of its GDOP.

From that set's inverse alone, the Sherman–Morrison formula gives the change in log GDOP if any one satellite
is dropped or added. Weighted by their probabilities, those changes are the MPFNN's inputs.
"""

from math import log, sqrt
from typing import Final

from ..dop import (
    Dops,
    Moments,
    compute_dops_from_moments,
    compute_moments,
    compute_scatter_cofactors,
    compute_unit_vector,
)

MAX_GDOP: Final = 20.0
"""Receivers seldom output a fix with a higher GDOP."""
INPUTS: Final = ("expected_rise", "expected_fall", "rise_spread", "fall_spread", "crowding")

_MAX_LOG_GDOP_CHANGE: Final = 1.0  # reached when removing a satellite makes the set singular
_SMALL_SPREAD: Final = 0.02
_EPSILON: Final = 1e-4
_CROWDING_THRESHOLD: Final = (
    0.6  # with fewer changes expected than about ln 2, the median is no change at all
)


class MostProbableSet:
    def __init__(self, dops: Dops, inputs: list[float]) -> None:
        self.dops = dops
        self.inputs = inputs
        """The MPFNN's `INPUTS`, each from 0 to 1. All are 0 if every probability is 0 or 1."""


def find_most_probable_set(
    directions_deg: list[tuple[float, float]], probabilities: list[float]
) -> MostProbableSet | None:
    """The satellites with a probability ≥ 0.5, plus the next most probable until GDOP ≤ `MAX_GDOP`."""
    selected = [probability >= 0.5 for probability in probabilities]
    while True:
        moments = compute_moments(
            [direction for index, direction in enumerate(directions_deg) if selected[index]]
        )
        dops = compute_dops_from_moments(moments)
        if dops is not None and dops[0] <= MAX_GDOP:
            return MostProbableSet(
                dops, _compute_network_inputs(directions_deg, probabilities, selected, moments, dops[0])
            )
        if all(selected):
            return None
        selected[
            max(
                (index for index, is_selected in enumerate(selected) if not is_selected),
                key=probabilities.__getitem__,
            )
        ] = True


def _compute_network_inputs(
    directions_deg: list[tuple[float, float]],
    probabilities: list[float],
    selected: list[bool],
    moments: Moments,
    gdop: float,
) -> list[float]:
    determinant, mean_e, mean_n, mean_u, c_ee, c_nn, c_uu, c_en, c_eu, c_nu = compute_scatter_cofactors(
        moments
    )
    inverse_count, trace = 1.0 / moments[0], gdop * gdop
    rise = fall = rise_squares = fall_squares = 0.0
    for index, probability in enumerate(probabilities):
        east, north, up = compute_unit_vector(directions_deg[index])
        east, north, up = east - mean_e, north - mean_n, up - mean_u
        # Q·h, for this satellite's row h of H.
        q_e = (c_ee * east + c_en * north + c_eu * up) / determinant
        q_n = (c_en * east + c_nn * north + c_nu * up) / determinant
        q_u = (c_eu * east + c_nu * north + c_uu * up) / determinant
        q_clock = inverse_count - mean_e * q_e - mean_n * q_n - mean_u * q_u
        leverage = inverse_count + east * q_e + north * q_n + up * q_u
        trace_fraction = (q_e * q_e + q_n * q_n + q_u * q_u + q_clock * q_clock) / trace
        if selected[index]:
            change = min(
                0.5 * log(1.0 + trace_fraction / max(1.0 - leverage, _EPSILON)), _MAX_LOG_GDOP_CHANGE
            )
            expected = (1.0 - probability if probability > 0.5 else 0.5) * change
            rise += expected
            rise_squares += expected * change
        else:
            change = min(
                -0.5 * log(max(1.0 - trace_fraction / (1.0 + leverage), _EPSILON)), _MAX_LOG_GDOP_CHANGE
            )
            expected = probability * change
            fall += expected
            fall_squares += expected * change
    change_count = (rise + fall) ** 2 / (rise_squares + fall_squares + _EPSILON * _EPSILON)
    inputs = (
        rise,
        fall,
        _compute_spread(rise_squares),
        _compute_spread(fall_squares),
        max(change_count - _CROWDING_THRESHOLD, 0.0),
    )
    return [min(value, 1.0) for value in inputs]


def _compute_spread(sum_of_squares: float) -> float:
    """√`sum_of_squares`, reduced when small: that mostly reflects changes too rare for a 90% interval."""
    return sum_of_squares / (sqrt(sum_of_squares) + _SMALL_SPREAD)
