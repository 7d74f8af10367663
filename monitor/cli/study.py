"""`navwatch study`: dispatches to the selected study's subcommand."""

import argparse
from pathlib import Path

from . import study_drift, study_gdop


def add_arguments(parser: argparse.ArgumentParser) -> None:
    studies = parser.add_subparsers(metavar="STUDY", required=True)
    for name, description, module in (
        ("gdop", "the MPFNN against back-propagation and matrix inversion", study_gdop),
        ("drift", "the LSSVM, with PCA and pruning, against direct propagation", study_drift),
    ):
        command = studies.add_parser(
            name, help=description, description=f"Rerun the published study of {description}."
        )
        command.add_argument("--json", action="store_true", help="print one JSON object, not a table")
        command.add_argument(
            "--plots", type=Path, metavar="DIRECTORY", help="write the plots into this directory"
        )
        module.add_arguments(command)
        command.set_defaults(run_study=module.run)


def run(args: argparse.Namespace) -> int:
    status: int = args.run_study(args)
    return status
