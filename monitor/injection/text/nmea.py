"""Applies a `Change` to an NMEA sentence.

While the true fix is hidden or falsified, only data known to be independent of it is passed through. The
receiver's sentences keep their field layout.
"""

from collections.abc import Callable
from contextlib import suppress
from datetime import UTC, datetime
from functools import cache, lru_cache, partial
from typing import Final, NamedTuple

from navwatch.models.sky import SYSTEM_STRIDE

from ...decode.nmea import fields as field_index
from ...decode.nmea import writing as nmea
from ...decode.nmea.instruments import PARSERS
from ...decode.nmea.numbering import BAND_BY_SIGNAL_ID, list_candidate_satellites, resolve_system
from ...decode.timing.timestamps import DAY_MS, parse_time_of_day_ms, parse_unix_day
from ..changes import Change, ReportedFix

# Depth, weather, rudder and engine. Set, drift and ground wind are excluded: they derive from the fix.
_OTHER_INSTRUMENT_TYPES: Final = ("DBK", "DBS", "DBT", "DPT", "MMB", "MTA", "MTW", "MWV", "RPM", "RSA", "VWR")
_TELEMETRY_TYPES: Final = frozenset((*PARSERS, *_OTHER_INSTRUMENT_TYPES))
_TELEMETRY_LAYOUT_MARKERS: Final = {"$PASHR": (3, "T"), "$PSXN": (1, "23")}
"""The index and value of the field that marks an attitude. Other layouts of these types contain fix data."""
_TYPES_KEPT_IN_OUTAGE: Final = frozenset(("GSV", "ZDA"))
_TYPES_KEPT_WITH_FALSE_FIX: Final = frozenset(("GSV", "ZDA", "GSA", "GST", "GBS", "GRS", "DTM", "TXT"))
_TIME_FIELD: Final = field_index.TIME_FIELD | {
    "GST": field_index.GST_TIME,
    "GBS": field_index.GBS_TIME,
    "ZDA": field_index.ZDA_TIME,
    "GRS": 1,
    "$PASHR": 1,
    "$PUBX": 2,
}
_PUBX_TIME_DATE: Final = 3  # in u-blox's time sentence, PUBX,04
_POSITION_FIELDS: Final = {
    sentence_type: dict(enumerate(("lat", "north_south", "lon", "east_west"), index))
    for sentence_type, index in field_index.LAT_FIELD.items()
}
_FIX_FIELDS: Final = {
    "GGA": _POSITION_FIELDS["GGA"] | {field_index.GGA_ALTITUDE: "altitude"},
    "GNS": _POSITION_FIELDS["GNS"] | {field_index.GNS_ALTITUDE: "altitude"},
    "RMC": _POSITION_FIELDS["RMC"] | {field_index.RMC_KNOTS: "knots", field_index.RMC_COURSE: "course"},
    "GLL": _POSITION_FIELDS["GLL"],
    "VTG": {
        field_index.VTG_COURSE: "course",
        field_index.VTG_MAGNETIC_COURSE: "magnetic_course",
        field_index.VTG_KNOTS: "knots",
        field_index.VTG_KMH: "kmh",
    },
}
"""By sentence type and field index, the key of the field's text in the result of `_format_fix`."""
_OLD_VTG_FIELDS: Final = dict(enumerate(_FIX_FIELDS["VTG"].values(), field_index.VTG_COURSE))
_MODE_LETTERS: Final = {True: nmea.MODE_LETTER["dead_reckoning"], False: nmea.MODE_LETTER["none"]}
"""By whether the position is an estimate."""
_USED_COUNT_FIELD: Final = {"GGA": field_index.GGA_USED_COUNT, "GNS": field_index.GNS_USED_COUNT}
_MAX_FIELD_COUNT: Final = field_index.GSA_SYSTEM_ID + 1
_SIGNAL_IDS: Final = {f"{signal_id:X}": signal_id for signal_id in range(16)}
_GSA_DOP_COUNT: Final = 3
_MAX_NUMBER_DIGITS: Final = 4
_KMH_PER_MPS: Final = 3.6


type _Step = Callable[[str, list[str], Change], list[str] | None]
"""Receives a sentence's type and fields. Returns the edited fields, or `None` to drop the sentence."""


class _Effects(NamedTuple):
    """The properties of a `Change` that determine which steps a sentence needs."""

    shifts_time: bool
    modifies_cn0: bool
    removes_satellites: bool
    is_outage: bool
    is_silence: bool
    has_position: bool


class SentenceEditor:
    def __init__(self, change: Change) -> None:
        self.change = change
        self._select_steps = _create_step_selector(
            bool(change.clock_offset_s),
            change.modifies_cn0,
            bool(change.unusable_satellites),
            change.outage is not None,
            change.is_silence,
            change.position is not None,
        )

    def edit_sentence(self, text: str) -> str | None:
        """Return the edited sentence, or `None` to drop it. `text` starts with `$` and has no checksum."""
        sentence_type, steps = self._select_steps(text.partition(",")[0])
        if not steps:
            return None if steps is None else text
        fields = text.split(",")
        for step in steps:
            if (edited_fields := step(sentence_type, fields, self.change)) is None:
                return None
            fields = edited_fields
        return ",".join(fields)


@cache
def _create_step_selector(*effects: bool) -> Callable[[str], tuple[str, list[_Step] | None]]:
    return lru_cache(maxsize=256)(partial(_select_steps, _Effects(*effects)))


def _select_steps(effects: _Effects, address: str) -> tuple[str, list[_Step] | None]:
    """Return the sentence type of `address` and its steps, which are `None` if it is always dropped."""
    is_standard = len(address) == 6 and (address[1] != "P" or address in ("$PQGSV", "$PQGSA"))
    sentence_type = address[3:] if is_standard else address
    steps: list[_Step] = []
    if effects.shifts_time and sentence_type in _TIME_FIELD:
        steps.append(_shift_time)
    if effects.modifies_cn0 and sentence_type == "GSV":
        steps.append(_apply_cn0_change)
    if effects.removes_satellites and not effects.is_outage and sentence_type in ("GSA", *_USED_COUNT_FIELD):
        steps.append(_remove_unusable_satellites)
    if not (effects.is_outage or effects.has_position):
        return sentence_type, steps
    if sentence_type in _TELEMETRY_LAYOUT_MARKERS:
        return sentence_type, [*steps, _keep_telemetry_layout]
    if sentence_type in _TELEMETRY_TYPES:
        return sentence_type, steps
    if effects.is_silence:
        return sentence_type, None
    if effects.is_outage and sentence_type in _NO_FIX_WRITERS:
        return sentence_type, [*steps, _remove_fix]
    if not effects.is_outage and sentence_type in _FIX_FIELDS:
        return sentence_type, [*steps, _falsify_fields]
    kept_types = _TYPES_KEPT_IN_OUTAGE if effects.is_outage else _TYPES_KEPT_WITH_FALSE_FIX
    return sentence_type, steps if sentence_type in kept_types else None


def _keep_telemetry_layout(sentence_type: str, fields: list[str], _change: Change) -> list[str] | None:
    index, marker = _TELEMETRY_LAYOUT_MARKERS[sentence_type]
    return fields if fields[index : index + 1] == [marker] else None


def _shift_time(sentence_type: str, fields: list[str], change: Change) -> list[str]:
    time_field = _TIME_FIELD[sentence_type]
    try:
        days, fields[time_field] = _shift_time_of_day(fields[time_field], change.clock_offset_s)
        if sentence_type == "ZDA":
            date_slice = slice(field_index.ZDA_DAY, field_index.ZDA_YEAR + 1)
            if day := parse_unix_day("".join(fields[date_slice])):
                fields[date_slice] = f"{datetime.fromtimestamp((day + days) * 86_400, UTC):%d %m %Y}".split()
        elif sentence_type == "RMC" or (sentence_type == "$PUBX" and fields[1] == "04"):
            date_field = field_index.RMC_DATE if sentence_type == "RMC" else _PUBX_TIME_DATE
            if day := parse_unix_day(fields[date_field]):
                fields[date_field] = nmea.format_date((day + days) * 86_400)
    except ValueError, IndexError:
        pass  # The time or date field is missing or invalid.
    return fields


@lru_cache(maxsize=1)  # The sentences of a cycle have the same time.
def _shift_time_of_day(time_text: str, shift_s: float) -> tuple[int, str]:
    """Return the number of days carried, and the time with at least as many decimals as `time_text`."""
    days, tod_ms = divmod(parse_time_of_day_ms(time_text) + round(shift_s * 1000), DAY_MS)
    seconds, milliseconds = divmod(tod_ms, 1000)
    digits = (
        f"{(seconds // 3600 * 10_000 + seconds // 60 % 60 * 100 + seconds % 60) * 1000 + milliseconds:09d}"
    )
    decimals = digits[6:].rstrip("0").ljust(len(time_text) - len("hhmmss."), "0")
    return days, f"{digits[:6]}.{decimals}" if decimals else digits[:6]


def _apply_cn0_change(_sentence_type: str, fields: list[str], change: Change) -> list[str]:
    id_count = (len(fields) - field_index.GSV_FIRST_SATELLITE) % 4
    signal_id, system_id, *_ = [*fields[len(fields) - id_count :], "", ""]
    for cn0_index in range(field_index.GSV_FIRST_SNR, len(fields), 4):
        if not (true_dbhz := _parse_number(fields[cn0_index])):
            continue
        sat, band = _identify_signal(fields[0], system_id, signal_id, fields[cn0_index - 3])
        cn0_dbhz = change.compute_cn0_dbhz(true_dbhz, sat, band, _parse_number(fields[cn0_index - 1]))
        if cn0_dbhz != true_dbhz:
            fields[cn0_index] = "" if cn0_dbhz is None else _format_cn0(cn0_dbhz)
    return fields


def _remove_unusable_satellites(sentence_type: str, fields: list[str], change: Change) -> list[str]:
    if sentence_type == "GSA":
        system_id, unusable = "".join(fields[field_index.GSA_SYSTEM_ID :]), change.unusable_satellites
        slots = slice(field_index.GSA_FIRST_USED, -_GSA_DOP_COUNT - (len(fields) > field_index.GSA_SYSTEM_ID))
        numbers = fields[slots]
        kept = [
            number
            for number in numbers
            if number and _identify_signal(fields[0], system_id, "", number)[0] not in unusable
        ]
        fields[slots] = kept + [""] * (len(numbers) - len(kept))
    elif change.signal_loss:
        index = _USED_COUNT_FIELD[sentence_type]
        with suppress(ValueError, IndexError):  # the count is missing or invalid
            fields[index] = f"{change.signal_loss.limit_used_count(int(fields[index])):02d}"
    return fields


@lru_cache(maxsize=1024)
def _identify_signal(address: str, system_id: str, signal_id: str, number: str) -> tuple[int, str | None]:
    """Return the most probable satellite id for the field `number`, or 0, and the band of `signal_id`."""
    sat = 0
    if number.isdecimal() and len(number) <= _MAX_NUMBER_DIGITS:
        sat = next(iter(list_candidate_satellites(resolve_system(address[1:3], system_id), int(number))), 0)
    return sat, BAND_BY_SIGNAL_ID.get((sat // SYSTEM_STRIDE, _SIGNAL_IDS.get(signal_id, 0)))


@lru_cache(maxsize=1024)
def _parse_number(field: str) -> float | None:
    return float(field) if field.replace(".", "", 1).isdecimal() else None


@lru_cache(maxsize=128)
def _format_cn0(cn0_dbhz: float) -> str:
    return f"{cn0_dbhz:02.0f}"


@lru_cache(maxsize=1)  # The sentences of a cycle have the same fix.
def _format_fix(fix: ReportedFix) -> dict[str, str]:
    lat, north_south, lon, east_west = nmea.format_position(fix.lat_deg, fix.lon_deg).split(",")
    return {
        "lat": lat,
        "north_south": north_south,
        "lon": lon,
        "east_west": east_west,
        "altitude": nmea.format_number(fix.altitude_m, 1),
        "knots": nmea.format_knots(fix.speed_mps),
        "kmh": "" if fix.speed_mps is None else f"{fix.speed_mps * _KMH_PER_MPS:.2f}",
        "course": nmea.format_bearing(fix.course_deg),
        "magnetic_course": "",
    }


def _falsify_fields(sentence_type: str, fields: list[str], change: Change) -> list[str]:
    """Empty fields stay empty, except the course, which a false speed needs."""
    texts, field_count = _format_fix(change.position), len(fields)
    is_old_vtg = sentence_type == "VTG" and field_count == field_index.OLD_VTG_KNOTS + 2
    for index, name in (_OLD_VTG_FIELDS if is_old_vtg else _FIX_FIELDS[sentence_type]).items():
        if index < field_count and (fields[index] or name == "course"):
            fields[index] = texts[name]
    return fields


def _remove_fix(sentence_type: str, fields: list[str], change: Change) -> list[str]:
    """Return the fields of a sentence with no fix, or with the dead-reckoned `change.position`.

    The field count is unchanged, unless more fields are needed to mark the position as estimated.
    """
    estimate, new_fields = change.position, [""] * _MAX_FIELD_COUNT
    field_count = len(fields)
    fields += new_fields
    new_fields[0] = fields[0]
    if index := _TIME_FIELD.get(sentence_type):
        new_fields[index] = fields[index]
    if estimate and sentence_type in _FIX_FIELDS:
        texts = _format_fix(estimate)
        for index, name in _FIX_FIELDS[sentence_type].items():
            new_fields[index] = texts[name]
    min_field_count = 1 + _NO_FIX_WRITERS[sentence_type](new_fields, fields, estimate is not None)
    return new_fields[: field_count if field_count > min_field_count else min_field_count]


# Each writer sets the status fields of its sentence type, and returns the index of the last required field.


def _write_gga_status(fields: list[str], _old_fields: list[str], is_estimate: bool) -> int:
    fields[field_index.GGA_QUALITY] = "6" if is_estimate else "0"
    fields[field_index.GGA_USED_COUNT] = "00"
    fields[field_index.GGA_ALTITUDE + 1] = fields[field_index.GGA_ALTITUDE + 3] = "M"
    return field_index.GGA_ALTITUDE


def _write_gns_status(fields: list[str], old_fields: list[str], is_estimate: bool) -> int:
    fields[field_index.GNS_MODES] = _MODE_LETTERS[is_estimate] * max(
        1, len(old_fields[field_index.GNS_MODES])
    )
    fields[field_index.GNS_USED_COUNT] = "00"
    fields[field_index.GNS_NAV_STATUS] = "V"
    return field_index.GNS_ALTITUDE


def _write_rmc_status(fields: list[str], old_fields: list[str], is_estimate: bool) -> int:
    fields[field_index.RMC_STATUS] = "A" if is_estimate else "V"
    fields[field_index.RMC_DATE] = old_fields[field_index.RMC_DATE]
    fields[field_index.RMC_MODE] = _MODE_LETTERS[is_estimate]
    fields[field_index.RMC_NAV_STATUS] = "V"
    return field_index.RMC_MODE if is_estimate else field_index.RMC_DATE


def _write_gll_status(fields: list[str], _old_fields: list[str], is_estimate: bool) -> int:
    fields[field_index.GLL_STATUS] = "A" if is_estimate else "V"
    fields[field_index.GLL_MODE] = _MODE_LETTERS[is_estimate]
    return field_index.GLL_MODE if is_estimate else field_index.GLL_LON + 1


def _write_vtg_status(fields: list[str], _old_fields: list[str], is_estimate: bool) -> int:
    fields[field_index.VTG_COURSE + 1 : field_index.VTG_MODE : 2] = "TMNK"  # Each value's unit follows it.
    fields[field_index.VTG_MODE] = _MODE_LETTERS[is_estimate]
    return field_index.VTG_MODE if is_estimate else field_index.VTG_KMH + 1


def _write_gsa_status(fields: list[str], old_fields: list[str], is_estimate: bool) -> int:
    """GSA has no dead-reckoning mode. Receivers report a 2D fix with no satellites instead."""
    fields[field_index.GSA_MODE - 1] = old_fields[field_index.GSA_MODE - 1]
    fields[field_index.GSA_MODE] = "2" if is_estimate else "1"
    if len(old_fields[field_index.GSA_SYSTEM_ID]) == 1 and not old_fields[field_index.GSA_SYSTEM_ID + 1]:
        fields[field_index.GSA_SYSTEM_ID] = old_fields[field_index.GSA_SYSTEM_ID]
    return field_index.GSA_SYSTEM_ID - 1


def _write_gst_status(_fields: list[str], _old_fields: list[str], _is_estimate: bool) -> int:
    return field_index.GST_LON_SIGMA + 1


_NO_FIX_WRITERS: Final[dict[str, Callable[[list[str], list[str], bool], int]]] = {
    "GGA": _write_gga_status,
    "GNS": _write_gns_status,
    "RMC": _write_rmc_status,
    "GLL": _write_gll_status,
    "VTG": _write_vtg_status,
    "GSA": _write_gsa_status,
    "GST": _write_gst_status,
}
