"""Builders of small NMEA feeds, independent of the product's code, and helpers that run them."""

import json
import os
import queue
import signal
import subprocess
import sys
import threading
import time
from contextlib import contextmanager

from navwatch.config.settings import Settings
from navwatch.monitor.links.arrival import Arrival
from navwatch.monitor.run.factory import build_monitor
from navwatch.monitor.run.feed import Feed
from navwatch.monitor.run.pipeline import Pipeline
from tests.support import encode_sentence

NOON_S = 43_200
SKY = [
    (1, 80, 10, 45),
    (7, 30, 60, 41),
    (12, 25, 170, 38),
    (19, 35, 250, 40),
    (23, 15, 320, 33),
    (30, 8, 120, ""),
]
USED = [1, 7, 12, 19, 23]


def format_time(tod_s):
    if tod_s is None or isinstance(tod_s, str):
        return tod_s or ""
    tod_s %= 86_400
    return f"{int(tod_s // 3600):02}{int(tod_s % 3600 // 60):02}{tod_s % 60:05.2f}"


def format_position(lat_deg, lon_deg):
    if lat_deg is None:
        return ",,,"
    lat, lon = abs(lat_deg), abs(lon_deg)
    lat_fields = f"{int(lat):02}{lat % 1 * 60:08.5f},{'NS'[lat_deg < 0]}"
    return f"{lat_fields},{int(lon):03}{lon % 1 * 60:08.5f},{'EW'[lon_deg < 0]}"


def build_gga(tod_s, quality=1, lat_deg=48.5, lon_deg=-3.25, talker="GP", used_count=5):
    position = format_position(lat_deg if quality else None, lon_deg)
    return encode_sentence(
        f"{talker}GGA,{format_time(tod_s)},{position},{quality},{used_count:02},1.2,30.0,M,50.0,M,,"
    )


def build_rmc(
    tod_s,
    status="A",
    mode="A",
    lat_deg=48.5,
    lon_deg=-3.25,
    date="150626",
    talker="GP",
    knots=0.1,
    variation=",",
):
    position = format_position(lat_deg if mode != "N" else None, lon_deg)
    return encode_sentence(
        f"{talker}RMC,{format_time(tod_s)},{status},{position},{knots},0.0,{date},{variation},{mode}"
    )


def build_gsa(used=USED, talker="GP", system=None):
    slots = ",".join([f"{number:02}" for number in used] + [""] * (12 - len(used)))
    return encode_sentence(
        f"{talker}GSA,A,{3 if used else 1},{slots},2.1,1.2,1.7" + (f",{system}" if system else "")
    )


def build_gsv_parts(sky=SKY, talker="GP", signal=None):
    groups = [sky[index : index + 4] for index in range(0, len(sky), 4)] or [[]]
    return [
        encode_sentence(
            ",".join([f"{talker}GSV,{len(groups)},{part},{len(sky):02}", *(str(v) for s in group for v in s)])
            + (f",{signal}" if signal else "")
        )
        for part, group in enumerate(groups, 1)
    ]


def build_gsv(sky=SKY, talker="GP", signal=None):
    return b"".join(build_gsv_parts(sky, talker, signal))


def build_nmea_cycle(tod_s, fix=True, **position_options):
    if fix:
        return (
            build_rmc(tod_s, **position_options)
            + build_gga(tod_s, **position_options)
            + build_gsa()
            + build_gsv()
        )
    return (
        build_rmc(tod_s, "V", "N", **position_options)
        + build_gga(tod_s, 0, **position_options)
        + build_gsa([])
        + build_gsv()
    )


def build_nmea_cycles(count, lost=(), start_s=NOON_S):
    return [build_nmea_cycle(start_s + n, n not in lost) for n in range(count)]


def decode_log(*chunks):
    """Return the epochs of a log, and the `Feed` that decoded it."""
    feed = Feed()
    epochs = [
        epoch for chunk in chunks for epoch in feed.process_arrival(Arrival("read", 0.0, "main", chunk))
    ]
    return epochs + feed.finish(), feed


def decode_epochs(*chunks):
    return decode_log(*chunks)[0]


def compute_records(*chunks, **settings):
    epochs, feed = decode_log(*chunks)
    pipeline = Pipeline(feed, build_monitor(Settings(**settings), limit_m=settings.get("limit_m")))
    return pipeline.process_epochs(epochs).records + pipeline.build_summary_batch().records


def list_events(records):
    return [(record.event, record.t_s) for record in records if hasattr(record, "event")]


@contextmanager
def open_pty(link):
    """Open a pseudo-terminal with a symlink at `link`, as /dev/serial/by-id provides for a USB receiver."""
    import tty  # not on Windows

    master, slave = os.openpty()
    tty.setraw(slave)
    link.symlink_to(os.ttyname(slave))
    try:
        with open(master, "wb") as port:
            yield port
    finally:
        link.unlink()
        os.close(slave)


class WatchProcess:
    """Runs `navwatch watch --json` as a subprocess."""

    def __init__(self, *args, stdin=subprocess.DEVNULL):
        command = [sys.executable, "-m", "navwatch", "watch", "--json", *map(str, args)]
        self.process = subprocess.Popen(command, stdin=stdin, stdout=subprocess.PIPE, stderr=subprocess.PIPE)
        self.records = []
        self._lines = queue.SimpleQueue()
        self._reader = threading.Thread(target=self._read_stdout, daemon=True)
        self._reader.start()

    def _read_stdout(self):
        for line in self.process.stdout:
            self._lines.put(line)
        self._lines.put(None)

    def wait_for_record(self, **fields):
        """Return the next record that matches `fields`. Times out after 30 s."""
        deadline_s = time.monotonic() + 30
        while True:
            line = self._lines.get(timeout=max(0, deadline_s - time.monotonic()))
            assert line, self.process.stderr.read().decode()
            self.records.append(record := json.loads(line))
            if fields.items() <= record.items():
                return record

    def stop_process(self, signal_number=signal.SIGTERM):
        """Send `signal_number`, wait for exit status 0, and return the standard error text."""
        self.process.send_signal(signal_number)
        while line := self._lines.get(timeout=30):
            self.records.append(json.loads(line))
        errors = self.process.stderr.read().decode()
        assert self.process.wait(30) == 0 and "Traceback" not in errors, errors
        return errors

    def count_open_descriptors(self):
        return len(os.listdir(f"/proc/{self.process.pid}/fd"))

    def __enter__(self):
        return self

    def __exit__(self, *error):
        self.process.kill()
        self._reader.join()
        self.process.__exit__(*error)
