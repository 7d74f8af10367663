"""Tracks the vehicle's heading and speed from the best available source, and detects frozen sensors."""

from dataclasses import dataclass, field
from math import inf
from typing import Final, Literal

from navwatch.models.copying import Copyable
from navwatch.models.earth import compute_speed_and_course

from ...epoch import Epoch, Motion
from .sensor_selection import get_direction_reading_deg, get_speed_reading_mps, select_heading_sources

type MotionSource = Literal["telemetry", "partial_telemetry", "dead_reckoning", "last_velocity", "unknown"]

FROZEN_TIMEOUT_S: Final = 10.0
"""A reading that is exactly constant for longer may be a value held by a repeater.

A standard-rate turn of 3 °/s covers 30° in this time, so a longer timeout would miss much of a turn. A false
detection is harmless, because `UnobservedTime` withdraws it when the reading continues smoothly.
"""
MIN_COURSE_SPEED_MPS: Final = 1.0
"""Below this speed, a course over the ground is mostly noise."""
MAX_SPEED_MPS: Final = 3000.0
"""Above the speed of any supported vehicle."""
MIN_DIFFERENCE_INTERVAL_S: Final = 3.0
"""Minimum interval between two positions that are differenced, which limits the velocity noise."""
MAX_DIFFERENCE_INTERVAL_S: Final = 15.0
"""Over a longer interval, the position difference is a poor estimate of the current velocity."""
MAX_TURN_INTERVAL_S: Final = 3.0
"""The turn rate is integrated for at most this long across a gap."""

_NO_TELEMETRY: Final = Motion()


@dataclass
class FreezeDetector(Copyable):
    """Detects a frozen reading, and corrects it with a fallback: the epoch's course or speed."""

    reading: float | None = None
    """`None` while the reading is missing."""
    last_reading: float | None = None
    changed_s: float = -inf
    is_frozen: bool = False
    correction: float = 0.0
    """While `is_frozen`: the change in the fallback since the reading last changed."""
    fallback_at_change: float | None = None

    def add_reading(self, t_s: float, reading: float | None, fallback: float | None) -> None:
        if reading is not None and reading != self.last_reading:
            self.last_reading = reading
            self.changed_s, self.fallback_at_change, self.correction = t_s, fallback, 0.0
        elif self.fallback_at_change is None:
            self.fallback_at_change = fallback
        self.reading = reading
        self.is_frozen = reading is not None and t_s - self.changed_s > FROZEN_TIMEOUT_S
        if self.is_frozen and fallback is not None and self.fallback_at_change is not None:
            self.correction = fallback - self.fallback_at_change


@dataclass
class MotionTracker(Copyable):
    """Source priority: telemetry, the epoch's course and speed, differenced positions, the last values."""

    heading_deg: float | None = None
    heading_is_true: bool = False
    """False while `heading_deg` is only relative, from a magnetic compass or a rate gyro."""
    speed_mps: float | None = None
    source: MotionSource = "unknown"
    has_reported_velocity: bool = False
    """Whether the last epoch had a velocity apart from telemetry, either explicit or from positions."""
    compass: FreezeDetector = field(default_factory=FreezeDetector)
    """Monitors the sensor that supplies the heading or turn rate."""
    log: FreezeDetector = field(default_factory=FreezeDetector)
    """Monitors the sensor that supplies the speed."""
    _t_s: float = 0.0
    _compass_offset_deg: float | None = None
    _base_epoch: Epoch | None = None
    _differenced_velocity: tuple[float, float] | None = None

    def clear_position_history(self) -> None:
        self._base_epoch = self._differenced_velocity = None

    def process_epoch(self, epoch: Epoch) -> None:
        reported_mps, course_deg = epoch.speed_mps, epoch.course_deg
        if reported_mps is None or (course_deg is None and reported_mps >= MIN_COURSE_SPEED_MPS):
            reported_mps, course_deg = self._difference_positions(epoch) or (reported_mps, None)
        self.has_reported_velocity = reported_mps is not None and (
            course_deg is not None or reported_mps < MIN_COURSE_SPEED_MPS
        )
        if reported_mps is not None and reported_mps < MIN_COURSE_SPEED_MPS:
            course_deg = None

        telemetry = epoch.motion or _NO_TELEMETRY
        # An INS's errors rotate with the body axes, so a compass has priority over a track.
        compass_source, speed_source = select_heading_sources(telemetry)
        direction_deg = get_direction_reading_deg(
            telemetry, "track" if compass_source == "none" else compass_source
        )
        measured_mps = get_speed_reading_mps(telemetry, speed_source)
        self.log.add_reading(epoch.t_s, measured_mps, reported_mps)
        speed_mps = reported_mps if measured_mps is None else measured_mps + self.log.correction
        if speed_mps is not None:
            self.speed_mps = min(max(speed_mps, -MAX_SPEED_MPS), MAX_SPEED_MPS)
        heading_measured = self._update_heading(epoch, telemetry, direction_deg, course_deg)
        self._t_s = epoch.t_s

        speed_measured = measured_mps is not None and not self.log.is_frozen
        if heading_measured or speed_measured:
            self.source = "telemetry" if heading_measured and speed_measured else "partial_telemetry"
        elif reported_mps is not None:
            self.source = "dead_reckoning"
        else:
            self.source = "unknown" if self.speed_mps is None else "last_velocity"

    def _difference_positions(self, epoch: Epoch) -> tuple[float, float] | None:
        """Return the speed and course from a position of the same fix type a few seconds earlier."""
        base_epoch = self._base_epoch
        if epoch.lat_deg is None or epoch.lon_deg is None:
            return None
        if base_epoch is None or base_epoch.lat_deg is None or base_epoch.lon_deg is None:
            self._base_epoch = epoch
            return None
        interval_s = epoch.t_s - base_epoch.t_s
        if interval_s > MAX_DIFFERENCE_INTERVAL_S or epoch.after_clock_step:
            self._base_epoch, self._differenced_velocity = epoch, None
        # This step contains the dead-reckoning error, not only motion.
        elif base_epoch.fix != "gnss" and epoch.fix == "gnss":
            self._base_epoch = epoch
        elif interval_s >= MIN_DIFFERENCE_INTERVAL_S:
            self._base_epoch = epoch
            self._differenced_velocity = compute_speed_and_course(
                base_epoch.lat_deg, base_epoch.lon_deg, epoch.lat_deg, epoch.lon_deg, interval_s
            )
        return self._differenced_velocity

    def _update_heading(
        self, epoch: Epoch, telemetry: Motion, reading_deg: float | None, course_deg: float | None
    ) -> bool:
        """Update `heading_deg`, and return whether it came from a sensor that is not frozen."""
        turn_deg_s = telemetry.turn_rate_deg_s
        if reading_deg is None:
            self.compass.add_reading(epoch.t_s, turn_deg_s, None)
            if course_deg is not None:
                self.heading_deg, self.heading_is_true = course_deg % 360, True
                return False
            if turn_deg_s is None:
                return False
            turn_deg = turn_deg_s * min(epoch.t_s - self._t_s, MAX_TURN_INTERVAL_S)
            self.heading_deg = ((self.heading_deg or 0.0) + turn_deg) % 360
            return not self.compass.is_frozen

        self.compass.add_reading(epoch.t_s, reading_deg, course_deg)
        reading_deg += self.compass.correction
        magnetic_deg = telemetry.magnetic_heading_deg
        if telemetry.heading_deg is not None:
            self.heading_deg, self.heading_is_true = reading_deg % 360, True
            self._compass_offset_deg = None if magnetic_deg is None else telemetry.heading_deg - magnetic_deg
        elif magnetic_deg is not None:
            if course_deg is not None and (epoch.fix == "gnss" or self._compass_offset_deg is None):
                self._compass_offset_deg, self.heading_is_true = course_deg - reading_deg, True
            elif self._compass_offset_deg is None:
                self._compass_offset_deg = 0.0 if self.heading_deg is None else self.heading_deg - reading_deg
            self.heading_deg = (reading_deg + self._compass_offset_deg) % 360
        elif abs(self.speed_mps or 0.0) >= MIN_COURSE_SPEED_MPS:
            self.heading_deg, self.heading_is_true = reading_deg % 360, True
        else:
            return False
        return not self.compass.is_frozen
