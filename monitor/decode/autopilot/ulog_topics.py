"""A streaming filter that keeps selected topics of a ULog file and discards corrupt data.

pyulog loads a whole log into memory. On corrupt data it prints to standard output and may stop parsing. So it
receives only the small, valid output of this filter.
"""

import re
import string
from typing import Final, NamedTuple

MAGIC: Final = b"ULog\x01\x12\x35"
_FILE_HEADER_BYTES: Final = 16
_HEADER_BYTES: Final = 3  # The body length, and one letter for the message type.
_ID_BYTES: Final = 2  # A data message begins with the id of its subscription.
_DATA_HEADER_BYTES: Final = _HEADER_BYTES + _ID_BYTES
_FORMAT: Final = ord("F")
_SUBSCRIPTION: Final = ord("A")
_DATA: Final = ord("D")
_MESSAGE_TYPES: Final = frozenset(string.ascii_uppercase.encode())
"""The specification reserves further types, which a reader must skip."""
_RESYNC_TYPE_PATTERN: Final = re.compile(b"[%c%c%c]" % (_FORMAT, _SUBSCRIPTION, _DATA))
# Messages have no checksum. The longest in real logs, the formats, take under 3 KB.
_MAX_BODY_BYTES: Final = 8192
_FIELD_PATTERN: Final = re.compile(rb"(\w+)(?:\[([1-9]\d?)\])? (\w+)")
_TYPE_BYTES: Final = {b"float": 4, b"double": 8, b"bool": 1, b"char": 1} | {
    b"%bint%d_t" % (sign, bits): bits // 8 for sign in (b"", b"u") for bits in (8, 16, 32, 64)
}


class _Field(NamedTuple):
    type_name: bytes
    item_count: int
    name: bytes


class _Format(NamedTuple):
    message: bytes
    fields: list[_Field]


class TopicFilter:
    def __init__(self, topics: set[str]) -> None:
        self.message_count = 0
        self.corrupt_count = 0
        self._topics = {topic.encode() for topic in topics}
        self._buffer = b""
        self._is_resyncing = False
        self._remaining_header_bytes = _FILE_HEADER_BYTES
        self._formats: dict[bytes, _Format] = {}
        self._kept_subscriptions: dict[int, range] = {}
        """The lengths that each one's data messages may have."""
        self._body_bytes: dict[int, int] = {}
        """By subscription, the length of its data messages, or 0 until the first is received."""
        self._valid_data_headers: dict[bytes, tuple[int, bool]] = {}
        """By header and subscription id of an accepted data message: its size, and whether it is kept."""
        self._output = bytearray()

    def feed_chunk(self, chunk: bytes, is_final: bool = False) -> None:
        data = self._buffer + chunk
        offset = min(self._remaining_header_bytes, len(data))
        self._remaining_header_bytes -= offset
        while (offset := self._process_known_messages(data, offset)) + _HEADER_BYTES <= len(data):
            length, message_type = data[offset] | data[offset + 1] << 8, data[offset + 2]
            end = offset + _HEADER_BYTES + length
            min_length = _ID_BYTES if message_type == _DATA else 0
            is_plausible = message_type in _MESSAGE_TYPES and min_length <= length <= _MAX_BODY_BYTES
            if is_plausible and end + _HEADER_BYTES > len(data) and not is_final:
                break
            if is_plausible and end <= len(data) and self._process_message(message_type, data, offset, end):
                self.message_count += 1
                offset, self._is_resyncing = end, False
                continue
            self._count_corruption()
            match = _RESYNC_TYPE_PATTERN.search(data, offset + _HEADER_BYTES)
            offset = (match.start() if match else len(data)) - 2
        self._buffer = data[offset:]

    def build_filtered_log(self) -> bytes:
        """Return the filtered log, which is empty if no topic was found. Call once, after the last chunk."""
        self.feed_chunk(b"", is_final=True)
        if self._buffer:
            self._count_corruption()
        if not self._output:
            return b""
        formats = b"".join([each.message for each in self._formats.values()])
        messages, self._output = self._output, bytearray()
        return b"".join([MAGIC.ljust(_FILE_HEADER_BYTES, b"\0"), formats, messages])

    def _process_known_messages(self, data: bytes, offset: int) -> int:
        """Process consecutive messages that are in `_valid_data_headers`. Return the offset after them."""
        get_entry, last_end, count = self._valid_data_headers.get, len(data) - _HEADER_BYTES, 0
        while entry := get_entry(data[offset : offset + _DATA_HEADER_BYTES]):
            size, is_kept = entry
            end = offset + size
            if end > last_end or data[end + 2] not in _MESSAGE_TYPES:
                break
            if is_kept:
                self._output += data[offset:end]
            offset, count = end, count + 1
        self.message_count += count
        self._is_resyncing = self._is_resyncing and not count
        return offset

    def _count_corruption(self) -> None:
        if not self._is_resyncing:
            self.message_count += 1
            self.corrupt_count += 1
            self._is_resyncing = True

    def _process_message(self, message_type: int, data: bytes, offset: int, end: int) -> bool:
        """Process one message. Return whether its length and the next header are valid."""
        start = offset + _HEADER_BYTES
        if end + 2 < len(data) and data[end + 2] not in _MESSAGE_TYPES:
            return False
        if message_type == _DATA:
            subscription = data[start] | data[start + 1] << 8
            if is_kept := subscription in self._kept_subscriptions:
                is_valid = end - start in self._kept_subscriptions[subscription]
                self._output += data[offset:end] if is_valid else b""
            elif subscription in self._body_bytes:
                if not (self._body_bytes[subscription] or self._is_resyncing):
                    self._body_bytes[subscription] = end - start
                is_valid = self._body_bytes[subscription] == end - start
            else:  # Its subscription was lost.
                return not self._is_resyncing
            if is_valid:
                self._valid_data_headers[data[offset : offset + _DATA_HEADER_BYTES]] = end - offset, is_kept
            return is_valid
        if message_type == _FORMAT:
            return self._process_format(data[offset:end])
        if message_type == _SUBSCRIPTION:
            return self._process_subscription(data[offset:end])
        return not self._is_resyncing  # Other types match random bytes too often to resynchronise on.

    def _process_format(self, message: bytes) -> bool:
        topic, colon, text = message[_HEADER_BYTES:].partition(b":")
        if topic not in self._topics or topic in self._formats:
            return bool(colon) and topic.replace(b"_", b"").isalnum()
        matches = [_FIELD_PATTERN.fullmatch(field) for field in text.removesuffix(b";").split(b";")]
        fields = [_Field(match[1], int(match[2] or 1), match[3]) for match in matches if match]
        if len({field.name for field in fields}) != len(matches) or b"uint64_t timestamp;" not in text:
            return False
        self._formats[topic] = _Format(message, fields)
        return True

    def _process_subscription(self, message: bytes) -> bool:
        subscription, topic = int.from_bytes(message[4:6], "little"), message[6:]
        if not topic.replace(b"_", b"").isalnum() or subscription in self._body_bytes:
            return False
        self._body_bytes[subscription] = 0
        if topic in self._formats and (lengths := self._compute_lengths(self._formats[topic].fields)):
            self._kept_subscriptions[subscription] = lengths
            self._output += message
        return True

    def _compute_lengths(self, fields: list[_Field]) -> range | None:
        """Return the lengths that a data message may have, or `None` if a field has an unknown type.

        A field may have the type of another kept topic, if that has only basic types.
        """
        type_bytes = _TYPE_BYTES | {
            topic: sum(_TYPE_BYTES[field.type_name] * field.item_count for field in nested.fields)
            for topic, nested in self._formats.items()
            if all(field.type_name in _TYPE_BYTES for field in nested.fields)
        }
        if any(field.type_name not in type_bytes for field in fields):
            return None
        sizes = [type_bytes[field.type_name] * field.item_count for field in fields]
        # Padding at the end of a sample need not be logged.
        end = max(index for index, field in enumerate(fields, 1) if not field.name.startswith(b"_padding"))
        return range(_ID_BYTES + sum(sizes[:end]), _ID_BYTES + sum(sizes) + 1)
