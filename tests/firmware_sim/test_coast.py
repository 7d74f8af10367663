from math import inf, isnan, nan

import numpy as np
import pytest

from navwatch.config.settings import Settings
from navwatch.firmware_sim.kinds.coast import MODE_BY_VERDICT, REASONS, VEHICLES
from navwatch.models import modelfile
from navwatch.models.earth import compute_distance_m
from navwatch.monitor.onboard.coast_reference import build_onboard_fields
from navwatch.monitor.onboard.export import build_onboard_file
from navwatch.monitor.onboard.verify import compare_with_host
from navwatch.monitor.records import EpochRecord
from navwatch.monitor.run.factory import build_monitor
from tests.coast_board import (
    BAD_INPUT,
    COASTING,
    DAMAGED,
    DOUBTING,
    OK,
    OUTSIDE_ENVELOPE,
    REFUSING,
    TRACKING,
    CoastBoard,
)
from tests.onboard_support import export_model, open_native_link, replace_model_fields
from tests.trajectories import (
    MODEL,
    convert_to_true_heading,
    make_coasting_estimator,
    replace_fields,
    run_outage,
    simulate_legs,
)

BOAT_LEGS = [(900, 40, 3.0), (600, 100, 2.5)]


def build_model():
    return export_model("coast")


def run_board(epochs, reference=None, board=None, start_s=0.0):
    """Return the modes, the position errors against `reference`, and the radii."""
    board, rows = board or CoastBoard(build_model()), []
    for epoch, reference_epoch in zip(epochs, reference or epochs, strict=True):
        if epoch.motion:
            board.set_instruments(epoch.motion.heading_deg, epoch.motion.log_speed_mps)
        fix = epoch.lat_deg, epoch.lon_deg, epoch.speed_mps, epoch.course_deg, None
        position = board.process_epoch(start_s + epoch.t_s, fix if epoch.fix == "gnss" else None)
        assert board.status == OK
        rows.append(
            (
                position.mode,
                compute_distance_m(
                    position.lat_deg, position.lon_deg, reference_epoch.lat_deg, reference_epoch.lon_deg
                ),
                position.radius95_m,
            )
        )
    return np.array(rows).T


def inject_jump(epochs, from_s, to_s=inf, jump_m=2000):
    return replace_fields(epochs, from_s, to_s, lat_deg=lambda epoch: epoch.lat_deg + jump_m / 111_200)


def test_runtime_matches_host_engine_on_random_trials():
    agreement = compare_with_host(open_native_link(build_model()), build_model(), 2000, 0)
    assert agreement.passed and agreement.predictions > 1750


def test_self_test_detects_modified_weights():
    assert CoastBoard(build_model()).run_self_test() == OK
    assert (
        CoastBoard(replace_model_fields(build_model(), "lssvm", weights=MODEL.weights * 1.02)).run_self_test()
        != OK
    )


@pytest.mark.parametrize("compass_deg", [None, 3])
@pytest.mark.parametrize("period_s", [0.1, 1.0])
def test_outage_radius_and_position_match_host(compass_deg, period_s):
    epochs = convert_to_true_heading(
        simulate_legs([(400, 100, 3.0), *BOAT_LEGS], period_s, 0.2 - 0.3j, compass_deg)
    )
    modes, errors_m, radii_m = run_board(replace_fields(epochs, 1600, fix="none"))
    _, host_errors_m, host_radii_m = run_outage(epochs, 1600)
    assert modes[-1] == COASTING and modes[0] == TRACKING
    assert radii_m[-1] == pytest.approx(host_radii_m[-1], rel=0.02)
    assert errors_m[-1] == pytest.approx(host_errors_m[-1], abs=3)


@pytest.mark.parametrize("jump_m", [300, 20_000])
@pytest.mark.parametrize(
    "fields", [{}, {"speed_mps": None, "course_deg": None}], ids=["velocity", "positions only"]
)
def test_rejects_jump_until_fix_returns(jump_m, fields):
    reference = replace_fields(simulate_legs(BOAT_LEGS), **fields)
    modes, errors_m, radii_m = run_board(inject_jump(reference, 600, 780, jump_m), reference)
    assert set(modes[600:780]) == {REFUSING} and set(modes[:600]) == set(modes[780:]) == {TRACKING}
    assert (errors_m <= radii_m).all() and radii_m.max() < 300


def test_radius_growth_does_not_end_rejection():
    reference = simulate_legs([(40, 0, 12), (30, 0, 0), (50, 90, 14), (40, 180, 9)] * 6)
    modes, _, radii_m = run_board(inject_jump(reference, 650, 830, 500), reference)
    assert set(modes[650:830]) == {REFUSING} and radii_m[829] > 1000 and modes[830] == TRACKING


def test_bounds_error_and_recovers_after_wrong_cold_start_position():
    reference = simulate_legs(BOAT_LEGS)
    modes, errors_m, radii_m = run_board(inject_jump(reference, 0, 20, 600), reference)
    assert (errors_m <= radii_m)[20:].all() and modes[20] == DOUBTING
    assert set(modes[325:]) == {TRACKING} and radii_m[325:].max() < 11


def test_time_alone_does_not_end_rejection_of_persistent_jump():
    reference = simulate_legs([(5200, 40, 3.0)])
    modes, errors_m, radii_m = run_board(inject_jump(reference, 900), reference)
    assert set(modes[900:]) == {REFUSING} and (errors_m <= radii_m).all()


@pytest.mark.parametrize("compass_deg", [None, 0])
def test_restored_state_continues_rejection_on_new_clock_and_clears_when_fix_returns(compass_deg):
    reference = convert_to_true_heading(simulate_legs(BOAT_LEGS, compass_deg=compass_deg))
    epochs, board = inject_jump(reference, 600, 1000), CoastBoard(build_model())
    run_board(epochs[:600], board=board)
    revision = board.get_trust().revision
    run_board(epochs[600:700], board=board)
    assert board.get_trust().revision == revision + 1
    saved, restarted = board.save_state(), CoastBoard(build_model())
    assert restarted.restore_state(saved + b"\xff" * 64, 0.0, 21.0) == OK
    modes, errors_m, radii_m = results = run_board(epochs[720:], reference[720:], restarted, start_s=-720.0)
    assert set(modes[:280]) == {REFUSING} and set(modes[280:]) == {TRACKING} and (errors_m <= radii_m).all()
    assert (results == run_board(epochs[720:], reference[720:], board)).all()  # as after a gap with no reset


def test_restore_defaults_unknown_elapsed_time_to_one_day_and_rejects_corrupt_state():
    board, restarted = CoastBoard(build_model()), CoastBoard(build_model())
    run_board(simulate_legs([(200, 40, 3.0)]), board=board)
    saved = board.save_state()
    for damaged in (b"", bytes(len(saved)), b"\xff" * len(saved), saved[:-4], saved[:-1] + b"\x55"):
        assert restarted.restore_state(damaged, 0.0, 1.0) == DAMAGED
    assert restarted.restore_state(saved, 0.0, nan) == OK
    assert (
        restarted.process_epoch(0.0).radius95_m == board.process_epoch(199 + 86_400).radius95_m > 3 * 86_400
    )


def test_accept_call_ends_rejection():
    epochs, board = inject_jump(simulate_legs(BOAT_LEGS), 900), CoastBoard(build_model())
    assert run_board(epochs[:910], board=board)[0][-1] == REFUSING
    board.accept_next_fix()
    modes, errors_m, radii_m = run_board(epochs[910:], board=board)
    assert set(modes) == {TRACKING} and errors_m.max() < 0.1 and radii_m.max() < 11


@pytest.mark.parametrize("jump_m", [60, 2000])
def test_given_reference_flags_spoofed_first_fix_as_host_does(jump_m):
    reference = simulate_legs([(300, 0, 0.0)])
    epochs, antenna = inject_jump(reference, 0, 150, jump_m), (reference[0].lat_deg, reference[0].lon_deg)
    monitor = build_monitor(Settings(reference_position="{},{}".format(*antenna)))
    records = [
        each for epoch in epochs for each in monitor.process_epoch(epoch) if isinstance(each, EpochRecord)
    ]
    board, start_s = CoastBoard(build_model(), VEHICLES.index("fixed")), 3e6
    assert board.set_reference(start_s - 1, *antenna) == OK
    modes, errors_m, radii_m = run_board(epochs, reference, board, start_s)
    assert TRACKING not in modes[:150] and modes[-1] == TRACKING and (errors_m <= radii_m).all()
    assert modes.tolist() == [MODE_BY_VERDICT[each.trust.verdict] for each in records]
    assert radii_m == pytest.approx([each.trust.radius95_m for each in records], rel=0.01)


def test_reference_requires_fixed_vehicle_and_valid_position():
    assert CoastBoard(build_model()).set_reference(0, 48.0, -3.0) == BAD_INPUT
    assert CoastBoard(build_model(), VEHICLES.index("fixed")).set_reference(0, 91.0, -3.0) == BAD_INPUT


def test_clock_drift_reported_as_steps_is_flagged_until_clock_steps_back():
    board, epochs = CoastBoard(build_model()), simulate_legs([(400, 40, 3.0)])
    for start, step_s in (0, 0.0), (100, 3.1), (200, 3.1), (300, -6.2):
        assert board.set_clock_step(step_s) == OK
        run_board(epochs[start : start + 100], board=board)
        assert board.get_trust().reasons == (step_s > 0) << REASONS.index("time")


def test_calibration_ignores_partial_block_of_previous_track():
    old_track = convert_to_true_heading(simulate_legs([(18, 40, 3.0)], compass_deg=0, current_mps=2j))
    new_track = convert_to_true_heading(simulate_legs([(40, 130, 3.0), (60, 220, 3.0)], compass_deg=0))
    new_track, results = replace_fields(new_track, 40, fix="none"), []
    for epochs in (old_track, replace_fields(old_track, motion=None)):
        board = CoastBoard(build_model())
        run_board(epochs, board=board)
        board.accept_next_fix()
        results.append(run_board(new_track, board=board, start_s=18.0))
    assert results[0] == pytest.approx(results[1], abs=0.05)


def test_radius_holds_vehicle_that_returns_far_from_reckoned_position():
    reference = simulate_legs([(600, 0, 25), (400, 180, 25)])
    modes, errors_m, radii_m = run_board(replace_fields(reference, 600, 900, fix="none"), reference)
    assert REFUSING not in modes and (errors_m <= radii_m)[900:].all()


def test_handles_clock_wraparound_and_date_line_crossing():
    at_meridian, at_date_line = (
        replace_fields(simulate_legs([(900, 90, 3.0)], start=(0.0, lon)), 600, fix="none")
        for lon in (0.0, 179.98)
    )
    assert run_board(at_date_line, start_s=2**32 / 1000 - 700) == pytest.approx(
        run_board(at_meridian), abs=0.2, rel=0.01
    )


def test_rejects_jump_when_track_age_exceeds_clock_range():
    board, wrap_s = CoastBoard(build_model()), 2**32 // 1000
    for t_s in [*range(0, wrap_s - 4000, 86_400), *range(wrap_s - 4000, wrap_s + 10, 10)]:
        assert board.process_epoch(t_s, (48.0, -3.0, 0.0, 0.0, 5.0)).mode == TRACKING
    modes = [board.process_epoch(wrap_s + t_s, (48.1, -3.0, 0.0, 0.0, 5.0)).mode for t_s in range(10, 200)]
    assert set(modes) == {REFUSING}


def test_countdown_matches_time_when_radius_reaches_limit():
    board, epochs = CoastBoard(build_model()), simulate_legs([(1500, 40, 3.0)])
    run_board(epochs[:300], board=board)
    countdown_s = board.compute_seconds_to_limit(100)
    _, _, radii_m = run_board(replace_fields(epochs[300:], fix="none"), board=board)
    assert (
        np.argmax(radii_m >= 100) == pytest.approx(countdown_s, abs=1)
        and board.compute_seconds_to_limit(100) == 0
    )


def test_exported_state_sets_learned_max_speed():
    estimator = make_coasting_estimator()
    for epoch in simulate_legs([(600, 0, 40)]):
        estimator.process_fix(epoch)
    model_with_state = build_onboard_file(
        "coast", build_onboard_fields(MODEL.to_fields(), modelfile.Fields(estimator.export_state()))
    )
    parked = replace_fields(simulate_legs([(400, 0, 0)]), 100, fix="none")
    assert run_board(parked, board=CoastBoard(model_with_state))[2][-1] == pytest.approx(
        0.75 * 40 * 300, rel=0.03
    )


def test_returns_no_position_before_first_fix_or_for_invalid_input():
    board = CoastBoard(build_model())
    assert isnan(board.process_epoch(0).radius95_m) and board.status == OUTSIDE_ENVELOPE
    assert isnan(board.compute_seconds_to_limit(100)) and board.set_instruments(inf, 1) == BAD_INPUT
    for fix in ((91, 0, 1, 0, 1), (0, 181, 1, 0, 1), (0, 0, inf, 0, 1), (0, 0, 1, inf, 1), (0, 0, 1, 0, inf)):
        assert isnan(board.process_epoch(1, fix).radius95_m) and board.status == BAD_INPUT
    assert board.process_epoch(10, (84.9, 0, 250, 0, 5)).radius95_m == 5
    assert isnan(board.process_epoch(9).radius95_m) and board.status == BAD_INPUT
    assert board.process_epoch(20).mode == COASTING


def test_dead_reckons_along_great_circle_over_pole():
    board = CoastBoard(build_model())
    board.process_epoch(0, (89.0, 10.0, 250, 0, 5))
    position = [board.process_epoch(t_s) for t_s in range(1, 894)][-1]  # 2° of the meridian at 250 m/s
    assert compute_distance_m(position.lat_deg, position.lon_deg, 89.0, -170.0) < 250
