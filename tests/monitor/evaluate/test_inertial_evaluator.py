import json

from tests.replays import call_main

SCENARIO = """
duration_s = 1220
repeat_s = 100
unit = "industrial"
outages = ["40+40:dead_reckoning"]

[vehicle]
lat_deg = 46
lon_deg = -2
speed_mps = 20
"""


def test_scores_platform_outages_with_and_without_scale_learning(tmp_path):
    (tmp_path / "drive.toml").write_text(SCENARIO)
    call_main(tmp_path, "simulate", "drive.toml", "-o", "drive.nmea")
    process = call_main(
        tmp_path, "evaluate", "--jobs=1", "drive.nmea", "--unit", "navigation", "--only", "inertial", "--json"
    )
    scores = json.loads(process.stdout)["pooled"]["inertial"]
    assert scores["outages"] == 12 and scores["unit_scale"] > 5
    assert scores["unscaled_coverage"] < 0.35 and scores["radius_coverage"] > 0.7


def test_warns_if_log_has_no_dead_reckoned_positions(tmp_path, caplog):
    (tmp_path / "drive.toml").write_text(SCENARIO.replace(":dead_reckoning", "").replace("1220", "220"))
    call_main(tmp_path, "simulate", "drive.toml", "-o", "drive.nmea")
    process = call_main(
        tmp_path, "evaluate", "--jobs=1", "drive.nmea", "--unit", "navigation", "--only", "inertial", "--json"
    )
    assert json.loads(process.stdout)["pooled"]["inertial"] is None and "its own position" in caplog.text
