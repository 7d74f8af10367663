"""Applies a `Change` to a gpsd JSON report."""

from typing import Any, Final

from msgspec.structs import astuple

from navwatch.models.sky import SYSTEM_STRIDE

from ...decode.gpsd_json import resolve_satellite
from ...decode.timing.timestamps import format_timestamp, parse_timestamp
from ...decode.ubx.signals import BAND_BY_SIGID
from ..changes import Change, ReportedFix

type Report = dict[str, Any]

_FIX_INDEPENDENT_CLASSES: Final = ("ATT", "IMU", "DEVICE", "DEVICES", "VERSION", "WATCH")
_CLASSES_KEPT_WITH_FALSE_FIX: Final = ("SKY", "GST", "PPS", "TOFF")
_KEYS_KEPT_WITHOUT_FIX: Final = ("class", "device", "time", "nSat")
_SATELLITE_KEYS: Final = ("PRN", "gnssid", "svid", "sigid", "freqid", "az", "el", "ss", "health")
_TRUE_FIX_KEY_PREFIXES: Final = (
    "ecef",
    "vel",
    "rel",
    "base",
    "magtrack",
)  # TPV keys that reveal the true fix
_ALTITUDE_KEYS: Final = ("altMSL", "alt", "altHAE")  # The decoder reads the first.
_MODE_NO_FIX: Final = 1
_MODE_2D: Final = 2
_STATUS_DEAD_RECKONING: Final = 5


def edit_report(report: Report, change: Change) -> Report | None:
    """Return the edited report, or `None` to drop it."""
    report_class, edited = report["class"], dict(report)
    if change.clock_offset_s and isinstance(report.get("time"), str):
        edited["time"] = format_timestamp(parse_timestamp(report["time"]).timestamp() + change.clock_offset_s)
    if report_class == "SKY" and "satellites" in report and change.modifies_cn0:
        edited["satellites"] = [_apply_cn0_change(satellite, change) for satellite in report["satellites"]]
        if change.unusable_satellites and "uSat" in report:
            edited["uSat"] = sum(bool(satellite.get("used")) for satellite in edited["satellites"])
    if report_class in _FIX_INDEPENDENT_CLASSES or _is_other_vessel(report):
        return edited
    if change.outage:
        is_kept = not change.is_silence and report_class in ("TPV", "SKY")
        return _remove_fix(edited, change.position) if is_kept else None
    if change.position and report_class == "TPV":
        false_fields = _build_position_fields(change.position) | _build_altitude_fields(
            report, change.position
        )
        fields = {
            key: false_fields.get(key, value)
            for key, value in edited.items()
            if not key.startswith(_TRUE_FIX_KEY_PREFIXES)
        }
        return {key: value for key, value in fields.items() if value is not None}
    return None if change.position and report_class not in _CLASSES_KEPT_WITH_FALSE_FIX else edited


def _is_other_vessel(report: Report) -> bool:
    return bool(report["class"] == "AIS" and not report.get("own"))


def _apply_cn0_change(satellite: Report, change: Change) -> Report:
    if not satellite.get("ss"):
        return satellite
    sat = resolve_satellite(satellite.get("gnssid"), satellite.get("svid"), satellite.get("PRN", 0))
    band = BAND_BY_SIGID.get((sat // SYSTEM_STRIDE, satellite.get("sigid", 0)))
    edited = satellite | {
        "ss": change.compute_cn0_dbhz(satellite["ss"], sat, band, satellite.get("az")) or 0.0
    }
    return edited | {"used": False} if sat in change.unusable_satellites else edited


def _remove_fix(report: Report, estimate: ReportedFix | None) -> Report:
    edited: Report = {key: report[key] for key in _KEYS_KEPT_WITHOUT_FIX if key in report}
    if report["class"] == "TPV" and estimate:
        edited |= {"mode": _MODE_2D, "status": _STATUS_DEAD_RECKONING} | _build_position_fields(estimate)
    elif report["class"] == "TPV":
        edited["mode"] = _MODE_NO_FIX
    elif "satellites" in report:
        edited["uSat"] = 0
        edited["satellites"] = [
            {key: satellite[key] for key in _SATELLITE_KEYS if key in satellite} | {"used": False}
            for satellite in report["satellites"]
        ]
    return edited


def _build_position_fields(position: ReportedFix) -> Report:
    lat_deg, lon_deg, _, speed_mps, course_deg = astuple(position)
    return {"lat": round(lat_deg, 9), "lon": round(lon_deg, 9), "speed": speed_mps, "track": course_deg}


def _build_altitude_fields(report: Report, position: ReportedFix) -> Report:
    """Shift every altitude of a TPV report equally, which preserves the geoid height."""
    altitudes_m = {key: report[key] for key in _ALTITUDE_KEYS if isinstance(report.get(key), int | float)}
    if position.altitude_m is None or not altitudes_m:
        return {}
    shift_m = position.altitude_m - next(iter(altitudes_m.values()))
    return {key: round(altitude_m + shift_m, 4) for key, altitude_m in altitudes_m.items()}
