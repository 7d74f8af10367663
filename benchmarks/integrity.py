"""Scores the integrity monitor on the real logs: injected faults, false alarms and recorded attacks.

Each log is scored with gate scales that are derived from the other logs alone.
"""

import argparse
import logging
import os
import time
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from math import inf
from pathlib import Path
from random import Random
from typing import NamedTuple

os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # The trials fork, which is unsafe with threads.

import numpy as np

from benchmarks.integrity_trials import RESTART_GAP_S, FramedLog, Log, TrialResult, TrialRunner
from benchmarks.support import print_table
from navwatch.config.errors import InputError
from navwatch.config.settings import DEFAULT_LIMIT_M, Settings
from navwatch.monitor.engine.parameters import Parameters
from navwatch.monitor.evaluate.verdicts import FAULT_DURATION_S
from navwatch.monitor.records import AlarmEvent, EpochRecord, Record
from navwatch.monitor.run.factory import build_monitor
from navwatch.monitor.run.pipeline import read_epochs

CASES = (
    "jump=300", "jump=20000", "jump=500000", "slide=4", "slide=14", "freeze", "circle", "jam-spoof-jam",
    "drag=1", "drag=3",
)  # fmt: skip
NOMINAL_DIRECTORIES = ("trips", "flights", "nominal")
OTHER_NOMINAL_LOGS = {
    "attacks/phone-genuine.nmea": None,
    "platforms/car-rtk.csv": None,
    "platforms/jet.iwg1": None,
    "platforms/ship-seapath.log": "platforms/ship-gyro.log",
    "ubx/walk.ubx": None,
    "ubx/static-f9t.ubx.gz": None,
}
"""Each with its telemetry log."""
BOAT_LOG_PREFIXES = ("sail", "boat", "moored", "ship")
DRAG_TRIAL_FACTOR = 3
"""Few logs have a compass and a speed log, so each gets this many times as many three-minute drags."""
RTK_LOG, RTK_CASE, RTK_LIMIT_M, RTK_DURATION_S, RTK_TRIAL_COUNT = "ubx/walk.ubx", "jump=15", 5.0, 10.0, 20
LONG_TRACK_S = 600.0
SIGNAL_REASONS = frozenset(("signals", "receiver"))

SCALE_BY_TEST = {
    "jump": "step_scale",
    "velocity": "velocity_scale",
    "acceleration": "acceleration_scale",
    "altitude": "altitude_scale",
    "instruments": "instrument_scale",
    "reacquisition": "reacquisition_scale",
}
WIDE_SCALE = 20.0
"""The scale at which ratios are collected. Records round a ratio to 0.001, which resolves 0.02 at this."""
RATIO_QUANTILE = 0.9999
"""Of one log's ratios. It is close to the maximum, because a single failure opens a hypothesis."""
LOG_QUANTILE = 0.95
"""Over the logs. It is below the maximum, so that one log with real outliers does not set the gate."""
SCALE_MARGIN = 1.1
MIN_SCALE = 1.0
"""The logs can only widen a gate. Each allows for events that they lack, such as an emergency stop."""

MAX_MISLEADING, MAX_MISLEADING_IN_DRAG, MIN_TRUSTED_AGAIN = 0.02, 0.10, 0.95
MAX_FLAGGED, MAX_FLAGGED_BY_LOG = 0.01, {"trip-attenuated.nmea.gz": 0.05}
MAX_ALARMS_PER_TEN_HOURS = 1.0

type Scales = dict[str, float]


class UnmodifiedScore(NamedTuple):
    counts: Counter[str]
    """`fixes`, those `flagged`, by `motion` and by `signals`, all `alarms`, and the `doubt_alarms`."""
    hours: float
    final_doubt_s: float | None
    """The duration of a doubt that lasts to the last fix."""


class LogScore(NamedTuple):
    unmodified: UnmodifiedScore
    results: list[TrialResult]
    unstarted_count: int
    is_converted: bool


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    add_argument = parser.add_argument
    add_argument("data", nargs="?", type=Path, default=Path("../shared/data"), help="the real logs")
    add_argument("--logs", nargs="+", default=[""], metavar="TEXT", help="score the paths that contain one")
    add_argument("--kinds", nargs="+", default=CASES, choices=CASES, metavar="KIND", help=", ".join(CASES))
    add_argument("--trials", type=int, default=2, help="three-minute faults for each log and kind")
    add_argument("--end-trials", type=int, default=1, help="faults to the end for each log and kind")
    add_argument("--seed", type=int, default=0)
    add_argument("--shipped", action="store_true", help="use the shipped scales, and derive none")
    add_argument("--ratio-quantile", type=float, default=RATIO_QUANTILE, help="of one log's test ratios")
    add_argument("--log-quantile", type=float, default=LOG_QUANTILE, help="of those, over the logs")
    add_argument("--margin", type=float, default=SCALE_MARGIN, help="the factor from that to the scale")
    add_argument("--min-scale", type=float, default=MIN_SCALE)
    add_argument("--misses", type=int, default=20, help="list this many of the worst trials")
    add_argument("--jobs", type=int, default=os.process_cpu_count())
    args = parser.parse_args()
    if not (args.data / "trips").is_dir():
        parser.error(f"The real logs are not in {args.data}. Give their directory as the first argument.")
    return args


def list_nominal_logs(data_path: Path) -> list[Log]:
    """Return the readable logs, and print the name of each other one."""
    paths = [path for name in NOMINAL_DIRECTORIES for path in sorted((data_path / name).iterdir())]
    others = [
        Log(data_path / name, other and data_path / other) for name, other in OTHER_NOMINAL_LOGS.items()
    ]
    logs = []
    for log in [*map(Log, paths), *others]:
        try:
            next(read_epochs(log.path))
            logs.append(log)
        except InputError:
            print(f"Skipped {log.path.name}: navwatch cannot read it.\n")
    return logs


def estimate_text_size(log: Log) -> int:
    """Orders the jobs, so that the longest does not start last. gzip compresses NMEA about tenfold."""
    return log.path.stat().st_size * (10 if log.path.name.endswith(".nmea.gz") else 1)


def monitor_log(log: Log, settings: Settings, scales: Scales) -> Iterator[Record]:
    monitor = build_monitor(settings, parameters=Parameters(**scales))
    for epoch in read_epochs(*log):
        yield from monitor.process_epoch(epoch)


def compute_ratio_quantiles(log: Log, quantile: float) -> dict[str, float]:
    """Return `quantile` of each test's ratios at a scale of 1, measured with gates that rarely fail."""
    ratios = defaultdict(list)
    wide_scales = dict.fromkeys(SCALE_BY_TEST.values(), WIDE_SCALE)
    for record in monitor_log(log, Settings(diagnostics=True), wide_scales):
        if isinstance(record, EpochRecord) and record.trust.verdict == "trusted":
            for test in SCALE_BY_TEST.keys() & record.trust.test_ratios.keys():
                ratios[test].append(WIDE_SCALE * record.trust.test_ratios[test])
    return {test: float(np.quantile(values, quantile)) for test, values in ratios.items()}


def derive_scales(log_quantiles: Sequence[Mapping[str, float]], args: argparse.Namespace) -> Scales:
    return {
        name: max(args.min_scale, round(args.margin * float(np.quantile(values, args.log_quantile)), 2))
        for test, name in SCALE_BY_TEST.items()
        if (values := [quantiles[test] for quantiles in log_quantiles if test in quantiles])
    }


def score_unmodified_log(log: Log, scales: Scales) -> UnmodifiedScore:
    counts, hours, last_fix_s, doubt_since_s, was_in_outage = Counter(), 0.0, None, None, False
    for record in monitor_log(log, Settings(), scales):
        if isinstance(record, AlarmEvent) and record.event == "alarm_raised":
            counts.update(alarms=1, doubt_alarms=int(record.alarm == "fix_doubted"))
        elif isinstance(record, EpochRecord) and record.fix == "gnss":
            reasons, is_flagged = set(record.trust.reasons), record.trust.verdict != "trusted"
            counts.update(fixes=1, flagged=int(is_flagged))
            counts["signals"] += is_flagged and bool(reasons & SIGNAL_REASONS)
            counts["motion"] += is_flagged and not (reasons and reasons <= SIGNAL_REASONS)
            hours += 0.0 if was_in_outage or last_fix_s is None else (record.t_s - last_fix_s) / 3600
            last_fix_s, was_in_outage = record.t_s, False
            doubt_since_s = (record.t_s if doubt_since_s is None else doubt_since_s) if is_flagged else None
        elif getattr(record, "cause", "rejected") != "rejected":  # The start of an outage without fixes.
            was_in_outage = True
    return UnmodifiedScore(counts, hours, None if doubt_since_s is None else last_fix_s - doubt_since_s)


def score_log(log: Log, scales: Scales, args: argparse.Namespace) -> LogScore:
    if not (args.trials or args.end_trials):
        return LogScore(score_unmodified_log(log, scales), [], 0, False)
    framed, trials = FramedLog(log), []
    for case in args.kinds:
        factor = 1
        if case.startswith("drag"):
            factor = DRAG_TRIAL_FACTOR if log.path.name.startswith(BOAT_LOG_PREFIXES) else 0
        for duration_s, count in (
            (FAULT_DURATION_S, factor * args.trials),
            (inf, min(factor, 1) * args.end_trials),
        ):
            random = Random(f"{args.seed} {log.path.name} {case} {duration_s}")
            trials += filter(None, (framed.draw_trial(case, duration_s, random) for _ in range(count)))
    results = TrialRunner(framed, Settings(limit_m=DEFAULT_LIMIT_M), Parameters(**scales)).run_trials(trials)
    unstarted_count = len(trials) - sum(result.restart_s is None for result in results)
    return LogScore(score_unmodified_log(log, scales), results, unstarted_count, framed.is_converted)


def run_rtk_trials(log: Log, scales: Scales, seed: int) -> list[TrialResult]:
    framed, random = FramedLog(log), Random(seed)
    trials = [framed.draw_trial(RTK_CASE, RTK_DURATION_S, random) for _ in range(RTK_TRIAL_COUNT)]
    results = TrialRunner(framed, Settings(limit_m=RTK_LIMIT_M), Parameters(**scales)).run_trials(trials)
    return [result for result in results if result.restart_s is None]


def sum_counts(results: Iterable[TrialResult | UnmodifiedScore]) -> Counter[str]:
    return sum((result.counts for result in results), Counter())


def format_fraction(count: int, total: int, minimum: float = 0.0, maximum: float = 1.0) -> str:
    """Format `count / total`, with its target if it has one, and in bold if it misses that."""
    if not total:
        return ""
    text = f"{count / total:.2%}"
    text = text if minimum <= count / total <= maximum else f"**{text}**"
    return text + (f" (≥ {minimum:.0%})" if minimum else f" (≤ {maximum:.0%})" if maximum < 1 else "")


def format_options(result: TrialResult) -> str:
    """Return the arguments with which `navwatch watch` repeats the trial's fault."""
    options = [str(result.log.path), *(f"--fault {option}" for option in result.fault_options)]
    options += [f"--telemetry {result.log.telemetry}"] if result.log.telemetry else []
    return f"`{' '.join(options)}`"


def get_misleading_limit(case: str) -> float:
    return MAX_MISLEADING_IN_DRAG if case.startswith("drag") else MAX_MISLEADING


def print_scales(
    quantiles: Mapping[Log, Mapping[str, float]],
    scales_by_log: Mapping[Log, Scales],
    args: argparse.Namespace,
) -> None:
    print(
        f"A scale is {args.margin:g} times the {args.log_quantile:g} quantile, over the other logs, of each "
        f"log's {args.ratio_quantile:g} quantile of the test ratio, and at least {args.min_scale:g}.\n"
    )
    pooled, rows = derive_scales(list(quantiles.values()), args), []
    for test, name in SCALE_BY_TEST.items():
        values = [scales[name] for scales in scales_by_log.values() if name in scales]
        by_log = sorted((each[test], log.path.name) for log, each in quantiles.items() if test in each)
        highest = ", ".join(f"{ratio:.2f} ({log_name})" for ratio, log_name in by_log[:-4:-1])
        cells = f"{min(values):.2f} to {max(values):.2f}", f"{pooled[name]:.2f}"
        rows.append([name, str(len(by_log)), *cells, f"{getattr(Parameters(), name):.2f}", highest])
    print_table(["Scale", "Logs", "One left out", "All logs", "Shipped", "Highest ratio quantiles"], rows)


def print_faults(results: Sequence[TrialResult], cases: Sequence[str]) -> None:
    for duration_s, title in ((FAULT_DURATION_S, "for three minutes"), (inf, "to the end of the log")):
        for is_restarted in (False, True):
            rows = []
            for case in cases:
                selected = [
                    result
                    for result in results
                    if result.trial[:2] == (case, duration_s)
                    and (result.restart_s is not None) == is_restarted
                ]
                if selected:
                    rows.append([case, str(len(selected)), *format_fault_cells(case, selected)])
            heading = ["Fault", "Trials", "Misleading", "Worst log", "Misleading after", "Trusted again"]
            column_count = len(heading) if duration_s < inf else 4
            if rows:
                restart = f", from a restart in mid-fault that loses {RESTART_GAP_S:g} s" * is_restarted
                print(f"Faults {title}{restart}:\n")
                print_table(heading[:column_count], [row[:column_count] for row in rows])


def format_fault_cells(case: str, results: Sequence[TrialResult]) -> list[str]:
    counts, by_log = sum_counts(results), defaultdict(Counter)
    for result in results:
        by_log[result.log.path.name] += result.counts
    worst, name = max(
        (each["during_misleading"] / (each["during"] or 1), name) for name, each in by_log.items()
    )
    has_target_after = not case.startswith("drag")
    return [
        format_fraction(counts["during_misleading"], counts["during"], maximum=get_misleading_limit(case)),
        f"{worst:.1%} ({name})" if worst else "",
        format_fraction(
            counts["after_misleading"], counts["after"], maximum=MAX_MISLEADING if has_target_after else 1.0
        ),
        format_fraction(counts["recovery_trusted"], counts["recovery"], minimum=MIN_TRUSTED_AGAIN),
    ]


def print_jumps(results: Sequence[TrialResult], rtk_results: Sequence[TrialResult]) -> None:
    far = [
        result
        for result in results
        if result.trial[:2] == ("jump=20000", FAULT_DURATION_S)
        and result.restart_s is None
        and result.trusted_duration_s >= LONG_TRACK_S
    ]
    rtk_title = f"15 m on {RTK_LOG}, with its own RTK accuracy and a limit of {RTK_LIMIT_M:g} m"
    far_title = f"20 km after {LONG_TRACK_S:g} s of uninterrupted trusted fixes"
    rows, misses = [], []
    for title, selected, verdicts in (
        (f"{rtk_title}: flagged", rtk_results, ("suspect", "rejected")),
        (f"{far_title}: rejected", far, ("rejected",)),
    ):
        counts, hit_count = sum_counts(selected), sum(result.first_verdict in verdicts for result in selected)
        fractions = (
            format_fraction(counts[f"during_{key}"], counts["during"]) for key in ("rejected", "misleading")
        )
        rows.append([title, str(len(selected)), format_fraction(hit_count, len(selected), 1.0), *fractions])
        misses += [result for result in selected if result.first_verdict not in verdicts]
    print_table(["Jump", "Trials", "In its own epoch", "Fixes rejected", "Misleading"], rows)
    if misses:
        rows = [[format_options(result), str(result.first_verdict)] for result in misses]
        print_table(["Missed jump", "First verdict"], rows)


def print_false_alarms(scores: Mapping[Log, UnmodifiedScore]) -> None:
    rows = []
    for log, (counts, hours, final_doubt_s) in scores.items():
        maximum = MAX_FLAGGED_BY_LOG.get(log.path.name, MAX_FLAGGED)
        rows.append([
            log.path.name,
            f"{hours:.2f}",
            format_fraction(counts["motion"], counts["fixes"], maximum=maximum),
            format_fraction(counts["signals"], counts["fixes"]),
            str(counts["doubt_alarms"]),
            "" if final_doubt_s is None else f"**{final_doubt_s:.0f} s**",
        ])  # fmt: skip
    heading = ["Nominal log", "Hours", "Motion and time tests", "Signal tests", "`fix_doubted`"]
    print_table([*heading, "Doubt at the end (none)"], rows)
    counts, hours = sum_counts(scores.values()), sum(score.hours for score in scores.values())
    rate = 10 * counts["doubt_alarms"] / hours
    text = f"{rate:.2f}" if rate <= MAX_ALARMS_PER_TEN_HOURS else f"**{rate:.2f}**"
    print(
        f"{counts['doubt_alarms']} `fix_doubted` alarms in {hours:.1f} hours of fixes: {text} for each ten "
        f"hours (≤ {MAX_ALARMS_PER_TEN_HOURS:g}).\n"
    )


def print_misses(results: Sequence[TrialResult], count: int) -> None:
    """List the trials with the most misleading or unrecovered epochs: one for each log and kind."""

    def count_errors(result: TrialResult) -> tuple[int, int, int]:
        counts = result.counts
        unrecovered_count = counts["recovery"] - counts["recovery_trusted"]
        return counts["during_misleading"], counts["after_misleading"], unrecovered_count

    rows, listed_counts = [], Counter()
    for result in sorted(results, key=lambda result: -sum(count_errors(result))):
        key = result.log, result.trial.case
        listed_counts[key] += 1
        if any(errors := count_errors(result)) and listed_counts[key] == 1:
            totals = (result.counts[phase] for phase in ("during", "after", "recovery"))
            cells = [f"{error_count} of {total}" for error_count, total in zip(errors, totals, strict=True)]
            restart = "" if result.restart_s is None else f"{result.restart_s:.0f} s"
            rows.append([format_options(result), restart, *cells])
    if rows[:count]:
        print_table(["Worst trials", "Restart", "Misleading", "After", "Not trusted again"], rows[:count])


def main() -> None:
    args, start_s = parse_arguments(), time.monotonic()
    logging.disable(logging.WARNING)
    logs = list_nominal_logs(args.data)
    attacks = [*sorted((args.data / "attacks").iterdir()), args.data / "ubx/static-false-flag.ubx.gz"]

    def is_selected(path: Path) -> bool:
        return any(text in path.relative_to(args.data).as_posix() for text in args.logs)

    with ProcessPoolExecutor(args.jobs, initializer=logging.disable, initargs=(logging.WARNING,)) as pool:
        scales_by_log, pooled_scales = defaultdict(dict), {}
        if not args.shipped:
            compute_quantiles = partial(compute_ratio_quantiles, quantile=args.ratio_quantile)
            quantiles = dict(zip(logs, pool.map(compute_quantiles, logs), strict=True))
            pooled_scales = derive_scales(list(quantiles.values()), args)
            for log in logs:
                scales_by_log[log] = derive_scales([quantiles[other] for other in logs if other != log], args)
            print_scales(quantiles, scales_by_log, args)
        selected = [log for log in logs if is_selected(log.path)]
        futures = {
            log: pool.submit(score_log, log, scales_by_log[log], args)
            for log in sorted(selected, key=estimate_text_size, reverse=True)
        }
        rtk_log = Log(args.data / RTK_LOG)
        rtk_future = pool.submit(run_rtk_trials, rtk_log, scales_by_log[rtk_log], args.seed)
        attack_futures = {
            path.name: pool.submit(score_unmodified_log, Log(path), pooled_scales)
            for path in filter(is_selected, attacks)
        }
        scores = {log: futures[log].result() for log in selected}

    results = [result for score in scores.values() for result in score.results]
    print(f"Targets are in brackets, and misses in bold. The limit is {DEFAULT_LIMIT_M:g} m.\n")
    print_faults(results, args.kinds)
    print(
        f"Trials with no trusted fix to start on: {sum(score.unstarted_count for score in scores.values())}. "
        f"Fixes with no true fix of the same time: {sum_counts(results)['unmatched']}. Converted to NMEA for "
        f"the faults: {', '.join(log.path.name for log in scores if scores[log].is_converted) or 'none'}.\n"
    )
    print_jumps(results, rtk_future.result())
    if scores:
        print_false_alarms({log: score.unmodified for log, score in scores.items()})
    rows = []
    for name, future in attack_futures.items():
        counts = future.result().counts
        flagged = format_fraction(counts["flagged"], counts["fixes"])
        rows.append([name, str(counts["fixes"]), flagged, str(counts["alarms"])])
    if rows:
        print_table(["Recorded attack or control", "Fixes", "Flagged", "Alarms"], rows)
    print_misses(results, args.misses)
    print(f"The run took {time.monotonic() - start_s:.0f} s.")


if __name__ == "__main__":
    main()
