"""`--state`, and the state, recording and settings that release 0.1.0 wrote."""

import shutil
import threading

import numpy as np
import pytest

from navwatch.config.errors import InputError
from navwatch.config.settings import Settings, load_settings
from navwatch.models.modelfile import FORMAT_VERSION, Float64, pack_model, unpack_model
from navwatch.monitor.links.spool import OutputHealth
from navwatch.monitor.run import state_saver
from navwatch.monitor.run.factory import build_monitor
from navwatch.monitor.run.session import Session
from tests.feeds import build_nmea_cycles
from tests.support import ROOT, wait_until

STORED = ROOT / "tests" / "stored" / "0.1.0"


def run_session(**settings):
    with Session(Settings(**settings)) as session:
        return [record for batch in session.iter_batches() for record in batch.records]


@pytest.fixture
def state(tmp_path):
    return tmp_path / "state"


@pytest.fixture
def read_initial_update_count(tmp_path, state):
    """Runs a short log with the state, and returns `model_updates` of its first epoch."""
    (tmp_path / "log").write_bytes(b"".join(build_nmea_cycles(20)))
    return lambda: run_session(source=str(tmp_path / "log"), state=str(state))[0].model_updates


def test_format_1_state_migrates_with_learned_parameters(state, read_initial_update_count):
    default_count = read_initial_update_count()
    shutil.copy(STORED / "state.msgpack", state)
    assert read_initial_update_count() - default_count in (26, 27)  # the release had made 27
    kind, fields = unpack_model(state.read_bytes())
    assert (kind, fields.version) == ("state", 2) and {"gdop", "coast", "signals"} <= set(fields)
    assert read_initial_update_count() >= 27


def test_format_1_recording_loads_completely():
    *records, summary = run_session(source=str(STORED / "recording.nmea"))
    assert [record.tod_s for record in records if getattr(record, "fix", "") == "gnss"] == [
        *range(28800, 28812)
    ]
    assert (summary.lines, summary.rejected, summary.epochs, summary.outages) == (120, 0, 14, 1)


def test_settings_of_release_0_1_0_load_completely():
    assert load_settings(STORED / "settings.toml", {}) == Settings(
        source="sim:boat", limit_m=50, warn_s=30, unit="tactical", outages=("60+30:no_signal",), baud=4800,
        telemetry_baud=9600, json=True, events=True, nmea_out_baud=38400,
    )  # fmt: skip


@pytest.mark.parametrize(
    "corrupt",
    [
        lambda data: data[:900],
        lambda data: b"",
        lambda data: bytes(len(data)),
        lambda _: pack_model("state", {"gdop": 3}),
    ],
)
def test_corrupt_state_is_quarantined(state, read_initial_update_count, caplog, corrupt):
    default_count = read_initial_update_count()
    state.with_name("state.damaged").write_bytes(b"an earlier one")
    state.write_bytes(corrupt_data := corrupt(state.read_bytes()))
    assert read_initial_update_count() == default_count and "set aside as state.damaged-2" in caplog.text
    assert state.with_name("state.damaged-2").read_bytes() == corrupt_data
    assert state.with_name("state.damaged").read_bytes() == b"an earlier one"
    assert unpack_model(state.read_bytes())[0] == "state"


def test_state_of_later_release_is_not_modified(state, read_initial_update_count, caplog):
    state.write_bytes(later := pack_model("state", {"gdop": {}}, version=FORMAT_VERSION + 1))
    read_initial_update_count()
    assert state.read_bytes() == later and "Upgrade navwatch" in caplog.text


@pytest.mark.parametrize("content", [b"".join(build_nmea_cycles(3)), (STORED / "drift.msgpack").read_bytes()])
def test_rejects_log_or_other_model_as_state(state, read_initial_update_count, content):
    state.write_bytes(content)
    with pytest.raises(InputError, match="not a state"):
        read_initial_update_count()
    assert state.read_bytes() == content


def test_unused_sections_are_preserved_exactly(state, read_initial_update_count):
    state.write_bytes(pack_model("state", {"other": {"errors": Float64(np.array([0.1]))}}))
    read_initial_update_count()
    assert unpack_model(state.read_bytes())[1]["other"]["errors"].tolist() == [0.1]


def test_slow_or_failed_save_does_not_block_live_feed(state, monkeypatch):
    disk_unblocked, write, health = threading.Event(), state_saver.write_atomically, OutputHealth()

    def block_then_fail(path, data):
        assert disk_unblocked.wait(20)
        monkeypatch.setattr(state_saver, "write_atomically", write)
        raise InputError("full") from OSError(28, "No space left on device")

    monkeypatch.setattr(state_saver, "write_atomically", block_then_fail)
    monkeypatch.setattr(state_saver, "RETRY_INTERVAL_S", 0.0)
    saver = state_saver.StateSaver(str(state), lambda: build_monitor(Settings()), health)
    assert not health.changes and not state.exists()
    disk_unblocked.set()
    wait_until(lambda: saver.save_if_due() or len(health.changes) == 2)
    assert list(health.changes) == [
        ("output_lost", str(state), "No space left on device"),
        ("output_restored", str(state), None),
    ]


def test_second_run_with_same_state_is_refused_until_first_ends(state, read_initial_update_count, tmp_path):
    (tmp_path / "link").symlink_to(state)
    with (
        Session(Settings(source=str(tmp_path / "log"), state=str(tmp_path / "link"))),
        pytest.raises(InputError, match="Another navwatch is using --state"),
    ):
        read_initial_update_count()
    assert read_initial_update_count() == 0
    assert {path.name for path in tmp_path.iterdir()} == {"link", "log", "state"}
