"""Every command and the Python API as a whole process, on a small and a large input.

python -m benchmarks.commands DATA [TEXT]

With TEXT, only the rows whose command contains it are measured. It needs bash, gpsdecode and the
`autopilot` and `board` extras.
"""

import os
import shlex
import sys
import tempfile
from datetime import UTC, datetime
from pathlib import Path
from typing import NamedTuple

from benchmarks.protocols import LOG_BYTES, write_extended_log
from benchmarks.signalk_sink import run_signalk_sink
from benchmarks.support import NAVWATCH, get_data_directory, lengthen_log, measure_process, print_table

SMALL_EPOCH_COUNT, LARGE_EPOCH_COUNT = 360, 97_200
LARGE_LOG_COPY_COUNT = 6


class Row(NamedTuple):
    command: str
    """Shell text after `navwatch`. {} is replaced by each input."""
    inputs: dict[str, str]
    """By description. A command whose cost does not depend on its input has only one."""
    shell_template: str = "{}"
    """The shell text around the whole command. It is left out of the table."""


LOGS = {"6 min": "small.nmea", "27 h": "large.nmea"}
# The time in these large logs steps back at each repetition.
REWINDING = "{} --restart-on-rewind"
# Exit status 1 means that a log has an incident, or that a device fails a test.
MAY_FIND_FAULTS = "{}; test $? -le 1"
LOG_ROWS = [
    Row("watch {} --json", LOGS),
    Row("watch {}", LOGS),
    Row("watch {} --json --diagnostics", LOGS),
    Row("watch {} --csv -", LOGS),
    Row("watch {} --nmea-out -", LOGS),
    Row("watch {} --mavlink-out -", LOGS),
    Row("watch {} --events --signalk-out $SERVER", LOGS),
    Row("watch {} --json --state state --record copy", LOGS, "rm -f state copy; {}"),
    # A pipe is live input, so the page closes when the feed ends.
    Row("watch - --events --serve 0 < <(cat {})", LOGS),
    Row("watch {0} --json --second {0}.second", LOGS),
    Row("watch {} --json --fault 200+end:jump=5000", LOGS),
    Row("watch {} --json --outage 100+end", LOGS),
    Row("watch {} --json --unit navigation", LOGS),
    Row("watch {} --json --unit navigation --outage 100+end", LOGS),
    Row("watch {}.gz --json", LOGS),
    Row("watch {}.gpsd --json", LOGS),
    Row("watch {}.gpx --json", LOGS),
    Row("replay {} --to copy --force", LOGS),
    Row("report {} -o report.html", LOGS),
]
API_SCRIPTS = {
    "navwatch.watch": "for _ in navwatch.watch(log): pass",
    "Monitor.process_bytes, a line a call": (
        "with navwatch.Monitor() as monitor:\n  for line in open(log, 'rb'): monitor.process_bytes(line)"
    ),
    "Monitor.process_fix": (
        "with navwatch.Monitor() as monitor:\n  for t_s in range(epoch_count): monitor.process_fix("
        "unix_s=1.75e9 + t_s, lat_deg=48 + t_s * 2e-5, lon_deg=-3, speed_mps=2.22, course_deg=0)"
    ),
}
OTHER_ROWS = [
    Row("watch {} --json", {"UBX, 2 min": "small.ubx", "25 MB": "large.ubx"}),
    Row("watch {} --json", {"`.tlog`, 16 min": "small.tlog", "25 MB": "large.tlog"}, REWINDING),
    Row("watch {} --json", {"`.bin`, 4 min": "small.bin", "25 MB": "large.bin"}, REWINDING),
    Row("watch {} --json", {"`.ulg`, 80 s": "small.ulg", "25 MB": "large.ulg"}, REWINDING),
    Row("watch {} --json", {"IWG1, 6 min": "small.iwg1", "25 MB": "large.iwg1"}, REWINDING),
    Row("watch {} --json", {
        "GnssLogger, 61 kB of gzip": "data/nominal/gnsslogger-short.txt.gz",
        "540 kB": "data/nominal/gnsslogger-long.txt.gz",
    }),
    Row("audit {}", {"1 log": "small.nmea", "15 logs, 33 MB": "data/trips"}, MAY_FIND_FAULTS),
    Row("simulate {}", {"flight": "flight", "boat, 24 h": "boat --duration 86400"}),
    Row("test {} --speed 5000", {"6 min into `cat`": "small.toml", "4.5 h": "large.toml"}),
    Row("test {} --suite standard --speed 5000", {"`cat`": "device.toml"}, MAY_FIND_FAULTS),
    Row("evaluate {}", {"29 min": "data/trips/car-four-systems.nmea", "4.5 h": "sail.nmea"}),
    Row("train gdop {} -o gdop-model", {"10 receivers": "--receivers 10", "160, and 4.5 h": "sail.nmea"}),
    Row("train coast {} -o coast-model", {"4.5 h": "sail.nmea"}),
    Row("train drift {} -o drift-model", {"tactical": "--unit tactical"}),
    Row("train screen {} -o screen-model", {
        "standard mission": "--unit navigation",
        "4.9 h": "--unit navigation --mission data/platforms/jet.iwg1",
    }),
    Row("screen {} --csv", {"20 units": "small.csv", "100,000": "large.csv"}),
    Row("export {}", {
        "coast": "coast -o coast", "drift, pruned": "drift --unit navigation --max-bytes 2150 -o drift",
    }),
    Row("inspect {}", {"coast": "coast.model", "gdop": "gdop.model"}),
    Row("verify {}", {
        "coast, 10 inputs": "coast.model --samples 10", "gdop, 1,000": "gdop.model --samples 1000",
    }),
    Row("verify coast.model --log {}", {"6 min": "small.nmea", "4.5 h": "sail.nmea"}),
    Row("study gdop {}", {"2 sites": "--sites 2", "24": ""}),
    Row("study drift {}", {"the default": ""}),
]  # fmt: skip
DEVICE = '[device]\ncommand = ["cat"]\n'


def run_shell(text: str, directory: Path) -> tuple[float, float]:
    cost = measure_process(["bash", "-c", text], cwd=directory)
    return cost.wall_s, cost.peak_mib


def write_gpx(path: Path, point_count: int) -> None:
    with path.open("w") as file:
        file.write('<gpx version="1.1" xmlns="http://www.topografix.com/GPX/1/1"><trk><trkseg>\n')
        for t_s in range(point_count):
            time = datetime.fromtimestamp(1.75e9 + t_s, UTC).isoformat()
            file.write(f'<trkpt lat="{48 + t_s * 2e-5:.6f}" lon="-3"><time>{time}</time></trkpt>\n')
        file.write("</trkseg></trk></gpx>\n")


def create_inputs(data: Path, directory: Path) -> None:
    sail, navwatch = data / "trips" / "sail-4h.nmea", shlex.join(NAVWATCH)
    (directory / "data").symlink_to(data)
    (directory / "sail.nmea").symlink_to(sail)
    (directory / "small.nmea").symlink_to(data / "trips" / "weak-signal-start.nmea")
    lengthen_log(sail, directory / "large.nmea", (LARGE_LOG_COPY_COUNT - 0.5) * sail.stat().st_size)
    (directory / "small.ubx").symlink_to(data / "ubx" / "walk.ubx")
    lengthen_log(data / "ubx" / "walk.ubx", directory / "large.ubx", LOG_BYTES)
    for log in map(data.joinpath, ("flights/copter.tlog", "flights/copter.bin", "flights/px4.ulg")):
        (directory / f"small{log.suffix}").symlink_to(log)
        write_extended_log(log, directory / f"large{log.suffix}", LOG_BYTES)
    write_extended_log(data / "platforms" / "jet.iwg1", directory / "large.iwg1", LOG_BYTES)
    run_shell(f"head -n {SMALL_EPOCH_COUNT} data/platforms/jet.iwg1 >small.iwg1", directory)
    for size, point_count, plan_log, unit_count in (
        ("small", SMALL_EPOCH_COUNT, "small.nmea", 20),
        ("large", LARGE_EPOCH_COUNT, "sail.nmea", 100_000),
    ):
        log = f"{size}.nmea"
        run_shell(
            f"cp {log} {log}.second && gzip -1 <{log} >{log}.gz && gpsdecode <{log} >{log}.gpsd", directory
        )
        run_shell(f"{navwatch} screen --example {size}.csv --count {unit_count}", directory)
        write_gpx(directory / f"{log}.gpx", point_count)
        (directory / f"{size}.toml").write_text(f'log = "{plan_log}"\n{DEVICE}[expect]\nmax_error_m = 100\n')
    (directory / "device.toml").write_text(DEVICE)
    for kind in "coast", "gdop":
        run_shell(f"{navwatch} export {kind} -o {kind}.model", directory)


def measure_row(label: str, commands: dict[str, str], directory: Path, describes_inputs: bool) -> list[str]:
    """Return the label, the time for each of one or two inputs, and the highest peak memory."""
    times, peak_mib = [], 0.0
    for description, command in commands.items():
        wall_s, run_peak_mib = run_shell(command, directory)
        times.append(f"{description}: {wall_s:.1f} s" if describes_inputs else f"{wall_s:.1f} s")
        peak_mib = max(peak_mib, run_peak_mib)
    cells = [f"`{label}`", *[*times, ""][:2], f"{peak_mib:.0f}"]
    print(*cells, sep=" | ", file=sys.stderr, flush=True)
    return cells


def expand_row(row: Row) -> tuple[str, dict[str, str]]:
    """Return the label, and the shell command for each input."""
    return row.command.format("…"), {
        description: row.shell_template.format(f"{shlex.join(NAVWATCH)} {row.command.format(argument)}")
        for description, argument in row.inputs.items()
    }


def expand_api_script(label: str) -> tuple[str, dict[str, str]]:
    prologue = "import navwatch; log, epoch_count = {!r}, {}\n"
    return label, {
        description: shlex.join(
            [sys.executable, "-P", "-c", prologue.format(log, count) + API_SCRIPTS[label]]
        )
        for (description, log), count in zip(
            LOGS.items(), (SMALL_EPOCH_COUNT, LARGE_EPOCH_COUNT), strict=True
        )
    }


def main() -> None:
    data, selection = get_data_directory(), "".join(sys.argv[2:3])
    log_rows = [*map(expand_row, LOG_ROWS), *map(expand_api_script, API_SCRIPTS)]
    with tempfile.TemporaryDirectory() as name, run_signalk_sink() as port:
        os.environ |= {"XDG_CACHE_HOME": name, "SERVER": f"signalk://127.0.0.1:{port}"}
        create_inputs(data, Path(name))
        for headings, rows in (list(LOGS), log_rows), (["Small", "Large"], map(expand_row, OTHER_ROWS)):
            print_table(
                ["Command", *headings, "Peak MiB"],
                [
                    measure_row(label, commands, Path(name), describes_inputs=rows is not log_rows)
                    for label, commands in rows
                    if selection in label
                ],
            )


if __name__ == "__main__":
    main()
