import numpy as np
import pytest

from navwatch.config.unit import PRESETS
from navwatch.models import modelfile
from navwatch.models.drift.experiment import FlightSet, TrialSet
from navwatch.models.drift.missions import FLIGHTS, build_flight_path
from navwatch.models.drift.ranking import predict_peak_errors
from navwatch.models.drift.screening import (
    ScreenModel,
    fit_sensitivity_pca,
    iterate_pruned_screen_models,
    select_smallest_accurate_model,
    train_screen_model,
)
from navwatch.models.errors import ModelError
from navwatch.models.inertial.budget import SOURCES, Budget
from navwatch.models.inertial.paths import fly
from navwatch.models.inertial.propagation import compute_source_sensitivity
from navwatch.models.lssvm import Kernel, fit_lssvm
from navwatch.models.pca import fit_standardisation
from navwatch.monitor.unit_models import load_budget, load_or_train_screen_model

NAMES = [source.name for source in SOURCES]


def test_single_precision_model_outperforms_published_result():
    budget, flights = (
        load_budget("gimballed"),
        FlightSet.from_paths([build_flight_path(plan, 4.0) for plan in FLIGHTS]),
    )
    trials = TrialSet.draw_random(budget, flights, 200, np.random.default_rng(7))
    fitting, validation, test = (
        trials.slice_rows(*fractions).to_path_feature_dataset()
        for fractions in ((0, 0.64), (0.64, 0.8), (0.8, 1))
    )
    pca = fit_sensitivity_pca(flights.north_m, budget.get_source_sigmas(), flights.build_path_features())
    model = select_smallest_accurate_model(
        list(iterate_pruned_screen_models(pca, fitting, validation, min_vector_count=40)), validation
    )
    assert len(test.y) == 240 and test.y.std() > 10_000
    assert len(model.lssvm.vectors) <= 96 and model.compute_rmse_m(test) <= 0.8


@pytest.mark.parametrize("preset", PRESETS)
def test_shipped_models_match_direct_propagation(preset):
    model, budget = load_or_train_screen_model(preset), load_budget(preset)
    errors = 3 * budget.get_source_sigmas() * np.random.default_rng(5).standard_normal((50, 39))
    direct_m = errors @ compute_source_sensitivity(budget.mount, build_flight_path()).position_m[-1].T
    assert model.budget == budget
    assert model.predict_north_east_m(errors) == pytest.approx(direct_m, abs=1e-5 * direct_m.std())


def test_ranking_uses_peak_error_not_final_error():
    """After one Schuler cycle an accelerometer bias has almost no effect on the position."""
    path, errors = (
        fly(np.arange(0, 5061, 20.0), lat_deg=0),
        100 * np.eye(39)[[NAMES.index("accel_bias_x_ug")]],
    )
    predictions = predict_peak_errors(
        errors, "strapdown", path, train_screen_model(load_budget("navigation"), path, "parked")
    )
    assert predictions.error_m[0] == pytest.approx(2 * 100e-6 * 6.371e6, rel=0.002)
    assert predictions.peak_t_s[0] == pytest.approx(2532, abs=40)
    assert (
        not predictions.by_lssvm[0]
        and NAMES[predictions.sources[0, 0]] == "accel_bias_x_ug"
        and predictions.fractions[0, 0] == 1
    )


def test_ignores_model_of_another_mission():
    errors = load_budget("navigation").get_source_sigmas() * np.random.default_rng(0).standard_normal(
        (20, 39)
    )
    path = build_flight_path(FLIGHTS[3], 10.0)
    predictions = predict_peak_errors(errors, "strapdown", path, load_or_train_screen_model("navigation"))
    assert not predictions.by_lssvm.any()
    assert (predictions.error_m == predict_peak_errors(errors, "strapdown", path, None).error_m).all()


def test_gaussian_kernel_model_round_trips():
    x = np.random.default_rng(0).standard_normal((480, 26))
    scale = fit_standardisation(x).round_to_float32()
    model = ScreenModel(scale, fit_lssvm(Kernel(52.0), 10.0, scale(x), x[:, 0]).round_to_float32())
    data = modelfile.pack_model("screen", model.to_fields())
    assert len(data) < 54_000
    assert (ScreenModel.from_fields(modelfile.unpack_model(data)[1]).predict(x) == model.predict(x)).all()


def test_rejects_error_free_budget():
    with pytest.raises(ModelError, match="bias"):
        train_screen_model(Budget(), build_flight_path(step_s=20.0), "standard")
