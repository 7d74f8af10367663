"""The signal tests that need C/N0 by band, elevations, RF levels or a network position."""

from copy import replace
from functools import cache, partial
from math import radians, sin
from random import Random

import pytest

import navwatch
from navwatch.models.sky import Sky
from navwatch.monitor.epoch import NetworkPosition, ReceiverStatus, RfLevels
from navwatch.monitor.tracked_signals import TrackedSignals
from tests.tracks import MonitorRun, restart_monitor, run_monitor, shift_position, simulate_track

TRACK = simulate_track(1000)
SYSTEM_BY_BAND = {"GPS L1": 1, "GPS L2": 1, "GLONASS L1": 2, "Galileo E1": 3, "Galileo E5b": 3}
ELEVATIONS_DEG = (16, 22, 30, 38, 47, 55, 66, 80)
POWER_OFFSETS_DB = (3, -4, 2, -2, 4, -3, -1, 2)
SKY_DIRECTIONS_DEG = {
    1000 * system + number: (45.0 * number, float(elevation_deg))
    for system in (1, 2, 3)
    for number, elevation_deg in enumerate(ELEVATIONS_DEG, 1)
}
SECONDARY_BANDS = ("GPS L2", "Galileo E5b")


def build_epochs(start_s=0, end_s=0, losses_db=None, simulated=(), unlisted_system=None, has_fix=True):
    """In the interval, `losses_db` applies by band (`None` removes it), and `simulated` has no offsets."""
    rng, epochs = Random(1), []
    for epoch in TRACK:
        is_active, cn0_by_band = start_s <= epoch.t_s < end_s, {}
        for band, system in SYSTEM_BY_BAND.items():
            loss_db = (losses_db or {}).get(band, 0) if is_active else 0
            offset_scale = 0 if is_active and band in simulated else 1
            if loss_db is not None:
                cn0_by_band[band] = {
                    1000 * system + index + 1: 35 + 12 * sin(radians(elevation_deg)) - loss_db
                    + offset_scale * POWER_OFFSETS_DB[index] + rng.gauss(0, 0.3)
                    for index, elevation_deg in enumerate(ELEVATIONS_DEG)
                }  # fmt: skip
        directions_deg = {
            sat: direction_deg
            for sat, direction_deg in SKY_DIRECTIONS_DEG.items()
            if not (is_active and sat // 1000 == unlisted_system)
        }
        sky = Sky(frozenset(directions_deg), directions_deg)
        modified = replace(epoch, sky=sky, parse_signals=partial(TrackedSignals.from_dict, cn0_by_band))
        epochs.append(modified.copy_without_fix() if is_active and not has_fix else modified)
    return epochs


def get_jamming_flags(run, start_s=0, end_s=1e9):
    return {trust.jamming for trust in run.get_trusts(start_s, end_s)}


@pytest.mark.parametrize(
    "losses_db",
    [
        dict.fromkeys(SECONDARY_BANDS, 18),
        {"GLONASS L1": 25},
        {"GLONASS L1": None},
        dict.fromkeys(("Galileo E1", "Galileo E5b")),
    ],
)
def test_band_imbalance_is_jamming_and_names_its_bands(losses_db):
    run = MonitorRun(build_epochs(200, 400, losses_db))
    start, _ = run.get_events("jamming_start", "jamming_end")
    assert start.bands == tuple(losses_db) and all(band in start.message for band in losses_db)
    assert (get_jamming_flags(run, 210, 400), get_jamming_flags(run, 410)) == ({True}, {False})
    assert (run.get_verdicts(210, 400), run.get_verdicts(420)) == ({"suspect"}, {"trusted"})


def test_bands_that_fade_and_then_vanish_are_jamming():
    faded, vanished = (
        build_epochs(200, 400, dict.fromkeys(SECONDARY_BANDS, loss_db)) for loss_db in (20, None)
    )
    assert get_jamming_flags(MonitorRun(faded[:202] + vanished[202:300]), 210) == {True}


def test_disabled_bands_stay_disabled_after_their_systems_drop_out_briefly():
    disabled = build_epochs(200, 400, dict.fromkeys(SECONDARY_BANDS))
    dropout = build_epochs(200, 400, dict.fromkeys([*SECONDARY_BANDS, "GPS L1", "Galileo E1"]))
    run = MonitorRun(disabled[:300] + dropout[300:302] + disabled[302:400])
    assert (run.get_verdicts(), get_jamming_flags(run, 1)) == ({"trusted"}, {False})


@pytest.mark.parametrize("onset_s", range(100, 105))
def test_fix_lost_just_before_jamming_is_sampled_is_suspect(onset_s):
    epochs = build_epochs(onset_s, onset_s + 1, has_fix=False)[:130]
    for epoch in epochs:
        epoch.status = ReceiverStatus(noise_level=200.0 if epoch.t_s >= onset_s else 90.0)
    assert MonitorRun(epochs).get_verdicts(onset_s + 5) == {"suspect"}


def test_rise_of_two_bands_is_suspect_but_not_jamming():
    run = MonitorRun(build_epochs(200, 400, {"GPS L1": -17, "Galileo E1": -17}))
    assert (run.get_verdicts(210, 400), get_jamming_flags(run, 1)) == ({"suspect"}, {False})


@pytest.mark.parametrize(
    "change",
    [
        {"losses_db": dict.fromkeys(SYSTEM_BY_BAND, 16)},
        {"losses_db": dict.fromkeys(SECONDARY_BANDS)},
        {"losses_db": {"GLONASS L1": None}, "unlisted_system": 2},
    ],
    ids=["roof", "bands_disabled", "system_disabled"],
)
def test_attenuation_and_reconfiguration_raise_nothing(change):
    run = MonitorRun(build_epochs(200, 1000, **change))
    assert (run.get_verdicts(), get_jamming_flags(run, 1)) == ({"trusted"}, {False})


def test_deep_loss_with_a_continuous_fix_becomes_the_baseline():
    run = MonitorRun(build_epochs(200, 1000, dict.fromkeys(SYSTEM_BY_BAND, 22)))
    assert (get_jamming_flags(run, 210, 500), get_jamming_flags(run, 520)) == ({True}, {False})
    assert run.get_verdicts() == {"trusted"}


def test_deep_loss_without_a_fix_does_not_end_by_time():
    run = MonitorRun(build_epochs(200, 1000, dict.fromkeys(SYSTEM_BY_BAND, 22), has_fix=False))
    assert get_jamming_flags(run, 210) == {True}


def test_injected_jamming_lowers_every_band():
    run = run_monitor(build_epochs(), "200+100:jam", diagnostics=True)
    assert run.get_events("jamming_start")[0].bands == tuple(sorted(SYSTEM_BY_BAND))
    for level in run.records_by_time[230].signals.values():
        assert level.baseline_dbhz - level.cn0_dbhz == pytest.approx(25, abs=1.5)


def test_saved_baseline_detects_imbalance_from_the_first_fix():
    jammed = build_epochs(0, 100, dict.fromkeys(SECONDARY_BANDS, 18))[:100]
    restarted = restart_monitor(MonitorRun(build_epochs()[:200]).monitor)
    assert MonitorRun(jammed, monitor=restarted).get_verdicts() == {"suspect"}
    assert MonitorRun(jammed).get_verdicts() == {"trusted"}


@pytest.mark.parametrize(
    ("bands", "loss_db", "later_loss_db"),
    [(SECONDARY_BANDS, 18, 11), (SECONDARY_BANDS, 18, None), (SYSTEM_BY_BAND, 22, 10)],
)
def test_restart_continues_jamming_and_keeps_baseline_frozen(bands, loss_db, later_loss_db):
    """`later_loss_db` is too small to start a failure, and too large to end one."""
    run = MonitorRun(build_epochs(200, 300, dict.fromkeys(bands, loss_db))[:300])
    saved_baseline = run.monitor.export_state()["signals"]
    later = build_epochs(300, 400, dict.fromkeys(bands, later_loss_db))
    resumed = MonitorRun(later[305:400], monitor=restart_monitor(run.monitor))
    assert (resumed.get_verdicts(), get_jamming_flags(resumed)) == ({"suspect"}, {True})
    assert resumed.get_events("jamming_start")[0].bands == tuple(sorted(bands))
    assert resumed.monitor.export_state()["signals"]["means"]["band_levels_dbhz"] == {
        band: pytest.approx(mean) for band, mean in saved_baseline["means"]["band_levels_dbhz"].items()
    }
    recovered = MonitorRun(later[400:450], monitor=resumed.monitor)
    assert (recovered.get_verdicts(425), get_jamming_flags(recovered, 425)) == ({"trusted"}, {False})


@pytest.mark.parametrize(
    "change", [{"losses_db": dict.fromkeys(SECONDARY_BANDS, 18)}, {"simulated": ["GPS L1"]}]
)
def test_doubt_lasts_until_the_operator_accepts_the_fix(change):
    run = MonitorRun(build_epochs(100, 1000, **change), accept_at_s=900)
    assert (run.get_verdicts(110, 901), run.get_verdicts(901)) == ({"suspect"}, {"trusted"})


def test_cn0_that_follows_elevation_exactly_is_suspect():
    run = MonitorRun(build_epochs(200, 400, simulated=["GPS L1"]))
    assert (run.get_verdicts(210, 400), run.get_verdicts(420)) == ({"suspect"}, {"trusted"})
    assert "GPS L1" in run.get_events("trust_changed")[0].message


def make_cn0_mutable(epoch):
    """Return a dictionary from which `epoch` now takes its signals."""
    cn0_by_band = epoch.get_signals().to_dict()
    epoch.parse_signals = partial(TrackedSignals.from_dict, cn0_by_band)
    return cn0_by_band


def build_fading_epochs(low_duration_s, rise_db):
    """Over 100 s from 200 s, the GPS satellites' offsets from the fit fade out. They return as slowly."""
    epochs = build_epochs()
    for epoch in epochs:
        fraction = min(max(min(epoch.t_s - 200, 400 + low_duration_s - epoch.t_s) / 100, 0), 1)
        for band, cn0_dbhz in make_cn0_mutable(epoch).items():
            for sat, offset_db in zip(cn0_dbhz, POWER_OFFSETS_DB, strict=True):
                cn0_dbhz[sat] += fraction * (rise_db - offset_db * (band == "GPS L1"))
    return epochs


@pytest.mark.parametrize(
    ("low_duration_s", "rise_db", "first_suspect_s"), [(100, 0, None), (100, 7, 290), (500, 0, 590)]
)
def test_gradual_loss_of_scatter_needs_a_level_change_or_five_minutes(
    low_duration_s, rise_db, first_suspect_s
):
    events = MonitorRun(build_fading_epochs(low_duration_s, rise_db)).get_events("trust_changed")
    assert (events[0].t_s if events else None) == pytest.approx(first_suspect_s, abs=20)


def build_outlier_epochs():
    """All the scatter of GPS L1 comes from one satellite, which is not tracked from 200 s to 300 s."""
    epochs = build_epochs(0, 400, simulated=["GPS L1"])[:400]
    for epoch in epochs:
        cn0_by_band = make_cn0_mutable(epoch)
        cn0_by_band["GPS L1"][1004] -= 8
        if 200 <= epoch.t_s < 300:
            del cn0_by_band["GPS L1"][1004], cn0_by_band["GPS L2"][1004]
    return epochs


def test_loss_of_one_outlier_is_no_spoofing():
    assert MonitorRun(build_outlier_epochs()).get_verdicts(0) == {"trusted"}


@pytest.mark.parametrize(
    ("levels", "loss_db", "is_jamming"),
    [
        (RfLevels(70.0, 5000.0), 0, False),
        (RfLevels(70.0, 5000.0), 10, True),
        (RfLevels(50.0, 3000.0), 0, False),
        (RfLevels(50.0, 3000.0), 10, True),
        (RfLevels(50.0, 5000.0), 10, False),
        (RfLevels(None, None, -66.0), 10, True),
        (RfLevels(None, None, -61.0), 10, False),
    ],
)
def test_small_rise_of_rf_power_is_jamming_only_with_degraded_reception(levels, loss_db, is_jamming):
    epochs = build_epochs(100, 200, dict.fromkeys(SYSTEM_BY_BAND, loss_db))[:200]
    for epoch in epochs:
        epoch.status = ReceiverStatus(
            rf_levels={"L2/L5": levels if epoch.t_s >= 100 else RfLevels(50, 5000, -57)}
        )
    run = MonitorRun(epochs)
    assert get_jamming_flags(run, 105) == {is_jamming}
    assert [event.bands for event in run.get_events("jamming_start")] == [("L2/L5",)] * is_jamming


def add_network_positions(epochs, north_m, start_s, end_s):
    """Every 10 s of the interval, at `north_m` from the fix."""
    for epoch in epochs[start_s:end_s:10]:
        shifted = shift_position(epoch, north_m)
        epoch.network_position = NetworkPosition(shifted.lat_deg, shifted.lon_deg, 100.0)


def test_distant_network_position_is_suspect_until_it_agrees():
    epochs = build_epochs()[:600]
    add_network_positions(epochs, 2000, 0, 200)
    add_network_positions(epochs, 50_000, 200, 250)
    add_network_positions(epochs, 0, 500, 600)
    run = MonitorRun(epochs)
    verdicts = run.get_verdicts(0, 200), run.get_verdicts(200, 500), run.get_verdicts(511)
    assert verdicts == ({"trusted"}, {"suspect"}, {"trusted"})
    assert run.compute_error_m(220) == 0


def test_old_network_position_does_not_fail_a_vehicle_that_has_left():
    epochs = simulate_track(600, speed_mps=30.0)
    add_network_positions(epochs, 0, 0, 1)
    assert MonitorRun(epochs).get_verdicts() == {"trusted"}


@cache
def read_epoch_records(path):
    return [record for record in navwatch.watch(path) if isinstance(record, navwatch.EpochRecord)]


def read_trusts(path, start_s, end_s):
    return [record.trust for record in read_epoch_records(path) if start_s <= record.t_s <= end_s]


@pytest.mark.parametrize(
    ("name", "start_s", "end_s"),
    [
        ("interference/jammertest-car.ubx.gz", 714, 952),
        ("interference/gnsslogger-spoofed.txt.gz", 0, 12),
        ("attacks/phone-spoofed-weak.nmea", 0, 1e9),
    ],
)
def test_real_spoofed_fixes_are_never_trusted(data, name, start_s, end_s):
    assert {trust.verdict for trust in read_trusts(data / name, start_s, end_s)} - {"none"} == {"suspect"}


@pytest.mark.parametrize(
    ("name", "start_s", "end_s"), [("jammertest-car.ubx.gz", 363, 520), ("px4-jamming.ulg", 176, 222)]
)
def test_real_jamming_is_shown_throughout(data, name, start_s, end_s):
    assert {trust.jamming for trust in read_trusts(data / "interference" / name, start_s, end_s)} == {True}


@pytest.mark.parametrize("name", ["city-f9p-moving.ubx.gz", "city-phone.nmea.gz", "gnsslogger-long.txt.gz"])
def test_city_logs_pass_the_signal_tests(data, name):
    trusts = read_trusts(data / "nominal" / name, 0, 1e9)
    assert trusts and not any(trust.jamming or trust.reasons for trust in trusts)
