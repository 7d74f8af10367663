"""Conversion of one receiver's sentences and reports to epochs."""

import logging
from collections.abc import Callable
from typing import Final

from navwatch.models.dop import MIN_SATELLITE_COUNT
from navwatch.models.earth import compute_distance_m

from ..epoch import Epoch
from .cycle import Cycle
from .grouping import CycleGrouper
from .lines import DecodeStatistics
from .merging import SECONDARY_FIX_TIMEOUT_S
from .nmea.gsa import UsedSatellites
from .nmea.gsv import VisibleSatellites
from .nmea.sentence import format_talker
from .reported_quality import AccuracyTracker, StatusTracker, select_receiver_dop
from .reports import (
    AccuracyReport,
    FlightSensorReport,
    NetworkPositionReport,
    SignalReport,
    SkyReport,
    StatusReport,
    UsedReport,
)
from .timing.clock import Clock, create_secondary_epoch
from .timing.deadlines import Deadlines
from .timing.receiver_selector import ReceiverSelector

# If the last fix is further from 0°, 0° than this, that position means no fix.
_MAX_ORIGIN_DISTANCE_M: Final = 150_000.0
# If the last fix is further than this, a fix at 0°, 0° is marked `no_solution`.
_SUSPECT_ORIGIN_DISTANCE_M: Final = 1000.0


class Receiver:
    def __init__(
        self, name: str, statistics: DecodeStatistics, on_epoch: Callable[[Receiver, Epoch], None]
    ) -> None:
        self.name = name
        self.clock = Clock(logging.getLogger(__name__).warning)
        self._selector = ReceiverSelector(self.clock, self._handle_cycle)
        self.cycles = CycleGrouper(self._selector, statistics)
        self.deadlines = Deadlines(self.cycles, self._selector, self.clock, self._add_silent_epoch)
        self.last_epoch: Epoch | None = None
        self.last_cycle: Cycle | None = None
        """The cycle that produced `last_epoch`, or `None` if that epoch was silent."""
        self._statistics, self._on_epoch = statistics, on_epoch
        self._label = name
        self._visible_satellites = VisibleSatellites()
        self._used_satellites = UsedSatellites()
        self._accuracy = AccuracyTracker()
        self._status = StatusTracker()
        self._last_fix: Cycle | None = None
        self._secondary_epoch: Epoch | None = None
        self._secondary_cycle: Cycle | None = None

    def flush(self) -> None:
        """Emit the open cycle and any buffered cycles."""
        self.cycles.close()
        self._selector.flush()

    def _add_silent_epoch(self) -> None:
        epoch = self.clock.create_silent_epoch()
        epoch.receiver, self.last_epoch, self.last_cycle = self._label, epoch, None
        self._used_satellites.clear_satellites()
        self._on_epoch(self, epoch)

    def _handle_cycle(self, cycle: Cycle, switched: bool) -> None:
        if switched:
            self._visible_satellites, self._used_satellites = VisibleSatellites(), UsedSatellites()
            self._accuracy, self._status = AccuracyTracker(), StatusTracker()
            self._label = self._get_other_label(cycle)
        is_placeholder = _is_zero(cycle.lat_deg) and _is_zero(cycle.lon_deg) and self._check_origin_fix(cycle)
        cycle.epoch = epoch = self.clock.create_epoch(cycle, switched)
        reported_sigma_m = self._update_satellites_and_status(cycle, epoch)
        visible_satellites, used_satellites = self._visible_satellites, self._used_satellites
        _copy_fix(cycle, epoch)
        epoch.receiver = self._label
        epoch.sky = visible_satellites.sky
        epoch.tracked = visible_satellites.tracked
        epoch.get_cn0_dbhz = visible_satellites.get_cn0_dbhz
        epoch.parse_signals = visible_satellites.select_signal_parser(epoch.t_s)
        epoch.receiver_dop = select_receiver_dop(cycle, used_satellites)
        epoch.position_sigma_m = self._accuracy.update_sigma_m(cycle, epoch, reported_sigma_m)
        self._status.set_epoch_status(epoch, cycle, used_satellites, is_placeholder)
        if cycle.fix == "gnss":
            epoch.used = used_satellites.used
            epoch.used_count = len(used_satellites.used) or cycle.used_count or None
            epoch.is_2d = used_satellites.is_2d if cycle.fix_report is None else cycle.fix_report.is_2d
            if not is_placeholder:
                self._last_fix = cycle
        else:
            epoch.used_count = 0
            used_satellites.clear_satellites()
        if self._selector.secondary_cycle is not None:
            epoch.secondary = self._get_secondary_epoch(self._selector.secondary_cycle, epoch)
        self.last_epoch, self.last_cycle = epoch, cycle
        self._on_epoch(self, epoch)

    def _update_satellites_and_status(self, cycle: Cycle, epoch: Epoch) -> float | None:
        """Return the sigma from an `AccuracyReport`. Reports are applied last, as they are more detailed."""
        visible_satellites, used_satellites, t_s = self._visible_satellites, self._used_satellites, epoch.t_s
        malformed_count, sigma_m = 0, None
        if epoch.after_gap:
            used_satellites.clear_satellites()
        if cycle.gsv:
            malformed_count += visible_satellites.handle_sentences(cycle.gsv, t_s)
        else:
            visible_satellites.expire_stale(t_s)
        if cycle.gsa:
            malformed_count += used_satellites.handle_sentences(cycle.gsa, visible_satellites.sky.listed, t_s)
        else:
            used_satellites.expire_stale(visible_satellites.sky.listed, t_s)
        if malformed_count:
            self._statistics.record_rejection("malformed", malformed_count)
        for report in cycle.reports:
            if isinstance(report, UsedReport):
                used_satellites.handle_report(report, t_s)
            elif isinstance(report, SkyReport):
                visible_satellites.handle_report(report, t_s)
            elif isinstance(report, AccuracyReport):
                sigma_m = report.sigma_m
            elif isinstance(report, StatusReport):
                self._status.handle_report(report.status, t_s)
            elif isinstance(report, SignalReport):
                visible_satellites.handle_signal_report(report, t_s)
            elif isinstance(report, NetworkPositionReport):
                epoch.network_position = report.position
            elif isinstance(report, FlightSensorReport):
                epoch.inertial, epoch.pressure_altitude_m = report.inertial, report.pressure_altitude_m
        return sigma_m

    def _check_origin_fix(self, cycle: Cycle) -> bool:
        """Check a position of 0°, 0°, which usually encodes "no position".

        Clear the fix unless the vehicle can be near the origin. Return whether a retained fix is suspect.
        """
        last = self._last_fix
        if last is None:
            origin_distance_m = (
                0.0 if (cycle.used_count or 0) >= MIN_SATELLITE_COUNT else 2 * _MAX_ORIGIN_DISTANCE_M
            )
        else:
            origin_distance_m = compute_distance_m(last.lat_deg or 0.0, last.lon_deg or 0.0, 0.0, 0.0)
        if origin_distance_m > _MAX_ORIGIN_DISTANCE_M:
            cycle.clear_fix()
        return _SUSPECT_ORIGIN_DISTANCE_M < origin_distance_m <= _MAX_ORIGIN_DISTANCE_M

    def _get_secondary_epoch(self, other: Cycle, primary: Epoch) -> Epoch | None:
        """Return the fix of the other NMEA receiver on this feed, unless it has timed out."""
        if other is not self._secondary_cycle:
            secondary = create_secondary_epoch(primary, other)
            secondary.receiver = self._get_other_label(other)
            secondary.receiver_dop = select_receiver_dop(other, UsedSatellites())
            secondary.position_sigma_m = AccuracyTracker().update_sigma_m(other, secondary, None)
            _copy_fix(other, secondary)
            self._secondary_cycle = other
            self._secondary_epoch = secondary if other.lat_deg or other.lon_deg else None
        is_recent = (
            self._secondary_epoch is not None
            and primary.t_s - self._secondary_epoch.t_s <= SECONDARY_FIX_TIMEOUT_S
        )
        return self._secondary_epoch if is_recent else None

    def _get_other_label(self, cycle: Cycle) -> str:
        """Return the source's name for the first receiver, and the talker for another."""
        if self._label != self.name:
            return self.name
        return format_talker(cycle.talker) if cycle.talker else "other"


def _is_zero(value: float | None) -> bool:
    """Compiled, this is faster than comparing an optional `value`."""
    return value is not None and value == 0.0


def _copy_fix(cycle: Cycle, epoch: Epoch) -> None:
    epoch.fix = cycle.fix
    epoch.lat_deg = cycle.lat_deg
    epoch.lon_deg = cycle.lon_deg
    epoch.altitude_m = cycle.altitude_m
    epoch.speed_mps = cycle.speed_mps
    epoch.course_deg = cycle.course_deg
