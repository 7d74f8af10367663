"""The drift estimator for a feed without an INS. See docs/coasting.md.

Positions are projected onto the plane of `PlanarEstimator` with a wander-azimuth frame, which is transported
along the path without rotation. A great circle maps to a straight line, and neither the poles nor the
antimeridian is a special case.
"""

from cmath import phase, rect
from math import inf, pi, sqrt
from typing import Any, Final, Literal

from navwatch.models.coasting.calibration import parse_calibration
from navwatch.models.coasting.instruments import HEADING_AND_SPEED, Instruments
from navwatch.models.coasting.model import CoastModel
from navwatch.models.coasting.outage import CoastingOutage
from navwatch.models.coasting.path import MAX_VEHICLE_SPEED_MPS, SAMPLE_INTERVAL_S, MaxSpeed, PathState
from navwatch.models.coasting.planar_estimator import MIN_CONFIRMED_SAMPLE_COUNT, PathTracker, PlanarEstimator
from navwatch.models.copying import Copyable
from navwatch.models.earth import (
    EQUATOR_RADIUS_M,
    RAD_PER_DEG,
    compute_meridian_convergence,
    compute_offset_m,
    move_position,
)
from navwatch.models.modelfile import Fields
from navwatch.models.vector import compute_length, compute_norm

from ...epoch import Epoch
from ...records import Drift
from .drift_estimator import HORIZON_S, compute_fix_radius95_m
from .sensor_selection import SensorSelector

MAX_RADIUS_M: Final = pi * EQUATOR_RADIUS_M
POLAR_LATITUDE_DEG: Final = 85.0
METRES_PER_DEGREE: Final = 111_000.0
POLE_DISTANCE_FACTOR: Final = 10.0
"""Within this multiple of the error bound from a pole, the predicted north may be wrong by 6° or more."""
RESERVE_INTERVAL_S: Final = 9.5
RESERVE_SPEED_CHANGE_MPS: Final = 0.5
RESERVE_SPEED_CHANGE_RATIO: Final = 0.15
"""The reserve is renewed at this interval, or when the speed changes by the sum of these two."""


class WanderFrame:
    """A geodetic position, and the unit vector of local north in the wander frame."""

    __slots__ = ("lat_deg", "lon_deg", "north")

    def __init__(self, lat_deg: float, lon_deg: float, north: complex = 1 + 0j) -> None:
        self.lat_deg = lat_deg
        self.lon_deg = lon_deg
        self.north = north

    def move_to(self, lat_deg: float, lon_deg: float) -> tuple[WanderFrame, complex]:
        """Return the frame at (`lat_deg`, `lon_deg`) and the planar displacement to it."""
        north_m, east_m = compute_offset_m(self.lat_deg, self.lon_deg, lat_deg, lon_deg)
        return self._transport_to(lat_deg, lon_deg), complex(north_m, east_m) * self.north

    def displace_by(self, displacement_m: complex) -> WanderFrame:
        displacement_m /= self.north
        lat_deg, lon_deg = move_position(self.lat_deg, self.lon_deg, displacement_m.real, displacement_m.imag)
        return self._transport_to(lat_deg, lon_deg)

    def _transport_to(self, lat_deg: float, lon_deg: float) -> WanderFrame:
        return WanderFrame(
            lat_deg,
            lon_deg,
            self.north * compute_meridian_convergence(self.lat_deg, self.lon_deg, lat_deg, lon_deg),
        )


class _Reserve:
    """The time to the limit in an outage that starts at a recent fix. It is replaced, and never mutated."""

    def __init__(
        self, outage: CoastingOutage, speed_mps: float, fix_radius95_m: float, duration_s: float | None
    ) -> None:
        self.outage, self.speed_mps = outage, speed_mps
        self.fix_radius95_m, self.duration_s = fix_radius95_m, duration_s

    def is_valid_for(self, fix: Epoch) -> bool:
        state = self.outage.state
        max_change_mps = RESERVE_SPEED_CHANGE_MPS + RESERVE_SPEED_CHANGE_RATIO * self.speed_mps
        return (
            state.sample_index >= MIN_CONFIRMED_SAMPLE_COUNT
            and fix.t_s - state.t_s < RESERVE_INTERVAL_S
            and abs((fix.speed_mps or 0.0) - self.speed_mps) <= max_change_mps
        )


class CoastingEstimator(Copyable):
    """A `DriftEstimator` that dead-reckons from the last velocity, or from the compass and speed log."""

    def __init__(self, limit_m: float, model: CoastModel, vehicle: str | None = None) -> None:
        self.max_speed = MaxSpeed()
        self._limit_m = limit_m
        self._planar = PlanarEstimator(model, PathTracker(vehicle))
        self._selector = SensorSelector()
        self._last_fix = Epoch(0.0)
        self._next_sample_s = -inf
        self.sample_frame = WanderFrame(0.0, 0.0)
        self._predicted_frame = self.sample_frame
        self._outage: CoastingOutage | None = None
        self._reset_pending = True
        self._fix_radius95_m = 0.0
        self._reserve: _Reserve | None = None

    def process_fix(self, epoch: Epoch) -> None:
        if self._reset_pending or epoch.after_clock_step:
            self._planar.reset_track()
            self._reset_pending, self._next_sample_s, self._reserve = False, -inf, None
            self.sample_frame = WanderFrame(epoch.lat_deg or 0.0, epoch.lon_deg or 0.0)
        self._last_fix, self._outage = epoch, None
        is_sample = epoch.t_s >= self._next_sample_s
        motion, selector, planar = epoch.motion, self._selector, self._planar
        self._add_readings(epoch)
        if is_sample and motion is not None and selector.update_selection(epoch.t_s, motion):
            planar.path.instruments = Instruments(selector.magnetic)
        if is_sample:
            self.sample_frame, state = self._compute_state(epoch)
            planar.add_sample(state, self.sample_frame.north)
            self.max_speed = planar.path.get_max_speed()
            self._next_sample_s = epoch.t_s + SAMPLE_INTERVAL_S

    def predict_drift(self, epoch: Epoch) -> Drift:
        outage = self._outage or self._start_outage()
        self._reset_pending = self._reset_pending or epoch.after_clock_step
        self._add_readings(epoch)
        displacement_m = self._advance_outage(outage, self._predicted_frame, epoch, epoch.after_gap)
        self._predicted_frame = frame = self._predicted_frame.displace_by(displacement_m)

        velocity_mps = outage.velocity_mps
        motion_source = _get_motion_source(outage)
        return Drift(
            elapsed_s=outage.age_s,
            radius95_m=min(compute_norm(self._fix_radius95_m, outage.bound_m), MAX_RADIUS_M),
            seconds_to_limit=self._compute_time_to_limit_s(outage, self._fix_radius95_m),
            basis="coast",
            lat_deg=frame.lat_deg,
            lon_deg=frame.lon_deg,
            motion=motion_source,
            heading_deg=phase(velocity_mps / frame.north) / RAD_PER_DEG % 360 if velocity_mps else None,
            speed_mps=None if motion_source == "unknown" else compute_length(velocity_mps),
            fix_radius95_m=self._fix_radius95_m,
        )

    def resume_outage(
        self, age_s: float, lat_deg: float, lon_deg: float, radius95_m: float, velocity_mps: complex
    ) -> None:
        """Continue from the estimate that an earlier run had reached, `age_s` after the last fix."""
        outage = self._start_outage()
        self._predicted_frame = frame = self._predicted_frame.move_to(lat_deg, lon_deg)[0]
        outage.resume_at(age_s, radius95_m, frame.north * velocity_mps)

    def compute_reserve_s(self) -> float | None:
        """Return the `seconds_to_limit` of an outage that starts at a recent fix of a similar velocity."""
        fix, reserve = self._last_fix, self._reserve
        radius95_m = compute_fix_radius95_m(fix)
        if reserve is None or not reserve.is_valid_for(fix):
            frame, state = self._compute_state(fix)
            outage, speed_mps = self._planar.start_outage(state), fix.speed_mps or 0.0
            self._advance_outage(outage, frame, fix, False)
        elif radius95_m == reserve.fix_radius95_m:
            return reserve.duration_s
        else:
            outage, speed_mps = reserve.outage, reserve.speed_mps
        duration_s = self._compute_time_to_limit_s(outage, radius95_m)
        self._reserve = _Reserve(outage, speed_mps, radius95_m, duration_s)
        return duration_s

    def reset_track(self) -> None:
        self._reset_pending = True

    def export_state(self) -> dict[str, Any]:
        instruments = self._planar.path.instruments
        selection = {"direction": self._selector.direction, "speed": self._selector.speed}
        saved_instruments = {
            **selection,
            "log_proven": int(instruments.log_confirmed),
            **instruments.calibration.to_fields(),
        }
        return {**self._planar.export_state(), "instruments": saved_instruments}

    def restore_state(self, saved: Fields) -> None:
        saved_instruments = saved.get_section("instruments")
        selector = SensorSelector.from_fields(saved_instruments)
        path = PathTracker(self._planar.path.vehicle, Instruments(selector.magnetic))
        planar = PlanarEstimator(self._planar.model, path)
        planar.restore_state(saved)
        path.instruments.set_calibration(
            parse_calibration(saved_instruments), bool(saved_instruments.get_integer("log_proven", 0, 1))
        )
        self._planar, self._selector, self._reset_pending = planar, selector, True
        self.max_speed = path.get_max_speed()

    def _start_outage(self) -> CoastingOutage:
        self._predicted_frame, state = self._compute_state(self._last_fix)
        self._outage = outage = self._planar.start_outage(state)
        self._fix_radius95_m = compute_fix_radius95_m(self._last_fix)
        return outage

    def _compute_state(self, fix: Epoch) -> tuple[WanderFrame, PathState]:
        assert fix.lat_deg is not None and fix.lon_deg is not None
        frame, displacement_m = self.sample_frame.move_to(fix.lat_deg, fix.lon_deg)
        course = None if fix.course_deg is None else frame.north * rect(1.0, fix.course_deg * RAD_PER_DEG)
        return frame, self._planar.path.compute_state(fix.t_s, displacement_m, fix.speed_mps, course)

    def _add_readings(self, epoch: Epoch) -> None:
        motion, selector = epoch.motion, self._selector
        if motion is not None:
            self._planar.path.instruments.add_readings(
                epoch.t_s, selector.get_heading(motion), selector.get_speed_mps(motion)
            )

    def _advance_outage(
        self, outage: CoastingOutage, frame: WanderFrame, epoch: Epoch, after_gap: bool
    ) -> complex:
        """Propagate `outage` with the readings of `epoch`, and return the displacement from `frame`."""
        instruments, motion = self._planar.path.instruments, epoch.motion
        heading, speed_mps = None, None
        if motion is not None:
            heading, speed_mps = self._selector.get_heading(motion), self._selector.get_speed_mps(motion)
        if heading is not None:
            heading = None if _is_north_uncertain(outage, frame, epoch.t_s) else heading * frame.north
        return outage.advance_to(epoch.t_s, heading, speed_mps, instruments, after_gap)

    def _compute_time_to_limit_s(self, outage: CoastingOutage, fix_radius_m: float) -> float | None:
        """Return the time until hypot(`fix_radius_m`, bound) reaches `limit_m`, up to `HORIZON_S`."""
        max_bound_m2 = self._limit_m * self._limit_m - fix_radius_m * fix_radius_m
        remaining_s = outage.compute_time_to_bound_s(sqrt(max_bound_m2) if max_bound_m2 > 0 else 0.0)
        return remaining_s if remaining_s <= HORIZON_S else None


def _is_north_uncertain(outage: CoastingOutage, frame: WanderFrame, t_s: float) -> bool:
    """Near a pole, north at the true position differs from north at the predicted position."""
    lat_deg = abs(frame.lat_deg)
    if lat_deg < POLAR_LATITUDE_DEG:
        return False
    uncertainty_m = outage.bound_m + abs(outage.velocity_mps) * (t_s - outage.state.t_s - outage.age_s)
    return (90 - lat_deg) * METRES_PER_DEGREE < POLE_DISTANCE_FACTOR * uncertainty_m


def _get_motion_source(
    outage: CoastingOutage,
) -> Literal["telemetry", "partial_telemetry", "last_velocity", "unknown"]:
    if outage.valid_sensors:
        return "telemetry" if outage.valid_sensors == HEADING_AND_SPEED else "partial_telemetry"
    has_velocity = outage.state.sample_index or outage.state.uncertainty_mps != MAX_VEHICLE_SPEED_MPS
    return "last_velocity" if has_velocity else "unknown"
