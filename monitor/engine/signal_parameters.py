"""The thresholds of the signal tests, with their units and sources. They are `Parameters.signals`."""

from dataclasses import dataclass
from typing import Final


@dataclass(frozen=True, eq=False, repr=False)
class SignalParameters:
    baseline_time_constant_s: float = 600.0
    """Longer than a street canyon or a jammer's power ramp, and shorter than a satellite's pass."""
    min_outdoor_cn0_dbhz: float = 33.0
    """A weaker antenna, such as one indoors, fades by as much as a jammer removes."""

    low_loss_db: float = 12.0
    """In the logs, an outdoor antenna's three strongest signals lose less than this between buildings."""
    low_duration_s: float = 3.0
    """A bridge passes in less time."""
    acquisition_duration_s: float = 45.0
    """The same before the first fix, since a starting receiver tracks its first satellites weakly."""
    jamming_loss_db: float = 20.0
    """Jamming at Jammertest took 23 dB. A roof takes 12 to 25 dB, and rarely this much at once."""
    min_tracked_fraction: float = 0.6
    """Of the baseline's satellite count. A tunnel hides satellites that a jammer only weakens."""
    nominal_loss_db: float = 7.0
    """Jamming ends below this loss. It is twice the variation of the level under an open sky."""
    nominal_spread_ratio: float = 1.7
    """Under a spoofer that follows jamming, the spread has been seen to double or triple."""
    min_natural_spread_db: float = 3.0
    """The spread of C/N0 under an open sky."""
    attenuation_fix_duration_s: float = 300.0
    """A loss through which the fix is continuous for this long is attenuation. At Jammertest it held 55 s."""

    imbalance_db: float = 15.0
    """Between the best band and the second worst. Jammertest's spoofer gives 25 to 40 dB."""
    single_band_margin_db: float = 7.0
    """Added for the worst band alone, since one system's best satellites can all be behind a building."""
    nominal_imbalance_db: float = 8.0
    """An imbalance ends below this. Half the threshold spans the lulls of the spoofer at Jammertest."""
    max_leading_band_loss_db: float = 10.0
    """If the best band has lost more, the antenna is obstructed and the bands fade independently."""
    min_band_satellite_count: float = 4.0
    min_single_band_satellite_count: float = 6.0
    """Baseline counts. With fewer, the level changes by 10 dB as one satellite sets."""

    gps_l1_residual_db: float = 1.9
    other_residual_db: float = 1.2
    """The least natural scatter about the fit. GPS satellites differ in power more than Galileo's do."""
    residual_quantile_sigmas: float = 2.33
    """The threshold is the 1% quantile of that scatter's estimate. Simulators give 0.3 to 0.8 dB."""
    nominal_residual_ratio: float = 1.6
    """A failure ends at this multiple of the threshold."""
    fading_residual_ratio: float = 0.45
    """Simulated fading reaches the threshold from a test ratio of 0.56 or more. Spoofers step from 0.1."""
    fading_level_change_db: float = 4.0
    """Meanwhile the mean C/N0 stays within 2.3 dB of its baseline. A spoofer's moves by up to 6 dB."""
    max_fading_sample_count: int = 60
    """Five minutes. In ten simulated days, fading kept the scatter below the threshold for up to 105 s."""
    min_residual_satellite_count: int = 7
    min_residual_cn0_dbhz: float = 27.0
    """Weaker signals are uniform because they are near the tracking threshold."""
    high_cn0_dbhz: float = 49.7
    high_cn0_spread_db: float = 2.0
    """A simple spoofer gives 50 dB-Hz with a spread under 1.6 dB. One Garmin does so at 49 dB-Hz."""

    noise_ratio: float = 2.0
    """With no effect on reception. An F9P's noise level varies by a factor of 1.8 in a city."""
    degraded_noise_ratio: float = 1.25
    """With degraded reception. A drone's is 1.15 at most when calm, and 1.4 to 1.7 when jammed."""
    degraded_agc_ratio: float = 1.4
    """The baseline over the count, with degraded reception. It reaches 1.17 in the nominal logs."""
    degraded_agc_loss_db: float = 8.0
    """The same for a phone's gain. It falls by up to 4.1 dB in the nominal logs."""
    degraded_sigma_ratio: float = 2.0
    """Reception is degraded at this multiple of the baseline's reported sigma. Jamming tripled a drone's."""

    network_margin_m: float = 5000.0
    network_radii: float = 3.0
    """Good fixes lie within 200 m of the network position, but a rural cell is kilometres wide."""
    network_latency_s: float = 60.0
    """A phone repeats a cached network position for this long, and sends one every 5 to 20 s."""


SIGNAL_PARAMETERS: Final = SignalParameters()
