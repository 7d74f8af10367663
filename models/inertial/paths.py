"""Paths: made from turns, speed changes and climbs, or taken from a recording."""

from collections.abc import Sequence
from math import atan2, cos, degrees, radians, sin
from typing import NamedTuple

import numpy as np

from ..earth import move_position, wrap_angle_deg
from . import Array, Real
from .dynamics import PathPoint


class Trajectory(NamedTuple):
    """A vehicle that moves along its true heading. Times increase, and no step turns by 180° or more."""

    t_s: Array
    lat_deg: Array
    lon_deg: Array
    altitude_m: Array
    heading_deg: Array
    speed_mps: Array


class Manoeuvre(NamedTuple):
    """Constant rates for `duration_s` from `start_s`. The rates of overlapping manoeuvres are summed."""

    start_s: float
    duration_s: float
    turn_deg_s: float = 0.0
    acceleration_mps2: float = 0.0
    climb_mps: float = 0.0


def fly(
    t_s: Array,
    manoeuvres: Sequence[Manoeuvre] = (),
    *,
    lat_deg: float,
    lon_deg: float = 0.0,
    altitude_m: float = 0.0,
    heading_deg: float = 0.0,
    speed_mps: float = 0.0,
    great_circle: bool = False,
) -> Trajectory:
    """The path at the times `t_s`. Between turns it holds its true heading, or else a great circle."""
    profile = np.tile(np.array([heading_deg, speed_mps, altitude_m], dtype=float), (len(t_s), 1))
    for start_s, duration_s, *rates in manoeuvres:
        profile += np.outer(np.clip(t_s - start_s, 0, duration_s), rates)
    return integrate_profile(t_s, profile, lat_deg, lon_deg, great_circle)


def integrate_profile(
    t_s: Array, profile: Array, lat_deg: float, lon_deg: float, great_circle: bool = False
) -> Trajectory:
    """The path from a start position, given a row of unwrapped heading, speed and altitude for each time."""
    headings_deg, speeds_mps, altitudes_m = profile.T
    distances_m = (np.diff(t_s) * (speeds_mps[1:] + speeds_mps[:-1]) / 2).tolist()
    rows = [(lat_deg, lon_deg, float(headings_deg[0]))]
    for distance_m, turn_deg in zip(distances_m, np.diff(headings_deg).tolist(), strict=True):
        lat_deg, lon_deg, heading_deg = rows[-1]
        lat_deg, lon_deg, convergence_deg = advance_great_circle(
            lat_deg, lon_deg, heading_deg + turn_deg / 2, distance_m
        )
        rows.append((lat_deg, lon_deg, heading_deg + turn_deg + (convergence_deg if great_circle else 0.0)))
    lats_deg, lons_deg, headings_deg = np.array(rows).T
    return Trajectory(t_s, lats_deg, lons_deg, altitudes_m, headings_deg % 360, speeds_mps)


def advance_great_circle(
    lat_deg: float, lon_deg: float, heading_deg: float, distance_m: float
) -> tuple[float, float, float]:
    """The latitude and longitude after `distance_m` on a great circle, and the change in true heading."""
    heading = radians(heading_deg)
    to_lat_deg, to_lon_deg = move_position(
        lat_deg, lon_deg, distance_m * cos(heading), distance_m * sin(heading)
    )
    half_lon = radians(wrap_angle_deg(to_lon_deg - lon_deg)) / 2
    mean_lat, half_lat = radians(lat_deg + to_lat_deg) / 2, radians(to_lat_deg - lat_deg) / 2
    convergence_rad = 2 * atan2(sin(half_lon) * sin(mean_lat), cos(half_lon) * cos(half_lat))
    return to_lat_deg, to_lon_deg, degrees(convergence_rad)


def compute_wander_points(path: Trajectory) -> tuple[PathPoint, Array]:
    """The path in the wander frame, and that frame's true heading in radians. Time is the first axis."""
    lat, half_lon = np.radians(path.lat_deg), np.radians(_compute_wrapped_steps_deg(path.lon_deg)) / 2
    mean_lat, half_lat = (lat[1:] + lat[:-1]) / 2, np.diff(lat, axis=0) / 2
    convergence_rad = 2 * np.arctan2(np.sin(half_lon) * np.sin(mean_lat), np.cos(half_lon) * np.cos(half_lat))
    wander_rad = compute_running_sum(convergence_rad)
    heading_rad = np.unwrap(np.radians(path.heading_deg) - wander_rad, axis=0)
    climb_mps = np.diff(path.altitude_m, axis=0) / np.diff(path.t_s, axis=0)
    climb_mps = np.concatenate([climb_mps[:1], climb_mps])
    pole = np.cos(lat) * np.cos(wander_rad), -np.cos(lat) * np.sin(wander_rad), -np.sin(lat)
    return PathPoint(heading_rad, path.speed_mps, path.altitude_m, climb_mps, *pole), wander_rad


def compute_running_sum(steps: Array) -> Array:
    """Zero, then the cumulative sum along the first axis."""
    return np.concatenate([np.zeros((1, *steps.shape[1:])), np.cumsum(steps, axis=0)])


def _compute_wrapped_steps_deg(angles_deg: Array) -> Real:
    return (np.diff(angles_deg, axis=0) + 180) % 360 - 180
