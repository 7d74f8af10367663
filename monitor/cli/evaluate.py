"""`navwatch evaluate`."""

import argparse
import logging
import os
from pathlib import Path
from typing import get_args

from navwatch.config.errors import InputError
from navwatch.config.settings import DEFAULT_LIMIT_M, Vehicle

from ..evaluate.evaluator import EvaluationOptions
from ..evaluate.runner import EVALUATORS, evaluate_logs
from ..evaluate.tables import print_tables
from ..study.output import print_json
from .options import parse_positive_integer, parse_positive_number

MAX_DEFAULT_JOB_COUNT = 4
MIN_PARALLEL_INPUT_BYTES = 1_000_000
"""For smaller inputs, the start-up time of worker processes exceeds the time that they save."""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("logs", nargs="+", type=Path, metavar="LOG", help="a log or a recording, .gz too")
    parser.add_argument("--json", action="store_true", help="print one JSON object, not tables")
    parser.add_argument("--telemetry", type=Path, metavar="FILE", help="a second log, with heading and speed")
    parser.add_argument("--only", choices=EVALUATORS, help="score this part alone")
    parser.add_argument(
        "--gdop-model", type=Path, metavar="FILE", help="start from this, not the shipped model"
    )
    parser.add_argument("--without-network", action="store_true", help="turn the MPFNN's correction off")
    parser.add_argument("--coast-model", type=Path, metavar="FILE", help="a model from `train coast`")
    parser.add_argument("--vehicle", choices=get_args(Vehicle.__value__), help="what carries the receiver")
    parser.add_argument(
        "--limit",
        dest="limit_m",
        type=parse_positive_number,
        default=DEFAULT_LIMIT_M,
        metavar="METRES",
        help=f"the largest position error that does not mislead (default: {DEFAULT_LIMIT_M:g})",
    )
    parser.add_argument(
        "--unit", metavar="PRESET|FILE", help="score this inertial unit's radius on the log's own outages"
    )
    parser.add_argument(
        "--jobs",
        type=parse_positive_integer,
        metavar="N",
        help=f"worker processes, one log in each (default: one per core, up to {MAX_DEFAULT_JOB_COUNT})",
    )


def run(args: argparse.Namespace) -> int:
    if args.telemetry and len(args.logs) > 1:
        raise InputError(
            f"--telemetry belongs to one log, but {len(args.logs)} were given. "
            "Evaluate each log with its own telemetry."
        )
    input_paths = [*args.logs, *filter(None, [args.telemetry])]
    for path in input_paths:
        if not path.exists():
            raise InputError(f"There is no file {path}. Give a log, or make one with watch --record.")
    options = EvaluationOptions(**{name: getattr(args, name) for name in EvaluationOptions._fields})
    evaluator_names = [
        name
        for name, evaluator in EVALUATORS.items()
        if args.only in (None, name) and evaluator.is_enabled(options)
    ]
    if not evaluator_names:
        raise InputError(f"--only {args.only} needs {EVALUATORS[args.only].requirement}.")

    core_count = os.cpu_count() or 1
    process_count = min(args.jobs or MAX_DEFAULT_JOB_COUNT, core_count)
    is_small_input = sum(path.stat().st_size for path in input_paths) < MIN_PARALLEL_INPUT_BYTES
    if (is_small_input and not args.jobs) or not all(
        path.is_file() for path in input_paths
    ):  # a pipe can be read only once
        process_count = 1
    result = evaluate_logs(args.logs, options, evaluator_names, process_count)

    for log in result["logs"]:
        for evaluator in (EVALUATORS[name] for name in evaluator_names if log[name] is None):
            logging.getLogger(__name__).warning(
                f"{log['log']}: no {evaluator.name} score. That needs {evaluator.requirement}. "
                f"It lasts {log['duration_s']:.0f} s."
            )
    (print_json if args.json else print_tables)(result)
    return 0
