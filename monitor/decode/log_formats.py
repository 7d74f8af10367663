"""The supported formats that occupy a whole file."""

from collections.abc import Callable
from typing import Final

from .autopilot.dataflash import DataflashReader
from .autopilot.tlog import TlogReader
from .autopilot.ulog import UlogReader
from .gnss_logger import GnssLoggerReader
from .gpx import GpxReader
from .log_interfaces import LogFormat

LOG_FORMATS: Final[list[Callable[[], LogFormat]]] = [
    UlogReader,
    DataflashReader,
    TlogReader,
    GnssLoggerReader,
    GpxReader,
]
