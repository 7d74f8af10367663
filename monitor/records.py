"""The monitor's output records, one for each line of `watch --json`. See docs/records.md."""

from typing import Literal

from msgspec import UNSET, Struct, UnsetType

from .epoch import Fix

type Mode = Literal["acquiring", "training", "prediction"]
type Cause = Literal["no_fix", "dead_reckoning", "silence", "rejected"]
type Basis = Literal["lssvm", "physics", "coast"]
type Verdict = Literal["trusted", "suspect", "rejected", "none"]
type Reason = Literal[
    "jump", "frozen", "instruments", "time", "late", "signals", "receiver", "second_receiver",
    "velocity", "envelope", "reference", "altitude", "inertial",
]  # fmt: skip
type ClearedBy = Literal[
    "offset_reversed", "second_receiver", "reference", "within_bound", "signals_nominal", "operator"
]
type EvidenceSets = tuple[tuple[str, ...], ...]
type Accuracy = Literal["receiver", "hdop", "assumed"]
type LimitState = Literal["clear", "near", "passed"]
type Alarm = Literal["fix_doubted", "jamming", "limit_near", "limit_passed", "no_first_fix"]


class SatelliteCounts(Struct, gc=False):
    in_view: int | None
    tracked: int | None
    used: int | None


class Dop(Struct, gc=False):
    gdop: float
    pdop: float
    hdop: float
    vdop: float
    tdop: float
    upper_bound: bool
    """True if a used satellite had no azimuth and elevation and was excluded."""


class ReportedDop(Struct, gc=False):
    pdop: float | None
    hdop: float | None
    vdop: float | None


class GdopForecast(Struct, gc=False):
    value: float
    low: float
    high: float


class DopForecast(Struct, gc=False):
    pdop: float
    hdop: float
    vdop: float
    tdop: float


class Drift(Struct, gc=False, kw_only=True):
    elapsed_s: float
    radius95_m: float | None
    """`None` once the position can no longer be bounded; `seconds_to_limit` is then 0."""
    seconds_to_limit: float | None
    basis: Basis
    physics_radius95_m: float | None = None
    lssvm_radius95_m: float | None = None
    """The LSSVM's prediction, whether or not it passed the check against `physics_radius95_m`."""
    board_radius95_m: float | None = None
    lat_deg: float | None
    lon_deg: float | None
    motion: Literal["telemetry", "partial_telemetry", "dead_reckoning", "last_velocity", "unknown"]
    """The source of `heading_deg` and `speed_mps`."""
    heading_deg: float | None
    speed_mps: float | None
    fix_radius95_m: float
    """The last fix's contribution to `radius95_m`."""
    unit_scale: float | None = None
    """With an INS: the factor on its error budget's radius, estimated from the fixes that end outages."""
    added_radius95_m: float | None = None
    """With an INS: the inflation for unobserved manoeuvres, realignment and the platform's reported sigma."""


class Reckoning(Struct, gc=False):
    """A position that does not depend on a suspect fix. Its radius holds even if that fix is genuine."""

    lat_deg: float
    lon_deg: float
    radius95_m: float


class Trust(Struct, gc=False):
    """The verdict on this epoch's fix, and the position and 95% radius that navwatch outputs."""

    verdict: Verdict
    reasons: tuple[Reason, ...] = ()
    lat_deg: float | None = None
    lon_deg: float | None = None
    radius95_m: float | None = None
    """Valid whether the fix is genuine or false. `None` if the error cannot be bounded."""
    reserve_s: float | None = None
    jamming: bool | None = None
    position_from: Literal["fix", "unit", "coast", "second_receiver", "reference"] | None = None
    accuracy_from: Accuracy | None = None
    """The source of the accuracy of the last fix on which the position is based."""
    limit: LimitState = "clear"
    reckoning: Reckoning | UnsetType = UNSET
    """Set if the fix is suspect and `radius95_m` is bounded."""
    test_ratios: dict[str, float] | UnsetType = UNSET
    """With `--diagnostics`: the statistic of each test that could be made, divided by its threshold."""
    board_verdict: Verdict | UnsetType | None = UNSET
    """With `--board` and no INS: the board's own verdict, or `None` if its reply was late."""
    clearable_by: dict[str, EvidenceSets] | UnsetType = UNSET
    """With `--diagnostics`, for each test whose doubt is live: the sets of evidence that would end it."""


class BandLevel(Struct, gc=False):
    """The mean C/N0 of a band's three strongest satellites."""

    cn0_dbhz: float | None
    baseline_dbhz: float | None


class EpochRecord(Struct, gc=False, tag_field="type", tag="epoch"):
    t_s: float
    utc: str | None
    tod_s: float | None
    mode: Mode
    fix: Fix
    lat_deg: float | None
    lon_deg: float | None
    satellites: SatelliteCounts
    dop: Dop | None
    receiver_dop: ReportedDop | None
    gdop_forecast: GdopForecast | None
    dop_forecast: DopForecast | None
    model_updates: int
    trust: Trust
    drift: Drift | None
    signals: dict[str, BandLevel] | UnsetType = UNSET
    """With `--diagnostics`: by band, such as "GPS L1"."""


class Event(Struct, tag_field="type", tag="event"):
    """Base class of all events. Each subclass declares which optional fields its events set.

    All events share one `type` tag, so a decoder cannot select the subclass. It builds an `Event`, which
    therefore declares every field, and `__post_init__` sets the class from `EVENT_CLASSES[event]`.
    """

    t_s: float
    event: str
    utc: str | None = None
    lat_deg: float | None = None
    """With `lon_deg`, the position that navwatch output at `t_s`."""
    lon_deg: float | None = None
    name: str | UnsetType | None = UNSET
    """The monitor's `--name`. Without one it is `None` in alarm events, and unset in the others."""
    cause: Cause | UnsetType = UNSET
    duration_s: float | UnsetType = UNSET
    gdop_forecast: GdopForecast | UnsetType | None = UNSET
    true_gdop: float | UnsetType | None = UNSET
    limit_m: float | UnsetType = UNSET
    radius95_m: float | UnsetType | None = UNSET
    seconds_to_limit: float | UnsetType | None = UNSET
    basis: Basis | UnsetType = UNSET
    true_error_m: float | UnsetType | None = UNSET
    outside_radius: bool | UnsetType | None = UNSET
    source: str | UnsetType = UNSET
    reason: str | UnsetType | None = UNSET
    alarm: Alarm | UnsetType = UNSET
    verdict: Verdict | UnsetType = UNSET
    reasons: tuple[Reason, ...] | UnsetType = UNSET
    message: str | UnsetType = UNSET
    cleared_by: ClearedBy | UnsetType = UNSET
    bands: tuple[str, ...] | UnsetType = UNSET

    def __post_init__(self) -> None:
        if type(self) is Event:
            self.__class__ = EVENT_CLASSES.get(self.event, Event)


class OutageStart(Event, tag="event", kw_only=True):
    event: str = "outage_start"
    cause: Cause


class OutageEnd(Event, tag="event", kw_only=True):
    """The predictions for the time of the fix that ends the outage, and the values measured from that fix."""

    event: str = "outage_end"
    duration_s: float
    """Time from the first epoch without a fix to the fix that ends the outage."""
    cause: Cause
    gdop_forecast: GdopForecast | None
    true_gdop: float | None
    radius95_m: float | None
    basis: Basis
    true_error_m: float | None
    """Distance from the predicted position to the fix. `None` with no prediction or an untrusted fix."""
    outside_radius: bool | None


class LimitEvent(Event, tag="event", kw_only=True):
    limit_m: float
    radius95_m: float | None
    seconds_to_limit: float | None


class LinkEvent(Event, tag="event", kw_only=True):
    """A source, a board or an output was lost or restored, or the active receiver changed."""

    source: str
    reason: str | None = None


class TrustEvent(Event, tag="event", kw_only=True):
    """The verdict changed, or the operator accepted the fix."""

    verdict: Verdict
    reasons: tuple[Reason, ...]
    message: str
    """The evidence, as a sentence for the operator."""


class JammingEvent(Event, tag="event", kw_only=True):
    message: str


class AlarmEvent(Event, tag="event", kw_only=True):
    name: str | None = None
    alarm: Alarm
    verdict: Verdict = "none"
    """With `reasons`, those of the epoch at which the alarm changed."""
    reasons: tuple[Reason, ...] = ()
    message: str


EVENT_CLASSES: dict[str, type[Event]] = {
    "outage_start": OutageStart,
    "outage_end": OutageEnd,
    **dict.fromkeys(("limit_warning", "limit_exceeded", "limit_cleared"), LimitEvent),
    **dict.fromkeys(("source_lost", "source_restored", "source_switched"), LinkEvent),
    **dict.fromkeys(("board_lost", "board_restored", "output_lost", "output_restored"), LinkEvent),
    **dict.fromkeys(("sensor_excluded", "sensor_restored"), LinkEvent),
    **dict.fromkeys(("trust_changed", "fix_accepted"), TrustEvent),
    **dict.fromkeys(("jamming_start", "jamming_end"), JammingEvent),
    **dict.fromkeys(("alarm_raised", "alarm_cleared"), AlarmEvent),
}


class Summary(Struct, tag_field="type", tag="summary"):
    lines: int
    rejected: int
    """The number of corrupt lines and messages. `fixes_rejected` counts rejected fixes."""
    epochs: int
    outages: int
    rejected_by_kind: dict[str, int]
    duration_s: float
    outage_s: float
    simulated: bool
    fixes_suspect: int = 0
    fixes_rejected: int = 0
    alarms: int = 0
    outages_scored: int = 0
    radius_misses: int = 0
    """The number of scored outages that ended with a fix outside the radius."""


Record = EpochRecord | Event | Summary  # not a `type` alias, which `isinstance` rejects
