"""Compares the signal tests with two designs that are not in the product, on the real recordings.

    python -m benchmarks.signal_alternatives DATA

One is an MPFNN as the C/N0 baseline, in place of the running mean. The other is a test for a system that is
tracked but not used. Run it from a checkout, because a compiled class cannot be subclassed.
"""

import logging
from collections import Counter, defaultdict
from functools import partial
from itertools import groupby
from math import exp, radians, sin
from statistics import fmean
from unittest.mock import patch

import numpy as np

from benchmarks import signals
from benchmarks.gdop_rotation import LOGS, find_log
from benchmarks.support import get_data_directory, print_table
from navwatch.models.gdop.mpfnn.filter import ModelPredictiveFilter
from navwatch.models.sky import SYSTEM_STRIDE, System
from navwatch.monitor.engine.integrity.signals.baseline import MIN_SAMPLE_COUNT, RunningMean
from navwatch.monitor.engine.integrity.signals.monitor import SignalMonitor
from navwatch.monitor.engine.integrity.signals.sample import (
    NOMINAL_SAMPLE_INTERVAL_S,
    STRONGEST_COUNT,
    SignalSample,
)
from navwatch.monitor.engine.signal_parameters import SIGNAL_PARAMETERS
from navwatch.monitor.run.pipeline import read_epochs

ALL_BANDS = "all"
MIN_WEIGHT = NOMINAL_SAMPLE_INTERVAL_S / SIGNAL_PARAMETERS.baseline_time_constant_s
HORIZONS_S = ((0, 300), (1500, 1800))
FREEZE_INTERVAL_SAMPLE_COUNT = 12
GLOBAL_SYSTEMS = (System.GPS, System.GLONASS, System.GALILEO, System.BEIDOU)
MIN_UNUSED_SATELLITE_COUNT, MIN_UNUSED_CN0_DBHZ = 4, 25.0


class BandSample:
    """The satellites of one band that have a direction, and the level of the whole band."""

    def __init__(self, cn0_dbhz, directions_deg, level_dbhz):
        satellites = [sat for sat in cn0_dbhz if sat in directions_deg]
        self.level_dbhz, self.cn0_dbhz = level_dbhz, np.array([cn0_dbhz[sat] for sat in satellites])
        # Centred on the sine of a typical elevation, so that the powers are nearly uncorrelated.
        self.inputs = np.array([sin(radians(directions_deg[sat][1])) - 0.6 for sat in satellites])


class MeanBaseline:
    """The product's baseline."""

    def __init__(self):
        self._mean = RunningMean()

    def add_sample(self, sample):
        self._mean.add_value(sample.level_dbhz - self._predict_strongest_dbhz(sample), MIN_WEIGHT)

    def predict_level_dbhz(self, sample):
        return self._mean.value + self._predict_strongest_dbhz(sample)

    def _predict_strongest_dbhz(self, sample):
        return 0.0


class MpfnnBaseline(MeanBaseline):
    """Each satellite's C/N0 is a power series in the sine of its elevation.

    The level is that of the three highest predictions, plus the running mean of the level's residual.
    """

    def __init__(self, degree):
        super().__init__()
        self._degree = degree
        self._filter = ModelPredictiveFilter.from_prior(np.zeros((degree + 1, 1)), 1.0)

    def add_sample(self, sample):
        hidden = np.vander(sample.inputs, self._degree + 1)
        # The running mean holds the level, so the series needs only the differences between satellites.
        residuals = (sample.cn0_dbhz - sample.cn0_dbhz.mean())[:, None] - hidden @ self._filter.weights
        self._filter = self._filter.apply_residuals(hidden, residuals, 1.0, exp(-MIN_WEIGHT))
        super().add_sample(sample)

    def _predict_strongest_dbhz(self, sample):
        predictions = np.vander(sample.inputs, self._degree + 1) @ self._filter.weights[:, 0]
        return np.sort(predictions)[-STRONGEST_COUNT:].mean()


BASELINES = {
    "Running mean": MeanBaseline,
    "MPFNN, degree 1": partial(MpfnnBaseline, 1),
    "MPFNN, degree 3": partial(MpfnnBaseline, 3),
}


def split_bands(sample):
    directions_deg, cn0_by_band = sample.epoch.sky.directions_deg, sample.epoch.get_signals().to_dict()
    bands = {
        band: BandSample(cn0_by_band[band], directions_deg, statistics.level_dbhz)
        for band, statistics in sample.bands.items()
    }
    if sample.overall:
        bands[ALL_BANDS] = BandSample(sample.epoch.get_cn0_dbhz(), directions_deg, sample.overall.level_dbhz)
    return {band: each for band, each in bands.items() if len(each.inputs)}


class SubstitutedMonitor(SignalMonitor):
    """Gives the tests the levels of another baseline, which learns exactly when the product's does."""

    def __init__(self, create_baseline, parameters):
        super().__init__(parameters)
        self._substitutes = defaultdict(create_baseline)

    def _add_sample(self, sample, is_update_allowed):
        bands, update_due_s = split_bands(sample), self._update_due_s
        for band, mean in (self._baseline.band_levels_dbhz | {ALL_BANDS: self._baseline.level_dbhz}).items():
            if band in bands and band in self._substitutes:
                mean.value = float(self._substitutes[band].predict_level_dbhz(bands[band]))
        overall_mean = self._baseline.level_dbhz
        super()._add_sample(sample, is_update_allowed)
        if self._baseline.level_dbhz is not overall_mean:  # Attenuation: the level is learned again.
            self._substitutes.pop(ALL_BANDS, None)
        if self._update_due_s != update_due_s:
            for band, band_sample in bands.items():
                self._substitutes[band].add_sample(band_sample)


def read_band_series(path):
    """For each band: the time and the `BandSample` of a fix in every sample interval."""
    series = defaultdict(list)
    fixes = (epoch for epoch in read_epochs(path) if epoch.fix == "gnss")
    for _, (epoch, *_) in groupby(fixes, lambda epoch: epoch.t_s // NOMINAL_SAMPLE_INTERVAL_S):
        for band, sample in split_bands(SignalSample(epoch)).items():
            if band != ALL_BANDS and len(sample.inputs) >= SIGNAL_PARAMETERS.min_band_satellite_count:
                series[band].append((epoch.t_s, sample))
    return list(series.values())


def measure_error_db(log_series, create_baseline, horizon_s):
    """The mean absolute error of baselines that were frozen `horizon_s` earlier. `None` for a short log."""
    errors_db = []
    for series in log_series:
        baseline, times_s = create_baseline(), np.array([t_s for t_s, _ in series])
        for count, (t_s, sample) in enumerate(series, 1):
            baseline.add_sample(sample)
            if count >= MIN_SAMPLE_COUNT and count % FREEZE_INTERVAL_SAMPLE_COUNT == 0:
                start, end = np.searchsorted(times_s, np.add(t_s, horizon_s), side="right")
                errors_db += [
                    abs(later.level_dbhz - baseline.predict_level_dbhz(later))
                    for _, later in series[start:end]
                ]
    return fmean(errors_db) if errors_db else None


def format_errors(errors_db, mean_errors_db):
    pairs = [pair for pair in zip(errors_db, mean_errors_db, strict=True) if pair[0] is not None]
    win_count = sum(error_db < mean_error_db for error_db, mean_error_db in pairs)
    return f"{fmean(error_db for error_db, _ in pairs):.2f} dB, better on {win_count} of {len(pairs)} logs"


def score_detection(create_baseline):
    monitor_class = partial(SubstitutedMonitor, create_baseline)
    with patch("navwatch.monitor.engine.integrity.monitor.SignalMonitor", monitor_class):
        intervals = signals.run_intervals(get_data_directory())
        nominal = intervals["nominal"] + [signals.run_monitor(find_log(name)) for name in LOGS]
    spoofed_counts, nominal_counts = (
        signals.count_failures(runs, only_fixes=True) for runs in (intervals["spoofing"], nominal)
    )
    jamming_flags = [bool(epoch.trust.jamming) for run in intervals["jamming"] for epoch in run.epochs]
    return [
        str(spoofed_counts["band_imbalance"]),
        f"{sum(jamming_flags)} of {len(jamming_flags)}",
        str(nominal_counts["band_imbalance"] + nominal_counts["jamming"]),
        str(sum(signals.count_alarms(run, "jamming") for run in nominal)),
    ]


def print_baselines():
    logs = [read_band_series(find_log(name)) for name in LOGS]
    errors_db = {
        name: [[measure_error_db(log, create, horizon_s) for log in logs] for horizon_s in HORIZONS_S]
        for name, create in BASELINES.items()
    }
    rows = [
        [
            name,
            *map(format_errors, errors_db[name], errors_db["Running mean"], strict=True),
            *score_detection(create),
        ]
        for name, create in BASELINES.items()
    ]
    heading = ["Spoofed fixes caught", "Jammed epochs shown", "Nominal fixes failed", "False jamming alarms"]
    print_table(["Baseline", *(f"Error at {start}–{end} s" for start, end in HORIZONS_S), *heading], rows)


def has_unused_system(epoch):
    used_systems = {sat // SYSTEM_STRIDE for sat in epoch.used}
    counts = Counter(
        sat // SYSTEM_STRIDE for sat, dbhz in epoch.get_cn0_dbhz().items() if dbhz >= MIN_UNUSED_CN0_DBHZ
    )
    unused_counts = (counts[system] for system in GLOBAL_SYSTEMS if system not in used_systems)
    return bool(used_systems) and max(unused_counts, default=0) >= MIN_UNUSED_SATELLITE_COUNT


def print_unused_systems():
    """For each log: the fixes that this test would fail, and those of them that navwatch trusts."""
    directory, rows = get_data_directory(), []
    patterns = ("interference/*.ubx.gz", "interference/*.txt.gz", "attacks/*", signals.CAPTURE_PATTERN)
    for path in [*(path for pattern in patterns for path in directory.glob(pattern)), *map(find_log, LOGS)]:
        for run in signals.run_logs(path.parent, path.name):
            failed_times_s = {epoch.t_s for epoch in read_epochs(path) if has_unused_system(epoch)}
            verdicts = [epoch.trust.verdict for epoch in run.epochs if epoch.t_s in failed_times_s]
            if verdicts:
                rows.append(
                    [str(path.relative_to(directory)), str(len(verdicts)), str(verdicts.count("trusted"))]
                )
    print_table(["Log", "Fixes with an unused system", "Trusted"], sorted(rows))


def main():
    logging.disable(logging.WARNING)
    print_baselines()
    print_unused_systems()


if __name__ == "__main__":
    main()
