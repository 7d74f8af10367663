"""Whole-process time of `watch --json` and of other parsers on 25 MB of each binary protocol.

python -m benchmarks.protocols DATA
"""

import gzip
import os
import struct
import sys
import tempfile
from pathlib import Path

from benchmarks.support import NAVWATCH, get_data_directory, measure_process, print_table

LOG_BYTES = 25_000_000
# pyubx2 would take minutes, so it parses 1/50 of the bytes and its time is scaled up.
PYUBX2_SIZE_DIVISOR = 50
RUN_COUNT = 2
PYUBX2_SCRIPT = "import sys, pyubx2\nfor _ in pyubx2.UBXReader(open(sys.argv[1], 'rb')): pass"
PYMAVLINK_SCRIPT = (
    "import sys\nfrom pymavlink import mavutil\n"
    "log = mavutil.mavlink_connection(sys.argv[1])\nwhile log.recv_msg(): pass"
)
PYULOG_SCRIPT = "import sys, pyulog\npyulog.ULog(sys.argv[1])"
LOGS = [
    ("ubx/static-false-flag.ubx.gz", "every message on"),
    ("ubx/static-f9t.ubx.gz", "raw data and the sky"),
    ("ubx/walk.ubx", "raw data and NMEA"),
    ("ubx/ublox-zed-f9p-rtk.ubx", "the fix and the sky"),
    ("ubx/ublox-neo-m8n.ubx", "little but the fix"),
    ("flights/copter.tlog", ""),
    ("flights/copter.bin", ""),
    ("flights/px4.ulg", ""),
]


def write_extended_log(path: Path, output_path: Path, size_bytes: int) -> Path:
    """Write the log, then repeat its messages up to `size_bytes`. The clock steps back at each repeat."""
    log = repeated_bytes = gzip.decompress(path.read_bytes()) if path.suffix == ".gz" else path.read_bytes()
    if path.suffix == ".tlog":  # Its last record is truncated.
        log = repeated_bytes = log[: log.rindex(log[:3])]
    elif path.suffix == ".ulg":
        offset, samples = 16, []
        while offset < len(log):
            length, message_type = struct.unpack_from("<Hc", log, offset)
            samples += [log[offset : offset + 3 + length]] * (message_type == b"D")
            offset += 3 + length
        repeated_bytes = b"".join(samples)
    with output_path.open("wb") as file:
        file.write(log)
        while file.tell() < size_bytes:
            file.write(repeated_bytes)
        if ".ubx" in path.suffixes:
            file.truncate(size_bytes)
    return output_path


def measure_other_parsers(path: Path, log: Path) -> dict[str, float]:
    if ".ubx" not in path.suffixes:
        name, script = ("pyulog", PYULOG_SCRIPT) if path.suffix == ".ulg" else ("pymavlink", PYMAVLINK_SCRIPT)
        return {name: measure_process([sys.executable, "-c", script, str(log)]).wall_s}
    short_log = write_extended_log(path, log.with_stem("part"), LOG_BYTES // PYUBX2_SIZE_DIVISOR)
    startup_s, short_log_s = (
        measure_process([sys.executable, "-c", PYUBX2_SCRIPT, str(input_path)]).wall_s
        for input_path in (os.devnull, short_log)
    )
    return {"pyubx2": startup_s + (short_log_s - startup_s) * PYUBX2_SIZE_DIVISOR}


def main() -> None:
    data, rows = get_data_directory(), []
    with tempfile.TemporaryDirectory() as directory:
        for name, content in LOGS:
            path = data / name
            log = Path(directory, "log" + path.suffixes[0])
            watch = [*NAVWATCH, "watch", "--json", "--restart-on-rewind", str(log)]
            write_extended_log(path, log, LOG_BYTES // 10)
            short_mib = measure_process(watch).peak_mib
            write_extended_log(path, log, LOG_BYTES)
            navwatch_s, peak_mib = min(measure_process(watch) for _ in range(RUN_COUNT))
            ratios = ", ".join(
                f"{parser_s / navwatch_s:.2f} × {parser}"
                for parser, parser_s in measure_other_parsers(path, log).items()
            )
            rows.append(
                [path.name, content, f"{navwatch_s:.2f}", ratios, f"{short_mib:.0f} → {peak_mib:.0f}"]
            )
    print_table(["log", "content", "time (s)", "relative speed", "MiB, short → 25 MB"], rows)


if __name__ == "__main__":
    main()
