"""The typed reports to which an adapter converts a protocol's messages.

Reports with the same receiver and time become one epoch. Unknown is `None`, never zero. The decoder checks
ranges and drops NaN, so an adapter converts only units and its protocol's sentinel values.
"""

from collections.abc import Callable, Mapping

from navwatch.models.sky import Satellites

from ..epoch import Fix, InertialVelocity, NetworkPosition, ReceiverDop, ReceiverStatus
from ..tracked_signals import TrackedSignals
from ..value import Value


class Report(Value):
    def __init__(self, receiver: str, tod_ms: int | None) -> None:
        self.receiver = receiver
        """Identifies a receiver within one feed. "" is the NMEA receiver, including its binary messages."""
        self.tod_ms = tod_ms
        """Milliseconds of the UTC day. A report with no time is assigned to the receiver's latest fix."""


class FixReport(Report):
    """One per solution, with or without a fix. Reports with one time are merged; the worse `fix` wins."""

    def __init__(
        self,
        *,
        fix: Fix,
        day: int | None = None,
        uptime_ms: int | None = None,
        lat_deg: float | None = None,
        lon_deg: float | None = None,
        altitude_m: float | None = None,
        speed_mps: float | None = None,
        course_deg: float | None = None,
        used_count: int | None = None,
        is_2d: bool = False,
        receiver: str = "",
        tod_ms: int | None = None,
    ) -> None:
        super().__init__(receiver, tod_ms)
        self.fix = fix
        self.day = day
        """Days since 1970, in UTC."""
        self.uptime_ms = uptime_ms
        """A sender's counter, such as the time since boot. It is the time base while UTC is unknown."""
        self.lat_deg = lat_deg
        self.lon_deg = lon_deg
        self.altitude_m = altitude_m
        """Above mean sea level."""
        self.speed_mps = speed_mps
        self.course_deg = course_deg
        self.used_count = used_count
        self.is_2d = is_2d

    def fill_from(self, earlier: FixReport, fix: Fix) -> FixReport:
        """Return a report with `fix`, in which each unknown field has its value from `earlier`."""
        return FixReport(
            fix=fix,
            day=earlier.day if self.day is None else self.day,
            uptime_ms=earlier.uptime_ms if self.uptime_ms is None else self.uptime_ms,
            lat_deg=earlier.lat_deg if self.lat_deg is None else self.lat_deg,
            lon_deg=earlier.lon_deg if self.lon_deg is None else self.lon_deg,
            altitude_m=earlier.altitude_m if self.altitude_m is None else self.altitude_m,
            speed_mps=earlier.speed_mps if self.speed_mps is None else self.speed_mps,
            course_deg=earlier.course_deg if self.course_deg is None else self.course_deg,
            used_count=earlier.used_count if self.used_count is None else self.used_count,
            is_2d=self.is_2d or earlier.is_2d,
            receiver=self.receiver,
            tod_ms=earlier.tod_ms if self.tod_ms is None else self.tod_ms,
        )


class SkyReport(Report):
    """All satellites in view; replaces the previous report. Ids are those of `models/sky.py`."""

    def __init__(
        self,
        *,
        listed: Satellites,
        directions_deg: dict[int, tuple[float, float]],
        tracked: Satellites,
        get_cn0_dbhz: Callable[[], dict[int, float]],
        receiver: str = "",
        tod_ms: int | None = None,
    ) -> None:
        super().__init__(receiver, tod_ms)
        self.listed = listed
        self.directions_deg = directions_deg
        """(azimuth from 0 to 360, elevation) of each satellite whose direction is known."""
        self.tracked = tracked
        self.get_cn0_dbhz = get_cn0_dbhz
        """Returns the highest C/N0 of each of `tracked`."""


class SignalReport(Report):
    """The C/N0 of every tracked signal; replaces the previous report. It is parsed on demand."""

    def __init__(
        self, *, parse_signals: Callable[[], TrackedSignals], receiver: str = "", tod_ms: int | None = None
    ) -> None:
        super().__init__(receiver, tod_ms)
        self.parse_signals = parse_signals


class NetworkPositionReport(Report):
    def __init__(self, *, position: NetworkPosition, receiver: str = "", tod_ms: int | None = None) -> None:
        super().__init__(receiver, tod_ms)
        self.position = position


class FlightSensorReport(Report):
    """An autopilot's accelerometers and barometer at the time of a fix."""

    def __init__(
        self,
        *,
        inertial: InertialVelocity | None,
        pressure_altitude_m: float | None,
        receiver: str = "",
        tod_ms: int | None = None,
    ) -> None:
        super().__init__(receiver, tod_ms)
        self.inertial = inertial
        self.pressure_altitude_m = pressure_altitude_m


class UsedReport(Report):
    """The satellites used in the fix, the receiver's own DOPs, or both."""

    def __init__(
        self,
        *,
        used: Satellites | None = None,
        dop: ReceiverDop | None = None,
        receiver: str = "",
        tod_ms: int | None = None,
    ) -> None:
        super().__init__(receiver, tod_ms)
        self.used = used
        self.dop = dop


class AccuracyReport(Report):
    def __init__(self, *, sigma_m: float, receiver: str = "", tod_ms: int | None = None) -> None:
        super().__init__(receiver, tod_ms)
        self.sigma_m = sigma_m
        """The receiver's own accuracy, as the sigma of a circle with the same 95% radius."""


class StatusReport(Report):
    """Each field that is not `None` is held until it is reported again or times out."""

    def __init__(self, *, status: ReceiverStatus, receiver: str = "", tod_ms: int | None = None) -> None:
        super().__init__(receiver, tod_ms)
        self.status = status


class DateReport(Report):
    """The date at `tod_ms`, from a receiver whose fixes carry only the time of day."""

    def __init__(self, *, day: int, receiver: str = "", tod_ms: int | None = None) -> None:
        super().__init__(receiver, tod_ms)
        self.day = day


class MotionReport(Report):
    """Platform telemetry. Only a telemetry log needs its times, to be aligned with the fixes."""

    def __init__(
        self,
        *,
        readings: Mapping[str, float],
        unix_s: float | None = None,
        t_s: float | None = None,
        receiver: str = "",
        tod_ms: int | None = None,
    ) -> None:
        super().__init__(receiver, tod_ms)
        self.readings = readings
        """Keyed by the field names of `epoch.Motion`."""
        self.unix_s = unix_s
        self.t_s = t_s
        """Seconds since the main source's first epoch."""
