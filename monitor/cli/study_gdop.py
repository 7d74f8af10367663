"""`navwatch study gdop`: the published experiment on the MPFNN."""

import argparse

from navwatch.config.errors import InputError

from ..outputs.console import show_progress_bar
from ..study.gdop import run_study
from ..study.gdop_plots import build_plot_functions
from ..study.output import Column, prepare_plot_directory, print_json, print_table, write_plots
from .options import parse_positive_integer

MAX_SITE_COUNT = 500

_COLUMNS = (
    Column("method", "Method"),
    Column("neurons", "Neurons", "d"),
    Column("train_max_abs", "Train max", ".2g"),
    Column("test_rms", "Test rms", ".2g"),
    Column("test_max_abs", "Test max", ".2g"),
    Column("worst_test_max_abs", "Worst site's", ".2g"),
    Column("iterations", "Iterations", "d"),
    Column("train_ms", "Train, ms", ".1f"),
    Column("predict_us", "Predict, µs", ".1f"),
)
_CAPTION = (
    "Simulated: the GPS 24-slot baseline above 5°, 12 h to train and 12 h to test. Figures are of the median "
    "site unless named as the worst. The paper reports ±0.01 for its MPFNN and ±0.04 for its BPNN. "
    "mpfnn_literal and bpnn take the azimuths and elevations. navwatch is our network alone, with no "
    "inversion in it, and bpnn_tuned has the same inputs; both are first trained on other skies, which is "
    "not timed. Predict is for one sky, inputs included. `watch` starts from exact DOPs, so it has no "
    "residual in this experiment."
)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--sites",
        type=parse_positive_integer,
        default=24,
        metavar="N",
        help="spread over the globe (default: 24)",
    )


def run(args: argparse.Namespace) -> int:
    if args.sites > MAX_SITE_COUNT:
        raise InputError(f"{args.sites} sites would take too long. Give --sites at most {MAX_SITE_COUNT}.")
    plot_directory = prepare_plot_directory(args)
    with show_progress_bar("Running the GDOP study") as report_progress:
        study = run_study(args.sites, report_progress)
    rows = [outcome.to_row() for outcome in study.results]
    if args.json:
        print_json({"rows": rows, "sites_deg": study.sites_deg})
    else:
        print_table(f"GDOP residuals at {args.sites} site{'s' * (args.sites > 1)}", _COLUMNS, rows, _CAPTION)
    write_plots(plot_directory, build_plot_functions(study))
    return 0
