"""The published experiment's flights, reconstructed: it gives their speed and length, not their shape."""

from math import degrees

import numpy as np

from ..inertial.paths import Manoeuvre, Trajectory, fly

STANDARD_MISSION = "standard"
"""The name of the first flight, which is the default mission for screening."""

DURATION_S = 3000.0
SPEED_MPS = 235.0

# The first heading (°), then the turn's start (s), radius (m) and angle (°, positive to the right).
FLIGHTS = (
    (30, 600, 9_000, 90),
    (90, 1200, 15_000, -60),
    (150, 300, 20_000, 120),
    (210, 1800, 12_000, -150),
    (270, 900, 30_000, 45),
    (330, 2100, 7_000, -180),
)
HELD_OUT_FLIGHTS = (
    (0, 1500, 10_000, 150),
    (60, 450, 25_000, -90),
    (120, 2000, 14_000, 60),
    (180, 750, 8_000, -120),
    (240, 1350, 18_000, 180),
    (300, 1000, 22_000, -45),
)


def build_flight_path(plan: tuple[int, int, int, int] = FLIGHTS[0], step_s: float = 2.0) -> Trajectory:
    heading_deg, start_s, radius_m, angle_deg = plan
    # An even number of seconds, so that the turn ends on a step.
    duration_s = 2 * round(abs(angle_deg) / degrees(SPEED_MPS / radius_m) / 2)
    return fly(
        np.linspace(0, DURATION_S, round(DURATION_S / step_s) + 1),
        [Manoeuvre(start_s, duration_s, turn_deg_s=angle_deg / duration_s)],
        lat_deg=45.0,
        altitude_m=10_000.0,
        heading_deg=heading_deg,
        speed_mps=SPEED_MPS,
    )
