"""Reduces an autopilot's accelerometer and barometer samples to one reading for each fix.

Times are the autopilot's milliseconds since boot. Horizontal vectors are complex: north + i × east.
"""

from cmath import rect
from collections import deque
from math import cos, dist, isfinite, radians, sin
from typing import Final, NamedTuple

from navwatch.models.earth import STANDARD_GRAVITY_MPS2

from ...epoch import InertialVelocity

_RECEIVER_LATENCY_MS: Final = 150
"""From a solution's time to its arrival. ArduPilot assumes 120 to 220 ms, and PX4 110 ms."""
_MAX_SAMPLE_INTERVAL_MS: Final = 1200  # Ground stations request each stream at 1 Hz or more.
_MIN_ROTATION_INTERVAL_MS: Final = 30  # Attitude may be logged at 400 Hz.
_MAX_EXTRAPOLATION_MS: Final = 500
_HISTORY_POINT_COUNT: Final = 32  # About 1 s at the highest rate.
_ACCELERATION_SPAN_MS: Final = 100
_MAX_SPECIFIC_FORCE_MPS2: Final = 1000.0  # Three times the range of any autopilot's accelerometer.
_UNSAMPLED_JERK_MPS3: Final = 6.0
"""The acceleration can change at this rate between two samples, and change back."""
_GAP_VARIANCE_M2_S2: Final = 1e4
_MAX_REST_CHANGE_MPS2: Final = 0.25
_MIN_REST_DURATION_MS: Final = 5000
_GRAVITY_TIME_CONSTANT_MS: Final = 20_000
_MAX_GRAVITY_ERROR_MPS2: Final = STANDARD_GRAVITY_MPS2 / 2
"""Beyond this, the unit or the axes of the samples are wrong. A dive of 40 m/s gives 2 m/s²."""

# The troposphere of the International Standard Atmosphere (ISO 2533).
_SEA_LEVEL_PRESSURE_PA: Final = 101_325.0
_ATMOSPHERE_HEIGHT_M: Final = 44_330.8
_PRESSURE_EXPONENT: Final = 0.190263
_MAX_PRESSURE_ALTITUDE_M: Final = 20_000.0
_MIN_PRESSURE_ALTITUDE_M: Final = -2000.0


class _Point(NamedTuple):
    boot_ms: float
    velocity_mps: complex
    acceleration_mps2: complex


class _Attitude:
    def __init__(self, boot_ms: int, roll_deg: float, pitch_deg: float, heading_deg: float) -> None:
        self.boot_ms = boot_ms
        self._sin_roll, self._cos_roll = sin(radians(roll_deg)), cos(radians(roll_deg))
        self._sin_pitch, self._cos_pitch = sin(radians(pitch_deg)), cos(radians(pitch_deg))
        self._heading = rect(1.0, radians(heading_deg))

    def rotate_to_earth(self, forward: float, right: float, down: float) -> tuple[complex, float]:
        """Return the horizontal and the downward component of a vector in the body frame."""
        level_right = self._cos_roll * right - self._sin_roll * down
        unrolled_down = self._sin_roll * right + self._cos_roll * down
        level_forward = self._cos_pitch * forward + self._sin_pitch * unrolled_down
        level_down = self._cos_pitch * unrolled_down - self._sin_pitch * forward
        return self._heading * complex(level_forward, level_right), level_down


class AccelerometerIntegrator:
    """Averages the samples between two attitudes, rotates the mean to the Earth's frame, and integrates it.

    The autopilot's own velocity is not used, since it follows the receiver.
    """

    def __init__(self) -> None:
        self._source = 0
        self._last_sample = self._rest_sample = (0.0, 0.0, 0.0)
        self._rest_start_ms = 0
        self._last_sample_ms = -_MAX_SAMPLE_INTERVAL_MS - 1
        self._forward_sum = self._right_sum = self._down_sum = 0.0
        self._time_sum_ms = self._sample_count = 0
        self._variance_m2_s2 = self._gravity_mps2 = 0.0
        self._attitude: _Attitude | None = None
        self._points: deque[_Point] = deque(maxlen=_HISTORY_POINT_COUNT)

    def add_sample(self, boot_ms: int, forward: float, right: float, down: float, source: int = 0) -> None:
        """Add a specific force in m/s². Another `source` is ignored until the present one is silent."""
        interval_ms = boot_ms - self._last_sample_ms
        is_continuous = abs(interval_ms) <= _MAX_SAMPLE_INTERVAL_MS
        if is_continuous and (source != self._source or interval_ms <= 0):
            return
        if not abs(forward) + abs(right) + abs(down) < _MAX_SPECIFIC_FORCE_MPS2:
            return
        sample = forward, right, down
        if is_continuous:
            # Vibration and impacts are aliased, so a change between two samples is an error of the integral.
            self._variance_m2_s2 += (dist(sample, self._last_sample) * interval_ms / 1000) ** 2 / 12
        else:
            self._source, self._attitude = source, None
        if not is_continuous or dist(sample, self._rest_sample) > _MAX_REST_CHANGE_MPS2:
            self._rest_sample, self._rest_start_ms = sample, boot_ms
        self._last_sample, self._last_sample_ms = sample, boot_ms
        self._forward_sum += forward
        self._right_sum += right
        self._down_sum += down
        self._time_sum_ms += boot_ms
        self._sample_count += 1

    def add_attitude(self, boot_ms: int, roll_deg: float, pitch_deg: float, heading_deg: float) -> None:
        start = self._attitude
        if start is not None and 0 <= boot_ms - start.boot_ms < _MIN_ROTATION_INTERVAL_MS:
            return
        if not isfinite(roll_deg + pitch_deg + heading_deg):
            return
        self._attitude = end = _Attitude(boot_ms, roll_deg, pitch_deg, heading_deg)
        if self._sample_count and start and 0 < boot_ms - start.boot_ms <= _MAX_SAMPLE_INTERVAL_MS:
            self._integrate_samples(start, end)
        self._forward_sum = self._right_sum = self._down_sum = 0.0
        self._time_sum_ms = self._sample_count = 0

    def compute_velocity(self, arrival_ms: int) -> InertialVelocity | None:
        """Return the integral at the time of a solution that arrived at `arrival_ms`."""
        points, solution_ms = self._points, arrival_ms - _RECEIVER_LATENCY_MS
        if not points or not points[0].boot_ms <= solution_ms <= points[-1].boot_ms + _MAX_EXTRAPOLATION_MS:
            return None
        if abs(self._gravity_mps2 - STANDARD_GRAVITY_MPS2) > _MAX_GRAVITY_ERROR_MPS2:
            return None
        before_mps = self._interpolate_velocity_mps(solution_ms - _ACCELERATION_SPAN_MS)
        after_mps = self._interpolate_velocity_mps(solution_ms + _ACCELERATION_SPAN_MS)
        return InertialVelocity(
            self._interpolate_velocity_mps(solution_ms),
            (after_mps - before_mps) * (500 / _ACCELERATION_SPAN_MS),
            self._variance_m2_s2,
            self._last_sample_ms - self._rest_start_ms >= _MIN_REST_DURATION_MS,
        )

    def _integrate_samples(self, start: _Attitude, end: _Attitude) -> None:
        count = self._sample_count
        mean_ms = self._time_sum_ms / count
        mean = self._forward_sum / count, self._right_sum / count, self._down_sum / count
        end_weight = min(max((mean_ms - start.boot_ms) / (end.boot_ms - start.boot_ms), 0.0), 1.0)
        start_mps2, start_down_mps2 = start.rotate_to_earth(*mean)
        end_mps2, end_down_mps2 = end.rotate_to_earth(*mean)
        acceleration_mps2 = start_mps2 + end_weight * (end_mps2 - start_mps2)
        gravity_mps2 = -(start_down_mps2 + end_weight * (end_down_mps2 - start_down_mps2))
        points, velocity_mps = self._points, 0j
        if points and 0 < (interval_ms := mean_ms - points[-1].boot_ms) <= _MAX_SAMPLE_INTERVAL_MS:
            velocity_mps = points[-1].velocity_mps
            velocity_mps += (points[-1].acceleration_mps2 + acceleration_mps2) * (interval_ms / 2000)
            self._variance_m2_s2 += (_UNSAMPLED_JERK_MPS3 * (interval_ms / 1000) ** 2 / 4) ** 2
            self._gravity_mps2 += (
                (gravity_mps2 - self._gravity_mps2) * interval_ms / _GRAVITY_TIME_CONSTANT_MS
            )
        else:
            points.clear()
            self._variance_m2_s2 += _GAP_VARIANCE_M2_S2
            self._gravity_mps2 = gravity_mps2
        points.append(_Point(mean_ms, velocity_mps, acceleration_mps2))

    def _interpolate_velocity_mps(self, boot_ms: int) -> complex:
        """Extrapolate from the latest point that is not after `boot_ms`, or else from the oldest."""
        for point in reversed(self._points):
            if point.boot_ms <= boot_ms:
                break
        return point.velocity_mps + point.acceleration_mps2 * ((boot_ms - point.boot_ms) / 1000)


class Barometer:
    def __init__(self) -> None:
        self._source = 0
        self._altitude_m = 0.0
        self._sample_ms = -_MAX_SAMPLE_INTERVAL_MS - 1

    def add_pressure(self, boot_ms: int, pressure_pa: float, source: int = 0) -> None:
        if pressure_pa > 0:
            ratio = (pressure_pa / _SEA_LEVEL_PRESSURE_PA) ** _PRESSURE_EXPONENT
            self.add_altitude(boot_ms, _ATMOSPHERE_HEIGHT_M * (1 - ratio), source)

    def add_altitude(self, boot_ms: int, altitude_m: float, source: int = 0) -> None:
        """Another `source` is ignored until the present one is silent."""
        is_selected = source == self._source or self.get_altitude_m(boot_ms) is None
        if is_selected and _MIN_PRESSURE_ALTITUDE_M < altitude_m < _MAX_PRESSURE_ALTITUDE_M:
            self._source, self._altitude_m, self._sample_ms = source, altitude_m, boot_ms

    def get_altitude_m(self, boot_ms: int) -> float | None:
        return self._altitude_m if abs(boot_ms - self._sample_ms) <= _MAX_SAMPLE_INTERVAL_MS else None
