"""Formats records as ASCII text for the operator: for the terminal view, text lines and the web pages."""

from operator import itemgetter
from typing import Final, Literal, NamedTuple

from msgspec import UNSET

from ..records import (
    Accuracy,
    AlarmEvent,
    Cause,
    ClearedBy,
    Drift,
    EpochRecord,
    Event,
    LimitEvent,
    LinkEvent,
    OutageEnd,
    OutageStart,
    Reason,
    Summary,
    Trust,
    TrustEvent,
)
from .console import escape_unprintable

type State = Literal[
    "trusted", "suspect", "rejected", "jammed", "no_fix", "no_data", "acquiring", "limit_near", "limit_passed"
]
type Level = Literal["good", "waiting", "caution", "warning", "danger"]

MIN_LISTED_RATIO_COUNT: Final = 3
STATE_LABELS: Final[dict[State, tuple[str, Level]]] = {
    "trusted": ("Position trusted", "good"),
    "acquiring": ("Waiting for a first fix", "waiting"),
    "suspect": ("Fix in doubt", "caution"),
    "no_fix": ("No fix", "caution"),
    "no_data": ("No data from the receiver", "caution"),
    "jammed": ("Jamming", "warning"),
    "limit_near": ("Nearing your limit", "warning"),
    "rejected": ("False fix refused", "danger"),
    "limit_passed": ("Past your limit", "danger"),
}
REASON_TEXTS: Final[dict[Reason, str]] = {
    "jump": "the position jumped",
    "frozen": "the position stands still while we are moving",
    "instruments": "the track disagrees with the instruments",
    "time": "the receiver's clock jumped",
    "late": "the fixes are arriving late",
    "signals": "the satellite signals are not as usual",
    "receiver": "the receiver doubts its own fix",
    "second_receiver": "the two receivers disagree",
    "velocity": "the position disagrees with its own velocity",
    "envelope": "this vehicle cannot move like that",
    "reference": "the fix is not at the antenna's position",
    "altitude": "the altitude jumped",
    "inertial": "the accelerometers did not measure a change of velocity",
}
CLEARED_BY_TEXTS: Final[dict[ClearedBy, str]] = {
    "offset_reversed": "the return to the trusted track",
    "second_receiver": "the second receiver",
    "reference": "the reference position",
    "within_bound": "a fix within the dead-reckoning bound",
    "signals_nominal": "normal signals",
    "operator": "the operator",
}
SENSOR_TEXTS: Final = {"instruments": "the compass and log", "second_receiver": "the second receiver"}
"""By the `source` of `sensor_excluded` and `sensor_restored`."""
CAUSE_TEXTS: Final[dict[Cause, str]] = {
    "no_fix": "no fix",
    "dead_reckoning": "dead reckoning",
    "silence": "silence",
    "rejected": "the fix was refused",
}
ACCURACY_TEXTS: Final[dict[Accuracy, str]] = {
    "receiver": "the receiver's own figure",
    "hdop": "estimated from HDOP",
    "assumed": "assumed",
}
POSITION_SOURCE_TEXTS: Final = {
    "fix": "the receiver's fix",
    "unit": "the inertial unit",
    "coast": "dead reckoning",
    "second_receiver": "the second receiver",
    "reference": "the antenna's reference position",
}


class Headline(NamedTuple):
    """The overall status of the position, shown on the first line."""

    state: State
    title: str
    level: Level
    detail: str
    """Other active states and the trust reasons. May be empty."""


def build_headline(record: EpochRecord, silent: bool = False) -> Headline:
    """Select the most severe active state. `silent` is `Epoch.silent`: no data was received."""
    trust, without_fix = record.trust, record.trust.verdict == "none"
    is_active_by_state: dict[State, bool] = {
        "rejected": trust.verdict == "rejected",
        "limit_passed": trust.limit == "passed",
        "limit_near": trust.limit == "near",
        "suspect": trust.verdict == "suspect",
        "jammed": bool(trust.jamming),
        "no_data": without_fix and silent,
        "acquiring": without_fix and not silent and record.mode == "acquiring",
        "no_fix": without_fix and not silent and record.mode != "acquiring",
    }
    state, *other_states = [state for state, is_active in is_active_by_state.items() if is_active] or [
        "trusted"
    ]
    detail = [
        *(STATE_LABELS[other][0].lower() for other in other_states),
        *(REASON_TEXTS[reason] for reason in trust.reasons),
    ]
    if state == "limit_passed" and trust.verdict == "trusted":
        detail.insert(0, "the fix is not accurate enough")
    return Headline(state, *STATE_LABELS[state], "; ".join(detail))


def has_independent_position(trust: Trust) -> bool:
    """Whether the position is not dead-reckoned in an outage, so that `Drift` does not describe it."""
    return trust.position_from in ("reference", "second_receiver")


def format_radius(trust: Trust) -> str:
    """Format `trust.radius95_m` and the source of that value."""
    if trust.radius95_m is None:
        return "error unknown"
    if trust.verdict == "trusted":
        basis = ACCURACY_TEXTS[trust.accuracy_from or "assumed"]
    elif trust.verdict == "suspect" and trust.position_from == "fix":
        basis = "true fix or not"
    else:
        basis = f"by {POSITION_SOURCE_TEXTS[trust.position_from or 'coast']}"
    return f"within {format_distance(trust.radius95_m)} ({basis})"


def format_ins_radius(drift: Drift | None) -> str:
    """Return "" unless `drift.radius95_m` refers to an INS position that is absent from the feed."""
    if not drift or drift.basis == "coast" or drift.lat_deg is not None:
        return ""
    radius = format_distance(drift.radius95_m)
    return f"the inertial unit's own position, which it does not send, is within {radius}"


def format_reserve(trust: Trust) -> str:
    return "over an hour" if trust.reserve_s is None else format_duration(trust.reserve_s)


def format_duration(duration_s: float) -> str:
    if duration_s < 10:
        return f"{duration_s:.3g} s"
    minutes, remainder_s = divmod(round(duration_s), 60)
    if minutes < 2:
        return f"{duration_s:.0f} s"
    return (
        f"{minutes} min {remainder_s:02d} s" if minutes < 60 else f"{minutes // 60} h {minutes % 60:02d} min"
    )


def format_distance(distance_m: float | None) -> str:
    if distance_m is None:
        return "unbounded"
    if distance_m >= 10_000:
        return f"{distance_m / 1000:.1f} km"
    if distance_m < 0.1:
        return f"{distance_m:.2f} m"
    return f"{distance_m:.1f} m" if distance_m < 100 else f"{distance_m:.0f} m"


def format_optional(value: float | None, format_spec: str = ".2f") -> str:
    return "-" if value is None else format(value, format_spec)


def format_time_to_limit(drift: Drift) -> str:
    if drift.seconds_to_limit is None:
        return "limit over an hour away"
    return (
        f"{format_duration(drift.seconds_to_limit)} to the limit"
        if drift.seconds_to_limit
        else "PAST THE LIMIT"
    )


def format_position(lat_deg: float | None, lon_deg: float | None) -> str:
    return "no position" if lat_deg is None or lon_deg is None else f"{lat_deg:.6f} {lon_deg:.6f}"


def format_board_verdict(trust: Trust) -> str:
    verdict = trust.board_verdict
    return "no fix" if verdict == "none" else verdict or "no reply"


def format_epoch(record: EpochRecord) -> str:
    satellites, forecast, drift, trust = record.satellites, record.gdop_forecast, record.drift, record.trust
    radius = "" if trust.lat_deg is None else f" {format_radius(trust)}"
    text = (
        f"{record.utc or '-'} {record.mode:10} {'no fix' if trust.verdict == 'none' else trust.verdict:8} "
        f"{format_position(trust.lat_deg, trust.lon_deg)}{radius}"
        f"  used {format_optional(satellites.used, 'd')}/{format_optional(satellites.in_view, 'd')}"
        f"  GDOP {format_optional(record.dop.gdop if record.dop else None)}"
        f"  forecast {format_optional(forecast.value if forecast else None)}"
    )
    if trust.reasons:
        text += f"  doubts: {', '.join(trust.reasons)}"
    if trust.board_verdict is not UNSET:
        text += f"  board: {format_board_verdict(trust)}"
    if trust.jamming:
        text += "  JAMMING"
    if drift and not has_independent_position(trust):
        board = "" if drift.board_radius95_m is None else f", board {format_distance(drift.board_radius95_m)}"
        radius = format_ins_radius(drift) or f"radius {format_distance(drift.radius95_m)}"
        text += f"  {radius} ({drift.basis}{board}), {format_time_to_limit(drift)}"
    elif trust.limit == "passed":
        text += "  PAST THE LIMIT"
    if trust.test_ratios:
        text += f"  test ratios: {format_test_ratios(trust.test_ratios)}"
    return text


def format_test_ratios(ratios: dict[str, float]) -> str:
    """List every failed test, highest ratio first, and pad the list to `MIN_LISTED_RATIO_COUNT` tests."""
    return ", ".join(
        f"{test} {ratio:.2f}{' FAILED' if ratio > 1 else ''}"
        for index, (test, ratio) in enumerate(sorted(ratios.items(), key=itemgetter(1), reverse=True))
        if ratio > 1 or index < MIN_LISTED_RATIO_COUNT
    )


def format_event(event: Event) -> str:
    if isinstance(event, OutageStart):
        return f"outage started: {CAUSE_TEXTS[event.cause]}"
    if isinstance(event, OutageEnd):
        return _format_outage_end(event)
    if isinstance(event, LimitEvent):
        radius = f"radius {format_distance(event.radius95_m)}, limit {format_distance(event.limit_m)}"
        if event.event == "limit_warning":
            return f"limit warning: {format_duration(event.seconds_to_limit or 0.0)} left ({radius})"
        return (
            f"{'LIMIT EXCEEDED' if event.event == 'limit_exceeded' else 'back within the limit'} ({radius})"
        )
    if isinstance(event, LinkEvent) and event.event in ("sensor_excluded", "sensor_restored"):
        return _format_sensor_event(event)
    name = event.event.replace("_", " ")
    if isinstance(event, LinkEvent):
        return escape_unprintable(f"{name}: {event.source}" + (f" ({event.reason})" if event.reason else ""))
    if isinstance(event, AlarmEvent) and event.event == "alarm_raised":
        name = "ALARM"
    elif isinstance(event, TrustEvent) and event.event == "trust_changed":
        name = "no fix" if event.verdict == "none" else f"fix {event.verdict}"
    return escape_unprintable(f"{name}: {event.message}" if event.message else name)


def _format_sensor_event(event: LinkEvent) -> str:
    sensor = SENSOR_TEXTS.get(event.source, event.source)
    if event.event == "sensor_restored":
        return escape_unprintable(f"sensor restored: the fix is checked against {sensor} again")
    reason = f" ({event.reason})" if event.reason else ""
    return escape_unprintable(f"sensor excluded: the fix is not checked against {sensor}{reason}")


def _format_outage_end(end: OutageEnd) -> str:
    text = f"fix back after {format_duration(end.duration_s)}: radius {format_distance(end.radius95_m)}"
    if end.true_error_m is not None:
        text += f", true {format_distance(end.true_error_m)}" + (
            " (OUTSIDE the radius)" if end.outside_radius else ""
        )
    if end.gdop_forecast:
        text += f"; GDOP {end.gdop_forecast.value:.2f}, true {format_optional(end.true_gdop)}"
    return text


def format_summary(summary: Summary) -> str:
    rejected_counts = ", ".join(
        f"{count} {kind.replace('_', ' ')}" for kind, count in summary.rejected_by_kind.items()
    )
    has_untrusted_fixes = summary.fixes_suspect or summary.fixes_rejected
    return (
        f"{'SIMULATED: ' if summary.simulated else ''}{_format_count(summary.epochs, 'epoch')} over "
        f"{format_duration(summary.duration_s)}; {_format_count(summary.outages, 'outage')}"
        + (f", {format_duration(summary.outage_s)} in all" if summary.outages else "")
        + (
            f"; fixes: {summary.fixes_suspect:,} suspect, {summary.fixes_rejected:,} rejected"
            if has_untrusted_fixes
            else ""
        )
        + (f"; {_format_count(summary.alarms, 'alarm')}" if summary.alarms else "")
        + (
            f"; {summary.radius_misses} of {summary.outages_scored} outside the radius"
            if summary.radius_misses
            else ""
        )
        + f"; {_format_count(summary.lines, 'line')}, {summary.rejected} damaged"
        + (f" ({rejected_counts})" if rejected_counts else "")
    )


def _format_count(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
