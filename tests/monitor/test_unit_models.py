import subprocess
import sys
import threading
from dataclasses import replace

import numpy as np
import pytest

from navwatch.config.errors import InputError
from navwatch.models import modelfile
from navwatch.models.drift import training
from navwatch.models.inertial.paths import Manoeuvre, fly
from navwatch.models.inertial.propagation import radius95_m
from navwatch.monitor import unit_models
from navwatch.monitor.epoch import Epoch
from navwatch.monitor.run.inertial import build_inertial_estimator
from navwatch.monitor.unit_models import load_budget, load_or_train_drift_model
from tests.feeds import build_nmea_cycles
from tests.inertial_trials import make_fix
from tests.replays import call_main
from tests.support import ROOT, parse_json_lines, wait_until

MINIMAL_UNIT_FILE = 'mount = "strapdown"\n[gyro]\nbias_deg_h = 0.053\n[accel]\nbias_ug = 1000\n'


@pytest.fixture
def unit_file(tmp_path, monkeypatch):
    monkeypatch.setenv("NAVWATCH_CACHE_DIR", str(tmp_path / "cache"))
    (tmp_path / "mine.toml").write_text(MINIMAL_UNIT_FILE)
    return tmp_path / "mine.toml"


@pytest.fixture
def training_calls(monkeypatch):
    """Replaces training with a stub that blocks until `may_finish` is set. Lists the budgets passed to it."""

    class TrainingCalls(list):
        may_finish = threading.Event()

    def train_stub(budget, **_):
        calls.append(budget)
        assert calls.may_finish.wait(30)
        return replace(load_or_train_drift_model("tactical"), budget=budget)

    calls = TrainingCalls()
    calls.may_finish.set()
    monkeypatch.setattr(unit_models, "train_drift_model", train_stub)
    monkeypatch.setattr(unit_models, "_trained_models", {})
    return calls


@pytest.fixture
def short_training(monkeypatch):
    """Real training on a tenth of the paths. `test_training_reproduces_shipped_model` uses all of them."""
    for name in "_TRAINING_PATH_COUNT", "_VALIDATION_PATH_COUNT", "_TEST_PATH_COUNT":
        monkeypatch.setattr(training, name, getattr(training, name) // 10)
    monkeypatch.setattr(unit_models, "_trained_models", {})


def test_missing_terms_are_defaulted_with_warning(unit_file, caplog):
    budget = load_budget(str(unit_file))
    assert (budget.initial_position_m, budget.initial_velocity_mps, budget.gyro_scale_ppm) == (None, 0.1, 150)
    assert (budget.initial_tilt_arcmin, budget.initial_heading_arcmin) == pytest.approx(
        (3.4377, 17.189), abs=1e-3
    )
    warnings = caplog.text
    caplog.clear()
    assert "`tactical` grade" in warnings
    assert (
        "gyro.scale_ppm" in warnings and "accel.random_walk_mps_sqrt_h" in warnings and "bias" not in warnings
    )
    assert load_budget("consumer").initial_heading_arcmin == 120 and not caplog.text


@pytest.mark.parametrize(
    ("gyro_deg_h", "accel_ug", "grade"),
    [(0, 0, "navigation"), (3, 100, "tactical"), (4, 100, "industrial"), (0.01, 9000, "consumer")],
)
def test_poorer_sensor_selects_grade_and_explicit_zero_is_kept(unit_file, gyro_deg_h, accel_ug, grade):
    unit_file.write_text(
        MINIMAL_UNIT_FILE.replace("0.053", f"{gyro_deg_h}\nscale_ppm = 0").replace("1000", str(accel_ug))
    )
    budget, typical = load_budget(str(unit_file)), load_budget(grade)
    assert (budget.gyro_scale_ppm, budget.accel_scale_ppm) == (0, typical.accel_scale_ppm)
    assert budget.gyro_misalignment_arcmin == typical.gyro_misalignment_arcmin


def test_loads_unit_file_of_release_0_1_0():
    budget = load_budget(str(ROOT / "tests/stored/0.1.0/unit.toml"))
    assert (budget.mount, budget.gyro_bias_deg_h, budget.gyro_random_walk_deg_sqrt_h) == (
        "strapdown",
        0.5,
        0.05,
    )
    assert (budget.accel_bias_ug, budget.initial_heading_arcmin) == (300, 10)


def compute_table_sigmas_m(unit_file, durations_s, errors_m, query_times_s):
    unit_file.write_text(f"[outage]\nduration_s = {durations_s}\nposition_m = {errors_m}\n")
    path = fly(
        np.arange(max(query_times_s) + 1.0), [Manoeuvre(5, 60, turn_deg_s=6)], lat_deg=30, speed_mps=15
    )
    return radius95_m(load_budget(str(unit_file)), path)[np.array(query_times_s) - 1] / 2.4477


@pytest.mark.parametrize(
    ("durations_s", "errors_m"),
    [([60], [0.5]), ([10, 30, 60], [0.1, 0.6, 3]), ([10, 60, 120], [0.1, 0.6, 1.2]), ([10, 60], [4, 260])],
)
def test_fitted_budget_matches_outage_table_in_turn(unit_file, durations_s, errors_m):
    ratios = compute_table_sigmas_m(unit_file, durations_s, errors_m, durations_s) / errors_m
    assert 0.995 < ratios.min() < 1.02 and ratios.max() < 1.25


def test_radius_is_conservative_outside_outage_table(unit_file):
    early_m, late_m = compute_table_sigmas_m(unit_file, [60], [1], [6, 600])
    assert early_m > 0.1**1.5 and late_m > 10**2.5


def test_zero_duration_row_is_aided_error(unit_file, caplog):
    assert (
        compute_table_sigmas_m(unit_file, [0, 10, 60], [3, 3, 5], [60]) == pytest.approx([4], rel=0.02)
        and not caplog.text
    )
    assert compute_table_sigmas_m(unit_file, [10, 60], [3, 5], [60]) > 5 and "a row for 0 s" in caplog.text


def test_escapes_control_codes_in_unit_file_name(unit_file, caplog):
    budget = load_budget(str(unit_file.rename(unit_file.with_name("a\x1b[2Jb.toml"))))
    assert "[2Jb" in budget.name and "[2Jb" in caplog.text and "\x1b" not in budget.name + caplog.messages[0]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (MINIMAL_UNIT_FILE.replace("bias_ug", "bias_mg"), "`accel.bias_mg`. Did you mean `bias_ug`"),
        (MINIMAL_UNIT_FILE.replace("bias_deg_h = 0.053", ""), "bias_deg_h"),
        (MINIMAL_UNIT_FILE.replace("1000", "-5"), "accel.bias_ug"),
        (MINIMAL_UNIT_FILE.replace("1000", "nan"), "accel.bias_ug"),
        (MINIMAL_UNIT_FILE.replace("1000", '"1 mg"'), "accel.bias_ug"),
        (MINIMAL_UNIT_FILE.replace("strapdown", "gimbal"), "mount"),
        (MINIMAL_UNIT_FILE + "[initial]\ntilt_arcmin = 1e9\n", "initial.tilt_arcmin"),
        (MINIMAL_UNIT_FILE.replace('mount = "strapdown"', ""), "lacks `mount`"),
        (MINIMAL_UNIT_FILE + "[outage]\nduration_s = [60]\nposition_m = [1]", "one or the other"),
        ("[outage]\nduration_s = [10, 60]\nposition_m = [1]", "differ in length"),
        ("[outage]\nduration_s = [60, 10]\nposition_m = [1, 2]", "does not rise"),
        ("[outage]\nduration_s = [0]\nposition_m = [1]", "1 s or more"),
        ("[outage]\nduration_s = [10, 60]\nposition_m = [2, 1]", "does not grow"),
    ],
)
def test_invalid_unit_file_error_names_key(unit_file, text, message):
    unit_file.write_text(text)
    with pytest.raises(InputError, match=message):
        load_budget(str(unit_file))


def test_unknown_preset_error_lists_presets():
    with pytest.raises(InputError, match="navigation, tactical"):
        load_budget("tacticle")


@pytest.mark.usefixtures("short_training")
def test_new_budget_trains_before_first_epoch_and_cached_run_is_identical(
    unit_file, watch_in_process, navwatch, tmp_path
):
    (tmp_path / "log.nmea").write_bytes(b"".join(build_nmea_cycles(60, lost=range(10, 50))))
    uncached_output = watch_in_process("log.nmea", "--json", "--unit", unit_file).stdout
    (cached,) = (tmp_path / "cache").iterdir()
    written_ns = cached.stat().st_mtime_ns
    assert navwatch("watch", "log.nmea", "--json", "--unit", unit_file).stdout == uncached_output
    assert cached.stat().st_mtime_ns == written_ns
    assert {
        record["drift"]["basis"] for record in parse_json_lines(uncached_output) if record.get("drift")
    } == {"lssvm"}


def test_retrains_when_cache_is_corrupt_stale_or_unwritable(unit_file, training_calls, tmp_path, monkeypatch):
    def count_trainings_after_restart():
        unit_models._trained_models.clear()
        assert load_or_train_drift_model(str(unit_file)).budget == load_budget(str(unit_file))
        return len(training_calls)

    assert [count_trainings_after_restart(), count_trainings_after_restart()] == [1, 1]
    (cached,) = (tmp_path / "cache").iterdir()
    cached.write_bytes(cached.read_bytes()[:-9])
    assert count_trainings_after_restart() == 2
    cached.write_bytes(modelfile.pack_model("drift", load_or_train_drift_model("navigation").to_fields()))
    assert count_trainings_after_restart() == 3
    unit_file.write_text(MINIMAL_UNIT_FILE.replace("1000", "1001"))
    assert count_trainings_after_restart() == 4
    monkeypatch.setenv("NAVWATCH_CACHE_DIR", str(unit_file / "below a file"))
    assert count_trainings_after_restart() == 5


def test_file_named_like_preset_does_not_load_preset_model(unit_file, training_calls):
    load_or_train_drift_model(str(unit_file.rename(unit_file.with_name("navigation.toml"))))
    assert [budget.accel_bias_ug for budget in training_calls] == [1000]


def test_live_feed_uses_physics_during_training(unit_file, training_calls):
    training_calls.may_finish.clear()
    estimator = build_inertial_estimator(str(unit_file), 100, live=True)
    estimator.process_fix(make_fix())
    drift = estimator.predict_drift(Epoch(10))
    assert drift.basis == "physics" and drift.radius95_m > 0 and drift.lssvm_radius95_m is None
    estimator = estimator.copy()
    training_calls.may_finish.set()
    wait_until(lambda: estimator.model)
    estimator.process_fix(make_fix(20))
    assert estimator.predict_drift(Epoch(30)).lssvm_radius95_m > 0


def test_preset_does_not_import_scipy():
    code = "import sys; from navwatch.monitor.run.inertial import build_inertial_estimator as build;"
    code += "build('tactical', 9, False)"
    subprocess.run([sys.executable, "-c", f"{code}; assert 'scipy' not in sys.modules"], check=True)


@pytest.mark.usefixtures("short_training")
def test_train_drift_writes_requested_vector_count(tmp_path, unit_file):
    assert (
        "16 support vectors"
        in call_main(tmp_path, "train", "drift", "--unit", unit_file, "--vectors", 16, "-o", "m").stdout
    )
    fields = modelfile.unpack_model((tmp_path / "m").read_bytes(), "drift")[1]
    assert fields["lssvm"]["vectors"].shape[0] == 16 and fields["accuracy"]["p95_error_percent"] < 2
    call_main(tmp_path, "train", "drift", "--unit", unit_file, "-o", unit_file, status=2)
    assert unit_file.read_text() == MINIMAL_UNIT_FILE
