"""The track as GPX 1.1. Suspect and rejected fixes are omitted: a plotter would draw them as valid."""

from collections.abc import Iterator, Sequence
from itertools import groupby
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from navwatch.models.earth import wrap_angle_deg

from .clock import PageClock
from .incidents import Incident
from .track import Basis, Point

SIGNATURE = rb'<\?xml[^>]*>\s*<gpx [^>]*creator="navwatch"'
_TRACK_NAMES = {Basis.TRUSTED: "Trusted fixes", Basis.DEAD_RECKONING: "Estimated, with no trusted fix"}


def build_gpx(title: str, track: Sequence[Point], incidents: Sequence[Incident], clock: PageClock) -> bytes:
    """Elements are added in the order that the GPX schema requires."""
    root = Element("gpx", version="1.1", creator="navwatch", xmlns="http://www.topografix.com/GPX/1/1")
    SubElement(SubElement(root, "metadata"), "name").text = title
    for incident in incidents:
        if incident.position_deg:
            waypoint = _add_point_element(
                root, "wpt", *incident.position_deg, clock.format_utc(incident.start_s)
            )
            SubElement(waypoint, "name").text = f"Incident {incident.number}"
            SubElement(waypoint, "desc").text = ", ".join(incident.titles)
    for basis, name in _TRACK_NAMES.items():
        if segments := list(_split_segments(track, basis)):
            trk = SubElement(root, "trk")
            SubElement(trk, "name").text = name
            for points in segments:
                segment = SubElement(trk, "trkseg")
                for point in points:
                    element = _add_point_element(
                        segment, "trkpt", point.lat_deg, point.lon_deg, clock.format_utc(point.t_s)
                    )
                    if basis is Basis.DEAD_RECKONING:
                        SubElement(element, "fix").text = "none"
    indent(root, "")
    return bytes(tostring(root, "utf-8", xml_declaration=True)) + b"\n"


def _split_segments(track: Sequence[Point], basis: Basis) -> Iterator[list[Point]]:
    """Group the points with `basis`. An untrusted interval between two trusted points splits a segment."""

    def get_segment_key(point: Point) -> tuple[Basis, int, float, float]:
        dead_reckoning_s = point.dead_reckoning_s if basis is Basis.TRUSTED else 0.0
        return point.basis, point.segment_index, point.suspect_s, dead_reckoning_s

    return (list(points) for key, points in groupby(track, get_segment_key) if key[0] is basis)


def _add_point_element(parent: Element, tag: str, lat_deg: float, lon_deg: float, utc: str | None) -> Element:
    element = SubElement(parent, tag, lat=f"{lat_deg:.6f}", lon=f"{wrap_angle_deg(lon_deg):.6f}")
    if utc:
        SubElement(element, "time").text = utc
    return element
