"""The latency of a live JSON record with every output on, and with dead peers, relative to `--json` alone.

python -m benchmarks.outputs DATA

The monitors run side by side and get each epoch in turn, so the computer's load affects all of them alike.
"""

import os
import random
import socket
import subprocess
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path
from statistics import median, quantiles

from benchmarks.live import read_cpu_time_s, retime_cycles
from benchmarks.signalk_sink import run_signalk_sink
from benchmarks.support import NAVWATCH, get_data_directory, print_table
from tests.feeds import open_pty

RATE_HZ = 10
DURATION_S = 60
WARM_UP_EPOCHS = 30


def build_options(directory: Path, stack: ExitStack, has_dead_peers: bool) -> list[str]:
    """Dead peers are a server that never answers, and FIFOs that are never read."""
    directory.mkdir()
    receiver = stack.enter_context(socket.socket(type=socket.SOCK_DGRAM))
    receiver.bind(("127.0.0.1", 0))
    targets = {name: str(directory / name) for name in ("nmea-out", "mavlink-out", "csv", "record")}
    if has_dead_peers:
        signalk_port = stack.enter_context(socket.create_server(("127.0.0.1", 0))).getsockname()[1]
        for path in targets.values():
            os.mkfifo(path)
    else:
        targets["nmea-out"] = targets["mavlink-out"] = f"udp://127.0.0.1:{receiver.getsockname()[1]}"
        signalk_port = stack.enter_context(run_signalk_sink())
    targets |= {
        "signalk-out": f"signalk://127.0.0.1:{signalk_port}",
        "state": str(directory / "state"),
    }
    return [*(f"--{name}={target}" for name, target in targets.items()), "--serve=0", "--on-alarm=true"]


class MonitorProcess:
    def __init__(self, port_path: Path, options: list[str], stack: ExitStack) -> None:
        self._port = stack.enter_context(open_pty(port_path))
        command = [*NAVWATCH, "watch", str(port_path), "--json", *options]
        self.process = stack.enter_context(
            subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL)
        )
        stack.callback(self.process.kill)
        self.latencies_s: list[float] = []

    def send_cycle(self, cycle: bytes, index: int) -> None:
        start_s = time.perf_counter()
        os.write(self._port.fileno(), cycle)
        if index >= WARM_UP_EPOCHS:
            expected = b'{"type":"epoch","t_s":%.1f,' % (index / RATE_HZ)
            while not self.process.stdout.readline().startswith(expected):
                pass
            self.latencies_s.append(time.perf_counter() - start_s)


def main() -> None:
    cycles = retime_cycles(get_data_directory() / "trips" / "sail-4h.nmea", RATE_HZ, RATE_HZ * DURATION_S)
    with tempfile.TemporaryDirectory() as name, ExitStack() as stack:
        directory = Path(name)
        options_by_label = {
            "`--json` alone": [],
            "the same, as a control": [],
            "every output": build_options(directory / "live", stack, has_dead_peers=False),
            "every output, dead peers": build_options(directory / "dead", stack, has_dead_peers=True),
        }
        monitors = [
            MonitorProcess(directory / f"port-{index}", options, stack)
            for index, options in enumerate(options_by_label.values())
        ]
        for monitor in monitors:
            monitor.process.stdout.readline()
        start_s, start_cpu_s = time.perf_counter(), [read_cpu_time_s(each.process.pid) for each in monitors]
        for index, cycle in enumerate(cycles):
            for turn, monitor in enumerate(random.Random(index).sample(monitors, len(monitors))):
                time.sleep(
                    max(0.0, start_s + (index + turn / len(monitors) / 2) / RATE_HZ - time.perf_counter())
                )
                monitor.send_cycle(cycle, index)
        baseline_s = median(monitors[0].latencies_s)
        rows = [
            [
                label,
                f"{median(monitor.latencies_s) * 1e3:.3f}",
                f"{median(monitor.latencies_s) / baseline_s - 1:+.0%}",
                f"{quantiles(monitor.latencies_s, n=20)[-1] * 1e3:.2f}",
                f"{(read_cpu_time_s(monitor.process.pid) - cpu_s) / DURATION_S:.1%}",
            ]
            for label, monitor, cpu_s in zip(options_by_label, monitors, start_cpu_s, strict=True)
        ]
    print_table(["outputs", "median latency (ms)", "change", "95th percentile (ms)", "share of a core"], rows)


if __name__ == "__main__":
    main()
