"""Outages as table rows: time, position and cause, and each prediction with its measured value."""

from msgspec import Struct

from ..records import Cause, Drift, EpochRecord, Event, OutageEnd, OutageStart, Trust
from .series import round_up_m


class OwnPosition(Struct):
    """The bound of `Trust`."""

    radius95_m: float | None = None
    limit_passed_s: float | None = None


class OutageRow(Struct, omit_defaults=True):
    number: int
    start_s: float
    position_deg: tuple[float, float] | None
    cause: Cause
    duration_s: float = 0.0
    ended: bool = False
    lasts_to_log_end: bool = False
    limit_passed_s: float | None = None
    limit_passed_in_gap: bool = False
    """A gap has no records, so `limit_passed_s` is then the end of the gap."""
    radius95_m: float | None = None
    """With `limit_passed_s`, of `Drift`: the prediction that the returning fix scores."""
    is_ins_radius: bool = False
    own_position: OwnPosition | None = None
    """Set if navwatch's position was at some time not the one that `Drift` describes."""
    true_error_m: float | None = None
    outside_radius: bool | None = None
    unscored_reason: str | None = None
    gdop_forecast: tuple[float, float, float] | None = None
    """The value, and the lower and upper bounds of its interval."""
    true_gdop: float | None = None


class OutageTotals(Struct):
    outage_count: int = 0
    longest_s: float = 0.0
    scored_count: int = 0
    """The number of outages whose true error is known."""
    inside_radius_count: int = 0
    gdop_scored_count: int = 0
    gdop_inside_interval_count: int = 0


class OutageLog:
    """Builds the rows. `rows` is unbounded: the caller removes rows."""

    def __init__(self) -> None:
        self.rows: list[OutageRow] = []
        self.totals = OutageTotals()
        self._open_row: OutageRow | None = None
        self._unscored_row: OutageRow | None = None
        """An outage that just ended without a true error. The next epoch record gives the reason."""
        self._has_centre = True

    def add_event(self, event: Event) -> None:
        if isinstance(event, OutageStart):
            self.totals.outage_count += 1
            position_deg = round_position_deg(event.lat_deg, event.lon_deg)
            self._open_row = OutageRow(
                self.totals.outage_count, round(event.t_s, 3), position_deg, event.cause
            )
            self.rows.append(self._open_row)
        elif self._open_row and event.event == "fix_accepted":
            self._open_row.unscored_reason = "the operator accepted the fix"
        elif self._open_row and isinstance(event, OutageEnd):
            self._close_row(self._open_row, event)
        elif self._open_row and event.event == "limit_exceeded" and self._open_row.limit_passed_s is None:
            self._open_row.limit_passed_s, self._open_row.limit_passed_in_gap = event.t_s, True

    def add_epoch(self, record: EpochRecord, is_after_gap: bool) -> None:
        if self._open_row and record.drift:
            self._extend_row(self._open_row, record.t_s - self._open_row.start_s, record.drift.radius95_m)
            _update_own_position(self._open_row, record.t_s, record.trust, record.drift)
            self._has_centre = record.drift.lat_deg is not None
            if record.drift.seconds_to_limit == 0 and self._open_row.limit_passed_s is None:
                self._open_row.limit_passed_s, self._open_row.limit_passed_in_gap = record.t_s, is_after_gap
        elif self._unscored_row:
            self._unscored_row.unscored_reason, self._unscored_row = self._get_unscored_reason(record), None

    def end_segment(self) -> None:
        if self._open_row:
            self._open_row.lasts_to_log_end = True
            self._open_row.unscored_reason, self._open_row = "the feed ended first", None

    def _get_unscored_reason(self, first_record: EpochRecord) -> str:
        if first_record.trust.verdict != "trusted":
            return "the returning fix was in doubt"
        if not self._has_centre:
            return "the inertial unit sent no position"
        return "the returning fix was old, or had to be taken on trust"

    def _close_row(self, row: OutageRow, event: OutageEnd) -> None:
        self._open_row = None
        self._extend_row(row, event.duration_s, event.radius95_m)
        row.start_s = round(event.t_s - event.duration_s, 3)  # live silence is detected with a delay
        row.ended, row.outside_radius, row.is_ins_radius = True, event.outside_radius, event.basis != "coast"
        row.true_error_m = round_up_m(event.true_error_m)
        row.true_gdop = None if event.true_gdop is None else round(event.true_gdop, 2)
        if event.outside_radius is not None:
            self.totals.scored_count += 1
            self.totals.inside_radius_count += not event.outside_radius
        elif event.radius95_m is None:
            row.unscored_reason = "there was no radius"
        elif row.unscored_reason is None:
            self._unscored_row = row
        if forecast := event.gdop_forecast:
            row.gdop_forecast = round(forecast.value, 2), round(forecast.low, 2), round(forecast.high, 2)
            if event.true_gdop is not None:
                self.totals.gdop_scored_count += 1
                self.totals.gdop_inside_interval_count += forecast.low <= event.true_gdop <= forecast.high

    def _extend_row(self, row: OutageRow, duration_s: float, radius95_m: float | None) -> None:
        row.duration_s, row.radius95_m = round(duration_s, 3), round_up_m(radius95_m)
        self.totals.longest_s = max(self.totals.longest_s, row.duration_s)


def _update_own_position(row: OutageRow, t_s: float, trust: Trust, drift: Drift) -> None:
    row.is_ins_radius = drift.basis != "coast"
    if row.own_position is None and trust.position_from != ("unit" if row.is_ins_radius else "coast"):
        row.own_position = OwnPosition(limit_passed_s=row.limit_passed_s)
    if own := row.own_position:
        own.radius95_m = round_up_m(trust.radius95_m)
        if trust.limit == "passed" and own.limit_passed_s is None:
            own.limit_passed_s = t_s


def round_position_deg(lat_deg: float | None, lon_deg: float | None) -> tuple[float, float] | None:
    return None if lat_deg is None or lon_deg is None else (round(lat_deg, 6), round(lon_deg, 6))
