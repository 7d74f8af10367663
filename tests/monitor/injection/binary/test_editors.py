"""Parses edited feeds with pyubx2, pymavlink and the decoder, and compares with epoch-level injection."""

import gzip
import io
from functools import cache

import pytest
from pymavlink.dialects.v20 import all as dialect
from pyubx2 import UBXReader, ecef2llh

from navwatch.models.earth import compute_distance_m
from navwatch.monitor.decode.autopilot.tlog import iter_tlog_frames
from navwatch.monitor.decode.timeline import Timeline
from navwatch.monitor.epoch import Epoch, ReceiverDop
from navwatch.monitor.injection import parse_fault, parse_outage
from navwatch.monitor.injection.binary import GpsInputWriter, MavlinkEditor, UbxEditor
from navwatch.monitor.injection.changes import Change, ChangeGenerator
from navwatch.monitor.injection.epochs import apply_change
from tests.binary_feeds import (
    START_UNIX_S,
    WEEK,
    MavlinkSender,
    build_mavlink_messages,
    build_nav_pvt,
    build_ubx_messages,
    compute_lat_deg,
)
from tests.feeds import decode_epochs, decode_log

OUTAGES = ["no_fix", "no_signal", "blocked", "dead_reckoning"]
FAULTS = [
    "jump=2000",
    "drag=3",
    "slide=4,bearing=200",
    "altitude=500",
    "freeze",
    "circle",
    "jam",
    "clock=-90000",
]


def build_change_function(span, kind):
    text = f"{span}:{kind}"
    is_outage = kind in [*OUTAGES, "silence"]
    return (
        ChangeGenerator([parse_outage(text)]) if is_outage else ChangeGenerator(faults=[parse_fault(text)])
    ).compute_change


def edit_log(log, get_change):
    """Return the (reference epoch, change) pairs, and the (epoch `t_s`, edited frame) pairs."""
    timeline, editors = Timeline(), {"ubx": UbxEditor(), "mavlink": MavlinkEditor()}
    input_frames = [
        input_frame
        for input_frame in [*timeline.feed_bytes(log), *timeline.flush()]
        if input_frame.protocol in editors
    ]
    reference_steps = [
        (epoch, get_change(epoch))
        for epoch in {input_frame.t_s: input_frame.epoch for input_frame in input_frames}.values()
    ]
    steps = {
        step[0].t_s: (*step, next_step)
        for step, next_step in zip(reference_steps, [*reference_steps[1:], None], strict=True)
    }
    return reference_steps, [
        (
            input_frame.t_s,
            editors[input_frame.protocol].edit_message(input_frame.data, *steps[input_frame.t_s]),
        )
        for input_frame in input_frames
    ]


def join_frames(frames):
    return b"".join(frame for _, frame in frames)


def assert_matches_epoch_injection(log, get_change):
    reference_steps, frames = edit_log(log, get_change)
    epochs, feed = decode_log(join_frames(frames))
    assert not feed.rejected_counts.total()
    assert any(change for _, change in reference_steps)
    for epoch, (reference, change) in zip(epochs, reference_steps, strict=True):
        expected = apply_change(reference, change) if change else reference
        assert (epoch.fix, epoch.unix_s) == (expected.fix, pytest.approx(expected.unix_s, abs=0.002, rel=0))
        assert (epoch.lat_deg, epoch.lon_deg) == pytest.approx((expected.lat_deg, expected.lon_deg), abs=2e-7)
        assert epoch.speed_mps == pytest.approx(expected.speed_mps, abs=0.02)
        assert epoch.altitude_m == pytest.approx(expected.altitude_m, abs=0.02)
        assert epoch.get_cn0_dbhz() == expected.get_cn0_dbhz()


@cache
def build_log(protocol):
    return b"".join(build_ubx_messages(14) if protocol == "ubx" else build_mavlink_messages(14, signed=True))


@pytest.mark.parametrize("kind", OUTAGES + FAULTS)
def test_edited_ubx_matches_epoch_injection(kind):
    assert_matches_epoch_injection(build_log("ubx"), build_change_function("4+6", kind))


@pytest.mark.parametrize(
    "kind", ["no_fix", "jump=2000", "drag=3", "slide=4", "altitude=500", "freeze", "circle"]
)
def test_edited_mavlink_matches_epoch_injection(kind):
    assert_matches_epoch_injection(build_log("mavlink"), build_change_function("4+6", kind))


@pytest.mark.parametrize("kind", ["no_fix", "dead_reckoning", "jump=2000"])
@pytest.mark.parametrize("name", ["ublox-8-time", "ublox-neo-m8t", "ublox-zed-f9p-hp", "ublox-neo-f9v"])
def test_edited_real_ubx_logs_match_epoch_injection(data, name, kind):
    reference_steps, frames = edit_log(
        (data / "ubx" / f"{name}.ubx").read_bytes(), build_change_function("1+2", kind)
    )
    for epoch, (reference, change) in zip(decode_epochs(join_frames(frames)), reference_steps, strict=True):
        expected = apply_change(reference, change) if change else reference
        assert (epoch.fix, epoch.utc) == (expected.fix, expected.utc)
        assert (epoch.lat_deg, epoch.lon_deg) == pytest.approx((expected.lat_deg, expected.lon_deg), abs=2e-7)


@pytest.mark.parametrize("kind", ["no_fix", "jump=2000"])
def test_no_ubx_message_leaks_masked_fix(data, kind):
    log = gzip.decompress((data / "ubx" / "static-false-flag.ubx.gz").read_bytes())[200_000:240_000]
    reference_steps, frames = edit_log(log, build_change_function("2+3", kind))
    reference = reference_steps[2][0]
    first_ms = round(reference.unix_s + 18 - 315_964_800) % 604_800 * 1000
    message_types = set()
    for _, message in UBXReader(io.BytesIO(join_frames(frames)), quitonerror=2):
        fields = vars(message)
        itow_ms = fields.get("iTOW", fields.get("gpsTOW", 1000 * fields.get("rcvTow", 0)))
        if first_ms - 100 < itow_ms < first_ms + 2100:
            message_types.add(message.identity)
            position = fields.get("lat", 0), fields.get("lon", 0)
            if fields.get("ecefX"):
                position = ecef2llh(*[fields[f"ecef{axis}"] / 100 for axis in "XYZ"])[:2]
            assert compute_distance_m(*position, reference.lat_deg, reference.lon_deg) > 1990, (
                message.identity
            )
    assert {"NAV-PVT", "NAV-POSECEF", "NAV-HPPOSECEF", "NAV-HPPOSLLH", "NAV-SAT", "NAV-EOE"} <= message_types
    assert not message_types & {
        "RXM-RAWX",
        "RXM-MEASX",
        "NAV-SVIN",
        "NAV-RELPOSNED",
        "NAV-ODO",
        "NAV-GEOFENCE",
    }


@pytest.mark.parametrize("kind", ["no_fix", "silence", "jump=2000"])
def test_no_mavlink_message_leaks_masked_fix(data, kind):
    log = b"".join(
        frame for _, frame in iter_tlog_frames([(data / "flights" / "copter.tlog").read_bytes()[-150_000:]])
    )
    reference_steps, frames = edit_log(log, build_change_function("5+10", kind))
    masked_epochs = [reference for reference, change in reference_steps if change]
    message_types = set()
    for message in dialect.MAVLink(None).parse_buffer(
        join_frames(entry for entry in frames if masked_epochs[0].t_s <= entry[0] <= masked_epochs[-1].t_s)
    ):
        message_types.add(message.get_type())
        if hasattr(message, "lat"):
            assert abs(message.lat / 1e7 - masked_epochs[0].lat_deg) > 0.01
    assert {"HEARTBEAT", "ATTITUDE", "VFR_HUD"} <= message_types
    assert ("GPS_RAW_INT" in message_types) == (kind != "silence")
    assert not message_types & {"LOCAL_POSITION_NED", "AHRS2", "TERRAIN_REPORT", "NAV_CONTROLLER_OUTPUT"}


def test_ubx_fault_keeps_vehicle_heading_and_outage_marks_it_invalid():
    heading = {"headVehValid": 1, "headVeh": 45.0, "validMag": 1, "magDec": 3.1}
    log = b"".join(build_nav_pvt(t_s, **heading) for t_s in range(4))
    for kind, expected in {"jump=200": heading, "no_fix": dict.fromkeys(heading, 0)}.items():
        message = UBXReader.parse(edit_log(log, build_change_function("1+2", kind))[1][1][1])
        assert {name: getattr(message, name) for name in heading} == expected


@pytest.mark.parametrize(
    ("sensor_flags", "airspeed_mps", "expected_mps"),
    [(0x2F, 13, 0), (0x3F, 10, 10), (None, 10, 0), (None, 13, 13)],
)
def test_outage_hides_airspeed_unless_sensor_measures_it(sensor_flags, airspeed_mps, expected_mps):
    sender, sensors = MavlinkSender(), ["onboard_control_sensors_present", "onboard_control_sensors_health"]
    status = sender.build_frame("SYS_STATUS", **dict.fromkeys(sensors, sensor_flags)) if sensor_flags else b""
    hud = sender.build_frame("VFR_HUD", airspeed=airspeed_mps, groundspeed=10.03)
    log = b"".join(sender.build_heartbeat() + status + sender.build_gps(t_s) + hud for t_s in range(6))
    sent = join_frames(edit_log(log, build_change_function("3+end", "no_fix"))[1])
    last = dialect.MAVLink(None).parse_buffer(sent)[-1]
    assert (last.airspeed, last.groundspeed) == (expected_mps, 0)


def test_only_outage_edits_secondary_receiver_and_other_vehicles_are_unchanged():
    selected, other = MavlinkSender(), MavlinkSender(2)
    log = b"".join(
        selected.build_gps(n) + selected.build_gps(n, "GPS2_RAW") + other.build_gps(n) for n in range(12)
    )
    for kind, is_secondary_kept in (("jump=2000", True), ("no_fix", False)):
        sent = join_frames(edit_log(log, build_change_function("6+3", kind))[1])
        assert (selected.build_gps(7) in sent, other.build_gps(7) in sent) == (False, True)
        assert (selected.build_gps(7, "GPS2_RAW") in sent) == is_secondary_kept


@pytest.mark.parametrize("kind", ["no_fix", "jump=2000"])
def test_forwards_mavlink_traffic_reports_and_corrections(kind):
    selected = MavlinkSender()
    allowed_frames = [
        selected.build_frame("ADSB_VEHICLE", lat=1, callsign=b"A"),
        selected.build_frame("GPS_RTCM_DATA", len=1),
    ]
    log = b"".join(selected.build_gps(n) + b"".join(allowed_frames) for n in range(12))
    sent = join_frames(edit_log(log, build_change_function("6+3", kind))[1])
    assert [sent.count(frame) for frame in allowed_frames] == [12, 12]


@pytest.mark.parametrize("name", ["ublox-neo-m8t", "ublox-neo-m8l", "ublox-neo-m8n", "ublox-aek-4t"])
def test_ubx_time_shift_applies_to_every_epoch_and_drops_no_frame(data, name):
    shift_s = 400_000_123.4
    log = (data / "ubx" / f"{name}.ubx").read_bytes()
    frames = edit_log(log, lambda _: Change(clock_offset_s=shift_s))[1]
    assert all(frame for _, frame in frames)
    unshifted_times_s = [epoch.unix_s - shift_s for epoch in decode_epochs(join_frames(frames))]
    assert unshifted_times_s == pytest.approx(
        [reference.unix_s for reference in decode_epochs(log)], abs=0.002, rel=0
    )


def test_mavlink_time_shift_preserves_time_since_boot():
    sent = join_frames(edit_log(build_log("mavlink"), lambda _: Change(clock_offset_s=-90_000))[1])
    assert [epoch.unix_s - START_UNIX_S for epoch in decode_epochs(sent)] == list(range(-90_000, -89_986))
    assert MavlinkSender(signed=True).build_gps(5)[:-13] in sent


def test_gps_input_round_trips_through_pymavlink_and_decoder():
    writer, dop = GpsInputWriter(), ReceiverDop(2.0, 1.25, None)
    epochs = [
        Epoch(n, unix_s=START_UNIX_S + n, fix="gnss", lat_deg=compute_lat_deg(n), lon_deg=-3.25)
        for n in range(3)
    ]
    epochs[1].speed_mps, epochs[1].course_deg, epochs[1].receiver_dop, epochs[1].used_count = (
        10.0,
        90.0,
        dop,
        9,
    )
    epochs[2].fix = "dead_reckoning"
    log = b"".join(map(writer.write, epochs))
    minimal, full, no_fix = dialect.MAVLink(None).parse_buffer(log)
    assert (full.time_week, full.time_week_ms, full.lat, full.lon) == (
        WEEK,
        129_619_000,
        485_000_900,
        -32_500_000,
    )
    assert (full.ve, full.hdop, full.satellites_visible, full.fix_type) == (10, 1.25, 9, 3)
    assert (minimal.ignore_flags, full.ignore_flags) == (0xFF - 0x02, 0xFF - 0x0A)
    assert minimal.hdop == 1
    assert (no_fix.fix_type, no_fix.lat, no_fix.get_seq()) == (1, 0, 2)
    assert [(epoch.unix_s, epoch.lat_deg) for epoch in decode_epochs(log)] == [
        (START_UNIX_S, compute_lat_deg(0)), (START_UNIX_S + 1, compute_lat_deg(1)), (START_UNIX_S + 2, None),
    ]  # fmt: skip
