"""`navwatch audit`: one row for each of many logs."""

import argparse
import csv
import io
import json
import os
import sys
from collections import Counter
from collections.abc import Iterator
from contextlib import closing, suppress
from typing import Final

import msgspec

from navwatch.config.errors import InputError
from navwatch.config.settings import Settings

from ..injection import parse_fault, parse_outage
from ..outputs.console import escape_unprintable, print_notice, show_progress_bar
from ..outputs.formatting import format_duration
from ..outputs.formula import escape_formula
from ..run.audit import AuditIncident, AuditRow, audit_logs, find_logs
from ..run.factory import build_monitor
from .monitor_options import add_monitor_options
from .options import parse_positive_integer
from .report import load_log_settings

MAX_LISTED_INCIDENT_COUNT: Final = 5
"""In a row of the table and of the CSV. JSON has them all."""
_TEXT_HEADING: Final = f"{'Incidents':>9}  {'Length':>12}  {'Start, UTC':19}  Log"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("paths", nargs="+", metavar="PATH", help="logs, and directories to search for logs")
    formats = parser.add_mutually_exclusive_group()
    formats.add_argument(
        "--json", dest="format", action="store_const", const="json", help="one JSON object per log"
    )
    formats.add_argument(
        "--csv", dest="format", action="store_const", const="csv", help="one CSV row per log"
    )
    parser.add_argument(
        "--jobs",
        type=parse_positive_integer,
        metavar="N",
        help="logs to read at once (default: one per core)",
    )
    add_monitor_options(parser)


def run(args: argparse.Namespace) -> int:
    settings = load_log_settings(args)
    _check_settings(settings)
    log_count = sum(1 for _ in _find_all_logs(args.paths))
    if not log_count:
        raise InputError(f"There is no file in {', '.join(args.paths)}. Give logs, or directories of them.")
    format_row = {"json": _format_json_row, "csv": _format_csv_row, None: _format_text_row}[args.format]
    if args.format != "json":
        print(",".join(AuditRow.__struct_fields__) if args.format == "csv" else _TEXT_HEADING)
    rows = audit_logs(
        settings, _find_all_logs(args.paths), min(log_count, args.jobs or os.process_cpu_count() or 1)
    )
    counts = Counter[str]()
    with closing(rows), show_progress_bar(f"{log_count:,} logs") as report_progress:
        for row in rows:
            print(format_row(row), flush=True)
            counts["unreadable" if row.error else "incident" if row.incident_count else "clean"] += 1
            report_progress(counts.total() / log_count)
    print_notice(
        "{incident:,} with incidents, {clean:,} without, {unreadable:,} unreadable.".format_map(counts)
    )
    return 1 if counts["incident"] else 2 if counts["unreadable"] else 0


def _check_settings(settings: Settings) -> None:
    """Raise for an invalid option once, and not in every row."""
    build_monitor(settings)
    for outage in settings.outages:
        parse_outage(outage)
    for fault in settings.faults:
        parse_fault(fault)


def _find_all_logs(paths: list[str]) -> Iterator[str]:
    return (log for path in paths for log in find_logs(path) if not _is_standard_output(log))


def _is_standard_output(path: str) -> bool:
    """As in `navwatch audit . --csv > audit.csv`."""
    with suppress(OSError):
        return os.path.samestat(os.stat(path), os.fstat(sys.stdout.fileno()))
    return False


def _format_json_row(row: AuditRow) -> str:
    return json.dumps(msgspec.to_builtins(row), separators=(",", ":"))  # msgspec rejects an undecodable name


def _format_csv_row(row: AuditRow) -> str:
    values = msgspec.structs.asdict(row) | {
        "incidents": " | ".join(_describe_incidents(row)),
        "warnings": " ".join(row.warnings),
    }
    cells = [
        escape_formula(escape_unprintable(each)) if isinstance(each, str) else each
        for each in values.values()
    ]
    csv.writer(line := io.StringIO(), lineterminator="").writerow(cells)
    return line.getvalue()


def _format_text_row(row: AuditRow) -> str:
    count = "error" if row.error else f"{row.incident_count:,}"
    length = "-" if row.duration_s is None else format_duration(row.duration_s)
    name = f"{row.log} (simulated)" if row.simulated else row.log
    details = [*_describe_incidents(row), *row.warnings, *filter(None, [row.error])]
    lines = [
        f"{count:>9}  {length:>12}  {_format_utc(row.start_utc) or '-':19}  {name}",
        *(f"{'':11}{each}" for each in details),
    ]
    return "\n".join(map(escape_unprintable, lines))


def _describe_incidents(row: AuditRow) -> Iterator[str]:
    """Yield the longest incidents in the order of time, and the number of the others."""
    longest = sorted(row.incidents, key=lambda incident: -incident.duration_s)[:MAX_LISTED_INCIDENT_COUNT]
    yield from map(_describe_incident, sorted(longest, key=lambda incident: incident.start_s))
    if omitted_count := (row.incident_count or 0) - len(longest):
        yield f"and {omitted_count:,} shorter"


def _describe_incident(incident: AuditIncident) -> str:
    start = _format_utc(incident.start_utc) or f"At {format_duration(incident.start_s)}"
    length = format_duration(incident.duration_s) + ("" if incident.ended else " to the end")
    return f"{start} for {length}: {', '.join(incident.titles)}"


def _format_utc(utc: str | None) -> str | None:
    return utc and utc[:19].replace("T", " ")
