"""Tracks one outage, and scores its predictions against the fix that ends it."""

from navwatch.models.earth import compute_distance_m

from ..epoch import Epoch
from ..records import Cause, Dop, Drift, GdopForecast, OutageEnd


class ActiveOutage:
    def __init__(self, start_s: float, cause: Cause) -> None:
        self.start_s, self.cause = start_s, cause
        self.can_be_scored = True
        self.was_silent = False
        """Whether the outage's latest epoch had `is_silent` set."""

    def create_end_event(
        self, fix: Epoch, drift: Drift, forecast: GdopForecast | None, dop: Dop | None, trusted: bool
    ) -> OutageEnd:
        """Build the end event. `drift` and `forecast` are predictions for `fix.t_s`, made without `fix`."""
        error_m = None
        # Such a fix was measured before `fix.t_s`.
        is_delayed_fix = fix.after_clock_step and self.was_silent
        if trusted and not is_delayed_fix and drift.lat_deg is not None and drift.lon_deg is not None:
            error_m = compute_distance_m(drift.lat_deg, drift.lon_deg, fix.lat_deg or 0.0, fix.lon_deg or 0.0)
        return OutageEnd(
            fix.t_s,
            duration_s=round(fix.t_s - self.start_s, 3),
            cause=self.cause,
            gdop_forecast=forecast,
            true_gdop=dop.gdop if dop and not dop.upper_bound else None,
            radius95_m=drift.radius95_m,
            basis=drift.basis,
            true_error_m=error_m,
            outside_radius=None
            if error_m is None or drift.radius95_m is None
            else error_m > drift.radius95_m,
        )
