"""`navwatch screen`: rank calibrated inertial units by their predicted error on a mission."""

import argparse
import sys
from pathlib import Path

import msgspec

from navwatch.config.errors import InputError
from navwatch.config.unit import PRESETS
from navwatch.models import modelfile
from navwatch.models.drift.missions import STANDARD_MISSION
from navwatch.models.drift.ranking import predict_peak_errors
from navwatch.models.drift.screening import ScreenModel
from navwatch.models.inertial.budget import Mount

from ..outputs.console import escape_unprintable, print_notice
from ..screen.mission import MISSION_HELP, format_mission_name, load_mission
from ..screen.results import (
    RESULT_SIGNATURE,
    ScreeningResult,
    format_csv,
    format_summary,
    format_table,
    rank_units,
)
from ..screen.units_csv import MAX_UNITS, generate_example_csv, read_units
from ..store.files import check_output_path, load_model, write_atomically
from ..unit_models import load_budget, load_or_train_screen_model
from .options import add_force_option, parse_positive_integer, parse_positive_number

DEFAULT_INS_PRESET = "navigation"
NAUTICAL_MILE_M = 1852.0
EXAMPLE_UNIT_COUNT = 20


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_argument = parser.add_argument
    add_argument("units", nargs="?", type=Path, metavar="UNITS.csv", help="one row for each calibrated unit")
    add_argument("--mission", default=STANDARD_MISSION, metavar="SCENARIO|LOG", help=MISSION_HELP)
    add_argument(
        "--limit",
        type=parse_positive_number,
        default=NAUTICAL_MILE_M,
        metavar="METRES",
        help="the largest error that passes (default: 1852, a nautical mile)",
    )
    add_model_option = parser.add_mutually_exclusive_group().add_argument
    add_model_option(
        "--unit",
        default=DEFAULT_INS_PRESET,
        metavar="PRESET|FILE.toml",
        help=f"the units' type, which gives their mount (default: {DEFAULT_INS_PRESET}, which is strapdown)",
    )
    add_model_option(
        "--model", type=Path, metavar="FILE", help="a model from `train screen`, which gives the mount too"
    )
    add_argument("--top", type=parse_positive_integer, metavar="N", help="list only the best N")
    add_format_option = parser.add_mutually_exclusive_group().add_argument
    add_format_option("--json", action="store_true", help="write one JSON object, not a table")
    add_format_option("--csv", action="store_true", help="write CSV, not a table (the default with -o)")
    add_argument("-o", "--output", type=Path, metavar="FILE", help="write here, not to standard output")
    add_force_option(parser)
    add_argument(
        "--example",
        action="store_true",
        help="write an example CSV of units drawn from --unit, to UNITS.csv if that is given and new",
    )
    add_argument(
        "--count",
        type=parse_positive_integer,
        default=EXAMPLE_UNIT_COUNT,
        metavar="N",
        help=f"units in the example (default: {EXAMPLE_UNIT_COUNT})",
    )


def run(args: argparse.Namespace) -> int:
    if args.example:
        return _write_example(args)
    if args.units is None:
        raise InputError("Give a CSV of calibrated units. `navwatch screen --example units.csv` writes one.")
    if args.output:
        check_output_path(
            args.output, RESULT_SIGNATURE, args.units, args.mission, args.unit, args.model, force=args.force
        )
    mount, model = _load_mount_and_model(args)
    units, trajectory = read_units(args.units), load_mission(args.mission)
    for message in units.warnings:
        print_notice(message)
    predictions = predict_peak_errors(units.errors, mount, trajectory, model)
    rows = rank_units(units.names, predictions, args.limit)
    result = ScreeningResult(
        mission=escape_unprintable(args.mission),
        duration_s=round(float(trajectory.t_s[-1] - trajectory.t_s[0]), 1),
        mount=mount,
        limit_m=args.limit,
        screened=len(rows),
        passed=sum(row.passed for row in rows),
        answered_by_lssvm=int(predictions.by_lssvm.sum()),
        units=rows[: args.top],
    )
    if args.json:
        _write_output(args.output, msgspec.json.encode(result).decode() + "\n")
    elif args.csv or args.output:
        _write_output(args.output, format_csv(result))
        print_notice(format_summary(result))
    else:
        _write_output(None, format_table(result))
    return 0


def _load_mount_and_model(args: argparse.Namespace) -> tuple[Mount, ScreenModel | None]:
    """Return the mount, and a model only if it was trained for `args.mission`."""
    if args.model is None:
        mount = load_budget(args.unit, quiet=True).mount
        # The standard mission's sensitivities depend only on the mount, so a preset's model fits any INS.
        preset = (
            args.unit if args.unit in PRESETS else {"strapdown": "navigation", "platform": "gimballed"}[mount]
        )
        return mount, load_or_train_screen_model(preset) if args.mission == STANDARD_MISSION else None
    model = load_model(
        args.model, lambda data: ScreenModel.from_fields(modelfile.unpack_model(data, "screen")[1])
    )
    if model.budget is None:
        raise InputError(f"{args.model} was not trained on a mission. Make one with `navwatch train screen`.")
    if model.mission != format_mission_name(args.mission):
        raise InputError(f"{args.model} was trained for the mission {model.mission}. Give that as --mission.")
    return model.budget.mount, model


def _write_example(args: argparse.Namespace) -> int:
    output = args.output or args.units
    if args.count > MAX_UNITS:
        raise InputError(
            f"--count {args.count}: a CSV holds at most {MAX_UNITS:,} units. Give a smaller --count."
        )
    if output:
        check_output_path(output, None, args.unit, force=args.force)
    _write_output(output, "".join(generate_example_csv(load_budget(args.unit), args.count)))
    return 0


def _write_output(output: Path | None, text: str) -> None:
    """Write `text` to `output`, or to stdout if it is `None`, as UTF-8 like the input CSV."""
    if output is None:
        sys.stdout.buffer.write(text.encode())
    else:
        write_atomically(output, text.encode())
