"""Training the live-radius model of a budget against the physics, on random paths."""

from collections.abc import Callable
from dataclasses import replace
from math import radians, sin
from typing import NamedTuple

import numpy as np
lazy from scipy.optimize import minimize, nnls

from ..errors import ModelError
from ..inertial import Array
from ..inertial.budget import Budget
from ..inertial.legs import Leg
from ..inertial.propagation import (
    MAX_TILT_RAD,
    compute_column_sigmas,
    compute_radius_and_tilt_variance,
    propagate_errors,
)
from ..lssvm import Floats, Kernel, Lssvm, refit, round_to_float32, tune
from ..pca import fit_linear_pca
from ..pruning import prune_to
from .features import CHANNEL_COUNT, RANDOM_WALK_CHANNELS, create_initial_features
from .model import MIN_RADIUS_M, DriftModel, Envelope
from .random_paths import MAX_FORCE_MPS2, MAX_LAT_DEG, MAX_SPEED_MPS, generate_random_paths

type Progress = Callable[[float], None]

TRAINING_VERSION = 2
"""Increment it with any change that gives different models, to invalidate cached ones."""

DEFAULT_VECTOR_COUNT = 8
MAX_VECTOR_COUNT = 512
MAX_ELAPSED_S = 3660.0

_TRAINING_PATH_COUNT, _VALIDATION_PATH_COUNT, _TEST_PATH_COUNT = 1200, 300, 300
_SAMPLES_PER_PATH = 24
_COMPONENT_COUNT = 4
_CANDIDATE_COUNT = 400
_RIDGE = 1e-3
# Each costs a board about 100 instructions per leg, and a time-to-limit search has up to 21 legs.
_MAX_CHANNEL_COUNT = 12
# A channel is dropped unless that increases the trend's error by this fraction.
_MIN_ERROR_INCREASE = 0.002
# For age, |sin latitude| and speed; other inputs are 0 to 1.
_CONDITION_SCALES = (1 / 3600, 0.5, 1 / 1000)


class OutageSamples(NamedTuple):
    """Samples of random outages: half uniform in the outage's age, half uniform in its logarithm."""

    responses: Array
    tilts: Array
    conditions: Array
    """Age, `pole_z` and speed."""
    radius95_m: Array
    tilt_fraction: Array

    def compute_trend_and_inputs(self, trend_weights: Array) -> tuple[Array, Array]:
        terms = self.responses * trend_weights
        trend = terms.sum(axis=1)
        fractions = terms / trend[:, None]
        amplitudes, conditions = np.sqrt(fractions), abs(self.conditions)
        return trend, np.hstack([amplitudes, conditions])


def draw_samples(
    budget: Budget, path_count: int, rng: np.random.Generator, progress: Progress = lambda _: None
) -> OutageSamples:
    path, variances = generate_random_paths(path_count, rng), compute_column_sigmas(budget) ** 2
    t_s, dt_s = path.t_s[1:], np.diff(path.t_s, axis=0)
    radius_m, tilt_variance = np.empty((2, *t_s.shape))
    for step, errors in enumerate(propagate_errors(budget, path)):
        radius_m[step], tilt_variance[step] = compute_radius_and_tilt_variance(
            errors.compute_covariance(variances)
        )
        progress(step / len(t_s))

    tilt_fraction = tilt_variance / MAX_TILT_RAD**2
    usable = np.logical_and.accumulate((tilt_fraction < 1.2) & (abs(path.lat_deg[1:]) <= MAX_LAT_DEG))
    usable &= (t_s <= MAX_ELAPSED_S) & (tilt_fraction[0] < 1)
    if not usable.any():
        raise ModelError(
            f"Unit {budget.name} tilts by over 5° within a second, so nothing bounds its position. "
            "Check its values and their units."
        )
    uniform_weights, log_uniform_weights = usable * dt_s, usable * dt_s / (t_s + 1)
    probabilities = sum(
        weights / np.maximum(weights.sum(axis=0), 1e-9) for weights in (uniform_weights, log_uniform_weights)
    )
    is_sampled = rng.random(t_s.shape) < probabilities * (_SAMPLES_PER_PATH / 2)

    features = create_initial_features(
        range(CHANNEL_COUNT), path.lat_deg[0], path.heading_deg[0], path.speed_mps[0]
    )
    rows = []
    for leg, row_mask in zip(
        map(Leg, dt_s, np.radians(np.diff(path.heading_deg, axis=0)), path.speed_mps[1:], strict=True),
        is_sampled,
        strict=True,
    ):
        features = features.advance_leg(leg, budget.mount == "strapdown")
        columns = (
            features.compute_responses(),
            features.compute_tilt_terms(),
            [features.elapsed_s, features.pole_z, features.speed_mps],
        )
        rows.append([np.column_stack(np.broadcast_arrays(*values))[row_mask] for values in columns])
    responses, tilts, conditions = map(np.concatenate, zip(*rows, strict=True))
    return OutageSamples(
        responses,
        tilts,
        conditions,
        np.hypot(radius_m[is_sampled], MIN_RADIUS_M),
        tilt_fraction[is_sampled],
    )


def train_drift_model(
    budget: Budget,
    vector_count: int = DEFAULT_VECTOR_COUNT,
    seed: int = 0,
    progress: Progress = lambda _: None,
) -> DriftModel:
    """The model's `accuracy` is measured on paths held out from training and validation."""
    if not 1 <= vector_count <= MAX_VECTOR_COUNT:
        raise ModelError(
            f"A drift model has 1 to {MAX_VECTOR_COUNT} support vectors, not {vector_count}. "
            "Give a count in that range."
        )
    rng = np.random.default_rng(seed)
    training = draw_samples(budget, _TRAINING_PATH_COUNT, rng, lambda fraction: progress(0.55 * fraction))
    validation = draw_samples(
        budget, _VALIDATION_PATH_COUNT, rng, lambda fraction: progress(0.6 + 0.1 * fraction)
    )
    channels = _select_channels(training)
    trend_weights = _fit_relative_weights(training.responses, channels, training.radius95_m**2)
    trend_weights[-1] = max(trend_weights[-1], np.float32(MIN_RADIUS_M**2))

    def build_dataset(samples: OutageSamples) -> tuple[Array, Array]:
        trend, inputs = samples.compute_trend_and_inputs(trend_weights)
        return inputs, np.log(samples.radius95_m / np.sqrt(trend))

    (x, y), (x_validation, y_validation) = build_dataset(training), build_dataset(validation)
    pca = fit_linear_pca(
        x, _COMPONENT_COUNT, np.array([1.0] * len(trend_weights) + [*_CONDITION_SCALES])
    ).round_to_float32()
    lssvm = _fit_sparse_lssvm(
        pca(x), y, pca(x_validation.astype(np.float32)), y_validation, vector_count, rng
    )
    model = DriftModel(budget, trend_weights, pca, lssvm, _fit_envelope(training, channels), {})
    test = draw_samples(budget, _TEST_PATH_COUNT, rng, lambda fraction: progress(0.9 + 0.1 * fraction))
    return replace(model, accuracy=measure_accuracy(model, test))


def measure_accuracy(model: DriftModel, samples: OutageSamples) -> dict[str, float]:
    """The raw model's error against direct propagation, in single precision, and that of the trend alone."""
    trend, inputs = samples.compute_trend_and_inputs(model.trend_weights)
    trend_ratio = np.sqrt(trend) / samples.radius95_m
    error = trend_ratio * np.exp(model.lssvm.predict(model.pca(inputs.astype(np.float32)))) - 1
    metrics = {
        "median_error_percent": np.median(abs(error)),
        "p95_error_percent": np.percentile(abs(error), 95),
        "worst_shortfall_percent": max(0, -error.min()),
        "trend_p95_error_percent": np.percentile(abs(trend_ratio - 1), 95),
    }
    return {name: round(100 * float(value), 3) for name, value in metrics.items()}


def _fit_envelope(training: OutageSamples, channels: set[int]) -> Envelope:
    return Envelope(
        # Between sample times, so that rounding cannot change the last valid sample.
        max_elapsed_s=MAX_ELAPSED_S + 0.125,
        max_speed_mps=MAX_SPEED_MPS,
        max_sin_lat=round(sin(radians(MAX_LAT_DEG)), 4),
        max_force_mps2=MAX_FORCE_MPS2,
        tilt_weights=_fit_relative_weights(training.tilts, channels, training.tilt_fraction, floor=0.01),
    )


def _select_channels(training: OutageSamples) -> set[int]:
    """Backward elimination. Errors count to the fourth power, so that a rare manoeuvre keeps its channel."""
    training = OutageSamples(*(column[::3] for column in training))
    variances_m2 = training.radius95_m**2

    def compute_error(channels: set[int]) -> float:
        trend_m2 = training.responses @ _fit_relative_weights(training.responses, channels, variances_m2)
        return float(np.mean((trend_m2 / variances_m2 - 1) ** 4) ** 0.25)

    channels = set(range(CHANNEL_COUNT))
    max_error = (1 + _MIN_ERROR_INCREASE) * compute_error(channels)
    while optional := channels - set(RANDOM_WALK_CHANNELS):
        reduced_error, weakest_channel = min((compute_error(channels - {index}), index) for index in optional)
        if reduced_error > max_error and len(channels) <= _MAX_CHANNEL_COUNT:
            break
        channels.remove(weakest_channel)
    return channels


def _fit_relative_weights(columns: Array, channels: set[int], target: Array, floor: float = 0.0) -> Array:
    """Non-negative weights of `columns` with the minimum relative error. Those outside `channels` are 0."""
    column_indices = [*sorted(channels), *range(CHANNEL_COUNT, columns.shape[1])]
    design = columns[:, column_indices] / (target + floor)[:, None]
    norms = np.linalg.norm(design, axis=0) + 1e-300
    # The R factor of a QR factorisation gives the same least-squares problem in a few rows.
    r_factor = np.asarray(np.linalg.qr(np.column_stack([design / norms, target / (target + floor)]), "r"))
    weights = np.zeros(columns.shape[1])
    weights[column_indices] = nnls(r_factor[:, :-1], r_factor[:, -1], maxiter=10_000)[0] / norms
    return round_to_float32(weights)


def _fit_sparse_lssvm(
    z: Floats,
    y: Array,
    z_validation: Floats,
    y_validation: Array,
    vector_count: int,
    rng: np.random.Generator,
) -> Lssvm:
    """Tune on candidates and prune them by Kuh's criterion. Then fit the kept ones to all the samples."""
    sampling_weights = np.linalg.norm(z, axis=1) ** 2 / z.var(axis=0).sum() + abs(y - np.median(y)) / (
        y.std() + 1e-9
    )
    candidate_indices = rng.choice(
        len(z), min(_CANDIDATE_COUNT, len(z)), replace=False, p=sampling_weights / sampling_weights.sum()
    )
    kernels = [Kernel(scale) for scale in (0.5, 1.0, 2.0, 4.0)]
    kernel, gamma = tune(
        kernels, (1e2, 1e3, 1e4), z[candidate_indices], y[candidate_indices], z_validation, y_validation
    )
    pruned_model = prune_to(
        kernel, gamma, z[candidate_indices], y[candidate_indices], vector_count
    ).round_to_float32()
    return refit(
        pruned_model.kernel, _optimise_vectors(pruned_model, z[::5], y[::5]), z, y, _RIDGE
    ).round_to_float32()


def _optimise_vectors(lssvm: Lssvm, z: Floats, y: Array) -> Array:
    """Optimise the support vectors' positions. 8 optimised vectors are more accurate than 16 fixed ones."""
    kernel = lssvm.kernel

    def compute_loss_and_gradient(flat: Array) -> tuple[float, Array]:
        vectors = flat.reshape(lssvm.vectors.shape)
        fitted = refit(kernel, vectors, z, y, _RIDGE)
        residuals = fitted.predict(z) - y
        weighted_residuals = kernel(z, vectors) * fitted.weights * residuals[:, None]
        gradient = (
            4
            / kernel.scale
            * (weighted_residuals.T @ z - weighted_residuals.sum(axis=0)[:, None] * vectors)
            / len(z)
        )
        loss = np.mean(residuals**2) + _RIDGE**2 * np.sum(fitted.weights**2) + 1e-12
        return float(np.log(loss)), (gradient / loss).ravel()

    result = minimize(
        compute_loss_and_gradient, lssvm.vectors.ravel(), jac=True, method="L-BFGS-B", options={"maxiter": 60}
    )
    return round_to_float32(result.x.reshape(lssvm.vectors.shape))
