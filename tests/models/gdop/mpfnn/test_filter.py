import numpy as np
import pytest

from navwatch.models.gdop.mpfnn.filter import ModelPredictiveFilter
from navwatch.models.gdop.offline.backprop import Perceptron


@pytest.fixture
def rng():
    return np.random.default_rng(1)


def test_step_matches_published_formula(rng):
    prior, hidden, targets = rng.normal(size=(4, 2)), rng.normal(size=(6, 4)), rng.normal(size=(6, 2))
    state = ModelPredictiveFilter.from_prior(prior, 3.0).apply_residuals(
        rng.normal(size=(9, 4)), rng.normal(size=(9, 2))
    )
    precision, forgetting_factor = rng.uniform(1, 5, 6), 0.7
    a = forgetting_factor * state.sample_information + 3 * np.eye(4)
    f = -np.linalg.inv(a) @ ((1 - forgetting_factor) * 3 * (state.weights - prior))
    u_r = hidden.T @ np.diag(precision)
    d = -np.linalg.inv(u_r @ hidden + a) @ u_r @ (hidden @ f + hidden @ state.weights - targets)
    updated = state.apply_residuals(hidden, targets - hidden @ state.weights, precision, forgetting_factor)
    assert updated.weights == pytest.approx(state.weights + f + d)


def test_online_pass_and_batch_both_converge_to_least_squares(rng):
    hidden, targets = rng.normal(size=(50, 5)), rng.normal(size=(50, 5))
    online = start = ModelPredictiveFilter.from_prior(np.zeros((5, 5)), 1e-8)
    for row, target in zip(hidden[:, None], targets, strict=True):
        online = online.apply_residuals(row, target - row @ online.weights)
    expected = np.linalg.lstsq(hidden, targets)[0]
    assert online.weights == pytest.approx(expected, abs=1e-6)
    assert start.apply_residuals(hidden, targets).weights == pytest.approx(expected, abs=1e-6)


def test_constant_input_causes_neither_windup_nor_frozen_weights():
    state = ModelPredictiveFilter.from_prior(np.array([[0.0], [2.0]]), 1.0).apply_residuals(
        np.array([[0.0, 9.0]]), np.array([[50.0]])
    )
    row = np.array([[10.0, 0.0]])
    for target in [10.0] * 1500 + [-10.0] * 400:
        state = state.apply_residuals(row, target - row @ state.weights, forgetting_factor=0.98)
    assert state.weights[:, 0] == pytest.approx(
        [-1, 2], abs=0.01
    )  # the unexcited weight is back at its prior


def test_back_propagation_matches_finite_differences(rng):
    network = Perceptron.create_random(3, 4, rng)
    network, inputs = (
        network.replace_weights(rng.normal(size=len(network.flatten_weights()))),
        rng.normal(size=(7, 3)),
    )
    perturbations = 1e-6 * np.eye(len(network.flatten_weights()))
    derivatives = np.transpose(
        [network.replace_weights(network.flatten_weights() + n).predict(inputs) for n in perturbations]
    )
    derivatives = (derivatives - network.predict(inputs)[:, None]) / 1e-6
    assert network.compute_jacobian(inputs) == pytest.approx(derivatives, abs=1e-4)
    gradient, errors = network.compute_gradient(inputs, lambda output: output - 1)
    assert gradient == pytest.approx(errors @ derivatives / 7, abs=1e-4)
