"""A receiver on a serial port, with automatic baud rate detection."""

import errno
import logging
import os
import sys
import time
from itertools import cycle

import serial

from navwatch.config.errors import InputError

from ..decode.framing import contains_message

STANDARD_BAUDS = (9600, 4800, 38400, 115200, 57600, 19200, 230400, 460800, 921600)

_READ_SIZE_BYTES = 4096
"""The size of a terminal's input buffer. Allocating a larger one would delay each read."""
_MAX_PROBE_BYTES = 2048
"""More bytes without a complete message mean a wrong baud rate. UBX NAV-SAT for 60 satellites is 736."""
_PROBE_TIMEOUT_S = 1.2
"""A longer time without a complete message means a wrong baud rate: a receiver sends an epoch per second."""
_MAX_UNREADABLE_BYTES = 8192
"""The byte limit for a confirmed baud rate. Beyond it, the receiver was reconfigured or replaced."""
_RECHECK_INTERVAL_BYTES = 2048
"""A confirmed baud rate is checked only once in this many bytes, to keep each read cheap."""
_LOG = logging.getLogger(__name__)


class SerialSource:
    def __init__(self, device: str, baud: int | None) -> None:
        self._device, self._configured_baud = device, baud
        self._candidate_bauds = cycle(STANDARD_BAUDS)
        self._baud = baud or next(self._candidate_bauds)
        self._port: serial.Serial | None = None
        self._baud_confirmed = self._warned = False
        self._tail = b""
        self._unreadable_bytes = self._bytes_until_check = 0
        self._unreadable_since_s = 0.0
        self._attempt_count = 0
        try:
            self.connect()
        except OSError as error:
            raise InputError(f"Cannot open {device}: {_format_open_error(error)}") from None

    def connect(self) -> None:
        if self._port:
            return
        try:
            self._port = _NonFlushingSerial(self._device, self._baud, timeout=0.25, exclusive=True)
        except ValueError, OverflowError:
            raise OSError(errno.EINVAL, f"it does not support {self._baud} baud") from None
        self._baud_confirmed, self._unreadable_bytes, self._bytes_until_check = False, 0, 0

    def fileno(self) -> int:
        assert self._port
        return self._port.fileno()

    def read(self) -> tuple[bytes, str]:
        port = self._port
        if not port:
            raise EOFError
        if sys.platform == "win32":
            data = port.read(port.in_waiting or 1)
        elif not (data := os.read(port.fileno(), _READ_SIZE_BYTES)):
            raise OSError(errno.EIO, "it was unplugged, or another program is reading it")
        if self._bytes_until_check > 0:
            self._bytes_until_check -= len(data)
        elif data:
            self._check_baud(data, port)
        return data, ""

    def _check_baud(self, data: bytes, port: serial.Serial) -> None:
        self._tail = received = (self._tail + data)[-_RECHECK_INTERVAL_BYTES:]
        if contains_message(received):
            if self._attempt_count:
                _LOG.warning(f"{self._device} detected at {self._baud} baud.")
            self._baud_confirmed, self._unreadable_bytes, self._attempt_count = True, 0, 0
            self._bytes_until_check, self._tail = _RECHECK_INTERVAL_BYTES, b""
            return
        if not self._unreadable_bytes:
            self._unreadable_since_s = time.monotonic()
        self._unreadable_bytes += len(data)
        if self._baud_confirmed:
            is_wrong_baud = self._unreadable_bytes > _MAX_UNREADABLE_BYTES
        else:
            is_wrong_baud = (
                self._unreadable_bytes > _MAX_PROBE_BYTES
                or time.monotonic() - self._unreadable_since_s > _PROBE_TIMEOUT_S
            )
        if not is_wrong_baud:
            return
        self._baud_confirmed, self._unreadable_bytes, self._tail = False, 0, b""
        if self._configured_baud:
            self._warn_once(
                f"--baud {self._configured_baud} is the likely cause. Omit it to detect the baud rate."
            )
            return
        self._attempt_count += 1
        if self._attempt_count > len(STANDARD_BAUDS):
            self._warn_once(
                "No standard baud rate works. Set the receiver to NMEA or UBX, or read it through gpsd://."
            )
        self._baud = next(self._candidate_bauds)
        try:
            port.baudrate = self._baud
        except ValueError:  # unsupported by this port: the next failed check selects the next rate
            return

    def _warn_once(self, remedy: str) -> None:
        if not self._warned:
            self._warned = True
            _LOG.warning(f"{self._device} sends bytes but no sentences or messages. {remedy}")

    def close(self) -> None:
        if self._port:
            self._port.close()
            self._port = None


class _NonFlushingSerial(serial.Serial):
    """pyserial discards input received before `open`. On a pseudo-terminal that input is valid data."""

    def _reset_input_buffer(self) -> None:
        pass


def _format_open_error(error: OSError) -> str:
    if error.errno in (errno.EACCES, errno.EPERM):
        return "no permission. Add your user to the port's group (usually dialout), and log in again."
    if error.errno == errno.ENOENT:
        return "there is no such device. Plug it in; `python -m serial.tools.list_ports` lists the ports."
    if error.errno in (errno.EBUSY, errno.EAGAIN):
        return "the port is in use by another program. Stop that one, or if it is gpsd, read gpsd://."
    return f"{error.strerror or error}. Check that it is a serial port, and the baud rate."
