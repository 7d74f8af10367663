"""The timing accuracy of `replay`, and the speed at which it writes a file.

python -m benchmarks.replay DATA [OTHER_PYTHON]

OTHER_PYTHON is the interpreter of another install of navwatch. The two then run each command in turn.
"""

import filecmp
import os
import socket
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

from benchmarks.protocols import write_extended_log
from benchmarks.support import NAVWATCH, get_data_directory, lengthen_log, measure_process, print_table

SPEED = 10
PACED_DURATION_S = 6
RUN_COUNT = 2
LOG_BYTES = 8_000_000
CASES = {
    "sail.nmea": [
        "",
        "--outage=100+100000",
        "--fault=100+100000:drag=1",
        "--fault=100+100000:jam",
        "--now",
        "--as=gps-input",
    ],
    "fixes.ubx": ["", "--outage=10+100000", "--fault=10+100000:jump=2000", "--now"],
    "raw.ubx": ["", "--fault=10+100000:jump=2000"],
    "copter.tlog": ["", "--outage=10+100000", "--fault=10+100000:jump=2000"],
}


def measure_lateness_ms(log: Path, target: str) -> np.ndarray:
    """Return each RMC's arrival delay after its due time, relative to the smallest delay."""
    injections = ["--outage=10+10", "--fault=25+10:drag=3", "--fault=40+20:jam"]
    with socket.socket(type=socket.SOCK_DGRAM) as datagrams:
        datagrams.bind(("127.0.0.1", 0))
        address = {"pty": "pty", "tcp": "tcp://:0", "udp": f"udp://:{datagrams.getsockname()[1]}"}[target]
        command = [*NAVWATCH, "replay", log, "--to", address, "--speed", str(SPEED), *injections]
        with subprocess.Popen(
            command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True
        ) as replay:
            if target == "pty":
                reader = os.open(replay.stdout.readline().strip(), os.O_RDONLY | os.O_NOCTTY)
            elif target == "tcp":
                port = int(replay.stdout.readline().rpartition(":")[2])
                reader = socket.create_connection(("127.0.0.1", port)).detach()
            else:
                reader = os.dup(datagrams.fileno())
            late_s, last_s, stepped_s = [], 0.0, 0.0
            while len(late_s) < PACED_DURATION_S * SPEED:
                data, now_s = os.read(reader, 1 << 16), time.monotonic()
                for rmc in data.split(b"RMC,")[1:]:
                    tod_s = int(rmc[:2]) * 3600 + int(rmc[2:4]) * 60 + float(rmc[4:9])
                    if tod_s < last_s:  # a clock step takes one period, and these logs are at 1 Hz
                        stepped_s += last_s + 1 - tod_s
                    last_s = tod_s
                    late_s.append(now_s - (tod_s + stepped_s) / SPEED)
            replay.terminate()
            os.close(reader)
    return (np.array(late_s) - min(late_s)) * 1000


def compare_speed(log: Path, option: str, commands: list[list[str]]) -> list[str]:
    """Return the best time of each of `commands`. For two, add their ratio and whether the outputs match."""
    outputs = [log.with_name(f"output-{index}") for index in range(len(commands))]
    arguments = ["replay", str(log), *option.split(), "--force", "--to"]
    runs_s = [
        [
            measure_process([*command, *arguments, str(output)]).wall_s
            for command, output in zip(commands, outputs, strict=True)
        ]
        for _ in range(RUN_COUNT)
    ]
    best_s = np.min(runs_s, axis=0)
    cells = [
        f"{log.name}, {log.stat().st_size / 1e6:.0f} MB",
        option,
        *(f"{time_s:.2f} s" for time_s in best_s),
    ]
    if len(commands) > 1:
        cells += [f"{best_s[1] / best_s[0]:.1f}×", "yes" if filecmp.cmp(*outputs, shallow=False) else "no"]
    return cells


def main() -> None:
    data = get_data_directory()
    trips, commands = data / "trips", [NAVWATCH, *([python, *NAVWATCH[1:]] for python in sys.argv[2:3])]
    with tempfile.TemporaryDirectory() as name:
        directory = Path(name)
        (directory / "sail.nmea").symlink_to(trips / "sail-4h.nmea")
        lengthen_log(data / "ubx" / "ublox-neo-m8n.ubx", directory / "fixes.ubx", LOG_BYTES)
        lengthen_log(data / "ubx" / "walk.ubx", directory / "raw.ubx", 3 * LOG_BYTES)
        write_extended_log(data / "flights" / "copter.tlog", directory / "copter.tlog", LOG_BYTES)
        print_table(
            ["Log", "Option", "Time", *(["Other install", "Speed-up", "Same bytes"] if commands[1:] else [])],
            [compare_speed(directory / log, option, commands) for log in CASES for option in CASES[log]],
        )
    rows = []
    for target in "pty", "tcp", "udp":
        for log in "sail-4h", "car-four-systems":
            late_ms = measure_lateness_ms(trips / f"{log}.nmea", target)
            first, *_, last = map(np.median, np.array_split(late_ms, 5))
            figures_ms = [*np.percentile(late_ms, [50, 95, 100]), last - first]
            rows.append([target, log, *(f"{figure:z.1f} ms" for figure in figures_ms)])
    print_table(["Target", "Log", "Late: median", "95th percentile", "Worst", "Last fifth less first"], rows)


if __name__ == "__main__":
    main()
