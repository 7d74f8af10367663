import subprocess
import sys
from math import radians

import pytest
from hypothesis import given
from hypothesis import strategies as st
from pymavlink import mavutil
from pymavlink.dialects.v20 import all as dialect

from navwatch.monitor.decode.autopilot import frames
from tests.binary_feeds import (
    BINARY_FEEDS,
    START_UNIX_S,
    MavlinkSender,
    build_mavlink_messages,
    build_tlog_record,
    compute_lat_deg,
)
from tests.feeds import build_nmea_cycles, decode_epochs, decode_log


def test_tlog_fixes_match_pymavlink(data):
    path = data / "flights" / "copter.tlog"
    log = mavutil.mavlink_connection(str(path))
    expected = list(iter(lambda: log.recv_match(type="GPS_RAW_INT"), None))
    log.close()
    epochs, feed = decode_log(path.read_bytes())
    fixes = [epoch for epoch in epochs if epoch.fix == "gnss"]
    assert feed.rejected_counts.total() == 1  # The last message of the file is truncated.
    for epoch, message in zip(fixes, [message for message in expected if message.fix_type > 1], strict=True):
        assert (epoch.lat_deg, epoch.lon_deg) == (message.lat / 1e7, message.lon / 1e7)
        assert (epoch.speed_mps, epoch.used_count) == (message.vel / 100, message.satellites_visible)
        # The autopilot reboots in this log, and the radio's delay varies by over a second.
        assert epoch.t_s - fixes[0].t_s == pytest.approx(message._timestamp - 1436056069.602, abs=2)
        assert epoch.unix_s is None or epoch.unix_s - message._timestamp == pytest.approx(1, abs=2)
    assert not any(epoch.clock_step_s for epoch in epochs)
    assert not any(epoch.motion and epoch.motion.log_speed_mps for epoch in epochs)  # No airspeed sensor.


@pytest.mark.parametrize("sender", [{"version": 1}, {"version": 2}, {"signed": True}])
def test_decodes_v1_v2_and_signed_frames(sender):
    epochs, feed = decode_log(*build_mavlink_messages(5, **sender))
    assert [(epoch.t_s, epoch.unix_s, epoch.lat_deg) for epoch in epochs] == [
        (n, START_UNIX_S + n, compute_lat_deg(n)) for n in range(5)
    ]
    assert (epochs[-1].receiver_dop.hdop, epochs[-1].receiver_dop.vdop) == (1.2, None)
    assert not feed.rejected_counts.total()


@given(st.binary(min_size=1, max_size=52))
def test_pymavlink_accepts_recomputed_checksum(payload):
    frame = frames.load_definitions()[dialect.MAVLINK_MSG_ID_GPS_RAW_INT].build_frame(
        MavlinkSender(signed=True).build_gps(0), payload
    )
    assert dialect.MAVLink(None).decode(bytearray(frame)).get_type() == "GPS_RAW_INT"
    assert frames.check_frame(frame, 0) == (len(frame), dialect.MAVLink_gps_raw_int_message.crc_extra)


def test_unsupported_messages_are_not_rejected():
    vehicle = MavlinkSender()
    unknown = bytearray(vehicle.build_frame("VIBRATION")[:-2])
    unknown[7:10] = b"\x99\x99\x09"
    unknown += dialect.x25crc(unknown[1:] + b"\x07").crc.to_bytes(2, "little")
    epochs, feed = decode_log(vehicle.build_frame("RAW_IMU") + b"".join(build_mavlink_messages(3)) + unknown)
    assert (len(epochs), feed.rejected_counts.total()) == (3, 0)


def test_selects_one_vehicle_among_other_vehicles_and_ground_stations(caplog):
    selected, other, tracker, station, gimbal = (
        MavlinkSender(7),
        MavlinkSender(2),
        MavlinkSender(3),
        MavlinkSender(255, 190),
        MavlinkSender(7, 154),
    )
    log = [
        tracker.build_heartbeat(mav_type=5),
        station.build_heartbeat(mav_type=6),
        other.build_attitude(0, yaw=2),
    ]
    for t_s in range(5):
        log += [
            tracker.build_gps(t_s, lat=1),
            station.build_system_time(t_s + 3600),
            *selected.build_cycle(t_s),
            *other.build_cycle(t_s, lat=2),
        ]
        log.append(gimbal.build_attitude(t_s + 0.5, yaw=1))
    epochs = decode_epochs(*log)
    assert [(epoch.lat_deg, epoch.secondary) for epoch in epochs] == [
        (compute_lat_deg(t_s), None) for t_s in range(5)
    ]
    assert (epochs[-1].unix_s, epochs[-1].motion.heading_deg) == (START_UNIX_S + 4, 0)
    assert caplog.text.count("follows system 7") == 1


def test_reports_gps2_raw_as_secondary_receiver():
    vehicle = MavlinkSender()
    log = [
        b"".join(vehicle.build_cycle(t_s)) + vehicle.build_gps(t_s, "GPS2_RAW", lon=32_500_100)
        for t_s in range(10)
    ]
    epochs = decode_epochs(*log)
    assert [epoch.lon_deg for epoch in epochs] == [3.25] * 10
    assert epochs[-1].secondary.lon_deg == 3.25001


@pytest.mark.parametrize("time_usec", [{}, {"time_usec": 102_000_000}], ids=["PX4", "ArduPilot"])
def test_reports_estimate_as_dead_reckoning_while_fix_is_lost(time_usec):
    vehicle = MavlinkSender()
    log = [vehicle.build_frame("ESTIMATOR_STATUS", flags=0x1F, pos_horiz_accuracy=4.0)]
    for t_s in range(9):
        log += vehicle.build_cycle(t_s, **({"fix_type": 1} | time_usec if 3 <= t_s < 7 else {}))
    epochs = decode_epochs(*log)
    assert [epoch.t_s for epoch in epochs] == list(range(9))
    assert [epoch.fix for epoch in epochs] == ["gnss"] * 3 + ["dead_reckoning"] * 4 + ["gnss"] * 2
    assert (epochs[5].lat_deg, epochs[5].position_sigma_m) == pytest.approx(
        (compute_lat_deg(5) + 3e-7, 4), abs=1e-9
    )


def test_ignores_estimate_when_estimator_flags_are_invalid():
    vehicle = MavlinkSender()
    invalid_status = vehicle.build_frame("EKF_STATUS_REPORT", flags=0xA7)
    epochs = decode_epochs(
        invalid_status, *[b"".join(vehicle.build_cycle(t_s, fix_type=3 * (t_s < 2))) for t_s in range(5)]
    )
    assert [epoch.fix for epoch in epochs] == ["gnss"] * 2 + ["none"] * 3


def test_ignores_repeated_fix_and_falls_back_to_estimate():
    vehicle = MavlinkSender()
    epochs = decode_epochs(
        *[vehicle.build_gps(min(t_s, 2)) + vehicle.build_estimate(t_s) for t_s in range(9)]
    )
    assert [(epoch.t_s, epoch.fix) for epoch in epochs[2:]] == [(2, "gnss")] + [
        (n, "dead_reckoning") for n in (6, 7, 8)
    ]


def test_link_interruption_is_not_receiver_silence():
    vehicle = MavlinkSender()
    log = [
        vehicle.build_estimate(t_s) + vehicle.build_gps(t_s, boot_s=START_UNIX_S) for t_s in (0, 1, 2, 30, 31)
    ]
    epochs = decode_epochs(*log)
    assert [(epoch.t_s, epoch.fix) for epoch in epochs] == [(t_s, "gnss") for t_s in (0, 1, 2, 30, 31)]
    assert not any(epoch.clock_step_s for epoch in epochs)


def test_decodes_every_fix_when_timestamps_are_zero():
    vehicle = MavlinkSender()
    epochs = decode_epochs(
        *[vehicle.build_attitude(-100) + vehicle.build_gps(t_s, time_usec=0) for t_s in range(4)]
    )
    assert [epoch.lat_deg for epoch in epochs] == [compute_lat_deg(t_s) for t_s in range(4)]


def test_accepts_boot_and_unix_timestamps():
    vehicle = MavlinkSender()
    from_boot = decode_epochs(*[vehicle.build_gps(n / 5) for n in range(5)])
    from_1970 = decode_epochs(*[vehicle.build_gps(n / 5, boot_s=START_UNIX_S) for n in range(5)])
    assert [epoch.t_s for epoch in from_boot] == [epoch.t_s for epoch in from_1970] == [0, 0.2, 0.4, 0.6, 0.8]
    assert (from_boot[0].utc, from_1970[0].utc) == (None, "2026-06-15T12:00:00.000Z")


@pytest.mark.parametrize("time_usec", [{}, {"time_usec": 0}])
def test_tlog_without_system_time_uses_logger_date(time_usec):
    epochs = decode_epochs(
        b"".join(build_tlog_record(t_s, MavlinkSender().build_gps(t_s, **time_usec)) for t_s in range(4))
    )
    assert [epoch.unix_s - START_UNIX_S for epoch in epochs] == [0, 1, 2, 3]


def test_reboot_is_not_clock_step():
    vehicle = MavlinkSender()
    boots = [(t_s, 100) for t_s in range(5)] + [(t_s, -10) for t_s in range(30, 35)]
    log = [
        (t_s, vehicle.build_gps(t_s, boot_s=boot_s), vehicle.build_system_time(t_s, boot_s))
        for t_s, boot_s in boots
    ]
    for feed in (
        b"".join(gps_frame + time_frame for _, gps_frame, time_frame in log),
        b"".join(
            build_tlog_record(t_s, gps_frame) + build_tlog_record(t_s, time_frame)
            for t_s, gps_frame, time_frame in log
        ),
    ):
        epochs = decode_epochs(feed)
        assert (len(epochs), epochs[-1].unix_s) == (10, START_UNIX_S + 34)
        assert not any(epoch.clock_step_s for epoch in epochs)
    assert epochs[-1].t_s == 34


@pytest.mark.parametrize(("sensors", "log_speed_mps"), [(0x10, 12.5), (0, None), (None, 12.5)])
def test_reports_attitude_and_measured_airspeed_as_motion(sensors, log_speed_mps):
    vehicle = MavlinkSender()
    health = {"onboard_control_sensors_present": sensors, "onboard_control_sensors_health": sensors}
    log = [] if sensors is None else [vehicle.build_frame("SYS_STATUS", **health)]
    for t_s in range(3):
        log.append(vehicle.build_attitude(t_s, yaw=radians(-90), roll=radians(90), pitchspeed=radians(3)))
        log += [vehicle.build_frame("VFR_HUD", airspeed=12.5, groundspeed=10), vehicle.build_gps(t_s)]
    motion = decode_epochs(*log)[-1].motion
    assert (motion.heading_deg, motion.roll_deg, motion.turn_rate_deg_s) == pytest.approx(
        (270, 90, 3), abs=1e-4
    )
    assert motion.log_speed_mps == log_speed_mps


def test_sets_status_from_gnss_integrity():
    vehicle = MavlinkSender()
    report = vehicle.build_frame("GNSS_INTEGRITY", spoofing_state=3, jamming_state=1, raim_state=3)
    status = decode_epochs(vehicle.build_gps(0), report, vehicle.build_gps(1))[-1].status
    assert (status.spoofing, status.jamming, status.unsafe) == (True, False, True)


def run_watch_without_extra(path):
    block_imports = "import sys; sys.modules.update(pymavlink=None, pyulog=None, pyubx2=None)"
    script = f"{block_imports}; from navwatch.monitor.cli.main import run; run()"
    return subprocess.run(
        [sys.executable, "-c", script, "watch", path, "--json"], capture_output=True, text=True
    )


@pytest.mark.parametrize("name", ["mavlink", "tlog", "bin", "ulg"])
def test_error_message_names_missing_extra(tmp_path, name):
    (tmp_path / "log").write_bytes(b"".join(BINARY_FEEDS[name](5)))
    result = run_watch_without_extra(tmp_path / "log")
    assert (result.returncode, result.stderr.count(".[autopilot]")) == (2, 1)


def test_nmea_ubx_and_noise_do_not_require_extra(tmp_path):
    noise = b"".join(bytes([0xFE, n % 7, *range(n % 200, n % 200 + 12)]) for n in range(3000))
    (tmp_path / "log").write_bytes(b"".join(BINARY_FEEDS["ubx"](3)) + noise + b"".join(build_nmea_cycles(3)))
    assert run_watch_without_extra(tmp_path / "log").returncode == 0


def test_inav_estimate_is_dead_reckoning_without_accuracy():
    vehicle = MavlinkSender()
    epochs = decode_epochs(
        *(vehicle.build_gps(t_s, satellites_visible=count) for t_s, count in enumerate([9, 99, 9]))
    )
    assert [(epoch.fix, epoch.position_sigma_m) for epoch in epochs] == [
        ("gnss", 1.5),
        ("dead_reckoning", None),
        ("gnss", 1.5),
    ]


@pytest.mark.parametrize(
    ("autopilot", "has_second_receiver", "receiver_id", "is_first_receiver"),
    [(12, False, 5, True), (12, True, 1, True), (3, False, 1, True), (3, True, 0, True), (3, True, 1, False)],
)
def test_assigns_integrity_report_to_its_receiver(
    autopilot, has_second_receiver, receiver_id, is_first_receiver
):
    vehicle = MavlinkSender()
    frames = []
    for t_s in range(4):
        frames.append(vehicle.build_frame("HEARTBEAT", type=2, autopilot=autopilot))
        frames += [vehicle.build_gps(t_s), vehicle.build_gps(t_s, "GPS2_RAW") * has_second_receiver]
        frames.append(vehicle.build_frame("GNSS_INTEGRITY", id=receiver_id, jamming_state=3))
    status = decode_epochs(*frames)[-1].status
    assert bool(status and status.jamming) == is_first_receiver
