"""The tracks of a GPX file. gpxpy parses it after the whole file is read."""

import re
from collections.abc import Iterable, Iterator
from datetime import UTC, datetime
from typing import Final

lazy import gpxpy.gpx

from navwatch.config.errors import InputError

from ..epoch import ReceiverDop
from .reports import FixReport, Report, UsedReport
from .timing.timestamps import to_day_and_tod_ms

MAX_FILE_BYTES: Final = 64 << 20
"""About 500,000 points. gpxpy needs over ten times a file's size in memory."""
_HEADER: Final = re.compile(rb"(\xef\xbb\xbf)?\s*(<[?!].{0,4000}?)?<gpx[\s>]", re.DOTALL)
_POINT_END: Final = b"</trkpt>"


class GpxReader:
    def __init__(self) -> None:
        self.name = "gpx"
        self.message_count = 0
        self.corrupt_count = 0
        self._document = bytearray()

    def matches_header(self, head: bytes) -> bool:
        return _HEADER.match(head) is not None

    def feed_bytes(self, data: bytes) -> Iterable[Report]:
        self._document += data
        if len(self._document) > MAX_FILE_BYTES:
            raise InputError(f"The GPX file is over {MAX_FILE_BYTES >> 20} MiB. Split it into several files.")
        return ()

    def finish_log(self) -> Iterator[Report]:
        """Segments are put in order of time, since a plotter may export its tracks in any order."""
        segments = [segment.points for track in self._parse_document().tracks for segment in track.segments]
        timed_segments = [
            [(_to_utc(point.time), point) for point in points if point.time] for points in segments
        ]
        if not any(timed_segments):
            raise InputError(
                "The GPX file has no track point with a time. Export a recorded track with its times, "
                "and not a route or waypoints."
            )
        self.message_count += sum(map(len, segments))
        self.corrupt_count += sum(map(len, segments)) - sum(map(len, timed_segments))
        for timed_points in sorted(filter(None, timed_segments), key=lambda each: each[0][0]):
            for timestamp, point in timed_points:
                yield from _build_reports(timestamp, point)

    def _parse_document(self) -> gpxpy.gpx.GPX:
        document, self._document = self._document, bytearray()
        if b"</gpx" not in document and (end := document.rfind(_POINT_END)) >= 0:  # The logger was stopped.
            document[end:] = _POINT_END + b"</trkseg></trk></gpx>"
            self.message_count = self.corrupt_count = 1
        try:
            return gpxpy.parse(document.decode("utf-8-sig", "replace").strip())
        except (gpxpy.gpx.GPXException, ValueError, OverflowError) as error:
            raise InputError(f"The GPX file is not valid: {error!s:.200}. Export it again.") from None


def _to_utc(timestamp: datetime) -> datetime:
    return timestamp.astimezone(UTC) if timestamp.tzinfo else timestamp.replace(tzinfo=UTC)


def _build_reports(timestamp: datetime, point: gpxpy.gpx.GPXTrackPoint) -> Iterator[Report]:
    day, tod_ms = to_day_and_tod_ms(timestamp)
    yield FixReport(
        fix="none" if point.type_of_gpx_fix == "none" else "gnss",
        day=day,
        tod_ms=tod_ms,
        lat_deg=point.latitude,
        lon_deg=point.longitude,
        altitude_m=point.elevation,
        speed_mps=point.speed,
        course_deg=point.course,
        used_count=None if point.satellites is None else int(point.satellites),
        is_2d=point.type_of_gpx_fix == "2d",
    )
    dop = ReceiverDop(point.position_dilution, point.horizontal_dilution, point.vertical_dilution)
    if dop.pdop or dop.hdop or dop.vdop:
        yield UsedReport(dop=dop)
