"""The `Outage` type, the parser of `--outage`, and the lookup of the active outage by time."""

import re
from bisect import bisect_left, bisect_right
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Final, Literal, get_args

from navwatch.config.errors import InputError

type OutageKind = Literal["dead_reckoning", "no_fix", "blocked", "no_signal", "silence"]
OUTAGE_KINDS: tuple[OutageKind, ...] = get_args(OutageKind.__value__)
"""In order of increasing severity. Where outages overlap, the most severe one applies."""

UNTIL_END_S: Final = 1e11
"""The duration of START+end. It exceeds that of any feed, and is finite because JSON has no infinity."""
_NUMBER_PATTERN = r"\s*([0-9]{1,12}(?:\.[0-9]*)?|\.[0-9]+)\s*"


@dataclass(frozen=True)
class Outage:
    start_s: float
    duration_s: float
    kind: OutageKind = "no_fix"
    sector_deg: tuple[float, float] = (0.0, 180.0)
    """For "blocked": the blocked azimuth range, clockwise from the first value to the second."""

    @property
    def end_s(self) -> float:
        return round(self.start_s + self.duration_s, 6)

    def blocks_signal(self, azimuth_deg: float | None) -> bool:
        """Whether the signal of a satellite at `azimuth_deg` is lost."""
        if self.kind == "blocked" and azimuth_deg is not None:
            first_deg, last_deg = self.sector_deg
            return (azimuth_deg - first_deg) % 360 < ((last_deg - first_deg) % 360 or 360)
        return self.kind == "no_signal"


def parse_span(text: str) -> tuple[float, float] | None:
    """Parse START+SECONDS or START+end. Return `None` if `text` is malformed or SECONDS is 0."""
    span = re.fullmatch(rf"{_NUMBER_PATTERN}\+(?:{_NUMBER_PATTERN}|\s*end\s*)", text, re.IGNORECASE)
    if not span:
        return None
    duration_s = float(span[2]) if span[2] else UNTIL_END_S
    return (float(span[1]), duration_s) if duration_s else None


def parse_outage(text: str) -> Outage:
    span_text, _, kind_text = text.partition(":")
    span = parse_span(span_text)
    if not span:
        raise InputError(
            f"{text!r} is not an outage. Write START+SECONDS[:KIND] with SECONDS above 0 or `end`, "
            "such as 300+60."
        )
    name, has_sector, sector = kind_text.partition("=")
    kind = name.strip().lower().replace("-", "_") or "no_fix"
    if kind not in OUTAGE_KINDS:
        raise InputError(f"{name!r} is not a kind of outage. Use one of {', '.join(OUTAGE_KINDS)}.")
    if not has_sector:
        return Outage(*span, kind)
    azimuths = re.fullmatch(rf"{_NUMBER_PATTERN}-{_NUMBER_PATTERN}", sector)
    if kind != "blocked" or not azimuths or max(map(float, azimuths.groups())) > 360:
        raise InputError(
            f"{kind_text!r} is not a blocked sector. Give azimuths up to 360, as in blocked=270-90."
        )
    return Outage(*span, kind, (float(azimuths[1]), float(azimuths[2])))


class OutageSchedule:
    """Maps each time to the outage that is active then."""

    def __init__(self, outages: Iterable[Outage]) -> None:
        by_severity = sorted(outages, key=lambda outage: OUTAGE_KINDS.index(outage.kind))
        self._boundaries_s = sorted(
            {boundary_s for outage in by_severity for boundary_s in (outage.start_s, outage.end_s)}
        )
        self._outage_by_interval: list[Outage | None] = [None] * (len(self._boundaries_s) + 1)
        for outage in by_severity:
            first_index, last_index = (
                bisect_right(self._boundaries_s, outage.start_s),
                bisect_left(self._boundaries_s, outage.end_s),
            )
            self._outage_by_interval[first_index : last_index + 1] = [outage] * (last_index + 1 - first_index)

    def get_outage_at(self, t_s: float) -> Outage | None:
        return self._outage_by_interval[bisect_right(self._boundaries_s, t_s)]

    def find_outage_end_s(self, t_s: float) -> float:
        """Return the end time of the contiguous outages that cover `t_s`."""
        return self._boundaries_s[
            self._outage_by_interval.index(None, bisect_right(self._boundaries_s, t_s)) - 1
        ]
