"""Applies outages and faults to decoded epochs, giving the epochs that the monitor would receive."""

from collections.abc import Iterable, Iterator, Mapping
from copy import replace
from functools import partial
from random import Random
from typing import Final

from navwatch.models.sky import NO_SATELLITES, Sky

from ..decode.timing.timestamps import format_timestamp
from ..epoch import Epoch
from ..tracked_signals import TrackedSignals
from .changes import Change, ChangeGenerator
from .fault import Fault
from .outage import Outage
from .retiming import EpochRetimer, LatencyTracker

_TIMING_KINDS: Final = ("clock", "clock_drift", "meacon", "delay", "corrupt", "silence")
"""The kinds of incident that change a timestamp, or that delay or drop an epoch."""


class EpochInjector:
    """Never mutates an input epoch, so that an evaluator can keep the inputs as ground truth.

    Incidents are scheduled by the true `t_s`. The output's `t_s` differs where a false timestamp changes it.
    """

    def __init__(self, outages: Iterable[Outage] = (), faults: Iterable[Fault] = ()) -> None:
        self.corrupt_epoch_count = 0
        """The number of epochs dropped by `corrupt` faults."""
        self._change_generator = ChangeGenerator(outages, faults)
        self._changes_timing = any(each.kind in _TIMING_KINDS for each in self._change_generator.incidents)
        self._random = Random(0)
        self._retimer = EpochRetimer()
        self._latency = LatencyTracker()

    def process_epoch(self, epoch: Epoch, live: bool = False) -> Epoch | None:
        """Return the modified epoch. A dropped epoch gives `None`, or if `live` a silent epoch when due."""
        change = self._change_generator.compute_change(epoch)
        if not self._changes_timing:
            return apply_change(epoch, change) if change and not epoch.is_silent else epoch
        if epoch.is_silent or (change and self._should_drop(change)):
            return self._retimer.skip_epoch(epoch, live)
        modified = apply_change(epoch, change) if change else epoch
        modified = self._retimer.retime_epoch(modified, change.clock_offset_s if change else 0.0, live)
        return self._latency.delay_epoch(modified, change.delay_s if change else 0.0)

    def iter_warnings(self) -> Iterator[str]:
        """Yield a warning for each incident that was never applied. Call at the end of the feed."""
        return self._change_generator.iter_warnings()

    def _should_drop(self, change: Change) -> bool:
        if change.is_silence:
            return True
        is_corrupt = change.corrupt_fraction > 0 and self._random.random() < change.corrupt_fraction
        self.corrupt_epoch_count += is_corrupt
        return is_corrupt


def inject_incidents(
    epochs: Iterable[Epoch], outages: Iterable[Outage] = (), faults: Iterable[Fault] = ()
) -> Iterator[tuple[Epoch, Epoch]]:
    """Yield (true epoch, modified epoch) for each epoch that is not dropped."""
    injector = EpochInjector(outages, faults)
    for epoch in epochs:
        if modified := injector.process_epoch(epoch):
            yield epoch, modified


def apply_change(epoch: Epoch, change: Change) -> Epoch:
    """Return a copy of `epoch` with `change` applied."""
    if change.outage:
        modified = epoch.copy_without_fix()
        modified.used, modified.used_count = NO_SATELLITES, 0
        modified.late_s, modified.clock_step_s = epoch.late_s, epoch.clock_step_s
        modified.arrival_s = epoch.arrival_s
        modified.secondary = None if change.affects_all_receivers else epoch.secondary
        modified.fix = "dead_reckoning" if change.position else "none"
    else:
        modified = replace(epoch)
    if position := change.position:
        modified.lat_deg, modified.lon_deg = position.lat_deg, position.lon_deg
        modified.altitude_m = position.altitude_m
        modified.speed_mps, modified.course_deg = position.speed_mps, position.course_deg
    if change.modifies_cn0:
        _apply_cn0_change(modified, change)
    if change.clock_offset_s and modified.tod_s is not None:
        modified.tod_s = round((modified.tod_s + change.clock_offset_s) % 86_400, 3)
    if change.clock_offset_s and modified.unix_s is not None:
        modified.unix_s += change.clock_offset_s
        modified.utc = format_timestamp(modified.unix_s)
    return modified


def _apply_cn0_change(epoch: Epoch, change: Change) -> None:
    if epoch.parse_signals is not None:
        cn0_by_band = {
            band: changed_dbhz
            for band, true_dbhz in epoch.get_signals().to_dict().items()
            if (changed_dbhz := _compute_changed_cn0(true_dbhz, band, epoch.sky, change))
        }
        epoch.parse_signals = partial(TrackedSignals.from_dict, cn0_by_band)
    cn0_dbhz = _compute_changed_cn0(epoch.get_cn0_dbhz(), None, epoch.sky, change)
    epoch.get_cn0_dbhz = cn0_dbhz.copy
    if len(cn0_dbhz) != len(epoch.tracked):
        epoch.tracked = frozenset(cn0_dbhz)
    if change.signal_loss and epoch.used_count:
        epoch.used = change.signal_loss.used
        epoch.used_count = change.signal_loss.limit_used_count(epoch.used_count)


def _compute_changed_cn0(
    true_dbhz: Mapping[int, float], band: str | None, sky: Sky, change: Change
) -> dict[int, float]:
    """Return the C/N0 of each satellite that is still tracked."""
    changed_dbhz: dict[int, float] = {}
    for sat, value in true_dbhz.items():
        direction_deg = sky.directions_deg.get(sat)
        cn0_dbhz = change.compute_cn0_dbhz(value, sat, band, direction_deg[0] if direction_deg else None)
        if cn0_dbhz is not None:
            changed_dbhz[sat] = cn0_dbhz
    return changed_dbhz
