"""Runs every trial on every log, optionally in a process pool, and aggregates the scores."""

import signal
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import lru_cache
from multiprocessing import active_children, get_context
from multiprocessing.pool import AsyncResult
from multiprocessing.process import BaseProcess
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from navwatch.config.errors import InputError

from ..outputs.console import show_progress_bar
from ..run.pipeline import read_epochs
from .coasting import CoastingEvaluator
from .evaluator import EvaluationOptions, Evaluator
from .gdop import GdopEvaluator
from .inertial import InertialEvaluator
from .samples import Samples
from .verdicts import VerdictsEvaluator

EVALUATORS: dict[str, type[Evaluator]] = {
    GdopEvaluator.name: GdopEvaluator,
    CoastingEvaluator.name: CoastingEvaluator,
    InertialEvaluator.name: InertialEvaluator,
    VerdictsEvaluator.name: VerdictsEvaluator,
}


class _Job(NamedTuple):
    log: Path
    options: EvaluationOptions
    evaluator_name: str
    trial_index: int


class _Result(NamedTuple):
    duration_s: float
    samples: Samples


class _DecodedLog:
    """A log, decoded once for all its trials."""

    def __init__(self, log: Path, options: EvaluationOptions) -> None:
        self.epochs = list(read_epochs(log, options.telemetry))
        self.evaluators: dict[str, Evaluator] = {}


_get_decoded_log = lru_cache(maxsize=1)(_DecodedLog)


def _run_job(job: _Job) -> _Result:
    decoded = _get_decoded_log(job.log, job.options)
    if job.evaluator_name not in decoded.evaluators:
        decoded.evaluators[job.evaluator_name] = EVALUATORS[job.evaluator_name](decoded.epochs, job.options)
    return _Result(decoded.epochs[-1].t_s, decoded.evaluators[job.evaluator_name].run_trial(job.trial_index))


def _reset_worker_signals() -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    signal.signal(signal.SIGTERM, signal.SIG_DFL)


@contextmanager
def _run_jobs(jobs: Sequence[_Job], process_count: int) -> Iterator[Iterator[_Result]]:
    """Yield an iterator over the results, in order. Entry may fork, so enter before starting a thread."""
    if process_count == 1:
        try:
            yield map(_run_job, jobs)
        finally:
            _get_decoded_log.cache_clear()
        return
    context = get_context("fork") if sys.platform == "linux" else get_context()
    existing_children = set(active_children())
    with context.Pool(process_count, _reset_worker_signals) as pool:
        workers = set(active_children()) - existing_children
        pending = [pool.apply_async(_run_job, (job,)) for job in jobs]
        yield (_wait_for_result(result, workers) for result in pending)


def _wait_for_result(result: AsyncResult[_Result], workers: set[BaseProcess]) -> _Result:
    """Poll `result`, because `Pool` blocks forever on the job of a worker that was killed."""
    while not result.ready():
        if not all(worker.is_alive() for worker in workers):
            raise InputError("A worker process was killed, probably because memory ran out. Try --jobs 1.")
        result.wait(1.0)
    return result.get()


def evaluate_logs(
    logs: Sequence[Path], options: EvaluationOptions, evaluator_names: Sequence[str], process_count: int = 1
) -> dict[str, Any]:
    """Return the object that `evaluate --json` prints. An evaluator with nothing to score gives `None`."""
    log_sizes_bytes = {log: max(1, log.stat().st_size) for log in logs}
    jobs = [
        _Job(log, options, evaluator_name, trial_index)
        for log in log_sizes_bytes
        for evaluator_name in evaluator_names
        for trial_index in range(EVALUATORS[evaluator_name].trial_count)
    ]
    completed_bytes, total_bytes = 0, sum(log_sizes_bytes[job.log] for job in jobs)
    samples: dict[Path, dict[str, list[Samples]]] = {
        log: {evaluator_name: [] for evaluator_name in evaluator_names} for log in log_sizes_bytes
    }
    durations_s: dict[Path, float] = {}
    with _run_jobs(jobs, process_count) as results, show_progress_bar("Scoring") as progress:
        for result, job in zip(results, jobs, strict=True):
            samples[job.log][job.evaluator_name].append(result.samples)
            durations_s[job.log] = result.duration_s
            completed_bytes += log_sizes_bytes[job.log]
            progress(completed_bytes / total_bytes)

    def score_logs(*selected_logs: Path) -> dict[str, Any]:
        return {
            evaluator_name: EVALUATORS[evaluator_name].compute_scores(
                np.concatenate(
                    [trial_samples for log in selected_logs for trial_samples in samples[log][evaluator_name]]
                )
            )
            for evaluator_name in evaluator_names
        }

    return {
        "logs": [
            {"log": str(log), "duration_s": durations_s[log]} | score_logs(log) for log in log_sizes_bytes
        ],
        "pooled": score_logs(*log_sizes_bytes),
    }
