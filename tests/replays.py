"""One trajectory in each text protocol, and helpers that inject outages and faults into a feed's bytes."""

import json
from contextlib import chdir, nullcontext, redirect_stderr, redirect_stdout
from io import StringIO
from pathlib import Path
from types import SimpleNamespace

from navwatch.models.earth import KNOT_MPS, move_position
from navwatch.monitor.cli.main import main
from navwatch.monitor.injection import parse_fault, parse_outage
from navwatch.monitor.injection.fault import FAULT_KINDS
from navwatch.monitor.links.arrival import Arrival
from navwatch.monitor.replay.playback import Playback, generate_log_bursts
from tests.feeds import NOON_S, SKY, build_gga, build_gsa, build_gsv, build_rmc
from tests.support import encode_sentence

TEXT_FORMATS = ("nmea", "gpsd", "jsonl", "csv", "iwg1")
SPEED_MPS = 10 * KNOT_MPS


def build_text_log(text_format="nmea", duration_s=300):
    """Due north at 10 knots."""
    header = (
        b"utc,lat_deg,lon_deg,speed_mps,course_deg,heading_deg,altitude_m\n" if text_format == "csv" else b""
    )
    return header + b"".join(_encode_epoch(text_format, t_s) for t_s in range(duration_s))


def _encode_epoch(form, t_s):
    lat, lon = (round(value, 8) for value in move_position(48.5, -3.25, SPEED_MPS * t_s, 0))
    if form == "nmea":
        position = {"lat_deg": lat, "lon_deg": lon}
        return (
            build_rmc(NOON_S + t_s, knots=10, **position)
            + build_gga(NOON_S + t_s, **position)
            + build_gsa()
            + build_gsv()
            + encode_sentence("HEHDT,0.0,T")
        )
    utc = f"2026-06-15T12:{t_s // 60:02}:{t_s % 60:02}.000Z"
    if form == "gpsd":
        tpv = {"class": "TPV", "mode": 3, "time": utc, "lat": lat, "lon": lon, "speed": SPEED_MPS, "track": 0}
        tpv |= {"altMSL": 30, "altHAE": 80}
        sky = [{"PRN": prn, "el": el, "az": az, "ss": ss or 0, "used": bool(ss)} for prn, el, az, ss in SKY]
        return f"{json.dumps(tpv)}\n{json.dumps({'class': 'SKY', 'satellites': sky})}\n".encode()
    row = {
        "utc": utc,
        "lat_deg": lat,
        "lon_deg": lon,
        "speed_mps": SPEED_MPS,
        "course_deg": 0,
        "heading_deg": 0,
        "altitude_m": 30,
    }
    if form == "iwg1":
        compact = utc[:19].replace("-", "").replace(":", "")
        return f"IWG1,{compact},{lat},{lon},30,,,,{SPEED_MPS},5,,,0,0,0{',' * 18}\n".encode()
    return f"{json.dumps(row) if form == 'jsonl' else ','.join(map(str, row.values()))}\n".encode()


def parse_injections(*injections):
    """Parse START+SECONDS:KIND options into a list of outages and a list of faults."""
    faults = [text for text in injections if text.partition(":")[2].partition("=")[0] in FAULT_KINDS]
    return [parse_outage(text) for text in injections if text not in faults], list(map(parse_fault, faults))


def call_main(directory, *args, status=0):
    """Run a command in this process, which saves the interpreter's start-up, and assert its exit `status`."""
    with chdir(directory), redirect_stdout(StringIO()) as stdout, redirect_stderr(StringIO()) as stderr:
        returncode = main(list(map(str, args)))
    assert returncode == status, stderr.getvalue()
    return SimpleNamespace(returncode=returncode, stdout=stdout.getvalue(), stderr=stderr.getvalue())


def replay_chunks(chunks, *injections):
    log = SimpleNamespace(
        path=Path("log"), read_arrivals=lambda: (Arrival("read", 0.0, "main", data) for data in chunks)
    )
    return generate_log_bursts(lambda: nullcontext(log), Playback(*parse_injections(*injections)))


def inject_into_bytes(data, *injections, chunk_size_bytes=1 << 16):
    chunks = [data[offset : offset + chunk_size_bytes] for offset in range(0, len(data), chunk_size_bytes)]
    return b"".join(burst.data for burst in replay_chunks(chunks, *injections))
