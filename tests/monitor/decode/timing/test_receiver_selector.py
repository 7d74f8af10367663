"""Two receivers on one multiplexer."""

import pytest

from tests.feeds import NOON_S, SKY, build_gga, build_gsa, build_gsv, build_rmc, decode_epochs

SECONDARY_SKY = [(2, 50, 50, 30), (3, 20, 200, 30)]


def build_cycle(tod_s, talker, fix, lat_deg, sky):
    lines = build_rmc(tod_s, *("AA" if fix else "VN"), lat_deg, talker=talker) + build_gga(
        tod_s, int(fix), lat_deg, talker=talker
    )
    return lines + build_gsa([sat[0] for sat in sky] if fix else [], talker) + build_gsv(sky)


def build_primary_cycle(n, fix=True):
    return build_cycle(NOON_S + n, "GP", fix, 48.5, SKY)


SECONDARY_TALKERS_AND_OFFSETS = [
    ("GN", 0),
    ("GN", 0.3),
    ("II", -2),
    ("II", 3600),
    ("GP", 0.2),
    ("GP", 0),
    ("GP", -7),
]


@pytest.mark.parametrize(("talker", "offset_s"), SECONDARY_TALKERS_AND_OFFSETS)
@pytest.mark.parametrize("secondary_has_fix", [True, False])
@pytest.mark.parametrize("secondary_first", [False, True])
def test_selects_one_of_two_receivers(talker, offset_s, secondary_has_fix, secondary_first):
    pairs = [
        (
            build_primary_cycle(n),
            build_cycle(NOON_S + n + offset_s, talker, secondary_has_fix, 48.6, SECONDARY_SKY),
        )
        for n in range(40)
    ]
    epochs = decode_epochs(*[part for pair in pairs for part in (pair[::-1] if secondary_first else pair)])
    steady_state_epochs = epochs[10:-1]
    assert 38 <= len(epochs) <= 42
    assert "gnss none" not in " ".join(epoch.fix for epoch in epochs)
    assert {(epoch.fix, epoch.lat_deg, len(epoch.sky.listed)) for epoch in steady_state_epochs} in (
        {("gnss", 48.5, 6)},
        {("gnss", 48.6, 2)},
    )
    assert not any(epoch.after_gap for epoch in epochs)
    assert epochs[-1].t_s < 45


@pytest.mark.parametrize("primary_goes_silent", [True, False])
def test_fails_over_to_secondary_receiver(primary_goes_silent):
    lines = []
    for n in range(40):
        lines += [
            b"" if n >= 20 and primary_goes_silent else build_primary_cycle(n, n < 20),
            build_cycle(NOON_S + n, "GN", True, 48.6, SECONDARY_SKY),
        ]
    epochs = decode_epochs(*lines)
    assert {epoch.fix for epoch in epochs} == {"gnss"}
    assert [epochs[15].lat_deg, epochs[-1].lat_deg] == [48.5, 48.6]
    assert epochs[-1].t_s == pytest.approx(39, abs=1)


def test_fix_loss_on_both_receivers_is_one_outage():
    lines = [
        build_primary_cycle(n, not 20 <= n < 30)
        + build_cycle(NOON_S + n, "GN", not 20 <= n < 30, 48.6, SECONDARY_SKY)
        for n in range(40)
    ]
    assert [(epoch.t_s, epoch.fix) for epoch in decode_epochs(*lines)] == [
        (n, "none" if 20 <= n < 30 else "gnss") for n in range(40)
    ]


def test_accepts_talker_change():
    epochs = decode_epochs(
        *[
            build_cycle(NOON_S + n, "GN" if n not in (4, 8, 9, 10, 11) else "GP", True, 48.5, SKY)
            for n in range(16)
        ]
    )
    assert [epoch.t_s for epoch in epochs] == list(range(16))


def build_moving_rmc(n, talker="GP", fix=True, frozen_from=99, offset_s=0, lon_deg=-3.25):
    position = {"lat_deg": 48 + min(n, frozen_from) / 21_600, "lon_deg": lon_deg}
    return build_rmc(NOON_S + n + offset_s, *("AA" if fix else "VN"), talker=talker, knots=10, **position)


def test_reports_secondary_receiver_and_its_name_after_failover():
    epochs = decode_epochs(
        *[
            build_moving_rmc(n, fix=n < 20) + build_moving_rmc(n, "GN", offset_s=0.5, lon_deg=-3)
            for n in range(30)
        ]
    )
    assert {
        (epoch.receiver, epoch.secondary.receiver, epoch.secondary.lon_deg, epoch.t_s - epoch.secondary.t_s)
        for epoch in epochs[5:19]
    } == {("main", "GN", -3, 0.5)}
    assert {(epoch.receiver, epoch.lon_deg, epoch.secondary) for epoch in epochs[22:]} == {("GN", -3, None)}


@pytest.mark.parametrize("goes_silent", [False, True])
@pytest.mark.parametrize(("talker", "offset_s"), [("II", 0), ("II", 0.4), ("GN", 0)])
def test_stale_position_from_repeater_does_not_end_outage(goes_silent, talker, offset_s):
    lines = []
    for n in range(60):
        is_fix_lost = 20 <= n < 40
        primary = b"" if is_fix_lost and goes_silent else build_moving_rmc(n, fix=not is_fix_lost)
        lines += [
            primary,
            build_moving_rmc(n, talker, frozen_from=19 if is_fix_lost else 99, offset_s=offset_s),
        ]
    epochs = decode_epochs(*lines)
    assert {epoch.fix for epoch in epochs if 20 <= epoch.t_s < 40} == {"none"}
    assert {epoch.fix for epoch in epochs if not 19 < epoch.t_s < 42} == {"gnss"}
    assert all(
        epoch.secondary.lat_deg >= epoch.lat_deg - 1e-4 and talker == "GN"
        for epoch in epochs
        if epoch.secondary
    )
    assert (epochs[-1].t_s, epochs[-1].receiver) == (59, "main")


@pytest.mark.parametrize(
    ("resolution_s", "period_s", "start_s"), [(10, 2, 0), (10, 2, 8), (10, 1, 3), (60, 1, 0)]
)
def test_coarse_clock_gives_one_fix_for_each_timestamp(resolution_s, period_s, start_s):
    cycles = [
        build_cycle(NOON_S + t_s - t_s % resolution_s, "EC", True, 48.5 + 3e-5 * t_s, SKY)
        for t_s in range(start_s, 8 * resolution_s, period_s)
    ]
    epochs = decode_epochs(*cycles)
    assert [(epoch.t_s, epoch.fix, epoch.after_gap) for epoch in epochs] == [
        (resolution_s * n, "gnss", False) for n in range(8)
    ]
