"""The fixes against compass and log. A drag moves the track over the ground, but not that through the water.

Their difference is the current or wind, which changes slowly. So each recent span is predicted with the
current of the minutes before it. A tide race looks like a drag, so the evidence is only probable.
"""

from collections import deque
from math import sqrt
from typing import Final

from navwatch.models.vector import (
    compute_length,
    compute_magnitude,
    to_complex,
)

from ...estimation.sensor_selection import DIRECTION_SOURCES, SPEED_SOURCES, SensorSelector
from ...parameters import Parameters
from ..increment import PositionIncrement
from .base import Detector, DetectorState, TestResult, create_flag_result

SAMPLE_INTERVAL_S: Final = 4.75
SPAN_SAMPLE_COUNTS: Final = [6, 12, 18, 30, 48]
"""From 30 s, which detects a fast drag early, to 4 minutes, which detects a slow one."""
MIN_BASELINE_SAMPLE_COUNT: Final = 12
MAX_BASELINE_SAMPLE_COUNT: Final = 48
CONTINUATION_SAMPLE_COUNT: Final = 24
"""After a failure, the current over this many samples is compared with the current before the failure."""
NOISE_SAMPLE_COUNT: Final = 360
MAX_GAP_S: Final = 240.0
"""After a longer gap, the earlier current is no baseline."""
MIN_REST_DURATION_S: Final = 30.0
"""A log and fixes that both show rest for this long show that there is no drag. A tack takes less."""
MIN_FROZEN_DURATION_S: Final = 15.0
FROZEN_INTERVAL_RATIO: Final = 20.0
"""A reading is frozen if it is constant for this many times the mean interval between its changes."""
MAX_READING_STEP_RATIO: Final = 0.6
"""Of the speed: a turn of 35° within one second, which the fixes would show if it were real."""


class Sample:
    """Running sums, so that any span is the difference of two samples."""

    def __init__(self, t_s: float, duration_s: float, ground_m: complex, water_m: complex) -> None:
        self.t_s, self.duration_s, self.ground_m, self.water_m = t_s, duration_s, ground_m, water_m

    def compute_water_mps(self, start: Sample) -> complex:
        return (self.water_m - start.water_m) / (self.duration_s - start.duration_s)

    def compute_current_mps(self, start: Sample) -> complex:
        difference_m = self.ground_m - start.ground_m - self.water_m + start.water_m
        return difference_m / (self.duration_s - start.duration_s)


class ReadingActivity:
    """How often a reading changes, to tell a frozen instrument from one that has no noise."""

    def __init__(self) -> None:
        self._value = self._constant_s = self._duration_s = 0.0
        self._change_count = 0

    @property
    def is_frozen(self) -> bool:
        if self._constant_s < MIN_FROZEN_DURATION_S or self._change_count < 2:
            return False
        return self._constant_s > FROZEN_INTERVAL_RATIO * self._duration_s / self._change_count

    def add_reading(self, value: float, period_s: float) -> None:
        self._constant_s += period_s
        if value != self._value:
            self._duration_s += self._constant_s
            self._change_count += 1
            self._value, self._constant_s = value, 0.0


class InstrumentDetector(Detector):
    def __init__(self, parameters: Parameters) -> None:
        super().__init__("instruments", parameters)
        self.samples: deque[Sample] = deque(maxlen=SPAN_SAMPLE_COUNTS[-1] + MAX_BASELINE_SAMPLE_COUNT + 1)
        self._duration_s = self._sample_due_s = self._rest_duration_s = 0.0
        self._heading_activity, self._speed_activity = ReadingActivity(), ReadingActivity()
        self._ground_m = self._water_m = 0j
        self._water_mps: complex | None = None
        self._sensors = SensorSelector()
        self._has_agreed = False
        self._mean_squares_m2 = [0.0] * len(SPAN_SAMPLE_COUNTS)
        self._result: TestResult | None = None
        # While the test fails: the true current if the fixes are dragged, and the drag.
        self._baseline_mps = self._change_mps = 0j
        self._is_track_change = False
        """At the failure, the ground velocity changed by over half as much as the water velocity."""

    def test_fix(self, step: PositionIncrement) -> TestResult | None:
        last_mps = self._water_mps
        if step.fix.motion is None and last_mps is None and compute_length(self._change_mps) == 0:
            return None
        if step.is_break and self._is_opposed(to_complex(step.jump_m)):
            self._restart_test()
            result = create_flag_result(False)
            result.is_reversal = True
            return result
        if step.is_jump:
            self._restart_test()  # The samples belong to another track.
        self._water_mps, motion, sensors = None, step.fix.motion, self._sensors
        # A missing reading is not a pass, unless it can be the end of the instruments' own failure.
        open_failure = self._result if self._change_mps and self._is_track_change else None
        if motion is None:
            return open_failure
        if sensors.update_selection(step.t_s, motion):
            self._has_agreed = False
            self.samples.clear()
        heading, speed_mps = sensors.get_heading(motion), sensors.get_speed_mps(motion)
        if heading is None or speed_mps is None:
            return open_failure
        # A log stalls before the boat stops, so the fixes must be slower still.
        is_at_rest = max(abs(speed_mps), 2 * step.speed_mps) < self.parameters.min_log_speed_mps
        self._rest_duration_s = self._rest_duration_s + step.duration_s if is_at_rest else 0.0
        if self._change_mps and self._rest_duration_s > MIN_REST_DURATION_S:
            self._restart_test()
            return None
        if sensors.speed == "log" and speed_mps < self.parameters.min_log_speed_mps:
            if self._has_agreed and step.speed_mps > self.parameters.max_current_mps and not self._change_mps:
                self._exclude_instruments("stalled")
            return open_failure
        self._water_mps = water_mps = speed_mps * heading
        self._heading_activity.add_reading(heading.real, step.duration_s)
        self._speed_activity.add_reading(speed_mps, step.duration_s)
        if last_mps is not None and step.is_continuous:
            self._check_reading(step, water_mps, last_mps)
            self._duration_s += step.duration_s
            self._ground_m += to_complex(step.displacement_m)
            self._water_m += (last_mps + water_mps) * (step.duration_s / 2)
            if self._duration_s >= self._sample_due_s:
                self._sample_due_s = self._duration_s + SAMPLE_INTERVAL_S
                self._add_sample(Sample(step.t_s, self._duration_s, self._ground_m, self._water_m))
        return self._result

    def accept_fix(self) -> None:
        if self._change_mps:
            self._restart_test()

    def restart_track(self) -> None:
        self._restart_test()

    def export_state(self) -> DetectorState:
        """`samples` are saved separately, with their ages."""
        if not (self._has_agreed or self._change_mps):
            return {}
        return {
            "direction_index": float(DIRECTION_SOURCES.index(self._sensors.direction)),
            "speed_index": float(SPEED_SOURCES.index(self._sensors.speed)),
            **{f"mean_square_{index}_m2": value for index, value in enumerate(self._mean_squares_m2)},
            "current_north_mps": self._baseline_mps.real,
            "current_east_mps": self._baseline_mps.imag,
            "change_north_mps": self._change_mps.real,
            "change_east_mps": self._change_mps.imag,
            "is_track_change": float(self._is_track_change),
        }

    def restore_state(self, state: DetectorState) -> None:
        direction, speed = (
            DIRECTION_SOURCES[int(state["direction_index"])],
            SPEED_SOURCES[int(state["speed_index"])],
        )
        self._sensors, self._has_agreed = SensorSelector(direction, speed), True
        for index in range(len(SPAN_SAMPLE_COUNTS)):
            self._mean_squares_m2[index] = abs(state[f"mean_square_{index}_m2"])
        self._baseline_mps = complex(state["current_north_mps"], state["current_east_mps"])
        self._change_mps = complex(state["change_north_mps"], state["change_east_mps"])
        self._is_track_change = bool(state["is_track_change"])
        if self._change_mps:
            self._result = self._test_continuation(self._baseline_mps + self._change_mps)

    def restore_samples(self, samples: list[Sample]) -> None:
        """Continue the running sums from the last of `samples`."""
        self.samples.extend(samples)
        for last in samples[-1:]:
            self._duration_s, self._ground_m, self._water_m = last.duration_s, last.ground_m, last.water_m
            self._sample_due_s = last.duration_s + SAMPLE_INTERVAL_S

    def _is_opposed(self, jump_m: complex) -> bool:
        product = jump_m * self._change_mps.conjugate()
        return product.real < -abs(product.imag)  # within 45°

    def _restart_test(self) -> None:
        self.samples.clear()
        self._change_mps, self._result = 0j, None

    def _check_reading(self, step: PositionIncrement, water_mps: complex, last_mps: complex) -> None:
        """Exclude instruments whose reading steps as no vehicle can, while the fixes show no such change."""
        change_mps = abs(water_mps - last_mps)
        max_change_mps = max(self.parameters.max_current_mps, MAX_READING_STEP_RATIO * abs(last_mps))
        max_change_mps = max_change_mps * max(step.duration_s, 1.0) + 2 * compute_magnitude(
            step.velocity_change_mps
        )
        if change_mps > max_change_mps and not self._change_mps:
            self._exclude_instruments("step")

    def _exclude_instruments(self, cause: str) -> None:
        self.exclusion, self._has_agreed = self.exclusion or cause, False
        self._restart_test()

    def _add_sample(self, sample: Sample) -> None:
        samples = self.samples
        if samples and sample.t_s - samples[-1].t_s > MAX_GAP_S:
            samples.clear()
        samples.append(sample)
        if self._change_mps:
            if len(samples) > CONTINUATION_SAMPLE_COUNT:
                current_mps = sample.compute_current_mps(samples[-1 - CONTINUATION_SAMPLE_COUNT])
                self._follow_tide(current_mps, sample.t_s - samples[-2].t_s)
                self._result = self._test_continuation(current_mps)
                if self._result.ratio <= 1:
                    self._restart_test()
        elif self._has_agreed:
            self._result = self._test_spans(sample)
        elif len(samples) > MIN_BASELINE_SAMPLE_COUNT:
            self._check_agreement(sample, samples[-1 - MIN_BASELINE_SAMPLE_COUNT])

    def _check_agreement(self, sample: Sample, start: Sample) -> None:
        """Instruments that have never agreed with the fixes are no evidence against them."""
        parameters = self.parameters
        max_mps = parameters.max_current_mps + parameters.max_current_ratio * abs(
            sample.compute_water_mps(start)
        )
        self._has_agreed = abs(sample.compute_current_mps(start)) < max_mps and not self._is_frozen()
        self.exclusion = None if self._has_agreed else self.exclusion or "disagreement"
        while len(self.samples) > MIN_BASELINE_SAMPLE_COUNT + 1:
            self.samples.popleft()

    def _is_frozen(self) -> bool:
        return self._heading_activity.is_frozen or self._speed_activity.is_frozen

    def _test_spans(self, sample: Sample) -> TestResult | None:
        """The result of the first span that fails, or else of the one that is nearest to failing."""
        samples = self.samples
        worst: TestResult | None = None
        for index, sample_count in enumerate(SPAN_SAMPLE_COUNTS):
            start_index = len(samples) - 1 - sample_count
            if start_index < MIN_BASELINE_SAMPLE_COUNT:
                break
            start = samples[start_index]
            water_mps = sample.compute_water_mps(start)
            first = self._select_baseline_start(start_index, water_mps)
            result = self._test_span(index, first, start, sample)
            if result.ratio > 1 and self._is_frozen():
                self._exclude_instruments("frozen")
                return None
            if result.ratio > 1:
                self._baseline_mps = start.compute_current_mps(first)
                self._change_mps = sample.compute_current_mps(start) - self._baseline_mps
                water_change_mps = water_mps - start.compute_water_mps(first)
                self._is_track_change = abs(water_change_mps + self._change_mps) > abs(water_change_mps) / 2
                result.onset_s = start.t_s - SAMPLE_INTERVAL_S * SPAN_SAMPLE_COUNTS[0]
                while samples[0] is not start:
                    samples.popleft()
                return result
            if worst is None or result.ratio > worst.ratio:
                worst = result
        return worst

    def _select_baseline_start(self, start_index: int, water_mps: complex) -> Sample:
        """The long baseline, unless it includes a manoeuvre that the short one does not."""
        samples = self.samples
        start, short = samples[start_index], samples[start_index - MIN_BASELINE_SAMPLE_COUNT]
        long = samples[max(0, start_index - MAX_BASELINE_SAMPLE_COUNT)]
        long_change_mps = abs(start.compute_water_mps(long) - water_mps) - self.parameters.min_turn_change_mps
        middle = samples[start_index - MIN_BASELINE_SAMPLE_COUNT // 2]
        halves_mps = middle.compute_water_mps(short), start.compute_water_mps(middle)
        return short if all(abs(half_mps - water_mps) < long_change_mps for half_mps in halves_mps) else long

    def _test_span(self, index: int, first: Sample, start: Sample, end: Sample) -> TestResult:
        """The span from `start` to `end`, predicted with the current from `first` to `start`."""
        parameters, span_s = self.parameters, end.duration_s - start.duration_s
        water_mps = end.compute_water_mps(start)
        water_change_mps = water_mps - start.compute_water_mps(first)
        change_mps = end.compute_current_mps(start) - start.compute_current_mps(first)
        turn_mps = (
            min(abs(water_change_mps), abs(water_change_mps + change_mps)) - parameters.min_turn_change_mps
        )
        gate_mps = parameters.instrument_gate_mps + parameters.min_calibration_error * abs(water_change_mps)
        gate_mps += parameters.turn_deviation_ratio * max(turn_mps, 0.0)
        gate_mps += parameters.wind_change_ratio * max(abs(water_mps) - parameters.max_boat_speed_mps, 0.0)
        noise_m = parameters.instrument_gate_rms * sqrt(self._mean_squares_m2[index])
        gate_m = max(parameters.min_instrument_gate_m + gate_mps * span_s, noise_m)
        error_m = abs(change_mps) * span_s
        if turn_mps <= 0:
            self._mean_squares_m2[index] += (error_m**2 - self._mean_squares_m2[index]) / NOISE_SAMPLE_COUNT
        return TestResult(error_m, parameters.instrument_scale * gate_m)

    def _follow_tide(self, current_mps: complex, period_s: float) -> None:
        """Attribute a slow change to the tide, so that a tide can neither end a drag nor hide its end."""
        error_mps = current_mps - self._change_mps - self._baseline_mps
        max_mps = self.parameters.tide_change_mps2 * period_s
        self._baseline_mps += error_mps * (max_mps / max(abs(error_mps), max_mps, 1e-9))

    def _test_continuation(self, current_mps: complex) -> TestResult:
        """Fails until the current has returned halfway, faster than a tide changes."""
        gate_mps = min(abs(self._change_mps), 1.0) / 2
        span_s = CONTINUATION_SAMPLE_COUNT * SAMPLE_INTERVAL_S
        return TestResult(abs(current_mps - self._baseline_mps) * span_s, max(gate_mps * span_s, 1.0))
