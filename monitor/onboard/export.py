"""From a trained model to the file that a board runs."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from navwatch import config
from navwatch.config.errors import InputError
from navwatch.firmware_sim.kinds import gdop
from navwatch.firmware_sim.kinds.base import TOLERANCE, Reference
from navwatch.firmware_sim.kinds.drift import DriftReference
from navwatch.firmware_sim.kinds.screen import ScreenReference
from navwatch.models import modelfile
from navwatch.models.drift.missions import STANDARD_MISSION, build_flight_path
from navwatch.models.drift.model import read_budget
from navwatch.models.drift.screening import train_screen_model
from navwatch.models.drift.training import train_drift_model
from navwatch.models.errors import ModelError
from navwatch.models.modelfile import Fields

from ..engine.estimation.inertial import read_stored_scale
from ..outputs.console import show_progress_bar
from ..store.files import load_model
from ..store.gdop import upgrade_gdop_fields
from . import coast_reference
from .references import create_reference
from .thresholds import Thresholds

_MAX_TRIAL_COUNT = 50
_NAN_SENTINEL = 2e38  # a model file holds only finite numbers
_FLOAT32_TOLERANCE_FRACTION = 0.5  # the rest of TOLERANCE is for a board's other rounding errors


def read_model(path: Path) -> bytes:
    """Return the bytes of `path`, after validating that it is a state or a model that a board can run."""

    def validate_model(data: bytes) -> bytes:
        kind, fields = modelfile.unpack_model(data)
        if kind != "state":
            create_export_reference(kind, fields)
        return data

    return load_model(path, validate_model)


def create_export_reference(kind: str, fields: Fields) -> Reference:
    """Return the reference for the export of a trained or exported model, in any format version."""
    return create_reference(
        *modelfile.unpack_model(modelfile.pack_model(kind, select_board_fields(kind, fields)))
    )


def read_learned_state(path: Path, kind: str) -> Fields:
    """Return the section of the state file `path` that applies to a model of `kind`."""

    def parse_section(data: bytes) -> Fields:
        file_kind, fields = modelfile.unpack_model(data)
        sections = Fields({"gdop": fields}, version=fields.version) if file_kind == "gdop" else fields
        name = "inertial" if kind == "drift" else kind
        if file_kind not in ("state", "gdop"):
            raise ModelError(
                f"This is a {file_kind:.20} model, not a state. Give the file of `watch --state`."
            )
        if name not in sections:
            raise ModelError(f"This state has no section for a {kind} model. Export it without --state.")
        return sections.get_section(name)

    return load_model(path, parse_section)


def load_shipped_fields(kind: str) -> Fields:
    path = Path(config.__file__).with_name("shipped") / f"{kind}.msgpack"
    return load_model(path, lambda data: modelfile.unpack_model(data, kind)[1])


def select_board_fields(
    kind: str, trained: Fields, learned_state: Fields | None = None, thresholds: Thresholds | None = None
) -> Mapping[str, Any]:
    """Return the onboard fields of `trained`, updated with the host's `learned_state` and `thresholds`."""
    if kind == "coast":
        return coast_reference.build_onboard_fields(trained, learned_state, thresholds)
    if kind == "gdop":
        fields = upgrade_gdop_fields(trained if learned_state is None else learned_state)
        # An export of format 1 holds only a correction to probabilities that the firmware supplied.
        return gdop.build_onboard_fields(load_shipped_fields("gdop") if fields.version == 1 else fields)
    if kind == "drift" and learned_state is not None:
        return {
            **trained,
            "scale": read_stored_scale(read_budget(trained.get_section("unit")), learned_state),
        }
    return trained


def build_onboard_file(kind: str, fields: Mapping[str, Any]) -> bytes:
    """Pack `fields` with test vectors and without `host`. Raises `ModelError` if float32 is too inexact."""
    retained = {name: value for name, value in fields.items() if name not in ("host", "tests")}
    reference, rng = (
        create_reference(*modelfile.unpack_model(modelfile.pack_model(kind, retained))),
        np.random.default_rng(0),
    )
    with np.errstate(all="ignore"):
        error = reference.measure_float32_error(rng)
    if not error <= _FLOAT32_TOLERANCE_FRACTION * TOLERANCE:
        raise ModelError(
            f"Single precision moves this model's outputs by {error:.2%}, so no board could match the host. "
            "Train it with smaller weights: a smaller γ or a narrower kernel."
        )
    return modelfile.pack_model(kind, retained | {"tests": _generate_test_vectors(reference, rng)})


def _generate_test_vectors(reference: Reference, rng: np.random.Generator) -> dict[str, Any]:
    """Use the first trial that has a finite last output and no step near a threshold."""
    for _ in range(_MAX_TRIAL_COUNT):
        trial = reference.generate_test_trial(rng)
        outputs = reference.compute_outputs(trial)
        if np.isfinite(outputs[-1, 0]) and not reference.find_threshold_steps(trial).any():
            break
    else:
        raise ModelError(
            f"This model gave no usable output in {_MAX_TRIAL_COUNT} trials inside its envelope. "
            "Check the unit, and train it again."
        )
    tests: dict[str, Any] = {
        "inputs": np.nan_to_num(trial.steps, nan=_NAN_SENTINEL),
        "outputs": np.nan_to_num(outputs, nan=_NAN_SENTINEL),
        "floors": np.array(reference.floors, float),
    }
    if len(trial.start):
        tests["start"] = trial.start
    if reference.has_countdown:
        tests["limit_m"] = float(trial.limit_m)
    return tests


def prune_model(data: bytes, max_bytes: int) -> bytes:
    """Return `data` retrained with as many support vectors as fit in `max_bytes`, with a new `accuracy`."""
    kind, fields = modelfile.unpack_model(data)
    reference, unpruned_bytes = create_reference(kind, fields), len(data)
    if unpruned_bytes <= max_bytes:
        return data
    if not isinstance(reference, DriftReference | ScreenReference) or reference.model.budget is None:
        raise InputError(f"This {kind} model cannot be pruned. Set --max-bytes to {unpruned_bytes} or more.")
    vector_count, width = reference.model.lssvm.vectors.shape
    vector_bytes = 4 * (width + 1)
    while len(data) > max_bytes:
        excess_count = -((max_bytes - len(data)) // vector_bytes)
        if excess_count >= vector_count:
            min_bytes = len(data) - (vector_count - 1) * vector_bytes
            raise InputError(
                f"Even with one support vector this model takes about {min_bytes} bytes. "
                f"Increase --max-bytes from {max_bytes}."
            )
        vector_count -= excess_count
        data = build_onboard_file(kind, {**fields, **_retrain_model(reference, vector_count)})
    return data


def _retrain_model(reference: DriftReference | ScreenReference, vector_count: int) -> dict[str, Any]:
    budget = reference.model.budget
    assert budget is not None
    if isinstance(reference, DriftReference):
        with show_progress_bar(f"Pruning to {vector_count} support vectors") as progress:
            return train_drift_model(budget, vector_count, progress=progress).to_fields()
    if reference.model.mission != STANDARD_MISSION:
        raise InputError(
            "Pruning needs this model's mission. "
            f"Run `train screen` on it again with --vectors {vector_count}."
        )
    return train_screen_model(budget, build_flight_path(), STANDARD_MISSION, vector_count).to_fields()
