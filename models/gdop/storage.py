"""The forecast's weights as the fields of a model file. See docs/formats.md.

The shipped model, a trained model and the `gdop` section of a state all have this form. A board reads all
but the section `host`. The history of the satellites is not stored, since it is stale within minutes.
"""

from typing import Any, Final

import numpy as np

from ..dop import Array
from ..errors import ModelError
from ..modelfile import Fields, Float64
from .model import GdopModel
from .mpfnn.filter import ModelPredictiveFilter
from .mpfnn.network import Mpfnn
from .usage.mask import BIN_COUNT, MAX_BIN_COUNTS, ElevationMask
from .usage.probability import INPUTS, INPUTS_WITHOUT_CN0, UsageNetwork

HOST_VERSION: Final = 2
USAGE_SECTIONS: Final = {"without_strengths": INPUTS_WITHOUT_CN0, "with_strengths": INPUTS}
_MAX_NETWORK_WEIGHT: Final = 100.0  # trained weights stay near 1, and 400 would overflow


def to_fields(model: GdopModel, mask: ElevationMask, update_count: int) -> dict[str, Any]:
    network = model.network
    fields: dict[str, Any] = {
        "network": {"correction": network.correction.weights, "interval": network.interval.weights},
        "mask_clear": np.clip(mask.p_above_mask, 0.0, 1.0),
    }
    host = {
        "version": HOST_VERSION,
        "updates": update_count,
        "mask_counts": mask.counts,
        "correction": _export_filter(network.correction),
        "interval": _export_filter(network.interval),
    }
    for (name, inputs), usage_network in zip(USAGE_SECTIONS.items(), model.usage_networks, strict=True):
        fields[name] = {
            "inputs": list(inputs),
            "mean": usage_network.mean,
            "spread": usage_network.std,
            "input_weights": usage_network.input_weights,
            "hidden_gains": usage_network.hidden_gains,
            "weights": usage_network.output.weights,
        }
        host[name] = _export_filter(usage_network.output)
    return fields | {"host": host}


def from_fields(fields: Fields) -> tuple[GdopModel, ElevationMask, int]:
    """The model, the mask and the update count. Format 1 must have been migrated."""
    if "host" not in fields:
        raise ModelError("This is an export, with only the onboard part. Give a file from `train gdop`.")
    host = fields.get_section("host")
    if host.get_integer("version", HOST_VERSION) > HOST_VERSION:
        raise ModelError("This model is from a later navwatch. Upgrade, or train it again.")
    return read_model(fields, host), read_mask(host), host.get_integer("updates")


def read_mask(host: Fields) -> ElevationMask:
    return ElevationMask(np.clip(read_array(host, "mask_counts", 2, BIN_COUNT), 0.0, MAX_BIN_COUNTS))


def read_model(fields: Fields, host: Fields | None) -> GdopModel:
    """With `host=None`, the model can predict but must not be trained."""
    network, filters = fields.get_section("network"), []
    for name, output_count in ("correction", 1), ("interval", 2):
        weights = read_array(network, name, 2, output_count)
        if abs(weights).max() > _MAX_NETWORK_WEIGHT:
            raise network.make_field_error(name, f"within ±{_MAX_NETWORK_WEIGHT:g}")
        filters.append(_read_filter(host, name, weights))
    return GdopModel([_read_usage_network(fields, host, name) for name in USAGE_SECTIONS], Mpfnn(*filters))


def read_array(fields: Fields, name: str, *shape: int | None) -> Array:
    return fields.get_array(name, *shape).astype(float)


def read_input_std(fields: Fields, input_count: int) -> Array:
    std = read_array(fields, "spread", input_count)
    if std.min() <= 0:
        raise fields.make_field_error("spread", "above 0")
    return std


def _export_filter(state: ModelPredictiveFilter) -> dict[str, Any]:
    fields: dict[str, Any] = {"prior_weights": state.prior_weights, "prior_strength": state.prior_strength}
    if state.sample_information.any():
        fields["gathered"] = Float64(state.sample_information)
    return fields


def _read_filter(host: Fields | None, name: str, weights: Array) -> ModelPredictiveFilter:
    if host is None:
        return ModelPredictiveFilter.from_prior(weights, 1.0)
    fields, size = host.get_section(name), len(weights)
    strength = fields.get_number("prior_strength", above=0)
    sample_information = (
        read_array(fields, "gathered", size, size) if "gathered" in fields else np.zeros((size, size))
    )
    if "gathered" in fields and np.linalg.eigvalsh(sample_information + sample_information.T)[0] < -strength:
        raise fields.make_field_error("gathered", "positive semidefinite")
    return ModelPredictiveFilter(
        weights, sample_information, read_array(fields, "prior_weights", *weights.shape), strength
    )


def _read_usage_network(fields: Fields, host: Fields | None, name: str) -> UsageNetwork:
    section, input_count = fields.get_section(name), len(USAGE_SECTIONS[name])
    input_weights = read_array(section, "input_weights", input_count, None)
    neuron_count = input_weights.shape[1]
    return UsageNetwork(
        read_array(section, "mean", input_count),
        read_input_std(section, input_count),
        input_weights,
        read_array(section, "hidden_gains", neuron_count),
        _read_filter(host, name, read_array(section, "weights", input_count + neuron_count, 1)),
    )
