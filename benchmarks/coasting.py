"""CPU time of the coasting estimator: for each fix, for an outage's first epoch, and for later epochs.

python -m benchmarks.coasting DATA
"""

from time import process_time

from benchmarks.coasting_logs import read_logs
from benchmarks.support import get_data_directory, print_table
from navwatch.monitor.engine.estimation.coasting import CoastingEstimator
from navwatch.monitor.epoch import Epoch
from navwatch.monitor.store.coast import load_coast_model

LOGS = ("trips/sail-4h.nmea", "trips/sail-rmc-only.nmea", "platforms/jet.iwg1")
OUTAGE_EPOCH_COUNT = 1000
COPY_INTERVAL_S = 30.0
REPEAT_COUNT = 9


def measure_times_s(fixes: list[Epoch], outage_epochs: list[Epoch]):
    estimator, next_copy_s, start_s = CoastingEstimator(100.0, load_coast_model()), 0.0, process_time()
    for fix in fixes:
        if fix.after_gap:
            estimator.predict_drift(fix.copy_without_fix())
        estimator.process_fix(fix)
        estimator.compute_reserve_s()
        if fix.t_s >= next_copy_s:
            estimator.copy()
            next_copy_s = fix.t_s + COPY_INTERVAL_S
    fixes_end_s = process_time()
    estimator.predict_drift(outage_epochs[0])
    first_epoch_end_s = process_time()
    for epoch in outage_epochs:
        estimator.predict_drift(epoch)
    return (
        (fixes_end_s - start_s) / len(fixes),
        first_epoch_end_s - fixes_end_s,
        (process_time() - first_epoch_end_s) / len(outage_epochs),
    )


def build_row(name, epochs: list[Epoch]):
    fixes = [epoch for epoch in epochs if epoch.fix == "gnss"]
    fixes, outage_epochs = (
        fixes[:-OUTAGE_EPOCH_COUNT],
        [epoch.copy_without_fix() for epoch in fixes[-OUTAGE_EPOCH_COUNT:]],
    )
    best_s = map(min, zip(*(measure_times_s(fixes, outage_epochs) for _ in range(REPEAT_COUNT)), strict=True))
    return [name, str(sum(fix.after_gap for fix in fixes)), *(f"{1e6 * time_s:.1f}" for time_s in best_s)]


if __name__ == "__main__":
    print(f"Coasting, in µs of CPU time, best of {REPEAT_COUNT}\n")
    header = ["Log", "Gaps", "Each fix, with reserve, copies and gaps", "First epoch", "Later epochs"]
    print_table(header, [build_row(*log) for log in read_logs(get_data_directory(), LOGS).items()])
