"""`watch` on a real pseudo-terminal, real sockets and a real gpsd, all on localhost."""

import os
import signal
import socket
import struct
import subprocess
import sys
import termios
import threading
from contextlib import closing, contextmanager, suppress

import pytest
from pyubx2 import GET, UBXMessage

from navwatch.config.errors import InputError
from navwatch.monitor.links.address import parse_address
from navwatch.monitor.links.multiplexer import SourceMultiplexer
from navwatch.monitor.links.sources import ThreadedLink, create_link, read_with_timeout
from navwatch.monitor.links.spool import OutputHealth
from tests.feeds import NOON_S, WatchProcess, build_nmea_cycle, build_nmea_cycles, open_pty
from tests.support import find_program, parse_json_lines, wait_until

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="needs Linux pseudo-terminals and /proc")


def send_chunks(port, *chunks):
    port.write(b"".join(chunks))
    port.flush()


def find_free_port(kind=socket.SOCK_STREAM):
    with socket.socket(type=kind) as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def drop_startup_records(records):
    """Drop the summary, and the "acquiring" epochs that a slow start adds."""
    return [record for record in records[:-1] if record.get("mode") != "acquiring"]


def test_pty_and_its_recording_give_same_records_as_file(data, watch_in_process, tmp_path):
    log = data / "trips" / "weak-signal-2.nmea"
    from_file = parse_json_lines(watch_in_process(log, "--json").stdout)
    with (
        open_pty(tmp_path / "gps") as port,
        WatchProcess(tmp_path / "gps", "--record", tmp_path / "rec") as watch,
    ):
        send_chunks(port, log.read_bytes())
        watch.wait_for_record(t_s=3600)
        watch.stop_process(signal.SIGINT)
    assert drop_startup_records(watch.records)[: len(from_file) - 1] == drop_startup_records(from_file)
    assert parse_json_lines(watch_in_process("rec", "--json").stdout) == watch.records


def test_silence_and_unplug_are_outages_and_port_is_reopened(tmp_path, watch_in_process):
    link = tmp_path / "gps"
    with open_pty(link) as port, WatchProcess(link, "--record", tmp_path / "rec") as watch:
        send_chunks(port, *build_nmea_cycles(5))
        assert watch.wait_for_record(event="outage_start")["cause"] == "silence"
        silent = watch.wait_for_record(type="epoch")
        assert (silent["mode"], silent["lat_deg"], silent["drift"]["elapsed_s"]) == ("prediction", None, 2.5)
        assert silent["gdop_forecast"]["value"] > 1
        port.close()
        watch.wait_for_record(event="source_lost")
        with open_pty(tmp_path / "again") as port:
            (tmp_path / "new").symlink_to((tmp_path / "again").readlink())
            (tmp_path / "new").replace(link)
            send_chunks(port, *build_nmea_cycles(5, start_s=NOON_S + 60))
            watch.wait_for_record(event="source_restored")
            watch.wait_for_record(mode="training")
            watch.stop_process()
    assert parse_json_lines(watch_in_process("rec", "--json").stdout) == watch.records


@contextmanager
def simulate_receiver(port, speed, burst=build_nmea_cycle):
    """A receiver that sends noise unless the port's baud rate is `speed`."""
    stop_event = threading.Event()

    def write_bursts():
        for index in range(100_000):
            is_baud_matched = termios.tcgetattr(port)[4] == speed
            with suppress(BlockingIOError):
                os.write(
                    port.fileno(), burst(NOON_S + index) if is_baud_matched else b"\xe6\x80\xf8\x00" * 80
                )
            if stop_event.wait(0.03):
                return

    os.set_blocking(port.fileno(), False)
    thread = threading.Thread(target=write_bursts)
    thread.start()
    try:
        yield
    finally:
        stop_event.set()
        thread.join()


def encode_ubx_fix(tod_s):
    hour, minute, second = tod_s // 3600, tod_s // 60 % 60, tod_s % 60
    return UBXMessage(
        "NAV", "NAV-PVT", GET, iTOW=(tod_s + 18) * 1000, year=2026, month=6, day=14, hour=hour, min=minute,
        second=second, validDate=1, validTime=1, fullyResolved=1, fixType=3, gnssFixOk=1, numSV=9,
        lat=48.5, lon=-3.25,
    ).serialize()  # fmt: skip


@pytest.mark.parametrize("encode_epoch", [build_nmea_cycle, encode_ubx_fix])
def test_detects_baud_rate(tmp_path, watch_in_process, encode_epoch):
    with (
        open_pty(tmp_path / "gps") as port,
        simulate_receiver(port, termios.B57600, encode_epoch),
        WatchProcess(tmp_path / "gps", "--record", tmp_path / "rec") as watch,
    ):
        watch.wait_for_record(mode="training")
        assert "57600 baud" in watch.stop_process()
    assert parse_json_lines(watch_in_process("rec", "--json").stdout) == watch.records


def test_warns_of_wrong_baud_rate(tmp_path):
    with (
        open_pty(tmp_path / "gps") as port,
        simulate_receiver(port, termios.B57600),
        WatchProcess(tmp_path / "gps", "--baud", 4800) as watch,
    ):
        assert b"--baud 4800 is the likely cause" in watch.process.stderr.readline()


def test_tcp_reconnects_after_refusal_close_and_reset():
    port = find_free_port()
    with WatchProcess(f"tcp://127.0.0.1:{port}") as watch:
        assert "refused" in watch.wait_for_record(event="source_lost")["reason"]
        with socket.create_server(("127.0.0.1", port)) as server:
            server.settimeout(30)
            for round_index, linger in enumerate((0, 1, 0)):
                with server.accept()[0] as client:
                    client.sendall(
                        b"".join(build_nmea_cycles(4, start_s=NOON_S + 100 * round_index)) + b"$GPGGA,12"
                    )
                    watch.wait_for_record(event="source_restored")
                    watch.wait_for_record(tod_s=NOON_S + 100 * round_index + 3)
                    client.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", linger, 0))
                watch.wait_for_record(event="source_lost")
        watch.stop_process()
    assert sum(record.get("fix") == "gnss" for record in watch.records) == 12


def test_replaces_half_open_connection():
    with (
        socket.create_server(("127.0.0.1", 0)) as server,
        WatchProcess(f"tcp://127.0.0.1:{server.getsockname()[1]}") as watch,
    ):
        server.settimeout(30)
        with server.accept()[0] as half_open:
            half_open.sendall(b"".join(build_nmea_cycles(4)))
            with server.accept()[0] as replacement:
                replacement.sendall(b"".join(build_nmea_cycles(4, start_s=NOON_S + 100)))
                assert "half open" in watch.wait_for_record(event="source_lost")["reason"]
                assert watch.wait_for_record(mode="training")["tod_s"] == NOON_S + 100


def test_reassembles_split_udp_sentences_with_live_telemetry():
    port = find_free_port(socket.SOCK_DGRAM)
    with (
        socket.create_server(("127.0.0.1", 0)) as compass,
        socket.socket(type=socket.SOCK_DGRAM) as sender,
        WatchProcess(
            f"udp://127.0.0.1:{port}", "--telemetry", f"tcp://127.0.0.1:{compass.getsockname()[1]}"
        ) as watch,
    ):
        compass.settimeout(30)
        with compass.accept()[0] as client:  # by now the UDP port is open too
            client.sendall(b"$HEHDT,90.0,T\r\n")
            stream = b"".join(build_nmea_cycles(8, lost={6}))
            for offset in range(0, len(stream), 97):
                sender.sendto(stream[offset : offset + 97], ("127.0.0.1", port))
            watch.wait_for_record(event="outage_end")
            watch.stop_process()
    assert (watch.records[-1]["lines"], watch.records[-1]["rejected"]) == (41, 0)


def test_standard_input_is_live_when_it_is_a_pipe():
    with WatchProcess("-", stdin=subprocess.PIPE) as watch:
        send_chunks(watch.process.stdin, *build_nmea_cycles(4))
        watch.wait_for_record(t_s=3, mode="training")
        watch.process.stdin.close()
        watch.wait_for_record(type="summary")
        assert watch.process.wait(30) == 0


def test_gpsd_source_gives_same_fixes_and_satellites_as_log(data, watch_in_process):
    log = data / "receivers" / "nl2008u.nmea"
    direct = [
        record for record in parse_json_lines(watch_in_process(log, "--json").stdout) if record.get("dop")
    ]
    port = find_free_port()
    with socket.create_server(("127.0.0.1", 0)) as receiver:
        receiver.settimeout(30)
        device = f"tcp://127.0.0.1:{receiver.getsockname()[1]}"
        command = [find_program("gpsd"), "-N", "-b", "-S", str(port), device]
        environment = {**os.environ, "GPSD_SHM_KEY": str(port)}
        with subprocess.Popen(command, env=environment, stderr=subprocess.DEVNULL) as gpsd:
            try:
                # gpsd opens its device for the first client, so navwatch gets the reports from their start.
                # Faster than real time, only those show whether a SKY belongs to the TPV before or after it.
                with WatchProcess(f"gpsd://127.0.0.1:{port}") as watch, receiver.accept()[0] as connection:
                    connection.sendall(log.read_bytes())
                    watch.wait_for_record(tod_s=direct[-1]["tod_s"])
                    gpsd.kill()
                    watch.wait_for_record(event="source_lost")
            finally:
                gpsd.kill()
    by_time = {record["tod_s"]: record for record in direct}
    pairs = [
        (record, by_time[record["tod_s"]])
        for record in watch.records
        if record.get("dop") and record["tod_s"] in by_time
    ][2:]
    assert len(pairs) > 5
    for actual, expected in pairs:
        assert actual["lat_deg"] == pytest.approx(expected["lat_deg"], abs=1e-8)
        assert actual["satellites"]["used"] == expected["satellites"]["used"]
        assert actual["dop"]["gdop"] == pytest.approx(expected["dop"]["gdop"], abs=0.01)


def test_rejects_serial_port_in_use(tmp_path):
    with open_pty(tmp_path / "gps"):
        address = parse_address(str(tmp_path / "gps"))
        with closing(create_link(address, None)), pytest.raises(InputError, match="in use"):
            create_link(address, None)


def test_udp_senders_are_framed_separately_live_and_in_recording(tmp_path, watch_in_process):
    """One sender splits its sentences. Between its datagrams, another sends unterminated JSON objects."""
    endpoint, stream = ("127.0.0.1", find_free_port(socket.SOCK_DGRAM)), b"".join(build_nmea_cycles(6))
    with (
        socket.socket(type=socket.SOCK_DGRAM) as receiver,
        socket.socket(type=socket.SOCK_DGRAM) as compass,
        WatchProcess(f"udp://127.0.0.1:{endpoint[1]}", "--record", tmp_path / "rec") as watch,
    ):
        wait_until((tmp_path / "rec").exists)
        for offset in range(0, len(stream), 41):
            receiver.sendto(stream[offset : offset + 41], endpoint)
            compass.sendto(b'{"heading_deg": 77}', endpoint)
        watch.wait_for_record(tod_s=NOON_S + 5)
        watch.stop_process()
    assert sum(record.get("fix") == "gnss" for record in watch.records) == 6
    assert watch.records[-1]["rejected"] == 0
    assert parse_json_lines(watch_in_process("rec", "--json").stdout) == watch.records


def test_joins_multicast_group_on_shared_port(monkeypatch):
    monkeypatch.setattr(socket, "if_nameindex", lambda: [(socket.if_nametoindex("lo"), "lo")])
    endpoint = "239.192.0.4", find_free_port(socket.SOCK_DGRAM)
    with socket.socket(type=socket.SOCK_DGRAM) as plotter, socket.socket(type=socket.SOCK_DGRAM) as sender:
        plotter.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        plotter.bind(endpoint)
        plotter.settimeout(20)
        sender.setsockopt(socket.IPPROTO_IP, socket.IP_MULTICAST_IF, socket.inet_aton("127.0.0.1"))
        sender.setsockopt(socket.IPPROTO_IP, socket.IP_MULTICAST_TTL, 0)
        with closing(create_link(parse_address(f"udp://{endpoint[0]}:{endpoint[1]}"), None)) as link:
            sender.sendto(b"both", endpoint)
            assert read_with_timeout(link, 20) == plotter.recv(99) == b"both"


def test_buffers_partial_text_line_but_not_binary_data():
    with (
        socket.create_server(("127.0.0.1", 0)) as server,
        closing(SourceMultiplexer(OutputHealth())) as multiplexer,
    ):
        address = parse_address(f"tcp://127.0.0.1:{server.getsockname()[1]}")
        multiplexer.add_source(
            "main", address.text, ThreadedLink(create_link(address, None))
        )  # as on Windows
        arrivals = multiplexer.read_arrivals(lambda: None)
        next(arrivals)
        chunks = (arrival.data for arrival in arrivals if arrival.data)
        with server.accept()[0] as receiver:
            for sent, expected in (b"$A\n$B", b"$A\n"), (b"\xb5b\nC", b"$B\xb5b\nC"), (b"D\nE", b"D\nE"):
                receiver.sendall(sent)
                assert next(chunks) == expected


def test_fails_over_to_live_second_receiver_and_records_both(tmp_path, watch_in_process):
    with (
        open_pty(tmp_path / "one") as main_port,
        open_pty(tmp_path / "two") as second_port,
        WatchProcess(tmp_path / "one", "--second", tmp_path / "two", "--record", tmp_path / "rec") as watch,
    ):
        for index in range(12):
            send_chunks(second_port, build_nmea_cycle(NOON_S + index, lat_deg=48.50005))
            wait_until(
                lambda index=index: (
                    (tmp_path / "rec").exists() and (tmp_path / "rec").read_bytes().count(b"GGA") > 2 * index
                )
            )
            send_chunks(main_port, build_nmea_cycle(NOON_S + index, index < 6))
        watch.wait_for_record(tod_s=NOON_S + 11)
        watch.stop_process()
    last = [record for record in watch.records if record.get("tod_s") == NOON_S + 10][-1]
    assert last["trust"]["lat_deg"] == pytest.approx(48.5, abs=1e-4) and last["mode"] == "training"
    assert parse_json_lines(watch_in_process("rec", "--json").stdout) == watch.records
