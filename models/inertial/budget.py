"""The 39 error sources of an INS, and the budget that gives the standard deviation of each."""

import zlib
from dataclasses import dataclass, replace
from math import radians
from typing import Literal, NamedTuple

import numpy as np

from ..earth import STANDARD_GRAVITY_MPS2
from . import Array

type Mount = Literal["strapdown", "platform"]

AXES = "xyz"
DEG_H_RAD_S = radians(1) / 3600
ARCMIN_RAD = radians(1 / 60)


class ErrorSource(NamedTuple):
    """One error term of one sensor: it adds `value * to_si * driver` to the sensor's output."""

    name: str
    """The CSV column name: sensor, kind, the sensor's axis, the driving axis, and the physical unit."""
    key: str
    """The field of `Budget` that holds its sigma."""
    sensor: int
    """Gyros are 0 to 2, accelerometers 3 to 5."""
    driver: int
    """An index into (1, angular rate × 3, specific force × 3, specific force squared × 3)."""
    to_si: float


_ONE, _RATE, _FORCE, _FORCE_SQUARED = 0, 1, 4, 7
SENSOR_DRIVER_COUNT = 10


def _build_sources(kind: str, unit: str, to_si: float, driver: int, driving_axes: str) -> list[ErrorSource]:
    first_sensor = 0 if kind.startswith("gyro") else 3
    sources = []
    for axis, letter in enumerate(AXES):
        others = [other for other in range(3) if other != axis]
        for driving in {"none": [0], "own": [axis], "others": others, "all": [0, 1, 2]}[driving_axes]:
            axes = letter + AXES[driving] if driving_axes in ("others", "all") else letter
            sources.append(
                ErrorSource(
                    f"{kind}_{axes}_{unit}", f"{kind}_{unit}", first_sensor + axis, driver + driving, to_si
                )
            )
    return sources


_G = STANDARD_GRAVITY_MPS2
SOURCES = (
    *_build_sources("gyro_bias", "deg_h", DEG_H_RAD_S, _ONE, "none"),
    *_build_sources("gyro_scale", "ppm", 1e-6, _RATE, "own"),
    *_build_sources("gyro_misalignment", "arcmin", ARCMIN_RAD, _RATE, "others"),
    *_build_sources("gyro_g_sensitivity", "deg_h_g", DEG_H_RAD_S / _G, _FORCE, "all"),
    *_build_sources("gyro_g2_sensitivity", "deg_h_g2", DEG_H_RAD_S / _G**2, _FORCE_SQUARED, "others"),
    *_build_sources("accel_bias", "ug", 1e-6 * _G, _ONE, "none"),
    *_build_sources("accel_scale", "ppm", 1e-6, _FORCE, "own"),
    *_build_sources("accel_misalignment", "arcmin", ARCMIN_RAD, _FORCE, "others"),
)


@dataclass(frozen=True, kw_only=True)
class Budget:
    """One sigma of each error, equal on all axes. Each name is a unit file's key, prefixed by its table."""

    name: str = "unit"
    mount: Mount = "strapdown"
    gyro_bias_deg_h: float = 0.0
    gyro_scale_ppm: float = 0.0
    gyro_misalignment_arcmin: float = 0.0
    gyro_g_sensitivity_deg_h_g: float = 0.0
    gyro_g2_sensitivity_deg_h_g2: float = 0.0
    gyro_random_walk_deg_sqrt_h: float = 0.0
    accel_bias_ug: float = 0.0
    accel_scale_ppm: float = 0.0
    accel_misalignment_arcmin: float = 0.0
    accel_random_walk_mps_sqrt_h: float = 0.0
    initial_position_m: float | None = None
    """`None` if the caller adds the initial position error, from the last fix."""
    initial_velocity_mps: float = 0.0
    initial_tilt_arcmin: float = 0.0
    initial_heading_arcmin: float = 0.0

    def compute_fingerprint(self) -> str:
        """A CRC-32 of the budget's values, excluding `name`."""
        return f"{zlib.crc32(repr(replace(self, name='')).encode()):08x}"

    def get_source_sigmas(self) -> Array:
        """The sigma of each of `SOURCES`, in that source's physical unit."""
        return np.array([getattr(self, source.key) for source in SOURCES], dtype=float)

    def compute_initial_sigmas(self) -> Array:
        """Position (2), velocity (2), tilt (2) and heading, in SI units."""
        position_m, velocity_mps = self.initial_position_m or 0.0, self.initial_velocity_mps
        tilt_rad, heading_rad = (
            self.initial_tilt_arcmin * ARCMIN_RAD,
            self.initial_heading_arcmin * ARCMIN_RAD,
        )
        return np.array([position_m, position_m, velocity_mps, velocity_mps, tilt_rad, tilt_rad, heading_rad])

    def compute_noise_densities(self) -> Array:
        """The variance that random walk adds to each error state in a second."""
        velocity = self.accel_random_walk_mps_sqrt_h**2 / 3600
        angle = radians(self.gyro_random_walk_deg_sqrt_h) ** 2 / 3600
        return np.array([0.0, 0.0, velocity, velocity, angle, angle, angle])
