import numpy as np
import pytest

from navwatch.models.lssvm import Kernel, build_system_matrix, compute_rms, fit_lssvm
from navwatch.models.pruning import CRITERIA, iterate_pruned_models, prune_to

KERNEL, GAMMA = Kernel(2.0), 1000.0
X = np.random.default_rng(0).uniform(-6, 6, (200, 1))
Y = np.sinc(X[:, 0] / 2)


def test_criteria_equal_leave_one_out_residuals():
    x, y = X[:30], Y[:30]
    full = fit_lssvm(KERNEL, GAMMA, x, y)
    diagonal = np.linalg.inv(build_system_matrix(KERNEL(x, x), GAMMA)).diagonal()[1:]
    leave_one_out = np.array(
        [fit_lssvm(KERNEL, GAMMA, np.delete(x, i, 0), np.delete(y, i)).predict(x[i]) for i in range(30)]
    )
    assert CRITERIA["kuh"](full.weights, diagonal, GAMMA) == pytest.approx(
        leave_one_out - full.predict(x), abs=1e-8
    )
    assert CRITERIA["de_kruif"](full.weights, diagonal, GAMMA) == pytest.approx(y - leave_one_out, abs=1e-8)


@pytest.mark.parametrize("criterion", CRITERIA)
def test_each_iteration_drops_five_percent_down_to_exact_count(criterion):
    counts = [len(model.vectors) for model in iterate_pruned_models(KERNEL, GAMMA, X, Y, 123, criterion)]
    assert counts[:3] == [200, 190, 180] and counts[-1] == 123


def test_pruning_is_more_accurate_than_random_subset():
    random_subset_errors = [
        compute_rms(fit_lssvm(KERNEL, GAMMA, X[i : i + 14], Y[i : i + 14]).predict(X) - Y)
        for i in range(0, 180, 14)
    ]
    assert compute_rms(prune_to(KERNEL, GAMMA, X, Y, 14).predict(X) - Y) < np.median(random_subset_errors) / 4
