"""`navwatch test`."""

import argparse
import os
import sys
import time
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

from navwatch.config.errors import InputError
from navwatch.config.plan import load_plan, load_suite, resolve_suite_path

from ..hil import results
from ..hil.check_result import build_participation_failure
from ..hil.logs import LogCache
from ..hil.planning import SUITE_PROGRAM_SPEED, Run, build_plan_runs, build_suite_runs
from ..hil.results import JUNIT_SIGNATURE, PlanResult, RunResult
from ..hil.runner import execute_run
from ..hil.scorecard import format_scorecard
from ..outputs.console import print_notice, show_progress_bar
from ..store.files import check_output_path, write_atomically
from .options import add_force_option, parse_positive_number

_INTERRUPTED = "The test was interrupted."


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "plans", nargs="+", type=Path, metavar="PLAN.toml", help="the log, faults, device and expectations"
    )
    parser.add_argument(
        "--suite",
        metavar="standard|FILE.toml",
        help="run this suite's tests against each plan's device, and print a scorecard",
    )
    parser.add_argument(
        "--speed",
        type=parse_positive_number,
        metavar="X",
        help=f"overrides each plan's speed, and a suite's speed of {SUITE_PROGRAM_SPEED:g} for a program",
    )
    parser.add_argument("--json", action="store_true", help="print the results as one JSON object")
    parser.add_argument("--junit", type=Path, metavar="FILE", help="also write them as JUnit XML")
    add_force_option(parser)


def run(args: argparse.Namespace) -> int:
    if args.junit:
        check_output_path(args.junit, JUNIT_SIGNATURE, *args.plans, args.suite, force=args.force)
    has_unique_names = len({path.name for path in args.plans}) == len(args.plans)
    plans = [PlanResult(path.name if has_unique_names else str(path), []) for path in args.plans]
    try:
        with TemporaryDirectory(prefix="navwatch-") as directory:
            logs = LogCache(Path(directory))
            # Every plan is validated before any device is opened.
            _execute_plans(args, plans, [_build_runs(args, path, logs) for path in args.plans])
    except KeyboardInterrupt:  # other commands exit 0 on Ctrl-C; here that would report a pass
        print_notice(_INTERRUPTED)
        _record_abort(plans, _INTERRUPTED)
    except InputError as error:
        if args.junit and _is_own_junit_file(args.junit):  # overwrite a stale passing result
            _record_abort(plans, str(error))
            write_atomically(args.junit, results.format_junit(plans))
        raise
    if args.junit:
        write_atomically(args.junit, results.format_junit(plans))
    _print_text(results.format_json(plans) if args.json else "\n".join(_format_summary(args, plans)))
    return 0 if all(plan.passed for plan in plans) else 1


def _build_runs(args: argparse.Namespace, path: Path, logs: LogCache) -> list[Run]:
    plan = load_plan(path)
    if args.suite:
        suite_path = resolve_suite_path(args.suite)
        runs = list(build_suite_runs(load_suite(suite_path), suite_path.parent, plan, path.parent, logs))
    else:
        try:
            runs = build_plan_runs(plan, path.parent, logs)
        except InputError as error:
            raise InputError(f"{path}: {error}") from None
    if args.junit:
        check_output_path(args.junit, JUNIT_SIGNATURE, *(run.log.path for run in runs), force=args.force)
    return [replace(run, speed=args.speed or run.speed) for run in runs]


def _execute_plans(args: argparse.Namespace, plans: list[PlanResult], runs_by_plan: list[list[Run]]) -> None:
    """Each run's result has no checks until that run has finished."""
    for plan, runs in zip(plans, runs_by_plan, strict=True):
        plan.runs.extend(RunResult([], run.name, run.sweep_value) for run in runs)
    run_count = sum(map(len, runs_by_plan))
    for plan, runs in zip(plans, runs_by_plan, strict=True):
        for index, run in enumerate(runs):
            title, start_s = results.format_run_title(plan.name, plan.runs[index]), time.monotonic()
            with show_progress_bar(title) as report_progress:
                checks = execute_run(run, report_progress)
            plan.runs[index] = RunResult(checks, run.name, run.sweep_value, time.monotonic() - start_s)
            if not args.json:
                table = results.format_check_table(checks)
                _print_text(f"{title}, at speed {run.speed:g}\n{table}\n" if run_count > 1 else table)


def _record_abort(plans: Sequence[PlanResult], reason: str) -> None:
    """Fail each run that has no result."""
    for plan in plans:
        if not plan.runs:
            plan.runs.append(RunResult([]))
        for run in plan.runs:
            if not run.checks:
                run.checks.append(build_participation_failure(reason))


def _format_summary(args: argparse.Namespace, plans: Sequence[PlanResult]) -> Iterator[str]:
    if args.suite:
        yield format_scorecard(plans)
    else:
        for plan in plans:
            if plan.runs[0].sweep_value is not None:
                yield results.format_sweep_summary(plan)
        if len(plans) > 1:
            yield results.format_columns([[results.format_outcome(p.passed), p.name] for p in plans], "<<")
    yield results.format_overall_result(plans)


def _print_text(text: str) -> None:
    try:
        print(text, flush=True)
    except BrokenPipeError:  # the exit status must still report the result
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


def _is_own_junit_file(path: Path) -> bool:
    try:
        check_output_path(path, JUNIT_SIGNATURE)
    except InputError:
        return False
    return True
