"""`navwatch report`: one HTML page about one or more logs."""

import argparse
import os
import shutil
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

from msgspec.structs import replace

from navwatch.config.errors import InputError
from navwatch.config.reference_position import parse_reference_position
from navwatch.config.settings import DEFAULT_LIMIT_M, Settings

from ..injection import parse_fault, parse_outage
from ..links.address import parse_address
from ..outputs.console import print_notice, show_progress_bar
from ..outputs.formatting import format_position, format_summary
from ..run.logs import JoinedLogs
from ..run.session import Session
from ..store.files import check_output_path, write_atomically
from ..web import gpx
from ..web.report import SIGNATURE, InjectionInterval, Report
from .monitor_options import add_monitor_options, load_settings_from_args
from .options import add_force_option

_FILE_OPTION_LABELS = {
    "telemetry": "Telemetry",
    "second": "Second receiver",
    "almanac": "Almanac",
    "gdop_model": "GDOP model",
    "coast_model": "Coasting model",
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "logs",
        nargs="+",
        metavar="LOG",
        help="logs or recordings (compressed too) in any order; or just one of - and sim[:SCENARIO]",
    )
    parser.add_argument(
        "-o",
        "--output",
        required=True,
        metavar="FILE.html",
        help="the page to write, or - for standard output",
    )
    parser.add_argument("--gpx", type=Path, metavar="FILE.gpx", help="write the track as GPX too")
    parser.add_argument(
        "--diagnostics", action="store_true", help="has no effect: a report always plots the test ratios"
    )
    add_force_option(parser)
    add_monitor_options(parser)


def load_log_settings(args: argparse.Namespace) -> Settings:
    """--config may be that of a running monitor, so the settings of a live run are ignored."""
    return replace(load_settings_from_args(args), speed=None, state=None, record=None, board=None)


def run(args: argparse.Namespace) -> int:
    settings = replace(load_log_settings(args), source=args.logs[0], diagnostics=True)
    _check_logs(args.logs)
    _check_outputs(args, settings)
    report = (
        _build_single_log_report(settings)
        if len(args.logs) == 1
        else _build_multi_log_report(settings, args.logs)
    )
    if args.gpx:
        write_atomically(args.gpx, report.to_gpx())
    if args.output == "-":
        sys.stdout.buffer.write(report.to_html())
    else:
        write_atomically(Path(args.output), report.to_html())
        print_notice(f"Wrote {args.output}. {format_summary(report.compute_summary())}")
    return 0


def _check_logs(logs: list[str]) -> None:
    for log in logs:
        kind = parse_address(log).kind
        if kind not in ("file", "stdio", "sim"):
            raise InputError(f"{log} is live, and a report needs a log. Make one with `watch --record FILE`.")
        if len(logs) > 1 and (kind != "file" or (os.path.exists(log) and not os.path.isfile(log))):
            raise InputError(f"{log} is not a file, and only files can be joined. Save it as one first.")


def _check_outputs(args: argparse.Namespace, settings: Settings) -> None:
    inputs = [
        *args.logs,
        args.config,
        settings.unit,
        *(getattr(settings, name) for name in _FILE_OPTION_LABELS),
    ]
    if args.output != "-":
        check_output_path(Path(args.output), SIGNATURE, *inputs, force=args.force)
    if args.gpx:
        check_output_path(args.gpx, gpx.SIGNATURE, *inputs, force=args.force)
        if args.gpx.resolve() == Path(args.output).resolve():
            raise InputError(f"--gpx and -o both name {args.gpx}. Give each a file of its own.")


def _build_single_log_report(settings: Settings) -> Report:
    name, injections = Path(settings.source).name, _parse_injections(settings)
    if parse_address(settings.source).kind == "stdio":
        name = "standard input"
        _spool_stdin()
    with Session(settings) as session:
        report = Report(name, session.limit_m, list(_describe_settings(settings, session.unit)), injections)
        _write_records_to_report(report, session, name)
    return report


def _build_multi_log_report(settings: Settings, paths: list[str]) -> Report:
    injections = _parse_injections(settings)
    with show_progress_bar("Ordering the logs") as report_progress:
        joined_logs = JoinedLogs(settings, paths, report_progress)
    names = [Path(log.path).name for log in joined_logs.logs]
    name = f"{len(names)} logs, {names[0]} to {names[-1]}" if len(names) > 1 else names[0]
    annotations = list(_describe_settings(settings, settings.unit))
    report = Report(name, settings.limit_m or DEFAULT_LIMIT_M, annotations, injections)
    _write_records_to_report(report, joined_logs, name)
    report.warnings, report.log_starts_s = joined_logs.warnings, joined_logs.starts_s
    return report


def _write_records_to_report(report: Report, logs: Session | JoinedLogs, name: str) -> None:
    with show_progress_bar(name) as report_progress:
        for records, epochs in logs.iter_batches():
            report.write(records, epochs)
            report_progress(logs.get_fraction_read())


def _spool_stdin() -> None:
    """Copy stdin to a temporary file. A pipe is treated as live, so a pause would become an outage."""
    with tempfile.TemporaryFile() as spool:
        shutil.copyfileobj(sys.stdin.buffer, spool)
        spool.seek(0)
        os.dup2(spool.fileno(), sys.stdin.fileno())


def _parse_injections(settings: Settings) -> list[InjectionInterval]:
    outages = [(f"--outage {text}", parse_outage(text)) for text in settings.outages]
    faults = [(f"--fault {text}", parse_fault(text)) for text in settings.faults]
    return [
        InjectionInterval(option, injection.start_s, injection.duration_s)
        for option, injection in outages + faults
    ]


def _describe_settings(settings: Settings, ins_name: str | None) -> Iterator[str]:
    """Yield base names only: reports are shared, and must not reveal the author's directory paths."""
    yield f"Inertial unit {Path(ins_name).name}" if ins_name else "Coasting, with no inertial unit"
    if settings.vehicle:
        yield f"Vehicle: {settings.vehicle}"
    if settings.reference_position is not None:
        lat_deg, lon_deg, height_m = parse_reference_position(settings.reference_position)
        height = "" if height_m is None else f", height {height_m:g} m"
        yield f"Reference position {format_position(lat_deg, lon_deg)}{height}"
    if settings.restart_on_rewind:
        yield "A step back in time starts a new track"
    for option, label in _FILE_OPTION_LABELS.items():
        if text := getattr(settings, option):
            yield f"{label} {Path(text).name}"
