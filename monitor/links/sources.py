"""Live input links: standard input, TCP and UDP."""

import errno
import ipaddress
import logging
import os
import select
import socket
import struct
import sys
import threading
from contextlib import suppress
from typing import Final, Protocol

from navwatch.config.errors import InputError

from .address import Address
lazy from .serial_source import SerialSource
lazy from .signalk import SignalKServer, SignalKSource

READ_SIZE_BYTES: Final = 1 << 16
HALF_OPEN_TIMEOUT_S = 3.0
"""A TCP connection that is idle for this long is checked with a probe connection."""
_POLL_INTERVAL_S: Final = 0.25
_CONNECT_TIMEOUT_S: Final = 1.0
_GPSD_WATCH: Final = b'?WATCH={"enable":true,"json":true};\n'
_UDP_BUFFER_BYTES: Final = 1 << 22


class BlockingLink(Protocol):
    def connect(self) -> None:
        """May block. Raises `OSError` if the peer is unreachable."""

    def read(self) -> tuple[bytes, str]:
        """Return the next bytes and, for a datagram, its sender.

        Raises `OSError` on disconnection, and `EOFError` at the end of input.
        """

    def close(self) -> None: ...


class SourceLink(BlockingLink, Protocol):
    def fileno(self) -> int:
        """`read` does not block once `select` reports this descriptor as ready."""


class StandardInput:
    def connect(self) -> None:
        pass

    def fileno(self) -> int:
        return 0

    def read(self) -> tuple[bytes, str]:
        if data := os.read(0, READ_SIZE_BYTES):
            return data, ""
        raise EOFError

    def close(self) -> None:
        pass


class TcpClient:
    """A half-open connection is indistinguishable from an idle one, so a watchdog opens a probe connection.

    The current connection is replaced only if the probe receives data, since an idle server may be healthy.
    """

    def __init__(self, address: Address, handshake: bytes = b"") -> None:
        self._endpoint = address.name or "localhost", address.port
        self._handshake = handshake
        self._socket: socket.socket | None = None
        self._replacement: socket.socket | None = None
        self._closed = threading.Event()
        self._read_count = 0
        self._disconnect_reason = ""

    def connect(self) -> None:
        self._socket, self._replacement = self._replacement or self._open_connection(), None
        self._closed, self._disconnect_reason = threading.Event(), ""
        threading.Thread(target=self._run_watchdog, args=(self._socket, self._closed), daemon=True).start()

    def fileno(self) -> int:
        assert self._socket
        return self._socket.fileno()

    def read(self) -> tuple[bytes, str]:
        if not self._socket:
            raise EOFError
        self._read_count += 1
        if data := self._socket.recv(READ_SIZE_BYTES):
            return data, ""
        raise ConnectionResetError(errno.ECONNRESET, self._disconnect_reason or "closed by the other end")

    def close(self) -> None:
        self._closed.set()
        if self._socket:
            self._socket.close()
            self._socket = None

    def _open_connection(self) -> socket.socket:
        connection = socket.create_connection(self._endpoint, _CONNECT_TIMEOUT_S)
        try:
            connection.sendall(self._handshake)
        except OSError:
            connection.close()
            raise
        connection.settimeout(None)
        return connection

    def _run_watchdog(self, current: socket.socket, closed: threading.Event) -> None:
        """Shut `current` down if it is dead, so that `read` reports a disconnection."""
        read_count, idle_s = self._read_count, 0.0
        while not closed.wait(_POLL_INTERVAL_S):
            idle_s = idle_s + _POLL_INTERVAL_S if read_count == self._read_count else 0.0
            read_count = self._read_count
            if idle_s < HALF_OPEN_TIMEOUT_S:
                continue
            idle_s = 0.0
            try:
                if select.select([current], [], [], 0)[0]:  # data is pending: the local reader has paused
                    continue
                probe = self._open_connection()
                if not self._has_data_only_on_probe(current, probe, read_count, closed):
                    probe.close()
                    continue
                self._replacement, self._disconnect_reason = (
                    probe,
                    "half open: only a new connection gets data",
                )
            except ValueError:  # `current` was closed meanwhile
                return
            except OSError as error:
                self._disconnect_reason = error.strerror or str(error)
            with suppress(OSError):
                current.shutdown(socket.SHUT_RDWR)
            return

    def _has_data_only_on_probe(
        self, current: socket.socket, probe: socket.socket, read_count: int, closed: threading.Event
    ) -> bool:
        with suppress(OSError, ValueError):
            while read_count == self._read_count and not closed.is_set():
                if not select.select([probe], [], [], _POLL_INTERVAL_S)[0]:
                    continue
                data = probe.recv(READ_SIZE_BYTES, socket.MSG_PEEK)
                if not data or closed.wait(_POLL_INTERVAL_S) or select.select([current], [], [], 0)[0]:
                    return False
                if not self._handshake or b'"TPV"' in data:
                    return read_count == self._read_count
                probe.recv(len(data))  # gpsd sends a banner even without a receiver
        return False


class UdpListener:
    """Shares its port with other programs, and joins the group if its address is a multicast one."""

    def __init__(self, address: Address) -> None:
        family = socket.AF_INET6 if ":" in address.name else socket.AF_INET
        self._socket = socket.socket(family, socket.SOCK_DGRAM)
        self._socket.setblocking(False)
        try:
            self._bind_socket(address)
        except OSError as error:
            self._socket.close()
            raise InputError(
                f"Cannot listen on {address.text}: {error.strerror}. Give a port that is free or that its "
                "program shares, and an address of this computer, a multicast address or none."
            ) from None

    def _bind_socket(self, address: Address) -> None:
        listener, group = self._socket, _parse_multicast_group(address.name)
        endpoint = "" if group and sys.platform == "win32" else address.name, address.port
        with socket.socket(listener.family, socket.SOCK_DGRAM) as probe:
            try:
                probe.bind(endpoint)
                is_shared = False
            except OSError:
                is_shared = True
        with suppress(OSError):  # some systems reject a size that Linux would clamp
            listener.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, _UDP_BUFFER_BYTES)
        listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        if hasattr(socket, "SO_REUSEPORT"):
            listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEPORT, 1)
        listener.bind(endpoint)
        if group:
            self._join_group(group)
        elif is_shared:
            logging.getLogger(__name__).warning(
                f"Another program listens on {address.text} too. Broadcasts reach both, "
                "but a datagram sent to this computer's own address reaches only one of them."
            )

    def _join_group(self, group: bytes) -> None:
        """Join on every interface, since the instrument network rarely has the default route."""
        errors = []
        interfaces = socket.if_nameindex()
        for index, _ in interfaces:
            if self._socket.family == socket.AF_INET6:
                option = socket.IPPROTO_IPV6, socket.IPV6_JOIN_GROUP, group + struct.pack("I", index)
            else:
                by_index = struct.pack("4xi", index) if sys.platform == "linux" else struct.pack(">I", index)
                option = socket.IPPROTO_IP, socket.IP_ADD_MEMBERSHIP, group + by_index
            try:
                self._socket.setsockopt(*option)
            except OSError as error:
                errors.append(error)
        if errors and len(errors) == len(interfaces):
            raise errors[0]

    def connect(self) -> None:
        if self._socket.fileno() < 0:
            raise OSError(errno.EBADF, "closed")

    def fileno(self) -> int:
        return self._socket.fileno()

    def read(self) -> tuple[bytes, str]:
        try:
            data, sender = self._socket.recvfrom(READ_SIZE_BYTES)
        except OSError:  # an error on one datagram is not a disconnection
            return b"", ""
        return data, f"{sender[0]}:{sender[1]}"

    def close(self) -> None:
        self._socket.close()


def _parse_multicast_group(host: str) -> bytes | None:
    try:
        address = ipaddress.ip_address(host)
    except ValueError:
        return None
    return address.packed if address.is_multicast else None


class ThreadedLink:
    """A thread copies a blocking link's bytes into a socket, which is all that Windows can `select`."""

    def __init__(self, link: BlockingLink) -> None:
        self._link = link
        self._read_socket: socket.socket | None = None
        self._error: OSError | EOFError = EOFError()

    def connect(self) -> None:
        self._link.connect()
        write_socket, self._read_socket = socket.socketpair()
        threading.Thread(target=self._copy_to_socket, args=(write_socket,), daemon=True).start()

    def _copy_to_socket(self, write_socket: socket.socket) -> None:
        with write_socket:
            try:
                while True:
                    write_socket.sendall(self._link.read()[0])
            except (OSError, EOFError) as error:
                self._error = error

    def fileno(self) -> int:
        assert self._read_socket
        return self._read_socket.fileno()

    def read(self) -> tuple[bytes, str]:
        assert self._read_socket
        if data := self._read_socket.recv(READ_SIZE_BYTES):
            return data, ""
        raise self._error

    def close(self) -> None:
        self._link.close()
        if self._read_socket:
            self._read_socket.close()


def read_with_timeout(link: SourceLink, timeout_s: float) -> bytes:
    return link.read()[0] if select.select([link], [], [], timeout_s)[0] else b""


def create_link(address: Address, baud: int | None, signalk_token_file: str | None = None) -> SourceLink:
    if address.kind == "signalk":
        return ThreadedLink(SignalKSource(SignalKServer(address, signalk_token_file)))
    if address.kind == "udp":
        return UdpListener(address)
    if address.kind in ("tcp", "gpsd"):
        return TcpClient(address, _GPSD_WATCH if address.kind == "gpsd" else b"")
    link: SourceLink = StandardInput()
    if address.kind == "serial":
        link = SerialSource(address.name, baud)
    return ThreadedLink(link) if sys.platform == "win32" else link
