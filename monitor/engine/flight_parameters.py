"""The thresholds of the tests against an autopilot's sensors. They are `Parameters.flight`.

"Logs" are the flight logs of `benchmarks/flight_sensors.py`, which gives the margin of each gate.
"""

from dataclasses import dataclass
from typing import Final


@dataclass(frozen=True, eq=False, repr=False)
class FlightParameters:
    min_agreement_duration_s: float = 3.0
    """A sensor is evidence only after it has agreed with the fixes for this long."""
    noise_time_constant_s: float = 20.0
    """About one manoeuvre and its recovery."""

    # Velocity against the accelerometers
    min_velocity_gate_mps: float = 2.4
    """A receiver that loses a satellite in a manoeuvre changes its velocity by up to 1.3 m/s in the logs."""
    velocity_gate_radii_hz: float = 0.1
    """Times the fix's radius. A parked aircraft's velocity is off by 2 m/s at a radius of 15 m."""
    velocity_gate_sigmas: float = 3.0
    """Times the integral's error from vibration, impacts and missing samples."""
    velocity_gate_flanks: float = 1.5
    """Times the residual just before or after the step. In a snap roll, the antenna swings by 6 m/s."""
    velocity_gate_rms: float = 3.0
    """Times the RMS of the recent residuals, where that gives a wider gate."""
    tilt_error_mps2: float = 0.8
    """An attitude error of 4.7°. The aerobatic log's median residual is 0.6 m/s²."""
    heading_error_ratio: float = 0.15
    """Of the measured change of velocity: a heading error of 8.6°."""
    gain_error_margin_ratio: float = 1.5
    """Times the learned error of the heading and the scale, if that is larger, as with a faulty compass."""
    gain_error_weight_m2_s2: float = 200.0
    """That error is learned over this sum of squared velocity changes: some ten seconds of manoeuvres."""
    max_latency_error_s: float = 0.1
    """The decoder assumes a latency of 0.15 s. Autopilots assume 0.11 to 0.22 s, by receiver."""

    # Height against the barometer
    min_height_gate_m: float = 25.0
    """In the logs, the difference changes by up to 21 m in 30 s, from the airflow around a fast copter."""
    height_gate_radii: float = 2.5
    """Times the larger of both fixes' radii. The vertical error is up to twice the horizontal one."""
    height_scale_error: float = 0.15
    """Of the change of height: air that is 40 K from the standard temperature."""
    dynamic_pressure_ratio: float = 0.3
    """The fraction of the dynamic pressure that can reach a barometer inside a fuselage."""
    weather_mps: float = 30 / 3600
    """A pressure tendency of 3.6 hPa an hour, as ahead of a storm."""
    min_tracked_height_m: float = 10.0
    """A barometer that has followed no climb of this size can be sealed, so it shows only steps."""


FLIGHT_PARAMETERS: Final = FlightParameters()
