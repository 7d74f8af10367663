"""The Signal K source and output against a real server. One test, since a server takes seconds to start."""

import csv
import gzip
import struct
import subprocess
import time
from contextlib import closing
from itertools import groupby

import pytest

from navwatch.monitor.links.address import parse_address
from navwatch.monitor.links.signalk import SignalKServer
from tests.feeds import NOON_S, WatchProcess, build_gga, build_rmc
from tests.recipes import write_recipe
from tests.signalk_server import SignalKServerProcess
from tests.support import wait_until

JUMP_DEG = 0.02
NOTIFICATION_PREFIX = "notifications.navigation.gnss."


def select_values(values, path, source="navwatch"):
    return [
        value for _, each_source, each_path, value in values if (each_source, each_path) == (source, path)
    ]


def find_raised_notifications(values):
    """The time at which each notification was first raised."""
    return {
        path.removeprefix(NOTIFICATION_PREFIX): time_s
        for time_s, _, path, value in reversed(values)
        if path.startswith(NOTIFICATION_PREFIX) and value["state"] != "normal"
    }


def shift_n2k_position(line):
    """Move the latitude of PGN 129029 north by `JUMP_DEG`."""
    fields = line.rstrip().split(b",")
    if fields[2] == b"129029":
        payload = bytearray.fromhex(b"".join(fields[6:]).decode())
        struct.pack_into("<q", payload, 7, struct.unpack_from("<q", payload, 7)[0] + round(JUMP_DEG * 1e16))
        fields[6:] = [payload.hex(",").encode()]
    return b",".join(fields) + b"\n"


def check_permissions(server):
    def open_stream(access, token_file):
        return SignalKServer(parse_address(server.url), token_file and str(token_file)).open_stream(access)[0]

    with closing(open_stream("read", server.token_files["readonly"])):
        pass
    for access, token_file in (("read", None), ("write", server.token_files["readonly"])):
        with pytest.raises(PermissionError, match=f"token with {access} permission"):
            open_stream(access, token_file)
    (expired_file := server.token_files["readonly"].with_name("other.token")).write_text("a.b.c")
    with pytest.raises(PermissionError, match="check --signalk-token-file"):
        open_stream("read", expired_file)


def check_nmea2000_boat(server, log_path, tmp_path):
    """The server decodes the boat's bus. navwatch reads the server, and writes to it."""
    lines = gzip.decompress(log_path.read_bytes()).splitlines(keepends=True)
    seconds = [list(group) for _, group in groupby(lines, lambda line: line[: len("2014-08-15T19:00:00")])]
    options = "--signalk-out", server.url, "--signalk-token-file", server.token_files["readwrite"]
    options += (
        "--config",
        write_recipe("A Signal K boat", tmp_path),
        "--serve",
        0,
        "--state",
        tmp_path / "state",
    )
    with (
        server.record_values() as values,
        WatchProcess(server.url, *options, "--csv", tmp_path / "boat.csv", "--diagnostics") as watch,
    ):
        watch.wait_for_record(mode="acquiring")  # connected, and silent
        for index, second in enumerate(seconds[:-6]):
            server.inputs["n2k"].sendall(b"".join(second))
            while watch.records[-1]["t_s"] < index - 5:  # as fast as the server can decode
                watch.wait_for_record()
        assert not find_raised_notifications(values)
        jump_s = time.monotonic()
        for second in seconds[-6:-2]:
            server.inputs["n2k"].sendall(b"".join(map(shift_n2k_position, second)))
            time.sleep(1)
        wait_until(lambda: "fixDoubted" in find_raised_notifications(values))
        errors = watch.stop_process()
    assert find_raised_notifications(values)["fixFlagged"] - jump_s < 3

    fixes = [record for record in watch.records if record.get("fix") == "gnss"]
    verdicts = [fix["trust"]["verdict"] for fix in fixes]
    assert len(fixes) >= 590 and verdicts == ["trusted"] * (len(fixes) - 4) + ["rejected"] * 4
    # The values of the log's second fix, decoded from its bytes by the PGN definitions.
    assert (fixes[1]["utc"], fixes[1]["lat_deg"]) == ("2014-08-15T19:00:00.472Z", pytest.approx(59.7249807))
    assert fixes[1]["satellites"] == {"in_view": 11, "tracked": 11, "used": 11}
    assert 30 < fixes[-5]["signals"]["GPS L1"]["cn0_dbhz"] < 45
    rows = [row for row in csv.DictReader((tmp_path / "boat.csv").read_text().splitlines()) if row["lat_deg"]]
    assert (float(rows[1]["speed_mps"]), float(rows[1]["course_deg"])) == pytest.approx(
        (3.47, 196.5), abs=0.01
    )
    assert fixes[-1]["drift"]["motion"] == "telemetry"  # the compass and the speed log
    # This release of the server would hide the receiver from navwatch.
    assert "only as navigation.navwatch.position" in errors and not select_values(
        values, "navigation.position"
    )
    assert None not in select_values(values, "navigation.navwatch.position")


def check_receiver_feeding_both(server):
    """The boat goes north. A jump of 59 m east is suspect, and one of 1.5 km is rejected past the limit."""
    options = "--signalk-out", server.url, "--signalk-token-file", server.token_files["readwrite"]
    offsets_deg = [0.0] * 20 + [0.0008] * 3 + [0.0] * 130 + [JUMP_DEG] * 100
    with server.record_values() as values, WatchProcess("-", *options, stdin=subprocess.PIPE) as watch:
        wait_until(lambda: select_values(values, NOTIFICATION_PREFIX + "jamming"))
        for t_s, offset_deg in enumerate(offsets_deg):
            position = {"lat_deg": 48.5 + 5 * t_s / 111_200, "lon_deg": -3.25 + offset_deg}
            cycle = build_rmc(NOON_S + t_s, knots=9.72, **position) + build_gga(NOON_S + t_s, **position)
            server.inputs["gps"].sendall(cycle)
            watch.process.stdin.write(cycle)
            watch.process.stdin.flush()
            time.sleep(0.01)
            if t_s == 10:
                wait_until(lambda: select_values(values, "navigation.position"))
        watch.wait_for_record(t_s=len(offsets_deg) - 1, type="epoch")
        watch.stop_process()
        wait_until(lambda: select_values(values, "navigation.gnss.integrity")[-1] == "no Integrity checking")
    assert select_values(values, "navigation.gnss.methodQuality", "gps.GP")  # the server did get the receiver
    for _, _, path, position in values:
        if path == "navigation.position" and position:
            assert position["longitude"] == pytest.approx(-3.25, abs=1e-5)
    trusts = [record["trust"] for record in watch.records if record.get("fix") == "gnss"]
    is_null = [position is None for position in select_values(values, "navigation.position")]
    assert is_null[: len(trusts)] == [trust["radius95_m"] > 100 for trust in trusts] and any(is_null)
    assert {trust["verdict"] for trust in trusts if trust["radius95_m"] <= 100} == {
        "trusted",
        "suspect",
        "rejected",
    }


def test_source_and_output_with_real_server(data, tmp_path):
    with SignalKServerProcess(tmp_path) as server:
        check_permissions(server)
        check_nmea2000_boat(server, data / "formats" / "boat-n2k.data.gz", tmp_path)
        check_receiver_feeding_both(server)
