"""The state of the live page. The monitor thread writes it and the server thread reads it."""

import secrets
import statistics
import threading
import time
from collections import deque
from collections.abc import Collection, Sequence
from copy import replace
from typing import Final, NamedTuple

import msgspec

from ..decode.timing.clock import compute_silence_timeout_s
from ..epoch import Epoch
from ..outputs import formatting
from ..outputs.console import escape_unprintable
from ..records import (
    Alarm,
    AlarmEvent,
    Drift,
    EpochRecord,
    Event,
    LinkEvent,
    Record,
    SatelliteCounts,
    Trust,
    TrustEvent,
)
from .doubts import describe_clearing_conditions
from .headline import build_page_headline, format_radius_basis
from .history import History
from .links import LinkStatus
from .series import Series
from .sky import list_satellites
from .track import MapTracks, RecentTrack, classify_basis

CHART_WINDOW_S: Final = 1800.0
MAX_CHART_POINTS: Final = 500
MAX_TRACK_POINTS: Final = 600
MAX_TABLE_ROWS: Final = 20
LATEST_TABLE_ROWS: Final = 10
MIN_STALE_TIMEOUT_S = 5.0
STALE_TIMEOUT_PERIODS: Final = 2.5


class RaisedAlarm(NamedTuple):
    id: str
    """Unique, even across restarts. The browser stores the IDs of silenced alarms."""
    t_s: float
    message: str


class LiveSnapshot(NamedTuple):
    name: str | None
    simulated: bool
    limit_m: float
    record: EpochRecord | None
    epoch: Epoch
    age_s: float | None
    """Of `record`."""
    active_alarms: Collection[Alarm]
    is_link_up: dict[str, bool]
    event_counts: dict[str, int]


class LiveState:
    def __init__(self, limit_m: float, links: LinkStatus, simulated: bool, name: str | None = None) -> None:
        self._limit_m, self._links, self._simulated = limit_m, links, simulated
        self._name = name and escape_unprintable(name)
        self._lock = threading.Lock()  # never held during network I/O
        self._history = History(
            Series(limit_m, MAX_CHART_POINTS, CHART_WINDOW_S),
            MapTracks(RecentTrack(MAX_TRACK_POINTS), RecentTrack(MAX_TRACK_POINTS)),
        )
        self._record: EpochRecord | None = None
        self._epoch = Epoch(0.0)
        self._gap_record: EpochRecord | None = None
        """Shown instead of `_record` during a gap in a paced log, which has no records."""
        self._started_s = self._arrived_s = self._updated_s = time.monotonic()
        self._last_data_t_s: float | None = None
        self._periods_s: deque[float] = deque(maxlen=5)
        self._excluded_sensors: dict[str, LinkEvent] = {}
        self._alarms: dict[Alarm, RaisedAlarm] = {}
        self._alarm_count = 0
        self._trust_message = ""
        self._doubted_track_id: str | None = None
        """Identifies an unbroken run of doubted fixes, so that only the one that was shown is accepted."""
        self._has_ended = False
        self._cached_history: bytes | None = None

    def write(self, records: Sequence[Record], epochs: Sequence[Epoch]) -> None:
        with self._lock:
            self._cached_history = None
            if epochs:
                self._record_arrival(epochs)
            self._history.add_records(records, epochs)
            self._history.trim_outages(MAX_TABLE_ROWS, LATEST_TABLE_ROWS)
            self._history.trim_incidents(MAX_TABLE_ROWS, LATEST_TABLE_ROWS)
            for record in records:
                if isinstance(record, EpochRecord):
                    self._update_doubted_track_id(record.trust)
                    self._record = record
                elif isinstance(record, Event):
                    self._handle_event(record)
                else:
                    self._has_ended, self._doubted_track_id = True, None

    def show_gap(self, t_s: float, trust: Trust, drift: Drift | None) -> None:
        """Show the bound at `t_s` in a gap, from the time at which a live source would count as silent."""
        with self._lock:
            last = self._record
            if last and t_s - last.t_s >= compute_silence_timeout_s(self._epoch.period_s):
                self._gap_record = replace(
                    last,
                    t_s=t_s,
                    mode="prediction" if drift else last.mode,
                    fix="none",
                    lat_deg=None,
                    lon_deg=None,
                    satellites=SatelliteCounts(None, None, None),
                    dop=None,
                    trust=replace(trust, clearable_by=last.trust.clearable_by),
                    drift=drift,
                )
                self._updated_s, self._doubted_track_id = time.monotonic(), None

    def is_doubted_track(self, track_id: str) -> bool:
        with self._lock:
            return track_id == self._doubted_track_id

    def create_snapshot(self) -> LiveSnapshot:
        with self._lock:
            history, links = self._history, self._links
            return LiveSnapshot(
                self._name,
                self._simulated,
                self._limit_m,
                self._record,
                self._epoch,
                time.monotonic() - self._arrived_s if self._record else None,
                set(self._alarms),
                {role: not links.is_lost(role) for role in links.sources},
                {
                    "alarms": self._alarm_count,
                    "incidents": history.incidents.total_count,
                    "outages": history.outages.totals.outage_count,
                },
            )

    def build_status(self) -> dict[str, object]:
        """The present state. It is small, so that it arrives in time on a slow link."""
        with self._lock:
            record, silence_duration_s = self._gap_record or self._record, self._get_silence_duration_s()
            has_period = self._periods_s and silence_duration_s is None  # silent epochs come at 1 Hz
            period_s = statistics.median_low(self._periods_s) if has_period else 0.0
            return {
                "age_s": time.monotonic() - self._updated_s if record else None,
                "stale_timeout_s": max(MIN_STALE_TIMEOUT_S, STALE_TIMEOUT_PERIODS * period_s),
                "name": self._name,
                "source": escape_unprintable(self._links.sources["main"]),
                "simulated": self._simulated,
                "limit_m": self._limit_m,
                "clock": self._history.clock.build_view(),
                "headline": build_page_headline(record, silence_duration_s, self._links)._asdict(),
                "trust_message": self._trust_message if record and record.trust.reasons else "",
                "clearing_conditions": describe_clearing_conditions(record.trust) if record else [],
                "doubted_track_id": self._doubted_track_id,
                "record": record,
                "basis": record and classify_basis(record.trust),
                "radius_basis": record and format_radius_basis(record.trust),
                "ins_radius": record and formatting.format_ins_radius(record.drift),
                "silent": silence_duration_s is not None,
                "alarms": [
                    raised._asdict() | {"has_recovered": record is not None and _has_recovered(alarm, record)}
                    for alarm, raised in self._alarms.items()
                ],
                "lost_links": self._links.list_losses(),
                "excluded_sensors": [*map(formatting.format_event, self._excluded_sensors.values())],
                "ended": self._has_ended,
            }

    def encode_history_json(self) -> bytes:
        with self._lock:
            if self._cached_history is None:
                view = self._history.build_view() | {"satellites": list_satellites(self._epoch)}
                self._cached_history = msgspec.json.encode(view)
            return self._cached_history

    def _record_arrival(self, epochs: Sequence[Epoch]) -> None:
        now_s = time.monotonic()
        if self._record and not (self._epoch.is_silent or epochs[-1].is_silent):
            self._periods_s.append(now_s - self._arrived_s)
        self._epoch, self._gap_record = epochs[-1], None
        self._arrived_s = self._updated_s = now_s
        self._links.add_epoch(epochs[-1])
        for epoch in epochs:
            if not epoch.is_silent:
                self._last_data_t_s = epoch.t_s

    def _update_doubted_track_id(self, trust: Trust) -> None:
        last_reasons = self._record.trust.reasons if self._record else ()
        has_jumped = (trust.test_ratios or {}).get("jump", 0.0) > 1
        if trust.verdict not in ("suspect", "rejected"):
            self._doubted_track_id = None
        elif self._doubted_track_id is None or has_jumped or not {*trust.reasons} <= {*last_reasons}:
            self._doubted_track_id = secrets.token_hex(8)

    def _handle_event(self, event: Event) -> None:
        if isinstance(event, TrustEvent) and event.event == "trust_changed":
            self._trust_message = escape_unprintable(event.message)
        elif isinstance(event, AlarmEvent) and event.event == "alarm_raised":
            self._alarm_count += 1
            self._alarms[event.alarm] = RaisedAlarm(
                secrets.token_hex(8), event.t_s, escape_unprintable(event.message)
            )
        elif isinstance(event, AlarmEvent):
            self._alarms.pop(event.alarm, None)
        elif isinstance(event, LinkEvent) and event.event == "sensor_excluded":
            self._excluded_sensors[event.source] = event
        elif isinstance(event, LinkEvent) and event.event == "sensor_restored":
            self._excluded_sensors.pop(event.source, None)
        elif isinstance(event, LinkEvent):
            self._links.add_event(event)
        elif event.event == "outage_start":
            self._doubted_track_id = None

    def _get_silence_duration_s(self) -> float | None:
        if self._last_data_t_s is None:  # `t_s` stays 0 until the first data arrives
            return time.monotonic() - self._started_s
        if self._gap_record:
            return self._gap_record.t_s - self._last_data_t_s
        return self._epoch.t_s - self._last_data_t_s if self._epoch.is_silent else None


def _has_recovered(alarm: Alarm, record: EpochRecord) -> bool:
    """An alarm stays raised for a clear delay after its condition has ended."""
    trust = record.trust
    if trust.verdict != "trusted":
        return False
    return not trust.jamming if alarm == "jamming" else alarm == "fix_doubted" or trust.limit == "clear"
