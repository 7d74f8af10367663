from contextlib import closing

import numpy as np
import pytest

from navwatch.firmware_sim import client as client_module
from navwatch.firmware_sim.client import BoardClient
from navwatch.firmware_sim.errors import BoardError
from navwatch.models.modelfile import unpack_model
from navwatch.monitor.onboard.references import create_reference
from tests.onboard_support import FaultyBoard, export_model, replace_model_fields
from tests.support import wait_until

START_ROW = np.float32([45, 2]).tobytes()
STEPS = [np.float32([1, 2 * second % 360, 100]).tobytes() for second in range(300)]


def request_radii_m(client, steps, timeout_s):
    return [outputs and outputs[0] for outputs in client.request_outputs(steps, timeout_s)]


@pytest.fixture(scope="module")
def host_radii_m():
    run = create_reference(*unpack_model(export_model("drift"))).start_run([45, 2])
    return [run.process_step(np.frombuffer(step, "<f4").tolist())[0] for step in STEPS]


@pytest.fixture
def port():
    return FaultyBoard()


@pytest.fixture
def client(port, host_radii_m):
    """A client that is 200 s into an outage."""
    with closing(BoardClient(port, lambda: port, lambda: export_model("drift"), timeout_s=1.0)) as client:
        client.start_run(START_ROW)
        assert request_radii_m(client, STEPS[:200], None) == pytest.approx(host_radii_m[:200], rel=1e-5)
        assert client.pop_status_events() == []
        yield client


def wait_for_events(client, event_count):
    events = []
    wait_until(lambda: events.extend(client.pop_status_events()) or len(events) >= event_count)
    return events


@pytest.mark.parametrize(
    ("fault", "reason", "reloads_model"),
    [
        ("reset", "it has reset", True),
        ("corrupt request", "it does not answer", False),
        ("corrupt reply", "its reply was garbled", False),
    ],
)
def test_reports_fault_during_outage_and_resumes(port, client, host_radii_m, fault, reason, reloads_model):
    port.fault, port.bytes_written = fault, 0
    request_radii_m(client, STEPS[200:201], None)
    assert wait_for_events(client, 2) == [reason, None]
    assert request_radii_m(client, STEPS[201:], None) == pytest.approx(host_radii_m[201:], rel=1e-5)
    assert (port.bytes_written > len(export_model("drift"))) == reloads_model


def test_skips_waiting_after_timeout_until_board_recovers(port, client, host_radii_m):
    port.fault = "hang"
    assert request_radii_m(client, STEPS[200:201], 0.01) == [None]
    for step in STEPS[201:250]:
        assert request_radii_m(client, [step], 1e6) == [None]
    assert wait_for_events(client, 1) == ["it does not answer"]
    port.fault = None
    assert wait_for_events(client, 1) == [None]
    assert request_radii_m(client, STEPS[250:], 20) == pytest.approx(host_radii_m[250:], rel=1e-5)


def test_heartbeat_detects_reset_while_idle(port, client):
    port.fault = "reset"
    assert wait_for_events(client, 2) == ["it has reset", None]


def test_start_run_resets_board_state(client, host_radii_m):
    client.start_run(START_ROW)
    assert request_radii_m(client, STEPS[:5], None) == pytest.approx(host_radii_m[:5], rel=1e-5)


def test_replay_buffer_is_bounded(client, host_radii_m, monkeypatch):
    monkeypatch.setattr(client_module, "MAX_REPLAY_STEP_COUNT", 202)
    assert request_radii_m(client, STEPS[200:204], None) == [
        *map(pytest.approx, host_radii_m[200:202]),
        None,
        None,
    ]
    assert request_radii_m(client, STEPS[204:205], None) == [None]


def test_continuous_run_replays_recent_steps_after_reset(port, client, host_radii_m, monkeypatch):
    monkeypatch.setattr(client_module, "MAX_CONTINUOUS_BYTES", 180 * len(STEPS[0]))
    client.start_run(START_ROW, continuous=True)
    for step in range(0, 200, 50):
        assert request_radii_m(client, STEPS[step : step + 50], None)[-1] == pytest.approx(
            host_radii_m[step + 49], rel=1e-5
        )
    port.fault = "reset"
    assert wait_for_events(client, 2) == ["it has reset", None]
    # The first 90 steps have been dropped, and the path is the same circle turned by 180°.
    assert request_radii_m(client, STEPS[200:201], None) == pytest.approx([host_radii_m[110]], rel=0.02)


def test_replays_backlog_to_board_connected_late(port, host_radii_m):
    plugged_in = []

    def open_port():
        if not plugged_in:
            raise BoardError("no such port")
        return port

    with closing(BoardClient(None, open_port, lambda: export_model("drift"))) as client:
        client.start_run(START_ROW)
        assert request_radii_m(client, STEPS[:200], None) == [None] * 200
        plugged_in.append(True)
        assert wait_for_events(client, 2) == ["no such port", None]
        assert request_radii_m(client, STEPS[200:], None) == pytest.approx(host_radii_m[200:], rel=1e-5)


def test_returns_no_radius_when_board_fails_test_vectors(port):
    model = replace_model_fields(export_model("drift"), "lssvm", bias=-1.0)
    with closing(BoardClient(port, lambda: port, lambda: model)) as client:
        client.start_run(START_ROW)
        assert request_radii_m(client, STEPS[:3], None) == [None] * 3
        assert client.pop_status_events() == ["it fails the model's test vectors"]
