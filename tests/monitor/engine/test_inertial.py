from math import hypot, sqrt

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from navwatch.models.inertial.budget import Budget
from navwatch.models.inertial.paths import Manoeuvre, fly
from navwatch.models.inertial.propagation import radius95_m
from navwatch.monitor.engine.estimation.inertial import InertialEstimator, InsProfile
from navwatch.monitor.epoch import Epoch, Motion
from navwatch.monitor.run.pipeline import read_epochs
from navwatch.monitor.unit_models import load_budget, load_or_train_drift_model
from tests.inertial_trials import (
    align_ins,
    make_estimator,
    make_fix,
    measure_real_track_errors,
    predict_path,
    simulate_coverage,
)

TURN = [Manoeuvre(20, 30, turn_deg_s=3, acceleration_mps2=1)]


def predict_outage(fix, *epochs, unit="tactical", limit_m=100.0):
    estimator = align_ins(make_estimator(unit, limit_m), fix)
    return [estimator.predict_drift(epoch) for epoch in epochs]


def test_radius_covers_95_percent_of_simulated_errors():
    inside = simulate_coverage("navigation", 1000, 3600, draws_per_path=8)
    assert len(inside) == 1000 and 0.93 <= np.mean(inside) <= 0.97


@pytest.mark.parametrize(("log", "stride"), [("jet.iwg1", 8000), ("ship-seapath.log", 300)])
def test_lssvm_matches_physics_on_real_tracks(data, log, stride):
    errors, physics_fraction = measure_real_track_errors(
        "navigation", list(read_epochs(data / "platforms" / log)), stride
    )
    assert len(errors) > 900 and np.median(abs(errors)) < 0.01 and abs(errors).max() < 0.03
    assert physics_fraction == 0


@pytest.mark.parametrize("lat_deg", [-40, 88])
def test_live_physics_matches_batch_physics(lat_deg):
    """The live tracker holds the true heading during the first step, which is a slight turn near a pole."""
    path = fly(
        np.arange(0, 601, 2.0), TURN, lat_deg=lat_deg, heading_deg=70, speed_mps=200, great_circle=True
    )
    drifts = predict_path(make_estimator("navigation"), path)
    assert [d.physics_radius95_m for d in drifts] == pytest.approx(
        radius95_m(load_budget("navigation"), path), rel=1e-3 if lat_deg == -40 else 1e-2
    )
    assert {d.basis for d in drifts} == {"lssvm" if lat_deg == -40 else "physics"}


@pytest.mark.parametrize(("unit", "limit_m"), [("navigation", 3000), ("tactical", 100), ("consumer", 30)])
def test_seconds_to_limit_is_accurate_in_steady_motion(unit, limit_m):
    t_s = np.arange(0, 3000, 5.0) * {"navigation": 1, "tactical": 0.05, "consumer": 0.01}[unit]
    turn = Manoeuvre(t_s[5], t_s[10], turn_deg_s=2)
    drifts = predict_path(
        make_estimator(unit, limit_m), fly(t_s, [turn], lat_deg=45, speed_mps=150), sigma_m=4
    )
    limit_age_s = np.interp(limit_m, [d.radius95_m for d in drifts], t_s[1:])
    assert limit_age_s < t_s[-1]
    for drift in drifts[15:]:
        assert drift.seconds_to_limit == pytest.approx(
            max(0, limit_age_s - drift.elapsed_s), abs=0.01 * limit_age_s
        )
        assert (drift.seconds_to_limit == 0) == (drift.radius95_m >= limit_m)


def test_seconds_to_limit_is_none_beyond_horizon_and_zero_if_fix_exceeds_limit():
    assert predict_outage(make_fix(), Epoch(1), unit="navigation", limit_m=1e5)[0].seconds_to_limit is None
    assert predict_outage(make_fix(sigma_m=50), Epoch(1))[0].seconds_to_limit == 0


def test_radius_is_none_beyond_linear_envelope_and_seconds_to_limit_predicts_it():
    early, late, later = predict_outage(
        make_fix(), Epoch(1), Epoch(100), Epoch(101), unit="consumer", limit_m=1e7
    )
    assert early.seconds_to_limit == pytest.approx(79, abs=3)
    assert [(d.radius95_m, d.physics_radius95_m, d.seconds_to_limit) for d in (late, later)] == [
        (None, None, 0)
    ] * 2


def test_adds_fix_error_unless_budget_specifies_initial_position_error():
    exact_fix, low_accuracy_fix = (
        predict_outage(make_fix(sigma_m=sigma_m), Epoch(30))[0] for sigma_m in (0, 5)
    )
    assert low_accuracy_fix.radius95_m == pytest.approx(hypot(exact_fix.radius95_m, 2.4477 * 5))
    estimator = InertialEstimator(InsProfile(Budget(initial_position_m=2)), 100)
    align_ins(estimator, make_fix(sigma_m=5))
    drift = estimator.predict_drift(Epoch(1))
    assert (drift.radius95_m, drift.fix_radius95_m) == pytest.approx((2.4477 * 2, 0), rel=1e-3)


def test_falls_back_to_physics_when_lssvm_disagrees():
    estimator = InertialEstimator(
        InsProfile(load_budget("tactical"), load_or_train_drift_model("navigation")), 100
    )
    drift = predict_path(estimator, fly(np.arange(0, 61, 10.0), lat_deg=45))[-1]
    assert drift.basis == "physics" and drift.radius95_m == drift.physics_radius95_m > drift.lssvm_radius95_m


def test_motion_source_priority_is_telemetry_dead_reckoning_last_velocity():
    dead_reckoning_fields = {
        "fix": "dead_reckoning",
        "lat_deg": 45.1,
        "lon_deg": 0.2,
        "speed_mps": 12,
        "course_deg": 95,
    }
    drifts = predict_outage(
        make_fix(speed_mps=10, course_deg=90),
        Epoch(1),
        Epoch(2, **dead_reckoning_fields),
        Epoch(3, motion=Motion(heading_deg=99), **dead_reckoning_fields),
        Epoch(4, motion=Motion(heading_deg=101, log_speed_mps=13), **dead_reckoning_fields),
        Epoch(5),
    )
    assert [(d.motion, d.heading_deg, d.speed_mps, d.lat_deg) for d in drifts] == [
        ("last_velocity", 90, 10, None),
        ("dead_reckoning", 95, 12, 45.1),
        ("partial_telemetry", 99, 12, 45.1),
        ("telemetry", 101, 13, 45.1),
        ("last_velocity", 101, 13, None),
    ]


def test_magnetic_compass_gives_only_relative_heading():
    turning = [Epoch(t_s, motion=Motion(magnetic_heading_deg=70 + 3 * t_s)) for t_s in range(1, 61)]
    moving = predict_outage(
        make_fix(speed_mps=5, course_deg=90, motion=Motion(magnetic_heading_deg=70)), *turning
    )[-1]
    assert moving.heading_deg == pytest.approx(270)
    moored, stationary = predict_outage(make_fix(), *turning)[-1], predict_outage(make_fix(), Epoch(60))[0]
    assert moored.heading_deg is None and moored.basis == "physics"
    with_true_heading = predict_outage(
        make_fix(), *(Epoch(t_s, motion=Motion(heading_deg=3 * t_s)) for t_s in range(1, 61))
    )[-1]
    assert (
        moored.physics_radius95_m
        == pytest.approx(with_true_heading.physics_radius95_m, rel=1e-3)
        != stationary.physics_radius95_m
    )


def test_course_noise_at_rest_and_first_heading_are_not_treated_as_turns():
    random_courses = [Epoch(t_s, speed_mps=0.05, course_deg=t_s * 137 % 360) for t_s in range(1, 60)]
    noisy = predict_outage(make_fix(), *random_courses, Epoch(60, motion=Motion(heading_deg=200)), Epoch(120))
    stationary = predict_outage(make_fix(), Epoch(120))[0]
    assert (stationary.motion, stationary.heading_deg, stationary.speed_mps, noisy[0].heading_deg) == (
        "unknown",
        None,
        None,
        None,
    )
    assert noisy[-1].physics_radius95_m == pytest.approx(stationary.physics_radius95_m, rel=1e-3)


def test_propagates_motion_change_across_gap_and_gives_no_radius_after_very_long_gap():
    fix, airborne = make_fix(speed_mps=0, course_deg=0), Motion(heading_deg=0, ground_speed_mps=100)
    path = fly(np.arange(0, 61, 5.0), [Manoeuvre(0, 60, acceleration_mps2=100 / 60)], lat_deg=45)
    expected_m = radius95_m(load_budget("tactical"), path)[-1]
    assert predict_outage(fix, Epoch(60, motion=airborne))[0].physics_radius95_m == pytest.approx(
        expected_m, rel=0.01
    )
    hours, days = predict_outage(fix, Epoch(3 * 3600), Epoch(1e9), unit="navigation")
    assert hours.basis == "physics" and hours.radius95_m > 5000 and days.radius95_m is None


def test_consecutive_outages_are_independent():
    estimator, path = make_estimator("tactical"), fly(np.arange(0, 200, 4.0), TURN, lat_deg=45, speed_mps=60)
    first, second = ([drift.radius95_m for drift in predict_path(estimator, path)] for _ in range(2))
    assert first == pytest.approx(second, rel=1e-6)


def draw_optional_float(low, high):
    return st.none() | st.floats(low, high)


MOTION_STRATEGY = st.none() | st.builds(
    Motion,
    draw_optional_float(0, 360),
    draw_optional_float(0, 360),
    draw_optional_float(-500, 500),
    draw_optional_float(-1e6, 1e6),
)


@given(
    st.floats(-90, 90),
    st.lists(
        st.tuples(
            st.floats(0, 100), MOTION_STRATEGY, draw_optional_float(0, 1e4), draw_optional_float(0, 360)
        ),
        max_size=6,
    ),
)
def test_drift_record_is_consistent_for_arbitrary_motion(lat_deg, steps):
    times_s = np.cumsum([step[0] for step in steps]).tolist()
    epochs = [
        Epoch(t_s, motion=m, speed_mps=v, course_deg=c)
        for t_s, (_, m, v, c) in zip(times_s, steps, strict=True)
    ]
    for drift in predict_outage(make_fix(lat_deg=lat_deg, sigma_m=1), *epochs):
        if drift.radius95_m is not None:
            model_m = sqrt(max(0, drift.radius95_m**2 - drift.fix_radius95_m**2)) - drift.added_radius95_m
            assert 0.97 <= hypot(model_m, drift.fix_radius95_m) / drift.physics_radius95_m <= 1.1
            assert drift.added_radius95_m >= 0
        assert drift.seconds_to_limit is None or 0 <= drift.seconds_to_limit <= 3600
