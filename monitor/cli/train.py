"""`navwatch train`: dispatches to the selected model's subcommand."""

import argparse

from . import train_coast, train_drift, train_gdop, train_screen


def add_arguments(parser: argparse.ArgumentParser) -> None:
    models = parser.add_subparsers(metavar="MODEL", required=True)
    for name, description, module in (
        ("gdop", "the GDOP network, from simulated skies or your logs", train_gdop),
        ("coast", "the coasting radius, from simulated vehicles and your logs", train_coast),
        ("drift", "the live error radius of an inertial unit", train_drift),
        ("screen", "the screening model of an error budget", train_screen),
    ):
        command = models.add_parser(name, help=description, description=f"Train {description}.")
        module.add_arguments(command)
        command.set_defaults(run_training=module.run)


def run(args: argparse.Namespace) -> int:
    status: int = args.run_training(args)
    return status
