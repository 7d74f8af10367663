"""Loops over byte ranges. Compiled, they box no value, and most process one 64-bit word per step.

No result depends on integer overflow, so plain Python gives the same values. Integers are converted by
annotation or by `int`, because a call to `i64` is slow in plain Python.
"""

from typing import Final

from librt.strings import read_u64_le
from librt.vecs import append, vec
from mypy_extensions import i64, u64

LF: Final = 0x0A
CR: Final = 0x0D
DOLLAR: Final = 0x24
STAR: Final = 0x2A
COMMA: Final = 0x2C
_MINUS: Final = 0x2D
POINT: Final = 0x2E
ZERO: Final = 0x30
NINE: Final = 0x39

WORD_BYTES: Final = 8
_HIGH_BITS: Final = 0x8080_8080_8080_8080
_LOW_BITS: Final = 0x7F7F_7F7F_7F7F_7F7F
_COMMA_BYTES: Final = 0x2C2C_2C2C_2C2C_2C2C
_ABOVE_STAR_BIAS: Final = 0x5555_5555_5555_5555  # Sets the high bit of each ASCII byte above `STAR`.
_USUAL_MAX_FIELD_COUNT: Final = 23
_MAX_EXACT_DIGITS: Final = 15  # A float holds every integer of this length exactly.
_POWERS_OF_TEN: Final = vec[float]([float(10**exponent) for exponent in range(_MAX_EXACT_DIGITS)])


def scan_sentence(data: bytes, offset: i64) -> tuple[i64, i64]:
    """Return the offset of the next `*`, `$`, CR or LF, or `len(data)`, and the XOR of the bytes before."""
    size: i64 = len(data)
    word_xor: u64 = 0
    checksum: i64 = 0
    while offset < size:
        while offset + WORD_BYTES <= size:
            word = read_u64_le(data, offset)
            if (word + _ABOVE_STAR_BIAS) & _HIGH_BITS != _HIGH_BITS:
                break
            word_xor ^= word
            offset += WORD_BYTES
        while offset < size:  # Up to the byte that ended the loop over words.
            byte: i64 = data[offset]
            if byte <= STAR and byte in (STAR, DOLLAR, CR, LF):
                size = offset
                break
            checksum ^= byte
            offset += 1
            if byte <= STAR:
                break
    word_xor ^= word_xor >> 32
    word_xor ^= word_xor >> 16
    return offset, checksum ^ int((word_xor ^ word_xor >> 8) & 0xFF)


def find_field_starts(line: bytes) -> vec[i64]:
    """Return 0, and the offset after each comma."""
    starts = append(vec[i64](capacity=_USUAL_MAX_FIELD_COUNT + 1), 0)
    size: i64 = len(line)
    offset: i64 = 0
    while offset + WORD_BYTES <= size:
        word = read_u64_le(line, offset) ^ _COMMA_BYTES
        # The high bit of each byte that is now 0.
        commas = (((word & _LOW_BITS) + _LOW_BITS | word) & _HIGH_BITS) ^ _HIGH_BITS
        start = offset
        while commas:
            start += 1
            if commas & 0x80:
                starts = append(starts, start)
            commas >>= 8
        offset += WORD_BYTES
    for index in range(offset, size):
        if line[index] == COMMA:
            starts = append(starts, index + 1)
    return starts


def find_non_ascii(data: bytes, offset: i64) -> i64:
    """Return the offset of the next byte above 0x7F, or `len(data)`."""
    size: i64 = len(data)
    while offset + WORD_BYTES <= size and not read_u64_le(data, offset) & _HIGH_BITS:
        offset += WORD_BYTES
    while offset < size and data[offset] <= 0x7F:
        offset += 1
    return offset


def contains_at(data: bytes, offset: i64, part: bytes) -> bool:
    """Equivalent to `data.startswith(part, offset)`, which mypyc compiles to a generic method call."""
    size: i64 = len(part)
    if offset + size > len(data):
        return False
    index: i64 = 0
    if size < WORD_BYTES:
        while index < size and data[offset + index] == part[index]:
            index += 1
        return index == size
    last_index = size - WORD_BYTES
    while index < last_index:
        if read_u64_le(data, offset + index) != read_u64_le(part, index):
            return False
        index += WORD_BYTES
    return read_u64_le(data, offset + last_index) == read_u64_le(part, last_index)


def parse_digits(data: bytes, start: i64, end: i64) -> i64:
    """Return the value of `data[start:end]`, or -1 unless that is 1 to 15 ASCII digits."""
    if not 0 < end - start <= _MAX_EXACT_DIGITS:
        return -1
    value: i64 = 0
    for offset in range(start, end):
        byte: i64 = data[offset]
        if byte < ZERO or byte > NINE:
            return -1
        value = 10 * value + byte - ZERO
    return value


def parse_float(data: bytes, start: i64, end: i64) -> float:
    """Equivalent to `float(data[start:end])`. Raises `ValueError`.

    The digits and the power of ten are exact, so their quotient is the correctly rounded value.
    """
    if 0 < end - start <= _MAX_EXACT_DIGITS:
        first_digit = start + 1 if data[start] == _MINUS else start
        digits: i64 = 0
        point = end
        for offset in range(first_digit, end):
            byte: i64 = data[offset]
            if ZERO <= byte <= NINE:
                digits = 10 * digits + byte - ZERO
            elif byte == POINT and point == end and end - first_digit > 1:
                point = offset
            else:
                break
        else:
            if first_digit < end:
                value = float(digits) / _POWERS_OF_TEN[end - point - 1] if point < end else float(digits)
                return value if first_digit == start else -value
    return float(data[start:end].decode("latin-1"))
