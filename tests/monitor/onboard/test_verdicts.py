"""The board's integrity monitor against the host's engine, with the same inputs."""

import json
import re
from collections import Counter
from functools import cache

import numpy as np
import pytest

from navwatch.config.errors import InputError
from navwatch.firmware_sim.build import RUNTIME_DIRECTORY
from navwatch.firmware_sim.kinds.coast import Action
from navwatch.models.errors import ModelError
from navwatch.models.modelfile import pack_model, unpack_model
from navwatch.monitor.epoch import ReceiverStatus
from navwatch.monitor.injection import inject_incidents, parse_fault
from navwatch.monitor.onboard.coast_reference import CoastReference, build_onboard_fields
from navwatch.monitor.onboard.coast_rows import EpochEncoder
from navwatch.monitor.onboard.export import build_onboard_file
from navwatch.monitor.onboard.summary import summarize_model
from navwatch.monitor.onboard.thresholds import pack_thresholds, parse_threshold, read_default_thresholds
from navwatch.monitor.onboard.verify_log import MIN_VERDICT_AGREEMENT, compare_verdicts, run_rows
from navwatch.monitor.run.pipeline import read_epochs
from tests.monitor.engine.integrity.test_bands import build_fading_epochs, build_outlier_epochs
from tests.onboard_support import export_model, open_native_link
from tests.trajectories import MODEL, convert_to_true_heading, replace_fields, simulate_legs

FAULT_START_S = 400
LENIENT_THRESHOLDS = {"min_step_gate_m": 2000.0, "velocity_scale": 100.0, "instrument_scale": 100.0}


@cache
def simulate_boat(speed_mps=3.0):
    epochs = simulate_legs([(330, 40, speed_mps), (370, 100, speed_mps)], current_mps=0.3j, compass_deg=2)
    return replace_fields(convert_to_true_heading(epochs), altitude_m=5.0, tod_s=lambda epoch: epoch.t_s)


def inject_fault(epochs, fault):
    return [epoch for _, epoch in inject_incidents(epochs, faults=[parse_fault(fault)])]


def compare_epochs(epochs, vehicle=None, model=None, actions=None):
    """Assert that the verdicts agree. Return the board's results, and how many have each reason."""
    model, encoder = model or export_model("coast"), EpochEncoder()
    rows = [encoder.encode_epoch(epoch, (actions or {}).get(epoch.t_s, Action.NONE)) for epoch in epochs]
    pairs = list(run_rows(open_native_link(model), CoastReference(unpack_model(model)[1]), vehicle, rows))
    assert np.mean([board[:2] == host[:2] for board, host in pairs]) >= MIN_VERDICT_AGREEMENT
    if not actions:  # After a restart the host rebuilds its estimator from fewer fixes, and a board does not.
        is_smaller = [board.radius95_m < 0.9 * host.radius95_m for board, host in pairs]
        assert np.mean(is_smaller) <= 1 - MIN_VERDICT_AGREEMENT
    return [board for board, _ in pairs], Counter(reason for board, _ in pairs for reason in board.reasons)


@pytest.mark.parametrize(
    ("fault", "vehicle", "reason"),
    [
        ("jump=300", None, "jump"),
        ("jump=9000000", None, "jump"),
        ("slide=4", None, "velocity"),
        ("freeze", None, "frozen"),
        ("circle", None, "jump"),
        ("drag=1", None, "instruments"),
        ("drag=40", "boat", "envelope"),
        ("altitude=1000", None, "altitude"),
        ("clock=-60", None, "time"),
        ("delay=10", None, "late"),
    ],
)
def test_board_flags_fault_as_host_does_and_trusts_fixes_after_it(fault, vehicle, reason):
    epochs = inject_fault(simulate_boat(), f"{FAULT_START_S}+150:{fault}")
    results, reason_counts = compare_epochs(epochs, vehicle)
    assert reason_counts[reason] > 50
    assert {each.verdict for each in (*results[:FAULT_START_S], *results[-60:])} == {"trusted"}


def test_board_flags_drag_of_fixed_antenna_against_its_surveyed_position():
    epochs = inject_fault(simulate_legs([(400, 0, 0.0)]), "200+100:drag=2")
    results, reason_counts = compare_epochs(epochs, "fixed")
    assert (
        reason_counts["reference"] > 70
        and results[290].verdict == "rejected"
        and results[290].radius95_m == 10
    )


@pytest.mark.parametrize("flag", ["spoofing", "unsafe", "no_solution"])
def test_board_flags_receiver_status(flag):
    epochs = replace_fields(
        simulate_boat()[:300], status=lambda epoch: ReceiverStatus(**{flag: 200 <= epoch.t_s < 240})
    )
    results, reason_counts = compare_epochs(epochs)
    assert reason_counts["receiver"] >= 40 and results[-1].verdict == "trusted"


@pytest.mark.parametrize("fault", ["jump=2000", "freeze", "drag=2"])
def test_hypothesis_survives_reset_and_ends_on_acceptance(fault):
    epochs = inject_fault(simulate_boat(), f"{FAULT_START_S}+end:{fault}")[:610]
    results, _ = compare_epochs(epochs, actions={520: Action.RESET, 600: Action.ACCEPT})
    assert "trusted" not in {each.verdict for each in results[490:600]} and results[600].verdict == "trusted"


def test_board_waits_for_a_gradual_loss_of_scatter_as_host_does():
    results, _ = compare_epochs(build_fading_epochs(500, 0)[:700])
    assert (results[560].verdict, results[620].verdict) == ("trusted", "suspect")
    assert not compare_epochs(build_outlier_epochs())[1]


@pytest.mark.parametrize(
    ("name", "min_flagged_fraction"),
    [
        ("attacks/phone-spoofed-weak.nmea", 0.8),
        ("interference/jammertest-car.ubx.gz", 0.3),
        ("interference/px4-jamming.ulg", 0.1),
    ],
)
def test_board_flags_signals_of_real_attack_as_host_does(data, name, min_flagged_fraction):
    results, reason_counts = compare_epochs(list(read_epochs(data / name)))
    assert reason_counts["signals"] > min_flagged_fraction * len(results)


def test_thresholds_in_file_change_verdicts_of_both_sides():
    epochs = inject_fault(simulate_boat()[:300], "200+50:jump=300")
    fields = build_onboard_fields(MODEL.to_fields(), None, LENIENT_THRESHOLDS)
    assert compare_epochs(epochs)[1]["jump"] == 50
    assert not compare_epochs(epochs, model=pack_model("coast", fields))[1]


def test_compiled_default_thresholds_equal_host_parameters():
    header = (RUNTIME_DIRECTORY / "nw_thresholds.h").read_text()
    defaults = dict(zip(read_default_thresholds(), pack_thresholds(read_default_thresholds()), strict=True))
    compiled = re.findall(r"X\((\w+), ([\d.e]+)f(?: / (\d+))?\)", header)
    profiles = [
        float(each)
        for each in re.findall(r"\d+", header.partition("#define NW_VEHICLE_PROFILES")[2].partition("}}")[0])
    ]
    values = [float(value) / float(divisor or 1) for _, value, divisor in compiled]
    is_profile = {name: "." in name and not name.startswith("signals.") for name in defaults}
    assert values == pytest.approx([value for name, value in defaults.items() if not is_profile[name]])
    assert profiles == [value for name, value in defaults.items() if is_profile[name]]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("step_scal=2", "Did you mean step_scale"),
        ("step_scale", "The default is 1"),
        ("step_scale=0", "a number from"),
        ("step_scale=inf", "a number from"),
        ("step_scale=nan", "a number from"),
    ],
)
def test_invalid_threshold_option_raises_input_error(text, message):
    with pytest.raises(InputError, match=message):
        parse_threshold(text)


def test_file_with_threshold_of_zero_raises_model_error():
    with pytest.raises(ModelError, match="step_scale is 0"):
        build_onboard_file(
            "coast", build_onboard_fields(MODEL.to_fields(), changed_thresholds={"step_scale": 0})
        )


def test_export_retains_thresholds_of_earlier_export(navwatch, tmp_path):
    thresholds = dict(map(parse_threshold, ("boat.max_speed_mps=inf", "step_scale=1.1")))
    (tmp_path / "a").write_bytes(
        pack_model("coast", build_onboard_fields(MODEL.to_fields(), None, thresholds))
    )
    navwatch("export", "coast", "-o", "b", "--model", "a", "--threshold", "signals.low_loss_db = 11")
    assert summarize_model((tmp_path / "b").read_bytes())["changed_thresholds"] == {
        "step_scale": 1.1,
        "boat.max_speed_mps": "none",
        "signals.low_loss_db": 11,
    }


def test_comparison_lists_intervals_in_which_verdicts_differ():
    link = open_native_link(
        pack_model("coast", build_onboard_fields(MODEL.to_fields(), None, LENIENT_THRESHOLDS))
    )
    epochs = inject_fault(simulate_boat()[:300], "200+50:jump=300")
    comparison = compare_verdicts(link, CoastReference(unpack_model(export_model("coast"))[1]), None, epochs)
    assert comparison.agreement == pytest.approx(1 - 50 / 300)
    assert [
        (each.start_s, each.end_s, each.board, each.host, each.host_reasons)
        for each in comparison.differences
    ] == [(200, 249, "trusted", "rejected", ["jump"])]


def test_verify_compares_real_log_with_drag_on_emulated_board(navwatch, tmp_path, data):
    (tmp_path / "m").write_bytes(export_model("coast"))
    options = (
        "--log",
        data / "trips" / "sail-compass-log.nmea",
        "--fault",
        "600+180:drag=3",
        "--outage",
        "900+30",
    )
    result = json.loads(navwatch("verify", "m", *options, "--samples", 1, "--json").stdout)
    assert result["passed"] and result["verdict_agreement"] >= MIN_VERDICT_AGREEMENT
    assert result["board_verdict_counts"]["suspect"] > 100 and result["board_verdict_counts"]["none"] > 10
