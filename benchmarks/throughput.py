"""`watch --json` compared with gpsdecode and pynmea2, as whole processes; then start-up and memory.

python -m benchmarks.throughput DATA
"""

import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import median

from benchmarks.support import NAVWATCH, get_data_directory, lengthen_log, measure_process, print_table

LOGS = (
    "trips/car-four-systems.nmea",
    "trips/weak-signal-1.nmea",
    "trips/weak-signal-2.nmea",
    "trips/sail-4h.nmea",
    "trips/car-garmin.nmea",
    "trips/boat-gps.nmea",
    "trips/sail-rmc-only.nmea",
    "ubx/static-false-flag.ubx.gz",
    "ubx/static-f9t.ubx.gz",
    "ubx/walk.ubx",
    "ubx/ublox-zed-f9p-rtk.ubx",
    "ubx/ublox-neo-m8n.ubx",
)
SIZE_BYTES = 25e6
ROUND_COUNT = 5
MEMORY_LOGS = ("trips/car-four-systems.nmea", "trips/boat-gps.nmea")
MEMORY_DURATIONS_S = (2 * 3600, 20 * 3600)
WATCH = [*NAVWATCH, "watch", "--json"]


def read_summary(log: Path) -> dict[str, float]:
    output = subprocess.run([*WATCH, "--events", str(log)], capture_output=True, check=True).stdout
    return json.loads(output.splitlines()[-1])


def measure_throughput(log: Path) -> list[str]:
    rounds = [
        (measure_process([*WATCH, str(log)]).wall_s, measure_process(["gpsdecode"], stdin=log).wall_s)
        for _ in range(ROUND_COUNT)
    ]  # interleaved, so that noise affects both equally
    navwatch_s, gpsd_s = map(median, zip(*rounds, strict=True))
    pynmea2_ratio = ""
    if log.suffix == ".nmea":
        pynmea2_s = measure_process([sys.executable, "-m", "benchmarks.pynmea2_peer", str(log)]).wall_s
        pynmea2_ratio = f"{pynmea2_s / navwatch_s:.1f}×"
    summary = read_summary(log)
    flagged_fraction = (summary["fixes_suspect"] + summary["fixes_rejected"]) / summary["epochs"]
    return [
        log.stem,
        f"{log.stat().st_size / 1e6:.0f}",
        f"{flagged_fraction:.0%}",
        f"{navwatch_s:.2f}",
        f"{gpsd_s / navwatch_s:.2f}×",
        pynmea2_ratio,
    ]


def measure_first_line_s(command: list[str]) -> float:
    start_s = time.perf_counter()
    with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
        assert process.stdout and process.stdout.readline()
        elapsed_s = time.perf_counter() - start_s
        process.kill()
    return elapsed_s


def measure_start_up(log: Path, options: list[str]) -> list[str]:
    pairs = [
        (
            measure_first_line_s([*WATCH, str(log), *options]),
            measure_process([sys.executable, "-c", "import numpy"]).wall_s,
        )
        for _ in range(15)
    ]
    navwatch_s, numpy_s = map(median, zip(*pairs, strict=True))
    return [" ".join(options) or "default", f"{navwatch_s:.3f}", f"{numpy_s:.3f}"]


def measure_memory(log: Path, output_path: Path) -> list[str]:
    bytes_per_s = log.stat().st_size / read_summary(log)["duration_s"]
    peaks_mib = [
        measure_process([*WATCH, str(lengthen_log(log, output_path, bytes_per_s * duration_s))]).peak_mib
        for duration_s in MEMORY_DURATIONS_S
    ]
    return [log.stem, *(f"{peak_mib:.1f}" for peak_mib in peaks_mib)]


def main() -> None:
    data = get_data_directory()
    with tempfile.TemporaryDirectory() as directory:
        rows = [
            measure_throughput(
                lengthen_log(data / log, Path(directory, Path(log).name.removesuffix(".gz")), SIZE_BYTES)
            )
            for log in LOGS
        ]
        print_table(["log", "MB", "flagged", "navwatch (s)", "against gpsdecode", "against pynmea2"], rows)
        rows = [measure_start_up(data / LOGS[0], options) for options in ([], ["--unit", "navigation"])]
        print_table(["options", "first record (s)", "import numpy (s)"], rows)
        rows = [measure_memory(data / log, Path(directory, "long.nmea")) for log in MEMORY_LOGS]
        print_table(["peak memory", "MiB at 2 hours", "MiB at 20 hours"], rows)


if __name__ == "__main__":
    main()
