"""The track that is dead-reckoned from the last trusted fix, against which a doubted fix is measured."""

from math import inf

from navwatch.models.earth import compute_distance_m, compute_offset_m
from navwatch.models.vector import compute_length

from ...records import Drift
from ..estimation.dead_reckoning import DeadReckoner
from ..parameters import Parameters
from .increment import PositionIncrement
from .track import compute_max_displacement_m


class ReferenceOffset:
    """From a dead-reckoned position to a fix."""

    def __init__(self, drift: Drift, step: PositionIncrement, parameters: Parameters) -> None:
        self.lat_deg, self.lon_deg, self.offset_m, self.bound_m = step.lat_deg, step.lon_deg, 0j, inf
        """`bound_m` is the sum of the two 95% radii."""
        lat_deg, lon_deg, radius95_m = drift.lat_deg, drift.lon_deg, drift.radius95_m
        if lat_deg is not None and lon_deg is not None and radius95_m is not None:
            north_m, east_m = compute_offset_m(lat_deg, lon_deg, step.lat_deg, step.lon_deg)
            self.lat_deg, self.lon_deg, self.offset_m = lat_deg, lon_deg, complex(north_m, east_m)
            self.bound_m = radius95_m + step.radius95_m
        self.distance_m = compute_length(self.offset_m)
        self.gate_m = parameters.reference_gate_radii * self.bound_m + parameters.max_timestamp_error_m
        self.is_reachable = True
        """The vehicle can have travelled from the last trusted fix to this fix."""

    @property
    def is_within_bound(self) -> bool:
        return self.distance_m <= self.bound_m and self.is_reachable

    @property
    def is_within_gate(self) -> bool:
        return self.distance_m <= self.gate_m and self.is_reachable


class ReferenceTrack:
    def __init__(self, parameters: Parameters, reckoner: DeadReckoner) -> None:
        self._parameters, self._reckoner = parameters, reckoner

    def measure_offset(self, step: PositionIncrement) -> ReferenceOffset | None:
        """From the coasted position. `None` if no fix of this track has been trusted."""
        if self._reckoner.is_restarted:
            return None
        trusted = self._reckoner.last_trusted_fix
        if trusted is None or trusted.lat_deg is None or trusted.lon_deg is None:
            return None
        coast = self._reckoner.compute_estimate(step.fix).coast
        reference = ReferenceOffset(coast, step, self._parameters)
        speed_mps = max(max(self._reckoner.max_speed_mps, step.speed_mps), coast.speed_mps or 0.0)
        max_m = compute_max_displacement_m(self._parameters, speed_mps, step.t_s - trusted.t_s)
        max_m += self._parameters.multipath_radii * (coast.fix_radius95_m + step.radius95_m)
        reference.is_reachable = (
            compute_distance_m(trusted.lat_deg, trusted.lon_deg, step.lat_deg, step.lon_deg) <= max_m
        )
        return reference

    def measure_ins_offset(self, step: PositionIncrement) -> ReferenceOffset | None:
        """From the inertial unit's own position, if there is one. Only call it after a trusted fix."""
        estimate = self._reckoner.compute_estimate(step.fix)
        has_ins = estimate.drift is not estimate.coast
        return ReferenceOffset(estimate.drift, step, self._parameters) if has_ins else None
