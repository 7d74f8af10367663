"""The limits of the vehicle: its acceleration, its speed and, for a vessel, its height."""

from math import inf
from typing import Final

from navwatch.models.vector import VectorSum

from ...parameters import Parameters
from ..increment import PositionIncrement
from .base import Detector, DetectorState, Strength, TestResult

VELOCITY_NOISE_PER_RADIUS_HZ: Final = 0.3
"""Velocity noise grows with the fix's radius: 30 m/s at a radius of 100 m in the attenuated log."""
ONSET_SPEED_RATIO: Final = 0.25
"""An excessive speed is taken to have begun when the test ratio was last below this."""


class AccelerationDetector(Detector):
    def __init__(self, parameters: Parameters) -> None:
        super().__init__("acceleration", parameters)
        self._checkpoint: PositionIncrement | None = None
        self._result: TestResult | None = None
        self._change_mps = VectorSum()
        self._max_acceleration_mps2 = 0.0

    def test_fix(self, step: PositionIncrement) -> TestResult | None:
        checkpoint, parameters = self._checkpoint, self.parameters
        if step.stale_m or step.is_placeholder:
            return None
        is_measured = step.is_continuous and (step.is_velocity_reported or not step.follows_jump)
        if checkpoint is None or not (is_measured and checkpoint.has_velocity):
            self._checkpoint, self._result = step, None
            self._change_mps.set_value(0.0, 0.0)
            return None
        self._change_mps.add_term(step.velocity_change_mps)
        interval_s = step.t_s - checkpoint.t_s
        if interval_s < self.parameters.min_velocity_interval_s:
            return self._result
        change_mps = self._change_mps.compute_length()
        acceleration_mps2 = max(
            parameters.vehicle.max_acceleration_mps2,
            parameters.acceleration_margin_ratio * self._max_acceleration_mps2,
        )
        noise_mps = VELOCITY_NOISE_PER_RADIUS_HZ * max(step.radius95_m, checkpoint.radius95_m)
        if not (step.is_velocity_reported and checkpoint.is_velocity_reported):
            noise_mps = max(noise_mps, min(step.radius95_m, step.noise_m) / step.duration_s)
        gate_mps = max(parameters.velocity_noise_mps, noise_mps) + acceleration_mps2 * interval_s
        altitude_m, checkpoint_altitude_m = step.fix.altitude_m, checkpoint.fix.altitude_m
        if altitude_m is not None and checkpoint_altitude_m is not None:
            # A pull-out from a dive turns vertical speed into horizontal speed.
            gate_mps += abs(altitude_m - checkpoint_altitude_m) / interval_s
        self._result = result = TestResult(change_mps, parameters.acceleration_scale * gate_mps)
        if result.ratio > 1:
            result.onset_s = checkpoint.t_s
        else:
            self._checkpoint = step
            self._change_mps.set_value(0.0, 0.0)
            if not step.is_degraded and interval_s < 2 * max(
                step.duration_s, self.parameters.min_velocity_interval_s
            ):
                self._max_acceleration_mps2 = max(self._max_acceleration_mps2, change_mps / interval_s)
        return result

    def accept_fix(self) -> None:
        self._checkpoint = None


class SpeedDetector(Detector):
    def __init__(self, parameters: Parameters) -> None:
        super().__init__("speed", parameters)
        self._max_speed_mps = parameters.vehicle.max_speed_mps
        self._onset_s = inf

    def test_fix(self, step: PositionIncrement) -> TestResult | None:
        if not step.has_velocity or step.is_degraded:
            return None
        result = TestResult(step.speed_mps, self._max_speed_mps)
        if result.ratio < ONSET_SPEED_RATIO:
            self._onset_s = step.t_s
        result.onset_s = self._onset_s
        if step.is_continuous and step.speed_mps > 2 * self.parameters.vehicle.max_transport_speed_mps:
            result.strength = Strength.CONCLUSIVE
        return result

    def accept_fix(self) -> None:
        """The vehicle is being carried, so the limit is that of its transport."""
        self._max_speed_mps = self.parameters.vehicle.max_transport_speed_mps


class HeightDetector(Detector):
    """A vessel's altitude against its own mean, since a lake can be at any height."""

    def __init__(self, parameters: Parameters) -> None:
        super().__init__("height", parameters)
        self._mean_m = self._duration_s = 0.0

    def test_fix(self, step: PositionIncrement) -> TestResult | None:
        altitude_m, parameters = step.fix.altitude_m, self.parameters
        if altitude_m is None or step.is_degraded or step.duration_s <= 0:
            return None
        if step.duration_s > parameters.min_transport_gap_s:
            self._duration_s = 0.0
        gate_m = parameters.vehicle.max_height_change_m + parameters.altitude_gate_radii * step.radius95_m
        result = TestResult(abs(altitude_m - self._mean_m), gate_m)
        is_settled = self._duration_s >= parameters.cold_start_duration_s
        period_s = min(step.duration_s, parameters.max_step_duration_s)
        self._duration_s += period_s
        time_constant_s = parameters.height_time_constant_s if is_settled else parameters.max_step_duration_s
        self._mean_m += (altitude_m - self._mean_m) * period_s / min(self._duration_s, time_constant_s)
        return result if is_settled else None

    def accept_fix(self) -> None:
        self._duration_s = 0.0

    def restart_track(self) -> None:
        self.accept_fix()

    def export_state(self) -> DetectorState:
        return {"mean_m": self._mean_m, "duration_s": self._duration_s}

    def restore_state(self, state: DetectorState) -> None:
        self._mean_m, self._duration_s = state["mean_m"], abs(state["duration_s"])
