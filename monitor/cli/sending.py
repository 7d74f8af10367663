"""The options and the output stage shared by `simulate` and `replay`."""

import argparse
from collections.abc import Callable, Iterable, Sequence
from contextlib import closing
from pathlib import Path

from navwatch.config.settings import DEFAULT_OUTPUT_BAUD

from ..injection import FAULT_HELP, OUTAGE_HELP, Fault, Outage, parse_fault, parse_outage
from ..injection.burst import Burst
from ..injection.changes import Incident, format_incident
from ..links.address import parse_address
from ..links.targets import Target, open_target
from ..outputs.console import print_notice
from ..replay.output_marker import is_marked_output, mark_as_output
from ..replay.sender import (
    check_baud_capacity,
    estimate_byte_rate,
    pace_bursts,
    wait_for_reader,
    write_unpaced,
)
from ..store.files import check_output_path
from .options import add_force_option, parse_positive_integer, parse_positive_number


def add_sending_options(parser: argparse.ArgumentParser, speed_help: str) -> None:
    add_argument = parser.add_argument
    add_argument("--outage", action="append", default=[], metavar="START+SECONDS[:KIND]", help=OUTAGE_HELP)
    add_argument(
        "--fault", action="append", default=[], metavar="START+SECONDS:KIND[=VALUE]", help=FAULT_HELP
    )
    add_argument("--speed", type=parse_positive_number, metavar="X", help=speed_help)
    add_argument(
        "--baud",
        type=parse_positive_integer,
        metavar="N",
        help=f"of a serial port (default {DEFAULT_OUTPUT_BAUD})",
    )
    add_argument("--no-wait", action="store_true", help="start without waiting for a pty's or TCP reader")
    add_force_option(parser)


def parse_outages_and_faults(args: argparse.Namespace) -> tuple[list[Outage], list[Fault]]:
    return list(map(parse_outage, args.outage)), list(map(parse_fault, args.fault))


def send_bursts(
    command: str,
    bursts: Iterable[Burst],
    args: argparse.Namespace,
    input_paths: Iterable[Path],
    paced: bool = False,
    regenerate_bursts: Callable[[], Iterable[Burst]] | None = None,
) -> None:
    """Send `bursts` to `args.to`. Links are always paced; files and stdout only with `paced` or --speed.

    `regenerate_bursts` is called after waiting for a reader, for bursts that depend on the wall clock.
    """
    kind, path = parse_address(args.to).kind, Path(args.to)
    outages, faults = parse_outages_and_faults(args)
    if kind == "file":
        check_output_path(path, None, *input_paths, force=args.force or is_marked_output(path, command))
    bytes_per_s, bursts = estimate_byte_rate(bursts)
    baud = args.baud or (DEFAULT_OUTPUT_BAUD if kind == "serial" else None)
    if baud and (baud_warning := check_baud_capacity(bytes_per_s * (args.speed or 1), baud)):
        print_notice(baud_warning)
    if kind in ("file", "stdio") and not (paced or args.speed):
        if any(fault.kind == "delay" for fault in faults):
            print_notice(
                "A delay leaves no trace in what is written at once. Send to a link, or give --speed."
            )
        write_unpaced(bursts, args.to)
    else:
        with closing(open_target(args.to, baud)) as target:
            if kind in ("pty", "tcp"):
                print(target.name, flush=True)
                print_notice(f"Sending to {target.name}{'' if args.no_wait else ' once a reader is there'}.")
                if not args.no_wait:
                    wait_for_reader(target)
                    bursts = regenerate_bursts() if regenerate_bursts else bursts
            _send_paced(pace_bursts(bursts, args.speed or 1), target, [*outages, *faults])
        if target.dropped_bytes:
            print_notice(
                f"{target.dropped_bytes:,} bytes were dropped because {target.name} could not keep up."
            )
    if kind == "file":
        mark_as_output(path, command)


def _send_paced(bursts: Iterable[Burst], target: Target, incidents: Sequence[Incident]) -> None:
    """Warn if `target` has no reader during one of `incidents`, since the user's test may depend on it."""
    unreported_incidents, t_s, has_reported_drops = list(incidents), 0.0, False
    try:
        for burst in bursts:
            t_s = burst.true_epoch.t_s if burst.true_epoch else t_s
            if burst.change and not target.has_reader():
                for incident in [
                    incident for incident in unreported_incidents if incident.start_s <= t_s < incident.end_s
                ]:
                    print_notice(f"Nothing was reading {target.name} during the {format_incident(incident)}.")
                    unreported_incidents.remove(incident)
            if burst.data:
                target.write(burst.data)
            if target.dropped_bytes and not has_reported_drops:
                has_reported_drops = True
                print_notice(
                    f"{target.name} cannot keep up, so data is being dropped. Raise --baud or lower --speed."
                )
    except BrokenPipeError:
        for incident in unreported_incidents:
            if t_s < incident.end_s:
                print_notice(
                    f"The reader left at {t_s:g} s, before the end of the {format_incident(incident)}."
                )
        raise
    except KeyboardInterrupt:
        pass  # the normal way to end --loop; the output so far is valid
