"""Simulated trajectories as epochs, with a current and instrument errors, for the coasting tests."""

from cmath import phase, rect
from copy import replace
from math import degrees, radians

import numpy as np

from navwatch.models.earth import compute_distance_m, move_position, wrap_angle_deg
from navwatch.monitor.engine.estimation.coasting import CoastingEstimator
from navwatch.monitor.epoch import Epoch, Motion
from navwatch.monitor.store.coast import load_coast_model

MODEL = load_coast_model()


def simulate_legs(
    legs, period_s=1.0, current_mps=0j, compass_deg=None, log_scale=1.0, start=(50.0, -4.0), seed=1
) -> list[Epoch]:
    """`legs` are (duration_s, heading_deg, speed_mps). `compass_deg` adds a compass that reads low by it."""
    rng, epochs = np.random.default_rng(seed), []
    (lat_deg, lon_deg), (_, heading_deg, speed_mps) = start, legs[0]
    for duration_s, target_heading_deg, target_speed_mps in legs:
        for yaw, surge, north, east in rng.normal(size=(round(duration_s / period_s), 4)).tolist():
            heading_deg += min(
                max(wrap_angle_deg(target_heading_deg - heading_deg), -8 * period_s), 8 * period_s
            )
            speed_mps += min(max(target_speed_mps - speed_mps, -2 * period_s), 2 * period_s)
            true_heading_deg, water_mps = (
                heading_deg + yaw * min(speed_mps, 1),
                speed_mps * (1 + 0.02 * surge),
            )
            velocity = rect(water_mps, radians(true_heading_deg)) + current_mps
            lat_deg, lon_deg = move_position(
                lat_deg, lon_deg, velocity.real * period_s, velocity.imag * period_s
            )
            velocity += 0.05 * complex(north, east)
            epoch = Epoch(len(epochs) * period_s, fix="gnss", lat_deg=lat_deg, lon_deg=lon_deg)
            epoch.speed_mps, epoch.course_deg = abs(velocity), degrees(phase(velocity)) % 360
            if compass_deg is not None:
                epoch.motion = Motion(
                    magnetic_heading_deg=(true_heading_deg - compass_deg) % 360,
                    log_speed_mps=water_mps * log_scale,
                )
            epochs.append(epoch)
    return epochs


def replace_fields(epochs, from_s=0.0, to_s=np.inf, **fields) -> list[Epoch]:
    """Replace `fields` where `from_s` <= t_s < `to_s`. A value may be a function of the epoch."""
    return [
        replace(epoch, **{name: value(epoch) if callable(value) else value for name, value in fields.items()})
        if from_s <= epoch.t_s < to_s
        else epoch
        for epoch in epochs
    ]


def convert_to_true_heading(epochs):
    """Report each magnetic heading as a true heading."""
    return replace_fields(
        epochs,
        motion=lambda epoch: (
            epoch.motion
            and Motion(epoch.motion.magnetic_heading_deg, log_speed_mps=epoch.motion.log_speed_mps)
        ),
    )


def make_coasting_estimator(limit_m=100.0, vehicle=None) -> CoastingEstimator:
    return CoastingEstimator(limit_m, MODEL, vehicle)


def run_outage(epochs: list[Epoch], from_s, limit_m=100.0, vehicle=None):
    """Remove every fix from `from_s` on. Return the drift records, the true errors and the radii."""
    estimator, drifts, errors_m = make_coasting_estimator(limit_m, vehicle), [], []
    for epoch in epochs:
        if epoch.t_s < from_s:
            estimator.process_fix(epoch)
        else:
            drifts.append(
                estimator.predict_drift(Epoch(epoch.t_s, motion=epoch.motion, after_gap=epoch.after_gap))
            )
            errors_m.append(
                compute_distance_m(drifts[-1].lat_deg, drifts[-1].lon_deg, epoch.lat_deg, epoch.lon_deg)
            )
    return drifts, np.array(errors_m), np.array([drift.radius95_m for drift in drifts])
