"""`navwatch report`: the records of one or more logs as one self-contained HTML file."""

import base64
import gzip
import hashlib
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Final, NamedTuple

import msgspec

from ..epoch import Epoch
from ..outputs.console import escape_unprintable
from ..outputs.formatting import format_duration
from ..records import EpochRecord, Record, Summary
from . import STATIC_DIRECTORY
from .gpx import build_gpx
from .history import MAX_INCIDENT_ROWS, History
from .series import Series
from .sky import CELL_DEG, SkySurvey
from .track import DecimatedTrack, MapTracks

SIGNATURE: Final = rb".*<title>navwatch report"
# With MAX_INCIDENT_ROWS, these limits keep a report under 6 MB.
MAX_CHART_POINTS: Final = 20_000
MAX_TRACK_POINTS: Final = 10_000
MAX_REJECTED_TRACK_POINTS: Final = 2_000
MAX_OUTAGE_ROWS: Final = 3_000
MAX_UNREPORTED_CLOCK_OFFSET_S: Final = 60.0
"""More than any link's latency."""


class InjectionInterval(NamedTuple):
    """An outage or a fault injected with --outage or --fault."""

    option: str
    start_s: float
    duration_s: float


class Report:
    """Each log segment must end with its `Summary`. `annotations` describe how the logs were read."""

    def __init__(
        self,
        name: str,
        limit_m: float,
        annotations: Sequence[str] = (),
        injections: Sequence[InjectionInterval] = (),
    ) -> None:
        self._name, self._limit_m, self._injections = escape_unprintable(name), limit_m, injections
        self._annotations = annotations
        self.warnings: Sequence[str] = ()
        self.log_starts_s: Sequence[tuple[str, float]] = ()
        """With several logs: the name of each, and its start."""
        self._history = History(
            Series(limit_m, MAX_CHART_POINTS),
            MapTracks(DecimatedTrack(MAX_TRACK_POINTS), DecimatedTrack(MAX_REJECTED_TRACK_POINTS)),
        )
        self._sky = SkySurvey()
        self._summaries: list[Summary] = []
        self._segments_s: list[tuple[float, float]] = []
        self._t_s = 0.0
        self._first_fix_s: float | None = None
        self._trusted_fix_count = self._assumed_accuracy_count = 0
        self._clock_offset_s = 0.0
        """In a recording: the largest difference of a trusted fix's time from its arrival time."""

    def write(self, records: Sequence[Record], epochs: Sequence[Epoch]) -> None:
        history = self._history
        history.add_records(records, epochs)
        if (
            len(history.outages.rows) > 2 * MAX_OUTAGE_ROWS
            or len(history.incidents.rows) > 2 * MAX_INCIDENT_ROWS
        ):
            self._trim_rows()
        record_epochs = iter(epochs)
        for record in records:
            if isinstance(record, EpochRecord):
                self._add_epoch(record, next(record_epochs))
            elif isinstance(record, Summary):
                self._summaries.append(record)
                self._segments_s.append((self._t_s - record.duration_s, self._t_s))

    def compute_summary(self) -> Summary:
        """Sum the summaries of all segments. `duration_s` excludes the time between segments."""
        summaries, non_additive_fields = self._summaries, ("rejected_by_kind", "simulated")
        names = [name for name in Summary.__struct_fields__ if name not in non_additive_fields]
        return Summary(
            **{name: sum(getattr(summary, name) for summary in summaries) for name in names},
            rejected_by_kind=dict(
                sum((Counter(summary.rejected_by_kind) for summary in summaries), Counter[str]())
            ),
            simulated=any(summary.simulated for summary in summaries),
        )

    def to_gpx(self) -> bytes:
        self._trim_rows()
        history = self._history
        title = f"{self._name} (simulated)" if self.compute_summary().simulated else self._name
        title += (
            f" ({', '.join(escape_unprintable(injection.option) for injection in self._injections)})"
            if self._injections
            else ""
        )
        return build_gpx(title, history.tracks.estimated.get_points(), history.incidents.rows, history.clock)

    def to_html(self) -> bytes:
        self._trim_rows()
        sky = self._sky
        view = {
            **self._history.build_view(),
            "source": self._name,
            "limit_m": self._limit_m,
            "annotations": [escape_unprintable(annotation) for annotation in self._annotations],
            "warnings": [*self._list_caveats(), *map(escape_unprintable, self.warnings)],
            "log_starts_s": [(escape_unprintable(name), start_s) for name, start_s in self.log_starts_s],
            "injections": [
                injection._replace(option=escape_unprintable(injection.option))._asdict()
                for injection in self._injections
            ],
            "summary": self.compute_summary(),
            "segments_s": self._segments_s,
            "trusted_s": self._history.series.trusted_s,
            "first_fix_s": self._first_fix_s,
            "sky": {
                "cell_deg": CELL_DEG,
                "cells": sky.compute_cells(),
                "max_in_view_count": sky.max_in_view_count,
                "max_tracked_count": sky.max_tracked_count,
            },
            "gpx_gzip": gzip.compress(self.to_gpx(), compresslevel=6, mtime=0),
        }
        # Escape "<", so that no text from the log can close the script element that holds the data.
        data = msgspec.json.encode(view).replace(b"<", b"\\u003c")
        return _build_inlined_page().encode().replace(b"{{data}}", data)

    def _add_epoch(self, record: EpochRecord, epoch: Epoch) -> None:
        self._t_s = record.t_s
        self._sky.add_epoch(record, epoch)
        if self._first_fix_s is None and record.fix == "gnss":
            self._first_fix_s = record.t_s
        if record.trust.verdict == "trusted":
            self._trusted_fix_count += 1
            self._assumed_accuracy_count += record.trust.accuracy_from == "assumed"
            if epoch.unix_s is not None and epoch.arrival_s is not None:
                self._clock_offset_s = max(self._clock_offset_s, abs(epoch.unix_s - epoch.arrival_s))

    def _list_caveats(self) -> Iterator[str]:
        if self.compute_summary().simulated:
            yield "This data is simulated."
        if self._assumed_accuracy_count:
            yield (
                f"The accuracy of {self._assumed_accuracy_count:,} of the {self._trusted_fix_count:,} "
                "trusted fixes is assumed, since the log gives neither an accuracy nor HDOP for them."
            )
        if self._clock_offset_s > MAX_UNREPORTED_CLOCK_OFFSET_S:
            yield (
                "Times are the receiver's. The recording computer's clock differs from them by up to "
                f"{format_duration(self._clock_offset_s)}."
            )

    def _trim_rows(self) -> None:
        self._history.trim_outages(MAX_OUTAGE_ROWS)
        self._history.trim_incidents(MAX_INCIDENT_ROWS)


def _build_inlined_page() -> str:
    """Inline the scripts and styles. The content security policy allows only those, by their hashes."""
    hashes: dict[str, list[str]] = {"script": [], "style": []}

    def inline_file(link: re.Match[str]) -> str:
        tag = "script" if link["script"] else "style"
        text = _read_static_file(link[tag])
        hashes[tag].append(f"'sha256-{base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()}'")
        return f"<{tag}>{text}</{tag}>"

    link_pattern = r'<script src="(?P<script>.+?)"></script>|<link rel="stylesheet" href="(?P<style>.+?)">'
    page = re.sub(link_pattern, inline_file, _read_static_file("report.html"))
    csp_sources = "; ".join(f"{tag}-src {' '.join(sources)}" for tag, sources in hashes.items())
    return page.replace("{{csp_sources}}", csp_sources).replace(
        "{{licence}}", _read_static_file("uplot-LICENSE.txt")
    )


def _read_static_file(name: str) -> str:
    return (STATIC_DIRECTORY / name).read_text(encoding="utf-8")
