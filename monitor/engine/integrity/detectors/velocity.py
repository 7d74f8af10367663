"""The position against the integral of the reported velocity: a slide that is too slow to be a jump.

The residuals go into a leaky integrator, and so does each source of nominal error, which sets the gate.
"""

from typing import Final

from navwatch.models.vector import (
    VectorSum,
    compute_magnitude,
    compute_norm,
    divide_vectors,
    scale_vector,
)

from ...parameters import Parameters
from ..increment import PositionIncrement
from .base import Detector, DetectorState, TestResult

ONSET_RATIO: Final = 0.3
"""A fault is taken to have begun when the test ratio was last below this."""
MIN_CONCLUSIVE_RATIO: Final = 1.5
"""A residual nearer to its threshold is only probable evidence, however long it lasts."""
MAX_LEARNING_RATIO: Final = 0.5
"""The scale error is learned only below this test ratio, so that it does not absorb a slide."""
SCALE_VARIATION_RATIO: Final = 0.5
"""The scale error varies by up to this fraction of its mean."""
MIN_CONFIRMING_DISTANCE_M: Final = 80.0
MAX_CONFIRMING_ERROR: Final = 0.05
CONFIRMED_DISTANCE_M: Final = 1500.0
"""A velocity is either right or in the wrong unit. So one that agrees over the first distance, within that
error, gets the weight of the last."""
MAX_REGULAR_PERIOD_S: Final = 2.5
"""In a longer increment, the vehicle can turn and turn back."""


class VelocityDetector(Detector):
    def __init__(self, parameters: Parameters) -> None:
        super().__init__("velocity", parameters)
        self._residual_m, self._unreported_m, self._velocity_change_mps = (
            VectorSum(),
            VectorSum(),
            VectorSum(),
        )
        self._distance_m = self._manoeuvre_m = self._mean_radius95_m = self._peak_radius95_m = 0.0
        self._onset_s = 0.0
        self._scale_distance_m = 0.0
        self._scale_residual_m = VectorSum()
        """Summed in the frame of the velocity, so that an error of scale or of course accumulates."""

    def test_fix(self, step: PositionIncrement) -> TestResult | None:
        residual_m, unreported_m, jump_m = self._residual_m, self._unreported_m, step.jump_m
        if step.is_gap or (step.is_break and jump_m[0] * residual_m.real + jump_m[1] * residual_m.imag < 0):
            self.restart_track()
        if not (step.has_reported_displacement and step.is_continuous):
            return None
        parameters, duration_s = self.parameters, step.duration_s
        distance_m = compute_magnitude(step.reported_m)
        weight_m = self._scale_distance_m + parameters.speed_scale_prior_m
        along, across = self._scale_residual_m.real / weight_m, self._scale_residual_m.imag / weight_m
        scale_error_size = compute_norm(along, across)
        # The displacement minus (1 + scale error) × `reported_m`, as a complex product.
        reported_north_m, reported_east_m = step.reported_m
        north_m = step.displacement_m[0] - ((1 + along) * reported_north_m - across * reported_east_m)
        east_m = step.displacement_m[1] - ((1 + along) * reported_east_m + across * reported_north_m)
        decay = 1 - duration_s / parameters.velocity_time_constant_s
        residual_m.add_term((north_m, east_m), decay)
        self._velocity_change_mps.add_term(step.velocity_change_mps, decay)
        self._distance_m = decay * self._distance_m + distance_m
        self._mean_radius95_m += (1 - decay) * (step.radius95_m - self._mean_radius95_m)
        self._peak_radius95_m = max(decay * self._peak_radius95_m, step.radius95_m)
        self._manoeuvre_m *= decay
        if distance_m == 0:  # A speed without a course can lead anywhere.
            self._manoeuvre_m += step.speed_mps * duration_s
        if duration_s > MAX_REGULAR_PERIOD_S:
            self._manoeuvre_m += compute_magnitude(step.velocity_change_mps) * duration_s / 2
            self._manoeuvre_m += parameters.hidden_manoeuvre_mps2 * duration_s * duration_s / 4

        is_precise = step.accuracy_from == "receiver"
        lag_s = parameters.precise_velocity_lag_s if is_precise else parameters.velocity_lag_s
        scale_gate = parameters.min_speed_scale_error + SCALE_VARIATION_RATIO * scale_error_size
        scale_gate += parameters.speed_scale_prior_m / weight_m
        gate_m = parameters.min_velocity_gate_m + parameters.velocity_gate_radii * max(
            step.radius95_m, self._mean_radius95_m
        )
        gate_m += (
            lag_s * self._velocity_change_mps.compute_length()
            + scale_gate * self._distance_m
            + self._manoeuvre_m
        )
        result = TestResult(residual_m.compute_length(), parameters.velocity_scale * gate_m)
        unreported_m.add_term((north_m, east_m))
        if result.ratio > 1:
            result.onset_s, result.offset_m = self._onset_s, complex(unreported_m.real, unreported_m.imag)
            unreported_m.set_value(0.0, 0.0)
            if result.ratio > MIN_CONCLUSIVE_RATIO:
                multipath_m = result.threshold + 2 * parameters.multipath_radii * self._peak_radius95_m
                result.benign_offset_m = max(multipath_m, step.multipath_m)
            return result
        if result.ratio < ONSET_RATIO:
            self._onset_s = step.t_s - lag_s
            unreported_m.set_value(residual_m.real, residual_m.imag)
        if (
            result.ratio < MAX_LEARNING_RATIO
            and step.speed_mps > parameters.min_moving_speed_mps
            and distance_m
        ):
            decay = 1 - duration_s / parameters.speed_scale_time_constant_s
            self._scale_distance_m = decay * self._scale_distance_m + distance_m
            along, across = divide_vectors(step.displacement_m, step.reported_m)
            self._scale_residual_m.add_term(scale_vector((along - 1, across), distance_m), decay)
            if self._scale_distance_m > MIN_CONFIRMING_DISTANCE_M and scale_error_size < MAX_CONFIRMING_ERROR:
                self._scale_distance_m = max(self._scale_distance_m, CONFIRMED_DISTANCE_M)
        return result

    def accept_fix(self) -> None:
        if self._residual_m.compute_length() > self.parameters.min_velocity_gate_m:
            self._scale_distance_m, self._scale_residual_m = 0.0, VectorSum()
        self.restart_track()

    def restart_track(self) -> None:
        self._residual_m.set_value(0.0, 0.0)
        self._unreported_m.set_value(0.0, 0.0)

    def export_state(self) -> DetectorState:
        return {
            "north_m": self._residual_m.real,
            "east_m": self._residual_m.imag,
            "change_north_mps": self._velocity_change_mps.real,
            "change_east_mps": self._velocity_change_mps.imag,
            "distance_m": self._distance_m,
            "manoeuvre_m": self._manoeuvre_m,
            "mean_radius95_m": self._mean_radius95_m,
            "peak_radius95_m": self._peak_radius95_m,
            "scale_distance_m": self._scale_distance_m,
            "scale_along_m": self._scale_residual_m.real,
            "scale_across_m": self._scale_residual_m.imag,
        }

    def restore_state(self, state: DetectorState) -> None:
        self._residual_m.set_value(state["north_m"], state["east_m"])
        self._velocity_change_mps.set_value(state["change_north_mps"], state["change_east_mps"])
        self._distance_m, self._manoeuvre_m = abs(state["distance_m"]), abs(state["manoeuvre_m"])
        self._mean_radius95_m, self._peak_radius95_m = (
            abs(state["mean_radius95_m"]),
            abs(state["peak_radius95_m"]),
        )
        self._scale_distance_m = abs(state["scale_distance_m"])
        self._scale_residual_m.set_value(state["scale_along_m"], state["scale_across_m"])
