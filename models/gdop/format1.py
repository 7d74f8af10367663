"""Migrates a model or state of format 1, whose usage networks had different inputs.

The shipped file `gdop-format-1.msgpack` describes some hundreds of satellites in simulated outages twice: by
the inputs of format 1, and by the current inputs. It also holds the log odds that the model of release 0.1.0
gave them. An old file's offsets from those log odds are the result of its training, and the current output
weights are fitted to give the same offsets. The width of its interval is migrated too. Its final correction,
which applied to randomly drawn sets of satellites and did not improve the forecast, has no counterpart.
"""

from dataclasses import replace

import numpy as np

from ..dop import Array
from ..modelfile import Fields
from .model import GdopModel
from .mpfnn.filter import ModelPredictiveFilter
from .mpfnn.network import Mpfnn
from .storage import USAGE_SECTIONS, read_array, read_input_std
from .usage.probability import INPUTS, UsageNetwork

_OLD_INPUT_COUNTS = (28, 40)
_OLD_INTERVAL_SCALE_SHAPE = (2, 3)
_WIDTH_FACTOR_RANGE = (0.5, 3.0)  # limits of the factor by which an old interval scales the current one
_FITTING_STRENGTH = 1.0


def migrate_model(host: Fields, model: GdopModel, probes: Fields) -> GdopModel:
    """`host` is that section of a format 1 file, `model` the shipped model, `probes` the file named above."""
    old_inputs, inputs = (
        read_array(probes, "old_inputs", None, None),
        read_array(probes, "inputs", None, len(INPUTS)),
    )
    networks = []
    for name, input_count, network in zip(
        USAGE_SECTIONS, _OLD_INPUT_COUNTS, model.usage_networks, strict=True
    ):
        old_section = host.get_section(name)
        log_odds_offsets = _compute_old_log_odds(old_section, old_inputs[:, :input_count]) - read_array(
            probes, name, len(inputs)
        )
        # The first input is the constant, so its information is the total weight of the samples.
        total_weight = (
            read_array(old_section, "gathered", input_count + 1, input_count + 1)[0, 0]
            if "gathered" in old_section
            else 0.0
        )
        networks.append(_fit_log_odds_offsets(network, inputs, log_odds_offsets, total_weight))

    interval_scale, shipped_interval_scale = (
        read_array(section, "stretch", *_OLD_INTERVAL_SCALE_SHAPE) for section in (host, probes)
    )
    interval = model.network.interval
    scaled_interval = replace(
        interval,
        weights=interval.weights
        * np.clip(np.median(interval_scale / shipped_interval_scale), *_WIDTH_FACTOR_RANGE),
    )
    return GdopModel(networks, Mpfnn(model.network.correction, scaled_interval))


def _compute_old_log_odds(fields: Fields, inputs: Array) -> Array:
    input_count = inputs.shape[1]
    scaled = (inputs - read_array(fields, "mean", input_count)) / read_input_std(fields, input_count)
    hidden = np.tanh(scaled @ read_array(fields, "input_weights", input_count, None))
    activations = np.column_stack([scaled, hidden @ read_array(fields, "hidden_weights", hidden.shape[1])])
    log_odds: Array = activations @ read_array(fields, "weights", input_count + 1, 1)[:, 0]
    return log_odds


def _fit_log_odds_offsets(
    network: UsageNetwork, inputs: Array, log_odds_offsets: Array, total_weight: float
) -> UsageNetwork:
    activations, prior = network.compute_activations(inputs), network.output
    fitted = ModelPredictiveFilter.from_prior(prior.weights, _FITTING_STRENGTH).apply_residuals(
        activations, log_odds_offsets[:, None]
    )
    if total_weight <= 0:  # a model from `train gdop`, whose weights are also its prior
        return network.replace_output(ModelPredictiveFilter.from_prior(fitted.weights, prior.prior_strength))
    sample_information = fitted.sample_information * total_weight / len(activations)
    return network.replace_output(
        replace(prior, weights=fitted.weights, sample_information=sample_information)
    )
