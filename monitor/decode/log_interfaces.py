"""The interfaces of the formats in `log_formats.py`.

This module must not be compiled: mypyc would make the `isinstance` check of a protocol nominal.
"""

from collections.abc import Iterable
from typing import Protocol, runtime_checkable

from .reports import Report


class LogFormat(Protocol):
    """A format that occupies a whole file and is identified by its first bytes."""

    name: str
    message_count: int
    """Messages read so far, including corrupt ones."""
    corrupt_count: int

    def matches_header(self, head: bytes) -> bool:
        """`head` is the first read of a log: at least `HEAD_BYTES`, unless the log is shorter."""

    def feed_bytes(self, data: bytes) -> Iterable[Report]:
        """Parse the next chunk, starting with `head`. Chunk boundaries are arbitrary."""

    def finish_log(self) -> Iterable[Report]:
        """Handle end of file. A format whose library needs the whole file returns all reports here."""


@runtime_checkable
class FramedLog(Protocol):
    """A log format that contains the link's original messages, so that `replay` can send them."""

    def read_records(self, data: bytes, is_last: bool = False) -> Iterable[tuple[float, bytes, list[Report]]]:
        """Yield (Unix time, MAVLink message, reports). Replaces `feed_bytes` and `finish_log`."""
