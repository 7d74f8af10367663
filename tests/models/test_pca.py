import numpy as np
import pytest

from navwatch.models.lssvm import Kernel
from navwatch.models.pca import KernelPca, fit_linear_pca, fit_standardisation

RNG = np.random.default_rng(0)
X = RNG.standard_normal((200, 4)) * [5, 3, 1, 0.1] @ np.linalg.qr(RNG.standard_normal((4, 4)))[0] + 7


def test_components_are_covariance_eigenvectors():
    scores = fit_linear_pca(X, 3)(X)
    assert np.cov(scores.T) == pytest.approx(np.diag(np.linalg.eigvalsh(np.cov(X.T))[:0:-1]), abs=1e-9)


def test_scale_is_folded_into_projection():
    scale = np.array([1, 10, 0.1, 2])
    assert fit_linear_pca(X, 2, scale)(X) == pytest.approx(fit_linear_pca(X * scale, 2)(X * scale))


def test_linear_kernel_pca_equals_linear_pca_on_held_out_samples():
    pca = KernelPca(Kernel(1.0, degree=1), X[:150], 3)
    assert abs(pca(X[150:])) == pytest.approx(abs(fit_linear_pca(X[:150], 3)(X[150:])), abs=1e-6)
    variances = np.linalg.eigvalsh(np.cov(X[:150].T))[::-1]
    assert pca.cumulative_contribution == pytest.approx(np.cumsum(variances)[:3] / variances.sum())


def test_kernel_pca_separates_concentric_rings():
    angles, radii = np.linspace(0, 2 * np.pi, 100, endpoint=False), np.tile([0.3, 3.0], 50)
    rings = radii[:, None] * np.column_stack([np.cos(angles), np.sin(angles)])
    first_component = KernelPca(Kernel(2.0), rings, 1)(rings)[:, 0]
    assert abs(np.corrcoef(first_component, radii)[0, 1]) > 0.99


def test_standardisation_maps_constant_input_to_zero():
    x = np.column_stack([X[:, 0], np.full(len(X), 0.1)])
    assert fit_standardisation(x)(x).std(axis=0) == pytest.approx([1, 0])
