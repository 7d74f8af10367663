"""Digests of the records for each real log, so that any numerical change shows in review.

A digest shows change, not correctness. After an intended change, renew them: `python -m tests.digests`.
"""

import hashlib
import re
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import msgspec

import navwatch
from tests.support import DATA_DIRECTORY

DIGESTS_PATH = Path(__file__).with_name("digests.tsv")
COLUMNS = ("log", "run", "epochs", "outages", "fixes_suspect", "fixes_rejected", "alarms", "sha256")
LOG_PATTERNS = (
    "attacks/*",
    "flights/*",
    "formats/gnsslogger-*",
    "formats/vdr-*",
    "interference/*.txt.gz",
    "interference/*.ubx.gz",
    "interference/*.ulg",
    "interference/phone-*",
    "nominal/*.bin.gz",
    "nominal/*.nmea.gz",
    "nominal/*.txt.gz",
    "nominal/*.ubx.gz",
    "nominal/*.ulg",
    "platforms/car-rtk.csv",
    "platforms/jet.iwg1",
    "platforms/ship-seapath.log",
    "receivers/*.nmea",
    "trips/*",
    "ubx/*.ubx*",
)
INJECTION = {
    "outages": ["200+60"],
    "faults": ["400+30:jam", "430+60:jump=3000", "600+60:circle", "700+9:clock=99"],
}
INJECTED_LOGS = (
    "flights/copter.tlog",
    "platforms/car-rtk.csv",
    "trips/boat-gps.nmea",
    "trips/car-four-systems.nmea",
    "trips/sail-compass-log.nmea",
    "trips/windsurf.nmea",
)
RUN_OPTIONS = {"plain": {}, "injected": INJECTION, "unit": {**INJECTION, "unit": "tactical"}}

# The last bits of a float depend on the processor's BLAS kernel, so values are rounded before hashing:
# coordinates to 1e-7 degrees (1 cm), and other values to three decimals.
FLOAT = re.compile(rb'(l(?:at|on)_deg)?":(-?\d+[.e][-\de]+)')


def round_float(match):
    key, number = match.groups()
    return (key or b"") + f'":{float(number):z.{7 if key else 3}f}'.encode()


def compute_row(log, run):
    """The row of `digests.tsv` for `log`, which is `sim` or a path in the data directory."""
    source = log if log == "sim" else DATA_DIRECTORY / log
    try:
        records = list(navwatch.watch(source, **RUN_OPTIONS[run]))
    except navwatch.InputError:
        return (log, run, *["-"] * 5, "input-error")
    # Messages are prose. The tests of each event check them, and a rewording is no numerical change.
    lines = re.sub(rb',"message":"(?:[^"\\]|\\.)*"', b"", msgspec.json.Encoder().encode_lines(records))
    digest = hashlib.sha256(FLOAT.sub(round_float, lines)).hexdigest()[:16]
    return (log, run, *(str(getattr(records[-1], name)) for name in COLUMNS[2:-1]), digest)


def read_rows():
    return [tuple(line.split("\t")) for line in DIGESTS_PATH.read_text().splitlines()[1:]]


def list_runs():
    paths = {path for pattern in LOG_PATTERNS for path in DATA_DIRECTORY.glob(pattern)}
    logs = sorted(path.relative_to(DATA_DIRECTORY).as_posix() for path in paths)
    return [
        *((log, "plain") for log in ("sim", *logs)),
        *((log, run) for log in INJECTED_LOGS for run in ("injected", "unit")),
    ]


def renew_digests():
    with ProcessPoolExecutor() as pool:
        rows = list(pool.map(compute_row, *zip(*list_runs(), strict=True)))
    DIGESTS_PATH.write_text("".join("\t".join(row) + "\n" for row in (COLUMNS, *rows)))


if __name__ == "__main__":
    renew_digests()
