"""Selects one direction source and one speed source from the available telemetry."""

from cmath import rect
from math import inf
from typing import Final

from navwatch.models.copying import Copyable
from navwatch.models.earth import RAD_PER_DEG
from navwatch.models.modelfile import Fields

from ...epoch import Motion

DIRECTION_SOURCES: Final = ("none", "magnetic", "true", "track")
SPEED_SOURCES: Final = ("none", "ground", "log")
"""Both tuples are in ascending order of priority."""
SENSOR_TIMEOUT_S: Final = 120.0
"""After this long with a fix but without the selected sensors, lower-priority sensors replace them."""


class SensorSelector(Copyable):
    """Avoids switching sensors, because a calibration is valid for only one pair."""

    def __init__(self, direction: str = "none", speed: str = "none") -> None:
        self.direction = direction
        self.speed = speed
        self._last_received_s = inf
        self._magnetic_variation_deg: float | None = None

    @staticmethod
    def from_fields(saved: Fields) -> SensorSelector:
        return SensorSelector(
            saved.get_text("direction", *DIRECTION_SOURCES), saved.get_text("speed", *SPEED_SOURCES)
        )

    @property
    def magnetic(self) -> bool:
        return self.direction == "magnetic"

    def update_selection(self, t_s: float, motion: Motion) -> bool:
        """Update the selection from the readings in `motion`. Return True if it changed."""
        if motion.heading_deg is not None and motion.magnetic_heading_deg is not None:
            self._magnetic_variation_deg = motion.heading_deg - motion.magnetic_heading_deg
        direction, speed = select_velocity_sources(motion)
        if (direction == self.direction and speed == self.speed) or t_s < self._last_received_s:
            self._last_received_s = t_s
        if direction == self.direction and speed == self.speed:
            return False
        is_better = DIRECTION_SOURCES.index(direction) >= DIRECTION_SOURCES.index(self.direction) and (
            direction == "track" or SPEED_SOURCES.index(speed) >= SPEED_SOURCES.index(self.speed)
        )
        if not is_better and (t_s - self._last_received_s < SENSOR_TIMEOUT_S or direction == speed == "none"):
            return False
        self.direction, self.speed, self._last_received_s = direction, speed, t_s
        return True

    def get_direction_deg(self, motion: Motion) -> float | None:
        """Return the reading of the selected direction source.

        If the true heading is lost, as a GNSS compass's is in an outage, the magnetic heading replaces it.
        """
        if self.direction != "true":
            return get_direction_reading_deg(motion, self.direction)
        variation_deg, magnetic_deg = self._magnetic_variation_deg, motion.magnetic_heading_deg
        if motion.heading_deg is None and variation_deg is not None and magnetic_deg is not None:
            return magnetic_deg + variation_deg
        return motion.heading_deg

    def get_heading(self, motion: Motion) -> complex | None:
        """Return the direction as a unit vector."""
        angle_deg = self.get_direction_deg(motion)
        return None if angle_deg is None else rect(1.0, angle_deg * RAD_PER_DEG)

    def get_speed_mps(self, motion: Motion) -> float | None:
        return get_speed_reading_mps(motion, self.speed)


def select_velocity_sources(motion: Motion) -> tuple[str, str]:
    """Return the direction and speed sources that best give the velocity. A track includes the current."""
    if motion.track_deg is not None and motion.ground_speed_mps is not None:
        return "track", "ground"
    return select_heading_sources(motion)


def select_heading_sources(motion: Motion) -> tuple[str, str]:
    """Return the best compass, and the speed source to pair with it.

    Heading × log speed differs from the ground velocity by the current or wind, which a turn does not change.
    The error of heading × ground speed does change in a turn, so a compass is paired with the log. Without a
    compass the direction is a course over the ground, which is paired with the ground speed.
    """
    direction = "none"
    if motion.heading_deg is not None:
        direction = "true"
    elif motion.magnetic_heading_deg is not None:
        direction = "magnetic"
    if motion.ground_speed_mps is not None and (direction == "none" or motion.log_speed_mps is None):
        return direction, "ground"
    return direction, "none" if motion.log_speed_mps is None else "log"


def get_direction_reading_deg(motion: Motion, source: str) -> float | None:
    if source == "true":
        return motion.heading_deg
    return motion.track_deg if source == "track" else motion.magnetic_heading_deg


def get_speed_reading_mps(motion: Motion, source: str) -> float | None:
    return motion.ground_speed_mps if source == "ground" else motion.log_speed_mps
