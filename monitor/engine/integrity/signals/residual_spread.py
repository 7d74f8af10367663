"""C/N0 that follows elevation too closely. Only real satellites differ in power and multipath."""

from math import sqrt
from typing import Final

from navwatch.models.earth import compute_sine_and_cosine
from navwatch.models.sky import System, intern_satellite

from ....bands import PRIMARY_BANDS
from ....tracked_signals import StrongestSignals
from ...signal_parameters import SignalParameters
from .base import SignalTest
from .baseline import SignalBaseline
from .sample import Cn0Statistics, SignalSample

WINDOW_COUNT: Final = 7
MIN_SATELLITE_COUNT: Final = 5
"""Enough to pass, or to fail with high C/N0."""
MIN_SPREAD_DB: Final = 0.1
"""Below this, the values are a constant or a formula in the feed, since a measurement has noise."""
_GPS_L1: Final = PRIMARY_BANDS[System.GPS]


class ResidualSpreadTest(SignalTest):
    """It needs no baseline, so it detects a spoofer that is there from the start.

    Independent fading takes the scatter below its 1% quantile several times a day. It does so briefly, at
    the baseline C/N0, and gradually or by the loss of one outlier, whereas a spoofer replaces the signals.
    """

    def __init__(self, parameters: SignalParameters) -> None:
        super().__init__("residual_spread", parameters, WINDOW_COUNT)
        self.accepted_bands: set[str] = set()
        """The operator confirmed a fix while these failed."""
        self._fading_sample_count = 0
        """The number of further samples above the threshold that fading can explain."""
        self._last_satellite_count = 0

    def compute_ratio(self, sample: SignalSample, baseline: SignalBaseline) -> float | None:
        max_ratio: float | None = None
        failing_bands: list[str] = []
        for band, statistics in sample.bands.items():
            if statistics.count >= MIN_SATELLITE_COUNT:
                ratio = self._compute_band_ratio(band, statistics, sample)
                max_ratio = ratio if max_ratio is None else max(max_ratio, ratio)
                if ratio > 1:
                    failing_bands.append(band)
        if max_ratio is None:
            return None
        count = 0 if sample.overall is None else sample.overall.count
        has_lost_satellite, self._last_satellite_count = count == self._last_satellite_count - 1, count
        if not failing_bands or (has_lost_satellite and not self._fading_sample_count):
            has_large_scatter = 0 < max_ratio < self.parameters.fading_residual_ratio
            can_fade = not (has_large_scatter or self.has_recent_failure)
            self._fading_sample_count = self.parameters.max_fading_sample_count if can_fade else 0
        if not failing_bands:
            return max_ratio
        if self._fading_sample_count and self._is_near_baseline(sample, baseline):
            self._fading_sample_count -= 1
            return 1.0
        self.bands, self._fading_sample_count = tuple(sorted(failing_bands)), 0
        return max_ratio

    def _is_near_baseline(self, sample: SignalSample, baseline: SignalBaseline) -> bool:
        overall, mean = sample.overall, baseline.mean_dbhz
        if overall is None or not mean.is_known:
            return False
        return abs(overall.mean_dbhz - mean.value) < self.parameters.fading_level_change_db

    def _compute_band_ratio(self, band: str, statistics: Cn0Statistics, sample: SignalSample) -> float:
        parameters = self.parameters
        if band in self.accepted_bands or statistics.mean_dbhz < parameters.min_residual_cn0_dbhz:
            return 0.0
        ratio = 0.0
        if statistics.mean_dbhz >= parameters.high_cn0_dbhz:
            ratio = parameters.high_cn0_spread_db / max(statistics.spread_db, MIN_SPREAD_DB)
        is_failing = self.is_failing and band in self.bands
        min_count = MIN_SATELLITE_COUNT if is_failing else parameters.min_residual_satellite_count
        if statistics.count < min_count:
            return ratio
        fit = _fit_elevation(statistics.signals, sample.epoch.sky.directions_deg, min_count)
        count = statistics.count
        residual_db, degree_count = fit or (statistics.spread_db * sqrt(count / (count - 1)), count - 1)
        if residual_db < MIN_SPREAD_DB:
            return ratio
        natural_db = parameters.gps_l1_residual_db if band == _GPS_L1 else parameters.other_residual_db
        threshold_db = natural_db * _compute_chi_quantile(degree_count, -parameters.residual_quantile_sigmas)
        if is_failing:
            threshold_db *= parameters.nominal_residual_ratio
        return max(ratio, threshold_db / residual_db)


def _fit_elevation(
    signals: StrongestSignals, directions_deg: dict[int, tuple[float, float]], min_count: int
) -> tuple[float, int] | None:
    """Fit C/N0 to the sine of the elevation. Return the residual sigma in dB and its degrees of freedom.

    `None` if fewer than `min_count` satellites have a direction.
    """
    count = 0
    sum_x = sum_y = sum_xx = sum_xy = sum_yy = 0.0
    for index in range(len(signals.satellites)):
        if (direction_deg := directions_deg.get(intern_satellite(signals.satellites[index]))) is not None:
            x, y = compute_sine_and_cosine(direction_deg[1])[0], signals.cn0_dbhz[index]
            count += 1
            sum_x, sum_y = sum_x + x, sum_y + y
            sum_xx, sum_xy, sum_yy = sum_xx + x * x, sum_xy + x * y, sum_yy + y * y
    if count < min_count:
        return None
    variance_x, covariance = sum_xx - sum_x * sum_x / count, sum_xy - sum_x * sum_y / count
    explained = covariance * covariance / variance_x if variance_x > 1e-6 else 0.0
    return sqrt(max(sum_yy - sum_y * sum_y / count - explained, 0.0) / (count - 2)), count - 2


def _compute_chi_quantile(degree_count: int, sigmas: float) -> float:
    """A quantile of an estimated sigma over the true one, by the Wilson-Hilferty approximation."""
    variance = 2 / (9 * degree_count)
    cube_root = max(1 - variance + sigmas * sqrt(variance), 0.0)
    return cube_root * sqrt(cube_root)
