"""Runs the detectors on each fix, and turns the live hypotheses into a verdict."""

from math import inf
from typing import Final

from librt.vecs import vec
from mypy_extensions import mypyc_attr

from navwatch.models.dop import CIRCLE_95_SIGMAS

from ...epoch import Epoch
from ...records import EvidenceSets, Reason, Verdict
from ..estimation.dead_reckoning import DeadReckoner
from ..parameters import Parameters
from .detectors.accelerometers import AccelerometerDetector
from .detectors.altitude import AltitudeDetector
from .detectors.barometer import BarometerDetector
from .detectors.base import Detector, TestResult
from .detectors.circle import CircleDetector
from .detectors.clock import ClockDetector, LatencyDetector
from .detectors.envelope import AccelerationDetector, HeightDetector, SpeedDetector
from .detectors.frozen import FrozenDetector, RepeatedSolutionDetector
from .detectors.instruments import InstrumentDetector
from .detectors.jump import JumpDetector, PlaceholderDetector
from .detectors.network_position import NetworkPositionDetector
from .detectors.reacquisition import ReacquisitionDetector
from .detectors.receiver_flags import IntegrityFlagDetector, NoSolutionDetector, SpoofingFlagDetector
from .detectors.reference import ReferenceDetector, ReferencePosition
from .detectors.secondary_receiver import CollapsedBaselineDetector, SecondaryReceiver, SeparationDetector
from .detectors.signals import JammingDetector, SpoofingDetector
from .detectors.velocity import VelocityDetector
from .hypotheses import CONFIRMABLE_TESTS, HypothesisSet
from .increment import PositionIncrement
from .reference_track import ReferenceTrack
from .signals.monitor import SignalMonitor
from .state_machine import Evidence, list_required_evidence
from .track import ReportedTrack

HISTORY_INTERVAL_S: Final = 9.5
HISTORY_FIX_COUNT: Final = 60
"""Ten minutes, which leaves four after the longest rollback."""


@mypyc_attr(acyclic=True, free_list_len=1)
class IntegrityResult:
    def __init__(self, step: PositionIncrement, verdict: Verdict, reasons: tuple[Reason, ...]) -> None:
        self.step, self.verdict, self.reasons = step, verdict, reasons
        self.is_update_allowed = verdict == "trusted" and step.stale_m == 0 and not step.is_sudden_stop
        """Nothing learns from a position that can be freezing, even while it is trusted."""


class IntegrityMonitor:
    """Tests a fix before anything learns from it, and rolls the dead reckoner back to a fault's onset."""

    def __init__(
        self,
        parameters: Parameters,
        reckoner: DeadReckoner,
        reference_position: ReferencePosition | None = None,
    ) -> None:
        self.parameters, self.reckoner = parameters, reckoner
        self.track = ReportedTrack(parameters)
        self.hypotheses = HypothesisSet(parameters)
        self.signals = signals = SignalMonitor(parameters.signals)
        self.secondary = secondary = SecondaryReceiver(parameters)
        self.clock = ClockDetector(parameters)
        self.reference: ReferenceDetector | None = None
        self._reference_track = ReferenceTrack(parameters, reckoner)
        self._network = NetworkPositionDetector(parameters)
        self.instruments = InstrumentDetector(parameters)
        self._separation = SeparationDetector(parameters, secondary)
        detectors: list[Detector] = [
            JumpDetector(parameters),
            ReacquisitionDetector(parameters, self._reference_track, signals),
            VelocityDetector(parameters),
            PlaceholderDetector(parameters),
            FrozenDetector(parameters),
            AccelerationDetector(parameters),
            CircleDetector(parameters),
            AltitudeDetector(parameters),
            AccelerometerDetector(parameters),
            BarometerDetector(parameters),
            self.instruments,
            self._separation,
            CollapsedBaselineDetector(parameters, secondary),
            self.clock,
            LatencyDetector(parameters),
            JammingDetector(parameters, signals.cn0_loss, signals),
            JammingDetector(parameters, signals.rf_power, signals),
            SpoofingDetector(parameters, signals.band_imbalance, signals),
            SpoofingDetector(parameters, signals.residual_spread, signals),
            self._network,
            SpoofingFlagDetector(parameters),
            IntegrityFlagDetector(parameters),
            NoSolutionDetector(parameters),
        ]
        if parameters.vehicle.max_speed_mps < inf:
            detectors.append(SpeedDetector(parameters))
        if parameters.vehicle.max_height_change_m < inf:
            detectors.append(HeightDetector(parameters))
        if parameters.vehicle.is_fixed:
            self.reference = ReferenceDetector(parameters, reference_position)
            detectors.append(self.reference)
        else:  # A timing receiver repeats its surveyed position.
            detectors.append(RepeatedSolutionDetector(parameters))
        self.detectors = vec[Detector](detectors)
        self.sensor_detectors = vec[Detector]([self.instruments, self._separation])
        """The detectors that can exclude their sensor."""
        self.history: list[Epoch] = []
        """Recent trusted fixes, from which the next run rebuilds the reference track."""

    def process_epoch(self, epoch: Epoch) -> IntegrityResult | None:
        """Called for every epoch. `None` without a GNSS fix."""
        hypotheses, max_speed_mps = self.hypotheses, self.reckoner.max_speed_mps
        self.signals.add_epoch(epoch, not hypotheses.live)
        self.clock.add_epoch(epoch)
        self._network.add_epoch(epoch)
        if epoch.fix != "gnss" or epoch.lat_deg is None or epoch.lon_deg is None:
            return None
        if self.reckoner.last_trusted_fix is None:
            self._start_from_reference(epoch)
        step = PositionIncrement(epoch, epoch.lat_deg, epoch.lon_deg)
        self.track.add_fix(step, max_speed_mps, self.secondary.baseline_m)
        self.secondary.add_fix(step, max_speed_mps)
        if hypotheses.offset is None:
            step.is_reacquisition = step.is_gap or (step.is_break and bool(hypotheses.live))

        has_failure = False
        for detector in self.detectors:
            detector.last_result = test_result = detector.test_fix(step)
            if test_result is not None and test_result.ratio > 1:
                has_failure = True
        if has_failure or hypotheses.live or step.is_reacquisition:
            self._update_hypotheses(step)
            if hypotheses.live:
                return IntegrityResult(step, hypotheses.verdict, hypotheses.reasons)
        if step.t_s < hypotheses.track_start_s:
            hypotheses.track_start_s = step.t_s
        if not step.stale_m and (not self.history or step.t_s - self.history[-1].t_s >= HISTORY_INTERVAL_S):
            self.history.append(step.usable_fix)
            del self.history[:-HISTORY_FIX_COUNT]
        self._separation.learn_fix(step)
        if self.reference is not None:
            self.reference.learn_fix(step)
        return IntegrityResult(step, "trusted", ())

    def get_test_results(self) -> dict[str, TestResult]:
        """Of the last fix, for each test that could be made."""
        return {each.name: each.last_result for each in self.detectors if each.last_result is not None}

    def list_clearing_evidence(self) -> dict[str, EvidenceSets]:
        """For each live hypothesis: the transitions that can end it with this installation's sensors."""
        absent: set[Evidence] = set()
        if self.reference is None or not self.reference.is_known:
            absent.add("reference")
        if self.secondary.step is None or not self.secondary.is_baseline_known or self._separation.exclusion:
            absent.add("second_receiver")
        return {
            test: list_required_evidence(
                hypothesis.strength, absent if test in CONFIRMABLE_TESTS else {"reference", "second_receiver"}
            )
            for test, hypothesis in self.hypotheses.live.items()
        }

    def accept_fix(self, step: PositionIncrement) -> None:
        """The operator confirms this fix, which was the last one."""
        hypotheses = self.hypotheses
        if hypotheses.live:
            reference = self._reference_track.measure_offset(step)
            if reference is not None:  # The operator can have accepted a fault that is about to end.
                hypotheses.add_reacquisition(step.t_s, reference)
            self.track.accept_fix(step)
            self.history.clear()
            self.reckoner.reset_track()
        self._end_hypotheses()
        hypotheses.track_start_s = min(
            hypotheses.track_start_s, step.t_s - self.parameters.cold_start_duration_s
        )
        self.signals.accept_fix()
        if self.reference is not None:
            self.reference.accept_fix()

    def restart_track(self) -> None:
        """The next fix begins an unrelated track, as where two logs are joined."""
        for detector in self.detectors:
            detector.restart_track()
        self.hypotheses.accept_fix()
        self.hypotheses.track_start_s, self.hypotheses.reacquisitions = inf, []
        self.track = ReportedTrack(self.parameters)
        self.secondary.restart_track()
        self.history.clear()
        self.reckoner.reset_track()

    def _end_hypotheses(self) -> None:
        for detector in self.detectors:
            if detector.name in self.hypotheses.live:
                detector.accept_fix()
        self.hypotheses.accept_fix()

    def _start_from_reference(self, epoch: Epoch) -> None:
        """A given reference position is the first trusted fix, so a spoofer cannot provide that."""
        reference = self.reference
        if reference is not None and reference.is_known:
            start = Epoch(epoch.t_s - 1.0, fix="gnss", lat_deg=reference.lat_deg, lon_deg=reference.lon_deg)
            start.speed_mps = 0.0
            start.position_sigma_m = self.parameters.reference_accuracy_m / CIRCLE_95_SIGMAS
            self.reckoner.process_fix(start)

    def _roll_back_to(self, onset_s: float) -> None:
        self.reckoner.roll_back_to(onset_s)
        trusted_fix = self.reckoner.last_trusted_fix
        while self.history and trusted_fix is not None and self.history[-1].t_s > trusted_fix.t_s:
            self.history.pop()

    def _update_hypotheses(self, step: PositionIncrement) -> None:
        results = self.get_test_results()
        for test, result in results.items():
            if result.ratio > 1 and test not in self.hypotheses.live:
                self._roll_back_to(result.onset_s)
        confirmations: dict[Evidence, float] = {}
        separation, reference = results.get("second_receiver"), results.get("reference")
        secondary = self.secondary
        is_independent = secondary.is_continuous or "second_receiver" in self.hypotheses.live
        if separation and separation.ratio <= 1 and secondary.is_baseline_known and is_independent:
            confirmations["second_receiver"] = separation.threshold
        if reference and reference.ratio <= 1:
            confirmations["reference"] = reference.threshold
        self.hypotheses.process_results(
            step, results, self._reference_track.measure_offset(step), confirmations
        )
