"""The definition of a misleading epoch, and the intervals in which the evaluator applies it."""

import json
from copy import replace

import pytest

from navwatch.models.earth import move_position
from navwatch.monitor.epoch import Epoch
from navwatch.monitor.evaluate import verdicts
from navwatch.monitor.evaluate.evaluator import EvaluationOptions
from navwatch.monitor.evaluate.samples import build_samples
from navwatch.monitor.evaluate.verdicts import VerdictsEvaluator, format_fault_options, is_misleading
from navwatch.monitor.injection import inject_incidents, parse_fault
from navwatch.monitor.records import EpochRecord, Trust
from tests.feeds import decode_epochs
from tests.replays import build_text_log, call_main

TRUE_EPOCH = Epoch(0.0, fix="gnss", lat_deg=50.0, lon_deg=8.0)


@pytest.fixture(scope="module")
def epochs():
    return decode_epochs(build_text_log(duration_s=400))


@pytest.mark.parametrize(
    ("error_m", "radius_m", "limit_m", "expected"),
    [
        (15, 1, 5, True),
        (15, 16, 5, False),
        (15, 1, 16, False),
        (101, 100, 100, True),
        (300, 10, 500, False),
        (0, None, 100, True),
    ],
)
def test_epoch_misleads_if_error_exceeds_radius_and_limit(error_m, radius_m, limit_m, expected):
    lat_deg, lon_deg = move_position(50.0, 8.0, 0, error_m)
    trust = Trust("trusted", lat_deg=lat_deg, lon_deg=lon_deg, radius95_m=radius_m)
    assert is_misleading(trust, TRUE_EPOCH, limit_m) is expected


def test_epoch_without_position_misleads():
    assert is_misleading(Trust("none"), TRUE_EPOCH, 100)


class LaggingMonitor:
    """Trusts each fix with a 10 m radius, but reports the position of two epochs earlier, 10.3 m behind."""

    def __init__(self, _settings):
        self.epochs = []

    def process_epoch(self, epoch):
        self.epochs = [*self.epochs[-2:], epoch]
        trust = Trust(
            "trusted", lat_deg=self.epochs[0].lat_deg, lon_deg=self.epochs[0].lon_deg, radius95_m=10
        )
        return [EpochRecord(**dict.fromkeys(EpochRecord.__struct_fields__) | {"trust": trust})]


def score_fault(epochs, case, limit_m=100):
    """Return the scores of one fault from 100 s to 200 s, or `None` if it is not scored."""
    evaluator = VerdictsEvaluator(epochs, EvaluationOptions(limit_m=limit_m))
    rows = list(evaluator.run_with_fault(verdicts.FAULT_CASES.index(case), 100, 100))
    scores = evaluator.compute_scores(build_samples(rows, verdicts.COLUMNS))
    return scores and scores["faults"][case]


@pytest.mark.parametrize(("limit_m", "during", "after"), [(100, 98 / 100, 2 / 180), (5, 1, 1), (400, 0, 0)])
def test_scores_position_errors_during_and_after_fault(epochs, monkeypatch, limit_m, during, after):
    monkeypatch.setattr(verdicts, "build_monitor", LaggingMonitor)
    scores = score_fault(epochs, "jump=300", limit_m)
    assert (scores["misleading"], scores["misleading_after"]) == pytest.approx((during, after))
    assert (scores["noticed"], scores["trusted_again"]) == (0, 1)


def test_scores_slide_only_with_velocity_and_drag_only_with_instruments(epochs):
    assert score_fault(epochs, "slide=4")["faults"] == 1
    assert score_fault([replace(epoch, course_deg=None) for epoch in epochs], "slide=4") is None
    assert score_fault(epochs, "drag=3") is None


def test_jam_spoof_jam_shows_no_true_fix_between_its_outages(epochs):
    faults = map(parse_fault, format_fault_options("jam-spoof-jam", 100, 180, bearing_deg=0))
    states = [
        "none" if modified.fix == "none" else "false" if modified.lat_deg != true.lat_deg else "true"
        for true, modified in inject_incidents(epochs, faults=faults)
    ]
    assert states == ["true"] * 120 + ["none"] * 40 + ["false"] * 80 + ["none"] * 40 + ["true"] * 120


def test_limit_option_applies_to_misleading_epochs(tmp_path):
    (tmp_path / "log.nmea").write_bytes(build_text_log(duration_s=200))

    def score_slide(*args):
        result = json.loads(
            call_main(tmp_path, "evaluate", "--jobs=1", "log.nmea", "--only=verdicts", "--json", *args).stdout
        )
        return result["pooled"]["verdicts"]["faults"]["slide=4"]["misleading"]

    assert score_slide("--limit=5") > score_slide("--limit=1000") == 0
