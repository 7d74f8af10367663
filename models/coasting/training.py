"""Trains the coasting model: examples from trajectories, PCA, a quantile LSSVM, pruning and a refit."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ..lssvm import Floats, Kernel, fit_quantile, round_to_float32
from ..pca import fit_linear_pca, fit_standardisation
from ..pruning import prune_to
from .growth import AGES_S, REFERENCE_AGE_S
from .instruments import HEADING, make_last_velocity_rule
from .model import FEATURES, CoastModel, build_design_matrix, compute_features
from .path import MAX_GAP_S, SAMPLE_INTERVAL_S
from .planar_estimator import PathTracker
from .trajectories import Trajectory

QUANTILE = 0.95
MARGINS = (1.35, 1.35, 1.3, 1.1, 1.05, 1.05, 1.05, 1.05)
"""A factor for each of `AGES_S`. Without them, coverage in a car's or a jet's first 30 s falls to 85%."""
COMPONENT_COUNT = 6
CANDIDATE_COUNT = 160
SUPPORT_VECTOR_COUNT = 14
"""More do not improve results on real logs, and the board's loops are unrolled for this count."""
KERNEL = Kernel(12.0)
RIDGE = 1e-4
PRUNING_GAMMA = 100.0
SIMULATED_COUNT_PER_CLASS = 24
SAMPLE_STRIDE = 8
"""Closer examples are nearly identical. A track's first samples differ from the rest, so all are kept."""
MAX_EXAMPLES_PER_LOG = 4000
LOG_WEIGHT_FRACTION = 0.5
"""The logs' fraction of the weight, given `FULL_WEIGHT_LOG_COUNT` full-length logs.

The simulated vehicles have the remainder.
"""
FULL_WEIGHT_LOG_COUNT = 3.0
FULL_WEIGHT_DURATION_S = 3600.0
"""A log's weight is proportional to its duration, up to this duration."""
MIN_ERROR_M = 0.3


class Examples(NamedTuple):
    inputs: Floats
    log_rates: Floats
    """ln(error ÷ age) at each of `AGES_S`, or NaN where there is no reference fix."""
    duration_s: float


def extract_examples(trajectories: Sequence[Trajectory], sample_stride: int = SAMPLE_STRIDE) -> Examples:
    parts = [_extract_trajectory_examples(trajectory, sample_stride) for trajectory in trajectories]
    inputs, log_rates = (np.concatenate(column) for column in zip(*parts, strict=True))
    duration_s = sum(float(np.minimum(np.diff(trajectory.t_s), 60).sum()) for trajectory in trajectories)
    return Examples(inputs, log_rates, duration_s)


def _extract_trajectory_examples(trajectory: Trajectory, sample_stride: int) -> tuple[Floats, Floats]:
    """Process `trajectory` as the monitor does, and measure each rule's errors from selected samples."""
    path, rows, rules = PathTracker(trajectory.vehicle), [], []
    path.instruments.magnetic = trajectory.magnetic
    next_sample_s, sample_position_m = -np.inf, 0j
    columns = (np.where(np.isnan(column), None, column).tolist() for column in trajectory[:6])  # type: ignore[call-overload]
    for index, (t_s, position_m, speed_mps, course, heading, log_mps) in enumerate(
        zip(*columns, strict=True)
    ):
        path.instruments.add_readings(t_s, heading, log_mps)
        if t_s < next_sample_s:
            continue
        state = path.compute_state(t_s, position_m - sample_position_m, speed_mps, course)
        path.add_sample(state, 1 + 0j)
        next_sample_s, sample_position_m = t_s + SAMPLE_INTERVAL_S, position_m
        if state.sample_index > 1 and (
            state.sample_index < sample_stride or state.sample_index % sample_stride == 0
        ):
            aided_rule = path.instruments.select_rule(state)
            for rule in (
                make_last_velocity_rule(state),
                *([aided_rule] if aided_rule and aided_rule.kind & HEADING else []),
            ):
                rows.append(list(compute_features(state, rule, path.compute_max_speed_mps(state))))
                rules.append(
                    (
                        index,
                        rule.kind,
                        rule.gain,
                        rule.bias_mps,
                        rule.baseline_product,
                        rule.error_coefficient,
                    )
                )
    if not rows:
        return np.empty((0, len(FEATURES))), np.empty((0, len(AGES_S)))

    start_index, kind, gain, bias_mps, baseline_product, error_coefficient = (
        np.array(column)[:, None] for column in zip(*rules, strict=True)
    )
    times_s, ages_s = trajectory.t_s, np.array(AGES_S)
    end_index = np.minimum(np.searchsorted(times_s, times_s[start_index] + 0.9 * ages_s), len(times_s) - 1)
    age_s, dt_s = times_s[end_index] - times_s[start_index], np.diff(times_s, prepend=times_s[0])
    # For each rule kind: the cumulative sensor product, and the cumulative time without one.
    zeros = np.zeros_like(trajectory.heading)
    sensor_products = np.stack(
        [zeros, zeros, trajectory.heading, trajectory.heading * trajectory.log_speed_mps]
    )
    missing = np.isnan(sensor_products) | ((dt_s > MAX_GAP_S) & (sensor_products != 0))
    sensor_products[:, 1:] = (sensor_products[:, 1:] + sensor_products[:, :-1]) / 2
    cumulative_product, missing_s = (
        np.nancumsum(sensor_products * dt_s, axis=1),
        np.cumsum(missing * dt_s, axis=1),
    )
    product_integral = cumulative_product[kind, end_index] - cumulative_product[kind, start_index]
    predicted_m = gain * product_integral + bias_mps * age_s
    error_m = abs(trajectory.position_m[end_index] - trajectory.position_m[start_index] - predicted_m)
    # `CoastingOutage` adds the error due to a change in heading or speed, so the model fits only the
    # remainder.
    error_m = np.sqrt(
        np.maximum(
            error_m**2 - (error_coefficient * abs(product_integral - baseline_product * age_s)) ** 2, 0
        )
    )
    usable = (
        (age_s >= 0.9 * ages_s)
        & (age_s <= 1.3 * ages_s + 1)
        & (missing_s[kind, end_index] == missing_s[kind, start_index])
    )
    return np.log(rows), np.log(np.maximum(error_m, MIN_ERROR_M) / np.where(usable, age_s, np.nan))


def train_model(
    simulated: Examples, logs: Sequence[Examples], seed: int = 0, vector_count: int = SUPPORT_VECTOR_COUNT
) -> CoastModel:
    """Fit the model. With `vector_count=0`, it is a linear fit on the same features."""
    rng = np.random.default_rng(seed)
    log_weights = [min(1.0, log.duration_s / FULL_WEIGHT_DURATION_S) for log in logs]
    parts = [
        (
            simulated.inputs,
            simulated.log_rates,
            np.full(len(simulated.inputs), (1 - LOG_WEIGHT_FRACTION) / len(simulated.inputs)),
        )
    ]
    for log, log_weight in zip(logs, log_weights, strict=True):
        selected_indices = rng.permutation(len(log.inputs))[:MAX_EXAMPLES_PER_LOG]
        weight = (
            LOG_WEIGHT_FRACTION
            * log_weight
            / max(sum(log_weights), FULL_WEIGHT_LOG_COUNT)
            / len(selected_indices)
        )
        parts.append(
            (
                log.inputs[selected_indices],
                log.log_rates[selected_indices],
                np.full(len(selected_indices), weight),
            )
        )
    inputs, targets, weights = (np.concatenate(column) for column in zip(*parts, strict=True))
    pca = fit_linear_pca(inputs, COMPONENT_COUNT, fit_standardisation(inputs).matrix).round_to_float32()
    components = pca(inputs)

    def fit_weights(support: Floats, age_index: int) -> Floats:
        is_known = np.isfinite(targets[:, age_index])
        terms = build_design_matrix(pca, KERNEL, support, inputs[is_known])
        return fit_quantile(
            terms,
            targets[is_known, age_index] + np.log(MARGINS[age_index]),
            weights[is_known],
            QUANTILE,
            RIDGE,
            len(support),
        )

    support = components[:0]
    if vector_count:
        # Prune on the fitted quantile, because pruning on the raw errors would keep the outliers.
        support = components[
            rng.choice(len(weights), CANDIDATE_COUNT, replace=False, p=weights / weights.sum())
        ]
        curvature = (
            KERNEL(support, support) @ fit_weights(support, AGES_S.index(REFERENCE_AGE_S))[:CANDIDATE_COUNT]
        )
        support = round_to_float32(prune_to(KERNEL, PRUNING_GAMMA, support, curvature, vector_count).vectors)
    return CoastModel(
        pca,
        KERNEL,
        support,
        round_to_float32(np.array([fit_weights(support, age_index) for age_index in range(len(AGES_S))])),
    )


def compute_coverage(model: CoastModel, examples: Examples) -> float:
    """Return the fraction of errors in `examples` within the model's prediction, before `ErrorScale`."""
    is_known = np.isfinite(examples.log_rates)
    return float(np.mean((examples.log_rates <= model.predict_log_rates(examples.inputs))[is_known]))
