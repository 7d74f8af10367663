import numpy as np
import pytest

from navwatch.models import modelfile
from navwatch.models.errors import ModelError
from navwatch.models.lssvm import Kernel, Lssvm, compute_rms, fit_lssvm, refit, tune

X = np.random.default_rng(0).uniform(-3, 3, (150, 2))
X_HELD_OUT = np.random.default_rng(1).uniform(-2.5, 2.5, (100, 2))


def compute_target(x):
    return np.sinc(np.hypot(*x.T) / 2)


def test_kernels_match_definitions():
    x, vectors = np.array([1.0, 2.0]), np.array([[3.0, -1.0]])
    for sample in (x, x[None]):
        assert Kernel(4.0)(sample, vectors).item() == pytest.approx(np.exp(-13 / 4))
        assert Kernel(2.0, degree=3)(sample, vectors).item() == pytest.approx(1.5**3)


def test_linear_kernel_equals_ridge_regression():
    y, centred = X @ [2, -1] + 5 + compute_target(X), X - X.mean(axis=0)
    slopes = np.linalg.solve(centred.T @ centred + np.eye(2) / 0.01, centred.T @ y)
    expected = (X_HELD_OUT - X.mean(axis=0)) @ slopes + y.mean()
    assert fit_lssvm(Kernel(1.0, degree=1), 0.01, X, y).predict(X_HELD_OUT) == pytest.approx(expected)


def test_solution_satisfies_optimality_conditions():
    model = fit_lssvm(Kernel(2.0), 50.0, X, compute_target(X))
    assert model.weights.sum() == pytest.approx(0, abs=1e-9)
    assert model.weights == pytest.approx(50 * (compute_target(X) - model.predict(X)), abs=1e-9)


def test_tune_minimises_validation_error_in_input_precision():
    kernels, gammas = [Kernel(0.01), Kernel(6.0), Kernel(30.0)], (1.0, 1e4, 1e13)
    x_float32 = X_HELD_OUT.astype(np.float32)
    model = fit_lssvm(
        *tune(kernels, gammas, X, compute_target(X), x_float32, compute_target(X_HELD_OUT)),
        X,
        compute_target(X),
    )
    assert model.predict(x_float32).dtype == np.float32
    assert compute_rms(model.predict(x_float32) - compute_target(X_HELD_OUT)) < 0.005
    float64_model = fit_lssvm(
        *tune(kernels[2:], gammas, X, compute_target(X), X_HELD_OUT, compute_target(X_HELD_OUT)),
        X,
        compute_target(X),
    )
    assert (
        compute_rms(float64_model.predict(X_HELD_OUT) - compute_target(X_HELD_OUT))
        < 0.005
        < compute_rms(float64_model.predict(x_float32) - compute_target(X_HELD_OUT))
    )


def test_refit_on_all_samples_is_more_accurate_than_fit_on_subset():
    kernel, subset = Kernel(6.0), X[:25]
    subset_model, refitted = (
        fit_lssvm(kernel, 1e4, subset, compute_target(subset)),
        refit(kernel, subset, X, compute_target(X), 1e-6),
    )
    assert compute_rms(refitted.predict(X_HELD_OUT) - compute_target(X_HELD_OUT)) < compute_rms(
        subset_model.predict(X_HELD_OUT) - compute_target(X_HELD_OUT)
    )


@pytest.mark.parametrize("kernel", [Kernel(2.1), Kernel(3.3, degree=2)])
def test_rounded_model_round_trips_exactly(kernel):
    model = fit_lssvm(kernel, 10.0, X, compute_target(X)).round_to_float32()
    fields = modelfile.unpack_model(modelfile.pack_model("screen", model.to_fields()))[1]
    assert (Lssvm.from_fields(fields, 2).predict(X_HELD_OUT) == model.predict(X_HELD_OUT)).all()
    with pytest.raises(ModelError, match="vectors"):
        Lssvm.from_fields(fields, 3)
