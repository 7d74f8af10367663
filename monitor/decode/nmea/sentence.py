"""Access to the fields of a sentence by their offsets, so that no object is created for each field."""

from typing import Final

from librt.vecs import append
from mypy_extensions import i64, mypyc_attr

from ..scanning import find_field_starts, parse_digits, parse_float

ADDRESS_BYTES: Final = 6
"""The `$`, the talker and the sentence type."""

# Sentence types, as `pack_letters` returns them. mypyc inlines only literals.
GBS: Final = 0x474253
GGA: Final = 0x474741
GLL: Final = 0x474C4C
GNS: Final = 0x474E53
GSA: Final = 0x475341
GST: Final = 0x475354
GSV: Final = 0x475356
RMC: Final = 0x524D43
VTG: Final = 0x565447


def pack_letters(letters: str) -> int:
    """Return a talker or a sentence type as an integer."""
    return int.from_bytes(letters.encode("latin-1"))


def format_talker(talker: int) -> str:
    return chr(talker >> 8) + chr(talker & 0xFF)


def get_talker(line: bytes) -> i64:
    return 256 * line[1] + line[2]


def get_kind(line: bytes) -> i64:
    """Return the sentence type, or 0 if `line` is too short to have one."""
    if len(line) < ADDRESS_BYTES:
        return 0
    return 65_536 * line[3] + 256 * line[4] + line[5]


@mypyc_attr(acyclic=True)
class Sentence:
    """The address is field 0. A field beyond the last is empty."""

    def __init__(self, line: bytes) -> None:
        starts = find_field_starts(line)
        self.line = line
        self.talker = get_talker(line)
        self.kind = get_kind(line)
        self.field_count: i64 = len(starts)
        self._starts = append(starts, len(line) + 1)

    def get_start(self, index: i64) -> i64:
        return self._starts[index] if index < self.field_count else self._starts[-1] - 1

    def get_end(self, index: i64) -> i64:
        return self._starts[index + 1] - 1 if index < self.field_count else self._starts[-1] - 1

    def get_length(self, index: i64) -> i64:
        if index >= self.field_count:
            return 0
        return self._starts[index + 1] - self._starts[index] - 1

    def get_bytes(self, index: i64, field_count: i64 = 1) -> bytes:
        """Return `field_count` fields from `index`, with the commas between them."""
        return self.line[self.get_start(index) : self.get_end(index + field_count - 1)]

    def get_text(self, index: i64) -> str:
        length = self.get_length(index)
        if length > 1:
            return self.get_bytes(index).decode("latin-1")
        return chr(self.line[self._starts[index]]) if length else ""

    def parse_digits(self, index: i64) -> i64:
        """Return -1 unless the field has only digits."""
        return parse_digits(self.line, self.get_start(index), self.get_end(index))

    def parse_int(self, index: i64) -> int:
        """Raises `ValueError`, also for an empty field."""
        value = self.parse_digits(index)
        return int(self.get_text(index)) if value < 0 else int(value)

    def parse_float(self, index: i64) -> float:
        """Raises `ValueError`, also for an empty field."""
        return parse_float(self.line, self.get_start(index), self.get_end(index))

    def parse_float_or(self, index: i64, default: float) -> float:
        """Return `default` for an empty field. Raises `ValueError`."""
        return self.parse_float(index) if self.get_length(index) else default
