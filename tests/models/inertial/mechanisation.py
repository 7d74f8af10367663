"""A nonlinear inertial navigator that shares no equation with the error model.

It works in inertial space: leapfrog for the position, rotation matrices for the attitude, and the
height reset after each step. It has no Coriolis, transport or Schuler term; those effects are implicit.
"""

import numpy as np
from scipy.spatial.transform import Rotation

A, E2, OMEGA, G = 6378137.0, 6.69437999014e-3, 7.2921151467e-5, 9.80665
EARTH_RATE = np.array([0, 0, OMEGA])
DEG_H, ARCMIN = np.radians(1) / 3600, np.radians(1 / 60)


def make_rotation_matrix(vector):
    return Rotation.from_rotvec(vector).as_matrix()


def rotate_vector(matrix, vector):
    return (matrix @ vector[..., None])[..., 0]


def compute_position_and_frame(lat_deg, lon_deg, height_m):
    """The Cartesian position, and the matrix whose columns are north, east and down."""
    lat, lon = np.radians(lat_deg), np.radians(lon_deg)
    up = np.stack([np.cos(lat) * np.cos(lon), np.cos(lat) * np.sin(lon), np.sin(lat)], -1)
    east = np.stack([-np.sin(lon), np.cos(lon), 0 * lon], -1)
    prime_vertical_m = A / np.sqrt(1 - E2 * np.sin(lat) ** 2)
    position = (prime_vertical_m + height_m)[..., None] * up - (E2 * prime_vertical_m * np.sin(lat))[
        ..., None
    ] * [0, 0, 1]
    return position, np.stack([np.cross(up, east), east, -up], -1)


def compute_up_and_height(position):
    up = position / np.linalg.norm(position, axis=-1, keepdims=True)
    for _ in range(6):
        prime_vertical_m = A / np.sqrt(1 - E2 * up[..., 2] ** 2)
        normal = position + (E2 * prime_vertical_m * up[..., 2])[..., None] * [0, 0, 1]
        length = np.linalg.norm(normal, axis=-1)
        up = normal / length[..., None]
    return up, length - prime_vertical_m


def compute_gravitation(position, up, height_m):
    sin2 = up[..., 2] ** 2
    gravity = (
        9.7803253359 * (1 + 0.00193185265241 * sin2) / np.sqrt(1 - E2 * sin2) * (A / (A + height_m)) ** 2
    )
    return -gravity[..., None] * up - OMEGA**2 * position * [1, 1, 0]


def step_leapfrog(previous, current, up, heights_m, force, dt_s):
    """The next position, moved to the second of the two heights, and its vertical."""
    next_position = (
        2 * current
        - previous
        + (force + compute_gravitation(current, up, np.asarray(heights_m[0]))) * dt_s**2
    )
    up, height_m = compute_up_and_height(next_position)
    return next_position + (heights_m[1] - height_m)[..., None] * up, up


def compute_sensor_errors(source_errors, rate, force):
    """The gyros' and accelerometers' errors in SI units. `source_errors` maps a source's name to an array."""
    gyro, accel = np.zeros((2, *force.shape))
    rate = np.broadcast_to(rate, force.shape)
    for i, a in enumerate("xyz"):
        gyro[:, i] = (
            source_errors[f"gyro_bias_{a}_deg_h"] * DEG_H
            + source_errors[f"gyro_scale_{a}_ppm"] * 1e-6 * rate[:, i]
        )
        accel[:, i] = 1e-6 * (
            source_errors[f"accel_bias_{a}_ug"] * G + source_errors[f"accel_scale_{a}_ppm"] * force[:, i]
        )
        for j, b in enumerate("xyz"):
            gyro[:, i] += source_errors[f"gyro_g_sensitivity_{a}{b}_deg_h_g"] * DEG_H * force[:, j] / G
            if i != j:
                gyro[:, i] += source_errors[f"gyro_misalignment_{a}{b}_arcmin"] * ARCMIN * rate[:, j]
                gyro[:, i] += (
                    source_errors[f"gyro_g2_sensitivity_{a}{b}_deg_h_g2"] * DEG_H * (force[:, j] / G) ** 2
                )
                accel[:, i] += source_errors[f"accel_misalignment_{a}{b}_arcmin"] * ARCMIN * force[:, j]
    return gyro, accel


def simulate_final_error_m(mount, path, source_errors, roll_deg=0.0):
    """(INS count, 2): north and east, at the end of a path with even steps that starts straight and level."""
    ins_count, dt_s = len(next(iter(source_errors.values()))), path.t_s[1] - path.t_s[0]
    truth, level = compute_position_and_frame(
        path.lat_deg, path.lon_deg + np.degrees(OMEGA * path.t_s), path.altitude_m
    )
    angles = np.column_stack(np.broadcast_arrays(path.heading_deg, roll_deg))
    body = level @ Rotation.from_euler("ZX", angles, degrees=True).as_matrix()
    body_turns = Rotation.from_matrix(body[:-1].mT @ body[1:]).as_rotvec()
    forces = (
        np.diff(truth, 2, axis=0) / dt_s**2
        - compute_gravitation(truth, -level[..., 2], path.altitude_m)[1:-1]
    )
    earth_step = make_rotation_matrix(EARTH_RATE * dt_s)

    previous, current, up = (
        np.tile(value, (ins_count, 1)) for value in (truth[0], truth[1], -level[1, :, 2])
    )
    sensor_attitude = computed_attitude = np.tile(
        level[0] if mount == "platform" else body[0], (ins_count, 1, 1)
    )
    sensed_force = rotate_vector(sensor_attitude.mT, forces[0])
    for k, force in enumerate(forces):
        if mount == "platform":  # torque the gyros to follow the computed level, with no turn about it
            earth_rotated = earth_step @ computed_attitude
            next_attitude = make_rotation_matrix(np.cross(earth_rotated[..., 2], -up)) @ earth_rotated
            turn = Rotation.from_matrix(computed_attitude.mT @ next_attitude).as_rotvec()
            drift, _ = compute_sensor_errors(
                source_errors, turn / dt_s, (sensed_force + rotate_vector(sensor_attitude.mT, force)) / 2
            )
            sensor_attitude, computed_attitude = (
                sensor_attitude @ make_rotation_matrix(turn - drift * dt_s),
                next_attitude,
            )
        else:
            turn, sensor_attitude = body_turns[k], np.broadcast_to(body[k + 1], computed_attitude.shape)
            drift, _ = compute_sensor_errors(
                source_errors, turn / dt_s, (sensed_force + rotate_vector(sensor_attitude.mT, force)) / 2
            )
            computed_attitude = computed_attitude @ make_rotation_matrix(turn + drift * dt_s)
        sensed_force = rotate_vector(sensor_attitude.mT, force)
        measured = rotate_vector(
            computed_attitude,
            sensed_force + compute_sensor_errors(source_errors, turn / dt_s, sensed_force)[1],
        )
        previous, (current, up) = (
            current,
            step_leapfrog(previous, current, up, path.altitude_m[k + 1 : k + 3], measured, dt_s),
        )
    return (current - truth[-1]) @ level[-1, :, :2]


def compute_parked_drift_m(file, alignment_duration_s=300):
    """The measured drift of a parked INS at each second after self-alignment, and its latitude.

    The file is PSINS text at 100 Hz: three rows of header, then angle and velocity increments as counts.
    """
    rows = np.loadtxt(file, comments="%")
    lat_deg, lon_deg, height_m, _, _, gravity = rows[1]
    increments = rows[3:] * rows[2] * np.repeat([np.radians(1 / 3600), 1e-6 * gravity], 3)
    seconds = increments[: len(increments) // 100 * 100].reshape(-1, 100, 6)
    turn, delta_v = np.tile(np.eye(3), (len(seconds), 1, 1)), np.zeros((len(seconds), 3))
    for sample in seconds.swapaxes(0, 1):
        delta_v += rotate_vector(turn, sample[:, 3:] + np.cross(sample[:, :3], sample[:, 3:]) / 2)
        turn = turn @ make_rotation_matrix(sample[:, :3])
    attitude = np.eye(3)
    # Rotate each second's velocity increment into the initial body axes.
    for k in range(len(seconds)):
        delta_v[k], attitude = attitude @ delta_v[k], attitude @ turn[k]

    t_s = np.arange(-1, len(seconds) + 1) + 0.5
    truth, level = compute_position_and_frame(
        np.full_like(t_s, lat_deg), lon_deg + np.degrees(OMEGA * t_s), height_m
    )
    up = -level[1:-1, :, 2]
    aligned = Rotation.align_vectors(
        *(np.cumsum(v[:alignment_duration_s], axis=0) for v in (up * gravity, delta_v))
    )[0]
    previous, current, vertical, drift_m = (
        truth[alignment_duration_s],
        truth[alignment_duration_s + 1],
        up[alignment_duration_s],
        [],
    )
    for k in range(alignment_duration_s, len(seconds)):
        previous, (current, vertical) = (
            current,
            step_leapfrog(previous, current, vertical, [height_m] * 2, aligned.apply(delta_v[k]), 1.0),
        )
        drift_m.append(np.linalg.norm(current - truth[k + 2]))
    return np.array(drift_m), lat_deg
