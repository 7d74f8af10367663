"""`navwatch train drift`: fit the live-radius model of an inertial unit."""

import argparse
from pathlib import Path

from navwatch.config.errors import InputError
from navwatch.config.unit import UNIT_HELP
from navwatch.models import modelfile
from navwatch.models.drift.training import DEFAULT_VECTOR_COUNT, train_drift_model

from ..outputs.console import show_progress_bar
from ..store.files import build_model_signature, check_output_path, write_atomically
from ..unit_models import load_budget, train_and_cache_drift_model
from .options import add_force_option, parse_positive_integer


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--unit", required=True, metavar="PRESET|FILE.toml", help=UNIT_HELP)
    parser.add_argument(
        "-o",
        "--output",
        type=Path,
        metavar="FILE",
        help="write the model here, not to the cache that `watch` reads",
    )
    parser.add_argument(
        "--vectors",
        type=parse_positive_integer,
        metavar="N",
        help=f"support vectors to keep (default {DEFAULT_VECTOR_COUNT})",
    )
    parser.add_argument(
        "--seed", type=parse_positive_integer, metavar="N", help="train on other random paths"
    )
    add_force_option(parser)


def run(args: argparse.Namespace) -> int:
    if args.output is None and (args.vectors or args.seed):
        raise InputError(
            "`watch` always uses the default training. With --vectors or --seed, give -o FILE too."
        )
    budget = load_budget(args.unit)
    if args.output is None:
        model = train_and_cache_drift_model(budget, show_progress=True)
    else:
        check_output_path(args.output, build_model_signature("drift"), args.unit, force=args.force)
        with show_progress_bar(f"Training the drift model of {budget.name}") as report_progress:
            model = train_drift_model(
                budget, args.vectors or DEFAULT_VECTOR_COUNT, args.seed or 0, report_progress
            )
        write_atomically(args.output, modelfile.pack_model("drift", model.to_fields()))
    accuracy = model.accuracy
    print(f"Drift model of {budget.name}: {len(model.lssvm.vectors)} support vectors.")
    print(
        f"Against the physics on unseen paths: median error {accuracy['median_error_percent']:.2f}%, "
        f"95th percentile {accuracy['p95_error_percent']:.2f}%, "
        f"never more than {accuracy['worst_shortfall_percent']:.1f}% too small."
    )
    return 0
