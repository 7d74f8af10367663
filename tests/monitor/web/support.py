"""Builders for the tests of the live page and the report."""

import json
import re
from datetime import UTC, datetime, timedelta

from navwatch.monitor.web.links import InputCounts, LinkStatus
from navwatch.monitor.web.live import LiveState
from navwatch.monitor.web.server import LivePageServer
from tests.support import encode_sentence

MIDNIGHT = datetime(2024, 6, 16, tzinfo=UTC)


def make_live_state(source="/dev/ttyUSB0", name=None):
    return LiveState(100.0, LinkStatus({"main": source}, lambda: InputCounts(0, 0)), False, name)


def start_server(address="0", state=None, **options):
    return LivePageServer(address, state or make_live_state(), **options)


def parse_report_data(html):
    return json.loads(re.search(rb'type="application/json">(.*?)</script>', html)[1])


def make_northbound_fix(t_s, is_spoofed=False, clock_offset_s=0):
    """North at 5 m/s, with `t_s` relative to midnight. A spoofed fix is offset 12 km east."""
    timestamp, minutes = MIDNIGHT + timedelta(seconds=t_s + clock_offset_s), 30 + (t_s + 900) % 3600 * 0.0027
    east = "01140.000" if is_spoofed else "01130.000"
    return encode_sentence(
        f"GPRMC,{timestamp:%H%M%S},A,48{minutes:.5f},N,{east},E,9.72,0.0,{timestamp:%d%m%y},,"
    )


def make_northbound_log(seconds, spoofed_s=(), clock_offset_s=0):
    """`clock_offset_s` applies to the fixes in `spoofed_s`."""
    return b"".join(
        make_northbound_fix(t_s, t_s in spoofed_s, clock_offset_s * (t_s in spoofed_s)) for t_s in seconds
    )
