"""Corrupts segments of the real logs and runs them through the monitor, for CASES seeds.

python -m benchmarks.fuzz DATA [CASES] [FIRST_SEED]
"""

import gzip
import logging
import random
import re
import subprocess
import sys
import time
import traceback
import warnings
from pathlib import Path

from benchmarks.support import get_data_directory
from navwatch.monitor.decode.autopilot.tlog import build_tlog_record, iter_tlog_frames
from tests.corruption import assert_invariants, corrupt_lines, corrupt_messages

MESSAGES_PER_CASE = 300


def load_binary_logs(data: Path) -> list[tuple[bytes, list[bytes]]]:
    """Return, for each log, the header that every case needs and the list of messages."""
    logs = []
    for path in sorted(data.glob("ubx/*.ubx*")):
        log = gzip.decompress(path.read_bytes()) if path.suffix == ".gz" else path.read_bytes()
        logs.append((b"", re.split(rb"(?=\xb5\x62)", log[:500_000])[1:]))
    records = list(iter_tlog_frames([(data / "flights/copter.tlog").read_bytes()]))
    logs += [
        (b"", [build_tlog_record(*record) for record in records]),
        (b"", [frame for _, frame in records]),
    ]
    records_bin = re.split(rb"(?=\xa3\x95)", (data / "flights/copter.bin").read_bytes())[1:]
    logs.append((b"".join(record for record in records_bin if record[2:3] == b"\x80"), records_bin))
    log, offset, messages = (data / "flights/px4.ulg").read_bytes(), 16, []
    while offset < len(log):
        messages.append(log[offset : offset + 3 + int.from_bytes(log[offset : offset + 2], "little")])
        offset += len(messages[-1])
    logs.append((log[:16] + b"".join(message for message in messages if message[2] in b"FA"), messages))
    return logs


def main() -> None:
    data = get_data_directory()
    case_count, first_seed = [*map(int, sys.argv[2:]), *(20_000, 0)[len(sys.argv[2:]) :]]
    paths = sorted([*data.glob("*/*.nmea"), *data.glob("platforms/*.log"), *data.glob("platforms/*.iwg1")])
    logs = [path.read_bytes()[:1_000_000] for path in paths]
    logs += [
        subprocess.run(["gpsdecode"], input=log[:20_000], capture_output=True).stdout for log in logs[::8]
    ]
    text_logs, binary = [(b"", log.splitlines(keepends=True)) for log in logs if log], load_binary_logs(data)
    logging.disable()
    warnings.simplefilter("error")
    failures, slowest_s, epoch_count = set(), 0.0, 0
    for seed in range(first_seed, first_seed + case_count):
        rng = random.Random(seed)
        choices, corrupt = rng.choice([(text_logs, corrupt_lines), (binary, corrupt_messages)])
        header, messages = rng.choice(choices)
        start = rng.randrange(max(1, len(messages) - MESSAGES_PER_CASE))
        stream = header + corrupt(messages[start : start + MESSAGES_PER_CASE], rng)
        start_s = time.process_time()
        try:
            epoch_count += assert_invariants(stream, rng, may_be_live=not header)
        except Exception as error:
            location = traceback.extract_tb(error.__traceback__)[-1][:2]
            if location not in failures:
                failures.add(location)
                print(f"seed {seed}:", *traceback.format_exception(error, limit=-3))
        slowest_s = max(slowest_s, time.process_time() - start_s)
    print(
        f"{case_count} cases, {epoch_count} epochs, {len(failures)} kinds of failure, "
        f"slowest case {slowest_s:.2f} s"
    )
    sys.exit(bool(failures))


if __name__ == "__main__":
    main()
