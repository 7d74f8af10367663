"""One epoch's C/N0, reduced to the statistics that the signal tests share."""

from math import sqrt
from typing import Final

from librt.vecs import vec
from mypy_extensions import i64

from navwatch.models.sky import System

from ....bands import PRIMARY_RF_PATH, SYSTEM_NAMES
from ....epoch import Epoch
from ....tracked_signals import StrongestSignals, TrackedSignals

NOMINAL_SAMPLE_INTERVAL_S: Final = 5.0
"""Signals that are not nominal are sampled each second."""
STRONGEST_COUNT: Final = 3
"""A level is the mean of this many satellites. Weak ones rise and set, and would mask a fall."""
_REGIONAL_SYSTEMS: Final = tuple(SYSTEM_NAMES[each] for each in (System.SBAS, System.QZSS, System.NAVIC))
"""They have too few satellites in view for any statistic."""


class Cn0Statistics:
    """Of a set of satellites, which must not be empty."""

    def __init__(self, signals: StrongestSignals) -> None:
        self.signals = signals
        total = square_total = 0.0
        self.count = count = int(len(signals.cn0_dbhz))  # noqa: RUF046 - a vector's length is an `i64`
        strongest = vec[float]([0.0] * STRONGEST_COUNT)  # In ascending order.
        for value in signals.cn0_dbhz:
            total += value
            square_total += value * value
            if value > strongest[0]:
                index: i64 = 1
                while index < STRONGEST_COUNT and value > strongest[index]:
                    strongest[index - 1] = strongest[index]
                    index += 1
                strongest[index - 1] = value
        self.level_dbhz = 0.0
        for value in strongest:
            self.level_dbhz += value
        self.level_dbhz /= min(count, STRONGEST_COUNT)
        self.mean_dbhz = total / count
        self.spread_db = sqrt(max(square_total / count - self.mean_dbhz * self.mean_dbhz, 0.0))


def compute_band_statistics(signals: TrackedSignals) -> dict[str, Cn0Statistics]:
    """For the bands of the global systems."""
    return {
        band: Cn0Statistics(band_signals)
        for band, band_signals in signals.bands.items()
        if not band.startswith(_REGIONAL_SYSTEMS)
    }


class SignalSample:
    def __init__(self, epoch: Epoch) -> None:
        self.epoch, self.t_s, self.has_fix = epoch, epoch.t_s, epoch.fix == "gnss"
        signals = epoch.get_signals()
        self.bands = compute_band_statistics(signals)
        merged = signals.merge_bands()
        self.overall = Cn0Statistics(merged) if len(merged.satellites) >= STRONGEST_COUNT else None
        """Of each satellite's strongest signal."""
        self.noise_levels: dict[str, float] = {}
        self.agc_counts: dict[str, float] = {}
        self.agc_gains_db: dict[str, float] = {}
        """All three by RF path."""
        if (status := epoch.status) is not None:
            if status.noise_level:
                self.noise_levels[PRIMARY_RF_PATH] = status.noise_level
            for path, levels in (status.rf_levels or {}).items():
                if levels.noise_level:
                    self.noise_levels[path] = levels.noise_level
                if levels.agc_count:
                    self.agc_counts[path] = levels.agc_count
                if levels.agc_db is not None:
                    self.agc_gains_db[path] = levels.agc_db
