"""Real logs, and the feeds that each show one kind of fault."""

import pytest

import navwatch
from navwatch.models.earth import compute_distance_m
from navwatch.monitor.run.pipeline import read_epochs
from tests.tracks import MonitorRun

BOAT_LOG = "trips/sail-compass-log.nmea"


def run_watch(path, **options):
    records = list(navwatch.watch(path, **options))
    epochs = {record.t_s: record for record in records if isinstance(record, navwatch.EpochRecord)}
    return epochs, [record for record in records if isinstance(record, navwatch.Event)]


def filter_events(events, name):
    return [event for event in events if event.event == name]


def get_verdicts(epochs, start_s=0, end_s=1e9):
    return {
        epoch.trust.verdict for t_s, epoch in epochs.items() if start_s <= t_s < end_s and epoch.fix == "gnss"
    }


@pytest.mark.parametrize(
    ("name", "min_fraction", "max_fraction"),
    [
        ("attacks/phone-spoofed-strong.nmea", 0.85, 1),
        ("attacks/phone-captured.nmea", 0.85, 1),
        ("attacks/phone-genuine.nmea", 0, 0),
        ("trips/car-garmin.nmea", 0, 0),
        ("trips/weak-signal-1.nmea", 0, 0),
        ("trips/windsurf.nmea", 0, 0),
        (BOAT_LOG, 0, 0),
        ("nominal/aerobatic.bin.gz", 0, 0),
        ("nominal/parked-airspeed-fault.bin.gz", 0, 0),
        ("nominal/sail-compass-offset.nmea.gz", 0, 0),
    ],
)
def test_fraction_of_flagged_fixes(data, name, min_fraction, max_fraction):
    verdicts = [epoch.trust.verdict for epoch in run_watch(data / name)[0].values() if epoch.fix == "gnss"]
    assert min_fraction <= 1 - verdicts.count("trusted") / len(verdicts) <= max_fraction


def test_receiver_that_always_claims_spoofing_raises_one_alarm(data):
    epochs, events = run_watch(data / "ubx/static-false-flag.ubx.gz")
    assert "rejected" not in get_verdicts(epochs)
    assert [alarm.alarm for alarm in filter_events(events, "alarm_raised")] == ["fix_doubted"]


@pytest.mark.parametrize(
    ("name", "vehicle", "start_s", "end_s", "reason"),
    [
        ("frozen-position.nmea", None, 3, 32, "frozen"),
        ("fix-with-no-satellites.nmea", None, 5, 32, "receiver"),
        ("zeros-near-origin.nmea", None, 60, 90, None),
        ("repeater-holds-position.nmea", None, 60, 180, None),
        ("receiver-says-spoofed.nmea", None, 30, 60, "receiver"),
        ("failover-20-km.nmea", None, 101, 200, "jump"),
        ("clock-jumps-an-hour.nmea", None, 601, 700, "time"),
        ("0.2.0/persistent-jump-500km.nmea.gz", None, 300, 1e9, "jump"),
        ("0.2.0/persistent-jump-300m.nmea.gz", None, 300, 1e9, "jump"),
        ("0.2.0/jump-in-silence.nmea.gz", "boat", 960, 1e9, "jump"),
        ("0.2.0/velocity-mismatch.nmea.gz", None, 307, 1e9, "velocity"),
        ("0.2.0/boat-at-200mps.nmea.gz", "boat", 370, 1e9, "envelope"),
        ("0.2.0/fixed-antenna-drag.nmea.gz", "fixed", 230, 1e9, "reference"),
        ("0.2.0/altitude-step.nmea.gz", "boat", 300, 1e9, "altitude"),
        ("0.2.0/drag-then-hold.nmea.gz", None, 330, 900, "instruments"),
        ("0.2.0/clock-ramp.nmea.gz", None, 340, 1e9, "time"),
        ("0.2.0/freeze-with-missing-speed.csv", None, 311, 1e9, "frozen"),
        ("0.2.0/spoofing-flag-then-unknown.ubx", None, 180, 1e9, "receiver"),
    ],
)
def test_false_fixes_are_flagged(cases, name, vehicle, start_s, end_s, reason):
    epochs, _ = run_watch(cases / name, vehicle=vehicle)
    trusts = [epoch.trust for t_s, epoch in epochs.items() if start_s <= t_s < end_s]
    assert trusts and all(trust.verdict != "trusted" for trust in trusts)
    assert reason is None or all(reason in trust.reasons for trust in trusts)


@pytest.mark.parametrize(
    ("name", "times_s"), [("single-outlier", [300]), ("zero-latitude-outliers", [150, 200])]
)
def test_only_outliers_are_flagged(cases, name, times_s):
    epochs, events = run_watch(cases / f"0.2.0/{name}.nmea")
    assert [t_s for t_s, epoch in epochs.items() if epoch.trust.verdict != "trusted"] == times_s
    assert filter_events(events, "alarm_raised") == []


@pytest.mark.parametrize(("name", "start_s"), [("offset-after-tunnel", 1060), ("car-on-train", 2520)])
def test_radius_holds_the_returning_true_fix(cases, name, start_s):
    for t_s, epoch in run_watch(cases / f"0.2.0/{name}.nmea.gz")[0].items():
        if t_s >= start_s and epoch.fix == "gnss":
            trust = epoch.trust
            assert (
                compute_distance_m(trust.lat_deg, trust.lon_deg, epoch.lat_deg, epoch.lon_deg)
                <= trust.radius95_m
            )


def test_two_logs_with_one_state_are_one_run(cases, tmp_path):
    run_watch(cases / "0.2.0/restart-part-1.nmea.gz", state=tmp_path / "state")
    epochs, _ = run_watch(cases / "0.2.0/restart-part-2.nmea.gz", state=tmp_path / "state")
    assert (get_verdicts(epochs, 0, 495), get_verdicts(epochs, 495)) == ({"rejected"}, {"trusted"})


def test_receiver_that_jumped_is_rejected_or_excluded_in_either_role(cases):
    jumped, nominal = cases / "0.2.0/receiver-jump-20km.nmea.gz", cases / "0.2.0/receiver-nominal.nmea.gz"
    epochs, _ = run_watch(jumped, second=nominal)
    assert {epoch.trust.position_from for t_s, epoch in epochs.items() if t_s > 330} == {"second_receiver"}
    epochs, events = run_watch(nominal, second=jumped)
    assert get_verdicts(epochs) == {"trusted"}
    assert [event.t_s for event in filter_events(events, "sensor_excluded")] == [300]


def test_radius_holds_the_boat_through_jamming_and_spoofing(cases, data):
    truth = run_watch(data / BOAT_LOG)[0]
    for t_s, epoch in run_watch(cases / "jam-spoof-jam.nmea")[0].items():
        if truth[t_s].fix == "gnss":
            trust = epoch.trust
            error_m = compute_distance_m(trust.lat_deg, trust.lon_deg, truth[t_s].lat_deg, truth[t_s].lon_deg)
            assert error_m <= trust.radius95_m < 500


def test_spoofing_does_not_change_a_later_outage(cases, data):
    spoofed = filter_events(run_watch(cases / "outage-after-spoofing.nmea")[1], "outage_end")[-1]
    nominal = filter_events(run_watch(data / BOAT_LOG, outages=["900+60"])[1], "outage_end")[-1]
    assert spoofed.radius95_m == pytest.approx(nominal.radius95_m, rel=0.3)


@pytest.mark.parametrize(
    ("name", "event", "counts"),
    [
        ("fix-worse-than-limit", "limit_exceeded", {1}),
        ("failover-20-km", "source_switched", {1}),
        ("starts-jammed", "alarm_raised", {1}),
        ("fix-comes-and-goes", "alarm_raised", {0, 1}),
        ("clock-jumps-an-hour", "alarm_raised", {1}),
    ],
)
def test_event_count(cases, name, event, counts):
    assert len(filter_events(run_watch(cases / f"{name}.nmea")[1], event)) in counts


@pytest.mark.parametrize(
    ("name", "t_s", "min_m", "max_m"),
    [("hdop-99", 29, 509, 530), ("gst-stale", 59, 110, 150), ("gst-tilted-ellipse", 0, 77, 80)],
)
def test_radius_of_a_trusted_fix(cases, name, t_s, min_m, max_m):
    assert min_m <= run_watch(cases / f"{name}.nmea")[0][t_s].trust.radius95_m <= max_m


def test_jump_that_a_phone_undoes_over_several_fixes_has_reversed(data):
    epochs = [
        each for each in read_epochs(data / "interference" / "phone-jumps.csv.gz") if 2600 < each.t_s < 3300
    ]
    run = MonitorRun(epochs)
    assert "trusted" not in run.get_verdicts(3027, 3029)
    assert run.get_verdicts(3030) == {"trusted"}
