"""Formats the results of runs as a table, as JSON and as JUnit XML."""

from collections.abc import Sequence
from itertools import takewhile
from typing import Any, Final, NamedTuple
from xml.etree import ElementTree

import msgspec

from ..outputs.console import escape_unprintable
from .check_result import CheckResult

JUNIT_SIGNATURE: Final = rb'<\?xml[^>]*>\s*<testsuites name="navwatch"'
_FRACTION_CHECKS: Final = ("min_availability", "min_accuracy_coverage")


class RunResult(NamedTuple):
    checks: list[CheckResult]
    name: str | None = None
    """The suite's test or the swept fault."""
    sweep_value: float | None = None
    duration_s: float = 0.0
    """In wall-clock time."""

    @property
    def passed(self) -> bool:
        return all(check.passed for check in self.checks)


class PlanResult(NamedTuple):
    name: str
    runs: list[RunResult]

    @property
    def passed(self) -> bool:
        return all(run.passed for run in self.runs)


def format_run_title(plan_name: str, run: RunResult) -> str:
    return escape_unprintable(f"{plan_name}: {run.name}" if run.name else plan_name)


def format_check_table(checks: Sequence[CheckResult]) -> str:
    rows = [["Result", "Check", "Limit", "Measured", "Detail"]]
    for check in checks:
        number_format = ".3f" if check.name in _FRACTION_CHECKS else ",.1f"
        numbers = [
            "" if value is None else f"{value:{number_format}}" for value in (check.limit, check.measured)
        ]
        rows.append([format_outcome(check.passed), _format_check_title(check), *numbers, check.detail])
    return format_columns(rows, "<<>><")


def format_columns(rows: Sequence[Sequence[str]], alignments: str) -> str:
    """`alignments` has `<` or `>` for each column."""
    rows = [list(map(escape_unprintable, row)) for row in rows]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join(
        "  ".join(map("{:{}{}}".format, row, alignments, widths, strict=True)).rstrip() for row in rows
    )


def format_outcome(passed: bool) -> str:
    return "pass" if passed else "FAIL"


def format_sweep_summary(plan: PlanResult) -> str:
    """Name the smallest magnitude from which every larger value passes, if there is one."""
    runs = sorted(plan.runs, key=lambda run: -abs(run.sweep_value or 0))
    outcomes = ", ".join(f"{run.sweep_value} {format_outcome(run.passed)}" for run in plan.runs)
    summary = f"Sweep of {escape_unprintable(plan.name)}: {outcomes}."
    if 0 < len(passing := list(takewhile(lambda run: run.passed, runs))) < len(runs):
        largest_failure = runs[len(passing)].sweep_value
        summary += f" It fails at {largest_failure}, and passes from {passing[-1].sweep_value}."
    return summary


def format_overall_result(plans: Sequence[PlanResult]) -> str:
    checks = [check for plan in plans for run in plan.runs for check in run.checks]
    failure_count = sum(not check.passed for check in checks)
    return f"FAILED: {failure_count} of {len(checks)} checks." if failure_count else "PASSED."


def format_json(plans: Sequence[PlanResult]) -> str:
    objects = list(map(_build_plan_object, plans))
    if len(plans) == 1:
        return msgspec.json.encode(objects[0]).decode()
    return msgspec.json.encode({"passed": all(plan.passed for plan in plans), "plans": objects}).decode()


def _build_plan_object(plan: PlanResult) -> dict[str, Any]:
    checks = [
        msgspec.structs.asdict(check)
        | {"detail": escape_unprintable(check.detail)}
        | ({"run": run.name} if run.name else {})
        for run in plan.runs
        for check in run.checks
    ]
    plan_object = {"plan": escape_unprintable(plan.name), "passed": plan.passed, "checks": checks}
    if plan.runs[0].sweep_value is not None:
        plan_object["sweep"] = [{"value": run.sweep_value, "passed": run.passed} for run in plan.runs]
    elif plan.runs[0].name:
        plan_object["suite"] = [{"name": run.name, "passed": run.passed} for run in plan.runs]
    return plan_object


def format_junit(plans: Sequence[PlanResult]) -> bytes:
    """Each run is a `testsuite`, and each check a `testcase`."""
    all_runs = [run for plan in plans for run in plan.runs]
    root = ElementTree.Element("testsuites", _build_junit_attributes("navwatch", all_runs))
    for plan in plans:
        for run in plan.runs:
            title = format_run_title(plan.name, run)
            suite = ElementTree.SubElement(root, "testsuite", _build_junit_attributes(title, [run]))
            for check in run.checks:
                case = ElementTree.SubElement(
                    suite, "testcase", classname=title, name=_format_check_title(check)
                )
                detail = escape_unprintable(check.detail)
                if check.passed:
                    ElementTree.SubElement(case, "system-out").text = detail
                else:
                    ElementTree.SubElement(case, "failure", message=detail).text = detail
    ElementTree.indent(root)
    document: bytes = ElementTree.tostring(root, "utf-8", xml_declaration=True)
    return document + b"\n"


def _build_junit_attributes(name: str, runs: Sequence[RunResult]) -> dict[str, str]:
    """The schema requires `errors`. It is 0, since a run that did not take place is a failure."""
    checks = [check for run in runs for check in run.checks]
    return {
        "name": name,
        "tests": str(len(checks)),
        "failures": str(sum(not check.passed for check in checks)),
        "errors": "0",
        "time": f"{sum(run.duration_s for run in runs):.3f}",
    }


def _format_check_title(check: CheckResult) -> str:
    return f"{check.name}: {check.incident}" if check.incident else check.name
