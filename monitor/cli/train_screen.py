"""`navwatch train screen`: fit the screening model of an error budget on a mission."""

import argparse
from pathlib import Path

from navwatch.config.unit import UNIT_HELP
from navwatch.models import modelfile
from navwatch.models.drift.missions import STANDARD_MISSION
from navwatch.models.drift.screening import train_screen_model

from ..screen.mission import MISSION_HELP, format_mission_name, load_mission
from ..store.files import build_model_signature, check_output_path, write_atomically
from ..unit_models import load_budget
from .options import add_force_option, parse_positive_integer


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_argument = parser.add_argument
    add_argument("--unit", required=True, metavar="PRESET|FILE.toml", help=UNIT_HELP)
    add_argument("--mission", default=STANDARD_MISSION, metavar="SCENARIO|LOG", help=MISSION_HELP)
    add_argument(
        "-o",
        "--output",
        type=Path,
        metavar="FILE",
        help="write the model here, for `screen --model` or a board",
    )
    add_force_option(parser)
    add_argument(
        "--vectors",
        type=parse_positive_integer,
        metavar="N",
        help="support vectors to keep (default: by validation)",
    )
    add_argument(
        "--seed", type=parse_positive_integer, default=0, metavar="N", help="train on other random units"
    )


def run(args: argparse.Namespace) -> int:
    if args.output:
        check_output_path(
            args.output, build_model_signature("screen"), args.unit, args.mission, force=args.force
        )
    budget, trajectory = load_budget(args.unit), load_mission(args.mission)
    model = train_screen_model(budget, trajectory, format_mission_name(args.mission), args.vectors, args.seed)
    if args.output:
        write_atomically(args.output, modelfile.pack_model("screen", model.to_fields()))
    support_vector_count = len(model.lssvm.vectors)
    print(
        f"Screening model of {budget.name} on mission {model.mission}: "
        f"{support_vector_count} support vectors."
    )
    print(
        f"On unseen units, in single precision: RMSE {model.accuracy['rmse_m']:g} m, "
        f"on errors of {model.accuracy['spread_m']:,.0f} m RMS."
    )
    if not args.output:
        print("Give -o FILE to keep it.")
    return 0
