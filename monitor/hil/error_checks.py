"""Checks the errors of a device's positions and times, and the accuracy that it states."""

from collections.abc import Callable, Iterator, Sequence
from typing import Final, NamedTuple

from navwatch.config.plan import Expectations

from ..injection.changes import format_incident
from .check_result import CheckResult
from .ground_truth import DeviceReport
from .limits import CheckedIncident, LimitKey, get_limit


class _Quantity(NamedTuple):
    key: LimitKey
    unit: str
    noun: str
    get_error: Callable[[DeviceReport], float | None]


_QUANTITIES: Final = (
    _Quantity("max_error_m", "m", "fixes", lambda report: report.error_m if report.reports_fix else None),
    _Quantity("max_time_error_s", "s", "timestamps", lambda report: report.time_error_s),
    _Quantity(
        "max_dead_reckoning_error_m",
        "m",
        "dead-reckoned positions",
        lambda report: report.error_m if report.reports_estimate else None,
    ),
)


def check_errors(
    expectations: Expectations, incidents: Sequence[CheckedIncident], reports: Sequence[DeviceReport]
) -> Iterator[CheckResult]:
    """A fix within `flags_within_s` of an incident's start is not checked."""
    grace_periods_s = [
        (checked.incident.start_s, checked.get_limit("flags_within_s", expectations) or 0.0)
        for checked in incidents
    ]
    reports = [
        report
        for report in reports
        if not report.reports_fix
        or not any(0 <= report.t_s - start_s < duration_s for start_s, duration_s in grace_periods_s)
    ]
    for quantity in _QUANTITIES:
        overriding = [checked for checked in incidents if checked.overrides_limit(quantity.key)]
        if (limit := get_limit(quantity.key, expectations)) is not None:
            others = [report for report in reports if not any(c.is_active_at(report.t_s) for c in overriding)]
            yield _check_max_error(quantity, limit, others, None)
        for checked in overriding:
            if (limit := get_limit(quantity.key, checked.overrides)) is not None:
                yield _check_max_error(quantity, limit, _select_reports(reports, checked), checked)
    # One check for each incident, since the nominal positions would dilute its errors.
    for checked in incidents:
        if (limit := checked.get_limit("min_accuracy_coverage", expectations)) is not None:
            yield _check_coverage(limit, _select_reports(reports, checked), checked)
    if not incidents and (limit := get_limit("min_accuracy_coverage", expectations)) is not None:
        yield _check_coverage(limit, reports, None)


def _select_reports(reports: Sequence[DeviceReport], checked: CheckedIncident) -> list[DeviceReport]:
    return [report for report in reports if checked.is_active_at(report.t_s)]


def _check_max_error(
    quantity: _Quantity, limit: float, reports: Sequence[DeviceReport], checked: CheckedIncident | None
) -> CheckResult:
    key, unit, noun, get_error = quantity
    check = CheckResult(key, False, "", format_incident(checked.incident) if checked else None, limit)
    errors = [(error, report.t_s) for report in reports if (error := get_error(report)) is not None]
    if not errors:
        check.detail = f"The device reported no {noun} that could be compared with the log."
        # A device that flags an incident has no fix during it.
        check.passed = checked is not None and key != "max_dead_reckoning_error_m"
        return check
    max_error, check.t_s = max(errors, key=lambda error: error[0])
    check.passed, check.measured = max_error <= limit, round(max_error, 3)
    check.detail = f"The worst of {len(errors):,} {noun} was {max_error:,.1f} {unit} off, at {check.t_s:g} s."
    if exceedance_times_s := [t_s for error, t_s in errors if error > limit]:
        check.detail += (
            f" That is {max_error - limit:,.1f} {unit} too much. {len(exceedance_times_s):,} were over the "
            f"limit, from {exceedance_times_s[0]:g} s to {exceedance_times_s[-1]:g} s."
        )
    return check


def _check_coverage(
    limit: float, reports: Sequence[DeviceReport], checked: CheckedIncident | None
) -> CheckResult:
    """A position with no stated accuracy counts as outside its radius."""
    label = format_incident(checked.incident) if checked else None
    check = CheckResult("min_accuracy_coverage", True, "The device reported no position.", label, limit)
    positions = [(report, report.error_m) for report in reports if report.error_m is not None]
    if not positions:
        return check
    misses = [
        report for report, error_m in positions if report.radius95_m is None or error_m > report.radius95_m
    ]
    covered_count = len(positions) - len(misses)
    check.measured = round(covered_count / len(positions), 4)
    check.passed, check.t_s = covered_count / len(positions) >= limit, misses[0].t_s if misses else None
    check.detail = f"{covered_count:,} of {len(positions):,} positions were within their stated 95% radius."
    if unstated_count := sum(report.radius95_m is None for report in misses):
        check.detail += f" {unstated_count:,} had no stated accuracy."
    return check
