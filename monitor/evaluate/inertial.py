"""Scores the INS error radius on outages in which the platform reported its own dead-reckoned position.

No outage is injected, because the INS drift cannot be reconstructed from a log. The ground truth is the fix
that ends each outage.
"""

from math import hypot, sqrt
from typing import Any

import numpy as np

from navwatch.config.settings import Settings

from ..records import Drift, EpochRecord, OutageEnd
from ..run.factory import build_monitor
from ..study.output import Column
from ..unit_models import load_or_train_drift_model
from .evaluator import EvaluationOptions, Evaluator
from .samples import Samples, build_samples, score_by_age

_COLUMNS = ("age_s", "error_m", "radius_m", "unscaled_radius_m", "unit_scale")


class InertialEvaluator(Evaluator):
    name = "inertial"
    title = "Inertial unit"
    caption = (
        "The platform's own outages, each scored by the fix that ended it. Radii are medians. Each log "
        "starts from the unit as written, and learns its scale as `watch` does."
    )
    columns = (
        Column("outages", "Outages", "d"),
        Column("median_error_m", "Median\nerror, m", ",.1f"),
        Column("median_radius_m", "Radius\nm", ",.1f"),
        Column("radius_coverage", "In 95%\nradius", ".1%"),
        Column("unscaled_coverage", "With no\nlearning", ".1%"),
        Column("unit_scale", "Last\nscale", ".2f"),
    )
    requirement = "--unit, and an outage in which the platform reports its own position until the fix returns"

    @staticmethod
    def is_enabled(options: EvaluationOptions) -> bool:
        if options.unit is not None:
            load_or_train_drift_model(
                options.unit, show_progress=False
            )  # Train once, before any worker starts.
        return options.unit is not None

    def run_trial(self, trial_index: int) -> Samples:
        if self.options.unit is None:
            return build_samples([], _COLUMNS)
        monitor = build_monitor(Settings(vehicle=self.options.vehicle), self.options.unit)
        rows = []
        last_drift: Drift | None = None
        for epoch in self.epochs:
            for record in monitor.process_epoch(epoch):
                if isinstance(record, EpochRecord):
                    last_drift = record.drift
                elif isinstance(record, OutageEnd) and last_drift and last_drift.lat_deg is not None:
                    error_m, radius_m = record.true_error_m, record.radius95_m
                    if error_m is not None and radius_m is not None:
                        unscaled_m = _compute_unscaled_radius_m(radius_m, last_drift)
                        rows.append((record.duration_s, error_m, radius_m, unscaled_m, last_drift.unit_scale))
        return build_samples(rows, _COLUMNS)

    @staticmethod
    def compute_scores(samples: Samples) -> dict[str, Any] | None:
        return (
            _summarise_samples(samples) | {"by_age": score_by_age(samples, _summarise_samples)}
            if len(samples)
            else None
        )


def _compute_unscaled_radius_m(radius_m: float, drift: Drift) -> float:
    ins_radius_m = sqrt(max(0.0, radius_m**2 - drift.fix_radius95_m**2))
    return hypot(drift.fix_radius95_m, ins_radius_m / (drift.unit_scale or 1.0))


def _summarise_samples(samples: Samples) -> dict[str, Any]:
    return {
        "outages": len(samples),
        "median_error_m": float(np.median(samples["error_m"])),
        "median_radius_m": float(np.median(samples["radius_m"])),
        "radius_coverage": float(np.mean(samples["error_m"] <= samples["radius_m"])),
        "unscaled_coverage": float(np.mean(samples["error_m"] <= samples["unscaled_radius_m"])),
        "unit_scale": float(samples["unit_scale"][-1]),
    }
