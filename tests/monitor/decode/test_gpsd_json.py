import json

import pytest

from navwatch.models.sky import format_satellite_name
from tests.feeds import decode_epochs, decode_log


def build_report(kind, second=None, device="/dev/a", **members):
    time = {} if second is None else {"time": f"2026-06-15T12:00:{second:02}.000Z"}
    return json.dumps({"class": kind, "device": device, **time, **members}).encode() + b"\r\n"


def build_tpv(second, **members):
    return build_report("TPV", second, **{"mode": 3, "lat": 48.5, "lon": -3.25, **members})


@pytest.mark.parametrize(
    ("members", "fix"),
    [
        ({}, "gnss"), ({"mode": 2}, "gnss"), ({"mode": 1}, "none"), ({"status": 6}, "gnss"),
        ({"status": 5}, "dead_reckoning"), ({"status": 7}, "gnss"), ({"status": 8}, "none"),
    ],
)  # fmt: skip
def test_maps_tpv_mode_and_status_to_fix_type(members, fix):
    assert [epoch.fix for epoch in decode_epochs(b'{"class":"VERSION"}\n', build_tpv(0, **members))] == [fix]


def test_merges_reports_with_same_time():
    first, _ = decode_epochs(build_tpv(0, speed=3.0), build_tpv(0, altMSL=12.0), build_tpv(1))
    assert (first.speed_mps, first.altitude_m) == (pytest.approx(3), 12)


def test_resolves_satellite_ids_across_systems():
    entries = [
        (0, 5),
        (2, 5),
        (3, 5),
        (6, 5),
        (1, 133),
        (5, 1),
        *[(0, svid) for svid in range(10, 17)],
        (0, 5),
    ]
    satellites = [
        {"PRN": 1, "gnssid": g, "svid": s, "used": True, "az": 9 * s % 360, "el": 9} for g, s in entries[:13]
    ]
    sky = build_report("SKY", satellites=[*satellites, {"PRN": 5, "used": False, "ss": 40.5}], pdop=2.5)
    retained, emptied = decode_epochs(
        build_tpv(0),
        sky,
        build_tpv(1),
        build_report("SKY", hdop=1),
        build_tpv(2),
        build_report("SKY", nSat=0),
    )[1:]
    assert {"G05", "E05", "C05", "R05", "S33", "J01"} < set(map(format_satellite_name, retained.used))
    assert (len(retained.used), len(retained.sky.listed), list(retained.get_cn0_dbhz().values())) == (
        13,
        13,
        [40.5],
    )
    assert (retained.receiver_dop.hdop, emptied.sky.listed) == (1, frozenset())


def test_switches_device_when_only_another_has_fix():
    lines = [
        build_tpv(n, mode=3 if n < 5 else 1) + build_tpv(n, device="/dev/b", lat=10.0) for n in range(25)
    ]
    assert [epoch.lat_deg for epoch in decode_epochs(*lines)] == [48.5] * 5 + [10] * 20


def test_switches_from_silent_device_before_outage():
    epochs = decode_epochs(
        *[build_tpv(n) * (n < 5) + build_tpv(n, device="/dev/b", lat=10.0) for n in range(9)]
    )
    assert [(epoch.t_s, epoch.lat_deg) for epoch in epochs[4:]] == [(4, 48.5), (7, 10), (8, 10)]
    assert not any(epoch.after_gap for epoch in epochs)


def test_untimed_report_does_not_modify_previous_fix():
    epochs = decode_epochs(*map(build_tpv, range(4)), *[build_report("TPV", mode=1)] * 5)
    assert [(e.t_s, e.fix) for e in epochs] == [(n, "gnss" if n < 4 else "none") for n in range(9)]


def test_counts_truncated_or_mistyped_report_as_malformed():
    epochs, feed = decode_log(build_tpv(0), build_tpv(1)[:40] + b"\n", build_tpv(2, lat="north"))
    assert (len(epochs), feed.rejected_counts) == (1, {"malformed": 2})


def test_reads_dops_from_sky_without_satellite_list():
    epoch = decode_epochs(*[build_tpv(n) + build_report("SKY", hdop=12.0, uSat=4) for n in range(2)])[-1]
    assert (epoch.receiver_dop.hdop, epoch.used_count) == (12, 4)


@pytest.mark.parametrize(
    "third", [build_report("TPV", 3, mode=3), build_tpv(3) + build_report("TPV", 3, mode=0)]
)
def test_tpv_without_position_is_not_outage(third):
    lines = [third if n == 3 else build_tpv(n) for n in range(6)]
    assert {(epoch.fix, epoch.after_gap) for epoch in decode_epochs(*lines)} == {("gnss", False)}


def test_decodes_attitude_accuracy_and_jamming():
    lines = (
        build_tpv(0, jam=40),
        build_report("ATT", mheading=12.0, rot=-30),
        build_report("GST", 0, lat=2.0, lon=3.0),
    )
    (epoch,) = decode_epochs(*lines)
    assert (epoch.motion.magnetic_heading_deg, epoch.motion.turn_rate_deg_s) == (12, -0.5)
    assert (epoch.position_sigma_m, epoch.status.noise_level) == (3, 40)


def test_ignores_unsupported_classes():
    epochs, feed = decode_log(
        build_tpv(0), build_report("AIS", speed="fast", status="moored"), build_report("PPS", real_sec=1)
    )
    assert (len(epochs), feed.rejected_counts) == (1, {})
