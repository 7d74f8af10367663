"""A fix that ends a gap, or leaves a doubted track, against the reference track."""

from ...parameters import Parameters
from ..increment import PositionIncrement
from ..reference_track import ReferenceTrack
from ..signals.monitor import SignalMonitor
from .base import Detector, TestResult


class ReacquisitionDetector(Detector):
    def __init__(self, parameters: Parameters, reference: ReferenceTrack, signals: SignalMonitor) -> None:
        super().__init__("reacquisition", parameters)
        self._reference, self._signals = reference, signals

    def test_fix(self, step: PositionIncrement) -> TestResult | None:
        coast = self._reference.measure_offset(step) if step.is_reacquisition else None
        if coast is None:
            return None
        parameters = self.parameters
        # An inertial unit's budget can be optimistic, and only returning fixes correct it. So its position
        # is evidence against a fix only after jamming, which is how a spoofer begins.
        follows_jamming = self._signals.jamming_end_s > step.t_s - step.duration_s
        ins = self._reference.measure_ins_offset(step) if follows_jamming else None
        is_conclusive = is_unreachable_jump = step.is_break and not coast.is_reachable
        reference = coast
        if ins is not None and not ins.is_within_gate:
            reference = ins
            is_conclusive |= ins.distance_m > parameters.ins_conclusive_radii * ins.bound_m + step.noise_m
        gate_m = parameters.reacquisition_scale * reference.gate_m
        if is_unreachable_jump:  # This fails the test even inside the gate.
            gate_m = min(gate_m, reference.distance_m / 2)
        result = TestResult(reference.distance_m, max(gate_m, step.radius95_m))
        result.offset_m = reference.offset_m
        result.benign_offset_m = step.noise_m + (0.0 if is_conclusive else 2 * reference.distance_m)
        return result
