"""A deep fall of every signal while the satellites are still tracked. A shallower fall is attenuation."""

from math import inf
from typing import Final

from ...signal_parameters import SignalParameters
from .base import SignalTest
from .baseline import RunningMean, SignalBaseline
from .sample import NOMINAL_SAMPLE_INTERVAL_S, Cn0Statistics, SignalSample

WINDOW_COUNT: Final = 1
"""The test times its own onset and end, since a jammer's ramp can cost the fix within ten seconds."""


class Cn0LossTest(SignalTest):
    """`loss_db` is that of the three strongest satellites, when they were last tracked."""

    def __init__(self, parameters: SignalParameters) -> None:
        super().__init__("jamming", parameters, WINDOW_COUNT)
        self.is_falling = False
        """The loss is large, and too recent to be called jamming or attenuation."""
        self._low_since_s = self._fix_since_s = inf
        self._last_failure_s, self._last_failure_ratio = -inf, 0.0
        self._has_had_fix = False

    def record_fix_state(self, t_s: float, has_fix: bool) -> None:
        """Called for every epoch."""
        self._has_had_fix |= has_fix
        self._fix_since_s = min(self._fix_since_s, t_s) if has_fix and self.is_failing else inf

    def restore_state(self, state: dict[str, float]) -> None:
        super().restore_state(state)
        self._last_failure_s, self._last_failure_ratio = inf, state["ratio"]

    def compute_ratio(self, sample: SignalSample, baseline: SignalBaseline) -> float | None:
        overall, level = sample.overall, baseline.level_dbhz
        self.is_falling = False
        if overall is None:
            self._low_since_s = inf
            return None
        if not level.is_known or level.value < self.parameters.min_outdoor_cn0_dbhz:
            return 0.0
        self.loss_db = level.value - overall.level_dbhz
        if self.is_failing:
            return self._compute_recovery_ratio(sample.t_s, overall, baseline)
        ratio = self._compute_onset_ratio(sample.t_s, overall, baseline)
        if ratio > 1:
            self.bands = tuple(sorted(baseline.band_levels_dbhz or sample.bands))
            self._last_failure_s, self._last_failure_ratio, self._low_since_s = sample.t_s, ratio, inf
        return ratio

    def _compute_onset_ratio(self, t_s: float, overall: Cn0Statistics, baseline: SignalBaseline) -> float:
        parameters = self.parameters
        self.is_falling = self.loss_db >= parameters.low_loss_db
        self._low_since_s = min(self._low_since_s, t_s) if self.is_falling else inf
        duration_s = parameters.low_duration_s if self._has_had_fix else parameters.acquisition_duration_s
        is_tracking = overall.count >= parameters.min_tracked_fraction * baseline.satellite_count.value
        ratio = max(self.loss_db, 0.0) / parameters.jamming_loss_db
        return ratio if is_tracking and t_s - self._low_since_s >= duration_s else min(ratio, 1.0)

    def _compute_recovery_ratio(self, t_s: float, overall: Cn0Statistics, baseline: SignalBaseline) -> float:
        """A few strong signals among weak ones are no recovery, since a spoofer supplies those."""
        parameters = self.parameters
        is_weak = self.loss_db > parameters.nominal_loss_db
        if is_weak and t_s - self._fix_since_s >= parameters.attenuation_fix_duration_s:
            baseline.level_dbhz, baseline.mean_dbhz = RunningMean(), RunningMean()
            baseline.spread_db = RunningMean()
            return 0.0
        self._last_failure_s = min(self._last_failure_s, t_s)  # It is infinite after a restart.
        natural_spread_db = max(baseline.spread_db.value, parameters.min_natural_spread_db)
        ratio = max(
            max(self.loss_db, baseline.mean_dbhz.value - overall.mean_dbhz) / parameters.nominal_loss_db,
            overall.spread_db / (parameters.nominal_spread_ratio * natural_spread_db),
        )
        if ratio > 1:
            self._last_failure_s, self._last_failure_ratio = t_s, ratio
        return self._last_failure_ratio if t_s - self._last_failure_s <= NOMINAL_SAMPLE_INTERVAL_S else ratio
