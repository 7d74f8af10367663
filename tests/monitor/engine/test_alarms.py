"""Alarms, limit events and `reserve_s`."""

from copy import replace

import pytest

from navwatch.monitor.epoch import Epoch
from navwatch.monitor.records import Event
from tests.tracks import MonitorRun, run_monitor, simulate_track

BOAT, JET = simulate_track(1000), simulate_track(700, speed_mps=230.0)


def list_alarms(run: MonitorRun):
    return [(event.event[6:], event.alarm) for event in run.get_events("alarm_raised", "alarm_cleared")]


def test_rejected_fix_raises_one_alarm_after_2_s_and_clears_after_delay():
    run = run_monitor(BOAT, "400+20:jump=3000", limit_m=5000.0)
    assert list_alarms(run) == [("raised", "fix_doubted"), ("cleared", "fix_doubted")]
    raised, cleared = run.get_events("alarm_raised", "alarm_cleared")
    assert (raised.t_s, cleared.t_s) == (402, 464)
    assert "jumped 3.0 km" in raised.message


def test_outage_after_rejected_fix_does_not_clear_alarm():
    run = run_monitor(BOAT, "400+20:jump=3000", outages=["420+200"], limit_m=50_000.0)
    assert [event.t_s for event in run.get_events("alarm_cleared")] == [664]


def test_3_s_outage_raises_no_alarm_at_jet_speed():
    run = run_monitor(JET, outages=["400+3"], limit_m=6.0)
    assert run.get_events("limit_exceeded") and list_alarms(run) == []


def test_intermittent_fix_raises_one_alarm():
    run = run_monitor(JET, outages=[f"{start_s}+14" for start_s in range(200, 600, 20)], limit_m=30.0)
    assert list_alarms(run) == [("raised", "limit_passed"), ("cleared", "limit_passed")]


def test_long_outage_raises_limit_near_then_limit_passed():
    run = run_monitor(BOAT, outages=["400+400"], limit_m=300.0)
    assert list_alarms(run)[:2] == [("raised", "limit_near"), ("raised", "limit_passed")]
    assert sorted(list_alarms(run)[2:]) == [("cleared", "limit_near"), ("cleared", "limit_passed")]
    events = run.get_events("limit_warning", "limit_exceeded", "limit_cleared")
    assert [run.records_by_time[event.t_s].trust.limit for event in events] == ["near", "passed", "clear"]


def test_silent_live_source_raises_no_first_fix_alarm():
    run = MonitorRun([Epoch(0.0, is_silent=True)] * 100 + BOAT[:5])
    assert list_alarms(run) == [("raised", "no_first_fix"), ("cleared", "no_first_fix")]


def test_accuracy_oscillating_around_limit_emits_one_event():
    run = MonitorRun([replace(epoch, position_sigma_m=40.0 + 2 * (epoch.t_s % 2)) for epoch in BOAT[:100]])
    assert [event.event for event in run.get_events("limit_warning", "limit_exceeded", "limit_cleared")] == [
        "limit_exceeded"
    ]


def test_accuracy_from_reports_receiver_hdop_or_assumed():
    fix = BOAT[0]
    fixes = [replace(fix, position_sigma_m=1.0), fix, replace(fix, receiver_dop=None)]
    assert [MonitorRun([fix]).records_by_time[0].trust.accuracy_from for fix in fixes] == [
        "receiver",
        "hdop",
        "assumed",
    ]


@pytest.mark.parametrize("unit", [None, "tactical"])
def test_reserve_predicts_time_to_limit_exceeded(unit):
    run = run_monitor(simulate_track(1000, instruments=True), outages=["600+400"], unit=unit, limit_m=50.0)
    assert run.records_by_time[599].trust.reserve_s == pytest.approx(
        run.get_events("limit_exceeded")[0].t_s - 599, rel=0.25
    )
    assert run.records_by_time[600].trust.reserve_s is None


def test_every_event_has_utc_and_position():
    epochs_with_utc = [replace(epoch, utc=f"at {epoch.t_s}") for epoch in BOAT]
    run = run_monitor(epochs_with_utc, "400+200:jump=3000")
    events = [record for record in run.records if isinstance(record, Event)]
    assert len(events) > 6
    for event in events:
        record = run.records_by_time[event.t_s]
        assert (event.utc, event.lat_deg, event.lon_deg) == (
            record.utc,
            record.trust.lat_deg,
            record.trust.lon_deg,
        )


def test_second_fault_raises_new_alarm_before_first_is_cleared():
    run = run_monitor(BOAT, "400+20:jump=3000", "440+20:jump=5000", limit_m=5000.0)
    assert [event.t_s for event in run.get_events("alarm_raised")] == [402, 442]
    assert [event.t_s for event in run.get_events("alarm_cleared")] == [504]


def test_outage_does_not_count_towards_the_delay_of_a_suspect_fix():
    run = run_monitor(BOAT, "400+end:jump=60", outages=["402+14"], limit_m=5000.0)
    assert all(event.t_s >= 424 for event in run.get_events("alarm_raised"))


def test_limit_near_is_raised_during_another_alarm():
    run = run_monitor(BOAT, "400+end:jump=3000", limit_m=300.0)
    assert [alarm for _, alarm in list_alarms(run)] == ["fix_doubted", "limit_near", "limit_passed"]
