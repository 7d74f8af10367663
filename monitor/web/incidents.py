"""Incidents: each interval with a fault condition, with its time, position and evidence."""

from operator import attrgetter
from textwrap import shorten
from typing import Final

from msgspec import Struct

from navwatch.models.earth import compute_distance_m

from ..engine.alarms import CLEAR_DELAY_S, FIRST_FIX_TIMEOUT_S
from ..outputs import formatting
from ..records import AlarmEvent, EpochRecord, Event, LinkEvent, OutageEnd, OutageStart, TrustEvent
from .outages import round_position_deg
from .series import State, round_up_m

MIN_OUTAGE_DURATION_S: Final = 10.0
"""A shorter outage with no other fault is listed among the outages, but is not an incident."""
MAX_EVIDENCE_COUNT: Final = 12
LATEST_EVIDENCE_COUNT: Final = 4
"""Beyond `MAX_EVIDENCE_COUNT`, an incident keeps its earliest evidence and this many of the latest kinds."""
MAX_EVIDENCE_CHARACTERS: Final = 300
_LINK_TITLES: Final = {
    "source_lost": "Link lost",
    "source_switched": "Receiver changed",
    "sensor_excluded": "Sensor excluded",
}
_FAULT_EVENTS: Final = {"jamming_start", "limit_exceeded", "alarm_raised", *_LINK_TITLES}
_FOLLOW_UP_EVENTS: Final = {"trust_changed", "fix_accepted", "jamming_end", "outage_end", "source_restored"}
_TITLES: Final = {
    State.REJECTED: formatting.STATE_LABELS["rejected"][0],
    State.PAST_LIMIT: formatting.STATE_LABELS["limit_passed"][0],
    State.SUSPECT: formatting.STATE_LABELS["suspect"][0],
    State.JAMMED: formatting.STATE_LABELS["jammed"][0],
    State.NO_FIX: formatting.STATE_LABELS["no_fix"][0],
    State.ACQUIRING: "No first fix",
}


class Evidence(Struct, array_like=True):
    t_s: float
    text: str
    repeat_count: int = 0
    """The number of later events of the same kind in this incident."""
    last_repeat_s: float | None = None


class Incident(Struct, omit_defaults=True):
    number: int
    start_s: float
    worst_state: State
    titles: list[str]
    evidence: list[Evidence]
    omitted_event_count: int = 0
    position_deg: tuple[float, float] | None = None
    """The last trusted fix before the first epoch without one, or else before the incident."""
    position_s: float | None = None
    duration_s: float = 0.0
    ended: bool = False
    lasts_to_log_end: bool = False
    cleared_by: str | None = None
    """The evidence that ended the last doubt, as text. `None` while the fix is doubted."""
    suspect_position_deg: tuple[float, float] | None = None
    """The first suspect fix."""
    rejected_position_deg: tuple[float, float] | None = None
    """The rejected fix that was furthest from the estimated position."""
    rejected_offset_m: float | None = None


class IncidentLog:
    """Like an alarm, an incident stays open until no fault has occurred for the alarm's clear delay.

    `rows` is unbounded: the caller removes rows.
    """

    def __init__(self) -> None:
        self.rows: list[Incident] = []
        self.total_count = 0
        self._open_incident: Incident | None = None
        self._evidence_by_key: dict[object, Evidence] = {}
        self._last_record: EpochRecord | None = None
        self._last_trusted_record: EpochRecord | None = None
        self._has_lost_trust = False
        """The open incident has had an outage or an untrusted fix, so its position is final."""
        self._is_after_gap = False
        self._is_doubted = False
        """The last fix was not trusted. Losing the fix does not end the doubt."""
        self._exclusion_incidents: dict[str, Incident] = {}
        """For each excluded sensor: the incident in which it was excluded."""
        self._pending_outage: OutageStart | None = None
        """An outage in progress that is not yet part of an incident."""

    def add_epoch(self, record: EpochRecord, state: State, is_after_gap: bool) -> None:
        incident, trust, pending_outage = self._open_incident, record.trust, self._pending_outage
        if trust.verdict != "none":
            self._is_doubted = trust.verdict != "trusted"
        if state is State.NO_FIX:
            is_fault = (
                self._is_doubted
                or pending_outage is None
                or record.t_s - pending_outage.t_s >= MIN_OUTAGE_DURATION_S
            )
        else:
            is_fault = state > State.NO_FIX or (state is State.ACQUIRING and incident is not None)
        if is_fault:
            incident = self._extend_incident(record.t_s, state)
            if state is State.PAST_LIMIT and record.drift and record.drift.seconds_to_limit != 0:
                self._note_own_limit_passed(incident, record.t_s)
            if trust.verdict != "trusted":
                self._handle_trust_loss(incident)
            if trust.jamming:
                self._extend_incident(record.t_s, State.JAMMED)
            if trust.verdict == "rejected":
                _update_rejected_position(incident, record)
                if trust.limit == "passed":
                    self._extend_incident(record.t_s, State.PAST_LIMIT)
            elif trust.verdict == "suspect" and not incident.suspect_position_deg:
                incident.suspect_position_deg = round_position_deg(record.lat_deg, record.lon_deg)
        elif incident and not incident.ended:
            incident.duration_s, incident.ended = round(record.t_s - incident.start_s, 3), True
        elif incident and record.t_s > incident.start_s + incident.duration_s + CLEAR_DELAY_S:
            self._open_incident = None
        self._last_record, self._is_after_gap = record, is_after_gap
        if trust.verdict == "trusted":
            self._last_trusted_record = record

    def add_event(self, event: Event) -> None:
        if isinstance(event, OutageStart):
            self._pending_outage = event
        elif (
            isinstance(event, OutageEnd) and self._pending_outage and event.duration_s < MIN_OUTAGE_DURATION_S
        ):
            self._pending_outage = None
        elif self._is_fault_event(event):
            self._add_fault_event(event)
        elif self._open_incident and event.event in _FOLLOW_UP_EVENTS:
            self._add_evidence(self._open_incident, event)
        if self._open_incident and isinstance(event, TrustEvent) and event.event == "trust_changed":
            self._open_incident.cleared_by = (
                formatting.CLEARED_BY_TEXTS[event.cleared_by] if event.cleared_by else None
            )
        elif isinstance(event, LinkEvent):
            self._track_exclusion(event)

    def _track_exclusion(self, event: LinkEvent) -> None:
        """A sensor can be restored long after the incident in which it was excluded has ended."""
        if event.event == "sensor_excluded" and self._open_incident:
            self._exclusion_incidents[event.source] = self._open_incident
        elif event.event == "sensor_restored" and (
            incident := self._exclusion_incidents.pop(event.source, None)
        ):
            if incident is self._open_incident:
                self._add_evidence(incident, event)
            else:
                incident.evidence.append(Evidence(round(event.t_s, 3), _format_evidence(event, False)))

    def end_segment(self) -> None:
        if self._open_incident and not self._open_incident.ended:
            self._open_incident.lasts_to_log_end = True
        for source, incident in self._exclusion_incidents.items():
            sensor = formatting.SENSOR_TEXTS.get(source, source)
            end_s = self._last_record.t_s if self._last_record else incident.start_s
            incident.evidence.append(Evidence(end_s, f"The log ended with {sensor} still excluded."))
        self._exclusion_incidents.clear()
        self._is_doubted = False
        self._open_incident = self._last_record = self._last_trusted_record = self._pending_outage = None

    def _is_fault_event(self, event: Event) -> bool:
        ends_long_gap = isinstance(event, OutageEnd) and self._pending_outage is not None
        is_doubt = event.event == "trust_changed" and event.verdict in ("suspect", "rejected")
        return ends_long_gap or is_doubt or event.event in _FAULT_EVENTS

    def _add_fault_event(self, event: Event) -> None:
        in_outage = self._pending_outage is not None
        alarm_delay_s = FIRST_FIX_TIMEOUT_S if event.alarm == "no_first_fix" else 0.0
        incident = self._extend_incident(
            max(0.0, event.t_s - alarm_delay_s) if self._open_incident is None else event.t_s
        )
        if event.event in _LINK_TITLES:
            _add_title(incident, _LINK_TITLES[event.event])
        elif in_outage and event.event == "limit_exceeded":  # a gap has no epoch with this state
            self._extend_incident(event.t_s, State.PAST_LIMIT)
        self._add_evidence(incident, event)

    def _extend_incident(self, t_s: float, state: State | None = None) -> Incident:
        """Extend the open incident to `t_s`, or start an incident if none is open."""
        outage, self._pending_outage = self._pending_outage, None
        if self._open_incident is None:
            self.total_count += 1
            start_s = round(outage.t_s if outage else t_s, 3)
            self._open_incident = Incident(self.total_count, start_s, State.NO_FIX, [], [])
            self._evidence_by_key, self._has_lost_trust = {}, False
            self._set_position(self._open_incident)
            self.rows.append(self._open_incident)
        incident = self._open_incident
        incident.duration_s, incident.ended = round(t_s - incident.start_s, 3), False
        if outage:
            self._handle_trust_loss(incident)
            self._add_evidence(incident, outage)
            if outage.cause != "rejected":
                _add_title(incident, "No data" if outage.cause == "silence" else _TITLES[State.NO_FIX])
        if state is not None and state is not State.NO_FIX:
            incident.worst_state = max(incident.worst_state, state)
            _add_title(incident, _TITLES[state])
        return incident

    def _note_own_limit_passed(self, incident: Incident, t_s: float) -> None:
        """Limit events follow the inertial unit's radius, so none reports this."""
        if self._last_record and self._last_record.trust.limit != "passed":
            self._append_evidence(
                incident, "own_limit", t_s, "Our position passed the limit before the inertial unit's own."
            )

    def _handle_trust_loss(self, incident: Incident) -> None:
        if not self._has_lost_trust:
            self._has_lost_trust = True
            self._set_position(incident)

    def _set_position(self, incident: Incident) -> None:
        if record := self._last_trusted_record:
            incident.position_deg = round_position_deg(record.trust.lat_deg, record.trust.lon_deg)
            incident.position_s = round(record.t_s, 3)

    def _add_evidence(self, incident: Incident, event: Event) -> None:
        ends_gap = self._is_after_gap or (self._last_record is not None and event.t_s > self._last_record.t_s)
        self._append_evidence(
            incident, _get_evidence_key(event), event.t_s, _format_evidence(event, ends_gap)
        )

    def _append_evidence(self, incident: Incident, key: object, t_s: float, text: str) -> None:
        t_s = round(t_s, 3)
        if earlier := self._evidence_by_key.get(key):
            earlier.repeat_count, earlier.last_repeat_s = earlier.repeat_count + 1, t_s
            return
        if len(self._evidence_by_key) >= MAX_EVIDENCE_COUNT:
            omitted = self._evidence_by_key.pop(list(self._evidence_by_key)[-LATEST_EVIDENCE_COUNT])
            incident.evidence.remove(omitted)
            incident.omitted_event_count += 1 + omitted.repeat_count
        self._evidence_by_key[key] = Evidence(t_s, shorten(text, MAX_EVIDENCE_CHARACTERS, placeholder="…"))
        incident.evidence.append(self._evidence_by_key[key])


_get_evidence_key = attrgetter("event", "verdict", "reasons", "cleared_by", "cause", "alarm", "source")


def _add_title(incident: Incident, title: str) -> None:
    if title not in incident.titles:
        incident.titles.append(title)


def _update_rejected_position(incident: Incident, record: EpochRecord) -> None:
    estimated_deg = round_position_deg(record.trust.lat_deg, record.trust.lon_deg)
    reported_deg = round_position_deg(record.lat_deg, record.lon_deg)
    if (
        estimated_deg
        and reported_deg
        and (offset_m := compute_distance_m(*estimated_deg, *reported_deg))
        > (incident.rejected_offset_m or 0.0)
    ):
        incident.rejected_position_deg, incident.rejected_offset_m = reported_deg, round_up_m(offset_m)


def _format_evidence(event: Event, ends_gap: bool) -> str:
    """Radii are omitted: the tables and charts show them, so that each is rounded only once."""
    if isinstance(event, OutageStart):
        return f"An outage began: {formatting.CAUSE_TEXTS[event.cause]}."
    if isinstance(event, OutageEnd):
        return "The outage ended."
    if event.event == "limit_exceeded":
        return "The limit had been passed before this." if ends_gap else "The limit was passed."
    if isinstance(event, AlarmEvent):
        return f"Alarm: {event.message.partition('. ')[0].rstrip('.')}."  # the rest repeats the evidence
    text = formatting.format_event(event)
    return text[0].upper() + text[1:]
