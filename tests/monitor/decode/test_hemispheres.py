"""CSV and JSON rows whose coordinates have a hemisphere letter or word."""

import json

import pytest

from navwatch.config.errors import InputError
from navwatch.monitor.run.pipeline import read_epochs
from tests.feeds import decode_log
from tests.replays import inject_into_bytes

SOUTH_WEST = (-33.85, -70.6)
NORTH_EAST = (33.85, 70.6)


def build_csv(header, *rows):
    delimiter = ";" if ";" in header else ","
    lines = [f"2026-06-15T12:00:0{index}Z{delimiter}{row}" for index, row in enumerate(rows)]
    return "\n".join([f"Time{delimiter}{header}", *lines, ""]).encode()


def build_json_lines(*rows):
    objects = [{"utc": f"2026-06-15T12:00:0{index}Z", **row} for index, row in enumerate(rows)]
    return "".join(json.dumps(item) + "\n" for item in objects).encode()


def decode_positions(log):
    epochs, feed = decode_log(log)
    return [(epoch.lat_deg, epoch.lon_deg) for epoch in epochs], dict(feed.rejected_counts)


@pytest.mark.parametrize(
    "header",
    [
        "Latitude,N/S,Longitude,E/W",
        "lat,ns,lon,ew",
        "Lat,N/S Indicator,Lon,E/W Indicator",
        "Lat,North/South,Long,East/West",
        "lat,lat_dir,lon,lon_dir",
        "Latitude,Latitude N/S,Longitude,Longitude E/W",
        "Latitude,GPSLatitudeRef,Longitude,GPSLongitudeRef",
        "lat_deg,lat_hemisphere,lon_deg,lon_hemisphere",
        "Lat,Hemisphere,Lon,Hemisphere",
        "Lat,Dir,Lon,Dir.1",
    ],
)
def test_applies_hemisphere_columns_and_rejects_empty_cells(header):
    log = build_csv(header, "33.85,,70.6,", "33.85,S,70.6,W", "33.85,north,70.6,East")
    assert decode_positions(log) == ([SOUTH_WEST, NORTH_EAST], {"malformed": 1})


@pytest.mark.parametrize(
    ("header", "row"),
    [
        ("Lat,Lon,E/W,N/S", "33.85,70.6,W,S"),
        ("Lon,Lat,Hem1,Hem2", "70.6,33.85,W,S"),
        ("Lat,Lon,Hemisphere", "33.85,-70.6,S"),
        ("Lat,,Lon,", "33.85,S,70.6,W"),
        ("A,Lat,B,Lon", "S,33.85,W,70.6"),
        ("Lat,N/S,Lon,E/W", "-33.85,S,-70.6,W"),
        ("Lat,N/S,Lon,E/W", "-33.85,,-70.6,"),
        ("Lat,N/S,Lon,E/W", "33.85S,S,70.6W,"),
        ("LATITUDE N/S,LONGITUDE E/W", "33.850000S,070.600000W"),
        ("Lat,Lon", "33.85 S,70.6 w"),
        ("Lat,Lon", "S33.85,W 70.6"),
        ("Lat,Lon", "South 33.85°,70.6° West"),
        ("Lat;Lon", "33,85°S;70,6 W"),
    ],
)
def test_decodes_south_west_position(header, row):
    assert decode_positions(build_csv(header, row)) == ([SOUTH_WEST], {})


@pytest.mark.parametrize(
    ("header", "row"),
    [
        ("Lat,Lon", "33.85N,70.6E"),
        ("Lat,N/S,Lon,E/W", "3.385e1,N,7.06E1,E"),
        ("Lat,Lon,Direction", "33.85,70.6,W"),
        ("Lat,Lon,Wind,Swell", "33.85,70.6,S,W"),
        ("Lat,Lon,Q,ns", "33.85,70.6,1,12"),
    ],
)
def test_decodes_north_east_position(header, row):
    assert decode_positions(build_csv(header, row)) == ([NORTH_EAST], {})


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ("-33.85,N,70.6,W", "lat_deg `-33.85 N` names both hemispheres"),
        ("33.85,S,+70.6,W", r"lon_deg `\+70.6 W` names both hemispheres"),
        ("33.85N,S,70.6,W", "lat_deg `33.85N S` names both hemispheres"),
        ("33.85,W,70.6,S", "lat_deg `33.85 W` has no valid hemisphere. Give N or S"),
        ("33.85,1,70.6,1", "lat_deg `33.85 1` has no valid hemisphere"),
        ("33.85,S,70.6,", "lon_deg `70.6` has no valid hemisphere. Give E or W"),
    ],
)
def test_error_names_invalid_hemisphere(tmp_path, row, message):
    (tmp_path / "track.csv").write_bytes(build_csv("Lat,N/S,Lon,E/W", row))
    with pytest.raises(InputError, match=message):
        list(read_epochs(tmp_path / "track.csv"))


@pytest.mark.parametrize(
    "log",
    [
        build_csv("Lat,Lon", "33.85S,70.6W", "33.85,70.6W", "33.85S,70.6W"),
        build_csv("Lat,,Lon,", "33.85,S,70.6,W", "33.85,,70.6,W", "33.85,S,70.6,W"),
        build_json_lines(
            *[{"lat_deg": 33.85, "lon_deg": -70.6} | ns for ns in ({"ns": "S"}, {}, {"ns": "S"})]
        ),
    ],
)
def test_warns_when_one_row_omits_hemisphere(log, caplog):
    assert decode_positions(log) == ([SOUTH_WEST] * 2, {"malformed": 1})
    assert "lat_deg `33.85` has no valid hemisphere" in caplog.text


@pytest.mark.parametrize("row", [",,,", ",N,,E", "0.0,,0.0,"])
def test_row_without_position_needs_no_hemisphere(row):
    log = build_csv("Lat,N/S,Lon,E/W", "33.85,S,70.6,W", row)
    assert decode_positions(log) == ([SOUTH_WEST, (None, None)], {})


@pytest.mark.parametrize(
    ("row", "expected"),
    [
        ({"lat_deg": 33.85, "N/S": "S", "lon_deg": 70.6, "E/W": "W"}, ([SOUTH_WEST], {})),
        ({"latDir": "south", "lonDir": "west", "lat_deg": 33.85, "lon_deg": 70.6}, ([SOUTH_WEST], {})),
        ({"lat_deg": "33.85° S", "lon_deg": "W70.6"}, ([SOUTH_WEST], {})),
        ({"lat_deg": 33.85, "lon_deg": 70.6, "ns": 250_000}, ([NORTH_EAST], {})),
        ({"lat_deg": 33.85, "ns": None, "lon_deg": 70.6, "ew": "W"}, ([], {"malformed": 1})),
        ({"lat_deg": -33.85, "ns": "N", "lon_deg": 70.6, "ew": "W"}, ([], {"malformed": 1})),
    ],
)
def test_applies_hemispheres_in_json_rows(row, expected):
    assert decode_positions(build_json_lines(row)) == expected


@pytest.mark.parametrize(
    ("log", "lat_deg", "lon_deg"),
    [
        (build_csv("Lat,N/S,Lon,E/W", *["33.85,S,70.6,W"] * 9), *SOUTH_WEST),
        (build_csv("Lat,N/S,Lon,E/W", *["33.85,N,70.6,E"] * 9), *NORTH_EAST),
        (build_csv("Lat,N/S,Lon,E/W", *["0.0001,S,0.0001,W"] * 9), -0.0001, -0.0001),
        (build_csv("Lat,,Lon,", *["33.85,N,70.6,W"] * 9), 33.85, -70.6),
        (build_csv("Lat;Lon", *["S33,85;70,6 E"] * 9), -33.85, 70.6),
        (build_csv("Lat,Lon,ns", *["33.85,70.6,12"] * 9), *NORTH_EAST),
        (build_json_lines(*[{"lat_deg": 33.85, "ns": "S", "lon_deg": "70.6E"}] * 9), -33.85, 70.6),
    ],
)
def test_replayed_jump_matches_signed_log(log, lat_deg, lon_deg):
    signed_log = build_csv("Lat,Lon", *[f"{lat_deg},{lon_deg}"] * 9)
    expected = decode_positions(inject_into_bytes(signed_log, "3+3:jump=500"))
    assert len(set(expected[0])) == 2
    assert decode_positions(inject_into_bytes(log, "3+3:jump=500")) == expected
