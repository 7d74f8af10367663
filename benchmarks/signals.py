"""Scores the signal tests on the real recordings: catches, false alarms and targets."""

import csv
import logging
from collections import Counter
from collections.abc import Iterable, Iterator
from math import inf
from pathlib import Path
from typing import NamedTuple

from benchmarks.support import get_data_directory, print_table
from navwatch.config.errors import InputError
from navwatch.config.settings import Settings
from navwatch.monitor.engine.monitor import Monitor
from navwatch.monitor.records import AlarmEvent, EpochRecord, Trust
from navwatch.monitor.run.factory import build_monitor
from navwatch.monitor.run.pipeline import read_epochs

DETECTORS = ("band_imbalance", "residual_spread", "network_position", "jamming", "rf_power")
SPOOFED_LOGS = ("phone-spoofed-strong.nmea", "phone-spoofed-weak.nmea", "phone-captured.nmea")
NOMINAL_PATTERNS = ("trips/*", "flights/*", "nominal/*", "attacks/phone-genuine.nmea", "ubx/*.ubx*")
CAPTURE_PATTERN = "receivers/*.nmea"
FLAGGED_BY_RECEIVER = "static-false-flag.ubx.gz"
"""Its receiver claims spoofing throughout, so only the detectors' own failures count on it."""
MIN_SPOOFED_FLAGGED, MAX_JAMMING_DELAY_S, MIN_JAMMING_FRACTION = 0.75, 10.0, 0.8
MAX_FLAGGED, MAX_ALARMS_PER_TEN_HOURS = 0.01, 1.0
ATTENUATED_LOG, MAX_ATTENUATED_FLAGGED, MAX_ATTENUATED_JAMMING_ALARMS = "trip-attenuated.nmea.gz", 0.05, 2


class Run(NamedTuple):
    name: str
    epochs: list[EpochRecord]
    alarms: list[AlarmEvent]
    failures: dict[float, list[str]]
    """By `t_s`: the detectors that fail."""

    def select_interval(self, start_s: float, end_s: float) -> Run:
        epochs = [epoch for epoch in self.epochs if start_s <= epoch.t_s <= end_s]
        alarms = [alarm for alarm in self.alarms if start_s <= alarm.t_s <= end_s]
        return Run(f"{self.name} {start_s:.0f}–{end_s:.0f} s", epochs, alarms, self.failures)

    def get_fixes(self) -> list[Trust]:
        return [epoch.trust for epoch in self.epochs if epoch.fix == "gnss"]


def run_monitor(path: Path) -> Run:
    monitor, run = build_monitor(Settings(diagnostics=True)), Run(path.name, [], [], {})
    for epoch in read_epochs(path):
        for record in monitor.process_epoch(epoch):
            if isinstance(record, EpochRecord):
                run.epochs.append(record)
                if failed := list_failed_detectors(monitor, record.trust):
                    run.failures[record.t_s] = failed
            elif isinstance(record, AlarmEvent) and record.event == "alarm_raised":
                run.alarms.append(record)
    return run


def run_logs(directory: Path, *patterns: str) -> Iterator[Run]:
    for path in sorted(path for pattern in patterns for path in directory.glob(pattern)):
        try:
            yield run_monitor(path)
        except InputError:
            print(f"{path.name} has no epochs.")


def list_failed_detectors(monitor: Monitor, trust: Trust) -> list[str]:
    """`trust.test_ratios` covers only fixes, and omits jamming through which the fix is held."""
    failed = [test.name for test in monitor._integrity.signals.tests if test.is_failing]
    return failed + ["network_position"] * ((trust.test_ratios or {}).get("network_position", 0.0) > 1)


def count_failures(runs: Iterable[Run], only_fixes: bool = False) -> Counter[str]:
    """The `total`, those that each detector fails, and under "only NAME" those that no other one fails."""
    counts: Counter[str] = Counter()
    for run in runs:
        for epoch in run.epochs:
            if epoch.fix == "gnss" or not only_fixes:
                failed = run.failures.get(epoch.t_s, [])
                counts.update(["total", *failed, *([f"only {failed[0]}"] if len(failed) == 1 else [])])
    return counts


def print_detectors(spoofed: list[Run], jammed: list[Run], nominal: list[Run]) -> None:
    attack_counts = count_failures(spoofed, only_fixes=True), count_failures(jammed)
    nominal_counts = count_failures(nominal, only_fixes=True)
    heading = [
        "Detector",
        f"Of {attack_counts[0]['total']:,} spoofed fixes",
        f"Of {attack_counts[1]['total']:,} jammed epochs",
        f"Of {nominal_counts['total']:,} nominal fixes",
        "Nominal logs with a failure",
    ]
    rows = []
    for name in DETECTORS:
        catches = (
            f"{counts[name]:,} ({counts[f'only {name}']:,} alone)" if counts[name] else "0"
            for counts in attack_counts
        )
        logs = [run.name for run in nominal if count_failures([run], only_fixes=True)[name]]
        rows.append([f"`{name}`", *catches, f"{nominal_counts[name]:,}", ", ".join(logs) or "none"])
    print_table(heading, rows)


def format_target(name: str, measured: str, target: str, is_met: bool) -> list[str]:
    return [name, measured, target, "met" if is_met else "missed"]


def compute_flagged_fraction(run: Run) -> float:
    fixes = run.get_fixes()
    return sum(trust.verdict != "trusted" for trust in fixes) / max(len(fixes), 1)


def count_alarms(run: Run, name: str) -> int:
    return sum(alarm.alarm == name for alarm in run.alarms)


def score_attacks(spoofed: list[Run], jammed: list[Run]) -> Iterator[list[str]]:
    for run in spoofed:
        fraction = compute_flagged_fraction(run)
        target, is_met = f"at least {MIN_SPOOFED_FLAGGED:.0%}", fraction >= MIN_SPOOFED_FLAGGED
        yield format_target(f"Spoofed fixes flagged: {run.name}", f"{fraction:.1%}", target, is_met)
    for run in jammed:
        times_s = [epoch.t_s for epoch in run.epochs if epoch.trust.jamming]
        delay_s, fraction = min(times_s, default=inf) - run.epochs[0].t_s, len(times_s) / len(run.epochs)
        yield format_target(
            f"Jamming shown: {run.name}",
            f"after {delay_s:.0f} s, for {fraction:.0%}",
            f"within {MAX_JAMMING_DELAY_S:.0f} s, for {MIN_JAMMING_FRACTION:.0%}",
            delay_s <= MAX_JAMMING_DELAY_S and fraction >= MIN_JAMMING_FRACTION,
        )


def score_false_alarms(nominal: list[Run]) -> Iterator[list[str]]:
    """Fixes flagged by any test count, and so do all `fix_doubted` alarms."""
    nominal = [run for run in nominal if run.name != FLAGGED_BY_RECEIVER]
    groups = (
        ([run for run in nominal if run.name != ATTENUATED_LOG], MAX_FLAGGED, 0),
        (
            [run for run in nominal if run.name == ATTENUATED_LOG],
            MAX_ATTENUATED_FLAGGED,
            MAX_ATTENUATED_JAMMING_ALARMS,
        ),
    )
    for runs, max_fraction, max_alarm_count in groups:
        worst = max(runs, key=compute_flagged_fraction)
        name = worst.name if len(runs) == 1 else f"{len(runs)} other logs and intervals"
        fraction, alarm_count = (
            compute_flagged_fraction(worst),
            sum(count_alarms(run, "jamming") for run in runs),
        )
        measured = f"{fraction:.1%}" if len(runs) == 1 else f"at most {fraction:.1%}, on {worst.name}"
        yield format_target(
            f"Fixes flagged: {name}", measured, f"at most {max_fraction:.0%}", fraction <= max_fraction
        )
        yield format_target(
            f"Jamming alarms: {name}",
            str(alarm_count),
            f"at most {max_alarm_count}",
            alarm_count <= max_alarm_count,
        )
    hours = sum(run.epochs[-1].t_s - run.epochs[0].t_s for run in nominal) / 3600
    alarms = [(run, alarm) for run in nominal for alarm in run.alarms if alarm.alarm == "fix_doubted"]
    signal_count = sum(
        any("signals" in trust.reasons for trust in run.select_interval(alarm.t_s, alarm.t_s).get_fixes())
        for run, alarm in alarms
    )
    yield format_target(
        "False `fix_doubted` alarms",
        f"{len(alarms)} in {hours:.0f} h, {signal_count} with the reason `signals`",
        f"at most {MAX_ALARMS_PER_TEN_HOURS:.0f} in 10 h",
        len(alarms) <= MAX_ALARMS_PER_TEN_HOURS * hours / 10,
    )


def run_intervals(directory: Path) -> dict[str, list[Run]]:
    """The labelled intervals, by label. The spoofed logs of `attacks` are among those of "spoofing"."""
    runs: dict[str, Run] = {}
    intervals: dict[str, list[Run]] = {"spoofing": [], "jamming": [], "nominal": [], "uncertain": []}
    with (directory / "interference/labels.tsv").open() as file:
        for label in csv.DictReader(file, delimiter="\t"):
            name = label["file"]
            run = runs[name] = runs.get(name) or run_monitor(directory / "interference" / name)
            intervals[label["label"]].append(
                run.select_interval(float(label["start_s"]), float(label["end_s"]))
            )
    intervals["spoofing"] += run_logs(directory / "attacks", *SPOOFED_LOGS)
    return intervals


def main() -> None:
    logging.disable(logging.WARNING)
    directory = get_data_directory()
    intervals = run_intervals(directory)
    spoofed = intervals["spoofing"]
    nominal = intervals["nominal"] + list(run_logs(directory, *NOMINAL_PATTERNS))
    print_detectors(spoofed, intervals["jamming"], nominal + list(run_logs(directory, CAPTURE_PATTERN)))
    rows = [*score_attacks(spoofed, intervals["jamming"]), *score_false_alarms(nominal)]
    print_table(["Measure", "Measured", "Target", "Result"], rows)


if __name__ == "__main__":
    main()
