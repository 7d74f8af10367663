"""The board's verdicts against the host's on the real logs, with and without each kind of fault.

The board is the emulated Cortex-M4F, driven through the public calls. Each fault has its own run, from
`WARM_UP_S` before it to the end of its recovery, and the agreement is over that run alone.
"""

import argparse
import logging
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing
from pathlib import Path
from random import Random
from typing import NamedTuple

import numpy as np

from benchmarks import integrity
from benchmarks.integrity_trials import RESTART_GAP_S, Log
from benchmarks.support import print_table
from navwatch.config.settings import DEFAULT_LIMIT_M, Settings
from navwatch.firmware_sim.kinds.coast import Action, StepResult
from navwatch.firmware_sim.link import Link
from navwatch.models.earth import compute_distance_m
from navwatch.models.modelfile import unpack_model
from navwatch.monitor.epoch import Epoch
from navwatch.monitor.evaluate.verdicts import (
    FAULT_DURATION_S,
    RECOVERY_WINDOW_S,
    WARM_UP_S,
    format_fault_options,
    is_observable,
)
from navwatch.monitor.injection import inject_incidents, parse_fault, parse_outage
from navwatch.monitor.onboard.coast_reference import CoastReference
from navwatch.monitor.onboard.coast_rows import EpochEncoder
from navwatch.monitor.onboard.verify_log import MIN_VERDICT_AGREEMENT, run_rows
from navwatch.monitor.records import EpochRecord
from navwatch.monitor.run.factory import build_monitor
from navwatch.monitor.run.pipeline import read_epochs
from tests.onboard_support import NativeBoard, create_board, export_model

CASES = (
    *integrity.CASES,
    "altitude=1000",
    "clock=-60",
    "clock_drift=0.1",
    "delay=10",
    "corrupt=0.5",
    "outage",
)
RADIUS_RATIO = 1.25
MIN_FIX_SPAN_S = 60.0
LISTED_MISLEADING_FRACTION = 0.1
SIDES = "board", "host"


class RunScore(NamedTuple):
    log_name: str
    case: str
    options: str
    counts: Counter[str]
    """`epochs` and those that `agree`. For "board" and "host": the fixes `flagged`, and the `misleading`."""


class Scorer:
    def __init__(self, link: Link) -> None:
        self._link, model = link, export_model("coast")
        self._reference = CoastReference(unpack_model(model)[1])
        assert link.load_model(model)

    def score_run(
        self,
        pairs: Sequence[tuple[Epoch, Epoch]],
        start_s: float,
        end_s: float,
        reset_index: int | None = None,
    ) -> tuple[Counter[str], list[str]]:
        """Return the counts and the board's verdicts. `pairs` are true and received epochs.

        Errors are scored from `start_s` to `end_s`.
        """
        encoder, counts, verdicts = EpochEncoder(), Counter(epochs=len(pairs)), []
        rows = [
            encoder.encode_epoch(epoch, Action.RESET if index == reset_index else Action.NONE)
            for index, (_, epoch) in enumerate(pairs)
        ]
        results = run_rows(self._link, self._reference, None, rows)
        for (true_epoch, _), (board, host) in zip(pairs, results, strict=True):
            verdicts.append(board.verdict)
            counts["agree"] += board.verdict == host.verdict
            if true_epoch.fix == "gnss" and start_s <= true_epoch.t_s < end_s:
                counts["fixes"] += 1
                for side, result in zip(SIDES, (board, host), strict=True):
                    counts[f"{side}_flagged"] += result.verdict in ("suspect", "rejected")
                    counts[f"{side}_misleading"] += is_misleading(result, true_epoch)
                counts["board_motion"] += not board.reasons <= integrity.SIGNAL_REASONS
                counts["wider"] += board.radius95_m > RADIUS_RATIO * host.radius95_m
                counts["narrower"] += host.radius95_m > RADIUS_RATIO * board.radius95_m
        return counts, verdicts

    def score_log(self, name: str, epochs: Sequence[Epoch]) -> RunScore:
        """Also compares with `watch`, which has inputs that a board lacks, such as a second receiver."""
        counts, verdicts = self.score_run([(each, each) for each in epochs], 0, np.inf)
        monitor = build_monitor(Settings())
        records = (each for epoch in epochs for each in monitor.process_epoch(epoch))
        watched = [each.trust.verdict for each in records if isinstance(each, EpochRecord)]
        counts["agree_watch"] = sum(map(str.__eq__, watched, verdicts, strict=True))
        return RunScore(name, "", "", counts)

    def score_fault(
        self, name: str, epochs: Sequence[Epoch], case: str, random: Random
    ) -> Iterator[RunScore]:
        """Yield a run's score, then that of the same run with a reset in mid-fault."""
        fix_times_s = [epoch.t_s for epoch in epochs if epoch.fix == "gnss"]
        span_s = fix_times_s[-1] - fix_times_s[0]
        duration_s = round(min(FAULT_DURATION_S, span_s / 3))
        first_s, last_s = fix_times_s[0] + min(WARM_UP_S, span_s / 3), fix_times_s[-1] - duration_s
        starts_s = [t_s for t_s in fix_times_s if first_s <= t_s <= last_s]
        is_unfit = case.startswith("drag") and not name.startswith(integrity.BOAT_LOG_PREFIXES)
        if span_s < MIN_FIX_SPAN_S or not starts_s or is_unfit:
            return
        start_s = random.choice(starts_s)
        end_s, middle_s = start_s + duration_s, start_s + duration_s / 2
        window = [each for each in epochs if start_s - WARM_UP_S <= each.t_s < end_s + RECOVERY_WINDOW_S[1]]
        if not is_observable(case, [each for each in window if start_s <= each.t_s < end_s]):
            return
        if case == "outage":
            options = [f"{start_s:.10g}+{duration_s}"]
            pairs = list(inject_incidents(window, outages=map(parse_outage, options)))
        else:
            options = format_fault_options(case, start_s, duration_s, random.randrange(360))
            pairs = list(inject_incidents(window, faults=map(parse_fault, options)))
        yield RunScore(name, case, " ".join(options), self.score_run(pairs, start_s, end_s)[0])
        if case in integrity.CASES:
            pairs = [pair for pair in pairs if not middle_s <= pair[0].t_s < middle_s + RESTART_GAP_S]
            reset_index = sum(true_epoch.t_s < middle_s for true_epoch, _ in pairs)
            counts, _ = self.score_run(pairs, middle_s, end_s, reset_index)
            yield RunScore(name, f"{case}, with a reset", " ".join(options), counts)


def is_misleading(result: StepResult, true_epoch: Epoch) -> bool:
    if np.isnan(result.radius95_m):
        return True
    error_m = compute_distance_m(result.lat_deg, result.lon_deg, true_epoch.lat_deg, true_epoch.lon_deg)
    return error_m > max(DEFAULT_LIMIT_M, result.radius95_m)


def compute_agreement(score: RunScore) -> float:
    return score.counts["agree"] / score.counts["epochs"]


def print_logs(scores: Iterable[RunScore]) -> None:
    rows = []
    for name, _, _, counts in scores:
        shares = [counts[key] / counts["epochs"] for key in ("agree", "agree_watch")]
        shares += [
            counts[key] / (counts["fixes"] or 1) for key in ("board_flagged", "host_flagged", "board_motion")
        ]
        rows.append([name, f"{counts['epochs']:,}", *(f"{share:.2%}" for share in shares)])
    heading = ["Log", "Epochs", "Agreement", "With `watch`", "Board flags", "Host flags", "Board, by motion"]
    print_table(heading, rows)


def print_faults(scores: Sequence[RunScore]) -> None:
    by_case, rows = defaultdict(list), []
    for score in scores:
        by_case[score.case].append(score)
    for case, runs in sorted(by_case.items()):
        counts = sum((run.counts for run in runs), Counter())
        shares = counts["agree"] / counts["epochs"], min(map(compute_agreement, runs))
        shares += tuple(
            counts[key] / counts["fixes"]
            for key in ("board_misleading", "host_misleading", "wider", "narrower")
        )
        rows.append([case, str(len(runs)), *(f"{share:.2%}" for share in shares)])
    heading = ["Fault", "Runs", "Agreement", "Worst run", "Board misleads", "Host misleads"]
    print_table([*heading, f"Radius over {RADIUS_RATIO} times the host's", "As far under"], rows)
    misses = [score for score in scores if compute_agreement(score) < MIN_VERDICT_AGREEMENT]
    print(
        f"{len(misses)} of {len(scores)} runs agree in under {MIN_VERDICT_AGREEMENT:.0%} of their epochs.\n"
    )
    if misses:
        rows = [[*score[:3], f"{compute_agreement(score):.2%}"] for score in misses]
        print_table(["Log", "Fault", "Options", "Agreement"], rows)
    rows = [
        [*score[:3], *(f"{score.counts[f'{side}_misleading'] / score.counts['fixes']:.0%}" for side in SIDES)]
        for score in scores
        if score.counts["board_misleading"] > LISTED_MISLEADING_FRACTION * score.counts["fixes"]
    ]
    print_table(["Log", "Fault", "Options", "Board misleads", "Host misleads"], rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add_argument = parser.add_argument
    add_argument("data", nargs="?", type=Path, default=Path("../shared/data"), help="the real logs")
    add_argument("--logs", nargs="+", default=[""], metavar="TEXT", help="score the paths that contain one")
    add_argument("--kinds", nargs="*", default=CASES, choices=CASES, metavar="KIND", help=", ".join(CASES))
    add_argument("--seed", type=int, default=0)
    add_argument("--native", action="store_true", help="run the C on this machine, which is faster")
    args = parser.parse_args()
    logging.disable(logging.WARNING)
    attacks = [*sorted(args.data.glob("attacks/*")), *sorted(args.data.glob("interference/*[!v]"))]
    nominal_logs = integrity.list_nominal_logs(args.data)
    log_scores, fault_scores = [], []
    with closing(NativeBoard() if args.native else create_board()) as port:
        scorer = Scorer(Link(port))
        for log in dict.fromkeys([*nominal_logs, *map(Log, attacks)]):
            if any(text in log.path.as_posix() for text in args.logs):
                name, epochs = log.path.name, list(read_epochs(*log))
                for case in args.kinds if log in nominal_logs else ():
                    fault_scores += scorer.score_fault(
                        name, epochs, case, Random(f"{args.seed} {name} {case}")
                    )
                log_scores.append(scorer.score_log(name, epochs))
    print_logs(log_scores)
    if fault_scores:
        print_faults(fault_scores)


if __name__ == "__main__":
    main()
