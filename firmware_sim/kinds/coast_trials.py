"""Simulated runs of the `coast` kind."""

from math import nan
from typing import Any

import numpy as np

from navwatch.models.coasting.trajectories import VEHICLE_CLASSES, Trajectory, simulate_trajectory
from navwatch.models.earth import compute_curvature_radii_m

from .base import Rows, Trial, sample_log_uniform, to_float32
from .coast import (
    INSTRUMENT_WIDTH,
    RECEIVER_WIDTH,
    RF_PATH_COUNT,
    VEHICLES,
    StatusFlag,
    StepRow,
    build_start_row,
    encode_signal,
    split_angle,
)

WORST_CASE_SATELLITE_COUNT = 40
WORST_CASE_BAND_COUNT = 2
_LAT, _COURSE, _HEADING, _LOG_SPEED = map(
    StepRow._fields.index, ("lat_hundredths", "course_deg", "heading_deg", "log_speed_mps")
)
_FIX = slice(_LAT, RECEIVER_WIDTH)


def generate_random_trial(rng: np.random.Generator) -> Trial:
    """One trial in five names a vehicle at random, so that the envelope and reference tests fail."""
    vehicle_class = VEHICLE_CLASSES[rng.integers(len(VEHICLE_CLASSES))]
    trajectory = simulate_trajectory(rng, vehicle_class)
    vehicle = vehicle_class.name if vehicle_class.name in VEHICLES else None
    start_row = [rng.integers(len(VEHICLES))] if rng.random() < 0.2 else build_start_row(vehicle)
    steps = _build_steps(
        rng, trajectory, np.cumsum(rng.choice([1, 2, 3, 7, 25], 160, p=[0.2, 0.2, 0.3, 0.28, 0.02]))
    )

    def sample_interval(max_step_count: int) -> slice:
        start = int(rng.integers(len(steps)))
        return slice(start, start + int(rng.integers(max_step_count)))

    steps[sample_interval(90), _LAT] += rng.choice([1, 20])  # a jump
    steps[sample_interval(40), _FIX] = nan
    steps[sample_interval(10), _FIX] = nan
    steps[sample_interval(40), _COURSE] = nan
    steps[sample_interval(30), rng.choice([_HEADING, _LOG_SPEED])] = rng.choice([nan, 0.0])
    width = RECEIVER_WIDTH if rng.random() < 0.3 else INSTRUMENT_WIDTH
    return Trial(
        to_float32(start_row),
        to_float32(steps[:, :width]),
        round(sample_log_uniform(rng, 20, 1e4)),
    )


def generate_test_trial(rng: np.random.Generator) -> Trial:
    """Five minutes in a town, with a jump near their end, and then two minutes with no fix."""
    trajectory = simulate_trajectory(rng, next(kind for kind in VEHICLE_CLASSES if kind.name == "car"))
    steps = _build_steps(rng, trajectory, np.cumsum([1, 1, 5, 5, *[11] * 24, 2, 1, 2, 10, 30, 80]))
    steps[-5, _LAT] += 1
    steps[-3:, _FIX] = nan
    return Trial(to_float32(build_start_row()), to_float32(steps[:, :RECEIVER_WIDTH]), 500.0)


def generate_receiver_worst_case() -> Trial:
    """The model runs twice at the fix that ends a gap: for the reference track, and for a scale trial."""
    times_s = np.array([*range(200), *range(240, 246)])
    steps = np.array([_build_northward_row(5.0 * t_s)[:RECEIVER_WIDTH] for t_s in times_s])
    steps[1:, 0] *= np.diff(times_s)
    steps[-4:-2, _LAT] += 1  # a jump
    return Trial(to_float32(build_start_row()), to_float32(steps))


def generate_slow_drag(rng: np.random.Generator) -> Trial:
    """Only the instrument test's longest span detects this drag, so its rollback is the longest."""
    steps = [
        _build_northward_row(5.0 * t_s + 0.63 * max(t_s - 540, 0))._replace(
            heading_deg=heading_deg, log_speed_mps=log_speed_mps, altitude_m=0.0
        )
        for t_s, (heading_deg, log_speed_mps) in enumerate(rng.normal((0.0, 5.0), 0.05, (800, 2)))
    ]
    return Trial(to_float32(build_start_row("boat")), to_float32(steps))


def add_worst_case_signals(rng: np.random.Generator, row: Rows, is_sampled: bool) -> Rows:
    """Return `row` with a full sky. If `is_sampled`, a jamming flag makes the board test it each second."""
    codes = [
        encode_signal(1000 * (1 + index % 4) + index, band_index, 10 + 2 * index)
        for index in range(WORST_CASE_SATELLITE_COUNT)
        for band_index in range(WORST_CASE_BAND_COUNT)
    ]
    signals = np.column_stack([codes, rng.normal(40, 4, len(codes))])
    flagged = StepRow(*row)._replace(flags=StatusFlag.JAMMING * is_sampled)
    return to_float32([*flagged, *[100.0] * 2 * RF_PATH_COUNT, *signals.flat])


def _build_northward_row(north_m: float) -> StepRow:
    return StepRow(1000, *split_angle(45 + north_m / 111_132), *split_angle(0.0), 5.0, 0.0, 3.0)


def _build_steps(rng: np.random.Generator, trajectory: Trajectory, times_s: Any) -> Any:
    """Return the rows of `trajectory` at `times_s`, from a random origin that is often on the date line."""
    lat_deg = rng.uniform(-70, 70)
    lon_deg = 180.0 if rng.random() < 0.2 else rng.uniform(-180, 180)
    meridian_m, prime_vertical_m = compute_curvature_radii_m(lat_deg)
    position_m = trajectory.position_m[times_s]
    east_deg = np.degrees(position_m.imag / prime_vertical_m / np.cos(np.radians(lat_deg)))
    columns = (
        1000 * np.diff(times_s, prepend=0),
        np.array([*map(split_angle, lat_deg + np.degrees(position_m.real / meridian_m))]),
        np.array([*map(split_angle, (lon_deg + east_deg + 180) % 360 - 180)]),
        trajectory.speed_mps[times_s],
        np.angle(trajectory.course[times_s], deg=True),
        np.full(len(times_s), rng.choice([nan, 3.5])),
        np.angle(trajectory.heading[times_s], deg=True),
        trajectory.log_speed_mps[times_s],
    )
    return np.column_stack(columns)
