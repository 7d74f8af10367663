"""`trust.reserve_s` against the outage that follows it."""

from itertools import islice
from statistics import median, quantiles

import pytest

import navwatch
from navwatch.monitor.epoch import Epoch, Motion
from navwatch.monitor.records import EpochRecord
from navwatch.monitor.run.pipeline import read_epochs
from tests.inertial_trials import make_estimator, make_fix
from tests.trajectories import make_coasting_estimator, simulate_legs


def measure_outage(scenario, fix_s, unit, outages=()):
    """Return the reserve at `fix_s`, and the times to the limit that the outage predicts and takes."""
    records = navwatch.watch(f"sim:{scenario}", unit=unit, outages=list(outages))
    epochs = (record for record in records if isinstance(record, EpochRecord) and record.t_s >= fix_s)
    reserve_s, first = next(epochs).trust.reserve_s, next(epochs).drift
    exceeded = next(record.drift for record in epochs if record.drift.seconds_to_limit == 0)
    return reserve_s, first.elapsed_s + first.seconds_to_limit, exceeded.elapsed_s


@pytest.mark.parametrize(
    ("scenario", "fix_s", "unit", "outages"),
    [
        ("flight", 239, "tactical", []),
        ("boat", 999, None, ["1000+560"]),
        ("boat", 1199, "tactical", []),
        ("city", 789, None, []),
        ("city", 789, "tactical", []),
        ("published", 43_140, "navigation", []),
    ],
)
def test_reserve_agrees_with_outage_and_is_not_longer(scenario, fix_s, unit, outages):
    reserve_s, predicted_s, actual_s = measure_outage(scenario, fix_s, unit, outages)
    assert 0.9 * predicted_s <= reserve_s <= min(predicted_s, actual_s)


@pytest.mark.parametrize(
    "log", ["trips/sail-compass-log.nmea", "trips/car-garmin.nmea", "flights/copter.tlog"]
)
def test_coasting_reserve_follows_seconds_to_limit(data, log):
    estimator, ratios = make_coasting_estimator(), []
    for fix in islice((epoch for epoch in read_epochs(data / log) if epoch.fix == "gnss"), 1000):
        estimator.process_fix(fix)
        drift = estimator.copy().predict_drift(fix.copy_without_fix())
        reserve_s = estimator.compute_reserve_s()
        if drift.seconds_to_limit:
            ratios.append(reserve_s / drift.seconds_to_limit)
    assert median(ratios) == pytest.approx(1, abs=0.01)
    assert quantiles(ratios, n=20)[-1] < 1.4


def test_computing_coasting_reserve_does_not_change_a_later_outage():
    estimator, control = make_coasting_estimator(), make_coasting_estimator()
    for fix in simulate_legs([(60, 0, 3.0)], compass_deg=5):
        estimator.process_fix(fix)
        control.process_fix(fix)
        estimator.compute_reserve_s()
    assert estimator.predict_drift(Epoch(90.0)) == control.predict_drift(Epoch(90.0))


def test_constant_telemetry_limits_reserve_to_what_outage_without_position_gives():
    def make_epoch(t_s):
        return make_fix(t_s, speed_mps=70.0, course_deg=0.0, motion=Motion(0.0, ground_speed_mps=70.0))

    estimator = make_estimator("tactical")
    for t_s in range(-200, 1):
        estimator.process_fix(make_epoch(float(t_s)))
    reserve_s = estimator.compute_reserve_s()
    drifts = (estimator.predict_drift(make_epoch(float(t_s)).copy_without_fix()) for t_s in range(1, 99))
    actual_s = next(drift.elapsed_s for drift in drifts if drift.radius95_m >= 100)
    assert 0.85 * actual_s < reserve_s < actual_s


@pytest.mark.parametrize("outages", [[], ["240+180"]], ids=["dead reckoning", "no fix"])
def test_default_flight_has_72_s_in_reserve_and_outage_gives_73_s(outages):
    reserve_s, _, actual_s = measure_outage("flight", 239, "tactical", outages)
    assert (reserve_s, actual_s) == (pytest.approx(72, abs=0.5), 73)
