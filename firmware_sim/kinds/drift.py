"""The `drift` kind. The start row is the latitude and the fix's radius. A step is `dt_s`, heading, speed."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import hypot, isnan, nan, sqrt
from typing import Any

import numpy as np

from navwatch.models.drift.model import DriftModel, DriftTracker
from navwatch.models.errors import ModelError
from navwatch.models.inertial.widening import unseen_radius95_m
from navwatch.models.modelfile import Fields

from .base import (
    HORIZON_S,
    Array,
    Reference,
    Run,
    Trial,
    check_pca_width,
    describe_lssvm,
    measure_float32_log_error,
    sample_log_uniform,
    to_float32,
)

# As in the runtime.
MAX_ELAPSED_S = 86_400.0
MAX_COMPONENT_COUNT = 24
MIN_ASSUMED_MAX_SPEED_MPS = 15.0


@dataclass
class _Reading:
    """The heading or the speed: its last known value, and how long it has been missing."""

    value: float | None = None
    is_missing: bool = False
    missing_duration_s: float = 0.0
    since_first_missing_s: float = 0.0

    def update_value(self, dt_s: float, value: float, is_known: bool) -> None:
        self.since_first_missing_s = dt_s + (self.since_first_missing_s if self.missing_duration_s else 0.0)
        self.is_missing = not is_known
        if is_known:
            self.value = value
        else:
            self.missing_duration_s += dt_s


class DriftRun(Run):
    def __init__(self, model: DriftModel, scale: float, lat_deg: float, fix_radius95_m: float) -> None:
        self._model, self._scale, self._lat_deg, self._fix_radius95_m = model, scale, lat_deg, fix_radius95_m
        self._tracker: DriftTracker | None = None
        self._heading, self._speed = _Reading(), _Reading()
        self._elapsed_s = self._observed_max_speed_mps = 0.0
        self._has_radius = False

    def process_step(self, row: Sequence[float]) -> Sequence[float]:
        dt_s, heading_deg, speed_mps = row
        is_too_fast = abs(speed_mps) > self._model.envelope.max_speed_mps
        self._elapsed_s += dt_s
        self._heading.update_value(dt_s, heading_deg, not isnan(heading_deg))
        self._speed.update_value(dt_s, speed_mps, not (is_too_fast or isnan(speed_mps)))
        if self._speed.value is None:
            return [nan]
        motion = self._heading.value, self._speed.value
        self._observed_max_speed_mps = max(self._observed_max_speed_mps, abs(self._speed.value))
        self._tracker = self._tracker or DriftTracker(self._model, self._lat_deg, *motion)
        try:
            model_radius_m = self._tracker.update_radius_m(self._elapsed_s, *motion)
        except OverflowError:
            raise ModelError("This model's radius overflows. Train it again.") from None
        self._has_radius = model_radius_m is not None and not is_too_fast
        if model_radius_m is None or is_too_fast:
            return [nan]
        return [hypot(self._fix_radius95_m, self._scale * (model_radius_m + self._compute_inflation_m(0.0)))]

    def compute_seconds_to_limit(self, limit_m: float) -> float:
        if self._tracker is None or not self._has_radius:
            return nan
        max_drift_m = sqrt(max(limit_m**2 - self._fix_radius95_m**2, 0))
        seconds = self._tracker.compute_time_to_limit_s(
            max_drift_m / self._scale, HORIZON_S, self._compute_inflation_m
        )
        return HORIZON_S if seconds is None else seconds

    def _compute_inflation_m(self, ahead_s: float) -> float:
        """Return the unscaled inflation for unobserved manoeuvres. A scale under 1 does not reduce it."""

        def compute_reading_inflation_m(reading: _Reading, change_mps: float, is_turn: bool) -> float:
            times_s = (
                reading.since_first_missing_s + ahead_s,
                reading.missing_duration_s + ahead_s * reading.is_missing,
            )
            return unseen_radius95_m(
                self._model.budget, self._elapsed_s + ahead_s, *times_s, change_mps, is_turn
            )

        heading_inflation_m = compute_reading_inflation_m(
            self._heading, 2 * self._observed_max_speed_mps, True
        )
        speed_inflation_m = compute_reading_inflation_m(
            self._speed, max(self._observed_max_speed_mps, MIN_ASSUMED_MAX_SPEED_MPS), False
        )
        return hypot(heading_inflation_m, speed_inflation_m) / min(self._scale, 1.0)


class DriftReference(Reference):
    kind = "drift"
    output_names = ("radius95_m",)
    has_countdown = True
    floors = (0.0, 10.0)

    def __init__(self, fields: Fields) -> None:
        self.model = DriftModel.from_fields(fields)
        if self.model.envelope.max_elapsed_s > MAX_ELAPSED_S:
            raise fields.make_field_error("envelope.max_elapsed_s", f"at most {MAX_ELAPSED_S:.0f}")
        check_pca_width(self.model.pca, MAX_COMPONENT_COUNT)
        self.scale = fields.get_number("scale", above=0) if "scale" in fields else 1.0

    def start_run(self, row: Sequence[float]) -> Run:
        return DriftRun(self.model, self.scale, *row)

    def generate_trial(self, rng: np.random.Generator) -> Trial:
        age_s = sample_log_uniform(rng, 0.1, 1.2 * self.model.envelope.max_elapsed_s)
        dt_s = rng.dirichlet(np.ones(rng.integers(1, 60))) * age_s
        trial = self._generate_motion_trial(rng, dt_s, sample_log_uniform(rng, 0.005, 2))
        trial.steps[:, 1:][rng.random((len(dt_s), 2)) < rng.choice([0, 0.02, 0.3])] = nan
        trial.steps[rng.random(len(dt_s)) < 0.01, 2] = 2 * self.model.envelope.max_speed_mps
        return trial

    def generate_test_trial(self, rng: np.random.Generator) -> Trial:
        trial = self._generate_motion_trial(rng, np.geomspace(0.3, 10, 20), 0.1)
        trial.steps[12, 1] = trial.steps[15, 2] = nan
        return trial

    def generate_worst_case_trial(self, rng: np.random.Generator) -> Trial:
        """A car that turns by up to 40° in a second, and that has missed a sample."""
        steps = np.column_stack(
            [np.ones(12), np.cumsum(np.linspace(0, 39, 12)) % 360, np.linspace(20, 9, 12)]
        )
        steps[1, 1:] = nan
        return Trial(to_float32([45, 2]), to_float32(steps))

    def describe_model(self) -> dict[str, Any]:
        return describe_lssvm(self.model.pca, self.model.lssvm) | {
            "channels": len(self.model.channels),
            "scale": self.scale,
        }

    def measure_float32_error(self, rng: np.random.Generator) -> float:
        return measure_float32_log_error(self.model.lssvm, rng)

    def _generate_motion_trial(self, rng: np.random.Generator, dt_s: Array, intensity: float) -> Trial:
        """Return random headings and speeds, with manoeuvres of about `intensity` times 5 g or 60°/s."""
        envelope = self.model.envelope
        cruise_mps = sample_log_uniform(rng, 1, 0.7 * envelope.max_speed_mps)
        rate_rad_s = intensity * min(49 / cruise_mps, 1.05)
        turned_rad, phase = np.cumsum(rng.uniform(-1, 1, (2, len(dt_s))) * rate_rad_s * dt_s.clip(0, 10), 1)
        heading_deg = (rng.uniform(0, 360) + np.degrees(turned_rad)) % 360
        steps = np.column_stack([dt_s, heading_deg, cruise_mps * (1 + 0.4 * np.sin(phase))])
        start = rng.uniform(-88, 88), rng.uniform(0, 10)
        return Trial(to_float32(start), to_float32(steps), round(sample_log_uniform(rng, 20, 1e4)))
