from copy import replace

import numpy as np
import pytest

from navwatch.models import modelfile
from navwatch.models.earth import compute_distance_m
from navwatch.monitor.epoch import Epoch
from tests.trajectories import (
    convert_to_true_heading,
    make_coasting_estimator,
    replace_fields,
    run_outage,
    simulate_legs,
)

CALIBRATION_LEGS = [(500, 30, 3.0), (500, 130, 2.5), (800, 30, 3.0)]
OUTAGE_LEGS = [(40, 30, 3.0), (260, 290, 3.5)]
OUTAGE_START_S = 1800


def simulate_boat(legs=CALIBRATION_LEGS + OUTAGE_LEGS, **options) -> list[Epoch]:
    return simulate_legs(legs, **{"current_mps": 0.3 - 0.4j, "compass_deg": 20, "log_scale": 0.85} | options)


def replace_readings(epochs, from_s=0.0, to_s=np.inf, **readings):
    return replace_fields(epochs, from_s, to_s, motion=lambda epoch: replace(epoch.motion, **readings))


@pytest.mark.parametrize("compass_deg", [0, 20, -75, 180])
def test_estimates_compass_offset_log_scale_and_current(compass_deg):
    epochs = simulate_boat(compass_deg=compass_deg)
    drifts, errors_m, radii_m = run_outage(epochs, OUTAGE_START_S)
    _, unaided_errors_m, unaided_radii_m = run_outage(replace_fields(epochs, motion=None), OUTAGE_START_S)
    assert errors_m[-1] < 25 and unaided_errors_m[-1] > 1000
    assert (errors_m < radii_m).all() and radii_m[-1] < 0.5 * unaided_radii_m[-1]
    assert {drift.motion for drift in drifts} == {"telemetry"}


def test_radius_covers_first_turn_when_offset_and_current_are_not_separable():
    _, errors_m, radii_m = run_outage(
        simulate_boat([(OUTAGE_START_S, 30, 3.0), *OUTAGE_LEGS], current_mps=0.5 - 0.7j), OUTAGE_START_S
    )
    assert 100 < errors_m[-1] < 500
    assert (errors_m < radii_m).all()


def test_ignores_uncalibrated_magnetic_heading():
    drifts, errors_m, radii_m = run_outage(
        simulate_boat([(OUTAGE_START_S, 30, 0), (300, 30, 3)], current_mps=0j, log_scale=1), OUTAGE_START_S
    )
    assert errors_m[-1] == pytest.approx(900, abs=20)  # the position stays at the mooring
    assert (errors_m < radii_m).all()  # the speed log inflates the radius
    assert drifts[-1].motion == "partial_telemetry"


def test_true_heading_tracks_departure_from_rest():
    epochs = simulate_boat(
        [(OUTAGE_START_S, 30, 0), (300, 30, 3)], current_mps=0j, compass_deg=3, log_scale=0.95
    )
    epochs = convert_to_true_heading(epochs)
    _, errors_m, radii_m = run_outage(epochs, OUTAGE_START_S)
    assert errors_m[-1] < 80 and (errors_m < radii_m).all()


def test_heading_only_rule_tracks_turn():
    drifts, errors_m, radii_m = run_outage(
        replace_readings(simulate_boat(), log_speed_mps=None), OUTAGE_START_S
    )
    assert errors_m[-1] < 450 and (errors_m < radii_m).all()
    assert drifts[-1].motion == "partial_telemetry"


def test_speed_only_rule_tracks_stop():
    epochs = simulate_boat([(OUTAGE_START_S + 20, 30, 3), (280, 30, 0)], current_mps=0j, log_scale=1)
    _, errors_m, _ = run_outage(replace_readings(epochs, magnetic_heading_deg=None), OUTAGE_START_S)
    assert errors_m[-1] < 30


@pytest.mark.parametrize("failure", ["stops", "freezes", "gap"])
def test_radius_grows_at_unaided_rate_after_telemetry_failure(failure):
    epochs = simulate_boat()
    unaided_radius_m = run_outage(replace_fields(epochs, motion=None), OUTAGE_START_S)[2][-1]
    if failure == "gap":
        epochs = [*epochs[: OUTAGE_START_S + 10], replace(epochs[-1], after_gap=True)]
    else:
        epochs = replace_fields(
            epochs,
            OUTAGE_START_S + 10,
            motion=None if failure == "stops" else epochs[OUTAGE_START_S + 10].motion,
        )
    drifts, _, radii_m = run_outage(epochs, OUTAGE_START_S)
    assert radii_m[-1] > 0.97 * unaided_radius_m
    assert drifts[0].motion == "telemetry"
    assert failure == "gap" or drifts[-1].motion == "last_velocity"


def test_resumes_telemetry_after_dropout():
    drifts, errors_m, radii_m = run_outage(
        replace_fields(simulate_boat(), OUTAGE_START_S - 3, OUTAGE_START_S + 20, motion=None), OUTAGE_START_S
    )
    assert (drifts[0].motion, drifts[-1].motion) == ("last_velocity", "telemetry")
    assert errors_m[-1] < 25 and (np.diff(radii_m) > 0).all()


def test_falls_back_to_magnetic_compass_when_true_heading_is_lost():
    def add_true_heading(epoch):
        return replace(epoch.motion, heading_deg=(epoch.motion.magnetic_heading_deg + 20) % 360)

    drifts, errors_m, _ = run_outage(
        replace_fields(simulate_boat(), 0, OUTAGE_START_S + 5, motion=add_true_heading), OUTAGE_START_S
    )
    assert errors_m[-1] < 25 and drifts[-1].motion == "telemetry"


@pytest.mark.parametrize("ramp_s", [1, 20, 100])
@pytest.mark.parametrize("remaining_fraction", [0.0, 0.5])
def test_radius_covers_speed_log_fouling_during_outage(ramp_s, remaining_fraction):
    def apply_fouling(epoch):
        fraction = max(remaining_fraction, 1 - (epoch.t_s - OUTAGE_START_S - 29) / ramp_s)
        return replace(
            epoch.motion, log_speed_mps=epoch.motion.log_speed_mps * fraction + epoch.t_s % 2 / 100
        )

    _, errors_m, radii_m = run_outage(
        replace_fields(
            simulate_boat([*CALIBRATION_LEGS, (300, 30, 3.0)]), OUTAGE_START_S + 30, motion=apply_fouling
        ),
        OUTAGE_START_S,
    )
    assert errors_m[-1] < radii_m[-1] and np.mean(errors_m < radii_m) > 0.95


def test_holds_last_speed_when_log_drops_to_zero():
    epochs = replace_readings(
        simulate_boat([(1800, 30, 6.0), (300, 30, 6.0)]), OUTAGE_START_S + 30, log_speed_mps=0.0
    )
    drifts, errors_m, _ = run_outage(epochs, OUTAGE_START_S)
    assert errors_m[-1] < 100 and drifts[-1].motion == "partial_telemetry"


def test_accepts_zero_speed_only_from_confirmed_log():
    confirmed, tentative = (
        convert_to_true_heading(
            simulate_boat([(600, 30, speed_mps), (1500, 30, 0)], current_mps=0j, compass_deg=2)
        )
        for speed_mps in (3, 0)
    )
    assert run_outage(confirmed, OUTAGE_START_S)[2][-1] < 150
    assert run_outage(tentative, OUTAGE_START_S)[2][-1] > 4000


@pytest.mark.parametrize("taxi_speed_mps", [0, 4])
def test_radius_covers_takeoff_after_zero_airspeed_on_ground(taxi_speed_mps):
    epochs = convert_to_true_heading(
        simulate_legs([(100, 30, taxi_speed_mps), (900, 60, 200)], compass_deg=0)
    )
    _, errors_m, radii_m = run_outage(replace_readings(epochs, 0, 100, log_speed_mps=0.0), 100)
    assert errors_m[-1] < radii_m[-1] and np.mean(errors_m < radii_m) > 0.95


def test_state_preserves_calibration():
    calibrated, restored = make_coasting_estimator(), make_coasting_estimator()
    for epoch in simulate_boat(CALIBRATION_LEGS):
        calibrated.process_fix(epoch)
    restored.restore_state(
        modelfile.unpack_model(modelfile.pack_model("state", calibrated.export_state()))[1]
    )
    epochs = simulate_boat([(60, 30, 3.0), *OUTAGE_LEGS], current_mps=0.5 - 0.7j)
    for epoch in epochs[:60]:
        restored.process_fix(epoch)
    drift = [restored.predict_drift(epoch.copy_without_fix()) for epoch in epochs[60:]][-1]
    error_m = compute_distance_m(drift.lat_deg, drift.lon_deg, epochs[-1].lat_deg, epochs[-1].lon_deg)
    assert error_m < 40 < 100 < run_outage(epochs, 60)[1][-1]


def test_uses_compass_when_log_is_permanently_fouled():
    _, errors_m, radii_m = run_outage(replace_readings(simulate_boat(), log_speed_mps=0.0), OUTAGE_START_S)
    assert errors_m[-1] < 450 and (errors_m < radii_m).all()


def test_radius_covers_telemetry_lag():
    epochs = simulate_boat()
    _, errors_m, radii_m = run_outage(
        replace_fields(epochs, motion=lambda e: epochs[max(0, int(e.t_s) - 5)].motion), OUTAGE_START_S
    )
    assert errors_m[-1] < 120 and np.mean(errors_m < radii_m) > 0.95


@pytest.mark.parametrize("spread_deg", [1, 360], ids=["stuck", "random"])
def test_stuck_or_random_compass_does_not_reduce_radius(spread_deg):
    rng, epochs = np.random.default_rng(0), simulate_boat()
    faulty_epochs = replace_fields(
        epochs, motion=lambda e: replace(e.motion, magnetic_heading_deg=rng.uniform(0, spread_deg))
    )
    assert (
        run_outage(faulty_epochs, OUTAGE_START_S)[2][-1]
        >= run_outage(replace_fields(epochs, motion=None), OUTAGE_START_S)[2][-1]
    )


@pytest.mark.parametrize("reading", ["magnetic_heading_deg", "log_speed_mps"])
def test_ignores_sensor_inconsistent_with_recent_fixes(reading):
    epochs = simulate_boat([(OUTAGE_START_S - 25, 30, 3.0), (325, 200, 3.0)])
    faulty_value = {"magnetic_heading_deg": 10.0, "log_speed_mps": 0.0}[reading]
    _, errors_m, radii_m = run_outage(
        replace_readings(epochs, OUTAGE_START_S - 30, **{reading: faulty_value}), OUTAGE_START_S
    )
    assert errors_m[-1] < 250 and (errors_m < radii_m).all()
