"""Predicts satellite directions from an almanac, or from tracks fitted to the reported skies."""

from typing import NamedTuple

import numpy as np

from navwatch.models.orbits import KeplerOrbits, Orbits, TleOrbits, compute_directions_deg
from navwatch.models.sky import SYSTEM_STRIDE, Sky
from navwatch.models.sky_motion import compute_unit_vectors, fit_tracks, get_orbit_shape

type Directions = dict[int, tuple[float, float]]

ELEVATION_MASK_DEG = 5.0
"""The elevation at which satellites rise and set, unless the receiver has listed lower ones."""
MAX_ALMANAC_AGE_S = 180 * 86_400
_MAX_EXTRAPOLATION_S = 4 * 3600.0
"""A fitted track is extrapolated for at most this long."""
_MATCH_TOLERANCE_DEG = 4.0
"""Maximum angle between a listed satellite and the almanac satellite that it is matched with."""


class Observation(NamedTuple):
    t_s: float
    lat_deg: float
    lon_deg: float
    sky: Sky


class SkyModel:
    """Extrapolates the sky from the last of `observations`."""

    def __init__(self, observations: list[Observation]) -> None:
        self._last_observation = last = observations[-1]
        elevations_deg = (
            azimuth_elevation[1]
            for observation in observations
            for azimuth_elevation in observation.sky.directions_deg.values()
        )
        self._mask_deg = min(ELEVATION_MASK_DEG, min(elevations_deg) - 0.5)
        moving = [sat for sat in last.sky.directions_deg if get_orbit_shape(sat)]
        self._stationary_directions = {
            sat: azimuth_elevation
            for sat, azimuth_elevation in last.sky.directions_deg.items()
            if sat not in moving
        }
        t_s, lat_deg, lon_deg = np.array([observation[:3] for observation in observations]).T
        directions = [
            [observation.sky.directions_deg.get(sat, (np.nan, np.nan)) for sat in moving]
            for observation in observations
        ]
        self._tracks = fit_tracks(
            moving, t_s, lat_deg, lon_deg, np.reshape(directions, (len(t_s), len(moving), 2))
        )
        self._almanac: tuple[Orbits, float] | None = None
        self._receiver_ids: dict[int, int] = {}
        """Maps almanac IDs to receiver IDs, for the satellites that the receiver would list."""
        self._unlisted: set[int] = set()
        """Satellites above the mask that the receiver did not list. They are excluded until they set."""

    def match_almanac(self, almanac: Orbits, start_unix_s: float) -> bool:
        """Match almanac satellites to the receiver's by direction, since IDs may change or be missing.

        Return whether any constellation matched.
        """
        t_s, lat_deg, lon_deg, sky = self._last_observation
        expected = _compute_directions(almanac, start_unix_s + t_s, lat_deg, lon_deg)
        vectors = {
            sat: compute_unit_vectors(*np.array(azimuth_elevation))
            for sat, azimuth_elevation in expected.items()
        }
        for system in {sat // SYSTEM_STRIDE for sat in sky.directions_deg}:
            candidates = [sat for sat in expected if sat // SYSTEM_STRIDE == system]
            listed = [sat for sat in sky.directions_deg if sat // SYSTEM_STRIDE == system]
            receiver_ids = {}
            for sat in listed if candidates else ():
                observed_vector = compute_unit_vectors(*np.array(sky.directions_deg[sat]))
                cosines = {candidate: vectors[candidate] @ observed_vector for candidate in candidates}
                cosines = {
                    candidate: cos
                    for candidate, cos in cosines.items()
                    if cos > np.cos(np.radians(_MATCH_TOLERANCE_DEG))
                }
                if cosines:
                    receiver_ids[sat if sat in cosines else max(cosines, key=cosines.__getitem__)] = sat
            if len(receiver_ids) > len(listed) / 2:
                unmatched = {
                    sat for sat in candidates if sat not in receiver_ids and sat not in receiver_ids.values()
                }
                self._receiver_ids |= {sat: sat for sat in unmatched} | receiver_ids
                self._unlisted |= {
                    sat for sat in unmatched if expected[sat][1] > self._mask_deg + ELEVATION_MASK_DEG
                }
        self._almanac = almanac, start_unix_s
        return bool(self._receiver_ids)

    def predict_directions(self, t_s: float, lat_deg: float, lon_deg: float) -> Directions:
        directions = dict(self._stationary_directions)
        if t_s - self._last_observation.t_s < _MAX_EXTRAPOLATION_S:
            directions |= _compute_directions(self._tracks, t_s, lat_deg, lon_deg)
        if self._almanac:
            almanac, start_unix_s = self._almanac
            expected = _compute_directions(almanac, start_unix_s + t_s, lat_deg, lon_deg)
            for sat, azimuth_elevation in expected.items():
                if azimuth_elevation[1] < self._mask_deg:
                    self._unlisted.discard(sat)
                if sat in self._receiver_ids and sat not in self._unlisted:
                    directions[self._receiver_ids[sat]] = azimuth_elevation
        return {
            sat: azimuth_elevation
            for sat, azimuth_elevation in directions.items()
            if azimuth_elevation[1] >= self._mask_deg
        }


def predict_from_almanac(
    almanac: KeplerOrbits | TleOrbits, unix_s: float, lat_deg: float, lon_deg: float
) -> Directions | None:
    """With no observed sky to validate it, use only explicit satellite IDs. `None` if `almanac` is old."""
    if abs(np.median(almanac.compute_ages_s(np.array([unix_s])))) > MAX_ALMANAC_AGE_S:
        return None
    unnumbered = almanac.unnumbered if isinstance(almanac, TleOrbits) else ()
    return {
        sat: azimuth_elevation
        for sat, azimuth_elevation in _compute_directions(almanac, unix_s, lat_deg, lon_deg).items()
        if azimuth_elevation[1] >= ELEVATION_MASK_DEG and sat not in unnumbered
    }


def _compute_directions(orbits: Orbits, time_s: float, lat_deg: float, lon_deg: float) -> Directions:
    azimuths, elevations = (
        angles[0].tolist() for angles in compute_directions_deg(orbits, time_s, lat_deg, lon_deg)
    )
    return dict(zip(orbits.satellites, zip(azimuths, elevations, strict=True), strict=True))
