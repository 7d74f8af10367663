"""Motion features from the fixes, as exponential moving averages sampled every `SAMPLE_INTERVAL_S`."""

from math import exp, sqrt
from typing import Final

from ..vector import compute_length, compute_separation

SAMPLE_INTERVAL_S: Final = 4.75
"""5 s, less a margin for timestamp jitter."""
MAX_GAP_S: Final = 20.0
"""Across a longer gap between fixes, the mean velocity is a poor estimate of the current velocity."""

# Time constants of the moving averages: about one manoeuvre, one leg, and the long-term handling.
SHORT_TIME_CONSTANT_S: Final = 30.0
MEDIUM_TIME_CONSTANT_S: Final = 240.0
LONG_TIME_CONSTANT_S: Final = 1500.0

MAX_JITTER_MPS: Final = 0.5
"""Upper limit of the mean velocity jitter that waves and receiver noise can explain."""
JITTER_TIME_CONSTANT_S: Final = 100.0
CHANGE_JITTER_FACTOR: Final = 3.0
MOTION_JITTER_FACTOR: Final = 1.5
"""Noise thresholds as multiples of `jitter_mps`: for a change from the mean, and for the velocity itself."""
FIRST_STEP_NOISE_M: Final = 3.0
"""Assumed error of the first position increment, before a second one is available for comparison."""
MAX_DISCREPANCY_MPS2: Final = 2.5
"""If the reported and the differenced velocity differ by more than this × `dt_s`, one is an outlier."""
MAX_ACCELERATION_MPS2: Final = 5.0
"""0.5 g for a whole sample interval. A position that implies more is treated as an outlier."""
MAX_VEHICLE_SPEED_MPS: Final = 300.0

MIN_MOVING_SPEED_MPS: Final = 0.7
"""A stationary receiver, even indoors, seldom drifts in one direction at this speed for minutes."""
PRIOR_TIME_CONSTANT_S: Final = 200.0
"""Time constant, in time spent moving, with which observed speeds replace the assumed maximum speed."""
MAX_SPEED_TIME_CONSTANT_S: Final = 6 * 3600.0
"""The observed maximum speed decays only while moving, so a parked vehicle retains it."""
CONFIRMATION_DURATION_S: Final = 60.0
"""The time spent moving that confirms the maximum speed. Noise at rest seldom accumulates to it."""
MAX_CONFIRMED_PRIOR_WEIGHT: Final = exp(-CONFIRMATION_DURATION_S / PRIOR_TIME_CONSTANT_S)
"""`prior_weight` decays only while moving, so a stored value below this implies that duration."""


class MaxSpeed:
    def __init__(self, observed_mps: float = 0.0, is_confirmed: bool = False) -> None:
        self.observed_mps = observed_mps
        """The highest speed that the reported velocity and the positions both showed for two samples."""
        self.is_confirmed = is_confirmed
        """Whether the vehicle has been observed under way. Until then, `observed_mps` may be noise."""


class VelocityStatistics:
    """Moving averages of a velocity's variability, which predict the error of holding it constant."""

    __slots__ = (
        "deviation_mps",
        "history_s",
        "long_trend_mps",
        "mean_mps",
        "medium_deviation_mps",
        "medium_trend_mps",
        "rms_trend_mps",
        "short_deviation_mps",
        "slow_mean_mps",
    )

    def __init__(self, velocity_mps: complex) -> None:
        self.history_s = 0.0
        self.mean_mps = velocity_mps
        self.slow_mean_mps = velocity_mps
        self.deviation_mps = 0.0
        """|latest velocity − `mean_mps`|. The *trend* is |`mean_mps` − `slow_mean_mps`|."""
        self.short_deviation_mps = 0.0
        self.medium_deviation_mps = 0.0
        self.medium_trend_mps = 0.0
        self.long_trend_mps = 0.0
        self.rms_trend_mps = 0.0

    def add_sample(self, velocity_mps: complex, dt_s: float) -> VelocityStatistics:
        """Return the statistics with one more sample.

        Each average is arithmetic until `history_s` reaches its time constant.
        """
        updated = VelocityStatistics(velocity_mps)
        short_weight = dt_s / SHORT_TIME_CONSTANT_S if dt_s < SHORT_TIME_CONSTANT_S else 1.0
        observed_s = dt_s if dt_s < SHORT_TIME_CONSTANT_S else SHORT_TIME_CONSTANT_S
        history_s = self.history_s + observed_s
        updated.history_s = history_s = (
            history_s if history_s < LONG_TIME_CONSTANT_S else LONG_TIME_CONSTANT_S
        )
        long_weight = observed_s / history_s
        medium_weight = (
            long_weight if history_s < MEDIUM_TIME_CONSTANT_S else observed_s / MEDIUM_TIME_CONSTANT_S
        )
        short_weight = long_weight if history_s < SHORT_TIME_CONSTANT_S else short_weight
        updated.deviation_mps = deviation = compute_separation(velocity_mps, self.mean_mps)
        updated.mean_mps = mean = _interpolate_vector(self.mean_mps, velocity_mps, short_weight)
        updated.slow_mean_mps = slow_mean = _interpolate_vector(
            self.slow_mean_mps, velocity_mps, medium_weight
        )
        trend = compute_separation(mean, slow_mean)
        updated.short_deviation_mps = self.short_deviation_mps + short_weight * (
            deviation - self.short_deviation_mps
        )
        updated.medium_deviation_mps = self.medium_deviation_mps + medium_weight * (
            deviation - self.medium_deviation_mps
        )
        updated.medium_trend_mps = self.medium_trend_mps + medium_weight * (trend - self.medium_trend_mps)
        updated.long_trend_mps = self.long_trend_mps + long_weight * (trend - self.long_trend_mps)
        updated.rms_trend_mps = sqrt(
            (1 - long_weight) * self.rms_trend_mps * self.rms_trend_mps + long_weight * trend * trend
        )
        return updated


class PathState:
    """The motion state at one fix. It is not modified once returned, so copies of a tracker may share it."""

    __slots__ = (
        "confirmed_speed_mps",
        "displacement_m",
        "dt_s",
        "jitter_mps",
        "mean_speed_mps",
        "mean_velocity_mps",
        "observed_max_speed_mps",
        "prior_weight",
        "sample_index",
        "statistics",
        "t_s",
        "uncertainty_mps",
        "velocity_mps",
    )

    def __init__(
        self,
        t_s: float,
        velocity_mps: complex,
        uncertainty_mps: float,
        statistics: VelocityStatistics,
        observed_max_speed_mps: float,
        prior_weight: float,
    ) -> None:
        self.t_s = t_s
        self.velocity_mps = velocity_mps
        """The velocity to extrapolate: the recent mean, unless the latest differs significantly."""
        self.uncertainty_mps = uncertainty_mps
        """The difference between the reported velocity and the one differenced from positions."""
        self.statistics = statistics
        self.observed_max_speed_mps = observed_max_speed_mps
        self.prior_weight = prior_weight
        """Weight of the assumed maximum speed, which decays from 1 to 0."""
        self.sample_index = 0
        """The number of earlier samples on this track."""
        self.dt_s = 0.0
        """Time since the previous sample. `displacement_m` covers the same interval."""
        self.displacement_m = 0j
        self.mean_velocity_mps = velocity_mps
        """The mean velocity since the previous sample."""
        self.confirmed_speed_mps = 0.0
        """The smaller of the reported speed and the speed differenced from positions."""
        self.mean_speed_mps = 0.0
        """The average of `confirmed_speed_mps` over `MEDIUM_TIME_CONSTANT_S`."""
        self.jitter_mps = 0.0


def compute_initial_state(
    t_s: float,
    speed_mps: float | None,
    course: complex | None,
    observed_max_speed_mps: float,
    prior_weight: float,
) -> PathState:
    """Return the state at a track's first fix. `course` is a unit vector."""
    if speed_mps is None:
        velocity, uncertainty = 0j, MAX_VEHICLE_SPEED_MPS
    elif course is None:
        velocity, uncertainty = 0j, 1.5 * speed_mps
    else:  # not yet confirmed by a position increment
        velocity, uncertainty = speed_mps * course, speed_mps
    state = PathState(
        t_s, velocity, uncertainty, VelocityStatistics(velocity), observed_max_speed_mps, prior_weight
    )
    state.mean_speed_mps = speed_mps or 0.0
    return state


def compute_next_state(
    previous: PathState, t_s: float, displacement_m: complex, speed_mps: float | None, course: complex | None
) -> PathState:
    """Return the state at a fix that is `displacement_m` from `previous`."""
    dt_s = t_s - previous.t_s
    if dt_s < SAMPLE_INTERVAL_S / 2:  # Too short to give a velocity, so merge it with the previous interval.
        dt_s, displacement_m = dt_s + previous.dt_s, displacement_m + previous.displacement_m
    step_velocity = displacement_m / dt_s
    innovation = compute_separation(step_velocity, previous.velocity_mps)
    max_innovation = MAX_ACCELERATION_MPS2 * dt_s + previous.uncertainty_mps
    if innovation > max_innovation:
        step_velocity = previous.velocity_mps + (step_velocity - previous.velocity_mps) * (
            max_innovation / innovation
        )
    confirmed_speed = compute_length(step_velocity)
    if speed_mps is None:
        latest_velocity = step_velocity
        uncertainty = (
            abs(step_velocity - previous.mean_velocity_mps)
            if previous.sample_index
            else confirmed_speed + FIRST_STEP_NOISE_M / dt_s
        )
    else:
        latest_velocity = (
            course if course is not None else step_velocity / confirmed_speed if confirmed_speed else 0j
        ) * speed_mps
        uncertainty = compute_separation(latest_velocity, step_velocity)
        if dt_s > MAX_GAP_S:
            step_velocity = latest_velocity
        elif uncertainty > MAX_DISCREPANCY_MPS2 * dt_s:
            # Use whichever of the two is closer to the previous velocity.
            step_velocity = latest_velocity = (
                step_velocity
                if innovation < abs(latest_velocity - previous.velocity_mps)
                else latest_velocity
            )
        confirmed_speed = speed_mps if speed_mps < confirmed_speed else confirmed_speed

    statistics = previous.statistics if previous.sample_index else VelocityStatistics(step_velocity)
    statistics = statistics.add_sample(step_velocity, dt_s)
    mean = statistics.mean_mps
    change = compute_separation(latest_velocity, mean)
    jitter = previous.jitter_mps
    clipped_change = change if change < MAX_JITTER_MPS else MAX_JITTER_MPS
    jitter += (clipped_change - jitter) * dt_s / (dt_s + JITTER_TIME_CONSTANT_S)
    velocity = _suppress_noise(
        mean + _suppress_noise(latest_velocity - mean, CHANGE_JITTER_FACTOR * jitter),
        MOTION_JITTER_FACTOR * jitter,
    )

    max_speed, prior_weight = previous.observed_max_speed_mps, previous.prior_weight
    observed_s = dt_s if dt_s < MAX_GAP_S else MAX_GAP_S
    if (
        confirmed_speed > MIN_MOVING_SPEED_MPS
        and compute_length(statistics.slow_mean_mps) > MIN_MOVING_SPEED_MPS
    ):
        max_speed *= 1 - observed_s / MAX_SPEED_TIME_CONSTANT_S
        prior_weight *= 1 - observed_s / PRIOR_TIME_CONSTANT_S
    # The speed must persist for two samples. The vector mean cancels a jump to an outlier and back.
    if confirmed_speed > max_speed:
        two_step_speed = abs(step_velocity + previous.mean_velocity_mps) / 2
        max_speed = max(max_speed, min(confirmed_speed, previous.confirmed_speed_mps, two_step_speed))

    state = PathState(t_s, velocity, uncertainty, statistics, max_speed, prior_weight)
    state.sample_index = previous.sample_index + 1
    state.displacement_m = displacement_m
    state.mean_velocity_mps = step_velocity
    state.dt_s, state.confirmed_speed_mps, state.jitter_mps = dt_s, confirmed_speed, jitter
    history_s, mean_speed = statistics.history_s, previous.mean_speed_mps
    window_s = history_s if history_s < MEDIUM_TIME_CONSTANT_S else MEDIUM_TIME_CONSTANT_S
    state.mean_speed_mps = mean_speed + (confirmed_speed - mean_speed) * observed_s / window_s
    return state


def _suppress_noise(velocity_mps: complex, noise_mps: float) -> complex:
    """Apply a soft threshold: `velocity_mps` is unchanged well above `noise_mps`, and tends to 0 below."""
    magnitude_mps = compute_length(velocity_mps)
    if magnitude_mps <= 1e-6:
        return 0j
    square = noise_mps * noise_mps / (magnitude_mps * magnitude_mps)
    return velocity_mps / (1 + square * square * square)


def _interpolate_vector(start: complex, end: complex, weight: float) -> complex:
    return start + (end - start) * weight
