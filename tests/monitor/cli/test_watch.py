import gzip
import subprocess
import sys

import pytest

from navwatch.monitor.cli.watch import INTERACTIVE_SIMULATION_SPEED
from tests.feeds import WatchProcess, build_nmea_cycles
from tests.support import ROOT, parse_json_lines

LOG = b"".join(build_nmea_cycles(40, lost=range(10, 35)))


@pytest.fixture
def log(tmp_path):
    (tmp_path / "log.nmea").write_bytes(LOG)
    return tmp_path / "log.nmea"


def test_file_gzip_stdin_and_paced_inputs_give_identical_records(navwatch, watch_in_process, log, tmp_path):
    expected = watch_in_process(log, "--json").stdout
    (tmp_path / "log.gz").write_bytes(gzip.compress(LOG))
    assert (
        parse_json_lines(expected)[-1] | {"type": "summary", "lines": 200, "epochs": 40}
        == parse_json_lines(expected)[-1]
    )
    assert watch_in_process("log.gz", "--json").stdout == expected
    assert navwatch("watch", "-", "--json", stdin=LOG).stdout == expected
    assert watch_in_process(log, "--json", "--speed", 200).stdout == expected
    script = subprocess.run(
        [sys.executable, ROOT / "run_monitor.py", log, "--json"], capture_output=True, text=True
    )
    assert script.stdout == expected


def test_piped_output_has_one_text_line_per_record(watch_in_process, log):
    lines = watch_in_process(log).stdout.splitlines()
    assert len(lines) == len(watch_in_process(log, "--json").stdout.splitlines())
    assert "outage started: no fix" in lines[10] and "40 epochs" in lines[-1]
    assert watch_in_process(log, "--events").stdout.splitlines() == [
        line for line in lines if "Z " not in line
    ]
    assert all(line.isascii() and line.isprintable() for line in lines)


def test_default_scenario_has_jamming_then_spoofing_then_recovery(watch_in_process):
    records = parse_json_lines(watch_in_process("--json").stdout)
    states_and_events = iter(
        record.get("event") or record.get("trust", {}).get("verdict") for record in records
    )
    assert all(
        step in states_and_events
        for step in ("jamming_start", "outage_start", "rejected", "outage_end", "trusted")
    )
    assert records[-1]["simulated"] and records[-1]["alarms"]
    assert any((record.get("drift") or {}).get("basis") == "lssvm" for record in records)
    assert 20 <= records[-1]["duration_s"] / INTERACTIVE_SIMULATION_SPEED + 0.1 <= 30


def test_flags_override_config_file(watch_in_process, log, tmp_path):
    (tmp_path / "s.toml").write_text('source = "log.nmea"\njson = true\nlimit_m = 12\noutages = ["2+3"]\n')

    def get_limits_and_outage_count(*flags):
        records = parse_json_lines(watch_in_process("--config", "s.toml", *flags).stdout)
        return {record["limit_m"] for record in records if "limit_m" in record}, records[-1]["outages"]

    assert get_limits_and_outage_count() == ({12}, 2)
    assert get_limits_and_outage_count("--limit", 15) == ({15}, 2)


def test_learned_state_persists_only_with_state_option(watch_in_process, log):
    def get_model_update_count(*flags):
        return parse_json_lines(watch_in_process(log, "--json", *flags).stdout)[-2]["model_updates"]

    initial_update_count = get_model_update_count("--state", "kept")
    assert get_model_update_count("--state", "kept") > initial_update_count == get_model_update_count()


@pytest.mark.parametrize(
    ("args", "expected_message"),
    [
        (["nowhere.nmea"], "Check the file's name"),
        (["."], "directory"),
        (["empty"], "no usable position sentence"),
        (["compass"], "--telemetry"),
        (["truncated.gz"], "truncated"),
        (["/dev/ttyNONE9"], "Plug it in"),
        (["tcp://127.0.0.1"], "tcp://HOST:PORT"),
        (["http://127.0.0.1:1"], "tcp://HOST:PORT"),
        (["pty"], "only a target"),
        (["log.nmea", "--limit", "nan"], "above 0"),
        (["log.nmea", "--outage", "soon"], "START"),
        (["log.nmea", "--config", "typo.toml"], "Did you mean `limit_m`"),
        (["log.nmea", "--record", "empty"], "never overwritten"),
        (["log.nmea", "--csv", "log.nmea"], "of its own"),
        (["log.nmea", "--state", "compass"], "not a state"),
        (["log.nmea", "--second", "udp://127.0.0.1:9"], "cannot be aligned"),
        (["log.nmea", "--on-alarm", "no-such-bell --loud"], "full path"),
        (["log.nmea", "--fault", "1+2:wobble"], "jump"),
        (["log.nmea", "--config", "deep.toml"], "dotted parts"),
        (["log.nmea", "--\x1b[2J"], "--\\x1b[2J"),
        (["log.nmea", "--telemetry", "udp://127.0.0.1:9"], "cannot be aligned"),
        (["\x1b[2Jgone"], "\\x1b[2Jgone"),
    ],
)
def test_invalid_input_exits_2_with_remedy_and_no_output(
    watch_in_process, log, tmp_path, args, expected_message
):
    files = {
        "empty": b"",
        "compass": b"$HEHDT,90.0,T\n",
        "truncated.gz": gzip.compress(LOG)[:12],
        "typo.toml": b"limit = 5",
        "deep.toml": b'a."b".' * 7000 + b"a = 1",
    }
    for name, content in files.items():
        (tmp_path / name).write_bytes(content)
    result = watch_in_process(*args, status=2)
    assert expected_message in result.stderr and not result.stdout
    assert all((tmp_path / name).read_bytes() == content for name, content in files.items())


def test_gzip_on_stdin_error_suggests_zcat(navwatch):
    assert "zcat" in navwatch("watch", "-", stdin=gzip.compress(LOG), status=2).stderr


@pytest.mark.skipif(sys.platform != "linux", reason="needs /dev/full")
def test_symlink_to_dev_full_is_not_opened_as_serial_port(navwatch, tmp_path):
    (tmp_path / "epochs.csv").symlink_to("/dev/full")
    assert "No space left" in navwatch("watch", "-", "--csv", "epochs.csv", stdin=LOG).stderr


def test_broken_pipe_exits_0_without_message(tmp_path):
    (tmp_path / "long").write_bytes(b"".join(build_nmea_cycles(3000)))
    command = [sys.executable, "-m", "navwatch", "watch", tmp_path / "long", "--json"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        process.stdout.readline()
        process.stdout.close()
        assert (process.stderr.read(), process.wait()) == (b"", 0)


@pytest.mark.skipif(sys.platform == "win32", reason="needs a POSIX shell")
def test_closed_stdout_is_reported(log):
    command = ["sh", "-c", '"$@" >&-', "sh", sys.executable, "-m", "navwatch", "watch", log]
    result = subprocess.run(command, stderr=subprocess.PIPE, text=True)
    assert result.returncode == 2 and "Standard output is closed" in result.stderr


@pytest.mark.skipif(sys.platform != "linux", reason="needs /dev/full")
def test_full_disk_is_reported_in_one_line(log):
    with open("/dev/full", "w") as full:
        result = subprocess.run(
            [sys.executable, "-m", "navwatch", "watch", log], stdout=full, stderr=subprocess.PIPE
        )
    assert (
        result.returncode == 2
        and result.stderr.startswith(b"navwatch: standard output: No space")
        and result.stderr.count(b"\n") == 1
    )


def test_stopping_paced_log_emits_summary_of_emitted_epochs(log):
    with WatchProcess(log, "--speed", 1) as watching:
        watching.wait_for_record(t_s=0)
        watching.stop_process()
    assert watching.records[-1]["type"] == "summary"
    assert (
        watching.records[-1]["epochs"] == sum(record["type"] == "epoch" for record in watching.records) < 30
    )


@pytest.mark.parametrize("options", [["--json"], ["--csv", "-"], [], ["--json", "--diagnostics"]])
def test_serve_does_not_change_standard_output(watch_in_process, log, options):
    expected = watch_in_process(log, *options).stdout
    assert ("ratios" in expected) == ("--diagnostics" in options)
    command = [sys.executable, "-m", "navwatch", "watch", log, "--serve", "0", *options]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True) as watch:
        try:
            lines = [watch.stdout.readline() for _ in expected.splitlines()]
        finally:
            watch.terminate()
    assert "".join(lines) == expected
