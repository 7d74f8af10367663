"""The audit's speed-up on two cores, and its memory against the number of logs. Run on an idle machine.

Usage: python -m benchmarks.audit [DATA_DIRECTORY]
"""

import os
import subprocess
import tempfile
import time
from contextlib import suppress
from pathlib import Path

from benchmarks.support import NAVWATCH, get_data_directory, print_table

SHORT_LOG = "garmin25lp.nmea"
LOG_COUNTS = (300, 3000)
SAMPLE_INTERVAL_S = 0.2


def list_process_tree(pid: int) -> list[int]:
    """Linux only."""
    with suppress(OSError):
        children = [
            int(child)
            for path in Path(f"/proc/{pid}/task").glob("*/children")
            for child in path.read_text().split()
        ]
        return [pid, *(descendant for child in children for descendant in list_process_tree(child))]
    return []


def read_resident_mib(pid: int) -> float:
    with suppress(OSError):
        return int(Path(f"/proc/{pid}/statm").read_text().split()[1]) * os.sysconf("SC_PAGESIZE") / 2**20
    return 0.0


def measure_audit(directory: Path, job_count: int) -> tuple[float, float, bytes]:
    """Return the wall time, the peak resident memory of all processes together in MiB, and the rows."""
    command = [*NAVWATCH, "audit", str(directory), "--json", "--jobs", str(job_count)]
    with tempfile.TemporaryFile() as rows:
        start_s, peak_mib = time.perf_counter(), 0.0
        with subprocess.Popen(command, stdout=rows, stderr=subprocess.DEVNULL) as audit:
            while audit.returncode is None:
                peak_mib = max(peak_mib, sum(map(read_resident_mib, list_process_tree(audit.pid))))
                with suppress(subprocess.TimeoutExpired):
                    audit.wait(SAMPLE_INTERVAL_S)
        wall_s = time.perf_counter() - start_s
        rows.seek(0)
        return wall_s, peak_mib, rows.read()


def main(data_directory: Path) -> None:
    runs = {f"All logs, --jobs {count}": measure_audit(data_directory, count) for count in (1, 2)}
    (one_job_s, _, one_job_rows), (two_jobs_s, _, two_jobs_rows) = runs.values()
    assert one_job_rows == two_jobs_rows, "the rows depend on --jobs"
    for log_count in LOG_COUNTS:
        with tempfile.TemporaryDirectory() as directory:
            for index in range(log_count):
                Path(directory, f"{index}.nmea").symlink_to(data_directory / "receivers" / SHORT_LOG)
            runs[f"Copies of a short log, --jobs 2, {log_count}"] = measure_audit(Path(directory), 2)
    print_table(
        ["Audit", "Rows", "Time", "Peak memory"],
        [
            [label, str(rows.count(b"\n")), f"{wall_s:.1f} s", f"{peak_mib:.0f} MiB"]
            for label, (wall_s, peak_mib, rows) in runs.items()
        ],
    )
    print(f"Two jobs are {one_job_s / two_jobs_s:.2f} times as fast as one.")


if __name__ == "__main__":
    main(get_data_directory())
