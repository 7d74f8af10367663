"""The accuracy, DOPs and status that a receiver reports."""

import numpy as np
import pytest

from navwatch.monitor.decode.nmea.error_estimates import compute_circle_sigma_m
from navwatch.monitor.engine.estimation.drift_estimator import compute_fix_radius95_m
from tests.feeds import (
    NOON_S,
    build_gga,
    build_gsa,
    build_nmea_cycle,
    build_rmc,
    decode_epochs,
    format_position,
)
from tests.support import encode_sentence

START_S = NOON_S


def build_custom_gga(second, quality=1, used="08", hdop="1.0"):
    position = format_position(48.5, -3.25) if quality else ",,,"
    return encode_sentence(f"GPGGA,1200{second:02},{position},{quality},{used},{hdop},30,M,50,M,,")


def build_gst(major, minor, north, east):
    return encode_sentence(f"GPGST,120000,1,{major},{minor},45,{north},{east},3")


def test_saturated_hdop_gives_largest_radius():
    epochs = decode_epochs(
        *[build_custom_gga(n, hdop=hdop) for n, hdop in enumerate(["1", "98", "99.99", "176"])]
    )
    radii_m = [compute_fix_radius95_m(epoch) for epoch in epochs]
    assert radii_m == sorted(set(radii_m))


def test_saturated_hdop_is_unknown_without_fix():
    assert decode_epochs(build_custom_gga(0, quality=0, hdop="99.99"))[0].receiver_dop is None


def test_ignores_hdop_of_unused_system():
    unused = encode_sentence("GNGSA,A,1,,,,,,,,,,,,,99.99,99.99,99.99,2")
    (epoch,) = decode_epochs(build_gga(START_S), unused, build_gsa(talker="GN", system=1))
    assert (epoch.receiver_dop.hdop, epoch.status) == (1.2, None)


def test_saturated_gga_hdop_overrides_stale_gsa():
    assert (
        decode_epochs(build_custom_gga(0), build_gsa(), build_custom_gga(1, hdop="99.9"))[1].receiver_dop.hdop
        == 99.9
    )


@pytest.mark.parametrize("later_fields", [{"quality": 1}, {"quality": 6}, {"quality": 4, "hdop": "25"}])
def test_accuracy_expires_when_fix_quality_changes(later_fields):
    epochs = decode_epochs(
        build_custom_gga(0, 4),
        build_gst("", "", 0.01, 0.01),
        build_custom_gga(1, 4),
        build_custom_gga(2, **later_fields),
    )
    assert [epoch.position_sigma_m for epoch in epochs] == [0.01, 0.01, None]


@pytest.mark.parametrize("minor_m", [0, 2, 10, 20, 30, 40])
def test_radius_contains_95_percent_of_error_ellipse(minor_m):
    errors_m = np.random.default_rng(0).standard_normal((200_000, 2)) * (40, minor_m)
    radius_m = 2.4477 * compute_circle_sigma_m((40, minor_m), (None, None))
    assert radius_m == pytest.approx(np.quantile(np.hypot(*errors_m.T), 0.95), rel=0.01)


def test_uses_gst_ellipse_unless_inconsistent_with_axis_sigmas():
    assert compute_fix_radius95_m(
        decode_epochs(build_gga(START_S), build_gst(40, 2, 28.3, 28.3))[0]
    ) == pytest.approx(78.4, abs=0.2)
    assert decode_epochs(build_gga(START_S), build_gst(22, 10, 0.4, 0.6))[0].position_sigma_m == 0.6
    assert decode_epochs(build_gga(START_S), build_gst(1, 1, 4, 6))[0].position_sigma_m == 6


@pytest.mark.parametrize(("letter", "unsafe"), [("S", False), ("U", True), ("C", None), ("V", None)])
def test_navigational_status_sets_unsafe_flag(letter, unsafe):
    (epoch,) = decode_epochs(build_rmc(START_S, mode=f"A,{letter}"))
    assert (epoch.fix, epoch.status and epoch.status.unsafe) == ("gnss", unsafe)


@pytest.mark.parametrize(
    ("error_m", "failed", "unsafe"), [(900, "03", True), (1.5, "03", None), (90, "", None)]
)
def test_gbs_failed_satellite_is_unsafe_only_with_large_error(error_m, failed, unsafe):
    (epoch,) = decode_epochs(
        build_rmc(START_S), encode_sentence(f"GPGBS,120000,{error_m},1,3,{failed},,-21.4,3.8")
    )
    assert (epoch.status and epoch.status.unsafe, epoch.position_sigma_m) == (unsafe, unsafe and error_m)


def decode_no_solution_flags(*lines):
    return [bool(epoch.status and epoch.status.no_solution) for epoch in decode_epochs(*lines)]


def test_zero_used_count_sets_no_solution_only_after_nonzero_count():
    assert decode_no_solution_flags(
        build_custom_gga(0), build_custom_gga(1, used="00"), build_custom_gga(2, used="")
    ) == [False, True, False]
    assert decode_no_solution_flags(build_custom_gga(0, used="00"), build_custom_gga(1, used="00")) == [
        False,
        False,
    ]


def test_gsa_mode_1_sets_no_solution():
    assert decode_no_solution_flags(
        build_rmc(START_S), build_gsa(), build_rmc(START_S + 1), build_gsa([])
    ) == [False, True]


def test_origin_position_sets_no_solution_after_fix_near_origin():
    zeros = [build_nmea_cycle(START_S + n, lat_deg=0, lon_deg=0) for n in (1, 2)]
    assert decode_no_solution_flags(build_nmea_cycle(START_S, lat_deg=0.5, lon_deg=0.5), *zeros) == [
        False,
        True,
        True,
    ]
    assert (
        decode_no_solution_flags(build_nmea_cycle(START_S, lat_deg=0.0001, lon_deg=0), *zeros) == [False] * 3
    )


def test_zero_used_count_that_gsa_contradicts_sets_no_solution_from_second_cycle():
    empty_gsa = encode_sentence("GPGSA,A,3,,,,,,,,,,,,,2.1,1.2,1.7")
    cycles = [build_custom_gga(t_s, used="00") + empty_gsa for t_s in (1, 2)]
    assert decode_no_solution_flags(build_custom_gga(0) + build_gsa(), *cycles) == [False, False, True]
