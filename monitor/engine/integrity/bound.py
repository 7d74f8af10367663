"""The position that navwatch gives, and a radius that holds the vehicle under every live hypothesis."""

from copy import replace
from math import inf
from typing import Final

from navwatch.models.earth import compute_distance_m

from ...epoch import Epoch
from ...records import Drift, Reckoning, Trust
from ..estimation.dead_reckoning import DeadReckoner, Estimate
from ..estimation.drift_estimator import compute_fix_accuracy
from .monitor import IntegrityMonitor, IntegrityResult
from .track import compute_max_displacement_m

DISTANCE_MARGIN_RATIO: Final = 1.006
"""A distance on a sphere differs from that on the ellipsoid by up to 0.56%."""


class PositionBound:
    def __init__(self, integrity: IntegrityMonitor, limit_m: float) -> None:
        self._integrity, self._reckoner, self._limit_m = integrity, integrity.reckoner, limit_m
        self.other_track_m = 0.0
        """Added to the coasting radius, to cover the other tracks that the last doubted fix left possible."""
        self._ins_aiding_error_m = 0.0
        """The possible error of the last doubted fix, and so of an inertial unit that it aided."""
        self._origin: tuple[Epoch, float] | None = None
        """A position other than a trusted fix to coast from, and its radius."""
        self._origin_reckoner: DeadReckoner | None = None
        self._was_rejected = False
        self._last_ins_epoch: Epoch | None = None

    def clear_doubts(self) -> None:
        self.other_track_m = self._ins_aiding_error_m = 0.0
        self._origin = self._origin_reckoner = self._last_ins_epoch = None

    def resume_doubts(self, other_track_m: float) -> None:
        """After a restart, so that an outage covers the tracks that the saved hypotheses leave possible."""
        last, coast = self._integrity.track.last, self._reckoner.last_coast
        if last is None or not self._integrity.hypotheses.live:
            return
        self.other_track_m = other_track_m
        if coast is None:
            self._origin, self._ins_aiding_error_m = (last.fix, inf), inf
        else:
            distance_m = _compute_distance_m(coast, last.lat_deg, last.lon_deg)
            self._ins_aiding_error_m = distance_m + (coast.radius95_m or inf)

    def bound_trusted_fix(self, result: IntegrityResult, reserve_s: float | None) -> Trust:
        step = result.step
        self.clear_doubts()
        radius95_m = step.radius95_m + step.stale_m + step.speed_mps * step.fix.late_s
        if radius95_m >= self._limit_m:
            reserve_s = 0.0
        return Trust(
            "trusted", (), step.lat_deg, step.lon_deg, radius95_m, reserve_s, None, "fix", step.accuracy_from
        )

    def bound_suspect_fix(self, result: IntegrityResult) -> Trust:
        """The fix, with a radius over the reference track, the corrected track and a second receiver."""
        step, reckoner, integrity = result.step, self._reckoner, self._integrity
        trust = Trust("suspect", result.reasons, step.lat_deg, step.lon_deg, reserve_s=0.0)
        trust.position_from, trust.accuracy_from = "fix", step.accuracy_from
        self._origin, self._origin_reckoner, self._ins_aiding_error_m = None, None, inf
        if reckoner.last_trusted_fix is None:
            self._origin = step.fix, inf
            return trust
        coast = reckoner.compute_estimate(step.fix).coast
        self.other_track_m = _compute_distance_m(coast, step.lat_deg, step.lon_deg)
        if coast.radius95_m is None:
            return trust
        speed_mps = max(reckoner.max_speed_mps, step.speed_mps)
        delay_m = compute_max_displacement_m(integrity.parameters, speed_mps, step.fix.late_s)
        around_coast_m = coast.radius95_m + self._compute_fault_margin_m(coast)
        around_fix_m = step.radius95_m + delay_m
        secondary, reference = integrity.secondary, integrity.reference
        if secondary.step is not None and "second_receiver" in integrity.hypotheses.live:
            around_fix_m = max(around_fix_m, secondary.separation_m + secondary.radius95_m)
        radius95_m = max(self.other_track_m + around_coast_m, around_fix_m)
        if coast.lat_deg is not None and coast.lon_deg is not None:
            around_coast_m = max(around_coast_m, self.other_track_m + around_fix_m)
            trust.reckoning = Reckoning(coast.lat_deg, coast.lon_deg, around_coast_m)
        if reference is not None and reference.is_known:
            radius95_m = compute_distance_m(reference.lat_deg, reference.lon_deg, step.lat_deg, step.lon_deg)
            radius95_m += (accuracy_m := integrity.parameters.reference_accuracy_m)
            trust.reckoning = Reckoning(reference.lat_deg, reference.lon_deg, accuracy_m)
        trust.radius95_m = self._ins_aiding_error_m = radius95_m
        trust.reserve_s = _scale_seconds_to_limit(coast, radius95_m, self._limit_m)
        return trust

    def bound_outage(
        self, epoch: Epoch, rejection: IntegrityResult | None
    ) -> tuple[Trust, Drift | None, float | None]:
        """For no fix or a rejected one. Also returns the drift, and the seconds to the limit for `Trust`."""
        trust = Trust(rejection.verdict, rejection.reasons) if rejection else Trust("none")
        if epoch.fix == "dead_reckoning" and self._reckoner.ins is not None:
            self._detect_ins_jump(epoch)
        if rejection and self._reckoner.last_trusted_fix is not None:
            self.other_track_m = self._compute_fault_margin_m(self._reckoner.compute_estimate(epoch).coast)
        estimate = self._estimate_position(epoch)
        if estimate is None:
            return trust, None, None
        coast, drift = estimate.coast, estimate.drift
        selected, trust.position_from = coast, "coast"
        self._was_rejected = rejection is not None
        coast_radius95_m = coast.radius95_m or inf
        if rejection:  # False fixes are aiding the inertial unit, so its own radius does not hold.
            drift, step = coast, rejection.step
            self._ins_aiding_error_m = (
                _compute_distance_m(coast, step.lat_deg, step.lon_deg) + coast_radius95_m
            )
        elif drift is not coast and drift.lat_deg is not None and self._ins_aiding_error_m < coast_radius95_m:
            selected, trust.position_from = drift, "unit"
            self._origin, self._origin_reckoner = (epoch, drift.radius95_m or inf), None
        trust.lat_deg, trust.lon_deg, trust.radius95_m = (
            selected.lat_deg,
            selected.lon_deg,
            selected.radius95_m,
        )
        last_trusted_fix = self._reckoner.last_trusted_fix
        trust.accuracy_from = None if last_trusted_fix is None else compute_fix_accuracy(last_trusted_fix)[1]
        if rejection and (self._use_reference(trust) or self._use_secondary_receiver(trust)):
            return trust, drift, None
        return trust, drift, selected.seconds_to_limit

    def preview_outage(self, epoch: Epoch) -> tuple[Trust, Drift | None, float | None]:
        """As `bound_outage` for an `epoch` without a fix, but no state changes."""
        copy = PositionBound(self._integrity, self._limit_m)
        copy._reckoner, copy._origin = self._reckoner.clone(), self._origin
        copy.other_track_m, copy._ins_aiding_error_m = self.other_track_m, self._ins_aiding_error_m
        return copy.bound_outage(epoch, None)

    def predict_return(self, fix: Epoch) -> Drift:
        """The drift that the fix at the end of an outage would have had, without its position."""
        estimate = self._estimate_position(fix)
        assert estimate is not None
        was_rejected, self._was_rejected = self._was_rejected, False
        return estimate.coast if was_rejected else estimate.drift

    def _compute_fault_margin_m(self, coast: Drift) -> float:
        """How far the truth can lie outside the coasting circle. False motion counts up to the gate."""
        offset, parameters = self._integrity.hypotheses.offset, self._integrity.parameters
        radius95_m = coast.radius95_m or 0.0
        if offset is None:
            return (parameters.fault_bound_ratio - 1) * radius95_m
        corrected_m = _compute_distance_m(coast, offset.lat_deg, offset.lon_deg)
        # Where the two tracks agree, each confirms the other, and the corrected track's error adds little.
        corrected_m += coast.fix_radius95_m + min(offset.compute_error_m(), corrected_m)
        if offset.independent_speed_mps > 0:
            corrected_m = min(corrected_m, parameters.reference_gate_radii * radius95_m)
        return max(corrected_m - radius95_m, 0.0)

    def _detect_ins_jump(self, epoch: Epoch) -> None:
        """An inertial unit's position jumps if it takes a false fix that is not on this feed."""
        last, parameters = self._last_ins_epoch or self._reckoner.last_trusted_fix, self._integrity.parameters
        if last is None or epoch.lat_deg is None or epoch.lon_deg is None:
            return
        self._last_ins_epoch = epoch
        moved_m = compute_distance_m(last.lat_deg or 0.0, last.lon_deg or 0.0, epoch.lat_deg, epoch.lon_deg)
        speed_mps = max(self._reckoner.max_speed_mps, epoch.speed_mps or 0.0, last.speed_mps or 0.0)
        max_m = compute_max_displacement_m(parameters, speed_mps, epoch.t_s - last.t_s)
        if moved_m > max_m + parameters.max_timestamp_error_m:
            self._ins_aiding_error_m += moved_m + max_m

    def _estimate_position(self, epoch: Epoch) -> Estimate | None:
        """The dead reckoning, widened for the other possible tracks. `None` if there has been no position."""
        if self._reckoner.last_trusted_fix is not None:
            estimate = self._reckoner.compute_estimate(epoch)
            coast = self._widen_drift(estimate.coast, self.other_track_m)
            if self._origin and epoch.fix != "dead_reckoning":  # The unit has stopped giving its position.
                start, radius95_m = self._origin
                from_ins = self._widen_drift(self._reckon_from_origin(start, epoch).coast, radius95_m)
                if (from_ins.radius95_m or inf) < (coast.radius95_m or inf):
                    coast = replace(from_ins, elapsed_s=coast.elapsed_s)
        elif self._origin:
            estimate = self._reckon_from_origin(self._origin[0], epoch)
            coast = self._widen_drift(estimate.coast, inf)
        else:
            return None
        if estimate.drift is estimate.coast:
            return Estimate(coast, coast)
        return Estimate(coast, self._widen_drift(estimate.drift, self._ins_aiding_error_m))

    def _reckon_from_origin(self, start: Epoch, epoch: Epoch) -> Estimate:
        self._origin_reckoner = self._origin_reckoner or self._reckoner.create_branch(start)
        return self._origin_reckoner.compute_estimate(epoch)

    def _widen_drift(self, drift: Drift, extra_m: float) -> Drift:
        if extra_m == 0:
            return drift
        radius95_m = (drift.radius95_m or inf) + extra_m
        remaining_s = _scale_seconds_to_limit(drift, radius95_m, self._limit_m)
        return replace(
            drift, radius95_m=radius95_m if radius95_m < inf else None, seconds_to_limit=remaining_s
        )

    def _use_reference(self, trust: Trust) -> bool:
        reference = self._integrity.reference
        if reference is None or not reference.is_known:
            return False
        trust.lat_deg, trust.lon_deg, trust.position_from = reference.lat_deg, reference.lon_deg, "reference"
        trust.radius95_m, trust.accuracy_from = self._integrity.parameters.reference_accuracy_m, "assumed"
        return True

    def _use_secondary_receiver(self, trust: Trust) -> bool:
        """If it disagrees with the rejected fix, has not jumped, and lies within the reference gate."""
        integrity = self._integrity
        secondary, coast_radius95_m = integrity.secondary, trust.radius95_m
        step = secondary.step
        if step is None or secondary.has_break or coast_radius95_m is None or not secondary.is_separated:
            return False
        offset_m = compute_distance_m(trust.lat_deg or 0.0, trust.lon_deg or 0.0, step.lat_deg, step.lon_deg)
        gate_m = integrity.parameters.reference_gate_radii * coast_radius95_m + secondary.radius95_m
        if secondary.radius95_m > coast_radius95_m or offset_m > gate_m:
            return False
        trust.lat_deg, trust.lon_deg, trust.radius95_m = step.lat_deg, step.lon_deg, secondary.radius95_m
        trust.position_from, trust.accuracy_from = "second_receiver", step.accuracy_from
        return True


def _compute_distance_m(drift: Drift, lat_deg: float, lon_deg: float) -> float:
    if drift.lat_deg is None or drift.lon_deg is None:
        return 0.0
    return DISTANCE_MARGIN_RATIO * compute_distance_m(drift.lat_deg, drift.lon_deg, lat_deg, lon_deg)


def _scale_seconds_to_limit(drift: Drift, radius95_m: float, limit_m: float) -> float | None:
    """The drift's countdown for a larger radius, which uses its smaller margin at the same rate."""
    if radius95_m >= limit_m or drift.radius95_m is None:
        return 0.0
    if drift.seconds_to_limit is None:
        return None
    return drift.seconds_to_limit * (limit_m - radius95_m) / (limit_m - drift.radius95_m)
