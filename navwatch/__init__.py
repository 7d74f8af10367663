"""navwatch tells a vehicle how far to trust its position, and for how much longer.

Conventions, everywhere in the package:

- Units are in names. Angles are degrees at every interface; `_rad` marks the exceptions.
- Latitude is positive north and longitude positive east, on WGS 84. Headings and azimuths run
  clockwise from true north unless the name says magnetic.
- `t_s` is seconds since the feed's first epoch, and never decreases.
- Unknown is `None`, never zero.
"""

import logging
import os

# In a checkout the four source directories are siblings of this one. They take precedence, because copying
# a checkout may turn the symbolic links here into plain files, or into stale copies that hide every edit.
if os.path.isfile(os.path.join(os.path.dirname(__path__[0]), "monitor", "records.py")) and not os.path.islink(
    os.path.join(__path__[0], "monitor")
):
    __path__.insert(0, os.path.dirname(__path__[0]))

from navwatch.api import Monitor, watch
from navwatch.config.errors import InputError
from navwatch.monitor.records import (
    AlarmEvent,
    EpochRecord,
    Event,
    JammingEvent,
    LimitEvent,
    LinkEvent,
    OutageEnd,
    OutageStart,
    Record,
    Summary,
    Trust,
    TrustEvent,
)

logging.getLogger(__name__).addHandler(logging.NullHandler())

__version__ = "0.3.0"
__all__ = [
    "AlarmEvent",
    "EpochRecord",
    "Event",
    "InputError",
    "JammingEvent",
    "LimitEvent",
    "LinkEvent",
    "Monitor",
    "OutageEnd",
    "OutageStart",
    "Record",
    "Summary",
    "Trust",
    "TrustEvent",
    "watch",
]
