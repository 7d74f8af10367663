from datetime import UTC, datetime

import pynmea2
import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from navwatch.monitor.decode.nmea import writing as nmea


def parse_body(body):
    return pynmea2.parse(nmea.encode_sentence(body).decode(), check=True)


@given(st.floats(-90, 90), st.floats(-180, 180))
@example(47.99999999, -179.99999999)
def test_position_round_trips_through_pynmea2(lat_deg, lon_deg):
    gga = parse_body(nmea.format_gga("GP", "", "gnss", nmea.format_position(lat_deg, lon_deg), 7, 1.0, None))
    assert (gga.latitude, gga.longitude) == pytest.approx((lat_deg, lon_deg), abs=1e-7)
    assert float(gga.lat[2:]) < 60 > float(gga.lon[3:])


@pytest.mark.parametrize("unix_s", [1_709_251_199.999, 1_709_251_200.0, 1_709_251_200.29])
def test_time_and_date_are_consistent_at_midnight(unix_s):
    body = nmea.format_rmc(
        "GP", nmea.format_time(unix_s % 86_400), nmea.format_date(unix_s), "none", ",,,", None, None
    )
    assert abs(parse_body(body).datetime - datetime.fromtimestamp(unix_s, UTC)).total_seconds() < 0.0095


def test_formats_leap_second_and_wraps_bearing_to_zero():
    assert nmea.format_time(86_400.5) == "235960.50"
    assert nmea.format_bearing(359.999) == nmea.format_bearing(-0.001) == "0.00"
