"""An epoch's signal levels, for the charts and the metrics."""

from typing import Literal

from ..bands import PRIMARY_RF_PATH
from ..epoch import Epoch
from ..records import EpochRecord

type Quantity = Literal["cn0_dbhz", "cn0_baseline_dbhz", "noise_level", "agc_gain"]
type LevelKey = tuple[Quantity, str]
"""The name is a band for C/N0, and an RF path for the noise level and the AGC gain."""


def collect_signal_levels(record: EpochRecord, epoch: Epoch) -> dict[LevelKey, float]:
    """Unknown levels are omitted."""
    levels: dict[LevelKey, float | None] = {}
    for band, level in (record.signals or {}).items():
        levels["cn0_dbhz", band], levels["cn0_baseline_dbhz", band] = level.cn0_dbhz, level.baseline_dbhz
    if status := epoch.status:
        levels["noise_level", PRIMARY_RF_PATH] = status.noise_level
        for path, rf in (status.rf_levels or {}).items():
            levels["noise_level", path], levels["agc_gain", path] = rf.noise_level, rf.agc_count
    return {key: value for key, value in levels.items() if value is not None}
