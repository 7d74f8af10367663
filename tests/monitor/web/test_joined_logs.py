"""Several logs give the same records as their concatenation."""

from datetime import timedelta

import pytest

from navwatch.config.settings import Settings
from navwatch.monitor.links.arrival import Arrival
from navwatch.monitor.links.recorder import Recorder
from navwatch.monitor.run.logs import JoinedLogs
from navwatch.monitor.run.session import Session
from navwatch.monitor.web.history import IncidentHistory
from tests.monitor.web.support import MIDNIGHT, make_northbound_log
from tests.support import encode_sentence

FAULTS = [
    "drag=3", "slide=8", "jump=900,ramp=80", "freeze", "circle", "clock=-3600", "clock=3600",
    "clock_drift=0.2", "delay=20,ramp=80", "jam", "corrupt=0.3",
]  # fmt: skip


def collect_records(logs):
    return [record for batch in logs.iter_batches() for record in batch.records]


@pytest.mark.parametrize(
    ("fault", "has_second_receiver"), [*((fault, False) for fault in FAULTS), ("jam", True), ("drag=3", True)]
)
def test_fault_across_join_matches_concatenated_log(tmp_path, caplog, fault, has_second_receiver):
    seconds_by_name = {"a": range(100), "b": range(100, 220), "whole": range(220), "second": range(220)}
    for name, seconds in seconds_by_name.items():
        (tmp_path / name).write_bytes(make_northbound_log(seconds))
    second = str(tmp_path / "second") if has_second_receiver else None
    settings = Settings(str(tmp_path / "whole"), faults=(f"60+100:{fault}",), second=second)
    with Session(settings) as session:
        expected = collect_records(session)
    assert collect_records(JoinedLogs(settings, [str(tmp_path / "b"), str(tmp_path / "a")])) == expected
    assert caplog.messages == []


def list_incidents(paths):
    """Return the start, the end and the last trusted fix of each."""
    history = IncidentHistory()
    for batch in JoinedLogs(Settings(), list(map(str, paths))).iter_batches():
        history.add_records(*batch)
    format_utc = history.clock.format_utc
    return [
        (
            format_utc(row.start_s),
            format_utc(row.start_s + row.duration_s),
            format_utc(row.position_s),
            row.position_deg,
        )
        for row in history.incidents.rows
    ]


@pytest.mark.parametrize("clock_offset_s", [-400 * 86_400, -86_400, -100, 7200, 3 * 86_400])
def test_log_that_starts_under_false_clock_follows_log_in_which_it_began(tmp_path, clock_offset_s):
    seconds_by_name = {"c": range(-300, 0), "b": range(60), "a": range(60, 300), "whole": range(-300, 300)}
    for name, seconds in seconds_by_name.items():
        (tmp_path / name).write_bytes(make_northbound_log(seconds, range(-60, 120), clock_offset_s))
    with Session(Settings(str(tmp_path / "whole"))) as session:
        expected = collect_records(session)
    assert collect_records(JoinedLogs(Settings(), [str(tmp_path / name) for name in "abc"])) == expected


@pytest.mark.parametrize(
    ("clock_offset_s", "restart_s"), [(-2 * 86_400, ()), (30 * 86_400, range(3600, 9000))]
)
def test_daily_recordings_give_start_end_and_last_trusted_fix_of_long_spoof(
    tmp_path, clock_offset_s, restart_s
):
    """A moored boat over three days, with one fix in 30 s. The spoof is from 21:00 to 04:00."""
    now_s = MIDNIGHT.timestamp() - 4 * 3600
    recorder = Recorder(str(tmp_path / "%d.nmea"), clock=lambda: now_s)
    for t_s in range(-4 * 3600, 86_400 + 3600, 30):
        is_spoofed, now_s = -3 * 3600 <= t_s < 4 * 3600, MIDNIGHT.timestamp() + t_s + 0.1
        time = MIDNIGHT + timedelta(seconds=t_s + clock_offset_s * is_spoofed)
        position = f"{4830 + t_s % 90 / 1e6:.5f},N,{1230 if is_spoofed else 1130:05d}.000,E"
        if t_s not in restart_s:
            fix = encode_sentence(f"GPRMC,{time:%H%M%S},A,{position},0.0,0.0,{time:%d%m%y},,")
            recorder.write(Arrival("data", now_s, data=fix))
    recorder.close()
    paths = sorted(tmp_path.iterdir(), reverse=True)
    assert len(paths) == 3
    [*startup, (*times, position_deg)] = list_incidents(paths)
    assert times == ["2024-06-15T21:00:00.000Z", "2024-06-16T04:00:00.000Z", "2024-06-15T20:59:30.000Z"]
    assert position_deg == pytest.approx((48.5, 11.5), abs=1e-5)
    assert all(
        end < "2024-06-15T20:05" for _, end, *_ in startup
    )  # until the period is known, 30 s is a silence


def test_two_receivers_that_rotate_at_midnight_are_not_crossed(tmp_path):
    for name, spoofed_s in {"fore": (), "aft": range(-999, 999)}.items():
        (tmp_path / f"15-{name}").write_bytes(make_northbound_log(range(-200, -(name == "aft")), spoofed_s))
        (tmp_path / f"16-{name}").write_bytes(make_northbound_log(range(name == "fore", 200), spoofed_s))
    assert list_incidents(tmp_path.iterdir()) == []


def test_csv_logs_are_joined_with_their_own_headings_and_no_final_newline(tmp_path):
    def format_rows(seconds):
        return "".join(
            f"\n{MIDNIGHT + timedelta(seconds=t_s):%FT%TZ},{48 + t_s / 1e5},{48 + t_s / 2e5}"
            for t_s in seconds
        )

    (tmp_path / "a.csv").write_text("utc,lat_deg,lon_deg" + format_rows(range(50)))
    (tmp_path / "b.csv").write_text(
        "utc,latitude,longitude" + format_rows(range(50, 99)), encoding="utf-8-sig"
    )
    summary = collect_records(JoinedLogs(Settings(), list(map(str, tmp_path.iterdir()))))[-1]
    assert (summary.epochs, summary.rejected, summary.outages, summary.fixes_suspect) == (99, 0, 0, 0)
