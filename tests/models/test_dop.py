import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from navwatch.models.dop import compute_batch_dops, compute_exact_dops, compute_satellite_moments
from tests.skies import compute_reference_dops, make_sky

directions = st.tuples(st.integers(0, 359), st.integers(-5, 90))


def compute_all_in_view_dops(angles):
    sky = make_sky(dict(enumerate(angles)))
    return compute_exact_dops(sky, sky.listed)


def test_optimal_four_satellite_geometry_matches_textbook():
    """One overhead and three on the horizon."""
    expected = np.sqrt([3, 8 / 3, 4 / 3, 4 / 3, 1 / 3])
    assert compute_all_in_view_dops([(0, 90), (0, 0), (120, 0), (240, 0)]) == pytest.approx(expected)


@given(st.lists(directions, min_size=4, max_size=40))
def test_scalar_and_batch_dops_match_matrix_inversion(angles):
    expected, actual = compute_reference_dops(angles), compute_all_in_view_dops(angles)
    batch = compute_batch_dops(compute_satellite_moments(*np.array(angles, float).T).sum(axis=1))
    if expected[0] < 100:
        assert actual == pytest.approx(expected, rel=1e-6)
        assert batch == pytest.approx(expected, rel=1e-6)
    else:
        assert actual is None or actual[0] > 99


@pytest.mark.parametrize(
    "angles",
    [
        [],
        [(0, 90), (0, 10), (120, 10)],
        [(azimuth, 37) for azimuth in range(0, 360, 9)],
        [(0, 10), (0, 50), (180, 30), (180, 75), (0, 90)],
        [(33, 44)] * 6,
        [(33, 44), (200, 10)] * 5,
    ],
    ids=["none", "three", "one cone", "one plane", "one point", "two points"],
)
def test_singular_geometry_has_no_dop(angles):
    assert compute_all_in_view_dops(angles) is None
    assert np.isnan(
        compute_batch_dops(compute_satellite_moments(*np.reshape(angles, (-1, 2)).T).sum(axis=1))
    ).all()


def test_ignores_satellite_without_direction():
    angles = [(0, 80), (10, 10), (120, 20), (240, 30)]
    assert compute_exact_dops(make_sky(dict(enumerate(angles))), frozenset(range(9))) == pytest.approx(
        compute_reference_dops(angles)
    )
