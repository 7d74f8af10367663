"""Applies a `Change` to a non-NMEA line: IWG1, JSON or a CSV row."""

import csv
import io
import re
from collections.abc import Sequence
from contextlib import suppress
from typing import Final, NamedTuple

import msgspec

from ...decode.column_headers import MOTION_KEYS, parse_heading, resolve_json_keys
from ...decode.hemispheres import HEMISPHERE_KEYS
from ...decode.rows import IWG1_COLUMNS, Row, RowParser, parse_iwg1_row, parse_json_row
from ...decode.timing.timestamps import format_timestamp
from ..changes import Change
from .gpsd import edit_report

# The name, pressure and radar altitudes, airspeeds, heading, attitude, air angles, temperatures and
# pressures. Wind, drift angle and solar angles are excluded: they would reveal the true fix.
_IWG1_AIR_DATA_INDICES: Final = frozenset((0, 6, 7, 9, 10, 11, 13, *range(16, 26)))
_IWG1_KEYS: Final = dict.fromkeys(_IWG1_AIR_DATA_INDICES, "air_data") | {
    index: key for key, index in IWG1_COLUMNS.items()
}
_FIX_INDEPENDENT_KEYS: Final = frozenset(("utc", "date", "t_s", "air_data", *MOTION_KEYS))
_VELOCITY_KEYS: Final = ("ground_speed_mps", "track_deg", "climb_mps")
_DECIMALS: Final = 9


class _Cell(NamedTuple):
    key: str
    value: object
    scale: float = 1.0
    """Factor that converts the cell's unit to the internal unit."""


class RowEditor:
    def __init__(self) -> None:
        self.has_nmea_receiver = False
        """Whether the feed also has NMEA fixes. Rows are then telemetry, and continue during `silence`."""
        self._csv = RowParser()
        self._scales: list[float] = []

    def is_header(self, text: str) -> bool:
        """Whether `text` is a CSV header. Call for every non-NMEA line, to keep the columns current."""
        keys = self._csv.keys
        with suppress(ValueError):
            if not text.startswith(("{", "IWG1,")):
                self._csv.parse_csv_row(text)
        if self._csv.keys is not keys:
            self._scales = [parse_heading(heading)[1] for heading in self._csv.split_cells(text)]
        return self._csv.keys is not keys

    def edit_row(self, text: str, change: Change) -> str | None:
        """Return the edited line, or `None` to drop it. A corrupt line is dropped if the fix is hidden."""
        try:
            if text.startswith("IWG1,"):
                return self._edit_iwg1(text, change)
            return self._edit_json(text, change) if text.startswith("{") else self._edit_csv_row(text, change)
        except ValueError, TypeError, AttributeError, OverflowError, RecursionError:
            return None if change.hides_true_fix else text

    def _edit_iwg1(self, text: str, change: Change) -> str | None:
        cells = [_Cell(_IWG1_KEYS.get(index, ""), field) for index, field in enumerate(text.split(","))]
        values = self._compute_cell_values(cells, parse_iwg1_row(text), change)
        return ",".join(["" if value is None else str(value) for value in values]) or None

    def _edit_json(self, text: str, change: Change) -> str | None:
        old = msgspec.json.decode(text.encode("latin-1"))
        if "class" in old:
            new = edit_report(old, change)
        else:
            cells = list(map(_Cell, resolve_json_keys(tuple(old)), old.values(), strict=True))
            new = dict(zip(old, self._compute_cell_values(cells, parse_json_row(old), change), strict=False))
        if not new:
            return None
        return text if new == old else msgspec.json.encode(new).decode("latin-1")

    def _edit_csv_row(self, text: str, change: Change) -> str | None:
        row, old, delimiter = self._csv.parse_csv_row(text), self._csv.split_cells(text), self._csv.delimiter
        if row is None:
            raise ValueError(text)
        values = self._compute_cell_values(
            list(map(_Cell, self._csv.keys, old, self._scales, strict=False)), row, change
        )
        if values == old:
            return text
        if delimiter != "," and "," in text:  # such spreadsheets write decimal commas
            values = [str(value).replace(".", ",") if isinstance(value, float) else value for value in values]
        line = io.StringIO()
        csv.writer(line, delimiter=delimiter, lineterminator="").writerow(values)
        return line.getvalue().encode().decode("latin-1") or None

    def _compute_cell_values(self, cells: Sequence[_Cell], row: Row, change: Change) -> list[object]:
        """Return the new value of each cell, or an empty list if the row is dropped."""
        if change.clock_offset_s:
            cells = [
                cell._replace(value=_shift_time_cell(cell, row, change.clock_offset_s)) for cell in cells
            ]
        if not change.hides_true_fix:
            return [cell.value for cell in cells]
        if change.is_silence and row.has_position_key and not self.has_nmea_receiver:
            return []
        # A row's velocity comes from the same fix as its position.
        kept_keys = _FIX_INDEPENDENT_KEYS.difference(_VELOCITY_KEYS if row.has_position_key else ())
        numbers: dict[str, float | None] = {}
        position = change.position if row.has_position_key else None
        can_mark_estimate = any(cell.key == "fix" for cell in cells)
        if position and (can_mark_estimate or not change.outage):
            numbers = {"lat_deg": position.lat_deg, "lon_deg": position.lon_deg}
        if position and not change.outage:
            numbers |= {"ground_speed_mps": position.speed_mps, "track_deg": position.course_deg}
            numbers["altitude_m"] = position.altitude_m
            kept_keys |= {"fix", "climb_mps"}
        values: list[object] = []
        for key, value, scale in cells:
            if key in kept_keys:
                values.append(value)
            elif key == "fix":
                values.append("dead_reckoning" if numbers else "none")
            else:
                number = numbers.get(key)
                values.append(None if number is None else round(number / scale, _DECIMALS))
        _restore_hemispheres(cells, values)
        return values


def _restore_hemispheres(cells: Sequence[_Cell], values: list[object]) -> None:
    """Rewrite each signed coordinate in `values` with a hemisphere letter, where `cells` has one."""
    for index, cell in enumerate(cells):
        if cell.key not in HEMISPHERE_KEYS or not isinstance(number := values[index], float):
            continue
        letter = ("NS" if cell.key == "lat_deg" else "EW")[number < 0]
        for other_index, other in enumerate(cells):
            if other.key != HEMISPHERE_KEYS[cell.key]:
                continue
            if str(other.value).isdecimal():  # A numeric "ns" is not a hemisphere.
                values[other_index] = other.value
            else:
                values[index], values[other_index] = abs(number), letter
        if isinstance(cell.value, str) and re.search(r"^[A-Za-z]|[A-Za-z]$", cell.value):
            magnitude = f"{abs(number):.{_DECIMALS}f}"
            values[index] = letter + magnitude if cell.value[0].isalpha() else magnitude + letter


def _shift_time_cell(cell: _Cell, row: Row, shift_s: float) -> object:
    """Return the cell's value, plus `shift_s` if it is a time.

    A numeric or IWG1 time keeps its format. Any other becomes ISO 8601 in UTC.
    """
    if cell.key not in ("utc", "date", "t_s") or not (text := str(cell.value or "")):
        return cell.value
    if cell.key == "t_s" and "t_s" in row.numbers:
        return cell.value if row.tod_ms is not None else round(row.numbers["t_s"] + shift_s, 3)
    if row.unix_s is None:
        if row.tod_ms is None or cell.key != "utc":
            return cell.value
        return format_timestamp((row.tod_ms / 1000 + shift_s) % 86_400).partition("T")[2].removesuffix("Z")
    timestamp = format_timestamp(row.unix_s + shift_s)
    if text.replace(".", "", 1).isdecimal():
        return round(row.unix_s + shift_s, 3)
    if "T" in text and "-" not in text:
        return timestamp.replace("-", "").replace(":", "").removesuffix("Z").removesuffix(".000")
    return timestamp.partition("T")[0] if cell.key == "date" and ":" not in text else timestamp
