"""The simulated vehicle's true motion."""

import math
from dataclasses import dataclass

import numpy as np

from navwatch.config.scenario import Scenario
from navwatch.models.earth import move_position
from navwatch.models.inertial.paths import Trajectory
from navwatch.models.orbits import Array

_MAX_PATH_STEPS = 100_000


@dataclass(frozen=True)
class Movement:
    """One entry per time. Headings are unwrapped, so they are continuous."""

    heading_deg: Array
    turn_rate_deg_s: Array
    speed_mps: Array
    """Through the water or the air."""
    north_mps: Array
    """Over the ground. Likewise `east_mps`."""
    east_mps: Array
    altitude_m: Array
    climb_mps: Array

    @property
    def ground_speed_mps(self) -> Array:
        return np.hypot(self.north_mps, self.east_mps)

    @property
    def course_deg(self) -> Array:
        return np.degrees(np.arctan2(self.east_mps, self.north_mps))


class Route:
    def __init__(self, scenario: Scenario) -> None:
        self._vehicle = vehicle = scenario.vehicle
        self._duration_s = scenario.duration_s
        self._repeat_s = scenario.repeat_s or np.inf
        knots = [(0.0, vehicle.heading_deg, vehicle.speed_mps, vehicle.altitude_m)]
        for leg in vehicle.legs:
            t_s, heading_deg, speed_mps, altitude_m = knots[-1]
            speed_mps = speed_mps if leg.to_speed_mps is None else leg.to_speed_mps
            altitude_m = altitude_m if leg.to_altitude_m is None else leg.to_altitude_m
            knots.append((t_s + leg.duration_s, heading_deg + leg.turn_deg, speed_mps, altitude_m))
        self._times_s, *values = np.array(knots).T
        self._values = np.array(values)
        self._rates = np.pad(np.diff(self._values) / np.diff(self._times_s), ((0, 0), (0, 1)))

    def compute_movement(self, t_s: Array) -> Movement:
        """After the last leg the vehicle holds its heading, speed and altitude."""
        cycle_count, cycle_time_s = np.divmod(t_s, self._repeat_s)
        leg_index = np.searchsorted(self._times_s, cycle_time_s, side="right") - 1
        rates = self._rates[:, leg_index]
        heading_deg, speed_mps, altitude_m = self._values[:, leg_index] + rates * (
            cycle_time_s - self._times_s[leg_index]
        )
        heading_deg = heading_deg + cycle_count * (self._values[0, -1] - self._values[0, 0])
        heading, current = np.radians(heading_deg), np.radians(self._vehicle.current_to_deg)
        north_mps = speed_mps * np.cos(heading) + self._vehicle.current_mps * np.cos(current)
        east_mps = speed_mps * np.sin(heading) + self._vehicle.current_mps * np.sin(current)
        return Movement(heading_deg, rates[0], speed_mps, north_mps, east_mps, altitude_m, rates[2])

    def integrate_track_deg(self, lat_deg: float, lon_deg: float, t_s: Array) -> tuple[Array, Array]:
        """Return the latitudes and longitudes at `t_s`, starting from (`lat_deg`, `lon_deg`) at `t_s[0]`."""
        steps_s = np.diff(t_s)
        substep_count = min(math.ceil(steps_s.max(initial=0.1) * 2), 120)
        midpoints = self.compute_movement(
            (t_s[:-1, None] + steps_s[:, None] * (np.arange(substep_count) + 0.5) / substep_count).ravel()
        )
        north_m = midpoints.north_mps.reshape(-1, substep_count).mean(axis=1) * steps_s
        east_m = midpoints.east_mps.reshape(-1, substep_count).mean(axis=1) * steps_s
        positions_deg = [(lat_deg, lon_deg)]
        for north, east in zip(north_m.tolist(), east_m.tolist(), strict=True):
            positions_deg.append(
                move_position(*positions_deg[-1], north, east) if north or east else positions_deg[-1]
            )
        lats_deg, lons_deg = np.array(positions_deg).T
        return lats_deg, lons_deg

    def build_path(
        self, t_s: Array | None = None, start_deg: tuple[float, float] | None = None
    ) -> Trajectory:
        """Return the path for the INS error model, at `t_s` from `start_deg`.

        The default is the whole scenario.
        """
        if t_s is None:
            t_s = np.linspace(0, self._duration_s, min(math.ceil(self._duration_s), _MAX_PATH_STEPS) + 1)
        lat_deg, lon_deg = self.integrate_track_deg(
            *start_deg or (self._vehicle.lat_deg, self._vehicle.lon_deg), t_s
        )
        movement = self.compute_movement(t_s)
        return Trajectory(
            t_s, lat_deg, lon_deg, movement.altitude_m, movement.heading_deg % 360, movement.ground_speed_mps
        )
