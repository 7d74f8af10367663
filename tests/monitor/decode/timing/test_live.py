"""Timing of live feeds, with simulated arrival times."""

import json
from itertools import groupby, permutations
from operator import itemgetter

import pytest

from navwatch.config.settings import Settings
from navwatch.monitor.injection import Outage
from navwatch.monitor.links.arrival import Arrival
from navwatch.monitor.records import OutageEnd
from navwatch.monitor.run.factory import build_monitor
from navwatch.monitor.run.feed import Feed
from navwatch.monitor.run.pipeline import Pipeline
from tests.feeds import (
    NOON_S,
    SKY,
    build_gga,
    build_gsa,
    build_gsv,
    build_nmea_cycle,
    build_nmea_cycles,
    build_rmc,
    decode_epochs,
    format_time,
)
from tests.support import encode_sentence


def deliver_data(feed, arrival_s, data=b""):
    return feed.process_arrival(Arrival("data" if data else "idle", 1000 + arrival_s, "main", data))


def deliver_lines(feed, arrival_s, cycle):
    """Deliver `cycle` one line at a time, and return the epochs emitted after each line."""
    return [
        deliver_data(feed, arrival_s + 0.01 * n, line)
        for n, line in enumerate(cycle.splitlines(keepends=True))
    ]


@pytest.mark.parametrize("order", list(permutations(range(4))))
@pytest.mark.parametrize("gsv_interval", [1, 5])
def test_emits_epoch_on_last_line_of_cycle(order, gsv_interval):
    feed = Feed()
    for n in range(40):
        parts = [
            build_rmc(NOON_S + n),
            build_gga(NOON_S + n),
            build_gsa([1, 7, 12, 19, 23][: 4 + n % 2]),
            build_gsv() if n % gsv_interval == 0 else b"",
        ]
        *early, last = deliver_lines(feed, n, b"".join(parts[index] for index in order))
        if n > 25:
            assert not any(early)
            assert [(epoch.t_s, epoch.used_count) for epoch in last] == [(n, 4 + n % 2)]


def build_gll(tod_s):
    return encode_sentence(f"GPGLL,4830.0000,N,00315.0000,W,{format_time(tod_s)},A,A")


def test_trailing_gll_is_awaited_only_until_pattern_is_steady():
    feed = Feed()
    emitted_times_s = []
    for n in range(30):
        *_, at_gsv, at_gll = deliver_lines(feed, n, build_nmea_cycle(NOON_S + n) + build_gll(NOON_S + n))
        emitted_times_s.append(([epoch.t_s for epoch in at_gsv], [epoch.t_s for epoch in at_gll]))
    assert emitted_times_s[2:21] == [([], [n]) for n in range(2, 21)]
    assert emitted_times_s[21:] == [([n], []) for n in range(21, 30)]


def test_leading_gll_does_not_replace_awaited_rmc():
    feed = Feed()
    for n in range(30):
        at_gll, at_rmc = deliver_lines(feed, n, build_gll(NOON_S + n) + build_rmc(NOON_S + n))
    assert (at_gll, [epoch.utc is not None for epoch in at_rmc]) == ([], [True])


def test_gpsd_sky_before_tpv_is_paired_by_arrival_time():
    """As for a client that connects to a running gpsd, whose receiver sends NMEA."""
    feed = Feed()
    epochs = []
    for n in range(12):
        sky = {"class": "SKY", "satellites": [{"PRN": n + 1, "el": 40, "az": 90, "used": True}]}
        tpv = {"class": "TPV", "mode": 3, "lat": 48.5, "lon": -3.25, "time": f"2026-06-15T12:00:{n:02}Z"}
        epochs += deliver_data(feed, n, json.dumps(sky).encode() + b"\n")
        epochs += deliver_data(feed, n + 0.05, json.dumps(tpv).encode() + b"\n")
    assert [(epoch.t_s, epoch.used) for epoch in epochs] == [(n, {1001 + n}) for n in range(12)]


def test_emits_first_epoch_after_idle_timeout():
    feed = Feed()
    assert deliver_data(feed, 0, build_nmea_cycle(NOON_S)) == []
    assert feed.get_deadline_s() == pytest.approx(1000.3)
    assert len(deliver_data(feed, 0.31)) == 1


@pytest.mark.parametrize(("period_s", "first_silent_s"), [(0.1, 2.5), (1, 2.5), (2, 5)])
@pytest.mark.parametrize("other_sentences", [b"", encode_sentence("HEHDT,90.0,T"), build_gsv()])
def test_emits_one_silent_epoch_per_second(period_s, first_silent_s, other_sentences):
    feed = Feed()
    for n in range(10):
        deliver_data(feed, n * period_s, build_nmea_cycle(NOON_S + n * period_s))
    last_s = 9 * period_s
    silent_epochs = [
        epoch for n in range(1, 76) for epoch in deliver_data(feed, last_s + n / 10 + 0.01, other_sentences)
    ]
    assert [epoch.t_s - last_s for epoch in silent_epochs[:3]] == pytest.approx(
        [first_silent_s + n for n in range(3)]
    )
    assert {(epoch.fix, epoch.lat_deg, epoch.is_silent) for epoch in silent_epochs} == {("none", None, True)}


@pytest.mark.parametrize(("resumes_at_s", "t_s"), [(20, 20), (5, 19.5)])
def test_time_continues_after_silence_from_gap_or_pause(resumes_at_s, t_s):
    feed = Feed()
    for n, data in enumerate(build_nmea_cycles(5)):
        deliver_data(feed, n, data)
    assert deliver_data(feed, 20, build_nmea_cycle(NOON_S + resumes_at_s))[-1].t_s == t_s


def test_silence_before_first_epoch_does_not_advance_time():
    feed = Feed()
    deliver_data(feed, 0)
    assert [
        epoch.t_s
        for epoch in deliver_data(feed, 5, build_nmea_cycle(NOON_S))
        + deliver_data(feed, 6, build_nmea_cycle(NOON_S + 1))
    ] == [0] * 4


def test_timestamp_jump_without_arrival_gap_is_clock_step():
    feed = Feed()
    epochs = [
        epoch
        for n in range(12)
        for epoch in deliver_data(feed, n, build_nmea_cycle(NOON_S + n + 18 * (n > 6)))
    ]
    assert [(epoch.t_s, epoch.after_gap) for epoch in epochs] == [(n, False) for n in range(12)]


def test_tolerates_one_repeated_timestamp_and_detects_freeze_within_three_seconds():
    feed = Feed()
    seconds = [0, 1, 2, 3, 4, 4, 6, 7, 8, 8, 8]
    epochs = [
        epoch
        for n, second in enumerate(seconds)
        for epoch in deliver_data(feed, n, build_nmea_cycle(NOON_S + second)) + deliver_data(feed, n + 0.9)
    ]
    assert [(epoch.t_s, epoch.fix) for epoch in epochs[4:]] == [
        (4, "gnss"),
        *((n, "gnss") for n in (6, 7, 8)),
        (9, "none"),
        (10, "none"),
    ]


def test_emits_epoch_with_empty_timestamp_within_half_period():
    feed = Feed()
    for n, data in enumerate(build_nmea_cycles(5)):
        deliver_data(feed, n, data)
    assert [
        (epoch.t_s, epoch.fix)
        for epoch in deliver_data(feed, 5, build_nmea_cycle(None, False)) + deliver_data(feed, 5.5)
    ] == [(5, "none")]


@pytest.mark.parametrize("name", ["weak-signal-2", "weak-signal-start", "boat-gps", "car-garmin"])
def test_line_by_line_input_matches_file_input(data, name):
    def extract_compared_fields(epochs):
        return [
            (epoch.t_s, epoch.fix, epoch.lat_deg, epoch.used, epoch.tracked, epoch.sky.directions_deg)
            for epoch in epochs
        ]

    lines = (data / "trips" / f"{name}.nmea").read_bytes().splitlines(keepends=True)
    lines = lines[20_000:23_000] if name == "weak-signal-2" else lines[:3000]
    feed = Feed()
    live = [
        epoch for n, line in enumerate(lines) for epoch in deliver_data(feed, n * 1e-4, line)
    ] + feed.finish()
    assert extract_compared_fields(live) == extract_compared_fields(decode_epochs(b"".join(lines)))


def simulate_live_feed(arrivals, until_s):
    """Deliver `arrivals`, with an idle tick every 50 ms so that deadlines expire as in a real run."""
    feed = Feed()
    ticks = [(n / 20 + 0.001, b"") for n in range(int(until_s * 20))]
    return [
        epoch
        for arrival_s, data in sorted([*arrivals, *ticks])
        for epoch in deliver_data(feed, arrival_s, data)
    ]


@pytest.mark.parametrize("period_s", [3, 5, 10, 60])
def test_slow_feed_is_silent_only_until_period_is_known(period_s):
    epochs = simulate_live_feed(
        [(n * period_s, build_nmea_cycle(NOON_S + n * period_s)) for n in range(8)], 7 * period_s + 1
    )
    assert [(epoch.t_s, epoch.fix, epoch.after_gap) for epoch in epochs if epoch.t_s >= period_s] == [
        (n * period_s, "gnss", False) for n in range(1, 8)
    ]


@pytest.mark.parametrize("pause_s", [0.35, 0.5, 0.7])
def test_learns_recurring_pause_inside_cycle(pause_s):
    arrivals = [(n, build_gga(NOON_S + n)) for n in range(12)]
    arrivals += [
        (n + pause_s, build_rmc(NOON_S + n, "V" if n in (7, 8) else "A", knots=4)) for n in range(12)
    ]
    epochs = simulate_live_feed(arrivals, 13)
    assert [(epoch.t_s, epoch.fix) for epoch in epochs] == [
        (n, "none" if n in (7, 8) else "gnss") for n in range(12)
    ]
    assert all(epoch.utc for epoch in epochs[1:])


@pytest.mark.parametrize("spacing_s", [0, 0.01])
def test_backlog_after_stall_is_not_counted_twice_or_scored(spacing_s):
    arrivals = [
        (n if not 10 <= n < 20 else 19.7 + (n - 10) * spacing_s, build_nmea_cycle(NOON_S + n))
        for n in range(30)
    ]
    merged_arrivals = [
        (arrival_s, b"".join(data for _, data in group))
        for arrival_s, group in groupby(arrivals, itemgetter(0))
    ]
    epochs = simulate_live_feed(merged_arrivals, 30)
    fixes = [epoch for epoch in epochs if epoch.fix == "gnss"]
    assert [epoch.tod_s - NOON_S for epoch in fixes] == list(range(30))
    assert [epoch.t_s for epoch in fixes[20:]] == list(range(20, 30))
    records = Pipeline(Feed(), build_monitor(Settings())).process_epochs(epochs).records
    assert [(end.true_error_m, end.outside_radius) for end in records if isinstance(end, OutageEnd)] == [
        (None, None)
    ]


def test_paused_feed_resumes_at_original_rate():
    epochs = simulate_live_feed([(n + 10 * (n >= 5), build_nmea_cycle(NOON_S + n)) for n in range(10)], 20)
    assert [epoch.t_s for epoch in epochs if epoch.fix == "gnss"][5:] == [14.5 + n for n in range(5)]


def test_timestamp_after_empty_timestamps_is_not_clock_step():
    epochs = simulate_live_feed(
        [
            (n, build_nmea_cycle(None, False) if 8 <= n < 20 else build_nmea_cycle(NOON_S + n))
            for n in range(24)
        ],
        24,
    )
    assert [(epoch.t_s, epoch.after_clock_step) for epoch in epochs] == [(n, False) for n in range(24)]


def test_frozen_gga_with_advancing_rmc_is_one_outage():
    cycles = [
        build_gga(NOON_S + min(n, 7)) + build_rmc(NOON_S + n, "A" if n <= 7 else "V") for n in range(20)
    ]
    for epochs in (decode_epochs(*cycles), simulate_live_feed(list(enumerate(cycles)), 20)):
        assert [(epoch.t_s, epoch.fix) for epoch in epochs] == [
            (n, "gnss" if n <= 7 else "none") for n in range(20)
        ]


def test_pending_epoch_keeps_its_sky_when_next_cycle_starts_with_satellites():
    """The epoch after a clock step is pending, and is emitted while its cycle still accepts sentences."""
    feed, epochs = Feed(), []
    for n, arrival_s in enumerate([0, 1, 2, 3, 4, 6, 6.1, 6.2, 6.3]):
        parts = build_gsa() + build_gsv(SKY[: 6 - n % 2 * 2]), build_gga(NOON_S + n - 60 * (n >= 5))
        epochs += [epoch for part in parts for epoch in deliver_data(feed, arrival_s, part)]
    fixes = [epoch for epoch in epochs + feed.finish() if epoch.fix == "gnss"]
    assert [len(epoch.get_cn0_dbhz()) for epoch in fixes] == [5 - n % 2 for n in range(9)]


@pytest.mark.parametrize(("speed", "is_step"), [(1, True), (0.5, False), (2, False), (10, False)])
def test_detects_clock_step_from_arrivals_only_on_real_time_feed(speed, is_step):
    """At another speed, a timestamp jump that arrives on schedule may be a gap that the replay skipped."""
    epochs = simulate_live_feed(
        [(n / speed, build_nmea_cycle(NOON_S + n + 18 * (n >= 8))) for n in range(12)], 12 / speed + 0.1
    )
    assert (epochs[8].t_s, epochs[8].clock_step_s) == ((8, 18) if is_step else (26, None))


def test_clock_step_during_silence_adds_no_time():
    arrivals = [(n, build_nmea_cycle(NOON_S + n + 3600 * (n >= 30))) for n in (*range(10), *range(30, 36))]
    first_fix = next(epoch for epoch in simulate_live_feed(arrivals, 36)[10:] if epoch.fix == "gnss")
    assert (first_fix.t_s, first_fix.clock_step_s) == pytest.approx((30, 3600), abs=1.5)


@pytest.mark.parametrize("spacing_s", [0.2, 2])
def test_untimed_outage_advances_by_arrival_time(spacing_s):
    arrivals = [(n, build_nmea_cycle(NOON_S + n)) for n in range(10)]
    arrivals += [(10 + n * spacing_s, build_nmea_cycle(None, False)) for n in range(15)]
    assert simulate_live_feed(arrivals, 10 + 14 * spacing_s + 1)[-1].t_s == pytest.approx(10 + 14 * spacing_s)


def test_reports_delay_of_slowly_draining_backlog():
    arrivals = [
        (max(n, 30 + (n - 10) * 0.75) if n >= 10 else n, build_nmea_cycle(NOON_S + n)) for n in range(100)
    ]
    late_s = [epoch.late_s for epoch in simulate_live_feed(arrivals, 100) if epoch.fix == "gnss"]
    assert late_s[:10] + late_s[90:] == [0] * 20
    assert late_s[10:80] == pytest.approx([20 - n / 4 for n in range(70)], abs=0.5)


def test_discarded_backlog_is_not_clock_step():
    arrivals = [(n + 20 * (n >= 10), build_nmea_cycle(NOON_S + n)) for n in range(20)]
    epochs = simulate_live_feed(arrivals + [(n, build_nmea_cycle(NOON_S + n)) for n in range(40, 46)], 46)
    assert (epochs[-1].late_s, any(epoch.clock_step_s for epoch in epochs)) == (0, False)


@pytest.mark.parametrize("speed", [0.5, 0.8, 0.9, 0.98, 1.1, 5])
def test_replay_at_another_speed_reports_no_delay(speed):
    epochs = simulate_live_feed(
        [(n / speed + n % 3 * 0.05, build_gga(NOON_S + n)) for n in range(150)], 150 / speed
    )
    assert {epoch.late_s for epoch in epochs} == {0}


def test_steady_delay_expires():
    feed = Feed()
    epochs = [
        epoch for n in range(700) for epoch in deliver_data(feed, n + 10 * (n >= 10), build_gga(NOON_S + n))
    ]
    assert (round(epochs[300].late_s), epochs[-1].late_s) == (10, 0)


def test_corrects_date_1024_weeks_behind_system_clock(caplog):
    feed, noon_unix_s = Feed(), 1_781_524_800
    arrivals = [
        Arrival("data", noon_unix_s + n, "main", build_rmc(NOON_S + n, date="301006")) for n in range(6)
    ]
    epochs = [epoch for arrival in arrivals for epoch in feed.process_arrival(arrival)]
    assert {epoch.utc[:10] for epoch in epochs} == {"2026-06-15"}
    assert ["1,024 weeks" in record.message for record in caplog.records] == [True]


@pytest.mark.parametrize(("step_s", "pause_s"), [(18, 0), (0, 10)])
def test_injected_outage_is_scheduled_by_monitor_time(step_s, pause_s):
    feed = Feed([Outage(30, 5)])
    arrivals = [
        (n + pause_s * (n >= 10), build_nmea_cycle(NOON_S + n + step_s * (n >= 10))) for n in range(45)
    ]
    epochs = [epoch for arrival_s, data in arrivals for epoch in deliver_data(feed, arrival_s, data)]
    assert [int(epoch.t_s) for epoch in epochs if epoch.fix == "none" and not epoch.is_silent] == [
        30,
        31,
        32,
        33,
        34,
    ]


@pytest.mark.parametrize("period_s", [1, 2, 5])
def test_coarse_clock_has_no_outage_after_its_second_step(period_s):
    feed, epochs = Feed(), []
    for t_s in range(100):
        cycle = build_nmea_cycle(NOON_S + t_s - t_s % 10, lat_deg=48.5 + 3e-5 * t_s) * (t_s % period_s == 0)
        epochs += deliver_data(feed, t_s, cycle) + deliver_data(feed, t_s + 0.9)
    assert [(epoch.t_s, epoch.fix) for epoch in epochs if epoch.t_s >= 20] == [
        (t_s, "gnss") for t_s in range(20, 100, 10)
    ]
