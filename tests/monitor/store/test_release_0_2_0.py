"""Files that release 0.2.0 wrote or read, all from simulated input. They are never regenerated.

outputs.json maps each command line to JSON that the release printed for it, reduced to selected fields.
"""

import json
import shutil
import tomllib
from contextlib import closing

import msgspec
import numpy as np
import pytest

from navwatch.config.plan import load_plan
from navwatch.config.scenario import load_scenario
from navwatch.config.settings import Settings, load_settings
from navwatch.config.unit import load_unit
from navwatch.firmware_sim.kinds.base import Trial
from navwatch.models.modelfile import Fields, unpack_model
from navwatch.monitor.links.arrival import Arrival
from navwatch.monitor.links.recorder import Recorder
from navwatch.monitor.links.recording import LogFile
from navwatch.monitor.onboard.export import create_export_reference
from navwatch.monitor.run.factory import build_monitor
from navwatch.monitor.store.state import load_state, serialize_state
from tests.support import ROOT, parse_json_lines

STORED = ROOT / "tests" / "stored" / "0.2.0"
RELEASE_OUTPUTS = json.loads((STORED / "outputs.json").read_text())


@pytest.fixture(autouse=True)
def _stored_files(tmp_path, monkeypatch):
    """A writable copy, with the drift model that the release cached for unit.toml."""
    shutil.copytree(STORED, tmp_path, dirs_exist_ok=True)
    monkeypatch.setenv("NAVWATCH_CACHE_DIR", str(tmp_path / "cache"))


def assert_contains(actual, expected, path=""):
    """Compare recursively. `actual` may have keys that a later release added."""
    if isinstance(expected, dict | Fields):
        for key, value in expected.items():
            assert_contains(actual[key], value, f"{path}.{key}")
    elif isinstance(expected, list):
        for index, pair in enumerate(zip(actual, expected, strict=True)):
            assert_contains(*pair, f"{path}[{index}]")
    elif isinstance(expected, float | np.ndarray):
        assert actual == pytest.approx(expected, rel=1e-7), path
    else:
        assert actual == expected, path


@pytest.mark.parametrize("command", RELEASE_OUTPUTS)
def test_command_prints_values_of_release(navwatch, command):
    result = navwatch(*command.split(), status=1 if command.startswith("test") else 0)  # `cat` fails the plan
    records = {(record.get("type"), record.get("t_s")): record for record in parse_json_lines(result.stdout)}
    if command.startswith("test"):  # availability is a later default check
        for record in records.values():
            record["checks"] = [check for check in record["checks"] if check["name"] != "min_availability"]
    for expected in RELEASE_OUTPUTS[command]:
        assert_contains(records[expected.get("type"), expected.get("t_s")], expected)


@pytest.mark.parametrize("suffix", ["-trained", ""])
@pytest.mark.parametrize("kind", ["gdop", "coast", "drift", "screen"])
def test_model_reproduces_test_vectors_of_release(kind, suffix):
    vectors = unpack_model((STORED / f"{kind}.msgpack").read_bytes())[1]["tests"]
    inputs, expected = (np.where(vectors[key] > 1e38, np.nan, vectors[key]) for key in ("inputs", "outputs"))
    trial = Trial(vectors.get("start", np.empty(0)), inputs, vectors.get("limit_m", 0.0))
    reference = create_export_reference(*unpack_model((STORED / f"{kind}{suffix}.msgpack").read_bytes()))
    actual = reference.compute_outputs(trial)
    if kind == "coast":  # The release's own jump gate gave the last five rows, and its own geodesy the rest.
        assert reference.compute_errors(actual, expected)[:-5].max() < 1e-3
        return
    if kind == "gdop":  # The release's interval, from low to high, was too narrow in an outage.
        assert not (actual[:, 1] > 1.000001 * expected[:, 1]).any()
        assert not (actual[:, 2] < 0.999999 * expected[:, 2]).any()
        actual, expected = (np.delete(outputs, [1, 2], axis=1) for outputs in (actual, expected))
    np.testing.assert_allclose(actual, expected, rtol=1e-6)  # stored as float32


def test_state_restores_every_section():
    stored = load_state(STORED / "state.msgpack")
    assert set(stored) == {"inertial", "gdop", "coast", "signals"}
    monitor = build_monitor(Settings(unit=str(STORED / "unit.toml")))
    monitor.restore_state(stored)
    assert_contains(unpack_model(serialize_state(monitor.export_state(), Fields({})))[1], stored)


@pytest.mark.parametrize(
    ("name", "load"),
    [
        ("plan.toml", load_plan),
        ("settings.toml", lambda path: load_settings(path, {})),
        ("unit.toml", lambda path: load_unit(str(path))),
        ("scenario.toml", lambda path: load_scenario(str(path))),
    ],
)
def test_toml_file_loads_every_key(name, load):
    expected = tomllib.loads((STORED / name).read_text())
    assert_contains(msgspec.to_builtins(load(STORED / name)), msgspec.to_builtins(expected))


def test_recording_series_is_continued_with_every_arrival_kept(tmp_path):
    appended = Arrival("accept", 1799450000.0)
    with closing(Recorder(str(tmp_path / "recording-%Y.nmea"), clock=lambda: appended.unix_s)) as recorder:
        recorder.write(appended)
    with LogFile(tmp_path / "recording-2027.nmea") as log:
        arrivals = list(log.read_arrivals())
    assert [(arrival.kind, arrival.unix_s, arrival.data.count(b"\r\n")) for arrival in arrivals] == [
        ("idle", 1799448110.743443, 0),
        ("data", 1799448111.275176, 300),
        ("end", 1799448111.28752, 0),
        ("accept", 1799450000.0, 0),
    ]
