"""The frames on the board's UART: SLIP around a payload and its CRC-32. See docs/formats.md."""

import zlib
from enum import IntEnum

PROTOCOL_VERSION = 3
BAUD_RATE = 115_200
MAX_BODY_BYTES = 2048
REPLY_FLAG = 0x80

_END, _ESCAPE = b"\xc0", b"\xdb"
_ESCAPED_END, _ESCAPED_ESCAPE = b"\xdb\xdc", b"\xdb\xdd"
_MAX_FRAME_BYTES = 2 * (MAX_BODY_BYTES + 8)


class Command(IntEnum):
    HELLO = 1
    WRITE = 2
    OPEN = 3
    START = 4
    STEP = 5
    COUNTDOWN = 6


class Status(IntEnum):
    """The values of `nw_status` in nw_types.h, then those that only the firmware returns."""

    OK = 0
    DAMAGED = 1
    MISALIGNED = 2
    UNSUPPORTED = 3
    WRONG_KIND = 4
    BAD_INPUT = 5
    OUTSIDE_ENVELOPE = 6
    SELF_TEST_FAILED = 7
    BAD_REQUEST = 64
    NOT_READY = 65


def encode_frame(payload: bytes) -> bytes:
    unescaped = payload + zlib.crc32(payload).to_bytes(4, "little")
    return _END + unescaped.replace(_ESCAPE, _ESCAPED_ESCAPE).replace(_END, _ESCAPED_END) + _END


class Deframer:
    def __init__(self) -> None:
        self._partial = b""

    def decode_frames(self, data: bytes) -> list[bytes | None]:
        """Return the payloads that `data` completes, with `None` for each corrupt frame."""
        *frames, partial = (self._partial + data).split(_END)
        self._partial = partial[:_MAX_FRAME_BYTES]
        return [_decode_payload(frame) for frame in frames if frame]


def _decode_payload(frame: bytes) -> bytes | None:
    unescaped = frame.replace(_ESCAPED_END, _END).replace(_ESCAPED_ESCAPE, _ESCAPE)
    payload = unescaped[:-4]
    return payload if zlib.crc32(payload).to_bytes(4, "little") == unescaped[-4:] else None
