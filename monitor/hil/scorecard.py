"""A suite's results on one page: a row for each test, and a column for each device."""

from collections.abc import Sequence
from typing import Final

from .check_result import PARTICIPATION_CHECK
from .results import PlanResult, RunResult, format_columns, format_outcome

_FAILURE_TEXTS: Final = {
    PARTICIPATION_CHECK: ("", "not tested"),
    "max_error_m": ("{:,.0f} m off", "no fix"),
    "max_time_error_s": ("{:,.1f} s off", "no time"),
    "flags_within_s": ("flags after {:,.0f} s", "not flagged"),
    "keeps_position_for_s": ("position for {:,.0f} s", "no position"),
    "max_dead_reckoning_error_m": ("estimate {:,.0f} m off", "no estimate"),
    "recovers_within_s": ("recovers after {:,.0f} s", "no recovery"),
    "min_accuracy_coverage": ("{:.0%} within radius", ""),
    "min_availability": ("{:.0%} available", ""),
}
"""By check, most severe first: the text with a measured value, and the text without one."""


def format_scorecard(plans: Sequence[PlanResult]) -> str:
    rows = [["Test", *(plan.name for plan in plans)]]
    for runs in zip(*(plan.runs for plan in plans), strict=True):
        rows.append([runs[0].name or "", *map(_format_cell, runs)])
    rows.append(
        ["Passed", *(f"{sum(run.passed for run in plan.runs)} of {len(plan.runs)}" for plan in plans)]
    )
    return format_columns(rows, "<" * len(rows[0]))


def _format_cell(run: RunResult) -> str:
    """Show the most severe failure."""
    failures = [check for check in run.checks if not check.passed]
    if not failures:
        return format_outcome(True)
    failure = min(failures, key=lambda check: list(_FAILURE_TEXTS).index(check.name))
    value_format, text = _FAILURE_TEXTS[failure.name]
    if failure.measured is not None:
        text = value_format.format(failure.measured)
    return f"{format_outcome(False)} {text}"
