"""Error propagation along a path. The model is linear, so one pass serves every INS and every budget."""

from collections.abc import Iterator
from math import radians
from typing import NamedTuple

import numpy as np

from . import EARTH_RADIUS_M, Array, Real
from .budget import Budget, Mount
from .dynamics import (
    COLUMN_COUNT,
    PSI_X,
    PSI_Y,
    RX,
    RY,
    STATE_COUNT,
    PathPoint,
    broadcast_to_matrices,
    compute_transition,
)
from .paths import Trajectory, compute_wander_points

MAX_TILT_RAD = radians(5)
"""The one-sigma tilt at which the linear model ends."""

_CHUNK_STEP_COUNT = 128
"""The matrices of this many steps fit in the processor's cache."""

# Initial errors as states. ψ is measured from the level at the computed position, so a level INS with a
# position error has a corresponding ψ.
_INITIAL_SENSITIVITY = np.eye(STATE_COUNT, COLUMN_COUNT)
_INITIAL_SENSITIVITY[PSI_Y, RX], _INITIAL_SENSITIVITY[PSI_X, RY] = 1 / EARTH_RADIUS_M, -1 / EARTH_RADIUS_M


class ErrorState(NamedTuple):
    """The sensitivities and noise covariance of the seven error states at one time."""

    sensitivity: Array
    """(…, 7, 46): to the seven initial errors, then to the sources."""
    noise: Array
    """(…, 7, 7): the covariance from random walk."""

    def apply_transition(self, step: Array, dt_s: Real, noise_rate: Array) -> ErrorState:
        """The state after one `step`. Random walk is isotropic, so it is independent of the mount."""
        phi, half_noise = step[..., :STATE_COUNT], broadcast_to_matrices(dt_s / 2) * noise_rate
        sensitivity = phi @ self.sensitivity
        sensitivity[..., STATE_COUNT:] += step[..., STATE_COUNT:]
        return ErrorState(sensitivity, phi @ (self.noise + half_noise) @ phi.mT + half_noise)

    def compute_covariance(self, variances: Array) -> Array:
        covariance: Array = (self.sensitivity * variances) @ self.sensitivity.mT + self.noise
        return covariance


INITIAL_ERROR_STATE = ErrorState(_INITIAL_SENSITIVITY, np.zeros((STATE_COUNT, STATE_COUNT)))


def compute_column_sigmas(budget: Budget) -> Array:
    """One sigma for each column of `ErrorState.sensitivity`."""
    return np.concatenate([budget.compute_initial_sigmas(), budget.get_source_sigmas()])


def compute_ellipse_radius95(xx: Real, xy: Real, yy: Real) -> Real:
    """The circle that holds 95% of a zero-mean normal error with this covariance. Good to 0.1%."""
    total = xx + yy
    major = (total + ((xx - yy) ** 2 + 4 * xy * xy) ** 0.5) / 2
    ratio = (total - major) / (major + 1e-300)
    # A polynomial fitted to the exact quantile, from 1.960 sigmas for a line to 2.448 for a circle.
    return major**0.5 * (
        1.959964 + ratio * (0.23231 + ratio * (0.26537 + ratio * (0.14927 - ratio * 0.1593)))
    )


def compute_radius_and_tilt_variance(covariance: Array) -> tuple[Array, Array]:
    """The 95% radius and the tilt's variance about each level axis, for (…, 7, 7) covariances."""
    radius_m = compute_ellipse_radius95(
        covariance[..., RX, RX], covariance[..., RX, RY], covariance[..., RY, RY]
    )
    return radius_m, (covariance[..., PSI_X, PSI_X] + covariance[..., PSI_Y, PSI_Y]) / 2


def _iterate_transitions(mount: Mount, points: PathPoint, t_s: Array) -> Iterator[tuple[Array, Real]]:
    """Each step's transition and length. A second axis of `points` is a batch of paths."""
    chunk_size = max(1, _CHUNK_STEP_COUNT // t_s[0].size)
    for start_index in range(0, len(t_s) - 1, chunk_size):
        rows = slice(start_index, start_index + chunk_size + 1)
        dt_s = np.diff(t_s[rows], axis=0)
        start = PathPoint(*[field[rows][:-1].ravel() for field in points])
        end = PathPoint(*[field[rows][1:].ravel() for field in points])
        steps = compute_transition(mount, start, end, dt_s.ravel()).reshape(
            *dt_s.shape, STATE_COUNT, COLUMN_COUNT
        )
        yield from zip(steps, dt_s, strict=True)


def propagate_errors(budget: Budget, path: Trajectory) -> Iterator[ErrorState]:
    """The errors in the wander frame at each time of the path after its first."""
    errors, noise_rate = INITIAL_ERROR_STATE, np.diag(budget.compute_noise_densities())
    for step, dt_s in _iterate_transitions(budget.mount, compute_wander_points(path)[0], path.t_s):
        errors = errors.apply_transition(step, dt_s, noise_rate)
        yield errors


def radius95_m(budget: Budget, path: Trajectory) -> Array:
    """The 95% radius at each time of the path after its first; NaN past the linear model's end."""
    variances = compute_column_sigmas(budget) ** 2
    radius_m, tilt_variance = compute_radius_and_tilt_variance(
        np.array([errors.compute_covariance(variances) for errors in propagate_errors(budget, path)])
    )
    return np.where(np.maximum.accumulate(tilt_variance) > MAX_TILT_RAD**2, np.nan, radius_m)


class Sensitivity(NamedTuple):
    """The effect of one unit of each source, at each time of a path after its first."""

    position_m: Array
    """(time, 2, 39): north and east."""
    tilt_rad: Array
    """(time, 2, 39): about two level axes."""


def compute_source_sensitivity(mount: Mount, path: Trajectory) -> Sensitivity:
    history = np.empty((len(path.t_s) - 1, 4, COLUMN_COUNT - STATE_COUNT))
    for step, errors in enumerate(propagate_errors(Budget(mount=mount), path)):
        history[step] = errors.sensitivity[[RX, RY, PSI_X, PSI_Y], STATE_COUNT:]
    return Sensitivity(
        _build_wander_to_north(compute_wander_points(path)[1][1:]) @ history[:, :2], history[:, 2:]
    )


def draw_position_errors_m(budget: Budget, path: Trajectory, rng: np.random.Generator) -> Array:
    """(time, 2): computed minus true position, north and east, of one INS drawn from `budget`.

    The first row is the initial error. Random walk is included.
    """
    points, wander_rad = compute_wander_points(path)
    state = compute_column_sigmas(budget) * rng.standard_normal(COLUMN_COUNT)
    state[:STATE_COUNT] = _INITIAL_SENSITIVITY @ state
    errors_m = [state[:2].copy()]
    half_noise = np.sqrt(np.outer(np.diff(path.t_s) / 2, budget.compute_noise_densities()))
    noise_samples = half_noise[:, None] * rng.standard_normal((len(half_noise), 2, STATE_COUNT))
    for (step, _), (noise_before, noise_after) in zip(
        _iterate_transitions(budget.mount, points, path.t_s), noise_samples, strict=True
    ):
        state[:STATE_COUNT] += noise_before
        state[:STATE_COUNT] = step @ state + noise_after
        errors_m.append(state[:2].copy())
    north_east_m: Array = _build_wander_to_north(wander_rad) @ np.array(errors_m)[..., None]
    return north_east_m[..., 0]


def _build_wander_to_north(wander_rad: Array) -> Array:
    cos, sin = np.cos(wander_rad), np.sin(wander_rad)
    return np.stack([cos, -sin, sin, cos], axis=-1).reshape(-1, 2, 2)
