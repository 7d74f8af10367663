"""The WGS 84 ellipsoid, and short displacements on it that are valid at the poles and the antimeridian."""

from math import atan2, cos, pi, sin, sqrt
from typing import Final

from librt.vecs import vec
from mypy_extensions import i64

from .vector import compute_norm

EQUATOR_RADIUS_M: Final = 6_378_137.0
ECCENTRICITY_SQUARED: Final = 6.69437999014e-3
ROTATION_RAD_S: Final = 7.2921151467e-5
STANDARD_GRAVITY_MPS2: Final = 9.80665
KNOT_MPS: Final = 1852 / 3600
RAD_PER_DEG: Final = pi / 180
"""In compiled code, multiplying by this is much faster than calling `radians`."""
_MAX_SERIES_CHORD: Final = 1e-4
"""Up to this sine, about 600 m, two terms of the arcsine's series are exact in double precision."""
_WHOLE_DEGREE_SINES: Final = vec[float]([sin(angle_deg * RAD_PER_DEG) for angle_deg in range(360)])
_WHOLE_DEGREE_COSINES: Final = vec[float]([cos(angle_deg * RAD_PER_DEG) for angle_deg in range(360)])


def compute_sine_and_cosine(angle_deg: float) -> tuple[float, float]:
    """Receivers give a satellite's direction in whole degrees, for which the values are tabulated."""
    if 0.0 <= angle_deg < 360.0:
        index: i64 = int(angle_deg)
        if float(index) == angle_deg:
            return _WHOLE_DEGREE_SINES[index], _WHOLE_DEGREE_COSINES[index]
    return sin(angle_deg * RAD_PER_DEG), cos(angle_deg * RAD_PER_DEG)


def compute_curvature_radii_m(lat_deg: float) -> tuple[float, float]:
    """The meridian and prime vertical radii of curvature at `lat_deg`."""
    sin_lat = sin(lat_deg * RAD_PER_DEG)
    w_squared = 1 - ECCENTRICITY_SQUARED * sin_lat * sin_lat
    prime_vertical_m = EQUATOR_RADIUS_M / sqrt(w_squared)
    return prime_vertical_m * (1 - ECCENTRICITY_SQUARED) / w_squared, prime_vertical_m


def compute_offset_m(
    lat_deg: float, lon_deg: float, to_lat_deg: float, to_lon_deg: float
) -> tuple[float, float]:
    """North and east surface offset from the first point to the second. The inverse of `move_position`."""
    lat, to_lat, dlon = lat_deg * RAD_PER_DEG, to_lat_deg * RAD_PER_DEG, (to_lon_deg - lon_deg) * RAD_PER_DEG
    sin_lat, cos_lat, polar, equatorial = sin(lat), cos(lat), sin(to_lat), cos(to_lat)
    east, outward = equatorial * sin(dlon), equatorial * cos(dlon)
    north, up = cos_lat * polar - sin_lat * outward, sin_lat * polar + cos_lat * outward
    horizontal = sqrt(north * north + east * east)
    if horizontal < _MAX_SERIES_CHORD and up > 0:
        arc_per_chord = 1 + horizontal * horizontal / 6
    else:
        arc_per_chord = atan2(horizontal, up) / horizontal if horizontal else 1.0
    meridian_m, prime_vertical_m = compute_curvature_radii_m(lat_deg)
    return north * arc_per_chord * meridian_m, east * arc_per_chord * prime_vertical_m


def compute_distance_m(lat_deg: float, lon_deg: float, to_lat_deg: float, to_lon_deg: float) -> float:
    north_m, east_m = compute_offset_m(lat_deg, lon_deg, to_lat_deg, to_lon_deg)
    return compute_norm(north_m, east_m)


def move_position(lat_deg: float, lon_deg: float, north_m: float, east_m: float) -> tuple[float, float]:
    """The latitude and longitude after a great-circle displacement of `north_m` and `east_m`."""
    meridian_m, prime_vertical_m = compute_curvature_radii_m(lat_deg)
    north, east, lat = north_m / meridian_m, east_m / prime_vertical_m, lat_deg * RAD_PER_DEG
    arc = compute_norm(north, east)
    chord_per_arc = sin(arc) / arc if arc else 1.0
    north, east, up = north * chord_per_arc, east * chord_per_arc, cos(arc)
    outward, polar = up * cos(lat) - north * sin(lat), up * sin(lat) + north * cos(lat)
    to_lon_deg = lon_deg + atan2(east, outward) / RAD_PER_DEG
    return atan2(polar, compute_norm(outward, east)) / RAD_PER_DEG, wrap_angle_deg(to_lon_deg)


def compute_meridian_convergence(
    lat_deg: float, lon_deg: float, to_lat_deg: float, to_lon_deg: float
) -> complex:
    """The rotation of true north between two points, as a unit complex factor."""
    half_dlon = (to_lon_deg - lon_deg) * RAD_PER_DEG / 2
    # The two are proportional to the sine and the cosine of half the angle.
    sine = sin(half_dlon) * sin((lat_deg + to_lat_deg) * RAD_PER_DEG / 2)
    cosine = cos(half_dlon) * cos((to_lat_deg - lat_deg) * RAD_PER_DEG / 2)
    square = sine * sine + cosine * cosine
    return complex((cosine * cosine - sine * sine) / square, -2 * sine * cosine / square)


def compute_velocity_mps(speed_mps: float, course_deg: float) -> tuple[float, float]:
    """The north and east components of `speed_mps` along `course_deg`."""
    course_rad = course_deg * RAD_PER_DEG
    return speed_mps * cos(course_rad), speed_mps * sin(course_rad)


def extrapolate_position(
    lat_deg: float, lon_deg: float, speed_mps: float, course_deg: float, duration_s: float
) -> tuple[float, float]:
    """The position after `duration_s` at `speed_mps` on the great circle with initial `course_deg`."""
    north_mps, east_mps = compute_velocity_mps(speed_mps, course_deg)
    return move_position(lat_deg, lon_deg, north_mps * duration_s, east_mps * duration_s)


def compute_speed_and_course(
    lat_deg: float, lon_deg: float, to_lat_deg: float, to_lon_deg: float, duration_s: float
) -> tuple[float, float]:
    """Speed (m/s) and initial course (°) between two points. The inverse of `extrapolate_position`."""
    north_m, east_m = compute_offset_m(lat_deg, lon_deg, to_lat_deg, to_lon_deg)
    return compute_norm(north_m, east_m) / duration_s, atan2(east_m, north_m) / RAD_PER_DEG % 360


def wrap_angle_deg(angle_deg: float) -> float:
    """`angle_deg` wrapped to [−180, 180)."""
    return (angle_deg + 180) % 360 - 180
