import json
import re

import pynmea2
import pytest
from hypothesis import given
from hypothesis import strategies as st

from navwatch.models.earth import KNOT_MPS, compute_distance_m, move_position
from navwatch.monitor.injection import inject_incidents
from navwatch.monitor.injection.outage import OUTAGE_KINDS
from tests.feeds import (
    NOON_S,
    build_gga,
    build_gsa,
    build_gsv,
    build_nmea_cycle,
    build_nmea_cycles,
    build_rmc,
    decode_epochs,
    decode_log,
    format_time,
)
from tests.replays import SPEED_MPS, TEXT_FORMATS, build_text_log, inject_into_bytes, parse_injections
from tests.support import encode_sentence

TELEMETRY = b"".join(
    map(
        encode_sentence,
        [
            "HEHDT,12.5,T",
            "VWVHW,,T,,M,5.5,N,,K",
            "PSXN,23,0.3,-1.7,12.5,0.5",
            "SDDPT,9.1,0.0",
            "TIROT,-3.0,A",
        ],
    )
)


def build_full_epoch(n, marker):
    """Build an epoch with every known message that can reveal the fix.

    `marker` is a digit in each value that derives from the fix.
    """
    time, position = format_time(NOON_S + n), f"4830.{marker}0000,N,00315.{marker}0000,W"
    bodies = [
        f"GPRMC,{time},A,{position},{marker}.1,{marker}.2,150626,{marker}.3,W,A,S",
        f"GPGGA,{time},{position},4,0{marker},1.{marker},3{marker}.0,M,5{marker}.0,M,{marker}.0,000{marker}",
        f"GNGNS,{time},{position},AD,0{marker},1.{marker},3{marker}.0,5{marker}.0,,,S",
        f"GPGLL,{position},{time},A,A",
        f"GPVTG,{marker}.2,T,{marker}.5,M,{marker}.1,N,{marker}.8,K,A",
        f"GNGSA,A,3,01,0{marker},,,,,,,,,,,2.{marker},1.{marker},1.{marker},1",
        f"GPGST,{time},{marker}.0,{marker}.0,1.0,0.0,{marker}.0,1.0,2.0",
        f"GPZDA,{time},15,06,2026,00,00",
        f"IIRMC,{time},A,{position},{marker}.1,{marker}.2,150626,,",
        f"GPRMB,A,0.{marker},L,,WP,{position},{marker}.0,{marker}.0,1.0,V",
        f"IIVDR,{marker}.0,T,,M,0.{marker},N",
        f"PUBX,00,{time},{position}",
        f"PASHR,POS,0,0{marker},{time},{position}",
        f"PGRMC,A,{marker}",
    ]
    return (
        b"".join(map(encode_sentence, bodies))
        + b"!" + encode_sentence(f"AIVDO,1,1,,,B{marker}OWN,0")[1:]
        + f"$GPGGA,{time},{position},1,05*00\r\n".encode()
        + b"\xb5\x62\x01\x07%d\n\x00%d" % (marker, marker) + build_gsv()
        + f"{position}".encode() + TELEMETRY
        + b"\xd3\x00%d" % marker
    )  # fmt: skip


@pytest.mark.parametrize("kind", OUTAGE_KINDS)
def test_outage_leaks_no_fix_data_and_preserves_other_bytes(kind):
    def build_feed(marker):
        return [build_full_epoch(n, marker if 6 <= n < 9 else 2) for n in range(12)]

    first_output, second_output = (
        inject_into_bytes(b"".join(build_feed(marker)), f"6+3:{kind}") for marker in (4, 7)
    )
    assert first_output == second_output
    before, after = b"".join(build_feed(4)[:6]), b"".join(build_feed(4)[9:])
    assert first_output.startswith(before) and first_output.endswith(after)
    during_incident = first_output[len(before) : -len(after)]
    assert during_incident.count(TELEMETRY) == 3
    assert (b"GPZDA,120007" in during_incident) == (b"GPGGA,120007" in during_incident) == (kind != "silence")
    for line in during_incident.decode().splitlines():
        pynmea2.parse(line, check=True)


@given(
    size=st.integers(1, 400),
    ending=st.sampled_from([b"\r\n", b"\n", b"\r", b"\r\n\r\n"]),
    kind=st.sampled_from(OUTAGE_KINDS),
)
def test_output_is_independent_of_read_chunk_size(size, ending, kind):
    data = b"".join(build_full_epoch(n, 3) for n in range(3)).replace(b"\r\n", ending)
    assert inject_into_bytes(data, f"1+1:{kind}", chunk_size_bytes=size) == inject_into_bytes(
        data, f"1+1:{kind}"
    )


@given(
    st.lists(st.binary(max_size=30) | st.sampled_from(build_nmea_cycles(3)), max_size=12), st.integers(1, 99)
)
def test_bytes_outside_outage_are_unchanged(parts, size):
    data = b"".join([*build_nmea_cycles(3, start_s=NOON_S - 3), *parts])
    assert inject_into_bytes(data, "9000+1", chunk_size_bytes=size) == data


def test_corrupt_first_sentence_of_outage_is_dropped():
    corrupt_sentence = build_rmc(NOON_S + 3, lat_deg=48.75).replace(b"*", b"0*")
    data = (
        b"".join(build_nmea_cycles(3))
        + corrupt_sentence
        + build_gga(NOON_S + 3)
        + build_nmea_cycle(NOON_S + 4)
    )
    assert b"4845" not in inject_into_bytes(data, "3+1")
    assert corrupt_sentence in inject_into_bytes(data, "4+1")


@pytest.mark.parametrize(
    ("kind", "tracked_count"),
    [("no_fix", 5), ("no_signal", 0), ("blocked", 2), ("blocked=200-20", 2), ("blocked=0-360", 0)],
)
def test_outage_keeps_satellite_list_and_drops_signals_by_kind(kind, tracked_count):
    first, hidden, last = decode_epochs(inject_into_bytes(b"".join(build_nmea_cycles(3)), f"1+1:{kind}"))
    assert (hidden.fix, len(hidden.tracked), hidden.used, hidden.receiver_dop) == (
        "none",
        tracked_count,
        set(),
        None,
    )
    assert hidden.sky.directions_deg == first.sky.directions_deg
    assert (last.fix, last.tracked, last.used) == ("gnss", first.tracked, first.used)


@pytest.mark.parametrize(
    "build_sentence", [lambda t, **position: build_rmc(t, knots=20, **position), build_gga]
)
def test_dead_reckoning_extrapolates_last_velocity_after_vehicle_stops(build_sentence):
    def compute_position(t_s):
        return dict(
            zip(("lat_deg", "lon_deg"), move_position(48.5, -3.25, 20 * KNOT_MPS * t_s, 0), strict=True)
        )

    data = b"".join(build_sentence(NOON_S + n, **compute_position(min(n, 4))) for n in range(40))
    last = decode_epochs(inject_into_bytes(data, "5+10", "15+25:dead_reckoning"))[-1]
    assert last.fix == "dead_reckoning"
    assert compute_distance_m(last.lat_deg, last.lon_deg, *compute_position(39).values()) < 1


def test_dead_reckoning_without_prior_fix_has_no_position():
    edited = inject_into_bytes(b"".join(build_nmea_cycles(3)), "0+2:dead_reckoning")
    assert [epoch.fix for epoch in decode_epochs(edited)] == [
        "none", "none", "gnss",
    ]  # fmt: skip


@pytest.mark.parametrize(
    "line_format",
    [
        b"2026-06-15T12:00:00.285Z %b\n",
        b"\\c:1781524800,s:bridge*22\\%b\r\n",
        b"NMEA,%b,1781524800123\n",
        b"%b\r",
    ],
)
def test_preserves_logger_metadata_and_line_endings(line_format):
    def add_envelope(data):
        return b"".join(line_format % line for line in data.splitlines())

    clean = b"".join(build_nmea_cycles(4))
    assert inject_into_bytes(add_envelope(clean), "1+2:no_signal") == add_envelope(
        inject_into_bytes(clean, "1+2:no_signal")
    )


def test_adds_no_checksum_if_source_sends_none():
    without_checksums = re.sub(rb"\*..", b"", b"".join(build_rmc(NOON_S + n) + build_gsa() for n in range(4)))
    result = inject_into_bytes(without_checksums, "1+1")
    assert b"*" not in result
    assert [epoch.fix for epoch in decode_epochs(result)] == ["gnss", "none", "gnss", "gnss"]


@pytest.mark.parametrize("kind", OUTAGE_KINDS)
def test_outage_removes_fix_from_gpsd_reports(kind):
    def build_feed(marker):
        for n in range(5):
            value = marker if n in (2, 3) else 1.0
            time = f"2026-06-15T12:00:0{n}.000Z"
            satellites = [{"PRN": 5, "az": 40, "el": 30, "ss": 44, "used": value > 2, "pr": value}]
            yield {
                "class": "TPV",
                "mode": 3,
                "time": time,
                "lat": value,
                "lon": 2.0,
                "ecefx": value,
                "speed": value,
            }
            yield {"class": "SKY", "hdop": value, "satellites": satellites}
            yield {"class": "GST", "lat": value}
            yield {"class": "ATT", "heading": 77.0}

    first_output, second_output = (
        inject_into_bytes("".join(f"{json.dumps(r)}\n" for r in build_feed(s)).encode(), f"2+2:{kind}")
        for s in (1.5, 3.5)
    )
    assert first_output == second_output
    assert first_output.count(b"77.0") == 5
    hidden = {"silence": [], "dead_reckoning": ["dead_reckoning"] * 2}.get(kind, ["none"] * 2)
    assert [epoch.fix for epoch in decode_epochs(first_output)] == ["gnss", "gnss", *hidden, "gnss"]


@pytest.mark.parametrize(
    ("header", "row"),
    [
        (
            "",
            '{{"t_s": {0}, "lat_deg": 4{1}, "lon_deg": 3, "speed_mps": {1}, "x": {1}, "heading_deg": 90}}\n',
        ),
        ("T_S;lat_deg;lon_deg;speed_mps;note;heading_deg\n", '{0};4{1},5;3;{1};"a;{1}";90,0\n'),
    ],
)
def test_outage_removes_fix_from_rows_and_keeps_heading(header, row):
    def build_feed(marker):
        return (header + "".join(row.format(n, marker if n == 2 else 1) for n in range(4))).encode()

    assert inject_into_bytes(build_feed(5), "2+1") == inject_into_bytes(build_feed(6), "2+1")
    epochs = decode_epochs(inject_into_bytes(build_feed(5), "2+1"))
    assert [(epoch.fix, epoch.motion.heading_deg) for epoch in epochs[1:3]] == [("gnss", 90), ("none", 90)]


def test_outage_keeps_iwg1_heading_airspeed_and_attitude(data):
    lines = (data / "platforms" / "jet.iwg1").read_bytes().splitlines(keepends=True)[3000:3010]
    result = inject_into_bytes(b"".join(lines), "4+3").splitlines(keepends=True)
    assert result[:4] + result[7:] == lines[:4] + lines[7:]
    old, new = lines[5].split(b","), result[5].split(b",")
    assert len(new) == len(old)
    assert all(new[column] == old[column] != b"" for column in (1, 9, 13, 16, 17))
    assert not any(new[column] for column in (2, 3, 4, 5, 8, 14, 15, 26, 27, 29, 31))
    assert inject_into_bytes(b"".join(lines), "4+3:silence") == b"".join(lines[:4] + lines[7:])


def test_outage_interval_matches_decoded_time_for_real_receivers(data):
    checked_count = 0
    for log in sorted(
        [*data.glob("receivers/*.nmea"), *data.glob("trips/*.nmea"), *data.glob("platforms/*path.log")]
    ):
        with log.open("rb") as file:
            original = file.read(16_000)
        epochs, statistics = decode_log(original)
        if len(epochs) < 8 or any(epoch.secondary for epoch in epochs):  # each receiver has its own clock
            continue
        start_s, end_s = epochs[-5].t_s, epochs[-2].t_s
        edited_epochs, edited_statistics = decode_log(
            inject_into_bytes(original, f"{start_s}+{end_s - start_s:.3f}")
        )
        fixes_s = [epoch.t_s for epoch in epochs if epoch.fix == "gnss" and not start_s <= epoch.t_s < end_s]
        assert [epoch.t_s for epoch in edited_epochs if epoch.fix == "gnss"] == fixes_s, log.name
        assert not edited_statistics.rejected_counts - statistics.rejected_counts, log.name
        checked_count += 1
    assert checked_count > 50


def test_outlier_timestamp_does_not_skip_outage():
    feed = build_nmea_cycles(12)
    feed[3] = build_nmea_cycle(NOON_S + 5000) + feed[3]
    hidden_s = [
        epoch.t_s
        for epoch in decode_epochs(inject_into_bytes(b"".join(feed), "8+2", chunk_size_bytes=50))
        if epoch.fix == "none"
    ]
    assert hidden_s == [8, 9]


@pytest.mark.parametrize("incident", [*OUTAGE_KINDS, "jump=500"])
@pytest.mark.parametrize("layout", ["1,1,,A,{},0", "1,1,3,,{},0,0"])
def test_passes_ais_vdm_and_drops_vdo(incident, layout):
    fields = layout.format("13aEOK?P00PD2wVMdLDRhgvL289?")
    vdm, vdo = (b"!" + encode_sentence(f"AIVD{kind},{fields}")[1:] for kind in "MO")
    result = inject_into_bytes(
        b"".join(epoch + vdm + vdo for epoch in build_nmea_cycles(6)), f"2+2:{incident}"
    )
    assert (result.count(vdm), result.count(vdo)) == (6, 4)


def test_false_position_leaks_no_true_position():
    result = inject_into_bytes(
        b"".join(build_full_epoch(n, 7 if 3 <= n < 6 else 2) for n in range(9)), "3+3:jump=5000"
    )
    assert b"4830.7" not in result and b"7OWN" not in result
    assert result.count(TELEMETRY) == 9
    during_incident = [
        pynmea2.parse(line, check=True)
        for line in re.findall(r"\$.*,120004.*(?=\r)", result.decode("latin-1"))
    ]
    positions = {(line.latitude, line.longitude) for line in during_incident if hasattr(line, "lat")}
    assert len(positions) == 1
    assert compute_distance_m(48 + 30.7 / 60, -3 - 15.7 / 60, *positions.pop()) == pytest.approx(5000, abs=1)


def test_clock_fault_adjusts_date_across_midnight_in_every_sentence():
    data = b"".join(build_full_epoch(n, 2) for n in range(4))
    result = inject_into_bytes(data, "2+1:clock=-46800")  # 13 hours back from noon
    assert b"120002" not in re.sub(rb".*(PASHR,POS|\*00).*", b"", result)
    assert b"GPZDA,230002.00,14,06,2026," in result
    assert re.search(rb"GPRMC,230002.00,A,4830.20000,.*,140626,", result)


@pytest.mark.parametrize("log_format", TEXT_FORMATS)
def test_corrupt_fault_affects_given_fraction_and_decoder_rejects_each(log_format):
    data = build_text_log(log_format, 400)
    result = inject_into_bytes(data, "50+300:corrupt=0.3")
    old, new = data.splitlines(), result.splitlines()
    corrupt_count = sum(before != after for before, after in zip(old, new, strict=True))
    assert corrupt_count / (len(old) * 0.75) == pytest.approx(0.3, abs=0.07)
    assert decode_log(result)[1].rejected_counts.total() == corrupt_count


def assert_injectors_agree(data, *incidents):
    """Return the epochs of the edited bytes, having compared each with that of the epoch injector."""
    pairs = inject_incidents(decode_epochs(data), *parse_injections(*incidents))
    decoded = decode_epochs(inject_into_bytes(data, *incidents))
    tolerances = dict.fromkeys(("lat_deg", "lon_deg"), 1e-6)
    tolerances |= {"altitude_m": 0.05, "speed_mps": 0.01, "course_deg": 0.01}
    exact_fields = (
        "t_s",
        "period_s",
        "utc",
        "fix",
        "after_gap",
        "after_clock_step",
        "clock_step_s",
        "late_s",
        "tracked",
    )
    for (_, expected), actual in zip(pairs, decoded, strict=True):
        for name in exact_fields:
            assert getattr(actual, name) == getattr(expected, name), (name, actual.t_s)
        for name, tolerance in tolerances.items():
            assert getattr(actual, name) == pytest.approx(getattr(expected, name), abs=tolerance), name
        assert actual.get_cn0_dbhz() == expected.get_cn0_dbhz()
    return decoded


@pytest.mark.parametrize("log_format", TEXT_FORMATS)
@pytest.mark.parametrize(
    "incident",
    ["jump=300", "jump=300,bearing=200,ramp=9", "drag=3", "slide=4", "altitude=500", "freeze", "freeze=0",
     "circle", "jam", "clock=-3600", "clock=2", "clock=99", "clock=40,ramp=20", "clock_drift=0.1",
     "clock_drift=-0.25", "no_signal", "silence"],
)  # fmt: skip
def test_byte_injection_matches_epoch_injection(log_format, incident):
    assert_injectors_agree(build_text_log(log_format, 70), f"10+50:{incident}")


def test_forward_clock_step_at_rest_is_a_gap_in_both_injectors():
    data = b"".join(build_rmc(NOON_S + t_s, knots=0) for t_s in range(30))
    stepped = assert_injectors_agree(data, "10+end:clock=99")[10]
    assert (stepped.t_s, stepped.after_gap, stepped.clock_step_s) == (109, True, None)


def test_clock_step_during_outage_is_deferred_in_both_injectors():
    epochs = assert_injectors_agree(build_text_log(duration_s=40), "10+10", "15+end:clock=-3600")
    assert {epoch.t_s: epoch.clock_step_s for epoch in epochs if epoch.clock_step_s} == {20: -3600}


@pytest.mark.parametrize("log_format", ["nmea", "csv"])
@pytest.mark.parametrize("fault", ["freeze", "freeze=0", "circle"])
def test_fault_leaves_missing_velocity_missing_in_both_injectors(log_format, fault):
    lines = build_text_log(log_format, 30).decode().splitlines()
    if log_format == "csv":
        lines[21] = lines[21].replace(f",{SPEED_MPS},0,", ",,,")
    else:
        index = next(index for index, line in enumerate(lines) if "RMC,120020" in line)
        fields = lines[index][1:-3].split(",")
        fields[7:9] = "", ""
        lines[index] = encode_sentence(",".join(fields)).decode().rstrip()
    epochs = assert_injectors_agree("\n".join([*lines, ""]).encode(), f"10+end:{fault}")
    assert [epoch.t_s for epoch in epochs if epoch.speed_mps is None] == [20]
