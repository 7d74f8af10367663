"""Conversion of Signal K deltas to reports. See docs/sources.md.

A delta holds the values of one NMEA sentence or NMEA 2000 message. Each source's latest values are therefore
held, and reported together with its next position.
"""

from datetime import datetime, timedelta
from math import degrees, inf
from typing import Any, Final

from msgspec import Struct, field, json

from navwatch.models.sky import System

from ..epoch import Fix, ReceiverDop, ReceiverStatus
from .instruments import READING_TIMEOUT_S
from .nmea.gsv import MAX_SNR_DBHZ, is_valid_direction
from .nmea.numbering import list_candidate_satellites
from .reports import FixReport, MotionReport, Report, SkyReport, StatusReport, UsedReport
from .timing.timestamps import parse_timestamp, to_day_and_tod_ms

OWN_SOURCE: Final = "navwatch"
"""The `$source` of `--signalk-out`, which is never read back."""
DELTA_PREFIX: Final = b'{"updates":'
_MAX_SOURCES: Final = 252  # The number of addresses on an NMEA 2000 bus.
_POSITION_TIMEOUT: Final = timedelta(seconds=2)  # NMEA 2000 sends a position with its time once a second.
_VALUE_TIMEOUT_S: Final = 3.0
_SKY_TIMEOUT_S: Final = 10.0  # Some receivers list the satellites every 5 s.
_MAX_AGE_STEP_S: Final = 1.0

_POSITION: Final = "navigation.position"
_DATETIME: Final = "navigation.datetime"
_QUALITY: Final = "navigation.gnss.methodQuality"
_SKY: Final = "navigation.gnss.satellitesInView"
_SPEED: Final = "navigation.speedOverGround"
_COURSE: Final = "navigation.courseOverGroundTrue"
_ALTITUDE: Final = "navigation.gnss.antennaAltitude"
_USED_COUNT: Final = "navigation.gnss.satellites"
_HDOP: Final = "navigation.gnss.horizontalDilution"
_PDOP: Final = "navigation.gnss.positionDilution"
_INTEGRITY: Final = "navigation.gnss.integrity"
_HELD_PATHS: Final = (_QUALITY, _SPEED, _COURSE, _ALTITUDE, _USED_COUNT, _HDOP, _PDOP, _INTEGRITY)
_TRUE_HEADING: Final = "navigation.headingTrue"
_VARIATION: Final = "navigation.magneticVariation"
_INSTRUMENT_PATHS: Final = {
    _TRUE_HEADING: ("heading_deg", degrees(1)),
    "navigation.headingMagnetic": ("magnetic_heading_deg", degrees(1)),
    "navigation.rateOfTurn": ("turn_rate_deg_s", degrees(1)),
    "navigation.speedThroughWater": ("log_speed_mps", 1.0),
}
"""The field of `Motion` for each path, and the factor to its unit."""
_FIX_BY_QUALITY: Final[dict[str, Fix]] = {
    "Estimated (DR) mode": "dead_reckoning",
    **dict.fromkeys(("no GPS", "Manual input", "Simulator mode", "Error"), "none"),
}


class _PathValue(Struct):
    path: str
    value: Any = None


class _Origin(Struct):
    """`sentence` is set for NMEA 0183, and `pgn` for NMEA 2000."""

    label: str = ""
    sentence: str | None = None
    pgn: int | None = None


class _Update(Struct):
    timestamp: str
    source_id: str = field(name="$source", default="")
    source: _Origin = field(default_factory=_Origin)
    values: list[_PathValue] = []


class _Delta(Struct):
    updates: list[_Update]


_DECODER: Final = json.Decoder(_Delta)


class _Sky:
    """The satellites of one constellation, or of all if the source names none."""

    def __init__(self, received_s: float) -> None:
        self.received_s = received_s
        self.listed: set[int] = set()
        self.directions_deg: dict[int, tuple[float, float]] = {}
        self.snr_dbhz: dict[int, float] = {}

    def add_satellite(self, system: System | None, entry: dict[str, Any]) -> None:
        number = _to_number(entry.get("id"))
        for satellite in list_candidate_satellites(system, int(number or 0))[:1]:
            self.listed.add(satellite)
            azimuth_deg, elevation_deg = (
                _to_degrees(entry.get("azimuth")),
                _to_degrees(entry.get("elevation")),
            )
            if (
                azimuth_deg is not None
                and elevation_deg is not None
                and is_valid_direction(azimuth_deg, elevation_deg)
            ):
                self.directions_deg[satellite] = azimuth_deg % 360, elevation_deg
            cn0_dbhz = _to_number(entry.get("SNR")) or 0.0
            if self.snr_dbhz.get(satellite, 0.0) < cn0_dbhz < MAX_SNR_DBHZ:
                self.snr_dbhz[satellite] = cn0_dbhz


class _Source:
    def __init__(self, label: str) -> None:
        self.label = label
        self.receiver: str | None = None
        """Assigned at the source's first position."""
        self._age_s = 0.0  # Advances with the fixes, but not across a gap, in which no value is replaced.
        self._held: dict[str, tuple[Any, float]] = {}
        self._skies: dict[tuple[str, System | None], _Sky] = {}
        self._fix_time: datetime | None = None
        self._fix_has_position = False
        self._clock_offset: timedelta | None = None  # The receiver's time minus the update's timestamp.
        self._selected_type: str | int | None = None  # The sentence or PGN whose positions are the fixes.
        self._ignored_since: dict[str | int | None, datetime] = {}  # For the other types, since the last fix.

    def hold_values(self, values: dict[str, Any]) -> None:
        self._held.update({path: (values[path], self._age_s) for path in _HELD_PATHS if path in values})

    def hold_sky(self, source_id: str, value: dict[str, Any]) -> None:
        """Lists between the same two fixes are merged, since NMEA 0183 has one for each signal."""
        system = System.__members__.get(str(value.get("gnss")))
        sky = self._skies.get((source_id, system))
        if sky is None or sky.received_s != self._age_s:
            sky = self._skies[source_id, system] = _Sky(self._age_s)
        entries = value.get("satellites")
        for entry in entries if isinstance(entries, list) else ():
            if isinstance(entry, dict):
                sky.add_satellite(system, entry)

    def read_update(self, update: _Update, values: dict[str, Any], receiver: str) -> list[Report]:
        """Read positions from one message type, since the types' timestamps are from different clocks.

        A position with the receiver's time (RMC, PGN 129029) supersedes one without (GGA, PGN 129025).
        """
        timestamp = parse_timestamp(update.timestamp)
        fix_time = timestamp + (self._clock_offset or timedelta())
        if _is_fix_update(values):
            if isinstance(text := values.get(_DATETIME), str):
                fix_time = parse_timestamp(text)
                self._clock_offset, self._selected_type = fix_time - timestamp, _DATETIME
                return self._read_fix(fix_time, True, values, receiver)
            message_type = update.source.sentence or update.source.pgn
            ignored_for = timestamp - self._ignored_since.setdefault(message_type, timestamp)
            if message_type == self._selected_type or abs(ignored_for) >= _POSITION_TIMEOUT:
                self._selected_type = message_type
                return self._read_fix(fix_time, self._clock_offset is None, values, receiver)
        # Compare without the date, since the server gives a GGA its own date.
        if self._fix_time and fix_time.time() == self._fix_time.time() and values.keys() & _HELD_PATHS:
            return [self._build_fix_report(self._fix_time, False, receiver)]
        return []

    def _read_fix(
        self, fix_time: datetime, has_date: bool, values: dict[str, Any], receiver: str
    ) -> list[Report]:
        self._ignored_since.clear()
        previous_age_s = self._age_s
        if self._fix_time is not None:
            self._age_s += min(abs((fix_time - self._fix_time).total_seconds()), _MAX_AGE_STEP_S)
        self.hold_values(values)
        position = values.get(_POSITION)
        position = position if isinstance(position, dict) else {}
        lat_deg, lon_deg = _to_number(position.get("latitude")), _to_number(position.get("longitude"))
        self._fix_time, self._fix_has_position = fix_time, lat_deg is not None and lon_deg is not None
        fix = self._build_fix_report(fix_time, has_date, receiver)
        fix.lat_deg, fix.lon_deg = lat_deg, lon_deg
        reports: list[Report] = [fix]
        hdop, pdop = _to_number(self._get_value(_HDOP)), _to_number(self._get_value(_PDOP))
        if hdop or pdop:
            reports.append(UsedReport(receiver=receiver, dop=ReceiverDop(pdop, hdop, None)))
        if (integrity := self._get_value(_INTEGRITY)) in ("Safe", "Caution", "Unsafe"):
            reports.append(
                StatusReport(receiver=receiver, status=ReceiverStatus(unsafe=integrity == "Unsafe"))
            )
        if any(sky.received_s == previous_age_s for sky in self._skies.values()):
            reports.append(self._build_sky_report(receiver))
        return reports

    def _get_value(self, path: str) -> Any:
        value, received_s = self._held.get(path, (None, -inf))
        return value if self._age_s - received_s <= _VALUE_TIMEOUT_S else None

    def _build_fix_report(self, fix_time: datetime, has_date: bool, receiver: str) -> FixReport:
        day, tod_ms = to_day_and_tod_ms(fix_time)
        used_count = _to_number(self._get_value(_USED_COUNT))
        fix = _FIX_BY_QUALITY.get(str(self._get_value(_QUALITY)), "gnss")
        return FixReport(
            receiver=receiver,
            fix=fix if self._fix_has_position else "none",
            tod_ms=tod_ms,
            day=day if has_date else None,
            altitude_m=_to_number(self._get_value(_ALTITUDE)),
            speed_mps=_to_number(self._get_value(_SPEED)),
            course_deg=_to_degrees(self._get_value(_COURSE)),
            used_count=int(used_count) if used_count is not None and 0 <= used_count < 256 else None,
        )

    def _build_sky_report(self, receiver: str) -> SkyReport:
        skies = [sky for sky in self._skies.values() if self._age_s - sky.received_s <= _SKY_TIMEOUT_S]
        cn0_dbhz = {key: value for sky in skies for key, value in sky.snr_dbhz.items()}
        return SkyReport(
            receiver=receiver,
            listed=frozenset(satellite for sky in skies for satellite in sky.listed),
            directions_deg={key: value for sky in skies for key, value in sky.directions_deg.items()},
            tracked=frozenset(cn0_dbhz),
            get_cn0_dbhz=cn0_dbhz.copy,
        )


class SignalKReader:
    """The first source with a position is the main receiver, and any other is named by its `$source`."""

    def __init__(self) -> None:
        self._sources: dict[str, _Source] = {}
        self._has_main_receiver = False
        self._instrument_sources: dict[str, tuple[str, float]] = {}
        """For each path: the selected source, and the Unix time of its last value."""
        self._variation_deg: float | None = None

    def read(self, data: bytes) -> list[Report]:
        """Raises `ValueError` if `data` is not a valid delta."""
        updates = _DECODER.decode(data).updates
        return [report for update in updates for report in self._read_update(update)]

    def _read_update(self, update: _Update) -> list[Report]:
        source_id = update.source_id or update.source.label
        source = self._sources.get(source_id)
        if source_id == OWN_SOURCE or (source is None and len(self._sources) >= _MAX_SOURCES):
            return []
        if source is None:
            source = self._sources[source_id] = _Source(update.source.label)
        values = {each.path: each.value for each in update.values}
        if isinstance(modes := values.get(_QUALITY), dict):
            values[_QUALITY] = _convert_gns_modes({*map(str, modes.values())})
        source.hold_values(values)
        if isinstance(sky := values.get(_SKY), dict):
            self._find_sky_owner(source, update).hold_sky(source_id, sky)
        reports = self._read_instruments(source_id, update, values)
        if source.receiver is None and _is_fix_update(values):
            source.receiver, self._has_main_receiver = source_id if self._has_main_receiver else "", True
        if source.receiver is not None:
            reports += source.read_update(update, values, source.receiver)
        return reports

    def _find_sky_owner(self, source: _Source, update: _Update) -> _Source:
        """An NMEA 0183 receiver lists its satellites under several talkers, and each is a `$source`."""
        if source.receiver is None and update.source.sentence:
            for other in self._sources.values():
                if other.receiver is not None and other.label == source.label:
                    return other
        return source

    def _read_instruments(self, source_id: str, update: _Update, values: dict[str, Any]) -> list[Report]:
        """Each path is read from one source until that times out, since sensors have different offsets."""
        self._variation_deg = _to_degrees(values.get(_VARIATION)) or self._variation_deg
        readings: dict[str, float] = {}
        for path, (name, factor) in _INSTRUMENT_PATHS.items():
            if (value := _to_number(values.get(path))) is not None:
                unix_s = parse_timestamp(update.timestamp).timestamp()
                selected_id, selected_unix_s = self._instrument_sources.get(path, (source_id, unix_s))
                if source_id == selected_id or abs(unix_s - selected_unix_s) > READING_TIMEOUT_S:
                    self._instrument_sources[path] = source_id, unix_s
                    readings[name] = value * factor
        has_true_heading = _TRUE_HEADING in self._instrument_sources
        if "magnetic_heading_deg" in readings and self._variation_deg and not has_true_heading:
            readings["heading_deg"] = (readings["magnetic_heading_deg"] + self._variation_deg) % 360
        return [MotionReport(readings=readings)] if readings else []


def _convert_gns_modes(modes: set[str]) -> str:
    """For a GNS sentence, the server gives each system's mode in place of a quality."""
    if modes - {"Estimated", "Manual", "No Valid Fix", "Simulator"}:
        return "GNSS Fix"
    return "Estimated (DR) mode" if "Estimated" in modes else "no GPS"


def _is_fix_update(values: dict[str, Any]) -> bool:
    """Without a fix, the delta of PGN 129029 has a quality and no position."""
    return _POSITION in values or _FIX_BY_QUALITY.get(str(values.get(_QUALITY))) == "none"


def _to_number(value: object) -> float | None:
    return float(value) if isinstance(value, int | float) and not isinstance(value, bool) else None


def _to_degrees(value_rad: object) -> float | None:
    number = _to_number(value_rad)
    return None if number is None else degrees(number)
