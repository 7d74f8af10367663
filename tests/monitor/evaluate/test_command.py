import json

import pytest

from tests.feeds import NOON_S, build_gga, build_nmea_cycles
from tests.replays import call_main


def run_evaluate(directory, *args):
    return json.loads(
        call_main(directory, "evaluate", "--json", "--jobs=1", *args).stdout, parse_constant=pytest.fail
    )


def test_radius_coverage_on_real_boat_and_car_logs(data, tmp_path):
    names = "windsurf", "sail-compass-log", "car-four-systems"
    result = run_evaluate(tmp_path, "--only=coasting", *(data / f"trips/{name}.nmea" for name in names))
    sail, compass, car = (log["coasting"] for log in result["logs"])
    assert all(log["radius_coverage"] >= 0.94 for log in (sail, compass, car, result["pooled"]["coasting"]))
    assert compass["without_telemetry"]["median_of_reach_bound"] <= 0.2
    assert compass["median_radius_m"] < 0.6 * compass["without_telemetry"]["median_radius_m"]
    assert compass["mean_error_m"] < 0.5 * compass["without_telemetry"]["mean_error_m"]
    assert result["pooled"]["coasting"]["scored"] == sail["scored"] + compass["scored"] + car["scored"]


def test_short_log_scores_are_independent_of_job_count_and_match_table(data, navwatch, tmp_path):
    log = tmp_path / "boat-gps.nmea"
    log.write_bytes((data / "trips/boat-gps.nmea").read_bytes()[:60_000])
    result = run_evaluate(tmp_path, log)
    assert json.loads(navwatch("evaluate", log, "--json", "--jobs=2").stdout) == result
    table = call_main(tmp_path, "evaluate", log, "--jobs=1").stdout
    gdop_row, coasting_row, *_ = (line.split() for line in table.splitlines() if "boat-gps" in line)
    assert gdop_row[-2] == f"{result['pooled']['gdop']['ratio']:.2f}"
    assert coasting_row[-1] == f"{result['pooled']['coasting']['radius_coverage']:.1%}"
    assert table.count("Age 10–30 s") == 2


def test_reads_telemetry_from_second_file(data, tmp_path):
    lines = (data / "platforms/ship-seapath.log").read_bytes().splitlines(keepends=True)
    (tmp_path / "gnss.log").write_bytes(b"".join(s for s in lines if b"HDT" not in s and b"PSXN" not in s))
    unaided = run_evaluate(tmp_path, "--only=coasting", "gnss.log")["logs"][0]["coasting"]
    aided = run_evaluate(
        tmp_path, "--only=coasting", "gnss.log", "--telemetry", data / "platforms/ship-gyro.log"
    )["logs"][0]["coasting"]
    assert unaided["without_telemetry"] is None
    assert (
        aided["median_radius_m"] < unaided["median_radius_m"] == aided["without_telemetry"]["median_radius_m"]
    )


def test_unscorable_log_gives_null_and_warning(navwatch, tmp_path):
    (tmp_path / "short.nmea").write_bytes(b"".join(build_nmea_cycles(30)))
    (tmp_path / "gga\x1b[2J.nmea").write_bytes(b"".join(build_gga(NOON_S + t_s) for t_s in range(700)))
    process = navwatch("evaluate", "--jobs=1", "short.nmea", "gga\x1b[2J.nmea")
    assert "It lasts 29 s" in process.stderr and "GSA and GSV" in process.stderr
    assert (
        "Coasting" in process.stdout
        and "GDOP" not in process.stdout
        and "\x1b" not in process.stdout + process.stderr
    )
    short, gga_only = run_evaluate(tmp_path, "short.nmea", "gga\x1b[2J.nmea")["logs"]
    assert (short["gdop"], short["coasting"], gga_only["gdop"]) == (None, None, None)
    assert (gga_only["coasting"]["radius_coverage"], gga_only["coasting"]["median_of_reach_bound"]) == (
        1,
        None,
    )


@pytest.mark.parametrize(
    ("args", "message"),
    [
        (["good.nmea", "missing.nmea"], "no file missing.nmea"),
        (["good.nmea", "text.nmea"], "text.nmea has no usable position"),
        (["good.nmea", "text.nmea", "--jobs=2"], "text.nmea has no usable position"),
        (["good.nmea", "text.nmea", "--telemetry=good.nmea"], "belongs to one log"),
        (["good.nmea", "--gdop-model=text.nmea"], "text.nmea"),
        (["."], "Cannot read"),
    ],
)
def test_rejects_invalid_input_without_partial_output(navwatch, tmp_path, args, message):
    (tmp_path / "good.nmea").write_bytes(b"".join(build_nmea_cycles(30)))
    (tmp_path / "text.nmea").write_text("Dear diary\n")
    if "--jobs=2" in args:  # It forks, which the test's own process must not do.
        process = navwatch("evaluate", *args, status=2)
    else:
        process = call_main(tmp_path, "evaluate", "--jobs=1", *args, status=2)
    assert message in process.stderr and not process.stdout
