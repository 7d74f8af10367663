"""A live feed on a pseudo-terminal and on TCP: latency beside gpsd's, CPU, silence, alarms and reconnection.

python -m benchmarks.live DATA

`watch --json` and gpsd receive the same bytes, each on its own pseudo-terminal, half a period apart so that
they do not compete for a core. The latency runs from the write of a cycle's last byte to the read of its
report: navwatch's epoch record from a pipe, and gpsd's first TPV from a loopback TCP connection.
"""

import os
import select
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from datetime import UTC, datetime
from functools import partial
from pathlib import Path
from statistics import median, quantiles

from benchmarks.support import NAVWATCH, get_data_directory, print_table
from navwatch.monitor.links.recording import LogFile
from tests.feeds import NOON_S, WatchProcess, build_nmea_cycle, build_nmea_cycles, format_time, open_pty
from tests.support import encode_sentence

DISCONNECT_COUNT = 20
FEEDS = [(1, 16, 0.0, True), (10, 100, 0.0, True), (10, 100, 0.004, True), (10, 100, 0.004, False)]
"""The rate in Hz, the number of cycles, the seconds between two lines of a cycle, and whether a cycle ends
with the receiver's GLL. navwatch does not wait for a GLL, so its record can precede that line."""
WARM_UP_CYCLE_COUNT = 5
"""Not measured, since both programs first learn which sentence ends a cycle."""
REPORT_TIMEOUT_S = 10


def retime_cycles(log: Path, rate_hz: int, cycle_count: int, has_gll: bool = True) -> list[bytes]:
    """Return a real receiver's cycles, with their times rewritten for `rate_hz`."""
    cycles = []
    for index, cycle in enumerate(log.read_bytes().split(b"$GPRMC")[1 : cycle_count + 1]):
        original_time = cycle.split(b",")[1].decode()
        bodies = [line[1:-3] for line in ("$GPRMC" + cycle.decode()).splitlines() if line.startswith("$GP")]
        cycles.append(
            b"".join(
                encode_sentence(body.replace(original_time, format_time(NOON_S + index / rate_hz)))
                for body in bodies
                if has_gll or not body.startswith("GPGLL")
            )
        )
    return cycles


def read_cpu_time_s(pid: int) -> float:
    return (
        sum(int((task / "schedstat").read_text().split()[0]) for task in Path(f"/proc/{pid}/task").iterdir())
        / 1e9
    )


class Reader:
    """A process that reads the pseudo-terminal `port`, and writes its reports to the descriptor `output`."""

    def __init__(self, pid: int, port: int, output: int) -> None:
        self.pid, self.port, self._output = pid, port, output
        self.latencies_ms: list[float] = []
        self.sent_s = 0.0
        self._received = b""

    def send_cycle(self, cycle: bytes, line_gap_s: float) -> None:
        for chunk in cycle.splitlines(keepends=True) if line_gap_s else [cycle]:
            time.sleep(line_gap_s)
            self.sent_s = time.perf_counter()
            os.write(self.port, chunk)

    def wait_for_text(self, text: bytes) -> float:
        """Return the time from the last write until `text` was read."""
        while text not in self._received:
            is_ready = select.select([self._output], [], [], REPORT_TIMEOUT_S)[0]
            if not (data := is_ready and os.read(self._output, 1 << 16)):
                sys.exit(f"Process {self.pid} did not report {text} within {REPORT_TIMEOUT_S} s.")
            self._received += data
        elapsed_s = time.perf_counter() - self.sent_s
        self._received = self._received.partition(text)[2]
        return elapsed_s


@contextmanager
def run_process(command: list[str], **options) -> Iterator[subprocess.Popen]:
    with subprocess.Popen(command, **options) as process:
        try:
            yield process
        finally:
            process.terminate()


def find_free_address() -> tuple[str, int]:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()


def start_navwatch(link: Path, stack: ExitStack) -> Reader:
    port = stack.enter_context(open_pty(link))
    watch = stack.enter_context(
        run_process([*NAVWATCH, "watch", "--json", str(link)], stdout=subprocess.PIPE)
    )
    deadline_s = time.monotonic() + REPORT_TIMEOUT_S
    # Until the port is open. Its first record would come only after a timeout.
    while not any(path.resolve() == link.resolve() for path in Path(f"/proc/{watch.pid}/fd").iterdir()):
        if watch.poll() is not None or time.monotonic() > deadline_s:
            sys.exit(f"navwatch did not open {link}.")
        time.sleep(0.05)
    return Reader(watch.pid, port.fileno(), watch.stdout.fileno())


def start_gpsd(link: Path, stack: ExitStack) -> Reader:
    port, address = stack.enter_context(open_pty(link)), find_free_address()
    command = ["gpsd", "-N", "-n", "-b", "-S", str(address[1]), str(link.resolve())]
    environment = os.environ | {
        "GPSD_SHM_KEY": str(os.getpid())
    }  # not the shared memory of the system's gpsd
    gpsd = stack.enter_context(run_process(command, stderr=subprocess.DEVNULL, env=environment))
    while (client := stack.enter_context(socket.socket())).connect_ex(address):
        if gpsd.poll() is not None:
            sys.exit(f"gpsd exited with status {gpsd.returncode}.")
        time.sleep(0.05)
    client.sendall(b'?WATCH={"enable":true,"json":true};\n')
    reader = Reader(gpsd.pid, port.fileno(), client.fileno())
    reader.wait_for_text(b'"class":"WATCH"')
    return reader


def measure_steady_feed(
    directory: Path, log: Path, rate_hz: int, cycle_count: int, line_gap_s: float, has_gll: bool
) -> list[str]:
    with ExitStack() as stack:
        gpsd, navwatch = start_gpsd(directory / "gpsd", stack), start_navwatch(directory / "navwatch", stack)
        start_s, start_cpu_s = time.perf_counter() + 0.3, None
        for index, cycle in enumerate(retime_cycles(log, rate_hz, cycle_count, has_gll)):
            iso_time = f"T{datetime.fromtimestamp(NOON_S + index / rate_hz, UTC):%H:%M:%S.%f}"[:-3].encode()
            if index == WARM_UP_CYCLE_COUNT:
                start_cpu_s = read_cpu_time_s(navwatch.pid)
            for reader, phase, marker in (gpsd, 0.0, b'Z","ept"'), (navwatch, 0.5, b'Z","tod_s"'):
                time.sleep(max(0.0, start_s + (index + phase) / rate_hz - time.perf_counter()))
                reader.send_cycle(cycle, line_gap_s)
                if index >= WARM_UP_CYCLE_COUNT:
                    reader.latencies_ms.append(1e3 * reader.wait_for_text(iso_time + marker))
        cpu_s = read_cpu_time_s(navwatch.pid) - start_cpu_s
        resident_kib = int(Path(f"/proc/{navwatch.pid}/statm").read_text().split()[1]) * 4
        silence_s = navwatch.wait_for_text(b'"event":"outage_start"')
    return [
        f"{rate_hz} Hz, {'line by line' if line_gap_s else 'a cycle a write'}{'' if has_gll else ', no GLL'}",
        *(format_latency(reader.latencies_ms) for reader in (navwatch, gpsd)),
        f"{cpu_s * rate_hz / len(navwatch.latencies_ms):.2%}",
        f"{resident_kib / 1024:.0f}",
        f"{silence_s:.2f}",
    ]


def format_latency(latencies_ms: list[float]) -> str:
    return f"{median(latencies_ms):.2f} ({quantiles(latencies_ms, n=20, method='inclusive')[-1]:.2f})"


def measure_alarm_delay_s(directory: Path) -> float:
    """From the last byte of the epoch that raises an alarm to the start of the command."""
    command = f"sh -c 'date +%s.%N >> {directory / 'alarm_time'}'"
    with (
        open_pty(directory / "alarm") as port,
        WatchProcess(directory / "alarm", "--on-alarm", command) as watching,
    ):
        for index in range(1000):
            sent_s = time.time()
            os.write(port.fileno(), build_nmea_cycle(NOON_S + index, lat_deg=48.5 if index < 900 else 48.7))
            if index >= 890:
                watching.wait_for_record(tod_s=NOON_S + index)
            if index >= 900:
                time.sleep(0.9)
                if (directory / "alarm_time").exists():
                    return float((directory / "alarm_time").read_text().split()[0]) - sent_s
    raise SystemExit("No alarm was raised.")


def measure_reconnection(directory: Path, kind: str) -> list[str]:
    """Each round connects the link, sends three cycles and a partial line, and disconnects it."""
    recording, sent, reconnect_times_s, descriptor_counts = directory / f"{kind}.rec", b"", [], []
    address = find_free_address()
    source = directory / "usb" if kind == "serial" else f"tcp://127.0.0.1:{address[1]}"

    def open_link():
        return open_pty(directory / "usb") if kind == "serial" else accept_client(address)

    first = open_link()
    port = first.__enter__() if kind == "serial" else None
    with WatchProcess(source, "--record", recording) as watching:
        for index in range(DISCONNECT_COUNT + 1):
            data = (
                b"".join(build_nmea_cycles(3, start_s=NOON_S + 10 * index))
                + build_nmea_cycle(NOON_S + 10 * index + 3)[:20]
            )
            start_s = time.perf_counter()
            current = open_link() if index else first
            port = port if port and not index else current.__enter__()
            os.write(port.fileno(), data)
            watching.wait_for_record(tod_s=NOON_S + 10 * index + 2)
            reconnect_times_s.append(time.perf_counter() - start_s)
            descriptor_counts.append(watching.count_open_descriptors())
            current.__exit__(None, None, None)
            watching.wait_for_record(event="source_lost")
            sent += data
        watching.stop_process()
    with LogFile(recording) as log:
        is_complete = b"".join(log.read_chunks()) == sent
    return [
        kind,
        f"{max(reconnect_times_s[1:]):.2f}",
        f"{descriptor_counts[0]} → {descriptor_counts[-1]}",
        "yes" if is_complete else "NO",
    ]


@contextmanager
def accept_client(address):
    with socket.create_server(address) as server, server.accept()[0] as client:
        server.close()
        yield client


def main() -> None:
    log = get_data_directory() / "trips" / "sail-4h.nmea"
    with tempfile.TemporaryDirectory() as name:
        directory = Path(name)
        latency_headings = ["navwatch: median ms (95th percentile)", "gpsd"]
        print_table(
            ["feed", *latency_headings, "navwatch's share of a core", "MiB", "outage after (s)"],
            [measure_steady_feed(directory, log, *feed) for feed in FEEDS],
        )
        with ThreadPoolExecutor() as pool:
            print_table(
                [f"{DISCONNECT_COUNT} breaks", "slowest return (s)", "descriptors", "every byte recorded"],
                list(pool.map(partial(measure_reconnection, directory), ["serial", "tcp"])),
            )
        delay_s = measure_alarm_delay_s(directory)
        print(f"The alarm command started {delay_s * 1e3:.0f} ms after its epoch's last byte.")


if __name__ == "__main__":
    main()
