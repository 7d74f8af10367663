import pytest
from hypothesis import given
from hypothesis import strategies as st

from navwatch.config.errors import InputError
from navwatch.monitor.injection import Outage, parse_outage
from navwatch.monitor.injection.outage import OUTAGE_KINDS, OutageSchedule


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("300+60", Outage(300, 60, "no_fix")),
        (" 0.5 + .25 :Dead-Reckoning", Outage(0.5, 0.25, "dead_reckoning")),
        ("1+2:blocked=270-90", Outage(1, 2, "blocked", (270, 90))),
    ],
)
def test_parse_outage_accepts_whitespace_case_and_hyphens(text, expected):
    assert parse_outage(text) == expected


@pytest.mark.parametrize(
    "text",
    [
        "",
        "300",
        "300-360",
        "-5+10",
        "5+0",
        "nan+1",
        "1+inf",
        "1+2:fog",
        "1+2:silence=0-9",
        "1+2:blocked=0-999",
    ],
)
def test_parse_outage_rejects_invalid_text_with_usage_hint(text):
    with pytest.raises(InputError, match=r"Write|Use|Give"):
        parse_outage(text)


def test_end_time_is_exclusive_despite_float_rounding():
    schedule = OutageSchedule([parse_outage("0.1+0.2")])
    assert [bool(schedule.get_outage_at(t_s)) for t_s in (0.0, 0.1, 0.2, 0.3)] == [False, True, True, False]


def test_blocked_sector_can_span_north():
    outage = parse_outage("0+1:blocked=270-90")
    assert [outage.blocks_signal(az) for az in (269, 270, 0, 89, 90, None)] == [
        False,
        True,
        True,
        True,
        False,
        False,
    ]


@given(
    st.lists(st.builds(Outage, st.integers(0, 20), st.integers(1, 8), st.sampled_from(OUTAGE_KINDS))),
    st.integers(0, 30),
)
def test_most_severe_overlapping_outage_applies(outages, t_s):
    covering_kinds = [
        outage.kind for outage in outages if outage.start_s <= t_s < outage.start_s + outage.duration_s
    ]
    active_outage = OutageSchedule(outages).get_outage_at(t_s)
    assert (active_outage and active_outage.kind) == max(covering_kinds, key=OUTAGE_KINDS.index, default=None)
