"""Simulates satellite visibility, C/N0 and DOP at the antenna."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from navwatch.config.errors import InputError
from navwatch.config.scenario import Scenario
from navwatch.models.dop import MIN_SATELLITE_COUNT, compute_batch_dops, compute_satellite_moments
from navwatch.models.orbits import (
    MEDIUM_ORBITS,
    Array,
    JoinedOrbits,
    Orbits,
    build_nominal_orbits,
    compute_directions_deg,
)

from ..store.orbits import load_orbits
from .noise import CorrelatedNoise
from .route import Movement

_SKY_UPDATE_INTERVAL_S = 5.0  # update interval of directions and C/N0, as in a real receiver
_MAX_PDOP = 99.0
# A patch antenna under open sky. The C/N0 spread is 4 to 10 dB for real signals, about 1 dB for a spoofer.
_HORIZON_DBHZ = 33.0
_ZENITH_GAIN_DB = 16.0
_MIN_CN0_SPREAD_DB = 4.5
_POWER_SPREAD_DB = 2.5  # per-satellite offset, ±, from differences in age and power
_FADING_DB = 1.5
UNLISTED, UNTRACKED, TRACKED, USED = range(4)


@dataclass(frozen=True)
class Reception:
    """One row for each run of consecutive epochs with identical satellite data."""

    row_index_by_epoch: NDArray[np.intp]
    satellites: NDArray[np.int64]
    """(rows, 4, satellites): state, elevation, azimuth and C/N0, as integers."""
    dops: Array
    """(rows, 3): PDOP, HDOP and VDOP. NaN without a fix."""


class Antenna:
    def __init__(self, scenario: Scenario, base_directory: Path, rng: np.random.Generator) -> None:
        self._scenario = scenario
        nominal = {system.name.lower(): system for system in MEDIUM_ORBITS}
        orbit_sets: list[Orbits] = []
        for name in scenario.sky.orbits:
            if name.lower() in nominal:
                orbit_sets.append(build_nominal_orbits(nominal[name.lower()]))
            elif (base_directory / name).exists():
                orbit_sets.append(load_orbits(base_directory / name))
            else:
                raise InputError(
                    f"`sky.orbits` names {name}, which is not in {base_directory}. "
                    f"Give an orbit file, or one of {', '.join(nominal)}."
                )
        self._orbits = JoinedOrbits(orbit_sets)
        self.satellites = self._orbits.satellites
        if len(set(self.satellites)) < len(self.satellites):
            raise InputError("`sky.orbits` holds a satellite twice. Name each system once.")
        self._fading = CorrelatedNoise(rng, len(self.satellites), correlation_time_s=60, wave_count=3)
        self._power_db = rng.uniform(-_POWER_SPREAD_DB, _POWER_SPREAD_DB, len(self.satellites))

    def compute_reception(self, t_s: Array, lat_deg: Array, lon_deg: Array, movement: Movement) -> Reception:
        scenario = self._scenario
        _, update_epochs, update_index_by_epoch = np.unique(
            t_s // _SKY_UPDATE_INTERVAL_S, return_index=True, return_inverse=True
        )
        unix_s, site = (
            scenario.start_unix_s + t_s[update_epochs],
            (lat_deg[update_epochs], lon_deg[update_epochs], movement.altitude_m[update_epochs]),
        )
        azimuth_deg, elevation_deg = np.nan_to_num(
            compute_directions_deg(self._orbits, unix_s, *site), nan=-90
        )
        listed = elevation_deg > scenario.sky.mask_deg
        obstructed = np.zeros((len(t_s), len(self.satellites)), bool)
        if scenario.sky.obstacles:
            obstructed = self._compute_obstruction_mask(
                t_s,
                azimuth_deg[update_index_by_epoch],
                elevation_deg[update_index_by_epoch],
                movement.heading_deg,
            )
        cn0_dbhz = self._compute_cn0_dbhz(
            t_s[update_epochs], elevation_deg, listed & ~obstructed[update_epochs]
        )
        state = np.where(
            listed, np.where(cn0_dbhz >= scenario.receiver.use_above_dbhz, USED, TRACKED), UNLISTED
        )
        state = state[update_index_by_epoch]
        state[obstructed & (state != UNLISTED)] = UNTRACKED

        starts_new_row = np.concatenate(
            [[True], (np.diff(update_index_by_epoch) != 0) | np.diff(state, axis=0).any(axis=1)]
        )
        state, update_index = state[starts_new_row], update_index_by_epoch[starts_new_row]
        azimuth_deg, elevation_deg = (
            np.rint(azimuth_deg[update_index]) % 360,
            np.rint(elevation_deg[update_index]),
        )
        used = state == USED
        dops = compute_batch_dops(
            (compute_satellite_moments(azimuth_deg, elevation_deg) * used).sum(axis=-1)
        )[1:4].T
        has_fix = (used.sum(axis=1) >= MIN_SATELLITE_COUNT) & (dops[:, 0] < _MAX_PDOP)
        state[used & ~has_fix[:, None]] = TRACKED
        satellites = np.stack([state, elevation_deg, azimuth_deg, cn0_dbhz[update_index]], axis=1).astype(
            np.int64
        )
        return Reception(np.cumsum(starts_new_row) - 1, satellites, np.where(has_fix[:, None], dops, np.nan))

    def _compute_cn0_dbhz(self, t_s: Array, elevation_deg: Array, tracked: NDArray[np.bool_]) -> Array:
        """Return C/N0 per satellite, with its spread scaled up towards `_MIN_CN0_SPREAD_DB`.

        Satellites at similar elevations would otherwise have the uniform C/N0 that indicates spoofing.
        """
        cn0_dbhz = _HORIZON_DBHZ + _ZENITH_GAIN_DB * np.sin(np.radians(elevation_deg))
        cn0_dbhz += self._power_db + _FADING_DB * self._fading.sample_at(t_s)
        weights = tracked / np.maximum(1, tracked.sum(axis=1, keepdims=True))
        mean_dbhz = (weights * cn0_dbhz).sum(axis=1, keepdims=True)
        spread_db = np.sqrt((weights * (cn0_dbhz - mean_dbhz) ** 2).sum(axis=1, keepdims=True))
        spread_scale = _MIN_CN0_SPREAD_DB / spread_db.clip(1.0, _MIN_CN0_SPREAD_DB)
        scaled_dbhz: Array = np.rint(cn0_dbhz + tracked * (cn0_dbhz - mean_dbhz) * (spread_scale - 1))
        return scaled_dbhz

    def _compute_obstruction_mask(
        self, t_s: Array, azimuth_deg: Array, elevation_deg: Array, heading_deg: Array
    ) -> NDArray[np.bool_]:
        cycle_time_s = t_s % (self._scenario.repeat_s or np.inf)
        obstructed = np.zeros(azimuth_deg.shape, bool)
        for obstacle in self._scenario.sky.obstacles:
            is_active = (obstacle.start_s <= cycle_time_s) & (
                cycle_time_s < obstacle.start_s + obstacle.duration_s
            )
            first_deg = obstacle.from_deg + obstacle.turns_with_vehicle * heading_deg[is_active, None]
            in_sector = (azimuth_deg[is_active] - first_deg) % 360 <= (
                (obstacle.to_deg - obstacle.from_deg) % 360 or 360
            )
            obstructed[is_active] |= in_sector & (elevation_deg[is_active] <= obstacle.height_deg)
        return obstructed
