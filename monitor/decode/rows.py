"""Parsing of fixes and telemetry in row formats: IWG1, JSON Lines and CSV."""

import csv
import re
import unicodedata
from collections.abc import Mapping
from datetime import UTC, datetime
from math import inf, isfinite
from typing import Final

from navwatch.config.spreadsheet import AMBIGUOUS_COMMA_NUMBER, detect_delimiter, normalize_number
from navwatch.models.dop import CIRCLE_95_SIGMAS

from ..epoch import Fix, ReceiverDop
from .column_headers import (
    MOTION_KEYS,
    NUMBER_KEYS,
    QUALITY_KEYS,
    TEXT_KEYS,
    find_key_for_unitless_heading,
    parse_heading,
    resolve_json_keys,
)
from .hemispheres import HEMISPHERE_KEYS, CoordinateParser, assign_hemisphere_keys, is_hemisphere
from .nmea.readings import SENTINEL_VALUES
from .reports import AccuracyReport, FixReport, MotionReport, Report, UsedReport
from .timing.timestamps import parse_time_of_day_ms, parse_timestamp, to_day_and_tod_ms

IWG1_COLUMNS: Final = {
    "utc": 1, "lat_deg": 2, "lon_deg": 3, "altitude_m": 4, "ground_speed_mps": 8, "log_speed_mps": 9,
    "climb_mps": 12, "heading_deg": 13, "track_deg": 14, "pitch_deg": 16, "roll_deg": 17,
}  # fmt: skip
_IWG1_FIELD_COUNT: Final = 32
_HEMISPHERE_COLUMN_KEYS: Final = frozenset(HEMISPHERE_KEYS.values())
_KNOWN_KEYS: Final = NUMBER_KEYS | TEXT_KEYS | _HEMISPHERE_COLUMN_KEYS
_FIX_BY_NAME: Final[dict[str, Fix]] = {"gnss": "gnss", "dead_reckoning": "dead_reckoning", "none": "none"}
_PX4_HEADINGS: Final = frozenset(
    {"time_utc_usec", "receiver.time_utc_usec", "timestamp_sample", "terrain_alt"}
)
_NULL_TOKENS: Final = ("n/a", "#n/a", "na", "null", "none", "-")
_MAX_USED_COUNT: Final = 255
_MAX_SENTINEL_DEG: Final = 1000.0  # A smaller invalid coordinate, such as 91 or -999, means no fix.
_MAX_T_S: Final = 1e8  # A larger `t_s` is a Unix time.
_TIME_OF_DAY: Final = re.compile(r"(\d\d?):(\d\d):(\d\d(?:[.,]\d+)?)Z?")
_TIME_WITHOUT_SECONDS: Final = re.compile(r"\d{4}-\d\d-\d\d|[\d./-]{8,10}[ T,]+\d\d?:\d\d(?!:).*")
_LOCAL_DATE: Final = re.compile(r"(\d\d?|\d{4})([./-])(\d\d?)\2(\d{4}|\d\d?)[ T,]+(\d\d?)(:\S+) ?([AP]M)?")


class Row:
    def __init__(self) -> None:
        self.numbers: dict[str, float] = {}
        self.unix_s: float | None = None
        self.day: int | None = None
        self.tod_ms: int | None = None
        self.has_position_key = False
        self.warning = ""
        """Names an invalid cell without which the row is still usable."""
        self.coarse_time = ""
        """The time's text, if it has no seconds."""
        self._reported_fix: Fix = "gnss"

    def parse_cell(self, key: str, scale: float, text: str) -> None:
        """Store `text` under `key`. Raises `ValueError` if it is invalid. Unknown keys are ignored."""
        if key == "lat_deg":
            self.has_position_key = True
        if not text:
            return
        if key in NUMBER_KEYS:
            try:
                number = float(text)
            except ValueError:
                if text.lower() in _NULL_TOKENS:
                    return
                message = f"{key} `{text:.40}` is not a number. Correct the value or leave it empty."
                if key not in QUALITY_KEYS:
                    raise InvalidCellError(message) from None
                self.warning = message
                return
            if key in HEMISPHERE_KEYS and _MAX_SENTINEL_DEG < abs(number * scale) < inf:
                raise InvalidCellError(f"{key} `{text:.40}` is out of range. Write it in decimal degrees.")
            if key == "t_s" and number >= _MAX_T_S:
                self._parse_time(text)
            elif isfinite(number) and (abs(number) not in SENTINEL_VALUES or key not in MOTION_KEYS):
                self.numbers[key] = number * scale
        elif key == "utc":
            self._parse_time(text)
        elif key == "fix":
            self._reported_fix = _FIX_BY_NAME.get(text.lower(), "none")

    def extract_fix_report(self) -> FixReport:
        """Return the row as a fix. For a GNSS fix, this removes ground speed and track from the telemetry."""
        numbers = self.numbers
        fix: Fix = self._reported_fix if "lat_deg" in numbers and "lon_deg" in numbers else "none"
        report = FixReport(fix=fix, tod_ms=self.tod_ms, day=self.day)
        if (t_s := numbers.get("t_s")) is not None and abs(t_s) < _MAX_T_S:
            report.uptime_ms = round(t_s * 1000)
        report.lat_deg, report.lon_deg = numbers.get("lat_deg"), numbers.get("lon_deg")
        report.altitude_m = numbers.get("altitude_m")
        if 0 <= (used_count := numbers.get("satellites_used", -1.0)) <= _MAX_USED_COUNT:
            report.used_count = int(used_count)
        if fix == "gnss":
            report.speed_mps = numbers.pop("ground_speed_mps", None)
            report.course_deg = numbers.pop("track_deg", None)
        return report

    def build_quality_reports(self) -> list[Report]:
        """`accuracy_m` has no stated probability, so it is read as one sigma, the widest reading."""
        numbers = self.numbers
        reports: list[Report] = []
        sigma_m = numbers.get("accuracy95_m", 0.0) / CIRCLE_95_SIGMAS or numbers.get("accuracy_m", 0.0)
        if sigma_m > 0:
            reports.append(AccuracyReport(sigma_m=sigma_m))
        if "hdop" in numbers:
            reports.append(UsedReport(dop=ReceiverDop(None, numbers["hdop"], None)))
        return reports

    def build_motion_report(self) -> MotionReport | None:
        readings = {key: value for key, value in self.numbers.items() if key in MOTION_KEYS}
        if not readings:
            return None
        return MotionReport(
            readings=readings, tod_ms=self.tod_ms, unix_s=self.unix_s, t_s=self.numbers.get("t_s")
        )

    def _parse_time(self, text: str) -> None:
        if _TIME_WITHOUT_SECONDS.fullmatch(text):
            self.coarse_time = text
        try:
            timestamp = parse_timestamp(text)
        except ValueError:
            if time := _TIME_OF_DAY.fullmatch(text):
                self.tod_ms = parse_time_of_day_ms(time[1].zfill(2) + time[2] + normalize_number(time[3]))
                return
            timestamp = _parse_spreadsheet_time(text)
        self.day, self.tod_ms = to_day_and_tod_ms(timestamp)
        self.unix_s = timestamp.timestamp()


class InvalidCellError(ValueError):
    """The message names the invalid value and the remedy."""


def _parse_spreadsheet_time(text: str) -> datetime:
    """Parse 15.06.2026 12:00:00, 2026/06/15 12:00:00, or a date whose day and month are unambiguous."""
    match = _LOCAL_DATE.fullmatch(text)
    if not match or len(match[1] + match[4]) < len("dyyyy"):
        raise InvalidCellError(f"`{text:.40}` is not a time. Write times as 2026-06-15T12:00:00Z.")
    first, second, last, hour = int(match[1]), int(match[3]), int(match[4]), int(match[5])
    if len(match[1]) == len("yyyy"):
        year, month, day = first, second, last
    elif match[2] == "." or first > 12 or first == second:
        year, month, day = last, second, first
    elif second > 12:
        year, month, day = last, first, second
    else:
        raise InvalidCellError(
            f"In `{text:.40}`, the day or the month could be first. Write times as 2026-06-15T12:00:00Z."
        )
    if match[7]:
        hour = hour % 12 + (12 if match[7] == "PM" else 0)
    return parse_timestamp(f"{year:04d}-{month:02d}-{day:02d}T{hour:02d}{match[6]}").astimezone(UTC)


def _build_row(cells: list[tuple[str, float, str]], coordinate_parser: CoordinateParser) -> Row:
    """Each of `cells` is (key, scale, text)."""
    hemispheres = {key: text for key, _, text in cells if key in _HEMISPHERE_COLUMN_KEYS}
    if len(hemispheres) == 1 and hemispheres.get("lat_hemisphere", "").isdecimal():
        hemispheres = {}  # Without an E/W column, a numeric "ns" is a satellite count or nanoseconds.
    row = Row()
    for key, scale, text in cells:
        if key in HEMISPHERE_KEYS:
            try:
                text = coordinate_parser.to_signed_text(key, text, hemispheres.get(HEMISPHERE_KEYS[key]))
            except ValueError as error:
                raise InvalidCellError(str(error)) from None
        row.parse_cell(key, scale, text)
    if row.warning and not row.numbers:
        raise InvalidCellError(row.warning)
    return row


def parse_json_row(values: Mapping[str, object], coordinate_parser: CoordinateParser | None = None) -> Row:
    cells = [
        (key, 1.0, "" if value is None else str(value).strip())
        for key, value in zip(resolve_json_keys(tuple(values)), values.values(), strict=True)
        if key in _KNOWN_KEYS
    ]
    return _build_row(cells, coordinate_parser or CoordinateParser())


def parse_iwg1_row(line: str) -> Row:
    fields = line.split(",")
    if len(fields) < _IWG1_FIELD_COUNT:
        raise ValueError(line)
    row = Row()
    for key, column in IWG1_COLUMNS.items():
        row.parse_cell(key, 1.0, fields[column].strip())
    return row


class RowParser:
    """Parses the CSV and JSON rows of one source. Text before the first CSV header line is ignored."""

    def __init__(self) -> None:
        self.keys: list[str] = []
        """The canonical key of each column."""
        self.delimiter = ","
        self.first_error = ""
        """The first parse error in the source, with its remedy."""
        self._columns: list[tuple[int, str, float]] = []
        self._is_px4_export = False
        self._last_coarse_time = ""
        self._date_column = -1
        self._min_cell_count = 0
        self._coordinate_parser = CoordinateParser()
        self._hemisphere_candidates: list[tuple[int, int]] = []

    def parse_json_object(self, values: Mapping[str, object]) -> Row:
        """Raises `ValueError` if a value is invalid."""
        try:
            row = parse_json_row(values, self._coordinate_parser)
        except InvalidCellError as error:
            self.first_error = self.first_error or str(error)
            raise
        self.first_error = self.first_error or row.warning
        return row

    def parse_csv_row(self, line: str) -> Row | None:
        """Return `None` for a header, title or separator line. Raises `ValueError` if `line` is malformed."""
        if self._is_px4_export:
            return None
        if not self.keys:
            self._try_parse_header(line)
            return None
        try:
            return self._parse_cells(self.split_cells(line))
        except ValueError as error:
            if self._try_parse_header(line):
                return None
            if isinstance(error, InvalidCellError):
                self.first_error = self.first_error or str(error)
            raise

    def split_cells(self, line: str) -> list[str]:
        return _split_cells(line, self.delimiter)

    def _parse_cells(self, cells: list[str]) -> Row | None:
        if not any(cell.strip("-") for cell in cells):
            return None
        if len(cells) < self._min_cell_count or any(cells[len(self.keys) :]):
            raise ValueError(cells)
        self._detect_hemisphere_columns(cells)
        known_cells = []
        for column, key, scale in self._columns:
            text = cells[column]
            if key == "utc" and self._date_column >= 0 and _TIME_OF_DAY.fullmatch(text):
                text = f"{cells[self._date_column]} {text}"
            elif key in NUMBER_KEYS and ("," in text or not text.isascii()):
                text = self._normalise_number(text, cells)
            known_cells.append((key, scale, text))
        row = _build_row(known_cells, self._coordinate_parser)
        if row.coarse_time and row.coarse_time == self._last_coarse_time and not self.first_error:
            self.first_error = (
                f"The time `{row.coarse_time:.40}` has no seconds, so only its last row is used. "
                "Format the column to show seconds, and save the file again."
            )
        self._last_coarse_time, self.first_error = row.coarse_time, self.first_error or row.warning
        return row

    def _find_hemisphere_candidates(self) -> list[tuple[int, int]]:
        """Return the pairs of unknown columns directly after, or directly before, the two coordinates."""
        indices = {key: index for index, key, _ in self._columns}
        if "lat_deg" not in indices or "lon_deg" not in indices:
            return []
        pairs = [(indices["lat_deg"] + offset, indices["lon_deg"] + offset) for offset in (1, -1)]
        unknown_indices = {index for index, key in enumerate(self.keys) if key not in _KNOWN_KEYS}
        return [pair for pair in pairs if unknown_indices.issuperset(pair)]

    def _detect_hemisphere_columns(self, cells: list[str]) -> None:
        """Identify hemisphere columns by their contents, where their headings are empty or unknown."""
        for lat_index, lon_index in self._hemisphere_candidates:
            if (
                max(lat_index, lon_index) < len(cells)
                and is_hemisphere("lat_deg", cells[lat_index])
                and is_hemisphere("lon_deg", cells[lon_index])
            ):
                for index, key in ((lat_index, "lat_hemisphere"), (lon_index, "lon_hemisphere")):
                    self.keys[index] = key
                    self._columns.append((index, key, 1.0))
                    self._min_cell_count = max(self._min_cell_count, index + 1)
                self._hemisphere_candidates = []
                return

    def _normalise_number(self, text: str, cells: list[str]) -> str:
        """Normalise `text`.

        If other cells have decimal points, a comma before 3 digits separates thousands.
        """
        has_points = any("." in cells[column] for column, key, _ in self._columns if key in NUMBER_KEYS)
        if has_points and AMBIGUOUS_COMMA_NUMBER.fullmatch(text.partition(".")[0]):
            text = text.replace(",", "")
        return normalize_number(text).removesuffix("°")

    def _try_parse_header(self, line: str) -> bool:
        delimiter = detect_delimiter(line)
        try:
            headings = _split_cells(line, delimiter)
        except ValueError:
            return False
        if headings[0] == "timestamp" and not _PX4_HEADINGS.isdisjoint(headings):
            self._is_px4_export = True
            self.first_error = "It is one topic of a PX4 log, from ulog2csv. Give the .ulg file itself."
            return True
        columns: dict[str, tuple[int, str, float]] = {}
        keys = [parse_heading(heading)[0] for heading in headings]
        assign_hemisphere_keys(headings, keys)
        for column, heading in enumerate(headings):
            key, scale = keys[column], parse_heading(heading)[1]
            is_exact = heading.lower() == key  # An exact key overrides another column with the same key.
            if key in _KNOWN_KEYS and (key not in columns or is_exact):
                columns[key] = column, key, scale
        unitless = [
            (heading, key) for heading in headings if (key := find_key_for_unitless_heading(heading) or "")
        ]
        has_canonical_key = any(heading.lower() in NUMBER_KEYS for heading in headings)
        if not has_canonical_key and (
            len(columns) + len(unitless) < 2 or (NUMBER_KEYS.isdisjoint(columns) and not unitless)
        ):
            return False
        self.keys, self.delimiter = keys, delimiter
        self._min_cell_count = max(column for column, heading in enumerate(headings) if heading) + 1
        self._date_column = columns.pop("date")[0] if "date" in columns else -1
        if "utc" not in columns and self._date_column >= 0:
            columns["utc"], self._date_column = (self._date_column, "utc", 1.0), -1
        self._columns = list(columns.values())
        self._coordinate_parser = CoordinateParser()
        self._hemisphere_candidates = self._find_hemisphere_candidates()
        for heading, key in unitless:
            if key not in columns and not self.first_error:
                self.first_error = (
                    f"The column `{heading:.40}` has no unit and is ignored. Rename it to `{key}`."
                )
        return True


def _split_cells(line: str, delimiter: str) -> list[str]:
    if not line.isascii():  # The framer decodes as Latin-1.
        line = unicodedata.normalize("NFKC", line.encode("latin-1").decode("utf-8-sig", "ignore"))
    if '"' not in line:
        return [cell.strip() for cell in line.split(delimiter)]
    try:
        return [cell.strip() for cell in next(csv.reader([line], delimiter=delimiter, skipinitialspace=True))]
    except csv.Error:
        raise ValueError(line) from None
