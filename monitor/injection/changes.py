"""The single definition of the effect of outages and faults on each epoch.

`ChangeGenerator` receives the true epochs and returns a `Change` for each. The module `epochs` applies it to
a decoded epoch, and the editors apply it to the messages that the epoch was decoded from.
"""

from bisect import bisect_right
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from math import atan2, degrees, hypot, sin
from operator import itemgetter
from typing import Final

from msgspec import Struct
from msgspec.structs import replace

from navwatch.models.earth import (
    KNOT_MPS,
    compute_offset_m,
    compute_speed_and_course,
    compute_velocity_mps,
    extrapolate_position,
    move_position,
)
from navwatch.models.sky import NO_SATELLITES, Satellites

from ..epoch import Epoch
from .fault import FAULT_KINDS, Fault
from .jamming import SignalLoss
from .outage import UNTIL_END_S, Outage, OutageSchedule

CIRCLE_SPEED_MPS: Final = 58 * KNOT_MPS
"""The speed that ships and aircraft report when a spoofer drives them in circles."""
CIRCLE_RADIUS_M: Final = 500.0
MAX_COURSELESS_SPEED_MPS: Final = 2.0
"""A receiver that reports a course omits it only below this speed, where the velocity can be noise."""

_KINDS_WITH_TRUE_FIX: Final = ("clock", "clock_drift", "delay", "corrupt", "jam")

type Incident = Outage | Fault


class ReportedFix(Struct, frozen=True):
    """A position and velocity for a receiver to report."""

    lat_deg: float
    lon_deg: float
    altitude_m: float | None
    speed_mps: float | None
    course_deg: float | None

    def compute_velocity_mps(self) -> tuple[float, float]:
        """Return the north and east velocity, or (0, 0) if `speed_mps` or `course_deg` is `None`."""
        if self.speed_mps is None or self.course_deg is None:
            return 0.0, 0.0
        return compute_velocity_mps(self.speed_mps, self.course_deg)

    def extrapolate(self, duration_s: float) -> ReportedFix:
        """Return the fix after `duration_s` at its own velocity. Without a velocity it does not move."""
        if not (duration_s and self.speed_mps) or self.course_deg is None:
            return self
        return _displace_fix(self, self.speed_mps * duration_s, self.course_deg)


def extract_fix(epoch: Epoch) -> ReportedFix | None:
    if epoch.fix != "gnss" or epoch.lat_deg is None or epoch.lon_deg is None:
        return None
    return ReportedFix(epoch.lat_deg, epoch.lon_deg, epoch.altitude_m, epoch.speed_mps, epoch.course_deg)


type DeadReckoningFunction = Callable[[float], ReportedFix | None]
"""Returns the dead-reckoned position at `t_s`, or `None` if there was no fix to start from."""


class Change(Struct):
    """The modifications to apply to one true epoch. The defaults modify nothing."""

    outage: Outage | None = None
    """If set, the fix is lost in the manner given by `outage.kind`."""
    position: ReportedFix | None = None
    """With an outage, the dead-reckoned position. Without one, a false position to report as a GNSS fix."""
    affects_all_receivers: bool = False
    """True for an outage, which affects every receiver. A fault leaves a secondary receiver unchanged."""
    signal_loss: SignalLoss | None = None
    clock_offset_s: float = 0.0
    """Added to every time and date."""
    date_shift_s: float = 0.0
    """The part of `clock_offset_s` that is no fault, because it moves the whole log to another date."""
    delay_s: float = 0.0
    corrupt_fraction: float = 0.0

    @property
    def hides_true_fix(self) -> bool:
        """Whether the true fix must be excluded from the output."""
        return self.outage is not None or self.position is not None

    @property
    def is_silence(self) -> bool:
        return self.outage is not None and self.outage.kind == "silence"

    @property
    def modifies_cn0(self) -> bool:
        return bool(self.signal_loss or (self.outage and self.outage.kind in ("blocked", "no_signal")))

    @property
    def unusable_satellites(self) -> Satellites:
        """The satellites that jamming removes from a fix."""
        return self.signal_loss.unusable if self.signal_loss else NO_SATELLITES

    def compute_cn0_dbhz(
        self, true_dbhz: float, sat: int, band: str | None, azimuth_deg: float | None
    ) -> float | None:
        """Return a tracked signal's C/N0 after the change, or `None` if it is no longer tracked.

        `band` is `None` for a C/N0 that names no signal.
        """
        if self.outage and self.outage.blocks_signal(azimuth_deg):
            return None
        if not self.signal_loss:
            return true_dbhz
        return self.signal_loss.attenuate_cn0_dbhz(true_dbhz, sat, band, has_fix=not self.outage)


type NextEpochChange = tuple[Epoch, Change | None]
"""The next epoch and its change."""


class ChangeGenerator:
    """Computes the `Change` for each true epoch, in time order.

    If `dead_reckoner` is `None`, dead reckoning extrapolates the last reported velocity.
    """

    def __init__(
        self,
        outages: Iterable[Outage] = (),
        faults: Iterable[Fault] = (),
        dead_reckoner: DeadReckoningFunction | None = None,
    ) -> None:
        outages, faults = tuple(outages), tuple(faults)
        self.incidents: list[Incident] = [*outages, *faults]
        self.schedule = OutageSchedule(outages)
        self._dead_reckoner = dead_reckoner
        self._pending_incidents = sorted(self.incidents, key=lambda incident: -incident.start_s)
        self._skipped_incidents: list[Incident] = []
        self._active_faults: list[Fault] = []
        self._ineffective_jams: dict[Fault, bool] = {}
        """For each jam that has begun: whether it has covered no band of the feed so far."""
        self._fault_origins: dict[Fault, tuple[float, ReportedFix]] = {}
        """The first time and fix of each freeze, circle and jump_to."""
        self._last_reported_fixes: list[tuple[float, ReportedFix]] = []
        """The last two fixes, true or falsified."""
        self._max_meacon_delay_s = max(
            (fault.value or 0.0 for fault in faults if fault.kind == "meacon"), default=0.0
        )
        self._true_fixes: deque[tuple[float, ReportedFix]] = deque()
        """Those of the last `_max_meacon_delay_s`, and one before."""
        self._epoch = Epoch(0.0)
        self._t_s = 0.0

    def compute_change(self, epoch: Epoch) -> Change | None:
        """Advance to `epoch` and return its change, or `None` if it is unmodified."""
        if not self.incidents:
            return None
        self._epoch = epoch
        t_s = self._t_s = epoch.t_s
        outage, faults = self.schedule.get_outage_at(t_s), self._update_active_faults()
        true_fix = extract_fix(epoch)
        if true_fix and self._max_meacon_delay_s:
            self._record_true_fix(true_fix)
        change = Change(outage, affects_all_receivers=outage is not None) if outage or faults else None
        if change:
            for fault in faults:
                self._apply_fault(fault, change, true_fix)
            if jams := [fault for fault in faults if fault.kind == "jam"]:
                self._apply_jams(jams, change)
            if change.outage:
                true_fix = None
                change.position = (
                    self._compute_dead_reckoned_fix() if change.outage.kind == "dead_reckoning" else None
                )
            elif change.position and true_fix:
                change.position = _omit_unreported_fields(change.position, true_fix)
        if true_fix:
            self._last_reported_fixes = [
                *self._last_reported_fixes[-1:],
                (t_s, (change and change.position) or true_fix),
            ]
        return change

    def is_true_fix_hidden_at(self, t_s: float) -> bool:
        """Whether the true fix is hidden at `t_s`, which may be later than the current epoch."""
        incidents = [incident for incident in self.incidents if incident.start_s <= t_s < incident.end_s]
        if any(incident.kind not in _KINDS_WITH_TRUE_FIX for incident in incidents):
            return True
        jams = [incident for incident in incidents if isinstance(incident, Fault) and incident.kind == "jam"]
        return bool(jams) and self._compute_signal_loss(jams, t_s).loses_fix

    def iter_warnings(self) -> Iterator[str]:
        """Yield a warning for each incident that was never applied. Call at the end of the feed."""
        for incident in self._skipped_incidents:
            yield f"The {format_incident(incident)} never happened: it falls between two epochs."
        for jam in [jam for jam, is_ineffective in self._ineffective_jams.items() if is_ineffective]:
            yield f"The {format_incident(jam)} changed nothing: the feed has no signal in its `band`."
        for incident in reversed(self._pending_incidents):
            yield f"The feed ended before the {format_incident(incident)}."

    def _update_active_faults(self) -> list[Fault]:
        while self._pending_incidents and self._pending_incidents[-1].start_s <= self._t_s:
            incident = self._pending_incidents.pop()
            if incident.end_s <= self._t_s:
                self._skipped_incidents.append(incident)
            elif isinstance(incident, Fault):
                self._active_faults = sorted(
                    [*self._active_faults, incident], key=lambda fault: FAULT_KINDS.index(fault.kind)
                )
        if self._active_faults:
            self._active_faults = [fault for fault in self._active_faults if self._t_s < fault.end_s]
        return self._active_faults

    def _apply_fault(self, fault: Fault, change: Change, true_fix: ReportedFix | None) -> None:
        t_s = self._t_s
        if fault.kind == "clock":
            change.clock_offset_s += round(fault.compute_value(t_s), 3)
        elif fault.kind == "clock_drift":
            change.clock_offset_s += round(fault.integrate_value(t_s), 3)
        elif fault.kind == "delay":
            change.delay_s += fault.compute_value(t_s)
        elif fault.kind == "corrupt":
            change.corrupt_fraction = max(change.corrupt_fraction, fault.compute_value(t_s))
        elif fault.kind == "meacon":
            self._apply_meacon(fault.compute_value(t_s), change, has_fix=true_fix is not None)
        elif fault.kind != "jam" and (position := change.position or true_fix):  # only a fix is falsified
            change.position = self._falsify_fix(fault, position)

    def _apply_jams(self, jams: list[Fault], change: Change) -> None:
        change.signal_loss = self._compute_signal_loss(jams, self._t_s)
        if change.signal_loss.loses_fix:
            change.outage = change.outage or Outage(jams[0].start_s, jams[0].duration_s)
        for jam in jams:
            if self._ineffective_jams.get(jam, True):
                self._ineffective_jams[jam] = jam.bands.isdisjoint(change.signal_loss.received_bands)

    def _compute_signal_loss(self, jams: list[Fault], t_s: float) -> SignalLoss:
        return SignalLoss([(jam.bands, jam.compute_value(t_s)) for jam in jams], self._epoch)

    def _record_true_fix(self, true_fix: ReportedFix) -> None:
        fixes = self._true_fixes
        fixes.append((self._t_s, true_fix))
        while len(fixes) > 1 and fixes[1][0] <= self._t_s - self._max_meacon_delay_s:
            fixes.popleft()

    def _apply_meacon(self, delay_s: float, change: Change, has_fix: bool) -> None:
        """Report the time and the fix of `delay_s` earlier. Before the feed's first fix, report that fix."""
        change.clock_offset_s -= round(delay_s, 3)
        if has_fix:
            earlier_s = round(self._t_s - delay_s, 3)
            index = max(0, bisect_right(self._true_fixes, earlier_s, key=itemgetter(0)) - 1)
            fix_s, fix = self._true_fixes[index]
            change.position = fix.extrapolate(max(0.0, earlier_s - fix_s))

    def _falsify_fix(self, fault: Fault, position: ReportedFix) -> ReportedFix:
        value = fault.compute_value(self._t_s)
        if fault.kind == "jump":
            return _displace_fix(position, value, fault.bearing_deg)
        if fault.kind in ("drag", "slide"):
            displaced = _displace_fix(position, fault.integrate_value(self._t_s), fault.bearing_deg)
            return _add_velocity(displaced, value, fault.bearing_deg) if fault.kind == "drag" else displaced
        if fault.kind == "altitude":
            altitude_m = position.altitude_m
            return replace(position, altitude_m=None if altitude_m is None else altitude_m + value)
        origin_s, origin = self._fault_origins.setdefault(fault, (self._t_s, position))
        if fault.destination_deg:
            offset_m = compute_offset_m(origin.lat_deg, origin.lon_deg, position.lat_deg, position.lon_deg)
            lat_deg, lon_deg = move_position(*fault.destination_deg, *offset_m)
            return replace(position, lat_deg=lat_deg, lon_deg=lon_deg)
        if fault.kind == "circle":
            return _compute_circle_fix(origin, self._t_s - origin_s)
        return origin if fault.value is None else replace(origin, speed_mps=fault.value)

    def _compute_dead_reckoned_fix(self) -> ReportedFix | None:
        if self._dead_reckoner:
            return self._dead_reckoner(self._t_s)
        if not self._last_reported_fixes:
            return None
        (earlier_s, earlier), (last_s, last) = self._last_reported_fixes[0], self._last_reported_fixes[-1]
        speed_mps, course_deg = last.speed_mps or 0.0, last.course_deg or 0.0
        if (last.speed_mps is None or last.course_deg is None) and last_s > earlier_s:
            speed_mps, course_deg = compute_speed_and_course(
                earlier.lat_deg, earlier.lon_deg, last.lat_deg, last.lon_deg, last_s - earlier_s
            )
        position_deg = extrapolate_position(
            last.lat_deg, last.lon_deg, speed_mps, course_deg, self._t_s - last_s
        )
        return ReportedFix(*position_deg, last.altitude_m, speed_mps, course_deg)


def format_incident(incident: Incident) -> str:
    """Return a label such as "outage at 300 s" or "jump fault at 600 s"."""
    label = "outage" if isinstance(incident, Outage) else f"{incident.kind} fault"
    return f"{label} at {incident.start_s:.10g} s"


def lasts_until_end(incident: Incident) -> bool:
    """Whether `incident` was given as START+end."""
    return incident.duration_s >= UNTIL_END_S


def _omit_unreported_fields(position: ReportedFix, true_fix: ReportedFix) -> ReportedFix:
    """Clear each field that `true_fix` omits, except a course that is omitted only for lack of speed."""
    if true_fix.altitude_m is None:
        position = replace(position, altitude_m=None)
    if true_fix.speed_mps is None:
        position = replace(position, speed_mps=None)
    is_stationary = true_fix.speed_mps is not None and true_fix.speed_mps < MAX_COURSELESS_SPEED_MPS
    return (
        position if true_fix.course_deg is not None or is_stationary else replace(position, course_deg=None)
    )


def _displace_fix(position: ReportedFix, distance_m: float, bearing_deg: float) -> ReportedFix:
    lat_deg, lon_deg = extrapolate_position(position.lat_deg, position.lon_deg, distance_m, bearing_deg, 1.0)
    return ReportedFix(lat_deg, lon_deg, position.altitude_m, position.speed_mps, position.course_deg)


def _add_velocity(position: ReportedFix, speed_mps: float, bearing_deg: float) -> ReportedFix:
    if position.speed_mps is None:
        return position
    if position.course_deg is None and position.speed_mps >= MAX_COURSELESS_SPEED_MPS:
        # The angle between the two velocities is unknown: this is the RMS speed over all angles.
        return replace(position, speed_mps=hypot(position.speed_mps, speed_mps))
    north_mps, east_mps = position.compute_velocity_mps()
    added_north_mps, added_east_mps = compute_velocity_mps(speed_mps, bearing_deg)
    north_mps, east_mps = north_mps + added_north_mps, east_mps + added_east_mps
    course_deg = degrees(atan2(east_mps, north_mps)) % 360
    return replace(position, speed_mps=hypot(north_mps, east_mps), course_deg=course_deg)


def _compute_circle_fix(origin: ReportedFix, elapsed_s: float) -> ReportedFix:
    """Return the fix on a clockwise circle that is tangent to the true track at `origin`.

    The position is therefore continuous at the start of the fault.
    """
    first_course_deg = origin.course_deg or 0.0
    turn_rad = CIRCLE_SPEED_MPS * elapsed_s / CIRCLE_RADIUS_M
    along_chord = _displace_fix(
        origin, 2 * CIRCLE_RADIUS_M * sin(turn_rad / 2), first_course_deg + degrees(turn_rad / 2)
    )
    return replace(
        along_chord, speed_mps=CIRCLE_SPEED_MPS, course_deg=(first_course_deg + degrees(turn_rad)) % 360
    )
