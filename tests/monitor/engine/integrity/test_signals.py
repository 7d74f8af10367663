"""C/N0, and the receiver's own flags."""

from copy import replace

from navwatch.monitor.epoch import ReceiverStatus
from tests.tracks import (
    NOMINAL_CN0_DBHZ,
    MonitorRun,
    inject_faults,
    restart_monitor,
    run_monitor,
    set_cn0,
    shift_position,
    simulate_track,
)

BOAT = simulate_track(1200, signals=True)
UNIFORM_CN0_DBHZ = {sat: 50 + sat % 2 for sat in NOMINAL_CN0_DBHZ}
SPOOFED_CN0_DBHZ = {sat: 44 if sat < 1013 else 12 for sat in NOMINAL_CN0_DBHZ}


def replace_cn0(epochs, cn0_dbhz, start_s, end_s):
    epochs = [replace(epoch) for epoch in epochs]
    for epoch in epochs[start_s:end_s]:
        set_cn0(epoch, cn0_dbhz)
    return epochs


def set_status(epochs, start_s=0, end_s=1e9, **status):
    return [replace(e, status=ReceiverStatus(**status)) if start_s <= e.t_s < end_s else e for e in epochs]


def test_jamming_is_unknown_without_cn0_and_false_under_nominal_signals():
    assert {trust.jamming for trust in MonitorRun(simulate_track(60)).get_trusts()} == {None}
    assert {trust.jamming for trust in MonitorRun(BOAT[:60]).get_trusts(1)} == {False}


def test_jamming_is_detected_before_the_fix_is_lost():
    run = run_monitor(BOAT, "400+100:jam")
    start, end = run.get_events("jamming_start", "jamming_end")
    assert 400 < start.t_s < run.get_events("outage_start")[0].t_s
    assert 500 < end.t_s < 510
    assert run.records_by_time[500].trust.reasons == ("signals",)
    assert (run.get_verdicts(520), run.get_cleared_by()) == ({"trusted"}, ["signals_nominal"])
    assert "fix_doubted" not in [event.alarm for event in run.get_events("alarm_raised")]


def test_tunnel_is_not_jamming():
    run = run_monitor(BOAT, outages=["400+60:no_signal"])
    assert run.get_events("jamming_start") == []
    assert run.get_verdicts(460) == {"trusted"}


def test_capture_after_jamming_is_flagged_until_the_truth_returns():
    """The fix returns nearby, is drawn off, and jumps back when the spoofer stops."""
    observed = inject_faults(BOAT, ["400+100:jam", "500+240:drag=6"])
    run = MonitorRun(replace_cn0(observed, SPOOFED_CN0_DBHZ, 500, 740), BOAT)
    assert "trusted" not in run.get_verdicts(500, 740)
    assert run.find_misleading_times_s() == []
    assert run.get_verdicts(760) == {"trusted"}


def test_nominal_signals_do_not_clear_an_impossible_jump():
    assert run_monitor(BOAT, "400+60:jam", "460+end:jump=20000").get_verdicts(460) == {"rejected"}


def test_return_outside_the_bound_after_jamming_is_flagged_although_it_is_reachable():
    fast = simulate_track(900, speed_mps=70.0, signals=True)
    radius95_m = run_monitor(fast, "400+200:jam").records_by_time[599].trust.radius95_m
    run = run_monitor(fast, "400+200:jam", f"600+60:jump={-2.5 * radius95_m:.0f}")
    assert "trusted" not in run.get_verdicts(600, 660)
    assert run.get_verdicts(670) == {"trusted"}


def test_uniform_cn0_is_suspect_and_has_no_radius_from_a_cold_start():
    cold = run_monitor(replace_cn0(BOAT[:100], UNIFORM_CN0_DBHZ, 0, 100), outages=["80+20"])
    assert {(trust.verdict, trust.radius95_m) for trust in cold.get_trusts()} == {
        ("suspect", None),
        ("none", None),
    }
    assert cold.records_by_time[90].drift.seconds_to_limit == 0
    warm = MonitorRun(replace_cn0(BOAT, UNIFORM_CN0_DBHZ, 400, 600))
    assert (warm.get_verdicts(408, 600), warm.get_verdicts(620)) == ({"suspect"}, {"trusted"})


def test_saved_baseline_detects_jamming_from_the_start_of_a_run():
    no_fix = [epoch.copy_without_fix() for epoch in BOAT[:80]]
    jammed = replace_cn0(no_fix, dict.fromkeys(NOMINAL_CN0_DBHZ, 20), 0, 80)
    restarted = restart_monitor(MonitorRun(BOAT[:200]).monitor)
    assert MonitorRun(jammed, monitor=restarted).records_by_time[70].trust.jamming
    assert MonitorRun(jammed).records_by_time[70].trust.jamming is None


def test_flag_is_suspect_raises_one_alarm_and_can_be_accepted():
    run = MonitorRun(set_status(BOAT[:400], spoofing=True, jamming=True), accept_at_s=200)
    assert (run.get_verdicts(0, 201), run.get_verdicts(201)) == ({"suspect"}, {"trusted"})
    events = run.get_events("alarm_raised", "alarm_cleared")
    assert [event.event for event in events] == ["alarm_raised", "alarm_cleared"]


def test_spoofing_flag_ends_when_it_is_clear_but_not_when_it_is_unknown():
    flagged = set_status(BOAT, 400, 420, spoofing=True)
    assert MonitorRun(flagged).get_verdicts(400) == {"suspect"}
    assert MonitorRun(set_status(flagged, 420, spoofing=False)).get_verdicts(431) == {"trusted"}


def test_noise_rise_is_jamming():
    run = MonitorRun(set_status(set_status(simulate_track(200), noise_level=90.0), 100, noise_level=200.0))
    assert [run.records_by_time[t_s].trust.jamming for t_s in (99, 105)] == [False, True]


def test_flag_that_clears_does_not_clear_the_offset_made_meanwhile():
    dragged = set_status(inject_faults(BOAT, ["400+250:drag=10"]), spoofing=False)
    run = MonitorRun(set_status(dragged, 400, 500, spoofing=True), BOAT)
    assert run.find_misleading_times_s() == []
    assert (run.get_verdicts(400, 650), run.get_verdicts(650)) == ({"suspect"}, {"trusted"})


def test_outlier_during_a_spoofing_flag_does_not_change_a_later_slide():
    flagged = set_status(set_status(BOAT, spoofing=False), 400, 460, spoofing=True)
    observed = [shift_position(epoch, 8 * min(max(epoch.t_s - 440, 0), 110)) for epoch in flagged]
    for faults in ([], ["420+3:jump=2000"]):
        run = MonitorRun(inject_faults(observed, faults), BOAT)
        assert "trusted" not in run.get_verdicts(400)
        assert run.find_misleading_times_s() == []
