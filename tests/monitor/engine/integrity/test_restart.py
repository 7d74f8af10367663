"""Hypotheses and alarms across a restart, and the state machine's promise under any order of events."""

from copy import replace
from itertools import combinations, pairwise, product

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from navwatch.config.settings import Settings
from navwatch.models import modelfile
from navwatch.models.errors import ModelError
from navwatch.monitor.engine.integrity.detectors.base import Strength
from navwatch.monitor.engine.integrity.state_machine import find_transition
from navwatch.monitor.run.factory import build_monitor
from tests.tracks import MonitorRun, inject_faults, restart_monitor, simulate_track


def add_dates(epochs):
    return [replace(epoch, unix_s=1.8e9 + epoch.t_s, altitude_m=3.0) for epoch in epochs]


BOAT, CAR = add_dates(simulate_track(1000, instruments=True)), add_dates(simulate_track(1000, speed_mps=24.0))


def run_with_restart(observed, truth, restart_s, gap_s=5, **options):
    first = MonitorRun([epoch for epoch in observed if epoch.t_s < restart_s], truth, **options)
    remaining = [epoch for epoch in observed if epoch.t_s >= restart_s + gap_s]
    return first, MonitorRun(remaining, truth, monitor=restart_monitor(first.monitor, **options))


@pytest.mark.parametrize("truth", [BOAT, CAR], ids=["boat", "car"])
@pytest.mark.parametrize(
    "fault", ["jump=300", "jump=500000", "slide=4", "freeze", "freeze=0", "circle", "altitude=3000"]
)
def test_fault_survives_a_restart_and_its_reversal_restores_trust(truth, fault):
    first, second = run_with_restart(inject_faults(truth, [f"400+400:{fault}"]), truth, 520)
    assert "trusted" not in second.get_verdicts(0, 800)
    assert second.get_verdicts(800) == {"trusted"}
    assert second.find_misleading_times_s() == []
    alarms = [
        (event.event, event.t_s)
        for run in (first, second)
        for event in run.get_events("alarm_raised", "alarm_cleared")
        if event.alarm == "fix_doubted"
    ]
    assert alarms[0][0] == "alarm_raised"
    assert alarms[1:] == [("alarm_raised", 525), ("alarm_cleared", 844)]


def test_drag_survives_a_restart():
    _, second = run_with_restart(inject_faults(BOAT, ["400+end:drag=1"]), BOAT, 600)
    assert second.get_verdicts() == {"suspect"}


def test_drag_that_is_not_yet_detected_survives_a_restart():
    observed = inject_faults(BOAT, ["400+end:drag=1"])
    first, second = run_with_restart(observed, BOAT, 440)
    assert first.get_verdicts() == {"trusted"}
    assert second.get_verdicts(490) == {"suspect"}
    assert second.find_misleading_times_s() == []


def test_reference_track_follows_the_instruments_across_a_restart():
    observed = inject_faults(BOAT, ["400+end:jump=20000"])
    unbroken, (_, restarted) = MonitorRun(observed, BOAT), run_with_restart(observed, BOAT, 700)
    expected_m = unbroken.records_by_time[990].trust.radius95_m
    assert expected_m <= restarted.records_by_time[990].trust.radius95_m < 1.5 * expected_m
    assert restarted.compute_error_m(990) < unbroken.compute_error_m(990) + 30


def test_long_restart_gives_no_tighter_bound_than_an_outage_without_instruments():
    observed = inject_faults(BOAT, ["400+end:jump=20000"])
    _, restarted = run_with_restart(observed, BOAT, 410, gap_s=400)
    _, brief = run_with_restart(observed, BOAT, 410)
    assert restarted.records_by_time[810].trust.radius95_m > 1.5 * brief.records_by_time[810].trust.radius95_m


def test_velocity_gate_is_no_tighter_after_a_restart():
    unbroken = MonitorRun(CAR[:510], diagnostics=True)
    _, restarted = run_with_restart(CAR[:510], CAR, 500, gap_s=0, diagnostics=True)
    ratios = [run.records_by_time[503].trust.test_ratios["velocity"] for run in (unbroken, restarted)]
    assert ratios[1] == pytest.approx(ratios[0], abs=0.001)


def test_jump_during_a_restart_is_rejected():
    _, second = run_with_restart(inject_faults(BOAT, ["502+end:jump=2000"]), BOAT, 500)
    assert second.get_verdicts() == {"rejected"}


def test_jump_that_ends_during_a_restart_has_reversed():
    _, second = run_with_restart(inject_faults(BOAT, ["400+110:jump=20000"]), BOAT, 500, gap_s=300)
    assert second.get_verdicts() == {"trusted"}


def test_surveyed_position_survives_a_restart():
    antenna = add_dates(simulate_track(900, speed_mps=0.0))
    _, second = run_with_restart(
        inject_faults(antenna, ["350+end:jump=60"]), antenna, 300, 400, vehicle="fixed"
    )
    assert {trust.position_from for trust in second.get_trusts()} == {"reference"}


@pytest.mark.parametrize("shift_s", [-400, 3 * 86_400])
def test_only_a_live_run_resumes_a_state_that_it_does_not_continue(shift_s):
    spoofed = inject_faults(BOAT, ["400+end:jump=20000"])
    monitor = MonitorRun(spoofed[:500]).monitor
    later = [replace(epoch, unix_s=epoch.unix_s + shift_s) for epoch in spoofed[500:600]]
    assert MonitorRun(later, monitor=restart_monitor(monitor)).get_verdicts() == {"trusted"}
    assert MonitorRun(later, monitor=restart_monitor(monitor, live=True)).get_verdicts() == {"rejected"}


def test_run_without_a_fix_keeps_the_saved_hypotheses():
    spoofed = inject_faults(BOAT, ["400+end:jump=20000"], ["500+50"])
    idle = MonitorRun(spoofed[500:550], monitor=restart_monitor(MonitorRun(spoofed[:500]).monitor))
    assert MonitorRun(spoofed[550:], monitor=restart_monitor(idle.monitor)).get_verdicts() == {"rejected"}


@pytest.mark.parametrize(
    "fields",
    [{"offset": None}, {"alarms": ["fire"]}, {"hypotheses": {"x": {}}}, {"detectors": {"clock": {"x": 1.0}}}],
)
def test_corrupt_integrity_section_is_a_model_error(fields):
    state = MonitorRun(inject_faults(BOAT[:500], ["400+end:jump=20000"])).monitor.export_state()
    state["integrity"] |= fields
    with pytest.raises(ModelError, match="integrity"):
        build_monitor(Settings()).restore_state(
            modelfile.unpack_model(modelfile.pack_model("state", state))[1]
        )


def test_no_combination_of_bound_and_signal_evidence_ends_a_conclusive_hypothesis():
    weak = ["within_bound", "signals_nominal", "fixes_nominal"]
    for subset in (subset for size in range(4) for subset in combinations(weak, size)):
        assert find_transition(Strength.CONCLUSIVE, set(subset)) is None
    for strength, evidence in product(Strength, [set(), {"signals_nominal"}]):
        assert find_transition(strength, evidence) is None


SPANS = st.tuples(st.integers(310, 900), st.integers(1, 200)).map("{0[0]}+{0[1]}".format)
OTHER_FAULTS = st.sampled_from(["jam", "freeze", "altitude=2000", "drag=0.5", "jump=30", "jump=400000"])


@settings(max_examples=40)
@given(
    truth=st.sampled_from([BOAT, CAR]),
    distance_m=st.sampled_from([20_000, 90_000]),
    bearing_deg=st.integers(0, 359),
    faults=st.lists(st.tuples(SPANS, OTHER_FAULTS).map(":".join), max_size=3),
    outages=st.lists(SPANS, max_size=3),
    restarts_s=st.sets(st.integers(305, 990), max_size=3),
)
def test_jump_that_never_reverses_is_never_trusted(
    truth, distance_m, bearing_deg, faults, outages, restarts_s
):
    observed = inject_faults(truth, [f"300+end:jump={distance_m},bearing={bearing_deg}", *faults], outages)
    monitor, bounds_s = build_monitor(Settings()), [0, *sorted(restarts_s), 1000]
    for start_s, end_s in pairwise(bounds_s):
        run = MonitorRun(
            [epoch for epoch in observed if start_s <= epoch.t_s < end_s], truth, monitor=monitor
        )
        assert "trusted" not in run.get_verdicts(300)
        assert "fix_doubted" not in [event.alarm for event in run.get_events("alarm_cleared")]
        monitor = restart_monitor(monitor)


@settings(max_examples=25)
@given(
    distance_m=st.sampled_from([300, 1000]),
    bearing_deg=st.integers(0, 359),
    outages=st.lists(SPANS, max_size=3),
    restart_s=st.integers(305, 990),
)
def test_small_jump_is_not_cleared_by_outages_and_a_restart(distance_m, bearing_deg, outages, restart_s):
    observed = inject_faults(CAR, [f"300+end:jump={distance_m},bearing={bearing_deg}"], outages)
    for run in run_with_restart(observed, CAR, restart_s):
        assert "trusted" not in run.get_verdicts(300)


def test_restart_in_an_outage_keeps_a_position_and_a_radius():
    observed = inject_faults(BOAT, ["430+60:jump=20000"], ["400+30", "490+110"])
    _, second = run_with_restart(observed, BOAT, 520)
    assert (second.get_verdicts(0, 600), second.get_verdicts(600)) == ({"none"}, {"trusted"})
    assert second.find_misleading_times_s(0) == []


def test_receiver_that_starts_hours_later_is_acquiring_until_its_first_fix():
    later = [
        replace(epoch, unix_s=epoch.unix_s + 7200) for epoch in inject_faults(BOAT, [], ["500+40"])[500:]
    ]
    run = MonitorRun(later, monitor=restart_monitor(MonitorRun(BOAT[:500]).monitor))
    assert [run.records_by_time[t_s].mode for t_s in (539, 540)] == ["acquiring", "training"]


def test_log_without_utc_resumes_a_flagged_track_that_it_starts_on():
    spoofed = [
        replace(epoch, unix_s=None, tod_s=None) for epoch in inject_faults(BOAT, ["400+end:jump=20000"])
    ]
    monitor = MonitorRun(spoofed[:500]).monitor
    assert MonitorRun(spoofed[505:], monitor=restart_monitor(monitor)).get_verdicts() == {"rejected"}
    assert MonitorRun(spoofed[:100], monitor=restart_monitor(monitor)).get_verdicts() == {"trusted"}
