import copy
import http.client
import json
import math
import socket
import subprocess
import sys
from contextlib import ExitStack, closing
from urllib.parse import urlsplit

import msgspec
import pytest
from prometheus_client.parser import text_string_to_metric_families

from navwatch.config.errors import InputError
from navwatch.monitor.records import BandLevel
from navwatch.monitor.web import access
from navwatch.monitor.web import live as live_module
from navwatch.monitor.web.server import MAX_CONNECTIONS
from tests.monitor.web.support import make_live_state, start_server
from tests.record_builders import (
    make_alarm,
    make_coasting,
    make_outage_start,
    make_rejected,
    make_trusted,
    write_batches,
)

TOKEN = "caf\u00e9 by the quay"


def get_port(server):
    return urlsplit(server.url).port


def send_request(server, path, method="GET", body=None, **headers):
    with closing(http.client.HTTPConnection("127.0.0.1", get_port(server), timeout=20)) as connection:
        connection.request(method, path, body, headers)
        response = connection.getresponse()
        return response.status, response.headers, response.read()


def test_port_without_address_binds_loopback_and_prints_url(capsys):
    with closing(start_server("0")) as server:
        assert get_port(server) > 0
        assert (
            capsys.readouterr().err == f"navwatch: The live page is at http://127.0.0.1:{get_port(server)}/\n"
        )


def test_latest_json_matches_watch_json_output(server):
    assert send_request(server, "/latest.json")[::2] == (503, b"null\n")
    write_batches(server, make_trusted(0), make_outage_start(1), last := make_coasting(1, 7.5))
    status, headers, body = send_request(server, "/latest.json")
    assert (status, headers.get_content_type()) == (200, "application/json")
    assert body == msgspec.json.encode(last[0][0]) + b"\n"


def test_age_and_stale_timeout_follow_feed_period(server, monkeypatch):
    class FakeClock:
        now_s = 0.0

        def monotonic(self):
            return self.now_s

    monkeypatch.setattr(live_module, "time", clock := FakeClock())

    def get_stale_timeout_s(*arrivals_s, is_silent=False):
        for clock.now_s in arrivals_s:
            records, [epoch] = make_trusted(clock.now_s)
            server.write(records, [copy.replace(epoch, is_silent=is_silent)])
        return json.loads(send_request(server, "/status.json")[2])["stale_timeout_s"]

    assert get_stale_timeout_s(0, 1, 2) == 5
    assert get_stale_timeout_s(300) == 5  # one stall does not change the median period
    assert get_stale_timeout_s(360, 420, 480) == 150
    assert get_stale_timeout_s(*range(630, 640), is_silent=True) == 5
    assert get_stale_timeout_s(640) == 150
    clock.now_s += 42.5
    assert send_request(server, "/latest.json")[1]["Age"] == "42"


def test_host_must_be_ip_literal_own_name_or_allowed_name(monkeypatch):
    monkeypatch.setattr(socket, "gethostname", lambda: "Helm.example.test")
    allowed = [
        "localhost:9000",
        "[::1]:80",
        "192.0.2.7",
        "helm",
        "HELM.local.:80",
        "helm.example.test",
        "boat.test:1",
    ]
    refused = ["example.test", "127.0.0.1.example.test", "helm.other.test", "x.boat.test", "[", "", "a..b"]
    with closing(start_server(allowed_hosts=["http://Boat.test:8080/"])) as server:
        for path in ("/", "/status.json", "/history.json", "/metrics"):
            statuses = {host: send_request(server, path, Host=host)[0] for host in allowed + refused}
            assert statuses == dict.fromkeys(allowed, 200) | dict.fromkeys(refused, 403)
        assert b"--allow-host" in send_request(server, "/latest.json", Host="example.test")[2]


def test_host_is_checked_on_a_server_that_is_not_on_loopback(monkeypatch, capsys):
    monkeypatch.setattr("ipaddress.IPv4Address.is_loopback", False)
    with closing(start_server()) as server:
        assert "open to anyone" in capsys.readouterr().err
        assert [send_request(server, "/", Host=host)[0] for host in ("example.test", "192.0.2.7")] == [
            403,
            200,
        ]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"allowed_hosts": ["*"]}, "not a host name"),
        ({"operator_token": "1234"}, "fewer than 8 characters"),
        ({"operator_token": "a\0b\0c\0d\0"}, "cannot be typed"),
    ],
)
def test_unsafe_access_option_raises_input_error(options, message):
    with pytest.raises(InputError, match=message):
        start_server(**options)


@pytest.fixture
def accepting_server():
    accepted = []
    with closing(start_server(operator_token=TOKEN, accept_fix=lambda: accepted.append(True))) as server:
        write_batches(server, make_trusted(0), make_rejected(1))
        yield server, accepted


def get_track_id(server):
    return json.loads(send_request(server, "/status.json")[2])["doubted_track_id"]


def post_acceptance(server, token=TOKEN, track_id=None, **headers):
    body = json.dumps({"token": token, "doubted_track_id": track_id or get_track_id(server)})
    return send_request(server, "/accept", "POST", body, **{"Content-Type": "application/json"} | headers)[0]


def test_accept_needs_token_own_origin_and_own_host(accepting_server, server):
    write_batches(server, make_rejected(1))
    assert [post_acceptance(server, token) for token in ("", TOKEN)] == [403, 403]  # it has no token
    server, accepted = accepting_server
    refused_requests = [
        {"token": ""},
        {"token": TOKEN[:-1]},
        {"Origin": "http://example.test"},
        {"Origin": "null"},
        {"Sec-Fetch-Site": "same-site"},
        {"Content-Type": "text/plain"},
        {"Host": "example.test", "Origin": "http://example.test"},
    ]
    assert [post_acceptance(server, **request) for request in refused_requests] == [403] * 7
    assert [post_acceptance(server, token) for token in (None, "\ud800", "x" * 5000)] == [400, 400, 413]
    for method in ("GET", "OPTIONS"):
        status, headers, _ = send_request(server, "/accept", method)
        assert (status, headers["Access-Control-Allow-Origin"]) == (405, None)
    assert accepted == []
    assert post_acceptance(server, "cafe\u0301 by the quay ", Origin=server.url[:-1]) == 202
    assert accepted == [True]


def test_accept_is_refused_if_fix_changed_since_it_was_shown(accepting_server):
    server, accepted = accepting_server
    [jump_record], epochs = make_rejected(3)
    jump_record.trust.test_ratios = {"jump": 9.0}
    changes = [([jump_record], epochs), make_rejected(4, reasons=("jump", "time")), make_coasting(5, 9.0)]
    for batch in changes:
        track_id = get_track_id(server)
        write_batches(server, batch, make_rejected(batch[0][0].t_s))
        assert post_acceptance(server, track_id=track_id) == 409
    track_id = get_track_id(server)
    write_batches(server, make_rejected(6))
    assert (post_acceptance(server, track_id=track_id), accepted) == (202, [True])


def test_wrong_tokens_lock_out_only_their_address_and_only_for_a_time(monkeypatch):
    token = access.OperatorToken(TOKEN)
    assert {token.check_token("guess", "a") for _ in range(access.MAX_FAILURE_COUNT)} == {"invalid"}
    assert [token.check_token(TOKEN, address) for address in "ab"] == ["locked_out", "valid"]
    monkeypatch.setattr(access, "LOCKOUT_DURATION_S", -1.0)
    assert token.check_token(TOKEN, "a") == "valid"


def test_metrics_are_read_by_prometheus_parser_and_omit_unknown_values():
    name = 'mast "A"\\'

    def scrape_metrics():
        _, headers, body = send_request(server, "/metrics")
        assert headers["Content-Type"].startswith("text/plain; version=0.0.4")
        samples = [
            each for family in text_string_to_metric_families(body.decode()) for each in family.samples
        ]
        assert {sample.labels.pop("name") for sample in samples} == {name}
        return {
            " ".join([each.name.removeprefix("navwatch_"), *each.labels.values()]): each.value
            for each in samples
        }

    with closing(start_server(state=make_live_state(name=name))) as server:
        metrics = scrape_metrics()
        assert (metrics["verdict none"], metrics["alarm_active fix_doubted"]) == (1, 0)
        assert "radius95_meters" not in metrics
        [record], epochs = make_rejected(1, radius95_m=20.5)
        record.signals = {"GPS L1": BandLevel(None, 44.5)}
        write_batches(server, make_outage_start(1), ([record], epochs), make_alarm(1))
        metrics = scrape_metrics()
        expected = {
            "radius95_meters": 20.5, "verdict rejected": 1, "verdict none": 0, "verdict trusted": 0,
            "alarm_active fix_doubted": 1, "alarm_active jamming": 0, "alarms_total": 1, "outages_total": 1,
            "reason_active jump": 1, "cn0_baseline_dbhz GPS L1": 44.5, "satellites used": 4,
            "link_up main": 1,
        }  # fmt: skip
        assert expected.items() <= metrics.items()
        assert not {"jamming", "cn0_dbhz GPS L1"} & metrics.keys()
        write_batches(server, make_coasting(2, None, 0), make_alarm(2, "alarm_cleared"))
        metrics = scrape_metrics()
        assert (metrics["radius95_meters"], metrics["alarm_active fix_doubted"]) == (math.inf, 0)


def test_server_rejects_other_methods_and_serves_only_page_files(server):
    assert [send_request(server, "/", method)[0] for method in ("POST", "PUT", "DELETE", "HEAD")] == [
        405,
        405,
        405,
        200,
    ]
    assert [send_request(server, path)[0] for path in ("/../server.py", "/report.html", "/live.js")] == [
        404,
        404,
        200,
    ]
    assert "default-src 'none'" in send_request(server, "/")[1]["Content-Security-Policy"]


def test_malformed_request_logs_no_traceback(server, caplog):
    with socket.create_connection(("127.0.0.1", get_port(server)), timeout=20) as client:
        client.sendall(b"\x16\x03\x01 not http\r\n\r\n")
        assert b" 400 " in client.recv(100)
    assert caplog.text == ""


def test_stalled_clients_block_neither_monitor_nor_other_clients(server):
    with ExitStack() as stack:
        clients = []
        for _ in range(MAX_CONNECTIONS + 1):
            clients.append(stack.enter_context(socket.create_connection(("127.0.0.1", get_port(server)), 20)))
            send_request(server, "/latest.json")
        clients[-1].sendall(
            b"GET /uplot-1.6.32.min.js HTTP/1.1\r\nHost: localhost\r\n\r\n" * 500
        )  # never read
        write_batches(server, *map(make_trusted, range(500)))
        assert json.loads(send_request(server, "/latest.json")[2])["t_s"] == 499
        assert clients[0].recv(1) == b""  # the oldest connection was aborted
        server.close()
    with closing(start_server(str(get_port(server)))) as restarted_server:
        assert send_request(restarted_server, "/")[0] == 200


def test_port_in_use_raises_input_error(server):
    with pytest.raises(InputError, match=r"already in use.*another port"):
        start_server(str(get_port(server)))


@pytest.mark.parametrize("address", ["", "http", "70000", "-1", "localhost", "http://localhost:80", "1:2:3"])
def test_invalid_address_error_shows_expected_format(address):
    with pytest.raises(InputError, match=r"\[ADDRESS:\]PORT"):
        start_server(address)


def test_missing_web_extra_error_shows_install_command(tmp_path):
    script = (
        "import sys; sys.modules['aiohttp'] = None; from navwatch.monitor.cli.main import run; "
        "run(['watch', '--serve', '0', '--json'])"
    )
    result = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, cwd=tmp_path)
    assert (result.returncode, result.stdout) == (2, "")
    assert "pip install '.[web]'" in result.stderr
