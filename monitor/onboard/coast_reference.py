"""The `coast` kind on the host: the monitor's own engine, given the rows that a board gets."""

from collections.abc import Mapping, Sequence
from functools import cache, partial
from math import nan
from typing import Any

import numpy as np
from numpy.typing import NDArray

from navwatch.config.settings import DEFAULT_LIMIT_M, DEFAULT_WARN_S
from navwatch.firmware_sim.kinds import coast, coast_trials
from navwatch.firmware_sim.kinds.base import HORIZON_S, TOLERANCE, Reference, Run, Trial
from navwatch.firmware_sim.kinds.coast import Action, StepResult, StepRow
from navwatch.models.coasting.model import FEATURES, CoastModel
from navwatch.models.coasting.planar_estimator import PathTracker, PlanarEstimator
from navwatch.models.earth import compute_offset_m
from navwatch.models.modelfile import Fields, pack_model, unpack_model

from ..engine.estimation.coasting import CoastingEstimator
from ..engine.estimation.drift_estimator import compute_fix_radius95_m
from ..engine.geometry.satellite_propagator import SatellitePropagator
from ..engine.monitor import Monitor, MonitorOptions
from ..records import Drift, EpochRecord, Trust
from ..store.gdop import load_forecaster
from .coast_rows import decode_row
from .thresholds import (
    Thresholds,
    build_parameters,
    list_changed_thresholds,
    pack_thresholds,
    read_thresholds,
)

VECTOR_COUNT, COMPONENT_COUNT = 14, 6  # as in the runtime
_RADIUS_ROUNDING_M = 0.05
"""The radius of a doubted fix includes distances between positions that a board truncates to 1e-7 degrees."""
_load_shipped_forecaster = cache(load_forecaster)


def build_onboard_fields(
    model_fields: Mapping[str, Any],
    learned_state: Fields | None = None,
    changed_thresholds: Thresholds | None = None,
) -> dict[str, Any]:
    """Return the file's fields. `learned_state`, a state's `coast` section, is the board's initial state.

    Where `model_fields` are those of an earlier export, its state and thresholds are the defaults.
    """
    fields = Fields(model_fields)
    estimator = PlanarEstimator(CoastModel.from_fields(fields), PathTracker(None))
    if learned_state is not None:
        estimator.restore_state(learned_state)
    learned = np.array(list(estimator.export_state().values()))
    return estimator.model.to_fields() | {
        "learned": fields.get("learned", learned) if learned_state is None else learned,
        "thresholds": pack_thresholds(read_thresholds(fields) | (changed_thresholds or {})),
    }


class CoastReference(Reference):
    kind = "coast"
    output_names = ("radius95_m", "north_m", "east_m", "mode")
    """The position is relative to the last fix that was kept as a sample. A board's later outputs follow."""
    has_countdown = True
    floors = (_RADIUS_ROUNDING_M / TOLERANCE, 500.0, 500.0, 1.0, 10.0)

    def __init__(self, fields: Fields) -> None:
        self.model = CoastModel.from_fields(fields)
        self.thresholds = read_thresholds(fields)
        fields.get_section("lssvm").get_array("vectors", VECTOR_COUNT, COMPONENT_COUNT)
        names = PlanarEstimator(self.model, PathTracker(None)).export_state()
        values = fields.get_array("learned", len(names)).astype(float).round(6).tolist()
        self._learned_state = dict(zip(names, values, strict=True))
        self.create_estimator(DEFAULT_LIMIT_M, None)

    def create_estimator(self, limit_m: float, vehicle: str | None) -> CoastingEstimator:
        estimator = CoastingEstimator(limit_m, self.model, vehicle)
        estimator.restore_state(_convert_to_fields(estimator.export_state() | self._learned_state))
        return estimator

    def start_run(self, row: Sequence[float], limit_m: float = DEFAULT_LIMIT_M) -> EngineRun:
        return EngineRun(self, coast.VEHICLES[int(row[0])], limit_m)

    def start_trial(self, trial: Trial) -> Run:
        return self.start_run(trial.start.tolist(), trial.limit_m)

    def generate_trial(self, rng: np.random.Generator) -> Trial:
        return self._keep_exact_steps(coast_trials.generate_random_trial(rng))

    def generate_test_trial(self, rng: np.random.Generator) -> Trial:
        return self._keep_exact_steps(coast_trials.generate_test_trial(rng))

    def generate_worst_case_trial(self, rng: np.random.Generator) -> Trial:
        return coast_trials.generate_receiver_worst_case()

    def find_threshold_steps(self, trial: Trial, countdown_stride: int = 1) -> NDArray[np.bool_]:
        """Also the steps whose radius is so near the limit that its rounding determines the countdown."""
        nearer = trial._replace(limit_m=trial.limit_m - _RADIUS_ROUNDING_M)
        outputs = (self.compute_outputs(each, countdown_stride) for each in (nearer, trial))
        is_sensitive = self.compute_errors(*outputs) > TOLERANCE / 2
        return super().find_threshold_steps(trial, countdown_stride) | is_sensitive

    def describe_model(self) -> dict[str, Any]:
        vector_count, component_count = self.model.vectors.shape
        return {
            "kernel": "gaussian",
            "support_vectors": vector_count,
            "components": component_count,
            "inputs": len(FEATURES),
        } | ({"changed_thresholds": changed} if (changed := list_changed_thresholds(self.thresholds)) else {})

    def _keep_exact_steps(self, trial: Trial) -> Trial:
        """Return the steps before the first after which a board does not have the host's numbers.

        It has fewer checkpoints to roll back to, and it averages the instruments' readings of a fix that
        nothing else learns from. `verify --log` compares the verdicts through both.
        """
        run = self.start_run(trial.start.tolist())
        for step_count, row in enumerate(trial.steps.tolist()):
            run.process_row(row)
            if run.has_rolled_back or (len(row) > coast.RECEIVER_WIDTH and run.has_skipped_fix):
                return trial._replace(steps=trial.steps[:step_count])
        return trial


class EngineRun(Run):
    """`process_step` and `compute_seconds_to_limit` are valid only until `has_rolled_back`."""

    def __init__(self, reference: CoastReference, vehicle: str | None, limit_m: float) -> None:
        self._create_estimator = partial(reference.create_estimator, limit_m, vehicle)
        self._options = MonitorOptions(
            limit_m, DEFAULT_WARN_S, build_parameters(reference.thresholds, vehicle)
        )
        self._time_ms = 0.0
        self._accepts_next_fix = False
        self._start_monitor()

    @property
    def has_rolled_back(self) -> bool:
        """A rollback replaces the monitor's estimators with those of a checkpoint."""
        return self._monitor.forecaster is not self._forecaster

    @property
    def has_skipped_fix(self) -> bool:
        """Whether the last fix was trusted but not learned from, since it can be freezing."""
        return self._record.trust.verdict == "trusted" and self._predict_outage().elapsed_s > 0

    def process_row(self, row: Sequence[float]) -> StepResult:
        step = StepRow(*row[: coast.STATUS_WIDTH])
        if step.action == Action.RESET:
            state = _convert_to_fields(self._monitor.export_state())
            self._start_monitor()
            self._monitor.restore_state(state)
        self._time_ms += step.step_ms
        self._epoch = epoch = decode_row(row, self._time_ms / 1000)
        self._record = next(
            each for each in self._monitor.process_epoch(epoch) if isinstance(each, EpochRecord)
        )
        self._accepts_next_fix |= step.action == Action.ACCEPT
        if self._accepts_next_fix and (epoch.lat_deg or epoch.lon_deg):
            self._accepts_next_fix = False
            self._monitor.accept_fix()
            radius95_m = compute_fix_radius95_m(epoch)
            self._record.trust = Trust("trusted", (), epoch.lat_deg, epoch.lon_deg, radius95_m)
        trust = self._record.trust
        if trust.lat_deg is None or trust.lon_deg is None or trust.radius95_m is None:
            return StepResult(trust.verdict, frozenset(trust.reasons), nan, nan, nan)
        return StepResult(
            trust.verdict, frozenset(trust.reasons), trust.lat_deg, trust.lon_deg, trust.radius95_m
        )

    def process_step(self, row: Sequence[float]) -> Sequence[float]:
        result = self.process_row(row)
        if self._record.trust.radius95_m is None:
            return [nan] * len(CoastReference.output_names)
        origin = self._estimator.sample_frame
        offset_m = compute_offset_m(origin.lat_deg, origin.lon_deg, result.lat_deg, result.lon_deg)
        return result.radius95_m, *offset_m, coast.MODE_BY_VERDICT[result.verdict]

    def compute_seconds_to_limit(self, limit_m: float) -> float:
        """`limit_m` is the one that the run was started with."""
        trust, drift = self._record.trust, self._record.drift
        if trust.radius95_m is None:
            return nan
        if drift is not None:
            remaining_s = drift.seconds_to_limit
        elif trust.verdict == "trusted" and trust.radius95_m < limit_m:
            # The monitor renews `reserve_s` only every ten seconds, and a board at each call.
            remaining_s = self._predict_outage().seconds_to_limit
        else:
            remaining_s = trust.reserve_s
        return HORIZON_S if remaining_s is None else remaining_s

    def _predict_outage(self) -> Drift:
        return self._estimator.copy().predict_drift(self._epoch.copy_without_fix())

    def _start_monitor(self) -> None:
        self._forecaster, self._estimator = _load_shipped_forecaster().copy(), self._create_estimator()
        self._monitor = Monitor(
            self._forecaster, self._estimator, None, SatellitePropagator(None), self._options
        )


def _convert_to_fields(state: Mapping[str, Any]) -> Fields:
    return unpack_model(pack_model("state", state))[1]
