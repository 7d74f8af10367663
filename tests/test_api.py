import math
import threading
import time

import msgspec
import numpy as np
import pytest

import navwatch as package
from tests.feeds import build_nmea_cycles


def test_watch_yields_same_records_as_command(navwatch, tmp_path):
    log = tmp_path / "log.nmea"
    log.write_bytes(b"".join(build_nmea_cycles(60)))
    records = list(package.watch(log, unit="tactical", limit_m=20, outages=["10+40"]))
    printed = navwatch(
        "watch", log, "--json", "--unit", "tactical", "--limit", 20, "--outage", "10+40"
    ).stdout
    assert msgspec.json.Encoder().encode_lines(records).decode() == printed
    assert {type(record) for record in records} >= {package.EpochRecord, package.OutageEnd, package.Summary}


@pytest.mark.parametrize(
    ("arguments", "expected_message"),
    [({"source": "nowhere"}, "nowhere"), ({"limit_m": -1}, "limit_m"), ({"outages": "1+2"}, "outages")],
)
def test_invalid_arguments_raise_input_error(arguments, expected_message):
    with pytest.raises(package.InputError, match=expected_message):
        next(package.watch(**arguments))


def test_every_record_round_trips_through_json():
    records = list(package.watch())
    assert len({type(record) for record in records}) >= 8
    assert (
        msgspec.json.Decoder(package.Record).decode_lines(msgspec.json.Encoder().encode_lines(records))
        == records
    )


def make_fix(t_s, north_m=0.0):
    """A vehicle that goes north at 5 m/s."""
    lat_deg = 48 + (5 * t_s + north_m) / 111_200
    return {"unix_s": 1.75e9 + t_s, "lat_deg": lat_deg, "lon_deg": -3.0, "speed_mps": 5.0, "course_deg": 0.0}


def select_epochs(records):
    return [record for record in records if isinstance(record, package.EpochRecord)]


@pytest.mark.parametrize("chunk_bytes", [61, 1 << 20])
def test_monitor_gives_same_records_as_watch_for_any_chunk_size(tmp_path, chunk_bytes):
    log = b"".join(build_nmea_cycles(150, lost=range(142, 147)))
    (tmp_path / "log").write_bytes(log)
    settings = {"name": "aft", "limit_m": 20, "faults": ["130+10:jump=3000"]}
    monitor = package.Monitor(**settings)
    chunks = (memoryview(log)[start : start + chunk_bytes] for start in range(0, len(log), chunk_bytes))
    records = [record for chunk in chunks for record in monitor.process_bytes(chunk)] + monitor.close()
    assert records == list(package.watch(tmp_path / "log", **settings))
    assert {record.name for record in records if isinstance(record, package.Event)} == {"aft"}
    alarm = next(record for record in records if isinstance(record, package.AlarmEvent))
    assert (alarm.verdict, alarm.reasons) == ("rejected", ("jump",))


@pytest.mark.parametrize("live", [False, True])
@pytest.mark.parametrize("period_s", [0.1, 1.0, 10.0])
def test_each_fix_returns_its_own_epoch_also_after_gap(live, period_s):
    with package.Monitor(live=live) as monitor:
        for index in (*range(10), *range(60, 65)):
            [epoch] = select_epochs(monitor.process_fix(**make_fix(index * period_s)))
            assert (epoch.t_s, epoch.trust.verdict) == (pytest.approx(index * period_s), "trusted")


def test_monitor_rejects_jump_until_accepted_and_its_recording_replays(tmp_path):
    monitor = package.Monitor(record=tmp_path / "recording")
    records = [
        each for t_s in range(140) for each in monitor.process_fix(**make_fix(t_s, 3000 * (t_s >= 130)))
    ]
    assert [epoch.trust.verdict for epoch in select_epochs(records)] == ["trusted"] * 130 + ["rejected"] * 10
    records += monitor.accept_fix() + monitor.process_fix(**make_fix(140, 3000)) + monitor.close()
    assert select_epochs(records)[-1].trust.verdict == "trusted"
    assert list(package.watch(tmp_path / "recording")) == records


@pytest.mark.parametrize("position", [{}, {"lat_deg": math.nan, "lon_deg": math.nan}])
def test_fix_without_position_starts_outage(position):
    with package.Monitor() as monitor:
        monitor.process_fix(**make_fix(0))
        start, epoch, *_ = monitor.process_fix(unix_s=1.75e9 + 1, **position)
    assert (start.event, start.cause, epoch.mode) == ("outage_start", "no_fix", "prediction")


@pytest.mark.parametrize(
    "values",
    [{"lat_deg": 91}, {"lon_deg": math.inf}, {"unix_s": 1.75e12}, {"unix_s": math.nan}, {"fix": "3d"}],
)
def test_invalid_fix_raises_input_error_and_leaves_monitor_usable(values):
    with package.Monitor() as monitor:
        with pytest.raises(package.InputError, match=next(iter(values))):
            monitor.process_fix(**make_fix(0) | values)
        assert monitor.process_fix(**make_fix(0))[0].trust.verdict == "trusted"


def test_live_monitor_emits_complete_epochs_and_reports_silence_without_threads(monkeypatch, tmp_path):
    monkeypatch.setattr(threading.Thread, "start", lambda _thread: pytest.fail("a thread was started"))
    monkeypatch.setattr(time, "monotonic", lambda: now_s)
    now_s = 0.0
    monitor = package.Monitor(live=True, unit="tactical", state=tmp_path / "state", record=tmp_path / "rec")
    for cycle in build_nmea_cycles(10):
        now_s += 1
        records = monitor.process_bytes(cycle)
    assert [epoch.t_s for epoch in records] == [9]
    now_s += 3
    assert monitor.process_bytes(b"")[0].cause == "silence"
    assert monitor.close()[-1].outages == 1 and (tmp_path / "state").exists()


def test_closed_monitor_returns_one_summary_and_refuses_data():
    monitor = package.Monitor()
    assert [summary.epochs for summary in monitor.close()] == [0] and monitor.close() == []
    with pytest.raises(ValueError, match="closed"):
        monitor.process_bytes(b"$")


def test_monitor_refuses_unknown_setting_and_live_secondary_source():
    with pytest.raises(TypeError, match=r"`limit`.*limit_m"):
        package.Monitor(limit=5)
    with pytest.raises(package.InputError, match="must be a file"):
        package.Monitor(live=True, second="tcp://127.0.0.1:1")


def test_fix_carries_accuracy_and_satellite_count():
    with package.Monitor() as monitor:
        [epoch] = monitor.process_fix(**make_fix(0), accuracy95_m=12, satellites_used=np.int64(9))
    assert (epoch.trust.radius95_m, epoch.trust.accuracy_from) == (pytest.approx(12, rel=0.01), "receiver")
    assert epoch.satellites.used == 9
