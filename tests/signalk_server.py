"""A real signalk-server on loopback, with security on and every discovery and update service off."""

import hmac
import json
import os
import socket
import subprocess
import threading
import time
from base64 import urlsafe_b64encode
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from websockets.exceptions import ConnectionClosed
from websockets.sync.client import connect

from tests.support import find_program, skip_missing_dependency

_DISABLED_INTERFACES = (
    "applicationData appstore logfiles mfd_webapp nmea-tcp playground plugins tcp wasm webapps"
)
_DECODERS = {"n2k": ["canboatjs", "n2k-signalk"], "gps": ["nmea0183-signalk"]}
_PERMISSIONS = ("readwrite", "readonly")


def encode_token(claims, secret_key):
    """A JSON Web Token, as the server issues when an access request is approved."""

    def encode_part(data):
        return urlsafe_b64encode(data).rstrip(b"=")

    body = b".".join(encode_part(json.dumps(part).encode()) for part in ({"alg": "HS256"}, claims))
    return (body + b"." + encode_part(hmac.digest(secret_key.encode(), body, "sha256"))).decode()


def find_server_script():
    for directory in os.environ.get("NODE_PATH", "").split(os.pathsep):
        if (path := Path(directory, "signalk-server", "bin", "signalk-server")).is_file():
            return path
    return skip_missing_dependency("signalk-server is not on NODE_PATH (see .ci/run)")


class SignalKServerProcess(ExitStack):
    """`inputs` has a socket into each of the server's data connections: "n2k", and "gps" for NMEA 0183.

    navwatch is first in the priorities of `navigation.position`. `token_files` is keyed by permission.
    """

    def __init__(self, directory):
        super().__init__()
        self._directory, self._script = directory, find_server_script()

    def __enter__(self):
        with ExitStack() as stack:
            listeners = {
                name: stack.enter_context(socket.create_server(("127.0.0.1", 0)))
                for name in ("http", *_DECODERS)
            }
            ports = {name: listener.getsockname()[1] for name, listener in listeners.items()}
            self._write_settings(ports)
            self.port, self.url = ports["http"], f"signalk://127.0.0.1:{ports['http']}"
            # The server has no setting for its address, but takes a bound socket as descriptor 3.
            process = subprocess.Popen(
                ["sh", "-c", 'exec "$@" 3<&0 </dev/null', "sh", find_program("node"), self._script],
                stdin=listeners["http"],
                env=os.environ
                | {
                    "LISTEN_FDS": "1",
                    "SIGNALK_NODE_CONFIG_DIR": str(self._directory),
                    "SIGNALK_DISABLE_SERVER_UPDATES": "1",
                },
            )
            stack.enter_context(process)
            stack.callback(process.kill)
            self.inputs = {}
            for name in _DECODERS:
                listeners[name].settimeout(120)
                self.inputs[name] = stack.enter_context(listeners[name].accept()[0])
                self.inputs[name].setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            self.push(stack.pop_all())
        return self

    @contextmanager
    def record_values(self):
        """Yield a list that grows by (monotonic time, `$source`, path, value), as a plotter sees them."""
        values = []

        def read_deltas():
            with suppress(ConnectionClosed):
                for message in connection:
                    for update in json.loads(message).get("updates", ()):
                        now_s = time.monotonic()
                        for each in update.get("values", ()):
                            values.append((now_s, update["$source"], each["path"], each["value"]))

        with connect(
            f"ws://127.0.0.1:{self.port}/signalk/v1/stream?sendCachedValues=false",
            additional_headers={"Authorization": f"Bearer {self.token_files['readonly'].read_text()}"},
            proxy=None,
            open_timeout=60,
        ) as connection:
            connection.recv()
            threading.Thread(target=read_deltas, daemon=True).start()
            yield values

    def _write_settings(self, ports):
        secret_key = os.urandom(32).hex()
        self.token_files = {name: self._directory / f"{name}.token" for name in _PERMISSIONS}
        for name, path in self.token_files.items():
            path.write_text(encode_token({"device": name}, secret_key))
        security = {
            "secretKey": secret_key,
            "allow_readonly": False,
            "users": [{"username": "admin", "type": "admin"}],
            "devices": [{"clientId": name, "permissions": name} for name in _PERMISSIONS],
        }
        providers = [
            {
                "id": name,
                "pipeElements": [
                    {"type": "providers/tcp", "options": {"host": "127.0.0.1", "port": ports[name]}},
                    *({"type": f"providers/{element}"} for element in ("liner", *elements)),
                ],
            }
            for name, elements in _DECODERS.items()
        ]
        priorities = [
            {"sourceRef": source, "timeout": 10_000} for source in ("navwatch", "gps.GP", "n2k.160")
        ]
        settings = {
            "mdns": False,
            "interfaces": dict.fromkeys(_DISABLED_INTERFACES.split(), False),
            "security": {"strategy": "./tokensecurity"},
            "pipedProviders": providers,
            "sourcePriorities": {"navigation.position": priorities},
        }
        for name, content in (("security.json", security), ("settings.json", settings)):
            (self._directory / name).write_text(json.dumps(content))
