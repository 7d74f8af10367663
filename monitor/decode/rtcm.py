"""Framing of RTCM 3 corrections, which share a link with the fixes. Their contents are not used."""

from functools import cache
from typing import Final

import numpy as np
from numpy.typing import NDArray

from .adapter import INCOMPLETE, NOT_A_MESSAGE, Adapter

_HEADER_BYTES: Final = 3  # The preamble, six zero bits and a ten-bit length.
_CRC_BYTES: Final = 3
_MAX_BYTES: Final = _HEADER_BYTES + 1023 + _CRC_BYTES
_CRC24Q_POLYNOMIAL: Final = 0x1864CFB


@cache
def _build_crc_table() -> NDArray[np.uint32]:
    """Return the CRC term for [number of following bytes, byte value]. The CRC is the XOR of the terms."""
    last_byte_terms = np.arange(256, dtype=np.uint32) << 16
    for _ in range(8):
        last_byte_terms = last_byte_terms << 1 ^ (last_byte_terms >> 23) * _CRC24Q_POLYNOMIAL
    rows = [last_byte_terms]
    while len(rows) < _MAX_BYTES:
        rows.append((rows[-1] & 0xFFFF) << 8 ^ last_byte_terms[rows[-1] >> 16])
    return np.array(rows, np.uint32)


class Rtcm3(Adapter):
    def __init__(self) -> None:
        super().__init__("rtcm3", b"\xd3")

    def message_length(self, data: bytes, start: int) -> int:
        header = data[start : start + _HEADER_BYTES]
        if len(header) > 1 and header[1] > 3:
            return NOT_A_MESSAGE
        if len(header) < _HEADER_BYTES:
            return INCOMPLETE
        length = _HEADER_BYTES + int.from_bytes(header[1:]) + _CRC_BYTES
        if start + length > len(data):
            return INCOMPLETE
        reversed_bytes = np.frombuffer(data, np.uint8, length, start)[::-1]
        crc = np.bitwise_xor.reduce(_build_crc_table()[np.arange(length), reversed_bytes])
        return NOT_A_MESSAGE if crc else length
