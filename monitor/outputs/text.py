"""Plain text: one line per record in a pipe, or the last events of a log on a terminal."""

from collections import deque
from collections.abc import Sequence

from ..epoch import Epoch
from ..records import EpochRecord, Record, Summary
from .formatting import format_epoch, format_event, format_summary
from .streams import OutputStream

MAX_TAIL_EVENT_COUNT = 30


def format_record(record: Record) -> str:
    if isinstance(record, Summary):
        return format_summary(record)
    text = format_epoch(record) if isinstance(record, EpochRecord) else format_event(record)
    return f"{record.t_s:9.2f} {text}"


class TextLinesSink:
    def __init__(self, stream: OutputStream, simulated: bool) -> None:
        self._stream = stream
        if simulated:
            stream.write(b"SIMULATED: no real receiver is behind these lines.\n")

    def write(self, records: Sequence[Record], epochs: Sequence[Epoch]) -> None:
        text = "".join([format_record(record) + "\n" for record in records])
        self._stream.write(text.encode(), keep=len(records) > len(epochs))

    def close(self) -> None:
        self._stream.close()


class EventTailSink:
    """Keeps the last `MAX_TAIL_EVENT_COUNT` events and the summary, and prints them on `close`."""

    def __init__(self) -> None:
        self._records: deque[Record] = deque(maxlen=MAX_TAIL_EVENT_COUNT + 1)
        self._record_count = 0

    def write(self, records: Sequence[Record], epochs: Sequence[Epoch]) -> None:
        self._records += records
        self._record_count += len(records)

    def close(self) -> None:
        if self._record_count > len(self._records):
            print(
                f"{self._record_count - len(self._records):,} earlier events are left out. "
                "`navwatch report` has them."
            )
        elif len(self._records) > 1:
            print(f"{'t (s)':>9} event")
        for record in self._records:
            print(format_record(record))
