"""C/N0 by band from each protocol, and Android GnssLogger files."""

import gzip
import json

import pytest

from navwatch.monitor.decode.ubx import messages as ubx
from navwatch.monitor.decode.ubx.frames import build_frame
from navwatch.monitor.run.pipeline import read_epochs
from tests.feeds import NOON_S, build_gga, decode_epochs
from tests.support import encode_sentence

EXPECTED_CN0_DBHZ = {"GPS L1": {1005: 44}, "GPS L5": {1005: 39}, "Galileo E5b": {3011: 31}}
SIGNALS = ((0, 5, 0, 44), (0, 5, 7, 39), (2, 11, 6, 31), (2, 12, 0, 0))
"""The `gnssId`, `svId`, `sigId` and `cno` of each."""
LOGGER_HEADER = (
    "# \n# Header Description:\n"
    "# Fix,Provider,LatitudeDegrees,LongitudeDegrees,SpeedMps,AccuracyMeters,UnixTimeMillis\n"
    "# Status,UnixTimeMillis,SignalIndex,ConstellationType,Svid,CarrierFrequencyHz,Cn0DbHz,UsedInFix\n"
)


def test_gsv_signal_id_selects_the_band():
    sentences = ("GPGSV,1,1,01,05,40,100,44,1", "GPGSV,1,1,01,05,40,100,39,8", "GAGSV,1,1,01,11,20,200,31,2")
    (epoch,) = decode_epochs(build_gga(NOON_S) + b"".join(map(encode_sentence, sentences)))
    assert epoch.get_signals().to_dict() == EXPECTED_CN0_DBHZ


def test_gsv_without_signal_id_is_the_primary_band():
    (epoch,) = decode_epochs(build_gga(NOON_S) + encode_sentence("GLGSV,1,1,01,70,40,100,44"))
    assert epoch.get_signals().to_dict() == {"GLONASS L1": {2006: 44}}


def test_gpsd_sigid_selects_the_band():
    satellites = [dict(zip(("gnssid", "svid", "sigid", "ss"), signal, strict=True)) for signal in SIGNALS]
    tpv = {"class": "TPV", "mode": 3, "time": "2026-06-15T12:00:00Z", "lat": 48.5, "lon": -3.25}
    lines = f"{json.dumps(tpv)}\n{json.dumps({'class': 'SKY', 'satellites': satellites})}\n"
    assert decode_epochs(lines.encode())[0].get_signals().to_dict() == EXPECTED_CN0_DBHZ


@pytest.mark.parametrize("key", [ubx.NAV_SIG, ubx.RXM_RAWX])
def test_ubx_signals_are_held_until_they_time_out(key):
    payload = ubx.LAYOUTS[key].pack({"count": len(SIGNALS), "rcvTow": NOON_S + 18, "leapS": 18})
    for signal in SIGNALS:
        payload += ubx.BLOCKS[key].pack(dict(zip(("gnssId", "svId", "sigId", "cno"), signal, strict=True)))
    later_fixes = b"".join(build_gga(NOON_S + t_s) for t_s in range(1, 20))
    epochs = decode_epochs(build_gga(NOON_S) + build_frame(key, payload) + later_fixes)
    assert epochs[0].get_signals().to_dict() == epochs[5].get_signals().to_dict() == EXPECTED_CN0_DBHZ
    assert epochs[-1].get_signals().to_dict() == {}


def test_mon_rf_gives_the_levels_of_each_path(data):
    levels = next(iter(read_epochs(data / "nominal/city-f9p-static.ubx.gz"))).status.rf_levels
    assert {path: (each.noise_level, each.agc_count) for path, each in levels.items()} == {
        "L1": (121, 5265),
        "L2/L5": (58, 5265),
    }


def test_gnss_logger_reads_fix_only_from_gps_provider():
    rows = (
        "Fix,GPS,48.5,-3.25,2.0,3.02,1715019880000\n"
        "Fix,FLP,10.0,10.0,0.0,3.0,1715019880100\n"
        "Fix,NLP,48.6,-3.3,,151.0,1715019880200\n"
        "Fix,GPS,north,-3.25,2.0,3.0,1715019880500\n"
        "Status,1715019880000,0,1,5,1575420030,44,1\n"
        "Status,1715019880000,1,1,5,1176450050,39,1\n"
        "Status,1715019880000,2,6,11,1207140000,31,0\n"
        "Status,,0,1,5,,20,0\n"
    )
    fix, outage = decode_epochs((LOGGER_HEADER + rows).encode())
    assert (fix.lat_deg, fix.speed_mps, fix.unix_s, fix.used) == (48.5, 2.0, 1715019880, {1005})
    assert (fix.position_sigma_m, fix.network_position.lat_deg) == (pytest.approx(2.0), 48.6)
    assert fix.get_signals().to_dict() == EXPECTED_CN0_DBHZ
    assert (outage.fix, outage.get_signals().to_dict()) == ("none", {"GPS L1": {1005: 20}})


def test_gnss_logger_of_2016_reads_cn0_from_raw_rows(data):
    log = gzip.decompress((data / "formats/gnsslogger-2016.txt.gz").read_bytes())
    epochs = decode_epochs(*(log[start : start + 1001] for start in range(0, len(log), 1001)))
    assert [epoch.fix for epoch in epochs] == ["gnss"] * 207
    assert min(len(epoch.get_signals().to_dict()["GPS L1"]) for epoch in epochs[10:]) >= 6


def test_gnss_logger_reads_agc_gain_of_each_band():
    columns = "AgcDb,CarrierFrequencyHz,ConstellationType"
    rows = (
        f"# Agc,{columns}\n# Raw,{columns}\n"
        "Agc,-53.5,1575420000,1\nAgc,,1602000000,3\nRaw,0.0,1176450050,6\n"
        "Fix,GPS,48.5,-3.25,2.0,3.02,1715019880000\n"
        "Status,1715019880000,0,1,5,1575420030,44,1\n"
    )
    (epoch,) = decode_epochs((LOGGER_HEADER + rows).encode())
    assert {band: each.agc_db for band, each in epoch.status.rf_levels.items()} == {
        "GPS L1": -53.5,
        "Galileo E5a": 0,
    }
