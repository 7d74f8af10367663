"""`--nmea-out`, parsed by third-party software: pynmea2, gpsd and Signal K."""

import json
import os
import select
import socket
import subprocess
from contextlib import closing

import pynmea2
import pytest

from navwatch.config.errors import InputError
from navwatch.monitor.links import stale_data
from navwatch.monitor.links.spool import OutputHealth
from navwatch.monitor.outputs.nmea import NmeaSink
from tests.record_builders import (
    compute_position_deg,
    make_coasting,
    make_epoch,
    make_outage_start,
    make_reference_position,
    make_rejected,
    make_suspect,
    make_trusted,
    write_batches,
)
from tests.support import find_program, skip_missing_dependency, wait_until


@pytest.fixture
def write_nmea(tmp_path):
    def write(*batches):
        (tmp_path / "out.nmea").unlink(missing_ok=True)
        with closing(NmeaSink(str(tmp_path / "out.nmea"), None, limit_m=100)) as sink:
            write_batches(sink, *batches)
        return (tmp_path / "out.nmea").read_text()

    return write


def parse_sentences(text):
    return [pynmea2.parse(line, check=True) for line in text.splitlines()]


def strip_optional_fields(batch):
    """Remove the satellite count and HDOP from a fix, which already has no altitude."""
    batch[1][0].used_count = batch[1][0].receiver_dop = None
    return batch


def test_trusted_fix_is_sent_as_gnss_fix(write_nmea):
    gga, rmc, gst = parse_sentences(write_nmea(make_trusted(3)))
    assert (rmc.status, rmc.mode_indicator, rmc.nav_status) == ("A", "A", "S")
    assert rmc.datetime.isoformat() == "2024-06-15T12:00:03+00:00"
    assert (gga.gps_qual, gga.num_sats, gga.horizontal_dil, gga.altitude) == (1, "04", "1.00", None)
    assert (gga.latitude, gga.longitude) == pytest.approx(compute_position_deg(3), abs=1e-6)
    assert gst.std_dev_latitude == 2.13  # 5.2 m is 2.4477 sigmas


def test_assumed_accuracy_gives_caution_status_and_no_gst(write_nmea):
    _, rmc = parse_sentences(write_nmea(make_trusted(3, accuracy_from="assumed")))
    assert (rmc.status, rmc.nav_status) == ("A", "C")


@pytest.mark.parametrize("make_batch", [make_coasting, make_rejected, make_suspect])
def test_untrusted_position_is_sent_as_estimate_with_error_and_ground_velocity(write_nmea, make_batch):
    batches = make_batch(1, 20.0), make_batch(2, 49.0)
    if make_batch is make_rejected:
        batches[1][1][0].speed_mps, batches[1][1][0].course_deg = 30.0, 10.0
    gga, rmc, gst = parse_sentences(write_nmea(make_trusted(0), make_outage_start(1), *batches))[-3:]
    assert (rmc.status, rmc.mode_indicator, rmc.nav_status, gga.gps_qual) == ("V", "E", "C", 6)
    assert (rmc.latitude, rmc.longitude) == pytest.approx(compute_position_deg(2), abs=1e-6)
    assert (rmc.spd_over_grnd, rmc.true_course) == pytest.approx((9.72, 90), abs=0.01)
    assert gst.std_dev_latitude == gst.std_dev_longitude == 20.02


@pytest.mark.parametrize(
    ("batch", "status"),
    [
        (make_epoch(5, "none", mode="acquiring"), "V"),
        (make_epoch(5, "dead_reckoning", mode="acquiring"), "V"),
        (make_coasting(5, None), "U"),
        (make_coasting(5, 101.0), "U"),
        (make_suspect(5, 400.0), "U"),
        (make_trusted(5, radius95_m=130.0, limit="passed"), "U"),
    ],
)
def test_no_position_is_sent_if_unknown_or_past_limit(write_nmea, batch, status):
    gga, rmc = parse_sentences(write_nmea(make_trusted(4), batch))[3:]
    assert (rmc.status, rmc.mode_indicator, rmc.nav_status, rmc.lat, rmc.lon) == ("V", "N", status, "", "")
    assert (gga.gps_qual, gga.lat, gga.lon) == (0, "", "")


def test_opencpn_rule_accepts_only_trusted_fix(write_nmea):
    """OpenCPN's comm_decoder.cpp accepts RMC with status A, and GGA with a position and a quality above 0."""

    def get_accepted_flags(batch):
        gga, rmc = parse_sentences(write_nmea(batch))[:2]
        return [rmc.status == "A" and bool(rmc.lat), gga.gps_qual > 0 and bool(gga.lat)]

    assert get_accepted_flags(make_trusted(0)) == [True, True]
    assert not any(
        any(get_accepted_flags(batch))
        for batch in (make_suspect(0), make_rejected(0), make_coasting(0, 9.0), make_coasting(0, 200.0))
    )


SIGNAL_K_SCRIPT = """
const Parser = require("@signalk/nmea0183-signalk");
const parser = new (Parser.default || Parser)(), known = {};
for (const block of JSON.parse(require("fs").readFileSync(0))) {
  for (const line of block.trim().split("\\n"))
    for (const update of parser.parse(line.trim())?.updates ?? [])
      for (const {path, value} of update.values) known[path] = value;
  console.log(JSON.stringify([known["navigation.gnss.methodQuality"], known["navigation.position"]]));
}
"""


def test_signal_k_reports_every_state_change(write_nmea):
    batches = [
        make_trusted(0),
        make_suspect(1),
        make_rejected(2),
        make_coasting(3, 49.0),
        make_coasting(4, 200.0),
        strip_optional_fields(make_trusted(5)),
    ]
    blocks = json.dumps([write_nmea(batch) for batch in batches])
    result = subprocess.run(
        [find_program("node"), "-e", SIGNAL_K_SCRIPT], input=blocks, capture_output=True, text=True
    )
    if "Cannot find module '@signalk" in result.stderr:
        skip_missing_dependency(
            "Signal K's parser is not on NODE_PATH (npm install @signalk/nmea0183-signalk)"
        )
    qualities, positions = zip(*map(json.loads, result.stdout.splitlines()), strict=True)
    assert qualities == ("GNSS Fix", *["Estimated (DR) mode"] * 3, "no GPS", "GNSS Fix")
    assert positions[4] is None
    for t_s in (0, 1, 2, 3, 5):
        assert tuple(positions[t_s].values()) == pytest.approx(compute_position_deg(t_s), abs=1e-6)


def test_gpsd_never_reports_estimate_as_fix():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    sink = NmeaSink("tcp://127.0.0.1:0", None, limit_m=100)
    command = [find_program("gpsd"), "-N", "-n", "-b", "-S", str(port), sink._output._link.name]
    with closing(sink), subprocess.Popen(command, stderr=subprocess.DEVNULL) as gpsd:
        try:
            wait_until(sink._output._link.has_reader)
            with socket.create_connection(("127.0.0.1", port), 20) as client, client.makefile("rb") as lines:
                client.sendall(b'?WATCH={"enable":true,"json":true};\n')
                reports = map(json.loads, lines)
                next(report for report in reports if report["class"] == "WATCH")
                for t_s in range(30):
                    make_batch = [
                        make_trusted,
                        make_suspect,
                        make_rejected,
                        lambda t_s: make_coasting(t_s, 200.0),
                        make_trusted,
                        make_trusted,
                    ][t_s // 5]
                    write_batches(sink, make_batch(t_s))
                received_reports = []
                while not received_reports or received_reports[-1].get("time", "") < "2024-06-15T12:00:25":
                    received_reports.append(next(reports))
        finally:
            gpsd.kill()
    position_reports = [
        report
        for report in received_reports
        if report["class"] == "TPV" and "lat" in report and "time" in report
    ]
    fixes = {
        int(r["time"][17:19]) for r in position_reports if r["mode"] >= 2 and r.get("status") != 5
    }  # 5 is DR
    assert {2, 3, 4, 21, 22} <= fixes and not fixes & set(range(5, 20))
    for report in position_reports:
        assert (report["lat"], report["lon"]) == pytest.approx(
            compute_position_deg(int(report["time"][17:19])), abs=1e-6
        )
    assert {2.13, 24.52, 8.18} == {report["lat"] for report in received_reports if report["class"] == "GST"}


def test_slow_serial_link_skips_epochs_but_sends_outage_immediately():
    master, slave = os.openpty()
    with closing(NmeaSink(os.ttyname(slave), 4800, limit_m=100)) as sink:
        write_batches(sink, *[make_trusted(n / 10) for n in range(6)], make_coasting(0.6, 9.0))
    os.close(slave)
    with open(master, "rb") as serial_line:
        text = b"".join(serial_line.readline() for _ in range(9)).decode()
    sent = [(line.data[0], line.gps_qual) for line in parse_sentences(text) if line.sentence_type == "GGA"]
    assert sent == [("120000.00", 1), ("120000.40", 1), ("120000.60", 6)]


@pytest.mark.parametrize("kind", ["fifo", "pty"])
def test_paused_reader_receives_no_stale_fix(tmp_path, monkeypatch, kind):
    os.mkfifo(tmp_path / "fifo")
    health = OutputHealth()
    with closing(NmeaSink(str(tmp_path / "fifo") if kind == "fifo" else "pty", None, 100, health)) as sink:
        reader = os.open(
            sink._output._link.name if kind == "pty" else tmp_path / "fifo",
            os.O_RDONLY | os.O_NONBLOCK | os.O_NOCTTY,
        )
        write_batches(sink, make_trusted(0))
        assert select.select([reader], [], [], 20)[0]
        monkeypatch.setattr(stale_data, "UNREAD_TIMEOUT_S", 0.0)
        write_batches(sink, make_coasting(17, 9.0))
        wait_until(lambda: write_batches(sink, make_coasting(17, 9.0)) or health.changes)
        assert [change[0] for change in health.changes] == ["output_lost"]
        assert wait_until(lambda: read_available(reader)).startswith(b"$GPGGA,120017.00,,,,,6,")
    os.close(reader)


def read_available(reader):
    return select.select([reader], [], [], 0)[0] and os.read(reader, 4096)


def test_existing_file_is_not_overwritten(tmp_path):
    (log := tmp_path / "log.nmea").write_text("precious")
    with pytest.raises(InputError, match="already exists"):
        NmeaSink(str(log), None, limit_m=100)
    assert log.read_text() == "precious"


def test_reference_position_is_sent_as_stationary_estimate(write_nmea):
    _, rmc, _ = parse_sentences(write_nmea(make_suspect(2), make_reference_position(3)))[-3:]
    assert (rmc.mode_indicator, rmc.nav_status, rmc.spd_over_grnd) == ("E", "C", 0)
    assert (rmc.latitude, rmc.longitude) == pytest.approx(compute_position_deg(3), abs=1e-6)
