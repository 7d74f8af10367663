"""A simulated INS, whose position error grows while there is no fix."""

from math import ceil

import numpy as np

from navwatch.models.earth import move_position
from navwatch.models.inertial.budget import Budget
from navwatch.models.inertial.propagation import draw_position_errors_m
from navwatch.models.orbits import Array

from ..injection.changes import ReportedFix
from .route import Route

_MAX_PATH_STEPS = 100_000


class SimulatedIns:
    """Each outage draws a new set of errors from the budget."""

    def __init__(self, budget: Budget, route: Route, rng: np.random.Generator) -> None:
        self._budget, self._route, self._rng = budget, route, rng
        self._last_fix: tuple[float, tuple[float, float], tuple[float, float]] | None = None
        self._drift: tuple[Array, Array] | None = None
        self._estimate: ReportedFix | None = None

    def record_fix(
        self, t_s: float, true_position_deg: tuple[float, float], error_m: tuple[float, float]
    ) -> None:
        self._last_fix, self._drift = (t_s, true_position_deg, error_m), None

    def propagate_to(self, t_s: float, true_position_deg: tuple[float, float], end_s: float) -> None:
        """Propagate the estimate to `t_s`, in an outage that lasts until `end_s`."""
        if self._last_fix is None:
            return
        if self._drift is None or t_s > self._drift[0][-1]:
            fix_s, fix_position_deg, fix_error_m = self._last_fix
            times_s = np.linspace(fix_s, end_s, min(ceil(end_s - fix_s), _MAX_PATH_STEPS) + 1)
            error_m = draw_position_errors_m(
                self._budget, self._route.build_path(times_s, fix_position_deg), self._rng
            )
            error_m += fix_error_m if self._budget.initial_position_m is None else 0
            self._drift = (
                times_s,
                np.concatenate([error_m.T, np.gradient(error_m, times_s, axis=0).T]),
            )
        times_s, errors = self._drift
        north_m, east_m, north_mps, east_mps = (float(np.interp(t_s, times_s, error)) for error in errors)
        movement = self._route.compute_movement(np.array([t_s]))
        north_mps, east_mps = north_mps + movement.north_mps[0], east_mps + movement.east_mps[0]
        self._estimate = ReportedFix(
            *move_position(*true_position_deg, north_m, east_m),
            float(movement.altitude_m[0]),
            float(np.hypot(north_mps, east_mps)),
            float(np.degrees(np.arctan2(east_mps, north_mps))),
        )

    def get_estimate(self, _t_s: float) -> ReportedFix | None:
        return self._estimate
