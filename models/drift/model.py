"""The live-radius model of one error budget.

    radius95 = √trend · exp(LSSVM(PCA(inputs))),   trend = Σ weightₖ responseₖ

The trend is a fitted sum of variances, so it extrapolates as the physics does. The LSSVM learns what a
sum cannot represent: the shape of the error ellipse and the terms that reinforce or cancel each other.
"""

from collections.abc import Callable
from dataclasses import asdict, dataclass
from dataclasses import fields as dataclass_fields
from functools import cached_property
from math import exp, hypot, inf, sqrt
from operator import mul
from typing import Any, Final, Self

import numpy as np

from ..copying import Copyable
from ..inertial import Array
from ..inertial.budget import Budget
from ..inertial.legs import Leg, LegSegmenter
from ..lssvm import Lssvm
from ..modelfile import Fields
from ..pca import Projection
from .features import CHANNEL_COUNT, RANDOM_WALK_CHANNELS, PathFeatures, create_initial_features

MIN_RADIUS_M: Final = 0.001
"""Added in quadrature, so that an error-free INS still has a logarithm."""

DOUBLING_EXCESS_MPS: Final = 1500.0
"""A velocity change of this size beyond `max_force_mps2` doubles the radius, which is the maximum margin.

In simulated manoeuvres of 28 to 100 g, the radius without this margin was up to 35% too small.
"""

# The time-to-limit search extrapolates in legs that double the outage's age, within these durations. The
# maximum is 1/17 of the Schuler period. It then bisects the leg in which the limit was exceeded.
_MIN_LOOK_AHEAD_LEG_S: Final = 16.0
_MAX_LOOK_AHEAD_LEG_S: Final = 300.0
_BISECTION_COUNT: Final = 4
_REFRESH_FRACTION: Final = 0.9
"""The search evaluates the LSSVM at its start, and once more when this fraction of the limit is reached."""


def export_budget(budget: Budget) -> dict[str, Any]:
    """The fields of `budget`, without the terms that are 0 or not given."""
    defaults = asdict(Budget())
    return {
        key: value
        for key, value in asdict(budget).items()
        if isinstance(value, str) or value != defaults[key]
    }


def read_budget(section: Fields) -> Budget:
    sigma_keys = [field.name for field in dataclass_fields(Budget) if field.name not in ("name", "mount")]
    return Budget(
        name=section.get_text("name"),
        mount="platform" if section.get_text("mount", "strapdown", "platform") == "platform" else "strapdown",
        **{key: section.get_number(key) for key in sigma_keys if key in section},
    )


def read_accuracy(fields: Fields) -> dict[str, float]:
    section = fields.get_section("accuracy")
    return {name: section.get_number(name) for name in section}


@dataclass(frozen=True, eq=False)
class Envelope:
    """The range of conditions in which the model is valid."""

    max_elapsed_s: float
    max_speed_mps: float
    max_sin_lat: float
    max_force_mps2: float
    """Horizontal. Beyond it the radius gets a margin, or is `None` with a model of format 1."""
    tilt_weights: Array
    """Weights of `PathFeatures.compute_tilt_terms`. The sum is the tilt's variance ÷ `MAX_TILT_RAD`²."""
    max_turn_rad_s: float = inf
    """Only a model of format 1 has this limit."""


@dataclass(frozen=True, eq=False)
class DriftModel:
    budget: Budget
    trend_weights: Array
    """For each channel, then the two random walks and 1."""
    pca: Projection
    """It takes the square root of each term's fraction of the trend, the age, |sin latitude| and |speed|."""
    lssvm: Lssvm
    envelope: Envelope
    accuracy: dict[str, float]

    @cached_property
    def channels(self) -> list[int]:
        """The indices of the channels with a nonzero weight. The others are not propagated."""
        weights = abs(self.trend_weights[:-3]) + abs(self.envelope.tilt_weights[:-2])
        return [index for index, weight in enumerate(weights) if weight or index in RANDOM_WALK_CHANNELS]

    def to_fields(self) -> dict[str, Any]:
        return {
            "unit": export_budget(self.budget),
            "trend": self.trend_weights,
            "pca": self.pca.to_fields(),
            "lssvm": self.lssvm.to_fields(),
            "envelope": {name: limit for name, limit in asdict(self.envelope).items() if np.all(limit < inf)},
            "accuracy": self.accuracy,
        }

    @classmethod
    def from_fields(cls, fields: Fields) -> Self:
        trend_weights, limits = (
            fields.get_array("trend", None).astype(np.float64),
            fields.get_section("envelope"),
        )
        channel_count = len(trend_weights) - 3
        if (
            channel_count not in (CHANNEL_COUNT - 1, CHANNEL_COUNT)
            or trend_weights.min() < 0
            or trend_weights[-1] <= 0
        ):
            raise fields.make_field_error(
                "trend", f"{CHANNEL_COUNT + 3} weights of 0 or more, the last above 0"
            )
        envelope = Envelope(
            limits.get_number("max_elapsed_s", above=0),
            limits.get_number("max_speed_mps", above=0),
            limits.get_number("max_sin_lat", above=0),
            limits.get_number("max_force_mps2", above=0),
            limits.get_array("tilt_weights", channel_count + 2).astype(np.float64),
            limits.get_number("max_turn_rad_s", above=0) if "max_turn_rad_s" in limits else inf,
        )
        if envelope.max_sin_lat >= 1:
            raise limits.make_field_error("max_sin_lat", "under 1")
        pca = Projection.from_fields(fields.get_section("pca"), len(trend_weights) + 3)
        lssvm = Lssvm.from_fields(fields.get_section("lssvm"), len(pca.matrix))
        budget = read_budget(fields.get_section("unit"))
        return cls(budget, trend_weights, pca, lssvm, envelope, read_accuracy(fields))


class DriftTracker(Copyable):
    """Tracks the radius in one outage from samples of heading and speed, as the onboard runtime does.

    Exceeding the envelope's age, tilt or latitude ends the radius for the rest of the outage. A sample above
    `max_speed_mps` returns `None`, and tracking resumes with the next one.
    """

    def __init__(
        self, model: DriftModel, lat_deg: float, heading_deg: float | None, speed_mps: float
    ) -> None:
        """`heading_deg` and `speed_mps` are from the outage's first sample, and apply from its start."""
        self._model, self._envelope = model, model.envelope
        self._is_strapdown = model.budget.mount == "strapdown"
        channel_count = len(model.trend_weights) - 3
        self._is_format_1 = channel_count < CHANNEL_COUNT
        term_indices = [*model.channels, channel_count, channel_count + 1, channel_count + 2]
        self._trend_weights: list[float] = model.trend_weights[term_indices].tolist()
        self._tilt_weights: list[float] = model.envelope.tilt_weights[term_indices[:-1]].tolist()
        self._inputs = np.zeros(channel_count + 6)
        self._input_indices = np.array(
            [*term_indices, channel_count + 3, channel_count + 4, channel_count + 5]
        )
        self._segmenter = LegSegmenter(heading_deg, speed_mps)
        start = create_initial_features(model.channels, lat_deg, heading_deg or 0.0, speed_mps)
        is_in_envelope = (
            abs(speed_mps) <= model.envelope.max_speed_mps and self._compute_envelope_fraction(start) <= 1
        )
        self._committed = self._current = start if is_in_envelope else None

    def update_radius_m(self, elapsed_s: float, heading_deg: float | None, speed_mps: float) -> float | None:
        """The model's radius at this sample, or `None` outside its envelope.

        It excludes the last fix's own error, unless the budget gives the initial position.
        """
        if elapsed_s > self._envelope.max_elapsed_s:
            self._committed = None
        current = self._committed if abs(speed_mps) <= self._envelope.max_speed_mps else None
        if current is not None:
            legs, is_committed = self._segmenter.compute_legs(elapsed_s, heading_deg, speed_mps)
            current = self._advance_legs(current, legs)
            if is_committed:
                self._committed = current
        self._current = current
        return None if current is None else self._compute_radius_m(current)

    def compute_time_to_limit_s(
        self,
        limit_m: float,
        horizon_s: float = 3600.0,
        compute_margin_m: Callable[[float], float] = lambda _: 0.0,
    ) -> float | None:
        """The time until the radius reaches `limit_m` on a straight path, or `None` beyond `horizon_s`.

        The radius grows as the trend does, plus `compute_margin_m(ahead_s)`. If the envelope ends first, that
        time is returned.
        """
        current = self._current
        if current is None or limit_m <= 0:
            return 0.0
        correction, is_refreshed = self._compute_radius_m(current) / sqrt(self._compute_trend(current)), False

        def compute_fraction(features: PathFeatures, ahead_s: float) -> float:
            nonlocal correction, is_refreshed
            trend_m = sqrt(self._compute_trend(features))
            fraction = max(
                (correction * trend_m + compute_margin_m(ahead_s)) / limit_m,
                self._compute_envelope_fraction(features),
            )
            if fraction < _REFRESH_FRACTION or not ahead_s or is_refreshed:
                return fraction
            correction, is_refreshed = self._compute_radius_m(features) / trend_m, True
            return compute_fraction(features, ahead_s)

        end_s = min(horizon_s, self._envelope.max_elapsed_s - current.elapsed_s)
        crossing_s = self._find_crossing_s(current, end_s, compute_fraction)
        return None if crossing_s >= horizon_s else crossing_s

    def _find_crossing_s(
        self, features: PathFeatures, end_s: float, compute_fraction: Callable[[PathFeatures, float], float]
    ) -> float:
        """When `compute_fraction` reaches 1 on a straight path, or `end_s`. Bisection may step backwards."""
        current_s = lower_s = upper_s = 0.0
        lower_fraction, upper_fraction, bisection_count = compute_fraction(features, 0.0), 0.0, 0
        if lower_fraction >= 1:
            return 0.0
        while bisection_count < _BISECTION_COUNT:
            if upper_fraction:
                next_s, bisection_count = (lower_s + upper_s) / 2, bisection_count + 1
            elif current_s < end_s:
                next_s = min(
                    current_s + min(max(features.elapsed_s, _MIN_LOOK_AHEAD_LEG_S), _MAX_LOOK_AHEAD_LEG_S),
                    end_s,
                )
            else:
                return end_s
            features = features.advance_leg(
                Leg(next_s - current_s, 0.0, features.speed_mps), self._is_strapdown
            )
            current_s, fraction = next_s, compute_fraction(features, next_s)
            if fraction < 1:
                lower_s, lower_fraction = current_s, fraction
            else:
                upper_s, upper_fraction = current_s, fraction
        return lower_s + (upper_s - lower_s) * (1 - lower_fraction) / (upper_fraction - lower_fraction)

    def _advance_legs(self, features: PathFeatures, legs: list[Leg]) -> PathFeatures | None:
        if not legs:
            return features
        # Rates are computed over at least 1 s, so that sensor noise does not count as a manoeuvre.
        dt_s, turn_rad, end_speed_mps = legs[-1]
        duration_s, turn_rad = max(len(legs) * dt_s, 1.0), len(legs) * abs(turn_rad)
        delta_v_mps = hypot(
            end_speed_mps - features.speed_mps, turn_rad * (end_speed_mps + features.speed_mps) / 2
        )
        excess_mps = delta_v_mps - self._envelope.max_force_mps2 * duration_s
        if self._is_format_1 and (excess_mps > 0 or turn_rad > self._envelope.max_turn_rad_s * duration_s):
            return None
        if excess_mps > 0:
            features = features._replace(excess_mps=features.excess_mps + excess_mps)
        for leg in legs:
            features = features.advance_leg(leg, self._is_strapdown)
            if self._compute_envelope_fraction(features) > 1:
                return None
        return features

    def _compute_envelope_fraction(self, features: PathFeatures) -> float:
        """Exceeds 1 where the tilt or the latitude is outside the envelope."""
        if abs(features.pole_z) > self._envelope.max_sin_lat:
            return inf
        return float(sum(map(mul, features.compute_tilt_terms(), self._tilt_weights, strict=False)))

    def _compute_trend(self, features: PathFeatures) -> float:
        return float(sum(map(mul, features.compute_responses(), self._trend_weights, strict=False)))

    def _compute_radius_m(self, features: PathFeatures) -> float:
        terms = list(map(mul, features.compute_responses(), self._trend_weights, strict=False))
        trend = sum(terms)
        conditions = [features.elapsed_s, abs(features.pole_z), abs(features.speed_mps)]
        self._inputs[self._input_indices] = [sqrt(term / trend) for term in terms] + conditions
        margin = 1 + min(features.excess_mps / DOUBLING_EXCESS_MPS, 1.0)
        return sqrt(trend) * margin * exp(self._model.lssvm.predict(self._model.pca(self._inputs)))
