"""The unit of output that `replay` and `simulate` pass to the sender."""

from collections.abc import Iterable, Iterator
from typing import Final

from msgspec import Struct

from ..epoch import Epoch
from .changes import Change

_BATCH_BYTES: Final = 1 << 16


class Burst(Struct):
    """Bytes that are sent in one write."""

    due_s: float
    """Send time, relative to the start. Bursts are sent in sequence, even if an earlier one is due later."""
    data: bytes
    true_epoch: Epoch | None = None
    """The epoch of the last message in `data`, before any outage or fault is applied."""
    change: Change | None = None


def batch_bursts(timed_chunks: Iterable[tuple[float, bytes]]) -> Iterator[bytes]:
    """Join the data into chunks of at least `_BATCH_BYTES` (except the last), ignoring the send times."""
    batch = bytearray()
    for _, data in timed_chunks:
        batch += data
        if len(batch) >= _BATCH_BYTES:
            yield bytes(batch)
            batch.clear()
    yield bytes(batch)
