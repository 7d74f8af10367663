"""Splitting of a text stream into complete lines, with checksum validation."""

import re
import string
from collections import Counter
from typing import Final

from mypy_extensions import i64

from .nmea.fields import GSV_COUNT, GSV_FIRST_SATELLITE, GSV_PART
from .scanning import CR, DOLLAR, LF, STAR, scan_sentence

MAX_LINE_BYTES: Final = 16_384  # gpsd's longest JSON line has 10,240.

# Without a checksum, only the field count shows that a sentence is complete.
_MIN_FIELD_COUNTS: Final = {
    "GGA": 15, "GLL": 5, "GNS": 13, "GSA": 18, "GST": 9, "HDG": 6, "HDM": 3, "HDT": 3, "RMC": 12,
    "ROT": 3, "THS": 3, "VBW": 7, "VHW": 9, "VTG": 5, "XDR": 5, "ZDA": 7,
}  # fmt: skip
_ADDRESS: Final = re.compile(rb"[A-Z][A-Z0-9]{2,9}(,|$)")
_AIS: Final = re.compile(r"![A-Z]{5},")
_ROW: Final = re.compile(r'\{\s*"|IWG1,')
_CONCATENATED_SENTENCES: Final = re.compile(rb".*\*[0-9A-Fa-f]{2}(?=\$)", re.DOTALL)
_COMPLETE_LINE: Final = re.compile(rb'\*[0-9A-Fa-f]{2}\Z|\A\s*\{\s*".*\}\s*\Z|\AIWG1(,[^,]*){32}', re.DOTALL)
_CONTROL_OR_UNDECODABLE: Final = re.compile(r"[\x00-\x08\x0e-\x1f\x7f-\x9f\udc80-\udcff]")
_WINDOWS_PUNCTUATION: Final = dict.fromkeys("\t€…‘’“”•–—".encode("cp1252"), " ")
_LINE_PREFIXES: Final = (b"$", b"!", b"\\", b"IWG1,")

_CHECKSUM_BYTES: Final = 3  # With the `*`.
_NOT_HEX: Final = 0xFF
_HEX_VALUES: Final = bytes(
    [int(chr(byte), 16) if chr(byte) in string.hexdigits else _NOT_HEX for byte in range(256)]
)


class DecodeStatistics:
    """The number of lines and messages from a source, and the number rejected for each reason."""

    def __init__(self) -> None:
        self.line_count = 0
        self.rejected_counts: Counter[str] = Counter()

    def record_rejection(self, kind: str, count: int = 1) -> None:
        self.rejected_counts[kind] += count


class LineFramer:
    """Output is independent of chunk boundaries. A line has no terminator and is not empty.

    A sentence is returned with its `$`, without its checksum and without any logger prefix or suffix. Any
    other printable line is returned unchanged.
    """

    def __init__(self, statistics: DecodeStatistics) -> None:
        self.partial_line = b""
        self._statistics = statistics
        self._overlong = False
        self._checksum_talkers = bytearray(1 << 16)  # 1 for each talker that has sent a valid checksum.
        self._follows_unterminated = False

    def feed_bytes(self, data: bytes) -> list[bytes]:
        data = self._extract_complete_lines(self.partial_line + data)
        lines: list[bytes] = []
        size: i64 = len(data)
        start = _find_sentence(data, 0)
        if start:
            self._handle_text_between(b"\n" + data[:start], lines)
        while start < size:
            self._statistics.line_count += 1
            star, checksum = scan_sentence(data, start + 1)
            if star == size or data[star] != STAR:
                end = _find_sentence(data, star)
                self._handle_unchecked_sentence(data[start + 1 : star], data[star:end], lines)
                start = end
                continue
            sentence, end = data[start:star], star
            self._follows_unterminated = False
            if _parse_checksum(data, star + 1) == checksum:
                lines.append(sentence)
                self._checksum_talkers[256 * data[start + 1] + data[start + 2]] = 1
                end += _CHECKSUM_BYTES
                while end < size and (data[end] == CR or data[end] == LF):
                    end += 1
            else:
                self._statistics.record_rejection("checksum" if _ADDRESS.match(sentence, 1) else "noise")
            start = _find_sentence(data, end)
            if start > end:
                self._handle_text_between(data[star + 1 : start], lines)
        return lines

    def feed_datagram(self, data: bytes) -> list[bytes]:
        """Parse a datagram. It needs no line terminator, but a line may also span several datagrams."""
        begins_line = self.partial_line.startswith(_LINE_PREFIXES) and data.startswith(_LINE_PREFIXES)
        lines = self.feed_bytes(b"\n" + data if begins_line else data)
        remainder = self.partial_line
        if _COMPLETE_LINE.search(remainder) and remainder.count(b"{") == remainder.count(b"}"):
            lines += self.feed_bytes(b"\n")
        return lines

    def feed_before_message(self, data: bytes) -> list[bytes]:
        """Parse the text before a binary message, which ends the line. An unrecognised remainder is noise."""
        lines = self.feed_bytes(data)
        if not (self.partial_line or self._overlong):
            return lines
        remainder = self.partial_line.decode("latin-1")
        if remainder.strip() and not (
            self._overlong or "$" in remainder or _AIS.search(remainder) or _ROW.search(remainder)
        ):
            self.partial_line = b""
            self._reject_line("noise")
        return lines + self.feed_bytes(b"\n")

    def _extract_complete_lines(self, data: bytes) -> bytes:
        end = len(data) if data.endswith(b"\n") else max(data.rfind(b"\n"), data.rfind(b"\r")) + 1
        if (
            end < len(data)
            and data.count(b"$", end) > 1
            and (sentences := _CONCATENATED_SENTENCES.match(data, end))
        ):
            end = sentences.end()
        if end:
            self._overlong = False
        self.partial_line = data[end:]
        if len(self.partial_line) > MAX_LINE_BYTES:
            if not self._overlong:
                self._reject_line("overlong")
            self._overlong = True
            last_start = data.rfind(b"$", -MAX_LINE_BYTES // 2)
            self.partial_line = data[last_start:] if last_start >= 0 else b""
        return data[:end]

    def _handle_unchecked_sentence(self, body: bytes, rest: bytes, lines: list[bytes]) -> None:
        """Handle a `body` with no checksum: a legacy instrument's sentence, or corrupt data.

        `rest` extends from the line terminator to the next sentence.
        """
        if not _ADDRESS.match(body):
            self._statistics.record_rejection("noise")
        elif not rest or self._follows_unterminated:
            self._statistics.record_rejection("run_together")
        elif self._checksum_talkers[256 * body[0] + body[1]] or not _has_all_fields(body.decode("latin-1")):
            self._statistics.record_rejection("cut")
        else:
            lines.append(b"$" + body)
        self._follows_unterminated = not rest
        self._handle_text_between(rest, lines)

    def _handle_text_between(self, data: bytes, lines: list[bytes]) -> None:
        """Handle the text between two sentences: the end of a line, complete lines, and the start of one."""
        segments = data.decode("latin-1").replace("\r", "\n").split("\n")
        for line in segments[1:-1]:
            if line:
                self._handle_other_line(line, lines)
        if not _is_text(segments[-1]) or (len(segments) > 1 and not _is_text(segments[0])):
            self._reject_line("noise")

    def _handle_other_line(self, line: str, lines: list[bytes]) -> None:
        if "!" in line and _AIS.search(line):
            self._statistics.line_count += 1
        elif ("{" in line or "IWG1," in line) and (row := _ROW.search(line)):
            self._statistics.line_count += 1
            lines.append(line[row.start() :].encode("latin-1"))
        elif line[-3:-2] == "*":
            self._reject_line("cut")
        elif not _is_text(line):
            self._reject_line("noise")
        elif not (line.isspace() or line.startswith("#")):
            lines.append(line.encode("latin-1"))

    def _reject_line(self, kind: str) -> None:
        self._statistics.line_count += 1
        self._statistics.record_rejection(kind)


def _find_sentence(data: bytes, offset: i64) -> i64:
    """Return the offset of the next `$`, or `len(data)`."""
    if offset == len(data) or data[offset] == DOLLAR:
        return offset
    start = data.find(b"$", offset)
    return len(data) if start < 0 else start


def _parse_checksum(data: bytes, start: i64) -> i64:
    """Return the value of the two hexadecimal digits at `start`, or -1 if there are none."""
    if start + 2 > len(data) or (high := _HEX_VALUES[data[start]]) == _NOT_HEX:
        return -1
    if (low := _HEX_VALUES[data[start + 1]]) != _NOT_HEX:
        return 16 * high + low
    return high if data[start + 1] in (CR, LF) else -1  # A leading zero may be omitted.


def _is_text(line: str) -> bool:
    """Return whether the bytes are ASCII, Windows-1252 or UTF-8 without control codes."""
    if line.isprintable():
        return True
    as_utf8 = line.encode("latin-1").decode(errors="surrogateescape")
    return line.translate(_WINDOWS_PUNCTUATION).isprintable() or not _CONTROL_OR_UNDECODABLE.search(as_utf8)


def _has_all_fields(body: str) -> bool:
    fields, kind = body.split(","), body[2:5]
    if kind == "GSV" and len(fields) > GSV_COUNT:
        part, count = fields[GSV_PART][:3], fields[GSV_COUNT][:3]
        if part.isdecimal() and count.isdecimal():
            satellite_count = min(4, int(count) - 4 * (int(part) - 1))
            return len(fields) >= GSV_FIRST_SATELLITE + 4 * satellite_count
    return body.isprintable() and len(fields) >= _MIN_FIELD_COUNTS.get(kind, 1)
