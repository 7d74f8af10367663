"""Positions of navigation satellites, and their azimuths and elevations at a receiver.

Times are Unix seconds (UTC). Positions are Earth-centred and Earth-fixed, in metres. The accuracy
is an almanac's, a fraction of a degree: enough for geometry, not for ranging.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Protocol

import numpy as np
from numpy.typing import ArrayLike, NDArray
lazy from sgp4.api import Satrec, SatrecArray

from .earth import ECCENTRICITY_SQUARED, EQUATOR_RADIUS_M, ROTATION_RAD_S
from .sky import Satellites, System, make_satellite_id

type Array = NDArray[np.float64]

GRAVITATION_M3_S2 = 3.986005e14
WEEK_S = 604_800
_GPS_EPOCH_UNIX_S = 315_964_800
_GPS_UTC_OFFSET_S = 18  # valid since 2017; an error of 1 s moves a satellite by under 0.01°
_UNIX_EPOCH_JULIAN_DAY = 2_440_587.5
_ROLLOVER_S = 1024 * WEEK_S
_NOMINAL_EPOCH_UNIX_S = 741_484_800  # 1993-07-01, the epoch of the nominal slot positions

_GPS_SLOTS_DEG = (
    (268.126, 161.786, 11.676, 41.806),
    (80.956, 173.336, 309.976, 204.376),
    (111.876, 11.796, 339.666, 241.556),
    (135.226, 265.446, 35.156, 167.356),
    (197.046, 302.596, 66.066, 333.686),
    (238.886, 345.226, 105.206, 135.346),
)
MEDIUM_ORBITS = {
    System.GPS: (26_559_700.0, 55.0),
    System.GLONASS: (25_510_000.0, 64.8),
    System.GALILEO: (29_600_000.0, 56.0),
    System.BEIDOU: (27_906_000.0, 55.0),
}
"""Each system's orbit radius in metres, and its inclination in degrees."""


class Orbits(Protocol):
    @property
    def satellites(self) -> tuple[int, ...]: ...

    def compute_positions_m(self, unix_s: Array) -> Array:
        """Shape (times, satellites, 3). NaN where an orbit cannot be propagated to `unix_s`."""


@dataclass(frozen=True)
class KeplerOrbits:
    """Almanac elements, one array entry for each satellite."""

    satellites: tuple[int, ...]
    epoch_unix_s: Array
    semi_major_m: Array
    eccentricity: Array
    inclination_rad: Array
    node_longitude_rad: Array
    """Of the ascending node, east of Greenwich at the epoch."""
    node_rate_rad_s: Array
    perigee_rad: Array
    mean_anomaly_rad: Array
    has_week_rollover: bool = False
    """The epoch is known only modulo 1,024 weeks, so the nearest candidate is used."""

    def compute_ages_s(self, unix_s: Array) -> Array:
        """The time since each orbit's epoch: shape (times, satellites)."""
        age_s = unix_s[:, None] - self.epoch_unix_s
        return (age_s + _ROLLOVER_S / 2) % _ROLLOVER_S - _ROLLOVER_S / 2 if self.has_week_rollover else age_s

    def compute_positions_m(self, unix_s: Array) -> Array:
        age_s, e = self.compute_ages_s(unix_s), self.eccentricity
        mean_anomaly = self.mean_anomaly_rad + np.sqrt(GRAVITATION_M3_S2 / self.semi_major_m**3) * age_s
        eccentric_anomaly = mean_anomaly
        for _ in range(4 if e.any() else 0):  # Newton's method
            eccentric_anomaly = eccentric_anomaly - (
                eccentric_anomaly - e * np.sin(eccentric_anomaly) - mean_anomaly
            ) / (1 - e * np.cos(eccentric_anomaly))
        major_m = self.semi_major_m * (np.cos(eccentric_anomaly) - e)
        minor_m = self.semi_major_m * np.sqrt(1 - e * e) * np.sin(eccentric_anomaly)
        nodal_m, across_m = rotate_vector(major_m, minor_m, self.perigee_rad)
        node_rad = self.node_longitude_rad + (self.node_rate_rad_s - ROTATION_RAD_S) * age_s
        x_m, y_m = rotate_vector(nodal_m, across_m * np.cos(self.inclination_rad), node_rad)
        return np.stack([x_m, y_m, across_m * np.sin(self.inclination_rad)], axis=-1)


class TleOrbits:
    """Two-line elements, propagated by SGP4."""

    def __init__(self, line_pairs: Mapping[int, tuple[str, str]], unnumbered: Satellites) -> None:
        self.satellites = tuple(sorted(line_pairs))
        self.unnumbered = unnumbered
        """The satellites with arbitrarily assigned numbers, because the file gave none."""
        records = [Satrec.twoline2rv(*line_pairs[sat]) for sat in self.satellites]
        self._records = SatrecArray(records)
        epoch_days = np.array([record.jdsatepoch + record.jdsatepochF for record in records])
        self._epoch_unix_s: Array = (epoch_days - _UNIX_EPOCH_JULIAN_DAY) * 86_400

    def compute_ages_s(self, unix_s: Array) -> Array:
        return unix_s[:, None] - self._epoch_unix_s

    def compute_positions_m(self, unix_s: Array) -> Array:
        days, seconds = np.divmod(unix_s, 86_400.0)
        error_codes, inertial_km, _ = self._records.sgp4(days + _UNIX_EPOCH_JULIAN_DAY, seconds / 86_400)
        x_m, y_m, z_m = np.where(error_codes[..., None] == 0, inertial_km * 1000, np.nan).T
        return np.stack(
            [*rotate_vector(x_m, y_m, -compute_sidereal_angle_rad(unix_s)[:, None]), z_m], axis=-1
        )


class JoinedOrbits:
    """Several constellations as one."""

    def __init__(self, constellations: Sequence[Orbits]) -> None:
        self.satellites = tuple(sat for constellation in constellations for sat in constellation.satellites)
        self._constellations = constellations

    def compute_positions_m(self, unix_s: Array) -> Array:
        return np.concatenate(
            [constellation.compute_positions_m(unix_s) for constellation in self._constellations], axis=1
        )


def build_nominal_orbits(system: System = System.GPS) -> KeplerOrbits:
    """The GPS 24-slot baseline, or an idealised 24 satellites of GLONASS, Galileo or BeiDou.

    These have the real systems' geometry, but not the real sky of any date.
    """
    radius_m, inclination_deg = MEDIUM_ORBITS[system]
    first_number = 19 if system is System.BEIDOU else 1  # most lower BeiDou numbers are geosynchronous
    if system is System.GPS:
        node_deg, slot_deg = 272.847 + 60.0 * np.repeat(np.arange(6), 4), np.ravel(_GPS_SLOTS_DEG)
    else:  # a Walker 24/3/1 pattern
        plane, slot = np.divmod(np.arange(24), 8)
        node_deg, slot_deg = 40.0 * system + 120.0 * plane, 45.0 * slot + 15.0 * plane
    zero = np.zeros(24)
    epoch_unix_s = zero + _NOMINAL_EPOCH_UNIX_S
    return KeplerOrbits(
        satellites=tuple(make_satellite_id(system, first_number + k) for k in range(24)),
        epoch_unix_s=epoch_unix_s,
        semi_major_m=zero + radius_m,
        eccentricity=zero,
        inclination_rad=zero + np.radians(inclination_deg),
        node_longitude_rad=np.radians(node_deg) - compute_sidereal_angle_rad(epoch_unix_s),
        node_rate_rad_s=zero,
        perigee_rad=zero,
        mean_anomaly_rad=np.radians(slot_deg),
    )


def compute_almanac_epoch_unix_s(week: Array, seconds_of_week: Array) -> Array:
    return _GPS_EPOCH_UNIX_S - _GPS_UTC_OFFSET_S + week * WEEK_S + seconds_of_week


def compute_sidereal_angle_rad(unix_s: Array) -> Array:
    """Greenwich mean sidereal time."""
    return np.radians((280.46061837 + 360.98564736629 * (unix_s - 946_728_000) / 86_400) % 360)


def compute_directions_deg(
    orbits: Orbits, unix_s: ArrayLike, lat_deg: ArrayLike, lon_deg: ArrayLike, altitude_m: ArrayLike = 0.0
) -> tuple[Array, Array]:
    """Azimuths and elevations, each of shape (times, satellites).

    The site is one position, or one for each time. Satellites below the horizon have negative elevations.
    """
    ecef_m = orbits.compute_positions_m(np.atleast_1d(np.asarray(unix_s, dtype=np.float64)))
    return compute_look_angles_deg(ecef_m, lat_deg, lon_deg, altitude_m)


def compute_look_angles_deg(
    positions_m: Array, lat_deg: ArrayLike, lon_deg: ArrayLike, altitude_m: ArrayLike = 0.0
) -> tuple[Array, Array]:
    """As `compute_directions_deg`, from precomputed positions: cheaper for many sites at the same times."""
    site_m, axes = compute_site_frame(lat_deg, lon_deg, altitude_m)
    east, north, up = np.moveaxis((positions_m - site_m[:, None]) @ axes.mT, -1, 0)
    return np.degrees(np.arctan2(east, north)) % 360, np.degrees(np.arctan2(up, np.hypot(east, north)))


def compute_site_frame(
    lat_deg: ArrayLike, lon_deg: ArrayLike, altitude_m: ArrayLike = 0.0
) -> tuple[Array, Array]:
    """Each site's position (sites, 3), and its east, north and up vectors as rows (sites, 3, 3)."""
    lat, lon, height_m = np.broadcast_arrays(
        np.radians(np.atleast_1d(lat_deg)), np.radians(np.asarray(lon_deg)), altitude_m
    )
    sin_lat, cos_lat, sin_lon, cos_lon = np.sin(lat), np.cos(lat), np.sin(lon), np.cos(lon)
    east = np.stack([-sin_lon, cos_lon, np.zeros_like(lon)], axis=-1)
    north = np.stack([-sin_lat * cos_lon, -sin_lat * sin_lon, cos_lat], axis=-1)
    up = np.stack([cos_lat * cos_lon, cos_lat * sin_lon, sin_lat], axis=-1)
    prime_vertical_m = EQUATOR_RADIUS_M / np.sqrt(1 - ECCENTRICITY_SQUARED * sin_lat**2)
    site_m = (prime_vertical_m + height_m)[:, None] * up
    site_m[:, 2] -= prime_vertical_m * ECCENTRICITY_SQUARED * sin_lat
    return site_m, np.stack([east, north, up], axis=1)


def rotate_vector(x: Array, y: Array, angle_rad: Array) -> tuple[Array, Array]:
    """The vector (`x`, `y`), rotated anticlockwise by `angle_rad`."""
    cos, sin = np.cos(angle_rad), np.sin(angle_rad)
    return x * cos - y * sin, x * sin + y * cos
