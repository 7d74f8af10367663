import math
import pickle

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from navwatch.models.dop import compute_exact_dops
from navwatch.models.gdop.online_training import ExampleCollector
from navwatch.models.gdop.samples import SkySample, TrackingHistory
from navwatch.models.gdop.usage.history import NO_HISTORY
from navwatch.models.gdop.usage.mask import UNKNOWN_MASK
from navwatch.models.sky import NO_SKY
from navwatch.monitor.store.gdop import load_forecaster
from tests.skies import FIXED_SKY as SKY
from tests.skies import (
    draw_cn0_threshold_epoch,
    feed_epoch,
    iterate_orbit_skies,
    make_sky,
    measure_cn0_threshold_error,
)

HIGH_CN0 = dict.fromkeys(SKY.listed, 42.0)
USED = SKY.listed - {1005, 1007}


def compute_gdop(used, sky=SKY):
    return compute_exact_dops(sky, used)[0]


def make_trained_forecaster(duration_s=900):
    """A forecaster trained for `duration_s` on a receiver that never uses two satellites with a high C/N0."""
    forecaster = load_forecaster()
    for t_s in range(duration_s):
        feed_epoch(forecaster, t_s, SKY, HIGH_CN0, USED)
    return forecaster


@pytest.mark.parametrize("cn0_dbhz", [HIGH_CN0, {}, {1001: 20.0}], ids=["all cn0", "no cn0", "one cn0"])
def test_excludes_satellites_that_receiver_never_uses(cn0_dbhz):
    forecast = feed_epoch(make_trained_forecaster(), 1000, SKY, cn0_dbhz)
    assert forecast[3:] == pytest.approx(compute_exact_dops(SKY, USED)[1:], rel=0.01)
    assert forecast.low < compute_gdop(USED) < forecast.high


def test_excludes_satellite_after_signal_loss():
    forecaster, reduced_cn0 = make_trained_forecaster(), dict.fromkeys(SKY.listed - {1004}, 42.0)
    forecasts = [feed_epoch(forecaster, t_s, SKY, reduced_cn0) for t_s in range(900, 960, 3)]
    assert [f.value for f in forecasts[5:]] == pytest.approx([compute_gdop(USED - {1004})] * 15, rel=0.01)


def test_transient_exclusion_at_last_fix_does_not_persist():
    forecaster = make_trained_forecaster()
    feed_epoch(forecaster, 900, SKY, HIGH_CN0, USED - {1004})
    assert feed_epoch(forecaster, 1100, SKY, {}).value == pytest.approx(compute_gdop(USED), rel=0.01)


def test_usage_history_includes_fixes_between_samples():
    forecaster = load_forecaster()
    for t_s in range(3000):
        feed_epoch(forecaster, t_s, SKY, HIGH_CN0, USED if t_s % 10 < 7 else USED - {1004})
    feed_epoch(forecaster, 3100, SKY, {})
    usage = forecaster._collector.history.usage_statistics[1004]
    assert (usage.used_fraction_short, usage.used_fraction_long) == pytest.approx((0.7, 0.7), abs=0.05)


def test_history_from_sparse_samples_equals_history_from_every_fix():
    rng, dense, sparse, earlier_fixes = np.random.default_rng(0), NO_HISTORY, NO_HISTORY, []
    for t_s in range(361):
        tracked = frozenset(sat for sat in SKY.listed if sat not in (1002, 1003) or rng.random() < 0.8)
        used = frozenset(sat for sat in tracked if sat != 1002 or rng.random() < 0.5)
        sample = SkySample(t_s, SKY, dict.fromkeys(tracked, 40.0), (tracked, tracked), used)
        dense = dense.copy_with_sample(sample, UNKNOWN_MASK)
        if t_s % 60 == 0:
            sparse = sparse.copy_with_sample(sample._replace(earlier_fixes=earlier_fixes), UNKNOWN_MASK)
        earlier_fixes.append((t_s, used, tracked))
    for sat in 1001, 1002, 1003:
        for name in "used_fraction_short", "used_fraction_long", "tracked_fraction_long":
            expected = getattr(dense.usage_statistics[sat], name)
            assert getattr(sparse.usage_statistics[sat], name) == pytest.approx(expected, abs=0.005)


def test_interval_covers_simultaneous_losses_that_feed_has_shown():
    """In 15% of the epochs, two satellites are lost together."""
    forecaster, reduced = load_forecaster(), SKY.listed - {1002, 1008}
    for t_s in range(900):
        feed_epoch(forecaster, t_s, SKY, HIGH_CN0, reduced if t_s % 20 < 3 else SKY.listed)
    forecast, steady = (feed_epoch(each, 1000, SKY, {}) for each in (forecaster, make_trained_forecaster()))
    assert forecast.low < compute_gdop(SKY.listed) < compute_gdop(reduced) < forecast.high
    assert steady.high / steady.low < 1.3


def test_three_satellite_fix_does_not_lower_forecast():
    forecaster = make_trained_forecaster()
    feed_epoch(forecaster, 900, SKY, HIGH_CN0, frozenset({1001, 1002, 1003}))
    assert feed_epoch(forecaster, 901, SKY, HIGH_CN0).value == pytest.approx(compute_gdop(USED))


@pytest.mark.parametrize("mask_deg", [0.2, 5, 10, 15])
def test_estimates_mask_from_whole_degree_elevations(mask_deg):
    times_s, collector = np.arange(0, 14_400, 10.0), ExampleCollector(UNKNOWN_MASK, 0.0)
    for t_s, (listed, elevations_deg) in zip(times_s, iterate_orbit_skies(times_s), strict=True):
        used, sky = (
            frozenset(sat for sat in elevations_deg if elevations_deg[sat] > mask_deg),
            make_sky(listed),
        )
        collector.add_fix(SkySample(t_s, sky, dict.fromkeys(listed, 40.0), (sky.listed, sky.listed), used))
        if t_s % 300 == 0:
            collector.finish_batch(300.0)
    assert collector.mask.interpolate_p_above_mask(mask_deg + 0.5) > 0.8
    assert collector.mask.interpolate_p_above_mask(mask_deg - 0.5) < 0.2 or mask_deg < 1


def test_online_training_adapts_to_cn0_threshold_receiver():
    rng, trained = np.random.default_rng(0), load_forecaster()
    for t_s in range(0, 3600, 5):
        feed_epoch(trained, t_s, SKY, *draw_cn0_threshold_epoch(rng))
    restarted = load_forecaster()
    restarted.model = trained.model
    assert measure_cn0_threshold_error(restarted) < 0.5 * measure_cn0_threshold_error(load_forecaster())


def test_slow_feed_outage_starts_at_second_epoch_without_fix():
    forecaster = make_trained_forecaster()
    for t_s in range(960, 1500, 60):
        feed_epoch(forecaster, t_s, SKY, HIGH_CN0, USED)
    first, second = (
        feed_epoch(forecaster, t_s, SKY, dict.fromkeys(sorted(USED)[:4], 45.0)) for t_s in (1500, 1560)
    )
    assert first.value == pytest.approx(compute_gdop(USED)) and second.high > 1.2 * first.high


def test_weights_update_from_first_fixes_and_never_in_outage():
    assert make_trained_forecaster(3).update_count > 0
    forecaster = make_trained_forecaster()
    update_count, model = forecaster.update_count, pickle.dumps(forecaster.model)
    for t_s in range(900, 4000, 7):
        feed_epoch(forecaster, t_s, SKY, HIGH_CN0)
    assert (forecaster.update_count, pickle.dumps(forecaster.model)) == (update_count, model)
    for t_s in range(4000, 4100):
        feed_epoch(forecaster, t_s, SKY, HIGH_CN0, USED)
    assert forecaster.update_count > update_count


def test_does_not_train_on_upper_bound_dops():
    forecaster = load_forecaster()
    for t_s in range(2000):
        forecaster.train_on_fix(t_s, SKY, SKY.listed, HIGH_CN0.copy, USED | {1030}, None)
    assert forecaster.update_count == 0


def test_forecast_requires_four_directions_but_no_fix():
    forecaster = load_forecaster()
    assert (
        feed_epoch(forecaster, 0, make_sky({sat: SKY.directions_deg[sat] for sat in (1001, 1002, 1003)}), {})
        is None
    )
    forecast = feed_epoch(forecaster, 1, SKY, {})
    assert forecast.value == pytest.approx(compute_gdop(SKY.listed))
    assert forecast.high > 1.5 * forecast.value


def test_recovers_after_long_outage_with_empty_sky():
    forecaster = make_trained_forecaster()
    assert {feed_epoch(forecaster, t_s, NO_SKY, {}) for t_s in range(900, 9000, 10)} == {None}
    assert feed_epoch(forecaster, 9000, SKY, {}).value == pytest.approx(compute_gdop(USED), rel=0.2)


def test_copy_is_complete_and_independent():
    original = make_trained_forecaster()
    feed_epoch(original, 950, SKY, HIGH_CN0)
    clone, snapshot = original.copy(), pickle.dumps(original)
    assert pickle.dumps(clone) == snapshot
    for t_s in range(951, 1500):
        feed_epoch(
            clone, t_s, SKY, dict.fromkeys(sorted(USED)[t_s % 2 :], 30.0), USED if t_s > 1000 else None
        )
    assert pickle.dumps(original) == snapshot != pickle.dumps(clone)


def test_example_inputs_exclude_usage_after_last_fix():
    def compute_last_inputs(final_used):
        collector = ExampleCollector(UNKNOWN_MASK, 600.0)
        for n in range(20):
            used = USED if n < 19 else final_used
            collector.add_fix(SkySample(10.0 * n, SKY, HIGH_CN0, (SKY.listed, SKY.listed), used, 2.0))
        return collector.examples[-1].features.inputs.tolist()

    assert compute_last_inputs(USED) == compute_last_inputs(SKY.listed)


def test_tracking_history_returns_sets_at_both_lags():
    tracking_history = TrackingHistory()
    for t_s in range(20):
        tracking_history.record_change(t_s, frozenset({t_s}))
    assert tracking_history.get_tracked_before(19) == ({16}, {12})
    assert tracking_history.get_tracked_before(24) == ({19}, {17})


def test_short_gap_uses_last_set_and_long_gap_is_outage():
    short, long = (feed_epoch(make_trained_forecaster(), 899 + gap_s, SKY, {}) for gap_s in (11, 200))
    assert short.value == compute_gdop(USED) and short.high < 1.01 * short.value
    assert long.high > short.high


def test_state_stays_bounded_and_forecast_accurate_over_three_days():
    forecaster, sizes = load_forecaster(), []
    for day in range(3):
        for t_s in range(day * 86_400, day * 86_400 + 86_000, 200):
            feed_epoch(forecaster, t_s, SKY, HIGH_CN0, USED)
        sizes.append(len(pickle.dumps(forecaster)))
        assert feed_epoch(forecaster, t_s + 300, SKY, {}).value == pytest.approx(
            compute_gdop(USED), rel=0.005
        )
    assert max(sizes) < 100_000  # keeping every sample would take over a megabyte


satellites = st.sampled_from([*range(1001, 1009), 2001, 7133])
epochs = st.tuples(
    st.sampled_from([0, 0.1, 1, 11, 400, 1e6]),
    st.dictionaries(satellites, st.tuples(st.integers(0, 359), st.sampled_from([-4, 0, 5, 6, 30, 31, 90]))),
    st.dictionaries(satellites, st.integers(1, 99)),
    st.none() | st.frozensets(satellites) | st.just(SKY.listed),
)


@given(st.lists(epochs, max_size=12))
def test_forecast_is_finite_and_ordered_for_any_solvable_sky(feed_epochs):
    forecaster, t_s = make_trained_forecaster(20), 20.0
    for step_s, directions, cn0_dbhz, used in feed_epochs:
        t_s, sky = t_s + step_s, make_sky(directions)
        forecast = feed_epoch(forecaster, t_s, sky, cn0_dbhz, used)
        assert (forecast is None) == (compute_exact_dops(sky, sky.listed) is None)
        if forecast:
            assert 0 < forecast.low < forecast.value < forecast.high < math.inf
            assert np.isfinite(forecast).all()
