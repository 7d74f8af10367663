"""The device under test: a program, a pair of links, or a program behind links."""

import io
import logging
import os
import select
import signal
import subprocess
import sys
import threading
import time
from contextlib import ExitStack, closing, suppress
from pathlib import Path
from typing import Final, cast
lazy import fcntl
lazy import termios

from navwatch.config.errors import InputError
from navwatch.config.plan import Device

from ..links.address import parse_address
from ..links.sources import create_link, read_with_timeout
from ..links.targets import open_target
from ..replay.sender import wait_for_reader
from .device_output import DeviceOutput

STARTUP_TIMEOUT_S: Final = 30.0
"""Timeout for the device to start reading, and for a link to connect."""
STALL_TIMEOUT_S: Final = 10.0
"""Timeout for a program to read pending input, or to exit after the end of its input."""
DRAIN_TIMEOUT_S: Final = 1.0
"""How long the output link is still read after the end of the log."""
_POLL_INTERVAL_S: Final = 0.02
_READ_BYTES: Final = 1 << 16

_log = logging.getLogger(__name__)


class NotTestedError(Exception):
    """The log was not delivered to the device, so the test has no valid result."""


class DeviceConnection:
    """The connection to the device. Its links, process and thread are released when `resources` closes."""

    def __init__(self, device: Device, working_directory: Path, resources: ExitStack) -> None:
        if device.to and parse_address(device.to).kind not in ("serial", "pty", "tcp", "udp"):
            raise InputError(f"`device.to` is {device.to}. Give a serial device, pty, tcp:// or udp://.")
        source = parse_address(device.source) if device.source else None
        if source and source.kind not in ("serial", "tcp", "udp", "gpsd"):
            raise InputError(
                f"`device.from` is {source.text}. Give a serial device, tcp://, udp:// or gpsd://."
            )
        self.output = DeviceOutput()
        self._connection_error = ""
        self._stderr_thread = threading.Thread(target=self._relay_stderr, daemon=True)
        self._stopping, self._connected = threading.Event(), threading.Event()
        self._target = self._link = self._program = None
        if device.to:
            self._target = resources.enter_context(closing(open_target(device.to, device.baud)))
        if source:
            self._link = resources.enter_context(
                closing(create_link(source, device.from_baud or device.baud))
            )
        if device.command:
            self._program = self._start_program(device, working_directory)
            self._stderr_thread.start()
            resources.callback(self._stop_program)
        elif self._target and not self._target.has_reader():
            _log.warning(f"Waiting for the device to read {self._target.name}.")
        self._reader_thread = threading.Thread(target=self._run_reader_loop, daemon=True)
        self._reader_thread.start()
        resources.callback(self._stop_reader)

    def wait_until_ready(self) -> None:
        deadline_s = time.monotonic() + STARTUP_TIMEOUT_S
        while not self._connected.wait(_POLL_INTERVAL_S) or (
            self._target and not wait_for_reader(self._target, _POLL_INTERVAL_S)
        ):
            self._raise_if_exited()
            if time.monotonic() > deadline_s:
                timeout_message = f"Nothing began to read the log within {STARTUP_TIMEOUT_S:g} s."
                raise NotTestedError(timeout_message if self._connected.is_set() else self._connection_error)

    def wait_until_input_read(self) -> None:
        """Block until the program has read all of its stdin.

        Returns at once for a link, which cannot tell.
        """
        deadline_s = time.monotonic() + STARTUP_TIMEOUT_S
        while self._count_unread_bytes():
            self._raise_if_exited()
            if time.monotonic() > deadline_s:
                raise NotTestedError(f"The program did not read its input within {STARTUP_TIMEOUT_S:g} s.")
            time.sleep(_POLL_INTERVAL_S)

    def write(self, data: bytes) -> None:
        self._raise_if_exited()
        if self._target is None:
            self._write_to_program(memoryview(data))
        elif not self._target.has_reader():
            raise NotTestedError(f"The device stopped reading {self._target.name}.")
        elif data:
            self._target.write(data)

    def drain_output(self) -> None:
        """Close the program's input at the end of the log, and wait for the remaining output."""
        if self._program and self._program.stdin:
            self._program.stdin.close()
            with suppress(subprocess.TimeoutExpired):
                self._program.wait(STALL_TIMEOUT_S if self._program.stdout else DRAIN_TIMEOUT_S)
        self._reader_thread.join(DRAIN_TIMEOUT_S)
        if self._program and self._program.poll():
            self._raise_if_exited()
        if self._target and self._target.dropped_bytes:
            raise NotTestedError(
                f"{self._target.name} lost {self._target.dropped_bytes:,} bytes. "
                "Raise `baud` or lower `speed`."
            )

    def _start_program(self, device: Device, working_directory: Path) -> subprocess.Popen[bytes]:
        if sys.platform == "win32":
            raise InputError("`device.command` does not work on Windows. Give `to` and `from` alone.")
        argv = [
            argument.replace("{to}", self._target.name) if self._target else argument
            for argument in device.command
        ]
        try:
            program = subprocess.Popen(
                argv,
                bufsize=0,
                stdin=subprocess.DEVNULL if self._target else subprocess.PIPE,
                stdout=subprocess.DEVNULL if self._link else subprocess.PIPE,
                stderr=subprocess.PIPE,
                cwd=working_directory,
                start_new_session=True,  # so that `killpg` also stops its children
            )
        except OSError as error:
            raise InputError(
                f"Cannot run {argv[0]}: {error.strerror}. Give the program and each argument as an item of "
                "`device.command`."
            ) from None
        if program.stdin:
            os.set_blocking(program.stdin.fileno(), False)
        return program

    def _stop_program(self) -> None:
        assert self._program
        with self._program as program:
            for signal_number in (signal.SIGTERM, signal.SIGKILL):
                with suppress(ProcessLookupError, PermissionError, subprocess.TimeoutExpired):
                    os.killpg(program.pid, signal_number)
                    program.wait(DRAIN_TIMEOUT_S)
            self._stderr_thread.join(DRAIN_TIMEOUT_S)

    def _relay_stderr(self) -> None:
        """Log each line of the program's standard error, so that its control characters are escaped."""
        assert self._program and self._program.stderr
        with suppress(ValueError):  # the pipe was closed while a child of the program held its other end
            stderr = io.BufferedReader(cast(io.RawIOBase, self._program.stderr))
            while line := stderr.readline(_READ_BYTES):
                _log.warning(f"device: {line.decode(errors='backslashreplace').rstrip()}")

    def _raise_if_exited(self) -> None:
        if self._program and (status := self._program.poll()) is not None:
            exit_description = (
                f"was killed by signal {-status}" if status < 0 else f"exited with status {status}"
            )
            raise NotTestedError(f"The program {exit_description}.")

    def _count_unread_bytes(self) -> int:
        if not (self._program and self._program.stdin):
            return 0
        return int.from_bytes(fcntl.ioctl(self._program.stdin, termios.FIONREAD, bytes(4)), sys.byteorder)

    def _write_to_program(self, data: memoryview) -> None:
        assert self._program and self._program.stdin
        while data:
            if not select.select([], [self._program.stdin], [], STALL_TIMEOUT_S)[1]:
                raise NotTestedError(f"The program read nothing for {STALL_TIMEOUT_S:g} s.")
            try:
                data = data[self._program.stdin.write(data) or 0 :]
            except BrokenPipeError:
                raise NotTestedError("The program closed its input.") from None

    def _run_reader_loop(self) -> None:
        """Read the output until stopped, reconnecting on errors. `RunChecker` detects any lasting gap."""
        while not self._stopping.is_set():
            try:
                if self._link:
                    self._link.connect()
                self._connected.set()
                while not self._stopping.is_set():
                    self.output.feed_bytes(self._read_output(), time.monotonic())
            except EOFError:
                break
            except OSError as error:
                self._connection_error = f"Cannot connect to `device.from`: {error.strerror or error}."
                if self._link:
                    self._link.close()
                self._stopping.wait(5 * _POLL_INTERVAL_S)
        self.output.finish_output()

    def _read_output(self) -> bytes:
        if self._link:
            return read_with_timeout(self._link, _POLL_INTERVAL_S)
        assert self._program and self._program.stdout
        if not select.select([self._program.stdout], [], [], _POLL_INTERVAL_S)[0]:
            return b""
        if data := self._program.stdout.read(_READ_BYTES):
            return data
        raise EOFError

    def _stop_reader(self) -> None:
        self._stopping.set()
        self._reader_thread.join()
