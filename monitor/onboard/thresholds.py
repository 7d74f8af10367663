"""The host's `Parameters` as the array `thresholds` of a `coast` file, in the order of nw_thresholds.h."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import replace
from difflib import get_close_matches
from functools import cache
from math import inf
from typing import Any

import numpy as np

from navwatch.config.errors import InputError
from navwatch.firmware_sim.build import RUNTIME_DIRECTORY
from navwatch.firmware_sim.kinds.coast import VEHICLES
from navwatch.models.modelfile import Fields

from ..engine.parameters import VEHICLE_PROFILES, Parameters

MIN_THRESHOLD, MAX_THRESHOLD = 1e-9, 1e9
_PROFILE_FIELDS = ("max_speed_mps", "max_transport_speed_mps", "max_acceleration_mps2", "max_height_change_m")
_OPTIONAL_LIMITS = ("max_speed_mps", "max_height_change_m")
"""The file stores 0 for a vehicle that has no such limit."""

type Thresholds = dict[str, float]
"""By name: a field of `Parameters`, "signals.FIELD", or "VEHICLE.FIELD", where no vehicle is "any"."""


@cache
def read_default_thresholds() -> Mapping[str, float]:
    """Return the host's values of the thresholds that a board uses, in the order of the file."""
    header, parameters = (RUNTIME_DIRECTORY / "nw_thresholds.h").read_text(), Parameters()

    def iter_group(group: str, source: object, prefix: str = "") -> Iterator[tuple[str, float]]:
        definition = header.partition(f"#define NW_{group}_THRESHOLDS(X)")[2].partition("\n\n")[0]
        return ((prefix + name, getattr(source, name)) for name in re.findall(r"X\((\w+),", definition))

    profiles = (
        (f"{vehicle or 'any'}.{name}", getattr(VEHICLE_PROFILES[vehicle], name))
        for vehicle in VEHICLES
        for name in _PROFILE_FIELDS
    )
    return dict([
        *iter_group("MOTION", parameters),
        *profiles,
        *iter_group("RECEIVER", parameters),
        *iter_group("INSTRUMENT", parameters),
        *iter_group("SIGNAL", parameters.signals, "signals."),
    ])  # fmt: skip


def read_thresholds(fields: Fields) -> Thresholds:
    """Return a file's thresholds, or the defaults if it has none. Raises `ModelError` if one is invalid."""
    thresholds = dict(read_default_thresholds())
    if "thresholds" in fields:
        for name, stored in zip(thresholds, fields.get_array("thresholds", len(thresholds)), strict=True):
            if stored != np.float32(thresholds[name]):  # A default keeps its double precision.
                thresholds[name] = float(str(stored)) or inf
            if not _is_valid(name, thresholds[name]):
                raise fields.make_field_error("thresholds", f"positive, but its {name} is {stored}")
    return thresholds


def pack_thresholds(thresholds: Thresholds) -> Any:
    return np.array([0.0 if value == inf else value for value in thresholds.values()])


def list_changed_thresholds(thresholds: Thresholds) -> dict[str, float | str]:
    """JSON has no infinity, so a limit that was removed is "none"."""
    defaults = read_default_thresholds()
    return {
        name: "none" if value == inf else value
        for name, value in thresholds.items()
        if value != defaults[name]
    }


def parse_threshold(text: str) -> tuple[str, float]:
    """Parse the NAME=VALUE of `--threshold`."""
    name, _, value_text = (part.strip() for part in text.partition("="))
    if name not in read_default_thresholds():
        nearest = get_close_matches(name, read_default_thresholds(), 1)
        remedy = f"Did you mean {nearest[0]}?" if nearest else "`export coast --help` describes the names."
        raise InputError(f"--threshold {text}: a board has no threshold of that name. {remedy}")
    try:
        if _is_valid(name, value := float(value_text)):
            return name, value
    except ValueError:
        pass
    raise InputError(
        f"--threshold {text}: give {name}=VALUE, with a number from {MIN_THRESHOLD:g} to {MAX_THRESHOLD:g}. "
        f"The default is {read_default_thresholds()[name]:g}."
    )


def build_parameters(thresholds: Thresholds, vehicle: str | None) -> Parameters:
    """Return the parameters with which the host's engine tests fixes as a board with `thresholds` does."""
    groups: dict[str, dict[str, Any]] = {}
    for name, value in thresholds.items():
        group, _, field = name.rpartition(".")
        groups.setdefault(group, {})[field] = value
    defaults = Parameters()
    return replace(
        defaults,
        vehicle=replace(VEHICLE_PROFILES[vehicle], **groups[vehicle or "any"]),
        signals=replace(defaults.signals, **groups["signals"]),
        **groups[""],
    )


def _is_valid(name: str, value: float) -> bool:
    return MIN_THRESHOLD <= value <= MAX_THRESHOLD or (value == inf and name.endswith(_OPTIONAL_LIMITS))
