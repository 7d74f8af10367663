"""Dispatch of non-NMEA lines by format: gpsd's JSON, Signal K, JSON Lines, IWG1 and CSV."""

from functools import cached_property

import msgspec

from .lines import DecodeStatistics
from .reports import Report
lazy from .gpsd_json import GPSD_CLASSES, GPSD_DECODER, GpsdReader
lazy from .rows import Row, RowParser, parse_iwg1_row
lazy from .signalk import DELTA_PREFIX, SignalKReader


class TextParser:
    """Each format's parser is imported and created on first use, since most sources need none."""

    def __init__(self, statistics: DecodeStatistics) -> None:
        self._statistics = statistics

    @cached_property
    def row_parser(self) -> RowParser:
        return RowParser()

    @cached_property
    def _gpsd(self) -> GpsdReader:
        return GpsdReader()

    @cached_property
    def _signalk(self) -> SignalKReader:
        return SignalKReader()

    @property
    def first_error(self) -> str:
        """The first error in a row, with its remedy."""
        return self.row_parser.first_error if "row_parser" in vars(self) else ""

    def read(self, line: str) -> Row | list[Report] | None:
        """Return a row, or a JSON message's reports. A malformed line is counted and returns `None`."""
        is_csv = not line.startswith(("{", "IWG1,"))
        try:
            if not is_csv:
                return self._read_json(line.encode("latin-1")) if line[0] == "{" else parse_iwg1_row(line)
            if (row := self.row_parser.parse_csv_row(line)) is not None:
                self._statistics.line_count += 1  # The framer cannot distinguish a row from a title line.
            return row
        except ValueError, RecursionError, OverflowError:
            self._statistics.line_count += is_csv
            self._statistics.record_rejection("malformed")
            return None

    def _read_json(self, data: bytes) -> Row | list[Report] | None:
        if data.startswith(DELTA_PREFIX):
            return self._signalk.read(data)
        try:
            item = GPSD_DECODER.decode(data)
        except msgspec.ValidationError:
            values = msgspec.json.decode(data)
            if "class" not in values:
                return self.row_parser.parse_json_object(values)
            if values["class"] in GPSD_CLASSES:
                raise
            return None
        return self._gpsd.read(item) if item.kind in GPSD_CLASSES else None
