"""A constant position, as repeaters and plotters send after they lose their receiver."""

from math import inf
from typing import Final

from navwatch.models.vector import (
    compute_magnitude,
)

from ...parameters import Parameters
from ..increment import PositionIncrement
from .base import Detector, DetectorState, TestResult

MAX_REST_SPEED_MPS: Final = 0.15
"""Above the noise of a speed at rest under an open sky."""
MIN_NOISY_REST_S: Final = 30.0
"""Receivers in the logs that hold their solution do so within this time at rest, or briefly at first."""


class FrozenDetector(Detector):
    """The position is constant although its own velocity says that the vehicle moves."""

    def __init__(self, parameters: Parameters) -> None:
        super().__init__("frozen", parameters)

    def test_fix(self, step: PositionIncrement) -> TestResult | None:
        parameters, status = self.parameters, step.fix.status
        if status is not None and status.no_solution:  # The receiver does not claim to have measured it.
            return None
        is_repeater_delay = step.duration_s < parameters.max_repeat_duration_s
        result = TestResult(0.0 if is_repeater_delay else step.stale_m, parameters.frozen_distance_m)
        result.rejects = not step.is_sudden_stop
        result.is_reversal = step.stale_m == 0  # The end of a freeze is tested as the end of an outage is.
        return result


class RepeatedSolutionDetector(Detector):
    """The position, altitude and speed all lose their noise. This shows a freeze that begins at rest."""

    def __init__(self, parameters: Parameters) -> None:
        super().__init__("repeated_solution", parameters)
        self._lat_deg = self._lon_deg = self._speed_mps = self._altitude_m = inf
        """The last solution. A value that it lacks is infinite."""
        self._t_s = self._repeated_s = self._noisy_rest_s = 0.0
        self._resolution_m = inf
        """The smallest displacement so far, which limits the feed's resolution from above."""
        self._holds_at_rest = False

    def test_fix(self, step: PositionIncrement) -> TestResult | None:
        fix, parameters = step.fix, self.parameters
        if step.is_placeholder or (fix.status is not None and fix.status.no_solution):
            return None
        period_s = min(abs(step.t_s - self._t_s), parameters.max_repeat_duration_s)
        # A multiplexer can leave a field out of some epochs, which is no change.
        speed_mps = self._speed_mps if fix.speed_mps is None else fix.speed_mps
        altitude_m = self._altitude_m if fix.altitude_m is None else fix.altitude_m
        is_same_position = step.lat_deg == self._lat_deg and step.lon_deg == self._lon_deg
        if is_same_position and speed_mps == self._speed_mps and altitude_m == self._altitude_m:
            self._repeated_s += period_s
        else:
            self._add_new_solution(step, period_s)
        self._t_s, self._lat_deg, self._lon_deg = step.t_s, step.lat_deg, step.lon_deg
        self._speed_mps, self._altitude_m = speed_mps, altitude_m
        result = TestResult(self._repeated_s, self._compute_max_repeated_s())
        result.onset_s, result.is_reversal = step.t_s - self._repeated_s, self._repeated_s == 0
        return result

    def accept_fix(self) -> None:
        self._holds_at_rest, self._resolution_m, self._repeated_s = True, inf, 0.0

    def export_state(self) -> DetectorState:
        state = {
            "lat_deg": self._lat_deg,
            "lon_deg": self._lon_deg,
            "speed_mps": self._speed_mps,
            "altitude_m": self._altitude_m,
            "repeated_s": self._repeated_s,
            "noisy_rest_s": self._noisy_rest_s,
            "resolution_m": self._resolution_m,
            "holds_at_rest": float(self._holds_at_rest),
        }
        return {name: value for name, value in state.items() if value < inf}

    def restore_state(self, state: DetectorState) -> None:
        self._lat_deg, self._lon_deg = state.get("lat_deg", inf), state.get("lon_deg", inf)
        self._speed_mps, self._altitude_m = state.get("speed_mps", inf), state.get("altitude_m", inf)
        self._repeated_s, self._noisy_rest_s = state["repeated_s"], state["noisy_rest_s"]
        self._resolution_m, self._holds_at_rest = state.get("resolution_m", inf), bool(state["holds_at_rest"])

    def _add_new_solution(self, step: PositionIncrement, period_s: float) -> None:
        is_hold = self._repeated_s > self.parameters.max_repeat_duration_s
        self._holds_at_rest |= is_hold and step.is_continuous
        self._repeated_s = 0.0
        if step.has_velocity and step.speed_mps < MAX_REST_SPEED_MPS:
            self._noisy_rest_s += period_s
        if 0 < (distance_m := compute_magnitude(step.displacement_m)) < self._resolution_m:
            self._resolution_m = distance_m

    def _compute_max_repeated_s(self) -> float:
        parameters = self.parameters
        if self._noisy_rest_s >= MIN_NOISY_REST_S and not self._holds_at_rest:
            return parameters.stored_fix_duration_s
        if not 0 < self._speed_mps < inf:  # A receiver that holds its position reports no speed.
            return inf
        hidden_m = 2 * self._resolution_m
        if self._speed_mps > MAX_REST_SPEED_MPS:  # A lower one can be a simulator's constant at rest.
            hidden_m = min(hidden_m, parameters.frozen_distance_m)
        return max(parameters.stored_fix_duration_s, hidden_m / self._speed_mps)
