"""`navwatch replay`."""

import argparse
import math
import sys
import time
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import get_args

from navwatch.config.errors import InputError
from navwatch.config.plan import Protocol

from ..injection.burst import Burst
from ..links.address import parse_address
from ..links.recording import LogFile
from ..links.targets import TARGET_HELP
from ..replay.playback import Playback, generate_log_bursts
from .options import parse_positive_number
from .sending import add_sending_options, parse_outages_and_faults, send_bursts


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("log", metavar="LOG", help="a log or a recording (.gz too), or - for standard input")
    parser.add_argument("--to", required=True, metavar="TARGET", help=TARGET_HELP)
    add_sending_options(parser, "a multiple of the recorded rate (default 1; a file is written at once)")
    parser.add_argument(
        "--start", type=_parse_offset_s, default=0.0, metavar="SECONDS", help="begin at this t_s"
    )
    parser.add_argument("--loop", action="store_true", help="begin again at the end, until stopped")
    parser.add_argument(
        "--now", action="store_true", help="move the log's dates to the present; a loop then never steps back"
    )
    parser.add_argument(
        "--as",
        dest="protocol",
        choices=get_args(Protocol.__value__),
        default="same",
        help="send the fixes as NMEA, or as MAVLink GPS_INPUT for an autopilot (default: as logged)",
    )
    parser.add_argument(
        "--max-gap",
        type=parse_positive_number,
        default=math.inf,
        metavar="SECONDS",
        help="shorten longer gaps to this",
    )
    parser.add_argument(
        "--strip-stamps", action="store_true", help="leave out a logger's timestamps and tag blocks"
    )
    parser.add_argument(
        "--source",
        choices=("main", "second", "telemetry"),
        default="main",
        help="which of a recording's sources to send",
    )


def run(args: argparse.Namespace) -> int:
    kind, path = parse_address(args.log).kind, Path(args.log)
    if kind not in ("file", "stdio"):
        raise InputError(f"{args.log} is not a log. Give a file: `watch --record` makes one from a link.")
    is_pipe = kind == "stdio" or (path.exists() and not path.is_file())
    if args.loop and is_pipe:
        raise InputError("A pipe can be read only once. Save it to a file to use --loop.")
    target_kind = parse_address(args.to).kind
    playback = Playback(
        *parse_outages_and_faults(args),
        start_s=args.start,
        loop=args.loop,
        max_gap_s=args.max_gap,
        strip_stamps=args.strip_stamps,
        keep_tlog_stamps=target_kind == "file" and not args.strip_stamps,
        role=args.source,
        protocol=args.protocol,
    )

    def open_log() -> LogFile:
        return LogFile(Path("standard input"), sys.stdin.buffer) if kind == "stdio" else LogFile(path)

    def generate_bursts() -> Iterator[Burst]:
        return generate_log_bursts(
            open_log, replace(playback, start_unix_s=time.time() if args.now else None)
        )

    inputs = [Path("/dev/stdin") if kind == "stdio" else path]
    paced = args.loop or target_kind == "stdio"
    send_bursts(
        "replay",
        generate_bursts(),
        args,
        inputs,
        paced,
        regenerate_bursts=generate_bursts if args.now and not is_pipe else None,
    )
    return 0


def _parse_offset_s(text: str) -> float:
    return 0.0 if text and not text.strip("0.") else parse_positive_number(text)
