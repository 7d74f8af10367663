"""The reported height against the barometer. Their difference changes only with the weather and the airflow.

A failure keeps the sample from before it as the baseline, so the test fails until the difference returns.
"""

from collections import deque
from math import hypot
from typing import Final

from navwatch.models.earth import STANDARD_GRAVITY_MPS2

from ...parameters import Parameters
from ..increment import PositionIncrement
from .base import Detector, DetectorState, Strength, TestResult

SAMPLE_INTERVAL_S: Final = 0.95
STEP_SAMPLE_COUNT: Final = 2
RAMP_SAMPLE_COUNT: Final = 30
MAX_GAP_S: Final = 60.0
"""After a longer gap, the receiver can have started cold, or the autopilot can have another barometer."""
MIN_REPORTED_FRACTION: Final = 0.5
"""The fixes are at fault only if their own height shows this fraction of the residual."""
RECOVERY_GATE_RATIO: Final = 0.6
"""A failure ends at this fraction of the gate, so that noise does not end one that is near the gate."""


class HeightSample:
    def __init__(
        self, t_s: float, reported_m: float, pressure_altitude_m: float, speed_mps: float, radius95_m: float
    ) -> None:
        self.t_s, self.reported_m, self.pressure_altitude_m = t_s, reported_m, pressure_altitude_m
        self.speed_mps, self.radius95_m = speed_mps, radius95_m

    def compute_residual_m(self, start: HeightSample) -> float:
        return self.reported_m - start.reported_m - self.pressure_altitude_m + start.pressure_altitude_m


class BarometerDetector(Detector):
    def __init__(self, parameters: Parameters) -> None:
        super().__init__("barometer", parameters)
        self._samples: deque[HeightSample] = deque(maxlen=RAMP_SAMPLE_COUNT)
        self._latest_samples: deque[HeightSample] = deque(maxlen=2)
        """Of the last two fixes. In aerobatics, the climb rate is constant only for so long."""
        self._receiver = ""
        self._has_tracked_climb = False
        self._baseline: HeightSample | None = None
        """Set while the test fails."""
        self._failed_duration_s = 0.0

    def test_fix(self, step: PositionIncrement) -> TestResult | None:
        reported_m, pressure_altitude_m = step.fix.altitude_m, step.fix.pressure_altitude_m
        if self._baseline is not None:
            self._failed_duration_s += step.duration_s
        elif step.is_break:  # The jump test compares the two tracks.
            self._clear_samples()
        if pressure_altitude_m is None or reported_m is None:
            return None
        if step.is_degraded or step.fix.is_2d or step.stale_m:
            return None
        sample = HeightSample(step.t_s, reported_m, pressure_altitude_m, step.speed_mps, step.radius95_m)
        if self._baseline is not None:
            return self._test_recovery(self._baseline, sample)
        samples, latest = self._samples, self._latest_samples
        if latest and (
            step.fix.receiver != self._receiver or not 0 < sample.t_s - latest[-1].t_s <= MAX_GAP_S
        ):
            self._clear_samples()
        self._receiver = step.fix.receiver
        result = self._test_spans(sample) if len(samples) > STEP_SAMPLE_COUNT else None
        latest.append(sample)
        if not samples or sample.t_s - samples[-1].t_s >= SAMPLE_INTERVAL_S:
            samples.append(sample)
        return result

    def accept_fix(self) -> None:
        self._baseline = None
        self._clear_samples()

    def restart_track(self) -> None:
        self.accept_fix()

    def export_state(self) -> DetectorState:
        baseline = self._baseline
        if baseline is None:
            return {}
        return {
            "reported_m": baseline.reported_m,
            "pressure_altitude_m": baseline.pressure_altitude_m,
            "speed_mps": baseline.speed_mps,
            "radius95_m": baseline.radius95_m,
            "failed_duration_s": self._failed_duration_s,
        }

    def restore_state(self, state: DetectorState) -> None:
        self._baseline = HeightSample(
            0.0,
            state["reported_m"],
            state["pressure_altitude_m"],
            state["speed_mps"],
            abs(state["radius95_m"]),
        )
        self._failed_duration_s = abs(state["failed_duration_s"])

    def _clear_samples(self) -> None:
        self._samples.clear()
        self._latest_samples.clear()

    def _test_spans(self, sample: HeightSample) -> TestResult | None:
        """Test for a step and, with a barometer that is known to follow a climb, for a ramp."""
        samples, latest = self._samples, self._latest_samples
        results = [
            self._test_change(latest[-2], latest[-1], sample),
            self._test_change(samples[-1 - STEP_SAMPLE_COUNT], samples[-STEP_SAMPLE_COUNT], sample),
        ]
        if (
            self._baseline is None
            and abs(sample.compute_residual_m(samples[-STEP_SAMPLE_COUNT])) > results[1].threshold
        ):
            self._clear_samples()  # The barometer has stepped, and the fixes have not.
            self._has_tracked_climb = False
            return None
        if self._has_tracked_climb:
            results.append(self._test_change(None, samples[0], sample))
        else:
            self._has_tracked_climb = self._is_climb_tracked(samples[0], sample)
        return max(results, key=lambda result: result.ratio)

    def _is_climb_tracked(self, start: HeightSample, end: HeightSample) -> bool:
        flight, climb_m = self.parameters.flight, abs(end.reported_m - start.reported_m)
        is_tracked = abs(end.compute_residual_m(start)) < flight.height_scale_error * climb_m
        return is_tracked and climb_m > flight.min_tracked_height_m

    def _test_change(self, before: HeightSample | None, start: HeightSample, end: HeightSample) -> TestResult:
        """The residual counts only as far as the reported height has left its climb from `before`.

        If the test fails, `start` becomes the baseline.
        """
        residual_m, reported_m = end.compute_residual_m(start), end.reported_m - start.reported_m
        if before is not None:
            reported_m -= (
                (start.reported_m - before.reported_m) * (end.t_s - start.t_s) / (start.t_s - before.t_s)
            )
        confirmed_m = abs(reported_m) / MIN_REPORTED_FRACTION if reported_m * residual_m > 0 else 0.0
        result = TestResult(min(abs(residual_m), confirmed_m), self._compute_gate_m(start, end))
        result.onset_s, result.strength = start.t_s, Strength.CONCLUSIVE
        if result.ratio > 1:
            self._baseline, self._failed_duration_s = start, 0.0
        return result

    def _test_recovery(self, baseline: HeightSample, sample: HeightSample) -> TestResult:
        gate_m = RECOVERY_GATE_RATIO * self._compute_gate_m(baseline, sample)
        gate_m += self.parameters.flight.weather_mps * self._failed_duration_s
        result = TestResult(abs(sample.compute_residual_m(baseline)), gate_m)
        result.strength = Strength.CONCLUSIVE
        if result.ratio <= 1:
            self.accept_fix()
        return result

    def _compute_gate_m(self, start: HeightSample, end: HeightSample) -> float:
        flight = self.parameters.flight
        dynamic_head_m = (end.speed_mps**2 - start.speed_mps**2) / (2 * STANDARD_GRAVITY_MPS2)
        return hypot(
            flight.min_height_gate_m
            + flight.height_scale_error * abs(end.pressure_altitude_m - start.pressure_altitude_m),
            flight.height_gate_radii * max(start.radius95_m, end.radius95_m),
            flight.dynamic_pressure_ratio * dynamic_head_m,
        )
