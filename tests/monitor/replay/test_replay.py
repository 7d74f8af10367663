import gzip
import io
import json
import os
import re
import select
import socket
import subprocess
import sys
import tracemalloc
from collections import deque
from contextlib import closing, contextmanager
from itertools import chain, islice, pairwise, repeat

import pytest
from pyubx2 import UBXReader

from navwatch.config.errors import InputError
from navwatch.models.earth import compute_distance_m, move_position
from navwatch.monitor.injection import inject_incidents, parse_fault, parse_outage
from navwatch.monitor.injection.burst import Burst
from navwatch.monitor.links.arrival import Arrival
from navwatch.monitor.links.recorder import Recorder
from navwatch.monitor.links.recording import LogFile
from navwatch.monitor.replay import sender
from navwatch.monitor.replay.output_marker import is_marked_output
from navwatch.monitor.replay.playback import Playback, generate_log_bursts
from tests.binary_feeds import START_ITOW_MS, build_nav, build_nav_pvt, compute_lat_deg
from tests.feeds import NOON_S, build_gsv, build_nmea_cycle, build_nmea_cycles, build_rmc, decode_epochs
from tests.replays import SPEED_MPS, TEXT_FORMATS, build_text_log, call_main, parse_injections, replay_chunks
from tests.support import encode_sentence, find_program, wait_until

COMPASS = encode_sentence("HEHDT,12.5,T")


@pytest.fixture
def replay_log(tmp_path):
    def collect_bursts(data, count=None, **playback):
        if data is not None:
            (tmp_path / "log").write_bytes(data)
        sent = generate_log_bursts(lambda: LogFile(tmp_path / "log"), Playback(**playback))
        return [(burst.due_s, burst.data) for burst in islice(sent, count)]

    return collect_bursts


@contextmanager
def start_replay(*args):
    """Yields the address that the command prints."""
    command = [sys.executable, "-m", "navwatch", "replay", *map(str, args)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True) as process:
        try:
            assert select.select([process.stdout], [], [], 60)[0], "timed out"
            yield process.stdout.readline().strip()
        finally:
            process.terminate()


def read_to_end(descriptor):
    data = b""
    while select.select([descriptor], [], [], 60)[0]:
        try:
            chunk = os.read(descriptor, 1 << 16)
        except OSError:  # a pty signals its end with EIO
            break
        if not chunk:
            break
        data += chunk
    return data


def test_schedules_epochs_across_midnight_gaps_and_clock_steps(replay_log):
    times = [(86_397, 15), (86_398, 15), (86_399, 15), (0, 16), (10, 16), (11, 16)]
    times += [(82_800, 15), (82_801, 15), (82_802, 15)]
    epochs = [build_rmc(tod_s, date=f"{day}0626") + build_gsv() for tod_s, day in times]
    assert replay_log(b"".join(epochs)) == list(zip([0, 1, 2, 3, 13, 14, 15, 16, 17], epochs, strict=True))
    assert [t_s for t_s, _ in replay_log(None, max_gap_s=2)] == [0, 1, 2, 3, 5, 6, 7, 8, 9]


def test_outlier_timestamp_does_not_stall_replay(replay_log):
    epochs = build_nmea_cycles(8)
    epochs[4] = build_nmea_cycle(NOON_S + 5000) + epochs[4]
    assert replay_log(b"".join(epochs))[-1][0] == 7


def test_real_logs_replay_completely_with_monitor_duration(replay_log, data):
    for log in sorted(data.glob("receivers/*.nmea")):
        original = log.read_bytes()[:12_000]
        sent = replay_log(original)
        assert b"".join(data for _, data in sent) == original, log.name
        assert sent[-1][0] == pytest.approx(decode_epochs(original)[-1].t_s, abs=2.1), log.name


def test_logger_timestamps_pace_log_without_fixes(replay_log, data):
    lines = (data / "platforms" / "ship-gyro.log").read_bytes().splitlines(keepends=True)[:50]
    seconds = [float(line[17:26]) for line in lines]
    sent = replay_log(b"".join(lines), strip_stamps=True)
    assert [t_s for t_s, _ in sent] == pytest.approx([second - seconds[0] for second in seconds], abs=1e-5)
    assert sent[7][1] == lines[7].split()[1] + b"\r\n"


def test_ignores_timestamps_that_disagree_with_fix_times(replay_log):
    lines = b"".join(build_nmea_cycles(20)).splitlines(keepends=True)
    assert (
        replay_log(b"".join(b"%.3f %b" % (1.7e9 + index / 1000, line) for index, line in enumerate(lines)))[
            -1
        ][0]
        == 19
    )


def test_replays_one_source_of_recording_at_arrival_times(replay_log, tmp_path):
    with closing(Recorder(str(tmp_path / "log"))) as recorder:
        for index, (unix_s, epoch) in enumerate(
            zip((100.0, 101.25, 101.75), build_nmea_cycles(3), strict=True)
        ):
            recorder.write(Arrival("data", unix_s, "main", epoch))
            recorder.write(Arrival("data", unix_s + index / 8, "telemetry", COMPASS))
    assert replay_log(None) == list(zip((0, 1.25, 1.75), build_nmea_cycles(3), strict=True))
    assert replay_log(None, role="telemetry") == [(0, COMPASS), (1.375, COMPASS), (2, COMPASS)]


def test_each_loop_pass_starts_at_offset_and_repeats_outages(replay_log):
    sent = replay_log(b"".join(build_nmea_cycles(5)), 6, start_s=2, loop=True, outages=[parse_outage("3+1")])
    assert [t_s for t_s, _ in sent] == list(range(6))
    fixes = [(epoch.tod_s - NOON_S, epoch.fix) for _, data in sent for epoch in decode_epochs(data)]
    assert fixes == [(2, "gnss"), (3, "none"), (4, "gnss")] * 2


def test_warns_of_outage_or_fault_that_was_not_injected(replay_log, caplog):
    outages, faults = parse_injections("2+1", "60+1", "3.2+0.5:jam", "0+1:freeze")
    replay_log(b"".join(build_nmea_cycles(5)), outages=outages, faults=faults, start_s=1)
    assert caplog.messages == [
        "The freeze fault at 0 s is over before --start, so it was never sent.",
        "The jam fault at 3.2 s never happened: it falls between two epochs.",
        "The feed ended before the outage at 60 s.",
    ]


def test_delay_fault_sends_same_bytes_later(replay_log):
    sent = replay_log(b"".join(build_nmea_cycles(6)), faults=parse_injections("2+2:delay=10")[1])
    assert sent == list(zip([0, 1, 12, 13, 4, 5], build_nmea_cycles(6), strict=True))


@pytest.mark.parametrize("form", TEXT_FORMATS)
def test_shifted_dates_begin_at_start_time_and_increase_across_loops(replay_log, form):
    new_year_s = 1_893_456_000  # 2030
    sent = replay_log(build_text_log(form, 6), 14, loop=True, start_s=1, start_unix_s=new_year_s - 7.4)
    epochs = decode_epochs(b"".join(data for _, data in sent))
    assert [epoch.unix_s - new_year_s for epoch in epochs] == list(range(-7, 7))
    assert [t_s for t_s, _ in sent] == list(range(14))
    assert [epoch.lat_deg for epoch in epochs[:5]] == [
        epoch.lat_deg for epoch in decode_epochs(build_text_log(form, 6))[1:]
    ]


def test_encodes_log_as_gps_input_with_faults(replay_log):
    mavlink = pytest.importorskip("pymavlink.dialects.v20.common")
    outages, faults = parse_injections("2+1", "3+1:silence", "4+1:jump=1000")
    sent = replay_log(build_text_log("csv", 6), protocol="gps-input", outages=outages, faults=faults)
    messages = [
        message
        for message in mavlink.MAVLink(None).parse_buffer(b"".join(data for _, data in sent))
        if message.get_type() == "GPS_INPUT"
    ]
    assert [message.fix_type for message in messages] == [3] * 10 + [1] * 5 + [3] * 6
    assert [due_s for due_s, data in sent if data] == pytest.approx(
        [step / 5 for step in (*range(15), *range(20, 26))]
    )
    assert {later.time_week_ms - earlier.time_week_ms for earlier, later in pairwise(messages[:15])} == {200}
    assert messages[3].lat / 1e7 == pytest.approx(move_position(48.5, -3.25, 0.6 * SPEED_MPS, 0)[0], abs=1e-7)
    original = decode_epochs(build_text_log("csv", 6))[4]
    offset_m = compute_distance_m(
        original.lat_deg, original.lon_deg, messages[15].lat / 1e7, messages[15].lon / 1e7
    )
    assert offset_m == pytest.approx(1000, abs=0.1)


def test_gps_input_keeps_frozen_position_between_epochs(replay_log):
    sent = replay_log(
        build_text_log("csv", 4), protocol="gps-input", faults=parse_injections("0+end:freeze")[1]
    )
    epochs = decode_epochs(b"".join(data for _, data in sent))
    assert [epoch.lat_deg for epoch in epochs] == [48.5] * 16


def test_gps_input_keeps_2d_fix_and_bounds_hdop_by_pdop(replay_log):
    mavlink = pytest.importorskip("pymavlink.dialects.v20.common")
    sent = replay_log(b"".join(build_nav_pvt(t_s, fixType=2) for t_s in range(3)), protocol="gps-input")
    messages = mavlink.MAVLink(None).parse_buffer(b"".join(data for _, data in sent))
    assert {(message.fix_type, message.hdop, message.ignore_flags & 2) for message in messages} == {
        (2, 1.5, 0)
    }


@pytest.mark.parametrize(
    "name", ["flights/copter.bin", "flights/px4.ulg", "flights/copter.tlog", "ubx/walk.ubx"]
)
def test_binary_log_replay_matches_injection_into_epochs(replay_log, data, name):
    pytest.importorskip("pymavlink")
    log, (outages, faults) = (data / name).read_bytes(), parse_injections("50+5", "60+9:jump=2000")
    log = log[:500_000] if name.endswith(".tlog") else log
    sent = replay_log(log, outages=outages, faults=faults, keep_tlog_stamps=True)
    expected = [observed for _, observed in inject_incidents(decode_epochs(log), outages, faults)]
    replayed = decode_epochs(b"".join(data for _, data in sent))
    assert [epoch.fix for epoch in replayed] == [epoch.fix for epoch in expected]
    assert [epoch.lat_deg for epoch in replayed] == pytest.approx(
        [epoch.lat_deg for epoch in expected], abs=1e-6
    )
    assert [sent[-1][0], replayed[-1].t_s] == pytest.approx([expected[-1].t_s] * 2, rel=0.03)


@pytest.mark.parametrize("start", [b"", b"".join(build_nmea_cycles(3000))], ids=["alone", "after a log"])
def test_rejects_unterminated_line_with_bounded_memory(start):
    chunks = chain([start] if start else [], repeat(b"x" * 65_536, 16_384))
    tracemalloc.start()
    with pytest.raises(InputError, match=r"line of over|neither"):
        deque(replay_chunks(chunks), maxlen=0)
    peak_bytes = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak_bytes < 30e6
    assert next(chunks)


def test_warns_when_reader_disconnects_before_fault(tmp_path):
    (tmp_path / "log").write_bytes(b"".join(build_nmea_cycles(900)))
    command = [
        sys.executable,
        "-m",
        "navwatch",
        "replay",
        "log",
        "--to",
        "-",
        "--speed=100",
        "--fault=800+9:jam",
    ]
    with subprocess.Popen(command, cwd=tmp_path, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        process.stdout.read(1)
        process.stdout.close()
        assert re.search(
            rb"The reader left at \d+ s, before the end of the jam fault at 800 s", process.stderr.read()
        )


def test_replaces_only_unchanged_output_of_same_command(tmp_path):
    log, user_file, out = (tmp_path / name for name in ("log", "user_file", "out"))
    log.write_bytes(b"".join(build_nmea_cycles(9)))
    user_file.write_bytes(log.read_bytes())
    for command in (["replay", "log", "--outage=2+2", "--to"], ["simulate", "--duration=3", "-o"]):
        assert "--force" in call_main(tmp_path, *command, "user_file", status=2).stderr
    assert user_file.read_bytes() == log.read_bytes()
    call_main(tmp_path, "replay", "log", "--outage=2+2", "--to", "user_file", "--force")
    assert user_file.read_bytes() != log.read_bytes()
    call_main(tmp_path, "replay", "log", "--to", "out")
    if not is_marked_output(out, "replay"):
        pytest.skip("this file system has no extended attributes")
    call_main(tmp_path, "replay", "user_file", "--to", "out")
    assert out.read_bytes() == user_file.read_bytes()
    assert not is_marked_output(out, "simulate")
    out.write_bytes(log.read_bytes())
    assert not is_marked_output(out, "replay")


@pytest.mark.parametrize(
    ("data", "playback", "cause"),
    [
        (b"", {"loop": True}, "is empty"),
        (COMPASS * 9, {}, "neither"),
        (build_nmea_cycle(0), {"start_s": 9, "loop": True}, "ends"),
    ],
)
def test_rejects_log_that_cannot_be_replayed(replay_log, data, playback, cause):
    with pytest.raises(InputError, match=cause):
        replay_log(data, **playback)


def test_sleep_overshoot_and_slow_writes_do_not_accumulate(monkeypatch):
    class FakeClock:
        now_s, written_s = 0.0, ()

        def monotonic(self):
            return self.now_s

        def sleep(self, wait_s):
            self.now_s += wait_s + 0.002

        def write(self, _data):
            self.written_s += (self.now_s,)
            self.now_s += 0.01

    monkeypatch.setattr(sender, "time", clock := FakeClock())
    for due in sender.pace_bursts([Burst(t_s, b"x") for t_s in range(1000)], 4):
        clock.write(due.data)
    assert clock.written_s == pytest.approx([t_s / 4 for t_s in range(1000)], abs=0.0021)


def test_warns_when_baud_rate_is_too_low(tmp_path):
    (tmp_path / "log").write_bytes(b"".join(build_nmea_cycles(40)))
    required_baud = len(build_nmea_cycle(0)) * 10 * 100
    stderr = call_main(tmp_path, "replay", "log", "--to", "out", "--baud", 115_200, "--speed", 100).stderr
    assert f"115200 baud cannot carry this feed, which needs {required_baud}. Use --baud 460800" in stderr
    assert not call_main(tmp_path, "replay", "log", "--to", "out", "--baud", 4800, "--force").stderr


def test_file_target_is_written_atomically_and_never_over_input(tmp_path):
    original = b"".join(build_nmea_cycles(4000))
    (tmp_path / "log.gz").write_bytes(gzip.compress(original))
    assert "overwritten" in call_main(tmp_path, "replay", "log.gz", "--to", "./log.gz", status=2).stderr
    call_main(tmp_path, "replay", "log.gz", "--to", "copy")
    assert (tmp_path / "copy").read_bytes() == original
    recording = b"#navwatch-recording 2\n#navwatch 0 main read\n%b#navwatch 1.2.3 main read\n" % original
    (tmp_path / "log.gz").write_bytes(gzip.compress(recording))
    assert (
        "corrupt line" in call_main(tmp_path, "replay", "log.gz", "--to", "copy", "--force", status=2).stderr
    )
    assert (tmp_path / "copy").read_bytes() == original
    assert sorted(os.listdir(tmp_path)) == ["copy", "log.gz"]


@pytest.mark.parametrize("target", ["pty", "tcp://:0"])
def test_first_reader_receives_every_byte(target, data):
    log = data / "receivers" / "ublox-zed-f9p-nmea.nmea"
    with start_replay(log, "--to", target, "--speed", 100) as address:
        if target == "pty":
            reader = os.open(address, os.O_RDONLY | os.O_NOCTTY)
        else:
            reader = socket.create_connection(("127.0.0.1", int(address.rpartition(":")[2]))).detach()
        received = read_to_end(reader)
        os.close(reader)
    assert received == log.read_bytes()


def test_gpsd_reports_each_outage_kind(data, tmp_path):
    log = tmp_path / "log.nmea"
    log.write_bytes((data / "trips" / "sail-4h.nmea").read_bytes()[:80_000])
    kinds = {10: "no_fix", 20: "no_signal", 30: "blocked", 40: "dead_reckoning", 50: "silence"}
    outages = [f"--outage={start_s}+4:{kind}" for start_s, kind in kinds.items()]
    first_tod_s = decode_epochs(log.read_bytes())[0].tod_s
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    observed, t_s = {}, 0
    with (
        start_replay(log, "--to", "tcp://:0", "--speed", 40, *outages) as address,
        # gpsd opens its source only after a client's WATCH, so the client misses no data.
        subprocess.Popen(
            [find_program("gpsd"), "-N", "-b", "-S", str(port), address], stderr=subprocess.DEVNULL
        ) as gpsd,
        socket.socket() as client,
    ):
        try:
            wait_until(lambda: client.connect_ex(("127.0.0.1", port)) == 0)
            client.settimeout(30)
            client.sendall(b'?WATCH={"enable":true,"json":true};\n')
            with client.makefile() as lines:
                while t_s < 60:
                    report = json.loads(lines.readline())
                    if report["class"] == "TPV" and "time" in report:
                        hour, minute, second = map(float, report["time"][11:-1].split(":"))
                        t_s = round(hour * 3600 + minute * 60 + second - first_tod_s)
                        observed[t_s] = (
                            "none"
                            if report["mode"] < 2
                            else "reckoned"
                            if report.get("status") == 5
                            else "fix"
                        )
        finally:
            gpsd.kill()
    expected = dict.fromkeys(range(5, 60), "fix")
    for start_s, kind in kinds.items():
        expected_status = {"dead_reckoning": "reckoned", "silence": None}.get(kind, "none")
        expected |= dict.fromkeys(range(start_s, start_s + 4), expected_status)
    assert {t_s: observed.get(t_s) for t_s in expected} == expected


@pytest.mark.parametrize("start_s", [5.0, 5.2])
@pytest.mark.parametrize("kind", ["no_fix", "jump=2000"])
def test_injection_covers_high_rate_positions_that_precede_their_solution(replay_log, start_s, kind):
    log = b""
    for tenth in range(100):
        position = {"lat": compute_lat_deg(tenth / 10), "lon": 3.25}
        log += build_nav("HNR-PVT", tenth / 10, gpsFix=3, GPSfixOK=1, WKNSET=1, TOWSET=1, **position)
        if tenth % 10 == 4:
            log += build_nav_pvt(tenth // 10) + build_nav("NAV-EOE", tenth // 10)
    text = f"{start_s}+2:{kind}"
    injection = {"outages": [parse_outage(text)]} if kind == "no_fix" else {"faults": [parse_fault(text)]}
    sent = b"".join(data for _, data in replay_log(log, **injection))
    unmodified_times_s = [
        (message.iTOW - START_ITOW_MS) / 1000
        for _, message in UBXReader(io.BytesIO(sent), quitonerror=2)
        if getattr(message, "lon", None) == 3.25
    ]
    assert {4.8, 8.0} <= set(unmodified_times_s)
    assert [t_s for t_s in unmodified_times_s if start_s <= t_s < start_s + 2] == []
