"""The order of several logs, and which of them continue each other."""

import logging
from bisect import bisect_left
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from difflib import SequenceMatcher
from itertools import chain
from math import inf
from operator import attrgetter
from pathlib import Path
from typing import Final, Literal, NamedTuple

from navwatch.config.errors import InputError

from ..links.recording import LogFile
from .feed import Feed
from .pipeline import build_no_epochs_error

MAX_JOIN_GAP_S: Final = 600.0
"""Across a shorter gap, such as midnight or a restart, one monitor continues."""
_TIMESTAMP_RESOLUTION_S: Final = 0.001
_TIED_GAP_S: Final = 5.0
"""Several receivers' logs may all rotate at midnight. Among shorter gaps, the most similar path continues."""
_MAX_CANDIDATE_COUNT: Final = 32


class LogSpan(NamedTuple):
    path: str
    kind: Literal["recording", "stream", "self_contained"]
    """A recording has arrival times. A self-contained log, such as a flight's, continues no other."""
    start_unix_s: float
    end_unix_s: float
    """Both are arrival times in a recording. Otherwise they are the receiver's, which may be false."""


class UndatedLogError(InputError):
    """The log has fixes, so it must not be left out, but it cannot be ordered."""


def read_log_span(path: str) -> LogSpan:
    """Raise `InputError` if the log has nothing usable."""
    with LogFile(Path(path)) as log:
        arrival_times_s = (arrival.unix_s for arrival in log.read_arrivals() if arrival.kind != "read")
        if log.is_recording and (start_unix_s := next(arrival_times_s, None)) is not None:
            return LogSpan(path, "recording", start_unix_s, max(chain([start_unix_s], arrival_times_s)))
    with LogFile(Path(path)) as log, _suppress_warnings():
        return _decode_log_span(path, log)


@contextmanager
def _suppress_warnings() -> Iterator[None]:
    """The decoder repeats them when the log is monitored."""
    logging.disable(logging.WARNING)
    try:
        yield
    finally:
        logging.disable(logging.NOTSET)


def _decode_log_span(path: str, log: LogFile) -> LogSpan:
    """The first and last dated fixes set the span, since a date is unreliable while there is no fix."""
    feed = Feed()
    batches = (feed.process_arrival(arrival) for arrival in log.read_arrivals())
    first_offset_s = last_offset_s = None
    has_fix = has_dated_fix = False
    duration_s = 0.0
    for epoch in chain.from_iterable(chain(batches, map(Feed.finish, [feed]))):
        duration_s, is_fix = epoch.t_s, epoch.fix == "gnss"
        has_fix |= is_fix
        if epoch.unix_s is not None and (is_fix or not has_dated_fix):
            last_offset_s = epoch.unix_s - epoch.t_s
            first_offset_s = first_offset_s if has_dated_fix else last_offset_s
            has_dated_fix |= is_fix
    if not feed.epoch_count:
        raise build_no_epochs_error(path, feed)
    if first_offset_s is None or last_offset_s is None:
        if has_fix:
            raise UndatedLogError(
                f"{path} has no date, so it cannot be ordered with the other logs. Report it by itself."
            )
        raise InputError(f"{path} has no date and no fix.")
    is_self_contained = feed.reads_whole_file or bool(log.embedded_roles)
    return LogSpan(
        path, "self_contained" if is_self_contained else "stream", first_offset_s, last_offset_s + duration_s
    )


def chain_logs(logs: Sequence[LogSpan]) -> list[list[LogSpan]]:
    """Group the logs into sequences in which each starts where the previous one ends, earliest first.

    A log that starts under a false clock therefore follows the log in which that clock began.
    """
    logs = sorted(logs, key=attrgetter("start_unix_s", "path"))
    sequences = {log: [log] for log in logs}
    for _, log, successor in sorted(_list_joins(logs)):
        head, tail = sequences[log], sequences[successor]
        if head is not tail and head[-1] is log and tail[0] is successor:
            head += tail
            sequences.update(dict.fromkeys(tail, head))
    return [sequences[log] for log in logs if sequences[log][0] is log]


def _list_joins(logs: Sequence[LogSpan]) -> Iterator[tuple[tuple[float, float], LogSpan, LogSpan]]:
    """Yield (cost, log, successor). `logs` is sorted by start time."""
    for log in logs:
        max_gap_s = {"recording": inf, "stream": MAX_JOIN_GAP_S, "self_contained": -inf}[log.kind]
        index = bisect_left(logs, log.end_unix_s - _TIMESTAMP_RESOLUTION_S, key=attrgetter("start_unix_s"))
        for successor in logs[index : index + _MAX_CANDIDATE_COUNT]:
            gap_s = successor.start_unix_s - log.end_unix_s
            if successor.kind == log.kind and gap_s <= max_gap_s:
                is_tied = gap_s <= _TIED_GAP_S
                similarity = SequenceMatcher(None, log.path, successor.path).ratio() if is_tied else 0.0
                yield (max(gap_s, _TIED_GAP_S), -similarity), log, successor
