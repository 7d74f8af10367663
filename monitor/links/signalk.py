"""Connections to a Signal K server's WebSocket, and the source that reads its deltas."""

import errno
import json
import logging
import re
import time
from contextlib import closing, suppress
from http import HTTPStatus
from http.client import HTTPConnection, HTTPException
from pathlib import Path
from typing import Any, Final, Literal

import msgspec
from websockets.exceptions import ConnectionClosed, InvalidStatus, WebSocketException
from websockets.sync.client import ClientConnection, connect

from navwatch.config.errors import InputError
from navwatch.config.reading import read_token

from .address import Address

_TIMEOUT_S: Final = 3.0
_PING_INTERVAL_S: Final = 2.0
_PING_TIMEOUT_S: Final = 8.0
"""The server has one thread, which a burst of input or a plugin can occupy for seconds."""
_CLOSE_TIMEOUT_S: Final = 0.5
_ACCESS_RETRY_INTERVAL_S: Final = 30.0
"""The server limits the rate of requests for the login status, and its own admin page needs them too."""
_SERVER_NAME: Final = "signalk-server"
_FIRST_VERSION_WITH_SOURCE_POLICY: Final = (2, 28)
_QUERIES: Final = {
    "read": "subscribe=self&sendCachedValues=false&sourcePolicy=all",
    "write": "subscribe=none",
}
_LOG: Final = logging.getLogger("websockets.navwatch")
_LOG.addHandler(logging.NullHandler())  # a failed connection is reported as an event

type Access = Literal["read", "write"]


class Hello(msgspec.Struct):
    """The server's first message."""

    name: str = ""
    version: str = ""
    own_context: str = msgspec.field(name="self", default="")

    @property
    def sends_all_sources(self) -> bool:
        """Otherwise a subscriber gets only the source that the server's priorities prefer."""
        version = tuple(map(int, re.findall(r"\d{1,9}", self.version)[:2]))
        return self.name == _SERVER_NAME and version >= _FIRST_VERSION_WITH_SOURCE_POLICY


class _LoginStatus(msgspec.Struct, rename="camel"):
    authentication_required: bool = False
    read_only_access: bool = False
    user_level: str | None = None


class SignalKServer:
    def __init__(self, address: Address, token_file: str | None) -> None:
        self._host, self._port = address.name or "localhost", address.port
        token = read_token(Path(token_file)) if token_file else None
        if token and not re.fullmatch(r"[!-~]+", token):
            raise InputError(f"{token_file} does not hold a Signal K token. Write only the token in it.")
        self._headers = {"Authorization": f"Bearer {token}"} if token else {}
        self._refusal: tuple[PermissionError, float] | None = None

    def open_stream(self, access: Access) -> tuple[ClientConnection, Hello]:
        """Blocks. Raises `OSError` with the cause, and for a refusal also the remedy."""
        if self._refusal and time.monotonic() < self._refusal[1]:
            raise self._refusal[0].with_traceback(None)
        host = f"[{self._host}]" if ":" in self._host else self._host
        connection = None
        try:
            connection = connect(
                f"ws://{host}:{self._port}/signalk/v1/stream?{_QUERIES[access]}",
                additional_headers=self._headers,
                compression=None,
                proxy=None,
                open_timeout=_TIMEOUT_S,
                ping_interval=_PING_INTERVAL_S,
                ping_timeout=_PING_TIMEOUT_S,
                close_timeout=_CLOSE_TIMEOUT_S,
                logger=_LOG,
                legacy=True,
            )
            hello = msgspec.json.decode(connection.recv(_TIMEOUT_S), type=Hello)
            if hello.name == _SERVER_NAME:
                self._check_access(access)
        except (OSError, WebSocketException, msgspec.DecodeError) as error:
            if connection:
                connection.close()
            raise convert_error(error) from None
        return connection, hello

    def _check_access(self, access: Access) -> None:
        """The server accepts a client that lacks permission, and then drops its deltas without a reply."""
        status = _LoginStatus()
        with (
            suppress(OSError, HTTPException, msgspec.DecodeError),
            closing(HTTPConnection(self._host, self._port, _TIMEOUT_S)) as http,
        ):
            http.request("GET", "/skServer/loginStatus", headers=self._headers)
            status = msgspec.json.decode(http.getresponse().read(1 << 16), type=_LoginStatus)
        may_read = status.read_only_access or status.user_level is not None
        may_write = status.user_level in ("readwrite", "admin")
        if status.authentication_required and not (may_write if access == "write" else may_read):
            reason = f"the server needs a token with {access} permission: give one with --signalk-token-file"
            self._refusal = PermissionError(errno.EACCES, reason), time.monotonic() + _ACCESS_RETRY_INTERVAL_S
            raise self._refusal[0]


def convert_error(error: Exception) -> OSError:
    if isinstance(error, OSError):
        return error
    if isinstance(error, ConnectionClosed):
        is_timeout = error.sent is not None and error.rcvd is None
        return ConnectionResetError(
            errno.ECONNRESET, "no answer" if is_timeout else "closed by the other end"
        )
    if isinstance(error, InvalidStatus) and error.response.status_code == HTTPStatus.UNAUTHORIZED:
        return PermissionError(errno.EACCES, "the server refused access: check --signalk-token-file")
    return ConnectionError(errno.EPROTO, f"not a Signal K stream without TLS: {error}")


class _Delta(msgspec.Struct):
    context: str = "vessels.self"
    updates: list[dict[str, Any]] = []


class SignalKSource:
    """Reads the own vessel's navigation deltas, as one line of ASCII each."""

    def __init__(self, server: SignalKServer) -> None:
        self._server = server
        self._connection: ClientConnection | None = None
        self._own_context = ""

    def connect(self) -> None:
        self._connection, hello = self._server.open_stream("read")
        self._own_context = hello.own_context

    def read(self) -> tuple[bytes, str]:
        assert self._connection
        try:
            message = self._connection.recv(decode=False)
        except ConnectionClosed as error:
            raise convert_error(error) from None
        if b'"navigation.' not in message:
            return b"", ""
        try:
            delta = msgspec.json.decode(message, type=_Delta)
        except msgspec.DecodeError, RecursionError:
            return b'{"updates":null}\n', ""  # counted as a corrupt line
        if self._own_context and delta.context not in (self._own_context, "vessels.self"):
            return b"", ""
        updates = [update for update in delta.updates if update.get("values")]
        # A literal `$` would begin an NMEA sentence, for the decoder and for other readers of a recording.
        line = json.dumps({"updates": updates}, separators=(",", ":")).replace("$", "\\u0024")
        return line.encode() + b"\n", ""

    def close(self) -> None:
        if self._connection:
            self._connection.close()
