"""The accuracy, DOPs and status that a receiver reports for its own fix."""

from collections.abc import Mapping
from typing import Final

from ..epoch import Epoch, ReceiverDop, ReceiverStatus, RfLevels
from .cycle import Cycle
from .nmea.error_estimates import MAX_SIGMA_M, parse_gbs_failure_m, parse_gst_sigma_m
from .nmea.gsa import MAX_DOP, SATURATED_DOP, UsedSatellites, build_receiver_dop, is_saturated
from .timing.message_timeout import MessageTimeout

_ACCURACY_TIMEOUT_S: Final = 5.0
_MAX_HDOP_GROWTH_FACTOR: Final = 2.0  # A reported accuracy expires when the HDOP grows by this factor.


def select_receiver_dop(cycle: Cycle, used_satellites: UsedSatellites) -> ReceiverDop | None:
    """Return the DOPs of GSA or a report, else GGA's HDOP. A saturated HDOP is valid only with a fix."""
    dop, hdop = used_satellites.dop, cycle.hdop
    if 0 < hdop < MAX_DOP:
        if dop is not None and dop.hdop is None and hdop < SATURATED_DOP:
            return ReceiverDop(dop.pdop, hdop, dop.vdop)
        if dop is None or dop.hdop is None or is_saturated(dop) or (hdop >= SATURATED_DOP and not cycle.gsa):
            dop = ReceiverDop(None, hdop, None)
    if dop is not None and cycle.fix != "gnss" and is_saturated(dop):
        return build_receiver_dop(dop.pdop, None, dop.vdop)
    return dop


class AccuracyTracker:
    """Holds the last reported accuracy for `_ACCURACY_TIMEOUT_S`, while the fix quality is unchanged."""

    def __init__(self) -> None:
        self._sigma_m: float | None = None
        self._expiry_s = 0.0
        self._fix = self._quality = ""
        self._hdop = 0.0

    def update_sigma_m(self, cycle: Cycle, epoch: Epoch, reported_m: float | None) -> float | None:
        if reported_m is None and not len(cycle.gst) and self._sigma_m is None:
            return None
        hdop = (epoch.receiver_dop.hdop or 0.0) if epoch.receiver_dop is not None else 0.0
        if reported_m is not None or len(cycle.gst):
            is_reported = reported_m is not None and 0 < reported_m < MAX_SIGMA_M
            self._sigma_m = reported_m if is_reported else parse_gst_sigma_m(cycle.gst.decode("latin-1"))
            self._expiry_s = epoch.t_s + _ACCURACY_TIMEOUT_S
            self._fix, self._quality, self._hdop = cycle.fix, cycle.quality, hdop
        elif (
            epoch.t_s >= self._expiry_s
            or cycle.fix != self._fix
            or (cycle.quality != self._quality and cycle.quality and self._quality)
            or (self._hdop and hdop > _MAX_HDOP_GROWTH_FACTOR * self._hdop)
        ):
            self._sigma_m = None
        return self._sigma_m


class _HeldValue[T]:
    """The last reported value of one field, until it times out."""

    def __init__(self) -> None:
        self._value: T | None = None
        self._timeout = MessageTimeout()

    def update(self, value: T | None, t_s: float) -> None:
        if value is not None:
            self._value = value
            self._timeout.record_report(t_s)

    def get(self, t_s: float) -> T | None:
        if self._value is not None and self._timeout.is_expired(t_s):
            self._value = None
        return self._value


class StatusTracker:
    """A flag from a report is held until it times out. A flag from NMEA applies to its own epoch only."""

    def __init__(self) -> None:
        self._spoofing: _HeldValue[bool] = _HeldValue()
        self._jamming: _HeldValue[bool] = _HeldValue()
        self._unsafe: _HeldValue[bool] = _HeldValue()
        self._no_solution: _HeldValue[bool] = _HeldValue()
        self._noise_level: _HeldValue[float] = _HeldValue()
        self._rf_levels: _HeldValue[Mapping[str, RfLevels]] = _HeldValue()
        self._has_held_value = False
        self._reports_used_count = self._had_satellites = False

    def handle_report(self, status: ReceiverStatus, t_s: float) -> None:
        self._spoofing.update(status.spoofing, t_s)
        self._jamming.update(status.jamming, t_s)
        self._unsafe.update(status.unsafe, t_s)
        self._no_solution.update(status.no_solution, t_s)
        self._noise_level.update(status.noise_level, t_s)
        self._rf_levels.update(status.rf_levels, t_s)
        self._has_held_value |= _has_value(status)

    def set_epoch_status(
        self, epoch: Epoch, cycle: Cycle, used_satellites: UsedSatellites, is_placeholder: bool
    ) -> None:
        """Set `epoch.status`. `is_placeholder` means that the position probably encodes "no position"."""
        unsafe = True if cycle.nav_status == "U" else False if cycle.nav_status == "S" else None
        no_solution = False
        if cycle.fix == "gnss":
            used_count = cycle.used_count
            if used_count:
                self._reports_used_count = True
            else:  # Receivers that never report a satellite count write 0 with a valid fix.
                has_zero_count = (
                    used_count is not None and self._reports_used_count and not used_satellites.used
                )
                # While the set of satellites changes, a plotter may list none for one cycle of a valid fix.
                is_in_transition = bool(cycle.gsa) and self._had_satellites
                no_solution = (has_zero_count and not is_in_transition) or (
                    bool(cycle.gsa) and used_satellites.has_no_solution
                )
            self._had_satellites = bool(used_count) or len(used_satellites.used) > 0
            if len(cycle.gbs) and (error_m := parse_gbs_failure_m(cycle.gbs.decode("latin-1"))) is not None:
                unsafe, epoch.position_sigma_m = True, max(error_m, epoch.position_sigma_m or 0.0)
        if unsafe is None and not (no_solution or is_placeholder or self._has_held_value):
            return
        t_s = epoch.t_s
        epoch.status = status = ReceiverStatus(
            self._spoofing.get(t_s),
            self._jamming.get(t_s),
            self._unsafe.get(t_s),
            self._no_solution.get(t_s),
            self._noise_level.get(t_s),
            self._rf_levels.get(t_s),
        )
        self._has_held_value = _has_value(status)
        if unsafe is not None and not status.unsafe:
            status.unsafe = unsafe
        if no_solution or is_placeholder:
            status.no_solution = True


def _has_value(status: ReceiverStatus) -> bool:
    return not (
        status.spoofing is None
        and status.jamming is None
        and status.unsafe is None
        and status.no_solution is None
        and status.noise_level is None
        and status.rf_levels is None
    )
