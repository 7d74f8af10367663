"""CPU time for each epoch of the inertial estimator.

python -m benchmarks.inertial
"""

import time
from collections.abc import Callable, Sequence
from math import sin

from benchmarks.support import print_table
from navwatch.monitor.epoch import Epoch, Motion
from tests.inertial_trials import make_estimator, make_fix

AGE_RANGES_S = {
    "first minute": (1, 61),
    "first hour": (61, 3601),
    "next nine hours, physics alone": (3601, 36_001),
}


def simulate_slalom(t_s: float) -> Motion:
    return Motion(heading_deg=90 + 40 * sin(t_s / 60), ground_speed_mps=100 + sin(t_s))


def measure_mean_time(function: Callable[[Epoch], object], epochs: Sequence[Epoch]) -> str:
    start_s = time.thread_time()
    for epoch in epochs:
        function(epoch)
    return f"{(time.thread_time() - start_s) / len(epochs) * 1e6:.1f} µs"


def main() -> None:
    estimator = make_estimator("navigation", limit_m=1e6)

    def process_fix(fix: Epoch) -> None:
        estimator.process_fix(fix)
        estimator.compute_reserve_s()

    fixes = [
        make_fix(t_s, speed_mps=100, course_deg=90, motion=simulate_slalom(t_s)) for t_s in range(-10_000, 1)
    ]
    rows = [["With a fix, and its reserve", measure_mean_time(process_fix, fixes)]]
    rows.append(["A copy of the estimator", measure_mean_time(lambda _: estimator.copy(), fixes)])
    for name, age_range_s in AGE_RANGES_S.items():
        epochs = [Epoch(t_s, motion=simulate_slalom(t_s)) for t_s in range(*age_range_s)]
        rows.append([f"Outage, {name}", measure_mean_time(estimator.predict_drift, epochs)])
    print_table(["An epoch", "Time"], rows)


if __name__ == "__main__":
    main()
