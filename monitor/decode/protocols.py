"""The supported binary protocols and log formats. NMEA, JSON and rows are text and need no entry."""

import re
from collections.abc import Callable
from functools import cached_property
from typing import Final

from .adapter import Adapter
from .log_interfaces import LogFormat
from .reports import Report
from .rtcm import Rtcm3
from .ubx.adapter import UbxAdapter
lazy from .autopilot.mavlink import MavlinkAdapter
lazy from .log_formats import LOG_FORMATS

# A UBX message, a JSON object, or an NMEA or AIS sentence on one of the first two lines.
_STREAM_START: Final = re.compile(rb'\xb5\x62|\{"|([ -~]*\r?\n)?[$!][A-Z0-9]{5},')


class _LazyMavlinkAdapter(Adapter):
    """Imports the autopilot modules only when the stream has one of MAVLink's sync bytes."""

    def __init__(self) -> None:
        super().__init__("mavlink", b"\xfd\xfe")

    @cached_property
    def _adapter(self) -> MavlinkAdapter:
        return MavlinkAdapter()

    def message_length(self, data: bytes, start: int) -> int:
        return self._adapter.message_length(data, start)

    def read(self, message: bytes) -> list[Report]:
        return self._adapter.read(message)


ADAPTERS: Final[list[Callable[[], Adapter]]] = [
    UbxAdapter,
    _LazyMavlinkAdapter,
    Rtcm3,
]


def detect_log_format(head: bytes) -> LogFormat | None:
    """Return a reader for the log that starts with `head`, or `None` for a stream of lines and messages."""
    if _STREAM_START.match(head):  # So the readers are not imported.
        return None
    readers = (factory() for factory in LOG_FORMATS)
    return next((reader for reader in readers if reader.matches_header(head)), None)
