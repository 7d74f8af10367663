import pytest
from hypothesis import given
from hypothesis import strategies as st

from navwatch.models.sky import NO_SKY, format_satellite_name
from tests.feeds import (
    NOON_S,
    SKY,
    build_gga,
    build_gsa,
    build_gsv,
    build_gsv_parts,
    compute_records,
    decode_epochs,
)
from tests.support import encode_sentence

START_S = NOON_S


def list_names(satellites):
    return sorted(map(format_satellite_name, satellites))


@pytest.mark.parametrize(
    ("talker", "number", "name"),
    [
        ("GP", 5, "G05"), ("GP", 46, "S33"), ("GP", 133, "S33"), ("GP", 70, "R06"), ("GP", 193, "J01"),
        ("GP", 105, "E05"), ("GP", 214, "C14"), ("GL", 70, "R06"), ("GL", 6, "R06"), ("GA", 5, "E05"),
        ("GA", 125, "E25"), ("GA", 305, "E05"), ("GB", 46, "C46"), ("BD", 201, "C01"), ("GB", 405, "C05"),
        ("GQ", 2, "J02"), ("QZ", 201, "J09"), ("GI", 3, "I03"), ("GI", 903, "I03"), ("GN", 70, "R06"),
        ("GB", 103, "C03"), ("GB", 121, "C21"), ("PQ", 5, "C05"), ("PQ", 194, "J02"),
    ],
)  # fmt: skip
def test_maps_talker_and_number_to_satellite(talker, number, name):
    (epoch,) = decode_epochs(
        build_gga(START_S) + build_gsa([number], talker) + build_gsv([(number, 40, 100, 44)], talker)
    )
    assert list_names(epoch.sky.listed) == list_names(epoch.used) == [name]


def test_reads_quectel_system_id_after_signal_id():
    (epoch,) = decode_epochs(
        build_gga(START_S) + build_gsa([12], "PQ", 4) + build_gsv([(12, 40, 100, 44)], "PQ", "0,4")
    )
    assert list_names(epoch.sky.listed) == list_names(epoch.used) == ["C12"]


@pytest.mark.parametrize("ids", [(1, 3), (None, None)])
def test_same_prn_in_two_systems_is_two_satellites(ids):
    sky = build_gsv([(5, 40, 100, 44), (7, 20, 10, 40)]) + build_gsv([(5, 60, 200, 41), (7, 9, 9, 30)], "GA")
    (epoch,) = decode_epochs(
        build_gga(START_S) + build_gsa([5, 7], "GN", ids[0]) + build_gsa([5], "GN", ids[1]) + sky
    )
    assert list_names(epoch.used) == ["E05", "G05", "G07"]


def test_dual_band_satellite_counts_once_with_higher_cn0():
    (epoch,) = decode_epochs(
        build_gga(START_S) + build_gsv([(5, 40, 100, 31)], signal=1) + build_gsv([(5, "", "", 44)], signal=8)
    )
    assert list_names(epoch.sky.listed) == list_names(epoch.tracked) == ["G05"]
    assert (list(epoch.sky.directions_deg.values()), list(epoch.get_cn0_dbhz().values())) == (
        [(100, 40)],
        [44],
    )


@pytest.mark.parametrize(
    "lines",
    [
        build_gsa(range(1, 13)) + build_gsa([13, 14]),
        build_gsa(range(1, 15)),
        build_gsa(range(1, 15), system=1),
    ],
)
def test_accepts_more_than_twelve_used_satellites(lines):
    (epoch,) = decode_epochs(build_gga(START_S) + lines)
    assert (epoch.used_count, epoch.receiver_dop.pdop, epoch.receiver_dop.vdop) == (14, 2.1, 1.7)


def test_empty_directions_and_cn0_are_unknown():
    sky = [(1, "", "", 40), (2, "00", "000", 41), (3, -2, 200, "00"), (4, "00", 90, ""), ("", "", "", 52)]
    (epoch,) = decode_epochs(build_gga(START_S) + build_gsv(sky))
    assert (len(epoch.sky.listed), list_names(epoch.tracked)) == (4, ["G01", "G02"])
    assert list(epoch.sky.directions_deg.values()) == [(200, -2), (90, 0)]


def test_retains_satellites_of_missing_gsv_part():
    first, second = build_gsv_parts()
    epochs = decode_epochs(
        build_gga(START_S),
        first,
        second,
        build_gga(START_S + 1),
        first,
        build_gga(START_S + 2),
        second,
        build_gga(START_S + 3),
        build_gsv(SKY[:3]),
    )
    assert [len(epoch.sky.listed) for epoch in epochs] == [6, 6, 6, 3]


def test_retains_low_rate_sky_until_timeout():
    epochs = decode_epochs(
        *[build_gga(START_S + n) + (build_gsv() if n % 5 == 0 and n < 20 else b"") for n in range(60)]
    )
    assert all(epoch.sky is epochs[0].sky for epoch in epochs[:25])
    assert epochs[-1].sky is NO_SKY


def test_unlisted_system_times_out():
    epochs = decode_epochs(
        *[
            build_gga(START_S + n) + build_gsv() + (build_gsv([(70, 9, 9, 30)], "GL") if n < 5 else b"")
            for n in range(15)
        ]
    )
    assert (len(epochs[4].sky.listed), len(epochs[-1].sky.listed)) == (7, 6)


def test_outage_clears_used_satellites():
    epochs = decode_epochs(
        build_gga(START_S) + build_gsa(),
        build_gga(START_S + 1),
        build_gga(START_S + 2, 0),
        build_gga(START_S + 3),
    )
    assert [len(epoch.used) for epoch in epochs] == [5, 5, 0, 0]


def test_counts_malformed_gsv_parts():
    *_, summary = compute_records(
        build_gga(START_S)
        + encode_sentence("GPGSV,x,1,01,05,40,100,44")
        + encode_sentence("GPGSV,1,1,01,05,4x,1,44")
    )
    assert summary.rejected_by_kind == {"malformed": 2}


@pytest.mark.parametrize(("pdop", "expected_counts"), [(2.1, [6] * 12 + [3] * 2), (3.0, [6] * 2 + [3] * 12)])
def test_retains_lost_gsa_of_one_system_until_timeout_unless_pdop_rises(pdop, expected_counts):
    complete = build_gsa([1, 2, 3], "GN", 1) + build_gsa([4, 5, 6], "GN", 3)
    gps_only = encode_sentence(f"GNGSA,A,3,01,02,03,,,,,,,,,,{pdop},1.2,1.7,1")
    epochs = decode_epochs(
        b"".join(build_gga(START_S + second) + (complete if second < 2 else gps_only) for second in range(14))
    )
    assert [len(epoch.used) for epoch in epochs] == expected_counts


@given(
    st.lists(st.lists(st.sampled_from(["44", "07", "00", "", "5", "41.5", "100"]), min_size=4, max_size=4))
)
def test_cn0_of_any_width_is_read_when_the_rest_of_the_sentence_repeats(cycles):
    skies = [[(number, 40, 50, text) for number, text in enumerate(texts, 1)] for texts in cycles]
    epochs = decode_epochs(
        *(build_gga(START_S + t_s) + build_gsv(sky, signal=1) for t_s, sky in enumerate(skies))
    )
    expected = [
        {1000 + number: float(text) for number, *_, text in sky if 0 < float(text or 0) < 100}
        for sky in skies
    ]
    assert [epoch.get_cn0_dbhz() for epoch in epochs] == expected
    assert [epoch.tracked for epoch in epochs] == [set(each) for each in expected]
