import numpy as np
import pytest

from navwatch.models.gdop.mpfnn.filter import ModelPredictiveFilter
from navwatch.models.gdop.mpfnn.network import MIN_HALF_WIDTH, Mpfnn


def test_outputs_are_independent_of_weights_for_zero_inputs():
    rng = np.random.default_rng(0)
    network = Mpfnn(
        *(
            ModelPredictiveFilter.from_prior(rng.normal(size=(2, output_count)), 1.0)
            for output_count in (1, 2)
        )
    )
    assert network.compute_outputs([0.0] * 5) == (0.0, MIN_HALF_WIDTH, MIN_HALF_WIDTH)


def test_training_finds_median_and_90_percent_interval_of_skewed_errors():
    rng = np.random.default_rng(0)

    def draw_examples(count):
        inputs = rng.uniform(0.05, 0.4, (count, 5)) * [1, 1, 1, 1, 2.5]
        rise, fall, rise_spread, fall_spread, crowding = inputs.T
        noise = np.where(rng.random(count) < 0.5, 3 * rise_spread, -fall_spread) * abs(rng.normal(size=count))
        return inputs.tolist(), (0.9 * rise - 0.4 * fall) * crowding + noise

    network = Mpfnn.create_untrained()
    for _ in range(300):
        network = network.train_on_batch(*draw_examples(40), np.ones(40), forgetting_factor=0.99)
    inputs, log_ratios = draw_examples(4000)
    correction, below, above = np.array([network.compute_outputs(row) for row in inputs]).T
    assert network.correction.weights.ravel() == pytest.approx([0.9, -0.4], abs=0.2)
    assert np.mean(log_ratios < correction - below) == pytest.approx(0.05, abs=0.02)
    assert np.mean(log_ratios > correction + above) == pytest.approx(0.05, abs=0.02)
