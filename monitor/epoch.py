"""The decoder's output and the monitor's input: all data from the feed for one timestamp."""

from collections.abc import Callable, Mapping
from typing import Final, Literal

from navwatch.models.sky import NO_SATELLITES, NO_SKY, Satellites, Sky

from .tracked_signals import TrackedSignals
from .value import Value

type Fix = Literal["gnss", "dead_reckoning", "none"]

DEFAULT_PERIOD_S: Final = 1.0
"""Assumed until a feed has two timestamps. It is the factory setting of nearly every receiver."""


class Motion(Value):
    """Platform telemetry from sensors that are independent of GNSS. Stale values are `None`."""

    def __init__(
        self,
        heading_deg: float | None = None,
        magnetic_heading_deg: float | None = None,
        turn_rate_deg_s: float | None = None,
        log_speed_mps: float | None = None,
        ground_speed_mps: float | None = None,
        track_deg: float | None = None,
        climb_mps: float | None = None,
        pitch_deg: float | None = None,
        roll_deg: float | None = None,
    ) -> None:
        self.heading_deg = heading_deg
        """True heading: reported directly, or derived from a magnetic heading and a known variation."""
        self.magnetic_heading_deg = magnetic_heading_deg
        self.turn_rate_deg_s = turn_rate_deg_s
        """Positive to starboard."""
        self.log_speed_mps = log_speed_mps
        """Speed through the water, or airspeed."""
        self.ground_speed_mps = ground_speed_mps
        """From a Doppler log, an odometer or an INS."""
        self.track_deg = track_deg
        self.climb_mps = climb_mps
        self.pitch_deg = pitch_deg
        self.roll_deg = roll_deg


class ReceiverDop(Value):
    """The DOPs that the receiver reports."""

    def __init__(self, pdop: float | None, hdop: float | None, vdop: float | None) -> None:
        self.pdop = pdop
        self.hdop = hdop
        self.vdop = vdop


class NetworkPosition(Value):
    """A phone's position from cell towers and Wi-Fi. It tests the fix, and never replaces it."""

    def __init__(self, lat_deg: float, lon_deg: float, radius95_m: float) -> None:
        self.lat_deg = lat_deg
        self.lon_deg = lon_deg
        self.radius95_m = radius95_m


class InertialVelocity(Value):
    """The integral of the horizontal acceleration, as north + i × east, at the time of a fix.

    The integral has an arbitrary origin, so only the difference between two fixes has a meaning.
    """

    def __init__(
        self, velocity_mps: complex, acceleration_mps2: complex, variance_m2_s2: float, is_at_rest: bool
    ) -> None:
        self.velocity_mps = velocity_mps
        self.acceleration_mps2 = acceleration_mps2
        self.variance_m2_s2 = variance_m2_s2
        """The accumulated error from vibration, impacts and missing samples. It excludes bias and tilt."""
        self.is_at_rest = is_at_rest
        """The accelerometers have been constant for some seconds, as they are only with the motors off."""


class RfLevels(Value):
    """The state of one RF path of the receiver. Each value is comparable only with its own baseline."""

    def __init__(
        self, noise_level: float | None, agc_count: float | None, agc_db: float | None = None
    ) -> None:
        self.noise_level = noise_level
        self.agc_count = agc_count
        """The gain of the automatic gain control, which falls as the power in the band rises."""
        self.agc_db = agc_db
        """The same gain as a phone reports it."""


class ReceiverStatus(Value):
    """Integrity and interference indicators from the receiver. Unreported values are `None`."""

    def __init__(
        self,
        spoofing: bool | None = None,
        jamming: bool | None = None,
        unsafe: bool | None = None,
        no_solution: bool | None = None,
        noise_level: float | None = None,
        rf_levels: Mapping[str, RfLevels] | None = None,
    ) -> None:
        self.spoofing = spoofing
        self.jamming = jamming
        self.unsafe = unsafe
        """The receiver's integrity check failed: RMC navigational status U, or a satellite in GBS."""
        self.no_solution = no_solution
        """The receiver reports a fix but no solution: GSA mode 1, or a satellite count that fell to 0."""
        self.noise_level = noise_level
        """The noise floor in receiver-specific units, comparable only with the same receiver's baseline."""
        self.rf_levels = rf_levels
        """By RF path, such as "L1", if the receiver reports each. `noise_level` is that of the first."""


class Epoch(Value):
    def __init__(
        self,
        t_s: float,
        tod_s: float | None = None,
        utc: str | None = None,
        unix_s: float | None = None,
        fix: Fix = "none",
        lat_deg: float | None = None,
        lon_deg: float | None = None,
        altitude_m: float | None = None,
        speed_mps: float | None = None,
        course_deg: float | None = None,
        position_sigma_m: float | None = None,
        receiver_dop: ReceiverDop | None = None,
        sky: Sky = NO_SKY,
        tracked: Satellites = NO_SATELLITES,
        get_cn0_dbhz: Callable[[], dict[int, float]] = dict,
        used: Satellites = NO_SATELLITES,
        used_count: int | None = None,
        motion: Motion | None = None,
        is_silent: bool = False,
        after_gap: bool = False,
        after_clock_step: bool = False,
        clock_step_s: float | None = None,
        late_s: float = 0.0,
        arrival_s: float | None = None,
        status: ReceiverStatus | None = None,
        receiver: str = "",
        secondary: Epoch | None = None,
        period_s: float = DEFAULT_PERIOD_S,
        parse_signals: Callable[[], TrackedSignals] | None = None,
        network_position: NetworkPosition | None = None,
        inertial: InertialVelocity | None = None,
        pressure_altitude_m: float | None = None,
        is_2d: bool = False,
    ) -> None:
        self.t_s = t_s
        self.tod_s = tod_s
        self.utc = utc
        self.unix_s = unix_s
        self.fix = fix
        self.lat_deg = lat_deg
        """Always set with a GNSS fix, and `None` when `fix` is "none". The same holds for `lon_deg`."""
        self.lon_deg = lon_deg
        self.altitude_m = altitude_m
        self.speed_mps = speed_mps
        """Speed over ground, reported with the fix or dead-reckoned position, as is `course_deg`."""
        self.course_deg = course_deg
        self.position_sigma_m = position_sigma_m
        """The reported accuracy, as the sigma of a circular distribution with the same 95% radius.

        When `fix` is "dead_reckoning", it is the sigma that the platform reports.
        """
        self.receiver_dop = receiver_dop
        self.sky = sky
        self.tracked = tracked
        """The listed satellites that have a C/N0 value."""
        self.get_cn0_dbhz = get_cn0_dbhz
        """Returns each tracked satellite's highest C/N0. Parsed on demand, since few epochs need it."""
        self.used = used
        """Empty without a GNSS fix. May contain satellites that are unlisted or have no direction."""
        self.used_count = used_count
        """`len(used)`, or the reported count if the receiver gives no satellite IDs."""
        self.motion = motion
        self.is_silent = is_silent
        """True for an epoch that the clock synthesised because the receiver sent no data."""
        self.after_gap = after_gap
        """True if a timestamp gap long enough to be an outage ends at this epoch."""
        self.after_clock_step = after_clock_step
        """The feed's clock stepped, so the true time since the previous epoch is unknown."""
        self.clock_step_s = clock_step_s
        """The signed size of that step, or `None` if it has a benign cause.

        The benign causes are a leap second, a week rollover, time acquisition after start-up, a switch to
        another receiver, and a replay at another speed.
        """
        self.late_s = late_s
        """On a live feed: this fix's latency in excess of the feed's baseline latency."""
        self.arrival_s = arrival_s
        """On a live feed or a recording: the computer's Unix time when this epoch arrived."""
        self.status = status
        self.receiver = receiver
        """The name of the receiver that produced this epoch. It changes only on a receiver switch."""
        self.secondary = secondary
        """The secondary receiver's latest epoch, if recent and with a GNSS fix.

        Its `t_s` is on the same time scale as this epoch's.
        """
        self.period_s = period_s
        """The receiver's nominal time between epochs: the median of its recent steps, from its `Clock`."""
        self.parse_signals = parse_signals
        """`None` if there is only `get_cn0_dbhz`. Read it through `get_signals`."""
        self.network_position = network_position
        """Set only on the epoch during which it arrived."""
        self.inertial = inertial
        """From an autopilot's accelerometers. Set only with a GNSS fix, as is `pressure_altitude_m`."""
        self.pressure_altitude_m = pressure_altitude_m
        self.is_2d = is_2d
        """The receiver reports a two-dimensional GNSS fix, whose altitude is only assumed."""

    def get_signals(self) -> TrackedSignals:
        """If the feed names no signals, each satellite is in the primary band of its system."""
        parse = self.parse_signals
        return TrackedSignals.from_primary_bands(self.get_cn0_dbhz()) if parse is None else parse()

    def __replace__(self, **changes: object) -> Epoch:
        """Overrides the generic copy, which takes 15 µs for this many fields."""
        copy = Epoch(
            self.t_s,
            self.tod_s,
            self.utc,
            self.unix_s,
            self.fix,
            self.lat_deg,
            self.lon_deg,
            self.altitude_m,
            self.speed_mps,
            self.course_deg,
            self.position_sigma_m,
            self.receiver_dop,
            self.sky,
            self.tracked,
            self.get_cn0_dbhz,
            self.used,
            self.used_count,
            self.motion,
            self.is_silent,
            self.after_gap,
            self.after_clock_step,
            self.clock_step_s,
            self.late_s,
            self.arrival_s,
            self.status,
            self.receiver,
            self.secondary,
            self.period_s,
            self.parse_signals,
            self.network_position,
            self.inertial,
            self.pressure_altitude_m,
            self.is_2d,
        )
        for name, value in changes.items():
            if not hasattr(copy, name):
                raise TypeError(f"Epoch has no field for the keyword argument {name!r}.")
            setattr(copy, name, value)
        return copy

    def copy_without_fix(self) -> Epoch:
        """Return a copy with only the fields available without a fix. Fields not listed here are reset."""
        return Epoch(
            self.t_s,
            self.tod_s,
            self.utc,
            self.unix_s,
            sky=self.sky,
            tracked=self.tracked,
            get_cn0_dbhz=self.get_cn0_dbhz,
            motion=self.motion,
            is_silent=self.is_silent,
            after_gap=self.after_gap,
            after_clock_step=self.after_clock_step,
            status=self.status,
            receiver=self.receiver,
            period_s=self.period_s,
            parse_signals=self.parse_signals,
            network_position=self.network_position,
        )
