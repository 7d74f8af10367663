"""Some bands have fallen or risen against the others. An obstruction attenuates all bands alike."""

from typing import Final

from navwatch.models.sky import SYSTEM_STRIDE

from ....bands import PRIMARY_BANDS, SYSTEM_NAMES
from ...signal_parameters import SignalParameters
from .base import SignalTest
from .baseline import SignalBaseline, get_known_mean
from .sample import SignalSample

WINDOW_COUNT: Final = 9
UNTRACKED_DBHZ: Final = 12.0
"""The level of a band that is lost: about the tracking threshold of a consumer receiver."""
MIN_VISIBLE_ELEVATION_DEG: Final = 15.0
_PRIMARY_BAND_BY_SYSTEM_NAME: Final = {name: PRIMARY_BANDS[system] for system, name in SYSTEM_NAMES.items()}


class BandImbalanceTest(SignalTest):
    """A band with no signal can have been switched off, so it counts as lost only on other evidence.

    That is a system whose satellites are still listed high in the sky, or a band that faded first.
    `loss_db` is the largest of any band since the failure began.
    """

    def __init__(self, parameters: SignalParameters) -> None:
        super().__init__("band_imbalance", parameters, WINDOW_COUNT)
        self._changes_db: dict[str, float] = {}  # of the last sample that allowed the test

    def compute_ratio(self, sample: SignalSample, baseline: SignalBaseline) -> float | None:
        parameters, changes_db = self.parameters, self._measure_changes_db(sample, baseline)
        if not changes_db:
            return None
        self._changes_db = changes_db
        ordered_db = sorted(changes_db.values())
        best_db = ordered_db[-1]
        if best_db < -parameters.max_leading_band_loss_db and not self.is_failing:
            return 0.0
        lead_db = best_db - ordered_db[1] if len(ordered_db) > 1 else 0.0
        for band, change_db in changes_db.items():
            if baseline.band_satellite_counts[band].value >= parameters.min_single_band_satellite_count:
                lead_db = max(lead_db, best_db - change_db - parameters.single_band_margin_db)
        threshold_db = parameters.nominal_imbalance_db if self.is_failing else parameters.imbalance_db
        if lead_db > threshold_db:
            self.bands = tuple(
                sorted(band for band in changes_db if best_db - changes_db[band] > threshold_db)
            )
            self.loss_db = max(-ordered_db[0], self.loss_db if self.is_failing else 0.0)
        return lead_db / threshold_db

    def _measure_changes_db(self, sample: SignalSample, baseline: SignalBaseline) -> dict[str, float]:
        """Each band's level minus its baseline. Empty if no band with a baseline is received."""
        changes_db: dict[str, float] = {}
        is_received = False
        for band, level in baseline.band_levels_dbhz.items():
            count = get_known_mean(baseline.band_satellite_counts, band)
            if count is None or count < self.parameters.min_band_satellite_count:
                continue
            if (statistics := sample.bands.get(band)) is not None:
                changes_db[band], is_received = statistics.level_dbhz - level.value, True
            elif self._is_lost(band, sample):
                changes_db[band] = UNTRACKED_DBHZ - level.value
        return changes_db if is_received else {}

    def _is_lost(self, band: str, sample: SignalSample) -> bool:
        """For a band with no signal in `sample`."""
        if band in self.bands and (self.is_failing or not self.is_nominal):
            return True
        primary_band = _PRIMARY_BAND_BY_SYSTEM_NAME.get(band.partition(" ")[0])
        if primary_band in sample.bands or not (band == primary_band or band in self._changes_db):
            return False
        visible_count = sum(
            elevation_deg >= MIN_VISIBLE_ELEVATION_DEG and PRIMARY_BANDS[sat // SYSTEM_STRIDE] == primary_band
            for sat, (_, elevation_deg) in sample.epoch.sky.directions_deg.items()
        )
        return visible_count >= self.parameters.min_band_satellite_count
