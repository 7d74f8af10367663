"""Simulated receivers with randomised characteristics, for training.

Each draws its own site, antenna, surroundings, thresholds and mask. None copies a real receiver.
"""

import numpy as np
from numpy.typing import NDArray
lazy from scipy.signal import lfilter

from ...dop import MIN_SATELLITE_COUNT, Array, compute_exact_dops
from ...orbits import JoinedOrbits, build_nominal_orbits, compute_directions_deg
from ...sky import SYSTEM_STRIDE, Sky, System
from ..samples import SAMPLE_INTERVAL_S, SkySample

type Flags = NDArray[np.bool_]

_STEPS_PER_SAMPLE = 3  # so that one step is about `SHORT_LAG_S`
_TIMES_S = np.arange(0, 4800, SAMPLE_INTERVAL_S / _STEPS_PER_SAMPLE)


def simulate_receiver(rng: np.random.Generator) -> list[SkySample]:
    """Eighty minutes of one receiver."""
    satellites, azimuth_deg, elevation_deg = _simulate_sky(rng)
    # Without an almanac, some satellites are listed only once the receiver acquires them.
    acquisition_t_s = rng.uniform(0, _TIMES_S[-1], len(satellites)) * (rng.random(len(satellites)) < 0.15)
    listed = (elevation_deg > 0) & (acquisition_t_s <= _TIMES_S[:, None])
    cn0_dbhz, tracking_threshold_dbhz = _simulate_cn0(rng, azimuth_deg, elevation_deg)
    cn0_dbhz *= listed
    used = _simulate_usage(rng, satellites, elevation_deg, cn0_dbhz, tracking_threshold_dbhz)
    used &= listed & (used.sum(axis=1, keepdims=True) >= MIN_SATELLITE_COUNT)
    tracked = (cn0_dbhz > 0) & (rng.random() > 0.05)  # a few receivers report no C/N0
    rounded_deg = np.stack(
        [azimuth_deg.round(), np.floor(elevation_deg + rng.choice([0.5, 0.5, 0.0]))], axis=-1
    )

    samples = []
    for row in range(2, len(_TIMES_S), _STEPS_PER_SAMPLE):
        is_listed, is_tracked = listed[row], tracked[row]
        directions = dict(
            zip(satellites[is_listed].tolist(), map(tuple, rounded_deg[row, is_listed].tolist()), strict=True)
        )
        sky = Sky(frozenset(directions), directions)
        cn0_by_satellite = dict(
            zip(satellites[is_tracked].tolist(), cn0_dbhz[row, is_tracked].tolist(), strict=True)
        )
        *tracked_before, used_set = (
            frozenset(satellites[flags].tolist()) for flags in (tracked[row - 1], tracked[row - 2], used[row])
        )
        samples.append(
            SkySample(
                float(_TIMES_S[row]),
                sky,
                cn0_by_satellite,
                (tracked_before[0], tracked_before[1]),
                used_set,
                (compute_exact_dops(sky, used_set) or (None,))[0],
            )
        )
    return samples


def _simulate_sky(rng: np.random.Generator) -> tuple[NDArray[np.int_], Array, Array]:
    """The GPS baseline, with a realistic number of spare satellites or with up to two more systems."""
    orbits = JoinedOrbits(
        [build_nominal_orbits(system) for system in (System.GPS, System.GALILEO, System.GLONASS)]
    )
    lat_deg, lon_deg = float(np.degrees(np.arcsin(rng.uniform(-0.95, 0.95)))), rng.uniform(-180, 180)
    azimuth_deg, elevation_deg = compute_directions_deg(
        orbits, rng.uniform(1.7e9, 1.71e9) + _TIMES_S, lat_deg, lon_deg
    )
    satellites = np.array(orbits.satellites)
    system_count = rng.choice([1, 1, 1, 2, 3])
    is_included = np.arange(len(satellites)) < 24 * system_count
    if system_count == 1:
        is_included[24:48] = rng.random(24) < 0.3
        satellites = satellites[0] + np.arange(len(satellites))
    is_included &= elevation_deg.max(axis=0) > 0
    return satellites[is_included], azimuth_deg[:, is_included], elevation_deg[:, is_included]


def _simulate_cn0(rng: np.random.Generator, azimuth_deg: Array, elevation_deg: Array) -> tuple[Array, float]:
    """C/N0, which is 0 where a satellite is not tracked, and the tracking threshold."""
    satellite_count = elevation_deg.shape[1]
    zenith_dbhz = rng.uniform(22, 50)
    cn0_dbhz = (
        zenith_dbhz
        - rng.uniform(4, 14) * (1 - np.sin(np.radians(elevation_deg))) ** 2
        + rng.uniform(0.5, 6) * _draw_gauss_markov(rng, 200, 2000, satellite_count)
        + rng.uniform(0.5, 2.5) * _draw_gauss_markov(rng, 2, 30, satellite_count)
        + rng.uniform(0, 2.5) * _draw_gauss_markov(rng, 20, 300, 1)
    )
    relative_azimuth = (
        np.radians(azimuth_deg)
        - rng.uniform(0, 2 * np.pi)
        - rng.choice(2) * _draw_gauss_markov(rng, 600, 600, 1)
    )
    skyline_deg = 15 + 15 * np.cos(relative_azimuth)
    skyline_deg += 12 * _draw_gauss_markov(rng, 10, 300, satellite_count) + 10 * _draw_gauss_markov(
        rng, 200, 1000, satellite_count
    )
    skyline_deg += rng.choice([0, 0, 0, 25]) * _draw_gauss_markov(
        rng, 3, 15, satellite_count
    )  # passing trees and buildings
    skyline_deg *= rng.choice([0, 1, 1]) * rng.uniform(0.2, 1)
    cn0_dbhz -= rng.uniform(8, 45) * np.clip((skyline_deg - elevation_deg) / 5, 0, 1)
    tracking_threshold_dbhz = float(np.clip(zenith_dbhz - rng.uniform(12, 28), 10, 30))
    locked = cn0_dbhz > np.maximum(
        tracking_threshold_dbhz + rng.uniform(0, 3) * _draw_gauss_markov(rng, 3, 15, satellite_count), 5
    )
    locked &= (
        _draw_gauss_markov(rng, 30, 600, satellite_count) < 2.3
    )  # under any sky, a signal may be lost for a while
    return cn0_dbhz.round() * locked, tracking_threshold_dbhz


def _simulate_usage(
    rng: np.random.Generator,
    satellites: NDArray[np.int_],
    elevation_deg: Array,
    cn0_dbhz: Array,
    tracking_threshold_dbhz: float,
) -> Flags:
    satellite_count = len(satellites)
    has_ephemeris = np.maximum.accumulate(
        _debounce_flags(cn0_dbhz > rng.uniform(23, 28), rng.integers(6, 15))
    )
    has_ephemeris |= (
        (cn0_dbhz[0] > 0) & (elevation_deg[0] > 10) & (rng.random(satellite_count) < rng.uniform(0.5, 1.3))
    )
    usage_threshold_dbhz = (
        tracking_threshold_dbhz
        + rng.choice([-9, rng.uniform(0, 5)])
        + rng.uniform(0, 2) * _draw_gauss_markov(rng, 10, 10, satellite_count)
    )
    # Delay before a signal is used.
    is_usable = _debounce_flags(cn0_dbhz > np.maximum(usage_threshold_dbhz, 0), rng.choice(3))
    is_usable = ~_debounce_flags(~is_usable, rng.choice([0, 0, 1, 2, 3]))  # delay before it is dropped
    used: Flags = (
        is_usable
        & has_ephemeris
        & (elevation_deg > rng.choice([0, 5, 5, 5, 5, 7.5, 10, 10, 15]))
        & (rng.random(satellite_count) > 0.04)  # unhealthy
        & ((satellites // SYSTEM_STRIDE == System.GPS) | (rng.random() > 0.2))  # some use only GPS
        & (_draw_gauss_markov(rng, 3, 100, satellite_count) < rng.uniform(2, 4))  # temporarily excluded
    )
    elevation_rank = np.where(used, -elevation_deg, np.inf).argsort().argsort()
    used &= elevation_rank < rng.choice([12, satellite_count])
    return used


def _debounce_flags(flags: Flags, step_count: int | np.integer) -> Flags:
    """True where `flags` is true at this step and at each of the `step_count` steps before it."""
    debounced = flags.copy()
    for lag in range(1, step_count + 1):
        debounced[lag:] &= flags[:-lag]
    return debounced


def _draw_gauss_markov(
    rng: np.random.Generator, min_time_constant_s: float, max_time_constant_s: float, series_count: int
) -> Array:
    """Gauss-Markov noise of unit variance, with a time constant drawn from the range."""
    correlation = np.exp(
        -_TIMES_S[1] / np.exp(rng.uniform(np.log(min_time_constant_s), np.log(max_time_constant_s)))
    )
    innovations = rng.normal(size=(len(_TIMES_S), series_count))
    innovations[1:] *= np.sqrt(1 - correlation * correlation)
    return np.asarray(lfilter([1.0], [1.0, -correlation], innovations, axis=0))
