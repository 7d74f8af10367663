"""Leave-one-log-out cross-validation of the coasting radius, against three baselines on the same fixes.

    python -m benchmarks.coasting_rotation DATA

The baselines are the fixed rule of release 0.1.0, run from the git history; a linear fit on the same
features; and the model without `ErrorScale`. Each cell gives the coverage and the median radius.
"""

import pickle
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

from benchmarks.coasting_logs import LOGS, MOVING_LOGS, read_logs
from benchmarks.support import get_data_directory, print_table
from navwatch.models.coasting.training import SIMULATED_COUNT_PER_CLASS, extract_examples, train_model
from navwatch.models.coasting.trajectories import simulate_trajectories
from navwatch.monitor.engine.estimation.coasting import CoastingEstimator
from navwatch.monitor.epoch import Epoch
from navwatch.monitor.evaluate.coasting import CoastingTrial
from navwatch.monitor.evaluate.schedule import COASTING_SCHEDULES, scale_schedules_to_log
from navwatch.monitor.train.coast import extract_log_examples
from navwatch.monitor.value import get_fields

RELEASE_COMMIT = "1a93760"
MIN_MOVING_SPEED_MPS = 1.0
LONG_LOG_EPOCH_COUNT = 10_000
"""A log with more epochs uses every fourth schedule."""

_RELEASE_SCRIPT = """
import pickle, sys
from navwatch.monitor.coasting import Coasting
from navwatch.monitor.epoch import Epoch, Motion, ReceiverDop
from navwatch.monitor.evaluate.coasting import CoastingTrial
from navwatch.monitor.evaluate.schedule import Schedule
rows, runs = pickle.load(sys.stdin.buffer)
epochs = [Epoch(**row, motion=m and Motion(**m), receiver_dop=d and ReceiverDop(**d)) for row, m, d in rows]
results = []
for telemetry, schedules in runs:
    trial = CoastingTrial(epochs, telemetry)
    results.append([trial.run(Schedule(*schedule), Coasting(100.0)) for schedule in schedules])
pickle.dump(results, sys.stdout.buffer)
"""
_EPOCH_FIELDS = (
    "t_s", "fix", "lat_deg", "lon_deg", "speed_mps", "course_deg", "position_sigma_m", "after_clock_step",
)  # fmt: skip


def run_release(checkout, epochs: list[Epoch], runs):
    def to_dict(struct, names=None):
        return struct and {name: getattr(struct, name) for name in names or struct.__struct_fields__}

    # The keys are the field names of `Epoch` in release 0.1.0.
    rows = [
        (
            to_dict(epoch, _EPOCH_FIELDS) | {"after_hole": epoch.after_gap},
            epoch.motion and get_fields(epoch.motion),
            to_dict(epoch.receiver_dop),
        )
        for epoch in epochs
    ]
    payload = pickle.dumps(
        (rows, [(telemetry, list(map(tuple, schedules))) for telemetry, schedules in runs])
    )
    process = subprocess.run(
        [sys.executable, "-c", _RELEASE_SCRIPT],
        input=payload,
        stdout=subprocess.PIPE,
        cwd=checkout,
        check=True,
    )
    return [np.concatenate(samples) for samples in pickle.loads(process.stdout)]


class UnscaledEstimator:
    """Discards each `ErrorScale` trial before it is scored, so that the scale stays 1."""

    def __init__(self, estimator: CoastingEstimator):
        self._estimator = estimator

    def predict_drift(self, epoch):
        return self._estimator.predict_drift(epoch)

    def process_fix(self, epoch):
        self._estimator.process_fix(epoch)
        self._estimator._planar.unaided_scale.trials.clear()
        self._estimator._planar.aided_scale.trials.clear()


def evaluate_held_out(name, epochs, simulated, examples, checkout):
    """With and without telemetry, yield each method's samples for the held-out log, and their weight."""
    training_examples = [examples_of_log for other, examples_of_log in examples.items() if other != name]
    model, linear = (
        train_model(simulated, training_examples),
        train_model(simulated, training_examples, vector_count=0),
    )
    factories = (
        lambda: CoastingEstimator(100.0, model),
        lambda: CoastingEstimator(100.0, linear),
        lambda: UnscaledEstimator(CoastingEstimator(100.0, model)),
    )
    weight = 4 if len(epochs) > LONG_LOG_EPOCH_COUNT else 1
    schedules = scale_schedules_to_log(COASTING_SCHEDULES, epochs)[::weight]
    telemetry_options = (True, False) if any(epoch.motion for epoch in epochs) else (True,)
    release_samples = run_release(
        checkout, epochs, [(telemetry, schedules) for telemetry in telemetry_options]
    )
    for telemetry, baseline in zip(telemetry_options, release_samples, strict=True):
        trial = CoastingTrial(epochs, telemetry)
        current = [
            np.concatenate([trial.run_schedule(schedule, factory()) for schedule in schedules])
            for factory in factories
        ]
        yield telemetry, [baseline, *current], weight


def build_row(name, samples, is_moving):
    baseline = samples[0]
    selection = (
        baseline["hold_position"] > MIN_MOVING_SPEED_MPS * baseline["age_s"] if is_moving else slice(None)
    )
    radii_m = [np.median(result["radius_m"][selection]) for result in samples]
    coverages = [f"{np.mean(result['error_m'] <= result['radius_m']):.1%}" for result in samples]
    cells = [f"{coverage}, {radius_m:,.0f} m" for coverage, radius_m in zip(coverages, radii_m, strict=True)]
    errors = f"{samples[1]['error_m'].mean():,.0f} m ({baseline['error_m'].mean():,.0f})"
    return [name, *cells, errors]


if __name__ == "__main__":
    logs = read_logs(get_data_directory())
    simulated = extract_examples(simulate_trajectories(0, SIMULATED_COUNT_PER_CLASS))
    examples = {name: extract_log_examples(epochs) for name, epochs in logs.items()}
    rows, pooled = [], []
    with tempfile.TemporaryDirectory() as checkout:
        archive = subprocess.run(
            ["git", "archive", RELEASE_COMMIT], stdout=subprocess.PIPE, check=True
        ).stdout
        subprocess.run(["tar", "-x", "-C", checkout], input=archive, check=True)
        for path in LOGS:
            name, is_moving = Path(path).name, path in MOVING_LOGS
            for telemetry, samples, weight in evaluate_held_out(
                name, logs[name], simulated, examples, checkout
            ):
                rows.append(
                    build_row(f"`{name}`" if telemetry else "… without telemetry", samples, is_moving)
                )
                if telemetry and is_moving:
                    pooled.append([np.repeat(result, weight) for result in samples])
            if path == MOVING_LOGS[-1]:
                rows.append(
                    build_row(
                        "**Pooled**",
                        [np.concatenate(result) for result in zip(*pooled, strict=True)],
                        True,
                    )
                )
    print_table(
        ["Log left out", "Fixed rule", "PP-LSSVM", "Linear fit", "Unscaled", "Mean error (the rule's)"],
        rows,
    )
