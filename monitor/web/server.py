"""`watch --serve`: a web server in a thread of its own."""

import asyncio
import gzip
import ipaddress
import logging
import os
import socket
import threading
from collections.abc import Callable, Sequence

import msgspec

from navwatch.config.errors import InputError

from ..epoch import Epoch
from ..links.address import parse_address
from ..outputs.console import print_notice
from ..records import Record
from . import STATIC_DIRECTORY
from .access import LOCKOUT_DURATION_S, HostPolicy, OperatorToken
from .live import LiveState

try:
    from aiohttp import web
    from aiohttp.http import HttpProcessingError
    from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4

    from .metrics import encode_metrics
except ImportError:
    raise InputError(
        "--serve needs the web extra. Install it with `pip install '.[web]'` in the navwatch checkout."
    ) from None

MAX_CONNECTIONS = 64
MAX_ACCEPT_REQUEST_BYTES = 4096
_MIN_COMPRESSED_BYTES = 500
_JSON_TYPE = "application/json"
_CONTENT_TYPES = {".html": "text/html", ".css": "text/css", ".js": "text/javascript"}
_HEADERS = {
    "Content-Security-Policy": "default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; "
    "img-src data:; base-uri 'none'; form-action 'none'; frame-ancestors 'none'",
    "Cache-Control": "no-store",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}


def _is_server_error(log_record: logging.LogRecord) -> bool:
    """Filter out the tracebacks of malformed requests, such as HTTPS sent to this port."""
    return not (log_record.exc_info and isinstance(log_record.exc_info[1], HttpProcessingError))


_LOG = logging.getLogger(__name__)
_LOG.addFilter(_is_server_error)


class _AcceptRequest(msgspec.Struct):
    token: str
    doubted_track_id: str


class LivePageServer:
    """`accept_fix` is called in the server's thread, and only for a request with `operator_token`."""

    def __init__(
        self,
        address: str,
        state: LiveState,
        allowed_hosts: Sequence[str] = (),
        operator_token: str | None = None,
        accept_fix: Callable[[], None] = lambda: None,
    ) -> None:
        self._state, self._accept_fix = state, accept_fix
        self._host_policy = HostPolicy(allowed_hosts)
        self._operator_token = None if operator_token is None else OperatorToken(operator_token)
        self._files = {
            f"/{path.name}": (path.read_bytes(), f"{_CONTENT_TYPES[path.suffix]}; charset=utf-8")
            for path in STATIC_DIRECTORY.iterdir()
            if path.suffix in _CONTENT_TYPES and path.stem != "report"
        }
        self._files["/"] = self._files.pop("/live.html")
        listener = _create_listener(address)
        host, port = listener.getsockname()[:2]
        self.url = f"http://[{host}]:{port}/" if ":" in host else f"http://{host}:{port}/"
        self._loop = asyncio.new_event_loop()
        self._stop_event = asyncio.Event()
        self._thread = threading.Thread(
            target=self._run_event_loop, args=(listener,), name="live page", daemon=True
        )
        self._thread.start()
        is_loopback = ipaddress.ip_address(host).is_loopback
        exposure_warning = "" if is_loopback else ", open to anyone who can reach this machine"
        print_notice(f"The live page is at {self.url}{exposure_warning}")

    def write(self, records: Sequence[Record], epochs: Sequence[Epoch]) -> None:
        self._state.write(records, epochs)

    def close(self) -> None:
        if self._thread.is_alive():
            self._loop.call_soon_threadsafe(self._stop_event.set)
            self._thread.join()

    def _run_event_loop(self, listener: socket.socket) -> None:
        with asyncio.Runner(loop_factory=lambda: self._loop) as runner:
            runner.run(self._serve_until_stopped(listener))

    async def _serve_until_stopped(self, listener: socket.socket) -> None:
        server = web.Server(self._handle_request, access_log=None, logger=_LOG, keepalive_timeout=30)

        def abort_oldest_connections(keep_count: int) -> None:
            connections = server.connections
            for connection in connections[: max(0, len(connections) - keep_count)]:
                if connection.transport:
                    connection.transport.abort()

        def create_protocol() -> asyncio.Protocol:
            abort_oldest_connections(MAX_CONNECTIONS - 1)  # stalled clients must not exhaust file descriptors
            return server()

        asyncio_server = await self._loop.create_server(create_protocol, sock=listener)
        await self._stop_event.wait()
        asyncio_server.close()
        abort_oldest_connections(0)
        await server.shutdown(timeout=1)

    async def _handle_request(self, request: web.BaseRequest) -> web.Response:
        if not self._host_policy.is_allowed(request.headers.get("Host", "")):
            return _build_text_response(
                403, "Open this page by its IP address, or give this host name to navwatch with --allow-host."
            )
        methods = ("POST",) if request.path == "/accept" else ("GET", "HEAD")
        if request.method not in methods:
            return _build_text_response(405, f"Use {methods[0]}.", Allow=", ".join(methods))
        if request.method == "POST":
            return await self._handle_accept_request(request)
        response = self._build_resource_response(request.path)
        body = response.body
        accepts_gzip = "gzip" in request.headers.get("Accept-Encoding", "")
        if accepts_gzip and isinstance(body, bytes) and len(body) >= _MIN_COMPRESSED_BYTES:
            response.body, response.headers["Content-Encoding"] = gzip.compress(body, compresslevel=6), "gzip"
        return response

    def _build_resource_response(self, path: str) -> web.Response:
        if path == "/status.json":
            status = self._state.build_status() | {"can_accept": self._operator_token is not None}
            return _build_response(msgspec.json.encode(status), _JSON_TYPE)
        if path == "/history.json":
            return _build_response(self._state.encode_history_json(), _JSON_TYPE)
        if path == "/metrics":
            return _build_response(encode_metrics(self._state.create_snapshot()), CONTENT_TYPE_PLAIN_0_0_4)
        if path == "/latest.json":
            snapshot = self._state.create_snapshot()
            if snapshot.age_s is None:
                return _build_response(b"null\n", _JSON_TYPE, 503)
            body = msgspec.json.encode(snapshot.record) + b"\n"
            return _build_response(body, _JSON_TYPE, Age=str(int(snapshot.age_s)))
        if path in self._files:
            return _build_response(*self._files[path])
        return _build_text_response(404, "Not found. Try /, /latest.json or /metrics.")

    async def _handle_accept_request(self, request: web.BaseRequest) -> web.Response:
        """Another site's script cannot send JSON without a CORS preflight, which gets status 405."""
        if self._operator_token is None:
            return _build_text_response(
                403, "Start navwatch with --operator-token-file to accept a fix here."
            )
        if request.content_type != "application/json" or _is_cross_origin(request):
            return _build_text_response(403, "Only the live page itself can accept a fix.")
        if not 0 < (request.content_length or 0) <= MAX_ACCEPT_REQUEST_BYTES:
            return _build_text_response(
                413, f"Send at most {MAX_ACCEPT_REQUEST_BYTES} bytes, with a Content-Length."
            )
        try:
            body = msgspec.json.decode(await request.read(), type=_AcceptRequest)
        except (ValueError, ConnectionError, web.RequestPayloadError) as error:
            return _build_text_response(400, f"The request is not valid: {error}")
        result = self._operator_token.check_token(body.token, request.remote or "")
        if result == "locked_out":
            return _build_text_response(429, f"Too many wrong secrets. Wait {LOCKOUT_DURATION_S:.0f} s.")
        if result == "invalid":
            return _build_text_response(403, "That is not the operator's secret.")
        if not self._state.is_doubted_track(body.doubted_track_id):
            return _build_text_response(409, "The fix has changed, so it was not accepted. Check it again.")
        self._accept_fix()
        return _build_text_response(202, "Accepted.")


def _is_cross_origin(request: web.BaseRequest) -> bool:
    """Browsers send `Sec-Fetch-Site` only over HTTPS and to loopback. A reverse proxy preserves it."""
    if fetch_site := request.headers.get("Sec-Fetch-Site"):
        return fetch_site != "same-origin"
    origin = request.headers.get("Origin")
    return origin is not None and origin.partition("://")[2] != request.headers["Host"]


def _build_response(body: bytes, content_type: str, status: int = 200, **headers: str) -> web.Response:
    return web.Response(body=body, status=status, headers=_HEADERS | headers | {"Content-Type": content_type})


def _build_text_response(status: int, text: str, **headers: str) -> web.Response:
    return _build_response(f"{text}\n".encode(), "text/plain; charset=utf-8", status, **headers)


def _create_listener(text: str) -> socket.socket:
    try:
        address = parse_address(f"tcp://{text}" if ":" in text else f"tcp://:{text}")
    except InputError:
        raise InputError(
            f"--serve {text} is not [ADDRESS:]PORT. Write it as 8080, or 0.0.0.0:8080 to serve the network."
        ) from None
    family = socket.AF_INET6 if ":" in address.name else socket.AF_INET
    try:
        return socket.create_server((address.name or "127.0.0.1", address.port), family=family)
    except OSError as error:
        reason = os.strerror(error.errno) if error.errno and error.errno > 0 else "Unknown address"
        raise InputError(
            f"Cannot serve the page on {text}: {reason}. "
            "Give --serve another port (0 picks a free one), on an address of this machine."
        ) from None
