"""The peak position error of each calibrated INS on a mission, and its main error sources."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..inertial import Array
from ..inertial.budget import Mount
from ..inertial.paths import Trajectory
from ..inertial.propagation import MAX_TILT_RAD, compute_source_sensitivity
from .screening import ScreenModel

LEADING_SOURCE_COUNT = 3
MAX_RELATIVE_DIFFERENCE = 0.001
"""The LSSVM's output is used only where its relative difference from direct propagation is within this."""

_MAX_CHUNK_VALUE_COUNT = 1 << 18
"""The limit on INS count × time samples in a chunk, which bounds the memory."""
_MIN_SAMPLE_COUNT = 101
_MAX_SAMPLE_INTERVAL_S = 45.0
"""Between the times at which errors are compared. It is under 1% of a Schuler period."""
_TILT_SAMPLE_STRIDE = 4
"""The tilt changes slowly, so it is checked only at every fourth time sample, counted from the last."""


class Predictions(NamedTuple):
    """One entry for each INS."""

    error_m: Array
    peak_t_s: Array
    """When the error is largest, from the mission's start."""
    bounded: NDArray[np.bool_]
    """False where the tilt exceeds the linear model's range, so that `error_m` serves only for ranking."""
    by_lssvm: NDArray[np.bool_]
    sources: NDArray[np.intp]
    """(INS count, 3): indices into `SOURCES`, the largest contribution first."""
    fractions: Array
    """(INS count, 3): each source's fraction of the positive contributions in the error's direction."""


def predict_peak_errors(
    errors: Array, mount: Mount, path: Trajectory, model: ScreenModel | None
) -> Predictions:
    """`model` predicts only the final error. An INS whose error peaks earlier is propagated directly."""
    t_s = path.t_s[1:] - path.t_s[0]
    sample_count = max(_MIN_SAMPLE_COUNT, round(t_s[-1] / _MAX_SAMPLE_INTERVAL_S))
    time_indices = np.unique(np.searchsorted(t_s, np.linspace(0, t_s[-1], sample_count)))
    position_m, tilt_rad = (history[time_indices] for history in compute_source_sensitivity(mount, path))
    tilt_rad = tilt_rad[::-_TILT_SAMPLE_STRIDE]

    def predict_chunk(chunk: Array) -> Predictions:
        north_m, east_m = chunk @ position_m[:, 0].T, chunk @ position_m[:, 1].T
        peak_indices = (north_m * north_m + east_m * east_m).argmax(axis=1)
        peak_index = np.arange(len(chunk)), peak_indices
        north_m, east_m = north_m[peak_index][:, None], east_m[peak_index][:, None]
        error_m = np.hypot(north_m, east_m)
        contributions = np.maximum(
            chunk * (position_m[peak_indices, 0] * north_m + position_m[peak_indices, 1] * east_m), 0
        )
        fractions = contributions / (contributions.sum(axis=1, keepdims=True) + 1e-300)
        sources = np.argsort(-fractions, axis=1)[:, :LEADING_SOURCE_COUNT]
        error_m, by_lssvm = error_m[:, 0], np.zeros(len(chunk), bool)
        if model is not None:
            lssvm_m = np.hypot(*model.predict_north_east_m(chunk).T)
            by_lssvm = (peak_indices == len(time_indices) - 1) & (
                abs(lssvm_m - error_m) <= MAX_RELATIVE_DIFFERENCE * error_m
            )
            error_m = np.where(by_lssvm, lssvm_m, error_m)
        tilt_squared = (chunk @ tilt_rad[:, 0].T) ** 2 + (chunk @ tilt_rad[:, 1].T) ** 2
        bounded = tilt_squared.max(axis=1) <= 2 * MAX_TILT_RAD**2
        leading_fractions = np.take_along_axis(fractions, sources, axis=1)
        return Predictions(
            error_m, t_s[time_indices[peak_indices]], bounded, by_lssvm & bounded, sources, leading_fractions
        )

    chunk_size = max(1, _MAX_CHUNK_VALUE_COUNT // len(time_indices))
    chunk_predictions = [
        predict_chunk(errors[start : start + chunk_size]) for start in range(0, len(errors), chunk_size)
    ]
    return Predictions(*map(np.concatenate, zip(*chunk_predictions, strict=True)))
