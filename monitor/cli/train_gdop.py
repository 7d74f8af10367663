"""`navwatch train gdop`: fit the GDOP forecast's starting weights."""

import argparse
from pathlib import Path

from navwatch.config.errors import InputError
from navwatch.models.gdop.forecaster import GdopForecaster
from navwatch.models.gdop.offline.training import (
    SIMULATED_RECEIVER_COUNT,
    compute_example_error,
    simulate_examples,
    train_gdop_model,
)

from ..outputs.console import escape_unprintable, show_progress_bar
from ..run.pipeline import read_epochs
from ..store.files import build_model_signature, check_output_path
from ..store.gdop import save_forecaster
from ..train.gdop import extract_gdop_examples
from .options import add_force_option, parse_positive_integer

DEFAULT_OUTPUT = Path("gdop-model.msgpack")
MIN_RECEIVER_COUNT, MAX_RECEIVER_COUNT = 10, 500
_TEST_RECEIVER_COUNT = 20


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "logs",
        nargs="*",
        type=Path,
        metavar="LOG",
        help="learn from these as well as from simulated receivers",
    )
    parser.add_argument(
        "-o", "--output", type=Path, metavar="FILE", help=f"write the model here (default {DEFAULT_OUTPUT})"
    )
    parser.add_argument(
        "--receivers",
        type=parse_positive_integer,
        default=SIMULATED_RECEIVER_COUNT,
        metavar="N",
        help="how many to simulate (default: %(default)s)",
    )
    parser.add_argument(
        "--seed", type=parse_positive_integer, default=0, metavar="N", help="random seed of the receivers"
    )
    add_force_option(parser)


def run(args: argparse.Namespace) -> int:
    if not MIN_RECEIVER_COUNT <= args.receivers <= MAX_RECEIVER_COUNT:
        raise InputError(
            f"--receivers {args.receivers} is out of range. "
            f"Give --receivers from {MIN_RECEIVER_COUNT} to {MAX_RECEIVER_COUNT}."
        )
    output_path = args.output or DEFAULT_OUTPUT
    if args.output is None and output_path.exists() and not args.force:
        raise InputError(f"{output_path} exists already. Name the file to write with -o.")
    check_output_path(output_path, build_model_signature("gdop"), *args.logs, force=args.force)
    examples_by_log = []
    with show_progress_bar("Training the GDOP forecast") as report_progress:
        for path in args.logs:
            examples_by_log.append(extract_gdop_examples(read_epochs(path)))
            if not examples_by_log[-1]:
                raise InputError(
                    f"{path} has too few fixes that name their satellites. Give a log with GSA and GSV."
                )
            report_progress(0.4 * len(examples_by_log) / len(args.logs))
        simulated_training_examples = simulate_examples(args.seed, args.receivers)
        report_progress(0.6)
        model = train_gdop_model(simulated_training_examples, examples_by_log, args.seed)
        report_progress(0.9)
        mean_relative_error = compute_example_error(
            model, simulate_examples(args.seed + 1, _TEST_RECEIVER_COUNT)
        )
    save_forecaster(
        GdopForecaster(model), output_path, {"simulated_error_percent": 100 * mean_relative_error}
    )
    logs_suffix = (
        f" and {len(examples_by_log)} log{'s' * (len(examples_by_log) > 1)}" if examples_by_log else ""
    )
    print(f"Trained on {args.receivers} simulated receivers{logs_suffix}.")
    print(
        f"Mean GDOP error in the outages of {_TEST_RECEIVER_COUNT} other simulated receivers: "
        f"{mean_relative_error:.1%}."
    )
    print(
        f"Use it with --gdop-model {escape_unprintable(str(output_path))}; "
        "`navwatch evaluate` scores it on your logs."
    )
    return 0
