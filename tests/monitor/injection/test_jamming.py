"""Jamming of one band or system, in decoded epochs and in bytes."""

import gzip
import io
import json
from functools import cache
from pathlib import Path

import pytest
from msgspec.structs import replace
from pyubx2 import UBXReader

from navwatch.config.scenario import ReceiverSettings, load_scenario
from navwatch.monitor.injection import EpochInjector, inject_incidents, parse_fault
from navwatch.monitor.injection.jamming import parse_bands
from navwatch.monitor.simulate import ScenarioFeed
from tests.feeds import decode_epochs
from tests.replays import build_text_log, inject_into_bytes


@cache
def simulate_dual_band(*faults):
    """GPS and Galileo, on L1 and L5."""
    receiver = ReceiverSettings(second_band="L5")
    scenario = replace(load_scenario("flight"), duration_s=30, outages=(), faults=(), receiver=receiver)
    return b"".join(data for _, data in ScenarioFeed(scenario, Path(), faults=map(parse_fault, faults)))


def jam_epochs(log, *faults):
    pairs = inject_incidents(decode_epochs(log), faults=list(map(parse_fault, faults)))
    return [modified for _, modified in pairs]


def extract_signals(epochs):
    return [
        (epoch.fix, epoch.get_signals().to_dict(), epoch.get_cn0_dbhz(), epoch.used, epoch.used_count)
        for epoch in epochs
    ]


def test_band_names_select_frequency_ranges_systems_and_single_bands():
    assert parse_bands("gps l5+Galileo_E1") == {"GPS L5", "Galileo E1"}
    assert parse_bands("GLONASS") == {"GLONASS L1", "GLONASS L2", "GLONASS L3"}
    assert parse_bands("L2") == {"GPS L2", "GLONASS L2", "QZSS L2"}
    assert {"GPS L1", "GLONASS L1", "Galileo E1", "BeiDou B1I"} < parse_bands("L1")


def test_loss_follows_ramp_in_named_bands_only():
    log = simulate_dual_band()
    true, jammed = decode_epochs(log), jam_epochs(log, "5+20:jam=12,band=L5,ramp=8")
    for t_s, loss_db in {4: 0, 9: 6, 13: 12, 24: 12, 25: 0}.items():
        jammed_dbhz = jammed[t_s].get_signals().to_dict()
        losses_db = {
            band: {cn0_dbhz - jammed_dbhz[band][sat] for sat, cn0_dbhz in signals.items()}
            for band, signals in true[t_s].get_signals().to_dict().items()
        }
        assert losses_db == {"GPS L1": {0}, "Galileo E1": {0}, "GPS L5": {loss_db}, "Galileo E5a": {loss_db}}


@pytest.mark.parametrize(
    ("effects", "expected_systems"),
    [
        (["jam=24"], {1, 3}),
        (["jam=60,band=L1"], {1, 3}),
        (["jam=25,band=GPS"], {3}),
        (["jam=25"], set()),
        (["jam=40,band=L1", "jam=40,band=L5"], set()),
    ],
)
def test_fix_uses_only_satellites_with_usable_signal(effects, expected_systems):
    faults = [f"5+20:{effect}" for effect in effects]
    expected = jam_epochs(simulate_dual_band(), *faults)
    assert {sat // 1000 for sat in expected[10].used} == expected_systems
    assert expected[10].fix == ("gnss" if expected_systems else "none")
    for log in simulate_dual_band(*faults), inject_into_bytes(simulate_dual_band(), *faults):
        assert extract_signals(decode_epochs(log)) == extract_signals(expected)


@pytest.mark.parametrize("text_format", ["nmea", "gpsd", "csv"])
def test_single_band_receiver_loses_fix_only_to_its_own_band(text_format):
    log = build_text_log(text_format, 10)
    assert decode_epochs(inject_into_bytes(log, "2+5:jam=30,band=GPS_L1"))[3].fix == "none"
    assert inject_into_bytes(log, "2+5:jam=30,band=L5") == log


def test_jam_of_absent_band_gives_warning():
    injector = EpochInjector(faults=[parse_fault("2+5:jam,band=L2"), parse_fault("3+5:jam=5,band=L5")])
    for epoch in decode_epochs(simulate_dual_band()):
        injector.process_epoch(epoch)
    (warning,) = injector.iter_warnings()
    assert "at 2 s changed nothing" in warning


def test_gpsd_entry_is_jammed_by_its_signal_id():
    entries = [{"PRN": 7, "gnssid": 0, "svid": 7, "sigid": sigid, "ss": 40, "used": True} for sigid in (0, 3)]
    sky = json.dumps({"class": "SKY", "satellites": entries}).encode() + b"\n"
    log = b"".join(line + sky for line in build_text_log("gpsd", 5).splitlines(keepends=True)[::2])
    last_sky = json.loads(inject_into_bytes(log, "0+end:jam=15,band=L2").splitlines()[-1])
    assert [entry["ss"] for entry in last_sky["satellites"]] == [40, 25]


@pytest.mark.parametrize("effect", ["jam=15,band=L2", "jam=50,band=Galileo"])
def test_real_ubx_bytes_match_epoch_injection_and_pyubx2(data, effect):
    log = gzip.decompress((data / "ubx" / "static-f9t.ubx.gz").read_bytes())[200_000:215_000]
    edited = inject_into_bytes(log, f"0+end:{effect}")
    expected = extract_signals(jam_epochs(log, f"0+end:{effect}"))
    assert extract_signals(decode_epochs(edited)) == expected != extract_signals(decode_epochs(log))

    def read_cn0_dbhz(log, gnss_id, signal_ids):
        messages = [message for _, message in UBXReader(io.BytesIO(log), protfilter=2, quitonerror=0)]
        fields = vars(next(message for message in messages if message.identity == "RXM-RAWX"))
        return [
            fields[f"cno_{index:02}"]
            for index in range(1, fields["numMeas"] + 1)
            if fields[f"gnssId_{index:02}"] == gnss_id and fields[f"sigId_{index:02}"] in signal_ids
        ]

    assert read_cn0_dbhz(edited, 0, [0]) == read_cn0_dbhz(log, 0, [0]) != []
    if "L2" in effect:
        assert read_cn0_dbhz(edited, 0, [3, 4]) == [
            max(12, cn0 - 15) for cn0 in read_cn0_dbhz(log, 0, [3, 4])
        ]
    else:
        assert read_cn0_dbhz(edited, 2, range(9)) == [] != read_cn0_dbhz(log, 2, range(9))
