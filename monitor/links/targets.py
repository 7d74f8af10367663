"""Output targets: a file, standard output, a serial port, a pty, TCP clients or UDP.

A link never blocks its writer. Without a reader, data is discarded as on a serial line, so a reader that
connects later receives only current data.
"""

import os
import select
import socket
import sys
import time
from abc import ABC, abstractmethod
from contextlib import suppress
lazy import termios
lazy import tty

lazy import serial

from navwatch.config.errors import InputError
from navwatch.config.settings import DEFAULT_OUTPUT_BAUD

from .address import Address, parse_address
from .output_channel import DRAIN_TIMEOUT_S, OutputChannel
from .spool import STANDARD_OUTPUT, FileWriter, open_for_writing
from .stale_data import StaleDataFlusher

TARGET_HELP = (
    "a file (.gz too), -, a serial device, pty, tcp://[ADDRESS]:PORT to listen, or udp://[HOST]:PORT"
)
MAX_CLIENTS = 64
BITS_PER_BYTE = 10  # On a serial line, with its start and stop bits.
_LOOPBACK = "127.0.0.1"
_MAX_DATAGRAM_BYTES = 1400
_SEND_TIMEOUT_S = 0.1  # For one call that sends.
_IS_POSIX = os.name == "posix"


class Target(ABC):
    name: str
    """The address for a reader, including the allocated pty path or port."""
    baud: int | None = None
    dropped_bytes = 0
    """Bytes dropped because the reader or the serial line was too slow."""
    flusher: StaleDataFlusher | None = None

    @abstractmethod
    def write(self, data: bytes) -> None: ...

    @abstractmethod
    def close(self) -> None: ...

    def has_reader(self) -> bool:
        """Also true for targets that cannot detect a reader."""
        return True

    def _count_dropped_bytes(self, size_bytes: int) -> None:
        self.dropped_bytes += size_bytes


def open_target(text: str, baud: int | None = None, flush_stale: bool = False) -> Target:
    """With `flush_stale`, a pty discards the bytes that a paused reader has left unread."""
    address = parse_address(text)
    try:
        match address.kind:
            case "file" | "stdio":
                return _FileTarget(address)
            case "serial":
                return _SerialTarget(address, baud or DEFAULT_OUTPUT_BAUD)
            case "pty":
                return _PtyTarget(flush_stale)
            case "tcp":
                return _TcpServerTarget(address)
            case "udp":
                return _UdpTarget(address)
    except OSError as error:
        remedy = {
            "serial": "Check the device's name, the baud rate and your permission (the dialout group).",
            "tcp": "Give an address of this machine and a free port: navwatch listens, and readers connect.",
            "udp": "Check the host's name.",
        }.get(address.kind, "Check the directory and its permissions.")
        cause = os.strerror(error.errno) if error.errno and error.errno > 0 else error.strerror or error
        raise InputError(f"Cannot write to {text}: {cause}. {remedy}") from None
    raise InputError(f"{text} can only be read from. Write to {TARGET_HELP}.")


class _FileTarget(Target):
    def __init__(self, address: Address) -> None:
        self.name = address.text
        if address.kind == "stdio":
            self._writer = FileWriter(STANDARD_OUTPUT, 1)
        else:
            self._writer = FileWriter(address.name, open_for_writing(address.name, os.O_TRUNC))

    def write(self, data: bytes) -> None:
        self._writer.write(data)

    def close(self) -> None:
        self._writer.close()


class _SerialTarget(Target):
    """Reopens the port automatically after it was unplugged."""

    def __init__(self, address: Address, baud: int) -> None:
        self.name, self.baud = address.text, baud
        self._max_write_bytes = max(1, int(baud / BITS_PER_BYTE * _SEND_TIMEOUT_S))
        try:
            self._port = serial.Serial(address.name, baud, write_timeout=0 if _IS_POSIX else DRAIN_TIMEOUT_S)
        except ValueError as error:
            raise OSError(str(error)) from None
        self._channel = OutputChannel(self._send_bytes, self._count_dropped_bytes)

    def write(self, data: bytes) -> None:
        self._channel.write(data)

    def close(self) -> None:
        self._channel.close()
        self._port.close()

    def _send_bytes(self, data: memoryview) -> int:
        port = self._port
        try:
            if not port.is_open:
                port.open()
            # Limit `out_waiting`: the driver's queue could hold many seconds of stale data.
            if port.out_waiting > self._max_write_bytes:
                time.sleep(_SEND_TIMEOUT_S / 4)
                return 0
            if _IS_POSIX and not select.select([], [port], [], _SEND_TIMEOUT_S)[1]:
                return 0
            return port.write(data[: self._max_write_bytes]) or 0
        except Exception:  # an unplugged port also raises termios.error, which is not an OSError
            port.close()
            self._count_dropped_bytes(len(data))
            return len(data)


class _PtyTarget(Target):
    def __init__(self, flush_stale: bool) -> None:
        self.flusher = StaleDataFlusher() if flush_stale else None
        if sys.platform == "win32":
            raise InputError("Windows has no ptys. Use tcp://:PORT, or one end of a virtual COM port pair.")
        self._master, slave = os.openpty()
        tty.setraw(slave)
        self.name = os.ttyname(slave)
        os.close(slave)  # the master then reports POLLHUP until a reader opens the slave
        os.set_blocking(self._master, False)
        self._channel = OutputChannel(self._send_bytes, self._count_dropped_bytes)

    def has_reader(self) -> bool:
        return not self._poll_events(0) & select.POLLHUP

    def write(self, data: bytes) -> None:
        if self.has_reader():
            self._channel.write(data)

    def close(self) -> None:
        self._channel.close()
        if self.has_reader():
            self._wait_until_drained()
        os.close(self._master)

    def _poll_events(self, timeout_s: float) -> int:
        poll = select.poll()
        poll.register(self._master, select.POLLIN | select.POLLOUT)
        return sum(events for _, events in poll.poll(timeout_s * 1000))

    def _send_bytes(self, data: memoryview) -> int:
        events = self._poll_events(_SEND_TIMEOUT_S)
        if events & select.POLLHUP:
            return len(data)
        with suppress(OSError):  # the buffer is full, or the reader has just closed
            if self.flusher:
                self._flush_if_stale(self.flusher)
            if events & select.POLLIN:
                os.read(self._master, 1 << 16)  # discard the reader's commands and probes
            return os.write(self._master, data)
        return 0

    def _flush_if_stale(self, flusher: StaleDataFlusher) -> None:
        with open(os.open(self.name, os.O_RDONLY | os.O_NOCTTY), "rb", 0) as slave:
            has_unread = bool(select.select([slave], [], [], 0)[0])
            flusher.flush_if_stale(has_unread, lambda: termios.tcflush(slave, termios.TCIFLUSH))

    def _wait_until_drained(self) -> None:
        """Wait up to `DRAIN_TIMEOUT_S`, since closing a pty discards unread data."""
        with suppress(OSError):
            slave = os.open(self.name, os.O_RDONLY | os.O_NOCTTY)
            deadline_s = time.monotonic() + DRAIN_TIMEOUT_S
            while select.select([slave], [], [], 0.02)[0] and time.monotonic() < deadline_s:
                time.sleep(0.01)
            os.close(slave)


class _TcpServerTarget(Target):
    def __init__(self, address: Address) -> None:
        family, endpoint = _resolve_endpoint(address, socket.SOCK_STREAM)
        self._listener = socket.create_server(endpoint, family=family)
        self._listener.setblocking(False)
        host, port = self._listener.getsockname()[:2]
        self.name = f"tcp://[{host}]:{port}" if ":" in host else f"tcp://{host}:{port}"
        self._clients: dict[socket.socket, OutputChannel] = {}

    def has_reader(self) -> bool:
        for client in [client for client, channel in self._clients.items() if not channel.is_alive]:
            del self._clients[client]
            client.close()
        with suppress(OSError):
            while True:
                self._add_client(self._listener.accept()[0])
        return bool(self._clients)

    def write(self, data: bytes) -> None:
        if self.has_reader():
            for channel in self._clients.values():
                channel.write(data)

    def close(self) -> None:
        self._listener.close()
        for channel in self._clients.values():
            channel.start_closing()
        for client, channel in self._clients.items():
            channel.close()
            client.setblocking(False)
            with client, suppress(OSError):
                client.recv(1 << 20)  # closing with unread input sends RST, which loses unsent data

    def _add_client(self, client: socket.socket) -> None:
        if len(self._clients) >= MAX_CLIENTS:
            client.close()
            return
        client.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        client.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
        client.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, 1 << 16)
        client.settimeout(_SEND_TIMEOUT_S)

        def send_bytes(data: memoryview) -> int:
            try:
                return client.send(data)
            except TimeoutError as error:
                if error.errno:  # ETIMEDOUT from TCP, not the timeout of this call
                    raise
                return 0

        self._clients[client] = OutputChannel(send_bytes, self._count_dropped_bytes)


class _UdpTarget(Target):
    def __init__(self, address: Address) -> None:
        if not address.port:
            raise InputError(f"{address.text} names port 0. Give the port that the reader listens on.")
        family, self._endpoint = _resolve_endpoint(address, socket.SOCK_DGRAM)
        self.name = address.text if address.name else f"udp://{_LOOPBACK}:{address.port}"
        self._socket = socket.socket(family, socket.SOCK_DGRAM)
        self._socket.setsockopt(socket.SOL_SOCKET, socket.SO_BROADCAST, 1)
        self._socket.setblocking(False)

    def write(self, data: bytes) -> None:
        """One datagram for each line of text, which is what most NMEA readers expect."""
        for line in data.splitlines(keepends=True) if data.isascii() else [data]:
            for start in range(0, len(line), _MAX_DATAGRAM_BYTES):
                datagram = line[start : start + _MAX_DATAGRAM_BYTES]
                try:
                    self._socket.sendto(datagram, self._endpoint)
                except OSError:
                    self._count_dropped_bytes(len(datagram))

    def close(self) -> None:
        self._socket.close()


def _resolve_endpoint(
    address: Address, kind: socket.SocketKind
) -> tuple[socket.AddressFamily, tuple[str, int]]:
    """The default host is loopback. IPv4 is preferred, since most instruments support only IPv4."""
    family, *_, endpoint = min(socket.getaddrinfo(address.name or _LOOPBACK, address.port, type=kind))
    return family, (str(endpoint[0]), address.port)
