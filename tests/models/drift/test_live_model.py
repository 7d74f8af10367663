from dataclasses import replace

import numpy as np
import pytest

from navwatch.config.unit import PRESETS
from navwatch.models import modelfile
from navwatch.models.drift.model import DriftModel, DriftTracker
from navwatch.models.drift.training import draw_samples, measure_accuracy, train_drift_model
from navwatch.models.errors import ModelError
from navwatch.models.inertial.budget import Budget
from navwatch.models.inertial.paths import integrate_profile
from navwatch.models.inertial.propagation import radius95_m
from navwatch.monitor.unit_models import SHIPPED_DIRECTORY, load_budget, load_or_train_drift_model
from tests.support import ROOT


def compute_raw_radii_m(model, t_s, heading_deg, speed_mps, lat_deg=50.0):
    """The radius at each of `t_s` after the first. NaN outside the envelope."""
    samples = np.column_stack(np.broadcast_arrays(t_s, heading_deg, speed_mps)).tolist()
    tracker = DriftTracker(model, lat_deg, *samples[0][1:])
    return np.array([tracker.update_radius_m(*sample) for sample in samples[1:]], dtype=float)


@pytest.mark.parametrize("preset", PRESETS)
def test_shipped_models_match_propagation_on_held_out_paths(preset):
    model = DriftModel.from_fields(
        modelfile.unpack_model((SHIPPED_DIRECTORY / f"drift-{preset}.msgpack").read_bytes())[1]
    )
    assert model.budget == load_budget(preset) and len(model.lssvm.vectors) <= 16
    metrics = measure_accuracy(model, draw_samples(model.budget, 100, np.random.default_rng(99)))
    assert metrics["median_error_percent"] < 0.2 and metrics["p95_error_percent"] < 1
    assert metrics["p95_error_percent"] < metrics["trend_p95_error_percent"]


def test_training_reproduces_shipped_model():
    """If this fails, train the presets again and increment TRAINING_VERSION."""
    shipped, progress_values = load_or_train_drift_model("navigation"), []
    retrained = train_drift_model(shipped.budget, progress=progress_values.append)
    assert retrained.trend_weights == pytest.approx(shipped.trend_weights, rel=1e-3)
    t_s = np.arange(0, 3600, 20.0)
    assert compute_raw_radii_m(retrained, t_s, t_s / 9, 80) == pytest.approx(
        compute_raw_radii_m(shipped, t_s, t_s / 9, 80), rel=5e-3
    )
    assert progress_values == sorted(progress_values) and progress_values[-1] > 0.99


@pytest.mark.parametrize("preset", ["navigation", "consumer", "gimballed"])
def test_raw_radius_is_finite_and_conservative_in_extreme_motion(preset):
    """The onboard runtime has no direct propagation to fall back on."""
    model, t_s = load_or_train_drift_model(preset), np.arange(301.0)
    for heading_deg, speed_mps in [
        (15 * t_s, 340),
        (18 * t_s, 55),
        (170 * t_s, 5),
        (50 * t_s, 0),
        (179 * (t_s > 60), 340),
        (80 * np.sin(t_s), 200),
        (10, 340 * (t_s // 5 % 2)),
        (0, 170 + 15 * np.sin(t_s)),
        (3 * t_s, -100),
    ]:
        profile = np.column_stack(np.broadcast_arrays(heading_deg, speed_mps, 0 * t_s))
        ratios = compute_raw_radii_m(model, t_s, heading_deg, speed_mps) / radius95_m(
            model.budget, integrate_profile(t_s, profile, 50, 0)
        )
        assert np.isfinite(ratios[:30]).all()
        assert not (ratios < 0.95).any()


def test_turn_within_max_force_adds_no_margin():
    model, t_s = load_or_train_drift_model("navigation"), np.arange(301.0)
    heading_deg = np.clip(25 * (t_s - 60), 0, 180)
    path = integrate_profile(t_s, np.column_stack(np.broadcast_arrays(heading_deg, 235, 0 * t_s)), 50, 0)
    assert compute_raw_radii_m(model, t_s, heading_deg, 235) == pytest.approx(
        radius95_m(model.budget, path), rel=0.02
    )


def test_radius_is_equal_at_1_hz_and_100_hz():
    model, t_s = load_or_train_drift_model("tactical"), np.arange(3001) / 100
    heading_deg, speed_mps = (
        40 * np.sin(t_s / 7) + np.random.default_rng(0).normal(0, 0.3, len(t_s)),
        50 + t_s,
    )
    radii_1_hz_m = compute_raw_radii_m(model, t_s[::100], heading_deg[::100], speed_mps[::100])
    assert compute_raw_radii_m(model, t_s, heading_deg, speed_mps)[99::100] == pytest.approx(radii_1_hz_m)


def test_envelope_ends_on_age_latitude_and_tilt_but_not_speed_outlier():
    model, t_s = load_or_train_drift_model("navigation"), np.array([0, 100, 3600, 3700.0])
    assert np.isnan(compute_raw_radii_m(model, t_s, 0, 10)).tolist() == [False, False, True]
    assert np.isnan(compute_raw_radii_m(model, t_s, 0, np.array([300, 400, 300, 300]))).tolist() == [
        True,
        False,
        True,
    ]
    assert np.isnan(compute_raw_radii_m(model, t_s, 0, 10, lat_deg=90)).all()
    assert np.isnan(
        compute_raw_radii_m(load_or_train_drift_model("consumer"), np.array([0, 70, 90.0]), 0, 10)
    ).tolist() == [
        False,
        True,
    ]


def test_time_to_limit_matches_radius_crossing():
    tracker = DriftTracker(load_or_train_drift_model("tactical"), 50, 0, 30)
    tracker.update_radius_m(10, 45, 35)
    remaining_s = tracker.compute_time_to_limit_s(100)
    assert tracker.compute_time_to_limit_s(1e9) is None
    assert tracker.update_radius_m(10 + remaining_s, 45, 35) == pytest.approx(100, rel=0.02)
    assert tracker.compute_time_to_limit_s(50) == 0


def test_format_1_model_keeps_turn_rate_limit():
    """It has no channel for g²-sensitivity, so it would underestimate the radius."""
    stored = modelfile.unpack_model((ROOT / "tests" / "stored" / "0.1.0" / "drift.msgpack").read_bytes())[1]
    model = DriftModel.from_fields(modelfile.Fields(DriftModel.from_fields(stored).to_fields()))
    radii_m = compute_raw_radii_m(model, np.arange(4.0), np.array([0, 5, 170, 170]), 10)
    assert np.isnan(radii_m).tolist() == [False, True, True]


def test_rejects_invalid_training_requests_and_model_files():
    with pytest.raises(ModelError, match="support vectors"):
        train_drift_model(Budget(), vector_count=10_000)
    with pytest.raises(ModelError, match="tilts by over 5°"):
        draw_samples(Budget(initial_tilt_arcmin=400), 5, np.random.default_rng(0))
    model = load_or_train_drift_model("navigation")
    data = modelfile.pack_model("drift", replace(model, trend_weights=-model.trend_weights).to_fields())
    with pytest.raises(ModelError, match="trend"):
        DriftModel.from_fields(modelfile.unpack_model(data)[1])
