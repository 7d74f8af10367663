"""The `gdop` kind, through its public C calls."""

import math

import numpy as np
import pytest

from benchmarks.onboard_gdop import BoardTrial, GdopBoard, pack_satellites
from navwatch.firmware_sim.link import Link
from navwatch.models.modelfile import unpack_model
from navwatch.monitor.evaluate.gdop import compute_gdop_scores
from navwatch.monitor.evaluate.schedule import GDOP_SCHEDULES
from navwatch.monitor.onboard.export import build_onboard_file, select_board_fields
from navwatch.monitor.onboard.verify import compare_with_host
from navwatch.monitor.run.pipeline import read_epochs
from navwatch.monitor.store.gdop import load_forecaster
from tests.onboard_support import NativeBoard, export_model, open_native_link, replace_model_fields
from tests.skies import FIXED_SKY, compute_reference_dops, draw_cn0_threshold_epoch, feed_epoch
from tests.support import ROOT

OK, BAD_INPUT, OUTSIDE_ENVELOPE = 0, 5, 6
DIRECTIONS_DEG = FIXED_SKY.directions_deg
HIGH_CN0_DBHZ = dict.fromkeys(DIRECTIONS_DEG, 42.0)
USED_SATELLITES = FIXED_SKY.listed - {1005, 1007}


def create_board_with_history():
    board = GdopBoard(export_model("gdop"))
    for _ in range(600):
        assert board.process_epoch(1.0, pack_satellites(DIRECTIONS_DEG, HIGH_CN0_DBHZ, USED_SATELLITES)) == OK
    return board


def test_runtime_matches_host_on_random_skies():
    agreement = compare_with_host(open_native_link(export_model("gdop")), export_model("gdop"), 3000, seed=1)
    assert agreement.passed and agreement.predictions - agreement.outside_envelope > 2000


def test_dops_are_exact_with_fix_and_follow_usage_history_in_outage():
    board, expected = (
        create_board_with_history(),
        compute_reference_dops(DIRECTIONS_DEG[sat] for sat in USED_SATELLITES),
    )
    assert [board.forecast[0], *board.forecast[3:]] == pytest.approx(expected, rel=1e-4)
    for snr_dbhz in HIGH_CN0_DBHZ, {}:
        assert board.process_epoch(60.0, pack_satellites(DIRECTIONS_DEG, snr_dbhz)) == OK
        gdop, low, high = board.forecast[:3]
        assert gdop == pytest.approx(expected[0], rel=0.01) and low < expected[0] < high


def test_includes_satellite_used_below_default_mask():
    board, directions_deg = GdopBoard(export_model("gdop")), DIRECTIONS_DEG | {1005: (320, 2)}
    for second in range(660):
        board.process_epoch(
            1.0, pack_satellites(directions_deg, HIGH_CN0_DBHZ, directions_deg if second < 600 else ())
        )
    assert board.forecast[0] == pytest.approx(compute_reference_dops(directions_deg.values())[0], rel=0.01)


def test_excludes_satellite_that_descends_below_observed_mask():
    board, directions_deg = (
        GdopBoard(export_model("gdop")),
        DIRECTIONS_DEG | {1005: (320, 9), 1006: (120, 11)},
    )
    for _ in range(600):
        board.process_epoch(
            1.0, pack_satellites(directions_deg, HIGH_CN0_DBHZ, directions_deg.keys() - {1005})
        )
    board.process_epoch(300.0, pack_satellites(directions_deg | {1006: (120, 8)}, HIGH_CN0_DBHZ))
    assert board.forecast[0] == pytest.approx(
        compute_reference_dops(directions_deg[sat] for sat in directions_deg.keys() - {1005, 1006})[0],
        rel=0.01,
    )


def test_returns_no_forecast_before_first_fix_or_with_three_satellites():
    three_satellites = {sat: DIRECTIONS_DEG[sat] for sat in (1001, 1002, 1003)}
    for board, directions_deg in (
        (GdopBoard(export_model("gdop")), DIRECTIONS_DEG),
        (create_board_with_history(), three_satellites),
        (create_board_with_history(), {}),
    ):
        assert board.process_epoch(1.0, pack_satellites(directions_deg, HIGH_CN0_DBHZ)) == OUTSIDE_ENVELOPE
        assert np.isnan(board.forecast).all()


@pytest.mark.parametrize(
    ("dt_s", "satellites"),
    [
        (-1.0, pack_satellites(DIRECTIONS_DEG, HIGH_CN0_DBHZ)),
        (math.nan, pack_satellites(DIRECTIONS_DEG, HIGH_CN0_DBHZ)),
        (1.0, pack_satellites(DIRECTIONS_DEG, HIGH_CN0_DBHZ) * 2),
        (1.0, pack_satellites({7: (0, 40)}, {})),
        (1.0, pack_satellites({1001: (math.nan, 40)}, {})),
        (1.0, pack_satellites({1001: (0, 40)}, {1001: -1.0})),
        (1.0, pack_satellites(dict.fromkeys(range(1001, 1066), (0, 40)), {})),
    ],
    ids=[
        "negative dt",
        "NaN dt",
        "duplicate id",
        "invalid id",
        "NaN azimuth",
        "negative C/N0",
        "65 satellites",
    ],
)
def test_invalid_input_returns_no_forecast_and_preserves_state(dt_s, satellites):
    board, control_board = create_board_with_history(), create_board_with_history()
    assert board.process_epoch(dt_s, satellites) == BAD_INPUT and np.isnan(board.forecast).all()
    for instance in board, control_board:
        instance.process_epoch(30.0, pack_satellites(DIRECTIONS_DEG, HIGH_CN0_DBHZ))
    assert board.forecast[:] == control_board.forecast[:]


def test_transient_satellites_do_not_evict_listed_satellites():
    board = create_board_with_history()
    for first_id in range(2000, 2400, 50):
        transient = dict.fromkeys(range(first_id, first_id + 50), (0, -5))
        assert board.process_epoch(1.0, pack_satellites(transient | DIRECTIONS_DEG, HIGH_CN0_DBHZ)) == OK
    assert board.forecast[0] == pytest.approx(
        compute_reference_dops(DIRECTIONS_DEG[sat] for sat in USED_SATELLITES)[0], rel=0.01
    )


def test_export_includes_weights_learned_by_host():
    rng, host = np.random.default_rng(0), load_forecaster()
    for t_s in range(0, 3600, 5):
        feed_epoch(host, t_s, FIXED_SKY, *draw_cn0_threshold_epoch(rng))
    errors = []
    for model in build_onboard_file("gdop", host.export_state()), export_model("gdop"):
        board, rng, error = GdopBoard(model), np.random.default_rng(1), 0.0
        for second in range(400):
            snr_dbhz, used = draw_cn0_threshold_epoch(rng)
            board.process_epoch(1.0, pack_satellites(DIRECTIONS_DEG, snr_dbhz, used if second < 200 else ()))
            if second > 200 and len(used) > 4:
                error += abs(
                    np.log(board.forecast[0] / compute_reference_dops(DIRECTIONS_DEG[sat] for sat in used)[0])
                )
        errors.append(error)
    assert errors[0] < 0.5 * errors[1]


def test_self_test_compares_interval_unless_file_is_of_release_0_2_0():
    def run_self_test(model, output_index):
        outputs = unpack_model(model)[1]["tests"]["outputs"].copy()
        outputs[:, output_index] *= 1.01
        return Link(NativeBoard()).load_model(replace_model_fields(model, "tests", outputs=outputs))

    stored = (ROOT / "tests" / "stored" / "0.2.0" / "gdop.msgpack").read_bytes()
    assert compare_with_host(open_native_link(stored), stored, 60, seed=1).passed
    assert [run_self_test(stored, index) for index in range(4)] == [False, True, True, False]
    assert not any(run_self_test(export_model("gdop"), index) for index in range(4))


def test_export_is_idempotent():
    assert build_onboard_file(
        "gdop", select_board_fields("gdop", unpack_model(export_model("gdop"))[1])
    ) == export_model("gdop")


def test_board_outperforms_baselines_on_real_log(data):
    trial = BoardTrial(list(read_epochs(data / "trips" / "weak-signal-2.nmea")))
    scores = compute_gdop_scores(
        np.concatenate(
            [trial.score_forecasts(schedule, trial.generate_forecasts) for schedule in GDOP_SCHEDULES]
        )
    )
    assert scores["ratio"] < 0.8 and scores["interval_coverage"] >= 0.88
