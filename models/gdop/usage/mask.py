"""The receiver's elevation mask, inferred from which low satellites it uses."""

from collections.abc import Sequence
from typing import Final

import numpy as np

from ...dop import Array

MAX_MASK_DEG: Final = 16.0
"""No receiver is assumed to have a higher mask."""
MIN_ELEVATION_DEG: Final = -1.0
BIN_WIDTH_DEG: Final = 0.25

ELEVATIONS_DEG: Final = np.arange(MIN_ELEVATION_DEG, 21, BIN_WIDTH_DEG)
_MASKS_DEG: Final = np.arange(MIN_ELEVATION_DEG, 16, BIN_WIDTH_DEG)
BIN_COUNT: Final = len(ELEVATIONS_DEG)

# Priors of common settings. A 5° mask acts as 4.5° if the receiver compares rounded elevations with it.
_COMMON_MASK_PRIORS: Final = {-1.0: 0.1, 4.5: 0.05, 5.0: 0.5, 7.5: 0.03, 10.0: 0.1, 15.0: 0.03}
_LOG_PRIOR: Final = np.log(
    [_COMMON_MASK_PRIORS.get(mask_deg, 0.0) + 0.15 / len(_MASKS_DEG) for mask_deg in _MASKS_DEG]
)
_ELEVATION_ERROR_DEG: Final = 0.13
_P_ABOVE_GIVEN_MASK: Final = 1 / (1 + np.exp((_MASKS_DEG - ELEVATIONS_DEG[:, None]) / _ELEVATION_ERROR_DEG))
# A used satellite almost excludes a higher mask. A rejected one is weak evidence, as rejection has other
# causes. Samples of one pass are strongly correlated, so both likelihoods are tempered, and the counts of
# each bin are capped at `MAX_BIN_COUNTS`.
_LOG_LIKELIHOOD: Final = np.concatenate(
    [0.3 * np.log(0.01 + 0.99 * _P_ABOVE_GIVEN_MASK), 0.12 * np.log(1 - 0.85 * _P_ABOVE_GIVEN_MASK)]
)
MAX_BIN_COUNTS: Final = np.array([[15.0], [10.0]])
_FORGETTING_TIME_CONSTANT_S: Final = 86_400.0


class ElevationMask:
    def __init__(self, counts: Array, p_above_mask: Sequence[float] | None = None) -> None:
        self.counts = counts
        """Per elevation bin: the counts of used satellites, and of those rejected despite a high C/N0."""
        if p_above_mask is None:
            log_posterior = _LOG_PRIOR + counts.ravel() @ _LOG_LIKELIHOOD
            posterior = np.exp(log_posterior - log_posterior.max())
            p_above_mask = (_P_ABOVE_GIVEN_MASK @ (posterior / posterior.sum())).tolist()
        self.p_above_mask: list[float] = list(p_above_mask)
        """Per elevation bin: the probability that it is above the mask."""

    def add_observations(
        self, used_deg: Sequence[float], rejected_deg: Sequence[float], duration_s: float
    ) -> ElevationMask:
        counts = self.counts * np.exp(-duration_s / _FORGETTING_TIME_CONSTANT_S)
        for row, elevations_deg in enumerate((used_deg, rejected_deg)):
            bins = [
                int(max((elevation_deg - MIN_ELEVATION_DEG) / BIN_WIDTH_DEG, 0.0) + 0.5)
                for elevation_deg in elevations_deg
            ]
            counts[row] += np.bincount(bins, minlength=BIN_COUNT)[:BIN_COUNT]
        return ElevationMask(np.minimum(counts, MAX_BIN_COUNTS))

    def interpolate_p_above_mask(self, elevation_deg: float) -> float:
        if elevation_deg > MAX_MASK_DEG:
            return 1.0
        bin_position = max((elevation_deg - MIN_ELEVATION_DEG) / BIN_WIDTH_DEG, 0.0)
        index = int(bin_position)
        return self.p_above_mask[index] + (bin_position - index) * (
            self.p_above_mask[index + 1] - self.p_above_mask[index]
        )


UNKNOWN_MASK: Final = ElevationMask(np.zeros((2, BIN_COUNT)))
