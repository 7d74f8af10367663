"""Resolves an INS preset name or unit file to its error budget and its trained models."""

import contextlib
import logging
import os
import threading
from dataclasses import replace
from itertools import pairwise
from math import degrees, sqrt
from pathlib import Path
from typing import Any

from msgspec.structs import asdict
lazy from platformdirs import user_cache_path

from navwatch import config
from navwatch.config.errors import InputError
from navwatch.config.unit import GRADES, PRESETS, OutageTable, Unit, load_unit
from navwatch.models import modelfile
from navwatch.models.drift.model import DriftModel
from navwatch.models.errors import ModelError
from navwatch.models.inertial.budget import Budget
lazy from navwatch.models.drift.missions import STANDARD_MISSION, build_flight_path
lazy from navwatch.models.drift.screening import ScreenModel, train_screen_model
lazy from navwatch.models.drift.training import TRAINING_VERSION, train_drift_model
lazy from navwatch.models.inertial.outage_table import fit_budget

from .outputs.console import escape_unprintable, show_progress_bar
from .store.files import write_atomically

SHIPPED_DIRECTORY = Path(config.__file__).with_name("shipped")

_NORTH_RATE_DEG_H = 10.6
"""The Earth's rate about north at 45°, by which a gyrocompass finds its heading."""
_MAX_HEADING_ERROR_ARCMIN = 120.0
"""An INS that cannot gyrocompass takes its heading from the course, to about 2°."""
_ASSUMED_VELOCITY_MPS = 0.1
_MAX_FIT_RATIO = 1.5
"""A warning is logged if the fitted radius exceeds a row of the outage table by more than this factor."""

_log = logging.getLogger(__name__)
_training_lock = threading.Lock()
_trained_models: dict[Budget, DriftModel] = {}


def load_budget(name_or_path: str, *, quiet: bool = False) -> Budget:
    """The budget of a preset or a unit file. Unless `quiet`, a warning names the assumed terms."""
    return build_budget(load_unit(name_or_path), name_or_path, quiet=quiet)


def build_budget(profile: Unit, name_or_path: str, *, quiet: bool = False) -> Budget:
    name = escape_unprintable(Path(name_or_path).stem)
    budget, warning = (
        _build_table_budget(name, profile.outage) if profile.outage else _build_sensor_budget(name, profile)
    )
    if warning and not quiet:
        _log.warning("%s %s", escape_unprintable(name_or_path), warning)
    return budget


def _build_sensor_budget(name: str, profile: Unit) -> tuple[Budget, str | None]:
    terms, warning = _get_sensor_terms(profile), None
    if missing_keys := [key for key, value in terms.items() if value is None]:
        grade = _find_nearest_grade(terms)
        typical = _get_sensor_terms(load_unit(grade))
        terms |= {key: typical[key] for key in missing_keys}
        warning = (
            f"leaves out {', '.join(missing_keys)}: taken from the `{grade}` grade. "
            "Write 0 for a term that is 0."
        )
    velocity_mps, tilt_arcmin = profile.initial.velocity_mps, profile.initial.tilt_arcmin
    heading_arcmin = profile.initial.heading_arcmin
    if tilt_arcmin is None:
        tilt_arcmin = 60 * degrees(terms["accel.bias_ug"] * 1e-6)
    if heading_arcmin is None:
        gyrocompass_arcmin = 60 * degrees(terms["gyro.bias_deg_h"] / _NORTH_RATE_DEG_H)
        heading_arcmin = min(gyrocompass_arcmin, _MAX_HEADING_ERROR_ARCMIN)
    budget = Budget(
        name=name,
        mount=profile.mount or "strapdown",
        initial_position_m=profile.initial.position_m,
        initial_velocity_mps=_ASSUMED_VELOCITY_MPS if velocity_mps is None else velocity_mps,
        initial_tilt_arcmin=tilt_arcmin,
        initial_heading_arcmin=heading_arcmin,
        **{key.replace(".", "_"): value for key, value in terms.items()},
    )
    return budget, warning


def _get_sensor_terms(profile: Unit) -> dict[str, Any]:
    assert profile.gyro and profile.accel
    sensors = {"gyro": asdict(profile.gyro), "accel": asdict(profile.accel)}
    return {f"{sensor}.{key}": value for sensor, terms in sensors.items() for key, value in terms.items()}


def _find_nearest_grade(terms: dict[str, Any]) -> str:
    """The poorer of the two grades that are nearest, by ratio, to the gyro bias and the accelerometer bias.

    A cheap accelerometer's in-run bias can equal a navigation grade's, while its other terms do not.
    """
    typical = [_get_sensor_terms(load_unit(grade)) for grade in GRADES]
    grade_indices = [
        sum(terms[bias] > sqrt(better[bias] * poorer[bias]) for better, poorer in pairwise(typical))
        for bias in ("gyro.bias_deg_h", "accel.bias_ug")
    ]
    return str(GRADES[max(grade_indices)])


def _build_table_budget(name: str, table: OutageTable) -> tuple[Budget, str | None]:
    """A row for 0 s is the aided error. It is removed in quadrature, since each fix's accuracy is added."""
    aided_m = table.position_m[0] if table.duration_s[0] == 0 else 0.0
    rows = [row for row in zip(table.duration_s, table.position_m, strict=True) if row[1] > aided_m]
    durations_s = [duration_s for duration_s, _ in rows]
    budget, ratios = fit_budget(name, durations_s, [sqrt(error_m**2 - aided_m**2) for _, error_m in rows])
    if ratios.max() <= _MAX_FIT_RATIO:
        return budget, None
    return budget, (
        f"has a table that no inertial error follows closely: at {durations_s[ratios.argmax()]:g} s "
        f"the radius is {ratios.max():.1f} times the table's. If the table includes the error with a fix, "
        "give that as a row for 0 s."
    )


def load_or_train_drift_model(name_or_path: str, *, show_progress: bool = True) -> DriftModel:
    """The drift model of a preset or a unit file: shipped, cached, or else newly trained."""
    budget = load_budget(name_or_path, quiet=not show_progress)
    return load_stored_drift_model(budget) or train_and_cache_drift_model(budget, show_progress=show_progress)


def load_stored_drift_model(budget: Budget) -> DriftModel | None:
    """The shipped or cached model of exactly `budget`, or `None` if there is no valid one."""
    for get_path in (_get_shipped_path, _get_cache_path):
        with contextlib.suppress(OSError, ModelError):
            model = DriftModel.from_fields(modelfile.unpack_model(get_path(budget).read_bytes(), "drift")[1])
            if replace(model.budget, name=budget.name) == budget:
                return replace(model, budget=budget)
    return None


def train_and_cache_drift_model(budget: Budget, *, show_progress: bool) -> DriftModel:
    """Train at most once per process and `budget`, from any thread, and write the model to the cache.

    A model holds only single-precision numbers, so a cached copy gives the same outputs as a new one.
    """
    with _training_lock:
        if budget not in _trained_models:
            if show_progress:
                with show_progress_bar(f"Training the drift model of {budget.name}") as progress:
                    _trained_models[budget] = train_drift_model(budget, progress=progress)
            else:
                _trained_models[budget] = train_drift_model(budget)
            # Without a cache, the next run trains again.
            with contextlib.suppress(OSError, InputError):
                get_cache_directory().mkdir(parents=True, exist_ok=True)
                write_atomically(
                    _get_cache_path(budget),
                    modelfile.pack_model("drift", _trained_models[budget].to_fields()),
                )
        return _trained_models[budget]


def load_or_train_screen_model(name_or_path: str, vector_count: int | None = None) -> ScreenModel:
    """The screening model for the standard mission. Training is fast, so it is not cached."""
    if name_or_path in PRESETS and vector_count is None:
        data = (SHIPPED_DIRECTORY / f"screen-{name_or_path}.msgpack").read_bytes()
        return ScreenModel.from_fields(modelfile.unpack_model(data, "screen")[1])
    return train_screen_model(load_budget(name_or_path), build_flight_path(), STANDARD_MISSION, vector_count)


def get_cache_directory() -> Path:
    """The directory may not exist yet."""
    return Path(os.environ.get("NAVWATCH_CACHE_DIR") or user_cache_path("navwatch"))


def _get_shipped_path(budget: Budget) -> Path:
    return SHIPPED_DIRECTORY / f"drift-{budget.name}.msgpack"


def _get_cache_path(budget: Budget) -> Path:
    return get_cache_directory() / f"drift-{TRAINING_VERSION}-{budget.compute_fingerprint()}.msgpack"
