"""Construction of the monitor from the settings and the model files that they name."""

from pathlib import Path

from navwatch.config.errors import InputError
from navwatch.config.reference_position import parse_reference_position
from navwatch.config.settings import DEFAULT_LIMIT_M, Settings

from ..engine.estimation.coasting import CoastingEstimator
from ..engine.estimation.drift_estimator import DriftEstimator
from ..engine.geometry.satellite_propagator import SatellitePropagator
from ..engine.monitor import Monitor, MonitorOptions
from ..engine.parameters import VEHICLE_PROFILES, Parameters
from ..store.coast import load_coast_model
from ..store.gdop import load_forecaster
lazy from ..store.orbits import load_orbits
lazy from .inertial import build_inertial_estimator


def build_monitor(
    settings: Settings,
    unit: str | None = None,
    limit_m: float | None = None,
    live: bool = False,
    parameters: Parameters | None = None,
    trains_in_background: bool = False,
) -> Monitor:
    """`unit` and `limit_m`, which a scenario may supply, override `settings`."""
    unit, limit_m = unit or settings.unit, limit_m or settings.limit_m or DEFAULT_LIMIT_M
    inertial: DriftEstimator | None = None
    orbits = None
    if unit:
        inertial = build_inertial_estimator(unit, limit_m, trains_in_background)
    if settings.almanac:
        orbits = load_orbits(Path(settings.almanac))
    vehicle, reference_position = settings.vehicle, None
    if settings.reference_position is not None:
        if vehicle not in (None, "fixed"):
            raise InputError(
                f"--reference-position is for a fixed antenna. Remove it, or --vehicle {vehicle}."
            )
        vehicle, reference_position = "fixed", parse_reference_position(settings.reference_position)
    forecaster = load_forecaster(_to_path(settings.gdop_model))
    coasting = CoastingEstimator(limit_m, load_coast_model(_to_path(settings.coast_model)), vehicle)
    options = MonitorOptions(
        limit_m,
        settings.warn_s,
        parameters or Parameters(VEHICLE_PROFILES[vehicle]),
        reference_position,
        live,
        settings.restart_on_rewind,
        settings.diagnostics,
        settings.name,
    )
    return Monitor(forecaster, coasting, inertial, SatellitePropagator(orbits), options)


def _to_path(name: str | None) -> Path | None:
    return Path(name) if name else None
