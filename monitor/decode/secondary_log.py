"""A secondary receiver's log, read in step with the main source."""

from collections.abc import Iterable, Iterator

from navwatch.config.errors import InputError

from ..epoch import Epoch
from .decoder import Decoder
from .merging import SECONDARY_FIX_TIMEOUT_S
from .timing.alignment import compute_age_s
from .timing.clock import shift_epoch


class SecondaryLog:
    """Aligns the logs by UTC once, so that a later clock step of the main receiver has no effect."""

    def __init__(self, decoder: Decoder, chunks: Iterable[bytes], name: str) -> None:
        self.used_count = 0
        self._epochs = (epoch for epoch in _decode_chunks(decoder, chunks) if epoch.tod_s is not None)
        self._next_epoch = next(self._epochs, None)
        self._offset_s: float | None = None  # Main `t_s` minus this log's `t_s`.
        if self._next_epoch is None:
            raise InputError(
                f"{name} has no position with a time of day, so it cannot be aligned with the main source. "
                "Give --second another receiver's log of the same trip."
            )

    def read_epochs_until(self, main: Epoch) -> Iterator[Epoch]:
        """Yield the epochs that are not later than `main`, with `t_s` on the main source's scale."""
        while (epoch := self._next_epoch) is not None:
            if self._offset_s is None:
                tod_ms = None if epoch.tod_s is None else round(epoch.tod_s * 1000)
                lag_s = compute_age_s(main, epoch.unix_s, tod_ms, None)
                if lag_s is None or lag_s < 0:
                    return
                if lag_s <= SECONDARY_FIX_TIMEOUT_S:
                    self._offset_s = main.t_s - lag_s - epoch.t_s
            if self._offset_s is not None:
                shifted = shift_epoch(epoch, self._offset_s)
                if shifted.t_s > main.t_s:
                    return
                self.used_count += 1
                shifted.secondary = None
                yield shifted
            self._next_epoch = next(self._epochs, None)


def _decode_chunks(decoder: Decoder, chunks: Iterable[bytes]) -> Iterator[Epoch]:
    for chunk in chunks:
        decoder.feed_bytes(chunk)
        yield from decoder.pop_epochs()
    yield from decoder.finish_stream()
