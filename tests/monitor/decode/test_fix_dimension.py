import pytest

from tests.binary_feeds import MavlinkSender, build_nav_pvt
from tests.feeds import NOON_S, build_gga, decode_epochs
from tests.support import encode_sentence

ENCODERS = {
    "nmea": lambda t_s, mode: (
        build_gga(NOON_S + t_s) + encode_sentence(f"GPGSA,A,{mode},01,02,03,,,,,,,,,,2.1,1.2,1.7")
    ),
    "ubx": lambda t_s, mode: build_nav_pvt(t_s, fixType=mode),
    "gpsd": lambda t_s, mode: (
        b'{"class":"TPV","mode":%d,"time":"2026-06-15T12:00:0%dZ","lat":1,"lon":2}\n' % (mode, t_s)
    ),
    "mavlink": lambda t_s, mode: MavlinkSender().build_gps(t_s, fix_type=mode),
}


@pytest.mark.parametrize("protocol", ENCODERS)
def test_marks_two_dimensional_fix(protocol):
    epochs = decode_epochs(b"".join(ENCODERS[protocol](t_s, mode) for t_s, mode in enumerate([3, 2, 3])))
    assert [epoch.is_2d for epoch in epochs] == [False, True, False]
