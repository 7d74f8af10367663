from datetime import UTC, datetime

import numpy as np
import pynmea2
import pytest
from hypothesis import given
from hypothesis import strategies as st

from navwatch.models.errors import ModelError
from navwatch.models.orbits import JoinedOrbits, build_nominal_orbits, compute_directions_deg
from navwatch.models.orbits_text import parse_orbits
from navwatch.models.sky import System


def compute_separation_deg(az, el, other_az, other_el):
    az, el, other_az, other_el = map(np.radians, (az, el, other_az, other_el))
    cosine = np.sin(el) * np.sin(other_el) + np.cos(el) * np.cos(other_el) * np.cos(az - other_az)
    return np.degrees(np.arccos(np.clip(cosine, -1, 1)))


def read_last_sky(log, talker, system):
    """The time, position and directions at the end of a real log, read by pynmea2."""
    fix, observed = None, {}
    for line in log.read_text("latin-1").splitlines()[-150:]:
        try:
            message = pynmea2.parse(line, check=True)
        except pynmea2.ParseError:
            continue
        if isinstance(message, pynmea2.RMC) and message.status == "A":
            fix = message
        elif isinstance(message, pynmea2.GSV) and message.talker == talker:
            for number, el, az, _ in zip(*[iter(message.data[3:])] * 4, strict=False):
                if number and el and az and (int(el) or int(az)):
                    observed[system * 1000 + int(number)] = int(az), int(el)
    return fix.datetime.timestamp(), fix.latitude, fix.longitude, observed


@pytest.mark.parametrize(
    ("orbit_file", "log", "talker", "system"),
    [
        ("yuma-2016-03-31.alm", "receivers/rx210.nmea", "GP", System.GPS),
        ("yuma-2016-03-31.alm", "receivers/skytraq-fix.nmea", "GP", System.GPS),
        ("yuma-2016-03-31.alm", "receivers/skytraq-dgps.nmea", "GP", System.GPS),
        ("sem.al3", "receivers/skytraq-dgps.nmea", "GP", System.GPS),
        ("yuma-2019-11-29.txt", "trips/car-four-systems.nmea", "GP", System.GPS),
        ("gps.tle", "trips/car-four-systems.nmea", "GP", System.GPS),
        ("galileo.tle", "trips/car-four-systems.nmea", "GA", System.GALILEO),
        ("beidou.tle", "trips/car-four-systems.nmea", "GB", System.BEIDOU),
    ],
)
def test_directions_match_real_receiver_log(data, orbit_file, log, talker, system):
    orbits = parse_orbits((data / "orbits" / orbit_file).read_text())
    unix_s, lat_deg, lon_deg, observed = read_last_sky(data / log, talker, system)
    az, el = compute_directions_deg(orbits, unix_s, lat_deg, lon_deg)
    errors_deg = [
        compute_separation_deg(az[0, index], el[0, index], *observed[sat])
        for index, sat in enumerate(orbits.satellites)
        if sat in observed
    ]
    assert len(errors_deg) >= 6
    # Receivers give whole degrees, and the car's repeats each direction for two minutes.
    assert np.median(errors_deg) < (1.2 if "car" in log else 0.8), errors_deg


def test_nominal_constellation_has_global_coverage_and_sidereal_period():
    orbits = build_nominal_orbits()
    times_s = datetime(2024, 1, 1, tzinfo=UTC).timestamp() + np.arange(0, 86_400, 600.0)
    for lat_deg, lon_deg in (0, 0), (45, 179.9), (-60, -70), (90, 0):
        az, el = compute_directions_deg(orbits, times_s, lat_deg, lon_deg)
        assert 4 <= (el > 5).sum(axis=1).min() <= (el > 5).sum(axis=1).max() <= 12
        assert (
            compute_separation_deg(
                az, el, *compute_directions_deg(orbits, times_s + 86_164, lat_deg, lon_deg)
            ).max()
            < 0.2
        )


def test_max_elevation_at_pole_matches_inclination():
    _, el = compute_directions_deg(build_nominal_orbits(), np.arange(0, 43_200, 60.0), 90, 0)
    radius_m, inclination = 26_559_700, np.radians(55)
    max_elevation = np.arctan2(radius_m * np.sin(inclination) - 6_356_752, radius_m * np.cos(inclination))
    assert el.max() == pytest.approx(np.degrees(max_elevation), abs=0.01)


def test_moving_site_matches_fixed_sites():
    orbits = JoinedOrbits([build_nominal_orbits(), build_nominal_orbits(System.GALILEO)])
    az, el = compute_directions_deg(orbits, [0, 500], [10, -40], [20, 170], [0, 9000])
    assert len(set(orbits.satellites)) == az.shape[1] == 48
    np.testing.assert_allclose(
        np.array([az[1:], el[1:]]), compute_directions_deg(orbits, 500, -40, 170, 9000)
    )


def test_excludes_unhealthy_satellites(data):
    text = (data / "orbits" / "yuma-week-0.txt").read_text()
    assert 1001 in parse_orbits(text).satellites
    assert 1001 not in parse_orbits(text.replace("   000\n", "   063\n", 1)).satellites


def test_assigns_numbers_to_all_unnumbered_elements(data):
    assert parse_orbits((data / "orbits" / "glonass.tle").read_text()).satellites == tuple(range(2001, 2026))


@pytest.mark.parametrize("name", ["yuma-week-0.txt", "sem.al3", "gps.tle"])
def test_rejects_truncated_file(data, name):
    with pytest.raises(ModelError, match="Download the file again"):
        parse_orbits((data / "orbits" / name).read_text()[:950])


@pytest.mark.parametrize("name", ["yuma-week-0.txt", "sem.al3", "gps.tle"])
@given(
    offset=st.integers(0, 1200),
    deleted_count=st.integers(0, 60),
    inserted=st.text("0123456789.-E: \nx²", max_size=5),
)
def test_corrupt_file_parses_or_raises_model_error(data, name, offset, deleted_count, inserted):
    text = (data / "orbits" / name).read_text()
    try:
        orbits = parse_orbits(text[:offset] + inserted + text[offset + deleted_count :])
    except ModelError:
        return
    assert orbits.compute_positions_m(np.array([1.6e9])).shape == (1, len(orbits.satellites), 3)
