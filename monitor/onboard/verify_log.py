"""Runs a log on a board and on the host's engine with the same inputs, and compares their verdicts."""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from itertools import batched, tee
from typing import Final

import numpy as np

from navwatch.firmware_sim.kinds import coast
from navwatch.firmware_sim.kinds.base import to_float32
from navwatch.firmware_sim.kinds.coast import StepResult
from navwatch.firmware_sim.link import Link

from ..epoch import Epoch
from .coast_reference import CoastReference
from .coast_rows import EpochEncoder

MIN_VERDICT_AGREEMENT: Final = 0.98
INVALID_INPUT: Final = "invalid"
"""In place of a verdict, for an epoch whose values the board rejected as out of range."""
_BATCH_EPOCH_COUNT: Final = 256


@dataclass
class Difference:
    """Consecutive epochs with the same two verdicts."""

    start_s: float
    end_s: float
    epochs: int
    board: str
    host: str
    board_reasons: list[str]
    host_reasons: list[str]
    """Both lists are of the first epoch."""


@dataclass
class VerdictComparison:
    board_counts: Counter[str] = field(default_factory=lambda: Counter(dict.fromkeys(coast.VERDICTS, 0)))
    host_counts: Counter[str] = field(default_factory=lambda: Counter(dict.fromkeys(coast.VERDICTS, 0)))
    differences: list[Difference] = field(default_factory=list)

    @property
    def epoch_count(self) -> int:
        return self.host_counts.total()

    @property
    def agreement(self) -> float:
        return 1 - sum(difference.epochs for difference in self.differences) / self.epoch_count


def run_rows(
    link: Link, reference: CoastReference, vehicle: str | None, rows: Iterable[bytes]
) -> Iterator[tuple[StepResult | None, StepResult]]:
    """Yield the board's result and the host's for each row. The model of `reference` must be open."""
    start_row = coast.build_start_row(vehicle)
    link.start_run(to_float32(start_row).tobytes())
    run = reference.start_run(start_row)
    for batch in batched(rows, _BATCH_EPOCH_COUNT, strict=False):
        for row, outputs in zip(batch, link.run_steps(batch), strict=True):
            yield coast.decode_outputs(outputs), run.process_row(np.frombuffer(row, "<f4").tolist())


def compare_verdicts(
    link: Link, reference: CoastReference, vehicle: str | None, epochs: Iterable[Epoch]
) -> VerdictComparison:
    comparison, last_verdicts = VerdictComparison(), None
    timed_epochs, encoded_epochs = tee(epochs)
    results = run_rows(link, reference, vehicle, map(EpochEncoder().encode_epoch, encoded_epochs))
    for t_s, (board, host) in zip((epoch.t_s for epoch in timed_epochs), results, strict=True):
        board_verdict, board_reasons = (
            (board.verdict, board.reasons) if board else (INVALID_INPUT, frozenset())
        )
        comparison.board_counts[board_verdict] += 1
        comparison.host_counts[host.verdict] += 1
        verdicts = board_verdict, host.verdict
        if board_verdict != host.verdict:
            if verdicts != last_verdicts:
                reasons = sorted(board_reasons), sorted(host.reasons)
                comparison.differences.append(Difference(t_s, t_s, 0, *verdicts, *reasons))
            comparison.differences[-1].end_s = t_s
            comparison.differences[-1].epochs += 1
        last_verdicts = verdicts
    return comparison
