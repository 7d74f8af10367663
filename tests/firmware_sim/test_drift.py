"""The `drift` kind in C, built for this machine, against covariance propagation."""

import ctypes
from math import nan

import numpy as np
import pytest

from navwatch.firmware_sim.kinds.base import Trial, to_float32
from navwatch.firmware_sim.protocol import Status
from navwatch.models.inertial.paths import integrate_profile
from navwatch.models.inertial.propagation import radius95_m
from navwatch.models.modelfile import unpack_model
from navwatch.monitor.onboard.references import create_reference
from navwatch.monitor.unit_models import load_budget
from tests.onboard_support import export_model, load_native_library, open_native_link


def start_run(unit, lat_deg=45, fix_radius95_m=0):
    link = open_native_link(export_model("drift", unit))
    link.start_run(to_float32([lat_deg, fix_radius95_m]).tobytes())
    return link


def compute_board_radii_m(link, steps):
    return np.array(link.run_steps([row.tobytes() for row in to_float32(steps)]))[:, 0]


def compute_reference_radii_m(unit, steps):
    """Return the propagated radius after each of `steps`, from the default start of `start_run`."""
    dt_s, heading_deg, speed_mps = np.array([steps[0], *steps], float).T
    profile = np.column_stack([heading_deg, speed_mps, 0 * dt_s])
    return radius95_m(load_budget(unit), integrate_profile(np.cumsum(dt_s) - dt_s[0], profile, 45, 0))


def build_turn_steps(turn_deg_s, speed_mps):
    """Five minutes, with a turn of 90° after the first."""
    return [[1, np.clip((second - 60) * turn_deg_s, 0, 90), speed_mps] for second in range(300)]


@pytest.mark.parametrize(
    ("unit", "turn_deg_s", "speed_mps"),
    [("navigation", 90, 8), ("tactical", 20, 250), ("gimballed", 15, 340)],
)
def test_radius_matches_propagation_through_fast_turn(unit, turn_deg_s, speed_mps):
    steps = build_turn_steps(turn_deg_s, speed_mps)
    assert compute_board_radii_m(start_run(unit), steps) == pytest.approx(
        compute_reference_radii_m(unit, steps), rel=0.03
    )


@pytest.mark.parametrize(
    "sample", [[1, nan, 20], [1, 0, nan], [1, nan, nan], [1, np.inf, np.inf], [1, 0, 900]]
)
@pytest.mark.parametrize("second", [0, 30])
def test_one_missing_sample_inflates_radius_by_under_30_percent(sample, second):
    steps = build_turn_steps(10, 20)
    nominal_m = compute_board_radii_m(start_run("tactical"), steps)
    steps[second] = sample
    ratios = (compute_board_radii_m(start_run("tactical"), steps) / nominal_m)[second + 1 :]
    assert ratios.min() >= 1 - 1e-6
    assert ratios[-1] < 1.3


@pytest.mark.parametrize("unit", ["navigation", "tactical", "industrial"])
def test_radius_covers_turn_while_heading_is_missing(unit):
    steps = build_turn_steps(10, 60)
    steps_without_heading = [
        [1, heading_deg if second < 50 else nan, 60] for second, (_, heading_deg, _) in enumerate(steps)
    ]
    assert (
        compute_board_radii_m(start_run(unit), steps_without_heading)
        >= 0.98 * compute_reference_radii_m(unit, steps)
    ).all()


@pytest.mark.parametrize(("unit", "limit_m"), [("navigation", 100), ("navigation", 2000), ("industrial", 50)])
def test_countdown_ends_when_propagated_radius_reaches_limit(unit, limit_m):
    link, steps = start_run(unit), [[1, 3 * second, 80] for second in range(10)]
    compute_board_radii_m(link, steps)
    countdown_s = link.query_seconds_to_limit(limit_m)
    straight = [[countdown_s / 400, 27, 80]] * 400
    assert compute_reference_radii_m(unit, steps + straight)[-1] == pytest.approx(limit_m, rel=0.02)
    assert link.query_seconds_to_limit(0.01) == 0


@pytest.mark.parametrize("unit", ["navigation", "tactical"])
def test_float32_radius_matches_host_after_one_hour_at_100_hz(unit):
    t_s = np.arange(1, 360_001) / 100
    heading_deg = (20 + 0.3 * t_s + 40 * np.sin(t_s / 90)) % 360
    steps = np.column_stack([np.full_like(t_s, 0.01), heading_deg, 200 + 30 * np.sin(t_s / 200)])
    # The host needs only the first sample and then one per second: the others do not affect the state.
    sparse = steps[np.r_[0, 99:360_000:100]]
    sparse[1:, 0] = [0.99] + [1] * 3599
    host = create_reference(*unpack_model(export_model("drift", unit))).compute_outputs(
        Trial(to_float32([60, 2]), sparse), 10_000
    )
    assert compute_board_radii_m(start_run(unit, 60, 2), steps)[-1] == pytest.approx(host[-1, 0], rel=1e-4)


@pytest.mark.parametrize(
    ("unit", "lat_deg", "steps", "expected"),
    [
        ("navigation", 45, [[1, 0, 10]], Status.OK),
        ("navigation", 89, [[1, 0, 10]], Status.OUTSIDE_ENVELOPE),
        ("navigation", 45, [[1, 0, 10], [1, 0, 900]], Status.OUTSIDE_ENVELOPE),
        ("navigation", 45, [[1, 0, nan]], Status.OUTSIDE_ENVELOPE),
        ("navigation", 45, [[4000, 0, 10]], Status.OUTSIDE_ENVELOPE),
        ("consumer", 45, [[600, 0, 10], [1, 0, 10]], Status.OUTSIDE_ENVELOPE),
        ("navigation", 45, [[-1, 0, 10], [1, 0, 10]], Status.BAD_INPUT),
        ("navigation", nan, [[1, 0, 10]], Status.BAD_INPUT),
    ],
)
def test_returns_no_radius_outside_envelope_or_after_invalid_input(unit, lat_deg, steps, expected):
    library, c_float = load_native_library(), ctypes.c_float
    file = np.frombuffer(export_model("drift", unit), np.uint8).copy()
    model, path, radius_m = (ctypes.c_uint64 * 128)(), (ctypes.c_uint64 * 128)(), c_float()
    assert library.nw_open_drift(model, file.ctypes, ctypes.c_size_t(len(file))) == Status.OK
    library.nw_path_start(path, model, c_float(lat_deg), c_float(2))
    for step in steps:
        library.nw_path_step(path, *map(c_float, step))
    assert library.nw_radius(path, ctypes.byref(radius_m)) == expected
    assert np.isnan(radius_m.value) == (expected != Status.OK)
