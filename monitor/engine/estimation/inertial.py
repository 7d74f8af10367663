"""The drift estimator for an INS: a PP-LSSVM, checked by the physics model and scaled by measured errors.

radius = hypot(the last fix's radius, scale × the model's radius + the added radius)
"""

from math import hypot, inf, sqrt
from typing import Any, Final

import numpy as np

from navwatch.models.coasting.path import MaxSpeed
from navwatch.models.copying import Copyable
from navwatch.models.dop import CIRCLE_95_SIGMAS
from navwatch.models.drift.model import MIN_RADIUS_M, DriftModel
from navwatch.models.earth import compute_distance_m
from navwatch.models.inertial.budget import Budget
from navwatch.models.inertial.live import ErrorPrediction, ErrorPropagator, PhysicsTracker
from navwatch.models.inertial.rescaling import MAX_SCORE_COUNT, Scores, append_score, compute_radius_scale
from navwatch.models.inertial.widening import (
    REALIGNMENT_TIME_CONSTANT_S,
    Misalignment,
    compute_cold_start_misalignment,
)
from navwatch.models.modelfile import Fields, Float64

from ...epoch import Epoch
from ...records import Drift
from .drift_estimator import HORIZON_S, compute_fix_radius95_m
from .inertial_outage import InertialOutage, RadiusInflation
from .motion import MotionTracker

LSSVM_RATIO_RANGE: Final = (0.97, 1.10)
"""The LSSVM radius is reported while its ratio to the physics radius is in this range."""

MIN_SCORED_DURATION_S: Final = 5.0
"""After a shorter outage, the errors of the two fixes dominate the INS error."""
SIGNIFICANT_ERROR_FACTOR: Final = 2.0
"""An error above this multiple of the two fixes' combined radius is scored, however small the INS radius."""
MAX_INFLATION_FRACTION: Final = 0.1
"""If the inflation exceeds this fraction of the INS radius, an error inside the radius is not scored."""
MAX_STORED_PROFILE_COUNT: Final = 8
"""The state stores scores for this many INS profiles, so that trying another unit file loses none."""

ALIGNMENT_DURATION_S: Final = 20 * REALIGNMENT_TIME_CONSTANT_S
FIRST_FIX_DURATION_S: Final = 1.0
"""The aided time credited to the first fix after an outage."""

RESERVE_RADIUS_FACTOR: Final = LSSVM_RATIO_RANGE[1]
"""The reserve uses the physics model, and the outage may report an LSSVM radius this many times larger."""

# The cached reserve is recomputed after this timeout, or when `margin_m` or the speed changes by more than
# its tolerance. `RESERVE_RADIUS_FACTOR` exceeds the effect of both tolerances.
RESERVE_CACHE_TIMEOUT_S: Final = 60.0
RESERVE_MARGIN_TOLERANCE: Final = 0.02
RESERVE_SPEED_TOLERANCE: Final = 0.05
MIN_RESERVE_SPEED_TOLERANCE_MPS: Final = 0.2
PREDICTION_SPEED_TOLERANCE_MPS: Final = 3.0
"""The same for the cached physics prediction, which depends on the speed much less than the inflation."""


class InsProfile:
    """An INS's error budget and models.

    All copies of an estimator share one instance, so a model trained in the background reaches each.
    """

    def __init__(
        self,
        budget: Budget,
        model: DriftModel | None = None,
        has_initial_velocity_error: bool = False,
        has_initial_tilt_error: bool = False,
    ) -> None:
        """An initial error that the unit file specifies is used unchanged, however short the aided time."""
        self.budget = budget
        self.model = model
        self.physics = ErrorPropagator(budget, HORIZON_S)
        self.key = budget.compute_fingerprint()
        self._has_initial_velocity_error = has_initial_velocity_error
        self._has_initial_tilt_error = has_initial_tilt_error

    def exclude_specified_errors(self, errors: Misalignment) -> Misalignment:
        return Misalignment(
            0.0 if self._has_initial_velocity_error else errors.velocity_mps,
            0.0 if self._has_initial_tilt_error else errors.tilt_rad,
        )


class InertialEstimator(Copyable):
    """A `DriftEstimator` for an INS.

    It uses the physics model while `ins.model` is `None`. An outage keeps the model that it started with.
    """

    def __init__(self, ins: InsProfile, limit_m: float) -> None:
        self.ins = ins
        self.scale = 1.0
        self.max_speed = MaxSpeed()
        self._limit_m = limit_m
        self._scores: dict[str, Scores] = {}
        self._last_fix = Epoch(0.0)
        self._motion = MotionTracker()
        self._platform_reports_velocity = False
        self._misalignment = compute_cold_start_misalignment(ins.budget)
        """The misalignment at `_aided_since_s`, the start of the current run of fixes."""
        self._aided_since_s: float | None = None
        self._outage: InertialOutage | None = None
        self._last_drift: Drift | None = None
        self._reserve_cache = _ReserveCache()

    @property
    def model(self) -> DriftModel | None:
        return self.ins.model

    def process_fix(self, epoch: Epoch) -> None:
        outage, self._outage = self._outage, None
        self._last_fix = epoch
        if outage is not None:
            self._end_outage(outage, epoch)
        if self._aided_since_s is None:
            self._aided_since_s = epoch.t_s - (0.0 if outage is None else FIRST_FIX_DURATION_S)
        self._motion.process_epoch(epoch)

    def predict_drift(self, epoch: Epoch) -> Drift:
        outage, motion = self._outage, self._motion
        if outage is None:
            ins = self.ins
            outage = self._outage = InertialOutage(
                ins.physics, ins.model, self._create_inflation(), self._last_fix, motion, epoch
            )
            self._misalignment, self._aided_since_s = self._compute_misalignment(), None
        physics_m, lssvm_m = outage.advance_to(epoch, motion)
        self._platform_reports_velocity = motion.has_reported_velocity
        fix_radius_m = self._compute_fix_radius95_m()
        drift = self._last_drift = Drift(
            elapsed_s=outage.elapsed_s,
            radius95_m=None,
            seconds_to_limit=0.0,
            basis="physics",
            lssvm_radius95_m=None if lssvm_m is None else hypot(lssvm_m, fix_radius_m),
            lat_deg=epoch.lat_deg,
            lon_deg=epoch.lon_deg,
            motion=motion.source,
            heading_deg=motion.heading_deg if motion.heading_is_true else None,
            speed_mps=motion.speed_mps,
            fix_radius95_m=fix_radius_m,
            unit_scale=self.scale,
        )
        if physics_m is None:
            return drift
        drift.physics_radius95_m = hypot(physics_m, fix_radius_m)
        model_m, ratio = physics_m, 1.0
        if lssvm_m is not None:
            lssvm_ratio = lssvm_m / hypot(physics_m, MIN_RADIUS_M)
            if LSSVM_RATIO_RANGE[0] <= lssvm_ratio <= LSSVM_RATIO_RANGE[1]:
                drift.basis, model_m, ratio = "lssvm", lssvm_m, lssvm_ratio

        inflation_m = outage.inflation.compute_radius95_m(outage.elapsed_s)
        ins_radius_m = self.scale * model_m + max(self.scale, 1.0) * inflation_m
        if epoch.fix == "dead_reckoning" and epoch.position_sigma_m is not None:
            floor_m = _subtract_in_quadrature(CIRCLE_95_SIGMAS * epoch.position_sigma_m, fix_radius_m)
            floor_ratio = max(1.0, floor_m / max(ins_radius_m, MIN_RADIUS_M))
        else:
            floor_m, floor_ratio = 0.0, 1.0
        ins_radius_m = max(ins_radius_m, floor_m)
        drift.added_radius95_m = ins_radius_m - self.scale * model_m
        drift.radius95_m = hypot(ins_radius_m, fix_radius_m)

        outage.limit_exceeded = outage.limit_exceeded or drift.radius95_m >= self._limit_m
        # Assume that the reported radius grows in proportion to the physics radius.
        if not outage.limit_exceeded:
            start_age_s = outage.physics.propagated_sample.elapsed_s
            margin_m = _subtract_in_quadrature(self._limit_m, fix_radius_m) / floor_ratio
            limit_age_s = self._compute_limit_age_s(
                margin_m, outage.physics.prediction, start_age_s, ratio, outage.inflation
            )
            drift.seconds_to_limit = None if limit_age_s == inf else max(0.0, limit_age_s - outage.elapsed_s)
        return drift

    def compute_reserve_s(self) -> float | None:
        fix, motion, cache = self._last_fix, self._motion, self._reserve_cache
        margin_m = _subtract_in_quadrature(self._limit_m, self._compute_fix_radius95_m())
        speed_mps = motion.speed_mps or 0.0
        if (
            fix.t_s >= cache.bound_expiry_s
            or abs(speed_mps - cache.bound_speed_mps) > PREDICTION_SPEED_TOLERANCE_MPS
        ):
            cache.predicted_bound = None
        observes_heading = self._platform_reports_velocity or (
            motion.compass.reading is not None and not motion.compass.is_frozen
        )
        observes_speed = self._platform_reports_velocity or (
            motion.log.reading is not None and not motion.log.is_frozen
        )
        if cache.predicted_bound is None:
            tracker = PhysicsTracker(self.ins.physics, fix.lat_deg or 0.0, motion.heading_deg, speed_mps)
            cache.predicted_bound, cache.bound_expiry_s = (
                tracker.prediction,
                fix.t_s + RESERVE_CACHE_TIMEOUT_S,
            )
            cache.bound_speed_mps = speed_mps
        elif (
            abs(margin_m - cache.margin_m) <= RESERVE_MARGIN_TOLERANCE * margin_m
            and abs(speed_mps - cache.speed_mps)
            <= max(RESERVE_SPEED_TOLERANCE * speed_mps, MIN_RESERVE_SPEED_TOLERANCE_MPS)
            and cache.observability == (observes_heading, observes_speed)
            and fix.t_s < cache.expiry_s
        ):
            return cache.time_to_limit_s
        inflation = self._create_inflation()
        inflation.record_speed(speed_mps)
        if not observes_heading:
            inflation.heading.mark_unobserved()
        if not observes_speed:
            inflation.speed.mark_unobserved()
        limit_age_s = self._compute_limit_age_s(
            margin_m / RESERVE_RADIUS_FACTOR, cache.predicted_bound, 0.0, 1.0, inflation
        )
        cache.time_to_limit_s = None if limit_age_s == inf else limit_age_s
        cache.margin_m, cache.speed_mps = margin_m, speed_mps
        cache.observability = observes_heading, observes_speed
        cache.expiry_s = (
            fix.t_s + FIRST_FIX_DURATION_S if self._compute_aided_duration_s() < ALIGNMENT_DURATION_S else inf
        )
        return cache.time_to_limit_s

    def reset_track(self) -> None:
        if self._outage is not None:
            self._outage.can_be_scored = False
        self._motion.clear_position_history()
        self._reserve_cache = _ReserveCache()

    def export_state(self) -> dict[str, Any]:
        return {"scores": {key: Float64(np.array(scores)) for key, scores in self._scores.items()}}

    def restore_state(self, saved: Fields) -> None:
        self._scores = _parse_scores(saved)
        if self.ins.key in self._scores:
            self._store_scores(self._scores[self.ins.key])

    def _score_outage(self, error_m: float, drift: Drift) -> None:
        """Update `scale` from `error_m`, measured at the end of an outage, if it tests the error budget."""
        if drift.physics_radius95_m is None or drift.elapsed_s < MIN_SCORED_DURATION_S:
            return
        noise_m = hypot(drift.fix_radius95_m, compute_fix_radius95_m(self._last_fix))
        model_m = max(_subtract_in_quadrature(drift.physics_radius95_m, drift.fix_radius95_m), MIN_RADIUS_M)
        scaled_m, added_m = self.scale * model_m, drift.added_radius95_m or 0.0
        if model_m < noise_m and scaled_m < noise_m and error_m < SIGNIFICANT_ERROR_FACTOR * noise_m:
            return
        ins_error_m = _subtract_in_quadrature(error_m, noise_m)
        if added_m > MAX_INFLATION_FRACTION * scaled_m and ins_error_m <= scaled_m + added_m:
            return
        score = ins_error_m / (model_m + added_m / self.scale)
        self._store_scores(append_score(self._scores.get(self.ins.key, ()), score))

    def _store_scores(self, scores: Scores) -> None:
        others = [item for item in self._scores.items() if item[0] != self.ins.key]
        self._scores = dict([*others[1 - MAX_STORED_PROFILE_COUNT :], (self.ins.key, scores)])
        self.scale = compute_radius_scale(scores)
        self._reserve_cache = _ReserveCache()

    def _end_outage(self, outage: InertialOutage, fix: Epoch) -> None:
        self._misalignment = self._misalignment.grow_in_outage(
            outage.elapsed_s, outage.physics.prediction.added_misalignment
        )
        self._reserve_cache.expiry_s = -inf
        drift = self._last_drift
        if drift is None or not outage.can_be_scored or fix.after_clock_step or not outage.is_current(fix):
            return
        if not (drift.lat_deg is None or drift.lon_deg is None or fix.lat_deg is None or fix.lon_deg is None):
            self._score_outage(
                compute_distance_m(drift.lat_deg, drift.lon_deg, fix.lat_deg, fix.lon_deg), drift
            )

    def _compute_fix_radius95_m(self) -> float:
        return compute_fix_radius95_m(self._last_fix) if self.ins.budget.initial_position_m is None else 0.0

    def _compute_aided_duration_s(self) -> float:
        return 0.0 if self._aided_since_s is None else max(0.0, self._last_fix.t_s - self._aided_since_s)

    def _compute_misalignment(self) -> Misalignment:
        aided_duration_s = self._compute_aided_duration_s()
        if aided_duration_s >= ALIGNMENT_DURATION_S:
            return Misalignment()
        return self.ins.exclude_specified_errors(self._misalignment.decay_with_fixes(aided_duration_s))

    def _create_inflation(self) -> RadiusInflation:
        return RadiusInflation(
            self.ins.budget, self._last_fix.t_s, self._compute_misalignment(), self.max_speed.observed_mps
        )

    def _compute_limit_age_s(
        self,
        margin_m: float,
        predicted_bound: ErrorPrediction,
        start_age_s: float,
        ratio: float,
        inflation: RadiusInflation,
    ) -> float:
        """Return the outage age at which the INS radius exceeds `margin_m`.

        `predicted_bound` starts at `start_age_s`.
        """
        added_scale = max(self.scale, 1.0)
        return start_age_s + predicted_bound.compute_time_to_limit_s(
            margin_m,
            self.scale * ratio,
            lambda ahead_s: added_scale * inflation.compute_radius95_m(start_age_s + ahead_s),
        )


def read_stored_scale(budget: Budget, saved: Fields) -> float:
    """Return the scale for `budget` from a state's `inertial` section, or 1 if it has none."""
    return compute_radius_scale(_parse_scores(saved).get(budget.compute_fingerprint(), ()))


def _parse_scores(saved: Fields) -> dict[str, Scores]:
    section = saved.get_section("scores")
    scores = {key: tuple(section.get_array(key, None)[-MAX_SCORE_COUNT:].tolist()) for key in section}
    for key, values in scores.items():
        if min(values) < 0:
            raise section.make_field_error(key, "scores of 0 or more")
    return scores


class _ReserveCache(Copyable):
    """The last result of `compute_reserve_s`, and the inputs for which it is valid."""

    def __init__(self) -> None:
        self.time_to_limit_s: float | None = None
        self.expiry_s = -inf
        self.margin_m = self.speed_mps = 0.0
        self.observability = (False, False)
        self.predicted_bound: ErrorPrediction | None = None
        self.bound_expiry_s = -inf
        self.bound_speed_mps = 0.0


def _subtract_in_quadrature(hypotenuse_m: float, side_m: float) -> float:
    """Return sqrt(`hypotenuse_m`² − `side_m`²), or 0 if `side_m` is larger."""
    return sqrt(max(0.0, hypotenuse_m - side_m)) * sqrt(hypotenuse_m + side_m)
