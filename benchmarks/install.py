"""The README's first command in a fresh clone; then the speed without a compiler, beside release 0.2.0's.

python -m benchmarks.install DATA
"""

import os
import re
import subprocess
import sys
import tempfile
from pathlib import Path

from benchmarks.support import NAVWATCH, get_data_directory, lengthen_log, measure_process, print_table

CHECKOUT = Path(__file__).parents[1]
BASELINE_REVISION = "70ba41c"
LOGS = ("trips/car-four-systems.nmea", "trips/boat-gps.nmea", "trips/sail-rmc-only.nmea", "ubx/walk.ubx")
SIZE_BYTES = 4e6


def clone_revision(revision: str, directory: Path) -> Path:
    subprocess.run(["git", "clone", "-q", "--no-checkout", CHECKOUT, directory], check=True)
    subprocess.run(["git", "-C", directory, "checkout", "-q", "--detach", revision], check=True)
    return directory


def measure_first_command(directory: Path) -> list[str]:
    command = re.findall(r"```sh\n(.*)\n", (directory / "README.md").read_text())[0]
    os.environ["PIP_NO_CACHE_DIR"] = "1"
    wall_s = measure_process(["sh", "-c", command], cwd=directory).wall_s
    version = subprocess.check_output([directory / ".venv/bin/navwatch", "--version"], text=True)
    return [version.strip(), f"{wall_s:.0f}"]


def measure_plain_speed(log: Path, sources: list[Path]) -> list[str]:
    """`python -m navwatch` in a checkout runs its source, with this environment's libraries."""
    command = ["-m", "navwatch", "watch", "--json", str(log)]
    rounds = [
        [
            *(measure_process([sys.executable, *command], cwd=source).wall_s for source in sources),
            measure_process([*NAVWATCH, *command[2:]]).wall_s,
        ]
        for _ in range(2)
    ]
    return [log.stem, *(f"{min(times_s):.2f}" for times_s in zip(*rounds, strict=True))]


def main() -> None:
    data = get_data_directory()
    with tempfile.TemporaryDirectory() as name:
        head = clone_revision("HEAD", Path(name, "head"))
        print_table(["first command", "seconds"], [measure_first_command(head)])
        sources = [clone_revision(BASELINE_REVISION, Path(name, "baseline")), head]
        logs = [lengthen_log(data / log, Path(name, Path(log).name), SIZE_BYTES) for log in LOGS]
        heading = ["log", f"plain {BASELINE_REVISION} (s)", "plain (s)", "installed (s)"]
        print_table(heading, [measure_plain_speed(log, sources) for log in logs])


if __name__ == "__main__":
    main()
