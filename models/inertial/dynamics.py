"""The ψ-angle error equations in the wander frame, and one Runge–Kutta step of them.

The seven states are position δr (x, y), velocity δv (x, y) and attitude ψ (x, y, z):

    δr' = δv − ρ × δr
    δv' = −(2Ω + ρ) × δv − ψ × f − (g / R) δr + C ∇
    ψ'  = −(Ω + ρ) × ψ − C ε

Ω is the Earth's rate, ρ the transport rate, f the specific force, ∇ and ε the accelerometers' and
gyros' errors. C rotates the sensors' axes into the wander frame: by the heading for a strapdown INS, and
the identity for a platform. Holding the height makes the vertical δv equal (ρ × δr)z. In this form the
wander angle's error needs no state of its own: it follows from δr.
"""

import math
from typing import NamedTuple

import numpy as np

from ..earth import ECCENTRICITY_SQUARED, EQUATOR_RADIUS_M, ROTATION_RAD_S
from . import Array, Real
from .budget import SENSOR_DRIVER_COUNT, SOURCES, Mount

STATE_COUNT = 7
RX, RY, VX, VY, PSI_X, PSI_Y, PSI_Z = range(STATE_COUNT)
COLUMN_COUNT = STATE_COUNT + len(SOURCES)

# The leading terms of the International Gravity Formula of 1980.
_EQUATOR_GRAVITY_MPS2 = 9.780327
_GRAVITY_FLATTENING = 0.0053024


class PathPoint(NamedTuple):
    """The vehicle's state at one time. Each field is interpolated linearly between two points."""

    heading_rad: Real
    """In the wander frame, and not wrapped."""
    speed_mps: Real
    altitude_m: Real
    climb_mps: Real
    pole_x: Real
    """The direction of the Earth's axis in the wander frame."""
    pole_y: Real
    pole_z: Real


def compute_radius_and_gravity(point: PathPoint) -> tuple[Real, Real]:
    """The mean radius of curvature and normal gravity, at the vehicle."""
    sin2_lat = point.pole_z * point.pole_z
    radius_m = EQUATOR_RADIUS_M * (1 + ECCENTRICITY_SQUARED * (sin2_lat - 0.5)) + point.altitude_m
    gravity_mps2 = _EQUATOR_GRAVITY_MPS2 * (1 + _GRAVITY_FLATTENING * sin2_lat)
    return radius_m, gravity_mps2 * (1 - 2 * point.altitude_m / EQUATOR_RADIUS_M)


def _compute_drivers(
    mount: Mount, point: PathPoint, turn_rad_s: Real, along_mps2: Real, up_mps2: Real
) -> list[Real]:
    """The quantities in which the equations' coefficients are linear. See `_build_layout`."""
    heading_rad, speed_mps, _, climb_mps, pole_x, pole_y, pole_z = point
    math_module = np if isinstance(heading_rad, np.ndarray) else math
    cos, sin = math_module.cos(heading_rad), math_module.sin(heading_rad)
    one = 1 + 0 * cos  # A float or an array, as the other drivers are.
    radius_m, gravity = compute_radius_and_gravity(point)
    vx, vy = speed_mps * cos, speed_mps * sin
    rho_x, rho_y = vy / radius_m, -vx / radius_m
    earth_x, earth_y, wz = ROTATION_RAD_S * pole_x, ROTATION_RAD_S * pole_y, ROTATION_RAD_S * pole_z
    wx, wy = earth_x + rho_x, earth_y + rho_y
    coriolis_x, coriolis_y = wx + earth_x, wy + earth_y
    fx = along_mps2 * cos - (turn_rad_s + 2 * wz) * vy - coriolis_y * climb_mps
    fy = along_mps2 * sin + (turn_rad_s + 2 * wz) * vx + coriolis_x * climb_mps
    fz = coriolis_x * vy - coriolis_y * vx - up_mps2 - gravity
    schuler_rate_squared = gravity / radius_m
    coupling = [one, wx, wy, wz, fx, fy, fz]
    coupling += [coriolis_y * rho_y - schuler_rate_squared, -coriolis_y * rho_x]
    coupling += [-coriolis_x * rho_y, coriolis_x * rho_x - schuler_rate_squared]
    if mount == "platform":
        return [*coupling, one, wx, wy, wz, fx, fy, fz, fx * fx, fy * fy, fz * fz]
    wx, wy, fx, fy = cos * wx + sin * wy, cos * wy - sin * wx, cos * fx + sin * fy, cos * fy - sin * fx
    sensed = [one, wx, wy, wz + turn_rad_s, fx, fy, fz, fx * fx, fy * fy, fz * fz]
    return coupling + sensed + [cos * value for value in sensed] + [sin * value for value in sensed]


def _build_layout(mount: Mount) -> Array:
    """For each driver, its factors in the matrix [F G] of x' = F x + G sources."""
    coupling = [
        [(RX, VX, 1), (RY, VY, 1)],
        [(PSI_Y, PSI_Z, 1), (PSI_Z, PSI_Y, -1)],
        [(PSI_Z, PSI_X, 1), (PSI_X, PSI_Z, -1)],
        [(PSI_X, PSI_Y, 1), (PSI_Y, PSI_X, -1), (VX, VY, 2), (VY, VX, -2)],
        [(VY, PSI_Z, -1)],
        [(VX, PSI_Z, 1)],
        [(VX, PSI_Y, -1), (VY, PSI_X, 1)],
        *([(row, column, 1)] for row in (VX, VY) for column in (RX, RY)),
    ]
    layout = np.zeros(
        (len(coupling) + SENSOR_DRIVER_COUNT * (1 if mount == "platform" else 3), STATE_COUNT, COLUMN_COUNT)
    )
    for driver, entries in enumerate(coupling):
        for row, column, coefficient in entries:
            layout[driver, row, column] = coefficient
    for column, source in enumerate(SOURCES, STATE_COUNT):
        is_accel, axis = divmod(source.sensor, 3)
        if is_accel and axis == 2:
            continue  # With the height held, the vertical accelerometer has no effect.
        first_row, factor = (VX, source.to_si) if is_accel else (PSI_X, -source.to_si)
        driver = len(coupling) + source.driver
        if mount == "platform" or axis == 2:
            layout[driver, first_row + axis, column] = factor
        else:
            layout[driver + SENSOR_DRIVER_COUNT, first_row + axis, column] = factor
            layout[driver + 2 * SENSOR_DRIVER_COUNT, first_row + 1 - axis, column] = (
                -factor if axis else factor
            )
    return layout.reshape(len(layout), -1)


_LAYOUTS = {"strapdown": _build_layout("strapdown"), "platform": _build_layout("platform")}
_IDENTITY_TRANSITION = np.eye(STATE_COUNT, COLUMN_COUNT)


def compute_steady_rates(mount: Mount, point: PathPoint) -> Array:
    """[F G], 7 × 46, at constant heading, speed and climb rate."""
    rates: Array = np.array(_compute_drivers(mount, point, 0.0, 0.0, 0.0)) @ _LAYOUTS[mount]
    return rates.reshape(STATE_COUNT, COLUMN_COUNT)


def compute_platform_inputs(points: PathPoint, t_s: Array) -> Array:
    """(time − 1, 10): the inputs of a platform's sensors on each step. See `ErrorSource.driver`."""
    turn_rad_s, along_mps2, _, up_mps2 = (np.diff(field) / np.diff(t_s) for field in points[:4])
    middle = PathPoint(*[(field[1:] + field[:-1]) / 2 for field in points])
    return np.array(
        _compute_drivers("platform", middle, turn_rad_s, along_mps2, up_mps2)[-SENSOR_DRIVER_COUNT:]
    ).T


def compute_transition(mount: Mount, start: PathPoint, end: PathPoint, dt_s: Real) -> Array:
    """[Φ Γ], (…, 7, 46), such that the errors at `end` are Φ x + Γ sources."""
    turn_rad_s = (end.heading_rad - start.heading_rad) / dt_s
    along_mps2, up_mps2 = (end.speed_mps - start.speed_mps) / dt_s, (end.climb_mps - start.climb_mps) / dt_s
    middle = PathPoint(*[(a + b) / 2 for a, b in zip(start, end, strict=True)])
    drivers = np.array(
        [_compute_drivers(mount, point, turn_rad_s, along_mps2, up_mps2) for point in (start, middle, end)]
    )
    rates = drivers.swapaxes(1, -1) @ _LAYOUTS[mount]
    rates = rates.reshape(*rates.shape[:-1], STATE_COUNT, COLUMN_COUNT)
    rates *= broadcast_to_matrices(dt_s / 2)
    k1, halfway, last = rates  # Each k is half of the classical one.
    k2 = halfway + halfway[..., :STATE_COUNT] @ k1
    k3 = halfway + halfway[..., :STATE_COUNT] @ k2
    k4 = last + last[..., :STATE_COUNT] @ (k3 + k3)
    k2 += k3
    step: Array = (k1 + k2 + k2 + k4) * (1 / 3) + _IDENTITY_TRANSITION
    return step


def broadcast_to_matrices(value: Real) -> Real:
    """A float, or an array shaped to scale each matrix of a batch."""
    return value[:, None, None] if isinstance(value, np.ndarray) else value
