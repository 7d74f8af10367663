"""The published screening experiment: random INS errors on a gimballed platform, and the north error."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..inertial import Array
from ..inertial.budget import SOURCES, Budget
from ..inertial.dynamics import compute_platform_inputs
from ..inertial.paths import Trajectory, compute_wander_points
from ..inertial.propagation import compute_source_sensitivity
from .screening import Dataset


class FlightSet(NamedTuple):
    """One row for each flight."""

    north_m: Array
    """(flights, 39): the final north error from one unit of each source."""
    mean_inputs: Array
    """(flights, 10): the time averages of the sensors' inputs."""
    mean_turn_rad: Array
    """The time average of the heading's change."""

    @classmethod
    def from_paths(cls, paths: Sequence[Trajectory]) -> FlightSet:
        rows = []
        for path in paths:
            points = compute_wander_points(path)[0]
            north_m = compute_source_sensitivity("platform", path).position_m[-1, 0]
            turn_rad = points.heading_rad.mean() - points.heading_rad[0]
            rows.append((north_m, compute_platform_inputs(points, path.t_s).mean(axis=0), turn_rad))
        return cls(*map(np.array, zip(*rows, strict=True)))

    def build_path_features(self) -> Array:
        """(flights, 7): mean angular rate and specific force, and the mean turn."""
        return np.column_stack([self.mean_inputs[:, 1:7], self.mean_turn_rad])


class TrialSet(NamedTuple):
    """One row for each simulated INS, which makes one flight."""

    errors: Array
    flight_indices: NDArray[np.intp]
    flights: FlightSet

    @classmethod
    def draw_random(
        cls, budget: Budget, flights: FlightSet, trials_per_flight: int, rng: np.random.Generator
    ) -> TrialSet:
        """Draw zero-mean normal errors, with `budget` as one sigma. The rows are in random order."""
        flight_indices = rng.permutation(np.repeat(np.arange(len(flights.north_m)), trials_per_flight))
        return cls(
            budget.get_source_sigmas() * rng.standard_normal((len(flight_indices), len(SOURCES))),
            flight_indices,
            flights,
        )

    def slice_rows(self, start_fraction: float, stop_fraction: float) -> TrialSet:
        """The rows from `start_fraction` to `stop_fraction` of the row count."""
        rows = slice(
            round(start_fraction * len(self.flight_indices)), round(stop_fraction * len(self.flight_indices))
        )
        return TrialSet(self.errors[rows], self.flight_indices[rows], self.flights)

    def compute_north_error_m(self) -> Array:
        error_m: Array = np.vecdot(self.errors, self.flights.north_m[self.flight_indices])
        return error_m

    def to_published_dataset(self) -> Dataset:
        """58 inputs: the 39 errors, then time averages of the sensors' errors along the path.

        Those are each gyro's rate-related error, each g-sensitive term, each gyro's g²-sensitive
        error, each accelerometer's error, and the drift in heading.
        """
        inputs = self.flights.mean_inputs[self.flight_indices][:, [source.driver for source in SOURCES]]
        terms = self.errors * inputs * [source.to_si for source in SOURCES]

        def sum_by_sensor(*kinds: str) -> list[Array]:
            sensors = np.array(
                [source.sensor % 3 if source.key.startswith(kinds) else -1 for source in SOURCES]
            )
            return [terms[:, sensors == axis].sum(axis=1) for axis in range(3)]

        g_sensitive = terms[:, [source.key.startswith("gyro_g_") for source in SOURCES]]
        rate_related = sum_by_sensor("gyro_bias", "gyro_scale", "gyro_misalignment")
        averages = [
            *rate_related,
            g_sensitive,
            *sum_by_sensor("gyro_g2"),
            *sum_by_sensor("accel"),
            sum_by_sensor("gyro")[2],
        ]
        return Dataset(np.column_stack([self.errors, *averages]), self.compute_north_error_m())

    def to_path_feature_dataset(self) -> Dataset:
        """46 inputs: the 39 errors, then the features of the path alone."""
        return Dataset(
            np.hstack([self.errors, self.flights.build_path_features()[self.flight_indices]]),
            self.compute_north_error_m(),
        )
