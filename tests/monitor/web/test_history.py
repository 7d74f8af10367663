"""The history stays bounded in size for a feed of any length, and keeps the extreme values."""

import json
import re
import tracemalloc
from copy import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from navwatch.models.earth import compute_distance_m, move_position
from navwatch.monitor.engine.integrity.state_machine import TESTS
from navwatch.monitor.epoch import ReceiverStatus, RfLevels
from navwatch.monitor.records import BandLevel, SatelliteCounts, TrustEvent
from navwatch.monitor.web import report as report_module
from navwatch.monitor.web import series as series_module
from navwatch.monitor.web.integrity_tests import TEST_LABELS
from navwatch.monitor.web.report import Report
from navwatch.monitor.web.series import Series, State, classify_state
from navwatch.monitor.web.sky import SkySurvey
from navwatch.monitor.web.track import DecimatedTrack, MapTracks
from tests.monitor.web.support import make_live_state, parse_report_data
from tests.record_builders import (
    NOON_UNIX_S,
    compute_position_deg,
    make_alarm,
    make_coasting,
    make_epoch,
    make_outage_end,
    make_outage_start,
    make_reference_position,
    make_rejected,
    make_sensor_event,
    make_summary,
    make_suspect,
    make_trust_event,
    make_trusted,
    write_batches,
)


def get_record(batch):
    return batch[0][0]


def add_batch(series, batch):
    [record], [epoch] = batch
    series.add_epoch(record, epoch, classify_state(record.trust, record.mode))


def add_signals(batch, bands, status=None):
    [record], [epoch] = batch
    record.signals, epoch.status = {band: BandLevel(*levels) for band, levels in bands.items()}, status
    return batch


def build_report_data(*batches):
    write_batches(report := Report("log", 100), *batches)
    return parse_report_data(report.to_html())


@given(st.lists(st.tuples(st.floats(0, 500), st.integers(100, 9900)), min_size=1, max_size=300))
def test_each_point_is_worst_value_of_its_bin(steps):
    times_s = np.cumsum([step_s for step_s, _ in steps]).round(1)
    gdops = np.array([hundredths / 100 for _, hundredths in steps])
    series = Series(100, max_points=16)
    for t_s, gdop in zip(times_s, gdops, strict=True):
        add_batch(series, make_trusted(float(t_s), gdop=float(gdop)))
    columns = series.build_view().columns
    assert len(columns["t_s"]) <= 16
    bin_indices = np.searchsorted(columns["t_s"], times_s, side="right") - 1
    assert columns["gdop"] == [gdops[bin_indices == i].max() for i in range(len(columns["t_s"]))]


def test_downsampling_keeps_single_faulty_epoch():
    series = Series(100, max_points=50)
    for t_s in range(5000):
        add_batch(series, make_coasting(t_s, None, 0) if t_s == 1234 else make_trusted(t_s))
    view = series.build_view()
    assert view.bin_width_s == 128
    assert view.columns["state"].count(State.PAST_LIMIT) == 1
    assert view.columns["used"].count(0) == 1
    assert series.trusted_s == 4998


def test_no_line_is_drawn_across_gap():
    series = Series(100, max_points=20)
    for t_s in range(50):
        add_batch(series, make_trusted(t_s))
    series.start_outage(50)
    series.end_outage(get_record(make_outage_end(350, 300, radius95_m=900.0)))
    add_batch(series, make_trusted(350))
    columns = series.build_view().columns
    assert np.isnan(columns["gdop"][-2])
    assert columns["state"][-2:] == [State.PAST_LIMIT, State.TRUSTED]
    assert (columns["radius95_m"][-1], columns["true_error_m"][-1]) == (900, 12)


def test_decimated_track_keeps_outlier_and_dead_reckoning_duration():
    outlier_deg = move_position(*compute_position_deg(700), 3000, 0)
    tracks = MapTracks(DecimatedTrack(100), DecimatedTrack(100))
    for t_s in range(3000):
        if t_s % 10 == 9:
            tracks.start_outage(t_s - 2)
        if t_s % 10 not in (7, 8):
            tracks.add_epoch(get_record(make_trusted(t_s, position=outlier_deg if t_s == 700 else None)))
    points = tracks.estimated.get_points()
    assert 40 < len(points) <= 100
    assert min(compute_distance_m(*outlier_deg, point.lat_deg, point.lon_deg) for point in points) < 1
    assert (points[-1].t_s, points[-1].dead_reckoning_s) == (2999, 600)


def test_sky_survey_ignores_epochs_with_no_signal_or_jamming():
    survey = SkySurvey()
    [nominal_record], [epoch] = make_trusted(0)
    survey.add_epoch(nominal_record, epoch)
    for t_s in range(10, 900, 10):
        no_signal_record = replace(get_record(make_coasting(t_s, 9.0)), satellites=SatelliteCounts(5, 0, 0))
        survey.add_epoch(no_signal_record, replace(epoch, tracked=frozenset(), get_cn0_dbhz=dict))
        survey.add_epoch(
            get_record(make_trusted(t_s + 5, jamming=True)), replace(epoch, get_cn0_dbhz={1001: 20}.copy)
        )
    cells = {(cell.azimuth_deg, cell.elevation_deg): cell for cell in survey.compute_cells()}
    assert len(cells) == 5
    assert (cells[180, 40].tracked_fraction, cells[180, 40].mean_snr_dbhz) == (1, 42)
    assert (cells[310, 0].tracked_fraction, cells[310, 0].mean_snr_dbhz) == (0, None)


def test_short_gaps_neither_start_nor_extend_incident():
    batches = []
    for t_s in range(0, 600, 20):
        batches += [make_suspect(t_s) if t_s in (200, 240, 500) else make_trusted(t_s), make_trusted(t_s + 1)]
        batches += [make_outage_start(t_s + 2, "silence"), make_outage_end(t_s + 6, 4), make_trusted(t_s + 6)]
    data = build_report_data(
        *batches,
        make_outage_start(587, "silence"),
        make_outage_end(600, 13),
        make_trusted(600),
        make_summary(600),
    )
    assert [(row["start_s"], row["duration_s"], row["titles"]) for row in data["incidents"]] == [
        (200, 41, ["Fix in doubt"]),
        (500, 1, ["Fix in doubt"]),
        (587, 13, ["No data"]),
    ]
    assert data["incidents"][0]["position_deg"] == pytest.approx(compute_position_deg(186), abs=1e-6)
    assert len(data["outages"]) == 31


def test_no_first_fix_incident_starts_at_first_epoch():
    acquiring_batches = [make_epoch(t_s, "none", mode="acquiring") for t_s in range(120)]
    data = build_report_data(
        *acquiring_batches[:91],
        make_alarm(90, kind="no_first_fix"),
        *acquiring_batches[91:],
        make_trusted(120),
        make_summary(120),
    )
    assert [(row["start_s"], row["duration_s"]) for row in data["incidents"]] == [(0, 120)]


def test_table_and_chart_show_same_rounded_value():
    data = build_report_data(
        make_trusted(0),
        make_outage_start(1),
        make_outage_end(5, 4, 7.71, 0.42),
        make_trusted(5),
        make_summary(5),
    )
    [outage], columns = data["outages"], data["series"]["columns"]
    assert (outage["radius95_m"], outage["true_error_m"]) == (7.8, 0.5)
    assert (columns["radius95_m"][-1], columns["true_error_m"][-1]) == (7.8, 0.5)


def test_only_trusted_fix_steps_clock_and_late_date_is_retroactive():
    def offset_clock(batch, error_s):
        [epoch] = batch[1]
        return batch[0], [replace(epoch, unix_s=None if error_s is None else epoch.unix_s + error_s)]

    batches = [
        offset_clock(make_trusted(0), None),
        offset_clock(make_trusted(1), 3),
        make_trusted(2),
        offset_clock(make_suspect(3), -3600),
        make_trusted(4),
    ]
    data = build_report_data(*batches, offset_clock(make_trusted(5), 86_400), make_summary(5))
    assert data["clock"] == {"dated": True, "offsets": [[0, NOON_UNIX_S], [5, NOON_UNIX_S + 86_400]]}


def test_live_state_memory_is_bounded_without_clients():
    state = make_live_state()

    def write_and_measure_bytes(from_s, to_s):
        for t_s in range(from_s, to_s, 8):
            write_batches(
                state,
                make_trusted(t_s),
                make_outage_start(t_s + 4),
                make_coasting(t_s + 4, 20.0),
                make_outage_end(t_s + 8, 4),
            )
        return tracemalloc.get_traced_memory()[0]

    tracemalloc.start()
    early_bytes, late_bytes = write_and_measure_bytes(0, 4000), write_and_measure_bytes(4000, 20_000)
    tracemalloc.stop()
    assert late_bytes < early_bytes + 50_000
    view = json.loads(state.encode_history_json())
    assert (view["totals"]["outage_count"], len(view["outages"])) == (2500, 20)
    assert view["series"]["columns"]["t_s"][0] >= 20_000 - 1800 - 4


def test_report_at_all_limits_is_under_6_mb_and_keeps_worst_outages():
    report = Report("week.nmea", 100, [])
    outage_count = report_module.MAX_CHART_POINTS // 2 - 100
    ratios = dict.fromkeys(TESTS, 0.0123)  # the longest text of a ratio that passes
    bands = {f"Band {index}": (41.2, 43.4) for index in range(16)}
    for n in range(outage_count):
        t_s = 1_000_000.125 + 256 * n
        is_outside_radius, duration_s = n == 7, 31.125 if n == 9 else 30.125
        write_batches(
            report,
            add_signals(make_trusted(t_s, gdop=12.34, test_ratios=ratios), bands),
            make_trusted(t_s + 1),
            make_outage_start(t_s + 32),
            make_coasting(t_s + 32, 12_345.67),
        )
        for reason in ("jump", "frozen", "time", "late") if n % 9 == 0 else ():
            trust_event = TrustEvent(
                t_s + 33, "trust_changed", verdict="rejected", reasons=(reason,), message="x" * 150
            )
            write_batches(report, ([trust_event], []), make_rejected(t_s + 33))
        write_batches(
            report,
            make_outage_end(t_s + 63, duration_s, 12_345.67, 23_456.78 if is_outside_radius else 1234.56),
        )
        write_batches(
            report, make_trusted(t_s + 63), add_signals(make_trusted(t_s + 140, test_ratios=ratios), bands)
        )
    write_batches(report, make_summary(t_s + 140))
    html = report.to_html()
    data = parse_report_data(html)
    assert len(html) < 6e6
    assert len(data["series"]["tests"]) == len(TESTS)
    assert len(data["series"]["columns"]["t_s"]) > 0.95 * report_module.MAX_CHART_POINTS
    assert len(data["incidents"]) == report_module.MAX_INCIDENT_ROWS
    assert len(data["outages"]) == report_module.MAX_OUTAGE_ROWS
    assert [outage["number"] for outage in data["outages"][:2]] == [8, 10]
    assert (data["totals"]["scored_count"], data["totals"]["inside_radius_count"]) == (
        outage_count,
        outage_count - 1,
    )


def test_every_integrity_test_has_a_label():
    assert TEST_LABELS.keys() == TESTS.keys()


@pytest.mark.parametrize(("max_ratio_count", "stride"), [(80, 1), (30, 3)])
def test_downsampling_keeps_each_ratio_peak_and_omits_tests_that_were_not_made(
    monkeypatch, max_ratio_count, stride
):
    monkeypatch.setattr(series_module, "MAX_RATIO_COUNT", max_ratio_count)
    series = Series(100, max_points=50)
    for t_s in range(5000):
        ratios = {"jump": {1234: 1.001, 4000: 12_345.0}.get(t_s, 0.0), "clock": 0.0}
        add_batch(series, make_trusted(t_s, test_ratios=ratios | ({"velocity": 1.0} if t_s == 77 else {})))
    ratios_by_test = {each.test: each.ratios for each in series.build_view().tests}
    assert list(ratios_by_test) == ["jump", "velocity", "clock"]
    assert [ratio for ratio in ratios_by_test["jump"] if ratio != 0.01] == [1.1, 13_000]
    assert [ratio for ratio in ratios_by_test["velocity"] if not np.isnan(ratio)] == [1.0]
    assert ratios_by_test["clock"] is None
    assert ratios_by_test["jump"].index(1.1) == 1234 // 128 // stride


def test_incident_lasts_to_log_end_if_doubt_returns_and_fix_is_then_lost():
    [incident] = build_report_data(
        make_trust_event(0, "suspect"),
        make_suspect(0),
        make_alarm(0),
        make_trust_event(1, "trusted", cleared_by="within_bound"),
        make_trusted(1),
        make_trust_event(2, "suspect"),
        make_suspect(2),
        make_alarm(2),
        make_outage_start(3),
        make_coasting(3, 20.0),
        make_summary(3),
    )["incidents"]
    assert incident["lasts_to_log_end"] and "cleared_by" not in incident
    assert [repeat_count for _, text, repeat_count, _ in incident["evidence"] if "Alarm" in text] == [1]


def test_accepted_fix_clears_incident_and_leaves_outage_unscored():
    [end], _ = make_outage_end(1, 1)
    data = build_report_data(
        make_outage_start(0, "rejected"),
        *map(make_rejected, range(2)),
        make_trust_event(1, "rejected", "fix_accepted"),
        ([replace(end, true_error_m=None, outside_radius=None)], []),
        make_trust_event(2, "trusted", cleared_by="operator"),
        make_trusted(2),
        make_summary(2),
    )
    [incident], [outage] = data["incidents"], data["outages"]
    assert (incident["cleared_by"], incident["ended"]) == ("the operator", True)
    assert (outage["unscored_reason"], outage["ended"]) == ("the operator accepted the fix", True)


def test_alarm_cleared_without_alarm_raised_is_no_incident():
    state = make_live_state()
    write_batches(state, make_trusted(0), make_alarm(0, "alarm_cleared"))
    assert (state.build_status()["alarms"], json.loads(state.encode_history_json())["incidents"]) == ([], [])


def test_sensor_exclusion_is_an_incident_that_states_how_it_ended():
    data = build_report_data(
        make_sensor_event(0, "sensor_excluded", reason="its reading is frozen"),
        *map(make_trusted, range(200)),
        make_sensor_event(200, "sensor_restored"),
        make_sensor_event(200, "sensor_excluded", "second_receiver"),
        *map(make_trusted, range(200, 300)),
        make_summary(299),
    )
    assert [row["titles"] for row in data["incidents"]] == [["Sensor excluded"]] * 2
    assert [row["evidence"][-1][:2] for row in data["incidents"]] == [
        [200, "Sensor restored: the fix is checked against the compass and log again"],
        [299, "The log ended with the second receiver still excluded."],
    ]


def test_reference_position_is_an_estimate_in_gpx_and_does_not_pass_the_limit():
    report = Report("log", 100)
    write_batches(report, make_outage_start(0, "rejected"), make_reference_position(0), make_summary(0))
    [outage] = parse_report_data(report.to_html())["outages"]
    assert outage["own_position"] == {"radius95_m": 2, "limit_passed_s": None}
    assert re.search(rb'Estimated.*<trkpt lat="-16.500000".*<fix>none', report.to_gpx(), re.DOTALL)


def test_levels_keep_lowest_cn0_and_highest_noise_and_gain_columns_later():
    series = Series(100, max_points=8)
    for t_s in range(512):
        bands = {"GPS L1": (20.5 if t_s == 70 else 45.0, 44.0)} | (
            {"GPS L5": (None, 40.0)} if t_s >= 384 else {}
        )
        status = ReceiverStatus(rf_levels={"L1": RfLevels(900 if t_s == 200 else 80, None)})
        add_batch(series, add_signals(make_trusted(t_s), bands, status))
    levels = {(each.quantity, each.name): each.values for each in series.build_view().levels}
    np.testing.assert_equal(
        levels,
        {
            ("cn0_dbhz", "GPS L1"): [45, 20.5, *[45] * 6],
            ("cn0_baseline_dbhz", "GPS L1"): [44] * 8,
            ("cn0_baseline_dbhz", "GPS L5"): [*[np.nan] * 6, 40, 40],
            ("noise_level", "L1"): [80, 80, 80, 900, 80, 80, 80, 80],
        },
    )


def test_long_incident_keeps_first_and_last_evidence_and_counts_the_rest():
    events = [make_sensor_event(t_s, "source_lost", f"link {t_s}", "closed") for t_s in range(30)]
    [incident] = build_report_data(make_trusted(0), *events, make_trusted(30), make_summary(30))["incidents"]
    assert [t_s for t_s, *_ in incident["evidence"]] == [*range(8), *range(26, 30)]
    assert incident["omitted_event_count"] == 18


def test_incident_position_is_last_trusted_fix_even_if_jamming_came_first():
    batches = [make_trusted(t_s, jamming=t_s >= 5) for t_s in range(20)]
    batches += [
        make_suspect(20),
        make_outage_start(21, "rejected"),
        make_rejected(21),
        make_trusted(22, jamming=True),
    ]
    [incident] = build_report_data(*batches, make_suspect(23), make_summary(23))["incidents"]
    assert (incident["start_s"], incident["position_s"]) == (5, 19)
    assert incident["position_deg"] == pytest.approx(compute_position_deg(19), abs=1e-6)
