"""Logs of real receivers, compared with gpsd's output and the receivers' reported DOP."""

import csv
from collections import defaultdict
from datetime import datetime
from itertools import pairwise
from statistics import median

import pytest

from navwatch.models.earth import compute_distance_m
from navwatch.monitor.records import EpochRecord, OutageEnd
from tests.feeds import compute_records

# The same fixes as gpsd's, but see docs/sources.md.
POSITION_TOLERANCE_M = defaultdict(lambda: 0.02, {"ac12": 0.2, "sl869": 0.4, "bundg_zeus_9": 4.0})
GPSD_ADDS_1024_WEEKS = {"rst39"}


def read_epoch_records(path):
    return [record for record in compute_records(path.read_bytes()) if isinstance(record, EpochRecord)]


def test_fixes_agree_with_gpsd(data):
    expected = defaultdict(list)
    with (data / "receivers" / "gpsd-fixes.tsv").open() as table:
        for row in csv.DictReader(table, delimiter="\t"):
            expected[row["log"]].append(row)
    logs = sorted((data / "receivers").glob("*.nmea"))
    assert len(logs) >= 73
    for log in logs:
        fixes = [record for record in read_epoch_records(log) if record.fix == "gnss"]
        missing_count = 0
        for row in expected[log.stem]:
            unix_s = datetime.fromisoformat(row["time"]).timestamp()
            matching_fixes = [fix for fix in fixes if abs((fix.tod_s or -1) - unix_s % 86_400) < 0.016]
            missing_count += not matching_fixes
            for fix in matching_fixes:
                error_m = compute_distance_m(
                    fix.lat_deg, fix.lon_deg, float(row["lat_deg"]), float(row["lon_deg"])
                )
                assert error_m < POSITION_TOLERANCE_M[log.stem], log.stem
                if fix.utc and log.stem not in GPSD_ADDS_1024_WEEKS:
                    assert fix.utc[:10] == row["time"][:10], log.stem
        assert missing_count == 0, log.stem
        assert bool(fixes) == bool(expected[log.stem]), log.stem


@pytest.mark.parametrize(
    "name",
    [
        *(f"trips/{name}" for name in ("sail-4h", "weak-signal-1", "weak-signal-2", "weak-signal-start")),
        *(f"receivers/{name}" for name in ("ais-nmea", "bt-q818", "bu353s4", "ublox-lea-5h", "skytraq-dgps")),
    ],
)
def test_pdop_agrees_with_receiver_pdop(data, name):
    records = [
        record
        for record in read_epoch_records(data / f"{name}.nmea")
        if record.dop and record.receiver_dop and record.receiver_dop.pdop
    ]
    assert len(records) >= 8
    assert median(abs(record.dop.pdop - record.receiver_dop.pdop) for record in records) < 0.05


@pytest.mark.parametrize(
    ("name", "expected_outage_count"),
    [
        ("trips/boat-gps.nmea", 0),
        ("trips/boat-plotter-ais.nmea", 0),
        ("trips/car-four-systems.nmea", 4),
        ("trips/car-garmin.nmea", 3),
        ("trips/moored-instruments.nmea", 0),
        ("trips/sail-compass-log.nmea", 1),
        ("trips/sail-rmc-only.nmea", 1145),
        ("trips/survey-trimble.nmea", 0),
        ("platforms/jet.iwg1", 0),
        ("platforms/ship-seapath.log", 0),
    ],
)
def test_trip_has_monotonic_times_and_expected_outage_count(data, name, expected_outage_count):
    *records, summary = compute_records((data / name).read_bytes())
    times_s = [record.t_s for record in records]
    assert times_s == sorted(times_s)
    assert summary.outages == expected_outage_count


def test_weak_signal_log_switches_mode_during_outages(data):
    records = compute_records((data / "trips" / "weak-signal-2.nmea").read_bytes())
    assert [record.duration_s for record in records if isinstance(record, OutageEnd)] == [
        2,
        5,
        6,
        3,
        6,
        10,
        2,
    ]
    epochs = [record for record in records if isinstance(record, EpochRecord)]
    for previous, record in pairwise(epochs):
        assert (record.mode == "prediction") == (record.fix != "gnss") == (record.drift is not None)
        assert record.mode == "training" or record.model_updates == previous.model_updates
    assert epochs[-1].model_updates > epochs[0].model_updates
