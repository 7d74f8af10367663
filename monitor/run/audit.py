"""`navwatch audit`: each log is monitored by itself in a worker process, and gives one row."""

import logging
import os
import signal
from collections import deque
from collections.abc import Generator, Iterable, Iterator
from concurrent.futures import Future, ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from copy import replace
from itertools import islice
from operator import attrgetter
from typing import Final

from msgspec import Struct

from navwatch.config.errors import InputError
from navwatch.config.settings import Settings

from ..links.address import parse_address
from ..records import Summary
from ..web.clock import PageClock
from ..web.history import MAX_INCIDENT_ROWS, IncidentHistory
from ..web.incidents import Incident
from .session import Session

MAX_PENDING_LOG_COUNT: Final = 256
"""Rows are written in order, so the other workers can be this many logs ahead of a long one."""


class AuditEvidence(Struct):
    t_s: float
    text: str
    count: int


class AuditIncident(Struct):
    start_s: float
    duration_s: float
    start_utc: str | None
    end_utc: str | None
    ended: bool
    titles: list[str]
    cleared_by: str | None
    last_trusted_utc: str | None
    last_trusted_lat_deg: float | None
    last_trusted_lon_deg: float | None
    evidence: list[AuditEvidence]
    omitted_event_count: int


class AuditRow(Struct):
    log: str
    start_utc: str | None = None
    duration_s: float | None = None
    simulated: bool | None = None
    incident_count: int | None = None
    incidents: list[AuditIncident] = []
    warnings: list[str] = []
    error: str | None = None


def find_logs(path: str) -> Iterator[str]:
    """Yield `path`, or the files under it by name, except hidden ones and those in linked directories."""
    try:
        entries = sorted(os.scandir(path), key=attrgetter("name"))
    except OSError:  # a file, or an error that its row will give
        yield path
        return
    for entry in entries:
        if entry.name.startswith("."):
            continue
        if entry.is_dir(follow_symlinks=False):
            yield from find_logs(entry.path)
        elif not os.path.isdir(entry):
            yield entry.path


def audit_logs(settings: Settings, paths: Iterable[str], job_count: int) -> Generator[AuditRow]:
    """Yield a row for each path, in order. A log that kills its worker process is a row with an error."""
    unsubmitted = iter(paths)
    pending: deque[tuple[str, Future[AuditRow]]] = deque()
    pool = _create_pool(job_count)
    try:
        while True:
            pending += (
                (path, _submit_log(pool, settings, path))
                for path in islice(unsubmitted, MAX_PENDING_LOG_COUNT - len(pending))
            )
            if not pending:
                return
            path, future = pending.popleft()
            if not isinstance(future.exception(), BrokenProcessPool):
                yield future.result()
                continue
            # Any running log may be the cause, so this one is tried again with nothing beside it.
            pool.terminate_workers()
            pool = _create_pool(job_count)
            if isinstance((future := _submit_log(pool, settings, path)).exception(), BrokenProcessPool):
                pool = _create_pool(job_count)
                yield AuditRow(path, error="Its worker process was killed, possibly for lack of memory.")
            else:
                yield future.result()
            pending = deque(
                (path, _submit_log(pool, settings, path) if future.exception() else future)
                for path, future in pending
            )
    finally:
        pool.terminate_workers()


def _create_pool(job_count: int) -> ProcessPoolExecutor:
    """Ctrl-C reaches the whole process group. Only the parent handles it, and terminates the workers."""
    return ProcessPoolExecutor(job_count, initializer=signal.signal, initargs=(signal.SIGINT, signal.SIG_IGN))


def _submit_log(pool: ProcessPoolExecutor, settings: Settings, path: str) -> Future[AuditRow]:
    try:
        return pool.submit(audit_log, settings, path)
    except BrokenProcessPool as error:
        future: Future[AuditRow] = Future()
        future.set_exception(error)
        return future


class _WarningCollector(logging.Handler):
    def __init__(self, warnings: list[str]) -> None:
        super().__init__()
        self._warnings = warnings

    def emit(self, record: logging.LogRecord) -> None:
        self._warnings.append(record.getMessage())


def audit_log(settings: Settings, path: str) -> AuditRow:
    row = AuditRow(path)
    logger, collector = logging.getLogger("navwatch"), _WarningCollector(row.warnings)
    logger.addHandler(collector)
    try:
        _monitor_log(settings, row)
    except InputError as error:
        row.error = str(error)
    except Exception as error:  # a read error, or a defect in navwatch, must not stop the other logs
        row.error = f"Cannot audit {path}: {type(error).__name__}: {error}"
    finally:
        logger.removeHandler(collector)
    return row


def _monitor_log(settings: Settings, row: AuditRow) -> None:
    if os.path.exists(row.log) and not (os.path.isfile(row.log) or os.path.isdir(row.log)):
        raise InputError(f"{row.log} is not a file. Make a log of it with `watch --record FILE`.")
    history = IncidentHistory()
    source = os.path.join(os.curdir, row.log) if _is_address(row.log) else row.log
    with Session(replace(settings, source=source)) as session:
        for records, epochs in session.iter_batches():
            history.add_records(records, epochs)
            history.trim_incidents(MAX_INCIDENT_ROWS)
            if isinstance(summary := records[-1], Summary):
                row.duration_s, row.simulated = summary.duration_s, summary.simulated
    row.start_utc, row.incident_count = history.clock.format_utc(0.0), history.incidents.total_count
    row.incidents = [_convert_incident(incident, history.clock) for incident in history.incidents.rows]


def _is_address(path: str) -> bool:
    """Whether a file's name, such as `sim` or `-`, would be read as another kind of source."""
    try:
        return parse_address(path).kind != "file"
    except InputError:
        return True


def _convert_incident(incident: Incident, clock: PageClock) -> AuditIncident:
    lat_deg, lon_deg = incident.position_deg or (None, None)
    return AuditIncident(
        start_s=incident.start_s,
        duration_s=incident.duration_s,
        start_utc=clock.format_utc(incident.start_s),
        end_utc=clock.format_utc(incident.start_s + incident.duration_s) if incident.ended else None,
        ended=incident.ended,
        titles=incident.titles,
        cleared_by=incident.cleared_by,
        last_trusted_utc=None if incident.position_s is None else clock.format_utc(incident.position_s),
        last_trusted_lat_deg=lat_deg,
        last_trusted_lon_deg=lon_deg,
        evidence=[AuditEvidence(each.t_s, each.text, 1 + each.repeat_count) for each in incident.evidence],
        omitted_event_count=incident.omitted_event_count,
    )
