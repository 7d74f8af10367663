"""Propagates one INS outage: the modelled radius, and its inflation for unobserved motion."""

from math import hypot, inf
from typing import Final

from navwatch.models.copying import Copyable
from navwatch.models.drift.model import DriftModel, DriftTracker
from navwatch.models.earth import wrap_angle_deg
from navwatch.models.inertial.budget import Budget
from navwatch.models.inertial.legs import MAX_LEG_S
from navwatch.models.inertial.live import ErrorPropagator, PhysicsTracker
from navwatch.models.inertial.widening import Misalignment, unseen_radius95_m

from ...epoch import Epoch
from .motion import FreezeDetector, MotionTracker

DEFAULT_MAX_SPEED_MPS: Final = 15.0
"""While its speed is unobserved, a vehicle may reach this or its observed maximum, whichever is higher."""
MAX_STEADY_TURN_DEG: Final = 1.0
MAX_STEADY_SPEED_CHANGE_MPS: Final = 0.5
"""A constant reading that then changes by less than these limits was steady, not frozen."""
MAX_FIRST_INTERVAL_S: Final = 3.0
"""If the first epoch is later than this after the fix, the motion change between them is propagated too."""


class UnobservedTime(Copyable):
    """Accumulates the time for which heading or speed is unobserved.

    All intervals are merged into one that begins at the start of the first.
    """

    def __init__(self, start_s: float) -> None:
        self._last_observed_s = start_s
        self._first_unobserved_s = inf
        self._accumulated_s = 0.0
        self._is_unobserved = False
        self._only_frozen = True

    def mark_unobserved(self) -> None:
        self._is_unobserved, self._only_frozen = True, False

    def process_reading(
        self, t_s: float, sensor: FreezeDetector, has_fallback: bool, after_gap: bool, is_steady: bool
    ) -> None:
        """`after_gap`: epochs are missing before `t_s`. `is_steady`: the value has barely changed."""
        is_missing = sensor.reading is None and not has_fallback
        if is_missing or after_gap:
            self.mark_unobserved()
        if not (has_fallback or sensor.changed_s == t_s):
            self._is_unobserved = self._is_unobserved or sensor.is_frozen
            return
        if self._is_unobserved and not (self._only_frozen and is_steady):
            self._first_unobserved_s = min(self._first_unobserved_s, self._last_observed_s)
            self._accumulated_s += t_s - self._last_observed_s
        self._last_observed_s, self._is_unobserved, self._only_frozen = t_s, False, True

    def compute_radius95_m(
        self, budget: Budget, t_s: float, elapsed_s: float, change_mps: float, is_turn: bool
    ) -> float:
        """Return the inflation at `t_s`. For a future `t_s`, an unobserved value stays unobserved."""
        if not (self._is_unobserved or self._accumulated_s):
            return 0.0
        unobserved_s = self._accumulated_s + (t_s - self._last_observed_s if self._is_unobserved else 0.0)
        since_first_s = t_s - min(self._first_unobserved_s, self._last_observed_s)
        return unseen_radius95_m(budget, elapsed_s, since_first_s, unobserved_s, change_mps, is_turn)


class RadiusInflation(Copyable):
    """The radius added to the model's for unobserved motion and misalignment in one outage."""

    def __init__(
        self, budget: Budget, start_s: float, misalignment: Misalignment, max_speed_mps: float
    ) -> None:
        self._budget = budget
        self._start_s = start_s
        self._misalignment = misalignment
        self._max_speed_mps = max(max_speed_mps, DEFAULT_MAX_SPEED_MPS)
        self._peak_speed_mps = 0.0
        self.heading = UnobservedTime(start_s)
        self.speed = UnobservedTime(start_s)

    def record_speed(self, speed_mps: float) -> None:
        self._peak_speed_mps = max(self._peak_speed_mps, abs(speed_mps))

    def compute_radius95_m(self, elapsed_s: float) -> float:
        """Assumes that an unobserved vehicle may reverse course, and may stop or reach its maximum speed."""
        t_s, peak_speed_mps = self._start_s + elapsed_s, self._peak_speed_mps
        heading_radius_m = self.heading.compute_radius95_m(
            self._budget, t_s, elapsed_s, 2 * peak_speed_mps, True
        )
        speed_radius_m = self.speed.compute_radius95_m(
            self._budget, t_s, elapsed_s, max(peak_speed_mps, self._max_speed_mps), False
        )
        return hypot(heading_radius_m, speed_radius_m, self._misalignment.compute_radius95_m(elapsed_s))


class InertialOutage(Copyable):
    """Propagates the physics model and the LSSVM from the last fix."""

    def __init__(
        self,
        physics: ErrorPropagator,
        model: DriftModel | None,
        inflation: RadiusInflation,
        fix: Epoch,
        motion: MotionTracker,
        first_epoch: Epoch,
    ) -> None:
        """`motion` must have processed the feed up to `fix`."""
        self.inflation = inflation
        self.limit_exceeded = False
        self.can_be_scored = True
        self.elapsed_s = 0.0
        self._fix_s = fix.t_s
        initial_motion = motion.copy()
        initial_motion.process_epoch(first_epoch)
        lat_deg = fix.lat_deg or 0.0
        self._lssvm = (
            DriftTracker(model, lat_deg, initial_motion.heading_deg, initial_motion.speed_mps or 0.0)
            if model
            else None
        )
        if first_epoch.t_s - fix.t_s > MAX_FIRST_INTERVAL_S and motion.source not in (
            "last_velocity",
            "unknown",
        ):
            initial_motion = motion
        self.physics = PhysicsTracker(
            physics, lat_deg, initial_motion.heading_deg, initial_motion.speed_mps or 0.0
        )
        inflation.record_speed(motion.speed_mps or 0.0)

    def is_current(self, epoch: Epoch) -> bool:
        """Return whether the last prediction was for `epoch.t_s`."""
        return self.elapsed_s == epoch.t_s - self._fix_s

    def advance_to(self, epoch: Epoch, motion: MotionTracker) -> tuple[float | None, float | None]:
        """Update `motion`, and return the physics and LSSVM radii, each `None` outside its envelope."""
        elapsed_s = epoch.t_s - self._fix_s
        previous_heading_deg, previous_speed_mps = motion.heading_deg or 0.0, motion.speed_mps or 0.0
        motion.process_epoch(epoch)
        heading_deg, speed_mps = motion.heading_deg, motion.speed_mps or 0.0

        after_gap = epoch.after_gap or elapsed_s - self.elapsed_s > MAX_LEG_S
        is_straight = abs(wrap_angle_deg((heading_deg or 0.0) - previous_heading_deg)) < MAX_STEADY_TURN_DEG
        is_steady = abs(speed_mps - previous_speed_mps) < MAX_STEADY_SPEED_CHANGE_MPS
        self.inflation.heading.process_reading(
            epoch.t_s, motion.compass, motion.has_reported_velocity, after_gap, is_straight
        )
        self.inflation.speed.process_reading(
            epoch.t_s, motion.log, motion.has_reported_velocity, after_gap, is_steady
        )
        self.inflation.record_speed(speed_mps)
        self.elapsed_s = elapsed_s
        self.can_be_scored = self.can_be_scored and not epoch.after_clock_step

        if heading_deg is not None and not motion.heading_is_true:
            # A board receives only true headings, and the host's result must match the board's.
            self._lssvm = None
        lssvm_m = self._lssvm.update_radius_m(elapsed_s, heading_deg, speed_mps) if self._lssvm else None
        return self.physics.update_radius_m(elapsed_s, heading_deg, speed_mps), lssvm_m
