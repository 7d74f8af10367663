"""Shared by the benchmarks: the directory of the real logs, and process measurement."""

import os
import shutil
import subprocess
import sys
import time
from pathlib import Path
from typing import NamedTuple

NAVWATCH = [sys.executable, "-P", "-m", "navwatch"]  # With -P the installed navwatch runs, not the checkout.


def get_data_directory() -> Path:
    directory = Path(sys.argv[1] if len(sys.argv) > 1 else "../shared/data")
    if not (directory / "trips").is_dir():
        sys.exit(f"The real logs are not in {directory}. Give their directory as the first argument.")
    return directory.resolve()


class ProcessCost(NamedTuple):
    wall_s: float
    peak_mib: float


def measure_process(command: list[str], stdin: Path | None = None, cwd: Path | None = None) -> ProcessCost:
    """Measure one run of `command`, discarding its output."""
    with open(stdin or os.devnull, "rb") as source:
        start_s = time.perf_counter()
        process = subprocess.Popen(
            command, stdin=source, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, cwd=cwd
        )
        assert process.stderr
        with process.stderr as stderr:
            errors = stderr.read()
        _, status, usage = os.wait4(process.pid, 0)
        wall_s = time.perf_counter() - start_s
    process.returncode = os.waitstatus_to_exitcode(status)
    if process.returncode:
        sys.exit(f"{' '.join(command)} failed: {errors.decode()}")
    return ProcessCost(wall_s, usage.ru_maxrss / 1024)


def repeat_log(log: Path, output_path: Path, min_size_bytes: float) -> Path:
    """Concatenate copies of `log`. The monitor sees a backward clock step at each boundary."""
    with output_path.open("wb") as file:
        while file.tell() < min_size_bytes:
            with log.open("rb") as source:  # streamed: a child inherits its parent's peak RSS
                shutil.copyfileobj(source, file)
            file.write(b"\r\n")
    return output_path


def lengthen_log(log: Path, output_path: Path, min_size_bytes: float) -> Path:
    """Copies of an NMEA or UBX `log` on one continuous time scale."""
    # In another process, because a child inherits its parent's peak RSS.
    script = Path(__file__).with_name("long_logs.py")
    measure_process([sys.executable, "-P", str(script), str(log), str(output_path), str(min_size_bytes)])
    return output_path


def print_table(heading: list[str], rows: list[list[str]]) -> None:
    for row in (heading, ["---"] * len(heading), *rows):
        print("| " + " | ".join(row) + " |")
    print()
