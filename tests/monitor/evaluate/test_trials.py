"""Trials hide the fix as `watch --outage` does, and no hidden data influences a prediction."""

from copy import replace
from functools import cache
from itertools import pairwise

import numpy as np
import pytest

from navwatch.models.earth import compute_distance_m
from navwatch.monitor.epoch import ReceiverDop
from navwatch.monitor.evaluate.coasting import CoastingEvaluator, CoastingTrial
from navwatch.monitor.evaluate.gdop import GdopTrial, compute_gdop_scores
from navwatch.monitor.evaluate.schedule import (
    COASTING_SCHEDULES,
    GDOP_SCHEDULES,
    Schedule,
    scale_schedules_to_log,
)
from navwatch.monitor.run.pipeline import read_epochs
from navwatch.monitor.store.gdop import load_forecaster
from tests.feeds import (
    NOON_S,
    SKY,
    USED,
    build_gga,
    build_gsa,
    build_gsv,
    build_rmc,
    decode_epochs,
    format_time,
)
from tests.support import encode_sentence, parse_json_lines
from tests.trajectories import make_coasting_estimator, replace_fields, simulate_legs

SCHEDULE = Schedule(400, 180, 600)


def is_hidden(t_s):
    return t_s >= 400 and (t_s - 400) % 600 < 180


def run_watch(watch_in_process, log, until_s, kind="no_fix"):
    outages = [f"--outage={start_s}+180:{kind}" for start_s in range(400, int(until_s) + 1, 600)]
    return parse_json_lines(watch_in_process(log, "--json", *outages).stdout)


@cache
def read_log(log):
    return list(read_epochs(log))


def index_by_time(records):
    return {record["t_s"]: record for record in records if record["type"] == "epoch"}


def test_schedules_match_documentation():
    assert GDOP_SCHEDULES[::7] == [(600, 300, 900), (1020, 300, 900), (1440, 300, 900)]
    assert COASTING_SCHEDULES[8:12] == [(880, 180, 600), (940, 180, 600), (400, 300, 900), (460, 300, 900)]
    assert (len(GDOP_SCHEDULES), len(COASTING_SCHEDULES)) == (15, 25)


def test_only_short_log_gets_scaled_schedule():
    def get_first_schedule(duration_s, from_s=0):
        return scale_schedules_to_log(
            COASTING_SCHEDULES, replace_fields(simulate_legs([(duration_s + 1, 0, 3)]), 0, from_s, fix="none")
        )[0]

    assert get_first_schedule(580) == get_first_schedule(30) == (400, 180, 600)
    assert get_first_schedule(240) == pytest.approx((80, 36, 120))
    assert get_first_schedule(500, from_s=260) == pytest.approx((340, 36, 120))


def test_segments_partition_epochs_despite_gaps():
    times_s = [0, 399.9, 400, 400, 579.9, 580, 999, 1200, 2300, 1e9, 1e9 + 1, 1e9 + 300]
    partition = [
        (t_s, is_in_outage)
        for segments in SCHEDULE.split_segments(times_s)
        for segment, is_in_outage in zip(segments, (False, True), strict=True)
        for t_s in times_s[segment]
    ]
    assert partition == [(t_s, is_hidden(t_s)) for t_s in times_s]


@pytest.mark.parametrize(("kind", "has_cn0"), [("no_fix", 1), ("no_signal", 0)])
def test_gdop_trial_matches_watch_output(data, watch_in_process, kind, has_cn0):
    log = data / "trips/weak-signal-2.nmea"  # has real outages too
    epochs = read_log(log)
    samples = GdopTrial(epochs).run_schedule(SCHEDULE, load_forecaster(None))
    samples = samples[samples["strengths"] == has_cn0]
    records = index_by_time(run_watch(watch_in_process, log, epochs[-1].t_s, kind))
    assert len(samples) > 800
    for name in ("value", "low", "high"):
        assert samples[name] == pytest.approx([records[t]["gdop_forecast"][name] for t in samples["t_s"]])


@pytest.mark.parametrize(
    "name",
    [
        "platforms/ship-seapath.log",
        "trips/sail-compass-log.nmea",
        "trips/weak-signal-2.nmea",
    ],
)
def test_coasting_trial_matches_watch_output(data, watch_in_process, name):
    log = data / name
    epochs = read_log(log)
    # The monitor does not train on a fix that repeats the previous position while the vehicle moves.
    repeated_times_s = {
        current.t_s
        for previous, current in pairwise(epochs)
        if (previous.lat_deg, previous.lon_deg) == (current.lat_deg, current.lon_deg)
        and (current.speed_mps or 0) > 3
    }
    samples = CoastingTrial(
        [e for e in epochs if is_hidden(e.t_s) or e.t_s not in repeated_times_s]
    ).run_schedule(SCHEDULE, make_coasting_estimator())
    records, true_epochs = (
        index_by_time(run_watch(watch_in_process, log, epochs[-1].t_s)),
        {e.t_s: e for e in epochs},
    )
    pairs = [(records[t_s]["drift"], true_epochs[t_s]) for t_s in samples["t_s"]]
    errors_m = [
        compute_distance_m(drift["lat_deg"], drift["lon_deg"], fix.lat_deg, fix.lon_deg)
        for drift, fix in pairs
    ]
    assert len(samples) > 150
    assert samples["radius_m"] == pytest.approx([drift["radius95_m"] for drift, _ in pairs], rel=1e-6)
    assert samples["error_m"] == pytest.approx(errors_m, abs=1e-3)


@cache
def build_falsified_log(is_falsified):
    """Build a boat log with a compass and a speed log. All fix data is altered where `is_falsified(t_s)`."""
    rng, lines = np.random.default_rng(0), []
    for t_s in range(1300):
        is_false, tod_s = is_falsified(t_s), NOON_S + t_s
        position = {"lat_deg": 48.5 + t_s * 2.3e-5 + is_false * 0.01, "lon_deg": -3.25 + is_false * 0.02}
        used = [1, 7, 12, 30] if is_false else USED[: 4 + t_s // 70 % 2]
        lines += [build_rmc(tod_s, knots=40 if is_false else 5, variation="1,W", **position)]
        lines += [build_gga(tod_s, used_count=len(used), **position), build_gsa(used), build_gsv(SKY)]
        lines += [
            encode_sentence(f"GPGST,{format_time(tod_s)},1,1,1,0,{1 + 30 * is_false},{1 + 30 * is_false},2")
        ]
        lines += [encode_sentence(f"GPVTG,{90 * is_false},T,,M,{40 if is_false else 5},N,,K,A")]
        lines += [
            encode_sentence(f"HCHDM,{rng.uniform(5, 9):.1f},M"),
            encode_sentence(f"VWVHW,,,,,{rng.uniform(4, 5):.1f},N,,"),
        ]
    return b"".join(lines)


def is_never(_t_s):
    return False


def is_before_outage(t_s):
    return t_s < 400


@pytest.mark.parametrize("kind", ["no_fix", "no_signal", "dead_reckoning"])
def test_watch_records_are_independent_of_hidden_fixes(watch_in_process, tmp_path, kind):
    def collect_records(is_falsified):
        (tmp_path / "boat.nmea").write_bytes(build_falsified_log(is_falsified))
        return run_watch(watch_in_process, "boat.nmea", 1300, kind)

    nominal = collect_records(is_never)
    assert index_by_time(nominal)[1100]["drift"]["motion"] == "telemetry"
    assert collect_records(is_hidden) == nominal
    control = index_by_time(collect_records(is_before_outage))[401]  # visible false fixes have an effect
    assert all(control[name] != index_by_time(nominal)[401][name] for name in ("drift", "gdop_forecast"))


def test_trial_predictions_are_independent_of_hidden_fixes(data):
    epochs = list(read_epochs(data / "trips/boat-gps.nmea"))

    def falsify_epoch(epoch):
        used = frozenset(epoch.sky.directions_deg)
        return replace(
            epoch, lat_deg=1.0, lon_deg=2.0, speed_mps=99.0, course_deg=3.0, position_sigma_m=40.0,
            receiver_dop=ReceiverDop(9.0, 9.0, 9.0), used=used, used_count=len(used),
        )  # fmt: skip

    def compute_predictions(is_falsified):
        input_epochs = [falsify_epoch(epoch) if is_falsified(epoch.t_s) else epoch for epoch in epochs]
        gdop = GdopTrial(input_epochs).run_schedule(SCHEDULE, load_forecaster(None))
        coasting_samples = CoastingTrial(input_epochs).run_schedule(SCHEDULE, make_coasting_estimator())
        forecasts = gdop[["value", "low", "high", "hold_last", "last_used"]]
        return forecasts.tolist(), coasting_samples[["radius_m", "reach_m"]].tolist(), gdop["true"].tolist()

    nominal, falsified, control = map(compute_predictions, (is_never, is_hidden, lambda t_s: 390 < t_s < 400))
    assert falsified[:2] == nominal[:2] and falsified[2] != nominal[2]
    assert control[0] != nominal[0] and control[1] != nominal[1]


def test_gdop_baselines_match_matrix_inversion():
    def compute_gdop(numbers):
        el, az = np.radians([satellite[1:3] for satellite in SKY if satellite[0] in numbers]).T
        rows = np.c_[np.cos(el) * np.sin(az), np.cos(el) * np.cos(az), np.sin(el), np.ones_like(el)]
        return np.sqrt(np.trace(np.linalg.inv(rows.T @ rows)))

    before, during = USED[:4], [1, 7, 12, 23]
    log = [
        build_gga(NOON_S + t_s) + build_gsa(during if t_s >= 400 else before) + build_gsv()
        for t_s in range(500)
    ]
    scores = compute_gdop_scores(GdopTrial(decode_epochs(*log)).run_schedule(SCHEDULE, load_forecaster(None)))
    hold_last_error, in_view_error, tracked_error = (
        abs(np.log(compute_gdop(sats) / compute_gdop(during))) for sats in (before, [*USED, 30], USED)
    )
    assert scores["scored"] == 200
    assert scores["without_strengths"]["simple_rules"]["all_in_view"] == pytest.approx(in_view_error)
    assert scores["with_strengths"]["simple_rules"]["all_in_view"] == pytest.approx(tracked_error)
    assert (
        scores["simple_rules"]["hold_last"]
        == scores["simple_rules"]["last_used"]
        == pytest.approx(hold_last_error)
    )
    assert scores["ratio"] == pytest.approx(
        scores["error"] / min(hold_last_error, (in_view_error + tracked_error) / 2)
    )
    assert [(band["to_s"], band["scored"]) for band in scores["by_age"]] == [
        (10, 20),
        (30, 40),
        (60, 60),
        (120, 80),
    ]


def test_coasting_baselines_for_vehicle_that_stops():
    epochs = replace_fields(
        simulate_legs([(100, 0, 9), (300, 0, 4)]), speed_mps=lambda e: 9.0 if e.t_s < 100 else 4.0
    )
    epochs = replace_fields(epochs, course_deg=0.0)
    epochs += [replace(epochs[-1], t_s=float(t_s), speed_mps=50.0) for t_s in range(400, 500)]
    samples = CoastingTrial(epochs).run_schedule(SCHEDULE, make_coasting_estimator())
    assert samples["reach_m"] == pytest.approx((9 + 4) * np.arange(1, 101) + 10)
    scores = CoastingEvaluator.compute_scores(samples)
    assert scores["simple_rules"] == pytest.approx({"hold_position": 0, "last_velocity": 4 * 50.5}, abs=1e-6)
    assert 0 < scores["radius_coverage"] < 0.5  # the stop is not predictable from the history


def test_outage_is_not_scored_after_clock_step():
    epochs = replace_fields(simulate_legs([(500, 0, 3)]), 450, 451, after_clock_step=True)
    assert CoastingTrial(epochs).run_schedule(SCHEDULE, make_coasting_estimator())["t_s"].max() == 449
