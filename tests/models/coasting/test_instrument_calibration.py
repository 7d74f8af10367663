import pytest

from navwatch.models.coasting.planar_estimator import PathTracker


def add_track(path, start_s, duration_s, ground_velocity_mps):
    """Add a sample every 5 s, with the instruments reading 3 m/s due north."""
    for t_s in range(start_s, start_s + duration_s + 1, 5):
        path.instruments.add_readings(t_s, 1 + 0j, 3.0)
        speed_mps = abs(ground_velocity_mps)
        state = path.compute_state(t_s, 5 * ground_velocity_mps, speed_mps, ground_velocity_mps / speed_mps)
        path.add_sample(state, 1 + 0j)


def test_reset_track_discards_partial_calibration_block():
    path, expected = PathTracker(None), PathTracker(None)
    add_track(path, 0, 15, 3 + 2j)
    path.reset_track()
    for tracker in (path, expected):
        add_track(tracker, 100, 20, 3 + 0j)
    assert expected.instruments.calibration.block_count == 1
    assert path.instruments.calibration == pytest.approx(expected.instruments.calibration)
