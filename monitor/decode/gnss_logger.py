"""The text log of Android's GnssLogger: CSV whose first field names the row. Comments name the columns."""

from collections.abc import Iterable
from math import isfinite
from typing import Final

from navwatch.models.dop import CIRCLE_95_SIGMAS
from navwatch.models.sky import System

from ..bands import PRIMARY_BANDS, find_nearest_band
from ..epoch import NetworkPosition, ReceiverStatus, RfLevels
from ..tracked_signals import TrackedSignals
from .lines import MAX_LINE_BYTES
from .nmea.gsv import MAX_SNR_DBHZ, is_valid_direction
from .nmea.numbering import list_candidate_satellites
from .reports import (
    AccuracyReport,
    FixReport,
    NetworkPositionReport,
    Report,
    SignalReport,
    SkyReport,
    StatusReport,
    UsedReport,
)
from .timing.timestamps import DAY_MS, is_utc

_SYSTEM_BY_CONSTELLATION: Final = {
    "1": System.GPS,
    "2": System.SBAS,
    "3": System.GLONASS,
    "4": System.QZSS,
    "5": System.BEIDOU,
    "6": System.GALILEO,
    "7": System.NAVIC,
}
_COLUMN_BY_VERSION_1_NAME: Final = {
    "Latitude": "LatitudeDegrees",
    "Longitude": "LongitudeDegrees",
    "Altitude": "AltitudeMeters",
    "Speed": "SpeedMps",
    "Accuracy": "AccuracyMeters",
    "Bearing": "BearingDegrees",
    "(UTC)TimeInMs": "UnixTimeMillis",
}
_ROW_KINDS: Final = ("Fix", "Status", "Raw", "Agc")
_CIRCLE_68_SIGMAS: Final = 1.51
"""Android's accuracy is the radius that holds 68% of the positions."""
_MAX_BLOCK_ROW_COUNT: Final = 512

type _Row = dict[str, str]


class GnssLoggerReader:
    """The sky is a block of Status rows, one for each signal. A log with no Status rows has Raw rows."""

    def __init__(self) -> None:
        self.name = "gnsslogger"
        self.message_count = 0
        self.corrupt_count = 0
        self._partial_line = b""
        self._columns: dict[str, list[str]] = {}
        self._block: list[_Row] = []
        self._rf_levels: dict[str, RfLevels] = {}
        self._has_status = self._is_sky_due = False

    def matches_header(self, head: bytes) -> bool:
        is_comment = head.removeprefix(b"\xef\xbb\xbf").startswith(b"#")
        return is_comment and (b"# Header Description:" in head or b"# Fix,Provider," in head)

    def feed_bytes(self, data: bytes) -> Iterable[Report]:
        *lines, partial_line = (self._partial_line + data).replace(b"\r", b"\n").split(b"\n")
        self._partial_line = partial_line[:MAX_LINE_BYTES]
        reports: list[Report] = []
        for line in lines:
            try:
                self._read_line(line.decode("utf-8-sig", "replace").strip(), reports)
            except ValueError, KeyError:
                self.corrupt_count += 1
        return reports

    def finish_log(self) -> Iterable[Report]:
        return [*self.feed_bytes(b"\n"), *self._close_block()]

    def _read_line(self, line: str, reports: list[Report]) -> None:
        kind, *fields = line.removeprefix("#").strip().split(",")
        if line.startswith("#"):
            if kind in _ROW_KINDS:
                self._columns[kind] = [_COLUMN_BY_VERSION_1_NAME.get(name, name.strip()) for name in fields]
            return
        self.message_count += bool(line)
        if kind not in _ROW_KINDS:
            return
        row = dict(zip(self._columns[kind], fields, strict=False))
        self._read_agc(row)
        if kind == "Agc" or (kind == "Raw" and self._has_status):
            return
        if kind == "Fix":
            fix_reports = _read_fix(row)
            if any(isinstance(report, FixReport) for report in fix_reports):
                reports += self._close_block()
                self._is_sky_due = True
            reports += fix_reports
            return
        if kind == "Status" and not self._has_status:
            self._has_status, self._block = True, []
        if self._has_status:
            is_first = row["SignalIndex"] == "0"
        else:
            is_first = bool(self._block) and row["TimeNanos"] != self._block[0].get("TimeNanos")
        if is_first or len(self._block) >= _MAX_BLOCK_ROW_COUNT:
            reports += self._close_block()
        self._block.append(row)

    def _read_agc(self, row: _Row) -> None:
        """From an Agc or a Raw row. A phone's systems differ in gain, even on one frequency."""
        agc_db, system = (
            _parse_number(row, "AgcDb"),
            _SYSTEM_BY_CONSTELLATION.get(row.get("ConstellationType", "")),
        )
        if agc_db is not None and system is not None:
            self._rf_levels[_find_band(row, system)] = RfLevels(None, None, agc_db)

    def _close_block(self) -> list[Report]:
        """A fix takes the first block after it. Status rows have no time while the phone has no fix."""
        block, self._block = self._block, []
        if not block:
            return []
        is_sky_due, self._is_sky_due = self._is_sky_due, False
        if not is_sky_due and (not self._has_status or block[0].get("UnixTimeMillis")):
            return []
        try:
            reports = [*([] if is_sky_due else [FixReport(fix="none")]), *_build_sky_reports(block)]
        except ValueError, KeyError:
            self.corrupt_count += 1
            return []
        if self._rf_levels:
            reports.append(StatusReport(status=ReceiverStatus(rf_levels=self._rf_levels)))
            self._rf_levels = {}
        return reports


def _parse_number(row: _Row, column: str) -> float | None:
    """`None` if the field is empty, absent or not finite."""
    text = row.get(column)
    return float(text) if text and isfinite(float(text)) else None


def _find_band(row: _Row, system: System) -> str:
    frequency_hz = _parse_number(row, "CarrierFrequencyHz")
    return find_nearest_band(system, frequency_hz / 1e6) if frequency_hz else PRIMARY_BANDS[system]


def _read_fix(row: _Row) -> list[Report]:
    """The fused provider is ignored, since it blends the receiver with the network."""
    provider = row["Provider"].lower()
    lat_deg, lon_deg = float(row["LatitudeDegrees"]), float(row["LongitudeDegrees"])
    unix_ms, accuracy_m = int(row["UnixTimeMillis"]), _parse_number(row, "AccuracyMeters") or 0.0
    if not (abs(lat_deg) <= 90 and abs(lon_deg) <= 180 and is_utc(unix_ms)):
        raise ValueError(f"The position {lat_deg}, {lon_deg} or the time {unix_ms} ms is out of range.")
    sigma_m = accuracy_m / _CIRCLE_68_SIGMAS
    if provider in ("nlp", "network") and sigma_m > 0:
        return [NetworkPositionReport(position=NetworkPosition(lat_deg, lon_deg, CIRCLE_95_SIGMAS * sigma_m))]
    if provider != "gps":
        return []
    fix = FixReport(fix="gnss", lat_deg=lat_deg, lon_deg=lon_deg)
    fix.day, fix.tod_ms = divmod(unix_ms, DAY_MS)
    fix.altitude_m, fix.speed_mps = _parse_number(row, "AltitudeMeters"), _parse_number(row, "SpeedMps")
    fix.course_deg = _parse_number(row, "BearingDegrees")
    return [fix, AccuracyReport(sigma_m=sigma_m)] if sigma_m > 0 else [fix]


def _build_sky_reports(block: list[_Row]) -> list[Report]:
    listed: set[int] = set()
    used: set[int] = set()
    directions_deg: dict[int, tuple[float, float]] = {}
    max_cn0_dbhz: dict[int, float] = {}
    signals = TrackedSignals()
    for row in block:
        system = _SYSTEM_BY_CONSTELLATION.get(row["ConstellationType"])
        candidates = list_candidate_satellites(system, int(row["Svid"])) if system else []
        if system is None or not candidates:
            continue
        listed.add(sat := candidates[0])
        if row.get("UsedInFix") == "1":
            used.add(sat)
        azimuth_deg = _parse_number(row, "AzimuthDegrees") or 0.0
        elevation_deg = _parse_number(row, "ElevationDegrees") or 0.0
        if is_valid_direction(azimuth_deg, elevation_deg):
            directions_deg[sat] = azimuth_deg % 360, elevation_deg
        cn0_dbhz = _parse_number(row, "Cn0DbHz") or 0.0
        if 0 < cn0_dbhz < MAX_SNR_DBHZ:
            max_cn0_dbhz[sat] = max(cn0_dbhz, max_cn0_dbhz.get(sat, 0.0))
            signals.add_signal(_find_band(row, system), sat, cn0_dbhz)
    return [
        SkyReport(
            listed=frozenset(listed),
            directions_deg=directions_deg,
            tracked=frozenset(max_cn0_dbhz),
            get_cn0_dbhz=max_cn0_dbhz.copy,
        ),
        SignalReport(parse_signals=lambda: signals),
        UsedReport(used=frozenset(used)),
    ]
