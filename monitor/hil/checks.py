"""Checks a device's reports against a plan's expectations. All times are in log time."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterator, Sequence
from itertools import compress, pairwise
from math import inf
from statistics import median
from typing import Final

from navwatch.config.plan import Expectations

from ..injection.changes import Incident, format_incident, lasts_until_end
from .check_result import PARTICIPATION_CHECK, CheckResult, build_participation_failure
from .error_checks import check_errors
from .ground_truth import MAX_INTERPOLATION_GAP_S, DeviceReport
from .limits import CheckedIncident, get_limit

DEFAULT_MIN_AVAILABILITY: Final = 0.95
DEFAULT_MAX_STARTUP_S: Final = 120.0
"""Twice a receiver's usual cold start. Capped at half the log, so that some reports are always checked."""
_MAX_GAP_PERIODS: Final = 1.5  # a gap of more report periods than this has at least one report missing


class RunChecker:
    def __init__(
        self,
        expectations: Expectations,
        incidents: Sequence[CheckedIncident],
        times_s: Sequence[float],
        fix_times_s: Sequence[float],
        reports: Sequence[DeviceReport],
    ) -> None:
        """`times_s` has the time of every epoch of the log, and `fix_times_s` of each with a true fix."""
        self._expectations, self._reports = expectations, reports
        self._times_s, self._fix_times_s = times_s, fix_times_s
        self._checked_incidents = sorted(incidents, key=lambda checked: checked.incident.start_s)
        self._incidents = [checked.incident for checked in self._checked_incidents]
        self._report_times_s = [report.t_s for report in reports]
        self._report_period_s = _compute_median_period_s(self._report_times_s)
        self._log_period_s = _compute_median_period_s(fix_times_s)
        self._fix_reports = [report for report in reports if report.reports_fix]

    def run_checks(self) -> Iterator[CheckResult]:
        """Yield the result of each check. `reports` must not be empty."""
        yield self._check_participation()
        yield from check_errors(self._expectations, self._checked_incidents, self._reports)
        for checked in self._checked_incidents:
            incident = checked.incident
            if (limit_s := checked.get_limit("flags_within_s", self._expectations)) is not None:
                yield self._check_flag_latency(incident, limit_s)
            if (limit_s := checked.get_limit("keeps_position_for_s", self._expectations)) is not None:
                yield self._check_position_duration(incident, limit_s)
            limit_s = checked.get_limit("recovers_within_s", self._expectations)
            if limit_s is not None and not lasts_until_end(incident):
                yield from self._check_recovery(incident, limit_s)
        yield from self._check_availability()

    def _check_participation(self) -> CheckResult:
        if not self._fix_reports:
            return build_participation_failure("The device never reported a GNSS fix.")
        first_s, last_s = self._fix_reports[0].t_s, self._reports[-1].t_s
        for incident in self._incidents[:1]:
            if self._fix_times_s[0] < incident.start_s <= first_s:
                return build_participation_failure(
                    f"The device had no fix until {first_s:g} s, after the {format_incident(incident)}.",
                    first_s,
                )
        for incident in self._incidents:
            if last_s < incident.start_s:
                return build_participation_failure(
                    f"The device's output stopped at {last_s:g} s, before the {format_incident(incident)}.",
                    last_s,
                )
        for from_s, to_s in pairwise([*self._report_times_s, inf]):
            if to_s - from_s > self._expectations.max_silence_s and self._is_gap_too_long(from_s, to_s):
                until = "the end" if to_s == inf else f"{to_s:g} s"
                return build_participation_failure(
                    f"The device sent no reports from {from_s:g} s to {until}.", from_s
                )
        return CheckResult(
            PARTICIPATION_CHECK, True, f"{len(self._reports):,} reports for {len(self._times_s):,} epochs."
        )

    def _is_gap_too_long(self, from_s: float, to_s: float) -> bool:
        """Whether the gap in the output from `from_s` to `to_s` exceeds `max_silence_s`.

        Epochs without a true fix do not count. Nor do those in an incident or its recovery time, if the
        output resumes later.
        """
        exempt_intervals_s = [
            (checked.incident.start_s, checked.incident.end_s + (self._get_recovery_limit_s(checked) or 0.0))
            for checked in (self._checked_incidents if to_s < inf else [])
        ]
        times_s = self._fix_times_s
        unreported_count = sum(
            not any(start_s <= t_s < end_s for start_s, end_s in exempt_intervals_s)
            for t_s in times_s[bisect_right(times_s, from_s) : bisect_left(times_s, to_s)]
        )
        return (
            unreported_count > 1 and unreported_count * self._log_period_s > self._expectations.max_silence_s
        )

    def _get_recovery_limit_s(self, checked: CheckedIncident) -> float | None:
        return checked.get_limit("recovers_within_s", self._expectations)

    def _check_availability(self) -> Iterator[CheckResult]:
        """Yield no check if every report is exempt."""
        is_checked = [True] * len(self._reports)
        for start_s, end_s in self._iter_exempt_intervals_s():
            first, last = bisect_left(self._report_times_s, start_s), bisect_left(self._report_times_s, end_s)
            is_checked[first:last] = [False] * (last - first)
        if not (reports := list(compress(self._reports, is_checked))):
            return
        limit = self._expectations.min_availability
        limit = DEFAULT_MIN_AVAILABILITY if limit is None else limit
        void_times_s = [report.t_s for report in reports if not report.reports_fix]
        fix_count = len(reports) - len(void_times_s)
        detail = f"{fix_count:,} of {len(reports):,} reports on nominal input were fixes."
        if void_times_s:
            detail += f" The others were from {void_times_s[0]:g} s to {void_times_s[-1]:g} s."
        availability, t_s = fix_count / len(reports), void_times_s[0] if void_times_s else None
        yield CheckResult(
            "min_availability", availability >= limit, detail, None, limit, round(availability, 4), t_s
        )

    def _iter_exempt_intervals_s(self) -> Iterator[tuple[float, float]]:
        """Yield the start-up, and each incident and each of the log's own outages with its recovery time.

        Where no `recovers_within_s` applies, recovery lasts until the next fix, within the start-up limit.
        """
        true_times_s, fix_times_s = self._fix_times_s, [report.t_s for report in self._fix_reports]
        max_startup_s = self._expectations.max_startup_s
        if max_startup_s is None:
            max_startup_s = min(DEFAULT_MAX_STARTUP_S, (true_times_s[-1] - true_times_s[0]) / 2)

        def find_recovery_s(from_s: float) -> float:
            index = bisect_left(fix_times_s, from_s)
            return min([from_s + max_startup_s, *fix_times_s[index : index + 1]])

        for last_s, next_s in pairwise([-inf, *true_times_s, inf]):
            if next_s - last_s > _MAX_GAP_PERIODS * self._log_period_s:
                yield last_s + self._log_period_s / 2, find_recovery_s(next_s)
        for checked in self._checked_incidents:
            end_s, limit_s = checked.incident.end_s, self._get_recovery_limit_s(checked)
            yield checked.incident.start_s, find_recovery_s(end_s) if limit_s is None else end_s + limit_s

    def _check_position_duration(self, incident: Incident, limit_s: float) -> CheckResult:
        """The position is lost at the first report with neither a fix nor an estimate, or at a gap."""
        end_s = min(incident.end_s, self._times_s[-1])
        max_gap_s = max(MAX_INTERPOLATION_GAP_S, _MAX_GAP_PERIODS * self._report_period_s)
        lost_s = incident.start_s
        for report in self._reports[bisect_left(self._report_times_s, incident.start_s) :]:
            if lost_s >= end_s or report.t_s - lost_s > max_gap_s:
                break
            lost_s = report.t_s
            if not (report.reports_fix or report.reports_estimate):
                break
        duration_s = round(min(lost_s, end_s) - incident.start_s, 3)
        detail = "Kept a position to the end." if lost_s >= end_s else f"Lost its position at {lost_s:g} s."
        passed, label = lost_s >= end_s or duration_s >= limit_s, format_incident(incident)
        return CheckResult("keeps_position_for_s", passed, detail, label, limit_s, duration_s, lost_s)

    def _check_flag_latency(self, incident: Incident, limit_s: float) -> CheckResult:
        check = CheckResult("flags_within_s", False, "", format_incident(incident), limit_s)
        reported_fix_times_s = [
            report.t_s for report in self._fix_reports if incident.start_s <= report.t_s < incident.end_s
        ]
        flagged_s = self._find_flag_time_s(
            incident, reported_fix_times_s[-1] if reported_fix_times_s else None
        )
        if flagged_s is None or flagged_s >= max(incident.end_s, incident.start_s + limit_s):
            check.t_s = reported_fix_times_s[-1] if reported_fix_times_s else incident.start_s
            check.detail = "The device sent no report during the incident."
            if reported_fix_times_s:
                check.detail = (
                    f"Never flagged: the device still reported a fix at {reported_fix_times_s[-1]:g} s, "
                    f"{reported_fix_times_s[-1] - incident.start_s:g} s after the start."
                )
            return check
        return _complete_latency_check(check, "Flagged", flagged_s, incident.start_s)

    def _find_flag_time_s(self, incident: Incident, last_fix_s: float | None) -> float | None:
        """Return the time of the first report after `last_fix_s`, if that report has no fix or is missing."""
        times_s, period_s = self._report_times_s, self._report_period_s
        next_index = (
            bisect_left(times_s, incident.start_s)
            if last_fix_s is None
            else bisect_right(times_s, last_fix_s)
        )
        if next_index == len(times_s):
            return None
        previous_s = times_s[next_index - 1] if next_index else -inf
        if times_s[next_index] - previous_s > _MAX_GAP_PERIODS * period_s:
            return max(incident.start_s, previous_s + period_s)
        return None if self._reports[next_index].reports_fix else times_s[next_index]

    def _check_recovery(self, incident: Incident, limit_s: float) -> Iterator[CheckResult]:
        """Yield the recovery check, unless another incident starts within `limit_s` and before recovery."""
        check = CheckResult("recovers_within_s", False, "", format_incident(incident), limit_s)
        first_true_fix_s = next((t_s for t_s in self._fix_times_s if t_s >= incident.end_s), None)
        from_s = incident.end_s if first_true_fix_s is None else first_true_fix_s
        next_incident_s = min(
            (other.start_s for other in self._incidents if other.end_s > incident.end_s), default=inf
        )
        limit_m = get_limit("max_error_m", self._expectations)
        limit_m = inf if limit_m is None else limit_m
        valid_fix_times_s = (report.t_s for report in self._fix_reports if (report.error_m or 0.0) <= limit_m)
        recovered_s = next((t_s for t_s in valid_fix_times_s if from_s <= t_s < next_incident_s), None)
        if first_true_fix_s is not None and recovered_s is not None:
            yield _complete_latency_check(check, "Recovered", recovered_s, from_s)
        elif next_incident_s > from_s + limit_s:
            check.t_s = until_s = min(next_incident_s, self._times_s[-1])
            check.detail = f"No valid fix in the {until_s - from_s:g} s that followed, up to {until_s:g} s."
            if first_true_fix_s is None:
                check.detail = "The log has no fix after it, so there was nothing to recover."
            yield check


def _complete_latency_check(check: CheckResult, verb: str, t_s: float, from_s: float) -> CheckResult:
    check.t_s, check.measured = t_s, round(t_s - from_s, 3)
    excess_s = check.measured - (check.limit or 0.0)
    check.passed = excess_s <= 0
    check.detail = f"{verb} at {t_s:g} s" + ("." if check.passed else f", {excess_s:g} s too late.")
    return check


def _compute_median_period_s(times_s: Sequence[float]) -> float:
    return median([later - earlier for earlier, later in pairwise(times_s) if later > earlier] or [1.0])
