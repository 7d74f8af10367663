"""Each satellite's probability of being used, some time after the last fix.

It is the probability of being above the elevation mask, times the output of a small network. The network's
hidden layer was fitted across many receivers and stays fixed. Its output weights adapt to this receiver by
model predictive filtering. One network serves outages in which C/N0 is still reported, and another those in
which it is not.
"""

from math import log, tanh
from typing import Final

import numpy as np
from librt.vecs import extend, vec

from ...dop import MIN_SATELLITE_COUNT, Array
from ...sky import SYSTEM_STRIDE, System, intern_satellite
from ..mpfnn.filter import ModelPredictiveFilter
from ..samples import SkySample
from .history import NO_SIGNAL, NO_USAGE, UsageHistory, compute_p_above_mask
from .mask import ElevationMask

INPUTS_WITHOUT_CN0: Final = (
    "constant",
    "is_sbas",
    "passed_over",
    "short_use",
    "long_use",
    "use_when_tracked",
    "ever_used",
    "system_use",
    "unsteadiness",
    "strength_at_fix",
    "aged_use",
    "elevation",
)
INPUTS: Final = (
    *INPUTS_WITHOUT_CN0,
    "tracked",
    "strength",
    "recent_strength",
    "tracked_3_s_ago",
    "tracked_7_s_ago",
    "ephemeris",
)
"""In the order of `OutageFeatures.inputs`. docs/gdop.md defines each."""

MIN_P_ABOVE_MASK: Final = 0.005
"""A satellite with a lower probability of being above the mask is excluded."""

# Pseudocounts added to both terms of the odds of use. Each equals 1.5 s of its averaging time.
_SHORT_PRIOR: Final = 0.05
_LONG_PRIOR: Final = 0.003
_SATURATION_USE_FRACTION: Final = 0.02  # 10 s of the long average shows that a satellite is usable
_SATURATION_SYSTEM_USE_FRACTION: Final = (
    0.5  # using half of its tracked satellites shows that a system is usable
)
_PRIOR_USAGE_VARIANCE: Final = 0.03
_MAX_AGE_S: Final = 3600.0
_REFERENCE_AGE_S: Final = 90.0
_MAX_ELEVATION_DEG: Final = 40.0  # above this, elevation makes no difference
_MIN_EPHEMERIS_CN0_DBHZ: Final = 23.0  # about the weakest signal from which a receiver can read an ephemeris
_EPHEMERIS_TRANSITION_DB: Final = 4.0
_MIN_VARIANCE: Final = 0.01  # limits the weight update from one outlier
_SBAS: Final = int(System.SBAS)


class OutageFeatures:
    """The features at one epoch of a real or simulated outage, for each satellite that could be used.

    `at_fix` is the history at the last fix, and `recent` the history just before `sample`. No usage after the
    last fix is read.
    """

    def __init__(
        self, at_fix: UsageHistory, recent: UsageHistory, sample: SkySample, mask: ElevationMask
    ) -> None:
        self.satellites: list[int] = []
        self.directions_deg: list[tuple[float, float]] = []
        self.p_above_mask: list[float] = []
        inputs = vec[float](capacity=len(sample.sky.directions_deg) * len(INPUTS))
        t_s, cn0_dbhz, (tracked_short_lag, tracked_long_lag) = (
            sample.t_s,
            sample.cn0_dbhz,
            sample.tracked_before,
        )
        log_age = log((min(t_s - at_fix.fix_t_s, _MAX_AGE_S) + 5.0) / _REFERENCE_AGE_S)
        system_use, log_usage_variance = _compute_usage_statistics(at_fix)
        tracked_count = 0
        for sat, direction_deg in sample.sky.directions_deg.items():
            key = intern_satellite(sat)
            signal, usage = recent.signals.get(key, NO_SIGNAL), at_fix.usage_statistics.get(key, NO_USAGE)
            elevation_deg, is_tracked = direction_deg[1], key in cn0_dbhz
            tracked_count += is_tracked
            p_above_mask = compute_p_above_mask(signal, elevation_deg, t_s, mask)
            if p_above_mask < MIN_P_ABOVE_MASK:
                continue
            self.satellites.append(key)
            self.directions_deg.append(direction_deg)
            self.p_above_mask.append(p_above_mask)
            used_fraction_short, used_fraction_long = usage.used_fraction_short, usage.used_fraction_long
            row = vec[float](
                [
                    1.0,
                    1.0 if sat // SYSTEM_STRIDE == _SBAS else 0.0,
                    0.0 if usage.used else usage.p_eligible,
                    log(
                        (used_fraction_short + _SHORT_PRIOR)
                        / (usage.eligible_fraction_short - used_fraction_short + _SHORT_PRIOR)
                    ),
                    log(
                        (used_fraction_long + _LONG_PRIOR)
                        / (usage.eligible_fraction_long - used_fraction_long + _LONG_PRIOR)
                    ),
                    log(
                        (used_fraction_long + _LONG_PRIOR)
                        / (usage.tracked_fraction_long - used_fraction_long + _LONG_PRIOR)
                    ),
                    used_fraction_long / _SATURATION_USE_FRACTION
                    if used_fraction_long < _SATURATION_USE_FRACTION
                    else 1.0,
                    system_use.get(sat // SYSTEM_STRIDE, 0.0),
                    log_usage_variance,
                    usage.mean_dbhz,
                    log_age if usage.used else -log_age,
                    elevation_deg if elevation_deg < _MAX_ELEVATION_DEG else _MAX_ELEVATION_DEG,
                    1.0 if is_tracked else 0.0,
                    cn0_dbhz[key] if is_tracked else 0.0,
                    signal.mean_dbhz,
                    1.0 if key in tracked_short_lag else 0.0,
                    1.0 if key in tracked_long_lag else 0.0,
                    tanh((signal.peak_dbhz - _MIN_EPHEMERIS_CN0_DBHZ) / _EPHEMERIS_TRANSITION_DB),
                ]
            )
            inputs = extend(inputs, row)
        self.inputs: Array = np.frombuffer(inputs).reshape(-1, len(INPUTS))
        """A row of `INPUTS` for each of `satellites`."""
        self.has_cn0 = tracked_count >= MIN_SATELLITE_COUNT
        """If false, the forecast applies to the time when the signals return."""


def _compute_usage_statistics(history: UsageHistory) -> tuple[dict[int, float], float]:
    """The usage of each system, from 0 to 1, and the log of the variance of satellite usage."""
    used: dict[int, float] = {}
    tracked: dict[int, float] = {}
    variance, eligible = _PRIOR_USAGE_VARIANCE / 2, 0.5
    for sat, usage in history.usage_statistics.items():
        if usage.eligible_fraction_long > 0.0:
            system = sat // SYSTEM_STRIDE
            used[system] = used.get(system, 0.0) + usage.used_fraction_long
            tracked[system] = tracked.get(system, _LONG_PRIOR) + usage.tracked_fraction_long
            variance += usage.used_fraction_long * (
                1.0 - usage.used_fraction_long / usage.eligible_fraction_long
            )
            eligible += usage.eligible_fraction_long
    use_fractions = {
        system: min(used[system] / tracked[system] / _SATURATION_SYSTEM_USE_FRACTION, 1.0) for system in used
    }
    return use_fractions, log(variance / eligible)


class UsageNetwork:
    def __init__(
        self,
        mean: Array,
        std: Array,
        input_weights: Array,
        hidden_gains: Array,
        output: ModelPredictiveFilter,
    ) -> None:
        self.mean = mean
        self.std = std
        self.input_weights = input_weights
        self.hidden_gains = hidden_gains
        """Each neuron's output weight as it was fitted, so that the filter's weights share one scale."""
        self.output = output
        """Weights on the standardised inputs, and then on the neurons."""

    def compute_activations(self, rows: Array) -> Array:
        """The inputs of the output layer: the standardised `rows`, then the hidden neurons' outputs."""
        scaled = (rows[:, : len(self.mean)] - self.mean) / self.std
        return np.concatenate((scaled, np.tanh(scaled @ self.input_weights) * self.hidden_gains), axis=1)

    def predict_conditional_probabilities(self, activations: Array) -> Array:
        return compute_logistic(activations @ self.output.weights[:, 0])

    def replace_output(self, output: ModelPredictiveFilter) -> UsageNetwork:
        return UsageNetwork(self.mean, self.std, self.input_weights, self.hidden_gains, output)

    def train_on_batch(
        self,
        activations: Array,
        probabilities: Array,
        used: Array,
        sample_weights: Array,
        forgetting_factor: float,
    ) -> UsageNetwork:
        """The updated network. `probabilities` is this network's output for `activations`."""
        variance = probabilities * (1 - probabilities) + _MIN_VARIANCE
        residuals = ((used - probabilities) / variance)[:, None]
        return self.replace_output(
            self.output.apply_residuals(activations, residuals, sample_weights * variance, forgetting_factor)
        )


def compute_logistic(log_odds: Array) -> Array:
    return 0.5 + 0.5 * np.tanh(0.5 * log_odds)
