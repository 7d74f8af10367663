"""The input of every detector: one fix, and the motion to it."""

from copy import replace
from math import inf

from mypy_extensions import mypyc_attr

from navwatch.models.vector import (
    compute_magnitude,
)

from ...epoch import Epoch
from ..estimation.drift_estimator import compute_fix_accuracy


@mypyc_attr(acyclic=True, free_list_len=1)
class PositionIncrement:
    """One fix, and the motion to it from the last fix that was not stale."""

    def __init__(self, fix: Epoch, lat_deg: float, lon_deg: float) -> None:
        self.fix = fix
        self.t_s, self.lat_deg, self.lon_deg = fix.t_s, lat_deg, lon_deg
        self.radius95_m, self.accuracy_from = compute_fix_accuracy(fix)
        self.is_degraded = False
        """The radius is large, or the solution has no redundant satellite."""
        self.follows_degraded = False
        self.start_lat_deg, self.start_lon_deg, self.start_radius95_m = lat_deg, lon_deg, self.radius95_m
        self.has_velocity = self.is_velocity_reported = False
        self.velocity_mps, self.speed_mps = (0.0, 0.0), 0.0
        """As reported, or else the mean over this increment. Both are 0 without `has_velocity`.

        A low speed that is reported without a course has a velocity of 0.
        """
        self.has_velocity_fault = False
        """The reported velocity stepped while the positions did not, so it is not used."""
        self.velocity_change_mps = 0.0, 0.0
        self.duration_s = 0.0
        """0 for the first fix of a track."""
        self.is_gap = False
        self.displacement_m = self.expected_m = 0.0, 0.0
        """`expected_m` is the displacement that the velocities predict."""
        self.reported_m, self.has_reported_displacement = (0.0, 0.0), False
        """The displacement by the receiver's own velocity, or else by its speed along the track."""
        self.jump_m = 0.0, 0.0
        """The displacement that the velocities do not explain. In a gap, the whole displacement."""
        self.noise_m = self.gate_m = self.multipath_m = inf
        """Limits of `jump_m`: from noise, from noise and manoeuvres, and from those and multipath."""
        self.is_break = False
        """`jump_m` exceeds `gate_m`."""
        self.follows_jump = False
        """The previous increment was a break of more than multipath size."""
        self.is_reacquisition = False
        """Set by the integrity monitor for a fix that ends a gap or leaves a doubted track."""
        self.stale_m = 0.0
        """Above 0 if the position repeats although the vehicle moves: the distance that it misses."""
        self.is_sudden_stop = False
        """The reported motion has stopped faster than the vehicle brakes."""
        self.hold_duration_s = 0.0
        """How long the position had been exactly constant before this fix."""

    @property
    def usable_fix(self) -> Epoch:
        """The fix for the dead reckoner to learn from."""
        return replace(self.fix, speed_mps=None, course_deg=None) if self.has_velocity_fault else self.fix

    @property
    def is_placeholder(self) -> bool:
        """Exactly 0° N, 0° E, which some receivers send when they have no position."""
        return self.lat_deg == 0 and self.lon_deg == 0

    @property
    def is_jump(self) -> bool:
        return compute_magnitude(self.jump_m) > self.multipath_m

    @property
    def is_continuous(self) -> bool:
        return self.duration_s > 0 and self.stale_m == 0 and not (self.is_gap or self.is_break)
