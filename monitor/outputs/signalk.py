"""`watch --signalk-out`: position, integrity and notifications as Signal K deltas. See docs/watch.md."""

import logging
import re
import threading
from collections import deque
from collections.abc import Sequence
from typing import Any, Final, get_args

import msgspec
from websockets.exceptions import ConnectionClosed
from websockets.sync.client import ClientConnection

from navwatch.config.errors import InputError
from navwatch.config.settings import Settings

from ..decode.signalk import OWN_SOURCE
from ..epoch import Epoch
from ..links.address import parse_address
from ..links.signalk import Hello, SignalKServer, convert_error
from ..links.spool import SHUTDOWN_TIMEOUT_S, OutputHealth
from ..records import Alarm, AlarmEvent, EpochRecord, Record, Trust, TrustEvent

RETRY_INTERVAL_S = 0.5
OWN_POSITION_PATH: Final = "navigation.navwatch.position"
_RADIUS_PATH: Final = "navigation.navwatch.radius95"
_INTEGRITY_PATH: Final = "navigation.gnss.integrity"
_MAX_QUEUED_RECORDS: Final = 10_000
_FLAGGED_FIX: Final = "fix_flagged"
"""A silent notification from the first flagged fix, since the alarm waits until the fault has lasted."""
_NOTIFICATION_NAMES: Final = (_FLAGGED_FIX, *get_args(Alarm.__value__))
_STATE_BY_NAME: Final = {_FLAGGED_FIX: "alert", "limit_near": "warn"}
_RADIUS_META: Final = {
    "units": "m",
    "description": "The vessel is within this of navwatch's position, at 95%",
}

type Values = dict[str, Any]
"""By Signal K path."""


class SignalKSink:
    """A thread connects and sends. Each connection starts with the present state of every notification."""

    def __init__(self, target: str, settings: Settings, is_live: bool, health: OutputHealth) -> None:
        address = parse_address(target)
        if address.kind != "signalk":
            raise InputError(f"--signalk-out {target} is not a server. Write it as signalk://HOST[:PORT].")
        self._server = SignalKServer(address, settings.signalk_token_file)
        self._target, self._name = target, settings.name
        self._is_live, self._health = is_live, health
        receivers = filter(None, (settings.source, settings.second))
        self._reads_signalk = any(parse_address(text).kind == "signalk" for text in receivers)
        self._sends_standard_position = True
        self._notifications: Values = {}
        """Written only by the monitor's thread, and copied by the sender."""
        for name in _NOTIFICATION_NAMES:
            self._set_notification(name, False, "No alarm.")
        self._initial_notifications: Values | None = self._notifications.copy()
        """The state before the first queued item, or `None` once a connection has failed."""
        self._queue: deque[Trust | Values] = deque(maxlen=_MAX_QUEUED_RECORDS)
        self._has_work, self._is_closing = threading.Event(), threading.Event()
        self._thread = threading.Thread(target=self._run_sender, name="--signalk-out", daemon=True)
        self._thread.start()

    def write(self, records: Sequence[Record], epochs: Sequence[Epoch]) -> None:
        for record in records:
            if isinstance(record, EpochRecord):
                self._queue.append(record.trust)
            elif isinstance(record, AlarmEvent):
                is_active = record.event == "alarm_raised"
                self._queue.append(self._set_notification(record.alarm, is_active, record.message))
            elif isinstance(record, TrustEvent) and record.event == "trust_changed":
                is_active = record.verdict != "trusted"
                self._queue.append(self._set_notification(_FLAGGED_FIX, is_active, record.message))
        self._has_work.set()

    def close(self) -> None:
        if not self._is_closing.is_set():
            if self._is_live:  # the server keeps the last value indefinitely
                self._queue.append({_INTEGRITY_PATH: "no Integrity checking"})
            self._is_closing.set()
            self._has_work.set()
            self._thread.join(SHUTDOWN_TIMEOUT_S)
            if self._thread.is_alive():
                self._health.report_lost(self._target, "no answer")

    def _set_notification(self, name: str, is_active: bool, message: str) -> Values:
        monitor_key = re.sub(r"[^A-Za-z0-9_-]", "_", self._name) + "." if self._name else ""
        key = re.sub(r"_(.)", lambda match: match[1].upper(), name)
        methods = ["visual"] if name == _FLAGGED_FIX else ["visual", "sound"]
        values = {
            f"notifications.navigation.gnss.{monitor_key}{key}": {
                "state": _STATE_BY_NAME.get(name, "alarm") if is_active else "normal",
                "method": methods if is_active else [],
                "message": f"{self._name}: {message}" if self._name else message,
            }
        }
        self._notifications.update(values)
        return values

    def _run_sender(self) -> None:
        while True:
            try:
                connection, hello = self._server.open_stream("write")
                with connection:
                    self._select_position_path(hello)
                    self._send_until_closing(connection)
                return
            except (OSError, ConnectionClosed) as error:
                cause = convert_error(error)
                self._health.report_lost(self._target, cause.strerror or str(cause))
                self._initial_notifications = None
            if self._is_closing.wait(RETRY_INTERVAL_S):
                return

    def _select_position_path(self, hello: Hello) -> None:
        would_hide_source = self._reads_signalk and not hello.sends_all_sources
        if would_hide_source and self._sends_standard_position:
            logging.getLogger(__name__).warning(
                f"navwatch publishes its position only as {OWN_POSITION_PATH}. As navigation.position, it "
                f"could hide the receiver from navwatch on this server (version {hello.version:.20}). "
                "Upgrade to signalk-server 2.28, or connect the receiver to navwatch directly."
            )
        self._sends_standard_position = not would_hide_source

    def _send_until_closing(self, connection: ClientConnection) -> None:
        if self._initial_notifications is None:  # after a failure, the queued positions are stale
            self._queue.clear()
        _send_update(connection, "values", self._initial_notifications or self._notifications.copy())
        _send_update(connection, "meta", {_RADIUS_PATH: _RADIUS_META})
        self._health.report_working(self._target)
        while self._queue or not self._is_closing.is_set():
            self._has_work.wait()
            self._has_work.clear()
            while self._queue:
                item = self._queue.popleft()
                _send_update(
                    connection, "values", self._build_values(item) if isinstance(item, Trust) else item
                )

    def _build_values(self, trust: Trust) -> Values:
        if trust.lat_deg is None:  # a null position would hide the receiver's own
            return {_INTEGRITY_PATH: "no Integrity checking"}
        estimate = trust.reckoning or trust
        is_unsafe = trust.limit == "passed" or (trust.verdict == "suspect" and not trust.reckoning)
        position = None if is_unsafe else {"latitude": estimate.lat_deg, "longitude": estimate.lon_deg}
        integrity = "Safe" if trust.verdict == "trusted" and trust.accuracy_from != "assumed" else "Caution"
        values: Values = {
            OWN_POSITION_PATH: position,
            _RADIUS_PATH: estimate.radius95_m,
            "navigation.navwatch.verdict": trust.verdict,
            _INTEGRITY_PATH: "Unsafe" if is_unsafe or trust.verdict == "rejected" else integrity,
        }
        if self._sends_standard_position:
            is_fix = trust.verdict == "trusted" or trust.position_from == "second_receiver"
            quality = "GNSS Fix" if is_fix else "Estimated (DR) mode"
            values["navigation.position"] = position
            values["navigation.gnss.methodQuality"] = quality if position else "no GPS"
        return values


def _send_update(connection: ClientConnection, kind: str, values: Values) -> None:
    """The server adds the timestamp, since the receiver's time may be spoofed."""
    update = {"$source": OWN_SOURCE, kind: [{"path": path, "value": value} for path, value in values.items()]}
    connection.send(msgspec.json.encode({"context": "vessels.self", "updates": [update]}), text=True)
