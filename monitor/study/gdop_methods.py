"""The methods that the GDOP study compares. Each is trained on some skies and returns a predictor."""

from collections.abc import Callable
from itertools import product
from typing import NamedTuple

import numpy as np

from navwatch.models.dop import Array, compute_batch_dops, compute_satellite_moments
from navwatch.models.gdop.mpfnn.filter import ModelPredictiveFilter
from navwatch.models.gdop.offline.backprop import Perceptron, optimise_with_adam

MASK_DEG = 5.0

# The paper's settings. It gives no value for the weight A, so `_TRIAL_WEIGHTS` are tried.
_STEP_S = 60.0
_TARGET_MSE = 0.01
_MAX_ITERATIONS = 1000
_TRIAL_WEIGHTS = (1e-22, 1e-14, 1e-6)

_MAX_VISIBLE_SATELLITES = 12
_DEGREE = 5
_EXPONENTS = np.array([powers for powers in product(range(_DEGREE + 1), repeat=3) if sum(powers) <= _DEGREE])
"""A neuron for each product of powers of the three invariants."""
INVARIANT_NEURON_COUNT = len(_EXPONENTS)
_PRETRAINING_WEIGHT = 0.1
_TUNED_SIZES = (5, 10, 20)
_MOMENT_MATRIX = np.array([[4, 7, 8, 1], [7, 5, 9, 2], [8, 9, 6, 3], [1, 2, 3, 0]])


class Skies(NamedTuple):
    """(samples, satellites). Every satellite above the mask is used."""

    azimuth_deg: Array
    elevation_deg: Array

    def select_samples(self, samples: slice) -> Skies:
        return Skies(self.azimuth_deg[samples], self.elevation_deg[samples])

    def compute_moments(self) -> Array:
        sums: Array = (compute_satellite_moments(*self) * (self.elevation_deg > MASK_DEG)).sum(axis=-1)
        return sums

    def compute_gdop(self) -> Array:
        return np.asarray(compute_batch_dops(self.compute_moments())[0])


class TrainedModel(NamedTuple):
    predict: Callable[[Skies], Array]
    iteration_count: int


type Trainer = Callable[[Skies, Array], TrainedModel]
"""Trains on skies and their GDOP."""


def train_matrix_inversion(_skies: Skies, _gdop: Array) -> TrainedModel:
    def predict(skies: Skies) -> Array:
        return np.sqrt(np.linalg.trace(np.linalg.inv(skies.compute_moments().T[:, _MOMENT_MATRIX])))  # type: ignore[no-any-return]

    return TrainedModel(predict, 0)


def make_literal_mpfnn_trainer(neuron_count: int) -> Trainer:
    """Powers of the sum of all the angles, trained with f(w) = w and a constant A."""

    def train_model(skies: Skies, gdop: Array) -> TrainedModel:
        sums = _stack_angles(skies).sum(axis=1)
        midpoint, half_range = (sums.max() + sums.min()) / 2, (sums.max() - sums.min()) / 2

        def compute_hidden_layer(query_skies: Skies) -> Array:
            # Two departures from the paper, in its favour: scaling, since raw powers would span 100 decades,
            # and clipping, since the polynomial reaches millions outside the training range.
            scaled = np.clip((_stack_angles(query_skies).sum(axis=1) - midpoint) / half_range, -1, 1)
            return np.vander(scaled, neuron_count, increasing=True)

        layer = compute_hidden_layer(skies)
        _, iteration_count, weights = min(
            (_run_literal_filter(layer, gdop, weight) for weight in _TRIAL_WEIGHTS),
            key=lambda trial: trial[0],
        )
        return TrainedModel(lambda query_skies: compute_hidden_layer(query_skies) @ weights, iteration_count)

    return train_model


def _run_literal_filter(hidden: Array, gdop: Array, weight: float) -> tuple[float, int, Array]:
    """Return the minimum MSE, the iteration count, and the weights at that minimum."""
    left, singular, right = np.linalg.svd(_STEP_S * hidden, full_matrices=False)
    gain = (right.T * (singular / (singular**2 + weight))) @ left.T
    weights: Array = np.random.default_rng(0).normal(0, 0.01, hidden.shape[1:])
    output, best_weights, min_mse, iteration_count = hidden @ weights, weights, np.inf, 0
    while iteration_count < _MAX_ITERATIONS and min_mse > _TARGET_MSE:
        iteration_count += 1
        weights = weights + _STEP_S * (weights - gain @ (_STEP_S * output + output - gdop))
        output = hidden @ weights
        mse = float((output - gdop) @ (output - gdop)) / len(gdop)
        if mse < min_mse:
            min_mse, best_weights = mse, weights
        elif mse > 100 * min_mse:  # f(w) = w makes poorly observed weights grow without bound
            break
    return min_mse, iteration_count, best_weights


def make_plain_bpnn_trainer(neuron_count: int) -> Trainer:
    """Back-propagation on the azimuths and elevations, with the paper's rule for stopping."""

    def train_model(skies: Skies, gdop: Array) -> TrainedModel:
        standardise = _fit_standardiser(_stack_angles(skies))
        inputs, mean = _prepend_bias_column(standardise(_stack_angles(skies))), gdop.mean()

        def compute_gradient(network: Perceptron) -> Array | None:
            gradient, errors = network.compute_gradient(inputs, lambda output: output + mean - gdop)
            return gradient if np.mean(errors**2) > _TARGET_MSE else None

        initial_network = Perceptron.create_random(inputs.shape[1], neuron_count, np.random.default_rng(0))
        network, iteration_count = optimise_with_adam(
            initial_network, compute_gradient, _MAX_ITERATIONS, 0.02
        )
        return TrainedModel(
            lambda query_skies: (
                network.predict(_prepend_bias_column(standardise(_stack_angles(query_skies)))) + mean
            ),
            iteration_count,
        )

    return train_model


def make_invariant_mpfnn_trainer(pretraining_skies: Skies) -> Trainer:
    """The navwatch network, without matrix inversion: pretrained, then one filter step per sample."""
    standardise = _fit_standardiser(_compute_invariants(pretraining_skies)[0])

    def compute_hidden_layer(skies: Skies) -> tuple[Array, Array]:
        invariants, sqrt_satellite_count = _compute_invariants(skies)
        first, second, third = (
            np.vander(values, _DEGREE + 1, increasing=True)[:, powers]
            for values, powers in zip(standardise(invariants).T, _EXPONENTS.T, strict=True)
        )
        return first * second * third, sqrt_satellite_count

    # The GDOP error is GDOP times the error in its logarithm, so R⁻¹ = GDOP².
    (hidden, sqrt_satellite_count), pretraining_gdop = (
        compute_hidden_layer(pretraining_skies),
        pretraining_skies.compute_gdop(),
    )
    initial_filter = ModelPredictiveFilter.from_prior(np.zeros((INVARIANT_NEURON_COUNT, 1)), 1e-9)
    pretrained = initial_filter.apply_residuals(
        hidden,
        np.log(pretraining_gdop * sqrt_satellite_count)[:, None],
        _PRETRAINING_WEIGHT * pretraining_gdop**2,
    )

    def train_model(skies: Skies, gdop: Array) -> TrainedModel:
        state, (hidden, sqrt_satellite_count) = pretrained, compute_hidden_layer(skies)
        for row, target, precision in zip(
            hidden[:, None], np.log(gdop * sqrt_satellite_count), gdop**2, strict=True
        ):
            state = state.apply_residuals(row, target - row @ state.weights, precision)

        def predict(query_skies: Skies) -> Array:
            hidden, sqrt_satellite_count = compute_hidden_layer(query_skies)
            predicted_gdop: Array = np.exp(hidden @ state.weights[:, 0]) / sqrt_satellite_count
            return predicted_gdop

        return TrainedModel(predict, len(gdop))

    return train_model


def make_tuned_bpnn_trainer(pretraining_skies: Skies) -> tuple[int, Trainer]:
    """Return the size and trainer of a BPNN with the navwatch network's inputs, target and pretraining.

    It uses the same weighting and is trained by Levenberg-Marquardt. Its size is selected on skies held out
    of the pretraining.
    """
    standardise = _fit_standardiser(_compute_invariants(pretraining_skies)[0])

    def build_examples(skies: Skies, gdop: Array, sample_weight: float = 1.0) -> Array:
        """Return one row per sky: the inputs, the target, and the residual's weight."""
        invariants, sqrt_satellite_count = _compute_invariants(skies)
        inputs = _prepend_bias_column(standardise(invariants))
        return np.column_stack([inputs, np.log(gdop * sqrt_satellite_count), gdop * np.sqrt(sample_weight)])

    pretraining_examples = build_examples(
        pretraining_skies, pretraining_skies.compute_gdop(), _PRETRAINING_WEIGHT
    )
    fitting, validation = np.split(pretraining_examples, [len(pretraining_examples) * 3 // 4])
    initial_networks = [Perceptron.create_random(4, size, np.random.default_rng(0)) for size in _TUNED_SIZES]
    candidates = [
        _fit_levenberg_marquardt(initial_network, fitting, 150)[0] for initial_network in initial_networks
    ]
    pretrained = min(
        candidates, key=lambda network: float(np.sum(_compute_residuals(network, validation) ** 2))
    )

    def train_model(skies: Skies, gdop: Array) -> TrainedModel:
        network, iteration_count = _fit_levenberg_marquardt(
            pretrained, np.concatenate([pretraining_examples, build_examples(skies, gdop)]), 15
        )

        def predict(query_skies: Skies) -> Array:
            invariants, sqrt_satellite_count = _compute_invariants(query_skies)
            return (
                np.exp(network.predict(_prepend_bias_column(standardise(invariants)))) / sqrt_satellite_count
            )

        return TrainedModel(predict, iteration_count)

    return len(pretrained.output_weights), train_model


def _compute_residuals(network: Perceptron, examples: Array) -> Array:
    return (network.predict(examples[:, :-2]) - examples[:, -2]) * examples[:, -1]


def _fit_levenberg_marquardt(
    network: Perceptron, examples: Array, max_iterations: int
) -> tuple[Perceptron, int]:
    """Solve by the normal equations: scipy's QR of the tall Jacobian would dominate the study's run time."""
    residuals, damping = _compute_residuals(network, examples), 1e-4
    for iteration in range(max_iterations):
        jacobian = network.compute_jacobian(examples[:, :-2]) * examples[:, -1:]
        normal, gradient = jacobian.T @ jacobian, jacobian.T @ residuals
        while True:
            step = np.linalg.solve(normal + damping * np.eye(len(normal)), gradient)
            trial = network.replace_weights(network.flatten_weights() - step)
            trial_residuals = _compute_residuals(trial, examples)
            if trial_residuals @ trial_residuals < residuals @ residuals:
                break
            if (damping := damping * 4) > 1e8:
                return network, iteration
        network, residuals, damping = trial, trial_residuals, damping / 4
    return network, max_iterations


def _stack_angles(skies: Skies) -> Array:
    """Return the visible satellites' azimuths and elevations, by descending elevation, zero-padded."""
    order = np.argsort(-skies.elevation_deg)[:, :_MAX_VISIBLE_SATELLITES]
    azimuth_deg, elevation_deg = (np.take_along_axis(angle, order, axis=1) for angle in skies)
    visible = elevation_deg > MASK_DEG
    return np.hstack([azimuth_deg * visible, elevation_deg * visible])


def _compute_invariants(skies: Skies) -> tuple[Array, Array]:
    """Return log tr M², log tr M³ and log det M, for M = HᵀH/N; and √N."""
    sums = skies.compute_moments()
    matrix = (sums / sums[0]).T[:, _MOMENT_MATRIX]
    square = matrix @ matrix
    invariants = [np.linalg.trace(square), (square * matrix).sum(axis=(1, 2)), np.linalg.det(matrix)]
    return np.log(invariants).T, np.sqrt(sums[0])


def _fit_standardiser(examples: Array) -> Callable[[Array], Array]:
    mean, std = examples.mean(axis=0), examples.std(axis=0)
    std[std == 0] = np.inf
    return lambda values: (values - mean) / std


def _prepend_bias_column(inputs: Array) -> Array:
    return np.column_stack([np.ones(len(inputs)), inputs])
