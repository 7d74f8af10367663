"""The latency of UBX and MAVLink on live links, compared with NMEA.

python -m benchmarks.protocols_live
"""

import os
import socket
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from statistics import median, quantiles

from pymavlink import mavutil

from benchmarks.support import print_table
from tests.binary_feeds import MavlinkSender, build_nav_pvt, build_nav_sat
from tests.feeds import NOON_S, WatchProcess, build_nmea_cycle, open_pty

EPOCH_COUNT = 100


def measure_latency(
    name: str, source: object, send: Callable[[bytes], object], build_cycle: Callable[[float], list[bytes]]
) -> list[str]:
    """At 10 Hz, measure the time from a cycle's last message to its record, and finally to the outage."""
    latencies_s = []
    with WatchProcess(source) as watch_process:
        watch_process.wait_for_record(mode="acquiring")
        start_s = time.perf_counter()
        for n, messages in enumerate([build_cycle(n / 10) for n in range(EPOCH_COUNT)]):
            time.sleep(max(0.0, start_s + n / 10 - time.perf_counter()))
            for message in messages:
                sent_s = time.perf_counter()
                send(message)
            if n >= 10:
                watch_process.wait_for_record(tod_s=round(NOON_S + n / 10, 1))
                latencies_s.append(time.perf_counter() - sent_s)
        watch_process.wait_for_record(event="outage_start")
    silence_s = time.perf_counter() - sent_s
    return [
        name,
        f"{median(latencies_s) * 1e3:.1f}",
        f"{quantiles(latencies_s, n=20)[-1] * 1e3:.1f}",
        f"{silence_s:.2f}",
    ]


def measure_all_protocols(directory: Path) -> list[list[str]]:
    rows = []
    for name, build_cycle in (
        ("NMEA", lambda t_s: [build_nmea_cycle(NOON_S + t_s)]),
        ("UBX", lambda t_s: [build_nav_pvt(t_s) + build_nav_sat(t_s)]),
    ):
        with open_pty(directory / name) as port:
            rows.append(
                measure_latency(
                    f"{name}, pty", directory / name, partial(os.write, port.fileno()), build_cycle
                )
            )
    with socket.socket(type=socket.SOCK_DGRAM) as probe:
        probe.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{probe.getsockname()[1]}"
    link = mavutil.mavlink_connection(f"udpout:{address}")
    return [
        *rows,
        measure_latency("MAVLink, UDP", f"udp://{address}", link.write, MavlinkSender().build_cycle),
    ]


def main() -> None:
    with tempfile.TemporaryDirectory() as directory:
        rows = measure_all_protocols(Path(directory))
    print_table(["live feed", "median latency (ms)", "95th percentile (ms)", "outage after (s)"], rows)


if __name__ == "__main__":
    main()
