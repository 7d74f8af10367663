"""Steps and drift of the receiver's clock, late fixes, and `restart_on_rewind`."""

from copy import replace

import pytest

from tests.tracks import MonitorRun, shift_position, simulate_track

BOAT = simulate_track(2500)


def add_clock_steps(epochs, steps_s):
    return [
        replace(epoch, after_clock_step=True, clock_step_s=steps_s[epoch.t_s])
        if epoch.t_s in steps_s
        else epoch
        for epoch in epochs
    ]


def add_arrivals(epochs, compute_arrival_s):
    return [replace(epoch, arrival_s=1.8e9 + compute_arrival_s(epoch.t_s)) for epoch in epochs]


@pytest.mark.parametrize("step_s", [5.0, -5.0, 3600.0, -3600.0])
def test_clock_step_is_suspect_until_it_reverses(step_s):
    run = MonitorRun(add_clock_steps(BOAT, {1200: step_s, 2300: -step_s}))
    assert {trust.reasons for trust in run.get_trusts(1200, 2300)} == {("time",)}
    assert (run.get_verdicts(2300), run.get_cleared_by()) == ({"trusted"}, ["offset_reversed"])


@pytest.mark.parametrize(("step_s", "verdict"), [(-18.0, "trusted"), (-4.5, "suspect"), (-60.0, "suspect")])
def test_only_whole_leap_seconds_are_benign_in_the_first_15_minutes(step_s, verdict):
    assert MonitorRun(add_clock_steps(BOAT, {600: step_s})).get_verdicts(600) == {verdict}


def test_reversal_of_a_benign_step_is_benign():
    assert MonitorRun(add_clock_steps(BOAT, {600: 9.0, 1200: -9.0})).get_verdicts() == {"trusted"}


@pytest.mark.parametrize("rate", [0.5, 0.05, -0.05])
def test_clock_drift_against_arrivals_is_flagged(rate):
    run = MonitorRun(add_arrivals(BOAT[:900], lambda t_s: t_s - rate * min(max(t_s - 300, 0), 300)))
    assert run.get_verdicts(0, 300) == {"trusted"}
    assert {trust.reasons for trust in run.get_trusts(420)} == {("time",)}


@pytest.mark.parametrize(
    "compute_arrival_s",
    [
        lambda t_s: t_s / 2,
        lambda t_s: t_s * 1.001,
        lambda t_s: t_s + 86_400 * (t_s > 300),
        lambda t_s: t_s - 3600 * (t_s > 300),
        lambda t_s: t_s + max(0, 40 - (t_s - 300) / 2) * (t_s > 300),
    ],
    ids=["replay at 2x", "slow computer clock", "computer clock set forward", "set back", "backlog drains"],
)
def test_benign_arrival_patterns_are_no_clock_drift(compute_arrival_s):
    assert MonitorRun(add_arrivals(BOAT[:900], compute_arrival_s)).get_verdicts() == {"trusted"}


def test_late_fix_has_a_radius_that_covers_its_age():
    late = [replace(BOAT[t_s - 40], t_s=float(t_s), late_s=40.0) for t_s in range(440, 500)]
    run = MonitorRun(BOAT[:400] + late, BOAT)
    assert {trust.reasons for trust in run.get_trusts(440)} == {("late",)}
    assert 150 < run.compute_error_m(450) < run.records_by_time[450].trust.radius95_m


def test_looped_log_stays_flagged_unless_restart_on_rewind_is_set():
    second_lap = [replace(shift_position(epoch, 50_000), t_s=epoch.t_s + 400) for epoch in BOAT[:400]]
    looped = add_clock_steps(BOAT[:400] + second_lap, {400: -400.0})
    assert MonitorRun(looped).get_verdicts(400) == {"suspect"}
    assert MonitorRun(looped, restart_on_rewind=True).get_verdicts() == {"trusted"}
