"""`navwatch simulate`."""

import argparse
import sys
from collections.abc import Iterator
from itertools import chain

from navwatch.config.scenario import (
    DEFAULT_SCENARIO,
    list_built_in_scenarios,
    load_scenario,
    override_scenario,
    resolve_scenario_path,
)

from ..injection.burst import Burst
from ..injection.changes import Incident, format_incident
from ..links.address import parse_address
from ..links.recording import SIMULATION_MARKER
from ..links.targets import TARGET_HELP
from ..outputs.console import print_notice, show_progress_bar
from ..simulate import ScenarioFeed
from .options import parse_positive_number
from .sending import add_sending_options, parse_outages_and_faults, send_bursts

_EPOCHS_PER_REDRAW = 256


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "scenario",
        nargs="?",
        default=DEFAULT_SCENARIO,
        metavar="SCENARIO",
        help=f"a TOML file, or one of {', '.join(list_built_in_scenarios())} (default {DEFAULT_SCENARIO})",
    )
    parser.add_argument(
        "--to", "-o", "--output", default="-", metavar="TARGET", help=f"{TARGET_HELP} (default -)"
    )
    add_sending_options(parser, "a multiple of real time (default 1 on a link, else as fast as possible)")
    parser.add_argument(
        "--duration", type=parse_positive_number, metavar="SECONDS", help="override the scenario's duration"
    )
    parser.add_argument("--lat", type=float, metavar="DEGREES", help="start at this latitude")
    parser.add_argument("--lon", type=float, metavar="DEGREES", help="start at this longitude")
    parser.add_argument("--seed", type=int, metavar="N", help="random seed of the errors")
    parser.add_argument(
        "--show", action="store_true", help="print the scenario's file, to start your own from"
    )


def run(args: argparse.Namespace) -> int:
    path = resolve_scenario_path(args.scenario)
    scenario = override_scenario(load_scenario(args.scenario), args.duration, args.seed, args.lat, args.lon)
    if args.show:
        sys.stdout.buffer.write(path.read_bytes())
        return 0
    outages, faults = parse_outages_and_faults(args)
    feed = ScenarioFeed(scenario, path.parent, outages, faults)
    incidents: list[Incident] = [*outages, *faults]
    for incident in incidents:
        if incident.start_s >= scenario.duration_s:
            print_notice(f"The {format_incident(incident)} never happens: the scenario is over by then.")
    input_paths = [path, *(path.parent / name for name in (*scenario.sky.orbits, scenario.unit) if name)]
    bursts = chain([Burst(0.0, SIMULATION_MARKER)], feed.generate_bursts())
    if parse_address(args.to).kind != "file":
        send_bursts("simulate", bursts, args, input_paths)
        return 0
    with show_progress_bar("Simulating") as report_progress:

        def generate_bursts_with_progress() -> Iterator[Burst]:
            for burst_index, burst in enumerate(bursts):
                if not burst_index % _EPOCHS_PER_REDRAW:
                    report_progress(burst.due_s / scenario.duration_s)
                yield burst

        send_bursts("simulate", generate_bursts_with_progress(), args, input_paths)
    return 0
