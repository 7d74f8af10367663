"""Scales the model's bound by errors measured on the feed itself, in simulated outages (trials).

The update is adaptive conformal inference (Gibbs and Candès, 2021): a miss increases `log_scale` and a hit
decreases it slightly, so the long-run miss rate converges to `TARGET_MISS_RATE`.
"""

from math import exp
from typing import Final

from ..copying import Copyable
from .growth import REFERENCE_AGE_S, REFERENCE_KNOT_INDEX, ErrorGrowthCurve
from .instruments import HEADING, HEADING_AND_SPEED, Instruments, PropagationRule
from .path import PathState

TARGET_MISS_RATE: Final = 0.03
"""Below 5%, because the next manoeuvre often differs from past ones."""
LEARNING_RATE: Final = 0.09
MIN_LOG_SCALE: Final = -0.3
MAX_LOG_SCALE: Final = 1.2
MAX_TRIAL_COUNT: Final = 4


class ScaleTrial(Copyable):
    """A simulated outage: `rule` is propagated from `start_s` and compared with the later fixes."""

    def __init__(self, start_s: float, rule: PropagationRule, bound_m: float, slope_mps: float) -> None:
        self.start_s = start_s
        self.rule = rule
        self.bound_m = bound_m
        """The bound at `REFERENCE_AGE_S`. `slope_mps` extrapolates it if a gap delays the scoring."""
        self.slope_mps = slope_mps
        self.error_m = 0j


class ErrorScale(Copyable):
    def __init__(self) -> None:
        self.log_scale = 0.0
        self.trials: list[ScaleTrial] = []

    def compute_factor(self) -> float:
        return exp(self.log_scale)

    def start_trial(self, t_s: float, rule: PropagationRule, curve: ErrorGrowthCurve) -> None:
        if len(self.trials) < MAX_TRIAL_COUNT:
            self.trials.append(
                ScaleTrial(
                    t_s, rule, curve.bounds_m[REFERENCE_KNOT_INDEX], curve.slopes_mps[REFERENCE_KNOT_INDEX]
                )
            )

    def advance_trials(self, state: PathState, instruments: Instruments) -> None:
        """Propagate each trial by one sample, and score those that have reached `REFERENCE_AGE_S`."""
        trials, t_s, dt_s, displacement_m = self.trials, state.t_s, state.dt_s, state.displacement_m
        for trial in trials.copy():
            rule = trial.rule
            velocity_mps = rule.bias_mps
            if rule.kind == HEADING and instruments.mean_heading:
                velocity_mps = rule.gain * instruments.mean_heading
            elif rule.kind == HEADING_AND_SPEED and instruments.mean_product is not None:
                velocity_mps += rule.gain * instruments.mean_product
            elif rule.kind:  # the readings have a gap
                trials.remove(trial)
            trial.error_m += displacement_m - velocity_mps * dt_s
        while trials and t_s - trials[0].start_s >= REFERENCE_AGE_S:
            trial = trials.pop(0)
            missed = abs(trial.error_m) > trial.bound_m + trial.slope_mps * (
                t_s - trial.start_s - REFERENCE_AGE_S
            )
            log_scale = self.log_scale + LEARNING_RATE * (missed - TARGET_MISS_RATE)
            self.log_scale = min(max(log_scale, MIN_LOG_SCALE), MAX_LOG_SCALE)
