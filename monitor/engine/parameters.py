"""Every threshold of the integrity monitor, with its unit and source, and the vehicle profiles.

"Logs" are the nominal real logs of `benchmarks/integrity.py`. It derives each `*_scale` from them.
"""

from dataclasses import dataclass
from math import inf
from typing import Final

from .flight_parameters import FLIGHT_PARAMETERS, FlightParameters
from .signal_parameters import SIGNAL_PARAMETERS, SignalParameters


@dataclass(frozen=True)
class VehicleProfile:
    max_speed_mps: float
    """Under its own power."""
    max_transport_speed_mps: float
    """When carried: 45 m/s on a trailer, 90 m/s on a high-speed train, 350 m/s in an airliner."""
    max_acceleration_mps2: float
    max_height_change_m: float = inf
    """From the mean height. Only a vessel has a limit: the tallest lock lifts 113 m."""
    is_fixed: bool = False


VEHICLE_PROFILES: Final[dict[str | None, VehicleProfile]] = {
    None: VehicleProfile(inf, 350.0, 8.0),
    "fixed": VehicleProfile(inf, 45.0, 8.0, is_fixed=True),  # the reference test limits its motion
    "boat": VehicleProfile(35.0, 45.0, 8.0, 120.0),  # 68 knots, an offshore powerboat
    "ship": VehicleProfile(25.0, 45.0, 3.0, 120.0),  # 49 knots, a fast ferry
    "car": VehicleProfile(75.0, 90.0, 10.0),  # 270 km/h, and an emergency stop on a dry road
    "drone": VehicleProfile(75.0, 350.0, 30.0),  # a racing quadcopter
    "aircraft": VehicleProfile(
        400.0, 700.0, 60.0
    ),  # an airliner in a jet stream, and the 6 g aerobatic limit
}


@dataclass(frozen=True, eq=False, repr=False)  # Each generated method adds milliseconds to the start-up.
class Parameters:
    vehicle: VehicleProfile = VEHICLE_PROFILES[None]
    signals: SignalParameters = SIGNAL_PARAMETERS
    flight: FlightParameters = FLIGHT_PARAMETERS

    # The increment between two fixes
    max_step_duration_s: float = 15.0
    """A longer increment is a gap: the velocities at its ends do not predict its displacement."""
    step_scale: float = 1.0
    min_step_gate_m: float = 4.0
    """Above the error of a wrong RTK ambiguity fix, which the reported accuracy does not include."""
    step_gate_radii: float = 2.0
    """Times the sum of both fixes' 95% radii."""
    step_gate_rms: float = 6.0
    """Times the RMS of the feed's recent residuals, where that gives a wider gate."""
    step_noise_time_constant_s: float = 60.0
    timestamp_jitter_s: float = 1.0
    """Multiplexers and plotters restamp a position by up to one period."""
    precise_timestamp_jitter_s: float = 0.05
    """For a feed that reports its accuracy, and so comes directly from a receiver."""
    max_timestamp_error_m: float = 40.0
    """Limits the jitter allowance, because an aircraft's feed is not restamped. The jet log has 22 m."""
    manoeuvre_mps2: float = 10.0
    """One g: an emergency stop on a dry road, or a 45° bank."""
    velocity_noise_mps: float = 6.0
    """The largest change of reported speed that weak signals alone cause in the logs."""
    max_courseless_speed_mps: float = 2.5
    """Below this, a u-blox with weak signals reports a speed without a course."""
    outlier_radius_ratio: float = 3.0
    """A fix with this many times the radius of its neighbours is skipped, so that it cannot mask a jump."""

    # The maximum displacement in a gap
    speed_margin_ratio: float = 1.5
    """Times the maximum speed seen so far."""
    road_speed_mps: float = 45.0
    """Motorway speed. No gap is conclusive evidence below this mean speed."""
    min_transport_gap_s: float = 600.0
    """In a longer gap, the receiver can have been loaded on to a faster vehicle."""

    # The strength of evidence
    multipath_radii: float = 6.0
    """An offset is conclusive beyond the step gate plus this many times the sum of both fixes' radii."""
    min_multipath_m: float = 120.0
    """The same limit's minimum where the radius comes from HDOP, which does not respond to multipath."""
    degraded_radius_m: float = 20.0
    """An HDOP of 4. In the logs, every outlier over 40 m has a larger radius or follows one."""
    min_nominal_satellite_count: int = 5
    """With fewer, the solution has no redundancy."""
    cold_start_duration_s: float = 120.0
    cold_start_offset_m: float = 1000.0
    """A receiver's first fixes converge from up to this error within that duration, or half of it if
    their quality is nominal."""
    cold_start_radii: float = 30.0
    """The same error, in radii of a receiver that reports its own accuracy."""
    first_fix_duration_s: float = 10.0
    """For this long, a receiver can report the position that it stored at power-off, at any distance."""
    max_offset_m: float = 2.1e7
    """More than half the Earth's circumference."""

    # The reference track
    reacquisition_scale: float = 1.0
    reference_gate_radii: float = 4.0
    """Dead-reckoning errors have heavy tails: a gate of one 95% radius would fail one fix in twenty."""
    ins_conclusive_radii: float = 10.0
    """An inertial unit's error budget can be optimistic by this factor."""
    tentative_duration_s: float = 3600.0
    """For this long after an outage or a fault, a jump can be the true position returning."""
    max_independent_motion_noise_mps: float = 3.0
    """For each second of a jump. A larger velocity change shows that the false track has its own motion."""
    offset_drift_ratio: float = 0.02
    """The error of an offset, as a fraction of the distance travelled. The logs' velocities err by 0.8%."""
    nominal_signal_duration_s: float = 10.0
    """Signal tests must pass for this long. It is two status periods of a receiver that reports every 5 s."""
    nominal_fix_duration_s: float = 30.0
    """Fixes must be of nominal quality for this long to clear a fault that was seen on degraded fixes."""
    min_detectable_drag_mps: float = 1.0
    """No offset is taken as benign before a drag at this speed would have reached it, so a jump gains a
    spoofer no more than a drag does."""
    max_multipath_duration_s: float = 300.0
    """The limit of that delay. The outliers in the logs reverse sooner."""
    fault_bound_ratio: float = 1.25
    """Times the coasting radius, where it is the only bound in a fault. One outage in twenty may leave that
    radius, but only one fault in fifty."""

    # Position against velocity
    velocity_scale: float = 1.0
    velocity_time_constant_s: float = 40.0
    """A slide of 4 m/s accumulates 74 m of residual by the time that it reaches 100 m."""
    min_velocity_gate_m: float = 22.0
    velocity_gate_radii: float = 2.2
    velocity_lag_s: float = 1.5
    """The delay of a filtered velocity behind the position. The car logs have up to 1.5 s."""
    precise_velocity_lag_s: float = 0.5
    """For a feed that reports its accuracy. The flight logs have 0.15 s."""
    hidden_manoeuvre_mps2: float = 1.5
    """An acceleration that begins and is undone within one long increment, such as a lane change."""
    min_speed_scale_error: float = 0.003
    """A speed at 15 km exceeds the speed over the ellipsoid by 0.24%."""
    speed_scale_time_constant_s: float = 300.0
    """Short enough to follow the Schuler oscillation of a velocity that comes from an inertial unit."""
    speed_scale_prior_m: float = 30.0
    """The weight, as a distance, of the prior that the reported velocity is wrong by 100%."""

    # A frozen position
    min_moving_speed_mps: float = 0.5
    """Receivers that hold their position at rest report speeds below this."""
    frozen_distance_m: float = 30.0
    """A position with two decimals of a minute can be constant over 26 m."""
    max_repeat_duration_s: float = 3.0
    """Multiplexers repeat a position once or twice."""
    stored_fix_duration_s: float = 10.0
    """A solution with a speed above 0 repeats exactly for under 5 s in the logs."""
    braking_rms_ratio: float = 4.0
    """For a receiver that never held its position: a sudden stop, in RMS changes of speed under way."""
    static_mode_speed_mps: float = 1.3
    """A SiRF receiver in static mode reports a speed of 0, and holds its position, below 1.2 m/s."""
    max_hold_duration_s: float = 600.0
    """Of a position hold at rest, at most this much is considered as a possible freeze."""

    # The envelope
    min_velocity_interval_s: float = 0.95
    """Velocities are compared about a second apart, so that the tests do not depend on the fix rate."""
    acceleration_scale: float = 1.0
    acceleration_margin_ratio: float = 2.0
    """Times the largest acceleration or braking seen so far."""
    height_time_constant_s: float = 1800.0
    min_circle_speed_mps: float = 10.0
    min_circle_speed_step_mps: float = 1.5
    circle_speed_tolerance: float = 0.005
    """Cruise control holds a speed to about 1%, and a simulated circle holds it exactly."""
    circle_arc_deg: float = 20.0

    # Altitude
    altitude_scale: float = 1.0
    min_altitude_gate_m: float = 25.0
    altitude_gate_radii: float = 4.0
    """Twice `step_gate_radii`, because VDOP is up to twice HDOP."""
    altitude_conclusive_ratio: float = 3.0
    """The geoid's height, up to 106 m, stays below this many gates if a feed changes its datum."""

    # Compass and log
    instrument_scale: float = 1.0
    min_instrument_gate_m: float = 28.0
    instrument_gate_mps: float = 0.45
    """With `min_instrument_gate_m`, the change of current that the sailing logs stay within."""
    max_boat_speed_mps: float = 15.0
    wind_change_ratio: float = 0.15
    """Of the speed above `max_boat_speed_mps`. The jet's wind changed by 6% of its airspeed in 30 s."""
    min_calibration_error: float = 0.2
    """Leeway changes sides in a tack, and a compass's deviation changes with the heading."""
    turn_deviation_ratio: float = 0.7
    """Of a change of velocity that the fixes and the instruments both show. One log's compass has a
    deviation of 50° on one tack, and of 5° on the other."""
    min_turn_change_mps: float = 0.3
    """A smaller change of velocity is the helm and the waves."""
    instrument_gate_rms: float = 4.0
    tide_change_mps2: float = 0.5 / 3600
    """A semidiurnal current with a peak of 1 m/s changes at up to this rate."""
    max_current_mps: float = 1.5
    max_current_ratio: float = 0.3
    """Instruments agree with the fixes if the difference is under the sum of these two, at this speed."""
    min_log_speed_mps: float = 0.3
    """A paddle wheel that is fouled, or too slow to turn, does not measure the speed."""

    # A second receiver, and a reference position
    min_separation_gate_m: float = 30.0
    """Added to both fixes' radii, for the multipath that a reported accuracy omits."""
    max_baseline_m: float = 400.0
    """The length of the longest ship. It applies until the distance between the antennas is learned."""
    min_baseline_duration_s: float = 20.0
    baseline_time_constant_s: float = 1800.0
    """Long, so that a drag does not change the learned distance."""
    min_resolvable_baseline_m: float = 10.0
    """One spoofer gives two antennas one position. Noise alone can do that to antennas closer than this."""
    reference_accuracy_m: float = 10.0
    """The error of a position that is read from a map, or averaged for `survey_duration_s`."""
    reference_fix_radii: float = 1.8
    """With `reference_accuracy_m`, a gate under 30 m at the assumed HDOP of 2."""
    survey_duration_s: float = 120.0
    max_geoid_height_m: float = 110.0
    """A reference height can be above the ellipsoid or above sea level."""

    # Time
    max_clock_offset_s: float = 3.0
    """The decoder reports no smaller step, and a link's jitter stays below it."""
    leap_second_window_s: float = 900.0
    """A receiver gets the UTC offset with the almanac, which takes 12.5 minutes."""
    max_leap_seconds_s: float = 20.0
    """GPS time is 18 s ahead of UTC."""
    max_clock_rate_error: float = 0.005
    """Ten times the 500 ppm by which NTP slews the computer's clock."""
    max_latency_s: float = 3.0
    """The same as the shortest silence that is an outage."""
    max_resume_gap_s: float = 86_400.0
    """A log continues a saved state if it starts within this time after it."""
