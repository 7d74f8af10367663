"""Reads the CSV of calibrated units, in the dialects that spreadsheets export."""

import csv
import difflib
import itertools
import unicodedata
from array import array
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np

from navwatch.config.errors import InputError
from navwatch.config.reading import build_read_error
from navwatch.config.spreadsheet import (
    AMBIGUOUS_COMMA_NUMBER,
    detect_delimiter,
    normalize_heading,
    normalize_number,
)
from navwatch.models.inertial import Array
from navwatch.models.inertial.budget import SOURCES, Budget

MAX_UNITS = 1_000_000
MAX_LINE_CHARACTERS = 100_000
MAX_VALUE = 1e7

NAME_HEADINGS = ("unit", "name", "serial", "serial_number", "id", "unit_id")
_MAX_TITLE_ROWS = 20
_SUMMARY_NAMES = ("total", "totals", "grand total", "sum", "mean", "average")
_SOURCE_INDICES = {source.name: index for index, source in enumerate(SOURCES)}
_EXAMPLE_HINT = "`navwatch screen --example` shows the layout."


class CalibratedUnits(NamedTuple):
    names: list[str]
    errors: Array
    """(units, 39), in the order and units of `SOURCES`."""
    warnings: list[str]
    """Warnings about ignored and missing columns."""


def generate_example_csv(budget: Budget, unit_count: int) -> Iterator[str]:
    """Yield the lines of a CSV with `unit_count` units drawn from `budget`."""
    yield ",".join(["unit", *_SOURCE_INDICES]) + "\n"
    rng, sigmas = np.random.default_rng(0), budget.get_source_sigmas()
    row_format = "IMU-%04d" + ",%.4g" * len(SOURCES) + "\n"
    for unit_number in range(1, unit_count + 1):
        errors = sigmas * rng.standard_normal(len(sigmas)) + 0.0  # The addition turns −0 into 0.
        yield row_format % (unit_number, *errors.tolist())


def read_units(path: Path) -> CalibratedUnits:
    try:
        with path.open(encoding="utf-8-sig", newline="") as file:
            return _parse_units(iter(lambda: file.readline(MAX_LINE_CHARACTERS), ""))
    except OSError as error:
        raise build_read_error(path, error) from None
    except UnicodeDecodeError:
        raise InputError(f"{path} is not UTF-8 text. Save it as “CSV UTF-8”.") from None
    except InputError as error:
        raise InputError(f"{path}: {error}") from None


def _read_rows(lines: Iterator[str]) -> Iterator[tuple[int, list[str]]]:
    """Yield (1-based row number, cells) for the header row and each later non-empty row."""
    leading_lines = list(itertools.islice(lines, _MAX_TITLE_ROWS + 1))
    headings = [normalize_heading(line) for line in leading_lines]
    non_empty_indices = [index for index, text in enumerate(headings) if text and text != "sep"]
    if not non_empty_indices:
        raise InputError(f"the file is empty. {_EXAMPLE_HINT}")
    header_index = max(
        non_empty_indices, key=lambda index: sum(name in headings[index] for name in _SOURCE_INDICES)
    )
    header_line = leading_lines[header_index]
    delimiter = detect_delimiter(header_line)
    reader = csv.reader(
        itertools.chain(leading_lines[header_index:], lines),
        delimiter=delimiter,
        skipinitialspace=True,
        strict=True,
    )
    row_number = header_index
    try:
        for row_number, row in enumerate(reader, header_index + 1):
            if any(map(str.strip, row)):
                yield row_number, row
    except csv.Error as error:
        raise InputError(
            f"row {row_number + 1} is not valid CSV ({error}). Check its quotation marks."
        ) from None


def _find_similar_source(heading: str) -> str | None:
    """Return the error source most similar to `heading`. A sensor prefix lowers the similarity cutoff."""
    min_similarity = 0.3 if heading.startswith(("gyr", "accel", "acc_")) else 0.6
    return next(iter(difflib.get_close_matches(heading[:80], _SOURCE_INDICES, 1, min_similarity)), None)


class _Header:
    def __init__(self, cells: list[str]) -> None:
        self.cells = cells
        self.value_columns: dict[str, int] = {}
        self.ignored_headings: list[str] = []
        name_columns: dict[str, int] = {}
        for column, cell in enumerate(cells):
            heading = normalize_heading(cell)
            if heading in self.value_columns or heading in name_columns:
                raise InputError(f"the column `{cell}` appears twice. Remove one.")
            if heading in _SOURCE_INDICES:
                self.value_columns[heading] = column
            elif heading in NAME_HEADINGS:
                name_columns[heading] = column
            elif nearest := _find_similar_source(heading):
                raise InputError(f"unknown column `{cell:.80}`. Did you mean `{nearest}`?")
            elif heading:
                self.ignored_headings.append(cell.strip())
        if not self.value_columns:
            raise InputError(
                f"no heading names an error source, such as `{SOURCES[0].name}`. {_EXAMPLE_HINT}"
            )
        if not name_columns:
            raise InputError("no column names the units. Give that column the heading `unit`.")
        self.name_column = name_columns[min(name_columns, key=NAME_HEADINGS.index)]
        self.min_cell_count = 1 + max(self.name_column, *self.value_columns.values())
        self.column_count = 1 + max(column for column, cell in enumerate(cells) if cell.strip())

    def build_warnings(self) -> list[str]:
        warnings = (
            [f"Ignoring the columns {', '.join(self.ignored_headings):.400}."]
            if self.ignored_headings
            else []
        )
        if missing := [name for name in _SOURCE_INDICES if name not in self.value_columns]:
            warnings.append(f"No column for {', '.join(missing)}: taken as 0.")
        return warnings


class _DecimalMarkDetector:
    """Detects the decimal mark. A file may use points or commas, but must be unambiguous."""

    def __init__(self) -> None:
        self._point_row = self._comma_row = 0
        self._commas_are_decimal = False

    def normalise_numbers(self, row_number: int, cells: list[str]) -> list[str]:
        joined = "\0".join(cells)
        if "." in joined:
            self._point_row = row_number
        if "," not in joined and joined.isascii():
            return cells
        if "," in joined:
            self._comma_row = self._comma_row or row_number
            self._commas_are_decimal = self._commas_are_decimal or any(
                "," in cell and not AMBIGUOUS_COMMA_NUMBER.fullmatch(cell) for cell in cells
            )
        return list(map(normalize_number, cells))

    def raise_if_ambiguous(self) -> None:
        if self._comma_row and (self._point_row or not self._commas_are_decimal):
            raise InputError(
                f"a comma in a number in row {self._comma_row} could be a decimal mark or a thousands "
                "separator. Use one decimal mark throughout, and no thousands separators."
            )


def _parse_units(lines: Iterator[str]) -> CalibratedUnits:
    rows = _read_rows(lines)
    header, mark_detector = _Header(next(rows, (0, []))[1]), _DecimalMarkDetector()
    headings, columns = list(header.value_columns), list(header.value_columns.values())
    row_number_by_name: dict[str, int] = {}
    values = array("d")
    for row_number, row in rows:
        if len(row) < header.min_cell_count or any(map(str.strip, row[header.column_count :])):
            raise InputError(
                f"row {row_number} has {len(row)} cells under {header.column_count} headings. "
                "Look for a missing value or a stray separator."
            )
        name = unicodedata.normalize("NFC", row[header.name_column].strip())
        if not name:
            raise InputError(f"row {row_number} has no unit name. Name the unit or remove the row.")
        if name.lower() in _SUMMARY_NAMES:
            raise InputError(f"row {row_number}, `{name}`, looks like a summary of the others. Remove it.")
        if row_number_by_name.setdefault(name, row_number) != row_number:
            raise InputError(
                f"rows {row_number_by_name[name]} and {row_number} are both unit `{name:.80}`. "
                "Rename or remove one."
            )
        if len(row_number_by_name) > MAX_UNITS:
            raise InputError(f"there are over {MAX_UNITS:,} units. Split the file.")
        cells = mark_detector.normalise_numbers(row_number, [row[column] for column in columns])
        try:
            values.extend(map(float, cells))
        except ValueError:
            mark_detector.raise_if_ambiguous()
            invalid_index = len(values) % len(columns)  # The cells before it were appended.
            raise _make_cell_error(row_number, headings[invalid_index], row[columns[invalid_index]]) from None
    mark_detector.raise_if_ambiguous()
    if not row_number_by_name:
        raise InputError(f"there are no units under the headings. {_EXAMPLE_HINT}")
    parsed_errors = np.frombuffer(values).reshape(len(row_number_by_name), -1)
    for unit_index, column in np.argwhere(~(abs(parsed_errors) <= MAX_VALUE))[:1]:
        raise _make_cell_error(
            list(row_number_by_name.values())[unit_index],
            headings[column],
            str(parsed_errors[unit_index, column]),
        )
    errors = np.zeros((len(parsed_errors), len(SOURCES)))
    errors[:, [_SOURCE_INDICES[heading] for heading in headings]] = parsed_errors
    return CalibratedUnits(list(row_number_by_name), errors, header.build_warnings())


def _make_cell_error(row_number: int, heading: str, cell: str) -> InputError:
    description = f"holds `{cell.strip():.40}`" if cell.strip() else "is empty"
    return InputError(
        f"row {row_number}, column `{heading}` {description}. "
        "Give a plain number in that column's unit, or 0."
    )
