import csv
import gzip
import io
from collections import defaultdict
from datetime import datetime

import pytest
from hypothesis import given
from hypothesis import strategies as st
from pyubx2 import GET, UBXReader, calc_checksum, ecef2llh

from navwatch.models.sky import System, make_satellite_id
from navwatch.monitor.decode.timing.gps_time import gps_to_unix_ms, unix_to_gps
from navwatch.monitor.decode.ubx import messages
from navwatch.monitor.decode.ubx.ecef import (
    ecef_to_geodetic,
    geodetic_to_ecef_m,
    rotate_ecef_to_north_east,
    rotate_ned_to_ecef,
)
from navwatch.monitor.decode.ubx.frames import build_frame
from tests.binary_feeds import (
    START_UNIX_S,
    WEEK,
    build_mon_rf,
    build_nav,
    build_nav_pvt,
    build_nav_sat,
    build_ubx,
    build_ubx_messages,
    compute_lat_deg,
)
from tests.feeds import compute_records, decode_epochs, decode_log
from tests.support import encode_sentence

GPSD_LOGS = ["navisys-gr8013", "ublox-8-time", "ublox-aek-4t", "ublox-neo-f9v", "ublox-neo-m8l"]
GPSD_LOGS += ["ublox-neo-m8n", "ublox-neo-m8t", "ublox-zed-f9p-hp", "ublox-zed-f9p-rtk"]
TRUNCATED_LOGS = ["ublox-8-time", "ublox-neo-m8n", "ublox-neo-m8t", "static-false-flag", "ublox-zed-f9r"]


def read_log(path):
    return gzip.decompress(path.read_bytes()) if path.suffix == ".gz" else path.read_bytes()


def parse_with_pyubx2(log, name):
    """Parse only the messages of type `name`, since pyubx2 is slow."""
    key = getattr(messages, name).to_bytes(2, "big")
    frames = UBXReader(io.BytesIO(log), parsing=False, protfilter=2)
    return (UBXReader.parse(raw) for raw, _ in frames if raw[2:4] == key)


@pytest.mark.parametrize("name", GPSD_LOGS)
def test_fixes_match_gpsd(data, name):
    with (data / "ubx" / "gpsd-fixes.tsv").open() as file:
        expected = [row for row in csv.DictReader(file, delimiter="\t") if row["log"] == name]
    if name == "ublox-aek-4t":  # gpsd dates this fix before it has read the receiver's 14 leap seconds.
        expected[0]["time"] = "2007-12-23T23:11:23.999Z"
    if name == "ublox-neo-m8l":  # On the minute, gpsd's row repeats the position of half a second later.
        expected = [row for row in expected if row["time"] != "2024-01-30T15:32:00.000Z"]
    epochs, feed = decode_log(read_log(data / "ubx" / f"{name}.ubx"))
    fixes = {epoch.utc: epoch for epoch in epochs if epoch.fix == "gnss"}
    # gpsd drops up to two fixes during cycle detection.
    assert len(fixes) == len(epochs) <= len(expected) + 2
    assert bool(feed.rejected_counts.total()) == (name in TRUNCATED_LOGS)
    for row in expected:
        expected_position = float(row["lat_deg"]), float(row["lon_deg"])
        assert (fixes[row["time"]].lat_deg, fixes[row["time"]].lon_deg) == pytest.approx(
            expected_position, abs=2e-9
        )


@pytest.mark.parametrize(
    "name",
    ["ubx/walk.ubx", "ubx/static-f9t.ubx.gz", "ubx/static-false-flag.ubx.gz", "receivers/ublox-zed-f9r.nmea"],
)
def test_each_solution_is_one_epoch_matching_pyubx2(data, name):
    log = read_log(data / name)
    epochs, feed = decode_log(log)
    assert bool(feed.rejected_counts.total()) == any(log_name in name for log_name in TRUNCATED_LOGS)
    for epoch, message in zip(epochs, parse_with_pyubx2(log, "NAV_PVT"), strict=True):
        assert (epoch.fix == "gnss") == bool(message.gnssFixOk)
        if message.gnssFixOk:
            assert (epoch.lat_deg, epoch.lon_deg) == pytest.approx((message.lat, message.lon), abs=6e-8)
            assert (epoch.speed_mps, epoch.altitude_m) == pytest.approx(
                (message.gSpeed / 1e3, message.hMSL / 1e3), abs=2e-3
            )
            assert epoch.position_sigma_m == pytest.approx(message.hAcc / 1000, abs=1e-3)
            tod_s = 3600 * message.hour + 60 * message.min + message.second + message.nano / 1e9
            assert epoch.tod_s == pytest.approx(tod_s, abs=0.015)


def test_sky_and_dops_match_pyubx2(data):
    log = read_log(data / "ubx" / "ublox-zed-f9p-rtk.ubx")
    systems = {
        0: System.GPS,
        1: System.SBAS,
        2: System.GALILEO,
        3: System.BEIDOU,
        5: System.QZSS,
        6: System.GLONASS,
    }
    for epoch, sky, dop in zip(
        decode_epochs(log), parse_with_pyubx2(log, "NAV_SAT"), parse_with_pyubx2(log, "NAV_DOP"), strict=True
    ):
        blocks = defaultdict(dict)
        for name, value in vars(sky).items():
            if name[-2:].isdigit():
                blocks[name[-2:]][name[:-3]] = value
        blocks_by_satellite = {
            make_satellite_id(systems[block["gnssId"]], block["svId"]): block
            for block in blocks.values()
            if block["svId"] != 255
        }
        assert epoch.sky.listed == set(blocks_by_satellite)
        assert epoch.used == {n for n, block in blocks_by_satellite.items() if block["svUsed"]}
        assert epoch.get_cn0_dbhz() == {
            n: block["cno"] for n, block in blocks_by_satellite.items() if block["cno"]
        }
        assert epoch.sky.directions_deg == {
            n: (block["azim"], block["elev"])
            for n, block in blocks_by_satellite.items()
            if block["elev"] > -91
        }
        assert (epoch.receiver_dop.pdop, epoch.receiver_dop.hdop) == (dop.pDOP, dop.hDOP)


@pytest.mark.parametrize("key", messages.LAYOUTS, ids=hex)
def test_field_offsets_match_pyubx2(key):
    layout, block = messages.LAYOUTS[key], messages.BLOCKS.get(key)
    values = {name: n + 2 for n, name in enumerate(layout.fields)} | {"count": 1, "version": 2}
    payload = layout.pack(values)
    if block:
        block_values = {name: n + 2 for n, name in enumerate(block.fields)}
        payload += block.pack(block_values)
        values |= {f"{name}_01": value for name, value in block_values.items()}
    payload = payload.ljust({messages.NAV_PVT: 92, messages.MON_HW: 60}.get(key, 0), b"\0")
    payload += bytes({messages.RXM_RAW: 2, messages.RXM_RAWX: 5, messages.TIM_TP: 2}.get(key, 0))
    pyubx2_fields = vars(UBXReader.parse(build_frame(key, payload), msgmode=GET))
    pyubx2_fields |= {f"{name}Cm": value for name, value in pyubx2_fields.items()}
    compared = [name for name in values if name in pyubx2_fields]
    assert len(compared) >= len(layout.fields) / 3
    for name in compared:  # pyubx2 scales some fields by a power of ten.
        assert any(pyubx2_fields[name] == pytest.approx(values[name] / 10**n, rel=0.06) for n in range(8)), (
            name
        )


@given(st.integers(0, 0xFFFF), st.binary(max_size=2000))
def test_checksum_matches_pyubx2(key, payload):
    frame = build_frame(key, payload)
    assert frame[-2:] == calc_checksum(frame[2:-2])


@given(st.floats(-89.9, 89.9), st.floats(-179, 179), st.floats(-400, 20_000))
def test_ecef_conversion_matches_pyubx2(lat, lon, height_m):
    position_ecef_m = geodetic_to_ecef_m(lat, lon, height_m)
    assert ecef2llh(*position_ecef_m) == pytest.approx((lat, lon, height_m), abs=0.01)
    assert ecef_to_geodetic(*position_ecef_m) == pytest.approx((lat, lon), abs=1e-9)
    assert rotate_ecef_to_north_east(lat, lon, *rotate_ned_to_ecef(lat, lon, 3, -4, 5)) == pytest.approx(
        (3, -4)
    )


def test_gps_time_conversion_uses_leap_seconds_of_date():
    for timestamp, week, week_s in (("1999-08-21T23:59:47Z", 1024, 0), ("2019-04-06T23:59:42Z", 2048, 0)):
        unix_ms = round(datetime.fromisoformat(timestamp).timestamp() * 1000)
        assert (gps_to_unix_ms(week, week_s), unix_to_gps(unix_ms)) == (unix_ms, (week, week_s))


@pytest.mark.parametrize(
    ("changes", "fix"),
    [
        ({"gnssFixOk": 0}, "none"),
        ({"fixType": 0}, "none"),
        ({"invalidLlh": 1}, "none"),
        ({"fixType": 1}, "dead_reckoning"),
        ({"fixType": 2}, "gnss"),
        ({"fixType": 4}, "gnss"),
        ({"fixType": 5}, "gnss"),
        ({"fixType": 9}, "none"),
    ],
)
def test_derives_fix_from_fix_type_and_flags(changes, fix):
    assert [
        epoch.fix for epoch in decode_epochs(build_nav_pvt(0), build_nav_pvt(1, **changes), build_nav_pvt(2))
    ] == ["gnss", fix, "gnss"]


def test_decodes_shorter_nav_pvt_of_7_series():
    assert decode_epochs(build_frame(messages.NAV_PVT, build_nav_pvt(0)[6:90]))[0].lat_deg == pytest.approx(
        48.5
    )


@pytest.mark.parametrize("order", [slice(None), slice(None, None, -1)])
def test_combines_legacy_messages_in_any_order(order):
    def build_solution(t_s):
        return [
            build_nav("NAV-POSLLH", t_s, lat=compute_lat_deg(t_s), lon=3.25, hMSL=50_000, hAcc=2500),
            build_nav("NAV-STATUS", t_s, gpsFix=3, gpsFixOk=int(t_s != 2), towSet=1, wknSet=1),
            build_nav("NAV-VELNED", t_s, gSpeed=1000, heading=12.5),
            build_nav(
                "NAV-SVINFO", t_s, numCh=2, svid_01=66, svUsed_01=1, cno_01=40, svid_02=212, elev_02=-91
            ),
            build_nav("NAV-TIMEGPS", t_s, week=WEEK, leapS=18, towValid=1, weekValid=1, leapSValid=1),
        ][order]

    epochs = decode_epochs(*[message for t_s in range(4) for message in build_solution(t_s)])
    assert [(epoch.unix_s - START_UNIX_S, epoch.fix) for epoch in epochs] == [
        (0, "gnss"), (1, "gnss"), (2, "none"), (3, "gnss"),
    ]  # fmt: skip
    last = epochs[-1]
    assert (last.lat_deg, last.speed_mps, last.course_deg, last.position_sigma_m) == pytest.approx(
        (compute_lat_deg(3), 10, 12.5, 2.5)
    )
    assert last.sky.listed == {make_satellite_id(System.GLONASS, 2), make_satellite_id(System.GALILEO, 2)}
    assert (last.used, last.sky.directions_deg) == ({make_satellite_id(System.GLONASS, 2)}, {})


def test_ignores_position_without_fix_type_and_logs_remedy(caplog):
    assert not decode_epochs(*[build_nav("NAV-POSLLH", t_s, lat=48.5, lon=3.25) for t_s in range(12)])
    assert "NAV-STATUS" in caplog.text


def test_time_is_continuous_across_gps_week_boundary():
    first_s = 604_800 - 36 * 3600 - 18 - 2
    epochs = decode_epochs(
        *[build_nav_sat(first_s + n) + build_nav_pvt(first_s + n, lat=48.5) for n in range(5)]
    )
    assert [(epoch.t_s, epoch.unix_s - START_UNIX_S - first_s) for epoch in epochs] == [
        (n, n) for n in range(5)
    ]


def test_leap_second_advances_time_by_one_second():
    times = [(15, 23, 59, 58), (15, 23, 59, 59), (15, 23, 59, 60), (16, 0, 0, 0), (16, 0, 0, 1)]
    names = "day", "hour", "min", "second"
    epochs = decode_epochs(
        *[
            build_nav_pvt(n, **dict(zip(names, time, strict=True))) + build_nav_sat(n)
            for n, time in enumerate(times)
        ]
    )
    assert [(epoch.t_s, epoch.clock_step_s) for epoch in epochs] == [(n, None) for n in range(5)]


def test_time_advances_without_utc_after_receiver_restart():
    restarted = [
        build_ubx("NAV-PVT", iTOW=1000 * n, year=2015, month=10, day=18, second=n) for n in range(1, 6)
    ]
    epochs = decode_epochs(build_nav_pvt(0), build_nav_pvt(1), *restarted, build_nav_pvt(7), build_nav_pvt(8))
    assert [epoch.t_s for epoch in epochs] == list(range(9))
    assert [epoch.fix for epoch in epochs].count("none") == 5


@pytest.mark.parametrize("has_fix", [True, False])
@pytest.mark.parametrize("order", [slice(None), slice(None, None, -1)])
def test_merges_nmea_and_ubx_with_same_timestamp_into_one_epoch(order, has_fix):
    def build_mixed_cycle(n):
        if not has_fix:
            return [
                build_ubx("NAV-PVT", iTOW=1000 * n + 1000),
                encode_sentence("GNRMC,,V,,,,,,,,,,N"),
                encode_sentence("GNGGA,,,,,,0,00,99.99,,,,,,"),
            ]
        return [
            build_nav_pvt(n),
            encode_sentence(f"GNGGA,12000{n}.00,4830.0,N,00315.0,E,1,09,0.9,50,M,,M,,"),
            build_nav_sat(n),
        ]

    epochs = decode_epochs(*[message for n in range(8) for message in build_mixed_cycle(n)[order]])
    assert [epoch.t_s for epoch in epochs] == list(range(8))
    if has_fix:
        assert [epoch.lat_deg for epoch in epochs] == pytest.approx(
            [compute_lat_deg(n) for n in range(8)], abs=2e-7
        )
        assert (len(epochs[-1].used), epochs[-1].receiver_dop.hdop) == (8, 0.9)


@pytest.mark.parametrize(
    ("message", "jamming", "spoofing"),
    [
        (build_ubx("MON-HW", jammingState=3), True, None),
        (build_ubx("MON-HW", jammingState=0, noisePerMS=80), None, None),
        (build_mon_rf(1, 3), True, None),
        (build_mon_rf(1), False, None),
        (build_nav("NAV-STATUS", 1, gpsFix=3, gpsFixOk=1, spoofDetState=2), None, True),
        (build_nav("NAV-STATUS", 1, gpsFix=3, gpsFixOk=1, spoofDetState=1), None, False),
        (build_frame(messages.SEC_SIG, bytes([1, 0, 0, 0, 0b011, 0, 0, 0, 0b101, 0, 0, 0])), False, True),
        (build_frame(messages.SEC_SIG, bytes([2, 0b0011111, 0, 0])), True, False),
    ],
)
def test_sets_jamming_and_spoofing_status(message, jamming, spoofing):
    status = decode_epochs(build_nav_pvt(0), build_nav_pvt(1), message, build_nav_pvt(2))[-1].status
    assert (status.jamming, status.spoofing) == (jamming, spoofing)


@pytest.mark.parametrize(
    ("band_states", "expected"),
    [
        ([(2,), (2,), (2,)], [None, None, None]),
        ([(0,), (2,), (3,)], [None, None, True]),
        ([(1,), (2,), (1,)], [False, True, False]),
        ([(2,), (1,), (2,)], [None, False, True]),
        ([(1, 2), (1, 2), (2, 2)], [False, False, True]),
    ],
    ids=["steady", "critical", "from OK", "OK later", "steady in one band"],
)
def test_jamming_warning_counts_only_after_ok_in_its_band(band_states, expected):
    epochs = decode_epochs(
        *[build_nav_pvt(n) + build_mon_rf(*states) for n, states in enumerate(band_states)]
    )
    assert [epoch.status and epoch.status.jamming for epoch in epochs] == expected


def test_steady_jamming_warning_raises_no_alarm(cases):
    assert compute_records(read_log(cases / "0.2.0/steady-jamming-warning.ubx"))[-1].alarms == 0


def test_short_mon_rf_blocks_have_no_jamming_state(cases):
    epochs, feed = decode_log(read_log(cases / "0.2.0/mon-rf-short-blocks.ubx"))
    assert {(epoch.status.jamming, epoch.status.noise_level) for epoch in epochs} == {(None, 90)}
    assert not feed.rejected_counts.total()


@pytest.mark.parametrize("band_count", [0, 2])
def test_rejects_mon_rf_whose_count_does_not_match_its_length(band_count):
    message = build_frame(messages.MON_RF, bytes([0, band_count, 0, 0]) + bytes(24))
    assert decode_log(build_nav_pvt(0), message)[1].rejected_counts == {"malformed": 1}


def test_decodes_ubx_status_in_nmea_stream_without_ubx_fix(cases):
    epochs, feed = decode_log(read_log(cases / "receiver-says-spoofed.nmea"))
    assert (epochs[1].status.spoofing, epochs[-1].status.spoofing, epochs[-1].status.jamming) == (
        False,
        True,
        True,
    )
    assert [epoch.t_s for epoch in epochs] == list(range(len(epochs)))
    assert not feed.rejected_counts.total()


def test_corrupt_length_field_loses_no_message():
    frames, corrupt_header = build_ubx_messages(5), b"\xb5\x62\x01\x07\x00\x1f"
    epochs, feed = decode_log(b"".join(corrupt_header + frame for frame in frames))
    assert [epoch.fix for epoch in epochs] == ["gnss"] * 5
    assert feed.rejected_counts.total() >= len(frames) - 1
