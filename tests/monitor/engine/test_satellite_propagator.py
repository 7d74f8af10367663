import numpy as np
import pytest

from benchmarks.satellite_propagation import compute_angle_deg, measure_errors_deg
from navwatch.config.errors import InputError
from navwatch.models.orbits import compute_directions_deg
from navwatch.models.sky import NO_SKY, Sky
from navwatch.monitor.engine.geometry.satellite_propagator import SatellitePropagator
from navwatch.monitor.epoch import Epoch
from navwatch.monitor.store.orbits import load_orbits
from tests.feeds import decode_epochs

APRIL_2016_S, APRIL_2020_S = 1_459_500_000, 1_585_700_000


def compute_reference_sky(orbit_file, unix_s):
    orbits = load_orbits(orbit_file)
    az, el = compute_directions_deg(orbits, unix_s, 52, 5)
    directions = {
        sat: (round(a), round(e)) for sat, a, e in zip(orbits.satellites, az[0], el[0], strict=True) if e > 5
    }
    return Sky(frozenset(directions), directions)


def make_fix(t_s, sky, start_unix_s=APRIL_2016_S):
    return Epoch(t_s, unix_s=start_unix_s + t_s, fix="gnss", lat_deg=52, lon_deg=5, sky=sky)


def make_silent_epoch(t_s):
    return Epoch(t_s, is_silent=True)


@pytest.fixture
def yuma(data):
    return data / "orbits" / "yuma-2016-03-31.alm"


def test_fitted_tracks_match_later_real_observations(data):
    rows = measure_errors_deg(
        decode_epochs((data / "trips" / "weak-signal-1.nmea").read_bytes()), ages_s=[900], interval_s=400
    )[900]
    predicted_deg, held_deg = np.median(rows, axis=0)
    assert len(rows) > 50
    assert predicted_deg < 1 < 5 < held_deg


def test_almanac_predicts_rising_satellites(yuma):
    first, later = compute_reference_sky(yuma, APRIL_2016_S), compute_reference_sky(yuma, APRIL_2016_S + 7200)
    with_almanac, without_almanac = SatellitePropagator(load_orbits(yuma)), SatellitePropagator(None)
    for propagator in with_almanac, without_almanac:
        propagator.observe_sky(make_fix(0, first))
    predicted = with_almanac.predict_sky(make_silent_epoch(7200))
    assert later.listed - first.listed
    assert predicted.listed >= later.listed and len(predicted.listed - later.listed) <= 1
    assert (
        max(
            compute_angle_deg(predicted.directions_deg[sat], azimuth_elevation)
            for sat, azimuth_elevation in later.directions_deg.items()
        )
        < 0.75
    )
    assert without_almanac.predict_sky(make_silent_epoch(7200)).listed < first.listed
    assert without_almanac.predict_sky(make_silent_epoch(86_400)) is NO_SKY


def test_matches_unnumbered_tles_to_receiver_ids_by_direction(data):
    tle = data / "orbits" / "glonass.tle"
    first, later = (compute_reference_sky(tle, APRIL_2020_S + t_s).directions_deg for t_s in (0, 1800))
    receiver_ids = {sat: 2001 + (sat + 7) % 25 for sat in first}
    propagator = SatellitePropagator(load_orbits(tle))
    propagator.observe_sky(
        make_fix(
            0,
            Sky(frozenset(receiver_ids.values()), {receiver_ids[sat]: first[sat] for sat in first}),
            APRIL_2020_S,
        )
    )
    predicted = propagator.predict_sky(make_silent_epoch(1800)).directions_deg
    assert (
        max(
            compute_angle_deg(predicted[receiver_ids[sat]], later[sat]) for sat in first.keys() & later.keys()
        )
        < 0.75
    )


def test_ignores_mismatched_almanac_and_warns_once(yuma, data, caplog):
    propagators = (
        SatellitePropagator(load_orbits(data / "orbits" / "yuma-2019-11-29.txt")),
        SatellitePropagator(None),
    )
    for t_s in 0, 2000:
        for propagator in propagators:
            propagator.observe_sky(make_fix(t_s, compute_reference_sky(yuma, APRIL_2016_S + t_s)))
        mismatched_sky, fitted_sky = (
            propagator.predict_sky(make_silent_epoch(t_s + 600)) for propagator in propagators
        )
        assert mismatched_sky.directions_deg == fitted_sky.directions_deg
    assert len(caplog.messages) == 1 and "does not match" in caplog.text


def test_almanac_supplies_directions_when_receiver_reports_none(yuma):
    truth = compute_reference_sky(yuma, APRIL_2016_S)
    listed = frozenset(sorted(truth.listed)[:5])
    sky = SatellitePropagator(load_orbits(yuma)).predict_sky(make_fix(0, Sky(listed, {})))
    assert sky.listed == listed
    assert max(compute_angle_deg(sky.directions_deg[sat], truth.directions_deg[sat]) for sat in listed) < 0.75
    assert (
        not SatellitePropagator(load_orbits(yuma))
        .predict_sky(make_fix(0, Sky(listed, {}), APRIL_2020_S))
        .directions_deg
    )


def test_caches_sky_until_refresh_and_keeps_geostationary_satellites_fixed():
    propagator, sky = (
        SatellitePropagator(None),
        Sky(frozenset((1005, 7123)), {1005: (100, 50), 7123: (160, 30)}),
    )
    propagator.observe_sky(make_fix(0, sky))
    assert propagator.predict_sky(make_silent_epoch(3)) is sky
    propagated = propagator.predict_sky(make_silent_epoch(600))
    assert propagator.predict_sky(make_silent_epoch(601)) is propagated
    assert propagated.directions_deg[7123] == (160, 30) != propagated.directions_deg[1005] != (100, 50)


def test_rejects_invalid_almanac_and_names_file(tmp_path):
    (tmp_path / "page.alm").write_text("<html>Not found</html>")
    with pytest.raises(InputError, match=r"page\.alm: it is not a YUMA"):
        load_orbits(tmp_path / "page.alm")
