import gc
import math
import tracemalloc

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from navwatch.models import modelfile
from navwatch.models.errors import ModelError
from navwatch.monitor.engine.estimation.coasting import MAX_RADIUS_M
from navwatch.monitor.epoch import Epoch, Motion
from navwatch.monitor.run.pipeline import read_epochs
from tests.trajectories import make_coasting_estimator, replace_fields, run_outage, simulate_legs

STEADY_LEGS = [(2100, 40, 3.0)]
URBAN_LEGS = [(40, 0, 12), (30, 0, 0), (50, 90, 14), (30, 180, 9), (25, 180, 0), (60, 270, 13)] * 6


def make_fix(t_s, lat_deg=10.0, lon_deg=20.0, **fields):
    return Epoch(t_s, fix="gnss", lat_deg=lat_deg, lon_deg=lon_deg, **fields)


def predict_after(fixes, age_s, limit_m=100.0):
    estimator = make_coasting_estimator(limit_m)
    for epoch in fixes:
        estimator.process_fix(epoch)
    return estimator.predict_drift(Epoch(fixes[-1].t_s + age_s))


@pytest.mark.parametrize("period_s", [0.05, 1.0, 2.0, 60.0])
def test_extrapolates_constant_velocity_at_any_epoch_rate(period_s):
    drifts, errors_m, radii_m = run_outage(simulate_legs(STEADY_LEGS, period_s), 1800)
    assert errors_m[-1] < 40
    assert errors_m[-1] < radii_m[-1] < 0.2 * 3.0 * 300
    assert drifts[-1].motion == "last_velocity"
    assert drifts[-1].heading_deg == pytest.approx(40, abs=3)
    assert drifts[-1].speed_mps == pytest.approx(3, abs=0.15)


def test_radius_decreases_with_track_history():
    epochs = simulate_legs([(4000, 40, 3.0)])
    radii_m = [run_outage(epochs[: history_s + 120], history_s)[2][-1] for history_s in (1, 300, 3600)]
    assert radii_m[0] > 2 * 3.0 * 120  # enough for a U-turn
    assert radii_m[0] > 2 * radii_m[1] > 2 * radii_m[2]


def test_radius_covers_departure_after_single_stationary_fix():
    _, errors_m, radii_m = run_outage(simulate_legs([(1, 0, 0), (300, 0, 13)]), 1)
    assert (errors_m < radii_m).all()


def test_radius_covers_jet_speed_after_single_fix_without_speed():
    drift = predict_after([make_fix(0.0)], 10)
    assert drift.radius95_m > 2500
    assert (drift.motion, drift.speed_mps, drift.heading_deg) == ("unknown", None, None)
    assert (drift.lat_deg, drift.lon_deg) == pytest.approx((10, 20))


def test_radius_covers_departure_of_vehicle_never_observed_moving():
    _, errors_m, radii_m = run_outage(simulate_legs([(10_000, 0, 0), (300, 70, 14)]), 10_000)
    assert errors_m[-1] > 4000 and (errors_m < radii_m).all()


@pytest.mark.parametrize(("speed_mps", "departure_mps"), [(3, 3), (9, 9), (30, 22)])
def test_departure_radius_follows_observed_max_speed(speed_mps, departure_mps):
    _, errors_m, radii_m = run_outage(
        simulate_legs([(1200, 0, speed_mps), (8000, 0, 0), (300, 200, departure_mps)]), 9200
    )
    assert (errors_m < radii_m).all() and radii_m[-1] < 1.2 * 300 * departure_mps


def test_vehicle_type_sets_radius_at_rest():
    parked = simulate_legs([(900, 0, 0)])
    fixed, boat, unknown, aircraft = (
        run_outage(parked, 600, vehicle=v)[2][-1] for v in ("fixed", "boat", None, "aircraft")
    )
    assert fixed < 30
    assert (boat, unknown, aircraft) == pytest.approx((8 * 300, 15 * 300, 0.75 * 100 * 300), rel=0.01)


def test_radius_covers_real_car_that_starts_parked(cases):
    epochs = [
        epoch
        for epoch in read_epochs(cases / "car-starts-parked.nmea")
        if epoch.fix == "gnss" and epoch.t_s < 1936
    ]
    _, errors_m, radii_m = run_outage(epochs, 1636)
    assert errors_m[-1] > 3000 and (errors_m < radii_m).all()


@pytest.mark.parametrize("legs", [URBAN_LEGS, [(900, 90, 14)]], ids=["in town", "at its first stop"])
def test_radius_covers_departure_after_short_stop(legs):
    from_s = sum(leg[0] for leg in legs) + 25
    _, errors_m, radii_m = run_outage(simulate_legs([*legs, (40, 90, 0), (120, 90, 9)]), from_s)
    assert (errors_m < radii_m).all()


def test_radius_covers_frequent_tacks():
    epochs = simulate_legs([(200, 45, 3), (170, 315, 3)] * 11)
    results = [run_outage(epochs[: from_s + 300], from_s) for from_s in range(3300, 3700, 40)]
    assert np.mean([errors_m < radii_m for _, errors_m, radii_m in results]) > 0.95


def test_jet_turn_is_covered_when_aided_and_exceeds_unaided_radius_by_at_most_half():
    turn = [(1, heading_deg, 230) for heading_deg in range(60)]
    legs = [(500, 0, 230), *turn, (500, 60, 230), *turn[::-1], (500, 0, 230), *turn, (120, 60, 230)]
    assert run_outage(simulate_legs(legs), 1600)[0][0].seconds_to_limit > 1
    _, errors_m, radii_m = run_outage(simulate_legs(legs), 1620)
    assert errors_m[-1] < 1.5 * radii_m[-1]
    _, errors_m, radii_m = run_outage(simulate_legs(legs, compass_deg=4), 1620)
    assert (errors_m < radii_m).all()


def test_trial_misses_increase_scale_and_state_preserves_it():
    def learn_state(legs):
        estimator = make_coasting_estimator()
        for epoch in simulate_legs(legs):
            estimator.process_fix(epoch)
        return estimator.export_state()

    def predict_radius_m(state):
        estimator = make_coasting_estimator()
        estimator.restore_state(modelfile.unpack_model(modelfile.pack_model("state", state))[1])
        for epoch in simulate_legs([(600, 0, 3.0)]):
            estimator.process_fix(epoch)
        return estimator.predict_drift(Epoch(729.0)).radius95_m

    steady, manoeuvring = learn_state([(8000, 0, 3.0)]), learn_state([(1000, 0, 3.0), (1000, 170, 3.0)] * 4)
    assert steady["log_scale"] < 0 < manoeuvring["log_scale"]
    assert predict_radius_m(manoeuvring) > 1.5 * predict_radius_m(steady)
    with pytest.raises(ModelError, match="log_scale"):
        predict_radius_m(steady | {"log_scale": -9.0})


def test_copy_is_independent_and_has_same_state():
    epochs = simulate_legs([(400, 0, 3.0), (500, 90, 2.0)], compass_deg=5)
    original, control = make_coasting_estimator(), make_coasting_estimator()
    for epoch in epochs:
        original.process_fix(epoch)
        if epoch.t_s == 402:
            clone = original.copy()
        if epoch.t_s <= 402:
            control.process_fix(epoch)
    for epoch in epochs[403:]:
        if epoch.t_s < 700:
            clone.process_fix(epoch), control.process_fix(epoch)
            assert clone.compute_reserve_s() == control.compute_reserve_s()
        else:
            assert (
                clone.copy().predict_drift(epoch.copy_without_fix())
                == clone.predict_drift(epoch.copy_without_fix())
                == control.predict_drift(epoch.copy_without_fix())
            )


@pytest.mark.parametrize("legs", [STEADY_LEGS, [(300, 0, 12), (20, 0, 0)]], ids=["steady", "just stopped"])
def test_reserve_matches_seconds_to_limit_at_outage_start(legs):
    estimator = make_coasting_estimator()
    for epoch in simulate_legs(legs):
        estimator.process_fix(epoch)
    assert estimator.compute_reserve_s() == pytest.approx(
        estimator.predict_drift(Epoch(epoch.t_s)).seconds_to_limit
    )


def test_position_outlier_decays_and_does_not_set_max_speed():
    clean = replace_fields(simulate_legs([(9000, 40, 3.0), (900, 0, 0)]), speed_mps=None, course_deg=None)
    with_outlier = replace_fields(clean, 900, 901, lat_deg=51.0)
    for from_s in (8700, 9600):
        assert (
            run_outage(with_outlier[: from_s + 300], from_s)[2][-1]
            < 1.2 * run_outage(clean[: from_s + 300], from_s)[2][-1]
        )


@pytest.mark.parametrize("fields", [{"speed_mps": None, "course_deg": None}, {"course_deg": None}])
def test_derives_velocity_from_positions_without_speed_or_course(fields):
    _, errors_m, radii_m = run_outage(replace_fields(simulate_legs(STEADY_LEGS), **fields), 1800)
    assert errors_m[-1] < 40 and radii_m[-1] < 700


def test_rejects_velocity_outlier_in_last_fix():
    _, errors_m, radii_m = run_outage(
        replace_fields(simulate_legs(STEADY_LEGS), 1799, 1800, speed_mps=90.0, course_deg=200.0), 1800
    )
    assert errors_m[-1] < 40 < radii_m[-1]


@pytest.mark.parametrize("fields", [{"speed_mps": 500.0}, {"lat_deg": 51.0}])
def test_old_outlier_does_not_inflate_radius(fields):
    clean = simulate_legs(STEADY_LEGS)
    assert (
        run_outage(replace_fields(clean, 900, 901, **fields), 1800)[2][-1]
        < 1.2 * run_outage(clean, 1800)[2][-1]
    )


def test_does_not_learn_across_clock_step():
    """Concatenates short logs of one boat, each starting at a different position."""
    logs = [simulate_legs([(150, 40, 3.0)], start=(50.0 + n, -4.0), seed=n) for n in range(12)]
    logs.append(simulate_legs([(1200, 40, 3.0)]))
    joined = [
        epoch
        for n, log in enumerate(logs)
        for epoch in replace_fields(
            replace_fields(log, 0, 1, after_clock_step=True), t_s=lambda e, n=n: e.t_s + 150 * n
        )
    ]
    _, errors_m, radii_m = run_outage(joined, 2700)
    assert errors_m[-1] < 40 and radii_m[-1] < 900


def test_radius_includes_last_fix_accuracy():
    epochs = replace_fields(simulate_legs(STEADY_LEGS), 1799, 1800, position_sigma_m=50.0)
    drift = run_outage(epochs, 1800)[0][0]
    assert drift.radius95_m > drift.fix_radius95_m == pytest.approx(50 * math.sqrt(-2 * math.log(0.05)), 1e-4)
    assert drift.seconds_to_limit == 0


@pytest.mark.parametrize("compass_deg", [None, 10])
@pytest.mark.parametrize("limit_m", [20.0, 100.0, 1500.0])
def test_seconds_to_limit_is_consistent_with_radius(limit_m, compass_deg):
    drifts, _, radii_m = run_outage(simulate_legs([(4800, 40, 3.0)], compass_deg=compass_deg), 1800, limit_m)
    limit_index = int(np.argmax(radii_m >= limit_m))
    assert limit_index > 0 and all(drift.seconds_to_limit == 0 for drift in drifts[limit_index:])
    for index, drift in enumerate(drifts[:limit_index]):
        assert drift.seconds_to_limit == pytest.approx(
            limit_index - index, abs=1, rel=0.1 if compass_deg else 0
        )


def test_seconds_to_limit_is_none_beyond_horizon():
    assert predict_after(simulate_legs([(600, 0, 0)]), 1, limit_m=1e5).seconds_to_limit is None


def test_long_outage_radius_grows_with_max_speed_up_to_max_radius():
    assert 1.95 * 3 * 86_400 < predict_after(simulate_legs(STEADY_LEGS), 86_400).radius95_m < 3 * 3 * 86_400
    assert predict_after(simulate_legs([(600, 40, 230)]), 30 * 86_400).radius95_m == MAX_RADIUS_M


@pytest.mark.parametrize("from_s", [300, 540, 560, 800], ids=lambda from_s: f"fix lost at {from_s} s")
@pytest.mark.parametrize("telemetry", [False, True])
def test_follows_great_circle_across_pole(from_s, telemetry):
    """The track goes north on one meridian and south on the opposite one. A degree is 111,694 m there."""

    def make_polar_fix(t_s):
        past_deg = (t_s - 550.5) * 200 / 111_694
        course_deg = 180.0 if past_deg > 0 else 0.0
        motion = Motion(heading_deg=course_deg + t_s % 2 / 100, log_speed_mps=200 + t_s % 2 / 100)
        position = 90 - abs(past_deg), -170.0 if past_deg > 0 else 10.0
        return make_fix(
            float(t_s),
            *position,
            speed_mps=200.0,
            course_deg=course_deg,
            motion=motion if telemetry else None,
        )

    _, errors_m, radii_m = run_outage([make_polar_fix(t_s) for t_s in range(from_s + 300)], from_s)
    assert errors_m.max() < (1000 if telemetry else 5)
    assert (errors_m < radii_m).all()


@pytest.mark.parametrize("from_s", [900, 1800])
def test_antimeridian_does_not_affect_error_or_radius(from_s):
    legs = [(from_s + 300, 90, 3.0)]
    reference, crossing = (
        run_outage(simulate_legs(legs, start=(0.0, lon_deg)), from_s) for lon_deg in (0.0, 179.973)
    )
    assert crossing[0][-1].lon_deg < -179
    assert crossing[1] == pytest.approx(reference[1], abs=0.01) and crossing[2] == pytest.approx(
        reference[2], abs=0.01
    )


def test_memory_usage_is_bounded():
    estimator, sizes = make_coasting_estimator(), []
    tracemalloc.start()
    for step in range(15_000):
        motion = Motion(heading_deg=float(step % 3), log_speed_mps=float(step % 2))
        if step % 500 > 490:
            estimator.predict_drift(Epoch(5.0 * step, motion=motion))
        else:
            estimator.process_fix(make_fix(5.0 * step, motion=motion))
        if step % 5000 == 4999:
            gc.collect()
            sizes.append(tracemalloc.get_traced_memory()[0])
    tracemalloc.stop()
    assert sizes[-1] < sizes[0] + 20_000


def draw_optional_float(low, high):
    return st.none() | st.floats(low, high)


@given(
    st.lists(
        st.builds(
            Epoch,
            t_s=st.sampled_from([0.0, 0.05, 1.0, 5.0, 5.0, 12.0, 60.0, 1e5]),
            fix=st.sampled_from(["gnss", "gnss", "none"]),
            lat_deg=st.floats(-90, 90) | st.floats(0, 1e-3),
            lon_deg=st.floats(-180, 180) | st.floats(0, 1e-3),
            speed_mps=draw_optional_float(0, 1e4),
            course_deg=draw_optional_float(0, 360),
            position_sigma_m=draw_optional_float(0, 1e4),
            after_gap=st.booleans(),
            after_clock_step=st.sampled_from([False] * 9 + [True]),
            motion=st.none()
            | st.builds(
                Motion,
                draw_optional_float(0, 360),
                draw_optional_float(0, 360),
                log_speed_mps=draw_optional_float(-10, 1e4),
                track_deg=draw_optional_float(0, 360),
            ),
        ),
        min_size=10,
        max_size=40,
    )
)
def test_radius_is_finite_and_non_decreasing_for_arbitrary_input(steps):
    estimator, t_s, previous_radius_m = make_coasting_estimator(), 0.0, 0.0
    for epoch in simulate_legs([(90, 0, 2)], compass_deg=0):
        estimator.process_fix(epoch)
        t_s = epoch.t_s
    for epoch in steps:
        epoch.t_s = t_s = t_s + epoch.t_s
        if epoch.fix == "gnss":
            estimator.process_fix(epoch)
            previous_radius_m = 0.0
            continue
        drift = estimator.predict_drift(epoch)
        assert previous_radius_m <= drift.radius95_m <= MAX_RADIUS_M
        assert (drift.seconds_to_limit == 0) == (drift.radius95_m >= 100)
        assert abs(drift.lat_deg) <= 90 and abs(drift.lon_deg) <= 180
        previous_radius_m = drift.radius95_m
