import os
import threading
import time
from contextlib import nullcontext
from types import SimpleNamespace

import pytest

from navwatch.monitor.links import spool
from navwatch.monitor.links.spool import OutputHealth, Spool
from navwatch.monitor.links.stale_data import FlushingPipeWriter
from navwatch.monitor.outputs.streams import OutputStream
from tests.support import wait_until


class PausedReader:
    def __init__(self):
        self.write_started, self.resumed, self.data = threading.Event(), threading.Event(), b""

    def write(self, data):
        self.write_started.set()
        assert self.resumed.wait(20)
        self.data += data

    def close(self):
        pass


def overfill_spool(health, monkeypatch):
    monkeypatch.setattr(spool, "MAX_QUEUED_BYTES", 100_000)
    reader = PausedReader()
    output = Spool("out", reader, health)
    for index in range(1000):
        output.write(b"%999d\n" % index, keep=index == 7)
        assert reader.write_started.wait(20)
    return output, reader


def test_overflow_drops_oldest_epochs_and_keeps_events(monkeypatch):
    output, reader = overfill_spool(health := OutputHealth(), monkeypatch)
    assert [change[:2] for change in health.changes] == [("output_lost", "out")] and not health.backpressured
    reader.resumed.set()
    wait_until(lambda: health.changes[-1] == ("output_restored", "out", None))
    output.close()
    numbers = [*map(int, reader.data.split())]
    assert numbers == [0, 7, *range(numbers[2], 1000)] and 900 < numbers[2] < 950


def test_piped_log_is_backpressured_without_loss(monkeypatch):
    output, reader = overfill_spool(health := OutputHealth(supports_backpressure=True), monkeypatch)
    assert health.backpressured == {"out"}
    reader.resumed.set()
    output.close()
    assert (
        [*map(int, reader.data.split())] == [*range(1000)] and not health.backpressured and not health.changes
    )


def test_paused_reader_gets_events_but_no_stale_epoch(monkeypatch):
    reader, health = PausedReader(), OutputHealth(supports_backpressure=True)
    output = Spool("out", reader, health, drop_stale=True)
    for data in (b"sent ", b"event ", b"stale "):
        output.write(data, keep=data == b"event ")
        assert reader.write_started.wait(20)
    monkeypatch.setattr(spool, "time", SimpleNamespace(monotonic=lambda: time.monotonic() + 17))
    output.write(b"current")
    reader.resumed.set()
    output.close()
    assert reader.data == b"sent event current"
    assert [change[0] for change in health.changes] == ["output_lost", "output_restored"]


def test_empty_write_does_not_end_writer_thread():
    reader = PausedReader()
    reader.resumed.set()
    output = Spool("out", reader, OutputHealth())
    output.write(b"")
    wait_until(lambda: not output._queue)
    output.write(b"later")
    output.close()
    assert reader.data == b"later"


def test_discarding_queue_ends_backpressure(monkeypatch):
    output, reader = overfill_spool(health := OutputHealth(supports_backpressure=True), monkeypatch)
    assert health.backpressured == {"out"}
    output.discard_queue_and_report_lost()
    assert not health.backpressured
    reader.resumed.set()
    output.close()


@pytest.mark.parametrize("has_reader", [False, True])
@pytest.mark.parametrize("open_output", [OutputStream, FlushingPipeWriter])
def test_unread_fifo_blocks_neither_piped_log_nor_exit(tmp_path, monkeypatch, open_output, has_reader):
    monkeypatch.setattr(spool, "MAX_QUEUED_BYTES", 100_000)
    monkeypatch.setattr(spool, "FIFO_TIMEOUT_S", 0.2)
    os.mkfifo(path := str(tmp_path / "fifo"))
    with open(os.open(path, os.O_RDONLY | os.O_NONBLOCK), "rb") if has_reader else nullcontext():
        output = open_output(path, health := OutputHealth(supports_backpressure=True))
        for _ in range(40):
            output.write(bytes(10_000))
        wait_until(lambda: health.changes and not health.backpressured)
        output.close()
    assert list(health.changes) == [("output_lost", path, "it is not being read")]


def test_direct_write_never_overtakes_queued_data():
    reader, direct = PausedReader(), []
    output = Spool(
        "out", reader, OutputHealth(), try_write=lambda data: data != b"1" and not direct.append(data)
    )
    output.write(b"1")
    assert reader.write_started.wait(20)
    output.write(b"2")
    reader.resumed.set()
    assert not direct
    wait_until(lambda: output.write(b"3") or direct)
    output.close()
    assert reader.data.startswith(b"12") and direct == [b"3"]
