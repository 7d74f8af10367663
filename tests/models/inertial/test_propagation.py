import csv

import numpy as np
import pytest
from scipy.integrate import quad

from navwatch.models.earth import compute_distance_m
from navwatch.models.inertial.budget import SOURCES, Budget
from navwatch.models.inertial.paths import Manoeuvre, fly
from navwatch.models.inertial.propagation import (
    compute_ellipse_radius95,
    compute_source_sensitivity,
    draw_position_errors_m,
    radius95_m,
)
from navwatch.monitor.unit_models import load_budget
from tests.models.inertial.mechanisation import compute_parked_drift_m, simulate_final_error_m

NAMES = [source.name for source in SOURCES]
G, RADIUS_M = 9.7803, 6_356_788.0  # at the equator, where the Earth's rate does not mix north and east
SCHULER = np.sqrt(G / RADIUS_M)
CIRCLE_95_SIGMAS = 2.4477
T_S = np.arange(0, 5101, 10.0)


def test_there_are_39_uniquely_named_sources():
    assert len(set(NAMES)) == len(SOURCES) == 39


@pytest.mark.parametrize("mount", ["strapdown", "platform"])
def test_biases_at_rest_match_schuler_closed_forms(mount):
    north_m = compute_source_sensitivity(mount, fly(T_S, lat_deg=0)).position_m[:, 0]
    t_s = T_S[1:]
    from_accel_m = 9.80665e-6 * (1 - np.cos(SCHULER * t_s)) / SCHULER**2
    from_gyro_m = np.radians(1 / 3600) * RADIUS_M * (t_s - np.sin(SCHULER * t_s) / SCHULER)
    assert north_m[:, NAMES.index("accel_bias_x_ug")] == pytest.approx(from_accel_m, rel=1e-3, abs=1e-3)
    early = t_s <= 1200  # later, the Earth's rate turns an east gyro's drift into heading
    assert -north_m[early, NAMES.index("gyro_bias_y_deg_h")] == pytest.approx(from_gyro_m[early], rel=1e-3)


@pytest.mark.parametrize(
    ("sigma", "expected_sigma_m"),
    [
        ({"initial_position_m": 5}, lambda t: 5 + 0 * t),
        ({"initial_velocity_mps": 0.1}, lambda t: 0.1 * np.sin(SCHULER * t) / SCHULER),
        ({"initial_tilt_arcmin": 1}, lambda t: np.radians(1 / 60) * RADIUS_M * (1 - np.cos(SCHULER * t))),
        (
            {"accel_random_walk_mps_sqrt_h": 0.6},
            lambda t: 0.01 / SCHULER * np.sqrt(t / 2 - np.sin(2 * SCHULER * t) / (4 * SCHULER)),
        ),
        (
            {"gyro_random_walk_deg_sqrt_h": 0.06},
            lambda t: (
                np.radians(0.001)
                * RADIUS_M
                * np.sqrt(quad(lambda u: (1 - np.cos(SCHULER * u)) ** 2, 0, t)[0])
            ),
        ),
    ],
)
def test_initial_errors_and_random_walk_match_closed_forms(sigma, expected_sigma_m):
    radius_m = radius95_m(Budget(**sigma), fly(T_S[:121], lat_deg=0))
    for t_s in (300, 1200):
        assert radius_m[t_s // 10 - 1] == pytest.approx(CIRCLE_95_SIGMAS * expected_sigma_m(t_s), rel=3e-3)


@pytest.mark.parametrize(
    ("name", "start", "turns", "gyro_deg_h", "accel_ug"),
    [
        ("rest", (45, 0, 0), [], 0.01, 50),
        ("jet", (45, 235, 30), [(600, 60, 1.5), (1500, 120, -1)], 0.01, 50),
        ("racetrack", (-30, 60, 90), [(start_s, 60, 3) for start_s in range(60, 1200, 120)], 1, 1000),
    ],
)
def test_strapdown_errors_match_python_ins(data, name, start, turns, gyro_deg_h, accel_ug):
    with (data / "platforms/strapdown-reference.csv").open() as file:
        rows = [row for row in csv.DictReader(file) if row["path"] == name]
    start = dict(zip(("lat_deg", "speed_mps", "heading_deg"), start, strict=True))
    path = fly(np.arange(0, 3001, 5.0), [Manoeuvre(*turn) for turn in turns], **start)
    position_m = compute_source_sensitivity("strapdown", path).position_m
    radius_m = radius95_m(Budget(gyro_bias_deg_h=gyro_deg_h, accel_bias_ug=accel_ug), path)
    assert len(rows) == 24
    for row in rows:
        step, (sensor, axis) = int(row["t_s"]) // 5 - 1, row["source"].split("_")
        bias, unit = (gyro_deg_h, "deg_h") if sensor == "gyro" else (accel_ug, "ug")
        actual_m = bias * position_m[step, :, NAMES.index(f"{sensor}_bias_{axis}_{unit}")]
        expected_radius_m = float(row["radius95_all_m"])
        assert (
            np.hypot(*(actual_m - [float(row["north_m"]), float(row["east_m"])])) < 0.001 * expected_radius_m
        ), row
        assert radius_m[step] == pytest.approx(expected_radius_m, rel=0.001), row


MANOEUVRES = [
    Manoeuvre(200, 90, turn_deg_s=1),
    Manoeuvre(400, 100, acceleration_mps2=-0.8),
    Manoeuvre(600, 300, climb_mps=10),
    Manoeuvre(1000, 120, turn_deg_s=-1.5, acceleration_mps2=0.5),
]


@pytest.mark.parametrize("mount", ["platform", "strapdown"])
@pytest.mark.parametrize(
    ("lat_deg", "heading_deg"), [(-35, 70), (89.7, 1)], ids=["mid-latitude", "over the pole"]
)
def test_every_source_matches_nonlinear_mechanisation(mount, lat_deg, heading_deg):
    t_s = np.arange(1401.0)
    path = fly(t_s, MANOEUVRES, lat_deg=lat_deg, heading_deg=heading_deg, speed_mps=235, great_circle=True)
    sigmas = load_budget("gimballed").get_source_sigmas()
    nonlinear_m = simulate_final_error_m(mount, path, dict(zip(NAMES, np.diag(sigmas), strict=True)))
    linear_m = (compute_source_sensitivity(mount, path).position_m[-1] * sigmas).T
    for name, actual_m, expected_m in zip(NAMES, linear_m, nonlinear_m, strict=True):
        assert np.hypot(*(actual_m - expected_m)) <= 0.02 * np.hypot(*expected_m) + 0.05, (
            name,
            actual_m,
            expected_m,
        )


@pytest.mark.parametrize(("preset", "duration_s"), [("navigation", 400), ("consumer", 80)])
def test_radius_covers_95_percent_of_nonlinear_errors_in_banked_turn(preset, duration_s):
    """The model assumes a level body. The `consumer` preset is near the linear model's tilt limit."""
    t_s = np.linspace(0, duration_s, 101)
    path = fly(t_s, [Manoeuvre(0.2 * duration_s, 0.4 * duration_s, turn_deg_s=2)], lat_deg=50, speed_mps=120)
    roll_deg = 23 * np.interp(t_s / duration_s, [0.18, 0.22, 0.58, 0.62], [0, 1, 1, 0])
    sensors = {source.key: getattr(load_budget(preset), source.key) for source in SOURCES}
    drawn = Budget(**sensors).get_source_sigmas()[:, None] * np.random.default_rng(0).standard_normal(
        (39, 2000)
    )
    errors_m = simulate_final_error_m("strapdown", path, dict(zip(NAMES, drawn, strict=True)), roll_deg)
    assert 0.93 <= np.mean(np.hypot(*errors_m.T) <= radius95_m(Budget(**sensors), path)[-1]) <= 0.97


def test_radius_bounds_real_parked_laser_gyro_drift(data):
    drift_m, lat_deg = compute_parked_drift_m(data / "platforms/laser-gyro-parked.imu")
    budget = Budget(gyro_bias_deg_h=0.03, accel_bias_ug=100)
    radius_m = radius95_m(budget, fly(np.arange(len(drift_m) + 1.0), lat_deg=lat_deg))
    assert 100 < drift_m[-1] < 1000
    assert (drift_m < radius_m)[60:].all()


def test_ellipse_radius_has_95_percent_coverage():
    angles = np.linspace(0, np.pi, 1000, endpoint=False)
    for ratio in np.linspace(0.001, 1, 30):
        rotation = np.array([[0.8, -0.6], [0.6, 0.8]])
        (xx, xy), (_, yy) = rotation @ np.diag([1, ratio]) @ rotation.T
        variance = np.cos(angles) ** 2 + ratio * np.sin(angles) ** 2
        assert np.mean(np.exp(-(compute_ellipse_radius95(xx, xy, yy) ** 2) / 2 / variance)) == pytest.approx(
            0.05, abs=4e-4
        )
    assert compute_ellipse_radius95(0.0, 0.0, 0.0) == 0


def test_drawn_errors_match_propagated_covariance():
    budget = Budget(gyro_random_walk_deg_sqrt_h=0.01, accel_random_walk_mps_sqrt_h=0.1, initial_position_m=3)
    path, rng = fly(np.arange(0, 101, 10.0), lat_deg=60, speed_mps=50), np.random.default_rng(1)
    errors_m = np.array([draw_position_errors_m(budget, path, rng) for _ in range(600)])
    assert errors_m[:, 0].std() == pytest.approx(3, rel=0.06)
    assert CIRCLE_95_SIGMAS * errors_m[:, -1].std() == pytest.approx(radius95_m(budget, path)[-1], rel=0.06)


def test_radius_is_nan_beyond_five_degree_tilt():
    radius_m = radius95_m(Budget(gyro_bias_deg_h=180), fly(np.arange(200.0), lat_deg=10))
    assert np.isfinite(radius_m[:99]).all() and np.isnan(radius_m[101:]).all()


def test_fly_applies_turns_acceleration_and_climb_and_crosses_pole():
    path = fly(np.arange(0, 1201, 2.0), MANOEUVRES, lat_deg=10, heading_deg=350, speed_mps=235)
    assert (path.heading_deg[-1], path.speed_mps[-1], path.altitude_m[-1]) == pytest.approx((260, 215, 3000))
    polar = fly(np.arange(0, 1001, 10.0), lat_deg=89, lon_deg=20, speed_mps=223.4, great_circle=True)
    assert compute_distance_m(polar.lat_deg[-1], polar.lon_deg[-1], 89, -160) < 50
    assert polar.heading_deg[-1] == pytest.approx(180)
