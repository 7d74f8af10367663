"""Signal K deltas, in the shapes that signalk-server gives to NMEA 0183 and NMEA 2000."""

import json
from datetime import UTC, datetime, timedelta
from math import radians

import pytest
from hypothesis import given
from hypothesis import strategies as st

from navwatch.models.sky import System, make_satellite_id
from tests.feeds import decode_epochs, decode_log

START = datetime(2026, 6, 15, 12, tzinfo=UTC)
SERVER_OFFSET_S = 86_400 * 400 + 0.6
"""The server's clock is wrong, as on a computer without a real-time clock."""


def format_time(t_s):
    return (START + timedelta(seconds=t_s)).isoformat()


def encode_delta(t_s, values, source="bus.1", **origin):
    """`values` is keyed by the path below `navigation`."""
    update = {
        "$source": source,
        "source": {"label": source.partition(".")[0], **origin},
        "timestamp": format_time(t_s),
        "values": [{"path": f"navigation.{path}", "value": value} for path, value in values.items()],
    }
    return json.dumps({"updates": [update]}).replace("$", "\\u0024").encode() + b"\n"


def make_position(t_s, lon_deg=-3.0):
    return {"position": {"latitude": 48 + t_s * 1e-5, "longitude": lon_deg}}


def encode_n2k_fix(t_s, quality="GNSS Fix", **options):
    values = {"datetime": format_time(t_s), "gnss.methodQuality": quality}
    position = {} if quality == "no GPS" else make_position(t_s)
    return encode_delta(t_s + SERVER_OFFSET_S, values | position, pgn=129029, **options)


def encode_rapid_position(t_s):
    return encode_delta(t_s + SERVER_OFFSET_S, make_position(t_s), pgn=129025)


def test_dated_positions_supersede_rapid_ones_until_they_stop():
    deltas = [encode_rapid_position(-0.5)]
    for t_s in range(10):
        deltas += [encode_n2k_fix(t_s)] * (t_s < 4) + [encode_rapid_position(t_s + 0.5)]
    epochs = decode_epochs(*deltas)
    assert [epoch.t_s for epoch in epochs] == [0, 1, 2, 3, 5.5, 6.5, 7.5, 8.5, 9.5]
    assert epochs[-1].utc == "2026-06-15T12:00:09.500Z" and not any(each.after_clock_step for each in epochs)


def test_quality_sets_fix_even_while_rapid_position_continues():
    qualities = ["DGNSS fix", "Estimated (DR) mode", "Simulator mode", "no GPS", "no GPS", "GNSS Fix"]
    deltas = [
        encode_n2k_fix(t_s, each) + encode_rapid_position(t_s + 0.5) for t_s, each in enumerate(qualities)
    ]
    assert [epoch.fix for epoch in decode_epochs(*deltas)] == [
        "gnss",
        "dead_reckoning",
        *["none"] * 3,
        "gnss",
    ]


def test_gns_has_fix_if_any_system_has_one():
    qualities = [{"GPS": mode, "GLONASS": "No Valid Fix"} for mode in ("Autonomous", "Estimated", "Manual")]
    epochs = decode_epochs(*(encode_n2k_fix(t_s, quality) for t_s, quality in enumerate(qualities)))
    assert [epoch.fix for epoch in epochs] == ["gnss", "dead_reckoning", "none"]


@pytest.mark.parametrize("order", [1, -1])
def test_gga_gives_its_quality_to_rmc_of_same_time(order):
    deltas = []
    for t_s, quality in enumerate(["GNSS Fix", "GNSS Fix", "Estimated (DR) mode", "GNSS Fix"]):
        rmc = encode_delta(t_s, make_position(t_s) | {"datetime": format_time(t_s)}, sentence="RMC")
        gga = encode_delta(t_s + 86_400, make_position(t_s) | {"gnss.methodQuality": quality}, sentence="GGA")
        deltas += [rmc, gga][::order]
    epochs = decode_epochs(*deltas)
    assert [epoch.fix for epoch in epochs] == ["gnss", "gnss", "dead_reckoning", "gnss"]
    assert [epoch.unix_s - START.timestamp() for epoch in epochs] == [0, 1, 2, 3]


def test_sentences_with_timestamps_from_different_clocks_are_not_mixed():
    deltas = []
    for t_s in range(8):
        deltas.append(encode_delta(t_s, make_position(t_s), sentence="GGA"))
        deltas.append(encode_delta(t_s + SERVER_OFFSET_S, make_position(t_s), sentence="GNS"))
    assert [epoch.unix_s - START.timestamp() for epoch in decode_epochs(*deltas)] == [2, 3, 4, 5, 6, 7]


def test_velocity_is_held_until_timeout_and_null_position_is_no_fix():
    velocity = encode_delta(-0.3, {"speedOverGround": 3.0, "courseOverGroundTrue": radians(90)})
    positions = [encode_delta(t_s, make_position(t_s)) for t_s in range(5)]
    epochs = decode_epochs(velocity, *positions, encode_delta(5, {"position": None}))
    assert [(each.speed_mps, each.course_deg) for each in epochs] == [(3, 90)] * 4 + [(None, None)] * 2
    assert [epoch.fix for epoch in epochs[-2:]] == ["gnss", "none"]


def test_each_source_is_one_receiver_and_own_output_is_ignored():
    deltas = [
        encode_delta(t_s, make_position(t_s, lon_deg), source)
        for t_s in range(5)
        for source, lon_deg in (("navwatch", 9.0), ("bus.1", -3.0), ("bus.2", -3.0001))
    ]
    epochs = decode_epochs(*deltas)
    assert [epoch.lon_deg for epoch in epochs] == [-3.0] * 5
    assert (epochs[-1].secondary.receiver, epochs[-1].secondary.lon_deg) == ("bus.2", -3.0001)


def test_satellites_of_all_talkers_and_signals_form_one_sky():
    def encode_sky(talker, system, cn0_dbhz):
        satellite = {"id": 5, "elevation": radians(30), "azimuth": radians(200), "SNR": cn0_dbhz}
        values = {"gnss.satellitesInView": {"gnss": system, "satellites": [satellite]}}
        return encode_delta(0, values, f"gps.{talker}", sentence="GSV")

    first, second = (encode_delta(t_s, make_position(t_s), "gps.GN") for t_s in range(2))
    skies = encode_sky("GP", "GPS", 44), encode_sky("GP", "GPS", 38), encode_sky("GL", "GLONASS", 35)
    epoch = decode_epochs(first, *skies, second)[-1]
    assert epoch.get_cn0_dbhz() == {
        make_satellite_id(System.GPS, 5): 44,
        make_satellite_id(System.GLONASS, 5): 35,
    }


def test_heading_comes_from_one_compass_until_it_times_out():
    deltas = []
    for t_s in range(12):
        first = {"headingMagnetic": radians(100), "magneticVariation": radians(5), "speedThroughWater": 2.5}
        deltas += [encode_delta(t_s, first, "bus.7")] * (t_s < 4)
        deltas += [
            encode_delta(t_s, {"headingMagnetic": radians(110)}, "bus.8"),
            encode_delta(t_s, make_position(t_s)),
        ]
    motions = [epoch.motion for epoch in decode_epochs(*deltas)]
    assert (motions[1].heading_deg, motions[1].log_speed_mps) == pytest.approx((105, 2.5))
    assert (motions[6].heading_deg, motions[-1].heading_deg) == pytest.approx((105, 115))


JSON_VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=5),
    lambda inner: (
        st.lists(inner, max_size=2)
        | st.dictionaries(
            st.sampled_from(["latitude", "longitude", "satellites", "id", "SNR", "azimuth"]), inner
        )
    ),
    max_leaves=6,
)
PATHS = (
    "position datetime speedOverGround headingTrue gnss.satellites gnss.satellitesInView "
    "gnss.methodQuality gnss.integrity gnss.horizontalDilution"
)


@given(st.dictionaries(st.sampled_from(PATHS.split()), JSON_VALUES))
def test_arbitrary_values_do_not_stop_later_fixes(values):
    later = [encode_delta(t_s, make_position(t_s)) for t_s in range(1, 6)]
    assert decode_log(encode_delta(0, values), *later)[0][-1].fix == "gnss"
