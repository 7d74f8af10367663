"""The sample array, with one row per scored epoch, and its grouping by outage age."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

type Samples = Any
"""A structured array of floats, with the column `age_s` among them. Unknown is NaN.

numpy's stubs cannot type a column, and resolving their overloads for one takes seconds.
"""

AGE_BANDS_S = (0, 10, 30, 60, 120, 180, 300)
"""The last band also includes older samples, which occur if a real outage precedes the injected one."""


def build_samples(rows: Sequence[tuple[float | None, ...]], columns: Sequence[str]) -> Samples:
    return np.array(rows, dtype=float).reshape(-1).view([(name, float) for name in columns])


def score_by_age(
    samples: Samples, compute_scores: Callable[[Samples], dict[str, Any]]
) -> list[dict[str, Any]]:
    band_indices = np.searchsorted(AGE_BANDS_S[1:-1], samples["age_s"])
    return [
        {"from_s": AGE_BANDS_S[band_index], "to_s": AGE_BANDS_S[band_index + 1]}
        | compute_scores(samples[band_indices == band_index])
        for band_index in np.unique(band_indices)
    ]
