import gzip

import pytest

from navwatch.config.errors import InputError
from navwatch.monitor.decode import gpx
from tests.feeds import decode_epochs, decode_log


def build_point(time, extra=""):
    return f'<trkpt lat="-33.85" lon="151.2"><time>2026-06-15T{time}</time>{extra}</trkpt>'


def build_gpx(*segments, version="1.1"):
    tracks = "".join(f"<trk><name>Île</name><trkseg>{segment}</trkseg></trk>" for segment in segments)
    namespace = "http://www.topografix.com/GPX/" + version.replace(".", "/")
    return f'<?xml version="1.0"?>\n<gpx version="{version}" xmlns="{namespace}">{tracks}</gpx>'.encode()


def test_reads_fields_of_track_point():
    extra = "<ele>12</ele><course>90</course><speed>2.5</speed><fix>2d</fix><sat>7</sat><hdop>1.5</hdop>"
    points = build_point("14:00:00+02:00", extra) + build_point("12:00:01", "<fix>none</fix>")
    first, second = decode_epochs(build_gpx(points, version="1.0"))
    assert (first.utc, first.lat_deg, first.lon_deg) == ("2026-06-15T12:00:00.000Z", -33.85, 151.2)
    assert (first.altitude_m, first.course_deg, first.speed_mps) == (12, 90, 2.5)
    assert (first.is_2d, first.used_count, first.receiver_dop.hdop) == (True, 7, 1.5)
    assert (second.t_s, second.fix) == (1, "none")


def test_orders_tracks_by_time_and_counts_untimed_point():
    later, earlier = build_point("12:00:02Z"), build_point("12:00:00Z") + build_point("12:00:01Z")
    epochs, feed = decode_log(build_gpx(later + '<trkpt lat="1" lon="2"/>', earlier))
    assert [(epoch.t_s, epoch.after_clock_step) for epoch in epochs] == [(0, False), (1, False), (2, False)]
    assert (feed.line_count, feed.rejected_counts) == (4, {"damaged": 1})


def test_truncated_file_gives_its_complete_points():
    epochs, feed = decode_log(build_gpx("".join(build_point(f"12:00:0{n}Z") for n in range(3)))[:-40])
    assert (len(epochs), feed.rejected_counts) == (2, {"damaged": 1})


@pytest.mark.parametrize(
    ("points", "message"),
    [
        ('<trkpt lat="1" lon="2"/>', "no track point with a time"),
        ('<trkpt lat="north" lon="2"/>', "not valid"),
        ("<trkpt>", "not valid"),
        (" " * 2000, "Split it"),
    ],
    ids=["untimed", "bad number", "bad XML", "too large"],
)
def test_error_names_cause(monkeypatch, points, message):
    monkeypatch.setattr(gpx, "MAX_FILE_BYTES", 2000)
    with pytest.raises(InputError, match=message):
        decode_epochs(build_gpx(points))


def test_reads_every_point_of_real_track(data):
    document = gzip.decompress((data / "formats/kayak.gpx.gz").read_bytes())[:50_000]
    assert len(decode_epochs(document)) == document.count(b"</trkpt>")
