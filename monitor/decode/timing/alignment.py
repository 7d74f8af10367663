"""Time alignment of a secondary log with the main source's epochs."""

from ...epoch import Epoch
from .timestamps import compute_tod_step_ms


def compute_age_s(epoch: Epoch, unix_s: float | None, tod_ms: int | None, t_s: float | None) -> float | None:
    """Return the epoch's time minus a sample's time, or `None` if they have no common time base.

    The order of preference is `unix_s`, `tod_ms`, `t_s`.
    """
    if unix_s is not None and epoch.unix_s is not None:
        return round(epoch.unix_s - unix_s, 3)
    if tod_ms is not None:
        tod_s = epoch.tod_s if epoch.unix_s is None else epoch.unix_s % 86_400
        if tod_s is not None:
            return compute_tod_step_ms(tod_ms, round(tod_s * 1000)) / 1000
    return None if t_s is None else round(epoch.t_s - t_s, 3)
