"""Inflation of the INS radius for unobserved motion and for incomplete alignment.

Both are closed forms, so that a board can compute them. They are added to the radius linearly, not in
quadrature, because they come from the same sensor errors.
"""

from math import cos, exp, hypot, pi, radians, sin, sqrt
from typing import Final, NamedTuple

from ..dop import CIRCLE_95_SIGMAS
from ..earth import STANDARD_GRAVITY_MPS2
from . import EARTH_RADIUS_M
from .budget import ARCMIN_RAD, DEG_H_RAD_S, Budget

SCHULER_RAD_S: Final = sqrt(STANDARD_GRAVITY_MPS2 / EARTH_RADIUS_M)
LINE_95_SIGMAS: Final = 1.96

MAX_UNOBSERVED_FORCE_MPS2: Final = STANDARD_GRAVITY_MPS2
"""The maximum unobserved acceleration that is covered: a bank of 45°, or the grip of a car's tyres."""
MAX_UNOBSERVED_TURN_RAD_S: Final = radians(30)
"""The maximum unobserved turn rate that is covered: a car at a street corner."""

REALIGNMENT_TIME_CONSTANT_S: Final = 5.0
"""With a fix, the errors of an outage fall by a factor of e in this time, and to 1% in 23 s.

This is an assumption, for a filter that is given the receiver's velocity once a second.
"""
COLD_START_FACTOR: Final = 10.0
"""The errors at a run's first fix, as a multiple of the aligned ones.

Turn-on biases are often ten times the in-run biases that a unit file gives.
"""


class Misalignment(NamedTuple):
    """One sigma on each axis, beyond the initial errors of the budget."""

    velocity_mps: float = 0.0
    tilt_rad: float = 0.0

    def decay_with_fixes(self, duration_s: float) -> Misalignment:
        decay = exp(-duration_s / REALIGNMENT_TIME_CONSTANT_S)
        return Misalignment(self.velocity_mps * decay, self.tilt_rad * decay)

    def grow_in_outage(self, duration_s: float, added: Misalignment) -> Misalignment:
        from_tilt_mps = self.tilt_rad * STANDARD_GRAVITY_MPS2 * _compute_velocity_response_s(duration_s)
        return Misalignment(
            hypot(self.velocity_mps, from_tilt_mps, added.velocity_mps),
            hypot(self.tilt_rad, added.tilt_rad),
        )

    def compute_radius95_m(self, elapsed_s: float) -> float:
        return CIRCLE_95_SIGMAS * hypot(
            self.velocity_mps * _compute_velocity_response_s(elapsed_s),
            self.tilt_rad * _compute_tilt_response_m(elapsed_s),
        )


def compute_cold_start_misalignment(budget: Budget) -> Misalignment:
    return Misalignment(
        COLD_START_FACTOR * budget.initial_velocity_mps,
        COLD_START_FACTOR * budget.initial_tilt_arcmin * ARCMIN_RAD,
    )


def unseen_radius95_m(
    budget: Budget,
    elapsed_s: float,
    since_s: float,
    unobserved_duration_s: float,
    max_delta_v_mps: float,
    can_turn: bool,
) -> float:
    """The radius added by a manoeuvre that began `since_s` ago and was unobserved for
    `unobserved_duration_s`.

    It changes the velocity by up to `max_delta_v_mps`. The INS measures the resulting deviation from the
    assumed path with its heading, scale and misalignment errors, and the manoeuvre also adds tilt error.
    """
    ramp_s = min(unobserved_duration_s, max_delta_v_mps / MAX_UNOBSERVED_FORCE_MPS2)
    delta_v_mps = MAX_UNOBSERVED_FORCE_MPS2 * ramp_s
    deviation_m = delta_v_mps * (unobserved_duration_s - ramp_s / 2)
    turn_rad = (
        min(pi, MAX_UNOBSERVED_TURN_RAD_S * unobserved_duration_s)
        if can_turn and budget.mount == "strapdown"
        else 0.0
    )
    # The vertical gyro is always under 1 g, so its g-sensitivity acts as a bias.
    drift_deg_h = hypot(budget.gyro_bias_deg_h, budget.gyro_g_sensitivity_deg_h_g)
    error_per_m = hypot(
        budget.initial_heading_arcmin * ARCMIN_RAD,
        drift_deg_h * DEG_H_RAD_S * elapsed_s,
        budget.gyro_scale_ppm * 1e-6 * turn_rad,
        budget.accel_scale_ppm * 1e-6,
        budget.accel_misalignment_arcmin * ARCMIN_RAD,
    )
    tilt_rad = hypot(
        budget.gyro_misalignment_arcmin * ARCMIN_RAD * 2 * sin(turn_rad / 2),
        budget.gyro_g_sensitivity_deg_h_g * DEG_H_RAD_S * delta_v_mps / STANDARD_GRAVITY_MPS2,
    )
    return hypot(
        LINE_95_SIGMAS * error_per_m * deviation_m,
        CIRCLE_95_SIGMAS * tilt_rad * _compute_tilt_response_m(since_s),
    )


def _compute_velocity_response_s(elapsed_s: float) -> float:
    """The maximum position error per m/s of velocity error up to `elapsed_s`. The Schuler cycle bounds it."""
    return sin(min(SCHULER_RAD_S * elapsed_s, pi / 2)) / SCHULER_RAD_S


def _compute_tilt_response_m(elapsed_s: float) -> float:
    """The maximum position error per radian of tilt up to `elapsed_s`."""
    return EARTH_RADIUS_M * (1 - cos(min(SCHULER_RAD_S * elapsed_s, pi)))
