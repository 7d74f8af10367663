"""The reported velocity against the integral of the accelerometers: the step with which a drag begins.

The integral drifts by metres a second within seconds, so only a step is measurable. The test then fails until
the fixes undo both the step and the offset that it has caused, or the vehicle is at rest.
"""

from collections import deque
from math import hypot, sqrt
from typing import Final

from navwatch.models.vector import (
    compute_magnitude,
    to_complex,
)

from ....epoch import InertialVelocity
from ...parameters import Parameters
from ..increment import PositionIncrement
from ..offset_track import MAX_REMAINING_FRACTION
from .base import Detector, DetectorState, TestResult

SPANS_S: Final = [0.01, 0.5, 1.1]
"""A step is tested over at least these durations: between two fixes, and as a receiver's filter smears it."""
FLANK_S: Final = 0.5
"""The residual's trend is measured over at least this duration, before and after a span."""
MAX_FIX_INTERVAL_S: Final = 1.5
HISTORY_S: Final = 5.0
MIN_CONFIRMED_FRACTION: Final = 0.5
"""This fraction of a step must last through both flanks. It must also show in the reported velocity alone,
or else the accelerometers are at fault."""
MIN_GAIN_ERROR_SAMPLE_COUNT: Final = 20
"""The gain error is a mean of at least this many samples, so that one snap roll cannot set it."""


class VelocitySample:
    def __init__(self, step: PositionIncrement, inertial: InertialVelocity) -> None:
        self.t_s, self.radius95_m = step.t_s, step.radius95_m
        self.reported_mps, self.inertial = to_complex(step.velocity_mps), inertial


class Span:
    """The interval from `start` to `end` that can hold a step, between its two flanks."""

    def __init__(
        self, before: VelocitySample, start: VelocitySample, end: VelocitySample, after: VelocitySample
    ) -> None:
        self.before, self.start, self.end, self.after = before, start, end, after
        self.before_ratio = (end.t_s - start.t_s) / (start.t_s - before.t_s)
        self.after_ratio = (end.t_s - start.t_s) / (after.t_s - end.t_s)
        """These scale a change over a flank to the span's duration."""

    def measure_reported_step_mps(self, direction: complex) -> float:
        """How far the reported velocity leaves the trends of both flanks, along `direction`."""
        change_mps = self.end.reported_mps - self.start.reported_mps
        before_mps = self.before_ratio * (self.start.reported_mps - self.before.reported_mps)
        after_mps = self.after_ratio * (self.after.reported_mps - self.end.reported_mps)
        trend_mps = max(_project(before_mps, direction), _project(after_mps, direction))
        return max(_project(change_mps, direction) - trend_mps, 0.0)


class Drag:
    """The sum of the steps that the accelerometers did not measure, and the resulting offset of the fixes."""

    def __init__(self, velocity_mps: complex, offset_m: complex, gate_mps: float) -> None:
        self.velocity_mps, self.offset_m, self.gate_mps = velocity_mps, offset_m, gate_mps
        self.peak_mps = abs(velocity_mps)

    def add_step(self, step_mps: complex, age_s: float) -> None:
        if abs(self.velocity_mps + step_mps) <= max(self.gate_mps, MAX_REMAINING_FRACTION * self.peak_mps):
            step_mps = -self.velocity_mps
        self.velocity_mps += step_mps
        self.offset_m += step_mps * age_s
        self.peak_mps = max(self.peak_mps, abs(self.velocity_mps))

    def add_increment(self, step: PositionIncrement) -> None:
        self.offset_m += self.velocity_mps * step.duration_s + (
            0j if step.is_gap else to_complex(step.jump_m)
        )

    def is_undone_by(self, step: PositionIncrement) -> bool:
        """Whether the fix has jumped back, or on to a track that has another velocity."""
        size_m = abs(self.offset_m)
        is_opposed = (
            size_m + _project(to_complex(step.jump_m), self.offset_m) < MAX_REMAINING_FRACTION * size_m
        )
        return step.is_break and (is_opposed or compute_magnitude(step.velocity_change_mps) > self.gate_mps)


class AccelerometerDetector(Detector):
    def __init__(self, parameters: Parameters) -> None:
        super().__init__("inertial", parameters)
        self._samples: deque[VelocitySample] = deque()
        self._mean_squares_m2_s2 = [0.0] * len(SPANS_S)
        self._agreement_duration_s = 0.0
        self._gain_error = 0j
        """The mean ratio of the residual to the measured change: an error of the heading or the scale."""
        self._drag: Drag | None = None

    def test_fix(self, step: PositionIncrement) -> TestResult | None:
        inertial, drag = step.fix.inertial, self._drag
        if inertial is None and drag is None:
            return None
        if step.is_break:  # The jump test compares the two tracks.
            self._samples.clear()
        if drag is not None and not step.stale_m:
            is_undone = drag.is_undone_by(step)
            drag.add_increment(step)
            has_no_offset = not drag.velocity_mps and abs(drag.offset_m) < step.multipath_m
            if is_undone or has_no_offset or self._is_at_rest(step):
                self._drag, passed = None, TestResult(0.0, drag.gate_mps)
                passed.is_reversal = is_undone
                return passed
        result: TestResult | None = None
        if inertial is not None and step.is_velocity_reported and not (step.is_degraded or step.stale_m):
            self._add_sample(VelocitySample(step, inertial))
            result = self._test_spans()
        return result if drag is None else TestResult(drag.peak_mps, drag.gate_mps)

    def accept_fix(self) -> None:
        self._drag = None
        self._samples.clear()

    def restart_track(self) -> None:
        self.accept_fix()

    def export_state(self) -> DetectorState:
        drag = self._drag
        if drag is None:
            return {}
        return {
            "north_mps": drag.velocity_mps.real,
            "east_mps": drag.velocity_mps.imag,
            "north_m": drag.offset_m.real,
            "east_m": drag.offset_m.imag,
            "gate_mps": drag.gate_mps,
            "peak_mps": drag.peak_mps,
        }

    def restore_state(self, state: DetectorState) -> None:
        self._drag = Drag(
            complex(state["north_mps"], state["east_mps"]),
            complex(state["north_m"], state["east_m"]),
            max(state["gate_mps"], self.parameters.flight.min_velocity_gate_mps),
        )
        self._drag.peak_mps = abs(state["peak_mps"])

    def _is_at_rest(self, step: PositionIncrement) -> bool:
        """Whether the accelerometers and the fix both show no motion, so that the velocity has no offset."""
        inertial = step.fix.inertial
        is_slow = step.is_velocity_reported and step.speed_mps < self.parameters.min_moving_speed_mps
        return is_slow and inertial is not None and inertial.is_at_rest

    def _add_sample(self, sample: VelocitySample) -> None:
        samples = self._samples
        if samples and not 0 < sample.t_s - samples[-1].t_s <= MAX_FIX_INTERVAL_S:
            samples.clear()
        samples.append(sample)
        while sample.t_s - samples[0].t_s > HISTORY_S:
            samples.popleft()

    def _find_earlier(self, sample: VelocitySample | None, min_age_s: float) -> VelocitySample | None:
        if sample is not None:
            for earlier in reversed(self._samples):
                if sample.t_s - earlier.t_s >= min_age_s:
                    return earlier
        return None

    def _test_spans(self) -> TestResult | None:
        """Return the result of the span that is nearest to failing. A failure adds to the drag."""
        flight, after = self.parameters.flight, self._samples[-1]
        end = self._find_earlier(after, FLANK_S)
        if end is None:
            return None
        period_s = after.t_s - self._samples[-2].t_s
        self._agreement_duration_s += period_s
        weight = period_s / min(self._agreement_duration_s, flight.noise_time_constant_s)
        worst: TestResult | None = None
        for index, span_s in enumerate(SPANS_S):
            start = self._find_earlier(end, span_s)
            before = self._find_earlier(start, FLANK_S)
            if start is None or before is None:
                break
            span, step_mps = Span(before, start, end, after), self._compute_residual_mps(start, end)
            gate_mps = max(
                self._compute_gate_mps(span),
                flight.velocity_gate_rms * sqrt(self._mean_squares_m2_s2[index]),
            )
            lasting_mps = max(_project(self._compute_residual_mps(before, after), step_mps), 0.0)
            confirmed_mps = min(lasting_mps, span.measure_reported_step_mps(step_mps))
            result = TestResult(min(abs(step_mps), confirmed_mps / MIN_CONFIRMED_FRACTION), gate_mps)
            if self._agreement_duration_s >= flight.min_agreement_duration_s:
                if result.ratio > 1:
                    self._add_step(step_mps, gate_mps, span)
                    result.onset_s = start.t_s
                    return result
                if worst is None or result.ratio > worst.ratio:
                    worst = result
            noise_m2_s2 = min(abs(step_mps), gate_mps) ** 2
            self._mean_squares_m2_s2[index] += weight * (noise_m2_s2 - self._mean_squares_m2_s2[index])
        self._update_gain_error(end, after)
        return worst

    def _update_gain_error(self, start: VelocitySample, end: VelocitySample) -> None:
        """A normalised least-mean-squares update, so that only manoeuvres change the estimate."""
        change_mps = end.inertial.velocity_mps - start.inertial.velocity_mps
        error_mps = self._compute_residual_mps(start, end) - self._gain_error * change_mps
        weight_m2_s2 = self.parameters.flight.gain_error_weight_m2_s2
        weight_m2_s2 += MIN_GAIN_ERROR_SAMPLE_COUNT * abs(change_mps) ** 2
        if end.inertial.variance_m2_s2 - start.inertial.variance_m2_s2 < abs(change_mps) ** 2:
            self._gain_error += error_mps * change_mps.conjugate() / weight_m2_s2

    def _compute_residual_mps(self, start: VelocitySample, end: VelocitySample) -> complex:
        """The change of velocity that neither the accelerometers nor an error of the latency explains."""
        residual_mps = (
            end.reported_mps - start.reported_mps - end.inertial.velocity_mps + start.inertial.velocity_mps
        )
        change_mps2 = end.inertial.acceleration_mps2 - start.inertial.acceleration_mps2
        if not change_mps2:
            return residual_mps
        max_error_s = self.parameters.flight.max_latency_error_s
        error_s = _project(residual_mps, change_mps2) / abs(change_mps2)
        return residual_mps - min(max(error_s, -max_error_s), max_error_s) * change_mps2

    def _measure_flank_mps(self, first: VelocitySample, last: VelocitySample) -> float:
        """Return the largest residual from `first` to any sample up to `last`."""
        samples = [each for each in self._samples if first.t_s < each.t_s <= last.t_s]
        return max([abs(self._compute_residual_mps(first, each)) for each in samples])

    def _compute_gate_mps(self, span: Span) -> float:
        flight, start, end = self.parameters.flight, span.start, span.end
        gate_mps = flight.min_velocity_gate_mps + flight.tilt_error_mps2 * (end.t_s - start.t_s)
        gate_mps += flight.velocity_gate_radii_hz * max(start.radius95_m, end.radius95_m)
        error_ratio = max(flight.heading_error_ratio, flight.gain_error_margin_ratio * abs(self._gain_error))
        gate_mps += error_ratio * abs(end.inertial.velocity_mps - start.inertial.velocity_mps)
        # An outlier, a tumble or an error of the attitude also leaves a residual in a flank. A step does not.
        flank_mps = max(
            self._measure_flank_mps(span.before, start) * max(span.before_ratio, 1.0),
            self._measure_flank_mps(end, span.after) * max(span.after_ratio, 1.0),
        )
        sigma_mps = sqrt(abs(span.after.inertial.variance_m2_s2 - span.before.inertial.variance_m2_s2))
        return hypot(
            gate_mps, flight.velocity_gate_flanks * flank_mps, flight.velocity_gate_sigmas * sigma_mps
        )

    def _add_step(self, step_mps: complex, gate_mps: float, span: Span) -> None:
        age_s = span.after.t_s - (span.start.t_s + span.end.t_s) / 2
        if self._drag is None:
            self._drag = Drag(step_mps, step_mps * age_s, gate_mps)
        else:
            self._drag.add_step(step_mps, age_s)
        while self._samples[0] is not span.end:  # A longer span must not count the same step again.
            self._samples.popleft()


def _project(vector: complex, direction: complex) -> float:
    """Return the component of `vector` along `direction`, or 0 if that is 0."""
    return (vector * direction.conjugate()).real / abs(direction) if direction else 0.0
