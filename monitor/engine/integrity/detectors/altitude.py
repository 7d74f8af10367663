"""A step in altitude. A conclusive step is kept as an offset, and fails the test until it reverses."""

from ...parameters import Parameters
from ..increment import PositionIncrement
from .base import Detector, DetectorState, Strength, TestResult


class AltitudeDetector(Detector):
    def __init__(self, parameters: Parameters) -> None:
        super().__init__("altitude", parameters)
        self._last: PositionIncrement | None = None
        self._climb_mps = self._offset_m = self._offset_gate_m = self._tested_duration_s = 0.0

    def test_fix(self, step: PositionIncrement) -> TestResult | None:
        altitude_m, last, result = step.fix.altitude_m, self._last, None
        # A degraded solution can be two-dimensional, with an altitude that is only assumed.
        if altitude_m is not None and not (step.is_degraded or step.stale_m):
            self._last = step
            if last is not None and last.fix.altitude_m is not None and step.t_s > last.t_s:
                result = self._test_change(last, step, altitude_m - last.fix.altitude_m)
        if self._offset_m:
            result = TestResult(abs(self._offset_m), self._offset_gate_m)
            result.strength = Strength.CONCLUSIVE
        return result

    def accept_fix(self) -> None:
        self._offset_m = 0.0

    def restart_track(self) -> None:
        self._last, self._offset_m = None, 0.0

    def export_state(self) -> DetectorState:
        return {"offset_m": self._offset_m, "gate_m": self._offset_gate_m} if self._offset_m else {}

    def restore_state(self, state: DetectorState) -> None:
        self._offset_m, self._offset_gate_m = state["offset_m"], max(state["gate_m"], 1.0)

    def _test_change(
        self, last: PositionIncrement, step: PositionIncrement, change_m: float
    ) -> TestResult | None:
        parameters, duration_s = self.parameters, step.t_s - last.t_s
        is_same_track = step.fix.receiver == last.fix.receiver and not step.is_break
        is_comparable = is_same_track and duration_s <= parameters.max_step_duration_s
        residual_m = change_m - self._climb_mps * duration_s if is_comparable else change_m
        if abs(self._offset_m + residual_m) < abs(self._offset_m) / parameters.altitude_conclusive_ratio:
            self._offset_m = residual_m = change_m = 0.0
        if not is_comparable:
            self._climb_mps = 0.0
            return None
        gate_m = parameters.min_altitude_gate_m + parameters.manoeuvre_mps2 * duration_s * duration_s
        gate_m += parameters.altitude_gate_radii * (last.radius95_m + step.radius95_m)
        result = TestResult(abs(residual_m), parameters.altitude_scale * gate_m)
        self._tested_duration_s += duration_s
        if result.ratio <= 1:
            self._climb_mps = change_m / duration_s
        elif self._offset_m or (
            result.ratio > parameters.altitude_conclusive_ratio
            and self._tested_duration_s > parameters.cold_start_duration_s
        ):
            self._offset_m += residual_m
            self._offset_gate_m = min(result.threshold, abs(self._offset_m) / 2)
        return result
