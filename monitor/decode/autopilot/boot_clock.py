"""A monotonic time in milliseconds from the timestamps in a vehicle's MAVLink messages."""

from typing import Final

from ..timing.timestamps import is_utc
from .vehicle import AutopilotState

_REBOOT_THRESHOLD_MS: Final = 5000  # Longer than any reordering of messages, and shorter than a boot.
# SYSTEM_TIME has about 20 ms of jitter in a copter's log. A change above this threshold is a clock step.
_CLOCK_STEP_THRESHOLD_MS: Final = 1500


class BootClock:
    """Counts from the first boot. The count continues across a reboot only with logger timestamps."""

    def __init__(self, vehicle: AutopilotState) -> None:
        self.logger_ms: int | None = None
        """The logger's Unix timestamp for the current message."""
        self.latest_ms: int | None = None
        self._vehicle = vehicle
        self._latest_logger_ms: int | None = None
        self._reboot_offset_ms = 0
        # Logger timestamps include the radio's latency, so the next UTC time corrects the offset.
        self._is_offset_from_logger = False
        self._boot_ms_by_message_id: dict[int, int] = {}

    def update_boot_time(self, message_id: int, boot_ms: int) -> int:
        """Record a message's time since boot, `boot_ms`, and return it as monotonic time."""
        stepped_back = boot_ms < self._boot_ms_by_message_id.get(message_id, 0)
        self._boot_ms_by_message_id[message_id] = boot_ms
        now_ms = self.estimate_now_ms()
        if (
            stepped_back
            and now_ms is not None
            and boot_ms + self._reboot_offset_ms < now_ms - _REBOOT_THRESHOLD_MS
        ):
            if self.logger_ms is None:
                self._vehicle.utc_offset_ms = None
            else:
                self._reboot_offset_ms, self._is_offset_from_logger = now_ms - boot_ms, True
        self.latest_ms, self._latest_logger_ms = boot_ms + self._reboot_offset_ms, self.logger_ms
        return self.latest_ms

    def convert_time_ms(self, time_ms: int) -> int | None:
        """Return a sample's time, which counts from boot or from 1970, as monotonic time."""
        return self.estimate_now_ms() if is_utc(time_ms) else time_ms + self._reboot_offset_ms

    def estimate_now_ms(self) -> int | None:
        """Estimate the monotonic time of a message that has no timestamp."""
        if not self.latest_ms:  # Some senders leave every time at zero.
            return None
        if self.logger_ms is None or self._latest_logger_ms is None:
            return self.latest_ms
        return self.latest_ms + self.logger_ms - self._latest_logger_ms

    def update_utc_offset(self, monotonic_ms: int, unix_ms: int) -> None:
        """Track clock drift by at most 1 ms per update, to keep the jitter of `unix_ms` out of the epochs."""
        if not is_utc(unix_ms):
            return
        offset_ms, previous_offset_ms = unix_ms - monotonic_ms, self._vehicle.utc_offset_ms
        if previous_offset_ms is not None and abs(offset_ms - previous_offset_ms) < _CLOCK_STEP_THRESHOLD_MS:
            step_ms = max(-1, offset_ms - previous_offset_ms)
            offset_ms = previous_offset_ms + (step_ms if self._is_offset_from_logger else min(1, step_ms))
        self._vehicle.utc_offset_ms, self._is_offset_from_logger = offset_ms, False
