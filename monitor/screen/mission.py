"""The path that units are screened on: the standard flight, a scenario or a recorded track."""

from math import degrees
from pathlib import Path as FilePath

import numpy as np

from navwatch.config.errors import InputError
from navwatch.config.scenario import list_built_in_scenarios, load_scenario
from navwatch.models.drift.missions import STANDARD_MISSION, build_flight_path
from navwatch.models.inertial.legs import LegSegmenter
from navwatch.models.inertial.paths import Trajectory, integrate_profile

from ..engine.estimation.motion import MotionTracker
from ..outputs.console import escape_unprintable
lazy from ..run.pipeline import read_epochs
lazy from ..simulate.route import Route

MAX_MISSION_DURATION_S = 48 * 3600
MISSION_HELP = f"a scenario or a recorded log (default: {STANDARD_MISSION}, a 50-minute flight with one turn)"


def format_mission_name(name: str) -> str:
    """Return the mission name in the form that a model file stores."""
    return escape_unprintable(FilePath(name).name)


def load_mission(name: str) -> Trajectory:
    if name == STANDARD_MISSION:
        return build_flight_path()
    if name in list_built_in_scenarios() or name.lower().endswith(".toml"):
        scenario = load_scenario(name)
        _raise_if_too_long(name, scenario.duration_s)
        return Route(scenario).build_path()
    if not FilePath(name).exists():
        names = ", ".join([STANDARD_MISSION, *list_built_in_scenarios()])
        raise InputError(f"There is no mission {name}. Give a log, a scenario file, or one of {names}.")
    return load_recorded_path(name)


def load_recorded_path(name: str) -> Trajectory:
    """Build a sea-level path from a log's headings and speeds, starting at its first fix."""
    epochs = read_epochs(name)
    first_fix = next((epoch for epoch in epochs if epoch.fix == "gnss"), None)
    if first_fix is None:
        raise InputError(f"{name} has no position fix. Give a log of the mission with one.")
    motion = MotionTracker()
    motion.process_epoch(first_fix)
    leg_segmenter, first_heading_deg = None, motion.heading_deg
    rows = [(0.0, 0.0, 0.0)]  # Each row is (time, cumulative turn, speed).
    for epoch in epochs:
        _raise_if_too_long(name, epoch.t_s - first_fix.t_s)
        motion.process_epoch(epoch)
        first_heading_deg = motion.heading_deg if first_heading_deg is None else first_heading_deg
        if motion.speed_mps is None:
            continue
        if leg_segmenter is None:
            leg_segmenter, rows[0] = (
                LegSegmenter(motion.heading_deg, motion.speed_mps),
                (0.0, 0.0, motion.speed_mps),
            )
        legs, settled = leg_segmenter.compute_legs(
            epoch.t_s - first_fix.t_s, motion.heading_deg, motion.speed_mps
        )
        for leg in legs if settled else ():
            rows.append((rows[-1][0] + leg.dt_s, rows[-1][1] + degrees(leg.turn_rad), leg.end_speed_mps))
    if len(rows) < 2:
        raise InputError(f"{name} is too short to show any motion. Give a log of the whole mission.")
    t_s, cumulative_turn_deg, speed_mps = np.array(rows).T
    profile = np.column_stack(
        [(first_heading_deg or 0.0) + cumulative_turn_deg, speed_mps, np.zeros_like(t_s)]
    )
    return integrate_profile(t_s, profile, first_fix.lat_deg or 0.0, first_fix.lon_deg or 0.0)


def _raise_if_too_long(name: str, duration_s: float) -> None:
    if duration_s > MAX_MISSION_DURATION_S:
        raise InputError(
            f"The mission {name} lasts over {MAX_MISSION_DURATION_S // 3600} hours. Give a shorter one."
        )
