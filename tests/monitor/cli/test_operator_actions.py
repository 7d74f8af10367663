"""Operator actions while `watch` runs: accepting a fix, and keeping the page open."""

import os
import re
import select
import signal
import socket
import subprocess
import sys
import urllib.request
lazy import termios

import pytest

import navwatch as navwatch_api
from navwatch.config.settings import Settings
from navwatch.monitor.run.session import Session
from tests.feeds import NOON_S, WatchProcess, build_nmea_cycle, build_nmea_cycles
from tests.support import parse_json_lines

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="needs pseudo-terminals and SIGUSR1")
NOMINAL_DURATION_S = 300


def make_jumped_bursts(start_s, epoch_count):
    return b"".join(
        build_nmea_cycle(NOON_S + NOMINAL_DURATION_S + n, lat_deg=48.7)
        for n in range(start_s, start_s + epoch_count)
    )


def test_sigusr1_accepts_fix_and_recording_replays_the_accept(tmp_path, watch_in_process):
    with WatchProcess("-", "--record", tmp_path / "rec", stdin=subprocess.PIPE) as watching:
        feed = watching.process.stdin
        feed.write(b"".join(build_nmea_cycles(NOMINAL_DURATION_S)) + make_jumped_bursts(0, 5))
        feed.flush()
        assert (
            watching.wait_for_record(tod_s=NOON_S + NOMINAL_DURATION_S + 4, fix="gnss")["trust"]["verdict"]
            == "rejected"
        )
        watching.process.send_signal(signal.SIGUSR1)
        watching.wait_for_record(event="fix_accepted")
        feed.write(make_jumped_bursts(5, 3))
        feed.flush()
        assert (
            watching.wait_for_record(tod_s=NOON_S + NOMINAL_DURATION_S + 7, fix="gnss")["trust"]["verdict"]
            == "trusted"
        )
        watching.stop_process()
    assert parse_json_lines(watch_in_process("rec", "--json").stdout) == watching.records


def test_key_press_accepts_fix_in_terminal_view(tmp_path):
    server = socket.create_server(("127.0.0.1", 0))
    master, slave = os.openpty()
    termios.tcsetwinsize(slave, (30, 100))
    screen, seconds = b"", iter(range(50))

    def wait_for_text(text):
        """Keep sending jumped fixes while waiting, since silence would leave no fix to accept."""
        nonlocal screen
        while text not in screen:
            if select.select([master], [], [], 1)[0]:
                screen += os.read(master, 1 << 16)
            receiver.sendall(make_jumped_bursts(next(seconds), 1))
        screen = screen.partition(text)[2]

    source = f"tcp://127.0.0.1:{server.getsockname()[1]}"
    command = ["setsid", "-c", sys.executable, "-m", "navwatch", "watch", source]
    streams = dict.fromkeys(("stdin", "stdout", "stderr"), slave)
    with subprocess.Popen(command, cwd=tmp_path, env=os.environ | {"TERM": "xterm"}, **streams) as watch:
        try:
            receiver = server.accept()[0]
            receiver.sendall(b"".join(build_nmea_cycles(NOMINAL_DURATION_S)))
            wait_for_text(b"FALSE FIX REFUSED")
            wait_for_text(b"press a to accept")
            os.write(master, b"a")
            wait_for_text(b"fix accepted")
            wait_for_text(b"POSITION TRUSTED")
            os.write(master, b"\x03")
            assert watch.wait(30) == 0
        finally:
            watch.kill()
    assert termios.tcgetattr(slave)[3] & termios.ECHO
    for descriptor in (master, slave, server.detach(), receiver.detach()):
        os.close(descriptor)


def test_accept_in_paced_log_is_recorded_at_current_epoch(tmp_path):
    (tmp_path / "log").write_bytes(
        b"".join(build_nmea_cycles(NOMINAL_DURATION_S)) + make_jumped_bursts(0, 20)
    )
    original_records = []
    with Session(Settings(str(tmp_path / "log"), speed=1e9, record=str(tmp_path / "rec"))) as session:
        for records, epochs in session.iter_batches():
            original_records += records
            if epochs and epochs[0].t_s == NOMINAL_DURATION_S + 5:
                session.accept_fix()
    assert [record.t_s for record in original_records if getattr(record, "event", "") == "fix_accepted"] == [
        NOMINAL_DURATION_S + 5
    ]
    assert list(navwatch_api.watch(tmp_path / "rec")) == original_records


def test_page_is_served_after_log_ends_until_sigint(tmp_path):
    pytest.importorskip("aiohttp")
    (tmp_path / "log").write_bytes(b"".join(build_nmea_cycles(5)))
    with WatchProcess(tmp_path / "log", "--serve", 0) as watching:
        url = re.search(r"http://\S+/", watching.process.stderr.readline().decode())[0]
        watching.wait_for_record(type="summary")
        assert b"The feed has ended" in watching.process.stderr.readline()
        with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(
            url + "latest.json"
        ) as response:
            assert parse_json_lines(response.read())[0]["t_s"] == 4
        watching.stop_process(signal.SIGINT)
