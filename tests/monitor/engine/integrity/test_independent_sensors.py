"""Drags, which only instruments or a second receiver can show, and the exclusion of a faulty sensor."""

from copy import replace

import pytest

from tests.tracks import MonitorRun, inject_faults, run_monitor, shift_position, simulate_track

SAILING, BOAT = simulate_track(1300, instruments=True), simulate_track(900)


def list_exclusions(run):
    return [(event.event, event.source) for event in run.get_events("sensor_excluded", "sensor_restored")]


def change_motion(epochs, start_s, **fields):
    """Each value is a function of the true `Motion`."""
    return [
        replace(
            epoch, motion=replace(epoch.motion, **{name: get(epoch.motion) for name, get in fields.items()})
        )
        if epoch.t_s >= start_s
        else epoch
        for epoch in epochs
    ]


def add_secondary(primary, secondary):
    """The secondary antenna is 15 m east of the primary one."""
    pairs = zip(primary, secondary, strict=True)
    return [replace(epoch, secondary=shift_position(other, 0.0, 15.0)) for epoch, other in pairs]


@pytest.mark.parametrize("speed_mps", [1, 3, -1])
def test_drag_is_suspect_before_it_misleads(speed_mps):
    run = run_monitor(SAILING, f"600+240:drag={speed_mps}")
    assert run.find_misleading_times_s() == []
    trust = run.records_by_time[830].trust
    assert (trust.verdict, trust.reasons) == ("suspect", ("instruments",))
    assert run.get_verdicts(0, 600) == run.get_verdicts(840) == {"trusted"}


def test_drag_stays_suspect_while_a_tide_cancels_it_and_its_end_is_still_seen():
    tide = "700+end:drag=-0.8,ramp=6400"
    run = run_monitor(simulate_track(7400, instruments=True), "600+6500:drag=1", tide)
    assert run.get_verdicts(700, 7100) == {"suspect"}
    assert run.get_verdicts(7300) == {"trusted"}


@pytest.mark.parametrize(
    "fields",
    [{"log_speed_mps": lambda _: 0.0}, {"log_speed_mps": lambda _: None}],
    ids=["stalled", "missing"],
)
def test_drag_stays_suspect_when_the_log_stops_reading(fields):
    truth = change_motion(simulate_track(3000, instruments=True), 900, **fields)
    assert run_monitor(truth, "600+end:drag=1").get_verdicts(700) == {"suspect"}


def test_log_that_fouls_gradually_leaves_no_lasting_doubt():
    epochs = simulate_track(2000, instruments=True)
    for index, epoch in enumerate(epochs[600:]):
        speed_mps = epoch.motion.log_speed_mps * max(0.0, 1 - index / 90)
        epochs[600 + index] = replace(epoch, motion=replace(epoch.motion, log_speed_mps=speed_mps))
    assert MonitorRun(epochs).get_verdicts(900) == {"trusted"}


def test_offset_left_by_a_drag_is_suspect_until_the_bound_covers_it():
    truth = simulate_track(3000, instruments=True)
    held = [shift_position(epoch, 300) if epoch.t_s >= 700 else epoch for epoch in truth]
    run = MonitorRun(inject_faults(held, ["600+100:drag=3,bearing=0"]), truth)
    (_, cleared) = run.get_events("trust_changed")
    assert cleared.cleared_by == "within_bound"
    assert run.records_by_time[cleared.t_s - 1].trust.radius95_m > 2 * 250


def test_learning_from_a_drag_is_rolled_back():
    dragged = run_monitor(SAILING, "600+240:drag=1", outages=["840+120"])
    nominal = run_monitor(SAILING, outages=["600+360"])
    assert dragged.compute_error_m(959) < nominal.compute_error_m(959) + 15
    assert dragged.find_misleading_times_s() == []


def test_outage_after_a_suspect_fix_covers_both_tracks():
    """The instruments are wrong here, so the truth is the suspect track."""
    truth = inject_faults(SAILING, ["600+end:drag=3"])
    run = run_monitor(truth, outages=["800+10"])
    assert run.records_by_time[799].trust.verdict == "suspect"
    assert 500 < run.compute_error_m(800) < run.records_by_time[800].trust.radius95_m


def test_slow_drag_without_an_independent_sensor_is_not_detected():
    assert run_monitor(BOAT[:700], "400+300:drag=1").get_verdicts() == {"trusted"}


@pytest.mark.parametrize(
    "fields",
    [
        {"log_speed_mps": lambda _: 0.0},
        {"heading_deg": lambda motion: (motion.heading_deg + 90) % 360},
    ],
    ids=["fouled log", "compass step"],
)
def test_faulty_instrument_is_excluded_and_the_fix_stays_trusted(fields):
    run = MonitorRun(change_motion(SAILING, 600, **fields))
    assert run.get_verdicts() == {"trusted"}
    assert list_exclusions(run) == [("sensor_excluded", "instruments")]


def test_frozen_compass_is_excluded_in_a_turn():
    turned = simulate_track(
        500, instruments=True, start=(SAILING[599].lat_deg, SAILING[599].lon_deg), course_deg=160
    )
    truth = SAILING[:600] + [replace(epoch, t_s=epoch.t_s + 600, tod_s=epoch.tod_s + 600) for epoch in turned]
    run = MonitorRun(change_motion(truth, 500, heading_deg=lambda _: SAILING[499].motion.heading_deg))
    assert run.get_verdicts() == {"trusted"}
    assert list_exclusions(run) == [("sensor_excluded", "instruments")]


def test_instrument_that_never_agreed_is_no_evidence():
    run = MonitorRun(change_motion(SAILING, 0, log_speed_mps=lambda motion: 8 * motion.log_speed_mps))
    assert run.get_verdicts() == {"trusted"}
    assert list_exclusions(run) == [("sensor_excluded", "instruments")]


def test_antennas_at_a_constant_distance_are_trusted():
    assert MonitorRun(add_secondary(BOAT, BOAT)).get_verdicts() == {"trusted"}


def test_secondary_receiver_shows_a_drag_and_confirms_the_return():
    run = MonitorRun(add_secondary(inject_faults(BOAT, ["400+300:drag=1"]), BOAT), BOAT)
    assert run.records_by_time[550].trust.reasons == ("second_receiver",)
    assert run.find_misleading_times_s() == []
    assert (run.get_verdicts(700), run.get_cleared_by()) == ({"trusted"}, ["second_receiver"])


def test_secondary_receiver_gives_the_position_for_as_long_as_the_fix_is_rejected():
    truth = simulate_track(5000)
    run = MonitorRun(add_secondary(inject_faults(truth, ["400+end:jump=9000"]), truth), truth)
    states = {(trust.verdict, trust.position_from, trust.limit) for trust in run.get_trusts(450)}
    assert states == {("rejected", "second_receiver", "clear")}
    assert run.compute_error_m(4999) < run.records_by_time[4999].trust.radius95_m < 60


def test_secondary_receiver_that_is_dragged_far_from_the_reckoning_gives_no_position():
    secondary = [shift_position(epoch, 10 * max(epoch.t_s - 410, 0)) for epoch in BOAT]
    run = MonitorRun(add_secondary(inject_faults(BOAT, ["400+end:jump=9000"]), secondary), BOAT)
    assert run.records_by_time[600].trust.position_from == "coast"


def test_secondary_receiver_that_jumps_is_excluded_until_it_agrees():
    run = MonitorRun(add_secondary(BOAT, inject_faults(BOAT, ["400+100:jump=9000"])), BOAT)
    assert run.get_verdicts() == {"trusted"}
    assert list_exclusions(run) == [
        ("sensor_excluded", "second_receiver"),
        ("sensor_restored", "second_receiver"),
    ]


def test_secondary_receiver_that_jumps_with_the_primary_neither_confirms_nor_replaces_it():
    spoofed = inject_faults(BOAT, ["400+end:jump=9000"])
    run = MonitorRun(add_secondary(spoofed, spoofed), BOAT)
    assert {(trust.verdict, trust.position_from) for trust in run.get_trusts(400)} == {("rejected", "coast")}


def test_two_antennas_at_one_position_are_suspect():
    epochs = add_secondary(BOAT, BOAT)
    run = MonitorRun(epochs[:400] + [replace(epoch, secondary=epoch) for epoch in BOAT[400:]])
    assert {trust.reasons for trust in run.get_trusts(406)} == {("second_receiver",)}


def test_two_receivers_that_return_at_one_false_position_do_not_confirm_each_other():
    observed = inject_faults(SAILING[:900], ["460+200:jump=500"], ["400+60"])
    both = [replace(epoch, secondary=epoch) if epoch.fix == "gnss" else epoch for epoch in observed]
    assert "trusted" not in MonitorRun(both).get_verdicts(460, 660)


def test_drag_stays_suspect_after_the_secondary_receiver_is_lost_until_it_reverses():
    truth = simulate_track(1900)
    dragged = inject_faults(truth, ["400+1300:drag=3"])
    run = MonitorRun(add_secondary(dragged[:500], truth[:500]) + dragged[500:], truth)
    assert (run.get_verdicts(450, 1700), run.get_verdicts(1700)) == ({"suspect"}, {"trusted"})
    assert run.find_misleading_times_s() == []
