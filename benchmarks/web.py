"""The report's run time and size on short and long logs, and the latency that browsers add to `watch`.

Usage: python -m benchmarks.web [DATA_DIRECTORY]
"""

import os
import socket
import statistics
import subprocess
import tempfile
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack
from functools import reduce
from operator import xor
from pathlib import Path
from urllib.parse import urlsplit
from urllib.request import ProxyHandler, Request, build_opener

from benchmarks.support import NAVWATCH, get_data_directory, measure_process, print_table, repeat_log
lazy from navwatch.config.settings import Settings
lazy from navwatch.monitor.run.session import Session
lazy from navwatch.monitor.web.links import InputCounts, LinkStatus
lazy from navwatch.monitor.web.live import LiveState

LOGS = [("weak-signal-start.nmea", 1), ("sail-4h.nmea", 1), ("sail-rmc-only.nmea", 1), ("sail-4h.nmea", 12)]
TIMED_EPOCH_COUNT = 80


def measure_report(label: str, logs: list[Path], output_directory: Path) -> list[str]:
    page = output_directory / "report.html"
    run_cost = measure_process([*NAVWATCH, "report", *map(str, logs), "--restart-on-rewind", "-o", str(page)])
    return [
        label,
        f"{run_cost.wall_s:.1f} s",
        f"{run_cost.peak_mib:.0f} MiB",
        f"{page.stat().st_size / 1e6:.2f} MB",
    ]


def copy_log_to_day(log: Path, day: int, output_directory: Path) -> Path:
    """Copy `log` with the date of its RMC sentences set to `day` June 2025."""
    path = output_directory / f"day-{day}.nmea"
    with log.open("rb") as lines, path.open("wb") as output:
        for line in lines:
            fields = line[1:].partition(b"*")[0].split(b",")
            if fields[0] == b"GPRMC" and len(fields) > 9:
                body = b",".join([*fields[:9], b"%02d0625" % day, *fields[10:]])
                output.write(b"$%s*%02X\r\n" % (body, reduce(xor, body)))
            else:
                output.write(line)
    return path


def measure_reports(trips_directory: Path, output_directory: Path) -> Iterator[list[str]]:
    for name, copy_count in LOGS:
        joined = repeat_log(
            trips_directory / name,
            output_directory / "log.nmea",
            copy_count * (trips_directory / name).stat().st_size,
        )
        yield measure_report(
            name if copy_count == 1 else f"{name}, {copy_count} copies in one file",
            [joined],
            output_directory,
        )
    week = [
        copy_log_to_day(trips_directory / "sail-4h.nmea", day, output_directory) for day in range(7, 0, -1)
    ]
    yield measure_report("sail-4h.nmea on 7 days, as 7 files", week, output_directory)


def measure_page_cost_us(log: Path) -> float:
    """Return the CPU time per epoch of `LiveState.write`, which runs in the monitor's thread."""
    with Session(
        Settings(str(log), speed=1e12, diagnostics=True)
    ) as session:  # pacing gives one epoch per batch
        batches = list(session.iter_batches())
    links = LinkStatus({"main": log.name}, lambda: InputCounts(0, 0))
    state, start_s = LiveState(session.limit_m, links, simulated=False), time.process_time()
    for records, epochs in batches:
        state.write(records, epochs)
    return 1e6 * (time.process_time() - start_s) / sum(len(epochs) for _, epochs in batches)


def poll_page(url: str, stop_event: threading.Event) -> None:
    while not stop_event.wait(0.5):
        for name in ("status", "history"):
            request = Request(f"{url}{name}.json", headers={"Accept-Encoding": "gzip"})
            build_opener(ProxyHandler({})).open(request, timeout=10).read()


def measure_record_latencies_ms(
    epochs: list[bytes], serve: bool, browser_count: int, stalled_client_count: int
) -> list[float]:
    """Time from writing an epoch to reading its record, at 10 Hz, after the page's history has filled."""
    command = [*NAVWATCH, "watch", "-", "--json", *(["--serve", "0"] if serve else [])]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen(command, **pipes) as watch, ExitStack() as stack:

        def measure_latency_ms(epoch: bytes) -> float:
            start_s = time.perf_counter()
            os.write(watch.stdin.fileno(), epoch)
            while not watch.stdout.readline().startswith(b'{"type":"epoch"'):
                pass
            return 1000 * (time.perf_counter() - start_s)

        url = watch.stderr.readline().decode().split()[-1] if serve else ""
        os.write(watch.stdin.fileno(), b"".join(epochs[:10]))
        for _ in range(10):
            watch.stdout.readline()
        for epoch in epochs[10:-TIMED_EPOCH_COUNT]:
            measure_latency_ms(epoch)
        for _ in range(stalled_client_count):
            client = stack.enter_context(socket.create_connection(("127.0.0.1", urlsplit(url).port)))
            client.sendall(b"GET /history.json HTTP/1.1\r\nHost: localhost\r\n\r\n" * 200)  # and never reads
        stop_event = threading.Event()
        for _ in range(browser_count):
            (browser := threading.Thread(target=poll_page, args=(url, stop_event))).start()
            stack.callback(browser.join)
        stack.callback(stop_event.set)
        time.sleep(1)
        latencies_ms = []
        for epoch in epochs[-TIMED_EPOCH_COUNT:]:
            latencies_ms.append(measure_latency_ms(epoch))
            time.sleep(0.1)
        stack.close()
        watch.communicate()
    return latencies_ms


def read_first_epochs(log: Path, epoch_count: int) -> list[bytes]:
    """Split `log` at RMC, which this receiver sends first in each epoch."""
    return [b"$GPRMC" + rest for rest in log.read_bytes().split(b"$GPRMC")[20 : 20 + epoch_count]]


def main(trips_directory: Path) -> None:
    with tempfile.TemporaryDirectory() as output_directory:
        print_table(
            ["Report of", "Time", "Peak memory", "Size"],
            list(measure_reports(trips_directory, Path(output_directory))),
        )
    print(f"The live page takes {measure_page_cost_us(trips_directory / 'sail-4h.nmea'):.1f} µs an epoch.")
    epochs = read_first_epochs(trips_directory / "sail-4h.nmea", 2000 + TIMED_EPOCH_COUNT)
    for label, *load in [
        ("no --serve", False, 0, 0),
        ("no browser", True, 0, 0),
        ("4 browsers", True, 4, 0),
        ("4 browsers and 20 dead ones", True, 4, 20),
    ]:
        latencies_ms = measure_record_latencies_ms(epochs, *load)
        median, p95 = statistics.median(latencies_ms), statistics.quantiles(latencies_ms, n=20)[-1]
        print(f"{label:28} record after {median:.2f} ms, 95th percentile {p95:.2f} ms", flush=True)


if __name__ == "__main__":
    main(get_data_directory() / "trips")
