"""A network with one tanh hidden layer and a linear bypass, fitted by back-propagation.

It is the fixed part of the usage network, and the study's BPNN.
"""

from collections.abc import Callable
from typing import NamedTuple, Self

import numpy as np

from ...dop import Array


class Perceptron(NamedTuple):
    """Takes inputs (…, inputs) whose first is the constant 1, and gives one output."""

    input_weights: Array
    output_weights: Array
    bypass_weights: Array

    @classmethod
    def create_random(cls, input_count: int, neuron_count: int, rng: np.random.Generator) -> Self:
        input_weights = rng.normal(size=(input_count, neuron_count)) / np.sqrt(input_count)
        return cls(input_weights, rng.normal(size=neuron_count) * 0.01, np.zeros(input_count))

    def predict(self, inputs: Array) -> Array:
        hidden = np.tanh(inputs @ self.input_weights)
        outputs: Array = hidden @ self.output_weights + inputs @ self.bypass_weights
        return outputs

    def compute_gradient(
        self, inputs: Array, loss_derivative: Callable[[Array], Array]
    ) -> tuple[Array, Array]:
        """The flat gradient of a mean loss, and its derivative at the outputs, `loss_derivative(outputs)`."""
        hidden = np.tanh(inputs @ self.input_weights)
        output_gradient = loss_derivative(hidden @ self.output_weights + inputs @ self.bypass_weights)
        hidden_gradient = output_gradient[:, None] * self.output_weights * (1 - hidden * hidden)
        return Perceptron(
            inputs.T @ hidden_gradient, output_gradient @ hidden, output_gradient @ inputs
        ).flatten_weights() / len(output_gradient), output_gradient

    def compute_jacobian(self, inputs: Array) -> Array:
        """The derivative of each sample's output with respect to each flat weight."""
        hidden = np.tanh(inputs @ self.input_weights)
        hidden_gradient = inputs[:, :, None] * (self.output_weights * (1 - hidden * hidden))[:, None]
        return np.hstack([hidden_gradient.reshape(len(inputs), -1), hidden, inputs])

    def flatten_weights(self) -> Array:
        return np.concatenate([weights.ravel() for weights in self])

    def replace_weights(self, weights: Array) -> Perceptron:
        input_weight_count, neuron_count = self.input_weights.size, len(self.output_weights)
        input_weights = weights[:input_weight_count].reshape(self.input_weights.shape)
        return Perceptron(
            input_weights,
            weights[input_weight_count : input_weight_count + neuron_count],
            weights[input_weight_count + neuron_count :],
        )


def optimise_with_adam(
    initial: Perceptron,
    compute_gradient: Callable[[Perceptron], Array | None],
    max_step_count: int,
    learning_rate: float,
) -> tuple[Perceptron, int]:
    """Run until `compute_gradient` returns `None` or `max_step_count`. Also returns the step count."""
    weights = initial.flatten_weights()
    first_moment, second_moment = np.zeros_like(weights), np.zeros_like(weights)
    for step in range(max_step_count):
        gradient = compute_gradient(initial.replace_weights(weights))
        if gradient is None:
            return initial.replace_weights(weights), step
        first_moment += 0.1 * (gradient - first_moment)
        second_moment += 0.01 * (gradient * gradient - second_moment)
        weights = weights - learning_rate * (1 - step / max_step_count) * first_moment / (
            np.sqrt(second_moment) + 1e-6
        )
    return initial.replace_weights(weights), max_step_count
