"""Calibrates the compass and the speed log against the fixes, and selects the propagation rule.

In this module, "current" is the water current or the wind, and "log" is the speed log: the sensor of speed
through the water. The *sensor product* is heading × speed, with the heading as a complex unit vector.
"""

from math import inf
from typing import Final

from ..copying import Copyable
from .calibration import Calibration
from .path import MAX_GAP_S, MIN_MOVING_SPEED_MPS, SHORT_TIME_CONSTANT_S, PathState, VelocityStatistics

LAST_VELOCITY: Final = 0
SPEED: Final = 1
HEADING: Final = 2
HEADING_AND_SPEED: Final = 3
"""Rule kinds. Each is a bit mask of the sensors that the rule uses."""

CALIBRATION_BLOCK_DURATION_S: Final = 57.0
"""The calibration fits means over 12 sample intervals, about a minute.

That averages out waves and steering, while the water current changes little between consecutive blocks.
"""
MIN_HISTORY_S: Final = 19.0
"""A rule is usable after it has been compared with the fixes for this long (four samples)."""
HISTORY_TIMEOUT_S: Final = 900.0
"""The estimate of the current or wind expires after this long without a sample."""
FROZEN_TIMEOUT_S: Final = 30.0
"""A reading that is exactly constant for longer than this is treated as frozen.

A false detection widens the bound for the rest of the outage. In the recording `sail-tidal`, a working
compass is constant for over 10 s in 7% of the epochs under way, and for over 30 s in 0.4%.
"""
FOULED_SPEED_FRACTION: Final = 0.3
"""A speed log that reads less than this fraction of the ground speed is treated as fouled."""
MAX_STOPPED_SPEED_MPS: Final = 0.25
WATER_CURRENT_NOISE_MPS: Final = 0.4
"""A smaller change in the current is mostly wave and steering noise, so `slow_mean_mps` is preferred."""
FAULT_THRESHOLD_MPS: Final = 0.5
FAULT_THRESHOLD_FRACTION: Final = 0.3
"""A sudden change above `FAULT_THRESHOLD_MPS` + this × speed is an instrument fault, not a current."""
STEADY_THRESHOLD_MPS: Final = 0.15
STEADY_THRESHOLD_FRACTION: Final = 0.15
"""An RMS trend below `STEADY_THRESHOLD_MPS` + this × mean speed is too small to test an instrument."""
MAX_RESIDUAL_FRACTION: Final = 0.8
"""A rule is rejected if its residual RMS trend exceeds this fraction of the ground velocity's."""
HEADING_ONLY_ERROR_FRACTION: Final = 0.3
"""With heading only: the fraction by which a turn may change the speed (current, or point of sail)."""
SPEED_ONLY_ERROR_COEFFICIENT: Final = 1.2
"""With speed only: the velocity error per unit of speed change, since a turn may accompany it."""


class PropagationRule:
    """A dead-reckoning model: velocity = `gain` × sensor product + `bias_mps`.

    The product includes only the readings that `kind` selects. With both readings, `bias_mps` is the water
    current, leeway or wind. With neither, it is the last velocity.
    """

    __slots__ = ("baseline_product", "bias_mps", "error_coefficient", "gain", "kind", "statistics")

    def __init__(
        self,
        kind: int,
        gain: complex,
        bias_mps: complex,
        statistics: VelocityStatistics,
        baseline_product: complex = 0j,
        error_coefficient: float = 0.0,
    ) -> None:
        self.kind = kind
        self.gain = gain
        self.bias_mps = bias_mps
        self.statistics = statistics
        """Statistics of the quantity that the rule assumes constant."""
        self.baseline_product = baseline_product
        """The mean sensor product when the rule was last compared with the fixes."""
        self.error_coefficient = error_coefficient
        """Velocity error in m/s per unit of difference of the sensor product from `baseline_product`."""


def make_last_velocity_rule(state: PathState) -> PropagationRule:
    return PropagationRule(LAST_VELOCITY, 0j, state.velocity_mps, state.statistics)


class Instruments(Copyable):
    """Averages the readings between samples, and estimates the gain and the current from them."""

    def __init__(self, magnetic: bool = False) -> None:
        self.magnetic = magnetic
        """True for a magnetic compass, whose offset has no prior."""
        self.calibration = Calibration()
        self.log_confirmed = False
        """True once the speed log has responded to motion, so that a constant zero from it is valid."""
        self.heading = 0j
        """The last reading, or 0 before the first."""
        self.speed_mps = -inf
        self.heading_changed_s = -inf
        self.speed_changed_s = -inf
        self.mean_heading = 0j
        """Mean over the last sample interval, or 0 with no readings.

        `mean_product` is the mean of heading × speed over that interval, or `None`.
        """
        self.mean_product: complex | None = None
        self._gain, self._gain_sigma, self._last_reading_s = 0j, 0.0, -inf
        self._heading_count, self._speed_count, self._product_count = 0, 0, 0
        self._heading_sum, self._speed_sum, self._product_sum = 0j, 0.0, 0j
        self._heading_sample_s, self._speed_sample_s, self._product_sample_s = -inf, -inf, -inf
        """The time at which each quantity was last compared with the fixes."""
        self._baseline_heading, self.baseline_speed_mps, self._baseline_product = 0j, 0.0, 0j
        self._body_statistics = VelocityStatistics(0j)
        """Statistics of the body-frame velocity, which the heading-only rule assumes constant."""
        self._water_current_statistics = VelocityStatistics(0j)
        self._block_duration_s, self._block_product, self._block_displacement_m = 0.0, 0j, 0j
        self._last_block: tuple[complex, complex] | None = None

    def add_readings(self, t_s: float, heading: complex | None, speed_mps: float | None) -> None:
        """Accumulate one epoch's readings. `heading` is a unit vector relative to north."""
        # The epoch that ends an outage is passed twice: for the prediction, then as a fix.
        if t_s == self._last_reading_s:
            return
        self._last_reading_s = t_s
        if heading is not None:
            if heading != self.heading:
                self.heading, self.heading_changed_s = heading, t_s
            self._heading_count += 1
            self._heading_sum += heading
        if speed_mps is not None:
            if speed_mps != self.speed_mps:
                self.speed_mps, self.speed_changed_s = speed_mps, t_s
            self._speed_count += 1
            self._speed_sum += speed_mps
            if heading is not None:
                self._product_count += 1
                self._product_sum += heading * speed_mps

    def process_sample(self, state: PathState, north: complex) -> None:
        """Compare the mean readings since the last sample with the mean ground velocity in `state`.

        `north` is the unit vector of local north in the planar frame of `state`. Multiplying a heading by it
        rotates the heading into that frame.
        """
        self.mean_heading, self.mean_product = 0j, None
        if not (self._heading_count or self._speed_count):
            return
        t_s, dt_s, ground_mps = state.t_s, state.dt_s, state.mean_velocity_mps
        if state.sample_index and dt_s <= MAX_GAP_S:
            if self._heading_count:
                self.mean_heading = heading = north * self._heading_sum / self._heading_count
                body_mps = ground_mps * heading.conjugate()
                if t_s - self._heading_sample_s > HISTORY_TIMEOUT_S:
                    self._body_statistics = VelocityStatistics(body_mps)
                self._body_statistics = self._body_statistics.add_sample(body_mps, dt_s)
                self._baseline_heading += (heading - self._baseline_heading) * _compute_smoothing_weight(
                    t_s - self._heading_sample_s
                )
                self._heading_sample_s = t_s
            if self._speed_count:
                speed_mps = self._speed_sum / self._speed_count
                self.baseline_speed_mps += (speed_mps - self.baseline_speed_mps) * _compute_smoothing_weight(
                    t_s - self._speed_sample_s
                )
                self._speed_sample_s = t_s
            if self._product_count:
                self.mean_product = sensor_product = north * self._product_sum / self._product_count
                self._estimate_water_current(state, dt_s, sensor_product)
        self._heading_count = self._speed_count = self._product_count = 0
        self._heading_sum, self._speed_sum, self._product_sum = 0j, 0.0, 0j

    def select_rule(self, state: PathState) -> PropagationRule | None:
        """Return the usable rule with the most sensors, or `None` if no sensor is usable."""
        t_s = state.t_s
        speed_mps = abs(state.velocity_mps)
        current = self._water_current_statistics
        body = self._body_statistics
        if (
            self._gain
            and t_s - self._product_sample_s <= HISTORY_TIMEOUT_S
            and not _is_speed_log_fouled(self.speed_mps, state)
        ):
            trend_mps = current.mean_mps - current.slow_mean_mps
            if _is_consistent(current, max(current.deviation_mps, abs(trend_mps)), state):
                bias_mps = current.mean_mps - trend_mps / (
                    1 + (abs(trend_mps) / WATER_CURRENT_NOISE_MPS) ** 2
                )
                return PropagationRule(
                    HEADING_AND_SPEED,
                    self._gain,
                    bias_mps,
                    current,
                    self._baseline_product,
                    2 * self._gain_sigma,
                )
        is_moving = speed_mps > MIN_MOVING_SPEED_MPS
        if (
            is_moving
            and t_s - self._heading_sample_s <= HISTORY_TIMEOUT_S
            and body.mean_mps
            and body.slow_mean_mps
        ):
            # The speed may change, but the angle between heading and track must be constant.
            gain = body.mean_mps * (speed_mps / abs(body.mean_mps))
            if _is_consistent(
                body, abs(gain - body.slow_mean_mps * (speed_mps / abs(body.slow_mean_mps))), state
            ):
                return PropagationRule(
                    HEADING, gain, 0j, body, self._baseline_heading, HEADING_ONLY_ERROR_FRACTION * speed_mps
                )
        if t_s - self._speed_sample_s <= MAX_GAP_S:
            course = state.velocity_mps / speed_mps if is_moving else 0j
            # The last ground speed corresponds to the baseline reading, unless the latest reading differs
            # significantly from it.
            has_changed = abs(self.speed_mps - self.baseline_speed_mps) > FAULT_THRESHOLD_FRACTION * speed_mps
            bias_mps = course * (speed_mps - (self.speed_mps if has_changed else self.baseline_speed_mps))
            return PropagationRule(
                SPEED,
                course,
                bias_mps,
                state.statistics,
                self.baseline_speed_mps + 0j,
                SPEED_ONLY_ERROR_COEFFICIENT,
            )
        return None

    def is_at_rest(self, rule: PropagationRule, speed_mps: float) -> bool:
        """Return whether |`speed_mps`| + |`rule.baseline_product`| is below `MAX_STOPPED_SPEED_MPS`.

        That is, the speed log reads near zero, as it did on average before the last fix. Always false
        without `log_confirmed`, since a disconnected speed log also reads zero.
        """
        return self.log_confirmed and abs(speed_mps) + abs(rule.baseline_product) < MAX_STOPPED_SPEED_MPS

    def reset_track(self) -> None:
        """Discard the history of the track, including the partial block. The calibration is kept."""
        self._heading_sample_s = -inf
        self._speed_sample_s = -inf
        self._product_sample_s = -inf
        self._start_block(None)

    def set_calibration(self, calibration: Calibration, log_confirmed: bool) -> None:
        self.calibration, self.log_confirmed = calibration, log_confirmed
        if calibration.block_count:
            self._gain, self._gain_sigma = calibration.estimate_gain(self.magnetic)

    def _start_block(self, last_block: tuple[complex, complex] | None) -> None:
        """Start an empty calibration block. `last_block` is `None` unless the new one directly follows it."""
        self._block_duration_s, self._block_product, self._block_displacement_m = 0.0, 0j, 0j
        self._last_block = last_block

    def _estimate_water_current(self, state: PathState, dt_s: float, sensor_product: complex) -> None:
        if _is_speed_log_fouled(abs(sensor_product), state):
            self._start_block(None)
            return
        elapsed_s = state.t_s - self._product_sample_s
        ground_mps = state.mean_velocity_mps
        old_gain = self._gain
        self._baseline_product += (sensor_product - self._baseline_product) * _compute_smoothing_weight(
            elapsed_s
        )
        self._product_sample_s = state.t_s
        self._block_duration_s += dt_s
        self._block_product += sensor_product * dt_s
        self._block_displacement_m += ground_mps * dt_s
        if self._block_duration_s >= (
            CALIBRATION_BLOCK_DURATION_S if self.calibration.block_count else MIN_HISTORY_S
        ):
            block = (
                self._block_product / self._block_duration_s,
                self._block_displacement_m / self._block_duration_s,
            )
            previous_block = self._last_block or block
            calibration = self.calibration.add_block(
                *block, block[0] - previous_block[0], block[1] - previous_block[1]
            )
            self.set_calibration(
                calibration, self.log_confirmed or min(abs(block[0]), abs(block[1])) > MIN_MOVING_SPEED_MPS
            )
            self._start_block(block)

        current_mps = ground_mps - old_gain * sensor_product
        if elapsed_s > HISTORY_TIMEOUT_S or not old_gain:
            self._water_current_statistics = VelocityStatistics(current_mps)
        self._water_current_statistics = current = self._water_current_statistics.add_sample(
            current_mps, dt_s
        )
        # Adjust the mean current for the change in gain.
        shift_mps = (old_gain - self._gain) * self._baseline_product
        current.mean_mps += shift_mps
        current.slow_mean_mps += shift_mps


def _compute_smoothing_weight(elapsed_s: float) -> float:
    return elapsed_s / SHORT_TIME_CONSTANT_S if elapsed_s < SHORT_TIME_CONSTANT_S else 1.0


def _is_speed_log_fouled(log_speed_mps: float, state: PathState) -> bool:
    return abs(log_speed_mps) < FOULED_SPEED_FRACTION * (state.confirmed_speed_mps - MIN_MOVING_SPEED_MPS)


def _is_consistent(statistics: VelocityStatistics, change_mps: float, state: PathState) -> bool:
    """Return False if `change_mps` indicates a fault, or if the sensors missed manoeuvres in the fixes."""
    if statistics.history_s < MIN_HISTORY_S:
        return False
    if change_mps > FAULT_THRESHOLD_MPS + FAULT_THRESHOLD_FRACTION * max(
        abs(state.velocity_mps), state.mean_speed_mps
    ):
        return False
    manoeuvres_mps = state.statistics.rms_trend_mps
    is_steady = manoeuvres_mps < STEADY_THRESHOLD_MPS + STEADY_THRESHOLD_FRACTION * state.mean_speed_mps
    return is_steady or statistics.rms_trend_mps < MAX_RESIDUAL_FRACTION * manoeuvres_mps
