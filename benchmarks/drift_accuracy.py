"""The inertial radius: the LSSVM against the physics, its coverage, and a real parked unit.

python -m benchmarks.drift_accuracy [DATA]
"""

import json
import subprocess
import tempfile
from pathlib import Path

import numpy as np

from benchmarks.support import NAVWATCH, get_data_directory, print_table
from navwatch.config.unit import PRESETS
from navwatch.models.drift.training import draw_samples, measure_accuracy
from navwatch.models.inertial.budget import Budget
from navwatch.models.inertial.paths import fly
from navwatch.models.inertial.propagation import radius95_m
from navwatch.monitor.run.pipeline import read_epochs
from navwatch.monitor.unit_models import load_or_train_drift_model
from tests.inertial_trials import measure_real_track_errors, simulate_coverage
from tests.models.inertial.mechanisation import compute_parked_drift_m

OUTAGE_SCENARIO = """
duration_s = 40_020
repeat_s = 100
unit = "tactical"
outages = ["20+75:dead_reckoning"]
telemetry = { sentences = ["HDT", "VBW"] }

[vehicle]
lat_deg = 46
lon_deg = -2
speed_mps = 60
legs = [{ duration_s = 35 }, { duration_s = 30, turn_deg = 75 }]
"""


def report_held_out_paths() -> None:
    rows = []
    for preset in PRESETS:
        model = load_or_train_drift_model(preset)
        samples = draw_samples(model.budget, 1000, np.random.default_rng(1))
        log_age, log_radius = np.log(samples.conditions[:, 0]), np.log(samples.radius95_m)
        age_fit_residuals = np.polynomial.Polynomial.fit(log_age, log_radius, 8)(log_age) - log_radius
        metrics = [
            *measure_accuracy(model, samples).values(),
            100 * np.percentile(abs(np.expm1(age_fit_residuals)), 95),
        ]
        rows.append([f"`{preset}`", *(f"{metric:.2f}%" for metric in metrics)])
    print_table(
        ["Unit", "Median", "95th percentile", "Most too small", "Trend alone, 95th", "Age alone, 95th"], rows
    )


def report_real_tracks(data: Path) -> None:
    rows = []
    for name, stride in (("jet.iwg1", 900), ("ship-seapath.log", 60)):
        epochs = list(read_epochs(data / "platforms" / name))
        for preset in PRESETS:
            errors, fallback_fraction = measure_real_track_errors(preset, epochs, stride)
            metrics = (*np.percentile(abs(errors), [50, 95]), max(0, -errors.min()), fallback_fraction)
            rows.append([f"`{name}`", f"`{preset}`", *(f"{metric:.2%}" for metric in metrics)])
    print_table(["Track", "Unit", "Median", "95th percentile", "Most too small", "Physics took over"], rows)


def report_coverage() -> None:
    trials = {
        f"`{preset}`": simulate_coverage(preset, 1000, 3600, draws_per_path=5, seed=seed)
        for seed, preset in enumerate(PRESETS)
    }
    with tempfile.TemporaryDirectory() as directory:
        scenario = Path(directory, "outages.toml")
        scenario.write_text(OUTAGE_SCENARIO)
        process = subprocess.run(
            [*NAVWATCH, "watch", f"sim:{scenario}", "--json", "--speed", "1e9"],
            capture_output=True,
            check=True,
        )
    outage_ends = [json.loads(line) for line in process.stdout.splitlines() if b"outage_end" in line]
    trials["`tactical`, through `watch sim:`"] = [end["outside_radius"] is False for end in outage_ends]
    print_table(
        ["Unit", "Bounded outages", "Inside the radius"],
        [[name, str(len(inside)), f"{np.mean(inside):.1%}"] for name, inside in trials.items()],
    )


def report_parked_laser_gyro(data: Path) -> None:
    drift_m, lat_deg = compute_parked_drift_m(data / "platforms/laser-gyro-parked.imu")
    budget = Budget(gyro_bias_deg_h=0.03, accel_bias_ug=100)
    radius_m = radius95_m(budget, fly(np.arange(len(drift_m) + 1.0), lat_deg=lat_deg))
    rows = [
        [f"{t_s / 60:.0f} min", f"{drift_m[t_s - 1]:,.0f} m", f"{radius_m[t_s - 1]:,.0f} m"]
        for t_s in (300, 600, 1200, len(drift_m))
    ]
    print_table(["Unaided for", "Real drift", "95% radius"], rows)


if __name__ == "__main__":
    report_held_out_paths()
    report_real_tracks(get_data_directory())
    report_coverage()
    report_parked_laser_gyro(get_data_directory())
