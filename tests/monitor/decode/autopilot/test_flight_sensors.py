"""The accelerometers' integral and the pressure altitude, against closed forms and scipy's rotations."""

from cmath import exp
from math import nan

import pytest
from scipy.spatial.transform import Rotation

from navwatch.monitor.decode.autopilot.flight_sensors import AccelerometerIntegrator
from tests.binary_feeds import (
    DATAFLASH_FORMATS,
    START_ITOW_MS,
    WEEK,
    MavlinkSender,
    build_dataflash,
    build_ulog,
)
from tests.feeds import decode_epochs

GRAVITY_MPS2 = 9.80665
ROTATION = Rotation.from_euler("ZYX", [250, -20, 35], degrees=True)
FORCE_MPS2 = ROTATION.inv().apply([2, -1, -GRAVITY_MPS2]).tolist()
"""In the body frame, for an acceleration of 2 m/s² north and 1 m/s² west."""
PRESSURE_PA = 89_874.6
"""The standard atmosphere at 1,000 m."""
TICKS = range(30)
"""Of 0.1 s. Each fifth has a fix."""


def build_mavlink(message, scale):
    sender, frames = MavlinkSender(), []
    yaw, pitch, roll = ROTATION.as_euler("ZYX")
    force = [each if scale == 1 else round(scale * each) for each in FORCE_MPS2]
    for tick in TICKS:
        boot_ms = 100_000 + 100 * tick
        time = {"time_boot_ms": boot_ms} if message == "SCALED_IMU" else {"time_usec": 1000 * boot_ms}
        frames += [
            sender.build_frame(message, **time, **dict(zip(("xacc", "yacc", "zacc"), force, strict=True))),
            sender.build_frame("SCALED_PRESSURE", time_boot_ms=boot_ms, press_abs=PRESSURE_PA / 100),
            sender.build_attitude(tick / 10, roll=roll, pitch=pitch, yaw=yaw),
            sender.build_gps(tick / 10) * (tick % 5 == 0),
        ]
    return frames


def build_ardupilot_log():
    records = []
    for tick in TICKS:
        boot_us = 10**8 + 10**5 * tick
        records += [("IMU", boot_us, 0, *FORCE_MPS2), ("IMU", boot_us + 1000, 1, 5, 5, -9)]
        records += [("BARO", boot_us, 0, PRESSURE_PA), ("BARO", boot_us, 1, 95_000)]
        records.append(("ATT", boot_us, 3500, -2000, 25_000))
        if tick % 5 == 0:
            records.append(
                ("GPS", boot_us, 0, 3, START_ITOW_MS + 100 * tick, WEEK, 9, 120, 10**8, 10**8, *[0] * 6)
            )
    formats = {"IMU": ("QBfff", "TimeUS,I,AccX,AccY,AccZ"), "BARO": ("QBf", "TimeUS,I,Press")}
    return build_dataflash(records, DATAFLASH_FORMATS | formats)


def build_px4_log():
    fix = {f"float {name}": 1 for name in ("latitude_deg", "longitude_deg", "altitude_msl_m", "eph")}
    fix |= {"uint8_t fix_type": 3, "uint8_t satellites_used": 9, "uint8_t vel_ned_valid": 0}
    samples = []
    for tick in TICKS:
        boot = {"uint64_t timestamp": 10**8 + 10**5 * tick}
        samples += [
            ("sensor_combined", 0, boot | {"float[3] accelerometer_m_s2": FORCE_MPS2}),
            ("vehicle_air_data", 0, boot | {"float baro_alt_meter": 1000}),
            ("vehicle_attitude", 0, boot | {"float[4] q": ROTATION.as_quat(scalar_first=True).tolist()}),
        ]
        if tick % 5 == 0:
            samples.append(("sensor_gps", 0, boot | fix | {"uint64_t time_utc_usec": 0}))
    return build_ulog(samples)


@pytest.mark.parametrize(
    "build_log",
    [
        lambda: build_mavlink("RAW_IMU", 1000 / GRAVITY_MPS2),
        lambda: build_mavlink("SCALED_IMU", 1000 / GRAVITY_MPS2),
        lambda: build_mavlink("HIGHRES_IMU", 1),
        build_ardupilot_log,
        build_px4_log,
    ],
    ids=["RAW_IMU", "SCALED_IMU", "HIGHRES_IMU", "bin", "ulg"],
)
def test_integrates_constant_acceleration_and_converts_pressure(build_log):
    *_, start, _, end = decode_epochs(b"".join(build_log()))
    assert end.inertial.velocity_mps - start.inertial.velocity_mps == pytest.approx(2 - 1j, abs=0.02)
    assert end.pressure_altitude_m == pytest.approx(1000, abs=0.1)


@pytest.mark.parametrize("scale", [0, 4000 / GRAVITY_MPS2, -1000 / GRAVITY_MPS2])
def test_ignores_accelerometers_that_do_not_measure_gravity(scale):
    assert decode_epochs(b"".join(build_mavlink("RAW_IMU", scale)))[-1].inertial is None


def integrate_turn(times_ms, compute_right_mps2):
    """Turn at 1 rad/s. Return the integral for a fix at each whole second."""
    integrator, velocities = AccelerometerIntegrator(), {}
    for boot_ms in times_ms:
        integrator.add_sample(boot_ms, 0, compute_right_mps2(boot_ms), -GRAVITY_MPS2)
        if boot_ms % 100 == 0:
            integrator.add_attitude(boot_ms, 0, 0, 57.29578 * boot_ms / 1000)
        if boot_ms % 1000 == 0:
            velocities[boot_ms // 1000] = integrator.compute_velocity(boot_ms)
    return velocities


def test_integral_of_turn_matches_closed_form_at_time_of_solution():
    velocities = integrate_turn(range(0, 4001, 20), lambda boot_ms: nan if boot_ms == 2500 else 10)
    expected_mps = 10 * (exp(3.85j) - exp(0.85j))
    assert velocities[4].velocity_mps - velocities[1].velocity_mps == pytest.approx(expected_mps, abs=0.1)


@pytest.mark.parametrize(
    ("times_ms", "impact_mps2", "min_sigma_mps", "max_sigma_mps"),
    [
        (range(0, 4001, 20), 0, 0, 0.1),
        (range(0, 4001, 20), 150, 1, 2),
        ([*range(0, 1500, 20), *range(3000, 4001, 20)], 0, 50, 200),
    ],
    ids=["nominal", "impact", "gap"],
)
def test_error_grows_with_impact_and_gap(times_ms, impact_mps2, min_sigma_mps, max_sigma_mps):
    velocities = integrate_turn(times_ms, lambda boot_ms: impact_mps2 * (boot_ms == 2500))
    assert (
        min_sigma_mps < (velocities[4].variance_m2_s2 - velocities[1].variance_m2_s2) ** 0.5 < max_sigma_mps
    )


@pytest.mark.parametrize(("vibration_mps2", "is_at_rest"), [(0.05, True), (0.5, False)])
def test_is_at_rest_only_without_vibration(vibration_mps2, is_at_rest):
    velocities = integrate_turn(range(0, 6001, 20), lambda boot_ms: vibration_mps2 * (boot_ms % 40 == 0))
    assert (velocities[4].is_at_rest, velocities[6].is_at_rest) == (False, is_at_rest)
