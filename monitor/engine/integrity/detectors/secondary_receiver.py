"""The fix against a second receiver's: the antennas keep their distance unless one of the fixes is false."""

from math import inf
from typing import Final

from navwatch.models.earth import compute_offset_m
from navwatch.models.vector import (
    compute_difference,
    compute_magnitude,
    scale_vector,
)

from ...parameters import Parameters
from ..increment import PositionIncrement
from ..track import ReportedTrack
from .base import Detector, DetectorState, Strength, TestResult

MAX_TIME_SKEW_S: Final = 1.0
"""Between two receivers' timestamps for one measurement. The learned baseline includes its mean effect."""
SKEW_JITTER_S: Final = 0.25
ONSET_DELAY_S: Final = 120.0
"""A drag of 0.5 m/s takes about this long to exceed the gate."""
COLLAPSED_BASELINE_RATIO: Final = 0.2
MIN_COLLAPSED_DURATION_S: Final = 5.0


class SecondaryReceiver:
    """The second receiver's own track, and its distance from the primary receiver's fix."""

    def __init__(self, parameters: Parameters) -> None:
        self._parameters = parameters
        self._track = ReportedTrack(parameters)
        self.step: PositionIncrement | None = None
        """Its latest fix, while it has one."""
        self.separation_m = 0.0
        self.extrapolation_m = 0.0
        """The distance that the vehicle moves between the two receivers' fixes."""
        self.is_separated = False
        """The last test of the separation failed."""
        self.has_break = self.has_gap = False
        """In its own track, since it last agreed with a trusted fix."""
        self.learned_baseline_m = self.learned_duration_s = 0.0

    @property
    def is_baseline_known(self) -> bool:
        return self.learned_duration_s >= self._parameters.min_baseline_duration_s

    @property
    def baseline_m(self) -> float:
        return self.learned_baseline_m if self.is_baseline_known else self._parameters.max_baseline_m

    @property
    def radius95_m(self) -> float:
        """Of its latest fix, as the position of the primary antenna at the primary fix's time."""
        return inf if self.step is None else self.step.radius95_m + self.baseline_m + self.extrapolation_m

    @property
    def is_continuous(self) -> bool:
        return not (self.has_break or self.has_gap)

    def add_fix(self, primary: PositionIncrement, max_speed_mps: float) -> None:
        fix, step = primary.fix.secondary, self.step
        if fix is None or fix.lat_deg is None or fix.lon_deg is None or not (fix.lat_deg or fix.lon_deg):
            self.step = None
            return
        if step is None or step.t_s != fix.t_s:
            last = self._track.last
            if last is not None and last.fix.receiver != fix.receiver:  # The receivers changed roles.
                self._track = ReportedTrack(self._parameters)
            self.step = step = PositionIncrement(fix, fix.lat_deg, fix.lon_deg)
            self._track.add_fix(step, max_speed_mps)
            self.has_break |= step.is_break or step.stale_m > self._parameters.frozen_distance_m
            self.has_gap |= step.is_gap
        offset_m = compute_offset_m(step.lat_deg, step.lon_deg, primary.lat_deg, primary.lon_deg)
        extrapolation_m = scale_vector(step.velocity_mps, primary.t_s - step.t_s)
        self.separation_m = compute_difference(offset_m, extrapolation_m)
        self.extrapolation_m = compute_magnitude(extrapolation_m) + step.stale_m

    def learn_baseline(self, primary: PositionIncrement) -> None:
        """For a trusted fix that the second receiver agrees with."""
        period_s = min(max(primary.duration_s, 0.01), MAX_TIME_SKEW_S)
        self.learned_duration_s += period_s
        weight = period_s / min(self.learned_duration_s, self._parameters.baseline_time_constant_s)
        self.learned_baseline_m += weight * (self.separation_m - self.learned_baseline_m)
        self.has_break = self.has_gap = False

    def restart_track(self) -> None:
        self._track = ReportedTrack(self._parameters)

    def accept_separation(self) -> None:
        self.learned_baseline_m = self.separation_m
        self.learned_duration_s = self._parameters.min_baseline_duration_s

    def export_state(self) -> DetectorState:
        if not self.is_baseline_known:
            return {}
        return {
            "baseline_m": self.learned_baseline_m,
            "has_break": float(self.has_break),
            "has_gap": float(self.has_gap),
        }

    def restore_state(self, state: DetectorState) -> None:
        self.learned_baseline_m = abs(state["baseline_m"])
        self.learned_duration_s = self._parameters.min_baseline_duration_s
        self.has_break, self.has_gap = bool(state["has_break"]), bool(state["has_gap"])


class SeparationDetector(Detector):
    """A receiver that disagrees after a break in its own track is excluded, until it agrees again."""

    def __init__(self, parameters: Parameters, secondary: SecondaryReceiver) -> None:
        super().__init__("second_receiver", parameters)
        self._secondary = secondary

    def test_fix(self, step: PositionIncrement) -> TestResult | None:
        secondary, parameters = self._secondary, self.parameters
        other = secondary.step
        if other is None:
            return None
        lead_s = step.t_s - other.t_s
        gate_m = parameters.min_separation_gate_m + step.radius95_m + other.radius95_m
        gate_m += other.speed_mps * (SKEW_JITTER_S if secondary.is_baseline_known else MAX_TIME_SKEW_S)
        gate_m += min(parameters.manoeuvre_mps2 * lead_s * lead_s / 2, secondary.extrapolation_m)
        if (
            secondary.is_separated
        ):  # Hysteresis, so that a slow drag does not alternate between pass and fail.
            gate_m /= 2
        result = TestResult(secondary.separation_m, secondary.baseline_m + gate_m + other.stale_m)
        secondary.is_separated = result.ratio > 1
        if result.ratio <= 1:
            self.exclusion = "frozen" if other.stale_m > parameters.frozen_distance_m else None
        elif secondary.has_break:
            self.exclusion = "jump"
        result.strength, result.onset_s = Strength.CONCLUSIVE, step.t_s - ONSET_DELAY_S
        return None if self.exclusion else result

    def learn_fix(self, step: PositionIncrement) -> None:
        secondary = self._secondary
        if secondary.step is None or secondary.step.stale_m or self.exclusion:
            return
        if secondary.separation_m >= COLLAPSED_BASELINE_RATIO * secondary.learned_baseline_m:
            secondary.learn_baseline(step)

    def accept_fix(self) -> None:
        """The primary receiver is right, so a second one that disagrees is wrong."""
        if self._secondary.is_separated:
            self._secondary.has_break = True

    def export_state(self) -> DetectorState:
        return self._secondary.export_state()

    def restore_state(self, state: DetectorState) -> None:
        self._secondary.restore_state(state)


class CollapsedBaselineDetector(Detector):
    """One spoofer gives both antennas the same position."""

    def __init__(self, parameters: Parameters, secondary: SecondaryReceiver) -> None:
        super().__init__("collapsed_baseline", parameters)
        self._secondary = secondary
        self._onset_s = inf

    def test_fix(self, step: PositionIncrement) -> TestResult | None:
        secondary = self._secondary
        if secondary.step is None or not secondary.is_baseline_known:
            return None
        min_baseline_m = max(self.parameters.min_resolvable_baseline_m, step.speed_mps * MAX_TIME_SKEW_S)
        if secondary.baseline_m <= min_baseline_m:
            return None
        is_collapsed = secondary.separation_m < COLLAPSED_BASELINE_RATIO * secondary.baseline_m
        self._onset_s = min(self._onset_s, step.t_s) if is_collapsed else inf
        result = TestResult(max(step.t_s - self._onset_s, 0.0), MIN_COLLAPSED_DURATION_S)
        result.strength, result.onset_s = Strength.SIGNAL, self._onset_s - ONSET_DELAY_S
        return result

    def accept_fix(self) -> None:
        if self._onset_s < inf:
            self._secondary.accept_separation()
