"""Scores the verdicts with and without injected faults: false alarms, detection time, misleading epochs."""

from collections.abc import Iterator, Mapping, Sequence
from math import inf, nan
from typing import Any

import numpy as np
from msgspec.structs import replace

from navwatch.config.settings import Settings
from navwatch.models.earth import compute_distance_m

from ..epoch import Epoch
from ..injection import inject_incidents, parse_fault
from ..injection.changes import MAX_COURSELESS_SPEED_MPS
from ..injection.fault import DEFAULT_BEARING_DEG
from ..records import AlarmEvent, EpochRecord, Trust
from ..run.factory import build_monitor
from ..study.output import Column, Row
from .evaluator import EvaluationOptions, Evaluator
from .samples import Samples, build_samples

FAULT_DURATION_S = 180.0
WARM_UP_S = 600.0
FAULT_INTERVAL_S = 600.0
MAX_FAULT_COUNT = 12
"""Per fault kind and log. Each fault has its own monitor run, which starts `WARM_UP_S` before it."""
RECOVERY_WINDOW_S = (60.0, 180.0)
"""The interval after a fault's end in which fixes are expected to be trusted again. Scoring ends with it."""
MAX_JAM_DURATION_S = 60.0
"""Of each interval of jamming in "jam-spoof-jam"."""
MIN_FIX_SPAN_S = 60.0
MIN_LOG_SPEED_MPS = 1.0

FAULT_CASES = ("jump=300", "jump=20000", "slide=4", "freeze", "circle", "jam-spoof-jam", "drag=1", "drag=3")
NO_FAULT_INDEX = len(FAULT_CASES)
COLUMNS = (
    "kind",
    "is_misleading",
    "is_misleading_after",
    "recovered",
    "detection_s",
    "suspect",
    "rejected",
    "rejection_starts",
    "alarms",
    "span_s",
)
"""A row is an epoch during or after a fault, a whole fault, or a fix of the unmodified log."""


def format_fault_options(
    case: str, start_s: float, duration_s: float, bearing_deg: float = DEFAULT_BEARING_DEG
) -> list[str]:
    """Return the values of `--fault` for `case`, which is KIND[=VALUE] or "jam-spoof-jam"."""
    if case != "jam-spoof-jam":
        has_bearing = case.startswith(("jump", "drag", "slide"))
        modifier = f",bearing={bearing_deg:g}" if has_bearing else ""
        return [f"{round(start_s, 3):.10g}+{round(duration_s, 3):.10g}:{case}{modifier}"]
    # The jump covers the onset of the second jamming, so that the true fix returns only at the end.
    jam_duration_s = min(MAX_JAM_DURATION_S, duration_s / 3)
    return [
        *format_fault_options("jam", start_s, jam_duration_s),
        *format_fault_options(
            "jump=20000", start_s + jam_duration_s, duration_s - jam_duration_s, bearing_deg
        ),
        *format_fault_options("jam", start_s + duration_s - jam_duration_s, jam_duration_s),
    ]


def is_misleading(trust: Trust, true_epoch: Epoch, limit_m: float) -> bool:
    """Whether there is no radius, or the position error exceeds both `radius95_m` and `limit_m`."""
    if trust.lat_deg is None or trust.lon_deg is None or trust.radius95_m is None:
        return True
    assert true_epoch.lat_deg is not None and true_epoch.lon_deg is not None
    error_m = compute_distance_m(trust.lat_deg, trust.lon_deg, true_epoch.lat_deg, true_epoch.lon_deg)
    return error_m > max(limit_m, trust.radius95_m)


def is_observable(case: str, fault_epochs: Sequence[Epoch]) -> bool:
    """Whether at least half of `fault_epochs` have the data that can reveal a drag or a slide."""
    has_evidence = {"drag": _has_instruments, "slide": _has_velocity}.get(case.partition("=")[0])
    return has_evidence is None or 2 * sum(map(has_evidence, fault_epochs)) >= len(fault_epochs)


class VerdictsEvaluator(Evaluator):
    name = "verdicts"
    title = "Verdicts"
    caption = (
        "The first row is the unmodified log. The others inject faults of 180 s (less in a short log). "
        "An epoch misleads if its position error exceeds both the radius and --limit, or if it has no "
        "radius. Drags need a heading and a speed, and slides need the receiver's velocity."
    )
    columns = (
        Column("suspect", "Suspect", ".2%"),
        Column("rejected", "Rejected", ".2%"),
        Column("alarms", "Alarms", "d"),
        Column("misleading", "Mislead", ".1%"),
        Column("misleading_after", "Mislead\nafter", ".1%"),
        Column("noticed", "Noticed", ".0%"),
        Column("median_notice_s", "Delay\ns", ".0f"),
        Column("trusted_again", "Trusted\nagain", ".1%"),
    )
    requirement = "a minute of fixes"
    trial_count = len(FAULT_CASES) + 1

    def __init__(self, epochs: Sequence[Epoch], options: EvaluationOptions) -> None:
        super().__init__(epochs, options)
        models = {
            name: str(path) for name in ("gdop_model", "coast_model") if (path := getattr(options, name))
        }
        self._settings = replace(Settings(vehicle=options.vehicle, limit_m=options.limit_m), **models)
        self._fix_times_s = np.array([epoch.t_s for epoch in epochs if epoch.fix == "gnss"])
        self._times_s = np.array([epoch.t_s for epoch in epochs])

    def run_trial(self, trial_index: int) -> Samples:
        if not len(self._fix_times_s) or np.ptp(self._fix_times_s) < MIN_FIX_SPAN_S:
            return build_samples([], COLUMNS)
        if trial_index == NO_FAULT_INDEX:
            return build_samples(list(self._run_without_fault()), COLUMNS)
        first_s, last_s = self._fix_times_s[[0, -1]].tolist()
        scale = min(1.0, (last_s - first_s) / (WARM_UP_S + FAULT_DURATION_S + RECOVERY_WINDOW_S[1]))
        starts_s = np.arange(first_s + scale * WARM_UP_S, last_s - scale * FAULT_DURATION_S, FAULT_INTERVAL_S)
        starts_s = starts_s[:: -(-len(starts_s) // MAX_FAULT_COUNT)]
        rows = [
            row
            for start_s in starts_s.tolist()
            for row in self.run_with_fault(trial_index, start_s, scale * FAULT_DURATION_S)
        ]
        return build_samples(rows, COLUMNS)

    def run_with_fault(
        self, kind_index: int, start_s: float, duration_s: float
    ) -> Iterator[tuple[float, ...]]:
        start_s, duration_s = round(start_s, 3), round(duration_s, 3)  # as `format_fault_options` does
        end_s = round(start_s + duration_s, 3)
        first, start, end, last = self._times_s.searchsorted(
            [start_s - WARM_UP_S, start_s, end_s, end_s + RECOVERY_WINDOW_S[1]]
        ).tolist()
        fault_epochs = self.epochs[start:end]
        if not (fault_epochs and any(epoch.fix == "gnss" for epoch in self.epochs[first:start])):
            return
        case, limit_m = FAULT_CASES[kind_index], self.options.limit_m
        if not is_observable(case, fault_epochs):
            return
        faults = map(parse_fault, format_fault_options(case, start_s, duration_s))
        monitor, detection_s = build_monitor(self._settings), inf
        for true_epoch, modified_epoch in inject_incidents(self.epochs[first:last], faults=faults):
            records, t_s = monitor.process_epoch(modified_epoch), true_epoch.t_s
            if true_epoch.fix != "gnss" or t_s < start_s:
                continue
            trust = next(record.trust for record in records if isinstance(record, EpochRecord))
            misleads = is_misleading(trust, true_epoch, limit_m)
            if t_s < end_s:
                if trust.verdict in ("suspect", "rejected"):
                    detection_s = min(detection_s, t_s - fault_epochs[0].t_s)
                yield _build_row(kind_index, is_misleading=misleads)
            else:
                recovered = trust.verdict == "trusted" if t_s >= end_s + RECOVERY_WINDOW_S[0] else nan
                yield _build_row(kind_index, is_misleading_after=misleads, recovered=recovered)
        yield _build_row(kind_index, detection_s=detection_s)

    def _run_without_fault(self) -> Iterator[tuple[float, ...]]:
        monitor, previous_verdict, last_s = build_monitor(self._settings), "trusted", 0.0
        for epoch in self.epochs:
            alarm_count = 0
            for record in monitor.process_epoch(epoch):
                if isinstance(record, EpochRecord):
                    trust = record.trust
                elif isinstance(record, AlarmEvent) and record.event == "alarm_raised":
                    alarm_count += record.alarm in ("fix_doubted", "jamming")
            if trust.verdict == "none":
                yield _build_row(NO_FAULT_INDEX, alarms=alarm_count)
                continue
            rejected = trust.verdict == "rejected"
            yield _build_row(
                NO_FAULT_INDEX,
                suspect=trust.verdict == "suspect",
                rejected=rejected,
                rejection_starts=rejected and previous_verdict != "rejected",
                alarms=alarm_count,
                span_s=0.0 if epoch.after_gap else epoch.t_s - last_s,
            )
            previous_verdict, last_s = trust.verdict, epoch.t_s

    @staticmethod
    def compute_scores(samples: Samples) -> dict[str, Any] | None:
        if not len(samples):
            return None
        fault_free = samples[samples["kind"] == NO_FAULT_INDEX]
        by_kind = {kind: samples[samples["kind"] == index] for index, kind in enumerate(FAULT_CASES)}
        return {
            "fixes": len(_select_known_values(fault_free, "suspect")),
            "hours": float(_select_known_values(fault_free, "span_s").sum() / 3600),
            "suspect": _compute_mean(fault_free, "suspect"),
            "rejected": _compute_mean(fault_free, "rejected"),
            "spells_of_rejection": int(_select_known_values(fault_free, "rejection_starts").sum()),
            "alarms": int(_select_known_values(fault_free, "alarms").sum()),
            "faults": {kind: _compute_fault_scores(rows) for kind, rows in by_kind.items() if len(rows)},
        }

    @staticmethod
    def build_rows(name: str, scores: Mapping[str, Any]) -> Iterator[Row]:
        yield {"name": name, **scores}
        for kind, fault_scores in scores["faults"].items():
            yield {"name": f"  {kind}", **fault_scores}


def _compute_fault_scores(samples: Samples) -> dict[str, Any]:
    detection_s = _select_known_values(samples, "detection_s")
    finite_detection_s = detection_s[np.isfinite(detection_s)]
    return {
        "faults": len(detection_s),
        "misleading": _compute_mean(samples, "is_misleading"),
        "misleading_after": _compute_mean(samples, "is_misleading_after"),
        "noticed": len(finite_detection_s) / len(detection_s),
        "median_notice_s": float(np.median(finite_detection_s)) if len(finite_detection_s) else None,
        "trusted_again": _compute_mean(samples, "recovered"),
    }


def _has_instruments(epoch: Epoch) -> bool:
    motion = epoch.motion
    if motion is None or (motion.heading_deg, motion.magnetic_heading_deg, motion.track_deg) == (None,) * 3:
        return False
    return motion.ground_speed_mps is not None or (motion.log_speed_mps or 0.0) > MIN_LOG_SPEED_MPS


def _has_velocity(epoch: Epoch) -> bool:
    speed_mps = epoch.speed_mps
    return speed_mps is not None and (epoch.course_deg is not None or speed_mps < MAX_COURSELESS_SPEED_MPS)


def _build_row(kind_index: int, **values: float) -> tuple[float, ...]:
    return kind_index, *(values.get(name, nan) for name in COLUMNS[1:])


def _select_known_values(samples: Samples, column: str) -> Samples:
    known: Samples = samples[column][~np.isnan(samples[column])]
    return known


def _compute_mean(samples: Samples, column: str) -> float | None:
    values = _select_known_values(samples, column)
    return float(values.mean()) if len(values) else None
