import os
import subprocess
import sys
import time
from contextlib import closing

import pytest
from hypothesis import given
from hypothesis import strategies as st

from navwatch.config.errors import InputError
from navwatch.monitor.links.arrival import Arrival
from navwatch.monitor.links.recorder import Recorder
from navwatch.monitor.links.recording import CHUNK_BYTES, LogFile
from navwatch.monitor.run.pipeline import read_epochs
from tests.feeds import WatchProcess, build_nmea_cycles
from tests.support import find_program, parse_json_lines, wait_until

VERSION_1 = b"""#navwatch-recording 1
#navwatch 1798900000.000000 main idle
#navwatch 1798900000.250000 main data
$GPGLL,4830.0,N,00315.0,W,120000,A\r
#navwatch 1798900000.500000 telemetry data+
##note
$HEHDT,9
#navwatch 1798900001.000000 main lost ["/dev/ttyUSB0","unplugged"]
"""


def read_arrivals(path):
    with LogFile(path) as log:
        return list(log.read_arrivals())


def test_reads_every_arrival_of_version_1(tmp_path):
    (tmp_path / "r").write_bytes(VERSION_1)
    assert read_arrivals(tmp_path / "r") == [
        Arrival("idle", 1798900000.0),
        Arrival("data", 1798900000.25, "main", b"$GPGLL,4830.0,N,00315.0,W,120000,A\r\n"),
        Arrival("data", 1798900000.5, "telemetry", b"#note\n$HEHDT,9"),
        Arrival("lost", 1798900001.0, "main", b"", "/dev/ttyUSB0", "unplugged"),
    ]


def test_rejects_later_format_version(tmp_path):
    (tmp_path / "r").write_bytes(VERSION_1.replace(b"recording 1", b"recording 3"))
    with pytest.raises(InputError, match="Upgrade"):
        read_arrivals(tmp_path / "r")


BYTES = st.lists(st.binary(max_size=9) | st.sampled_from([b"\n", b"\r", b"#", VERSION_1, b"x" * 70_000])).map(
    b"".join
)


@given(st.lists(BYTES.filter(lambda data: len(data) < 500_000), max_size=5))
def test_arbitrary_bytes_round_trip(tmp_path_factory, chunks):
    path = tmp_path_factory.mktemp("recording") / "r"
    roles, senders = ("main", "second", "telemetry"), ("", "fe80::1%eth0:10110")
    arrivals = [
        Arrival("data", index + 0.125, roles[index % 3], data, sender=senders[index % 2])
        for index, data in enumerate(chunks)
    ]
    arrivals.append(Arrival("accept", 9.0))
    recorder = Recorder(str(path))
    for arrival in arrivals:
        recorder.write(arrival)
    recorder.close()
    assert read_arrivals(path) == arrivals


def test_recording_is_flushed_during_run_and_readable_by_gpsd(tmp_path):
    stream = b"".join(build_nmea_cycles(6))
    with WatchProcess("-", "--record", tmp_path / "r", stdin=subprocess.PIPE) as watch:
        for offset in range(0, len(stream), 50):
            watch.process.stdin.write(stream[offset : offset + 50])
            watch.process.stdin.flush()
        watch.wait_for_record(t_s=5)
        wait_until(lambda: b"".join(arrival.data for arrival in read_arrivals(tmp_path / "r")) == stream)

    def run_gpsdecode(data):
        return subprocess.run([find_program("gpsdecode")], input=data, capture_output=True).stdout

    assert run_gpsdecode((tmp_path / "r").read_bytes()) == run_gpsdecode(stream) != b""


def test_recording_embeds_telemetry_log(data, watch_in_process, tmp_path):
    ship = data / "platforms" / "ship-seapath.log", "--telemetry", data / "platforms" / "ship-gyro.log"
    original = watch_in_process(*ship, "--outage", "300+60", "--json", "--record", "r").stdout
    assert parse_json_lines(watch_in_process("r", "--outage", "300+60", "--json").stdout) == parse_json_lines(
        original
    )
    headings = [
        [epoch.motion and epoch.motion.heading_deg for epoch in read_epochs(*log)]
        for log in ([tmp_path / "r"], ship[::2], ship[:1])
    ]
    assert headings[0] == headings[1] != headings[2]


DAY_S = 86_400


def record_days(directory, days, budget_bytes=1e9, pattern="%Y/%m-%d.nmea"):
    """Record 1,000 bytes on each of `days`, counted from 1970."""
    now_s = days[0] * DAY_S
    with closing(
        Recorder(str(directory / pattern), budget_bytes=budget_bytes, clock=lambda: now_s)
    ) as recorder:
        for day in days:
            now_s = day * DAY_S
            recorder.write(Arrival("data", now_s, "main", b"%999d\n" % day))
            os.utime(directory / time.strftime(pattern, time.gmtime(now_s)), (now_s, now_s))


def read_days(path):
    return [int(arrival.data) for arrival in read_arrivals(path) if arrival.data]


def test_series_rotates_daily_and_appends_after_restart(tmp_path):
    record_days(tmp_path, [364, 365])
    with (tmp_path / "1971/01-01.nmea").open("ab") as file:
        file.write(b"#navwatch 3153")  # a power failure truncated the line
    record_days(tmp_path, [365, 366])
    files = {str(path.relative_to(tmp_path)): read_days(path) for path in tmp_path.glob("*/*")}
    assert files == {"1970/12-31.nmea": [364], "1971/01-01.nmea": [365, 365], "1971/01-02.nmea": [366]}


def test_budget_deletes_oldest_files_and_keeps_user_files(tmp_path):
    record_days(tmp_path, [10, 11])
    directory = tmp_path / "1970"
    user_files = {
        "01-01.nmea": b"$GPGLL" * 9999,
        "01-02.nmea": (directory / "01-11.nmea").read_bytes(),
        "01-03.nmea": VERSION_1,
    }
    for name, content in user_files.items():
        (directory / name).write_bytes(content)
        os.utime(directory / name, (0, 0))
    record_days(tmp_path, [12, 13, 14], budget_bytes=3500)
    assert {path.name for path in directory.iterdir()} == {
        *user_files,
        "01-13.nmea",
        "01-14.nmea",
        "01-15.nmea",
    }
    with pytest.raises(InputError, match="not part of this recording"):
        record_days(tmp_path, [0])
    assert all((directory / name).read_bytes() == content for name, content in user_files.items())


def read_files(directory):
    return {path: path.read_bytes() for path in directory.rglob("*") if path.is_file()}


@pytest.mark.parametrize(
    ("pattern", "other_pattern"),
    [
        ("%Y-%m-%d.nmea", "%Y-%m-%d-aft.nmea"),
        ("%Y-%m-%d.nmea", "aft-%Y-%m-%d.nmea"),
        ("%F", "%F.aft"),
        ("%Y/%m-%d.nmea", "aft/%m-%d.nmea"),
        ("%Y/%m-%d.nmea", "1970/%m-%d.nmea"),
        ("%Y-%m-%d.nmea", "%Y-%d-%m.nmea"),
        ("%Y-%m-%d-%H.nmea", "%Y-%m-%d-01.nmea"),
        ("%s.nmea", "%Y%m%d.nmea"),
    ],
)
def test_budget_neither_deletes_nor_counts_files_of_another_series(tmp_path, pattern, other_pattern):
    record_days(tmp_path, [1, 2, 3], pattern=other_pattern)
    other_files = read_files(tmp_path)
    record_days(tmp_path, [20, 21, 22, 23], budget_bytes=3500, pattern=pattern)
    files = read_files(tmp_path)
    assert other_files.items() <= files.items()
    assert sorted(read_days(path) for path in files.keys() - other_files.keys()) == [[21], [22], [23]]


@pytest.mark.parametrize(
    "pattern", ["%e", "%-d.nmea", "%D.nmea", "%d %b %I%p %Z", "100%%-%j", "[a]*/%d", ".%d", "./a//%Y/b/%d"]
)
def test_budget_applies_to_any_strftime_pattern(tmp_path, pattern):
    record_days(tmp_path, [20, 21], pattern=pattern)
    record_days(tmp_path, [22, 23], budget_bytes=3500, pattern=pattern)
    assert sorted(map(read_days, read_files(tmp_path))) == [[21], [22], [23]]


@pytest.mark.parametrize(
    "name", ["keep/01-11.nmea", "1969/01-11.nmea", "1970/01-11-storm.nmea", "1970/11.nmea", "1970/1-11.nmea"]
)
def test_budget_keeps_moved_or_renamed_file(tmp_path, name):
    record_days(tmp_path, [10])
    (tmp_path / name).parent.mkdir(exist_ok=True)
    (tmp_path / "1970/01-11.nmea").rename(tmp_path / name)
    record_days(tmp_path, [20, 21], budget_bytes=1500)
    assert sorted(map(read_days, read_files(tmp_path))) == [[10], [21]]


def test_budget_applies_after_whole_series_is_moved_and_touched(tmp_path):
    record_days(tmp_path / "before", [10])
    (tmp_path / "before").rename(tmp_path / "after")
    os.utime(tmp_path / "after/1970/01-11.nmea")
    record_days(tmp_path / "after", [20], budget_bytes=1500)
    assert [*map(read_days, read_files(tmp_path))] == [[20]]


def test_budget_keeps_file_that_another_run_is_writing(tmp_path):
    with closing(Recorder(str(tmp_path / "%Y/%m-%d.nmea"), clock=lambda: 0)) as other_run:
        other_run.write(Arrival("data", 0, "main", b"%999d\n" % 0))
        record_days(tmp_path, [20, 21], budget_bytes=1500)
    assert sorted(map(read_days, read_files(tmp_path))) == [[0], [21]]


def test_series_does_not_append_to_file_of_another_series(tmp_path):
    record_days(tmp_path, [0], pattern="%d-%m.nmea")
    with pytest.raises(InputError, match="not part of this recording"):
        record_days(tmp_path, [0], pattern="%m-%d.nmea")


def test_series_of_release_0_2_0_is_continued_and_only_its_files_are_deleted(tmp_path):
    days_by_name = {"01-02.nmea": 1, "01-02-aft.nmea": 1, "02-01.nmea": 1, "01-03.nmea": 2, "01-04.nmea": 3}
    for name, day in days_by_name.items():
        (tmp_path / name).write_bytes(
            b"#navwatch-recording 2 series %b\n#navwatch 0.0 main data\n%999d\n" % (name.encode(), day)
        )
        os.utime(tmp_path / name, (day * DAY_S, day * DAY_S))
    record_days(tmp_path, [3], budget_bytes=3500, pattern="%m-%d.nmea")
    assert {path.name: read_days(path) for path in tmp_path.iterdir()} == {
        "01-02-aft.nmea": [1],
        "02-01.nmea": [1],
        "01-03.nmea": [2],
        "01-04.nmea": [3, 3],
    }


def test_single_file_never_exceeds_budget(tmp_path):
    with pytest.raises(OSError, match="budget"):
        record_days(tmp_path, [0] * 9, budget_bytes=3500)
    assert read_days(tmp_path / "1970/01-01.nmea") == [0] * 3


def test_rejects_file_locked_by_another_run(tmp_path):
    with closing(Recorder(str(tmp_path / "%Y"))), pytest.raises(InputError, match="another navwatch"):
        Recorder(str(tmp_path / "%Y"))


@pytest.mark.parametrize("suffix", ["ubx", "tlog", "bin", "ulg"])
def test_recording_of_binary_log_gives_same_records(data, watch_in_process, tmp_path, suffix):
    log = min(data.glob(f"*/*.{suffix}*"), key=lambda path: path.stat().st_size)
    (tmp_path / "log").write_bytes(log.read_bytes()[: 5 * CHUNK_BYTES])
    original = watch_in_process("log", "--json", "--record", "r").stdout
    assert watch_in_process("r", "--json").stdout == original


def test_recording_embeds_second_receiver_log(watch_in_process, tmp_path):
    (tmp_path / "one").write_bytes(b"".join(build_nmea_cycles(30, lost=range(10, 30))))
    (tmp_path / "two").write_bytes(b"".join(build_nmea_cycles(30)))
    original = watch_in_process("one", "--second", "two", "--json", "--record", "r").stdout
    assert watch_in_process("r", "--json").stdout == original != watch_in_process("one", "--json").stdout


def test_recording_embeds_log_redirected_to_standard_input(watch_in_process, tmp_path):
    (tmp_path / "one").write_bytes(b"".join(build_nmea_cycles(600, lost=range(10, 600))))
    (tmp_path / "two").write_bytes(b"".join(build_nmea_cycles(600)))
    assert (tmp_path / "two").stat().st_size > CHUNK_BYTES
    with (tmp_path / "two").open("rb") as log:
        command = [sys.executable, "-m", "navwatch", "watch", "one", "--second=-", "--json", "--record=r"]
        original = subprocess.check_output(command, stdin=log, cwd=tmp_path, text=True)
    expected = watch_in_process("one", "--second", "two", "--json").stdout
    assert original.splitlines() == expected.splitlines()
    assert watch_in_process("r", "--json").stdout.splitlines() == expected.splitlines()


@pytest.mark.parametrize(
    ("name", "expected"),
    [("100%%.nmea", "100%.nmea"), ("100%%d.nmea", "100%d.nmea"), ("100%.nmea", "100%.nmea")],
)
def test_name_without_date_field_gives_one_file_and_unescapes_percent(tmp_path, name, expected):
    Recorder(str(tmp_path / name)).close()
    assert [path.name for path in tmp_path.iterdir()] == [expected]
    with pytest.raises(InputError, match="never overwritten"):
        Recorder(str(tmp_path / name))
