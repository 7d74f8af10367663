"""Expands a plan, its sweep or a suite into runs, and rejects a run that cannot test anything."""

from bisect import bisect_left
from collections.abc import Iterator
from dataclasses import dataclass, replace
from math import inf
from pathlib import Path
from typing import Final, get_args

from navwatch.config.errors import InputError
from navwatch.config.plan import SWEEP_PLACEHOLDER, Device, Expectations, Plan, Procedure, Suite

from ..injection import Fault, parse_fault
from ..injection.changes import format_incident, lasts_until_end
from ..links.address import parse_address
from .limits import CheckedIncident, LimitKey, get_limit, parse_incidents
from .logs import LogCache, ScannedLog

SUITE_PROGRAM_SPEED: Final = 100.0
"""At this speed the standard suite's logs take one minute."""
_INCIDENT_KEYS: Final[tuple[LimitKey, ...]] = (
    "flags_within_s",
    "recovers_within_s",
    "keeps_position_for_s",
    "max_dead_reckoning_error_m",
)
"""The checks that need an outage or a fault."""


@dataclass(frozen=True)
class Run:
    """One pass of a log through a device."""

    log: ScannedLog
    incidents: list[CheckedIncident]
    expectations: Expectations
    device: Device
    working_directory: Path
    speed: float
    now: bool
    name: str | None = None
    """The suite's test or the swept fault. `None` for a plan's only run."""
    sweep_value: float | None = None
    start_unix_s: float | None = None
    """Shift the log's dates so that it starts at this time, unless `now` is set."""


def build_plan_runs(plan: Plan, directory: Path, logs: LogCache) -> list[Run]:
    runs = [run := _build_run(plan, directory, plan, directory, logs)]
    if plan.sweep:
        runs = []
        for value in plan.sweep.values:
            text = plan.sweep.fault.replace(SWEEP_PLACEHOLDER, str(value))
            swept = CheckedIncident(parse_fault(text), plan.sweep)
            runs.append(replace(run, incidents=[*run.incidents, swept], name=text, sweep_value=value))
    for run in runs:
        _validate_expectations(run)
        _validate_incidents(run)
    return runs


def build_suite_runs(
    suite: Suite, suite_directory: Path, plan: Plan, plan_directory: Path, logs: LogCache
) -> Iterator[Run]:
    """Each test starts at the time at which the previous one ends, for a device that is not restarted."""
    is_program = plan.device.command and parse_address(plan.device.to or "-").kind != "serial"
    start_unix_s = None
    for test in suite.tests:
        run = _build_run(test, suite_directory, plan, plan_directory, logs)
        start_unix_s = start_unix_s or run.log.start_unix_s
        run = replace(
            run,
            expectations=suite.expect,
            speed=SUITE_PROGRAM_SPEED if is_program else plan.speed,
            name=test.name,
            start_unix_s=run.log.start_unix_s and start_unix_s,
        )
        _validate_incidents(run)
        yield run
        start_unix_s = start_unix_s and start_unix_s + run.log.duration_s + run.log.period_s


def _build_run(
    procedure: Procedure, log_directory: Path, plan: Plan, plan_directory: Path, logs: LogCache
) -> Run:
    if procedure.log is None:
        raise InputError("`log` is missing. Give a log file or sim:SCENARIO, or run --suite standard.")
    incidents = parse_incidents(procedure)
    log = logs.load_log(procedure.log, log_directory)
    incidents += map(CheckedIncident, log.scenario_incidents)
    return Run(log, incidents, plan.expect, plan.device, plan_directory, plan.speed, plan.now)


def _validate_expectations(run: Run) -> None:
    expectations, incidents = run.expectations, [checked.incident for checked in run.incidents]
    keys = {
        key
        for key in get_args(LimitKey.__value__)
        for limits in [expectations, *(checked.overrides for checked in run.incidents)]
        if get_limit(key, limits) is not None
    }
    if not incidents and keys.intersection(_INCIDENT_KEYS):
        raise InputError("The plan has nothing to flag or recover from. Give it `faults` or `outages`.")
    if incidents and not keys and expectations.min_availability is None:
        raise InputError(
            "Nothing would be judged during the outages and faults. Give `[expect]` a limit, such as "
            "`max_error_m`, `flags_within_s` or `recovers_within_s`."
        )
    endless_start_s = min((each.start_s for each in incidents if lasts_until_end(each)), default=inf)
    if keys == {"recovers_within_s"} and all(each.end_s >= endless_start_s for each in incidents):
        raise InputError(
            "The plan expects only a recovery, but its incidents last to the end of the log. "
            "Replace `end` by a duration, or add `max_error_m` or `flags_within_s`."
        )


def _validate_incidents(run: Run) -> None:
    log = run.log
    for incident, _ in run.incidents:
        label = format_incident(incident)
        if bisect_left(log.fix_times_s, incident.start_s) == bisect_left(log.fix_times_s, incident.end_s):
            reason = (
                f"ends at {log.duration_s:g} s" if incident.start_s > log.duration_s else "has no fix then"
            )
            raise InputError(f"The {label} would never happen, since {log.name} {reason}. Move it.")
        if isinstance(incident, Fault) and incident.bands.isdisjoint(log.bands):
            raise InputError(
                f"The {label} would change nothing, since {log.name} has no signal in its `band`. "
                f"Use one of {', '.join(sorted(log.bands))}."
            )
