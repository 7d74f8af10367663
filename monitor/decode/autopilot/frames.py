"""MAVLink 1 and 2 frames, and pymavlink's definitions of the messages in them."""

from binascii import crc_hqx
from contextlib import suppress
from functools import cache
from itertools import repeat
from struct import Struct
from typing import Any, Final

from navwatch.config.errors import InputError

from ..adapter import INCOMPLETE, NOT_A_MESSAGE
from .optional_imports import import_extra

SYNC_1: Final = 0xFE
SYNC_2: Final = 0xFD
SYNC_BYTES: Final = bytes([SYNC_1, SYNC_2])
_HEADER_1_BYTES: Final = 6
_HEADER_2_BYTES: Final = 10
_CRC_BYTES: Final = 2
_SIGNED: Final = 0x01
_SIGNATURE_BYTES: Final = 13

# A frame's CRC includes CRC_EXTRA, an untransmitted byte derived from the message definition. These values
# distinguish MAVLink from noise without pymavlink: HEARTBEAT, GPS_RAW_INT, ATTITUDE, GPS_INPUT.
_CRC_EXTRA_BY_COMMON_ID: Final = {0: 50, 24: 24, 30: 39, 232: 151}

# MAVLink's CRC is the standard library's CRC-CCITT with the bit order of each byte reversed.
_BIT_REVERSAL_TABLE: Final = bytes([int(f"{byte:08b}"[::-1], 2) for byte in range(256)])
_CRC_EXTRA_BY_REMAINDER: Final = {
    crc_hqx(bytes([_BIT_REVERSAL_TABLE[extra]]), 0): extra for extra in range(256)
}


class MessageDefinition:
    """One message type, as pymavlink defines it."""

    def __init__(self, message_class: Any) -> None:
        self.id: int = message_class.id
        self.name: str = message_class.msgname
        self.crc_extra: int = message_class.crc_extra
        self.field_names: list[str] = message_class.ordered_fieldnames
        self.is_flat = not any(message_class.array_lengths)
        """Only a message with no arrays can be packed again."""
        self._struct: Struct = message_class.unpacker
        self._crc_extra_byte = bytes([self.crc_extra])

    def unpack(self, payload: bytes) -> dict[str, Any]:
        """Unpack `payload`, zero-padding it if truncated. Fields from the first array on are invalid."""
        values = self._struct.unpack_from(payload.ljust(self._struct.size, b"\0"))
        return dict(zip(self.field_names, values))  # noqa: B905 - A keyword doubles the cost of `zip`.

    def pack(self, fields: dict[str, Any]) -> bytes:
        return self._struct.pack(*map(fields.get, self.field_names, repeat(0)))

    def build_frame(self, old_frame: bytes, payload: bytes) -> bytes:
        """Return `payload` under the header of `old_frame`, unsigned, since only the sender has the key."""
        if old_frame[0] == SYNC_1:
            frame = old_frame[:_HEADER_1_BYTES] + payload[: old_frame[1]]
        else:
            payload = payload.rstrip(b"\0") or b"\0"
            frame = b"%c%c\0%b%b" % (SYNC_2, len(payload), old_frame[3:_HEADER_2_BYTES], payload)
        crc = crc_hqx((frame[1:] + self._crc_extra_byte).translate(_BIT_REVERSAL_TABLE), 0xFFFF)
        return frame + crc.to_bytes(2).translate(_BIT_REVERSAL_TABLE)


@cache
def load_definitions() -> dict[int, MessageDefinition]:
    dialect = import_extra("pymavlink.dialects.v20.all", "MAVLink")
    return {
        type_id: MessageDefinition(message_class) for type_id, message_class in dialect.mavlink_map.items()
    }


def get_message_id(data: bytes, start: int = 0) -> int:
    if data[start] == SYNC_1:
        return data[start + 5]
    return data[start + 7] | data[start + 8] << 8 | data[start + 9] << 16


def get_sender_id(data: bytes, start: int = 0) -> int:
    """Return 256 × system id + component id."""
    offset = start + (3 if data[start] == SYNC_1 else 5)
    return data[offset] << 8 | data[offset + 1]


def get_payload(frame: bytes) -> bytes:
    start = _HEADER_1_BYTES if frame[0] == SYNC_1 else _HEADER_2_BYTES
    return frame[start : start + frame[1]]


def check_frame(data: bytes, start: int) -> tuple[int, int]:
    """Return the length of the frame at `start`, and the CRC_EXTRA for which its CRC is valid.

    Random bytes are valid for some CRC_EXTRA with probability 1/256, so the caller must verify that value.
    """
    try:
        if data[start] == SYNC_1:
            end = start + _HEADER_1_BYTES + data[start + 1]
            frame_end = end + _CRC_BYTES
        elif data[start] == SYNC_2 and data[start + 2] <= _SIGNED:
            end = start + _HEADER_2_BYTES + data[start + 1]
            frame_end = end + _CRC_BYTES + data[start + 2] * _SIGNATURE_BYTES
        else:
            return NOT_A_MESSAGE if start + 2 < len(data) else INCOMPLETE, 0
    except IndexError:
        return INCOMPLETE, 0
    if frame_end > len(data):
        return INCOMPLETE, 0
    # The CRC is linear, so the received CRC XOR the CRC with CRC_EXTRA = 0 is the CRC of CRC_EXTRA alone.
    crc = crc_hqx(data[start + 1 : end].translate(_BIT_REVERSAL_TABLE) + b"\0", 0xFFFF)
    crc_extra = _CRC_EXTRA_BY_REMAINDER.get(
        crc ^ (_BIT_REVERSAL_TABLE[data[end]] << 8 | _BIT_REVERSAL_TABLE[data[end + 1]])
    )
    return (NOT_A_MESSAGE, 0) if crc_extra is None else (frame_end - start, crc_extra)


class MavlinkFramer:
    """Finds frames. Those with an id in `decoded_ids` must match pymavlink's definition."""

    def __init__(self, decoded_ids: frozenset[int]) -> None:
        self._decoded_ids = decoded_ids
        self._definitions: dict[int, MessageDefinition] = {}
        self._validated_sender_ids: set[int] = set()

    def message_length(self, data: bytes, start: int) -> int:
        length, crc_extra = check_frame(data, start)
        if length <= 0:
            return length
        type_id = get_message_id(data, start)
        if not self._definitions:
            if _CRC_EXTRA_BY_COMMON_ID.get(type_id) == crc_extra:
                self._definitions = load_definitions()
            elif data[start + length : start + length + 1] in SYNC_BYTES:  # Another frame or nothing follows.
                with suppress(InputError):
                    self._definitions = load_definitions()
        definition = self._definitions.get(type_id)
        if definition and definition.crc_extra == crc_extra:
            self._validated_sender_ids.add(get_sender_id(data, start))
            return length
        # A validated sender may use messages of its own dialect. They are framed but never decoded.
        is_other_dialect = (
            get_sender_id(data, start) in self._validated_sender_ids and type_id not in self._decoded_ids
        )
        return length if is_other_dialect else NOT_A_MESSAGE
