"""The estimators that learn from trusted fixes, with checkpoints to roll them back to a fault's onset."""

from collections import deque
from copy import replace
from math import inf
from typing import Final

from navwatch.models.copying import Snapshot
from navwatch.models.earth import compute_speed_and_course, extrapolate_position
from navwatch.models.gdop.forecaster import GdopForecaster

from ...epoch import Epoch
from ...records import Drift
from .coasting import CoastingEstimator
from .drift_estimator import DriftEstimator

CHECKPOINT_INTERVAL_S: Final = 30.0
CHECKPOINT_COUNT: Final = 12
"""The checkpoints cover 6 minutes, more than the longest span of the instrument test."""
TELEMETRY_INTERVAL_S: Final = 0.95
"""Telemetry is buffered at this interval, to repeat the dead reckoning from a checkpoint."""


class Estimate:
    def __init__(self, coast: Drift, drift: Drift) -> None:
        self.coast = coast
        self.drift = drift
        """The inertial unit's, if there is one. Otherwise it is the same object as `coast`."""


class _Checkpoint:
    def __init__(self, last_trusted_fix: Epoch, reckoner: DeadReckoner) -> None:
        self.last_trusted_fix = last_trusted_fix
        self.forecaster, self.coasting = Snapshot(reckoner.forecaster), Snapshot(reckoner.coasting)
        self.ins = None if reckoner.ins is None else Snapshot(reckoner.ins)


class DeadReckoner:
    def __init__(
        self, forecaster: GdopForecaster, coasting: CoastingEstimator, ins: DriftEstimator | None
    ) -> None:
        self.forecaster, self.coasting, self.ins = forecaster, coasting, ins
        self.last_trusted_fix: Epoch | None = None
        self._checkpoints: deque[_Checkpoint] = deque(maxlen=CHECKPOINT_COUNT)
        self._telemetry_epochs: deque[Epoch] = deque(
            maxlen=int(CHECKPOINT_COUNT * CHECKPOINT_INTERVAL_S / TELEMETRY_INTERVAL_S)
        )
        self._checkpoint_due_s = self._telemetry_due_s = -inf
        self._last_estimate: tuple[Epoch, Estimate] | None = None
        self._platform_epochs: tuple[Epoch, Epoch] | None = None
        """The last two epochs in which the platform reported its own dead-reckoned position."""
        self.is_restarted = False

    @property
    def max_speed_mps(self) -> float:
        """The highest speed observed on trusted fixes, or 0 until the vehicle is observed under way."""
        max_speed = self.coasting.max_speed
        return max_speed.observed_mps if max_speed.is_confirmed else 0.0

    @property
    def last_coast(self) -> Drift | None:
        """The latest coasted estimate since the last trusted fix."""
        return None if self._last_estimate is None else self._last_estimate[1].coast

    def process_fix(self, fix: Epoch) -> float | None:
        """Return the time to the limit if the trusted `fix` were the last."""
        self.coasting.process_fix(fix)
        if self.ins is not None:
            self.ins.max_speed = self.coasting.max_speed
            self.ins.process_fix(fix)
        self.last_trusted_fix, self._last_estimate, self._platform_epochs = fix, None, None
        self.is_restarted = False
        if fix.t_s >= self._checkpoint_due_s:
            self._checkpoint_due_s = fix.t_s + CHECKPOINT_INTERVAL_S
            self._checkpoints.append(_Checkpoint(fix, self))
        self._buffer_telemetry(fix)
        return self.coasting.compute_reserve_s() if self.ins is None else self.ins.compute_reserve_s()

    def compute_estimate(self, epoch: Epoch) -> Estimate:
        """Dead-reckon from `last_trusted_fix` to `epoch`, without its fix."""
        if self._last_estimate is None or self._last_estimate[0] is not epoch:
            if epoch.fix == "dead_reckoning" and epoch.lat_deg is not None:
                self._platform_epochs = self._platform_epochs[1] if self._platform_epochs else epoch, epoch
            self._last_estimate = (
                epoch,
                self._predict_estimate(self._mask_fix(epoch) if epoch.fix == "gnss" else epoch),
            )
            self._buffer_telemetry(epoch)
        return self._last_estimate[1]

    def coast_over_restart(self, t_s: float) -> None:
        """Advance to `t_s` without instruments, which a later rollback repeats."""
        gap = Epoch(t_s, after_gap=True)
        coast = self.coasting.predict_drift(gap)
        self._last_estimate = gap, Estimate(coast, coast)
        self._telemetry_epochs.append(gap)

    def roll_back_to(self, t_s: float) -> None:
        """Restore the newest checkpoint at or before `t_s`, or else the oldest one."""
        checkpoints, last_estimate = self._checkpoints, self._last_estimate
        if (
            not checkpoints
            or self.is_restarted
            or self.last_trusted_fix is None
            or self.last_trusted_fix.t_s <= t_s
        ):
            return
        while len(checkpoints) > 1 and checkpoints[-1].last_trusted_fix.t_s > t_s:
            checkpoints.pop()
        checkpoint = checkpoints[-1]
        self.last_trusted_fix = checkpoint.last_trusted_fix
        self.forecaster = checkpoint.forecaster.create_instance()
        self.coasting = checkpoint.coasting.create_instance()
        self.ins = None if checkpoint.ins is None else checkpoint.ins.create_instance()
        self._last_estimate = self._platform_epochs = None
        for epoch in self._telemetry_epochs:
            if epoch.t_s > self.last_trusted_fix.t_s and not (
                last_estimate and epoch is last_estimate[0] and epoch.fix == "gnss"
            ):
                self._predict_estimate(epoch.copy_without_fix())

    def reset_track(self) -> None:
        """The next trusted fix begins another track."""
        self.coasting.reset_track()
        if self.ins is not None:
            self.ins.reset_track()
        self._checkpoints.clear()
        self._checkpoint_due_s, self.is_restarted = -inf, True

    def clone(self) -> DeadReckoner:
        """Return a copy that predicts as this object does. It has no checkpoints."""
        clone = DeadReckoner(self.forecaster, self.coasting.copy(), self.ins.copy() if self.ins else None)
        clone.last_trusted_fix = self.last_trusted_fix
        return clone

    def create_branch(self, start: Epoch) -> DeadReckoner:
        """Return a copy that starts from `start`, which is not a trusted fix. This object is unchanged."""
        ins = None if self.ins is None or self.last_trusted_fix else self.ins.copy()
        branch = DeadReckoner(self.forecaster.copy(), self.coasting.copy(), ins)
        branch.reset_track()
        branch.process_fix(replace(start, fix="gnss"))
        return branch

    def _buffer_telemetry(self, epoch: Epoch) -> None:
        if epoch.motion is not None and epoch.t_s >= self._telemetry_due_s:
            self._telemetry_due_s = epoch.t_s + TELEMETRY_INTERVAL_S
            self._telemetry_epochs.append(epoch)

    def _predict_estimate(self, epoch: Epoch) -> Estimate:
        coast = self.coasting.predict_drift(epoch)
        return Estimate(coast, coast if self.ins is None else self.ins.predict_drift(epoch))

    def _mask_fix(self, fix: Epoch) -> Epoch:
        """Return `fix` without its position. After an outage, extrapolate the platform's position to it."""
        masked, platform, self._platform_epochs = fix.copy_without_fix(), self._platform_epochs, None
        if (
            platform is None
            or fix.after_gap
            or (self._last_estimate and self._last_estimate[0] is not platform[1])
        ):
            return masked
        before, last = platform
        lat_deg, lon_deg, step_s = last.lat_deg or 0.0, last.lon_deg or 0.0, fix.t_s - last.t_s
        if last.speed_mps is not None and last.course_deg is not None:
            speed_mps, course_deg = last.speed_mps, last.course_deg
        elif before.t_s < last.t_s:
            speed_mps, course_deg = compute_speed_and_course(
                before.lat_deg or 0.0, before.lon_deg or 0.0, lat_deg, lon_deg, last.t_s - before.t_s
            )
        else:
            return masked
        masked.fix, masked.speed_mps, masked.course_deg = "dead_reckoning", last.speed_mps, last.course_deg
        masked.lat_deg, masked.lon_deg = extrapolate_position(lat_deg, lon_deg, speed_mps, course_deg, step_s)
        return masked
