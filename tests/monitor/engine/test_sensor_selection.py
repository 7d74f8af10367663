import pytest

from navwatch.monitor.engine.estimation.motion import MotionTracker
from navwatch.monitor.engine.estimation.sensor_selection import SensorSelector
from navwatch.monitor.epoch import Epoch, Motion

BOTH_SPEEDS = {"log_speed_mps": 3.0, "ground_speed_mps": 4.0}


@pytest.mark.parametrize(
    ("motion", "expected_deg", "expected_mps"),
    [
        (Motion(heading_deg=10.0, magnetic_heading_deg=15.0, **BOTH_SPEEDS), 10.0, 3.0),
        (Motion(heading_deg=10.0, ground_speed_mps=4.0), 10.0, 4.0),
        (Motion(track_deg=20.0, **BOTH_SPEEDS), 20.0, 4.0),
        (Motion(**BOTH_SPEEDS), None, 4.0),
        (Motion(log_speed_mps=3.0), None, 3.0),
    ],
)
def test_coasting_and_ins_select_same_readings(motion, expected_deg, expected_mps):
    selector, tracker = SensorSelector(), MotionTracker()
    selector.update_selection(0.0, motion)
    tracker.process_epoch(Epoch(0.0, motion=motion))
    assert selector.get_direction_deg(motion) == tracker.heading_deg == expected_deg
    assert selector.get_speed_mps(motion) == tracker.speed_mps == expected_mps


def test_coasting_prefers_track_and_ins_prefers_compass():
    motion = Motion(heading_deg=10.0, track_deg=20.0, **BOTH_SPEEDS)
    selector, tracker = SensorSelector(), MotionTracker()
    selector.update_selection(0.0, motion)
    tracker.process_epoch(Epoch(0.0, motion=motion))
    assert (selector.get_direction_deg(motion), selector.get_speed_mps(motion)) == (20.0, 4.0)
    assert (tracker.heading_deg, tracker.speed_mps) == (10.0, 3.0)
