"""Reproduces the published GDOP experiment through `watch`, on NMEA generated independently of navwatch."""

import numpy as np
import pytest

from tests.feeds import build_gga, build_gsa, build_gsv
from tests.skies import compute_reference_dops, iterate_orbit_skies
from tests.support import parse_json_lines

MINUTES = np.arange(1440)


def simulate_day(site, lists_low, low_tracked, cn0_in_outage):
    """Yields each minute's sentences and exact DOPs."""
    rng = np.random.default_rng(0)
    for minute, (listed, true_elevations) in zip(
        MINUTES, iterate_orbit_skies(60.0 * MINUTES, *site), strict=True
    ):
        # If only the listed elevation indicates use, the simulated receiver applies its mask to that rounded
        # value.
        used = [sat for sat in listed if (listed[sat][1] if low_tracked else true_elevations[sat]) > 5]
        has_fix = minute < 720
        tracked = (listed if low_tracked else used) if has_fix or cn0_in_outage else ()
        sky = [
            (sat % 1000, elevation, azimuth, rng.integers(20, 50) if sat in tracked else "")
            for sat, (azimuth, elevation) in listed.items()
            if lists_low or sat in used
        ]
        prns = [sat % 1000 for sat in used] if has_fix else []
        sentences = (
            build_gga(60 * minute, int(has_fix), *site, used_count=len(prns))
            + build_gsa(prns)
            + build_gsv(sky)
        )
        yield sentences, compute_reference_dops(listed[sat] for sat in used)


def run_watch(navwatch, log, minutes):
    """Read from a file, because a pipe is a live feed, where a stall under load would end an epoch early."""
    sentences, exact = zip(*minutes, strict=True)
    log.write_bytes(b"".join(sentences))
    records = parse_json_lines(navwatch("watch", log, "--json").stdout)
    return [record for record in records if record["type"] == "epoch"], np.array(exact)


@pytest.mark.parametrize(
    ("site", "lists_low", "low_tracked", "cn0_in_outage"),
    [
        ((34.2, 108.9), False, False, True),
        ((89.9, 0.0), False, False, False),
        ((-52.0, -70.0), True, False, True),
        ((0.0, 179.0), True, True, True),
        ((61.0, 10.0), True, True, False),
    ],
)
def test_outage_forecasts_are_within_published_residual(
    navwatch, tmp_path, site, lists_low, low_tracked, cn0_in_outage
):
    epochs, exact = run_watch(
        navwatch, tmp_path / "day.nmea", simulate_day(site, lists_low, low_tracked, cn0_in_outage)
    )
    assert [epoch["mode"] for epoch in epochs] == ["training"] * 720 + ["prediction"] * 720
    forecasts = [[epoch["gdop_forecast"]["value"], *epoch["dop_forecast"].values()] for epoch in epochs]
    assert abs(np.array(forecasts) - exact)[60:].max() < 0.005
    updates = np.array([epoch["model_updates"] for epoch in epochs])
    assert (np.diff(updates[:720:60]) > 0).all()
    assert (updates[720:] == updates[719]).all()


def test_satellite_at_elevation_mask_does_not_degrade_other_forecasts(navwatch, tmp_path):
    """With integer elevations and no C/N0, a satellite listed at 5° may be above or below the 5° mask."""
    epochs, exact = run_watch(
        navwatch, tmp_path / "day.nmea", simulate_day((-4.66, -157.55), True, False, False)
    )
    errors = abs(np.array([epoch["gdop_forecast"]["value"] for epoch in epochs]) - exact[:, 0])[720:]
    assert (errors < 0.005).mean() > 0.85 and errors.max() < 1.5
