import numpy as np
import pytest

from navwatch.monitor.records import EpochRecord, LimitEvent, OutageEnd, OutageStart
from tests.feeds import (
    NOON_S,
    SKY,
    USED,
    build_gga,
    build_gsa,
    build_gsv,
    build_nmea_cycle,
    build_nmea_cycles,
    build_rmc,
    compute_records,
)

START_S = NOON_S


def filter_records(record_type, records):
    return [record for record in records if isinstance(record, record_type)]


def test_mode_transitions_between_acquiring_training_and_prediction():
    records = compute_records(*build_nmea_cycles(7, lost={0, 1, 4, 5}))
    modes = [record.mode for record in filter_records(EpochRecord, records)]
    assert modes == ["acquiring"] * 2 + ["training"] * 2 + ["prediction"] * 2 + ["training"]
    assert [record.drift and record.drift.elapsed_s for record in filter_records(EpochRecord, records)][
        3:
    ] == [
        None,
        1,
        2,
        None,
    ]
    assert [(start.t_s, start.cause) for start in filter_records(OutageStart, records)] == [(4, "no_fix")]
    assert (records[-1].outages, records[-1].outage_s, records[-1].epochs) == (1, 2, 7)


def test_dead_reckoning_starts_outage_and_stops_training():
    dead_reckoning_bursts = [
        build_rmc(START_S + n, "A", "E") + build_gga(START_S + n, 6) + build_gsa() + build_gsv()
        for n in range(5, 200)
    ]
    records = compute_records(*build_nmea_cycles(5), *dead_reckoning_bursts)
    assert [start.cause for start in filter_records(OutageStart, records)] == ["dead_reckoning"]
    outage_records = filter_records(EpochRecord, records)[5:]
    assert {(record.mode, record.lat_deg, record.dop, record.model_updates) for record in outage_records} == {
        ("prediction", 48.5, None, outage_records[0].model_updates)
    }


def test_dop_matches_inverse_of_normal_matrix():
    el, az = np.radians([sat[1:3] for sat in SKY if sat[0] in USED]).T
    rows = np.column_stack([np.cos(el) * np.sin(az), np.cos(el) * np.cos(az), np.sin(el), np.ones(5)])
    q = np.diag(np.linalg.inv(rows.T @ rows))
    dop = compute_records(build_nmea_cycle(START_S))[0].dop
    assert [dop.gdop, dop.pdop, dop.hdop, dop.vdop, dop.tdop] == pytest.approx(
        np.sqrt([q.sum(), q[:3].sum(), q[:2].sum(), q[2], q[3]])
    )
    assert not dop.upper_bound


def test_used_satellite_without_direction_sets_upper_bound_and_stops_training():
    records = filter_records(
        EpochRecord,
        compute_records(
            *[
                build_gga(START_S + n) + build_gsa([*USED, 9]) + build_gsv([*SKY, (9, "", "", 40)])
                for n in range(90)
            ]
        ),
    )
    assert (records[-1].dop.upper_bound, records[-1].model_updates) == (True, 0)


@pytest.mark.parametrize("sky", [SKY[:3], [(n, 30, 70 * n, 40) for n in range(1, 6)]])
def test_dop_is_none_for_singular_geometry(sky):
    assert (
        compute_records(build_gga(START_S) + build_gsa([sat[0] for sat in sky]) + build_gsv(sky))[0].dop
        is None
    )


def test_coasts_without_satellite_data():
    records = filter_records(
        EpochRecord,
        compute_records(build_rmc(START_S), build_rmc(START_S + 1), build_rmc(START_S + 2, "V", "N")),
    )
    assert (records[0].satellites.in_view, records[0].satellites.used, records[0].gdop_forecast) == (
        None,
    ) * 3
    assert records[2].drift.radius95_m > 0


def test_emits_limit_warning_exceeded_and_cleared_once_in_order():
    records = compute_records(*build_nmea_cycles(400, lost=range(5, 399)), limit_m=150.0, warn_s=5.0)
    warning, exceeded, cleared = filter_records(LimitEvent, records)
    assert (cleared.event, cleared.t_s) == ("limit_cleared", 399)
    assert (warning.event, exceeded.event) == ("limit_warning", "limit_exceeded")
    assert exceeded.t_s - warning.t_s == pytest.approx(warning.seconds_to_limit, abs=1)
    assert warning.radius95_m < 150 <= exceeded.radius95_m


@pytest.mark.parametrize(("jump_deg", "outside"), [(0, False), (0.0003, True)])
def test_outage_end_reports_error_against_first_fix(jump_deg, outside):
    (end,) = filter_records(
        OutageEnd,
        compute_records(
            *build_nmea_cycles(30, lost=range(20, 30)),
            build_nmea_cycle(START_S + 30, lat_deg=48.5 + jump_deg),
            vehicle="fixed",
        ),
    )
    assert end.true_error_m == pytest.approx(jump_deg * 111_200, abs=5)
    assert (end.duration_s, end.outside_radius, end.basis) == (10, outside, "coast")
    assert end.gdop_forecast.low <= end.true_gdop <= end.gdop_forecast.high
