"""The interface of a binary protocol. `protocols.py` lists the implementations."""

from typing import Final

from mypy_extensions import mypyc_attr

from .reports import Report

NOT_A_MESSAGE: Final = 0
INCOMPLETE: Final = -1
HEAD_BYTES: Final = 512
MAX_MESSAGE_BYTES: Final = 8192
"""Upper limit on a buffered message. u-blox raw measurements of 250 signals take 8,024 bytes."""


@mypyc_attr(allow_interpreted_subclasses=True)
class Adapter:
    """A protocol that may be interleaved with others in one stream. Each source has its own instance.

    It is a base class and no `Protocol`, so that compiled code calls its methods directly.
    """

    def __init__(self, name: str, sync_bytes: bytes) -> None:
        self.name = name
        self.sync_bytes = sync_bytes
        """A message begins with one of these bytes. None of them may be ASCII."""

    def message_length(self, data: bytes, start: int) -> int:
        """Return the length of the checksum-valid message at `start`, or `NOT_A_MESSAGE` or `INCOMPLETE`.

        It is called for every sync byte, including those in noise, and possibly twice. It must therefore
        change no state, and must reject an invalid header before it returns `INCOMPLETE` or computes a
        checksum.
        """
        raise NotImplementedError

    def read(self, message: bytes) -> list[Report]:
        """Return the reports in a complete `message`, often none. Raises `ValueError` if it is malformed."""
        return []
