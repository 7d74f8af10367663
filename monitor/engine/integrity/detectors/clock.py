"""The receiver's clock: its steps, its drift against the arrival times of a live feed, and late fixes."""

from math import inf
from typing import Final

from ....epoch import Epoch
from ...parameters import Parameters
from ..increment import PositionIncrement
from .base import Detector, DetectorState, Strength, TestResult

WHOLE_SECOND_TOLERANCE_S: Final = 0.05
BLOCK_DURATION_S: Final = 10.0
"""The lead of the timestamps over the arrivals is sampled at its maximum in each block, the least delay."""
MIN_PACED_BLOCK_COUNT: Final = 6
"""A feed is in real time once its lead has been constant for this many blocks."""
STEP_SIZE_TOLERANCE_S: Final = 5.0
"""The size of a step is known only to an epoch or two."""


class ClockDriftEstimator:
    """The time that the timestamps have gained on the arrivals, once the feed has been seen in real time.

    A pause or a step of the computer's clock changes the lead in one block, which a median of three removes.
    A backlog that drains changes it gradually, but never beyond its earlier value. So the drift is the
    smaller of the filtered change and the total change.
    """

    def __init__(self, max_rate_error: float) -> None:
        self.drift_s = 0.0
        self._max_block_error_s = max_rate_error * BLOCK_DURATION_S
        self._block_end_s = self._lead_s = -inf
        self._last_lead_s: float | None = None
        self._changes_s = [0.0, 0.0, 0.0]
        self._paced_block_count = 0
        self._total_s = self._filtered_s = 0.0

    def add_arrival(self, t_s: float, arrival_s: float) -> None:
        if arrival_s >= self._block_end_s or arrival_s < self._block_end_s - 2 * BLOCK_DURATION_S:
            if self._last_lead_s is not None:
                self._add_block(self._lead_s - self._last_lead_s)
            self._last_lead_s = self._lead_s if self._lead_s > -inf else None
            self._block_end_s, self._lead_s = arrival_s + BLOCK_DURATION_S, -inf
        self._lead_s = max(self._lead_s, t_s - arrival_s)

    def reset_drift(self) -> None:
        self.drift_s = self._total_s = self._filtered_s = 0.0
        self._changes_s, self._last_lead_s, self._lead_s = [0.0, 0.0, 0.0], None, -inf

    def _add_block(self, change_s: float) -> None:
        self._total_s += change_s
        if self._paced_block_count < MIN_PACED_BLOCK_COUNT:
            self._paced_block_count += 1
            if abs(self._total_s) > MIN_PACED_BLOCK_COUNT * self._max_block_error_s:
                self._paced_block_count, self._total_s = 0, 0.0
            return
        self._changes_s = [*self._changes_s[1:], change_s]
        self._filtered_s = self._remove_rate_error(self._filtered_s + sorted(self._changes_s)[1])
        self._total_s = self._remove_rate_error(self._total_s)
        self.drift_s = sorted([0.0, self._total_s, self._filtered_s])[1]

    def _remove_rate_error(self, offset_s: float) -> float:
        return offset_s - max(-self._max_block_error_s, min(self._max_block_error_s, offset_s))


class ClockDetector(Detector):
    """The offset is the sum of the steps that have no innocent cause, and of the drift."""

    def __init__(self, parameters: Parameters) -> None:
        super().__init__("clock", parameters)
        self._drift = ClockDriftEstimator(parameters.max_clock_rate_error)
        self._offset_s = self._leap_correction_s = 0.0
        self._receiver_age_s = self._last_fix_s = 0.0

    def add_epoch(self, epoch: Epoch) -> None:
        """Called for every epoch, since the clock can step while there is no fix."""
        if epoch.clock_step_s is not None:
            self.add_step(epoch.clock_step_s)
        if epoch.arrival_s is not None and epoch.fix == "gnss":
            self._drift.add_arrival(epoch.t_s, epoch.arrival_s)

    def add_step(self, step_s: float) -> None:
        parameters = self.parameters
        if self.is_reversal(step_s):
            self._offset_s = 0.0
        elif abs(self._leap_correction_s + step_s) < WHOLE_SECOND_TOLERANCE_S:
            self._leap_correction_s = 0.0
        elif (
            self._receiver_age_s < parameters.leap_second_window_s
            and abs(self._leap_correction_s + step_s) <= parameters.max_leap_seconds_s
            and abs(step_s - round(step_s)) < WHOLE_SECOND_TOLERANCE_S
        ):
            self._leap_correction_s += step_s
        else:
            self._offset_s += self._drift.drift_s + step_s
        self._drift.reset_drift()

    def is_reversal(self, step_s: float) -> bool:
        offset_s = self._offset_s + self._drift.drift_s
        # The drift is measured up to two blocks late.
        tolerance_s = STEP_SIZE_TOLERANCE_S + abs(self._drift.drift_s) / 2
        return abs(offset_s + step_s) <= min(tolerance_s, abs(step_s) / 2)

    def test_fix(self, step: PositionIncrement) -> TestResult | None:
        interval_s, self._last_fix_s = step.t_s - self._last_fix_s, step.t_s
        is_restart = interval_s > self.parameters.min_transport_gap_s
        self._receiver_age_s = 0.0 if is_restart else self._receiver_age_s + max(interval_s, 0.0)
        result = TestResult(abs(self._offset_s + self._drift.drift_s), self.parameters.max_clock_offset_s)
        result.strength = Strength.CONCLUSIVE
        return result

    def accept_fix(self) -> None:
        self._offset_s = 0.0
        self._drift = ClockDriftEstimator(self.parameters.max_clock_rate_error)

    def restart_track(self) -> None:
        self.accept_fix()

    def export_state(self) -> DetectorState:
        return {"offset_s": self._offset_s + self._drift.drift_s}

    def restore_state(self, state: DetectorState) -> None:
        if abs(state["offset_s"]) > self.parameters.max_clock_offset_s:
            self._offset_s = state["offset_s"]


class LatencyDetector(Detector):
    def __init__(self, parameters: Parameters) -> None:
        super().__init__("latency", parameters)

    def test_fix(self, step: PositionIncrement) -> TestResult | None:
        if step.fix.arrival_s is None and not step.fix.late_s:
            return None
        return TestResult(step.fix.late_s, self.parameters.max_latency_s)
