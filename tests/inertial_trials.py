"""Simulated outages, and outages injected into real tracks, for the inertial tests and benchmarks."""

import csv
from copy import replace
from datetime import datetime, timedelta
from itertools import groupby

import numpy as np

from navwatch.models.drift.random_paths import generate_random_paths
from navwatch.models.earth import KNOT_MPS, compute_distance_m
from navwatch.models.inertial.paths import Trajectory
from navwatch.models.inertial.propagation import draw_position_errors_m
from navwatch.monitor.engine.estimation.inertial import InertialEstimator, InsProfile
from navwatch.monitor.epoch import Epoch, Motion
from navwatch.monitor.unit_models import load_or_train_drift_model
from tests.support import encode_sentence


def make_estimator(unit, limit_m=100.0) -> InertialEstimator:
    model = load_or_train_drift_model(unit)
    return InertialEstimator(InsProfile(model.budget, model), limit_m)


def make_fix(t_s=0.0, lat_deg=45.0, sigma_m=0.0, **fields):
    return Epoch(t_s, fix="gnss", lat_deg=lat_deg, lon_deg=0.0, position_sigma_m=sigma_m, **fields)


def align_ins(estimator: InertialEstimator, fix) -> InertialEstimator:
    """Process `fix`, preceded by a fix 200 s earlier so that the INS is aligned."""
    estimator.process_fix(replace(fix, t_s=fix.t_s - 200))
    estimator.process_fix(fix)
    return estimator


def predict_path(estimator: InertialEstimator, path, sigma_m=0.0):
    """Return the `Drift` at each sample of `path` after the first, which serves as the last fix."""
    align_ins(estimator, make_fix(float(path.t_s[0]), float(path.lat_deg[0]), sigma_m))
    samples = np.column_stack([path.t_s, path.heading_deg, path.speed_mps])[1:].tolist()
    return [
        estimator.predict_drift(
            Epoch(t_s, speed_mps=speed_mps, course_deg=heading_deg, motion=Motion(heading_deg))
        )
        for t_s, heading_deg, speed_mps in samples
    ]


def simulate_coverage(unit, outage_count, max_duration_s, draws_per_path=1, seed=0):
    """For each bounded outage, return whether a sampled INS error is inside the radius.

    The fixes have a sigma of 2 m.
    """
    rng, estimator, budget = (
        np.random.default_rng(seed),
        make_estimator(unit),
        load_or_train_drift_model(unit).budget,
    )
    batch, inside = generate_random_paths(3 * outage_count // draws_per_path, rng), []
    for index in range(batch.t_s.shape[1]):
        step_count = 1 + np.searchsorted(batch.t_s[:, index], np.exp(rng.uniform(0, np.log(max_duration_s))))
        path = Trajectory(*(field[:step_count, index] for field in batch))
        radius_m = predict_path(estimator, path, sigma_m=2.0)[-1].radius95_m
        for _ in range(draws_per_path if radius_m else 0):
            inside.append(
                np.hypot(*draw_position_errors_m(budget, path, rng)[-1] + rng.normal(0, 2.0, 2)) <= radius_m
            )
        if len(inside) >= outage_count:
            break
    return inside


def measure_real_track_errors(unit, epochs: list[Epoch], stride, max_duration_s=3600):
    """Start an outage at every `stride`-th epoch, lasting `max_duration_s` or until the radius is `None`.

    Return the raw LSSVM's relative errors, and the fraction of epochs whose basis is "physics".
    """
    estimator = make_estimator(unit)
    errors, uses_physics = [], []
    for fix_index in range(0, len(epochs), stride):
        fix = epochs[fix_index]
        estimator.process_fix(
            make_fix(
                fix.t_s, fix.lat_deg, speed_mps=fix.speed_mps, course_deg=fix.course_deg, motion=fix.motion
            )
        )
        for epoch in epochs[fix_index + 1 :]:
            drift = estimator.predict_drift(epoch.copy_without_fix())
            if drift.elapsed_s > max_duration_s or drift.radius95_m is None:
                break
            uses_physics.append(drift.basis == "physics")
            if drift.lssvm_radius95_m is not None:
                errors.append(drift.lssvm_radius95_m / drift.physics_radius95_m - 1)
    return np.array(errors), float(np.mean(uses_physics))


OPTIMISTIC_UNIT_TOML = """mount = "strapdown"
[gyro]
bias_deg_h = 2
scale_ppm = 0
misalignment_arcmin = 0
g_sensitivity_deg_h_g = 0
g2_sensitivity_deg_h_g2 = 0
random_walk_deg_sqrt_h = 0.1
[accel]
bias_ug = 100
scale_ppm = 0
misalignment_arcmin = 0
random_walk_mps_sqrt_h = 0.03
"""


def generate_car_outage_logs(data, telemetry=True):
    """For each outage of the real car, yield an NMEA log of the drive and the true error by age in seconds.

    The platform's dead-reckoned positions replace the fixes for 60 s, and up to 30 s of fixes follow.
    """
    with open(data / "platforms/car-rtk.csv") as file:
        drive = {datetime.fromisoformat(row["utc"]): row for row in csv.DictReader(file)}
    with open(data / "platforms/car-inertial-outages.csv") as file:
        inertial_rows = list(csv.DictReader(file))
    for last_fix_utc, rows in groupby(inertial_rows, lambda row: row["last_fix_utc"]):
        last_fix = datetime.fromisoformat(last_fix_utc)
        by_age = {int(row["age_s"]): row for row in rows if int(row["age_s"]) <= 60}
        log, errors_m = [], {}
        for timestamp, truth in drive.items():
            if timestamp > last_fix + timedelta(seconds=90):
                break
            age_s = int((timestamp - last_fix).total_seconds())
            heading_deg, knots = float(truth["heading_deg"]), float(truth["ground_speed_mps"]) / KNOT_MPS
            if telemetry:
                log += [
                    encode_sentence(f"HEHDT,{heading_deg:.2f},T"),
                    encode_sentence(f"IIVBW,,,V,{knots:.3f},0.0,A"),
                ]
            if age_s in by_age:
                log.append(_format_rmc(timestamp, by_age[age_s], ",", "E"))
                errors_m[age_s] = compute_distance_m(*_parse_position(truth), *_parse_position(by_age[age_s]))
            else:
                log.append(_format_rmc(timestamp, truth, f"{knots:.3f},{heading_deg:.2f}", "A"))
        yield b"".join(log), errors_m


def _parse_position(row):
    return float(row["lat_deg"]), float(row["lon_deg"])


def _format_rmc(timestamp, row, velocity, mode):
    """The hemispheres are fixed, because the whole drive is at north latitudes and west longitudes."""
    lat, lon = (f"{int(abs(deg)) * 100 + abs(deg) % 1 * 60:.6f}" for deg in _parse_position(row))
    return encode_sentence(
        f"GPRMC,{timestamp:%H%M%S}.00,A,{lat},N,{lon},W,{velocity},{timestamp:%d%m%y},,,{mode}"
    )
