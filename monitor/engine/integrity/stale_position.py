"""Tells a position that is repeated under way from one that a receiver holds at rest."""

from math import sqrt

from navwatch.models.vector import (
    to_complex,
)

from ..parameters import Parameters
from .increment import PositionIncrement


class StalePositionFilter:
    def __init__(self, parameters: Parameters) -> None:
        self._parameters = parameters
        self._t_s = 0.0
        self._missed_m = self._velocity_mps = 0j
        self._stop_velocity_mps = 0j
        """The velocity before a stop that was faster than this vehicle brakes, or 0."""
        self._max_braking_mps2 = self._mean_square_m2ps4 = self._under_way_s = 0.0
        self._holds_at_rest = False

    def mark_if_stale(self, last: PositionIncrement, step: PositionIncrement) -> bool:
        """Whether `step` repeats the position of `last`, although the vehicle should have moved."""
        if step.lat_deg != last.lat_deg or step.lon_deg != last.lon_deg:
            return False
        parameters, period_s = self._parameters, step.t_s - self._t_s
        if step.speed_mps > parameters.min_moving_speed_mps:
            self._velocity_mps, self._stop_velocity_mps = to_complex(step.velocity_mps), 0j
        elif step.speed_mps and abs(self._missed_m) <= parameters.frozen_distance_m:
            return False  # A speed with noise is being measured, so the receiver is at rest.
        elif not self._missed_m:
            self._detect_sudden_stop(last, step, period_s)
            self._velocity_mps = self._stop_velocity_mps
        elif abs(self._missed_m) <= parameters.frozen_distance_m and not self._stop_velocity_mps:
            return False
        self._missed_m += self._velocity_mps * period_s
        if not self._missed_m:
            return False
        self._t_s, step.duration_s = step.t_s, step.t_s - last.t_s
        step.stale_m, step.is_sudden_stop = abs(self._missed_m), bool(self._stop_velocity_mps)
        return True

    def add_increment(self, last: PositionIncrement | None, step: PositionIncrement) -> None:
        """For a fix that is not stale."""
        self.reset()
        self._t_s = step.t_s
        if last is None or not (step.is_continuous and step.has_velocity and last.has_velocity):
            return
        parameters = self._parameters
        self._holds_at_rest |= step.hold_duration_s >= parameters.stored_fix_duration_s
        if step.speed_mps <= parameters.min_moving_speed_mps:
            self._detect_sudden_stop(last, step, step.duration_s)
            return
        braking_mps2 = (last.speed_mps - step.speed_mps) / max(step.duration_s, 1.0)
        self._max_braking_mps2 = max(self._max_braking_mps2, braking_mps2)
        self._under_way_s = min(self._under_way_s + step.duration_s, parameters.max_hold_duration_s)
        weight = step.duration_s / self._under_way_s
        self._mean_square_m2ps4 += weight * (braking_mps2 * braking_mps2 - self._mean_square_m2ps4)

    def reset(self) -> None:
        self._missed_m = self._velocity_mps = self._stop_velocity_mps = 0j

    def export_state(self) -> dict[str, float]:
        """A sudden stop, which the next run could not detect again."""
        velocity_mps = self._stop_velocity_mps
        return {"north_mps": velocity_mps.real, "east_mps": velocity_mps.imag} if velocity_mps else {}

    def restore_state(self, state: dict[str, float]) -> None:
        self._stop_velocity_mps = complex(state["north_mps"], state["east_mps"])

    def _detect_sudden_stop(self, last: PositionIncrement, step: PositionIncrement, period_s: float) -> None:
        parameters = self._parameters
        braking_mps2 = parameters.acceleration_margin_ratio * self._max_braking_mps2
        if not self._holds_at_rest:
            braking_mps2 = min(braking_mps2, parameters.braking_rms_ratio * sqrt(self._mean_square_m2ps4))
        max_change_mps = max(parameters.static_mode_speed_mps, braking_mps2 * max(period_s, 1.0))
        if last.speed_mps - step.speed_mps > max_change_mps and period_s <= parameters.max_repeat_duration_s:
            self._stop_velocity_mps, step.is_sudden_stop = to_complex(last.velocity_mps), True
