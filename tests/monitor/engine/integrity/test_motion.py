"""Frozen positions, circles, the vehicle's envelope, altitude and the reference position."""

from copy import replace
from random import Random

import pytest

import navwatch
from navwatch.models.earth import move_position
from navwatch.monitor.epoch import Epoch, ReceiverStatus
from tests.tracks import MonitorRun, inject_faults, run_monitor, shift_position, simulate_track

BOAT, CAR = simulate_track(900), simulate_track(900, speed_mps=24.0)
ANTENNA = [replace(epoch, altitude_m=40.0) for epoch in simulate_track(900, speed_mps=0.0)]


def drive_north(speeds_mps):
    epochs, north_m, last_mps = [], 0.0, speeds_mps[0]
    for t_s, speed_mps in enumerate(speeds_mps):
        north_m, last_mps = north_m + (speed_mps + last_mps) / 2, speed_mps
        lat_deg, lon_deg = move_position(54.0, 10.0, north_m, 0.0)
        epochs.append(Epoch(float(t_s), None, None, None, "gnss", lat_deg, lon_deg, None, speed_mps, 0.0))
    return epochs


@pytest.mark.parametrize("truth", [BOAT, CAR], ids=["boat", "car"])
@pytest.mark.parametrize("fault", ["freeze", "freeze=0", "circle"])
def test_freeze_or_circle_is_flagged_until_it_ends(truth, fault):
    run = run_monitor(truth, f"400+180:{fault}")
    assert "trusted" not in run.get_verdicts(412, 580)
    assert run.get_verdicts(580) == {"trusted"}
    assert run.find_misleading_times_s() == []


@pytest.mark.parametrize("fault", ["freeze", "freeze=0", "circle"])
def test_persistent_freeze_or_circle_is_never_trusted(fault):
    assert "trusted" not in run_monitor(simulate_track(8000), f"400+end:{fault}").get_verdicts(412)


def test_circle_that_begins_in_an_outage_is_flagged():
    run = run_monitor(simulate_track(900, speed_mps=12.0), "410+180:circle", outages=["400+20"])
    assert "trusted" not in run.get_verdicts(432, 590)


def test_circle_at_the_vehicles_own_speed_is_flagged_unless_the_feed_never_had_noise():
    run = run_monitor(simulate_track(700, speed_mps=29.6), "400+180:circle")
    assert (run.get_verdicts(410, 580), run.get_verdicts(580)) == ({"suspect"}, {"trusted"})
    simulated = drive_north([20.0 + 0.1 * t_s for t_s in range(99)] + [29.8] * 300)
    assert run_monitor(simulated, "200+end:circle").get_verdicts() == {"trusted"}


def test_position_hold_at_rest_is_not_frozen():
    epochs = drive_north([12.0] * 200 + [9.0, 6.0, 3.0, 1.5] + [0.0] * 200 + [2.0, 4.0, 6.0])
    assert MonitorRun(epochs).get_verdicts() == {"trusted"}


def stop_twice(seed=1):
    """A car whose fixes have 5 cm of noise, and which stops from 104 s to 164 s and from 274 s to 334 s."""
    rng, leg_mps = (
        Random(seed),
        [10.0] * 100 + [8.0, 6.0, 4.0, 2.0] + [0.0] * 60 + [1.0, 2.0, 4.0, 6.0, 8.0, 9.0],
    )
    epochs = drive_north([*leg_mps, *leg_mps, *[10.0] * 300])
    return [shift_position(epoch, rng.gauss(0, 0.05), rng.gauss(0, 0.05)) for epoch in epochs]


def test_freeze_at_rest_is_suspect_on_a_feed_that_has_noise_at_rest():
    truth = stop_twice()
    run = run_monitor(truth, "300+180:freeze")
    assert run.get_verdicts(0, 310) == run.get_verdicts(480) == {"trusted"}
    assert {trust.reasons for trust in run.get_trusts(311, 480)} == {("frozen",)}
    assert run.find_misleading_times_s() == []


def test_receiver_that_held_its_solution_briefly_can_hold_it_for_long():
    assert run_monitor(stop_twice(), "150+6:freeze", "280+50:freeze").get_verdicts() == {"trusted"}


def test_fixed_antenna_can_repeat_its_surveyed_position():
    antenna = stop_twice()[104:164] * 4
    antenna = [replace(epoch, t_s=float(t_s)) for t_s, epoch in enumerate(antenna)]
    assert run_monitor(antenna, "150+end:freeze", vehicle="fixed").get_verdicts() == {"trusted"}


def test_slide_is_seen_against_a_speed_without_a_course():
    truth = [replace(epoch, course_deg=None) for epoch in CAR]
    assert MonitorRun(truth).get_verdicts() == {"trusted"}
    run = run_monitor(truth, "400+180:slide=6,bearing=70")
    assert "trusted" not in run.get_verdicts(420, 580)
    assert run.find_misleading_times_s() == []


def test_freeze_has_a_wider_radius_than_an_outage_and_ends_as_one_does():
    truth = drive_north([12.0] * 400 + [7.0] * 300)
    frozen, outage = run_monitor(truth, "390+180:freeze"), run_monitor(truth, outages=["391+179"])
    radii_m = [run.records_by_time[560].trust.radius95_m for run in (frozen, outage)]
    assert radii_m[0] == pytest.approx(1.25 * radii_m[1], rel=0.02)
    assert frozen.get_verdicts(570) == outage.get_verdicts(570) == {"trusted"}


def test_slide_stays_flagged_after_the_velocity_was_missing():
    observed = inject_faults(CAR, ["400+end:slide=14,ramp=15"])
    observed[395:420] = [replace(epoch, speed_mps=None, course_deg=None) for epoch in observed[395:420]]
    run = MonitorRun(observed, CAR)
    assert "trusted" not in run.get_verdicts(430)


def test_missing_speed_does_not_end_a_freeze():
    observed = inject_faults(BOAT, ["400+180:freeze"])
    observed[450:460] = [replace(epoch, speed_mps=None) for epoch in observed[450:460]]
    assert MonitorRun(observed, BOAT).get_verdicts(412, 580) == {"rejected"}


def test_truth_that_returns_under_way_after_a_freeze_at_rest_is_inside_the_radius():
    truth = drive_north([10.0] * 200 + [7.0, 4.0, 1.0] + [0.0] * 30 + [2.0, 5.0, 8.0] + [10.0] * 300)
    run = run_monitor(truth, "220+100:freeze")
    assert "rejected" not in run.get_verdicts()
    assert max(run.find_misleading_times_s()) < 320
    assert run.get_verdicts(380) == {"trusted"}


def test_position_without_a_solution_is_suspect_and_raises_no_alarm_if_brief():
    held = [
        replace(CAR[399], t_s=epoch.t_s, status=ReceiverStatus(no_solution=True)) for epoch in CAR[400:405]
    ]
    run = MonitorRun(CAR[:400] + held + CAR[405:], CAR)
    assert (run.get_verdicts(400, 405), run.get_verdicts(405)) == ({"suspect"}, {"trusted"})
    assert run.find_misleading_times_s(0) == []
    assert run.get_events("alarm_raised") == []


def test_speed_beyond_the_vehicle_is_flagged_only_for_that_vehicle():
    epochs = drive_north([3.0] * 300 + [3.0 + 0.5 * t_s for t_s in range(400)])
    assert MonitorRun(epochs).get_verdicts() == {"trusted"}
    run = MonitorRun(epochs, vehicle="boat")
    assert {trust.reasons for trust in run.get_trusts(366)} == {("envelope",)}


def test_boat_on_a_trailer_is_trusted():
    epochs = drive_north([0.0] * 200 + [0.5 * t_s for t_s in range(56)] + [28.0] * 300)
    assert MonitorRun(epochs, vehicle="boat").get_verdicts() == {"trusted"}


def test_velocity_step_is_flagged_in_its_own_second():
    run = run_monitor(BOAT, "400+100:drag=25")
    assert "envelope" in run.records_by_time[401].trust.reasons
    assert run.find_misleading_times_s() == []


def test_altitude_step_is_suspect_until_it_reverses():
    run = run_monitor([replace(epoch, altitude_m=2.0) for epoch in BOAT], "300+400:altitude=3000")
    assert {(trust.verdict, trust.reasons) for trust in run.get_trusts(300, 700)} == {
        ("suspect", ("altitude",))
    }
    assert (run.get_verdicts(700), run.get_cleared_by()) == ({"trusted"}, ["offset_reversed"])


def test_gradual_climb_is_flagged_only_for_a_vessel():
    afloat = [replace(epoch, altitude_m=1900.0) for epoch in BOAT]  # a mountain lake
    assert MonitorRun(afloat, vehicle="boat").get_verdicts() == {"trusted"}
    fault = "300+end:altitude=1000,ramp=200"
    assert run_monitor(afloat, fault).get_verdicts() == {"trusted"}
    assert run_monitor(afloat, fault, vehicle="boat").get_verdicts(340) == {"suspect"}


def test_fixed_antenna_surveys_itself_and_flags_a_drag_within_30_m():
    run = run_monitor(ANTENNA, "400+300:drag=0.5", vehicle="fixed")
    assert run.get_verdicts(0, 400) == run.get_verdicts(700) == {"trusted"}
    assert "trusted" not in run.get_verdicts(460, 700)
    assert run.find_misleading_times_s(30) == []
    trust = run.records_by_time[690].trust
    assert (trust.verdict, trust.reasons, trust.position_from) == ("rejected", ("reference",), "reference")
    assert run.get_cleared_by() == ["reference"]


def test_given_reference_shows_a_spoofer_that_is_present_from_the_start():
    assert run_monitor(ANTENNA, "0+300:jump=500", vehicle="fixed").get_verdicts(0, 300) == {"trusted"}
    run = run_monitor(ANTENNA, "0+300:jump=500", reference_position="54,10,40")
    assert (run.get_verdicts(0, 300), run.get_verdicts(300)) == ({"rejected"}, {"trusted"})
    assert run.find_misleading_times_s(0) == []


def test_reference_height_is_tested():
    assert MonitorRun(ANTENNA[:30], reference_position=(54.0, 10.0, 900.0)).get_verdicts() == {"suspect"}


def test_accepting_a_fix_surveys_the_antenna_again():
    moved = [shift_position(epoch, 400) if epoch.t_s >= 200 else epoch for epoch in ANTENNA]
    run = run_monitor(moved, "600+end:drag=1", vehicle="fixed", accept_at_s=250)
    assert run.get_verdicts(251, 600) == {"trusted"}
    assert run.records_by_time[640].trust.reasons == ("reference",)


@pytest.mark.parametrize("text", ["54", "54,5,10,5", "91,0", "54N,10E", "nan,0", "0,0,1e9"])
def test_invalid_reference_position_gives_the_format(text):
    with pytest.raises(navwatch.InputError, match="LAT,LON"):
        next(navwatch.watch(reference_position=text))


def test_reference_position_on_a_moving_vehicle_is_an_error():
    with pytest.raises(navwatch.InputError, match="fixed antenna"):
        next(navwatch.watch(reference_position=(54, 10), vehicle="boat"))


def test_diagnostics_give_ratios_that_exceed_one_exactly_at_the_failure():
    run = run_monitor(BOAT, "400+1:jump=5000", diagnostics=True)
    ratios = {t_s: record.trust.test_ratios.get("jump", 0) for t_s, record in run.records_by_time.items()}
    assert [t_s for t_s, ratio in ratios.items() if ratio > 1] == [400, 401]
    assert 0 < run.records_by_time[300].trust.test_ratios["velocity"] < 1
