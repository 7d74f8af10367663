"""`watch --csv`: one row for each epoch. See docs/watch.md."""

from collections.abc import Sequence
from operator import attrgetter

import msgspec

from navwatch.config.errors import InputError

from ..engine.integrity.state_machine import TESTS
from ..epoch import Epoch
from ..links.address import parse_address
from ..links.spool import OutputHealth
from ..records import EpochRecord, Record
from .streams import OutputStream


class _ColumnGroup:
    """Columns read from the attributes of one object. They are empty if that object is `None`."""

    def __init__(self, fields: str, prefix: str = "") -> None:
        self.names = [prefix + field for field in fields.split()]
        self.get_values = attrgetter(*fields.split())
        self.empty_values = (None,) * len(self.names)


_COLUMN_GROUPS = (
    _ColumnGroup("t_s utc tod_s mode fix lat_deg lon_deg model_updates"),
    _ColumnGroup("altitude_m speed_mps course_deg"),
    _ColumnGroup("in_view tracked used", "satellites_"),
    _ColumnGroup("gdop pdop hdop vdop tdop upper_bound", "dop_"),
    _ColumnGroup("pdop hdop vdop", "receiver_dop_"),
    _ColumnGroup("value low high", "gdop_forecast_"),
    _ColumnGroup("pdop hdop vdop tdop", "dop_forecast_"),
    _ColumnGroup(
        "elapsed_s radius95_m seconds_to_limit basis physics_radius95_m board_radius95_m "
        "lat_deg lon_deg motion heading_deg speed_mps",
        "drift_",
    ),
    _ColumnGroup(
        "verdict lat_deg lon_deg radius95_m reserve_s jamming position_from accuracy_from limit", "trust_"
    ),
)
HEADER = ",".join([*(name for group in _COLUMN_GROUPS for name in group.names), "trust_reasons"])
DIAGNOSTICS_HEADER = ",".join([HEADER, *(f"trust_test_ratios_{test}" for test in TESTS)])
_ENCODER = msgspec.json.Encoder()


def _list_values(record: EpochRecord, epoch: Epoch) -> list[object]:
    """Return a tuple of values for each of `_COLUMN_GROUPS`, and then the remaining cells."""
    sources = (
        record,
        epoch,
        record.satellites,
        record.dop,
        record.receiver_dop,
        record.gdop_forecast,
        record.dop_forecast,
        record.drift,
        record.trust,
    )
    values: list[object] = [
        group.empty_values if source is None else group.get_values(source)
        for group, source in zip(_COLUMN_GROUPS, sources, strict=True)
    ]
    values.append(" ".join(record.trust.reasons))
    return values


def _list_diagnostics_values(record: EpochRecord, epoch: Epoch) -> list[object]:
    return [*_list_values(record, epoch), *map((record.trust.test_ratios or {}).get, TESTS)]


def _encode_rows(rows: list[list[object]]) -> bytes:
    """Derive CSV from JSON arrays, since msgspec formats a float several times faster than `str` does.

    Cells hold numbers, times and enum values, never receiver text, so need no quoting or escaping.
    """
    cells = _ENCODER.encode_lines(rows).translate(None, b'[]"').replace(b"null", b"")
    return cells.replace(b",true,", b",True,").replace(b",false,", b",False,")


class CsvSink:
    def __init__(self, path: str, health: OutputHealth | None = None, diagnostics: bool = False) -> None:
        if parse_address(path).kind not in ("file", "stdio"):
            raise InputError(f"--csv cannot write to {path}. Give a file's name, or - for standard output.")
        self._stream = OutputStream(path, health)
        self._list_values = _list_diagnostics_values if diagnostics else _list_values
        # Deferred, so that a failed start leaves an empty, reusable file.
        self._pending_header = f"{DIAGNOSTICS_HEADER if diagnostics else HEADER}\n".encode()

    def write(self, records: Sequence[Record], epochs: Sequence[Epoch]) -> None:
        if epochs:
            epoch_records = [record for record in records if isinstance(record, EpochRecord)]
            rows = _encode_rows(list(map(self._list_values, epoch_records, epochs, strict=True)))
            self._stream.write(self._pending_header + rows, keep=bool(self._pending_header))
            self._pending_header = b""

    def close(self) -> None:
        self._stream.close()
