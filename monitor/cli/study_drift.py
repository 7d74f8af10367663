"""`navwatch study drift`: the published table of the LSSVM, with PCA and pruning."""

import argparse
from dataclasses import asdict

from navwatch.config.errors import InputError

from ..outputs.console import show_progress_bar
from ..study.drift import run_study
from ..study.drift_plots import build_plot_functions
from ..study.output import Column, prepare_plot_directory, print_json, print_table, write_plots
from ..unit_models import load_budget
from .options import parse_positive_integer, parse_positive_number

_COLUMNS = (
    Column("method", "Method"),
    Column("support_vectors", "Support vectors", "d"),
    Column("rmse_m", "RMSE, m", ",.3f"),
    Column("published_rmse_m", "Paper's RMSE, m", ".3f"),
    Column("mape_percent", "MAPE, %", ".4f"),
    Column("train_s", "Train, s", ".2f"),
    Column("predict_ms", "Predict, ms", ".2f"),
    Column("unseen_rmse_m", "Unseen RMSE, m", ",.3f"),
    Column("unseen_mape_percent", "Unseen MAPE, %", ".4f"),
)
_CAPTION = (
    "Simulated. The paper does not give its paths or how it drew its units, so the first three rows are a "
    "reconstruction, in double precision. navwatch runs in single precision. Direct is propagation in 2 s "
    "steps. Predict is for all the test units. Unseen is six flights left out of training: no learned model "
    "is accurate on them, which is why `screen` propagates a new mission directly."
)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_argument = parser.add_argument
    add_argument(
        "--units",
        type=parse_positive_integer,
        default=200,
        metavar="N",
        help="units on each flight (default: 200)",
    )
    add_argument(
        "--rate",
        type=parse_positive_number,
        default=10.0,
        metavar="HZ",
        help="integration steps per second (default: 10)",
    )
    add_argument(
        "--seed", type=parse_positive_integer, default=0, metavar="N", help="random seed of the units"
    )


def run(args: argparse.Namespace) -> int:
    if not (20 <= args.units <= 500 and 0.1 <= args.rate <= 100):
        raise InputError(
            f"--units {args.units} or --rate {args.rate:g} is out of range. "
            "Give --units 20 to 500 and --rate 0.1 to 100."
        )
    plot_directory = prepare_plot_directory(args)
    with show_progress_bar("Drift study") as report_progress:
        study = run_study(load_budget("gimballed"), args.units, args.rate, args.seed, report_progress)
    write_plots(plot_directory, build_plot_functions(study))
    if args.json:
        print_json(asdict(study))
    else:
        title = f"North error of a gimballed platform after 50 minutes: 6 flights of {args.units} units"
        print_table(title, _COLUMNS, study.rows, _CAPTION)
    return 0
