"""The screening model maps the 39 errors of a calibrated INS to its position error at a mission's end.

The errors are independent, so PCA on them cannot reduce the dimension. The final position, though, depends on
only a few combinations of them. So the PCA is computed on the mission's sensitivities, and a kernel of degree
2 can then multiply those combinations by the features that distinguish the cases (paths or axes).
"""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Self

import numpy as np

from ..errors import ModelError
from ..inertial import Array
from ..inertial.budget import SOURCES, Budget
from ..inertial.paths import Trajectory
from ..inertial.propagation import compute_source_sensitivity
from ..lssvm import Floats, Kernel, Lssvm, compute_rms, refit, tune
from ..modelfile import Fields
from ..pca import Projection, compute_principal_axes
from ..pruning import Criterion, iterate_pruned_models
from .model import export_budget, read_accuracy, read_budget

NORTH, EAST = 1.0, -1.0
"""The last input of a mission's model, after the 39 errors."""

_RIDGE = 1e-9
_MAX_ERROR_RATIO = 3.0  # limit on a pruned model's validation error, relative to the best


class Dataset(NamedTuple):
    x: Floats
    y: Array


@dataclass(frozen=True, eq=False)
class ScreenModel:
    """Holds any projection and LSSVM. `train_screen_model` also sets `budget` and `mission`."""

    pca: Projection
    lssvm: Lssvm
    budget: Budget | None = None
    mission: str | None = None
    accuracy: dict[str, float] = field(default_factory=dict)

    def predict(self, x: Floats) -> Floats:
        return self.lssvm.predict(self.pca(x))

    def compute_rmse_m(self, dataset: Dataset) -> float:
        """In single precision, as it runs onboard."""
        return compute_rms(self.predict(dataset.x.astype(np.float32)) - dataset.y)

    def predict_north_east_m(self, errors: Array) -> Array:
        """Shape (INS count, 2), for `errors` of shape (INS count, 39)."""
        return np.column_stack([self.predict(_append_axis(errors, axis)) for axis in (NORTH, EAST)])

    def to_fields(self) -> dict[str, Any]:
        metadata = {"unit": export_budget(self.budget), "mission": self.mission} if self.budget else {}
        return metadata | {
            "pca": self.pca.to_fields(),
            "lssvm": self.lssvm.to_fields(),
            "accuracy": self.accuracy,
        }

    @classmethod
    def from_fields(cls, fields: Fields) -> Self:
        has_budget = "unit" in fields
        pca = Projection.from_fields(fields.get_section("pca"), len(SOURCES) + 1 if has_budget else None)
        return cls(
            pca,
            Lssvm.from_fields(fields.get_section("lssvm"), len(pca.matrix)),
            read_budget(fields.get_section("unit")) if has_budget else None,
            fields.get_text("mission") if has_budget else None,
            read_accuracy(fields),
        )


def fit_sensitivity_pca(
    sensitivity: Array, sigmas: Array, cases: Array, component_count: int | None = None
) -> Projection:
    """For inputs of the errors and then a case's features. Every component has unit variance.

    Each row of `sensitivity` and of `cases` is one case.
    """
    case_axes, variances = _find_significant_axes((sensitivity * sigmas).T)
    if not len(case_axes):
        raise ModelError(
            "No sensor error of this unit moves its position. Give it a gyro or accelerometer bias."
        )
    error_projection = ((case_axes / np.sqrt(variances * len(sigmas))[:, None]) @ sensitivity)[
        :component_count
    ]
    scale = 1 / np.where(np.ptp(cases, axis=0) > 0, np.ptp(cases, axis=0), np.inf)
    axes, variances = _find_significant_axes((cases - cases.mean(axis=0)) * scale)
    case_projection = axes / np.sqrt(variances)[:, None] * scale
    matrix = np.zeros((len(error_projection) + len(case_projection), len(sigmas) + cases.shape[1]))
    matrix[: len(error_projection), : len(sigmas)], matrix[len(error_projection) :, len(sigmas) :] = (
        error_projection,
        case_projection,
    )
    return Projection(np.concatenate([np.zeros_like(sigmas), cases.mean(axis=0)]), matrix).round_to_float32()


def iterate_pruned_screen_models(
    pca: Projection,
    training: Dataset,
    validation: Dataset,
    min_vector_count: int = 1,
    criterion: Criterion = "kuh",
) -> Iterator[ScreenModel]:
    """Yield models of decreasing size. Hyperparameters are tuned on `validation` in single precision."""
    z, z_validation = pca(training.x), pca(validation.x.astype(np.float32))
    kernels = [Kernel(scale * z.shape[1], degree=2) for scale in (1.0, 4.0)]
    kernel, gamma = tune(kernels, (1e3, 1e5, 1e7), z, training.y, z_validation, validation.y)
    for lssvm in iterate_pruned_models(kernel, gamma, z, training.y, min_vector_count, criterion):
        lssvm = lssvm.round_to_float32()
        yield ScreenModel(pca, refit(lssvm.kernel, lssvm.vectors, z, training.y, _RIDGE).round_to_float32())


def select_smallest_accurate_model(models: list[ScreenModel], validation: Dataset) -> ScreenModel:
    """The smallest of `models` whose validation error is within `_MAX_ERROR_RATIO` of the best."""
    errors_m = [model.compute_rmse_m(validation) for model in models]
    return [
        model
        for model, error_m in zip(models, errors_m, strict=True)
        if error_m <= _MAX_ERROR_RATIO * min(errors_m)
    ][-1]


def train_screen_model(
    budget: Budget, path: Trajectory, mission: str, vector_count: int | None = None, seed: int = 0
) -> ScreenModel:
    """Train for one mission. With `vector_count=None`, the validation error selects the size."""
    sensitivity_m = compute_source_sensitivity(budget.mount, path).position_m[-1]
    rng, sigmas = np.random.default_rng(seed), budget.get_source_sigmas()

    def draw_dataset(ins_count: int) -> Dataset:
        errors = sigmas * rng.standard_normal((ins_count, len(sigmas)))
        x = np.vstack([_append_axis(errors, NORTH), _append_axis(errors, EAST)])
        return Dataset(x, (sensitivity_m @ errors.T).ravel())

    training, validation, test = draw_dataset(100), draw_dataset(200), draw_dataset(500)
    pca = fit_sensitivity_pca(sensitivity_m, sigmas, np.array([[NORTH], [EAST]]))
    models = list(iterate_pruned_screen_models(pca, training, validation, vector_count or 1))
    model = models[-1] if vector_count else select_smallest_accurate_model(models, validation)
    accuracy = {
        "rmse_m": float(f"{model.compute_rmse_m(test):.3g}"),
        "spread_m": float(f"{compute_rms(test.y):.4g}"),
    }
    return ScreenModel(pca, model.lssvm, budget, mission, accuracy)


def _append_axis(errors: Array, axis: float) -> Array:
    return np.column_stack([errors, np.full(len(errors), axis)])


def _find_significant_axes(rows: Array) -> tuple[Floats, Floats]:
    axes, variances = compute_principal_axes(rows)
    significant = variances > 1e-12 * variances[0]
    return axes[significant], variances[significant]
