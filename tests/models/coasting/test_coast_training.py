import numpy as np
import pytest
from librt.vecs import vec

from navwatch.models import modelfile
from navwatch.models.coasting.growth import AGES_S
from navwatch.models.coasting.model import CoastModel
from navwatch.models.coasting.training import compute_coverage, extract_examples, train_model
from navwatch.models.coasting.trajectories import simulate_trajectories
from navwatch.models.lssvm import fit_quantile
from navwatch.monitor.train.coast import extract_log_examples
from tests.feeds import build_nmea_cycles
from tests.trajectories import replace_fields, simulate_legs


def test_quantile_fit_recovers_95th_percentile_of_normal_distribution():
    rng = np.random.default_rng(0)
    x = rng.uniform(1, 3, 20_000)
    y = 2 + x * rng.normal(size=len(x))
    solution = fit_quantile(np.c_[x, np.ones(len(x))], y, np.ones(len(x)), 0.95, 0.0, 0)
    assert solution @ (2, 1) == pytest.approx(2 + 2 * 1.645, abs=0.1) and solution[0] == pytest.approx(
        1.645, abs=0.15
    )


def test_example_target_equals_error_rate_of_stopping_vehicle():
    examples = extract_log_examples(simulate_legs([(602, 0, 10.0), (1400, 0, 0)]))
    rates_mps = np.exp(examples.log_rates[np.exp(examples.inputs[:, 0]) > 9][-1])  # from 600 s
    ages_s = np.array(AGES_S[2:])
    assert rates_mps[2:] == pytest.approx(10 * (1 - 3.5 / (0.9 * ages_s)), rel=0.05)


def test_examples_do_not_span_clock_step():
    stepped_epochs = replace_fields(
        replace_fields(simulate_legs([(600, 0, 3.0)]), 300, lon_deg=9.0), 300, 301, after_clock_step=True
    )
    assert np.nanmax(extract_log_examples(stepped_epochs).log_rates) < 0


def test_trained_model_covers_held_out_vehicles_and_round_trips_through_file():
    model = train_model(extract_examples(simulate_trajectories(1, 3)), [])
    held_out = extract_examples(simulate_trajectories(2, 3))
    assert 0.92 < compute_coverage(model, held_out) < 0.985
    stored = CoastModel.from_fields(
        modelfile.unpack_model(modelfile.pack_model("coast", model.to_fields()))[1]
    )
    features = vec[float](np.exp(held_out.inputs[7]).tolist())
    assert list(stored.create_predictor().predict_rates_mps(features)) == pytest.approx(
        np.exp(model.predict_log_rates(held_out.inputs)[7])
    )


def test_train_coast_writes_model_for_watch_and_does_not_overwrite_log(navwatch, tmp_path):
    (tmp_path / "log.nmea").write_bytes(b"".join(build_nmea_cycles(300)))
    (tmp_path / "short.nmea").write_bytes(b"".join(build_nmea_cycles(3)))
    assert "exists" in navwatch("train", "coast", "-o", "log.nmea", status=2).stderr
    assert "too few fixes" in navwatch("train", "coast", "short.nmea", status=2).stderr
    assert "and 1 log:" in navwatch("train", "coast", "log.nmea").stdout
    watch = "watch", "log.nmea", "--json", "--outage=200+60", "--vehicle=fixed"
    assert navwatch(*watch, "--coast-model=coast-model.msgpack").stdout != navwatch(*watch).stdout
