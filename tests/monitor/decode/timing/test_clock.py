import gzip
import itertools

import pytest
from hypothesis import given
from hypothesis import strategies as st

from navwatch.monitor.decode.timeline import Timeline
from navwatch.monitor.decode.timing.clock import continue_feed, shift_epoch
from navwatch.monitor.epoch import Epoch
from navwatch.monitor.injection import Outage
from navwatch.monitor.links.arrival import Arrival
from navwatch.monitor.run.feed import Feed
from tests.feeds import (
    NOON_S,
    build_gga,
    build_gsa,
    build_gsv,
    build_nmea_cycle,
    build_nmea_cycles,
    build_rmc,
    compute_records,
    decode_epochs,
    list_events,
)
from tests.support import encode_sentence


def decode_times_s(*chunks):
    return [epoch.t_s for epoch in decode_epochs(*chunks)]


def get_outage_events(*chunks):
    return [event for event in list_events(compute_records(*chunks)) if event[0].startswith("outage")]


@pytest.mark.parametrize("order", [order for order in itertools.permutations(range(4)) if order[0] < 2])
def test_emits_one_epoch_per_timestamp_in_any_sentence_order(order):
    parts = [[build_rmc(NOON_S + n), build_gga(NOON_S + n), build_gsa(), build_gsv()] for n in range(4)]
    epochs = decode_epochs(*[cycle[index] for cycle in parts for index in order])
    assert [(epoch.t_s, epoch.used_count, len(epoch.sky.listed), bool(epoch.utc)) for epoch in epochs] == [
        (n, 5, 6, True) for n in range(4)
    ]


@pytest.mark.parametrize("period_s", [0.01, 0.05, 0.2, 1, 2, 10, 60])
def test_constant_rate_has_no_gaps(period_s):
    lines = [build_nmea_cycle(NOON_S + n * period_s) for n in range(30)]
    assert decode_times_s(*lines) == pytest.approx([n * period_s for n in range(30)])
    assert get_outage_events(*lines) == []


@pytest.mark.parametrize("period_s", [0.1, 1, 10])
def test_period_ignores_missing_epochs_and_survives_loss_of_fix(period_s):
    epochs = decode_epochs(*[build_nmea_cycle(NOON_S + n * period_s) for n in (0, 1, 2, 3, 5, 6, 60)])
    assert [epoch.period_s for epoch in epochs[1:]] == [period_s] * 6
    assert epochs[-1].copy_without_fix().period_s == period_s


def test_shift_epoch_moves_a_copy_and_its_secondary():
    epoch = Epoch(0.1, secondary=Epoch(0.05))
    shifted = shift_epoch(epoch, 0.2)
    assert (shifted.t_s, shifted.secondary.t_s, epoch.t_s, epoch.secondary.t_s) == (0.3, 0.25, 0.1, 0.05)


@pytest.mark.parametrize(
    ("previous", "expected"),
    [
        (Epoch(0.0), True),
        (Epoch(8.0), False),
        (Epoch(0.0, period_s=10.0), False),
        (Epoch(0.0, is_silent=True), False),
    ],
    ids=["gap", "short interval", "slow feed", "silence already reported"],
)
def test_continue_feed_marks_only_an_unreported_gap(previous, expected):
    epoch = Epoch(10.0, after_gap=not expected)
    continue_feed(previous, epoch)
    assert epoch.after_gap == expected


def test_increments_date_at_midnight_without_date_field():
    epochs = decode_epochs(build_rmc(86_399, date="311226"), build_gga(0), build_gga(1))
    assert [(epoch.t_s, epoch.utc) for epoch in epochs] == [
        (0, "2026-12-31T23:59:59.000Z"),
        (1, "2027-01-01T00:00:00.000Z"),
        (2, "2027-01-01T00:00:01.000Z"),
    ]


def test_reversed_clock_step_of_stationary_receiver_is_not_outage():
    feed = [build_nmea_cycle(NOON_S + n - (3600 if 20 <= n < 40 else 0)) for n in range(60)]
    assert decode_times_s(*feed) == list(range(60))
    assert [epoch.clock_step_s for epoch in decode_epochs(*feed) if epoch.clock_step_s] == [-3600, 3600]


def test_leap_second_advances_time_by_one_second():
    lines = [
        build_rmc("235959", date="311216"),
        build_rmc("235960", date="311216"),
        build_rmc("000000", date="010117"),
    ]
    assert [(epoch.t_s, epoch.fix) for epoch in decode_epochs(*lines)] == [
        (0, "gnss"),
        (1, "gnss"),
        (2, "gnss"),
    ]
    assert decode_epochs(*lines)[1].utc == "2016-12-31T23:59:60.000Z"


def test_reads_date_from_zda():
    assert (
        decode_epochs(encode_sentence("GPZDA,235959.99,31,12,2026,,"), build_gga(0))[0].utc
        == "2027-01-01T00:00:00.000Z"
    )


@pytest.mark.parametrize("date", ["", "060180", "320126"])
def test_empty_or_placeholder_date_is_unknown(date):
    assert decode_epochs(build_rmc(NOON_S, date=date))[0].utc is None


@pytest.mark.parametrize(
    "later_lines",
    [
        [build_rmc(NOON_S - 18 + n) for n in range(5, 10)],
        [build_rmc(NOON_S - 2 + n) for n in range(5, 10)],  # leap second correction
        [build_rmc(NOON_S - 3600 + n) for n in range(5)],
        [build_rmc(NOON_S + n, date="301006") for n in range(5, 10)],  # 1024 weeks back
        [build_rmc(NOON_S + 7200 + n, date="140626") for n in range(5)],  # an earlier day's log, concatenated
        [build_rmc(NOON_S + 7200 + n, date="150646") for n in range(5)],
        [build_rmc(NOON_S + n) for n in range(5)],
    ],
)
def test_clock_step_is_not_outage(later_lines):
    lines = [build_rmc(NOON_S + n) for n in range(5)] + later_lines
    assert decode_times_s(*lines) == list(range(10))
    assert get_outage_events(*lines) == []


def test_distinguishes_forward_step_from_gap_by_displacement():
    def build_drive(travel_time_s):
        return [
            build_rmc(NOON_S + n + 18 * (n > 4), knots=20, lat_deg=48 + travel_time_s(n) * 20 / 216_000)
            for n in range(10)
        ]

    assert get_outage_events(*build_drive(lambda n: n)) == []
    assert get_outage_events(*build_drive(lambda n: n + 18 * (n > 4))) == [
        ("outage_start", 5),
        ("outage_end", 23),
    ]


def test_drops_single_outlier_timestamp():
    assert decode_times_s(
        *build_nmea_cycles(5), build_nmea_cycle(NOON_S + 5000), *build_nmea_cycles(2, start_s=NOON_S + 5)
    ) == list(range(7))


@pytest.mark.parametrize(("gap_s", "outage_count"), [(3, 0), (4, 1), (298, 1), (50_000, 1)])
def test_reports_gap_as_outage_with_cause_silence(gap_s, outage_count):
    later_lines = [
        build_rmc(NOON_S + 4 + gap_s + n, date="150626" if gap_s < NOON_S else "160626") for n in range(3)
    ]
    records = compute_records(*build_nmea_cycles(5), *later_lines)
    ends = [record for record in records if getattr(record, "event", "") == "outage_end"]
    assert [(end.cause, end.duration_s) for end in ends] == [("silence", gap_s - 1)] * outage_count
    assert records[-1].duration_s == gap_s + 6


def test_clock_step_before_first_fix_adds_no_time():
    assert decode_times_s(
        build_nmea_cycle(5, False),
        build_nmea_cycle(6, False),
        build_nmea_cycle(7, False),
        *build_nmea_cycles(2, start_s=20_000),
    ) == list(range(5))


@pytest.mark.parametrize("blank_count", [1, 2, 20])
@pytest.mark.parametrize("timestamp_s", [None, NOON_S + 8])
def test_empty_or_frozen_timestamp_without_fix_advances_by_period(blank_count, timestamp_s):
    lines = (
        [build_nmea_cycle(NOON_S + 2 * n) for n in range(5)]
        + [build_nmea_cycle(timestamp_s, False)] * blank_count
        + [build_nmea_cycle(NOON_S + 10 + 2 * blank_count)]
    )
    epochs = decode_epochs(*lines)
    assert [epoch.t_s for epoch in epochs] == [2 * n for n in range(6 + blank_count)]
    assert [epoch.fix for epoch in epochs] == ["gnss"] * 5 + ["none"] * blank_count + ["gnss"]


@pytest.mark.parametrize("build_cycle", [build_gga, build_nmea_cycle])
def test_frozen_timestamp_invalidates_fix(build_cycle):
    epochs = decode_epochs(
        *[build_cycle(NOON_S + n) for n in range(6)],
        *[build_cycle(NOON_S + 5)] * 10,
        build_cycle(NOON_S + 16),
    )
    assert [(epoch.t_s, epoch.fix) for epoch in epochs] == [
        (n, "none" if 6 <= n < 16 else "gnss") for n in range(17)
    ]


def test_repeated_last_gga_invalidates_fix():
    epochs = decode_epochs(*build_nmea_cycles(6), *[build_gga(NOON_S + 5)] * 10)
    assert [(epoch.t_s, epoch.fix) for epoch in epochs] == [
        (n, "gnss" if n < 6 else "none") for n in range(16)
    ]


@pytest.mark.parametrize("rate_hz", [2, 4, 5, 10])
def test_tracks_rate_change(rate_hz):
    seconds = [*range(20), *(20 + n / rate_hz for n in range(40))]
    seconds += [seconds[-1] + n for n in range(1, 20)]
    assert decode_times_s(*[build_nmea_cycle(NOON_S + second) for second in seconds]) == pytest.approx(
        seconds
    )


def test_whole_second_timestamps_at_high_rate_are_not_frozen():
    epochs = decode_epochs(*[build_rmc(f"1200{n // 5:02}", lat_deg=48 + n * 1e-5) for n in range(100)])
    assert [(epoch.t_s, epoch.fix) for epoch in epochs] == [(n, "gnss") for n in range(20)]


def test_two_second_timestamp_increments_are_not_frozen():
    seconds = [0, 1, 2, 3, 4, 5, 6, 7, 8, 8, 10, 11, 12, 12, 14, 14, 16, 17]
    assert (
        get_outage_events(
            *[build_rmc(NOON_S + second, lat_deg=48 + n * 1e-5) for n, second in enumerate(seconds)]
        )
        == []
    )


def test_coarse_clock_detection_persists_in_outage():
    seconds = [*range(9), 8, *range(10, 30), 29, *range(31, 35)]
    epochs = decode_epochs(*[build_nmea_cycle(NOON_S + second, second < 20) for second in seconds])
    assert [epoch.tod_s - NOON_S for epoch in epochs] == sorted(set(seconds))


def test_ignores_duplicated_lines():
    clean = b"".join(build_nmea_cycles(8))
    duplicated = b"".join(line * 2 for line in clean.splitlines(keepends=True))
    assert [
        (epoch.t_s, epoch.utc, epoch.used_count, epoch.altitude_m) for epoch in decode_epochs(duplicated)
    ] == [(epoch.t_s, epoch.utc, 5, 30) for epoch in decode_epochs(clean)]


def test_ignores_duplicated_lines_without_timestamp():
    clean = b"".join(
        build_nmea_cycle(None, False) if 4 <= n < 12 else build_nmea_cycle(NOON_S + n) for n in range(16)
    )
    duplicated = b"".join(line * 2 for line in clean.splitlines(keepends=True))
    assert [(epoch.t_s, epoch.fix) for epoch in decode_epochs(duplicated)] == [
        (epoch.t_s, epoch.fix) for epoch in decode_epochs(clean)
    ]


def test_gap_after_first_epoch_is_outage():
    assert get_outage_events(build_nmea_cycle(NOON_S), *build_nmea_cycles(5, start_s=NOON_S + 120)) == [
        ("outage_start", 1),
        ("outage_end", 120),
    ]


@pytest.mark.parametrize("start_s", [3 * 3600, 15 * 3600])
@pytest.mark.parametrize(("boot_s", "date"), [(-17, "050180"), (12, "060180"), (12, ""), (4000, "060180")])
def test_ignores_default_time_of_restarted_receiver(start_s, boot_s, date):
    booting = [build_rmc(boot_s + n, "V", "N", date=date) + build_gga(boot_s + n, 0) for n in range(200)]
    lines = [*build_nmea_cycles(10, start_s=start_s), *booting, *build_nmea_cycles(3, start_s=start_s + 230)]
    assert get_outage_events(*lines) == [("outage_start", 10), ("outage_end", 230)]
    assert {epoch.utc for epoch in decode_epochs(*lines)[10:210]} == {None}


def build_changing_sky_cycle(n, satellites_first):
    used, fix = [1, 7, 12, 19, 23][: 4 + n // 3 % 2], not 20 <= n < 24
    timed = build_gga(NOON_S + n, int(fix), used_count=len(used) * fix) + build_rmc(NOON_S + n, "VA"[fix])
    satellites = build_gsa(used if fix else []) + build_gsv([(sat, 10 + n, 9 * sat, 40) for sat in used])
    return (timed, satellites)[:: -1 if satellites_first else 1]


@pytest.mark.parametrize(("satellites_first", "starts_midway"), [(0, 0), (0, 1), (1, 0)])
def test_assigns_leading_satellite_sentences_to_next_timestamp(satellites_first, starts_midway):
    halves = [half for n in range(30) for half in build_changing_sky_cycle(n, satellites_first)]
    epochs = [
        epoch for epoch in decode_epochs(*halves[starts_midway:]) if epoch.tod_s >= NOON_S + 3 * starts_midway
    ]
    assert [
        (epoch.used_count, {elevation_deg for _, elevation_deg in epoch.sky.directions_deg.values()})
        for epoch in epochs
    ] == [(0 if 20 <= n < 24 else 4 + n // 3 % 2, {10 + n}) for n in range(3 * starts_midway, 30)]


@pytest.mark.parametrize("satellites_first", [False, True])
def test_injected_outage_clears_satellites_of_its_epochs_only(satellites_first):
    feed = Feed([Outage(8, 5)])
    log = b"".join(half for n in range(18) for half in build_changing_sky_cycle(n, satellites_first))
    epochs = feed.process_arrival(Arrival("read", 0.0, "main", log)) + feed.finish()
    assert [len(epoch.used) for epoch in epochs] == [0 if 8 <= n < 13 else 4 + n // 3 % 2 for n in range(18)]


@given(
    st.lists(
        st.tuples(
            st.none() | st.integers(0, 86_399) | st.integers(NOON_S, NOON_S + 9),
            st.booleans(),
            st.sampled_from(["GP", "GN", "II"]),
        )
    )
)
def test_time_is_monotonic(cycles):
    times_s = decode_times_s(*[build_nmea_cycle(tod_s, fix, talker=talker) for tod_s, fix, talker in cycles])
    assert times_s == sorted(times_s)
    assert times_s[:1] == [0][: len(cycles)]


@pytest.mark.parametrize("back_s", [2, 3, 18])
def test_line_times_match_epoch_times_across_backward_step(back_s):
    lines = [build_gga(NOON_S + n - back_s * (n >= 6)) for n in range(14)]
    timeline = Timeline()
    frames = timeline.feed_bytes(b"".join(lines)) + timeline.flush()
    assert [frame.t_s for frame in frames] == decode_times_s(*lines) == list(range(14))


def get_clock_steps(*chunks):
    return [(epoch.t_s, epoch.clock_step_s) for epoch in decode_epochs(*chunks) if epoch.clock_step_s]


def build_moving_rmc(n, step_s=0, date="150626"):
    """Build an RMC sentence with positions as coarse as those on an instrument bus."""
    return build_rmc(NOON_S + n + step_s, knots=6, lat_deg=48 + n // 3 * 3 / 36_000, date=date)


@pytest.mark.parametrize("step_s", [3600, -3600, -18])
def test_reports_clock_step_size_without_outage(step_s):
    lines = [build_moving_rmc(n, step_s * (n >= 9)) for n in range(15)]
    assert (get_clock_steps(*lines), decode_times_s(*lines)) == ([(9, step_s)], list(range(15)))


@pytest.mark.parametrize("date", ["160626", "130626", "150636"])
@pytest.mark.parametrize("status", ["A", "V"])
def test_date_change_with_continuous_time_of_day_warns_once(date, status, caplog):
    dates = ["150626"] * 5 + [date] * 10 + ["150626"] * 5
    lines = [build_rmc(NOON_S + n, status if 3 < n < 12 else "A", date=dates[n]) for n in range(20)]
    epochs = decode_epochs(*lines)
    assert [(epoch.t_s, epoch.clock_step_s, epoch.after_gap) for epoch in epochs] == [
        (n, None, False) for n in range(20)
    ]
    assert ["date changed" in message for message in caplog.messages] == [True]


@pytest.mark.parametrize("lag_s", [0, 2])
def test_date_change_at_midnight_logs_no_warning(lag_s, caplog):
    decode_epochs(*[build_rmc(86_400 + n, date="150626" if n < lag_s else "160626") for n in range(-4, 5)])
    assert not caplog.messages


def test_local_date_in_real_log_is_not_clock_step(data, caplog):
    assert get_clock_steps(gzip.decompress((data / "nominal/sail-date-rollover.nmea.gz").read_bytes())) == []
    assert ["date changed" in message for message in caplog.messages] == [True]


def test_reported_step_includes_change_of_date():
    lines = [build_moving_rmc(n, -60 * (n >= 5), "150626" if n < 5 else "130626") for n in range(9)]
    assert get_clock_steps(*lines) == [(5, -172_860)]


@pytest.mark.parametrize(
    "lines",
    [
        [build_moving_rmc(n, -2 * (n >= 5)) for n in range(12)],
        [build_moving_rmc(n, date="150626" if n < 5 else "301006") for n in range(9)],
        [build_rmc(86_397 + n, date="150626" if n < 4 else "160626") for n in range(7)],
        [build_rmc(n, "V", "N", date="010120") for n in range(5)] + build_nmea_cycles(5),
        build_nmea_cycles(5)
        + [build_rmc(7000 + n, "V", "N", date="161206") for n in range(5)]
        + build_nmea_cycles(5, start_s=NOON_S + 40),
    ],
    ids=["leap seconds", "week rollover", "date late at midnight", "time acquisition", "restart"],
)
def test_does_not_report_benign_step(lines):
    assert get_clock_steps(*lines) == []


def test_reports_backward_date_step_before_first_fix():
    lines = [build_rmc(NOON_S + n, "V", "N", date="150626") for n in range(5)]
    lines += [build_rmc(NOON_S - 60 + n, "V", "N", date="130626") for n in range(5, 9)]
    assert get_clock_steps(*lines) == [(5, pytest.approx(-172_860, abs=1))]


def test_reports_backward_step_in_outage_at_next_fix():
    lines = build_nmea_cycles(5) + [build_nmea_cycle(NOON_S - 3600 + n, n >= 10) for n in range(5, 15)]
    assert get_clock_steps(*lines) == [(10, -3600)]


def test_preserves_gap_duration_across_week_rollover():
    assert decode_times_s(
        *build_nmea_cycles(5), *[build_rmc(NOON_S + n, date="301006") for n in range(100, 103)]
    )[5:] == [
        100,
        101,
        102,
    ]


def test_first_fix_after_untimed_outage_corrects_its_duration():
    lines = (
        build_nmea_cycles(5)
        + [build_nmea_cycle(None, False)] * 60
        + build_nmea_cycles(3, start_s=NOON_S + 305)
    )
    assert get_outage_events(*lines) == [("outage_start", 5), ("outage_end", 305)]


@pytest.mark.parametrize(
    ("date", "status", "warning_count"), [("301006", "A", 1), ("301006", "V", 0), ("150626", "A", 0)]
)
def test_warns_once_of_date_that_can_be_1024_weeks_early(caplog, date, status, warning_count):
    decode_epochs(*[build_rmc(NOON_S + n, status if n else "V", date=date) for n in range(4)])
    assert sum("1,024 weeks early" in record.message for record in caplog.records) == warning_count
