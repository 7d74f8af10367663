"""The Signal K source and output against a mock server, for failures and for newer server versions."""

import json
import socket
import threading
from contextlib import closing, contextmanager, suppress

import pytest
from websockets.exceptions import ConnectionClosed
from websockets.sync.server import serve

import navwatch as package
from navwatch.config.settings import Settings
from navwatch.monitor.links.spool import OutputHealth
from navwatch.monitor.outputs import signalk
from navwatch.monitor.outputs.signalk import SignalKSink
from tests.record_builders import make_alarm, make_trusted, write_batches
from tests.support import wait_until

OWN_CONTEXT = "vessels.urn:mrn:imo:mmsi:230000001"


@contextmanager
def run_mock_server(version="2.23.0"):
    """Yield the URL, and a list of (connection, the latest value of each path that it sent)."""
    clients = []

    def handle_client(connection):
        connection.send(json.dumps({"name": "signalk-server", "version": version, "self": OWN_CONTEXT}))
        clients.append((connection, values := {}))
        with suppress(ConnectionClosed):
            for message in connection:
                [update] = json.loads(message)["updates"]
                values.update({each["path"]: each["value"] for each in update.get("values", ())})

    def respond_without_security(connection, request):
        if request.path == "/skServer/loginStatus":
            return connection.respond(200, '{"authenticationRequired": false}')
        return None

    with serve(handle_client, "127.0.0.1", 0, process_request=respond_without_security) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"signalk://127.0.0.1:{server.socket.getsockname()[1]}", clients


def open_sink(url, health=None, **settings):
    return closing(SignalKSink(url, Settings(**settings), False, health or OutputHealth()))


def test_source_reads_own_vessel_and_reconnects():
    def send_position(connection, t_s, lat_deg, context):
        value = {"path": "navigation.position", "value": {"latitude": lat_deg, "longitude": 1}}
        update = {"$source": "Büro$µ", "timestamp": f"2026-06-15T12:00:0{t_s}Z", "values": [value]}
        connection.send(json.dumps({"context": context, "updates": [update]}, indent=1, ensure_ascii=False))

    def feed_clients():
        for index in range(2):
            connection = wait_until(lambda index=index: clients[index:])[0][0]
            send_position(connection, index, 10, "vessels.urn:mrn:imo:mmsi:230000002")
            send_position(connection, index, 50, OWN_CONTEXT)
            connection.close()

    with run_mock_server() as (url, clients), closing(package.watch(url)) as records:
        threading.Thread(target=feed_clients, daemon=True).start()
        latitudes, events = [], []
        while len(latitudes) < 2:
            record = next(records)
            if isinstance(record, package.LinkEvent):
                events.append((record.event, record.reason))
            elif isinstance(record, package.EpochRecord) and record.fix == "gnss":
                latitudes.append(record.lat_deg)
    assert latitudes == [50, 50] and "sourcePolicy=all" in clients[0][0].request.path
    assert events[:2] == [("source_lost", "closed by the other end"), ("source_restored", None)]


@pytest.mark.parametrize(
    ("version", "reads_server", "is_standard_path"),
    [("2.23.0", True, False), ("2.23.0", False, True), ("2.28.0-beta.1", True, True), ("3.0.0", True, True)],
)
def test_position_has_own_path_only_where_it_could_hide_source(
    caplog, version, reads_server, is_standard_path
):
    with (
        run_mock_server(version) as (url, clients),
        open_sink(url, source=url if reads_server else "-") as sink,
    ):
        write_batches(sink, make_trusted(0))
        wait_until(lambda: clients and signalk.OWN_POSITION_PATH in clients[0][1])
    assert ("navigation.position" in clients[0][1]) == is_standard_path
    assert (signalk.OWN_POSITION_PATH in caplog.text) != is_standard_path


def test_output_restores_active_notification_after_reconnecting(monkeypatch):
    monkeypatch.setattr(signalk, "RETRY_INTERVAL_S", 0.01)
    path = "notifications.navigation.gnss.aft_1.jamming"
    with run_mock_server() as (url, clients), open_sink(url, health := OutputHealth(), name="aft.1") as sink:
        write_batches(sink, make_alarm(0, kind="jamming"))
        wait_until(lambda: clients and clients[0][1].get(path, {}).get("state") == "alarm")
        clients[0][0].close()
        wait_until(lambda: write_batches(sink, make_trusted(1)) or len(health.changes) == 2)
        assert wait_until(lambda: clients[1][1].get(path))["method"] == ["visual", "sound"]
        write_batches(sink, make_alarm(2, "alarm_cleared", kind="jamming"))
        wait_until(lambda: clients[1][1][path]["state"] == "normal")
    assert [change[:2] for change in health.changes] == [("output_lost", url), ("output_restored", url)]


def test_server_that_never_answers_blocks_neither_writes_nor_close(monkeypatch):
    monkeypatch.setattr(signalk, "SHUTDOWN_TIMEOUT_S", 0.05)
    with socket.create_server(("127.0.0.1", 0)) as server:
        with open_sink(
            url := f"signalk://127.0.0.1:{server.getsockname()[1]}", health := OutputHealth()
        ) as sink:
            write_batches(sink, *[make_trusted(0)] * 20_000)
        assert list(health.changes) == [("output_lost", url, "no answer")]
