"""The interface of every output of `watch`."""

from collections.abc import Sequence
from typing import Protocol

from msgspec import UNSET
from msgspec.structs import replace

from ..epoch import Epoch
from ..records import EpochRecord, Record


class Sink(Protocol):
    def write(self, records: Sequence[Record], epochs: Sequence[Epoch]) -> None:
        """Consume a batch. `epochs` holds the source epoch of each `EpochRecord`, in the same order."""

    def close(self) -> None: ...


class WithoutDiagnosticsSink:
    """Forwards copies of the records to `sinks`, without the fields that `--diagnostics` adds."""

    def __init__(self, sinks: Sequence[Sink]) -> None:
        self._sinks = sinks

    def write(self, records: Sequence[Record], epochs: Sequence[Epoch]) -> None:
        copies = [*map(_remove_diagnostics, records)]
        for sink in self._sinks:
            sink.write(copies, epochs)

    def close(self) -> None:
        """The owner of `sinks` closes them."""


def _remove_diagnostics(record: Record) -> Record:
    if isinstance(record, EpochRecord):
        return replace(
            record, trust=replace(record.trust, test_ratios=UNSET, clearable_by=UNSET), signals=UNSET
        )
    return record


class EventsOnlySink:
    """Forwards every record except `EpochRecord`s to `sink`."""

    def __init__(self, sink: Sink) -> None:
        self._sink = sink

    def write(self, records: Sequence[Record], epochs: Sequence[Epoch]) -> None:
        if len(records) > len(epochs):
            self._sink.write([record for record in records if not isinstance(record, EpochRecord)], ())

    def close(self) -> None:
        self._sink.close()
