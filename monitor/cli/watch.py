"""`navwatch watch`: the monitor."""

import argparse
import gc
import os
import sys
from collections.abc import Iterator
from contextlib import ExitStack, closing, nullcontext
from functools import partial
from pathlib import Path

from msgspec.structs import replace

from navwatch.config.errors import InputError
from navwatch.config.settings import (
    DEFAULT_MAVLINK_BAUD,
    DEFAULT_OUTPUT_BAUD,
    DEFAULT_RECORD_BUDGET_MB,
    Settings,
)

from ..links.address import parse_address
from ..outputs.console import print_notice, show_progress_bar, write_notices_in_background
from ..outputs.json_lines import JsonLinesSink
from ..outputs.sink import EventsOnlySink, Sink, WithoutDiagnosticsSink
from ..outputs.streams import OutputStream
from ..run.session import Session
from .monitor_options import add_monitor_options, load_settings_from_args
from .options import parse_positive_integer, parse_positive_number
from .signals import install_accept_handler, install_stop_handler
lazy from ..outputs.alarm_command import AlarmCommandSink
lazy from ..outputs.csv_epochs import CsvSink
lazy from ..outputs.mavlink import MavlinkSink
lazy from ..outputs.nmea import NmeaSink
lazy from ..outputs.signalk import SignalKSink
lazy from ..outputs.terminal_view import TerminalView
lazy from ..outputs.text import EventTailSink, TextLinesSink
lazy from ..run.live_page import start_live_page
lazy from .keyboard import listen_for_key

INTERACTIVE_SIMULATION_SPEED = 30.0
ACCEPT_KEY = "a"
_INPUT_SETTINGS = (
    "source", "telemetry", "second", "almanac", "unit", "gdop_model", "coast_model", "operator_token_file",
    "signalk_token_file",
)  # fmt: skip


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "source",
        nargs="?",
        metavar="SOURCE",
        help="a file, -, a serial device, tcp://HOST:PORT, udp://[ADDRESS]:PORT, gpsd://[HOST[:PORT]], "
        "signalk://HOST[:PORT] or sim[:SCENARIO] (default: a short simulated flight)",
    )
    add_argument = parser.add_argument_group("input").add_argument
    add_argument(
        "--baud", type=parse_positive_integer, metavar="N", help="of a serial source (default: auto-detected)"
    )
    add_argument(
        "--telemetry-baud", type=parse_positive_integer, metavar="N", help="the same for --telemetry"
    )
    add_argument("--second-baud", type=parse_positive_integer, metavar="N", help="the same for --second")
    add_argument(
        "--speed",
        type=parse_positive_number,
        metavar="X",
        help="read a file at X times its recorded rate (default: full speed)",
    )
    add_monitor_options(parser)
    add_argument = parser.add_argument_group("output").add_argument
    add_argument("--name", help="names this monitor in events, on the page and in metrics")
    add_argument("--json", action="store_true", default=None, help="one JSON record per line")
    add_argument("--events", action="store_true", default=None, help="print only events and the summary")
    add_argument(
        "--diagnostics",
        action="store_true",
        default=None,
        help="add the integrity tests' ratios to the records, the lines and the CSV; above 1, a test fails",
    )
    add_argument("--csv", metavar="FILE", help="the epochs as CSV, in a new file or - for standard output")
    add_argument(
        "--nmea-out",
        metavar="TARGET",
        help="a trusted fix, or else the estimate, as NMEA for a chart plotter",
    )
    add_argument(
        "--nmea-out-baud",
        type=parse_positive_integer,
        metavar="N",
        help=f"of a serial --nmea-out (default: {DEFAULT_OUTPUT_BAUD})",
    )
    add_argument(
        "--signalk-out",
        metavar="signalk://HOST[:PORT]",
        help="send the position, its integrity and the alarms to a Signal K server",
    )
    add_argument(
        "--signalk-token-file", metavar="FILE", help="holds the access token for a Signal K source or output"
    )
    add_argument(
        "--mavlink-out", metavar="TARGET", help="send the alarms and GNSS_INTEGRITY as a MAVLink component"
    )
    add_argument(
        "--mavlink-out-baud",
        type=parse_positive_integer,
        metavar="N",
        help=f"of a serial --mavlink-out (default: {DEFAULT_MAVLINK_BAUD})",
    )
    add_argument(
        "--mavlink-system-id",
        type=partial(parse_positive_integer, maximum=255),
        metavar="N",
        help="the vehicle's system id, for --mavlink-out (default: 1)",
    )
    add_argument(
        "--on-alarm", metavar="COMMAND", help="run this at each alarm, with the event as JSON on its input"
    )
    add_argument(
        "--serve", metavar="[ADDRESS:]PORT", help="a live web page, on loopback unless given an address"
    )
    add_argument(
        "--operator-token-file", metavar="FILE", help="holds the secret for accepting a fix on the page"
    )
    add_argument(
        "--allow-host",
        dest="allow_hosts",
        action="append",
        metavar="NAME",
        help="another host name by which the page may be reached; repeatable",
    )
    add_argument(
        "--record",
        metavar="FILE",
        help="keep every received byte with its arrival time, in a new file; "
        "with a date in the name, such as %%Y-%%m-%%d.nmea, in a new file whenever that changes",
    )
    add_argument(
        "--record-budget",
        dest="record_budget_mb",
        type=parse_positive_number,
        metavar="MB",
        help=f"the disk space that dated recordings may take (default: {DEFAULT_RECORD_BUDGET_MB:g})",
    )
    add_argument("--state", metavar="FILE", help="keep all that is learned in this file, across restarts")
    add_argument(
        "--board", metavar="emulated|DEVICE", help="run a board too, and show its verdict and radius"
    )


def run(args: argparse.Namespace) -> int:
    settings = load_settings_from_args(args)
    _check_outputs(settings, args.config)
    is_interactive = sys.stdout.isatty() and not (
        settings.json or settings.events or _is_stdout_reserved(settings)
    )
    serves_page = settings.serve is not None
    if (
        parse_address(settings.source).kind == "sim"
        and (is_interactive or serves_page)
        and not settings.speed
    ):
        settings = replace(settings, speed=INTERACTIVE_SIMULATION_SPEED)
    install_accept_handler(lambda: None)  # SIGUSR1 must not terminate the process during start-up
    with ExitStack() as page_stack:
        with ExitStack() as stack:
            stack.enter_context(write_notices_in_background())
            # The page always plots the test ratios. Other outputs get them only with --diagnostics.
            session = stack.enter_context(
                Session(replace(settings, diagnostics=settings.diagnostics or serves_page))
            )
            install_stop_handler(session.stop)
            install_accept_handler(session.accept_fix)
            pages = (
                [page_stack.enter_context(closing(start_live_page(session, settings)))] if serves_page else []
            )
            sinks = _open_sinks(session, settings, is_interactive, stack)
            if serves_page and not settings.diagnostics:
                sinks = [WithoutDiagnosticsSink(sinks)]
            _write_batches_to_sinks(session, [*sinks, *pages], is_interactive)
        if serves_page and not (session.live or session.stopping):
            print_notice("The feed has ended. The page stays until you press Ctrl-C.")
            while not session.stopping:
                session.wait_until_stopped(1.0)
    return 0


def _write_batches_to_sinks(session: Session, sinks: list[Sink], is_interactive: bool) -> None:
    gc.freeze()  # start-up objects are permanent, so exclude them from garbage collection
    shows_progress = not session.is_real_time and (is_interactive or not sys.stdout.isatty())
    progress = show_progress_bar(session.source.text) if shows_progress else nullcontext(None)
    with progress as report_progress, closing(session.iter_batches()) as batches:
        for records, epochs in batches:
            for sink in sinks:
                sink.write(records, epochs)
            if report_progress:
                report_progress(session.get_fraction_read())


def _is_stdout_reserved(settings: Settings) -> bool:
    return "-" in (settings.csv, settings.nmea_out, settings.mavlink_out)


def _check_outputs(settings: Settings, config: Path | None) -> None:
    """Raise `InputError` if an output path is also an input or another output."""
    inputs = {name: getattr(settings, name) for name in _INPUT_SETTINGS} | {"config": config}
    setting_by_path = {
        os.path.realpath(text): name for name, text in inputs.items() if text and os.path.isfile(text)
    }
    if settings.json:
        setting_by_path["-"] = "json"
    for name in ("csv", "nmea_out", "mavlink_out", "record", "state"):
        if (text := getattr(settings, name)) and text != "pty" and "://" not in text:
            resolved_path = text if text == "-" else os.path.realpath(text)
            if resolved_path in setting_by_path or (text == "-" and name in ("record", "state")):
                conflicting_setting = setting_by_path.get(resolved_path, "standard output").replace("_", "-")
                raise InputError(
                    f"--{name.replace('_', '-')} {text} clashes with {conflicting_setting}. "
                    "Give it a file of its own."
                )
            setting_by_path[resolved_path] = name


def _open_sinks(session: Session, settings: Settings, is_interactive: bool, stack: ExitStack) -> list[Sink]:
    """Return the sinks in the order of writing. The console is opened last, so an error leaves it empty."""
    alarm_commands: list[Sink] = []
    if settings.on_alarm is not None:
        command = AlarmCommandSink(settings.on_alarm, session.is_real_time, session.peer_health)
        alarm_commands.append(stack.enter_context(closing(command)))
        session.on_feed_end.append(command.close)
    targets = [stack.enter_context(closing(sink)) for sink in _open_target_sinks(session, settings)]
    console = _open_console_sink(session, settings, is_interactive, stack)
    consoles = [stack.enter_context(closing(console))] if console else []
    return [*alarm_commands, *consoles, *targets]


def _open_target_sinks(session: Session, settings: Settings) -> Iterator[Sink]:
    health = session.health
    if settings.nmea_out:
        yield NmeaSink(settings.nmea_out, settings.nmea_out_baud, session.limit_m, health)
    if settings.mavlink_out:
        yield MavlinkSink(settings.mavlink_out, settings.mavlink_out_baud, settings.mavlink_system_id, health)
    if settings.signalk_out:
        signalk = SignalKSink(settings.signalk_out, settings, session.live, session.peer_health)
        session.on_feed_end.append(signalk.close)
        yield signalk
    if settings.csv:
        yield CsvSink(settings.csv, health, settings.diagnostics)


def _open_console_sink(
    session: Session, settings: Settings, is_interactive: bool, stack: ExitStack
) -> Sink | None:
    if is_interactive and session.is_real_time:
        is_stdin_available = "-" not in (settings.source, settings.telemetry, settings.second)
        has_keyboard = is_stdin_available and stack.enter_context(
            listen_for_key(ACCEPT_KEY, session.accept_fix)
        )
        return TerminalView(
            session.source.text, session.simulated, session.limit_m, ACCEPT_KEY if has_keyboard else None
        )
    if is_interactive:
        return EventsOnlySink(EventTailSink())
    if _is_stdout_reserved(settings):
        return None
    stream = OutputStream("-", session.health)
    line_sink = JsonLinesSink(stream) if settings.json else TextLinesSink(stream, session.simulated)
    return EventsOnlySink(line_sink) if settings.events else line_sink
