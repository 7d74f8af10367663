"""Orbits estimated from the directions that a receiver has reported, with no almanac.

A system's orbit radius converts each direction to a point in space and determines the angular rate. That
leaves one unknown, the bearing along the orbit. Whole-degree directions constrain it poorly over a short
track, so candidate bearings are averaged, weighted by their likelihood given the track and the system's
inclination. After a single observation the satellite moves east, which is the mean of the ascending and
descending solutions.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from .earth import ROTATION_RAD_S
from .orbits import GRAVITATION_M3_S2, MEDIUM_ORBITS, Array, compute_site_frame, rotate_vector
from .sky import System, split_satellite_id

_SYNCHRONOUS_RADIUS_M = 42_164_000.0
_BEIDOU_INCLINED = frozenset((6, 7, 8, 9, 10, 13, 16, 31, 38, 39, 40, 56))
_OBSERVATION_SIGMA_RAD = np.radians(0.6)  # rounding, and the minutes for which receivers repeat a direction
_INCLINATION_SIGMA_RAD = np.radians(1.5)
_OUTLIER_THRESHOLD_RAD = np.radians(3)
_BEARINGS_RAD = np.radians(np.arange(0.0, 360, 1.5))[:, None, None]


@dataclass(frozen=True)
class TrackedOrbits:
    """Circular orbits on the observations' time scale, in the inertial frame that equals ECEF at time 0."""

    satellites: tuple[int, ...]
    reference_t_s: Array
    rate_rad_s: Array
    reference_position_m: Array
    quarter_orbit_position_m: Array

    def compute_positions_m(self, t_s: Array) -> Array:
        angle = ((t_s[:, None] - self.reference_t_s) * self.rate_rad_s)[..., None]
        return _rotate_about_pole(
            self.reference_position_m * np.cos(angle) + self.quarter_orbit_position_m * np.sin(angle), -t_s
        )


def get_orbit_shape(sat: int) -> tuple[float, float] | None:
    """Radius (m) and inclination (°). `None` for geostationary or slow satellites: they stay fixed."""
    system, number = split_satellite_id(sat)
    if system is System.BEIDOU and number in _BEIDOU_INCLINED:
        return _SYNCHRONOUS_RADIUS_M, 55.0
    if system is System.BEIDOU and not 5 < number < 59:
        return None
    return MEDIUM_ORBITS.get(system)


def compute_unit_vectors(azimuth_deg: Array, elevation_deg: Array) -> Array:
    """East, north and up, on a new last axis."""
    azimuth, elevation = np.radians(azimuth_deg), np.radians(elevation_deg)
    cos_elevation = np.cos(elevation)
    return np.stack(
        [cos_elevation * np.sin(azimuth), cos_elevation * np.cos(azimuth), np.sin(elevation)], axis=-1
    )


def fit_tracks(
    satellites: Sequence[int], t_s: Array, lat_deg: Array, lon_deg: Array, observations_deg: Array
) -> TrackedOrbits:
    """`observations_deg` is (times, satellites, 2): azimuth and elevation, NaN where not observed.

    Each satellite must have a result from `get_orbit_shape`, and an observation at the last time.
    """
    radius_m, inclination_deg = np.array([get_orbit_shape(sat) for sat in satellites]).reshape(-1, 2).T
    rate_rad_s = np.sqrt(GRAVITATION_M3_S2 / radius_m**3)
    site_m, axes = compute_site_frame(lat_deg, lon_deg)
    line_of_sight = compute_unit_vectors(observations_deg[..., 0], observations_deg[..., 1]) @ axes
    along_m = np.einsum("tsx,tx->ts", line_of_sight, site_m)
    range_m = np.sqrt(along_m**2 + radius_m**2 - (site_m**2).sum(axis=1)[:, None]) - along_m
    points = _rotate_about_pole(site_m[:, None] + range_m[..., None] * line_of_sight, t_s) / radius_m[:, None]

    # An observation whose separation does not match the elapsed time is from another trajectory, or is
    # invalid.
    separation_rad = np.arccos(np.clip((points * points[-1]).sum(axis=-1), -1, 1))
    expected_separation_rad = (t_s[-1] - t_s)[:, None] * rate_rad_s
    is_inlier = (
        np.abs(separation_rad - expected_separation_rad)
        < _OUTLIER_THRESHOLD_RAD + 0.1 * expected_separation_rad
    )
    points = np.where(is_inlier[..., None], points, 0.0)
    reference_t_s = t_s @ is_inlier / is_inlier.sum(axis=0)
    angle = ((t_s[:, None] - reference_t_s) * rate_rad_s)[..., None]
    reference_position = _normalise_vectors((points * np.cos(angle)).sum(axis=0))
    track_tangent = (points * np.sin(angle)).sum(axis=0)

    east = _normalise_vectors(np.cross([0.0, 0.0, 1.0], reference_position))
    candidate_tangents = np.sin(_BEARINGS_RAD) * east + np.cos(_BEARINGS_RAD) * np.cross(
        reference_position, east
    )
    normals = np.cross(reference_position, candidate_tangents)
    cosines = np.clip(normals[..., 2], -1, 1)
    inclination_error_rad = np.arccos(cosines) - np.radians(inclination_deg)
    log_likelihood = (candidate_tangents * track_tangent).sum(axis=-1) / _OBSERVATION_SIGMA_RAD**2
    log_likelihood -= (inclination_error_rad / _INCLINATION_SIGMA_RAD) ** 2 / 2
    likelihood = np.exp(log_likelihood - log_likelihood.max(axis=0))[..., None]
    quarter_orbit_position = (likelihood * candidate_tangents).sum(axis=0) / likelihood.sum(axis=0)
    radius_m = radius_m[:, None]
    return TrackedOrbits(
        tuple(satellites),
        reference_t_s,
        rate_rad_s,
        reference_position * radius_m,
        quarter_orbit_position * radius_m,
    )


def _rotate_about_pole(points: Array, t_s: Array) -> Array:
    """`points` (times, satellites, 3), rotated east by the Earth's rotation during each of `t_s`."""
    x, y = rotate_vector(points[..., 0], points[..., 1], ROTATION_RAD_S * t_s[:, None])
    return np.stack([x, y, points[..., 2]], axis=-1)


def _normalise_vectors(vectors: Array) -> Array:
    normalised: Array = vectors / (np.linalg.norm(vectors, axis=-1, keepdims=True) + 1e-300)
    return normalised
