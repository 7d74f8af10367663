"""A secondary source as cross-check and fallback."""

from itertools import groupby

import pytest
from hypothesis import given
from hypothesis import strategies as st

from navwatch.config.errors import InputError
from navwatch.monitor.injection import Outage, parse_fault
from navwatch.monitor.links.arrival import Arrival
from navwatch.monitor.run.feed import Feed
from tests.feeds import NOON_S, build_rmc
from tests.support import encode_sentence

START_S = NOON_S


def build_fix(n, lon_deg, has_fix=True, step_s=0):
    if not has_fix:
        return build_rmc(START_S + n, "V", "N")
    return build_rmc(START_S + n + step_s, lat_deg=48 + n / 21_600, lon_deg=lon_deg, knots=10)


def run_as_logs(main, second, **injection):
    feed = Feed(**injection)
    feed.align_second([b"".join(second.values())], "second")
    return feed.process_arrival(Arrival("read", 0.0, "main", b"".join(main.values()))) + feed.finish()


def run_live(main, second, **injection):
    feed = Feed(**injection)
    arrivals = [(n + 0.02, "main", data) for n, data in main.items()]
    arrivals += [(n + 0.01, "second", data) for n, data in second.items()]
    arrivals += [(n / 10, "main", b"") for n in range(10 * max(main, default=10) + 5)]
    return [
        epoch
        for arrival_s, role, data in sorted(arrivals)
        for epoch in feed.process_arrival(Arrival("data" if data else "idle", 1000 + arrival_s, role, data))
    ]


def list_selection_intervals(epochs):
    """Return (receiver, fix, start time in seconds) for each interval in which both are constant."""
    runs = groupby(epochs, lambda epoch: (epoch.receiver, epoch.fix))
    return [(*key, round(next(run).t_s)) for key, run in runs]


MAIN = {n: build_fix(n, 3) for n in range(60)}
SECOND = {n: build_fix(n, 3.001) for n in range(60)}
parametrize_log_and_live = pytest.mark.parametrize("run", [run_as_logs, run_live])


@parametrize_log_and_live
def test_secondary_fix_is_attached_on_main_time_scale(run):
    epochs = run(MAIN, {n + 0.5: build_fix(n + 0.5, 3.001) for n in range(5, 59)})
    assert [epoch.t_s for epoch in epochs] == list(range(60))
    assert {(e.secondary.t_s - e.t_s, e.secondary.lon_deg, e.secondary.receiver) for e in epochs[7:]} == {
        (-0.5, 3.001, "second")
    }


@parametrize_log_and_live
def test_secondary_fix_times_out(run):
    epochs = run(MAIN, {n: SECOND[n] for n in range(20)})
    assert [epoch.t_s for epoch in epochs if epoch.secondary][-1] in range(19, 25)


@parametrize_log_and_live
def test_selects_secondary_while_main_has_no_fix(run):
    epochs = run({n: build_fix(n, 3, not 20 <= n < 30) for n in range(60)}, SECOND)
    assert [spell[:2] for spell in list_selection_intervals(epochs)] == [
        ("main", "gnss"),
        ("second", "gnss"),
        ("main", "gnss"),
    ]
    assert [epoch.t_s for epoch in epochs] == list(range(60))


@parametrize_log_and_live
def test_selects_secondary_before_silent_main_causes_outage(run):
    epochs = run({n: MAIN[n] for n in MAIN if not 20 <= n < 30}, SECOND)
    first, fallback, recovered = list_selection_intervals(epochs)
    assert (first, fallback[:2], recovered[:2]) == (("main", "gnss", 0), ("second", "gnss"), ("main", "gnss"))
    assert fallback[2] <= 22 and not any(epoch.after_gap for epoch in epochs)


@parametrize_log_and_live
def test_reports_outage_when_both_receivers_lose_fix(run):
    main, second = ({n: build_fix(n, lon_deg, not 20 <= n < 30) for n in range(60)} for lon_deg in (3, 3.001))
    assert list_selection_intervals(run(main, second)) == [
        ("main", "gnss", 0),
        ("main", "none", 20),
        ("main", "gnss", 30),
    ]


@parametrize_log_and_live
def test_does_not_select_repeater_with_stale_position(run):
    repeater = {
        n: build_rmc(START_S + n, lat_deg=48 + min(n, 19) / 21_600, lon_deg=3, knots=10) for n in range(60)
    }
    epochs = run({n: build_fix(n, 3, n < 20) for n in range(60)}, repeater)
    assert list_selection_intervals(epochs) == [("main", "gnss", 0), ("main", "none", 20)]


@parametrize_log_and_live
def test_injection_does_not_affect_secondary_source(run):
    epochs = run(MAIN, SECOND, outages=[Outage(40, 5)], faults=[parse_fault("10+10:jump=5000")])
    assert {epoch.fix for epoch in epochs} == {"gnss"}
    assert epochs[15].lon_deg > 3.04 and epochs[15].secondary.lon_deg == 3.001


@parametrize_log_and_live
def test_secondary_stays_aligned_after_main_clock_step(run):
    epochs = run({n: build_fix(n, 3, step_s=-3600 * (n >= 20)) for n in range(60)}, SECOND)
    assert all(abs(epoch.secondary.lat_deg - epoch.lat_deg) < 1e-4 for epoch in epochs[25:])
    assert {epoch.receiver for epoch in epochs} == {"main"}


def test_selects_secondary_when_main_never_sends():
    assert list_selection_intervals(run_live({}, {n: SECOND[n] for n in range(10)}))[-1][:2] == (
        "second",
        "gnss",
    )


def test_reports_untimed_or_non_overlapping_secondary_log():
    feed = Feed()
    with pytest.raises(InputError, match="no position with a time"):
        feed.align_second([encode_sentence("HEHDT,90,T")], "compass")
    feed.align_second([build_fix(-5000, 3)], "earlier")
    feed.process_arrival(Arrival("read", 0.0, "main", b"".join(MAIN.values())))
    assert "never meet" in next(feed.iter_warnings())


FEEDS = st.dictionaries(st.integers(0, 30), st.tuples(st.booleans(), st.sampled_from([0, 0, 0, -7, 900])))


@parametrize_log_and_live
@given(FEEDS, FEEDS)
def test_merged_time_is_monotonic(run, main_cycles, second_cycles):
    main, second = (
        {n: build_fix(n, lon_deg, *options) for n, options in sorted({0: (True, 0), **cycles}.items())}
        for cycles, lon_deg in ((main_cycles, 3), (second_cycles, 3.001))
    )
    times_s = [epoch.t_s for epoch in run(main, second)]
    assert times_s == sorted(times_s)


def test_selects_low_rate_secondary_after_high_rate_main():
    main = {n / 10: build_fix(n / 10, 3, n < 205) for n in range(300)}
    epochs = run_as_logs(main, SECOND)
    assert (
        list_selection_intervals(epochs)[-1][:2] == ("second", "gnss")
        and list_selection_intervals(epochs)[-1][2] <= 22
    )
