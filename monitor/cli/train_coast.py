"""`navwatch train coast`: fit the coasting radius to a vehicle's own logs."""

import argparse
from dataclasses import replace
from pathlib import Path
from typing import get_args

from navwatch.config.errors import InputError
from navwatch.config.settings import Vehicle
from navwatch.models import modelfile
from navwatch.models.coasting.training import (
    SIMULATED_COUNT_PER_CLASS,
    compute_coverage,
    extract_examples,
    train_model,
)
from navwatch.models.coasting.trajectories import simulate_trajectories

from ..outputs.console import escape_unprintable, show_progress_bar
from ..run.pipeline import read_epochs
from ..store.files import build_model_signature, check_output_path, write_atomically
from ..train.coast import extract_log_examples
from .options import add_force_option, parse_positive_integer

DEFAULT_OUTPUT = Path("coast-model.msgpack")
_TEST_TRAJECTORIES_PER_KIND = 5


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "logs",
        nargs="*",
        type=Path,
        metavar="LOG",
        help="learn from these as well as from simulated vehicles",
    )
    parser.add_argument(
        "-o",
        "--output",
        type=Path,
        default=DEFAULT_OUTPUT,
        metavar="FILE",
        help="write the model here (default %(default)s)",
    )
    add_force_option(parser)
    parser.add_argument(
        "--vehicle", choices=get_args(Vehicle.__value__), help="as you will give it to `watch`"
    )
    parser.add_argument(
        "--seed", type=parse_positive_integer, default=0, metavar="N", help="simulate other vehicles"
    )


def run(args: argparse.Namespace) -> int:
    check_output_path(args.output, build_model_signature("coast"), *args.logs, force=args.force)
    examples_by_log = []
    with show_progress_bar("Training the coasting radius") as report_progress:
        for path in args.logs:
            examples = extract_log_examples(read_epochs(path), args.vehicle)
            if examples is None:
                raise InputError(
                    f"{path} has too few fixes to learn from. Give a log of some minutes at least."
                )
            examples_by_log.append(examples)
            report_progress(0.3 * len(examples_by_log) / len(args.logs))
        training_trajectories = simulate_trajectories(args.seed, SIMULATED_COUNT_PER_CLASS)
        simulated_training_examples = extract_examples(training_trajectories)
        report_progress(0.6)
        model = train_model(simulated_training_examples, examples_by_log, args.seed)
        report_progress(0.9)
        test_trajectories = simulate_trajectories(args.seed + 1, _TEST_TRAJECTORIES_PER_KIND)
        coverage_fraction = compute_coverage(model, extract_examples(test_trajectories))
    model = replace(model, accuracy={"simulated_inside_percent": 100 * coverage_fraction})
    write_atomically(args.output, modelfile.pack_model("coast", model.to_fields()))
    logs_suffix = (
        f" and {len(examples_by_log)} log{'s' * (len(examples_by_log) > 1)}" if examples_by_log else ""
    )
    print(
        f"Trained on {len(training_trajectories)} simulated vehicles{logs_suffix}: "
        f"{len(model.vectors)} support vectors."
    )
    print(
        f"Before any scaling, it holds {coverage_fraction:.1%} of the errors "
        f"of {len(test_trajectories)} other simulated vehicles."
    )
    print(
        f"Use --coast-model {escape_unprintable(str(args.output))}. "
        "`navwatch evaluate` scores it on other logs."
    )
    return 0
