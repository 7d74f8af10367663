"""The base class of the evaluators that `navwatch evaluate` runs. `runner.EVALUATORS` lists them."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, ClassVar, NamedTuple

from navwatch.config.settings import DEFAULT_LIMIT_M, Vehicle

from ..epoch import Epoch
from ..study.output import Column, Row
from .samples import Samples


class EvaluationOptions(NamedTuple):
    """The command's options. The field names match the argument names."""

    telemetry: Path | None = None
    gdop_model: Path | None = None
    without_network: bool = False
    coast_model: Path | None = None
    vehicle: Vehicle | None = None
    unit: str | None = None
    limit_m: float = DEFAULT_LIMIT_M


class Evaluator(ABC):
    """Runs one component's trials on one log.

    Trials may run in separate processes and must be independent.
    """

    name: ClassVar[str]
    """The value for `--only`, and the key in the JSON output."""
    title: ClassVar[str]
    caption: ClassVar[str]
    columns: ClassVar[Sequence[Column]]
    requirement: ClassVar[str]
    """Completes the warning for a log with nothing to score: "That needs …"."""
    trial_count: ClassVar[int] = 1

    def __init__(self, epochs: Sequence[Epoch], options: EvaluationOptions) -> None:
        self.epochs, self.options = epochs, options

    @staticmethod
    def is_enabled(options: EvaluationOptions) -> bool:
        """Whether the evaluator runs with `options`. May raise `InputError` before any trial starts."""
        return True

    @abstractmethod
    def run_trial(self, trial_index: int) -> Samples:
        """Return the samples of one trial. `trial_index` is in `range(trial_count)`."""

    @staticmethod
    @abstractmethod
    def compute_scores(samples: Samples) -> dict[str, Any] | None:
        """Return the JSON scores for the samples of one log or of all logs, or `None` if there are none."""

    @staticmethod
    def build_rows(name: str, scores: Mapping[str, Any]) -> Iterator[Row]:
        """Yield the table rows for one log, for the pooled logs, or for one `by_age` entry."""
        yield {"name": name, **scores, **scores.get("simple_rules", {})}
