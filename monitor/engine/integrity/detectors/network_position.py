"""The fix against a phone's network position."""

from navwatch.models.earth import compute_distance_m

from ....epoch import Epoch, NetworkPosition
from ...parameters import Parameters
from ..increment import PositionIncrement
from .base import Detector, Strength, TestResult


class NetworkPositionDetector(Detector):
    """The network position can be wrong or spoofed too, so it neither rejects nor confirms a fix."""

    def __init__(self, parameters: Parameters) -> None:
        super().__init__("network_position", parameters)
        self._position: NetworkPosition | None = None
        self._received_s = 0.0
        self._is_accepted = False

    def add_epoch(self, epoch: Epoch) -> None:
        if epoch.network_position is not None and not self._is_accepted:
            self._position, self._received_s = epoch.network_position, epoch.t_s

    def test_fix(self, step: PositionIncrement) -> TestResult | None:
        position, parameters = self._position, self.parameters.signals
        if position is None:
            return None
        distance_m = compute_distance_m(position.lat_deg, position.lon_deg, step.lat_deg, step.lon_deg)
        gate_m = (
            parameters.network_margin_m + parameters.network_radii * position.radius95_m + step.radius95_m
        )
        result = TestResult(distance_m, gate_m + 2 * parameters.network_latency_s * step.speed_mps)
        result.strength = Strength.SIGNAL
        is_stale = step.t_s - self._received_s > parameters.network_latency_s
        return None if is_stale and result.ratio > 1 else result  # The vehicle can have left since.

    def accept_fix(self) -> None:
        """The network position is wrong here, so it is ignored for the rest of the run."""
        self._position, self._is_accepted = None, True

    def restart_track(self) -> None:
        self._position = None
