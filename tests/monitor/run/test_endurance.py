"""On a live feed, no failed or slow output may stop or delay the monitor."""

import gzip
import os
import signal
import socket
import subprocess
import sys
import threading
import time
from contextlib import closing, contextmanager, suppress
from queue import Queue

import pytest

from navwatch.config.settings import Settings
from navwatch.monitor.links.recording import LogFile
from navwatch.monitor.run.session import Session
from tests.feeds import NOON_S, WatchProcess, build_nmea_cycle, build_nmea_cycles
from tests.support import wait_until

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="needs FIFOs, SIGHUP and prlimit")
WATCH = [sys.executable, "-m", "navwatch", "watch"]


def send_chunks(process, chunks):
    process.stdin.write(b"".join(chunks))
    process.stdin.flush()


@contextmanager
def open_full_pipe():
    """Yield the write end of a full pipe that is never read."""
    reader, writer = os.pipe2(os.O_NONBLOCK)
    with suppress(BlockingIOError):
        while os.write(writer, bytes(4096)):
            pass
    os.set_blocking(writer, True)
    yield writer
    os.close(reader)
    os.close(writer)


def test_stalled_readers_block_neither_other_outputs_nor_sigterm(tmp_path):
    os.mkfifo(tmp_path / "csv")
    os.mkfifo(tmp_path / "record")
    with open_full_pipe() as stalled, socket.socket(type=socket.SOCK_DGRAM) as plotter:
        plotter.bind(("127.0.0.1", 0))
        plotter.settimeout(30)
        outputs = ["--csv", "csv", "--record", "record", "--nmea-out", f"udp://:{plotter.getsockname()[1]}"]
        with subprocess.Popen(
            [*WATCH, "-", "--json", *outputs],
            stdin=subprocess.PIPE,
            stdout=stalled,
            stderr=stalled,
            cwd=tmp_path,
        ) as watch:
            try:
                send_chunks(watch, build_nmea_cycles(30))
                while not plotter.recv(999).startswith(b"$GPRMC,120029"):
                    pass
                watch.terminate()
                assert watch.wait(30) == 0
            finally:
                watch.kill()


def test_full_disk_emits_event_and_writing_resumes_without_loss(tmp_path):
    import resource

    names = {str(tmp_path / name) for name in ("out.csv", "rec")}
    with WatchProcess(
        "-", "--csv", tmp_path / "out.csv", "--record", tmp_path / "rec", stdin=subprocess.PIPE
    ) as watching:

        def set_file_size_limit(size_bytes):
            resource.prlimit(
                watching.process.pid, resource.RLIMIT_FSIZE, (size_bytes, resource.RLIM_INFINITY)
            )

        send_chunks(watching.process, build_nmea_cycles(40)[:3])
        watching.wait_for_record(mode="training")
        set_file_size_limit(3000)
        send_chunks(watching.process, build_nmea_cycles(40)[3:30])
        assert {watching.wait_for_record(event="output_lost")["source"] for _ in names} == names
        set_file_size_limit(resource.RLIM_INFINITY)
        assert {watching.wait_for_record(event="output_restored")["source"] for _ in names} == names
        send_chunks(watching.process, build_nmea_cycles(40)[30:])
        watching.wait_for_record(tod_s=NOON_S + 39, fix="gnss")
        assert "out.csv: File too large" in watching.stop_process()
    with LogFile(tmp_path / "rec") as log:
        assert b"".join(log.read_chunks()) == b"".join(build_nmea_cycles(40))
    rows = (tmp_path / "out.csv").read_text().splitlines()
    assert len(rows) == 1 + watching.records[-1]["epochs"] and len({row.count(",") for row in rows}) == 1


def test_sighup_closes_outputs_and_saves_state(tmp_path):
    options = "--csv", tmp_path / "out.csv.gz", "--state", tmp_path / "state"
    with WatchProcess("-", *options, stdin=subprocess.PIPE) as watching:
        send_chunks(watching.process, build_nmea_cycles(5))
        watching.wait_for_record(tod_s=NOON_S + 4)
        wait_until((tmp_path / "state").exists)
        (tmp_path / "state").unlink()
        watching.stop_process(signal.SIGHUP)
    assert (
        gzip.decompress((tmp_path / "out.csv.gz").read_bytes()).count(b"\n")
        == 1 + watching.records[-1]["epochs"]
    )
    assert (tmp_path / "state").exists()


@pytest.mark.parametrize(("option", "fix"), [("--json", b'"fix":"gnss"'), ("--nmea-out=-", b",A,S*")])
def test_piped_log_waits_for_slow_reader_without_loss(option, fix):
    with subprocess.Popen([*WATCH, "-", option], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as watch:
        cycles = [
            build_nmea_cycle(NOON_S + t_s, lat_deg=48.5 + 4.6e-7 * t_s) for t_s in range(9000)
        ]  # 0.1 kn
        writer_thread = threading.Thread(target=lambda: (send_chunks(watch, cycles), watch.stdin.close()))
        writer_thread.start()
        watch.stdout.peek(1)
        time.sleep(4.0)  # longer than the silence timeout
        output = watch.stdout.read()
    assert output.count(fix) == 9000 and b"outage_start" not in output


def test_closed_standard_output_ends_live_run_without_error():
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    with subprocess.Popen([*WATCH, "-", "--json"], **pipes) as watch:
        watch.stdout.close()
        send_chunks(watch, build_nmea_cycles(5))
        assert (watch.wait(30), watch.stderr.read()) == (0, b"")


def test_slow_python_consumer_does_not_block_link_reads(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as server:
        settings = Settings(source=f"tcp://127.0.0.1:{server.getsockname()[1]}", record=str(tmp_path / "rec"))
        with Session(settings) as session, closing(session.iter_buffered_batches()) as batches:
            next(batches)
            with server.accept()[0] as receiver:
                receiver.sendall(build_nmea_cycles(1)[0])
                wait_until(lambda: b"$GPGGA" in (tmp_path / "rec").read_bytes())


def test_closing_generator_unblocks_monitor_thread_on_full_queue(monkeypatch):
    was_full = threading.Event()

    class SingleItemQueue(Queue):
        def __init__(self, _max_size):
            super().__init__(1)

        def put(self, item):
            if self.full():
                was_full.set()
            super().put(item)

    monkeypatch.setattr("navwatch.monitor.run.session.Queue", SingleItemQueue)
    with socket.create_server(("127.0.0.1", 0)) as server:
        settings = Settings(source=f"tcp://127.0.0.1:{server.getsockname()[1]}")
        with Session(settings) as session, closing(session.iter_buffered_batches()) as batches:
            next(batches)
            was_full.clear()
            assert was_full.wait(20)  # a silent source gives one batch each second
    assert "navwatch" not in [thread.name for thread in threading.enumerate()]
