"""Scores the GDOP forecast in injected outages against three baselines."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from math import nan
from typing import Any

import numpy as np
from numpy.typing import NDArray

from navwatch.models.dop import Dops, compute_exact_dops
from navwatch.models.gdop.forecaster import GdopForecaster
from navwatch.models.sky import NO_SATELLITES, NO_SKY

from ..epoch import Epoch
from ..store.gdop import load_forecaster
from ..study.output import Column
from .evaluator import EvaluationOptions, Evaluator
from .samples import Samples, build_samples, score_by_age
from .schedule import GDOP_SCHEDULES, Schedule, scale_schedules_to_log

MAX_SCORED_GDOP = 20.0
BASELINES = ("all_in_view", "hold_last", "last_used")
COLUMNS = ("age_s", "t_s", "strengths", "true", "value", "low", "high", *BASELINES)
_NO_FORECAST = nan, nan, nan

type Segments = Sequence[tuple[slice, slice]]
type ForecastInterval = Sequence[float]
"""A forecast's value, low and high."""


class GdopTrial:
    """Runs outage schedules on one log. Values that do not depend on the schedule are precomputed."""

    def __init__(self, epochs: Sequence[Epoch]) -> None:
        self._epochs = epochs
        self._times_s = [epoch.t_s for epoch in epochs]
        self._dops: list[Dops | None] = []
        self._reference_gdops: list[tuple[float, float, float] | None] = []
        """Per epoch: the GDOP of the used, the in-view and the tracked satellites. `None` if not scored."""
        previous_epoch, dops, reference_gdops = Epoch(0.0), None, None
        for epoch in epochs:
            sky = epoch.sky
            if sky is not previous_epoch.sky or epoch.used is not previous_epoch.used:
                dops = (
                    compute_exact_dops(sky, epoch.used) if sky.directions_deg.keys() >= epoch.used else None
                )
            if (
                sky is not previous_epoch.sky
                or epoch.used is not previous_epoch.used
                or epoch.tracked is not previous_epoch.tracked
            ):
                reference_gdops = None
                if dops and dops[0] < MAX_SCORED_GDOP:
                    in_view_gdop = (compute_exact_dops(sky, sky.listed) or dops)[0]
                    reference_gdops = (
                        dops[0],
                        in_view_gdop,
                        (compute_exact_dops(sky, epoch.tracked) or (in_view_gdop,))[0],
                    )
            self._dops.append(dops)
            self._reference_gdops.append(reference_gdops)
            previous_epoch = epoch

    def run_schedule(self, schedule: Schedule, forecaster: GdopForecaster) -> Samples:
        """Score copies of `forecaster`, once with C/N0 available during the outages and once without."""
        return self.score_forecasts(schedule, partial(self._generate_forecasts, forecaster))

    def score_forecasts(
        self, schedule: Schedule, generate_forecasts: Callable[[Segments, bool], Iterator[ForecastInterval]]
    ) -> Samples:
        """`generate_forecasts(segments, has_cn0)` must yield a forecast for each hidden epoch."""
        segments = list(schedule.split_segments(self._times_s))
        cn0_modes = (True, False) if any(self._reference_gdops) else ()
        rows = [
            row
            for has_cn0 in cn0_modes
            for row in self._generate_rows(segments, generate_forecasts(segments, has_cn0), has_cn0)
        ]
        return build_samples(rows, COLUMNS)

    def _generate_forecasts(
        self, initial_forecaster: GdopForecaster, segments: Segments, has_cn0: bool
    ) -> Iterator[ForecastInterval]:
        """Call a copy of `initial_forecaster` in the same sequence as the monitor."""
        forecaster = initial_forecaster.copy()
        for visible, hidden in segments:
            for epoch, dops in zip(self._epochs[visible], self._dops[visible], strict=True):
                forecaster.predict_dops(epoch.t_s, epoch.sky, epoch.tracked, epoch.get_cn0_dbhz)
                if epoch.fix == "gnss":
                    forecaster.train_on_fix(
                        epoch.t_s, epoch.sky, epoch.tracked, epoch.get_cn0_dbhz, epoch.used, dops
                    )
            for epoch in self._epochs[hidden]:
                tracked, snr_dbhz = (epoch.tracked, epoch.get_cn0_dbhz) if has_cn0 else (NO_SATELLITES, dict)
                yield (forecaster.predict_dops(epoch.t_s, epoch.sky, tracked, snr_dbhz) or _NO_FORECAST)[:3]

    def _generate_rows(
        self, segments: Segments, forecasts: Iterator[ForecastInterval], has_cn0: bool
    ) -> Iterator[tuple[float, ...]]:
        fix_s, last_used, last_gdop = 0.0, NO_SATELLITES, nan
        for visible, hidden in segments:
            for epoch, dops in zip(self._epochs[visible], self._dops[visible], strict=True):
                if epoch.fix == "gnss":
                    fix_s = epoch.t_s
                    if dops:
                        last_used, last_gdop = epoch.used, dops[0]
            sky, last_used_gdop = NO_SKY, nan
            for epoch, reference_gdops in zip(
                self._epochs[hidden], self._reference_gdops[hidden], strict=True
            ):
                forecast = next(forecasts)
                if reference_gdops and last_used:
                    if epoch.sky is not sky:
                        sky = epoch.sky
                        last_used_gdop = (compute_exact_dops(sky, last_used) or (last_gdop,))[0]
                    true_gdop, in_view_gdop, tracked_gdop = reference_gdops
                    baseline_gdops = tracked_gdop if has_cn0 else in_view_gdop, last_gdop, last_used_gdop
                    yield epoch.t_s - fix_s, epoch.t_s, has_cn0, true_gdop, *forecast, *baseline_gdops


def compute_gdop_scores(samples: Samples) -> dict[str, Any] | None:
    if not len(samples):
        return None
    has_cn0 = samples["strengths"] == 1
    return _summarise_samples(samples) | {
        "with_strengths": _summarise_samples(samples[has_cn0]),
        "without_strengths": _summarise_samples(samples[~has_cn0]),
        "by_age": score_by_age(samples, _summarise_samples),
    }


def _summarise_samples(samples: Samples) -> dict[str, Any]:
    """A missing forecast is scored as the last GDOP, and its interval counts as a miss."""
    true_gdop = samples["true"]

    def compute_log_error(forecast: NDArray[np.float64]) -> float:
        return float(np.mean(abs(np.log(forecast / true_gdop))))

    is_missing = np.isnan(samples["value"])
    forecast_error = compute_log_error(np.where(is_missing, samples["hold_last"], samples["value"]))
    baseline_errors = {baseline: compute_log_error(samples[baseline]) for baseline in BASELINES}
    best_baseline = min(baseline_errors, key=baseline_errors.__getitem__)
    return {
        "scored": len(samples),
        "unanswered": int(is_missing.sum()),
        "error": forecast_error,
        "simple_rules": baseline_errors,
        "best_rule": best_baseline,
        "ratio": forecast_error / baseline_errors[best_baseline]
        if baseline_errors[best_baseline] > 1e-9
        else None,
        "interval_coverage": float(np.mean((samples["low"] <= true_gdop) & (true_gdop <= samples["high"]))),
    }


class GdopEvaluator(Evaluator):
    name = "gdop"
    title = "GDOP forecast"
    caption = (
        "Errors are the mean |log(forecast / true)|, with the fix hidden for 300 s in every 900 s "
        "(less in a short log), once with signal strengths and once without. "
        "'Of best rule' is below 1 where navwatch beats all three simple rules."
    )
    columns = (
        Column("error", "navwatch", ".1%"),
        Column("all_in_view", "All in\nview", ".1%"),
        Column("hold_last", "Hold\nlast", ".1%"),
        Column("last_used", "Last\nused", ".1%"),
        Column("ratio", "Of best\nrule", ".2f"),
        Column("interval_coverage", "In 90%\ninterval", ".1%"),
    )
    requirement = "a minute of fixes with their satellites (GSA and GSV)"
    trial_count = len(GDOP_SCHEDULES)
    compute_scores = staticmethod(compute_gdop_scores)

    def __init__(self, epochs: Sequence[Epoch], options: EvaluationOptions) -> None:
        super().__init__(epochs, options)
        self._trial, self._schedules = GdopTrial(epochs), scale_schedules_to_log(GDOP_SCHEDULES, epochs)
        self._forecaster = load_forecaster(options.gdop_model)
        self._forecaster.use_network = not options.without_network

    @staticmethod
    def is_enabled(options: EvaluationOptions) -> bool:
        load_forecaster(options.gdop_model)
        return True

    def run_trial(self, trial_index: int) -> Samples:
        return self._trial.run_schedule(self._schedules[trial_index], self._forecaster)
