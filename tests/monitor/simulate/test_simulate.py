import tracemalloc
from collections import deque
from itertools import islice

import numpy as np
import pynmea2
import pytest

from navwatch.config.errors import InputError
from navwatch.config.scenario import list_built_in_scenarios, load_scenario
from navwatch.models.dop import compute_exact_dops
from navwatch.models.earth import compute_distance_m, compute_offset_m
from navwatch.models.inertial.propagation import radius95_m
from navwatch.monitor.simulate import load_scenario_feed
from navwatch.monitor.simulate.route import Route
from navwatch.monitor.unit_models import load_budget
from tests.feeds import decode_epochs
from tests.replays import call_main
from tests.support import ROOT, parse_json_lines

VEHICLE = "[vehicle]\nlat_deg = 50\nlon_deg = 8\n"


@pytest.fixture
def scenario(tmp_path):
    def write_scenario(text):
        (tmp_path / "scenario.toml").write_text(text)
        return str(tmp_path / "scenario.toml")

    return write_scenario


def simulate_bytes(name, epoch_count=None):
    return b"".join(data for _, data in islice(load_scenario_feed(name), epoch_count))


@pytest.mark.parametrize("name", list_built_in_scenarios())
def test_built_in_scenario_is_valid_nmea_and_deterministic(name):
    data = simulate_bytes(name, 320)
    assert data == simulate_bytes(name, 320)
    for line in set(data.decode().splitlines()):
        assert len(line) <= 80
        pynmea2.parse(line, check=True)
    for epoch in decode_epochs(data)[:200:7]:
        assert compute_exact_dops(epoch.sky, epoch.used)[1] == pytest.approx(
            epoch.receiver_dop.pdop, abs=0.0051
        )


def test_published_scenario_matches_published_experiment():
    epochs = decode_epochs(simulate_bytes("published"))
    assert [epoch.t_s for epoch in epochs] == list(range(0, 86_400, 60))
    assert [epoch.fix for epoch in epochs] == ["gnss"] * 720 + ["none"] * 720
    assert all(epoch.used == epoch.sky.listed for epoch in epochs[:720])
    assert (
        min(
            azimuth_elevation[1]
            for epoch in epochs
            for azimuth_elevation in epoch.sky.directions_deg.values()
        )
        == 5
    )


def test_full_turn_is_circle_displaced_by_current(scenario):
    legs = (
        "speed_mps = 10\ncurrent_mps = 1\ncurrent_to_deg = 90\nlegs = [{duration_s = 400, turn_deg = 360}]\n"
    )
    telemetry = (
        '[telemetry]\nsentences = ["HDT", "ROT", "VHW", "VBW", "PASHR"]\n[receiver]\nrange_sigma_m = 0\n'
    )
    epochs = decode_epochs(simulate_bytes(scenario(f"duration_s = 401\n{VEHICLE}{legs}{telemetry}")))
    diameter_m = 4000 / np.pi
    assert compute_offset_m(50, 8, epochs[200].lat_deg, epochs[200].lon_deg) == pytest.approx(
        (0, diameter_m + 200), abs=0.5
    )
    assert compute_offset_m(50, 8, epochs[400].lat_deg, epochs[400].lon_deg) == pytest.approx(
        (0, 400), abs=0.5
    )
    south = epochs[200]
    assert (south.motion.log_speed_mps, south.motion.turn_rate_deg_s) == pytest.approx((10, 0.9), abs=0.01)
    assert south.motion.heading_deg == pytest.approx(180, abs=1)
    assert south.motion.ground_speed_mps == pytest.approx(south.speed_mps, abs=0.03)
    assert south.motion.track_deg == pytest.approx(south.course_deg, abs=1)


def test_crosses_antimeridian_and_midnight_continuously(scenario):
    text = "start = 2024-12-31T23:59:58\nduration_s = 4\nperiod_s = 0.1\n"
    epochs = decode_epochs(
        simulate_bytes(
            scenario(f"{text}[vehicle]\nlat_deg=0\nlon_deg=179.998\nheading_deg=90\nspeed_mps=100")
        )
    )
    assert [epoch.t_s for epoch in epochs] == [n / 10 for n in range(40)]
    assert epochs[20].utc == "2025-01-01T00:00:00.000Z"
    assert epochs[-1].lon_deg < 0
    assert compute_distance_m(0, 179.998, epochs[-1].lat_deg, epochs[-1].lon_deg) == pytest.approx(390, abs=8)


def test_obstacles_raise_dop_and_tunnel_removes_fix(scenario):
    obstacles = "{to_deg=180, height_deg=50, start_s=1, duration_s=1}, {start_s=2, duration_s=1}"
    sky = f'[sky]\norbits = ["gps", "glonass", "galileo", "beidou"]\nmask_deg = 10\nobstacles = [{obstacles}]'
    clear, obstructed, tunnel, after_tunnel = decode_epochs(
        simulate_bytes(scenario(f"duration_s = 4\n{VEHICLE}{sky}"))
    )
    directions = clear.sky.directions_deg
    assert {sat // 1000 for sat in clear.used} == {1, 2, 3, 4}
    assert min(el for _, el in directions.values()) >= 10
    assert (
        obstructed.used == {sat for sat, (az, el) in directions.items() if az > 180 or el > 50} < clear.used
    )
    assert obstructed.receiver_dop.pdop > clear.receiver_dop.pdop
    assert (tunnel.fix, tunnel.tracked, tunnel.sky.listed) == ("none", set(), clear.sky.listed)
    assert after_tunnel.used == clear.used


def test_ins_drift_matches_error_budget(scenario):
    text = 'duration_s=6000\nperiod_s=10\nrepeat_s=40\nunit="industrial"\noutages=["10+30:dead_reckoning"]\n'
    path = scenario(f"{text}{VEHICLE}[receiver]\nrange_sigma_m = 0")
    errors_m = [
        compute_distance_m(50, 8, epoch.lat_deg, epoch.lon_deg)
        for epoch in decode_epochs(simulate_bytes(path))[3::4]
    ]
    radius_m = radius95_m(load_budget("industrial"), Route(load_scenario(path)).build_path(np.arange(31.0)))[
        -1
    ]
    assert len(errors_m) == 150
    assert np.median(errors_m) / radius_m == pytest.approx(1.1774 / 2.4477, rel=0.15)  # Rayleigh's quantiles


def test_memory_is_independent_of_duration(scenario):
    def measure_peak_bytes(epoch_count):
        feed = load_scenario_feed(scenario(f"duration_s = 2592000\n{VEHICLE}"))
        tracemalloc.start()
        deque(islice(feed, epoch_count), maxlen=0)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return peak

    assert measure_peak_bytes(3000) < 1.2 * measure_peak_bytes(700)


def test_orbit_file_is_resolved_relative_to_scenario(scenario, data, tmp_path):
    (tmp_path / "week.alm").write_bytes(
        b"\xef\xbb\xbf" + (data / "orbits" / "yuma-2016-03-31.alm").read_bytes()
    )
    recorded = decode_epochs((data / "receivers" / "skytraq-dgps.nmea").read_bytes())[-1]
    vehicle_table = f"[vehicle]\nlat_deg = {recorded.lat_deg}\nlon_deg = {recorded.lon_deg}\n"
    (simulated,) = decode_epochs(
        simulate_bytes(
            scenario(f'start = {recorded.utc}\nduration_s = 1\n{vehicle_table}[sky]\norbits = ["week.alm"]')
        )
    )
    common = simulated.sky.listed & recorded.sky.directions_deg.keys()
    assert len(common) >= 7
    assert all(
        abs(simulated.sky.directions_deg[sat][1] - recorded.sky.directions_deg[sat][1]) <= 1 for sat in common
    )


@pytest.mark.parametrize(
    ("text", "expected_message"),
    [
        (f"duration = 5\n{VEHICLE}", "Did you mean `duration_s`"),
        ("duration_s = 5\n[vehicle]\nlat_deg = 91\nlon_deg = 0", "lat_deg"),
        (f"duration_s = 5\nperiod_s = 0.015\n{VEHICLE}", "hundredths"),
        (f'duration_s = 5\noutages = ["soon"]\n{VEHICLE}', "not an outage"),
        (f'duration_s = 5\nunit = "best"\n{VEHICLE}', "best"),
        (f'duration_s = 5\n{VEHICLE}[sky]\norbits = ["gps", "gps"]', "twice"),
        (f'duration_s = 5\n{VEHICLE}[sky]\norbits = ["lost.alm"]', "lost.alm"),
        (f'duration_s = 9e6\nrepeat_s = 2\noutages = ["0+1"]\n{VEHICLE}', "over 200,000 outages"),
    ],
)
def test_rejects_invalid_scenario_with_cause(scenario, text, expected_message):
    with pytest.raises(InputError, match=expected_message):
        load_scenario_feed(scenario(text))


def test_command_accepts_position_duration_and_outage(tmp_path):
    call_main(
        tmp_path,
        "simulate",
        "boat",
        "--duration",
        9,
        "--lat",
        -33.9,
        "--lon",
        151.3,
        "--outage",
        "3+2",
        "-o",
        "a.nmea",
    )
    epochs = decode_epochs((tmp_path / "a.nmea").read_bytes())
    assert [epoch.t_s for epoch in epochs if epoch.fix == "gnss"] == [0, 1, 2, 5, 6, 7, 8]
    assert compute_distance_m(-33.9, 151.3, epochs[0].lat_deg, epochs[0].lon_deg) < 20


def test_command_writes_no_file_on_invalid_input(navwatch, tmp_path):
    text = navwatch("simulate", "city", "--show").stdout
    (tmp_path / "mine.toml").write_text(text)
    assert "overwritten" in navwatch("simulate", "mine.toml", "-o", "./mine.toml", status=2).stderr
    assert "lat_deg" in navwatch("simulate", "--lat", "nan", "-o", "a.nmea", status=2).stderr
    assert [path.read_text() for path in tmp_path.iterdir()] == [text]


def test_scenario_from_release_0_1_0_gives_same_trajectory():
    epochs = decode_epochs(simulate_bytes(str(ROOT / "tests" / "stored" / "0.1.0" / "scenario.toml")))
    assert [epoch.fix for epoch in epochs] == ["gnss"] * 240 + ["dead_reckoning"] * 240 + ["gnss"] * 120
    expected_deg = 46 + 10.26576 / 60, -2 - 39.20803 / 60
    assert compute_distance_m(*expected_deg, epochs[399].lat_deg, epochs[399].lon_deg) < 1


def test_faults_repeat_with_scenario_cycle(scenario):
    text = f'duration_s=9\nrepeat_s=4\nfaults=["1+2:jump=700"]\n{VEHICLE}[receiver]\nrange_sigma_m=0'
    offsets_m = [
        round(compute_distance_m(50, 8, epoch.lat_deg, epoch.lon_deg))
        for epoch in decode_epochs(simulate_bytes(scenario(text)))
    ]
    assert offsets_m == [0, 700, 700, 0, 0, 700, 700, 0, 0]


def test_open_ended_fault_is_not_repeated_with_scenario_cycle(scenario):
    text = f'duration_s=7\nrepeat_s=2\nfaults=["1+end:jump=700,ramp=2"]\n{VEHICLE}[receiver]\nrange_sigma_m=0'
    epochs = decode_epochs(simulate_bytes(scenario(text)))
    offsets_m = [round(compute_distance_m(50, 8, epoch.lat_deg, epoch.lon_deg)) for epoch in epochs]
    assert offsets_m == [0, 0, 350, 700, 700, 700, 700]


def test_flight_scenario_is_jammed_then_spoofed_then_recovers(watch_in_process):
    records = parse_json_lines(watch_in_process("--json").stdout)
    first_s = {record["event"]: record["t_s"] for record in reversed(records) if record["type"] == "event"}
    assert 220 < first_s["jamming_start"] < first_s["outage_start"] < first_s["outage_end"]
    verdicts = [record["trust"]["verdict"] for record in records if record["type"] == "epoch"]
    assert set(verdicts[420:480]) == {"rejected"}
    assert set(verdicts[:220] + verdicts[560:]) == {"trusted"}


@pytest.mark.parametrize("name", ["boat", "city", "published"])
def test_nominal_scenario_has_realistic_cn0_spread_and_no_false_alarm(name, watch_in_process):
    skies = [list(epoch.get_cn0_dbhz().values()) for epoch in decode_epochs(simulate_bytes(name, 280))]
    assert np.median([np.std(cn0_dbhz) for cn0_dbhz in skies]) >= 4
    records = parse_json_lines(watch_in_process(f"sim:{name}", "--json").stdout)
    assert {record["trust"]["verdict"] for record in records if record["type"] == "epoch"} == {
        "trusted",
        "none",
    }
    assert "jamming_start" not in {record.get("event") for record in records}
