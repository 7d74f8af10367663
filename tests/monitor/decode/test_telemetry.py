import json
import subprocess
import sys

import pytest

from navwatch.config.errors import InputError
from navwatch.monitor.epoch import Motion
from navwatch.monitor.run.pipeline import read_epochs
from navwatch.monitor.value import get_fields
from tests.feeds import NOON_S, build_gga, build_nmea_cycles, build_rmc, decode_epochs, decode_log
from tests.support import encode_sentence

START_S = NOON_S
KNOT_MPS = 1852 / 3600


def get_known_fields(motion):
    return {
        key: getattr(motion, key) for key in get_fields(Motion()) if getattr(motion, key, None) is not None
    }


@pytest.mark.parametrize(
    ("bodies", "expected"),
    [
        (["HEHDT,123.4,T"], {"heading_deg": 123.4}),
        (["HEHDT,,T"], {}),
        (["HEHDT,nan,T"], {}),
        (["VWVHW,,T,,M,999.9,N,,K"], {}),
        (["INTHS,123.4,A"], {"heading_deg": 123.4}),
        (["INTHS,123.4,V"], {}),
        (["HCHDG,358.0,1.0,W,5.0,E"], {"magnetic_heading_deg": 357, "heading_deg": 2}),
        (["HCHDG,100.0,,,,"], {"magnetic_heading_deg": 100}),
        (["HCHDM,100.0,M"], {"magnetic_heading_deg": 100}),
        (["HEHDT,90.0,T", "HCHDG,100.0,,,2.0,E"], {"heading_deg": 90, "magnetic_heading_deg": 100}),
        (["TIROT,-30.0,A"], {"turn_rate_deg_s": -0.5}),
        (["TIROT,-30.0,V"], {}),
        (["VWVHW,,T,,M,6.0,N,,K"], {"log_speed_mps": 6 * KNOT_MPS}),
        (["VWVHW,10,T,12,M,,N,18,K"], {"heading_deg": 10, "magnetic_heading_deg": 12, "log_speed_mps": 5}),
        (["VDVBW,4.0,0.1,A,,,V"], {"log_speed_mps": 4 * KNOT_MPS}),
        (
            ["VDVBW,,,V,3.0,-3.0,A", "HEHDT,10,T"],
            {"ground_speed_mps": 18**0.5 * KNOT_MPS, "heading_deg": 10, "track_deg": 325},
        ),
        (["YXXDR,C,9,C,AIR,A,1.5,D,Pitch,A,-2,D,HEEL"], {"pitch_deg": 1.5, "roll_deg": -2}),
        (
            ["PASHR,120000.00,10.5,T,1.0,-2.0,0,0.1,0.1,0.5,1,0"],
            {"heading_deg": 10.5, "roll_deg": 1, "pitch_deg": -2},
        ),
        (["PASHR,,0.0,T,0,-2.0"], {"heading_deg": 0, "roll_deg": 0, "pitch_deg": -2}),
        (["--VBW,0.0,,A,999.9,,A"], {"log_speed_mps": 0}),
        (["PASHR,POS,0,8,120000.00,4830.0,N"], {}),
        (["PSXN,23,1.0,-2.0,218.0,0.5"], {"heading_deg": 218, "roll_deg": 1, "pitch_deg": -2}),
        (["PSXN,20,1,0,0,0"], {}),
        (["PRDID,-2.0,1.0,218.0"], {"heading_deg": 218, "roll_deg": 1, "pitch_deg": -2}),
        (
            ["VNYMR,-090.0,+002.0,-001.0,1,0,1,0,0,-9.8,0,0,+0.0174533"],
            {"magnetic_heading_deg": 270, "pitch_deg": 2, "roll_deg": -1, "turn_rate_deg_s": 1},
        ),
    ],
)
def test_decodes_instrument_sentences(bodies, expected):
    (epoch,) = decode_epochs(build_gga(START_S), *map(encode_sentence, bodies))
    assert get_known_fields(epoch.motion) == pytest.approx(expected, abs=1e-4)


@pytest.mark.parametrize(
    "body",
    ["VDVBW,4.0,0.1,A", "VDVBW,x,,A,,,V", "PASHR,120000.00,10.5,T,1.0", "PSXN,23,1.0,-2.0", "PRDID,1,2,x"],
)
def test_counts_truncated_or_non_numeric_rare_sentence_as_malformed(body):
    (epoch,), feed = decode_log(build_gga(START_S), encode_sentence(body))
    assert (epoch.motion, feed.rejected_counts) == (None, {"malformed": 1})


@pytest.mark.parametrize(("body", "expected"), [("HEHDT,90.0,T", False), ("PRDID,-2.0,1.0,218.0", True)])
def test_watch_imports_pynmea2_only_for_rare_sentences(tmp_path, body, expected):
    (tmp_path / "log").write_bytes(build_gga(START_S) + encode_sentence(body))
    command = [sys.executable, "-X", "importtime", "-m", "navwatch", "watch", "--json", tmp_path / "log"]
    imports = subprocess.run(command, capture_output=True, check=True, text=True).stderr
    assert ("pynmea2" in imports) == expected


@pytest.mark.parametrize(("variation", "heading_deg"), [("3.0,W", 97), (",", None), ("0.0,E", None)])
def test_magnetic_heading_converts_to_true_only_with_variation(variation, heading_deg):
    (epoch,) = decode_epochs(build_rmc(START_S, variation=variation), encode_sentence("HCHDM,100.0,M"))
    assert epoch.motion.heading_deg == heading_deg


def test_telemetry_times_out():
    epochs = decode_epochs(
        build_gga(START_S), encode_sentence("HEHDT,90.0,T"), *[build_gga(START_S + n) for n in range(1, 9)]
    )
    assert [bool(epoch.motion) for epoch in epochs] == [True] * 6 + [False] * 3


def build_iwg1(second, position="13.5,144.75"):
    return (
        f"IWG1,20260615T1200{second:02},{position},9000,,,,230,240,,,1.5,88,90,,2,-1{',' * 15}\r\n".encode()
    )


def test_decodes_iwg1_as_main_source():
    fix, lost = decode_epochs(build_iwg1(0), build_iwg1(1, ","), build_iwg1(2)[:60] + b"\n")
    assert (fix.fix, fix.lat_deg, fix.utc) == ("gnss", 13.5, "2026-06-15T12:00:00.000Z")
    assert (fix.speed_mps, fix.course_deg, fix.motion.ground_speed_mps) == (pytest.approx(230), 90, None)
    assert (lost.t_s, lost.fix, lost.motion.heading_deg, lost.motion.log_speed_mps) == (1, "none", 88, 240)


def test_iwg1_is_only_telemetry_when_receiver_is_present():
    epochs = decode_epochs(*[build_gga(START_S + n, int(n < 2)) + build_iwg1(n) for n in range(4)])
    assert [(e.lat_deg, e.motion.heading_deg) for e in epochs] == [(48.5, 88)] * 2 + [(None, 88)] * 2


def test_ignores_row_older_than_timeout():
    (epoch,) = decode_epochs(build_gga(START_S + 30), build_iwg1(2))
    assert epoch.motion is None


UNIX_S = 1_781_524_800  # noon on 15 June 2026
HALF_SECOND_TIMES_S = [n / 2 for n in range(-4, 12)]
LOGS = {
    "iso prefix": b"".join(
        f"2026-06-15T12:00:{s:06.3f}Z ".encode() + encode_sentence(f"HEHDT,{100 + s},T")
        for s in HALF_SECOND_TIMES_S[4:]
    ),
    "tag block": b"".join(
        f"\\c:{UNIX_S + s}*00\\".encode() + encode_sentence(f"HEHDT,{100 + s},T") for s in range(6)
    ),
    "suffix": b"".join(
        encode_sentence(f"HEHDT,{100 + s},T")[:-2] + b",%d\n" % ((UNIX_S + s) * 1000)
        for s in HALF_SECOND_TIMES_S
    ),
    "zda": b"".join(
        encode_sentence(f"INZDA,1200{s:05.2f},15,06,2026,,") + encode_sentence(f"HEHDT,{100 + s},T")
        for s in HALF_SECOND_TIMES_S[4:]
    ),
    "json": "\n".join(
        json.dumps({"utc": UNIX_S + s, "heading_deg": 100 + s, "note": "x"}) for s in HALF_SECOND_TIMES_S
    ).encode(),
    "csv": b"t_s,heading_deg\n" + "".join(f"{s},{100 + s}\n" for s in HALF_SECOND_TIMES_S).encode(),
    "spreadsheet": b'\xef\xbb\xbf"UTC"; Heading_deg\r\n'
    + "".join(f"2026-06-15 14:00:0{s}+02:00;{100 + s},0\r\n" for s in range(6)).encode(),
}


@pytest.mark.parametrize("log_format", LOGS)
def test_telemetry_log_is_aligned_without_lookahead(tmp_path, log_format):
    (tmp_path / "main").write_bytes(b"".join(build_nmea_cycles(5)))
    (tmp_path / "second").write_bytes(LOGS[log_format])
    epochs = read_epochs(tmp_path / "main", tmp_path / "second")
    assert [epoch.motion.heading_deg for epoch in epochs] == [100, 101, 102, 103, 104]


def test_rejects_telemetry_log_without_timestamps(tmp_path):
    (tmp_path / "main").write_bytes(b"".join(build_nmea_cycles(5)))
    (tmp_path / "second").write_bytes(encode_sentence("HEHDT,90,T") * 9)
    with pytest.raises(InputError, match="timestamp on each line"):
        list(read_epochs(tmp_path / "main", tmp_path / "second"))


def test_ship_gyro_heading_matches_seapath(data):
    directory = data / "platforms"
    seapath_headings_deg = [epoch.motion.heading_deg for epoch in read_epochs(directory / "ship-seapath.log")]
    gyro_headings_deg = [
        epoch.motion.heading_deg
        for epoch in read_epochs(directory / "ship-seapath.log", directory / "ship-gyro.log")
    ]
    assert seapath_headings_deg != gyro_headings_deg
    assert (
        max(
            abs(seapath_deg - gyro_deg)
            for seapath_deg, gyro_deg in zip(seapath_headings_deg, gyro_headings_deg, strict=True)
        )
        < 2
    )


@pytest.mark.parametrize(("variation", "heading_deg"), [("12.0,W", 0), (",", 12)])
def test_rmc_variation_overrides_zero_hdg_variation(variation, heading_deg):
    (epoch,) = decode_epochs(build_rmc(START_S, variation=variation), encode_sentence("HCHDG,12.0,,,0.0,E"))
    assert epoch.motion.heading_deg == heading_deg
