"""Samples the signals, runs the signal tests, decides whether there is jamming, and updates the baseline."""

from math import inf
from typing import Any, Final

from librt.vecs import vec

from navwatch.models.modelfile import Fields

from ....epoch import Epoch
from ....records import BandLevel
from ...signal_parameters import SignalParameters
from .band_imbalance import BandImbalanceTest
from .base import SignalTest
from .baseline import SignalBaseline, get_known_mean
from .cn0_loss import Cn0LossTest
from .residual_spread import ResidualSpreadTest
from .rf_power import RfPowerTest
from .sample import NOMINAL_SAMPLE_INTERVAL_S, SignalSample, compute_band_statistics

SAMPLE_JITTER_S: Final = 0.25
LEVEL_DECIMALS: Final = 1


class SignalMonitor:
    def __init__(self, parameters: SignalParameters) -> None:
        self._parameters = parameters
        self.cn0_loss = Cn0LossTest(parameters)
        self.rf_power = RfPowerTest(parameters)
        self.band_imbalance = BandImbalanceTest(parameters)
        self.residual_spread = ResidualSpreadTest(parameters)
        self.tests = vec[SignalTest](
            [
                self.cn0_loss,
                self.rf_power,
                self.band_imbalance,
                self.residual_spread,
            ]
        )
        self.is_jamming: bool | None = None
        self.jamming_test: SignalTest | None = None
        """The test that shows the jamming. `None` if there is none, or only the receiver reports it."""
        self.has_lost_fix = False
        """The fix was lost while a test showed jamming, or in the sample interval before."""
        self.jamming_end_s = -inf
        self._baseline = SignalBaseline(parameters.baseline_time_constant_s)
        self._sample_due_s = self._update_due_s = -inf
        self._last_no_fix_s = -inf
        """Infinite from a restart, which counts as a loss of the fix, until the next epoch."""
        self._is_reported = self._is_flag_accepted = False

    def add_epoch(self, epoch: Epoch, is_update_allowed: bool) -> None:
        t_s, has_fix = epoch.t_s, epoch.fix == "gnss"
        if t_s >= self._sample_due_s and not epoch.is_silent:
            self._add_sample(SignalSample(epoch), is_update_allowed and has_fix)
        is_continuous = has_fix and not epoch.after_gap
        self._last_no_fix_s = min(self._last_no_fix_s, t_s) if is_continuous else t_s
        self.has_lost_fix = self.jamming_test is not None and (
            self.has_lost_fix or t_s - self._last_no_fix_s <= NOMINAL_SAMPLE_INTERVAL_S
        )
        self.cn0_loss.record_fix_state(t_s, is_continuous)

    def measure_bands(self, epoch: Epoch) -> dict[str, BandLevel]:
        """For each band that is received or has a baseline."""
        bands, baselines = compute_band_statistics(epoch.get_signals()), self._baseline.band_levels_dbhz
        levels: dict[str, BandLevel] = {}
        for band in sorted({*bands, *baselines}):
            statistics, baseline_dbhz = bands.get(band), get_known_mean(baselines, band)
            levels[band] = BandLevel(
                None if statistics is None else round(statistics.level_dbhz, LEVEL_DECIMALS),
                None if baseline_dbhz is None else round(baseline_dbhz, LEVEL_DECIMALS),
            )
        return levels

    def accept_fix(self) -> None:
        """The present signals are this antenna's own, so a baseline that they contradict is discarded."""
        self._is_flag_accepted |= self._is_reported
        if self.residual_spread.is_failing:
            self.residual_spread.accepted_bands.update(self.residual_spread.bands)
        if self.jamming_test is not None or self.band_imbalance.is_failing:
            self._baseline = SignalBaseline(self._parameters.baseline_time_constant_s)
        for test in self.tests:
            test.reset_window()
        self.jamming_test, self._sample_due_s = None, -inf

    def export_state(self) -> dict[str, Any]:
        return self._baseline.export_state()

    def restore_state(self, state: Fields) -> None:
        self._baseline.restore_state(state)

    def resume_failure(self, test: SignalTest, state: dict[str, float]) -> None:
        """`state` is from `test.export_state()` in the run that this one continues."""
        test.restore_state(state)
        self._sample_due_s, self._last_no_fix_s = -inf, inf

    def _add_sample(self, sample: SignalSample, is_update_allowed: bool) -> None:
        t_s, status = sample.t_s, sample.epoch.status
        flag = None if status is None else status.jamming
        self._is_reported = bool(flag) and not self._is_flag_accepted
        is_nominal = not self._is_reported
        for test in self.tests:
            test.add_sample(sample, self._baseline)
            is_nominal = is_nominal and test.is_nominal
        self.jamming_test = self._find_jamming_test()
        if is_nominal and is_update_allowed and t_s >= self._update_due_s:
            self._baseline.add_sample(sample)
            self._update_due_s = t_s + NOMINAL_SAMPLE_INTERVAL_S - SAMPLE_JITTER_S
        interval_s = NOMINAL_SAMPLE_INTERVAL_S if is_nominal and not self.cn0_loss.is_falling else 1.0
        self._sample_due_s = t_s + interval_s - SAMPLE_JITTER_S
        is_known = flag is not None or bool(sample.noise_levels) or self._baseline.level_dbhz.sample_count > 0
        if self.jamming_test is not None or self._is_reported:
            self.is_jamming, self.jamming_end_s = True, t_s
        elif is_known or self.is_jamming is not None:
            self.is_jamming = False

    def _find_jamming_test(self) -> SignalTest | None:
        """Jamming that silences every satellite continues. An imbalance is jamming only if a band fell."""
        if self.cn0_loss.is_failing:
            return self.cn0_loss
        imbalance = self.band_imbalance
        if imbalance.is_failing and imbalance.loss_db > self._parameters.nominal_loss_db:
            return imbalance
        return self.rf_power if self.rf_power.is_failing and self.rf_power.ratio is not None else None
