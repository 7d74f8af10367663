"""Random paths of parked, walking, sailing, driving and flying vehicles, many at once."""

import numpy as np

from ..inertial import EARTH_RADIUS_M, Array
from ..inertial.legs import MAX_LEG_S, MAX_LEG_TURN_DEG
from ..inertial.paths import Trajectory, compute_running_sum

MAX_SPEED_MPS = 350.0
MAX_LAT_DEG = 85.0
MAX_FORCE_MPS2 = 120.0
"""About 12 g. A few of the paths exceed it."""

_STEP_COUNT = 300

# For each kind of vehicle, the ranges of its maximum speed (m/s), turn rate (°/s) and acceleration (m/s²).
_VEHICLES = np.array(
    [
        [(0.01, 2), (0.1, 180), (0.01, 1)],  # at anchor, on foot or hovering
        [(3, 20), (0.1, 6), (0.005, 0.5)],  # ship
        [(10, 45), (1, 25), (0.3, 4)],  # car or drone
        [(40, 150), (0.3, 6), (0.1, 3)],  # light aircraft
        [(150, MAX_SPEED_MPS), (0.1, 3), (0.05, 3)],  # jet
        [(200, MAX_SPEED_MPS), (0.2, 8), (0.2, 5)],  # fast jet
        [(20, 300), (5, 30), (1, 20)],  # aerobatics, up to 16 g
    ]
)


def generate_random_paths(path_count: int, rng: np.random.Generator) -> Trajectory:
    """A batch: time is the first axis and the path the second. Steps are as long as accuracy allows.

    Each path is a chain of straights, turns and speed changes. Paths differ in manoeuvre rate. Some always
    turn in one direction, which makes circles and racetracks. Those with a high rate last under an hour.
    """

    def draw_log_uniform(low: Array | float, high: Array | float) -> Array:
        return np.exp(rng.uniform(np.log(low), np.log(high), path_count))

    def draw_bernoulli(probability: Array | float) -> Array:
        return (rng.random(path_count) < probability).astype(float)

    speeds_mps, turns_deg_s, accelerations_mps2 = _VEHICLES[
        rng.integers(len(_VEHICLES), size=path_count)
    ].transpose(1, 2, 0)
    max_speed_mps, straight_s = draw_log_uniform(*speeds_mps), draw_log_uniform(5, 3000)
    turn_probability, acceleration_probability = (
        rng.random(path_count) * draw_bernoulli(0.9),
        rng.random(path_count) * draw_bernoulli(0.7),
    )
    right_turn_probability = np.where(draw_bernoulli(0.3), draw_bernoulli(0.5), 0.5)
    t_s, heading_deg = [np.zeros(path_count)], [rng.uniform(0, 360, path_count)]
    speed_mps = [max_speed_mps * np.where(draw_bernoulli(0.8), rng.uniform(0.5, 1, path_count), 0.0)]
    remaining_s, turn_deg_s, along_mps2 = np.zeros((3, path_count))
    manoeuvring = draw_bernoulli(0.7) > 0  # so that the first segment is a straight
    for _ in range(_STEP_COUNT):
        ended = remaining_s < 1e-3
        manoeuvring ^= ended
        turning = manoeuvring * draw_bernoulli(0.2 + 0.8 * turn_probability) * (turn_probability > 0)
        new_turn_deg_s = (
            turning * draw_log_uniform(*turns_deg_s) * (2 * draw_bernoulli(right_turn_probability) - 1)
        )
        speed_change_mps = max_speed_mps * np.clip(rng.uniform(-0.2, 1.3, path_count), 0, 1) - speed_mps[-1]
        turn_s = (
            np.where(draw_bernoulli(0.1), draw_log_uniform(360, 7200), 200)
            * rng.random(path_count)
            / np.maximum(abs(new_turn_deg_s), 0.1)
        )
        duration_s = np.where(turning, turn_s, abs(speed_change_mps) / draw_log_uniform(*accelerations_mps2))
        duration_s = 0.5 + np.minimum(np.where(manoeuvring, duration_s, rng.exponential(straight_s)), 4000)
        new_along_mps2 = np.clip(speed_change_mps / duration_s, -accelerations_mps2[1], accelerations_mps2[1])
        remaining_s = np.where(ended, duration_s, remaining_s)
        turn_deg_s = np.where(ended, new_turn_deg_s, turn_deg_s)
        along_mps2 = np.where(
            ended, manoeuvring * draw_bernoulli(acceleration_probability) * new_along_mps2, along_mps2
        )
        dt_s = np.minimum(
            np.minimum(remaining_s, MAX_LEG_S), MAX_LEG_TURN_DEG / np.maximum(abs(turn_deg_s), 1e-9)
        )
        dt_s = np.minimum(dt_s, rng.uniform(0.2, 1, path_count) + t_s[-1] / 6)
        remaining_s = remaining_s - dt_s
        t_s.append(t_s[-1] + dt_s)
        heading_deg.append(heading_deg[-1] + turn_deg_s * dt_s)
        speed_mps.append(speed_mps[-1] + along_mps2 * dt_s)
    start_lat_deg = rng.uniform(-MAX_LAT_DEG, MAX_LAT_DEG, path_count)
    return _integrate_positions(np.array(t_s), np.array(heading_deg), np.array(speed_mps), start_lat_deg)


def _integrate_positions(
    t_s: Array, heading_deg: Array, speed_mps: Array, start_lat_deg: Array
) -> Trajectory:
    """Integrate along rhumb lines. Latitude is clamped to ±89°, which is outside any trained envelope."""
    course = np.radians(heading_deg[1:] + heading_deg[:-1]) / 2
    arc_deg = np.degrees(np.diff(t_s, axis=0) * (speed_mps[1:] + speed_mps[:-1]) / 2 / EARTH_RADIUS_M)
    lat_deg = np.clip(start_lat_deg + compute_running_sum(arc_deg * np.cos(course)), -89, 89)
    lon_deg = compute_running_sum(
        arc_deg * np.sin(course) / np.cos(np.radians(lat_deg[1:] + lat_deg[:-1]) / 2)
    )
    return Trajectory(t_s, lat_deg, lon_deg, np.zeros_like(t_s), heading_deg, speed_mps)
