"""Propagates one outage: the dead-reckoned velocity and the accumulated error bound."""

from math import hypot
from typing import Final

from ..copying import Copyable
from .growth import ErrorGrowthCurve
from .instruments import (
    FAULT_THRESHOLD_FRACTION,
    FAULT_THRESHOLD_MPS,
    FROZEN_TIMEOUT_S,
    HEADING,
    HEADING_AND_SPEED,
    SPEED,
    SPEED_ONLY_ERROR_COEFFICIENT,
    Instruments,
    PropagationRule,
)
from .path import PathState

MAX_DECELERATION_MPS2: Final = 2.5
"""No hull or airframe loses half its speed at this rate, so such a reading indicates a fouled log."""
NOMINAL_SLOWDOWN_FRACTION: Final = 0.15
"""A larger relative drop in log speed may be fouling, so the bound also covers an unchanged speed."""
SLOWDOWN_RAMP_SLOPE: Final = 4.0
"""Beyond that fraction, the added rate rises with this slope until it equals the whole speed loss."""
MAX_SENSOR_LAG_S: Final = 4.0
"""Maximum lag of a damped compass or speed log. It causes an error only during a manoeuvre."""
INFLATION_TIME_CONSTANT_S: Final = 30.0
"""Time constant of the mean inflation rate, which `compute_time_to_bound_s` extrapolates."""


class CoastingOutage(Copyable):
    """`bound_m` is `rule_curve` plus a non-decreasing inflation term, so it never decreases."""

    def __init__(
        self,
        state: PathState,
        rule: PropagationRule,
        rule_curve: ErrorGrowthCurve,
        unaided_curve: ErrorGrowthCurve,
    ) -> None:
        self.age_s = 0.0
        self.bound_m = 0.0
        self.velocity_mps = state.velocity_mps
        self.state = state
        self.rule = rule
        self.rule_curve = rule_curve
        self.unaided_curve = unaided_curve
        """The curve without instruments. Its slope is never less than that of `rule_curve`."""
        self.valid_sensors = 0
        """The sensors that were valid in the last step, as a bit mask like `PropagationRule.kind`."""
        self._heading: complex | None = None
        self._speed_mps: float | None = None
        self._inflation_m, self._inflation_mps, self._unobserved_m, self._unaided_until_s = 0.0, 0.0, 0.0, 0.0
        self._product_change_integral = 0j

    def advance_to(
        self,
        t_s: float,
        heading: complex | None,
        speed_mps: float | None,
        instruments: Instruments,
        after_gap: bool,
    ) -> complex:
        """Return the displacement since the last call. Pass the readings to `instruments` first."""
        age_s, last_velocity = t_s - self.state.t_s, self.velocity_mps
        dt_s = age_s - self.age_s
        rule_bound_m = self.rule_curve.compute_bound_m(age_s)
        kind = self.rule.kind
        if kind or speed_mps is not None:
            self._check_readings(t_s, dt_s, heading, speed_mps, instruments, after_gap)
            if speed_mps is not None and not kind & SPEED:
                # A speed log that the rule does not use can still indicate a take-off.
                baseline_mps = max(instruments.baseline_speed_mps, abs(self.state.velocity_mps))
                if speed_mps - baseline_mps > FAULT_THRESHOLD_MPS + FAULT_THRESHOLD_FRACTION * baseline_mps:
                    self._unobserved_m += SPEED_ONLY_ERROR_COEFFICIENT * (speed_mps - baseline_mps) * dt_s
            self._inflate_bound(dt_s, rule_bound_m, self._update_velocity(dt_s) if kind else 0.0)
        self.age_s, self.bound_m = age_s, rule_bound_m + self._inflation_m
        return (last_velocity + self.velocity_mps) * (dt_s / 2)

    def resume_at(self, age_s: float, bound_m: float, velocity_mps: complex) -> None:
        """Continue from where an earlier run had propagated the same outage."""
        rule_bound_m = self.rule_curve.compute_bound_m(age_s)
        self._inflation_m = self._unobserved_m = max(0.0, bound_m - rule_bound_m)
        self.age_s = self._unaided_until_s = age_s
        self.bound_m, self.velocity_mps = rule_bound_m + self._inflation_m, velocity_mps

    def compute_time_to_bound_s(self, bound_m: float) -> float:
        """Return the time to reach `bound_m`, if the motion and `valid_sensors` stay unchanged."""
        curve = self.rule_curve if self.valid_sensors == self.rule.kind else self.unaided_curve
        return curve.compute_time_to_grow_s(self.age_s, bound_m - self.bound_m, self._inflation_mps)

    def _check_readings(
        self,
        t_s: float,
        dt_s: float,
        heading: complex | None,
        speed_mps: float | None,
        instruments: Instruments,
        after_gap: bool,
    ) -> None:
        """Hold each missing or frozen reading, and add the unaided growth since its last change."""
        valid_sensors, kind, held_mps = 0, self.rule.kind, self._speed_mps
        if heading is not None:
            self._heading = heading
            valid_sensors = HEADING if t_s - instruments.heading_changed_s <= FROZEN_TIMEOUT_S else 0
        if speed_mps is not None and not (
            held_mps is not None
            and held_mps - speed_mps > max(held_mps / 2, MAX_DECELERATION_MPS2 * max(dt_s, 1.0))
        ):
            self._speed_mps = speed_mps
            if instruments.is_at_rest(self.rule, speed_mps):
                valid_sensors = HEADING_AND_SPEED  # constant readings are expected at rest
            elif t_s - instruments.speed_changed_s <= FROZEN_TIMEOUT_S:
                valid_sensors += SPEED
        self.valid_sensors = valid_sensors & kind
        invalid_sensors = kind - self.valid_sensors
        if invalid_sensors or after_gap:
            start_age_s = self.age_s
            if invalid_sensors & HEADING:
                start_age_s = min(start_age_s, instruments.heading_changed_s - self.state.t_s)
            if invalid_sensors & SPEED:
                start_age_s = min(start_age_s, instruments.speed_changed_s - self.state.t_s)
            start_age_s, age_s = max(start_age_s, self._unaided_until_s), self.age_s + dt_s
            excess_m = (
                self.unaided_curve.compute_bound_m(age_s)
                - self.unaided_curve.compute_bound_m(start_age_s)
                - self.rule_curve.compute_bound_m(age_s)
                + self.rule_curve.compute_bound_m(start_age_s)
            )
            self._unobserved_m += max(0.0, excess_m)
            self._inflation_m += max(0.0, excess_m)
            self._unaided_until_s = age_s

    def _update_velocity(self, dt_s: float) -> float:
        """Set `velocity_mps`, and return the error since the fix due to calibration and sensor lag."""
        rule, heading, speed_mps = self.rule, self._heading, self._speed_mps
        sensor_product = 1 + 0j
        if rule.kind & HEADING:
            if heading is None:
                return 0.0
            sensor_product = heading
        if rule.kind & SPEED:
            if speed_mps is None:  # the heading still measures turns
                speed_mps = abs(rule.baseline_product)
            sensor_product *= speed_mps
        self.velocity_mps = rule.gain * sensor_product + rule.bias_mps
        self._product_change_integral += (sensor_product - rule.baseline_product) * dt_s
        sensor_error_m = rule.error_coefficient * abs(self._product_change_integral) + MAX_SENSOR_LAG_S * abs(
            rule.gain * (sensor_product - rule.baseline_product)
        )
        if rule.kind == HEADING_AND_SPEED:
            baseline_mps = abs(rule.baseline_product)
            speed_loss_mps = baseline_mps - abs(sensor_product)
            unobserved_mps = max(
                0.0,
                min(
                    speed_loss_mps,
                    SLOWDOWN_RAMP_SLOPE * (speed_loss_mps - NOMINAL_SLOWDOWN_FRACTION * baseline_mps),
                ),
            )
            # Without a valid compass, a speed increase may be in the opposite direction.
            if self.valid_sensors != rule.kind:
                unobserved_mps = max(unobserved_mps, -2 * speed_loss_mps)
            self._unobserved_m += abs(rule.gain) * unobserved_mps * dt_s
        return sensor_error_m

    def _inflate_bound(self, dt_s: float, rule_bound_m: float, sensor_error_m: float) -> None:
        total_m = (
            max(rule_bound_m, sensor_error_m)
            if self.rule.kind == SPEED
            else hypot(rule_bound_m, sensor_error_m)
        )
        increase_m = max(0.0, total_m - rule_bound_m + self._unobserved_m - self._inflation_m)
        self._inflation_m += increase_m
        self._inflation_mps += (increase_m - self._inflation_mps * dt_s) / (dt_s + INFLATION_TIME_CONSTANT_S)
