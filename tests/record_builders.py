"""Builders of `(records, epochs)` batches, to put an output into any state."""

import math
from copy import replace

from navwatch.models.earth import move_position
from navwatch.models.sky import Sky
from navwatch.monitor.epoch import Epoch, ReceiverDop
from navwatch.monitor.records import (
    AlarmEvent,
    Dop,
    Drift,
    EpochRecord,
    GdopForecast,
    LinkEvent,
    OutageEnd,
    OutageStart,
    ReportedDop,
    SatelliteCounts,
    Summary,
    Trust,
    TrustEvent,
)

DIRECTIONS_DEG = {1001: (0, 60), 1007: (90, 30), 1012: (185, 45), 2003: (270, 15), 3011: (315, 5)}
SNR_DBHZ = {1001: 47, 1007: 38, 1012: 42, 2003: 31}
SKY = Sky(frozenset(DIRECTIONS_DEG), DIRECTIONS_DEG)
FORECAST = GdopForecast(2.1, 1.8, 2.6)
NOON_UNIX_S = 1_718_452_800  # 15 June 2024


def compute_position_deg(t_s):
    """Due east at 5 m/s, across the date line."""
    return move_position(-16.5, 179.999, 0, 5 * t_s)


def make_epoch(t_s, fix, drift=None, gdop=2.0, position=None, mode=None, **trust_fields):
    """Return the arguments of `Sink.write` for one epoch. `trust_fields` override fields of its `Trust`."""
    lat_deg, lon_deg = (None, None) if fix == "none" else position or compute_position_deg(t_s)
    used = frozenset(SNR_DBHZ if fix == "gnss" else ())
    epoch = Epoch(
        t_s, (43_200 + t_s) % 86_400, None, NOON_UNIX_S + t_s, fix, lat_deg, lon_deg,
        receiver_dop=ReceiverDop(1.7, 1.0, 1.4), sky=SKY, tracked=frozenset(SNR_DBHZ),
        get_cn0_dbhz=SNR_DBHZ.copy, used=used, used_count=len(used),
    )  # fmt: skip
    mode = mode or ("training" if fix == "gnss" else "prediction")
    dop = Dop(gdop, 0.9 * gdop, 0.5 * gdop, 0.7 * gdop, 0.4 * gdop, False) if fix == "gnss" else None
    trust = Trust("none")
    if drift:
        limit = "clear" if drift.seconds_to_limit != 0 else "passed"
        trust = Trust(
            "none", (), drift.lat_deg, drift.lon_deg, drift.radius95_m, None, None, "coast", "hdop", limit
        )
    elif fix == "gnss":
        trust = Trust("trusted", (), lat_deg, lon_deg, 5.2, 95.0, False, "fix", "hdop")
    trust = replace(trust, **trust_fields)
    record = EpochRecord(
        t_s, None, epoch.tod_s, mode, fix, lat_deg, lon_deg, SatelliteCounts(5, 4, len(used)),
        dop, ReportedDop(1.7, 1.0, 1.4), FORECAST, None, 0, trust, drift,
    )  # fmt: skip
    return [record], [epoch]


def make_trusted(t_s, **options):
    return make_epoch(t_s, "gnss", **options)


def make_suspect(t_s, radius95_m=60.0, reasons=("instruments",)):
    return make_trusted(t_s, verdict="suspect", reasons=reasons, radius95_m=radius95_m)


def make_rejected(t_s, radius95_m=20.0, reasons=("jump",)):
    """The reported position is 20 km north of the dead-reckoning estimate."""
    drift, false_position = (
        _make_drift(t_s, radius95_m, 83.0, True),
        move_position(*compute_position_deg(t_s), 20_000, 0),
    )
    return make_trusted(
        t_s, drift=drift, position=false_position, mode="prediction", verdict="rejected", reasons=reasons
    )


def make_coasting(t_s, radius95_m, seconds_to_limit=83.0, has_position=True, **trust_fields):
    return make_epoch(
        t_s, "none", _make_drift(t_s, radius95_m, seconds_to_limit, has_position), **trust_fields
    )


def _make_drift(t_s, radius95_m, seconds_to_limit, has_position):
    lat_deg, lon_deg = compute_position_deg(t_s) if has_position else (None, None)
    return Drift(
        elapsed_s=12.0, radius95_m=radius95_m, seconds_to_limit=seconds_to_limit, basis="coast",
        lat_deg=lat_deg, lon_deg=lon_deg, motion="last_velocity", heading_deg=80.0, speed_mps=4.0,
        fix_radius95_m=5.0,
    )  # fmt: skip


def make_alarm(t_s, event="alarm_raised", kind="fix_doubted", message="The position jumped 20 km."):
    return [AlarmEvent(t_s, event, alarm=kind, message=message)], []


def make_trust_event(t_s, verdict, event="trust_changed", message="A test failed.", **fields):
    return [TrustEvent(t_s, event, verdict=verdict, reasons=(), message=message, **fields)], []


def make_sensor_event(t_s, event, source="instruments", reason=None):
    return [LinkEvent(t_s, event, source=source, reason=reason)], []


def make_reference_position(t_s):
    """A rejected fix of a fixed antenna, after dead reckoning has passed the limit."""
    [record], epochs = make_rejected(t_s, reasons=("reference",))
    trust = replace(record.trust, position_from="reference", radius95_m=2.0)
    return [replace(record, trust=trust, drift=_make_drift(t_s, 500.0, 0, True))], epochs


def make_outage_start(t_s, cause="no_fix"):
    return [OutageStart(t_s, cause=cause)], []


def make_outage_end(t_s, duration_s, radius95_m=40.0, true_error_m=12.0):
    end = OutageEnd(
        t_s, duration_s=duration_s, cause="no_fix", gdop_forecast=FORECAST, true_gdop=math.e,
        radius95_m=radius95_m, basis="coast", true_error_m=true_error_m,
        outside_radius=true_error_m > radius95_m,
    )  # fmt: skip
    return [end], []


def make_summary(duration_s, outage_s=0.0, **rejected_by_kind):
    return [
        Summary(1000, sum(rejected_by_kind.values()), 100, 0, rejected_by_kind, duration_s, outage_s, False)
    ], []


def write_batches(sink, *batches):
    for records, epochs in batches:
        sink.write(records, epochs)
