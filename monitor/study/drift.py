"""The published drift experiment: accuracy and cost per method, and the PCA and pruning curves."""

import time
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from navwatch.models.drift.experiment import FlightSet, TrialSet
from navwatch.models.drift.missions import FLIGHTS, HELD_OUT_FLIGHTS, build_flight_path
from navwatch.models.drift.screening import (
    ScreenModel,
    fit_sensitivity_pca,
    iterate_pruned_screen_models,
    select_smallest_accurate_model,
)
from navwatch.models.inertial.budget import Budget
from navwatch.models.lssvm import Floats, Kernel, Lssvm, compute_rms, fit_lssvm, tune
from navwatch.models.pca import KernelPca, fit_standardisation
from navwatch.models.pruning import CRITERIA, iterate_pruned_models, prune_to

type Predictor = Callable[[TrialSet], Floats]
type Encoder = Callable[[TrialSet], Floats]

PUBLISHED_COMPONENT_COUNT = 26
PUBLISHED_RETAINED_FRACTION = 0.4
PUBLISHED_RMSE_M = {"LSSVM": 48.412, "P-LSSVM": 1.683, "PP-LSSVM": 1.777}

_TRAINING_FRACTION = 0.8
"""The training fraction of all units, and the fitting fraction of the training units. The rest validate."""
_PCA_WIDTH_PER_INPUT = 200.0
"""The kernel PCA's squared width per standardised input. At this width the kernel is nearly linear."""
_MIN_SUPPORT_VECTORS = 20
"""The support vector count at which the pruning curves end."""
_TIMING_REPEATS = 5
_CURVE_COMPONENT_COUNTS = (2, 6, 12, 19, 26, 32, 39, 45, 52, 58)


@dataclass
class DriftStudy:
    rows: list[dict[str, Any]] = field(default_factory=list)
    pca_curve: list[dict[str, Any]] = field(default_factory=list)
    pruning_curve: list[dict[str, Any]] = field(default_factory=list)


class _Experiment:
    """Neither the test units nor the unseen flights influence training or model selection."""

    def __init__(self, budget: Budget, units_per_flight: int, rate_hz: float, seed: int) -> None:
        rng = np.random.default_rng(seed)
        self.budget, self.study = budget, DriftStudy()
        self._contributions: dict[int, float] = {}
        self.flights, unseen = (
            FlightSet.from_paths([build_flight_path(plan, 1 / rate_hz) for plan in plans])
            for plans in (FLIGHTS, HELD_OUT_FLIGHTS)
        )
        units = TrialSet.draw_random(budget, self.flights, units_per_flight, rng)
        self.training, self.test = (
            units.slice_rows(0, _TRAINING_FRACTION),
            units.slice_rows(_TRAINING_FRACTION, 1),
        )
        self.fitting, self.validation = (
            self.training.slice_rows(0, _TRAINING_FRACTION),
            self.training.slice_rows(_TRAINING_FRACTION, 1),
        )
        self.unseen = TrialSet.draw_random(
            budget, unseen, len(self.test.flight_indices) // len(HELD_OUT_FLIGHTS), rng
        )

    def compute_scores(self, predict: Predictor) -> dict[str, float]:
        metrics = {}
        for prefix, trials in (("", self.test), ("unseen_", self.unseen)):
            error_m = predict(trials) - trials.compute_north_error_m()
            metrics[f"{prefix}rmse_m"] = compute_rms(error_m)
            metrics[f"{prefix}mape_percent"] = 100 * float(
                np.mean(abs(error_m / trials.compute_north_error_m()))
            )
        return metrics

    def add_row(
        self, method: str, predict: Predictor, support_vector_count: int | None, train_s: float
    ) -> None:
        times_s = []
        for _ in range(_TIMING_REPEATS):
            start_s = time.perf_counter()
            predict(self.test)
            times_s.append(time.perf_counter() - start_s)
        row = {"method": method, "support_vectors": support_vector_count, **self.compute_scores(predict)}
        costs = {"train_s": train_s, "predict_ms": 1000 * min(times_s)}
        self.study.rows.append(row | costs | {"published_rmse_m": PUBLISHED_RMSE_M.get(method)})

    def build_encoder(self, component_count: int | None) -> Encoder:
        """Return an encoder that standardises the published inputs, then applies kernel PCA.

        If `component_count` is `None`, the PCA is omitted.
        """
        x = self.training.to_published_dataset().x
        scale = fit_standardisation(x)
        if component_count is None:
            return lambda trials: scale(trials.to_published_dataset().x)
        pca = KernelPca(Kernel(_PCA_WIDTH_PER_INPUT * x.shape[1]), scale(x), component_count)
        self._contributions[component_count] = 100 * float(pca.cumulative_contribution[-1])
        return lambda trials: pca(scale(trials.to_published_dataset().x))

    def tune_hyperparameters(self, encode: Encoder) -> tuple[Kernel, float, Floats, Floats]:
        """Return the kernel and regularisation with the lowest validation error, and the training x and y."""
        features = encode(self.fitting)
        total_variance = float(features.var(axis=0).sum())
        kernels = [Kernel(total_variance * width) for width in (2, 20, 200)] + [
            Kernel(total_variance * width, 2) for width in (1, 10)
        ]
        validation_data = encode(self.validation), self.validation.compute_north_error_m()
        hyperparameters = tune(
            kernels, (1e1, 1e3, 1e5, 1e7), features, self.fitting.compute_north_error_m(), *validation_data
        )
        return *hyperparameters, encode(self.training), self.training.compute_north_error_m()

    def evaluate_published_methods(self) -> None:
        for method, component_count in (("LSSVM", None), ("P-LSSVM", PUBLISHED_COMPONENT_COUNT)):
            start_s = time.perf_counter()
            encode = self.build_encoder(component_count)
            problem = self.tune_hyperparameters(encode)
            model = fit_lssvm(*problem)
            train_s = time.perf_counter() - start_s
            self.add_row(method, _make_published_predictor(encode, model), len(model.vectors), train_s)
        start_s = time.perf_counter()
        model = prune_to(*problem, round(PUBLISHED_RETAINED_FRACTION * len(model.vectors)))
        train_s += time.perf_counter() - start_s
        self.add_row("PP-LSSVM", _make_published_predictor(encode, model), len(model.vectors), train_s)
        for criterion in CRITERIA:
            for model in iterate_pruned_models(*problem, _MIN_SUPPORT_VECTORS, criterion):
                point = {
                    "method": "PP-LSSVM",
                    "criterion": criterion,
                    **_describe_model_size(model, self.training),
                }
                self.study.pruning_curve.append(
                    point | self.compute_scores(_make_published_predictor(encode, model))
                )

    def add_published_pca_point(self, component_count: int) -> None:
        encode = self.build_encoder(component_count)
        scores = self.compute_scores(
            _make_published_predictor(encode, fit_lssvm(*self.tune_hyperparameters(encode)))
        )
        scores["contribution_percent"] = self._contributions[component_count]
        self.study.pca_curve.append({"method": "P-LSSVM", "components": component_count, **scores})

    def evaluate_navwatch_method(self) -> None:
        fitting, validation = (
            self.fitting.to_path_feature_dataset(),
            self.validation.to_path_feature_dataset(),
        )
        basis = self.flights.north_m, self.budget.get_source_sigmas(), self.flights.build_path_features()
        for criterion in CRITERIA:
            start_s = time.perf_counter()
            models = list(
                iterate_pruned_screen_models(
                    fit_sensitivity_pca(*basis), fitting, validation, _MIN_SUPPORT_VECTORS, criterion
                )
            )
            if criterion == "kuh":
                best = select_smallest_accurate_model(models, validation)
                self.add_row(
                    "navwatch",
                    _make_navwatch_predictor(best),
                    len(best.lssvm.vectors),
                    time.perf_counter() - start_s,
                )
            for model in models:
                point = {
                    "method": "navwatch",
                    "criterion": criterion,
                    **_describe_model_size(model.lssvm, self.fitting),
                }
                self.study.pruning_curve.append(point | self.compute_scores(_make_navwatch_predictor(model)))
        for component_count in range(1, len(FLIGHTS) + 1):
            model = next(
                iterate_pruned_screen_models(
                    fit_sensitivity_pca(*basis, component_count), fitting, validation
                )
            )
            self.study.pca_curve.append(
                {
                    "method": "navwatch",
                    "components": component_count,
                    **self.compute_scores(_make_navwatch_predictor(model)),
                }
            )

    def evaluate_direct_propagation(self) -> None:
        """Evaluate direct propagation with the longer step of `screen`. Training is one pass per flight."""
        start_s = time.perf_counter()
        known = FlightSet.from_paths([build_flight_path(plan) for plan in FLIGHTS])
        train_s = time.perf_counter() - start_s
        unseen = FlightSet.from_paths([build_flight_path(plan) for plan in HELD_OUT_FLIGHTS])

        def predict(trials: TrialSet) -> Floats:
            return trials._replace(
                flights=known if trials.flights is self.flights else unseen
            ).compute_north_error_m()

        self.add_row("direct", predict, None, train_s)


def run_study(
    budget: Budget, units_per_flight: int, rate_hz: float, seed: int, progress: Callable[[float], None]
) -> DriftStudy:
    experiment = _Experiment(budget, units_per_flight, rate_hz, seed)
    progress(0.25)
    experiment.evaluate_published_methods()
    progress(0.45)
    experiment.evaluate_navwatch_method()
    experiment.evaluate_direct_propagation()
    for index, component_count in enumerate(_CURVE_COMPONENT_COUNTS):
        progress(0.7 + 0.3 * index / len(_CURVE_COMPONENT_COUNTS))
        experiment.add_published_pca_point(component_count)
    return experiment.study


def _make_published_predictor(encode: Encoder, model: Lssvm) -> Predictor:
    return lambda trials: model.predict(encode(trials))


def _make_navwatch_predictor(model: ScreenModel) -> Predictor:
    return lambda trials: model.predict(trials.to_path_feature_dataset().x.astype(np.float32))


def _describe_model_size(model: Lssvm, training_trials: TrialSet) -> dict[str, float]:
    vector_count = len(model.vectors)
    return {
        "support_vectors": vector_count,
        "pruned_percent": 100 * (1 - vector_count / len(training_trials.flight_indices)),
    }
