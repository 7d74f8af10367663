"""The manual's recipes, with loopback ports of the test's own. The boat's is in test_signalk_server.py."""

import socket
import subprocess
import sys
from shlex import join

import pytest
from pymavlink.dialects.v20 import all as dialect

from tests.feeds import NOON_S, WatchProcess, build_nmea_cycle
from tests.recipes import write_recipe
from tests.support import ROOT


def test_companion_computer_reports_jump_and_switches_source_set(tmp_path):
    autopilot = dialect.MAVLink(None, 1, 1)
    with socket.socket(type=socket.SOCK_DGRAM) as router:
        router.bind(("127.0.0.1", 0))
        router.settimeout(60)
        endpoint = f"127.0.0.1:{router.getsockname()[1]}"
        script = join([sys.executable, str(ROOT / "docs" / "select_ekf_source.py"), f"udpout:{endpoint}"])
        options = "--mavlink-out", f"udp://{endpoint}", "--on-alarm", script
        recipe = write_recipe("A companion computer", tmp_path)
        with WatchProcess("-", "--config", recipe, *options, stdin=subprocess.PIPE) as watch:
            for t_s in range(20):
                lat_e7 = 485_000_000 + 450 * t_s + 200_000 * (t_s >= 5)
                fix = autopilot.gps_raw_int_encode(t_s * 10**6, 3, lat_e7, 10**7, 0, 100, 100, 500, 0, 9)
                watch.process.stdin.write(fix.pack(autopilot))
            watch.process.stdin.flush()
            messages = {}
            while not {"STATUSTEXT", "COMMAND_LONG"} <= messages.keys():
                data, sender = router.recvfrom(999)
                message = autopilot.decode(bytearray(data))
                messages.setdefault(message.get_type(), (message, sender))
            command, sender = messages["COMMAND_LONG"]
            reply = autopilot.command_ack_encode(command.command, dialect.MAV_RESULT_ACCEPTED)
            router.sendto(reply.pack(autopilot), sender)
            assert "Lost the output" not in watch.stop_process()
    assert messages["STATUSTEXT"][0].text.startswith("navwatch: GNSS fix suspect (jump")
    assert (command.command, command.param1) == (dialect.MAV_CMD_SET_EKF_SOURCE_SET, 2)


def test_fixed_antenna_keeps_surveyed_position_under_false_fix(tmp_path):
    options = (
        "--config",
        write_recipe("A fixed antenna", tmp_path),
        "--serve",
        0,
        "--state",
        tmp_path / "state",
    )
    with WatchProcess("-", *options, stdin=subprocess.PIPE) as watch:
        for t_s in range(20):
            watch.process.stdin.write(build_nmea_cycle(NOON_S + t_s, lat_deg=48.5 + 0.01 * (t_s >= 5)))
        watch.process.stdin.flush()
        alarm = watch.wait_for_record(event="alarm_raised")
    assert (alarm["name"], alarm["verdict"], alarm["lat_deg"]) == ("roof", "rejected", pytest.approx(48.5))
    assert "reference" in alarm["reasons"]
