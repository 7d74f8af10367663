"""Computes the satellite fields of each record: counts, exact DOPs and the DOP forecast."""

from math import inf
from typing import Final

from navwatch.models.dop import Dops, compute_geometry
from navwatch.models.gdop.forecaster import Forecast, GdopForecaster
from navwatch.models.sky import NO_SATELLITES, NO_SKY, Satellites, Sky

from ...epoch import Epoch, ReceiverDop
from ...records import Dop, DopForecast, GdopForecast, ReportedDop, SatelliteCounts
from .satellite_propagator import SatellitePropagator

SUSPECT_REFRESH_INTERVAL_S: Final = 20.0
"""Maximum age of the forecast during suspect fixes.

The forecaster treats them as an outage, but their records have exact DOPs.
"""


class DopTracker:
    """Caches each result, because the sky, the used set and the forecast change only every few epochs."""

    def __init__(self, propagator: SatellitePropagator) -> None:
        self.counts = SatelliteCounts(None, None, None)
        self.dop: Dop | None = None
        self.receiver_dop: ReportedDop | None = None
        self.gdop_forecast: GdopForecast | None = None
        self.dop_forecast: DopForecast | None = None
        self.model_update_count = 0
        """Cumulative: it does not decrease when the forecaster is rolled back."""
        self._propagator = propagator
        self._reports_cn0 = False
        self._counts: tuple[int | None, int | None, int | None] = None, None, None
        self._receiver_dop: ReceiverDop | None = None
        self._sky = NO_SKY
        self._last_fix: Epoch | None = None
        self._dop_inputs: tuple[Sky, Satellites] = NO_SKY, NO_SATELLITES
        self._dop: Dop | None = None
        self._exact_dops: Dops | None = None
        self._forecast: Forecast | None = None
        self._forecast_t_s = -inf

    def process_epoch(
        self, epoch: Epoch, forecaster: GdopForecaster, in_outage: bool, is_suspect: bool
    ) -> None:
        """Update the results.

        In an outage, an `epoch.sky` without directions is set to the propagated sky.
        """
        sky, has_fix = epoch.sky, epoch.fix == "gnss"
        self._count_satellites(epoch, has_fix)
        if not _have_same_values(dop := epoch.receiver_dop, self._receiver_dop):
            self._receiver_dop = dop
            self.receiver_dop = None if dop is None else ReportedDop(dop.pdop, dop.hdop, dop.vdop)
        if sky is not self._sky and sky is not NO_SKY:
            self._sky = sky
            self._propagator.observe_sky(epoch)
        if has_fix:
            self._last_fix = epoch
        elif in_outage and not sky.directions_deg:
            # An almanac needs only the position and time.
            if self._last_fix and self._last_fix.sky is NO_SKY:
                self._propagator.observe_sky(self._last_fix)
            self._last_fix = None
            sky = epoch.sky = self._propagator.predict_sky(epoch)

        forecast = self._forecast
        if not (is_suspect and epoch.t_s - self._forecast_t_s < SUSPECT_REFRESH_INTERVAL_S):
            forecast = forecaster.predict_dops(epoch.t_s, sky, epoch.tracked, epoch.get_cn0_dbhz)
            self._forecast_t_s = epoch.t_s
        if forecast is not self._forecast:
            self._forecast = forecast
            self.gdop_forecast = self.dop_forecast = None
            if forecast:
                value, low, high, pdop, hdop, vdop, tdop = forecast
                self.gdop_forecast = GdopForecast(value, low, high)
                self.dop_forecast = DopForecast(pdop, hdop, vdop, tdop)
        if has_fix and (sky is not self._dop_inputs[0] or epoch.used is not self._dop_inputs[1]):
            self._compute_dop(sky, epoch.used)
        self.dop = self._dop if has_fix else None

    def train_forecaster(self, fix: Epoch, forecaster: GdopForecaster) -> None:
        """Train `forecaster` on a trusted fix. Call after `process_epoch`."""
        previous_update_count = forecaster.update_count
        forecaster.train_on_fix(fix.t_s, fix.sky, fix.tracked, fix.get_cn0_dbhz, fix.used, self._exact_dops)
        self.model_update_count += forecaster.update_count - previous_update_count

    def _count_satellites(self, epoch: Epoch, has_fix: bool) -> None:
        listed_count: int | None = None
        tracked_count: int | None = None
        if epoch.sky is not NO_SKY:
            self._reports_cn0 |= len(epoch.tracked) > 0
            listed_count = len(epoch.sky.listed)
            tracked_count = len(epoch.tracked) if self._reports_cn0 or not has_fix else None
        last_listed, last_tracked, last_used = self._counts
        # Equal small integers are one object, and `is` is the cheapest test of an optional value.
        if not (
            listed_count is last_listed and tracked_count is last_tracked and epoch.used_count is last_used
        ):
            self._counts = listed_count, tracked_count, epoch.used_count
            self.counts = SatelliteCounts(listed_count, tracked_count, epoch.used_count)

    def _compute_dop(self, sky: Sky, used: Satellites) -> None:
        self._dop_inputs = sky, used
        geometry = compute_geometry(sky, used)
        dops, upper_bound = geometry.dops, not geometry.is_complete
        self._dop = Dop(dops[0], dops[1], dops[2], dops[3], dops[4], upper_bound) if dops else None
        self._exact_dops = None if upper_bound else dops


def _have_same_values(first: ReceiverDop | None, second: ReceiverDop | None) -> bool:
    """Compiled, this is much faster than the generic `==` of a `Value`. No DOP is 0."""
    if first is None or second is None or first is second:
        return first is second
    return (
        (first.pdop or 0.0) == (second.pdop or 0.0)
        and (first.hdop or 0.0) == (second.hdop or 0.0)
        and (first.vdop or 0.0) == (second.vdop or 0.0)
    )
