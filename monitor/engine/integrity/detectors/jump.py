"""A displacement that the reported velocity does not explain, within one increment."""

from math import inf

from navwatch.models.vector import (
    compute_magnitude,
    to_complex,
)

from ...parameters import Parameters
from ..increment import PositionIncrement
from ..track import compute_max_displacement_m
from .base import Detector, TestResult, create_flag_result


class JumpDetector(Detector):
    def __init__(self, parameters: Parameters) -> None:
        super().__init__("jump", parameters)

    def test_fix(self, step: PositionIncrement) -> TestResult | None:
        if step.gate_m == inf or step.is_reacquisition:
            return None
        result = TestResult(compute_magnitude(step.jump_m), step.gate_m)
        if not step.is_break:
            return result
        parameters = self.parameters
        result.offset_m, result.benign_offset_m = to_complex(step.jump_m), step.multipath_m
        # A fix that froze at rest cannot be told from a position hold, until it returns already under way.
        hold_s = min(step.hold_duration_s, parameters.max_hold_duration_s)
        if hold_s > 0 and result.statistic < compute_max_displacement_m(parameters, step.speed_mps, hold_s):
            result.onset_s = step.t_s - step.duration_s - hold_s
            if compute_magnitude(step.velocity_change_mps) > parameters.static_mode_speed_mps:
                result.benign_offset_m = max(step.multipath_m, result.statistic + step.gate_m)
        return result


class PlaceholderDetector(Detector):
    """The position is exactly 0° N, 0° E."""

    def __init__(self, parameters: Parameters) -> None:
        super().__init__("placeholder", parameters)

    def test_fix(self, step: PositionIncrement) -> TestResult | None:
        if not step.is_placeholder:
            return None
        result = create_flag_result(True)
        result.rejects = True
        return result
