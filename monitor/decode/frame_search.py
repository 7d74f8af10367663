"""The positions of decoded lines in the raw bytes, which also hold checksums, logger stamps and noise."""

import re
from collections.abc import Sequence
from functools import reduce
from operator import xor
from typing import Final

_LINE_ENDS: Final = (b"\r", b"\n")
_LINE_ENDING: Final = re.compile(rb"[\r\n]+")


def find_line(stream: bytes, line: bytes, offset: int) -> int:
    """Return the offset of `line` in `stream`, skipping a corrupt copy that precedes the valid one."""
    first = start = stream.find(line, offset)
    if not line.startswith(b"$") or stream.find(line, first + 1) < 0:
        return max(offset, first)
    checksum = b"*%02X" % reduce(xor, line[1:], 0)
    while start >= 0:
        ending = stream[start + len(line) : start + len(line) + 3].upper()
        if ending == checksum or ending.rstrip(b"\r\n") == checksum.replace(b"*0", b"*"):
            return start
        if ending[:1] in _LINE_ENDS and not stream.startswith(
            line + b"*", find_line_end(stream, start, len(stream))
        ):
            return start
        start = stream.find(line, start + 1)
    return first


def find_line_start(stream: bytes, limit: int, offset: int) -> int:
    """Return the start of the line that contains `offset`, but at least `limit`."""
    return max(limit, stream.rfind(b"\n", limit, offset) + 1, stream.rfind(b"\r", limit, offset) + 1)


def find_line_end(stream: bytes, offset: int, limit: int) -> int:
    """Return the end of the line that contains `offset`, with its terminators, but at most `limit`."""
    ending = _LINE_ENDING.search(stream, offset, limit)
    return ending.end() if ending else max(offset, limit)


def split_lines(data: bytes, lines: Sequence[bytes]) -> list[tuple[bytes, str | None]]:
    """Return the result of `split_raw_lines`, with each line decoded."""
    return [
        (part, None if line is None else line.decode("latin-1"))
        for part, line in split_raw_lines(data, lines)
    ]


def split_raw_lines(data: bytes, lines: Sequence[bytes]) -> list[tuple[bytes, bytes | None]]:
    """Return the bytes of each of `lines` with that line, and the bytes between them with `None`."""
    raw_lines = data.splitlines(keepends=True)
    if len(raw_lines) == len(lines) == data.count(b"$") and all(b"$" in raw_line for raw_line in raw_lines):
        return list(zip(raw_lines, lines, strict=True))
    parts: list[tuple[bytes, bytes | None]] = []
    start, end = find_line(data, lines[0], 0), 0
    for index, line in enumerate(lines):
        if end < start and (begin := find_line_start(data, end, start)) > end:
            parts.append((data[end:begin], None))
            end = begin
        offset = start + len(line)
        start = find_line(data, lines[index + 1], offset) if index + 1 < len(lines) else len(data)
        begin, end = end, find_line_end(data, offset, start)
        parts.append((data[begin:end], line))
    return [*parts, (data[end:], None)] if end < len(data) else parts
