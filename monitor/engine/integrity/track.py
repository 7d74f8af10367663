"""One receiver's reported track, true or false, as increments against its own velocity."""

from math import cos, inf, sin, sqrt
from typing import Final

from navwatch.models.earth import RAD_PER_DEG, compute_offset_m, compute_velocity_mps
from navwatch.models.vector import (
    Vector,
    add_vectors,
    compute_difference,
    compute_magnitude,
    scale_vector,
    subtract_vectors,
)

from ...epoch import Epoch
from ..parameters import Parameters
from .increment import PositionIncrement
from .stale_position import StalePositionFilter

POLAR_LATITUDE_DEG: Final = 80.0
"""Above this latitude, north turns measurably between two fixes."""


def compute_max_displacement_m(parameters: Parameters, speed_mps: float, duration_s: float) -> float:
    """The furthest that a vehicle can go in `duration_s`, if `speed_mps` is its highest known speed."""
    own_mps = parameters.speed_margin_ratio * speed_mps + parameters.velocity_noise_mps
    is_long = duration_s > parameters.min_transport_gap_s
    carried_mps = parameters.vehicle.max_transport_speed_mps if is_long else parameters.road_speed_mps
    vehicle_mps = parameters.vehicle.max_speed_mps
    return max(max(own_mps, carried_mps), vehicle_mps if vehicle_mps < inf else 0.0) * duration_s


class ReportedTrack:
    def __init__(self, parameters: Parameters) -> None:
        self._parameters = parameters
        self.last: PositionIncrement | None = None
        """The last fix that was neither stale nor a placeholder."""
        self._before_last: PositionIncrement | None = None
        self._mean_square_m2 = 0.0
        self._moved_s, self._velocity_s, self._velocity_mps = 0.0, -inf, (0.0, 0.0)
        self.stale_filter = StalePositionFilter(parameters)

    def add_fix(self, step: PositionIncrement, max_speed_mps: float, baseline_m: float = 0.0) -> None:
        """Fill in `step`. `baseline_m` is the distance to the antenna of a receiver that can take over."""
        parameters, last, fix = self._parameters, self.last, step.fix
        used_count = fix.used_count
        step.is_degraded = step.radius95_m > parameters.degraded_radius_m or (
            used_count is not None and 0 < used_count < parameters.min_nominal_satellite_count
        )
        self._read_velocity(step)
        if step.is_placeholder:
            return
        if last is None:
            self._moved_s = step.t_s
        elif self.stale_filter.mark_if_stale(last, step):
            return
        else:
            self._compare_fixes(last, step, max_speed_mps, baseline_m)
        self._before_last, self.last = last, step
        self.stale_filter.add_increment(last, step)

    def accept_fix(self, step: PositionIncrement) -> None:
        """Continue from `step`, even if it is stale."""
        self.last = step
        self.stale_filter.reset()

    def _read_velocity(self, step: PositionIncrement) -> None:
        """An epoch without one, such as a lone GLL on a multiplexer, takes a recent reported velocity."""
        speed_mps, course_deg, parameters = step.fix.speed_mps, step.fix.course_deg, self._parameters
        if speed_mps is None:
            if step.t_s - self._velocity_s > parameters.max_repeat_duration_s:
                return
            step.velocity_mps, step.speed_mps = self._velocity_mps, compute_magnitude(self._velocity_mps)
        elif course_deg is not None:
            step.velocity_mps, step.speed_mps = compute_velocity_mps(speed_mps, course_deg), speed_mps
        elif speed_mps < parameters.max_courseless_speed_mps:
            step.speed_mps = speed_mps
        else:
            return
        step.has_velocity = step.is_velocity_reported = True
        if speed_mps is not None:
            self._velocity_mps, self._velocity_s = step.velocity_mps, step.t_s

    def _compare_fixes(
        self, last: PositionIncrement, step: PositionIncrement, max_speed_mps: float, baseline_m: float
    ) -> None:
        parameters = self._parameters
        step.duration_s = duration_s = _compute_duration_s(last.fix, step.fix, parameters)
        step.start_lat_deg, step.start_lon_deg = last.lat_deg, last.lon_deg
        step.start_radius95_m, step.follows_degraded = last.radius95_m, last.is_degraded
        step.follows_jump = last.is_jump
        north_m, east_m = compute_offset_m(last.lat_deg, last.lon_deg, step.lat_deg, step.lon_deg)
        step.displacement_m = north_m, east_m
        if north_m or east_m:
            step.hold_duration_s, self._moved_s = last.t_s - self._moved_s, step.t_s
        step.is_gap = duration_s > parameters.max_step_duration_s
        if not step.is_gap:
            self._exclude_velocity_fault(last, step)
        speed_mps = max(last.speed_mps, step.speed_mps)
        radii_m = last.radius95_m + step.radius95_m
        if not last.has_velocity:
            step.expected_m = scale_vector(step.velocity_mps, 0.0 if step.is_gap else duration_s)
            step.jump_m = subtract_vectors(step.displacement_m, step.expected_m)
            manoeuvre_m = max(parameters.vehicle.max_transport_speed_mps, speed_mps) * duration_s
        elif step.is_gap:
            step.jump_m = step.displacement_m
            manoeuvre_m = compute_max_displacement_m(parameters, max(max_speed_mps, speed_mps), duration_s)
        else:
            manoeuvre_m = self._predict_displacement(last, step, max_speed_mps)
            step.jump_m = subtract_vectors(step.displacement_m, step.expected_m)
            if last.radius95_m > parameters.outlier_radius_ratio * step.radius95_m:
                radii_m, manoeuvre_m = self._skip_inaccurate_fix(last, step, manoeuvre_m)

        is_precise = step.accuracy_from == "receiver"
        jitter_s = parameters.precise_timestamp_jitter_s if is_precise else parameters.timestamp_jitter_s
        noise_m = parameters.min_step_gate_m + parameters.step_gate_radii * radii_m
        noise_m += min(speed_mps * jitter_s, parameters.max_timestamp_error_m)
        noise_m = max(noise_m, parameters.step_gate_rms * sqrt(self._mean_square_m2))
        if step.fix.receiver != last.fix.receiver:  # Neither the antennas nor the clocks coincide.
            noise_m += baseline_m + speed_mps * duration_s
        step.noise_m = noise_m
        step.gate_m = parameters.step_scale * (noise_m + manoeuvre_m)
        step.multipath_m = step.gate_m + parameters.multipath_radii * radii_m
        if not is_precise:
            step.multipath_m = max(step.multipath_m, parameters.min_multipath_m)
        jump_m = compute_magnitude(step.jump_m)
        step.is_break = jump_m > step.gate_m
        if step.is_velocity_reported:
            step.reported_m, step.has_reported_displacement = step.expected_m, True
        else:
            _integrate_speed(last, step)
        if not step.has_velocity and duration_s > 0:
            self._infer_velocity(last, step)
        if last.has_velocity and step.has_velocity:
            step.velocity_change_mps = subtract_vectors(
                _transport_velocity_mps(last, step), last.velocity_mps
            )
            if not step.is_break and duration_s <= parameters.max_repeat_duration_s:
                weight = duration_s / parameters.step_noise_time_constant_s
                self._mean_square_m2 += weight * (jump_m * jump_m - self._mean_square_m2)

    def _exclude_velocity_fault(self, last: PositionIncrement, step: PositionIncrement) -> None:
        """Discard a reported velocity that steps away while the positions continue as before."""
        velocity_mps = _transport_velocity_mps(last, step)
        is_step = compute_difference(velocity_mps, last.velocity_mps) > self._parameters.velocity_noise_mps
        # A velocity that was inferred from the positions includes any slide, so it is no reference.
        has_reference = last.is_velocity_reported or (last.has_velocity_fault and last.has_velocity)
        if is_step and step.has_velocity and has_reference and step.duration_s > 0:
            mean_mps = scale_vector(step.displacement_m, 1 / step.duration_s)
            if 3 * compute_difference(mean_mps, last.velocity_mps) < compute_difference(
                mean_mps, velocity_mps
            ):
                step.has_velocity_fault = True
                step.has_velocity = step.is_velocity_reported = False
                step.velocity_mps, step.speed_mps = (0.0, 0.0), 0.0

    def _predict_displacement(
        self, last: PositionIncrement, step: PositionIncrement, max_speed_mps: float
    ) -> float:
        """Set `step.expected_m`, and return how far a manoeuvre can take the vehicle from it."""
        parameters, duration_s = self._parameters, step.duration_s
        start_mps, end_mps = last.velocity_mps, _transport_velocity_mps(last, step)
        manoeuvre_m = parameters.manoeuvre_mps2 * duration_s * duration_s
        if step.has_velocity:
            step.expected_m = scale_vector(add_vectors(start_mps, end_mps), duration_s / 2)
            manoeuvre_m = max(manoeuvre_m / 4, compute_difference(end_mps, start_mps) * duration_s / 2)
        else:
            step.expected_m = scale_vector(start_mps, duration_s)
        reach_mps = parameters.speed_margin_ratio * max(max_speed_mps, max(last.speed_mps, step.speed_mps))
        reach_mps = (
            reach_mps + parameters.velocity_noise_mps
            if max_speed_mps
            else max(reach_mps, parameters.road_speed_mps)
        )
        return min(manoeuvre_m, reach_mps * duration_s + compute_magnitude(step.expected_m))

    def _skip_inaccurate_fix(
        self, last: PositionIncrement, step: PositionIncrement, manoeuvre_m: float
    ) -> tuple[float, float]:
        """Test against the fix before `last` if that is accurate too. Returns the radii and the manoeuvre."""
        before = self._before_last
        ratio = self._parameters.outlier_radius_ratio
        if before is None or not last.is_continuous or last.radius95_m <= ratio * before.radius95_m:
            return last.radius95_m + step.radius95_m, manoeuvre_m
        step.jump_m = add_vectors(step.jump_m, subtract_vectors(last.displacement_m, last.expected_m))
        return before.radius95_m + step.radius95_m, 2 * manoeuvre_m

    def _infer_velocity(self, last: PositionIncrement, step: PositionIncrement) -> None:
        """From the displacement. Across a break, keep the last velocity unless the break repeats."""
        mean_mps = scale_vector(step.displacement_m, 1 / step.duration_s)
        repeated_m = scale_vector(mean_mps, last.duration_s)
        is_repeated = last.is_break and compute_difference(repeated_m, last.displacement_m) < step.noise_m
        if step.is_break and not is_repeated:
            step.has_velocity, step.velocity_mps = last.has_velocity, last.velocity_mps
        else:
            step.has_velocity, step.velocity_mps = (
                True,
                _rotate_vector(mean_mps, -_compute_convergence_rad(last, step)),
            )
        step.speed_mps = compute_magnitude(step.velocity_mps)


def _transport_velocity_mps(last: PositionIncrement, step: PositionIncrement) -> Vector:
    """The velocity of `step` in the frame at `last`."""
    return _rotate_vector(step.velocity_mps, _compute_convergence_rad(last, step))


def _compute_convergence_rad(last: PositionIncrement, step: PositionIncrement) -> float:
    if abs(step.lat_deg) <= POLAR_LATITUDE_DEG:
        return 0.0
    return (last.lon_deg - step.lon_deg) * RAD_PER_DEG * sin(step.lat_deg * RAD_PER_DEG)


def _rotate_vector(vector: Vector, angle_rad: float) -> Vector:
    if not angle_rad:
        return vector
    (north, east), cosine, sine = vector, cos(angle_rad), sin(angle_rad)
    return north * cosine - east * sine, north * sine + east * cosine


def _integrate_speed(last: PositionIncrement, step: PositionIncrement) -> None:
    """Set `step.reported_m` for a feed with no course: its speed, in the direction of the displacement."""
    start_mps, end_mps = last.fix.speed_mps, step.fix.speed_mps
    distance_m = compute_magnitude(step.displacement_m)
    if start_mps is not None and end_mps is not None and distance_m and not step.has_velocity_fault:
        ratio = (start_mps + end_mps) * step.duration_s / 2 / distance_m
        step.reported_m, step.has_reported_displacement = scale_vector(step.displacement_m, ratio), True


def _compute_duration_s(last: Epoch, fix: Epoch, parameters: Parameters) -> float:
    """The time between two measurements. On a stalled link, `t_s` counts the time between their arrivals."""
    is_stalled = (fix.after_clock_step or fix.late_s > 0 or last.late_s > 0) and fix.clock_step_s is None
    if is_stalled and fix.tod_s is not None and last.tod_s is not None:
        stamped_s = fix.tod_s - last.tod_s
        if 0 < stamped_s <= parameters.max_step_duration_s:
            return stamped_s
    return fix.t_s - last.t_s
