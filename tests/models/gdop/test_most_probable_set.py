import numpy as np
import pytest

from navwatch.models.gdop.most_probable_set import find_most_probable_set
from tests.skies import FIXED_SKY, compute_reference_dops

DIRECTIONS = list(FIXED_SKY.directions_deg.values())


def test_binary_probabilities_give_exact_dops_and_zero_inputs():
    most_probable = find_most_probable_set(DIRECTIONS, [1.0] * 6 + [0.0] * 2)
    assert most_probable.dops == pytest.approx(compute_reference_dops(DIRECTIONS[:6]))
    assert most_probable.inputs == [0.0] * 5


@pytest.mark.parametrize("uncertain_index", range(8))
def test_rank_one_update_matches_second_inversion(uncertain_index):
    others = DIRECTIONS[:uncertain_index] + DIRECTIONS[uncertain_index + 1 :]
    change = np.log(compute_reference_dops(others)[0] / compute_reference_dops(DIRECTIONS)[0])
    spread = (change / 2) ** 2 / (change / 2 + 0.02)
    likely, unlikely = (
        [probability if index == uncertain_index else 1.0 for index in range(8)]
        for probability in (0.75, 0.25)
    )
    assert find_most_probable_set(DIRECTIONS, likely).inputs == pytest.approx([change / 4, 0, spread, 0, 0])
    assert find_most_probable_set(DIRECTIONS, unlikely).inputs == pytest.approx([0, change / 4, 0, spread, 0])


def test_adds_next_most_probable_satellites_until_solvable():
    most_probable = find_most_probable_set(DIRECTIONS, [0.9, 0.9, 0.1, 0.4, 0.1, 0.3, 0.1, 0.1])
    assert most_probable.dops == pytest.approx(
        compute_reference_dops(DIRECTIONS[index] for index in (0, 1, 3, 5))
    )


def test_satellites_on_one_cone_give_no_set():
    assert find_most_probable_set([(azimuth, 30) for azimuth in range(0, 360, 60)], [0.9] * 6) is None
