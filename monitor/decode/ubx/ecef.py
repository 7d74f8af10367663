"""Earth-centred, Earth-fixed coordinates (WGS 84), in which older receivers report their solution."""

from math import atan2, cos, degrees, hypot, radians, sin, sqrt
from typing import Final

from navwatch.models.earth import ECCENTRICITY_SQUARED, EQUATOR_RADIUS_M, compute_curvature_radii_m

type Vector = tuple[float, float, float]

_POLAR_RADIUS_M: Final = EQUATOR_RADIUS_M * sqrt(1 - ECCENTRICITY_SQUARED)


def ecef_to_geodetic(x_m: float, y_m: float, z_m: float) -> tuple[float, float]:
    """Return latitude and longitude in degrees, by Bowring's formula."""
    axis_distance_m = hypot(x_m, y_m)
    reduced_lat = atan2(z_m * EQUATOR_RADIUS_M, axis_distance_m * _POLAR_RADIUS_M)
    lat = atan2(
        z_m + ECCENTRICITY_SQUARED / (1 - ECCENTRICITY_SQUARED) * _POLAR_RADIUS_M * sin(reduced_lat) ** 3,
        axis_distance_m - ECCENTRICITY_SQUARED * EQUATOR_RADIUS_M * cos(reduced_lat) ** 3,
    )
    return degrees(lat), degrees(atan2(y_m, x_m))


def geodetic_to_ecef_m(lat_deg: float, lon_deg: float, height_m: float) -> Vector:
    lat, lon, prime_vertical_radius_m = (
        radians(lat_deg),
        radians(lon_deg),
        compute_curvature_radii_m(lat_deg)[1],
    )
    axis_distance_m = (prime_vertical_radius_m + height_m) * cos(lat)
    z_m = (prime_vertical_radius_m * (1 - ECCENTRICITY_SQUARED) + height_m) * sin(lat)
    return axis_distance_m * cos(lon), axis_distance_m * sin(lon), z_m


def rotate_ecef_to_north_east(
    lat_deg: float, lon_deg: float, x: float, y: float, z: float
) -> tuple[float, float]:
    """Return the north and east components of the ECEF vector `(x, y, z)` at `lat_deg`, `lon_deg`."""
    lat, lon = radians(lat_deg), radians(lon_deg)
    return z * cos(lat) - (x * cos(lon) + y * sin(lon)) * sin(lat), y * cos(lon) - x * sin(lon)


def rotate_ned_to_ecef(lat_deg: float, lon_deg: float, north: float, east: float, down: float) -> Vector:
    lat, lon = radians(lat_deg), radians(lon_deg)
    radial = -north * sin(lat) - down * cos(lat)
    return (
        radial * cos(lon) - east * sin(lon),
        radial * sin(lon) + east * cos(lon),
        north * cos(lat) - down * sin(lat),
    )
