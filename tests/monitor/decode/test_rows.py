"""CSV in the formats that spreadsheets export."""

import pytest

from navwatch.config.errors import InputError
from navwatch.monitor.run.pipeline import read_epochs
from tests.feeds import build_nmea_cycles, decode_epochs, decode_log

NOON = "2026-06-15T12:00:00.000Z"


@pytest.mark.parametrize(
    "csv_text",
    [
        "Time;Latitude;Longitude;Heading (deg)\n2026-06-15 12:00:00;48,5;-3,25;90,5",
        "\ufeffsep=;\nSea trial, day 2\n\nUTC;Lat (°);Lon (°);Heading [°];;\n"
        "15.06.2026 12:00:00;48,5;−3,25;90,5;;",
        'Time, Latitude, Longitude, Heading\n"6/15/2026 12:00:00 PM", "48,5", "-3,25", "90,5"',
        "Date\tTime\tLAT\tLNG\tTrue heading\tRemark\n15/06/2026\t12:00:00\t48.5\t-3.25\t90.5\tmoored, café",
        "Time (s)|lat_deg|lon_deg|heading_deg\n1781524800|48.5|-3.25|90.5",
    ],
)
def test_decodes_spreadsheet_dialects(csv_text):
    (epoch,), feed = decode_log(csv_text.encode())
    assert (epoch.utc, epoch.lat_deg, epoch.lon_deg, epoch.motion.heading_deg) == (NOON, 48.5, -3.25, 90.5)
    assert not feed.rejected_counts


def test_converts_units_in_headings():
    (epoch,) = decode_epochs(b'Time,Lat,Lon,Speed (kn),Altitude (ft)\n12:00:01,48.5,3.0,10,"1,000"\n')
    assert (epoch.tod_s, epoch.speed_mps, epoch.altitude_m) == pytest.approx(
        (43_201, 5.1444, 304.8), abs=1e-3
    )


def test_ignores_speed_without_unit_and_warns_once(caplog):
    rows = b"".join(b"12:00:0%d,48.5,3.0,10\n" % n for n in range(4))
    assert {epoch.speed_mps for epoch in decode_epochs(b"Time,Lat,Lon,Speed\n" + rows)} == {None}
    assert [record.message.count("`Speed`") for record in caplog.records] == [1]


@pytest.mark.parametrize("cell", ["06/07/2026 12:00:00", "noon"])
def test_error_names_invalid_time(tmp_path, cell):
    (tmp_path / "track.csv").write_text(f"Time,Latitude,Longitude\n{cell},48.5,3.0\n")
    with pytest.raises(InputError, match=f"`{cell}`.*2026-06-15T12:00:00Z"):
        list(read_epochs(tmp_path / "track.csv"))


def test_accepts_elapsed_seconds_without_time_of_day():
    epochs = decode_epochs(
        b"t_s,lat_deg,lon_deg\n" + b"".join(b"%.1f,48.5,3\n" % (7 + n / 2) for n in range(4))
    )
    assert [(epoch.t_s, epoch.tod_s) for epoch in epochs] == [(n / 2, None) for n in range(4)]


@pytest.mark.parametrize("cell", ["-999", "999.9", "-9999", "-99", "nan", "1e9", "#N/A"])
def test_invalid_reading_is_unknown(tmp_path, cell):
    (tmp_path / "main").write_bytes(b"".join(build_nmea_cycles(1)))
    (tmp_path / "log.csv").write_text(f"utc,heading_deg,Log speed (kn)\n{NOON},90,{cell}\n")
    (epoch,) = read_epochs(tmp_path / "main", tmp_path / "log.csv")
    assert (epoch.motion.heading_deg, epoch.motion.log_speed_mps) == (90, None)


def test_detects_clock_step_between_t_s_and_utc():
    rows = [b"%d,%d,48.5,3\n" % (n, 1_781_524_800 + n + 600 * (n >= 5)) for n in range(10)]
    epochs = decode_epochs(b"t_s,utc,lat_deg,lon_deg\n", *rows)
    assert [(epoch.t_s, epoch.clock_step_s) for epoch in epochs[4:7]] == [(4, None), (5, 600), (6, None)]


def test_ignores_separator_row_of_dashes():
    rows = b"utc,lat_deg,lon_deg\n,-,-\n2026-06-15T12:00:00Z,48.5,-3.25\n"
    assert [(epoch.t_s, epoch.fix) for epoch in decode_epochs(rows)] == [(0, "gnss")]


@pytest.mark.parametrize(
    ("rows", "expected"),
    [
        (b"utc,lat,lon,Accuracy (m),HDOP,Satellites\n12:00:00,48.5,3,4,1.5,9\n", (4, 1.5, 9)),
        (b'{"t_s":0,"lat_deg":48.5,"lon_deg":3,"accuracy95_m":4.895,"satellites_used":9}\n', (2, None, 9)),
        (b"utc,lat,lon,accuracy_m,hdop,sats\n12:00:00,48.5,3,-1,0,8/12\n", (None, None, None)),
    ],
)
def test_reads_accuracy_and_satellite_count_and_keeps_row_if_they_are_invalid(caplog, rows, expected):
    (epoch,) = decode_epochs(rows)
    assert ("`8/12` is not a number" in caplog.text) == (b"8/12" in rows)
    hdop = epoch.receiver_dop and epoch.receiver_dop.hdop
    assert (epoch.fix, epoch.position_sigma_m, hdop, epoch.used_count) == pytest.approx(
        ("gnss", *expected), abs=1e-3
    )


@pytest.mark.parametrize("fraction", [".25", "250", "250000", "250000000", "250.0"])
def test_reads_unix_time_in_any_decimal_unit(fraction):
    (epoch,) = decode_epochs(f"timestamp,latitude,longitude\n1781524800{fraction},48.5,3\n".encode())
    assert epoch.utc == "2026-06-15T12:00:00.250Z"


@pytest.mark.parametrize(
    ("times", "is_reported"),
    [
        (["2026-06-15 12:00"] * 2, True),
        (["6/15/2026 9:05 PM"] * 2, True),
        (["2026-06-15"] * 2, True),
        (["2026-06-15 12:00", "2026-06-15 12:01"], False),
        (["2026-06-15T12:00:00+02:00"] * 2, False),
    ],
)
def test_warns_if_rows_share_a_time_without_seconds(caplog, times, is_reported):
    decode_epochs(("Time,Lat,Lon\n" + "".join(f"{time},48.5,3\n" for time in times)).encode())
    assert (f"`{times[0]}` has no seconds" in caplog.text) == is_reported


@pytest.mark.parametrize(
    "note",
    ["می\u200cروم".encode(), "\u200f👨\u200d✈️ soft\xadhyphen".encode(), "“it’s €5”".encode("cp1252")],
)
def test_keeps_row_with_any_text_in_unknown_column(note):
    assert len(decode_epochs(b"Time,Lat,Lon,Note\n12:00:00,48.5,3," + note + b"\n")) == 1
