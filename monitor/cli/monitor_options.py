"""The options that affect the monitor's results, shared by `watch` and `report`."""

import argparse
from pathlib import Path
from typing import get_args

from navwatch.config.settings import DEFAULT_LIMIT_M, DEFAULT_WARN_S, Settings, Vehicle, load_settings

from ..injection import FAULT_HELP, OUTAGE_HELP
from .options import parse_positive_number


def add_monitor_options(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("monitor")
    add_argument = group.add_argument
    add_argument("--telemetry", metavar="SOURCE", help="a source of heading and speed")
    add_argument("--second", metavar="SOURCE", help="another receiver, for cross-checking and as a fallback")
    add_argument(
        "--vehicle",
        choices=get_args(Vehicle.__value__),
        help="how it can move (default: inferred from the feed)",
    )
    add_argument(
        "--reference-position",
        metavar="LAT,LON[,HEIGHT_M]",
        help="the surveyed position of a fixed antenna; implies --vehicle fixed",
    )
    add_argument(
        "--restart-on-rewind",
        action="store_true",
        default=None,
        help="for looped and joined logs: a step back in time starts a new track, and is not a fault",
    )
    add_argument(
        "--unit",
        metavar="PRESET|FILE.toml",
        help="the inertial unit: navigation, tactical, industrial, consumer, gimballed or a unit file "
        "(default: none, so the monitor coasts)",
    )
    add_argument(
        "--limit",
        dest="limit_m",
        type=parse_positive_number,
        metavar="METRES",
        help=f"the largest acceptable position error (default: {DEFAULT_LIMIT_M:g})",
    )
    add_argument(
        "--warn",
        dest="warn_s",
        type=parse_positive_number,
        metavar="SECONDS",
        help=f"warn this long before the limit is reached (default: {DEFAULT_WARN_S:g})",
    )
    add_argument(
        "--almanac", metavar="FILE", help="YUMA, SEM or TLE orbits, to predict the sky without receiver data"
    )
    add_argument("--gdop-model", metavar="FILE", help="start from a model made by `train gdop`")
    add_argument("--coast-model", metavar="FILE", help="coast with a model made by `train coast`")
    add_argument(
        "--outage",
        dest="outages",
        action="append",
        metavar="START+SECONDS[:KIND]",
        help=OUTAGE_HELP,
    )
    add_argument(
        "--fault",
        dest="faults",
        action="append",
        metavar="START+SECONDS:KIND[=VALUE]",
        help=FAULT_HELP,
    )
    add_argument("--config", type=Path, metavar="FILE", help="settings in TOML; flags override them")


def load_settings_from_args(args: argparse.Namespace) -> Settings:
    flags = {name: tuple(value) if isinstance(value, list) else value for name, value in vars(args).items()}
    return load_settings(args.config, flags)
