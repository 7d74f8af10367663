"""Skies for the GDOP tests, and reference DOPs by direct matrix inversion."""

import numpy as np

from navwatch.models.dop import compute_exact_dops
from navwatch.models.orbits import build_nominal_orbits, compute_directions_deg
from navwatch.models.sky import Sky


def compute_reference_dops(angles_deg):
    azimuth, elevation = np.radians(list(angles_deg)).T
    cos_elevation = np.cos(elevation)
    rows = np.column_stack(
        [
            cos_elevation * np.sin(azimuth),
            cos_elevation * np.cos(azimuth),
            np.sin(elevation),
            cos_elevation * 0 + 1,
        ]
    )
    if np.linalg.cond(rows) > 1e6:
        return np.full(5, np.inf)
    east, north, up, clock = np.diag(np.linalg.inv(rows.T @ rows))
    return np.sqrt([east + north + up + clock, east + north + up, east + north, up, clock])


def make_sky(directions):
    return Sky(frozenset(directions), directions)


def iterate_orbit_skies(times_s, lat_deg=47.0, lon_deg=-3.0):
    """For each time: the satellites above the horizon in whole degrees, and their true elevations."""
    orbits = build_nominal_orbits()
    for row in zip(
        *compute_directions_deg(orbits, 1.7e9 + np.asarray(times_s), lat_deg, lon_deg), strict=True
    ):
        visible = [(sat, az, el) for sat, az, el in zip(orbits.satellites, *row, strict=True) if el > 0]
        yield (
            {sat: (round(az) % 360, round(el)) for sat, az, el in visible},
            {sat: el for sat, _, el in visible},
        )


def feed_epoch(forecaster, t_s, sky, cn0_dbhz, used=None):
    """Pass one epoch to `forecaster` as the monitor does. `used` is `None` without a fix."""
    tracked = frozenset(cn0_dbhz)
    forecast = forecaster.predict_dops(t_s, sky, tracked, cn0_dbhz.copy)
    if used is not None:
        forecaster.train_on_fix(t_s, sky, tracked, cn0_dbhz.copy, used, compute_exact_dops(sky, used))
    return forecast


FIXED_SKY = make_sky(
    dict(
        enumerate([(10, 80), (60, 30), (170, 25), (250, 35), (320, 15), (120, 12), (210, 55), (20, 20)], 1001)
    )
)


def draw_cn0_threshold_epoch(rng):
    """The C/N0 and the used set of a receiver that rejects any satellite under 40 dB-Hz."""
    values_dbhz = rng.choice([35.0, 45.0], 8, p=[0.25, 0.75]).tolist()
    cn0_dbhz = dict(zip(sorted(FIXED_SKY.listed), values_dbhz, strict=True))
    return cn0_dbhz, frozenset(sat for sat in cn0_dbhz if cn0_dbhz[sat] > 40)


def measure_cn0_threshold_error(forecaster, start_s=0):
    """The mean |log error| in an outage, for `draw_cn0_threshold_epoch`, with frozen weights."""
    rng, errors = np.random.default_rng(1), []
    for t_s in range(start_s, start_s + 600, 3):
        cn0_dbhz, used = draw_cn0_threshold_epoch(rng)
        if t_s < start_s + 200:
            model = forecaster.model
            feed_epoch(forecaster, t_s, FIXED_SKY, cn0_dbhz, used)
            forecaster.model = model
        elif len(used) > 4:
            errors.append(
                np.log(
                    feed_epoch(forecaster, t_s, FIXED_SKY, cn0_dbhz).value
                    / compute_exact_dops(FIXED_SKY, used)[0]
                )
            )
    return np.abs(errors[3:]).mean()
