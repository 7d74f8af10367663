"""Writes the records as JSON Lines."""

from collections.abc import Sequence

import msgspec

from ..epoch import Epoch
from ..records import Record
from .streams import OutputStream


class JsonLinesSink:
    def __init__(self, stream: OutputStream) -> None:
        self._encode_lines = msgspec.json.Encoder().encode_lines
        self._stream = stream

    def write(self, records: Sequence[Record], epochs: Sequence[Epoch]) -> None:
        self._stream.write(self._encode_lines(records), keep=len(records) > len(epochs))

    def close(self) -> None:
        self._stream.close()
