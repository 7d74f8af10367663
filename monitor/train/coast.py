"""Extracts training examples for the coasting model from logs."""

from cmath import rect
from collections.abc import Iterable, Iterator
from math import inf, nan, radians

import numpy as np

from navwatch.models.coasting.training import Examples, extract_examples
from navwatch.models.coasting.trajectories import Trajectory

from ..engine.estimation.coasting import WanderFrame
from ..engine.estimation.sensor_selection import SensorSelector
from ..epoch import Epoch

_MIN_FIX_INTERVAL_S = 0.9
_MAX_FIX_COUNT = 200_000  # over two days at 1 Hz
_SAMPLE_STRIDE = 3

type _Row = tuple[float, complex, float, complex, complex, float]


def extract_log_examples(epochs: Iterable[Epoch], vehicle: str | None = None) -> Examples | None:
    """Return `None` if `epochs` has too few fixes to measure an error."""
    trajectories = list(_split_trajectories(epochs, vehicle))
    examples = extract_examples(trajectories, _SAMPLE_STRIDE) if trajectories else None
    return examples if examples and np.isfinite(examples.log_rates).any() else None


def _split_trajectories(epochs: Iterable[Epoch], vehicle: str | None) -> Iterator[Trajectory]:
    """Yield one trajectory for each segment between clock steps."""
    rows: list[_Row] = []
    selector, frame, position_m, next_fix_s, fix_count = SensorSelector(), WanderFrame(0.0, 0.0), 0j, -inf, 0
    for epoch in epochs:
        if epoch.after_clock_step and rows:
            yield _build_trajectory(rows, vehicle, selector.magnetic)
            rows = []
        if epoch.fix != "gnss" or epoch.lat_deg is None or epoch.lon_deg is None or epoch.t_s < next_fix_s:
            continue
        frame, displacement_m = frame.move_to(epoch.lat_deg, epoch.lon_deg)
        position_m, next_fix_s = position_m + displacement_m, epoch.t_s + _MIN_FIX_INTERVAL_S
        heading = log_mps = None
        if epoch.motion is not None:
            selector.update_selection(epoch.t_s, epoch.motion)
            heading, log_mps = selector.get_heading(epoch.motion), selector.get_speed_mps(epoch.motion)
        course = nan if epoch.course_deg is None else frame.north * rect(1.0, radians(epoch.course_deg))
        speed_mps = nan if epoch.speed_mps is None else epoch.speed_mps
        heading = nan if heading is None else frame.north * heading
        rows.append((epoch.t_s, position_m, speed_mps, course, heading, nan if log_mps is None else log_mps))
        fix_count += 1
        if fix_count == _MAX_FIX_COUNT:
            break
    if rows:
        yield _build_trajectory(rows, vehicle, selector.magnetic)


def _build_trajectory(rows: list[_Row], vehicle: str | None, magnetic: bool) -> Trajectory:
    t_s, position_m, speed_mps, course, heading, log_mps = np.array(rows, dtype=complex).T
    return Trajectory(t_s.real, position_m, speed_mps.real, course, heading, log_mps.real, vehicle, magnetic)
