from typing import get_args

import pytest

from navwatch.monitor.outputs import formatting
from navwatch.monitor.records import EVENT_CLASSES, ClearedBy, Event, Reason
from tests.record_builders import (
    make_coasting,
    make_epoch,
    make_reference_position,
    make_rejected,
    make_suspect,
    make_trusted,
)


def get_record(batch):
    return batch[0][0]


@pytest.mark.parametrize(
    ("batch", "silent", "state", "detail"),
    [
        (make_trusted(0), False, "trusted", ""),
        (make_trusted(0, jamming=True), False, "jammed", ""),
        (make_trusted(0, limit="passed"), False, "limit_passed", "the fix is not accurate enough"),
        (make_suspect(0), False, "suspect", "the track disagrees with the instruments"),
        (make_rejected(0), False, "rejected", "the position jumped"),
        (make_coasting(0, 9.0), False, "no_fix", ""),
        (make_coasting(0, 9.0), True, "no_data", ""),
        (make_coasting(0, 80.0, limit="near", jamming=True), False, "limit_near", "jamming; no fix"),
        (make_coasting(0, 200.0, 0), True, "limit_passed", "no data from the receiver"),
        (make_epoch(0, "none", mode="acquiring"), False, "acquiring", ""),
        (make_epoch(0, "none", mode="acquiring"), True, "no_data", ""),
    ],
)
def test_headline_is_most_severe_state_and_only_trusted_is_good(batch, silent, state, detail):
    headline = formatting.build_headline(get_record(batch), silent)
    assert (headline.state, headline.detail, headline.level == "good") == (state, detail, state == "trusted")


def test_epoch_line_shows_estimate_instead_of_rejected_position():
    line = formatting.format_epoch(get_record(make_rejected(0)))
    assert (
        "rejected -16.500000 179.999000 within 20.0 m (by dead reckoning)" in line and "doubts: jump" in line
    )


def test_assumed_accuracy_is_labelled():
    assert "within 5.2 m (assumed)" in formatting.format_epoch(
        get_record(make_trusted(0, accuracy_from="assumed"))
    )


def test_radius_without_position_is_attributed_to_ins():
    record = get_record(make_coasting(0, 5.9, has_position=False))
    record.drift.basis = "lssvm"
    assert "unit's own position, which it does not send, is within 5.9 m" in formatting.format_epoch(record)


def test_every_reason_and_event_is_formatted_with_control_characters_escaped():
    assert set(formatting.REASON_TEXTS) == set(get_args(Reason.__value__))
    assert set(formatting.CLEARED_BY_TEXTS) == set(get_args(ClearedBy.__value__))
    fields = {"cause": "rejected", "duration_s": 9, "limit_m": 100, "radius95_m": None, "verdict": "suspect"}
    fields |= dict.fromkeys(("seconds_to_limit", "true_error_m", "gdop_forecast", "reason"))
    lines = {
        formatting.format_event(Event(0, name, source="\x1b[2J", message="\x07", **fields))
        for name in EVENT_CLASSES
    }
    assert len(lines) == len(EVENT_CLASSES) and all(line.isprintable() for line in lines)


def test_epoch_line_lists_every_failed_test_or_else_the_three_highest_ratios():
    def format_line(**ratios):
        return formatting.format_epoch(get_record(make_trusted(0, test_ratios=ratios)))

    assert format_line(clock=0.0, jump=0.25, speed=1.0, velocity=3.0).endswith(
        "test ratios: velocity 3.00 FAILED, speed 1.00, jump 0.25"
    )
    assert format_line(clock=2.0, jump=2.0, speed=2.0, velocity=2.0, frozen=0.5).count("FAILED") == 4
    assert "ratios" not in format_line()


def test_epoch_line_with_reference_position_omits_dead_reckoning_limit():
    line = formatting.format_epoch(get_record(make_reference_position(0)))
    assert "within 2.0 m (by the antenna's reference position)" in line and "LIMIT" not in line
