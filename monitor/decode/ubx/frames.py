"""A UBX frame: two sync bytes, a class, an id, a length, the payload, and Fletcher's checksum."""

from typing import Final

from librt.strings import read_u16_le, read_u64_le
from librt.vecs import vec
from mypy_extensions import i64, u64

from ..adapter import INCOMPLETE, MAX_MESSAGE_BYTES, NOT_A_MESSAGE, Adapter
from ..scanning import WORD_BYTES

SYNC: Final = b"\xb5\x62"
_SECOND_SYNC: Final = 0x62
_SYNC_BYTES: Final = 2
_LENGTH_OFFSET: Final = 4
HEADER_BYTES: Final = 6
CHECKSUM_BYTES: Final = 2

_LANE_MASK: Final = 0x00FF_00FF_00FF_00FF  # The low byte of each of a word's four 16-bit lanes.
_BLOCK_BYTES: Final = 256
_MIN_WORD_LOOP_BYTES: Final = 32  # For fewer, adding the lanes costs more than the loop saves.


def _update_checksum(checksum: i64, data: bytes, start: i64, end: i64) -> i64:
    """Extend `checksum`, which is CK_A + 256 × CK_B, by `data[start:end]`, at most `_BLOCK_BYTES` long.

    CK_A is the sum of the bytes, and CK_B the sum of CK_A after each byte. The loop over words keeps a sum
    for each of the eight byte positions, and the sum of those after each word.
    """
    ck_a, ck_b = checksum & 0xFF, checksum >> 8
    words_end = start
    if end - start >= _MIN_WORD_LOOP_BYTES:
        words_end = end - ((end - start) & (WORD_BYTES - 1))
        even_sums: u64 = 0
        odd_sums: u64 = 0
        running_sums: u64 = 0
        for offset in range(start, words_end, WORD_BYTES):
            word = read_u64_le(data, offset)
            even_sums += word & _LANE_MASK
            odd_sums += word >> 8 & _LANE_MASK
            running_sums = running_sums + even_sums + odd_sums & _LANE_MASK
        # The byte at position `p` of its word counts `p` times fewer than the word's first byte.
        pair_sums = even_sums + odd_sums & _LANE_MASK
        excess = _add_lanes(odd_sums) + int(
            2 * (pair_sums >> 16) + 4 * (pair_sums >> 32) + 6 * (pair_sums >> 48)
        )
        ck_b += (words_end - start) * ck_a + WORD_BYTES * _add_lanes(running_sums) - excess
        ck_a += _add_lanes(pair_sums)
    for offset in range(words_end, end):
        byte: i64 = data[offset]
        ck_a += byte
        ck_b += ck_a
    return ck_a & 0xFF | (ck_b & 0xFF) << 8


def _add_lanes(lanes: u64) -> i64:
    """Return the sum of the four lanes, modulo 256."""
    return int(lanes + (lanes >> 16) + (lanes >> 32) + (lanes >> 48) & 0xFF)


class _ChecksumTable:
    """Keeps the checksum of each aligned block of `data`, so that many corrupt lengths cost little."""

    def __init__(self, data: bytes) -> None:
        self.data = data
        self._block_checksums = vec[i64]([-1] * (len(data) // _BLOCK_BYTES))

    def compute_checksum(self, start: i64, end: i64) -> i64:
        """Return CK_A + 256 × CK_B of `data[start:end]`."""
        if end - start <= _BLOCK_BYTES:
            return _update_checksum(0, self.data, start, end)
        first_index, end_index = (start + _BLOCK_BYTES - 1) // _BLOCK_BYTES, end // _BLOCK_BYTES
        checksum = _update_checksum(0, self.data, start, first_index * _BLOCK_BYTES)
        for index in range(first_index, end_index):
            block = self._block_checksums[index]
            if block < 0:
                block = _update_checksum(0, self.data, index * _BLOCK_BYTES, (index + 1) * _BLOCK_BYTES)
                self._block_checksums[index] = block
            # The earlier CK_A is added to CK_B 256 times, which is 0 modulo 256.
            checksum = checksum + block & 0xFF | (checksum & 0xFF00) + block & 0xFF00
        return _update_checksum(checksum, self.data, end_index * _BLOCK_BYTES, end)


class UbxFramer(Adapter):
    def __init__(self) -> None:
        super().__init__("ubx", SYNC[:1])
        self._checksums = _ChecksumTable(b"")

    def message_length(self, data: bytes, start: int) -> int:
        offset: i64 = start
        available_bytes = len(data) - offset
        if available_bytes > 1 and data[offset + 1] != _SECOND_SYNC:
            return NOT_A_MESSAGE
        if available_bytes < HEADER_BYTES:
            return INCOMPLETE
        length: i64 = HEADER_BYTES + int(read_u16_le(data, offset + _LENGTH_OFFSET)) + CHECKSUM_BYTES
        if length > MAX_MESSAGE_BYTES:
            return NOT_A_MESSAGE
        if length > available_bytes:
            return INCOMPLETE
        if self._checksums.data is not data:
            self._checksums = _ChecksumTable(data)
        end = offset + length - CHECKSUM_BYTES
        if self._checksums.compute_checksum(offset + _SYNC_BYTES, end) != int(read_u16_le(data, end)):
            return NOT_A_MESSAGE
        return length


def build_frame(key: int, payload: bytes) -> bytes:
    checked = key.to_bytes(2, "big") + len(payload).to_bytes(2, "little") + payload
    checksum: int = _ChecksumTable(checked).compute_checksum(0, len(checked))
    return SYNC + checked + checksum.to_bytes(2, "little")
