"""The estimated and the rejected track: recent points for the live page, all of them for a report."""

from collections import deque
from enum import IntEnum
from typing import Final

from msgspec import Struct

from navwatch.models.earth import compute_distance_m

from ..records import EpochRecord, Trust

_INITIAL_SPACING_M: Final = 0.25
_SPACING_GROWTH_FACTOR: Final = 1.5


class Basis(IntEnum):
    """The source of a position, from best to worst."""

    TRUSTED = 0
    DEAD_RECKONING = 1
    SUSPECT = 2


class Point(Struct, array_like=True, gc=False):
    lat_deg: float
    lon_deg: float
    t_s: float
    segment_index: int
    """Points of different segments are not joined by a line."""
    dead_reckoning_s: float = 0.0
    """Cumulative time with that basis, as is `suspect_s`. Gives the fractions of a decimated step."""
    suspect_s: float = 0.0
    basis: Basis = Basis.TRUSTED


class RecentTrack:
    """The last `max_points` points, at most one per second."""

    def __init__(self, max_points: int) -> None:
        self._points: deque[Point] = deque(maxlen=max_points)

    def add_point(self, point: Point) -> None:
        if not self._points or int(point.t_s) != int(self._points[-1].t_s):
            self._points.append(point)

    def get_points(self) -> list[Point]:
        return [*map(_round_point, self._points)]


class DecimatedTrack:
    """The whole track, decimated by distance and not by time, so that a single outlier is kept."""

    def __init__(self, max_points: int) -> None:
        self._max_points = max_points
        self._spacing_m = _INITIAL_SPACING_M
        self._points: list[Point] = []
        self._skipped_point: Point | None = None
        """The latest point, if it was within `_spacing_m` of the last kept point."""

    def add_point(self, point: Point) -> None:
        self._append_if_distant(point)
        while len(self._points) >= self._max_points:
            self._spacing_m *= _SPACING_GROWTH_FACTOR
            points, self._points, self._skipped_point = self._get_unrounded_points(), [], None
            for old_point in points:
                self._append_if_distant(old_point)

    def get_points(self) -> list[Point]:
        return [*map(_round_point, self._get_unrounded_points())]

    def _get_unrounded_points(self) -> list[Point]:
        return [*self._points, self._skipped_point] if self._skipped_point else self._points

    def _append_if_distant(self, point: Point) -> None:
        if self._points:
            last = self._points[-1]
            step_m = compute_distance_m(last.lat_deg, last.lon_deg, point.lat_deg, point.lon_deg)
            if step_m < self._spacing_m:
                self._skipped_point = point
                return
            if self._skipped_point and step_m >= 2 * self._spacing_m:  # keep both ends of a jump
                self._points.append(self._skipped_point)
        self._points.append(point)
        self._skipped_point = None


class MapTracks:
    def __init__(
        self, estimated: RecentTrack | DecimatedTrack, rejected: RecentTrack | DecimatedTrack
    ) -> None:
        self.estimated, self.rejected = estimated, rejected
        self._segment_index = self._rejected_segment_index = 0
        self._last_point: Point | None = None
        self._outage_start_s: float | None = None
        self._reckoned_s = self._suspect_s = 0.0

    def start_outage(self, t_s: float) -> None:
        self._outage_start_s = t_s

    def end_segment(self) -> None:
        self._segment_index += 1
        self._rejected_segment_index += 1
        self._last_point = None

    def add_epoch(self, record: EpochRecord) -> None:
        trust, t_s = record.trust, record.t_s
        if trust.verdict != "rejected":
            self._rejected_segment_index += 1
        elif record.lat_deg is not None and record.lon_deg is not None:
            self.rejected.add_point(Point(record.lat_deg, record.lon_deg, t_s, self._rejected_segment_index))
        if trust.lat_deg is None or trust.lon_deg is None:
            return
        basis = classify_basis(trust)
        if self._last_point:
            self._accumulate_duration(self._last_point.t_s, t_s, max(basis, self._last_point.basis))
        self._last_point = Point(
            trust.lat_deg, trust.lon_deg, t_s, self._segment_index, self._reckoned_s, self._suspect_s, basis
        )
        self.estimated.add_point(self._last_point)

    def _accumulate_duration(self, start_s: float, end_s: float, basis: Basis) -> None:
        """`basis` is the worse of the step's two ends. A gap within the step counts as dead reckoning."""
        if basis is Basis.SUSPECT:
            self._suspect_s += end_s - start_s
        elif basis is Basis.DEAD_RECKONING:
            self._reckoned_s += end_s - start_s
        elif self._outage_start_s is not None:
            self._reckoned_s += end_s - self._outage_start_s
        self._outage_start_s = None


def classify_basis(trust: Trust) -> Basis:
    if trust.verdict == "trusted":
        return Basis.TRUSTED
    return Basis.SUSPECT if trust.position_from == "fix" else Basis.DEAD_RECKONING


def _round_point(point: Point) -> Point:
    """Round to about 0.1 m and to 1 ms, to reduce the size of the page."""
    return Point(
        round(point.lat_deg, 6),
        round(point.lon_deg, 6),
        round(point.t_s, 3),
        point.segment_index,
        round(point.dead_reckoning_s, 3),
        round(point.suspect_s, 3),
        point.basis,
    )
