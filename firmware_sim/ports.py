"""The transports of a link: a serial port, or the emulated board."""

from contextlib import suppress
from os import strerror
from pathlib import Path
from typing import Protocol

import serial

from .build import build_firmware_image
from .errors import BoardError
from .protocol import BAUD_RATE
lazy from .emulator import EmulatedBoard, Image

EMULATED = "emulated"
_WRITE_TIMEOUT_S = 2.0


class Port(Protocol):
    """Every failure is a `BoardError`."""

    def write(self, data: bytes) -> None: ...

    def read(self, timeout_s: float) -> bytes:
        """Return the received bytes as soon as there are any, or empty bytes after `timeout_s`."""

    def close(self) -> None: ...


class SerialPort:
    def __init__(self, device: str) -> None:
        try:
            self._serial = serial.Serial(device, BAUD_RATE, write_timeout=_WRITE_TIMEOUT_S, exclusive=True)
        except Exception as error:  # pyserial propagates platform-specific exceptions
            raise _to_board_error("cannot open the port", error) from None

    def write(self, data: bytes) -> None:
        try:
            self._serial.write(data)
        except Exception as error:
            raise _to_board_error("cannot write to the port", error) from None

    def read(self, timeout_s: float) -> bytes:
        try:
            self._serial.timeout = timeout_s
            return self._serial.read(max(1, self._serial.in_waiting))
        except Exception as error:
            raise _to_board_error("cannot read the port", error) from None

    def close(self) -> None:
        with suppress(Exception):  # close() would block on unsent output if the board has hung
            self._serial.reset_output_buffer()
        self._serial.close()


def _to_board_error(message: str, error: Exception) -> BoardError:
    error_number = getattr(error, "errno", None)
    return BoardError(f"{message} ({strerror(error_number) if isinstance(error_number, int) else error})")


def open_port(board: str, cache_directory: Path) -> Port:
    """`board` is `EMULATED` or a serial device. The emulator's firmware is cached in `cache_directory`."""
    if board == EMULATED:
        return create_emulated_board(cache_directory)
    try:
        return SerialPort(board)
    except BoardError as reason:
        raise add_remedy(board, reason) from None


def create_emulated_board(cache_directory: Path) -> EmulatedBoard:
    elf = build_firmware_image(
        cache_directory
    )  # reports a missing `board` extra before the lazy import fails
    return EmulatedBoard(Image(elf))


def add_remedy(board: str, reason: BoardError) -> BoardError:
    """Return an error that adds the `board` device and the remedy to a port's or link's `reason`."""
    return BoardError(
        f"The board at {board} cannot be used: {reason}. Check the port's name, that no other program "
        f"has it open, and that the board runs the navwatch firmware at {BAUD_RATE} baud."
    )
