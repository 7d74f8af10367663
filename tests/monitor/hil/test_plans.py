import json
import re
import signal
import socket
import subprocess
import sys
from xml.etree import ElementTree

import pytest

from navwatch.monitor.hil.check_result import CheckResult
from navwatch.monitor.hil.results import PlanResult, RunResult, format_sweep_summary
from tests.replays import build_text_log, call_main
from tests.support import ROOT, find_program, wait_until

EXPECT = "[expect]\nmax_error_m = 100\nflags_within_s = 10\nrecovers_within_s = 60\n"
JUMP = 'faults = ["150+60:jump=2000"]'


@pytest.fixture
def plan(tmp_path):
    (tmp_path / "plans").mkdir()
    (tmp_path / "plans" / "voyage.nmea").write_bytes(build_text_log())

    def write_plan(command, links="", incidents=JUMP, expect=EXPECT, speed=150):
        device = f"[device]\ncommand = {json.dumps(command)}\n{links}\n"
        (tmp_path / "plans" / "plan.toml").write_text(
            f'log = "voyage.nmea"\nspeed = {speed}\n{incidents}\n{device}{expect}'
        )
        return "plans/plan.toml"

    return write_plan


def parse_failed_checks(result):
    results = json.loads(result.stdout)
    assert results["passed"] == (result.returncode == 0)
    return {check["name"]: check for check in results["checks"] if not check["passed"]}


def test_cat_fails_jump_with_time_and_magnitude_in_report(plan, tmp_path):
    table = call_main(
        tmp_path, "test", plan(["cat"]), "--junit", "results.xml", "--speed=3000", status=1
    ).stdout
    assert "1,900.0 m too much. 50 were over the limit, from 160 s to 209 s" in table
    assert "FAILED: 2 of 5 checks" in table
    cases = ElementTree.parse(tmp_path / "results.xml").iter("testcase")
    assert [case.get("name") for case in cases if case.find("failure") is not None] == [
        "max_error_m",
        "flags_within_s: jump fault at 150 s",
    ]


def test_gpsd_fails_jump(tmp_path, plan):
    with socket.create_server(("127.0.0.1", 0)) as port_probe:
        port = port_probe.getsockname()[1]
    command = [find_program("gpsd"), "-N", "-n", "-b", "-S", str(port), "{to}"]
    links = f'to = "tcp://127.0.0.1:0"\nfrom = "gpsd://127.0.0.1:{port}"'
    failures = parse_failed_checks(
        call_main(tmp_path, "test", plan(command, links, speed=75), "--json", status=1)
    )
    assert failures.keys() == {"max_error_m", "flags_within_s"}
    assert failures["max_error_m"]["measured"] == pytest.approx(2000, abs=10)


def test_navwatch_passes_jump(tmp_path, plan):
    command = [sys.executable, "-m", "navwatch", "watch", "-", "--nmea-out", "-"]
    assert not parse_failed_checks(call_main(tmp_path, "test", plan(command), "--json"))


def test_cat_passes_outage_through_pty(tmp_path, plan):
    command = ["sh", "-c", "cat {to} 2>/dev/null"]
    call_main(tmp_path, "test", plan(command, 'to = "pty"', 'outages = ["100+30", "200+30:silence"]'))


@pytest.mark.parametrize(
    ("script", "expected_message"),
    [
        ("cat >/dev/null", "sent no output"),
        ("tr A-Z a-z", "no position report"),
        ("head -n 100", "exited with status 0|closed its input"),
        ("head -n 100; cat >/dev/null", "output stopped"),
        ("cat; exit 3", "exited with status 3"),
    ],
)
def test_silent_or_exited_device_fails(tmp_path, plan, script, expected_message):
    lenient = "[expect]\nmax_error_m = 1e6"
    result = call_main(
        tmp_path, "test", plan(["sh", "-c", script], expect=lenient, speed=1000), "--json", status=1
    )
    assert any(
        fragment in parse_failed_checks(result)["took_place"]["detail"]
        for fragment in expected_message.split("|")
    )


@pytest.mark.parametrize(
    ("overrides", "expected_message"),
    [
        ({"incidents": 'faults = ["900+60:jam"]'}, "ends at 299 s"),
        ({"incidents": ""}, "nothing to flag"),
        (
            {"incidents": 'faults = ["9+end:jam"]', "expect": "[expect]\nrecovers_within_s=9"},
            "only a recovery",
        ),
        ({"expect": "[expect]"}, "Nothing would be judged"),
        ({"expect": "[expect]\nmax_error = 5"}, "Did you mean `max_error_m`"),
        ({"command": ["no-such-navigator --stdin"]}, "Cannot run"),
        ({"incidents": 'faults = ["9+9:jam,band=L5"]'}, "Use one of GPS L1"),
        ({"expect": "[expect]\nmax_error_m = true"}, "takes a number"),
        ({"expect": EXPECT + '[sweep]\nfault = "9+9:jump=5"\nvalues = [1]'}, "needs {}"),
        ({"expect": EXPECT + '[sweep]\nfault = "9+9:jump={}"\nvalues = [1, 0]'}, "needs a distance"),
        ({"command": []}, "needs a `command`"),
        ({"links": 'to = "voyage.nmea"'}, "Give a serial device"),
    ],
)
def test_invalid_plan_is_rejected_and_overwrites_passing_junit_file(
    plan, tmp_path, overrides, expected_message
):
    (tmp_path / "results.xml").write_text('<?xml version="1.0"?><testsuites name="navwatch" failures="0"/>')
    result = call_main(
        tmp_path, "test", plan(**{"command": ["cat"]} | overrides), "--junit", "results.xml", status=2
    )
    assert expected_message in result.stderr
    assert ElementTree.parse(tmp_path / "results.xml").getroot().get("failures") == "1"


def test_several_plans_give_one_result_and_one_junit_file(plan, tmp_path):
    (tmp_path / "short.toml").write_text(
        "duration_s = 60\noutages = ['20+9']\n[vehicle]\nlat_deg=1\nlon_deg=2"
    )
    (tmp_path / "sim.toml").write_text(f"log = 'sim:short.toml'\n[device]\ncommand = ['cat']\n{EXPECT}")
    voiding_plan = plan(["sed", "-u", "50,$s/.*GPGGA.*//; 50,$s/,A,.*/,V,,,,,,,,,,N/; s/[*]..//"], "", "", "")
    result = call_main(
        tmp_path, "test", "sim.toml", voiding_plan, "--speed=2000", "--json", "--junit=out.xml", status=1
    )
    passing, failing = json.loads(result.stdout)["plans"]
    assert passing["passed"]
    assert "outage at 20 s" in {check["incident"] for check in passing["checks"]}
    assert [check["name"] for check in failing["checks"] if not check["passed"]] == ["min_availability"]
    root = ElementTree.parse(tmp_path / "out.xml").getroot()
    assert [(each.get("name"), each.get("failures"), each.get("errors")) for each in (root, *root)] == [
        ("navwatch", "1", "0"),
        ("sim.toml", "0", "0"),
        ("plan.toml", "1", "0"),
    ]


def test_sweep_runs_each_value(tmp_path, plan):
    sweep = '[expect]\nmax_error_m = 100\n[sweep]\nfault = "200+40:jump={}"\nvalues = [99.5, 101]'
    result = call_main(
        tmp_path, "test", plan(["cat"], incidents="", expect=sweep, speed=3000), "--json", status=1
    )
    assert json.loads(result.stdout)["sweep"] == [
        {"value": 99.5, "passed": True},
        {"value": 101, "passed": False},
    ]


def test_sweep_summary_names_threshold_above_last_failure():
    outcomes = {10: False, 20: True, 30: False, 40: True, 50: True}
    runs = [RunResult([CheckResult("", passed, "")], "", value) for value, passed in outcomes.items()]
    assert format_sweep_summary(PlanResult("plan", runs)).endswith("It fails at 30, and passes from 40.")


def test_standard_suite_gives_scorecard_of_manual_for_cat(tmp_path):
    (tmp_path / "cat.toml").write_text('[device]\ncommand = ["cat"]')
    output = call_main(tmp_path, "test", "cat.toml", "--suite=standard", "--speed=5000", status=1).stdout

    def parse_scorecard(text):
        lines = re.search(r"^Test  .*^Passed [^\n]*", text, re.MULTILINE | re.DOTALL)[0].splitlines()
        return [re.split("  +", line)[:2] for line in lines]

    assert parse_scorecard(output) == parse_scorecard((ROOT / "docs" / "testing.md").read_text())


def test_control_characters_on_stderr_of_device_are_escaped(navwatch, plan):
    command = ["sh", "-c", r"printf '\033]0;title\007\377' >&2; cat"]
    result = navwatch("test", plan(command, incidents="", expect="", speed=3000))
    assert result.stderr == "navwatch: device: \\x1b]0;title\\x07\\xff\n"


def test_interrupted_test_fails_and_terminates_program(plan, tmp_path):
    path = plan(["sh", "-c", "trap 'touch stopped' TERM; touch started; cat"], speed=1)
    with subprocess.Popen([sys.executable, "-m", "navwatch", "test", path], cwd=tmp_path) as process:
        wait_until((tmp_path / "plans" / "started").exists)
        process.send_signal(signal.SIGTERM)
    assert process.returncode == 1
    assert (tmp_path / "plans" / "stopped").exists()
