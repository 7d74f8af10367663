"""Lengthens an NMEA or UBX log, so that its fixes stay trusted.

python -m benchmarks.long_logs LOG OUTPUT MIN_SIZE_BYTES
"""

import sys
from functools import partial
from pathlib import Path

from navwatch.models.earth import compute_distance_m
from navwatch.monitor.links.recording import LogFile
from navwatch.monitor.replay.playback import Playback, generate_log_bursts
from navwatch.monitor.run.pipeline import read_epochs

RETURN_SPEED_MPS = 1.0
"""Between two copies there is a gap, in which the vehicle could return to its start at this speed."""


def write_long_log(log: Path, output_path: Path, min_size_bytes: float) -> None:
    """Write copies of `log`, each with its times moved to follow the one before."""
    epochs = list(read_epochs(log))
    fixes = [epoch for epoch in epochs if epoch.fix == "gnss"]
    first, last = fixes[0], fixes[-1]
    distance_m = compute_distance_m(first.lat_deg, first.lon_deg, last.lat_deg, last.lon_deg)
    interval_s = round(epochs[-1].t_s + max(last.period_s, 1.0) + distance_m // RETURN_SPEED_MPS)
    start_unix_s = last.unix_s - last.t_s
    separator = b"\r\n" if log.suffix == ".nmea" else b""  # Such a log can end in the middle of a line.
    with output_path.open("wb") as file:
        while file.tell() < min_size_bytes:
            playback = Playback(start_unix_s=start_unix_s)
            file.writelines(burst.data for burst in generate_log_bursts(partial(LogFile, log), playback))
            file.write(separator)
            start_unix_s += interval_s


if __name__ == "__main__":
    write_long_log(Path(sys.argv[1]), Path(sys.argv[2]), float(sys.argv[3]))
