"""Conversion of gpsd's JSON objects to reports."""

from functools import lru_cache, partial
from typing import Final

import msgspec

from navwatch.models.sky import SYSTEM_STRIDE, System

from ..bands import PRIMARY_BANDS
from ..epoch import Fix, ReceiverDop, ReceiverStatus
from ..tracked_signals import TrackedSignals
from .gpsd_objects import GpsdObject, GpsdSatellite
from .nmea.error_estimates import compute_circle_sigma_m
from .nmea.gsv import MAX_SNR_DBHZ, is_valid_direction
from .nmea.numbering import list_candidate_satellites
from .reports import (
    AccuracyReport,
    FixReport,
    MotionReport,
    Report,
    SignalReport,
    SkyReport,
    StatusReport,
    UsedReport,
)
from .timing.timestamps import parse_timestamp, to_day_and_tod_ms
from .ubx.signals import BAND_BY_SIGID
from .ubx.sky import SYSTEM_BY_GNSSID

GPSD_DECODER: Final = msgspec.json.Decoder(GpsdObject)
GPSD_CLASSES: Final = ("TPV", "SKY", "GST", "ATT")
_FIX_BY_STATUS: Final[dict[int, Fix]] = {5: "dead_reckoning", 8: "none"}  # 8 is simulated.
_MODE_UNKNOWN: Final = 0
_MODE_2D: Final = 2
_MAX_DEVICES: Final = 16


class _DeviceState:
    """Per-device state. For an NMEA receiver, gpsd sends a cumulative SKY per system before the TPV."""

    def __init__(self, receiver: str) -> None:
        self.receiver = receiver
        self.fix_time: str | None = None
        self.sky_count_since_fix = 0
        self.sky_precedes_fix = False
        self.next_sky: GpsdObject | None = None
        self.used_count: int | None = None


class GpsdReader:
    """The first device that reports is the main receiver, and any other is named by its path."""

    def __init__(self) -> None:
        self._devices: dict[str, _DeviceState] = {}

    def read(self, item: GpsdObject) -> list[Report]:
        """Raises `ValueError` if `item.time` is invalid."""
        if item.kind == "ATT":
            return [_build_motion_report(item)]
        device = self._devices.get(item.device)
        if device is None:
            if len(self._devices) >= _MAX_DEVICES:
                return []
            device = self._devices[item.device] = _DeviceState(item.device if self._devices else "")
        if item.kind == "TPV":
            return _read_tpv(item, device)
        if item.kind == "SKY":
            return _read_sky(item, device)
        sigma_m = compute_circle_sigma_m((item.major, item.minor), (item.lat, item.lon))
        return [] if sigma_m is None else [AccuracyReport(receiver=device.receiver, sigma_m=sigma_m)]


def _read_tpv(tpv: GpsdObject, device: _DeviceState) -> list[Report]:
    fix: Fix = _FIX_BY_STATUS.get(tpv.status, "gnss") if tpv.mode >= _MODE_2D else "none"
    if fix != "none" and tpv.lat is None and (tpv.time is None or tpv.time != device.fix_time):
        return []  # A TPV may omit the position, which does not indicate loss of the fix.
    if tpv.mode == _MODE_UNKNOWN and tpv.time is not None and tpv.time == device.fix_time:
        return []
    report = FixReport(fix=fix, lat_deg=tpv.lat, lon_deg=tpv.lon, is_2d=tpv.mode == _MODE_2D)
    report.receiver, report.altitude_m = device.receiver, tpv.alt_msl
    report.speed_mps, report.course_deg, report.used_count = tpv.speed, tpv.track, device.used_count
    if tpv.time:
        report.day, report.tod_ms = to_day_and_tod_ms(parse_timestamp(tpv.time))
    reports: list[Report] = [report]
    if tpv.jam is not None and tpv.jam >= 0:
        reports.append(StatusReport(receiver=device.receiver, status=ReceiverStatus(noise_level=tpv.jam)))
    if device.next_sky is not None:
        reports += _build_sky_reports(device.next_sky, device.receiver)
    device.sky_precedes_fix |= device.sky_count_since_fix > 1
    device.sky_count_since_fix, device.next_sky, device.fix_time = 0, None, tpv.time
    return reports


def _read_sky(sky: GpsdObject, device: _DeviceState) -> list[Report]:
    # `uSat` is used only without a satellite list. It follows its TPV, so it is applied to the next fix.
    device.used_count = sky.used_count or None if sky.satellites is None else None
    if sky.satellites is None and sky.listed_count != 0:
        if not (sky.pdop or sky.hdop or sky.vdop):
            return []
        return [UsedReport(receiver=device.receiver, dop=ReceiverDop(sky.pdop, sky.hdop, sky.vdop))]
    device.sky_count_since_fix += 1
    if device.sky_precedes_fix and not (sky.time and sky.time == device.fix_time):
        device.next_sky = sky
        return []
    return _build_sky_reports(sky, device.receiver)


def _build_sky_reports(sky: GpsdObject, receiver: str) -> list[Report]:
    listed: list[int] = []
    used: list[int] = []
    directions_deg: dict[int, tuple[float, float]] = {}
    snr_dbhz: dict[int, float] = {}
    entries: list[GpsdSatellite] = sky.satellites or []
    has_signal_ids = False
    for entry in entries:  # A satellite may have one entry per signal.
        sat = resolve_satellite(entry.gnssid, entry.svid, entry.prn)
        if not sat:
            continue
        listed.append(sat)
        has_signal_ids = has_signal_ids or entry.sigid != 0
        if entry.used:
            used.append(sat)
        azimuth_deg, elevation_deg, cn0_dbhz = entry.az, entry.el, entry.ss
        if (
            azimuth_deg is not None
            and elevation_deg is not None
            and is_valid_direction(azimuth_deg, elevation_deg)
        ):
            directions_deg[sat] = azimuth_deg % 360, elevation_deg
        if cn0_dbhz is not None and snr_dbhz.get(sat, 0.0) < cn0_dbhz < MAX_SNR_DBHZ:
            snr_dbhz[sat] = cn0_dbhz
    reports: list[Report] = [
        SkyReport(
            receiver=receiver,
            listed=frozenset(listed),
            directions_deg=directions_deg,
            tracked=frozenset(snr_dbhz),
            get_cn0_dbhz=snr_dbhz.copy,
        ),
        UsedReport(receiver=receiver, used=frozenset(used), dop=ReceiverDop(sky.pdop, sky.hdop, sky.vdop)),
    ]
    if has_signal_ids:
        reports.append(SignalReport(receiver=receiver, parse_signals=partial(_parse_signals, entries)))
    return reports


def _parse_signals(entries: list[GpsdSatellite]) -> TrackedSignals:
    signals = TrackedSignals()
    for entry in entries:
        sat = resolve_satellite(entry.gnssid, entry.svid, entry.prn)
        if sat and entry.ss is not None and 0 < entry.ss < MAX_SNR_DBHZ:
            system = sat // SYSTEM_STRIDE
            band = BAND_BY_SIGID.get((system, entry.sigid)) or PRIMARY_BANDS[system]
            signals.add_signal(band, sat, entry.ss)
    return signals


@lru_cache(maxsize=1024)
def resolve_satellite(gnssid: int | None, svid: int | None, prn: int) -> int:
    """Return the satellite id, or 0 if there is none. Uses `prn` if `gnssid` or `svid` is unknown."""
    system = None if gnssid is None else SYSTEM_BY_GNSSID.get(gnssid)
    if system is None or not svid:
        satellite_ids = list_candidate_satellites(None, prn)
    else:
        satellite_ids = list_candidate_satellites(None if system is System.SBAS else system, svid)
    return satellite_ids[0] if satellite_ids else 0


def _build_motion_report(att: GpsdObject) -> MotionReport:
    readings = {
        "heading_deg": att.heading,
        "magnetic_heading_deg": att.mheading,
        "turn_rate_deg_s": None if att.rot is None else att.rot / 60,
        "pitch_deg": att.pitch,
        "roll_deg": att.roll,
    }
    return MotionReport(readings={name: value for name, value in readings.items() if value is not None})
