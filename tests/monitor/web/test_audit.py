"""`navwatch audit`."""

import csv
import io
import os
import signal
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context

import pytest

from navwatch.config.settings import Settings
from navwatch.monitor.cli.main import main
from navwatch.monitor.run import audit
from tests.monitor.web.support import make_northbound_log, parse_report_data
from tests.support import parse_json_lines

SPOOFED_LOG = make_northbound_log(range(400), {*range(200, 230), *range(390, 400)})


@pytest.fixture(autouse=True)
def _use_temporary_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_each_file_gets_a_row_in_order_and_incidents_equal_those_of_report(navwatch, tmp_path):
    (tmp_path / "logs" / "b").mkdir(parents=True)
    files = {
        "a.nmea": SPOOFED_LOG,
        "b/bad\udcff": b"\xff" * 99,
        "c.nmea": make_northbound_log(range(50)),
        ".hidden": b"",
    }
    for name, content in files.items():
        (tmp_path / "logs" / name).write_bytes(content)
    (tmp_path / "logs" / "loop").symlink_to(tmp_path)
    os.mkfifo(tmp_path / "logs" / "pipe")
    result = navwatch("audit", "logs", "sim", "--json", "--jobs", 2, "--outage", "100+20", status=1)
    rows = parse_json_lines(result.stdout)
    assert [(row["log"], row["duration_s"], row["incident_count"], bool(row["error"])) for row in rows] == [
        ("logs/a.nmea", 399, 3, False),
        ("logs/b/bad\udcff", None, None, True),
        ("logs/c.nmea", 49, 0, False),
        ("logs/pipe", None, None, True),
        ("sim", None, None, True),
    ]
    assert "100" in rows[2]["warnings"][0]  # the outage is after its end
    assert result.stderr == "navwatch: 1 with incidents, 1 without, 3 unreadable.\n"
    assert [incident["end_utc"] for incident in rows[0]["incidents"]] == [
        "2024-06-16T00:02:00.000Z",
        "2024-06-16T00:03:50.000Z",
        None,
    ]

    assert main(["report", "logs/a.nmea", "--outage", "100+20", "-o", "report.html"]) == 0
    expected = parse_report_data((tmp_path / "report.html").read_bytes())["incidents"]
    for incident, report_row in zip(rows[0]["incidents"], expected, strict=True):
        assert all(incident[key] == report_row[key] for key in ("start_s", "duration_s", "titles"))
        assert [incident["last_trusted_lat_deg"], incident["last_trusted_lon_deg"]] == report_row[
            "position_deg"
        ]
        assert [each["text"] for each in incident["evidence"]] == [each[1] for each in report_row["evidence"]]


@pytest.fixture
def _fork_workers(monkeypatch):
    """A forked worker needs no start-up, and has the test's patches."""
    monkeypatch.setattr(
        audit, "_create_pool", lambda job_count: ProcessPoolExecutor(job_count, get_context("fork"))
    )


@pytest.mark.usefixtures("_fork_workers")
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
class TestInProcess:
    def test_status_and_names_stay_text_in_table_and_csv(self, tmp_path, capsys):
        (tmp_path / '=1+1,"\x1b').write_bytes(SPOOFED_LOG)
        (tmp_path / "good").write_bytes(make_northbound_log(range(20)))
        assert [main(["audit", *logs]) for logs in (["good"], ["good", "missing"], ["missing", "."])] == [
            0,
            2,
            1,
        ]
        table = capsys.readouterr().out
        assert "2024-06-16 00:03:20 for 30 s: False fix refused" in table and "\x1b" not in table
        main(["audit", '=1+1,"\x1b', "good", "--csv"])
        rows = list(csv.DictReader(io.StringIO(capsys.readouterr().out)))
        assert [(row["log"], row["incident_count"], row["error"]) for row in rows] == [
            ("'=1+1,\"\\x1b", "2", ""),
            ("good", "0", ""),
        ]

    def test_exception_or_killed_worker_affects_only_its_own_row(self, monkeypatch):
        def monitor_log(settings, row):
            if row.log == "killed":
                os.kill(os.getpid(), signal.SIGKILL)
            row.duration_s = float(row.log)

        monkeypatch.setattr(audit, "_monitor_log", monitor_log)
        monkeypatch.setattr(audit, "MAX_PENDING_LOG_COUNT", 3)
        paths = iter(["1", "killed", "2", "raises", "3", "killed", "4"])
        rows = list(audit.audit_logs(Settings(), paths, 2))
        assert [row.duration_s for row in rows] == [1, None, 2, None, 3, None, 4]
        assert "killed" in rows[1].error and "ValueError" in rows[3].error


@pytest.mark.parametrize(
    ("options", "message"),
    [([], "no file in"), (["--fault", "1+2:typo"], "typo"), (["--unit", "typo"], "typo")],
)
def test_invalid_usage_gives_one_message_and_no_row(capsys, options, message):
    assert main(["audit", ".", *options]) == 2
    output = capsys.readouterr()
    assert output.out == "" and message in output.err
