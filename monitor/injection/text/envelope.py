"""Parses the envelope of a sentence or row: the bytes before and after it on its line."""

import re
from functools import lru_cache
from typing import NamedTuple

# Only these patterns are accepted as logger metadata. Anything else could be part of a corrupt position.
_LOGGER_METADATA_PATTERN = re.compile(
    rb"""(?:
        NMEA | [A-Z](?=;)                                   # labels
      | \\[ -\[\]-~]*\*[0-9A-Fa-f]{2}\\                     # a tag block
      | \d{9,13}(?:\.\d+)?                                  # seconds or milliseconds since 1970
      | (?:\d{4}[-/.]\d\d[-/.]\d\d | \d\d[-/.]\d\d[-/.]\d{4})T?
      | \d\d:\d\d:\d\d(?:[.,]\d+)?(?:Z|[-+]\d\d:?\d\d)?
      | [ \t,;:|>\[\]()]
    )*+""",
    re.VERBOSE,
)
_TAIL_PATTERN = re.compile(rb"(\*[0-9A-Fa-f]{1,2})?([^\r\n]*)(.*)", re.DOTALL)


class LineEnvelope(NamedTuple):
    junk: bytes
    """Binary or corrupt data at the start of the line."""
    prefix: bytes
    """A logger's timestamp, tag block or label. Likewise `suffix`."""
    checksum: bytes
    suffix: bytes
    ending: bytes


def parse_envelope(data: bytes, text: str) -> LineEnvelope:
    leading, _, trailing = data.rpartition(text.encode("latin-1"))
    return _parse_envelope_parts(leading, trailing)


@lru_cache(maxsize=512)  # most lines differ only in their checksum
def _parse_envelope_parts(leading: bytes, trailing: bytes) -> LineEnvelope:
    tail = _TAIL_PATTERN.match(trailing)
    assert tail
    checksum, suffix, ending = tail.groups(b"")
    junk, prefix = (b"", leading) if _LOGGER_METADATA_PATTERN.fullmatch(leading) else (leading, b"")
    return LineEnvelope(
        junk, prefix, checksum, suffix if _LOGGER_METADATA_PATTERN.fullmatch(suffix) else b"", ending
    )
