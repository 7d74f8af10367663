"""The conversion of arrivals to records, and the opening of logs, shared by every command."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack
from itertools import batched
from pathlib import Path
from typing import Final, NamedTuple

from navwatch.config.errors import InputError

from ..engine.monitor import Monitor
from ..epoch import Epoch
from ..links.arrival import SECONDARY_ROLES, Arrival, Role
from ..links.recording import LogFile
from ..records import Record, Summary
from .feed import Feed

_MAX_BATCH_EPOCHS: Final = 1000


class Batch(NamedTuple):
    records: list[Record]
    epochs: Sequence[Epoch] = ()
    """The source epoch of each `EpochRecord`, in the same order."""


type EpochScheduler = Callable[[list[Epoch]], Iterable[list[Epoch]]]
"""Yields decoded epochs in the groups in which they are monitored. It may delay, shift or drop them."""


class Pipeline:
    def __init__(
        self,
        feed: Feed,
        monitor: Monitor,
        simulated: bool = False,
        schedule_epochs: EpochScheduler = lambda epochs: (epochs,),
    ) -> None:
        self.feed, self.monitor, self._simulated = feed, monitor, simulated
        self._schedule_epochs = schedule_epochs

    def process_arrival(self, arrival: Arrival) -> Iterator[Batch]:
        if arrival.kind == "accept":
            yield Batch(self.monitor.accept_fix())
        elif epochs := self.feed.process_arrival(arrival):
            yield from map(self.process_epochs, self._schedule_epochs(epochs))
        if arrival.source and arrival.kind in ("lost", "restored"):
            event = "source_lost" if arrival.kind == "lost" else "source_restored"
            yield Batch([self.monitor.create_link_event(event, arrival.source, arrival.reason or None)])

    def finish_feed(self) -> Iterator[Batch]:
        """Monitor the remaining epochs, which for a whole-file format are all of them."""
        for epochs in batched(self.feed.finish(), _MAX_BATCH_EPOCHS, strict=False):
            yield from map(self.process_epochs, self._schedule_epochs(list(epochs)))

    def process_epochs(self, epochs: list[Epoch]) -> Batch:
        return Batch(self.monitor.process_epochs(epochs), epochs)

    def build_summary_batch(self) -> Batch:
        return build_summary(self.monitor, self.feed.line_count, self.feed.rejected_counts, self._simulated)


def build_summary(monitor: Monitor, line_count: int, rejected: Counter[str], simulated: bool) -> Batch:
    counts_by_kind = dict(sorted(rejected.items()))
    summary = Summary(
        lines=line_count,
        rejected=rejected.total(),
        rejected_by_kind=counts_by_kind,
        simulated=simulated,
        **monitor.get_summary_fields(),
    )
    return Batch([summary])


def align_log(feed: Feed, role: Role, log: LogFile, recorded_role: Role = "main") -> None:
    """Attach `log` to `feed` as the source for `role`. `recorded_role` selects a source of a recording."""
    align = feed.align_telemetry if role == "telemetry" else feed.align_second
    align(log.read_chunks(recorded_role), str(log.path))


def open_log(path: Path, feed: Feed, files: ExitStack, overridden_roles: Sequence[Role] = ()) -> LogFile:
    """Also attach a recording's embedded telemetry and second receiver, except `overridden_roles`."""
    log = files.enter_context(LogFile(path))
    for role in log.embedded_roles:
        if role not in overridden_roles:
            align_log(feed, role, files.enter_context(LogFile(path)), role)
    return log


def build_no_epochs_error(name: str, feed: Feed) -> InputError:
    return InputError(f"{name} has no usable position sentence. {feed.explain_missing_epochs()}")


def read_epochs(
    path: Path | str, telemetry: Path | str | None = None, second: Path | str | None = None
) -> Iterator[Epoch]:
    """Yield a log's epochs as `watch` would decode them, without monitoring them."""
    feed = Feed()
    secondary_paths = {
        role: Path(secondary_path)
        for role, secondary_path in zip(SECONDARY_ROLES, (telemetry, second), strict=True)
        if secondary_path
    }
    with ExitStack() as files:
        log = open_log(Path(path), feed, files, list(secondary_paths))
        for role, secondary_path in secondary_paths.items():
            align_log(feed, role, files.enter_context(LogFile(secondary_path)))
        for arrival in log.read_arrivals():
            if arrival.kind != "accept":
                yield from feed.process_arrival(arrival)
        yield from feed.finish()
    if not feed.epoch_count:
        raise build_no_epochs_error(str(path), feed)
