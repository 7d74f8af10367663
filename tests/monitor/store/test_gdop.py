import numpy as np
import pytest

from navwatch.config.errors import InputError
from navwatch.models.errors import ModelError
from navwatch.models.gdop.online_training import ExampleCollector
from navwatch.models.gdop.samples import SkySample
from navwatch.models.gdop.usage.probability import OutageFeatures
from navwatch.models.modelfile import pack_model, unpack_model
from navwatch.monitor.evaluate.gdop import GdopTrial, compute_gdop_scores
from navwatch.monitor.evaluate.schedule import GDOP_SCHEDULES
from navwatch.monitor.run.pipeline import read_epochs
from navwatch.monitor.store.gdop import SHIPPED_MODEL, load_forecaster, save_forecaster, upgrade_gdop_fields
from tests.feeds import build_nmea_cycles, build_rmc
from tests.skies import (
    FIXED_SKY,
    draw_cn0_threshold_epoch,
    feed_epoch,
    iterate_orbit_skies,
    make_sky,
    measure_cn0_threshold_error,
)
from tests.support import ROOT

STORED_DIRECTORY = ROOT / "tests" / "stored" / "0.1.0"


def forecast_after_training(forecaster, duration_min):
    """The forecast after `duration_min` of fixes and then a two-minute outage."""
    for n, (listed, _) in enumerate(iterate_orbit_skies(range(0, 60 * duration_min, 20))):
        sky, cn0_dbhz = make_sky(listed), dict.fromkeys(listed, 30.0)
        feed_epoch(forecaster, 20 * n, sky, cn0_dbhz, frozenset(list(listed)[n % 3 :]))
    return feed_epoch(forecaster, 60 * duration_min + 120, sky, cn0_dbhz)


def test_trained_state_round_trips(tmp_path):
    first = load_forecaster()
    forecast_after_training(first, 40)
    save_forecaster(first, tmp_path / "state", {})
    second = load_forecaster(tmp_path / "state")
    assert second.update_count == first.update_count > 0
    assert second.mask.counts == pytest.approx(first.mask.counts)
    for saved, loaded in zip(first.model.usage_networks, second.model.usage_networks, strict=True):
        assert loaded.output.weights == pytest.approx(saved.output.weights, rel=1e-6)
        assert (loaded.output.sample_information == saved.output.sample_information).all()
    assert second.model.network.interval.weights == pytest.approx(
        first.model.network.interval.weights, rel=1e-6
    )
    assert forecast_after_training(second, 5) != forecast_after_training(load_forecaster(), 5)
    assert [path.name for path in tmp_path.iterdir()] == ["state"]


@pytest.mark.parametrize(
    ("corrupt_fields", "message"),
    [
        (lambda fields: fields.pop("host"), "only the onboard part"),
        (lambda fields: fields["host"].update(version=3), "later navwatch"),
        (lambda fields: fields["with_strengths"].pop("spread"), "with_strengths.spread"),
    ],
)
def test_rejects_invalid_file_with_reason(tmp_path, corrupt_fields, message):
    fields = dict(unpack_model(SHIPPED_MODEL.read_bytes())[1])
    corrupt_fields(fields)
    (tmp_path / "model").write_bytes(pack_model("gdop", fields))
    with pytest.raises(ModelError, match=message):
        load_forecaster(tmp_path / "model")


def compute_cn0_odds_ratio(forecaster):
    """By how much 45 dB-Hz in place of 35 multiplies a satellite's odds of being used."""
    rng, collector, odds = np.random.default_rng(0), ExampleCollector(forecaster.mask, 0.0), []
    tracked_before = FIXED_SKY.listed, FIXED_SKY.listed
    for t_s in range(0, 600, 10):
        cn0_dbhz, used = draw_cn0_threshold_epoch(rng)
        collector.update_history(SkySample(t_s, FIXED_SKY, cn0_dbhz, tracked_before, used))
    for level_dbhz in 45.0, 35.0:
        sample = SkySample(700, FIXED_SKY, dict.fromkeys(FIXED_SKY.listed, level_dbhz), tracked_before)
        probability = np.mean(
            forecaster.model.predict_probabilities(
                OutageFeatures(collector.history, collector.history, sample, collector.mask)
            )
        )
        odds.append(probability / (1 - probability))
    return odds[0] / odds[1]


@pytest.mark.parametrize("name", ["gdop-state.msgpack", "gdop-trained.msgpack"])
def test_format_1_migration_preserves_training(name):
    """Release 0.1.0 wrote both from an hour of `draw_cn0_threshold_epoch`, by `watch` and by `train gdop`."""
    _, fields = unpack_model((STORED_DIRECTORY / name).read_bytes())
    opened, restored = load_forecaster(STORED_DIRECTORY / name), load_forecaster()
    restored.restore_state(upgrade_gdop_fields(fields))
    assert pack_model("gdop", opened.export_state()) == pack_model("gdop", restored.export_state())
    assert opened.update_count == fields["host"]["updates"]
    assert opened.mask.counts == pytest.approx(fields["host"]["mask_counts"])
    assert compute_cn0_odds_ratio(opened) > 3 * compute_cn0_odds_ratio(load_forecaster())


def test_migrated_state_is_more_accurate_than_shipped_model_on_its_receiver():
    assert measure_cn0_threshold_error(
        load_forecaster(STORED_DIRECTORY / "gdop-state.msgpack")
    ) < 0.5 * measure_cn0_threshold_error(load_forecaster())


def test_loads_state_file_as_model(tmp_path):
    first = load_forecaster()
    forecast_after_training(first, 5)
    (tmp_path / "state").write_bytes(pack_model("state", {"gdop": first.export_state()}))
    assert load_forecaster(tmp_path / "state").update_count == first.update_count > 0


def test_missing_file_error_names_path(tmp_path):
    with pytest.raises(InputError, match="absent"):
        load_forecaster(tmp_path / "absent")


def test_model_trained_on_one_log_outperforms_baselines_on_another(navwatch, tmp_path, data):
    assert "1 log." in navwatch("train", "gdop", data / "trips/car-garmin.nmea", "--receivers", 30).stdout
    trial = GdopTrial(list(read_epochs(data / "trips/weak-signal-1.nmea")))
    forecaster = load_forecaster(tmp_path / "gdop-model.msgpack")
    scores = compute_gdop_scores(
        np.concatenate([trial.run_schedule(schedule, forecaster) for schedule in GDOP_SCHEDULES])
    )
    assert scores["ratio"] < 0.85
    assert "exists already" in navwatch("train", "gdop", status=2).stderr


def test_train_rejects_log_without_satellites_and_never_overwrites_log(navwatch, tmp_path):
    (tmp_path / "bare.nmea").write_bytes(b"".join(build_rmc(tod_s) for tod_s in range(100)))
    (tmp_path / "log.nmea").write_bytes(b"".join(build_nmea_cycles(100)))
    assert "GSA and GSV" in navwatch("train", "gdop", "bare.nmea", status=2).stderr
    assert "is an input" in navwatch("train", "gdop", "log.nmea", "-o", "log.nmea", status=2).stderr
    assert "left as it is" in navwatch("train", "gdop", "-o", "log.nmea", status=2).stderr
    assert sorted(path.name for path in tmp_path.iterdir()) == ["bare.nmea", "log.nmea"]
