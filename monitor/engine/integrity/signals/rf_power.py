"""More power in an RF path than its baseline: a higher noise level, or a lower AGC gain."""

from typing import Final

from ...signal_parameters import SignalParameters
from .base import SignalTest
from .baseline import SignalBaseline, get_known_mean
from .sample import SignalSample

WINDOW_COUNT: Final = 1


class RfPowerTest(SignalTest):
    """Both values vary with the surroundings, so a small change counts only while reception is degraded."""

    def __init__(self, parameters: SignalParameters) -> None:
        super().__init__("rf_power", parameters, WINDOW_COUNT)
        self.quantity = ""
        self.baseline_value = self.value = 0.0
        """These three describe the largest change in the last failing sample."""

    def compute_ratio(self, sample: SignalSample, baseline: SignalBaseline) -> float | None:
        if not (sample.noise_levels or sample.agc_counts or sample.agc_gains_db):
            return None
        parameters, is_degraded = self.parameters, self._is_degraded(sample, baseline)
        max_noise_ratio = parameters.degraded_noise_ratio if is_degraded else parameters.noise_ratio
        changes: list[tuple[float, str, str, float, float]] = []
        for path, noise_level in sample.noise_levels.items():
            if mean := get_known_mean(baseline.noise_levels, path):
                changes.append((noise_level / mean / max_noise_ratio, path, "noise level", mean, noise_level))
        for path, count in sample.agc_counts.items():
            if is_degraded and (mean := get_known_mean(baseline.agc_counts, path)):
                changes.append((mean / count / parameters.degraded_agc_ratio, path, "AGC gain", mean, count))
        for path, gain_db in sample.agc_gains_db.items():
            if is_degraded and (mean := get_known_mean(baseline.agc_gains_db, path)) is not None:
                ratio = max(mean - gain_db, 0.0) / parameters.degraded_agc_loss_db
                changes.append((ratio, path, "AGC gain in dB", mean, gain_db))
        if not changes:
            return 0.0
        ratio, _, quantity, mean, value = max(changes)
        if ratio > 1:
            self.quantity, self.baseline_value, self.value = quantity, mean, value
            self.bands = tuple(sorted({change[1] for change in changes if change[0] > 1}))
        return ratio

    def _is_degraded(self, sample: SignalSample, baseline: SignalBaseline) -> bool:
        parameters, sigma_m = self.parameters, sample.epoch.position_sigma_m
        if not sample.has_fix:
            return True
        for band, statistics in sample.bands.items():
            level_dbhz = get_known_mean(baseline.band_levels_dbhz, band)
            if level_dbhz is not None and level_dbhz - statistics.level_dbhz > parameters.nominal_loss_db:
                return True
        if sigma_m is None or not baseline.sigma_m.is_known:
            return False
        return sigma_m > parameters.degraded_sigma_ratio * baseline.sigma_m.value
