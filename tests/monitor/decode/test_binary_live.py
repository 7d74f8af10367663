"""`watch` on UBX through a real pseudo-terminal, and on MAVLink from pymavlink's own UDP sender."""

import select
import socket
import sys

import pytest
from pymavlink import mavutil

from tests.binary_feeds import START_UNIX_S, build_ubx_messages, compute_lat_deg
from tests.feeds import WatchProcess, open_pty
from tests.support import parse_json_lines

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="needs Linux pseudo-terminals")


def is_readable(file):
    return bool(select.select([file], [], [], 0)[0])


def test_ubx_on_pty_emits_each_fix_before_next_and_reports_silence(tmp_path, navwatch):
    messages = build_ubx_messages(6)
    messages_per_epoch = len(messages) // 6
    with (
        open_pty(tmp_path / "gps") as port,
        WatchProcess(tmp_path / "gps", "--record", tmp_path / "rec") as process,
    ):
        process.wait_for_record(mode="acquiring")
        for t_s in range(6):
            port.write(b"".join(messages[messages_per_epoch * t_s : messages_per_epoch * (t_s + 1)]))
            port.flush()
            if t_s >= 2:
                assert process.wait_for_record(tod_s=43_200 + t_s)["lat_deg"] == compute_lat_deg(t_s)
        assert process.wait_for_record(event="outage_start")["cause"] == "silence"
        process.stop_process()
        assert not is_readable(port)  # Nothing was sent to the receiver.
    assert process.records[-1]["rejected"] == 0
    assert parse_json_lines(navwatch("watch", "rec", "--json").stdout) == process.records


def test_mavlink_over_udp_emits_each_fix_before_next_and_sends_no_reply():
    with socket.socket(type=socket.SOCK_DGRAM) as probe:
        probe.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{probe.getsockname()[1]}"
    vehicle, other = (mavutil.mavlink_connection(f"udpout:{address}", source_system=n) for n in (1, 2))
    with WatchProcess(f"udp://{address}") as process:
        process.wait_for_record(mode="acquiring")
        for t_s in range(6):
            for link, lon in ((vehicle, 32_500_000), (other, 42_500_000)):
                link.mav.heartbeat_send(2, 3, 0, 0, 4)
                link.mav.system_time_send((START_UNIX_S + t_s) * 10**6, 1000 * (100 + t_s))
                lat = round(compute_lat_deg(t_s) * 1e7)
                link.mav.gps_raw_int_send((100 + t_s) * 10**6, 3, lat, lon, 50_000, 120, 150, 1000, 0, 9)
            if t_s >= 2:
                epoch = process.wait_for_record(tod_s=43_200 + t_s)
                assert (epoch["lat_deg"], epoch["lon_deg"]) == (compute_lat_deg(t_s), 3.25)
                assert epoch["trust"]["verdict"] == "trusted"
        assert process.wait_for_record(event="outage_start")["cause"] == "silence"
        process.stop_process()
    assert not is_readable(vehicle.port)
    vehicle.close()
    other.close()
