"""The processor time that the GDOP forecaster takes for each epoch, with a fix and in outages.

    python -m benchmarks.gdop_cost DATA

Each log is decoded first. With a fix, the monitor needs the exact DOPs anyway, so their time is subtracted.
"""

import time

from benchmarks.gdop_rotation import TRIPS, read_log
from benchmarks.support import print_table
from navwatch.models.dop import compute_exact_dops
from navwatch.models.sky import NO_SATELLITES
from navwatch.monitor.evaluate.schedule import GDOP_SCHEDULES
from navwatch.monitor.store.gdop import load_forecaster

REPEAT_COUNT = 5


def measure_with_fixes_s(epochs, forecaster):
    """With `forecaster=None`, only the exact DOPs are computed."""
    start_s, sky, used, dops = time.process_time(), None, None, None
    for epoch in epochs:
        if forecaster:
            forecaster.predict_dops(epoch.t_s, epoch.sky, epoch.tracked, epoch.get_cn0_dbhz)
        if epoch.sky is not sky or epoch.used is not used:
            sky, used, dops = epoch.sky, epoch.used, compute_exact_dops(epoch.sky, epoch.used)
        if forecaster and epoch.fix == "gnss":
            forecaster.train_on_fix(epoch.t_s, sky, epoch.tracked, epoch.get_cn0_dbhz, used, dops)
    return time.process_time() - start_s


def measure_outage_us(epochs, with_cn0):
    forecaster, total_s, epoch_count = load_forecaster(), 0.0, 0
    for fix_slice, outage_slice in GDOP_SCHEDULES[0].split_segments([epoch.t_s for epoch in epochs]):
        measure_with_fixes_s(epochs[fix_slice], forecaster)
        start_s = time.process_time()
        for epoch in epochs[outage_slice]:
            signals = (epoch.tracked, epoch.get_cn0_dbhz) if with_cn0 else (NO_SATELLITES, dict)
            forecaster.predict_dops(epoch.t_s, epoch.sky, *signals)
        total_s, epoch_count = (
            total_s + time.process_time() - start_s,
            epoch_count + len(epochs[outage_slice]),
        )
    return 1e6 * total_s / epoch_count


def main():
    rows = []
    for name in TRIPS:
        epochs = read_log(name)
        total_s = min(measure_with_fixes_s(epochs, load_forecaster()) for _ in range(REPEAT_COUNT))
        exact_s = min(measure_with_fixes_s(epochs, None) for _ in range(REPEAT_COUNT))
        costs_us = [1e6 * (total_s - exact_s) / len(epochs)]
        costs_us += [
            min(measure_outage_us(epochs, with_cn0) for _ in range(REPEAT_COUNT))
            for with_cn0 in (True, False)
        ]
        rows.append([name, *(f"{cost_us:.1f}" for cost_us in costs_us)])
    print_table(["Log", "As logged, µs", "Outage with strengths, µs", "Without, µs"], rows)


if __name__ == "__main__":
    main()
