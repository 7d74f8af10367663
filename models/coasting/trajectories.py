"""Training trajectories: a log projected onto a plane, or a simulated vehicle."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

type ComplexArray = NDArray[np.complex128]
type FloatArray = NDArray[np.float64]
type Range = tuple[float, float]

DURATION_S = 3600


class Trajectory(NamedTuple):
    """One element for each fix of a continuous track. Directions are unit vectors, and unknown is NaN."""

    t_s: FloatArray
    position_m: ComplexArray
    speed_mps: FloatArray
    course: ComplexArray
    heading: ComplexArray
    log_speed_mps: FloatArray
    vehicle: str | None = None
    magnetic: bool = False


class VehicleClass(NamedTuple):
    """Parameter ranges. Each simulated vehicle draws one log-uniform value from each range."""

    name: str
    cruise_mps: Range
    leg_s: Range
    """The mean time between manoeuvres."""
    turn_deg: Range
    turn_rate_deg_s: Range
    acceleration_mps2: Range
    speed_change: Range
    """Standard deviation of the logarithm of a leg's speed."""
    stop_probability: Range
    stop_s: Range
    wander_deg: Range
    """Heading variation within a leg, due to steering, wind or road curvature."""
    surge: Range
    current_mps: Range


# fmt: off
VEHICLE_CLASSES = (
    # Sailing on passage; racing or fishing; planing.
    VehicleClass("boat", (1.5, 5), (700, 5000), (20, 70), (2, 10), (0.03, 0.2), (0.1, 0.3),
                 (0.01, 0.1), (200, 900), (2, 8), (0.03, 0.12), (0.05, 0.6)),
    VehicleClass("boat", (1.5, 6), (150, 900), (40, 100), (3, 12), (0.05, 0.3), (0.1, 0.4),
                 (0.01, 0.2), (100, 900), (2, 10), (0.03, 0.15), (0.05, 0.6)),
    VehicleClass("boat", (5, 16), (60, 1200), (30, 150), (5, 25), (0.3, 1.5), (0.1, 0.5),
                 (0.03, 0.3), (30, 600), (1, 10), (0.02, 0.2), (0.05, 0.5)),
    VehicleClass("ship", (4, 12), (700, 6000), (10, 45), (0.2, 1), (0.01, 0.05), (0.03, 0.3),
                 (0.01, 0.1), (600, 1800), (0.3, 2), (0.005, 0.03), (0.1, 0.8)),
    # Urban; open road.
    VehicleClass("car", (7, 16), (20, 70), (30, 80), (10, 25), (1, 2.5), (0.2, 0.4),
                 (0.15, 0.4), (15, 90), (2, 15), (0.03, 0.15), (0.001, 0.01)),
    VehicleClass("car", (17, 34), (60, 500), (15, 55), (2, 10), (0.7, 2), (0.1, 0.35),
                 (0.02, 0.15), (20, 400), (5, 25), (0.02, 0.1), (0.001, 0.01)),
    VehicleClass("drone", (3, 22), (12, 200), (60, 150), (20, 90), (1.5, 4), (0.1, 0.6),
                 (0.02, 0.4), (10, 120), (0.5, 5), (0.01, 0.1), (0.1, 2)),
    # Light aircraft; jet.
    VehicleClass("aircraft", (25, 90), (150, 1500), (25, 110), (2, 6), (0.4, 1.5), (0.05, 0.2),
                 (0.002, 0.03), (200, 600), (1, 4), (0.01, 0.04), (2, 10)),
    VehicleClass("aircraft", (130, 260), (500, 3500), (12, 60), (0.8, 2.5), (0.3, 1), (0.02, 0.12),
                 (0.002, 0.01), (200, 600), (0.1, 1), (0.003, 0.015), (5, 30)),
    VehicleClass("fixed", (1e-4, 1e-3), (900, 1000), (1, 2), (1, 2), (1, 2), (0.1, 0.2),
                 (0.1, 0.2), (100, 200), (1, 2), (0.1, 0.2), (1e-5, 1e-4)),
)
# fmt: on


def simulate_trajectories(seed: int, count_per_class: int) -> list[Trajectory]:
    """Simulate `count_per_class` vehicles for each of `VEHICLE_CLASSES`."""
    rng = np.random.default_rng(seed)
    return [
        simulate_trajectory(rng, vehicle_class)
        for vehicle_class in VEHICLE_CLASSES
        for _ in range(count_per_class)
    ]


def _draw_log_uniform(rng: np.random.Generator, bounds: Range) -> float:
    return float(np.exp(rng.uniform(*np.log(bounds))))


def _draw_gauss_markov(rng: np.random.Generator, correlation_time_s: Range) -> ComplexArray:
    """Draw a first-order Gauss–Markov process with unit variance in the real and the imaginary part."""
    correlation, sample_count = np.exp(-1 / _draw_log_uniform(rng, correlation_time_s)), 2 * DURATION_S
    noise = np.fft.fft(rng.normal(size=sample_count) + 1j * rng.normal(size=sample_count))
    response = np.sqrt(1 - correlation**2) / (
        1 - correlation * np.exp(-2j * np.pi * np.arange(sample_count) / sample_count)
    )
    return np.fft.ifft(noise * response)[:DURATION_S]


def _draw_legs(rng: np.random.Generator, vehicle_class: VehicleClass) -> tuple[FloatArray, FloatArray, float]:
    """Return the commanded heading in radians and speed for each second, and the cruise speed."""
    cruise_mps = _draw_log_uniform(rng, vehicle_class.cruise_mps)
    leg_s = _draw_log_uniform(rng, vehicle_class.leg_s)
    turn_deg = _draw_log_uniform(rng, vehicle_class.turn_deg)
    turn_rate_deg_s = _draw_log_uniform(rng, vehicle_class.turn_rate_deg_s)
    acceleration = _draw_log_uniform(rng, vehicle_class.acceleration_mps2)
    change = _draw_log_uniform(rng, vehicle_class.speed_change)
    stop_probability = _draw_log_uniform(rng, vehicle_class.stop_probability)
    stop_s = _draw_log_uniform(rng, vehicle_class.stop_s)
    heading_deg, speed_mps = rng.uniform(0, 360), cruise_mps * (rng.random() > 0.2)
    t_s = rng.exponential(leg_s if speed_mps else stop_s)
    headings, speeds = [(0.0, heading_deg)], [(0.0, speed_mps)]
    while t_s < DURATION_S:
        is_stop = speed_mps > 0 and rng.random() < stop_probability
        target_mps = 0.0 if is_stop else cruise_mps * np.exp(min(rng.normal(0, change), change))
        turn_angle_deg = 0.0 if is_stop else float(np.clip(rng.normal(0, turn_deg), -180, 180))
        turn_s, change_s = abs(turn_angle_deg) / turn_rate_deg_s, abs(target_mps - speed_mps) / acceleration
        headings += [(t_s, heading_deg), (t_s + turn_s, heading_deg + turn_angle_deg)]
        speeds += [(t_s, speed_mps), (t_s + change_s, target_mps)]
        heading_deg, speed_mps = heading_deg + turn_angle_deg, target_mps
        t_s += max(turn_s, change_s) + rng.exponential(stop_s if is_stop else leg_s)
    times_s = np.arange(DURATION_S)
    return (
        np.radians(np.interp(times_s, *np.transpose(headings))),
        np.interp(times_s, *np.transpose(speeds)),
        cruise_mps,
    )


def simulate_trajectory(rng: np.random.Generator, vehicle_class: VehicleClass) -> Trajectory:
    heading_rad, water_mps, cruise_mps = _draw_legs(rng, vehicle_class)
    wander = 0.8 * _draw_gauss_markov(rng, (100, 1000)) + 0.6 * _draw_gauss_markov(rng, (5, 60))
    motion_factor = np.minimum(1, 3 * water_mps / cruise_mps)
    heading_rad += np.radians(_draw_log_uniform(rng, vehicle_class.wander_deg)) * wander.real * motion_factor
    water_mps *= np.exp(_draw_log_uniform(rng, vehicle_class.surge) * wander.imag)
    current_mps = (
        _draw_log_uniform(rng, vehicle_class.current_mps)
        * (complex(*rng.normal(size=2)) + _draw_gauss_markov(rng, (2000, 8000)))
        / 2
    )
    velocity = water_mps * np.exp(1j * heading_rad) + current_mps * motion_factor

    # Receiver errors. Some receivers report positions only.
    position_m = (
        np.cumsum(velocity)
        - velocity / 2
        + _draw_log_uniform(rng, (0.2, 4)) * _draw_gauss_markov(rng, (60, 600))
    )
    if rng.random() < 0.3:  # timestamp jitter from a multiplexer or a plotter
        position_m += (
            velocity
            * _draw_log_uniform(rng, (0.1, 0.7))
            * rng.normal(size=DURATION_S)
            / (1 + cruise_mps / 10)
        )
    velocity += _draw_log_uniform(rng, (0.02, 0.25)) * _draw_gauss_markov(rng, (0.5, 3))
    if rng.random() < 0.2:
        velocity *= np.nan

    # Instrument errors: offset, heading-dependent deviation, leeway and scale drift.
    sensor_errors = _draw_log_uniform(rng, (0.003, 0.04)) * _draw_gauss_markov(rng, (60, 1000))
    sensor_errors += _draw_log_uniform(rng, (0.005, 0.06)) * _draw_gauss_markov(rng, (0.5, 3))
    deviation = _draw_log_uniform(rng, (0.005, 0.08)) * np.sin(heading_rad + rng.uniform(0, 2 * np.pi))
    heading = np.exp(1j * (heading_rad + rng.normal(0, 0.06) + deviation + sensor_errors.real))
    log_speed_mps = water_mps * np.exp(rng.normal(0, 0.07) + sensor_errors.imag)
    if rng.random() < 0.35:
        log_speed_mps *= np.nan
    vehicle = vehicle_class.name if vehicle_class.name == "fixed" or rng.random() < 0.3 else None
    t_s = np.arange(DURATION_S, dtype=np.float64)
    return Trajectory(
        t_s, position_m, abs(velocity), np.exp(1j * np.angle(velocity)), heading, log_speed_mps, vehicle
    )
