"""Reproduces the published GDOP experiment: one day at one sample per minute, half to train, half to test."""

from collections.abc import Callable
from dataclasses import dataclass
from time import process_time
from typing import Any

import numpy as np

from navwatch.models.dop import Array
from navwatch.models.orbits import build_nominal_orbits, compute_directions_deg

from . import gdop_methods as methods
from .gdop_methods import Skies, Trainer

SAMPLE_COUNT = 1440
TRAINING, TEST = slice(SAMPLE_COUNT // 2), slice(SAMPLE_COUNT // 2, None)
PUBLISHED_SIZES = (5, 10, 20, 25, 30)
LITERAL, BPNN, NAVWATCH, TUNED_BPNN = "mpfnn_literal", "bpnn", "navwatch", "bpnn_tuned"

_START_UNIX_S = 1_704_067_200.0  # 2024-01-01
_PRETRAINING_SKY_COUNT = 12_000


@dataclass(frozen=True)
class MethodResult:
    """The results of one method at every site."""

    method: str
    neuron_count: int | None
    residuals: Array
    """(sites, samples): predicted minus exact GDOP."""
    iteration_count: Array
    train_s: Array
    predict_s: Array

    @property
    def test_max_abs(self) -> Array:
        return np.asarray(np.abs(self.residuals[:, TEST]).max(axis=1))

    def to_row(self) -> dict[str, Any]:
        """Return the metrics as medians over the sites, or as maxima for the `worst_` keys."""
        row: dict[str, Any] = {"method": self.method, "neurons": self.neuron_count}
        for name, split in ("train", TRAINING), ("test", TEST):
            residuals = self.residuals[:, split]
            for metric, by_site in (
                ("max_abs", abs(residuals).max(1)),
                ("rms", (residuals**2).mean(1) ** 0.5),
            ):
                row[f"{name}_{metric}"] = np.median(by_site)
                row[f"worst_{name}_{metric}"] = by_site.max()
        return row | {
            "sites_within_0.005": int((self.test_max_abs <= 0.005).sum()),
            "iterations": round(np.median(self.iteration_count)),
            "train_ms": 1e3 * np.median(self.train_s),
            "predict_us": 1e6 * np.median(self.predict_s) / (SAMPLE_COUNT // 2),
        }


@dataclass(frozen=True)
class GdopStudy:
    sites_deg: Array
    """(sites, 2): latitude and longitude."""
    gdop: Array
    """(sites, samples)"""
    results: list[MethodResult]


def run_study(site_count: int, progress: Callable[[float], None]) -> GdopStudy:
    sites_deg, orbits = _generate_sites_deg(site_count), build_nominal_orbits()
    times_s = _START_UNIX_S + 60.0 * np.arange(SAMPLE_COUNT)
    days = [
        Skies(*compute_directions_deg(orbits, times_s, lat_deg, lon_deg)) for lat_deg, lon_deg in sites_deg
    ]
    gdop = np.array([day.compute_gdop() for day in days])

    pretraining_skies = _generate_random_skies()
    candidates: list[tuple[str, int | None, Trainer]] = [
        *((LITERAL, size, methods.make_literal_mpfnn_trainer(size)) for size in PUBLISHED_SIZES),
        *((BPNN, size, methods.make_plain_bpnn_trainer(size)) for size in PUBLISHED_SIZES),
        (NAVWATCH, methods.INVARIANT_NEURON_COUNT, methods.make_invariant_mpfnn_trainer(pretraining_skies)),
        (TUNED_BPNN, *methods.make_tuned_bpnn_trainer(pretraining_skies)),
        ("matrix_inversion", None, methods.train_matrix_inversion),
    ]
    outcomes: list[MethodResult] = []
    for name, neuron_count, method in candidates:
        trials = [_run_trial(method, day, exact) for day, exact in zip(days, gdop, strict=True)]
        outcomes.append(MethodResult(name, neuron_count, *map(np.array, zip(*trials, strict=True))))
        progress(len(outcomes) / len(candidates))
    return GdopStudy(sites_deg, gdop, outcomes)


def _run_trial(method: Trainer, day: Skies, gdop: Array) -> tuple[Array, int, float, float]:
    start_s = process_time()
    trained = method(day.select_samples(TRAINING), gdop[TRAINING])
    trained_s = process_time()
    test = trained.predict(day.select_samples(TEST))
    tested_s = process_time()
    residuals = np.concatenate([trained.predict(day.select_samples(TRAINING)), test]) - gdop
    return residuals, trained.iteration_count, trained_s - start_s, tested_s - trained_s


def _generate_sites_deg(site_count: int) -> Array:
    """Return a Fibonacci lattice, in which each site represents an equal area."""
    index = np.arange(site_count)
    lat_deg = np.degrees(np.arcsin((2 * index + 1) / site_count - 1))
    return np.column_stack([lat_deg, (index * 137.50776) % 360 - 180])


def _generate_random_skies() -> Skies:
    """Return skies at independent random positions and times in the year before the experiment."""
    lat_fraction, lon_fraction, age_years = np.random.default_rng(0).random((3, _PRETRAINING_SKY_COUNT))
    lat_deg, lon_deg = np.degrees(np.arcsin(2 * lat_fraction - 1)), 360 * lon_fraction - 180
    return Skies(
        *compute_directions_deg(build_nominal_orbits(), _START_UNIX_S - 3.15e7 * age_years, lat_deg, lon_deg)
    )
