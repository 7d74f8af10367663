import gzip

import pytest
from pymavlink import DFReader
from pyulog import ULog
from scipy.spatial.transform import Rotation

from navwatch.config.errors import InputError
from navwatch.monitor.decode.autopilot.vehicle import quaternion_to_readings
from navwatch.monitor.run.pipeline import read_epochs
from tests.binary_feeds import (
    BINARY_FEEDS,
    START_ITOW_MS,
    START_UNIX_S,
    WEEK,
    build_dataflash,
    build_dataflash_messages,
    build_ulog,
    build_ulog_messages,
    compute_lat_deg,
)
from tests.feeds import decode_epochs, decode_log
from tests.support import parse_json_lines


def test_dataflash_fixes_match_pymavlink(data):
    path = data / "flights" / "copter.bin"
    log = DFReader.DFReader_binary(str(path))
    records = iter(lambda: log.recv_match(type="GPS"), None)
    # Two fixes have the same GPS time. They form one epoch, with the values of the later one.
    expected = list(
        {record.TimeMS if record.Status > 1 else -record.T: record for record in records}.values()
    )
    log.close()
    epochs, feed = decode_log(path.read_bytes())
    assert not feed.rejected_counts.total()
    for epoch, record in zip(epochs, expected, strict=True):
        assert (epoch.fix == "gnss") == (record.Status > 1)
        if record.Status > 1:
            assert epoch.t_s - epochs[-1].t_s == pytest.approx((record.TimeMS - expected[-1].TimeMS) / 1000)
            assert (epoch.lat_deg, epoch.lon_deg) == pytest.approx((record.Lat, record.Lng), abs=1e-12)
            assert (epoch.speed_mps, epoch.used_count) == pytest.approx((record.Spd, record.NSats))
    assert epochs[-1].utc == "2015-11-21T23:47:54.400Z"  # GPS time was 17 s ahead then.
    assert epochs[-1].position_sigma_m < 5
    assert epochs[-1].status.noise_level > 50


def test_ulog_fixes_match_pyulog(data):
    path = data / "flights" / "px4.ulg"
    expected = ULog(str(path), ["vehicle_gps_position"]).data_list[0].data
    epochs, feed = decode_log(path.read_bytes())
    assert not feed.rejected_counts.total()
    assert [epoch.lat_deg for epoch in epochs] == expected["latitude_deg"].tolist()
    assert [epoch.lon_deg for epoch in epochs] == expected["longitude_deg"].tolist()
    assert [epoch.position_sigma_m for epoch in epochs] == expected["eph"].tolist()
    assert [epoch.unix_s for epoch in epochs] == pytest.approx(
        expected["time_utc_usec"] / 1e6, abs=1e-3, rel=0
    )
    assert epochs[-1].motion.heading_deg == pytest.approx(288.7, abs=1)


@pytest.mark.parametrize(
    ("build_messages", "sigmas_m"),
    [(build_dataflash_messages, (1.75, None)), (build_ulog_messages, (1.5, 4))],
)
def test_reports_autopilot_estimate_while_fix_is_lost(build_messages, sigmas_m):
    epochs = decode_epochs(b"".join(build_messages(8, no_fix_times_s=range(3, 6))))
    assert [epoch.t_s for epoch in epochs] == list(range(8))
    assert [epoch.fix for epoch in epochs] == ["gnss"] * 3 + ["dead_reckoning"] * 3 + ["gnss"] * 2
    assert epochs[4].lat_deg == pytest.approx(compute_lat_deg(4) + 3e-7, abs=1e-9)
    assert (epochs[2].position_sigma_m, epochs[4].position_sigma_m) == sigmas_m


@pytest.mark.parametrize(
    "log",
    [
        build_dataflash_messages(10, receiver_count=2),
        build_ulog_messages(10, receiver_count=2),
        build_ulog_messages(10, receiver_count=2, topic="sensor_gps", has_utc=True),
    ],
    ids=["bin", "old ulg", "ulg"],
)
def test_reports_second_instance_as_secondary_receiver(log):
    epochs = decode_epochs(b"".join(log))
    assert [epoch.lon_deg for epoch in epochs] == [3.25] * 10
    assert epochs[-1].secondary.lon_deg == 3.25001


def test_decodes_2016_dataflash_layout_with_record_type_per_receiver():
    layout = "QBIHBcLLeff", "TimeUS,Status,GMS,GWk,NSats,HDop,Lat,Lng,Alt,Spd,GCrs"
    records = [
        (name, 10**6 * t_s, 3, START_ITOW_MS + 1000 * t_s, WEEK, 9, 100, 485_000_000, lon, 0, 0, 0)
        for t_s in range(10)
        for name, lon in (("GPS", 32_500_000), ("GPS2", 32_500_100))
    ]
    last = decode_epochs(b"".join(build_dataflash(records, {"GPS": layout, "GPS2": layout})))[-1]
    assert (last.unix_s, last.lon_deg, last.secondary.lon_deg) == (START_UNIX_S + 9, 3.25, 3.25001)


def test_sets_motion_and_spoofing_status():
    motion = decode_epochs(b"".join(build_dataflash_messages(3)))[-1].motion
    assert (motion.roll_deg, motion.pitch_deg, motion.heading_deg, motion.log_speed_mps) == (1, -2, 90, 12.5)
    assert [epoch.status.spoofing for epoch in decode_epochs(b"".join(build_ulog_messages(4)))] == [
        False,
        False,
        True,
        False,
    ]


def test_ulog_jamming_warning_counts_only_after_ok():
    fields = {f"float {name}": 1 for name in ("latitude_deg", "longitude_deg", "altitude_msl_m", "eph")}
    fields |= {"uint8_t fix_type": 3, "uint8_t satellites_used": 9, "uint8_t vel_ned_valid": 0}
    fields |= {"uint64_t time_utc_usec": 0, "uint8_t spoofing_state": 1}
    samples = [
        (
            "sensor_gps",
            0,
            {"uint64_t timestamp": (100 + t_s) * 10**6, **fields, "uint8_t jamming_state": state},
        )
        for t_s, state in enumerate([2, 1, 2])
    ]
    epochs = decode_epochs(b"".join(build_ulog(samples)))
    assert [epoch.status.jamming for epoch in epochs] == [None, False, True]


def test_quaternion_conversion_matches_scipy():
    x, y, z, w = Rotation.from_euler("ZYX", [250, -20, 35], degrees=True).as_quat()
    assert quaternion_to_readings(w, x, y, z) == pytest.approx(
        {"heading_deg": 250, "pitch_deg": -20, "roll_deg": 35}
    )


@pytest.mark.parametrize("name", BINARY_FEEDS)
def test_detects_format_from_content_of_compressed_file(watch_in_process, tmp_path, name):
    (tmp_path / "log.nmea.gz").write_bytes(gzip.compress(b"".join(BINARY_FEEDS[name](6))))
    summary = parse_json_lines(watch_in_process("log.nmea.gz", "--json", "--outage", "2+2").stdout)[-1]
    assert (summary["epochs"], summary["outages"], summary["rejected"]) == (6, 1, 0)


def build_gnss_sample(tick, latitude_name="latitude"):
    fields = {"uint64_t timestamp": 10**8 + 200_000 * tick, "uint64_t time_utc_usec": 0}
    fields |= {f"double {latitude_name}": compute_lat_deg(tick / 5), "double longitude": 3.25}
    fields |= {"double altitude_msl": 50, "float eph": 1.5, "float ground_speed": 10, "float course": -1.5708}
    return fields | {"int32_t noise": 90, "uint8_t fix_type": 3, "uint8_t satellites_used": 9}


@pytest.mark.parametrize(("has_selected_topic", "epoch_count"), [(False, 2), (True, 10)])
def test_reads_gnss_topics_of_px4_after_1_18(has_selected_topic, epoch_count):
    samples = []
    for tick in range(10):
        sample = build_gnss_sample(tick)
        selected = {"uint64_t timestamp": sample["uint64_t timestamp"], "sensor_gnss receiver": sample}
        samples += [("vehicle_gnss", 0, selected)] * has_selected_topic
        samples += [("sensor_gnss", 0, sample)] * (tick % 5 == 4)
    epochs, feed = decode_log(b"".join(build_ulog(samples)))
    assert (len(epochs), feed.rejected_counts.total()) == (epoch_count, 0)
    last = epochs[-1]
    assert (last.lat_deg, last.altitude_m, last.speed_mps) == (compute_lat_deg(1.8), 50, 10)
    assert (last.course_deg, last.status.noise_level) == (pytest.approx(270, abs=0.01), 90)


@pytest.mark.parametrize(("topic", "latitude_name"), [("future_gnss", "latitude"), ("sensor_gnss", "phi")])
def test_ulog_without_known_gnss_topic_is_an_error(tmp_path, topic, latitude_name):
    estimate = {"double lat": 48.5, "double lon": 3.25, "float alt": 50, "float eph": 4}
    samples = []
    for tick in range(100):
        samples.append((topic, 0, sample := build_gnss_sample(tick, latitude_name)))
        samples.append(
            ("vehicle_global_position", 0, {"uint64_t timestamp": sample["uint64_t timestamp"]} | estimate)
        )
    (tmp_path / "log.ulg").write_bytes(b"".join(build_ulog(samples)))
    with pytest.raises(InputError, match="no message from a GNSS receiver"):
        list(read_epochs(tmp_path / "log.ulg"))


@pytest.mark.parametrize("message", [b"\x06\x00Tabcdef", b"\x00\x00Z"])
def test_skips_unknown_ulog_message_type(message):
    header, *messages = build_ulog_messages(5)
    epochs, feed = decode_log(header + message.join(messages))
    assert (len(epochs), feed.rejected_counts.total()) == (5, 0)


@pytest.mark.parametrize("week_change_s", [-2, 3])
def test_corrects_week_number_that_changes_apart_from_time_of_week(caplog, week_change_s):
    records = [
        ("GPS", (100 + t_s) * 10**6, 0, 3, 1000 * t_s % 604_800_000, WEEK + (t_s >= week_change_s), 9, 120)
        for t_s in range(-5, 5)
    ]
    epochs = decode_epochs(b"".join(build_dataflash([(*each, 10**8, 10**8, *[0] * 6) for each in records])))
    assert [epoch.unix_s - epochs[0].unix_s for epoch in epochs] == list(range(10))
    assert not caplog.records
