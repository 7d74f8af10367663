"""Error propagation during an outage, leg by leg, and its prediction. The cost is independent of the age."""

from bisect import bisect_left, bisect_right
from collections.abc import Callable
from math import cos, degrees, inf, radians, sin, sqrt
from typing import Final, NamedTuple

import numpy as np

from ..copying import Copyable
from ..earth import wrap_angle_deg
from . import EARTH_RADIUS_M, Array
from .budget import Budget
from .dynamics import (
    PSI_X,
    PSI_Y,
    RX,
    RY,
    STATE_COUNT,
    VX,
    VY,
    PathPoint,
    compute_steady_rates,
    compute_transition,
)
from .legs import MAX_LEG_S, Leg, LegSegmenter
from .paths import advance_great_circle
from .propagation import (
    INITIAL_ERROR_STATE,
    MAX_TILT_RAD,
    ErrorState,
    compute_column_sigmas,
    compute_ellipse_radius95,
)
from .widening import Misalignment

MAX_SAMPLE_GAP_S: Final = 86_400.0
"""A longer gap between samples ends the bound, because the motion during it is unknown."""

# While the motion stays within these bounds, the last prediction is interpolated in place of a new step.
_MAX_STEADY_TURN_DEG: Final = 5.0
_MAX_STEADY_SPEED_CHANGE_MPS: Final = 2.0
_MAX_STEADY_AGE_FRACTION: Final = 0.02

_SERIES_TERM_COUNT: Final = 36
"""Of the matrix exponential. It is ample for an hour, which is 4.5 radians of a Schuler cycle."""
_LOOK_AHEAD_SAMPLE_COUNT: Final = 80

# The prediction's tables are recomputed when the vehicle's state changes by one of these steps.
_TABLE_NORTH_M: Final = 20_000.0
_TABLE_SPEED_MPS: Final = 25.0
_TABLE_WANDER_RAD: Final = 0.05


class VehicleState(NamedTuple):
    """The dead-reckoned vehicle, at sea level: the weaker gravity aloft only makes the errors smaller."""

    lat_deg: float
    heading_rad: float
    speed_mps: float
    wander_rad: float = 0.0

    def to_path_point(self) -> PathPoint:
        lat_deg, heading_rad, speed_mps, wander = self
        cos_lat, sin_lat = cos(radians(lat_deg)), sin(radians(lat_deg))
        pole = cos_lat * cos(wander), -cos_lat * sin(wander), -sin_lat
        return PathPoint(heading_rad - wander, speed_mps, 0.0, 0.0, *pole)

    def advance_leg(self, leg: Leg) -> VehicleState:
        distance_m = leg.dt_s * (self.speed_mps + leg.end_speed_mps) / 2
        lat_deg, _, convergence_deg = advance_great_circle(
            self.lat_deg, 0.0, degrees(self.heading_rad + leg.turn_rad / 2), distance_m
        )
        heading_rad, wander_rad = self.heading_rad + leg.turn_rad, self.wander_rad + radians(convergence_deg)
        return VehicleState(lat_deg, heading_rad, leg.end_speed_mps, wander_rad)


class PropagatedState(NamedTuple):
    vehicle: VehicleState
    errors: ErrorState = INITIAL_ERROR_STATE


class ErrorPrediction(NamedTuple):
    """The predicted errors from one time onwards, on a straight path at the current speed."""

    ahead_s: list[float]
    """Starts at 0."""
    radii95_m: list[float]
    running_max95_m: list[float]
    """The running maximum of `radii95_m`, which can decrease during a Schuler cycle."""
    end_s: float
    """The time ahead at which the tilt exceeds `MAX_TILT_RAD`, or infinity."""
    added_misalignment: Misalignment
    """The velocity and tilt errors that the outage has added up to the start of the prediction."""

    def interpolate_radius95_m(self, ahead_s: float) -> float:
        index = bisect_right(self.ahead_s, ahead_s)
        return _interpolate_linear(
            ahead_s, self.ahead_s[index - 1 : index + 1], self.radii95_m[index - 1 : index + 1]
        )

    def compute_time_to_limit_s(
        self, limit_m: float, scale: float, compute_margin_m: Callable[[float], float]
    ) -> float:
        """The time until `scale` × radius + `compute_margin_m(ahead_s)` exceeds `limit_m`, at most `end_s`.

        It is infinity beyond the horizon. `compute_margin_m` must be non-decreasing.
        """

        def compute_inflated_m(index: int) -> float:
            return scale * self.running_max95_m[index] + compute_margin_m(self.ahead_s[index])

        crossing_index = bisect_left(range(len(self.ahead_s)), limit_m, key=compute_inflated_m)
        if crossing_index in (0, len(self.ahead_s)):
            return self.end_s if crossing_index else 0.0
        bracket_m = [compute_inflated_m(crossing_index - 1), compute_inflated_m(crossing_index)]
        return min(
            self.end_s,
            _interpolate_linear(limit_m, bracket_m, self.ahead_s[crossing_index - 1 : crossing_index + 1]),
        )


def _interpolate_linear(x: float, xs: list[float], ys: list[float]) -> float:
    """On the line through two points."""
    return ys[0] + (ys[1] - ys[0]) * (x - xs[0]) / (xs[1] - xs[0])


class ErrorPropagator:
    def __init__(self, budget: Budget, horizon_s: float) -> None:
        self._mount = budget.mount
        self._initial_variances = budget.compute_initial_sigmas() ** 2
        self._variances = compute_column_sigmas(budget) ** 2
        self._noise_rate = np.diag(budget.compute_noise_densities())
        self._ahead_s = np.concatenate([[0.0], np.geomspace(0.25, horizon_s, _LOOK_AHEAD_SAMPLE_COUNT - 1)])
        ratios = self._ahead_s[:, None] / np.arange(1, _SERIES_TERM_COUNT + 1)
        self._series = np.insert(ratios.cumprod(axis=1), 0, 1.0, axis=1)  # tᵏ / k!
        self._joint = np.zeros((2 * STATE_COUNT, len(self._variances)))
        self._table_key: tuple[int, ...] = ()
        self._tables = np.empty(0), np.empty(0)

    def advance_leg(self, state: PropagatedState, leg: Leg) -> PropagatedState:
        vehicle = state.vehicle.advance_leg(leg)
        step = compute_transition(
            self._mount, state.vehicle.to_path_point(), vehicle.to_path_point(), leg.dt_s
        )
        return PropagatedState(vehicle, state.errors.apply_transition(step, leg.dt_s, self._noise_rate))

    def predict_errors(self, state: PropagatedState) -> ErrorPrediction:
        """With steady rates, x(τ) = Φ(τ) x + Γ(τ) G sources. Φ and Γ are cached."""
        point = state.vehicle.to_path_point()
        rates = compute_steady_rates(self._mount, point)
        table_key = (
            round(radians(state.vehicle.lat_deg) * EARTH_RADIUS_M / _TABLE_NORTH_M),
            round(point.speed_mps * cos(point.heading_rad) / _TABLE_SPEED_MPS),
            round(point.speed_mps * sin(point.heading_rad) / _TABLE_SPEED_MPS),
            round(state.vehicle.wander_rad / _TABLE_WANDER_RAD),
        )
        if table_key != self._table_key:
            self._table_key, self._tables = table_key, self._compute_steady_tables(rates[:, :STATE_COUNT])
        rows, noise = self._tables
        joint = self._joint
        joint[:STATE_COUNT], joint[STATE_COUNT:, STATE_COUNT:] = (
            state.errors.sensitivity,
            rates[:, STATE_COUNT:],
        )
        covariance = (joint * self._variances) @ joint.T
        covariance[:STATE_COUNT, :STATE_COUNT] += state.errors.noise
        xx, yy, tilt_x, tilt_y, xy = np.einsum("ijk,ijk->ij", rows[0] @ covariance, rows[1]) + noise
        radii_m = compute_ellipse_radius95(abs(xx), xy, abs(yy))
        added_variances = (covariance.diagonal()[:STATE_COUNT] - self._initial_variances).tolist()
        return ErrorPrediction(
            self._ahead_s.tolist(),
            radii_m.tolist(),
            np.maximum.accumulate(radii_m).tolist(),
            self._find_end_s((tilt_x + tilt_y) / 2),
            Misalignment(
                sqrt(max(0.0, added_variances[VX], added_variances[VY])),
                sqrt(max(0.0, added_variances[PSI_X], added_variances[PSI_Y])),
            ),
        )

    def _find_end_s(self, tilt_variance_rad2: Array) -> float:
        ended = ~(tilt_variance_rad2 < MAX_TILT_RAD**2)
        crossing_index = int(ended.argmax())
        if crossing_index == 0:
            return 0.0 if ended[0] else inf
        bracket = slice(crossing_index - 1, crossing_index + 1)
        return _interpolate_linear(
            MAX_TILT_RAD**2, tilt_variance_rad2[bracket].tolist(), self._ahead_s[bracket].tolist()
        )

    def _compute_steady_tables(self, dynamics: Array) -> tuple[Array, Array]:
        """The left and right rows of [Φ Γ] for five entries of the covariance, and the random-walk terms."""
        powers = [np.eye(STATE_COUNT)]
        for _ in range(_SERIES_TERM_COUNT - 1):
            powers.append(powers[-1] @ dynamics)
        stacked = np.array(powers).swapaxes(0, 1)
        phi_gamma = np.concatenate([self._series[:, :-1] @ stacked, self._series[:, 1:] @ stacked], axis=2)
        rows = phi_gamma[[[RX, RY, PSI_X, PSI_Y, RX], [RX, RY, PSI_X, PSI_Y, RY]]]
        growth = (rows[0, ..., :STATE_COUNT] * rows[1, ..., :STATE_COUNT]) @ self._noise_rate.diagonal()
        noise = np.zeros_like(growth)
        noise[:, 1:] = np.cumsum((growth[:, 1:] + growth[:, :-1]) / 2 * np.diff(self._ahead_s), axis=1)
        return rows, noise


class MotionSample(NamedTuple):
    elapsed_s: float
    heading_deg: float | None
    speed_mps: float

    def is_near(self, other: MotionSample) -> bool:
        turn_deg = wrap_angle_deg((self.heading_deg or 0.0) - (other.heading_deg or 0.0))
        return (
            abs(turn_deg) < _MAX_STEADY_TURN_DEG
            and abs(self.speed_mps - other.speed_mps) < _MAX_STEADY_SPEED_CHANGE_MPS
        )


class PhysicsTracker(Copyable):
    """One outage, from samples of heading and speed. The first sample's values apply from its start."""

    def __init__(
        self, propagator: ErrorPropagator, lat_deg: float, heading_deg: float | None, speed_mps: float
    ) -> None:
        self._propagator = propagator
        self._segmenter = LegSegmenter(heading_deg, speed_mps)
        self._committed = PropagatedState(VehicleState(lat_deg, radians(heading_deg or 0.0), speed_mps))
        self._has_ended = False
        self._last_sample = MotionSample(0.0, heading_deg, speed_mps)
        self.propagated_sample = self._last_sample
        """The sample at which `prediction` starts."""
        self.prediction = propagator.predict_errors(self._committed)

    def update_radius_m(self, elapsed_s: float, heading_deg: float | None, speed_mps: float) -> float | None:
        """The 95% radius, or `None` once the errors have left the linear model's range."""
        sample, last_sample = MotionSample(elapsed_s, heading_deg, speed_mps), self._last_sample
        self._last_sample = sample
        self._has_ended = self._has_ended or elapsed_s - last_sample.elapsed_s > MAX_SAMPLE_GAP_S
        if self._has_ended:
            return None
        ahead_s = elapsed_s - self.propagated_sample.elapsed_s
        if ahead_s > min(_MAX_STEADY_AGE_FRACTION * elapsed_s, MAX_LEG_S) or not sample.is_near(
            self.propagated_sample
        ):
            if last_sample is not self.propagated_sample and not sample.is_near(last_sample):
                self._propagate_to(
                    last_sample
                )  # A sudden manoeuvre must not be spread over the skipped samples.
            self.prediction = self._propagator.predict_errors(self._propagate_to(sample))
            self.propagated_sample, ahead_s = sample, 0.0
        self._has_ended = ahead_s >= self.prediction.end_s
        return None if self._has_ended else self.prediction.interpolate_radius95_m(ahead_s)

    def _propagate_to(self, sample: MotionSample) -> PropagatedState:
        legs, is_committed = self._segmenter.compute_legs(
            sample.elapsed_s, sample.heading_deg, sample.speed_mps
        )
        state = self._committed
        for leg in legs:
            state = self._propagator.advance_leg(state, leg)
        if is_committed:
            self._committed = state
        return state
