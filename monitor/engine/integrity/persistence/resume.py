"""Whether a run continues a saved state, and how long the restart's outage was."""

from enum import Enum, auto
from typing import Final

from navwatch.models.earth import compute_distance_m

from ....epoch import Epoch
from ..monitor import IntegrityMonitor
from ..track import compute_max_displacement_m
from .saved_state import SavedIntegrity, restore_integrity

DAY_S: Final = 86_400.0
MAX_UNDATED_GAP_S: Final = 3600.0
"""Without dates, only a time of day this soon after the saved one shows that a log continues the state."""
UNTIMED_GAP_S: Final = 30.0
"""A log whose first fix has no UTC continues a flagged track if the fix is within this time's reach of it."""


class Resumption(Enum):
    RESUMED = auto()
    UNRELATED = auto()
    UNDECIDED = auto()


def resume_integrity(
    integrity: IntegrityMonitor, saved: SavedIntegrity, epoch: Epoch, is_live: bool, restart_on_rewind: bool
) -> Resumption:
    """Call before each epoch until it is decided, which is at the first fix at the latest.

    Without a fix, only a short gap resumes. After a long one the receiver is starting, and has no outage yet.
    """
    parameters, feed_gap_s = integrity.parameters, _compute_feed_gap_s(saved, epoch)
    host_gap_s = None
    if is_live and epoch.arrival_s is not None and saved.arrival_s is not None:
        host_gap_s = epoch.arrival_s - saved.arrival_s
    # Either clock can be wrong, and the longer gap gives the wider bound.
    gap_s = max((each for each in (feed_gap_s, host_gap_s) if each is not None and each > 0), default=None)
    is_rewind = feed_gap_s is not None and feed_gap_s < -parameters.max_leap_seconds_s
    if epoch.fix != "gnss":
        if gap_s is None or gap_s > parameters.min_transport_gap_s or is_rewind:
            return Resumption.UNDECIDED
    elif is_rewind and restart_on_rewind:
        return Resumption.UNRELATED
    elif gap_s is None and not is_live:
        if feed_gap_s is not None or not _is_near_flagged_track(integrity, saved, epoch):
            return Resumption.UNRELATED
        gap_s = UNTIMED_GAP_S
    elif not is_live and (gap_s or 0.0) > parameters.max_resume_gap_s:
        return Resumption.UNRELATED
    restore_integrity(integrity, saved, epoch.t_s - (gap_s or DAY_S), epoch.t_s)
    if feed_gap_s is not None:
        step_s = feed_gap_s - (host_gap_s or 0.0)
        if is_rewind or (host_gap_s is not None and integrity.clock.is_reversal(step_s)):
            integrity.clock.add_step(step_s)
    return Resumption.RESUMED


def _compute_feed_gap_s(saved: SavedIntegrity, epoch: Epoch) -> float | None:
    """By the receiver's clock. Negative if that has gone back, and `None` if either time is unknown."""
    if saved.unix_s is not None and epoch.unix_s is not None:
        return epoch.unix_s - saved.unix_s
    if saved.tod_s is None or epoch.tod_s is None:
        return None
    gap_s = (epoch.tod_s - saved.tod_s) % DAY_S
    return gap_s if gap_s <= MAX_UNDATED_GAP_S else 0.0


def _is_near_flagged_track(integrity: IntegrityMonitor, saved: SavedIntegrity, fix: Epoch) -> bool:
    last = saved.reported_fix
    distance_m = compute_distance_m(last.lat_deg, last.lon_deg, fix.lat_deg or 0.0, fix.lon_deg or 0.0)
    max_m = compute_max_displacement_m(integrity.parameters, last.speed_mps or 0.0, UNTIMED_GAP_S)
    return bool(saved.hypotheses) and distance_m <= max_m
