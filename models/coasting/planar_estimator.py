"""Planar dead reckoning: learns from the fixes, and creates the `CoastingOutage` when they stop."""

from typing import Final

from ..copying import Copyable
from ..modelfile import Fields
from ..vector import compute_length
from .calibration import read_bounded_number
from .growth import AGES_S, REFERENCE_AGE_S, ErrorGrowthCurve
from .instruments import (
    HEADING,
    HEADING_AND_SPEED,
    SPEED,
    Instruments,
    PropagationRule,
    make_last_velocity_rule,
)
from .model import CoastModel, compute_features
from .outage import CoastingOutage
from .path import (
    CONFIRMATION_DURATION_S,
    MAX_CONFIRMED_PRIOR_WEIGHT,
    MAX_GAP_S,
    MIN_MOVING_SPEED_MPS,
    MaxSpeed,
    PathState,
    compute_initial_state,
    compute_next_state,
)
from .scale import MAX_LOG_SCALE, MIN_LOG_SCALE, ErrorScale

ASSUMED_MAX_SPEED_MPS: Final = {
    None: 15.0,
    "fixed": 0.0,
    "boat": 8.0,
    "ship": 10.0,
    "car": 25.0,
    "drone": 20.0,
    "aircraft": 100.0,
}
"""The maximum speed assumed for each vehicle type until the vehicle has been observed moving."""
URBAN_SPEED_MPS: Final = 15.0
DEPARTURE_SPEED_FRACTION: Final = 0.75
"""A vehicle may depart at its maximum speed.

Above `URBAN_SPEED_MPS` it seldom averages more than this fraction of that speed.
"""
DEPARTURE_ACCELERATION_MPS2: Final = 4.0
MAX_REST_SPEED_MPS: Final = 0.6
"""Below this speed the bound fully covers a departure. That term falls to 0 at twice this speed."""
TRIAL_INTERVAL_S: Final = 33.0
"""Interval between the simulated outages (trials) with which `ErrorScale` measures the feed's errors."""
MIN_CONFIRMED_SAMPLE_COUNT: Final = 3
"""A track with fewer samples is tentative: it starts no trial."""
MIN_SLOPE_FRACTION: Final = 0.5
"""Each slope of the bound is at least this fraction of error ÷ age, even where the model's rate falls."""
MIN_SLOPE_MPS: Final = 0.01
TENTATIVE_HISTORY_S: Final = 20.0
"""A short steady history is weak evidence.

With `history_s` at this value, the minimum slope is half the speed.
"""
AIDED_TAIL_FRACTION: Final = 0.35
"""Past `AGES_S`, the slope is at least speed + maximum speed.

With heading and speed, it is at least this fraction of that sum.
"""
MAX_AIDED_BOUND_RATIO: Final = 1.25
"""Instruments are used unless their predicted bound exceeds this multiple of the unaided bound."""


class PathTracker(Copyable):
    """Maintains the running features. Separate from `PlanarEstimator` because training has no model yet."""

    def __init__(self, vehicle: str | None, instruments: Instruments | None = None) -> None:
        self.vehicle = vehicle
        self.assumed_max_speed_mps = ASSUMED_MAX_SPEED_MPS[vehicle]
        self.instruments = instruments or Instruments()
        self.last_sample: PathState | None = None
        self.observed_max_speed_mps = 0.0
        self.prior_weight = 1.0
        self._moving_s = 0.0

    def compute_state(
        self, t_s: float, displacement_m: complex, speed_mps: float | None, course: complex | None
    ) -> PathState:
        """Return the state at a fix that is `displacement_m` from the last sample, without storing it."""
        last = self.last_sample
        if last is None:
            return compute_initial_state(
                t_s, speed_mps, course, self.observed_max_speed_mps, self.prior_weight
            )
        return compute_next_state(last, t_s, displacement_m, speed_mps, course) if t_s > last.t_s else last

    def add_sample(self, state: PathState, north: complex) -> None:
        """Store a result of `compute_state` as the latest sample."""
        self.instruments.process_sample(state, north)
        self.last_sample = state
        if state.confirmed_speed_mps > MIN_MOVING_SPEED_MPS:
            self._moving_s += min(state.dt_s, MAX_GAP_S)
        self.observed_max_speed_mps, self.prior_weight = state.observed_max_speed_mps, state.prior_weight

    def reset_track(self) -> None:
        self.last_sample = None
        self.instruments.reset_track()

    def get_max_speed(self) -> MaxSpeed:
        is_confirmed = (
            self._moving_s >= CONFIRMATION_DURATION_S or self.prior_weight <= MAX_CONFIRMED_PRIOR_WEIGHT
        )
        return MaxSpeed(self.observed_max_speed_mps, is_confirmed)

    def compute_max_speed_mps(self, state: PathState) -> float:
        observed_mps = max(state.observed_max_speed_mps, compute_length(state.velocity_mps))
        return max(observed_mps, state.prior_weight * self.assumed_max_speed_mps)


class PlanarEstimator(Copyable):
    """Predicts the error growth curve from `path`, and scales it by the errors measured in trials."""

    def __init__(self, model: CoastModel, path: PathTracker) -> None:
        self.model, self._predictor = model, model.create_predictor()
        self.path = path
        self.unaided_scale = ErrorScale()
        """For the last-velocity rule, which uses no instruments."""
        self.aided_scale = ErrorScale()
        """For the rules that use the compass, with or without the speed log."""
        self._last_trial_s, self._aided_trial_is_due = 0.0, False

    def add_sample(self, state: PathState, north: complex) -> None:
        """Update the features and the trials. `north` is the local north unit vector."""
        self.path.add_sample(state, north)
        t_s, instruments, speed_mps = state.t_s, self.path.instruments, compute_length(state.velocity_mps)
        self.unaided_scale.advance_trials(state, instruments)
        if self.aided_scale.trials:
            self.aided_scale.advance_trials(state, instruments)
        is_tentative = state.sample_index < MIN_CONFIRMED_SAMPLE_COUNT
        is_due = is_tentative or t_s - self._last_trial_s >= TRIAL_INTERVAL_S
        can_start_trial = speed_mps > MIN_MOVING_SPEED_MPS and not is_tentative
        # The aided trial starts one sample after the unaided one, so that a board evaluates the model once
        # per step.
        if self._aided_trial_is_due and can_start_trial and not is_due:
            rule = instruments.select_rule(state)
            if rule is not None and rule.kind & HEADING:
                self.aided_scale.start_trial(t_s, rule, self._compute_curve(state, rule, self.aided_scale))
        self._aided_trial_is_due = is_due
        if is_due:
            self._last_trial_s = t_s
            if can_start_trial:
                rule = make_last_velocity_rule(state)
                self.unaided_scale.start_trial(
                    t_s, rule, self._compute_curve(state, rule, self.unaided_scale)
                )

    def reset_track(self) -> None:
        """Start a new track at the next fix. The values of `export_state` and the calibration are kept."""
        self.path.reset_track()
        self.unaided_scale.trials.clear()
        self.aided_scale.trials.clear()

    def export_state(self) -> dict[str, float]:
        """Return the values that persist between runs, except for the instruments' calibration."""
        return {
            "top_speed_mps": self.path.observed_max_speed_mps,
            "prior_share": self.path.prior_weight,
            "log_scale": self.unaided_scale.log_scale,
            "steered_log_scale": self.aided_scale.log_scale,
        }

    def restore_state(self, saved: Fields) -> None:
        self.path.observed_max_speed_mps = read_bounded_number(saved, "top_speed_mps", 0.0, 1e9)
        self.path.prior_weight = read_bounded_number(saved, "prior_share", 0.0, 1.0)
        self.unaided_scale.log_scale = read_bounded_number(saved, "log_scale", MIN_LOG_SCALE, MAX_LOG_SCALE)
        self.aided_scale.log_scale = read_bounded_number(
            saved, "steered_log_scale", MIN_LOG_SCALE, MAX_LOG_SCALE
        )

    def start_outage(self, state: PathState) -> CoastingOutage:
        rule, rule_curve, unaided_curve = self._plan_outage(state)
        return CoastingOutage(state, rule, rule_curve, unaided_curve)

    def _plan_outage(self, state: PathState) -> tuple[PropagationRule, ErrorGrowthCurve, ErrorGrowthCurve]:
        """Return the rule for an outage that starts at `state`, its curve, and the unaided curve."""
        last_velocity, rule = make_last_velocity_rule(state), self.path.instruments.select_rule(state)
        unaided_curve = self._compute_curve(state, last_velocity, self.unaided_scale)
        # Speed alone cannot detect a turn, so it does not tighten the bound.
        if rule is None or rule.kind == SPEED:
            return rule or last_velocity, unaided_curve, unaided_curve
        rule_curve = self._compute_curve(state, rule, self.aided_scale)
        max_bound_m = MAX_AIDED_BOUND_RATIO * unaided_curve.compute_bound_m(REFERENCE_AGE_S)
        if rule_curve.compute_bound_m(REFERENCE_AGE_S) > max_bound_m:
            return last_velocity, unaided_curve, unaided_curve
        return rule, rule_curve.limit_slopes(unaided_curve), unaided_curve

    def _compute_curve(self, state: PathState, rule: PropagationRule, scale: ErrorScale) -> ErrorGrowthCurve:
        speed_mps, max_speed_mps = compute_length(state.velocity_mps), self.path.compute_max_speed_mps(state)
        rates_mps = self._predictor.predict_rates_mps(compute_features(state, rule, max_speed_mps))
        factor = scale.compute_factor()
        departure_mps = 0.0
        # Outages correlate with departures: a car leaves a garage, or a ferry its berth.
        if (
            speed_mps < 2 * MAX_REST_SPEED_MPS
            and rule.kind != HEADING_AND_SPEED
            and self.path.assumed_max_speed_mps
        ):
            departure_mps = max(DEPARTURE_SPEED_FRACTION * max_speed_mps, min(max_speed_mps, URBAN_SPEED_MPS))
            departure_mps *= min(1.0, 2 - speed_mps / MAX_REST_SPEED_MPS)
        # The velocity is unconfirmed until two position increments have been observed.
        min_slope_mps = max(
            state.uncertainty_mps + speed_mps if state.sample_index < 2 else 0.0, MIN_SLOPE_MPS
        )
        if rule.kind != HEADING_AND_SPEED:
            min_slope_mps = max(
                min_slope_mps,
                speed_mps * TENTATIVE_HISTORY_S / (TENTATIVE_HISTORY_S + rule.statistics.history_s),
            )

        bounds_m, slopes_mps, previous_bound_m, previous_age_s = [0.0], [], 0.0, 0.0
        for index, age_s in enumerate(AGES_S):
            rate_mps = rates_mps[index] * factor
            if rate_mps < departure_mps:
                rate_mps = max(rate_mps, min(departure_mps, DEPARTURE_ACCELERATION_MPS2 * age_s / 2))
            slope_mps = (rate_mps * age_s - previous_bound_m) / (age_s - previous_age_s)
            slope_mps = max(slope_mps, max(min_slope_mps, MIN_SLOPE_FRACTION * rate_mps))
            previous_bound_m, previous_age_s = previous_bound_m + slope_mps * (age_s - previous_age_s), age_s
            slopes_mps.append(slope_mps)
            bounds_m.append(previous_bound_m)
        tail_mps = (speed_mps + max_speed_mps) * (
            AIDED_TAIL_FRACTION if rule.kind == HEADING_AND_SPEED else 1.0
        )
        slopes_mps.append(max(slopes_mps[-1], tail_mps))
        return ErrorGrowthCurve(bounds_m, slopes_mps)
