"""`--mavlink-out`, decoded by pymavlink, and the manual's script for ArduPilot."""

import socket
import subprocess
import sys
from contextlib import closing

import msgspec
from pymavlink.dialects.v20 import all as dialect

from navwatch.monitor.outputs.mavlink import MavlinkSink
from navwatch.monitor.records import AlarmEvent
from tests.feeds import decode_epochs
from tests.record_builders import make_trusted, write_batches
from tests.support import ROOT, parse_json_lines


def decode_messages(data):
    """pymavlink raises for any byte that is not part of a valid message."""
    return dialect.MAVLink(None).parse_buffer(data)


def write_and_decode(path, *batches):
    with closing(MavlinkSink(str(path), 57600, 1)) as sink:
        write_batches(sink, *batches)
    return decode_messages(path.read_bytes())


def test_flight_gives_heartbeats_integrity_states_and_one_text_per_alarm(watch_in_process, tmp_path):
    result = watch_in_process("--json", "--mavlink-out", "out.mav", "--mavlink-system-id", 7)
    records, messages = parse_json_lines(result.stdout), decode_messages((tmp_path / "out.mav").read_bytes())
    by_type = {
        name: [each for each in messages if each.get_type() == name]
        for name in ("HEARTBEAT", "GNSS_INTEGRITY", "STATUSTEXT")
    }
    assert sum(map(len, by_type.values())) == len(messages)
    assert {(each.get_srcSystem(), each.get_srcComponent()) for each in messages} == {(7, 191)}
    assert [each.get_seq() for each in messages] == [index % 256 for index in range(len(messages))]
    assert {(each.type, each.autopilot) for each in by_type["HEARTBEAT"]} == {(18, 8)}  # not an autopilot

    trusts = [record["trust"] for record in records if record["type"] == "epoch"]
    assert len(by_type["HEARTBEAT"]) == len(trusts)
    for trust, message in zip(trusts, by_type["GNSS_INTEGRITY"], strict=True):
        assert message.spoofing_state == {"trusted": 1, "rejected": 3}.get(trust["verdict"], 0)
        assert message.jamming_state == {None: 0, False: 1, True: 3}[trust["jamming"]]
        if trust["verdict"] == "trusted":
            assert 0 <= message.raim_hfom - 100 * trust["radius95_m"] < 1
    assert {each.spoofing_state for each in by_type["GNSS_INTEGRITY"]} == {0, 1, 3}

    alarms = [record for record in records if "alarm" in record]
    for alarm, message in zip(alarms, by_type["STATUSTEXT"], strict=True):
        assert (message.severity <= dialect.MAV_SEVERITY_WARNING) == (alarm["event"] == "alarm_raised")
    assert "navwatch: GNSS fix rejected (jump, signals)" in [each.text for each in by_type["STATUSTEXT"]]


def test_fast_receiver_gives_one_heartbeat_per_second(tmp_path):
    messages = write_and_decode(tmp_path / "out", *(make_trusted(tenths / 10) for tenths in range(50)))
    assert [each.get_type() for each in messages] == ["HEARTBEAT", "GNSS_INTEGRITY"] * 5


def test_long_name_leaves_room_for_alarm_text(tmp_path):
    alarm = AlarmEvent(0, "alarm_raised", name="Größe" * 20, alarm="limit_passed", message="")
    [message] = write_and_decode(tmp_path / "out", ([alarm], []))
    assert message.text == "Gr??eGr??eGr??eG: position error past limit"


def test_own_output_routed_back_does_not_flag_receiver(tmp_path):
    rejected = make_trusted(0)
    rejected[0][0].trust.verdict = "rejected"
    write_and_decode(tmp_path / "out", rejected)
    autopilot = dialect.MAVLink(None, 1, 1)
    stream = b""
    for t_s in range(5):
        fix = autopilot.gps_raw_int_encode(t_s * 10**6, 3, 485_000_000 + t_s, 0, 0, 100, 100, 0, 0, 9)
        stream += fix.pack(autopilot) + (tmp_path / "out").read_bytes()
    epochs = decode_epochs(stream)
    assert len(epochs) == 5 and not any(epoch.status and epoch.status.spoofing for epoch in epochs)


def test_manual_script_restores_source_set_and_fails_if_refused():
    with socket.socket(type=socket.SOCK_DGRAM) as autopilot:
        autopilot.bind(("127.0.0.1", 0))
        autopilot.settimeout(60)
        connection = f"udpout:127.0.0.1:{autopilot.getsockname()[1]}"
        command_line = [sys.executable, ROOT / "docs" / "select_ekf_source.py", connection]
        with subprocess.Popen(command_line, stdin=subprocess.PIPE) as script:
            script.stdin.write(
                msgspec.json.encode(AlarmEvent(0, "alarm_cleared", alarm="fix_doubted", message=""))
            )
            script.stdin.close()
            data, sender = autopilot.recvfrom(999)
            [command] = decode_messages(data)
            encoder = dialect.MAVLink(None, 1, 1)
            autopilot.sendto(
                encoder.command_ack_encode(command.command, dialect.MAV_RESULT_FAILED).pack(encoder), sender
            )
    assert (command.command, command.param1) == (dialect.MAV_CMD_SET_EKF_SOURCE_SET, 1)
    assert (command.target_system, command.target_component, script.returncode) == (1, 1, 1)
