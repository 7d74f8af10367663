"""Parsing of the timestamp that a logger adds to a sentence."""

import re
from datetime import UTC, datetime

from .timing.timestamps import parse_timestamp

_ISO_TIMESTAMP = re.compile(r"\d{4}-\d\d-\d\d[T ]\d\d:\d\d:\d\d(?:\.\d+)?(?:Z|[+-]\d\d:?\d\d)?")
_UNIX_TIMESTAMP = re.compile(r"(?<![\d.])(\d{10})(?:(\d{3})|\.(\d{1,9}))?(?![\d.])")


def parse_logger_unix_s(raw_line: str) -> float | None:
    """Parse ISO 8601, or Unix seconds or milliseconds, before the `$` or after the checksum."""
    before, _, rest = raw_line.partition("$")
    surrounding_text = f"{before} {rest.partition('*')[2][2:]}"
    try:
        if iso := _ISO_TIMESTAMP.search(surrounding_text):
            return parse_timestamp(iso[0]).timestamp()
        if unix := _UNIX_TIMESTAMP.search(surrounding_text):
            return datetime.fromtimestamp(float(f"{unix[1]}.{unix[2] or unix[3] or 0}"), UTC).timestamp()
    except ValueError:
        pass
    return None
