"""Decodes the output of the device under test into timestamped epochs."""

from collections import Counter
from functools import lru_cache
from typing import Final, NamedTuple

from ..decode.decoder import Decoder
from ..decode.timeline import TimedFrame, Timeline
from ..epoch import Epoch

_MAX_BENIGN_COPIES: Final = 2  # multiplexers may send each message twice


class ReceivedEpoch(NamedTuple):
    """One epoch of the device's output, with its arrival time on the monotonic clock."""

    arrival_s: float
    epoch: Epoch


class DeviceOutput:
    """Collects the device's epochs, including fixes that are repeated with a frozen timestamp.

    The decoder drops such a fix or reports it as no fix. The device still reports a fix, which must be
    checked, so those messages are decoded again by a new `Decoder` with no history.
    """

    def __init__(self) -> None:
        self.received_epochs: list[ReceivedEpoch] = []
        self.size_bytes = 0
        self._timeline = Timeline()
        self._current: ReceivedEpoch | None = None
        self._copy_counts: Counter[bytes] = Counter()  # per message of the current epoch
        self._repeated_fixes: list[ReceivedEpoch] = []

    def feed_bytes(self, data: bytes, arrival_s: float) -> None:
        self.size_bytes += len(data)
        self._process_frames(self._timeline.feed_bytes(data, arrival_s))

    def finish_output(self) -> None:
        self._process_frames(self._timeline.flush())
        self._finish_epoch()

    def _process_frames(self, frames: list[TimedFrame]) -> None:
        for frame in frames:
            arrival_s = frame.time_s
            if frame.epoch is None or arrival_s is None or not frame.protocol or frame.other_receiver:
                continue
            if not (self._current and self._current.epoch is frame.epoch):
                self._finish_epoch()
                self._current = ReceivedEpoch(arrival_s, frame.epoch)
            self._copy_counts[frame.data] += 1
            if self._copy_counts[frame.data] > _MAX_BENIGN_COPIES and frame.epoch.fix == "gnss":
                is_csv_row = frame.text is not None and not frame.text.startswith(("$", "{", "IWG1,"))
                if is_csv_row or _decode_fix(frame.data):
                    self._repeated_fixes.append(ReceivedEpoch(arrival_s, frame.epoch))

    def _finish_epoch(self) -> None:
        if self._current is None:
            return
        arrival_s, epoch = self._current
        reported_fix = _decode_fix(b"".join(self._copy_counts)) if epoch.fix == "none" else None
        self.received_epochs += [ReceivedEpoch(arrival_s, reported_fix or epoch), *self._repeated_fixes]
        self._current, self._copy_counts, self._repeated_fixes = None, Counter(), []


@lru_cache(maxsize=64)
def _decode_fix(messages: bytes) -> Epoch | None:
    decoder = Decoder()
    decoder.feed_bytes(messages)
    return next(
        (epoch for epoch in [*decoder.pop_epochs(), *decoder.finish_stream()] if epoch.fix == "gnss"), None
    )
