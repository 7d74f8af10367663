"""Jumps and slides: their detection, the verdict, and the evidence that ends them."""

from copy import replace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from navwatch.models.earth import compute_speed_and_course, move_position
from navwatch.monitor.epoch import Epoch
from tests.tracks import MonitorRun, inject_faults, run_monitor, shift_position, simulate_track

BOAT, CAR = simulate_track(900), simulate_track(900, speed_mps=24.0)


def remove_velocity(epochs):
    return [replace(epoch, speed_mps=None, course_deg=None) for epoch in epochs]


@settings(max_examples=15)
@given(st.floats(0, 280), st.floats(-85, 85), st.sampled_from([179.99, 0.0, -70.0]), st.booleans())
def test_nominal_track_is_trusted_at_any_position_and_speed(speed_mps, lat_deg, lon_deg, has_velocity):
    epochs = simulate_track(200, speed_mps, start=(lat_deg, lon_deg + 0.001))
    run = run_monitor(epochs if has_velocity else remove_velocity(epochs), outages=["150+20"])
    assert run.get_verdicts() == {"trusted", "none"}


def test_flight_over_pole_is_trusted():
    positions = [move_position(89.9, 10.0, 240.0 * t_s, 0.0) for t_s in range(100)]
    epochs = [
        Epoch(float(t_s), fix="gnss", lat_deg=lat, lon_deg=lon) for t_s, (lat, lon) in enumerate(positions)
    ]
    for epoch, ahead in zip(epochs, positions[1:], strict=False):
        epoch.speed_mps, epoch.course_deg = compute_speed_and_course(
            epoch.lat_deg, epoch.lon_deg, *ahead, 1.0
        )
    assert MonitorRun(epochs[:-1]).get_verdicts() == {"trusted"}


@pytest.mark.parametrize("truth", [BOAT, CAR, remove_velocity(CAR)], ids=["boat", "car", "positions only"])
@pytest.mark.parametrize("distance_m", [160, 300, 20_000, 500_000, 9_000_000])
def test_jump_is_rejected_from_its_own_epoch_until_it_reverses(truth, distance_m):
    run = run_monitor(truth, f"400+300:jump={distance_m},bearing=290")
    assert run.get_verdicts(0, 400) == run.get_verdicts(700) == {"trusted"}
    assert run.get_verdicts(400, 700) == {"rejected"}
    assert run.find_misleading_times_s() == []
    record = run.records_by_time[400]
    assert (record.mode, record.fix, record.trust.reasons) == ("prediction", "gnss", ("jump",))
    assert run.records_by_time[401].trust.radius95_m < 100
    assert [(event.t_s, event.cause) for event in run.get_events("outage_start")] == [(400, "rejected")]
    assert run.get_cleared_by() == ["offset_reversed"]


@pytest.mark.parametrize("distance_m", [300, 500_000])
def test_persistent_jump_is_still_rejected_after_three_hours(distance_m):
    run = run_monitor(simulate_track(11_000), f"300+end:jump={distance_m}")
    assert run.get_verdicts(300) == {"rejected"}
    assert run.find_misleading_times_s() == []
    assert run.get_events("alarm_cleared") == []


def test_second_jump_that_leaves_an_offset_does_not_restore_trust():
    farther = run_monitor(CAR, "400+300:jump=400", "550+150:jump=400")
    nearer = run_monitor(CAR, "400+150:jump=20000", "400+300:jump=400")
    for run in (farther, nearer):
        assert (run.get_verdicts(400, 700), run.get_verdicts(700)) == ({"rejected"}, {"trusted"})


def test_outage_during_a_jump_does_not_restore_trust():
    assert run_monitor(CAR, "400+end:jump=300", outages=["500+120"]).get_verdicts(620) == {"rejected"}


def test_jump_that_ends_in_an_outage_has_reversed():
    run = run_monitor(BOAT, "430+60:jump=20000", outages=["400+30", "490+110"])
    assert (run.get_verdicts(430, 490), run.get_verdicts(600)) == ({"rejected"}, {"trusted"})
    assert run.find_misleading_times_s() == []
    assert [(end.t_s, end.outside_radius) for end in run.get_events("outage_end")] == [(600, False)]


@pytest.mark.parametrize(("sigma_m", "distance_m", "limit_m"), [(0.02, 15, 5), (0.5, 75, 10)])
def test_gate_follows_reported_accuracy(sigma_m, distance_m, limit_m):
    accurate = [replace(epoch, position_sigma_m=sigma_m) for epoch in CAR]
    run = run_monitor(accurate, f"400+end:jump={distance_m}", limit_m=float(limit_m))
    assert (run.get_verdicts(0, 400), run.get_verdicts(400)) == ({"trusted"}, {"rejected"})
    assert run.find_misleading_times_s(limit_m) == []
    assert run_monitor(CAR, "400+end:jump=15").get_verdicts() == {"trusted"}


def test_step_of_multipath_size_is_suspect_until_the_bound_covers_it():
    run = run_monitor(BOAT, "400+end:jump=60")
    (_, cleared) = run.get_events("trust_changed")
    assert (run.get_verdicts(400, cleared.t_s), cleared.cleared_by) == ({"suspect"}, "within_bound")
    assert run.records_by_time[cleared.t_s - 1].trust.radius95_m > 100
    assert run.find_misleading_times_s(0) == list(range(int(cleared.t_s), 900))


def test_cold_start_error_is_suspect_until_fixes_are_nominal():
    run = MonitorRun([shift_position(epoch, 900) if epoch.t_s < 40 else epoch for epoch in BOAT], BOAT)
    assert run.get_verdicts(40, 70) == {"suspect"} and run.get_verdicts(345) == {"trusted"}
    assert run.records_by_time[41].trust.radius95_m > 900
    assert run.get_cleared_by() in (["signals_nominal"], ["within_bound"])


@pytest.mark.parametrize(
    ("start_s", "suspect_s", "trusted_s"), [(5, 6, 40), (40, 235, 245)], ids=["stored position", "measured"]
)
def test_small_jump_after_a_start_gains_no_more_than_a_drag(start_s, suspect_s, trusted_s):
    run = run_monitor(BOAT, f"{start_s}+end:jump=200")
    assert run.get_verdicts(start_s, suspect_s) == {"suspect"}
    assert run.get_verdicts(trusted_s) == {"trusted"}


def test_small_jump_with_a_new_velocity_does_not_reverse_a_large_offset():
    run = run_monitor(CAR, "400+end:jump=2000,bearing=0", "700+end:jump=300,bearing=90", "700+end:drag=15")
    assert "trusted" not in run.get_verdicts(400)


def test_large_jump_off_a_new_track_stays_suspect_with_a_radius_over_both():
    run = run_monitor(BOAT, "60+end:jump=20000")
    assert run.get_verdicts(60) == {"suspect"}
    assert run.find_misleading_times_s() == []


def test_truth_that_returns_after_a_false_reacquisition_is_suspect_and_inside_the_radius():
    turned = simulate_track(500, speed_mps=24.0, start=(CAR[400].lat_deg, CAR[400].lon_deg), course_deg=90.0)
    truth = CAR[:400] + [replace(epoch, t_s=epoch.t_s + 400, tod_s=epoch.tod_s + 400) for epoch in turned]
    run = run_monitor(truth, "520+200:jump=500", outages=["400+120"])
    assert (run.get_verdicts(520, 720), run.get_verdicts(720)) == ({"trusted"}, {"suspect"})
    assert max(run.find_misleading_times_s()) < 720


def test_operator_accepts_fix_and_nothing_is_scored_or_learned_from_the_jump():
    run = run_monitor(BOAT, "400+end:jump=20000", outages=["600+60"], accept_at_s=450)
    assert run.get_verdicts(451) == {"trusted", "none"}
    assert [event.t_s for event in run.get_events("fix_accepted")] == [450]
    assert run.get_cleared_by() == ["operator"]
    rejection = run.get_events("outage_end")[0]
    assert (rejection.true_error_m, rejection.radius95_m) == (None, run.records_by_time[450].drift.radius95_m)
    assert run.records_by_time[659].trust.radius95_m < 60 * 4.3  # the distance sailed in the outage


def test_outage_directly_after_accept_starts_from_accepted_fix():
    truth = [shift_position(epoch, 5000) if epoch.t_s >= 400 else epoch for epoch in BOAT]
    run = run_monitor(truth, outages=["451+30"], accept_at_s=450)
    assert run.compute_error_m(480) < run.records_by_time[480].trust.radius95_m < 1000


def test_truth_after_an_accepted_outlier_is_trusted():
    run = run_monitor(BOAT, "400+1:jump=5000", accept_at_s=400)
    assert run.get_verdicts(401) == {"trusted"}
    assert run.find_misleading_times_s() == []


@pytest.mark.parametrize(("vehicle", "verdict"), [(None, "suspect"), ("boat", "rejected")])
def test_return_after_long_gap_is_limited_by_the_vehicles_transport(vehicle, verdict):
    later = [replace(shift_position(epoch, 900_000), t_s=epoch.t_s + 7200) for epoch in BOAT[400:]]
    later[0].after_gap = True
    assert MonitorRun(BOAT[:400] + later, vehicle=vehicle).get_verdicts(7200) == {verdict}


def test_turn_in_an_outage_is_trusted():
    back = simulate_track(100, speed_mps=24.0, start=(CAR[400].lat_deg, CAR[400].lon_deg), course_deg=250.0)
    run = MonitorRun(CAR[:400] + [replace(epoch, t_s=epoch.t_s + 400, tod_s=None) for epoch in back[60:]])
    assert "rejected" not in run.get_verdicts()
    assert run.find_misleading_times_s() == []


def test_short_steady_track_does_not_exclude_a_stop():
    assert run_monitor(CAR[:30], outages=["10+20"]).records_by_time[29].trust.radius95_m > 0.6 * 24 * 20


def test_single_outlier_is_rejected_alone_and_raises_no_alarm():
    run = run_monitor(BOAT, "400+1:jump=5000")
    assert [t_s for t_s, record in run.records_by_time.items() if record.trust.verdict != "trusted"] == [400]
    assert run.get_events("alarm_raised") == []


def test_false_fixes_do_not_widen_a_later_outage():
    spoofed = run_monitor(BOAT, "400+60:circle", "400+60:jump=8000", outages=["700+60"])
    nominal = run_monitor(BOAT, outages=["700+60"])
    expected_m = nominal.records_by_time[759].drift.radius95_m
    assert spoofed.records_by_time[759].drift.radius95_m == pytest.approx(expected_m, rel=0.3)


def test_one_inaccurate_fix_does_not_mask_a_jump():
    observed = inject_faults(BOAT, ["400+180:jump=500"])
    observed[399] = replace(observed[399], position_sigma_m=1000.0)
    run = MonitorRun(observed, BOAT)
    assert (run.get_verdicts(400, 580), run.get_verdicts(580)) == ({"rejected"}, {"trusted"})


@pytest.mark.parametrize("truth", [BOAT, CAR], ids=["boat", "car"])
@pytest.mark.parametrize("speed_mps", [2, 4, 14, 30, 70])
def test_slide_is_flagged_before_it_misleads_and_trusted_when_it_reverses(truth, speed_mps):
    run = run_monitor(truth, f"400+180:slide={speed_mps},bearing=200")
    assert run.find_misleading_times_s() == []
    assert (run.get_verdicts(520, 580), run.get_verdicts(580)) == ({"rejected"}, {"trusted"})


def test_slide_that_stops_leaves_its_offset_rejected_until_it_slides_back():
    offsets_m = [5 * (min(max(t_s - 300, 0), 80) - min(max(t_s - 600, 0), 80)) for t_s in range(900)]
    run = MonitorRun(list(map(shift_position, BOAT, offsets_m, strict=True)), BOAT)
    assert (run.get_verdicts(380, 640), run.get_verdicts(780)) == ({"rejected"}, {"trusted"})
    assert run.records_by_time[500].trust.reasons == ("velocity",)
    assert run.find_misleading_times_s() == []


@pytest.mark.parametrize("scale", [0.514, 1.852, 3.6])
def test_speed_in_the_wrong_unit_is_no_slide(scale):
    run = MonitorRun([replace(epoch, speed_mps=scale * epoch.speed_mps) for epoch in BOAT])
    assert run.get_verdicts() == {"trusted"}


def test_low_speed_without_a_course_is_no_slide_and_does_not_mask_one():
    walk = [replace(epoch, course_deg=None) for epoch in simulate_track(700, speed_mps=1.5)]
    run = run_monitor(walk, "400+180:slide=14")
    assert (run.get_verdicts(0, 400), run.get_verdicts(430, 580)) == ({"trusted"}, {"rejected"})


def test_velocity_glitch_without_an_offset_leaves_no_doubt():
    epochs = [replace(epoch, speed_mps=80.0) if 400 <= epoch.t_s < 405 else epoch for epoch in BOAT]
    assert MonitorRun(epochs).get_verdicts() == {"trusted"}


def test_inertial_position_that_jumps_is_not_followed():
    truth = simulate_track(430, instruments=True)
    observed = truth[:400] + [
        replace(shift_position(epoch, 3000), fix="dead_reckoning") for epoch in truth[400:]
    ]
    run = MonitorRun(observed, truth, unit="tactical")
    assert run.find_misleading_times_s() == []
    assert run.records_by_time[410].drift.radius95_m > 3000


def test_jump_back_from_a_return_outside_the_bound_is_trusted():
    radius95_m = run_monitor(CAR, outages=["400+120"]).records_by_time[519].trust.radius95_m
    run = run_monitor(CAR, f"520+100:jump={2.5 * radius95_m:.0f}", outages=["400+120"])
    assert run.get_verdicts(620) == {"trusted"}


def test_truth_returns_to_a_feed_of_positions_from_a_spoofer_that_stands_still():
    spoofer = shift_position(CAR[400], 1900)
    held = [shift_position(replace(spoofer, t_s=epoch.t_s), 0.1 * (epoch.t_s % 3)) for epoch in CAR[400:550]]
    run = MonitorRun(remove_velocity(CAR[:400] + held + CAR[550:]), CAR)
    assert (run.get_verdicts(400, 550), run.get_verdicts(551)) == ({"rejected"}, {"trusted"})
