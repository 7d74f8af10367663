"""The limits that apply to each outage and fault of a test."""

from typing import Final, Literal, NamedTuple

from navwatch.config.plan import Expectations, IncidentExpectations, Procedure

from ..injection import parse_fault, parse_outage
from ..injection.changes import Incident

type LimitKey = Literal[
    "max_error_m",
    "max_time_error_s",
    "max_dead_reckoning_error_m",
    "flags_within_s",
    "recovers_within_s",
    "keeps_position_for_s",
    "min_accuracy_coverage",
]
NO_OVERRIDES: Final = IncidentExpectations()


class CheckedIncident(NamedTuple):
    incident: Incident
    overrides: IncidentExpectations = NO_OVERRIDES

    def overrides_limit(self, key: LimitKey) -> bool:
        return getattr(self.overrides, key) is not None

    def get_limit(self, key: LimitKey, expectations: Expectations) -> float | None:
        return get_limit(key, self.overrides if self.overrides_limit(key) else expectations)

    def is_active_at(self, t_s: float) -> bool:
        return self.incident.start_s <= t_s < self.incident.end_s


def get_limit(key: LimitKey, expectations: IncidentExpectations) -> float | None:
    """Return `None` if the check is omitted or disabled."""
    limit: float | bool | None = getattr(expectations, key)
    return None if limit is False else limit


def parse_incidents(procedure: Procedure) -> list[CheckedIncident]:
    incidents = []
    for outage in procedure.outages:
        text, overrides = (outage, NO_OVERRIDES) if isinstance(outage, str) else (outage.outage, outage)
        incidents.append(CheckedIncident(parse_outage(text), overrides))
    for fault in procedure.faults:
        text, overrides = (fault, NO_OVERRIDES) if isinstance(fault, str) else (fault.fault, fault)
        incidents.append(CheckedIncident(parse_fault(text), overrides))
    return incidents
