import pytest

from tests.feeds import (
    NOON_S,
    build_gga,
    build_gsa,
    build_gsv,
    build_nmea_cycle,
    build_rmc,
    decode_epochs,
    decode_log,
)
from tests.support import encode_sentence

START_S = NOON_S
POSITION_FIELDS = "4830.00000,N,00315.00000,W"


@pytest.mark.parametrize(
    ("lines", "fix"),
    [
        *[(build_gga(START_S, quality), "gnss") for quality in (1, 2, 3, 4, 5)],
        (build_gga(START_S, 0), "none"),
        (build_gga(START_S, 6), "dead_reckoning"),
        (build_gga(START_S, 7), "none"),
        (build_gga(START_S, 8), "none"),
        (build_rmc(START_S, "A", "D"), "gnss"),
        (build_rmc(START_S, "A", "A,V"), "gnss"),
        (build_rmc(START_S, "A", ""), "gnss"),
        (build_rmc(START_S, "A", "E"), "dead_reckoning"),
        (build_rmc(START_S, "V", "E"), "dead_reckoning"),
        (build_rmc(START_S, "A", "M"), "none"),
        (build_rmc(START_S, "A", "S"), "none"),
        (build_rmc(START_S, "V", "A"), "none"),
        (encode_sentence(f"GPRMC,120000,A,{POSITION_FIELDS},0.0,0.0,150626,,,N"), "none"),
        (encode_sentence(f"GNGNS,120000,{POSITION_FIELDS},NDD,08,1.0,30,50,,,V"), "gnss"),
        (encode_sentence(f"GNGNS,120000,{POSITION_FIELDS},NEN,08,1.0,30,50,,,V"), "dead_reckoning"),
        (encode_sentence(f"GNGNS,120000,{POSITION_FIELDS},NNN,08,1.0,30,50,,,V"), "none"),
        (
            encode_sentence(f"GNGNS,120000,{POSITION_FIELDS},AA,08,1.0,30,50,,")
            + encode_sentence("GPGNS,120000,,,,,,6,,,,1.0,0"),
            "gnss",
        ),
        (encode_sentence(f"GPGLL,{POSITION_FIELDS},120000,A,A"), "gnss"),
        (encode_sentence(f"GPGLL,{POSITION_FIELDS},120000,V,N"), "none"),
        (encode_sentence(f"GPGLL,{POSITION_FIELDS}"), "gnss"),
        (build_gga(START_S, 1) + build_rmc(START_S, "V", "N"), "none"),
        (build_rmc(START_S) + build_gga(START_S, 6), "dead_reckoning"),
        (build_rmc(START_S) + build_gga(START_S, 0), "none"),
        (build_rmc(START_S, lat_deg=None), "none"),
        (build_rmc(START_S, lat_deg=0, lon_deg=0), "none"),
    ],
)
def test_maps_sentences_to_fix_type(lines, fix):
    (epoch,) = decode_epochs(lines)
    assert epoch.fix == fix
    assert (epoch.lat_deg, epoch.lon_deg) == ((None, None) if fix == "none" else (48.5, -3.25))


def test_rejects_origin_position_far_from_last_fix():
    assert [
        e.fix
        for e in decode_epochs(build_nmea_cycle(START_S), build_nmea_cycle(START_S + 1, lat_deg=0, lon_deg=0))
    ] == [
        "gnss",
        "none",
    ]
    assert [e.fix for e in decode_epochs(build_nmea_cycle(START_S, lat_deg=0, lon_deg=0))] == ["gnss"]


@pytest.mark.parametrize("lat", ["nan", "9100.0", "4875.0", "48x0.0", "-4830.0", "1e9"])
def test_rejects_invalid_latitude_and_uses_other_sentence(lat):
    (epoch,), feed = decode_log(
        encode_sentence(f"GPGGA,120000.00,{lat},N,00315.0,W,1,05,1.2,30,M,50,M,,") + build_rmc(START_S)
    )
    assert (epoch.lat_deg, feed.rejected_counts) == (48.5, {"malformed": 1})


def test_rejects_sentence_that_is_invalid_only_in_combination():
    (epoch,), feed = decode_log(build_gga(START_S) + build_rmc(START_S, lat_deg=None, knots="E"))
    assert (epoch.lat_deg, feed.rejected_counts) == (48.5, {"malformed": 1})


@pytest.mark.parametrize("vtg", ["GPVTG,90.0,T,92.0,M,10.0,N,18.5,K,A", "GPVTG,90.0,92.0,10.0,18.5"])
def test_reads_velocity_from_vtg_without_rmc(vtg):
    (epoch,) = decode_epochs(build_gga(START_S) + encode_sentence(vtg))
    assert (epoch.speed_mps, epoch.course_deg) == (pytest.approx(5.14444, abs=1e-4), 90)


def test_empty_fields_are_unknown():
    (epoch,) = decode_epochs(encode_sentence(f"GPRMC,120000,A,{POSITION_FIELDS},,,,,,A"))
    assert (epoch.speed_mps, epoch.course_deg, epoch.utc, epoch.used_count, epoch.receiver_dop) == (None,) * 5


def test_gst_gives_larger_axis_sigma_until_timeout():
    epochs = decode_epochs(
        build_gga(START_S),
        encode_sentence("GPGST,120000.00,1,,,,0.8,1.5,3"),
        *[build_gga(START_S + n) for n in range(1, 9)],
    )
    assert (epochs[0].position_sigma_m, epochs[-1].position_sigma_m) == (1.5, None)


def test_dead_reckoning_fix_has_no_used_satellites():
    (epoch,) = decode_epochs(build_gga(START_S, 6) + build_gsa() + build_gsv())
    assert (epoch.used, epoch.used_count) == (frozenset(), 0)


def test_non_numeric_quality_is_malformed_without_outage():
    (epoch,), feed = decode_log(
        build_rmc(START_S), encode_sentence(f"GPGGA,120000.00,{POSITION_FIELDS},DGNSS fix,08,1.1,10,M,50,M,,")
    )
    assert (epoch.fix, feed.rejected_counts) == ("gnss", {"malformed": 1})


def test_gns_used_count_overrides_saturated_gga_count():
    (epoch,) = decode_epochs(
        build_gga(START_S, used_count=12, talker="GN"),
        encode_sentence(f"GNGNS,120000.00,{POSITION_FIELDS},RN,20,0.7,10,50,,"),
    )
    assert epoch.used_count == 20


@pytest.mark.parametrize(
    ("no_fix_sentence", "modes", "fix"),
    [
        (build_gga(START_S, 0), "NAA", "gnss"),
        (build_rmc(START_S, "V", "N"), "NAA", "gnss"),
        (build_gga(START_S, 0), "AAA", "none"),
        (build_gga(START_S, 0, talker="GN"), "NAA", "none"),
    ],
)
def test_gps_talker_without_fix_applies_only_to_gps(no_fix_sentence, modes, fix):
    (epoch,) = decode_epochs(
        no_fix_sentence, encode_sentence(f"GNGNS,120000.00,{POSITION_FIELDS},{modes},14,0.7,10,50,,")
    )
    assert epoch.fix == fix


def test_ignores_unknown_sentence_type_fix():
    assert decode_epochs(encode_sentence("--FIX,120000.000,15062026,gnss,48.5,3.0,,,")) == []
