"""Construction of the drift estimator for `--unit`: loads the INS profile, then loads or trains its model."""

import contextlib
import threading

from navwatch.config.unit import PRESETS, Initial, load_unit
from navwatch.models.errors import ModelError

from ..engine.estimation.inertial import InertialEstimator, InsProfile
from ..unit_models import build_budget, load_stored_drift_model, train_and_cache_drift_model


def build_inertial_estimator(name_or_path: str, limit_m: float, live: bool) -> InertialEstimator:
    """A missing model is trained before returning or, if `live`, in a background thread."""
    datasheet = load_unit(name_or_path)
    budget = build_budget(datasheet, name_or_path)
    # A preset's initial errors are assumptions, not values that the user specified.
    explicit_initial = Initial() if name_or_path in PRESETS else datasheet.initial
    unit = InsProfile(
        budget,
        load_stored_drift_model(budget),
        explicit_initial.velocity_mps is not None,
        explicit_initial.tilt_arcmin is not None,
    )

    def train_model() -> None:
        # Training fails if the INS leaves the model's envelope within 1 s. It then has no model.
        with contextlib.suppress(ModelError):
            unit.model = train_and_cache_drift_model(budget, show_progress=not live)

    if unit.model is None:
        if live:
            threading.Thread(target=train_model, name="train drift", daemon=True).start()
        else:
            train_model()
    return InertialEstimator(unit, limit_m)
