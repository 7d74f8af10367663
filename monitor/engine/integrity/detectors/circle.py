"""A spoofer's circle: the speed steps to a constant value or loses its noise, and the turn is even."""

from math import atan2
from typing import Final

from navwatch.models.earth import RAD_PER_DEG
from navwatch.models.vector import (
    compute_magnitude,
    divide_vectors,
)

from ...parameters import Parameters
from ..increment import PositionIncrement
from .base import Detector, DetectorState, TestResult

SPEED_SAMPLE_COUNT: Final = 5
"""The length of `_speeds_mps`: enough for the change over two samples, which a speed from positions needs,
and over the two before."""
SPEED_STEP_RATIO: Final = 3.0
"""A step is this many times the change before it, since a vehicle gains speed gradually."""
MIN_TURN_RATE_DEG_S: Final = 1.0
TURN_RATE_TOLERANCE: Final = 0.2
SMOOTH_SPEED_TOLERANCE: Final = 0.0004
MAX_SMOOTH_FRACTION: Final = 0.6
MIN_FAST_COUNT: Final = 20
"""Without a step, a circle shows as a speed that loses its noise: its second difference is within the
tolerance, as it was in under this fraction of the earlier samples. A simulator's speed never had noise."""
MIN_EXACT_TURN_RATE_DEG_S: Final = 2.0
EXACT_TURN_TOLERANCE_DEG_S: Final = 0.15
"""The turn must then be exact too, to a course's last digit. A car on cruise control is less even."""
CONTINUATION_SPEED_TOLERANCE: Final = 0.05
"""A detected circle continues at this speed tolerance, which allows for the chord of a long increment."""


class CircleDetector(Detector):
    def __init__(self, parameters: Parameters) -> None:
        super().__init__("circle", parameters)
        self._speeds_mps, self._sample_count = (0.0, 0.0, 0.0, 0.0, 0.0), 0
        self._velocity_mps = 0.0, 0.0
        self._sample_s = self._onset_s = self._turn_rate_deg_s = self._arc_deg = 0.0
        self._fast_count = self._smooth_count = 0
        self._began_with_step = False
        self._circle_speed_mps = 0.0
        """Above 0 while the test fails."""

    def test_fix(self, step: PositionIncrement) -> TestResult | None:
        is_carried = step.is_velocity_reported and step.fix.speed_mps is None
        if self._circle_speed_mps:
            is_measured = step.is_velocity_reported or step.is_continuous
            deviation = abs(step.speed_mps / self._circle_speed_mps - 1)
            if step.is_break or (is_measured and deviation > CONTINUATION_SPEED_TOLERANCE):
                self.accept_fix()
        elif step.t_s - self._sample_s >= self.parameters.min_velocity_interval_s and not (
            step.stale_m or is_carried
        ):
            self._add_sample(step)
        result = TestResult(self._arc_deg, self.parameters.circle_arc_deg)
        result.onset_s = self._onset_s
        return result

    def accept_fix(self) -> None:
        self._circle_speed_mps = self._turn_rate_deg_s = self._arc_deg = 0.0

    def restart_track(self) -> None:
        self.accept_fix()

    def export_state(self) -> DetectorState:
        return (
            {"speed_mps": self._circle_speed_mps, "arc_deg": self._arc_deg} if self._circle_speed_mps else {}
        )

    def restore_state(self, state: DetectorState) -> None:
        self._circle_speed_mps, self._arc_deg = state["speed_mps"], state["arc_deg"]

    def _add_sample(self, step: PositionIncrement) -> None:
        parameters, speed_mps, last_mps = self.parameters, step.speed_mps, self._velocity_mps
        interval_s = step.t_s - self._sample_s
        self._sample_s, self._velocity_mps = step.t_s, step.velocity_mps
        is_steady = (
            abs(speed_mps - compute_magnitude(last_mps)) < parameters.circle_speed_tolerance * speed_mps
        )
        turn_rate_deg_s = 0.0
        if is_steady and speed_mps > parameters.min_circle_speed_mps:
            along, across = divide_vectors(step.velocity_mps, last_mps)
            turn_rate_deg_s = atan2(across, along) / RAD_PER_DEG / interval_s
        has_lost_noise = speed_mps > parameters.min_circle_speed_mps and self._detect_noise_loss(speed_mps)
        deviation_deg_s = abs(turn_rate_deg_s - self._turn_rate_deg_s)
        if self._began_with_step:
            is_even = deviation_deg_s < TURN_RATE_TOLERANCE * abs(self._turn_rate_deg_s)
        else:
            is_even = has_lost_noise and deviation_deg_s < EXACT_TURN_TOLERANCE_DEG_S
        if self._turn_rate_deg_s and is_even:
            self._arc_deg += abs(turn_rate_deg_s) * interval_s
            if self._arc_deg > parameters.circle_arc_deg:
                self._circle_speed_mps = speed_mps
        else:
            self._began_with_step = abs(turn_rate_deg_s) > MIN_TURN_RATE_DEG_S and self._follows_speed_step()
            is_exact = has_lost_noise and abs(turn_rate_deg_s) > MIN_EXACT_TURN_RATE_DEG_S
            self._turn_rate_deg_s = turn_rate_deg_s if self._began_with_step or is_exact else 0.0
            self._arc_deg = abs(self._turn_rate_deg_s) * interval_s
            self._onset_s = step.t_s - SPEED_SAMPLE_COUNT * interval_s
        _, second_mps, third_mps, fourth_mps, newest_mps = self._speeds_mps
        self._speeds_mps = second_mps, third_mps, fourth_mps, newest_mps, speed_mps
        self._sample_count += 1

    def _detect_noise_loss(self, speed_mps: float) -> bool:
        """Whether this speed has no noise, on a feed whose speed has had noise."""
        if self._sample_count < SPEED_SAMPLE_COUNT:
            return False
        second_difference_mps = speed_mps - 2 * self._speeds_mps[4] + self._speeds_mps[3]
        is_smooth = abs(second_difference_mps) < SMOOTH_SPEED_TOLERANCE * speed_mps
        self._fast_count += 1
        self._smooth_count += is_smooth
        return is_smooth and self._smooth_count < MAX_SMOOTH_FRACTION * (self._fast_count - MIN_FAST_COUNT)

    def _follows_speed_step(self) -> bool:
        if self._sample_count < SPEED_SAMPLE_COUNT:
            return False
        oldest_mps, _, middle_mps, _, newest_mps = self._speeds_mps
        min_step_mps = SPEED_STEP_RATIO * abs(middle_mps - oldest_mps)
        return abs(newest_mps - middle_mps) > max(self.parameters.min_circle_speed_step_mps, min_step_mps)
