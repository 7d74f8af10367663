"""Selects the vehicle to monitor from the senders on a MAVLink link."""

import logging
from typing import Final

from . import frames

HEARTBEAT: Final = 0
GPS_RAW_INT: Final = 24
HIL_GPS: Final = 113
GPS2_RAW: Final = 124
GPS_INPUT: Final = 232

_TYPE_OFFSET: Final = 4  # In HEARTBEAT's payload.
_GROUND_TYPES: Final = (b"\x05", b"\x06")  # An antenna tracker and a ground station.
_GROUND_STATION_SYSTEM: Final = 255  # By convention, so it is known before its first heartbeat.

# The selection priority that each message type gives its sender. A simulator's input is used only if no
# autopilot reports a receiver.
_NO_PRIORITY: Final = 0
_TELEMETRY_PRIORITY: Final = 1
_SIMULATOR_PRIORITY: Final = 2
_RECEIVER_PRIORITY: Final = 3
_PRIORITY_BY_MESSAGE_ID: Final = {
    HEARTBEAT: _NO_PRIORITY,
    GPS_INPUT: _SIMULATOR_PRIORITY,
    HIL_GPS: _SIMULATOR_PRIORITY,
    GPS_RAW_INT: _RECEIVER_PRIORITY,
    GPS2_RAW: _RECEIVER_PRIORITY,
}


class SenderSelector:
    """Selects the first vehicle that reports a receiver, and never switches to another vehicle."""

    def __init__(self, suppress_warning: bool = False) -> None:
        self.selected_id: int | None = None
        self.other_system_ids: set[int] = set()
        """The system ids of the vehicles that are not selected."""
        self._suppress_warning = suppress_warning
        self._priority = _NO_PRIORITY
        self._ground_sender_ids: set[int] = set()

    def accept_frame(self, frame: bytes, message_id: int) -> bool:
        """Update the selection and return whether to decode `frame`, which must be of a supported type."""
        sender_id = frames.get_sender_id(frame)
        priority = _PRIORITY_BY_MESSAGE_ID.get(message_id, _TELEMETRY_PRIORITY)
        if priority == _TELEMETRY_PRIORITY and sender_id == self.selected_id:
            return True
        if (
            message_id == HEARTBEAT
            and frames.get_payload(frame)[_TYPE_OFFSET : _TYPE_OFFSET + 1] in _GROUND_TYPES
        ):
            self._ground_sender_ids.add(sender_id)
            if sender_id == self.selected_id and self._priority != _SIMULATOR_PRIORITY:
                self.selected_id, self._priority = None, _NO_PRIORITY
        if priority == _SIMULATOR_PRIORITY:
            if self._priority == _RECEIVER_PRIORITY:
                return False
        elif sender_id in self._ground_sender_ids or (
            priority == _TELEMETRY_PRIORITY and sender_id >> 8 == _GROUND_STATION_SYSTEM
        ):
            return sender_id == self.selected_id
        if priority > self._priority:
            self.selected_id, self._priority = sender_id, priority
        elif (
            priority == _RECEIVER_PRIORITY
            and self.selected_id is not None
            and sender_id >> 8 != self.selected_id >> 8
        ):
            self._record_other_system(sender_id >> 8, self.selected_id >> 8)
        if (
            priority == _TELEMETRY_PRIORITY
            and self.selected_id is not None
            and self._priority == _RECEIVER_PRIORITY
        ):
            # A receiver may be a separate component from the autopilot, which is component 1.
            return sender_id == self.selected_id or sender_id == self.selected_id & 0xFF00 | 1
        return sender_id == self.selected_id

    def _record_other_system(self, system_id: int, selected_system_id: int) -> None:
        if not self.other_system_ids and not self._suppress_warning:
            logging.getLogger(__name__).warning(
                "This MAVLink link carries several vehicles. navwatch follows system %d, which it received "
                "first, and not system %d. To watch another, route only that one to navwatch.",
                selected_system_id,
                system_id,
            )
        self.other_system_ids.add(system_id)
