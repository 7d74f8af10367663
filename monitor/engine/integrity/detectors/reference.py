"""The fix of a fixed antenna against its reference position, which is given or surveyed."""

from math import inf

from navwatch.models.earth import compute_distance_m, compute_offset_m, move_position

from ...parameters import Parameters
from ..increment import PositionIncrement
from .base import Detector, DetectorState, Strength, TestResult

type ReferencePosition = tuple[float, float, float | None]
"""The latitude and longitude in degrees, and the height in metres if it is known."""


class ReferenceDetector(Detector):
    def __init__(self, parameters: Parameters, position: ReferencePosition | None) -> None:
        super().__init__("reference", parameters)
        self.lat_deg, self.lon_deg, self._height_m = position or (0.0, 0.0, None)
        self._is_given = position is not None
        self._survey_duration_s = inf if position else 0.0
        self._survey_weight = 0.0
        self._onset_s = inf

    @property
    def is_known(self) -> bool:
        return self._survey_duration_s >= self.parameters.survey_duration_s

    def test_fix(self, step: PositionIncrement) -> TestResult | None:
        if not self.is_known:
            return None
        parameters, altitude_m = self.parameters, step.fix.altitude_m
        distance_m = compute_distance_m(self.lat_deg, self.lon_deg, step.lat_deg, step.lon_deg)
        gate_m = parameters.reference_accuracy_m + parameters.reference_fix_radii * step.radius95_m
        result = TestResult(distance_m, gate_m)
        result.rejects = distance_m > gate_m + parameters.multipath_radii * step.radius95_m
        if self._height_m is not None and altitude_m is not None and not step.is_degraded:
            height_gate_m = parameters.max_geoid_height_m + parameters.altitude_gate_radii * step.radius95_m
            height_result = TestResult(abs(altitude_m - self._height_m), height_gate_m)
            if height_result.ratio > max(result.ratio, 1.0):
                result = height_result
        if result.ratio < 0.5:
            self._onset_s = step.t_s
        result.strength, result.onset_s = Strength.CONCLUSIVE, self._onset_s
        return result

    def learn_fix(self, step: PositionIncrement) -> None:
        """The survey is the mean of the trusted fixes, weighted by their inverse variance."""
        if self.is_known:
            return
        weight = 1 / step.radius95_m**2
        self._survey_weight += weight
        fraction = weight / self._survey_weight
        if fraction == 1:
            self.lat_deg, self.lon_deg = step.lat_deg, step.lon_deg
        north_m, east_m = compute_offset_m(self.lat_deg, self.lon_deg, step.lat_deg, step.lon_deg)
        self.lat_deg, self.lon_deg = move_position(
            self.lat_deg, self.lon_deg, fraction * north_m, fraction * east_m
        )
        if not step.is_degraded:
            self._survey_duration_s += min(step.duration_s, self.parameters.max_step_duration_s)

    def restart_track(self) -> None:
        if not self._is_given:
            self.accept_fix()

    def accept_fix(self) -> None:
        self._is_given, self._height_m = False, None
        self._survey_duration_s = self._survey_weight = 0.0

    def export_state(self) -> DetectorState:
        return {"lat_deg": self.lat_deg, "lon_deg": self.lon_deg} if self.is_known else {}

    def restore_state(self, state: DetectorState) -> None:
        if not self._is_given:
            self.lat_deg, self.lon_deg, self._survey_duration_s = state["lat_deg"], state["lon_deg"], inf
