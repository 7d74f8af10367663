"""Fits the forecast's starting weights, across simulated receivers and any real ones."""

from collections.abc import Sequence
from math import log

import numpy as np

from ...dop import Array
from ..model import GdopModel, find_most_probable_sets
from ..mpfnn.filter import ModelPredictiveFilter
from ..mpfnn.network import Mpfnn
from ..online_training import ExampleCollector, TrainingBatch, TrainingExample
from ..samples import SAMPLE_INTERVAL_S, SkySample
from ..usage.mask import UNKNOWN_MASK
from ..usage.probability import INPUTS, INPUTS_WITHOUT_CN0, UsageNetwork, compute_logistic
from .backprop import Perceptron, optimise_with_adam
from .receivers import simulate_receiver

SIMULATED_RECEIVER_COUNT = 160

# Each receiver or pass over a log uses the next variant: its sample interval as a multiple of
# `SAMPLE_INTERVAL_S`, and its maximum simulated outage duration in seconds.
_VARIANTS = ((1, 600.0), (2, 600.0), (1, 300.0), (3, 600.0), (4, 3600.0))
_INTERVALS_PER_EXAMPLE = 3
_MASK_BATCH_SAMPLE_COUNT = 20
_MAX_LOG_WEIGHT = 500  # a log's weight is its example count, up to about an hour's
_MIN_SIMULATED_WEIGHT = 3 * _MAX_LOG_WEIGHT

_NEURON_COUNT = 24
_MAX_STEP_COUNT, _BATCH_ROW_COUNT, _LEARNING_RATE, _WEIGHT_DECAY = 12_000, 256, 0.01, 3e-5
_STEPS_PER_EXAMPLE = 0.6  # more steps only overfit a small training set
_MIN_INPUT_STD = 0.2  # so that an input that is nearly constant in training is not amplified
_MPFNN_PASS_COUNT = 12

# The information of each prior. Without C/N0 inputs, online training easily overfits recent random variation.
_USAGE_PRIOR_STRENGTHS = (2000.0, 20.0)
_MPFNN_PRIOR_STRENGTH = 60.0


def simulate_examples(seed: int = 0, receiver_count: int = SIMULATED_RECEIVER_COUNT) -> list[TrainingExample]:
    rng = np.random.default_rng(seed)
    return [
        example
        for variant_index in range(receiver_count)
        for example in _build_examples(simulate_receiver(rng), variant_index)
    ]


def build_log_examples(samples: Sequence[SkySample]) -> list[TrainingExample]:
    """`samples` are at most a few seconds apart, or every epoch of a slower feed."""
    return [
        example
        for variant_index in range(len(_VARIANTS))
        for example in _build_examples(samples, variant_index)
    ]


def train_gdop_model(
    simulated: Sequence[TrainingExample],
    logs: Sequence[Sequence[TrainingExample]] = (),
    seed: int = 0,
    excluded_input: str = "",
) -> GdopModel:
    """`logs` get up to half of the total weight. `excluded_input` names an input to omit, for ablation."""
    group_weights = [min(len(log), _MAX_LOG_WEIGHT) for log in logs]
    groups, group_weights = (
        [simulated, *logs],
        [max(sum(group_weights), _MIN_SIMULATED_WEIGHT), *group_weights],
    )
    example_weights = np.array(
        [
            group_weight / len(group)
            for group_weight, group in zip(group_weights, groups, strict=True)
            for _ in group
        ]
    )
    batch, rng = (
        TrainingBatch([example for group in groups for example in group]),
        np.random.default_rng(seed),
    )
    networks = [
        _fit_usage_network(batch, example_weights, with_cn0, excluded_input, rng)
        for with_cn0 in (False, True)
    ]
    return GdopModel(networks, _fit_mpfnn(batch, example_weights, networks))


def compute_example_error(model: GdopModel, examples: Sequence[TrainingExample]) -> float:
    """The mean |log(forecast ÷ true)| of `model` on `examples`, without online training."""
    inputs, log_ratios, _ = _build_mpfnn_rows(TrainingBatch(examples), model.usage_networks)
    return float(np.mean(abs(log_ratios - [model.network.compute_outputs(row)[0] for row in inputs])))


def _build_examples(samples: Sequence[SkySample], variant_index: int) -> list[TrainingExample]:
    decimation, max_outage_duration_s = _VARIANTS[variant_index % len(_VARIANTS)]
    interval_s, phase = decimation * SAMPLE_INTERVAL_S, variant_index / len(_VARIANTS)
    decimated = {(sample.t_s / interval_s + phase) // 1: sample for sample in samples}
    collector, examples = ExampleCollector(UNKNOWN_MASK, max_outage_duration_s), []
    for sample_count, sample in enumerate(decimated.values(), 1):
        if sample.used:
            collector.add_fix(
                sample, as_example=sample_count * decimation % _INTERVALS_PER_EXAMPLE < decimation
            )
        else:
            collector.update_history(sample)
        if sample_count % _MASK_BATCH_SAMPLE_COUNT == 0:
            examples += collector.finish_batch(_MASK_BATCH_SAMPLE_COUNT * interval_s)
    return examples + collector.examples


def _fit_usage_network(
    batch: TrainingBatch,
    example_weights: Array,
    with_cn0: bool,
    excluded_input: str,
    rng: np.random.Generator,
) -> UsageNetwork:
    names = INPUTS if with_cn0 else INPUTS_WITHOUT_CN0
    inputs = batch.inputs[:, : len(names)]
    mean, std = inputs.mean(axis=0), inputs.std(axis=0) + _MIN_INPUT_STD
    mean[0], std[0] = 0.0, 1.0  # the constant
    if excluded_input in names:
        std[names.index(excluded_input)] = np.inf
    # An example's weight is independent of how many satellites it lists.
    weights = (
        np.repeat(example_weights / np.maximum(batch.satellite_counts, 1), batch.satellite_counts)
        * batch.row_masks[with_cn0]
    )
    step_count = min(round(_STEPS_PER_EXAMPLE * len(batch.examples)), _MAX_STEP_COUNT)
    draws = iter(rng.choice(len(inputs), (step_count, _BATCH_ROW_COUNT), p=weights / weights.sum()))

    def compute_gradient(network: Perceptron) -> Array:
        rows = next(draws)
        gradient, _ = network.compute_gradient(
            (inputs[rows] - mean) / std, lambda log_odds: compute_logistic(log_odds) - batch.used[rows]
        )
        return gradient + _WEIGHT_DECAY * network.flatten_weights()

    fitted, _ = optimise_with_adam(
        Perceptron.create_random(len(names), _NEURON_COUNT, rng),
        compute_gradient,
        step_count,
        _LEARNING_RATE,
    )
    initial_weights = np.append(fitted.bypass_weights, np.ones(_NEURON_COUNT))[:, None]
    output = ModelPredictiveFilter.from_prior(initial_weights, _USAGE_PRIOR_STRENGTHS[with_cn0])
    return UsageNetwork(mean, std, fitted.input_weights, fitted.output_weights, output)


def _build_mpfnn_rows(
    batch: TrainingBatch, networks: Sequence[UsageNetwork]
) -> tuple[list[list[float]], Array, list[int]]:
    """The MPFNN's inputs and targets, and the indices of their examples."""
    sets = find_most_probable_sets(
        batch,
        [
            network.predict_conditional_probabilities(network.compute_activations(batch.inputs))
            for network in networks
        ],
    )
    sets_by_index = {index: most_probable for index, most_probable in enumerate(sets) if most_probable}
    log_ratios = [
        log(batch.examples[index].gdop / most_probable.dops[0])
        for index, most_probable in sets_by_index.items()
    ]
    return (
        [most_probable.inputs for most_probable in sets_by_index.values()],
        np.array(log_ratios),
        list(sets_by_index),
    )


def _fit_mpfnn(batch: TrainingBatch, example_weights: Array, networks: Sequence[UsageNetwork]) -> Mpfnn:
    """Model predictive filtering over all the examples at once, each pass starting from the last."""
    inputs, log_ratios, rows = _build_mpfnn_rows(batch, networks)
    network = Mpfnn.create_untrained()
    for _ in range(_MPFNN_PASS_COUNT):
        trained = network.train_on_batch(inputs, log_ratios, example_weights[rows], 1.0)
        network = Mpfnn(
            ModelPredictiveFilter.from_prior(trained.correction.weights, _MPFNN_PRIOR_STRENGTH),
            ModelPredictiveFilter.from_prior(trained.interval.weights, _MPFNN_PRIOR_STRENGTH),
        )
    return network
