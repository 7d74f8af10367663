"""Exact dilution of precision, in closed form, with one clock for all systems.

Each satellite gives a row (east, north, up, 1) of H. The DOPs of a set of satellites depend only on
its ten *moments*, the distinct entries of HᵀH, in the order

    count, e, n, u, ee, nn, uu, en, eu, nu

Moments are additive, so a satellite can be weighted or removed incrementally.
"""

from math import nan, sqrt
from typing import Any, Final

import numpy as np
from numpy.typing import NDArray

from .earth import compute_sine_and_cosine
from .sky import Dops as Dops
from .sky import Geometry, Satellites, Sky, intern_satellite

type Array = NDArray[np.float64]
type Moments = tuple[float, float, float, float, float, float, float, float, float, float]
MIN_SATELLITE_COUNT: Final = 4
CIRCLE_95_SIGMAS: Final = 2.4477
"""The radius that holds 95% of a circular normal error: √(−2 ln 0.05)."""

# Satellites on one cone leave only rounding error, about 1e-15, in the determinant.
_MIN_DETERMINANT: Final = 1e-10


def compute_exact_dops(sky: Sky, used: Satellites) -> Dops | None:
    """The DOPs of the `used` satellites with a known direction. `None` if they determine no position."""
    return compute_geometry(sky, used).dops


def compute_geometry(sky: Sky, used: Satellites) -> Geometry:
    geometry = sky.last_geometry  # The forecast and the monitor usually pass the same set.
    if geometry is None or not (used is geometry.used or used == geometry.used):
        known_deg: list[Any] = []  # `Any` keeps each tuple from being unboxed and allocated again.
        for sat in used:
            direction_deg: Any = sky.directions_deg.get(intern_satellite(sat))
            if direction_deg is not None:
                known_deg.append(direction_deg)
        dops = compute_dops_from_moments(compute_moments(known_deg))
        geometry = sky.last_geometry = Geometry(used, dops, len(known_deg) == len(used))
    return geometry


def compute_unit_vector(direction_deg: tuple[float, float]) -> tuple[float, float, float]:
    """East, north and up, for an azimuth and an elevation."""
    sin_azimuth, cos_azimuth = compute_sine_and_cosine(direction_deg[0])
    sin_elevation, cos_elevation = compute_sine_and_cosine(direction_deg[1])
    return cos_elevation * sin_azimuth, cos_elevation * cos_azimuth, sin_elevation


def compute_moments(directions_deg: list[tuple[float, float]]) -> Moments:
    count = e = n = u = ee = nn = en = eu = nu = 0.0
    for direction_deg in directions_deg:
        east, north, up = compute_unit_vector(direction_deg)
        count += 1.0
        e += east
        n += north
        u += up
        ee += east * east
        nn += north * north
        en += east * north
        eu += east * up
        nu += north * up
    return count, e, n, u, ee, nn, count - ee - nn, en, eu, nu


def compute_dops_from_moments(moments: Moments) -> Dops | None:
    if moments[0] < MIN_SATELLITE_COUNT:
        return None
    determinant, horizontal, vertical, clock = _compute_variances(moments)
    if determinant < _MIN_DETERMINANT:
        return None
    horizontal, vertical, clock = horizontal / determinant, vertical / determinant, clock / determinant
    return (
        sqrt(horizontal + vertical + clock),
        sqrt(horizontal + vertical),
        sqrt(horizontal),
        sqrt(vertical),
        sqrt(clock),
    )


def compute_satellite_moments(azimuth_deg: Array, elevation_deg: Array) -> Array:
    """The moments of each satellite: shape (10, …) for angles of shape (…)."""
    azimuth, elevation = np.radians(azimuth_deg), np.radians(elevation_deg)
    cos_elevation, u = np.cos(elevation), np.sin(elevation)
    e, n = cos_elevation * np.sin(azimuth), cos_elevation * np.cos(azimuth)
    moments: list[Any] = [np.ones_like(u), e, n, u, e * e, n * n, u * u, e * n, e * u, n * u]
    return np.array(moments)


def compute_batch_dops(moments: Array) -> Array:
    """The five DOPs, shape (5, …), of moments (10, …). NaN where they do not determine a position."""
    columns: list[Any] = moments.reshape(10, -1).T.tolist()
    rows = [compute_dops_from_moments(tuple(column)) or (nan,) * 5 for column in columns]
    return np.array(rows).T.reshape(5, *moments.shape[1:])


def compute_scatter_cofactors(
    moments: Moments,
) -> tuple[float, float, float, float, float, float, float, float, float, float]:
    """Eliminating the clock leaves the 3 × 3 scatter of the directions about their mean.

    Returns its determinant, the mean (e, n, u), and its cofactors (ee, nn, uu, en, eu, nu).
    """
    count, e, n, u, ee, nn, uu, en, eu, nu = moments
    mean_e, mean_n, mean_u = e / count, n / count, u / count
    ee, nn, uu = ee - e * mean_e, nn - n * mean_n, uu - u * mean_u
    en, eu, nu = en - e * mean_n, eu - e * mean_u, nu - n * mean_u
    c_ee, c_nn, c_uu = nn * uu - nu * nu, ee * uu - eu * eu, ee * nn - en * en
    c_en, c_eu, c_nu = eu * nu - en * uu, en * nu - eu * nn, en * eu - ee * nu
    return ee * c_ee + en * c_en + eu * c_eu, mean_e, mean_n, mean_u, c_ee, c_nn, c_uu, c_en, c_eu, c_nu


def _compute_variances(moments: Moments) -> tuple[float, float, float, float]:
    """A determinant, and HDOP², VDOP² and TDOP² each multiplied by it."""
    determinant, mean_e, mean_n, mean_u, c_ee, c_nn, c_uu, c_en, c_eu, c_nu = compute_scatter_cofactors(
        moments
    )
    clock = (
        determinant / moments[0]
        + mean_e * (c_ee * mean_e + 2.0 * (c_en * mean_n + c_eu * mean_u))
        + mean_n * (c_nn * mean_n + 2.0 * c_nu * mean_u)
        + mean_u * c_uu * mean_u
    )
    return determinant, c_ee + c_nn, c_uu, clock
