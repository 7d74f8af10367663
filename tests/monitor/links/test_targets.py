import gzip
import os
import select
import socket
import threading
import tty
from contextlib import closing

import pytest

from navwatch.config.errors import InputError
from navwatch.monitor.links import output_channel
from navwatch.monitor.links.targets import open_target
from tests.support import encode_sentence, wait_until

LINE = encode_sentence("HEHDT,123.4,T")


def read_exactly(descriptor, size_bytes):
    data = b""
    while len(data) < size_bytes:
        assert select.select([descriptor], [], [], 20)[0], "timed out"
        data += os.read(descriptor, size_bytes - len(data))
    return data


def connect_client(target):
    client = socket.create_connection(("127.0.0.1", int(target.name.rpartition(":")[2])), timeout=20)
    wait_until(target.has_reader)
    return client


def test_file_target_is_compressed_by_suffix(tmp_path):
    for name, decode in ("a.nmea", bytes), ("a.nmea.gz", gzip.decompress):
        with closing(open_target(str(tmp_path / name))) as target:
            target.write(LINE)
        assert decode((tmp_path / name).read_bytes()) == LINE


def test_pty_passes_all_bytes_and_no_stale_data_to_late_reader():
    with closing(open_target("pty")) as target:
        assert not target.has_reader()
        target.write(b"stale" * 100_000)
        reader = os.open(target.name, os.O_RDWR | os.O_NOCTTY)
        assert target.has_reader()
        os.write(reader, b"a probe\r\n")
        target.write(bytes(range(256)) * 400)
        assert read_exactly(reader, 256 * 400) == bytes(range(256)) * 400
        os.close(reader)


def test_serial_target_delivers_all_bytes():
    master, slave = os.openpty()
    tty.setraw(slave)
    with closing(open_target(os.ttyname(slave))) as target:
        target.write(LINE * 5000)  # more than the port's buffer holds
        assert read_exactly(master, len(LINE) * 5000) == LINE * 5000
    os.close(master)
    os.close(slave)


def test_serial_target_reopens_after_unplug(tmp_path):
    def attach_pty():
        master, slave = os.openpty()
        tty.setraw(slave)
        (tmp_path / "port").unlink(missing_ok=True)
        (tmp_path / "port").symlink_to(os.ttyname(slave))
        return master, slave

    first = attach_pty()
    with closing(open_target(str(tmp_path / "port"))) as target:
        second = attach_pty()
        for descriptor in first:
            os.close(descriptor)
        target.write(b"lost")
        wait_until(lambda: target.dropped_bytes)
        target.write(LINE)
        assert read_exactly(second[0], len(LINE)) == LINE
    for descriptor in second:
        os.close(descriptor)


def test_stalled_tcp_client_does_not_block_other_clients(monkeypatch):
    monkeypatch.setattr(output_channel, "MAX_QUEUED_BYTES", 200_000)
    monkeypatch.setattr(output_channel, "DRAIN_TIMEOUT_S", 0.1)
    with (
        closing(open_target("tcp://:0")) as target,
        connect_client(target) as _stalled_client,
        connect_client(target) as reader,
    ):
        assert target.name.startswith("tcp://127.0.0.1:")
        for _ in range(100):
            target.write(LINE * 5000)
            assert read_exactly(reader.fileno(), len(LINE) * 5000) == LINE * 5000
        assert target.dropped_bytes > 0
        assert target.dropped_bytes % (len(LINE) * 5000) == 0


def test_disconnected_client_releases_its_thread():
    thread_count = threading.active_count()
    with closing(open_target("tcp://:0")) as target:
        connect_client(target).close()
        wait_until(lambda: target.write(LINE) or not target.has_reader())
        assert threading.active_count() <= thread_count


def test_udp_sends_one_sentence_per_datagram():
    with socket.socket(type=socket.SOCK_DGRAM) as reader:
        reader.bind(("127.0.0.1", 0))
        reader.settimeout(20)
        with closing(open_target(f"udp://:{reader.getsockname()[1]}")) as target:
            target.write(LINE * 2)
        assert [reader.recv(999), reader.recv(999)] == [LINE, LINE]


def test_invalid_target_error_gives_remedy(tmp_path):
    with closing(open_target("tcp://:0")) as occupied:
        for text, remedy in (
            (occupied.name, "free port"),
            (str(tmp_path / "no" / "file"), "Check the directory"),
            ("/dev/ttyNOSUCH0", "device's name"),
            ("sim", "only be read"),
        ):
            with pytest.raises(InputError, match=remedy):
                open_target(text)
