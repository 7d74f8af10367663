"""The GDOP model: its networks, prediction, and the update from a training batch."""

from collections.abc import Sequence
from math import exp, log
from typing import Final, NamedTuple

import numpy as np

from ..dop import Array, Dops
from .most_probable_set import MostProbableSet, find_most_probable_set
from .mpfnn.network import Mpfnn
from .online_training import TrainingBatch
from .samples import MAX_SAMPLE_INTERVAL_S
from .usage.probability import OutageFeatures, UsageNetwork

_FORGETTING_TIME_CONSTANT_S: Final = 7200.0
# A sample's weight grows with its duration, so decimation does not slow training.
_UNIT_WEIGHT_DURATION_S: Final = 30.0


class Forecast(NamedTuple):
    value: float
    low: float
    high: float
    pdop: float
    hdop: float
    vdop: float
    tdop: float


def make_forecast(dops: Dops, log_below: float, log_above: float) -> Forecast:
    gdop, pdop, hdop, vdop, tdop = dops
    fields = gdop, gdop * exp(-log_below), gdop * exp(log_above), pdop, hdop, vdop, tdop
    return tuple.__new__(Forecast, fields)  # A named tuple's own constructor is interpreted.


class GdopModel:
    def __init__(self, usage_networks: Sequence[UsageNetwork], network: Mpfnn) -> None:
        self.usage_networks = usage_networks
        """The network without C/N0 inputs, then the one with them."""
        self.network = network

    def predict_probabilities(self, features: OutageFeatures) -> list[float]:
        network = self.usage_networks[features.has_cn0]
        conditional_probabilities = network.predict_conditional_probabilities(
            network.compute_activations(features.inputs)
        )
        probabilities: list[float] = (conditional_probabilities * features.p_above_mask).tolist()
        return probabilities

    def predict_dops(
        self,
        directions_deg: list[tuple[float, float]],
        probabilities: list[float],
        apply_correction: bool = True,
    ) -> Forecast | None:
        """`None` if the satellites that could be used would give no fix."""
        most_probable = find_most_probable_set(directions_deg, probabilities)
        if most_probable is None:
            return None
        correction, log_below, log_above = self.network.compute_outputs(most_probable.inputs)
        factor = exp(correction) if apply_correction else 1.0
        gdop, pdop, hdop, vdop, tdop = most_probable.dops
        dops = gdop * factor, pdop * factor, hdop * factor, vdop * factor, tdop * factor
        return make_forecast(dops, log_below, log_above)

    def train_on_batch(self, batch: TrainingBatch, duration_s: float) -> GdopModel:
        """The model after training on `batch`, which was collected over `duration_s`."""
        forgetting_factor = exp(-duration_s / _FORGETTING_TIME_CONSTANT_S)
        sample_weight = (
            min(max(duration_s / len(batch.examples), _UNIT_WEIGHT_DURATION_S), MAX_SAMPLE_INTERVAL_S)
            / _UNIT_WEIGHT_DURATION_S
        )
        usage_networks, conditional_probabilities = [], []
        for network, row_mask in zip(self.usage_networks, batch.row_masks, strict=True):
            activations = network.compute_activations(batch.inputs)
            conditional_probabilities.append(network.predict_conditional_probabilities(activations))
            usage_networks.append(
                network.train_on_batch(
                    activations,
                    conditional_probabilities[-1],
                    batch.used,
                    sample_weight * row_mask,
                    forgetting_factor,
                )
            )
        inputs, log_ratios = [], []
        for example, most_probable in zip(
            batch.examples, find_most_probable_sets(batch, conditional_probabilities), strict=True
        ):
            if most_probable:
                inputs.append(most_probable.inputs)
                log_ratios.append(log(example.gdop / most_probable.dops[0]))
        if not inputs:
            return GdopModel(usage_networks, self.network)
        sample_weights = np.full(len(inputs), sample_weight)
        return GdopModel(
            usage_networks,
            self.network.train_on_batch(inputs, np.array(log_ratios), sample_weights, forgetting_factor),
        )


def find_most_probable_sets(
    batch: TrainingBatch, conditional_probabilities: Sequence[Array]
) -> list[MostProbableSet | None]:
    """The most probable set of each example, from both usage networks' outputs for `batch`."""
    probabilities: list[list[float]] = [
        (values * batch.p_above_mask).tolist() for values in conditional_probabilities
    ]
    sets, start = [], 0
    for example, satellite_count in zip(batch.examples, batch.satellite_counts, strict=True):
        example_probabilities = probabilities[example.with_cn0][start : start + satellite_count]
        sets.append(find_most_probable_set(example.features.directions_deg, example_probabilities))
        start += satellite_count
    return sets
