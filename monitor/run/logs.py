"""Monitoring of several logs on one time axis."""

import logging
import os
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from copy import replace
from math import inf
from pathlib import Path
from typing import Final

from navwatch.config.errors import InputError
from navwatch.config.settings import Settings

from ..decode.timing.clock import shift_epoch
from ..epoch import Epoch
from ..injection import EpochInjector, parse_fault, parse_outage
from ..links.arrival import Arrival
from ..links.recording import LogFile
from ..records import EpochRecord, Summary
from .factory import build_monitor
from .inputs import Inputs
from .log_order import MAX_JOIN_GAP_S, LogSpan, UndatedLogError, chain_logs, read_log_span
from .pipeline import Batch, Pipeline

MIN_SEGMENT_GAP_S: Final = 1.0
_LOG: Final = logging.getLogger(__name__)


class JoinedLogs:
    """Logs that continue each other form a segment, which is monitored as their concatenation would be.

    Each segment has its own monitor, and ends with its own summary record. All records share one `t_s`
    axis, on which a segment that overlaps an earlier one in time is placed after it.
    """

    def __init__(
        self,
        settings: Settings,
        paths: Sequence[str],
        report_progress: Callable[[float], None] = lambda _: None,
    ) -> None:
        """Reads every log once, to order them. `report_progress` gets the fraction that has been read."""
        self._settings = settings
        self.warnings: list[str] = []
        """One message for each log that was left out or moved, with the reason."""
        self.starts_s: list[tuple[str, float]] = []
        """The base name of each log that has been opened, and its start on the shared axis."""
        unique_paths = list({os.path.realpath(path): path for path in paths}.values())
        logs: list[LogSpan] = []
        for index, path in enumerate(unique_paths):
            report_progress(index / len(unique_paths))
            logs += filter(None, [self._read_span(path)])
        if not logs:
            raise InputError("None of the logs has a date or a fix. Make a report of each by itself.")
        self._sequences = chain_logs(logs)
        self.logs = [log for sequence in self._sequences for log in sequence]
        self._get_log_fraction_read: Callable[[], float] = lambda: 0.0
        self._is_doubted = False

    def get_fraction_read(self) -> float:
        return (max(0, len(self.starts_s) - 1) + self._get_log_fraction_read()) / len(self.logs)

    def iter_batches(self) -> Iterator[Batch]:
        start_s, end_s, last_start_unix_s = 0.0, -MIN_SEGMENT_GAP_S, self.logs[0].start_unix_s
        latest_end_unix_s = -inf
        for pending_logs in map(deque, self._sequences):
            if pending_logs[0].start_unix_s < latest_end_unix_s:
                name = Path(pending_logs[0].path).name
                self._add_warning(f"{name} overlaps an earlier log in time, and is shown after it.")
            latest_end_unix_s = max(latest_end_unix_s, pending_logs[-1].end_unix_s)
            while pending_logs:
                start_unix_s = pending_logs[0].start_unix_s
                start_s = round(max(start_s + start_unix_s - last_start_unix_s, end_s + MIN_SEGMENT_GAP_S), 3)
                last_start_unix_s, self._is_doubted = start_unix_s, False
                for batch in self._monitor_segment(pending_logs, start_s):
                    for record in batch.records:
                        if isinstance(record, Summary):
                            end_s = start_s + record.duration_s
                            continue
                        record.t_s = round(record.t_s + start_s, 3)
                        if isinstance(record, EpochRecord) and record.trust.verdict != "none":
                            self._is_doubted = record.trust.verdict != "trusted"
                    yield batch

    def _monitor_segment(self, pending_logs: deque[LogSpan], start_s: float) -> Iterator[Batch]:
        """Consume `pending_logs` up to a long gap. A doubt outlasts any gap, as it does with `--state`."""
        settings, log = self._settings, pending_logs.popleft()
        with ExitStack() as files:
            inputs = Inputs(replace(settings, source=log.path, outages=(), faults=()), files)
            feed, monitor = inputs.feed, build_monitor(settings)
            if settings.outages or settings.faults:
                feed.injector = _OffsetInjector(settings, start_s)
            pipeline = Pipeline(feed, monitor, inputs.simulated)
            self._start_log(log, start_s, inputs.get_fraction_read)
            for arrival in inputs.open_arrivals():
                yield from pipeline.process_arrival(arrival)
            while pending_logs and (
                pending_logs[0].start_unix_s - log.end_unix_s <= MAX_JOIN_GAP_S or self._is_doubted
            ):
                log = pending_logs.popleft()
                if log.kind == "stream" and feed.decoder.text_formats.row_parser.keys:
                    yield from pipeline.process_arrival(Arrival("read", 0.0, data=b"\n"))  # ends the last row
                with LogFile(Path(log.path)) as file:
                    self._start_log(log, start_s + monitor.t_s + 0.001, file.get_fraction_read)
                    for arrival in file.read_arrivals():
                        yield from pipeline.process_arrival(arrival)
            yield from pipeline.finish_feed()
        yield pipeline.build_summary_batch()
        if log is not self.logs[-1]:
            feed.injector = None  # its incidents may yet happen in a later segment
        for warning in feed.iter_warnings():
            _LOG.warning(f"{log.path}: {warning}")

    def _start_log(self, log: LogSpan, start_s: float, get_fraction_read: Callable[[], float]) -> None:
        self.starts_s.append((Path(log.path).name, start_s))
        self._get_log_fraction_read = get_fraction_read

    def _read_span(self, path: str) -> LogSpan | None:
        try:
            return read_log_span(path)
        except InputError as error:
            if isinstance(error, UndatedLogError) or not Path(path).is_file():
                raise
            name = Path(path).name
            cause = str(error).replace(path, name).replace(str(Path(path)), name).partition(". ")[0]
            self._add_warning(f"Left out: {cause.rstrip('.')}.")  # without the remedy
            return None

    def _add_warning(self, text: str) -> None:
        self.warnings.append(text)
        _LOG.warning(text)


class _OffsetInjector(EpochInjector):
    """Schedules the outages and faults on the shared axis, for a segment that starts at `start_s`."""

    def __init__(self, settings: Settings, start_s: float) -> None:
        super().__init__(
            [outage for outage in map(parse_outage, settings.outages) if outage.end_s > start_s],
            [fault for fault in map(parse_fault, settings.faults) if fault.end_s > start_s],
        )
        self._start_s = start_s

    def process_epoch(self, epoch: Epoch, live: bool = False) -> Epoch | None:
        injected = super().process_epoch(shift_epoch(epoch, self._start_s), live)
        return injected and shift_epoch(injected, -self._start_s)
