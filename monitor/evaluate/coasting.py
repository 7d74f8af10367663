"""Scores the coasting position and radius in injected outages against two baselines and the reach bound."""

from collections.abc import Iterator, Mapping, Sequence
from copy import replace
from math import hypot, nan
from typing import Any

import numpy as np

from navwatch.models.earth import compute_distance_m, compute_offset_m, compute_velocity_mps

from ..engine.estimation.coasting import CoastingEstimator
from ..engine.estimation.drift_estimator import DriftEstimator
from ..epoch import Epoch
from ..store.coast import load_coast_model
from ..study.output import Column, Row
from .evaluator import EvaluationOptions, Evaluator
from .samples import Samples, build_samples, score_by_age
from .schedule import COASTING_SCHEDULES, Schedule, scale_schedules_to_log

REACH_MARGIN_M = 10.0
BASELINES = ("hold_position", "last_velocity")
COLUMNS = ("age_s", "t_s", "error_m", "radius_m", "reach_m", *BASELINES, "telemetry_removed")
_LIMIT_M = 100.0  # no score depends on it


class CoastingTrial:
    def __init__(self, epochs: Sequence[Epoch], telemetry: bool = True) -> None:
        self._epochs = epochs if telemetry else [replace(epoch, motion=None) for epoch in epochs]
        self._epochs_without_fix = [epoch.copy_without_fix() for epoch in self._epochs]
        self._telemetry_removed = not telemetry
        self._times_s = [epoch.t_s for epoch in epochs]

    def run_schedule(self, schedule: Schedule, estimator: DriftEstimator) -> Samples:
        """Call `estimator` in the same sequence as the monitor, and return a sample for each hidden fix."""
        rows: list[tuple[float | None, ...]] = []
        last_fix, in_outage, is_age_known, max_speed_mps = None, False, True, 0.0
        for visible, hidden in schedule.split_segments(self._times_s):
            for epoch, without_fix in zip(
                self._epochs[visible], self._epochs_without_fix[visible], strict=True
            ):
                if epoch.fix != "gnss":
                    in_outage, is_age_known = True, is_age_known and not epoch.after_clock_step
                    if last_fix:
                        estimator.predict_drift(epoch)
                    continue
                if (in_outage or epoch.after_gap) and last_fix:
                    estimator.predict_drift(without_fix)
                estimator.process_fix(epoch)
                last_fix, in_outage, is_age_known = epoch, False, True
                if epoch.speed_mps and epoch.speed_mps > max_speed_mps:
                    max_speed_mps = epoch.speed_mps
            if last_fix is None or last_fix.lat_deg is None or last_fix.lon_deg is None:
                continue
            north_mps = east_mps = 0.0
            if last_fix.speed_mps is not None and last_fix.course_deg is not None:
                north_mps, east_mps = compute_velocity_mps(last_fix.speed_mps, last_fix.course_deg)
            reach_mps = nan if last_fix.speed_mps is None else max_speed_mps + last_fix.speed_mps
            for true_epoch, without_fix in zip(
                self._epochs[hidden], self._epochs_without_fix[hidden], strict=True
            ):
                drift = estimator.predict_drift(without_fix)
                # After a clock step the outage's age is unknown, and the epochs may be from another log.
                in_outage, is_age_known = True, is_age_known and not true_epoch.after_clock_step
                lat_deg, lon_deg, age_s = true_epoch.lat_deg, true_epoch.lon_deg, drift.elapsed_s
                if true_epoch.fix == "gnss" and is_age_known and lat_deg is not None and lon_deg is not None:
                    assert drift.lat_deg is not None and drift.lon_deg is not None
                    error_m = compute_distance_m(drift.lat_deg, drift.lon_deg, lat_deg, lon_deg)
                    north_m, east_m = compute_offset_m(last_fix.lat_deg, last_fix.lon_deg, lat_deg, lon_deg)
                    hold_position_error_m = hypot(north_m, east_m)
                    last_velocity_error_m = hypot(north_m - north_mps * age_s, east_m - east_mps * age_s)
                    reach_m = reach_mps * age_s + REACH_MARGIN_M
                    row = (
                        age_s,
                        true_epoch.t_s,
                        error_m,
                        drift.radius95_m,
                        reach_m,
                        hold_position_error_m,
                        last_velocity_error_m,
                    )
                    rows.append((*row, self._telemetry_removed))
        return build_samples(rows, COLUMNS)


class CoastingEvaluator(Evaluator):
    name = "coasting"
    title = "Coasting"
    caption = (
        "Position errors are means and radii are medians, with the fix hidden for 180 s in every 600 s and "
        "for 300 s in every 900 s (less in a short log). "
        "The reach is (top speed so far + last speed) × age + 10 m."
    )
    columns = (
        Column("mean_error_m", "navwatch\nm", ",.0f"),
        Column("hold_position", "Hold\nposition, m", ",.0f"),
        Column("last_velocity", "Last\nvelocity, m", ",.0f"),
        Column("median_radius_m", "Radius\nm", ",.0f"),
        Column("median_of_reach_bound", "Of\nreach", ".2f"),
        Column("radius_coverage", "In 95%\nradius", ".1%"),
    )
    requirement = "a minute of fixes"
    trial_count = len(COASTING_SCHEDULES)

    def __init__(self, epochs: Sequence[Epoch], options: EvaluationOptions) -> None:
        super().__init__(epochs, options)
        self._model = load_coast_model(options.coast_model)
        self._schedules = scale_schedules_to_log(COASTING_SCHEDULES, epochs)
        telemetry_modes = (True, False) if any(epoch.motion for epoch in epochs) else (True,)
        self._trials = [CoastingTrial(epochs, telemetry) for telemetry in telemetry_modes]

    @staticmethod
    def is_enabled(options: EvaluationOptions) -> bool:
        load_coast_model(options.coast_model)
        return True

    def run_trial(self, trial_index: int) -> Samples:
        schedule, vehicle = self._schedules[trial_index], self.options.vehicle
        return np.concatenate(
            [
                trial.run_schedule(schedule, CoastingEstimator(_LIMIT_M, self._model, vehicle))
                for trial in self._trials
            ]
        )

    @staticmethod
    def compute_scores(samples: Samples) -> dict[str, Any] | None:
        if not len(samples):
            return None
        is_telemetry_removed = samples["telemetry_removed"] == 1
        samples, without_telemetry = samples[~is_telemetry_removed], samples[is_telemetry_removed]
        return _summarise_samples(samples) | {
            # Pooled logs have this score only if every log has telemetry.
            "without_telemetry": _summarise_samples(without_telemetry)
            if len(without_telemetry) == len(samples)
            else None,
            "by_age": score_by_age(samples, _summarise_samples),
        }

    @staticmethod
    def build_rows(name: str, scores: Mapping[str, Any]) -> Iterator[Row]:
        yield from Evaluator.build_rows(name, scores)
        if name != "Pooled" and scores.get("without_telemetry"):
            yield from Evaluator.build_rows("  without telemetry", scores["without_telemetry"])


def _summarise_samples(samples: Samples) -> dict[str, Any]:
    radius_to_reach_ratios = (samples["radius_m"] / samples["reach_m"])[np.isfinite(samples["reach_m"])]
    return {
        "scored": len(samples),
        "mean_error_m": float(np.mean(samples["error_m"])),
        "simple_rules": {baseline: float(np.mean(samples[baseline])) for baseline in BASELINES},
        "radius_coverage": float(np.mean(samples["error_m"] <= samples["radius_m"])),
        "median_radius_m": float(np.median(samples["radius_m"])),
        "median_of_reach_bound": float(np.median(radius_to_reach_ratios))
        if len(radius_to_reach_ratios)
        else None,
    }
