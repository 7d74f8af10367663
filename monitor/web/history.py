"""The record history that the live page, the report and the audit keep."""

from collections.abc import Callable, Sequence
from operator import attrgetter
from typing import Final

from ..epoch import Epoch
from ..records import EpochRecord, Event, OutageEnd, OutageStart, Record
from .clock import PageClock
from .incidents import Incident, IncidentLog
from .outages import OutageLog, OutageRow
from .series import Series, State, classify_state
from .track import MapTracks

MAX_INCIDENT_ROWS: Final = 1_000
"""In a report, and in a row of an audit."""


class IncidentHistory:
    """A `Summary` ends a log segment. Further records, with later `t_s`, may follow it."""

    def __init__(self) -> None:
        self.clock, self.incidents = PageClock(), IncidentLog()

    def add_records(self, records: Sequence[Record], epochs: Sequence[Epoch]) -> None:
        epoch_iterator = iter(epochs)
        for record in records:
            if isinstance(record, EpochRecord):
                self._add_epoch(record, next(epoch_iterator), classify_state(record.trust, record.mode))
            elif isinstance(record, Event):
                self._add_event(record)
            else:
                self._end_segment()

    def trim_incidents(self, max_count: int, latest_count: int = 0) -> None:
        """Keep the latest `latest_count`, and then the most severe and the longest."""
        _trim_rows(self.incidents.rows, max_count, latest_count, attrgetter("worst_state", "duration_s"))

    def _add_epoch(self, record: EpochRecord, epoch: Epoch, state: State) -> None:
        self.clock.add_epoch(record, epoch)
        self.incidents.add_epoch(record, state, epoch.after_gap)

    def _add_event(self, event: Event) -> None:
        self.incidents.add_event(event)

    def _end_segment(self) -> None:
        self.clock.end_segment()
        self.incidents.end_segment()


class History(IncidentHistory):
    """Adds the charts, the tracks and the outages."""

    def __init__(self, series: Series, tracks: MapTracks) -> None:
        super().__init__()
        self.series, self.tracks, self.outages = series, tracks, OutageLog()

    def trim_outages(self, max_count: int, latest_count: int = 0) -> None:
        """Keep the latest `latest_count`, and then those outside their radius and the longest."""
        _trim_rows(
            self.outages.rows, max_count, latest_count, lambda row: (bool(row.outside_radius), row.duration_s)
        )

    def build_view(self) -> dict[str, object]:
        return {
            "clock": self.clock.build_view(),
            "series": self.series.build_view(),
            "track": self.tracks.estimated.get_points(),
            "rejected_track": self.tracks.rejected.get_points(),
            "incidents": self.incidents.rows,
            "incident_count": self.incidents.total_count,
            "outages": self.outages.rows,
            "totals": self.outages.totals,
        }

    def _add_epoch(self, record: EpochRecord, epoch: Epoch, state: State) -> None:
        super()._add_epoch(record, epoch, state)
        self.series.add_epoch(record, epoch, state)
        self.tracks.add_epoch(record)
        self.outages.add_epoch(record, epoch.after_gap)

    def _add_event(self, event: Event) -> None:
        super()._add_event(event)
        self.outages.add_event(event)
        if isinstance(event, OutageStart):
            self.series.start_outage(event.t_s)
            self.tracks.start_outage(event.t_s)
        elif isinstance(event, OutageEnd):
            self.series.end_outage(event)

    def _end_segment(self) -> None:
        super()._end_segment()
        for collector in (self.series, self.tracks, self.outages):
            collector.end_segment()


def _trim_rows[Row: (Incident, OutageRow)](
    rows: list[Row], max_count: int, latest_count: int, get_priority: Callable[[Row], tuple[float, float]]
) -> None:
    """The last row can still grow, so it is always kept."""
    if len(rows) > max_count:
        latest_count = max(1, latest_count)
        earlier = sorted(rows[:-latest_count], key=get_priority)[latest_count - max_count :]
        rows[:-latest_count] = sorted(earlier, key=attrgetter("number"))
