"""The INS radius's response to measured errors, unobserved motion, alignment and the platform's sigma."""

from math import hypot

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from navwatch.config.settings import Settings
from navwatch.models import modelfile
from navwatch.models.earth import move_position
from navwatch.models.errors import ModelError
from navwatch.models.inertial.paths import Manoeuvre, fly
from navwatch.models.inertial.propagation import radius95_m
from navwatch.models.inertial.rescaling import append_score, compute_radius_scale
from navwatch.monitor.engine.estimation.drift_estimator import DriftEstimator
from navwatch.monitor.engine.estimation.inertial import InertialEstimator, InsProfile, read_stored_scale
from navwatch.monitor.engine.monitor import Monitor
from navwatch.monitor.epoch import Epoch, Motion
from navwatch.monitor.run import inertial
from navwatch.monitor.run.factory import build_monitor
from navwatch.monitor.run.pipeline import read_epochs
from navwatch.monitor.unit_models import load_budget
from tests.inertial_trials import (
    OPTIMISTIC_UNIT_TOML,
    align_ins,
    generate_car_outage_logs,
    make_estimator,
    make_fix,
    predict_path,
)

NORTHWARD = {"speed_mps": 20.0, "course_deg": 0.0}


def make_dead_reckoning_epoch(t_s, north_m=0.0, **fields):
    lat_deg, lon_deg = move_position(45.0, 0.0, north_m, 0.0)
    return Epoch(t_s, fix="dead_reckoning", lat_deg=lat_deg, lon_deg=lon_deg, **NORTHWARD, **fields)


def run_outage_with_error(estimator: InertialEstimator, error_m, duration_s=60, start_s=0, **fix_fields):
    """Return the last `Drift` of an outage that ends with a position error of `error_m`."""
    align_ins(estimator, make_fix(start_s, sigma_m=2, **NORTHWARD))
    times_s = np.linspace(start_s, start_s + duration_s, 5)[1:].tolist()
    drifts = [estimator.predict_drift(make_dead_reckoning_epoch(t_s, error_m)) for t_s in times_s]
    estimator.process_fix(make_fix(times_s[-1], sigma_m=2, **NORTHWARD, **fix_fields))
    return drifts[-1]


def round_trip_state(estimator: DriftEstimator | Monitor):
    return modelfile.unpack_model(modelfile.pack_model("state", estimator.export_state()))[1]


def test_miss_scales_next_outage_but_not_earlier_copy():
    estimator = make_estimator("tactical", 1000)
    earlier_copy = estimator.copy()
    first, second = (run_outage_with_error(estimator, 300, start_s=start_s) for start_s in (0, 500))
    assert first.radius95_m < 100 and 300 < second.radius95_m < 700
    assert first.unit_scale == 1 and second.physics_radius95_m == pytest.approx(first.physics_radius95_m)
    assert second.seconds_to_limit < first.seconds_to_limit / 3
    assert run_outage_with_error(earlier_copy, 0).unit_scale == 1


@pytest.mark.parametrize(
    ("error_m", "duration_s", "fix_fields"),
    [(40, 2, {}), (12, 8, {}), (5000, 60, {"after_clock_step": True})],
    ids=["too short", "within fix noise", "clock step"],
)
def test_uninformative_outage_is_not_scored(error_m, duration_s, fix_fields):
    estimator = make_estimator("tactical")
    drift = run_outage_with_error(estimator, error_m, duration_s, **fix_fields)
    assert drift.radius95_m < error_m and estimator.export_state() == {"scores": {}}


def test_state_stores_scale_per_ins_and_rejects_corrupt_scores():
    tactical, industrial, restored = (make_estimator(unit) for unit in ("tactical", "industrial", "tactical"))
    run_outage_with_error(tactical, 300)
    industrial.restore_state(round_trip_state(tactical))
    assert run_outage_with_error(industrial, 10).unit_scale == 1
    restored.restore_state(round_trip_state(industrial))
    assert (
        restored.scale
        == tactical.scale
        == read_stored_scale(load_budget("tactical"), round_trip_state(industrial))
        > 4
    )
    for corrupt in ({}, {"scores": {"a": "text"}}, {"scores": {"a": np.array([-1.0])}}):
        with pytest.raises(ModelError):
            restored.restore_state(modelfile.Fields(corrupt))


def simulate_scale_coverage(true_scales, rng):
    """Uses one-dimensional errors, which have the heaviest radial tail of any normal distribution."""
    scores, inside = (), []
    for true_scale in true_scales:
        score = true_scale * abs(rng.normal()) / 1.96
        inside.append(score <= compute_radius_scale(scores))
        scores = append_score(scores, score)
    return np.array(inside), compute_radius_scale(scores)


@pytest.mark.parametrize(("run_count", "outage_count"), [(100, 40), (4, 1000)])
def test_scaling_preserves_coverage_of_correct_budget(run_count, outage_count):
    rng = np.random.default_rng(0)
    assert (
        0.93
        <= np.mean([simulate_scale_coverage([1] * outage_count, rng)[0] for _ in range(run_count)])
        <= 0.97
    )


@pytest.mark.parametrize("factor", [2, 5, 50])
@pytest.mark.parametrize("nominal_outage_count", [0, 100])
def test_optimistic_budget_or_degraded_ins_is_covered_from_sixth_outage(factor, nominal_outage_count):
    rng, scales = np.random.default_rng(0), [1] * nominal_outage_count + [factor] * 40
    assert (
        np.mean([simulate_scale_coverage(scales, rng)[0][nominal_outage_count + 5 :] for _ in range(30)])
        > 0.89
    )


def test_scale_decreases_only_after_30_scores_and_miss_reverts_it():
    few, many = (0.2,) * 29, (0.2,) * 30
    assert (
        compute_radius_scale(few),
        compute_radius_scale(many),
        compute_radius_scale((0.0,) * 100),
    ) == pytest.approx((1, 0.3, 0.25))
    assert (
        compute_radius_scale(append_score(many, 0.4)) == pytest.approx(0.6)
        and compute_radius_scale(append_score(many, 0.7)) == 1
    )


def test_error_inside_inflated_radius_is_not_scored():
    estimator = make_estimator("tactical")
    align_ins(estimator, make_fix(sigma_m=2, **NORTHWARD))
    estimator.predict_drift(make_dead_reckoning_epoch(60, after_gap=True))
    estimator.process_fix(make_fix(60, sigma_m=2))
    assert estimator.export_state() == {"scores": {}}


def test_platform_sigma_is_lower_bound_of_radius():
    def predict_with_sigma(sigma_m):
        estimator = align_ins(make_estimator("tactical"), make_fix(sigma_m=2, **NORTHWARD))
        return estimator.predict_drift(make_dead_reckoning_epoch(10, position_sigma_m=sigma_m))

    without_sigma = predict_with_sigma(None)
    small_sigma = predict_with_sigma(0.1)
    large_sigma = predict_with_sigma(30)
    assert small_sigma == without_sigma and large_sigma.radius95_m == pytest.approx(2.4477 * 30)
    assert 0 < large_sigma.seconds_to_limit < 10 < without_sigma.seconds_to_limit


def predict_radii_m(unit, path, get_motion):
    """Return the radii along `path`, after 30 s of fixes with valid telemetry."""
    estimator = InertialEstimator(InsProfile(load_budget(unit), None, True, True), 100)
    for t_s in range(-30, 1):
        dither = 0.01 * (t_s % 2)
        estimator.process_fix(
            make_fix(t_s, motion=Motion(dither, ground_speed_mps=float(path.speed_mps[0]) + dither))
        )
    return np.array(
        [
            estimator.predict_drift(Epoch(t_s, motion=get_motion(t_s))).radius95_m
            for t_s in path.t_s[1:].tolist()
        ]
    )


@given(
    st.sampled_from(["navigation", "tactical", "industrial", "gimballed"]),
    st.floats(0, 200),
    st.floats(0, 60),
    st.floats(-1, 1),
    st.floats(5, 100),
    st.booleans(),
)
def test_radius_covers_turns_up_to_1_g_with_missing_or_frozen_telemetry(
    unit, speed_mps, start_s, turn_fraction, duration_s, frozen
):
    turn_deg_s = turn_fraction * min(30, np.degrees(9.8 / max(speed_mps, 1)))
    path = fly(
        np.arange(0, 200, 2.0), [Manoeuvre(start_s, duration_s, turn_deg_s)], lat_deg=45, speed_mps=speed_mps
    )
    held = Motion(0.0, ground_speed_mps=speed_mps) if frozen else None
    after_detection = slice(6 if frozen else 0, None)
    assert (predict_radii_m(unit, path, lambda _: held) >= 0.97 * radius95_m(load_budget(unit), path))[
        after_detection
    ].all()


def test_radius_covers_unobserved_departure_from_rest():
    path = fly(np.arange(61.0), [Manoeuvre(0, 5, acceleration_mps2=3), Manoeuvre(20, 6, 15)], lat_deg=45)
    assert (
        predict_radii_m("tactical", path, lambda _: None) >= radius95_m(load_budget("tactical"), path)
    ).all()


def test_constant_reading_inflates_radius_only_if_followed_by_jump():
    path = fly(np.arange(61.0), lat_deg=45, speed_mps=50)

    def predict_radius_after_hold_m(next_heading_deg):
        def get_motion(t_s):
            return Motion(
                0.0 if t_s < 40 else next_heading_deg + t_s % 2 / 100, ground_speed_mps=50 + t_s % 2 / 100
            )

        return predict_radii_m("tactical", path, get_motion)[-1]

    straight_m = radius95_m(load_budget("tactical"), path)[-1]
    assert (
        predict_radius_after_hold_m(0.1) == pytest.approx(straight_m, rel=0.01)
        and predict_radius_after_hold_m(20) > 3 * straight_m
    )


def test_falls_back_to_platform_course_or_positions_when_compass_freezes():
    path = fly(np.arange(61.0), [Manoeuvre(15, 30, turn_deg_s=3)], lat_deg=45, speed_mps=50)
    expected_m = radius95_m(load_budget("tactical"), path)[-1]
    for reports_course in (True, False):
        estimator = align_ins(
            make_estimator("tactical"), make_fix(speed_mps=50, course_deg=0, motion=Motion(0.0))
        )
        for t_s, lat_deg, lon_deg, _, course_deg, speed_mps in np.array(path).T[1:].tolist():
            epoch = Epoch(t_s, fix="dead_reckoning", lat_deg=lat_deg, lon_deg=lon_deg, motion=Motion(0.0))
            if reports_course:
                epoch.speed_mps, epoch.course_deg = speed_mps, course_deg
            drift = estimator.predict_drift(epoch)
        assert drift.radius95_m == pytest.approx(expected_m, rel=0.01 if reports_course else 0.12)


def predict_radius_at_10_s(fix_count, outage_s=0, unit=None):
    estimator = InertialEstimator(unit or InsProfile(load_budget("industrial")), 100)
    if outage_s:
        predict_path(estimator, fly(np.arange(-outage_s - 1.0, 0), lat_deg=45, speed_mps=20))
    for t_s in range(fix_count):
        estimator.process_fix(make_fix(t_s, **NORTHWARD))
    return estimator.predict_drift(make_dead_reckoning_epoch(fix_count + 9)).radius95_m


def test_realignment_requires_aided_time_unless_initial_errors_are_specified():
    aligned_m = predict_radius_at_10_s(200)
    assert (
        predict_radius_at_10_s(1) > 8 * aligned_m and predict_radius_at_10_s(1, outage_s=300) > 50 * aligned_m
    )
    assert predict_radius_at_10_s(1, 300) > predict_radius_at_10_s(10, 300) > predict_radius_at_10_s(30, 300)
    assert predict_radius_at_10_s(60, 300) == pytest.approx(aligned_m, rel=0.01)
    assert predict_radius_at_10_s(
        1, 300, InsProfile(load_budget("industrial"), None, True, True)
    ) == pytest.approx(aligned_m)


@pytest.mark.parametrize("telemetry", [True, False])
@pytest.mark.parametrize("fix_count", [3, 150])
def test_reserve_predicts_time_to_limit(telemetry, fix_count):
    def get_motion(t_s):
        return Motion(t_s % 2 / 100, ground_speed_mps=20 + t_s % 2 / 100) if telemetry else None

    estimator = make_estimator("tactical")
    for t_s in range(-fix_count, 1):
        estimator.process_fix(
            make_fix(t_s, sigma_m=2 if t_s < -1 else 30, motion=get_motion(t_s), **NORTHWARD)
        )
        reserve_s = estimator.compute_reserve_s()
    drifts = [estimator.predict_drift(Epoch(t_s, motion=get_motion(t_s))) for t_s in range(1, 100)]
    time_to_limit_s = np.interp(100, [drift.radius95_m for drift in drifts], range(1, 100))
    assert 0.9 * time_to_limit_s <= reserve_s <= time_to_limit_s


def test_radius_is_reproducible_from_lssvm_radius_scale_and_inflation():
    estimator = make_estimator("tactical")
    run_outage_with_error(estimator, 300)
    drift = estimator.predict_drift(Epoch(70))
    model_m = np.sqrt(drift.lssvm_radius95_m**2 - drift.fix_radius95_m**2)
    assert drift.basis == "lssvm" and drift.unit_scale > 1 and drift.added_radius95_m > 0
    assert drift.radius95_m == pytest.approx(
        hypot(drift.fix_radius95_m, drift.unit_scale * model_m + drift.added_radius95_m)
    )


def test_optimistic_budget_adapts_to_real_car_outages(data, tmp_path, monkeypatch):
    (tmp_path / "unit.toml").write_text(OPTIMISTIC_UNIT_TOML)
    # Skip training for speed: the physics model supplies the radius.
    monkeypatch.setattr(inertial, "train_and_cache_drift_model", lambda *_, **__: None)
    state, results = modelfile.Fields({}), []
    for log, errors_m in generate_car_outage_logs(data):
        (tmp_path / "log").write_bytes(log)
        monitor = build_monitor(Settings(), str(tmp_path / "unit.toml"))
        monitor.restore_state(state)
        records = [
            record for epoch in read_epochs(tmp_path / "log") for record in monitor.process_epoch(epoch)
        ]
        drifts = {drift.elapsed_s: drift for record in records if (drift := getattr(record, "drift", None))}
        results.append((errors_m[60], drifts[60].radius95_m, drifts[60].physics_radius95_m))
        state = round_trip_state(monitor)
    errors_m, radii_m, unscaled_m = np.array(results)[5:].T
    assert (
        len(results) == 39 and np.mean(errors_m <= unscaled_m) < 0.3 and np.mean(errors_m <= radii_m) >= 0.85
    )
    assert np.median(radii_m) <= 2.5 * np.percentile(errors_m, 95)
