import csv
import io
import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from navwatch.config.errors import InputError
from navwatch.monitor.cli.main import main
from navwatch.monitor.screen.mission import load_mission
from navwatch.monitor.screen.units_csv import read_units
from tests.feeds import NOON_S, build_gga

VALID_CSV = "unit,gyro_bias_x_deg_h,accel_bias_y_ug\nA 1,0.01,-50\nB,-0.002,1250.5\n"


@pytest.fixture
def screen(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)

    def run_screen(*args, status=0):
        assert main(["screen", *map(str, args)]) == status
        return capsys.readouterr()

    return run_screen


def parse_csv(tmp_path, text):
    (tmp_path / "units.csv").write_bytes(text if isinstance(text, bytes) else text.encode())
    return read_units(tmp_path / "units.csv")


@pytest.mark.parametrize(
    "text",
    [
        "\ufeff" + VALID_CSV.replace("\n", "\r\n"),
        VALID_CSV.replace("\n", "\r"),
        "sep=;\n" + VALID_CSV.replace(",", ";").replace(".", ","),
        VALID_CSV.replace(",", "\t"),
        VALID_CSV.replace("0.01", "+.01").replace("-50", "-050."),
        VALID_CSV.replace(",", " , ").replace("-", "−"),
        VALID_CSV.replace("\n", ",,\n") + ",,,,\n\n",
        "Store 4, gyro and accel calibration\n\n" + VALID_CSV,
        '"Accel bias Y (ug)",Notes,Serial,GYRO_BIAS_X_DEG_H\n"-50","a, b\nc",A 1,"0,01"\n"1250,5",,B,-2E-3',
    ],
)
def test_csv_dialects_parse_identically(tmp_path, text):
    expected, actual = parse_csv(tmp_path, VALID_CSV), parse_csv(tmp_path, text)
    assert actual.names == expected.names == ["A 1", "B"] and (actual.errors == expected.errors).all()
    assert expected.errors[expected.errors != 0].tolist() == [0.01, -50, -0.002, 1250.5]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (VALID_CSV.replace("-0.002", ""), "row 3, column `gyro_bias_x_deg_h` is empty"),
        (VALID_CSV.replace("-50", "#DIV/0!"), "row 2, column `accel_bias_y_ug` holds `#DIV/0!`"),
        (VALID_CSV.replace("1250.5", "nan"), "row 3, column `accel_bias_y_ug`"),
        (VALID_CSV.replace("1250.5", "1,250"), "row 3 has 4 cells"),
        (VALID_CSV.replace("1250.5", '"1,250"'), "row 3 could be a decimal mark or a thousands"),
        ("unit;accel_bias_x_ug\nA;1,250\n", "row 2 could be a decimal mark or a thousands"),
        (VALID_CSV.replace(",1250.5", ""), "row 3 has 2 cells"),
        (VALID_CSV.replace("B,", "A 1,"), "rows 2 and 3 are both"),
        (VALID_CSV.replace("B,", '"B,'), "row 3 is not valid CSV"),
        (VALID_CSV + "Total,0.008,1200.5\n", "row 4, `Total`"),
        (VALID_CSV.replace("y_ug", "y_mg"), "`accel_bias_y_mg`. Did you mean `accel_bias_y_ug`"),
        (VALID_CSV.replace("accel_bias_y_ug", "gyro_bias_x_deg_h"), "appears twice"),
        (VALID_CSV.replace("unit", "thing"), "heading `unit`"),
        (VALID_CSV.split("\n")[0], "no units"),
        ("", "empty"),
        (VALID_CSV.encode("utf-16"), "UTF-8"),
    ],
)
def test_rejects_invalid_csv_naming_row_or_column(tmp_path, text, message):
    with pytest.raises(InputError, match=message):
        parse_csv(tmp_path, text)


@given(
    index=st.integers(0, len(VALID_CSV)),
    deleted_count=st.integers(0, 5),
    inserted=st.text(',;"\n\r\t\0.-e9 −x', max_size=4),
)
def test_mutated_csv_parses_or_raises_input_error(tmp_path_factory, index, deleted_count, inserted):
    try:
        units = parse_csv(
            tmp_path_factory.getbasetemp(), VALID_CSV[:index] + inserted + VALID_CSV[index + deleted_count :]
        )
    except InputError:
        return
    assert units.errors.shape == (len(units.names), 39) and abs(units.errors).max() <= 1e7


def test_example_csv_screens_with_default_options(screen):
    screen("--example", "units.csv")
    assert "exists" in screen("--example", "units.csv", status=2).err
    result = json.loads(screen("units.csv", "--json").out)
    errors_m = [row["error_m"] for row in result["units"]]
    assert errors_m == sorted(errors_m) and [row["rank"] for row in result["units"]] == list(range(1, 21))
    assert [row["passed"] for row in result["units"]] == [error_m <= 1852 for error_m in errors_m]
    assert 0 < result["passed"] < 20 and result["answered_by_lssvm"] > 10
    assert f"{result['passed']} of 20 units stay within 1,852 m" in screen("units.csv").out


def test_recorded_track_matches_closed_form_error(screen, tmp_path, data):
    """The ship's course is constant for 624 s, so an accelerometer bias has the same effect as at rest."""
    (tmp_path / "units.csv").write_text("unit,accel_bias_x_ug\nA,50\nB,0\n")
    output = screen("units.csv", "--json", "--limit", 90, "--mission", data / "platforms/ship-seapath.log")
    perfect, biased = json.loads(output.out)["units"]
    assert (perfect["error_m"], perfect["passed"], perfect["dominant"]) == (0, True, {})
    assert biased["error_m"] == pytest.approx(90.8, rel=0.005) and not biased["passed"]
    assert (biased["basis"], biased["dominant"]) == ("direct", {"accel_bias_x_ug": 1})
    assert "gyro_bias_x_deg_h" in output.err


def test_derives_motion_from_position_only_log(tmp_path):
    (tmp_path / "log").write_bytes(
        b"".join(build_gga(NOON_S + t_s, lat_deg=48 - t_s / 11_119) for t_s in range(60))
    )
    path = load_mission(str(tmp_path / "log"))
    assert path.speed_mps == pytest.approx(10, rel=0.01) and path.heading_deg == pytest.approx(180)
    assert path.t_s[-1] == 59


def test_model_applies_only_to_its_training_mission(screen):
    screen("--example", "units.csv", "--unit", "gimballed")
    assert main(["train", "screen", "--unit", "gimballed", "--mission", "flight", "-o", "model"]) == 0
    assert "trained for the mission flight" in screen("units.csv", "--model", "model", status=2).err
    learned, direct = (
        json.loads(screen("units.csv", "--json", "--mission", "flight", *model_options).out)
        for model_options in (("--model", "model"), ("--unit", "gimballed"))
    )
    assert learned["answered_by_lssvm"] > 10 and direct["answered_by_lssvm"] == 0
    assert [row["error_m"] for row in learned["units"]] == pytest.approx(
        [row["error_m"] for row in direct["units"]], rel=1e-3
    )


def test_unit_beyond_linear_tilt_range_fails_at_any_limit(screen, tmp_path):
    (tmp_path / "units.csv").write_text("unit,gyro_bias_x_deg_h\nchip,200\n")
    (row,) = json.loads(screen("units.csv", "--json", "--limit", 1e12).out)["units"]
    assert (row["error_m"], row["passed"]) == (None, False)


def test_escapes_names_for_spreadsheet_and_terminal(screen, tmp_path):
    (tmp_path / "units.csv").write_text("unit,accel_bias_x_ug\n=1+1,1\n@a;-2,2\n\x1b[2J,3\n")
    names = [row["unit"] for row in csv.DictReader(io.StringIO(screen("units.csv", "--csv").out))]
    assert names == ["'=1+1", "'@a;'-2", "\\x1b[2J"]
    assert "\x1b" not in screen("units.csv").out


def test_invalid_input_writes_no_output_and_input_is_never_overwritten(screen, tmp_path):
    (tmp_path / "units.csv").write_text(VALID_CSV + "C,1,x\n")
    assert screen("units.csv", "-o", "out.csv", status=2).out == "" and not (tmp_path / "out.csv").exists()
    (tmp_path / "units.csv").write_text(VALID_CSV)
    screen("units.csv", "-o", "./units.csv", status=2)
    assert (tmp_path / "units.csv").read_text() == VALID_CSV
    assert "standard" in screen("units.csv", "--mission", "moon", status=2).err


def test_output_overwrites_previous_result_but_not_log(screen, tmp_path):
    log = tmp_path / "voyage.nmea"
    log.write_bytes(build_gga(NOON_S))
    screen("--example", "units.csv")
    for format_option in ("--csv", "--json", "--csv"):
        screen("units.csv", format_option, "-o", "ranked")
    screen("units.csv", "-o", log, status=2)
    screen("--example", log, status=2)
    assert main(["train", "screen", "--unit", "tactical", "-o", str(log)]) == 2
    assert log.read_bytes() == build_gga(NOON_S)
    screen("units.csv", "-o", log, "--force")
    assert log.read_text().startswith("rank,unit,")
