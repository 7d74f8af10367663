import os
import shlex
import subprocess
import sys
import termios
from contextlib import closing

import pytest

from navwatch.monitor.links.spool import OutputHealth
from navwatch.monitor.outputs import alarm_command
from navwatch.monitor.outputs.alarm_command import AlarmCommandSink
from tests.feeds import build_nmea_cycles
from tests.record_builders import make_alarm, make_outage_start, make_trusted, write_batches
from tests.support import parse_json_lines, wait_until


def test_command_receives_all_alarms_in_order_before_exit(navwatch, tmp_path):
    result = navwatch("watch", "--json", "--on-alarm", "tee -a 'my alarms; $HOME'")
    alarms = [
        record for record in parse_json_lines(result.stdout) if record.get("event", "").startswith("alarm_")
    ]
    assert len(alarms) >= 2 and parse_json_lines((tmp_path / "my alarms; $HOME").read_text()) == alarms
    assert parse_json_lines(result.stderr) == alarms


def test_blocked_command_blocks_neither_monitor_nor_next_alarm(tmp_path):
    os.mkfifo(gate := tmp_path / "gate")
    received_path = tmp_path / "received"
    script = f"cat >> {received_path}; read line < {gate}"
    with closing(AlarmCommandSink(shlex.join(["sh", "-c", script]), True, OutputHealth())) as command:
        write_batches(
            command, make_trusted(0), make_outage_start(1), make_alarm(1), make_alarm(2, "alarm_cleared")
        )
        wait_until(lambda: received_path.exists() and received_path.read_text().count("\n") == 2)
        with open(gate, "w", buffering=1) as gate_file:
            gate_file.write("\n\n")
    assert sorted(event["t_s"] for event in parse_json_lines(received_path.read_text())) == [1, 2]


@pytest.mark.parametrize(
    ("command", "timeout_s", "expected_reason"),
    [("sleep 600", 0.05, "was stopped after 0.05 s"), ("false", 20, "failed with status 1")],
)
def test_command_timeout_and_failure_are_reported(monkeypatch, command, timeout_s, expected_reason):
    monkeypatch.setattr(alarm_command, "COMMAND_TIMEOUT_S", timeout_s)
    with closing(AlarmCommandSink(command, False, health := OutputHealth())) as sink:
        write_batches(sink, make_alarm(1))
    assert list(health.changes) == [("output_lost", "--on-alarm", f"the command {expected_reason}")]


def test_stopped_terminal_does_not_block_command(tmp_path):
    """The last alarm's command fails, and the event for that still precedes the summary."""
    master, slave = os.openpty()
    termios.tcflow(slave, termios.TCOOFF)  # as Ctrl-S does
    options = ["--json", "--fault", "5+end:jump=9000", "--on-alarm", "sh -c 'tee -a alarms; exit 3'"]
    with open(master, "rb"), open(slave, "wb") as terminal:
        output = subprocess.check_output(
            [sys.executable, "-m", "navwatch", "watch", "-", *options],
            input=b"".join(build_nmea_cycles(20)),
            stderr=terminal,
            cwd=tmp_path,
            timeout=60,
        )
    *records, failure, _summary = parse_json_lines(output)
    alarms = [record for record in records if record.get("event") == "alarm_raised"]
    assert alarms and parse_json_lines((tmp_path / "alarms").read_text()) == alarms
    assert (failure["event"], failure["reason"]) == ("output_lost", "the command failed with status 3")
