"""Online training examples, from outages that are simulated while there is a fix.

An earlier fix is treated as the last one before an outage. A later fix supplies the sky and the labels.
"""

from collections.abc import Sequence
from typing import Final

import numpy as np

from ..copying import Copyable
from ..dop import Array
from ..sky import SYSTEM_STRIDE, Satellites, System, intern_satellite
from .most_probable_set import MAX_GDOP
from .samples import SkySample
from .usage.history import NO_HISTORY, UsageHistory
from .usage.mask import ElevationMask
from .usage.probability import OutageFeatures

_GOLDEN_RATIO: Final = 0.6180339887498949  # its multiples distribute the outage ages evenly
MIN_STRONG_CN0_DBHZ: Final = 25.0  # a receiver may reject a weaker signal regardless of elevation
# A satellite that may be below the mask is no evidence of other causes of rejection.
_MIN_P_ABOVE_MASK: Final = 0.7
_SBAS: Final = int(System.SBAS)


class TrainingExample:
    """The features of a simulated outage, labelled with the receiver's actual used set and GDOP."""

    def __init__(self, features: OutageFeatures, used: Satellites, gdop: float, with_cn0: bool) -> None:
        self.features = features
        self.used = used
        self.gdop = gdop
        self.with_cn0 = with_cn0 and features.has_cn0
        """Selects the usage network that feeds the MPFNN. Both usage networks train on every example."""


class TrainingBatch:
    """Examples as arrays, with a row for each satellite of each."""

    def __init__(self, examples: Sequence[TrainingExample]) -> None:
        self.examples = examples
        feature_sets = [example.features for example in examples]
        self.satellite_counts = [len(features.satellites) for features in feature_sets]
        self.inputs: Array = np.concatenate([features.inputs for features in feature_sets])
        self.p_above_mask: Array = np.array(
            [p_above_mask for features in feature_sets for p_above_mask in features.p_above_mask]
        )
        self.used: Array = np.array(
            [
                intern_satellite(sat) in example.used
                for example in examples
                for sat in example.features.satellites
            ],
            float,
        )
        row_mask = (self.p_above_mask > _MIN_P_ABOVE_MASK).astype(float)
        has_cn0 = np.repeat([features.has_cn0 for features in feature_sets], self.satellite_counts)
        self.row_masks: tuple[Array, Array] = row_mask, row_mask * has_cn0
        """For each usage network: 1 for the rows that it trains on, else 0."""


class ExampleCollector(Copyable):
    """Collects training examples and elevation-mask observations from the samples of a feed."""

    def __init__(self, mask: ElevationMask, max_outage_duration_s: float) -> None:
        self.mask = mask
        self.history = NO_HISTORY
        self.examples: list[TrainingExample] = []
        self._max_outage_duration_s = max_outage_duration_s
        self._fixes: list[UsageHistory] = []
        self._example_count = 0
        self._used_deg: list[float] = []
        self._rejected_deg: list[float] = []

    def update_history(self, sample: SkySample) -> None:
        """Add `sample` to the history, without making an example or a mask observation."""
        self.history = self.history.copy_with_sample(sample, self.mask)

    def add_fix(self, sample: SkySample, as_example: bool = True) -> None:
        gdop, fixes = sample.gdop, self._fixes
        if as_example and fixes and gdop is not None and gdop < MAX_GDOP:
            self._example_count += 1
            start_s = (
                sample.t_s - self._max_outage_duration_s * (self._example_count * _GOLDEN_RATIO % 1.0) ** 2
            )
            index = len(fixes) - 1
            while index and fixes[index].t_s > start_s:
                index -= 1
            features = OutageFeatures(fixes[index], self.history, sample, self.mask)
            self.examples.append(TrainingExample(features, sample.used, gdop, self._example_count % 2 == 0))
        self.update_history(sample)
        self._record_low_satellites(sample)
        fixes.append(self.history)
        while len(fixes) > 1 and fixes[1].t_s < sample.t_s - self._max_outage_duration_s:
            del fixes[0]

    def finish_batch(self, duration_s: float) -> list[TrainingExample]:
        """Return and clear the examples of the last `duration_s`, and update the mask."""
        self.mask = self.mask.add_observations(self._used_deg, self._rejected_deg, duration_s)
        examples = self.examples
        self.examples, self._used_deg, self._rejected_deg = [], [], []
        return examples

    def _record_low_satellites(self, sample: SkySample) -> None:
        signals = self.history.signals
        for sat, (_, listed_deg) in sample.sky.directions_deg.items():
            key = intern_satellite(sat)
            trend = signals[key].trend
            # SBAS is often rejected at any elevation.
            if trend is None or sat // SYSTEM_STRIDE == _SBAS:
                continue
            if key in sample.used:
                self._used_deg.append(trend.estimate_elevation_deg(listed_deg, sample.t_s))
            elif sample.cn0_dbhz.get(key, 0.0) >= MIN_STRONG_CN0_DBHZ:
                self._rejected_deg.append(trend.estimate_elevation_deg(listed_deg, sample.t_s))
