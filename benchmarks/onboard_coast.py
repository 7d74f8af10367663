"""The `coast` runtime on the real logs, through its public C calls alone, compared with the host.

python -m benchmarks.onboard_coast DATA
"""

from pathlib import Path

import numpy as np

from benchmarks.coasting_logs import MOVING_LOGS, read_logs
from benchmarks.support import get_data_directory, print_table
from navwatch.monitor.engine.estimation.coasting import CoastingEstimator
from navwatch.monitor.engine.estimation.drift_estimator import compute_fix_radius95_m
from navwatch.monitor.engine.estimation.sensor_selection import SensorSelector
from navwatch.monitor.evaluate.coasting import CoastingTrial
from navwatch.monitor.evaluate.schedule import COASTING_SCHEDULES, scale_schedules_to_log
from navwatch.monitor.onboard.coast_reference import build_onboard_fields
from navwatch.monitor.onboard.export import build_onboard_file
from navwatch.monitor.records import Drift
from navwatch.monitor.store.coast import load_coast_model
from tests.coast_board import REFUSING, CoastBoard

SCHEDULES = COASTING_SCHEDULES[::4]


class BoardEstimator:
    """Passes each epoch to the runtime, as firmware would."""

    def __init__(self, model: bytes, use_instruments: bool):
        self._board, self._use_instruments = CoastBoard(model), use_instruments
        self._fix_s, self.rejected_count = 0.0, 0
        self._selector = SensorSelector()

    def _process_epoch(self, epoch, fix):
        if self._use_instruments and (motion := epoch.motion):
            selector = self._selector
            if fix:
                selector.update_selection(epoch.t_s, motion)
            # A board cannot calibrate a magnetic compass.
            heading_deg = None if selector.magnetic else selector.get_direction_deg(motion)
            self._board.set_instruments(heading_deg, selector.get_speed_mps(motion))
        return self._board.process_epoch(epoch.t_s, fix)

    def process_fix(self, epoch):
        fix = epoch.lat_deg, epoch.lon_deg, epoch.speed_mps, epoch.course_deg, compute_fix_radius95_m(epoch)
        self.rejected_count += self._process_epoch(epoch, fix).mode == REFUSING
        self._fix_s = epoch.t_s

    def predict_drift(self, epoch):
        position = self._process_epoch(epoch, None)
        return Drift(
            elapsed_s=epoch.t_s - self._fix_s, radius95_m=position.radius95_m, seconds_to_limit=None,
            basis="coast", lat_deg=position.lat_deg, lon_deg=position.lon_deg, motion="unknown",
            heading_deg=None, speed_mps=None, fix_radius95_m=0.0,
        )  # fmt: skip


def evaluate_logs(data_directory: Path):
    """Yield each log's name, the board's and host's samples, and the count of nominal fixes rejected."""
    host_model = load_coast_model()
    model = build_onboard_file("coast", build_onboard_fields(host_model.to_fields()))
    for name, epochs in read_logs(data_directory, MOVING_LOGS).items():
        for use_instruments in (True, False) if any(epoch.motion for epoch in epochs) else (False,):
            trial, schedules = (
                CoastingTrial(epochs, use_instruments),
                scale_schedules_to_log(SCHEDULES, epochs),
            )
            boards = [BoardEstimator(model, use_instruments) for _ in schedules]
            board = np.concatenate(
                [trial.run_schedule(*pair) for pair in zip(schedules, boards, strict=True)]
            )
            host = np.concatenate(
                [trial.run_schedule(schedule, CoastingEstimator(100.0, host_model)) for schedule in schedules]
            )
            yield (
                name + ", with instruments" * use_instruments,
                board,
                host,
                sum(estimator.rejected_count for estimator in boards),
            )


def compute_coverage(samples) -> float:
    return float(np.mean(samples["error_m"] <= samples["radius_m"]))


def compute_radius_ratio(board, host) -> float:
    return float(np.median(board["radius_m"]) / np.median(host["radius_m"]))


def format_summary(results) -> str:
    pooled = np.concatenate([board for _, board, _, _ in results])
    max_ratio = max(compute_radius_ratio(board, host) for _, board, host, _ in results)
    return (
        f"{compute_coverage(pooled):.1%} of hidden fixes inside; "
        f"median radius at most {max_ratio:.2f} times the host's"
    )


def format_accuracy() -> str:
    return format_summary(list(evaluate_logs(get_data_directory())))


if __name__ == "__main__":
    results = list(evaluate_logs(get_data_directory()))
    rows = [
        [
            name,
            f"{compute_coverage(board):.1%}",
            f"{compute_coverage(host):.1%}",
            f"{compute_radius_ratio(board, host):.2f}",
            str(rejected_count),
        ]
        for name, board, host, rejected_count in results
    ]
    print_table(["Log", "Inside, board", "Inside, host", "Median radius ÷ host's", "Fixes rejected"], rows)
    print(format_summary(results))
