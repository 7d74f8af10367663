"""The live fault hypotheses: each failed test opens one, and only evidence ends it."""

from math import inf
from typing import Final

from navwatch.models.vector import (
    to_complex,
)

from ...records import ClearedBy, Reason, Verdict
from ..parameters import Parameters
from .detectors.base import Strength, TestResult
from .increment import PositionIncrement
from .offset_track import MAX_REMAINING_FRACTION, OffsetTrack
from .reference_track import ReferenceOffset
from .state_machine import TESTS, Domain, Evidence, find_transition

MAX_REACQUISITION_COUNT: Final = 8
REACQUISITION_BOUND_RATIO: Final = 2.0
"""A jump is ambiguous if it cancels a reacquisition's `offset_m` to within this multiple of its `bound_m`."""
UNDO_OFFSET_RATIO: Final = 1.5
"""A fix that returned this many bounds from the reckoned position was probably false."""
CONFIRMABLE_TESTS: Final = frozenset({"jump", "reacquisition", "velocity", "second_receiver", "reference"})
"""An independent position that agrees ends these, but not the others: a spoofer can affect two receivers."""


class FaultHypothesis:
    """The fixes have been false since the onset of one test's failure."""

    def __init__(self, test: str, strength: Strength, statistic: float) -> None:
        self.test, self.strength = test, strength
        self.reason, self.domain = TESTS[test]
        self.statistic = statistic
        """Of the latest failure, for the message."""
        self.rejects = False
        self.passing_since_s = self.nominal_since_s = inf


class Reacquisition:
    """A fix that was trusted only because it lay within the bound of the reference track."""

    def __init__(self, t_s: float, offset_m: complex, bound_m: float) -> None:
        self.t_s, self.offset_m, self.bound_m = t_s, offset_m, bound_m


class HypothesisSet:
    def __init__(self, parameters: Parameters) -> None:
        self._parameters = parameters
        self.live: dict[str, FaultHypothesis] = {}
        self.offset: OffsetTrack | None = None
        """Set while a hypothesis of the offset domain is live."""
        self.reacquisitions: list[Reacquisition] = []
        self.track_start_s = inf
        """The time of the first trusted fix."""
        self._acquisition_s = -inf
        """The end of the last gap that was long enough for the receiver to start cold."""
        self.cleared_by: ClearedBy | None = None
        """The evidence that ended the last hypothesis."""
        self.revision = 0
        """Incremented when a hypothesis opens, strengthens or ends."""
        self._last_distance_m = 0.0
        self._was_stale = False
        self._remaining_offset_m = 0j
        """The part of an offset that was left when it ended at the last fix."""

    @property
    def verdict(self) -> Verdict:
        offset = self.offset
        if offset is not None and offset.is_conclusive and not offset.is_ambiguous:
            return "rejected"
        if any(hypothesis.rejects for hypothesis in self.live.values()):
            return "rejected"
        return "suspect" if self.live else "trusted"

    @property
    def reasons(self) -> tuple[Reason, ...]:
        return tuple({hypothesis.reason: None for hypothesis in self.live.values()})

    def process_results(
        self,
        step: PositionIncrement,
        results: dict[str, TestResult],
        reference: ReferenceOffset | None,
        confirmations: dict[Evidence, float],
    ) -> None:
        """`confirmations` has each independent position that agrees with the fix, and that test's gate."""
        if step.duration_s > self._parameters.min_transport_gap_s and step.is_gap:
            self._acquisition_s = step.t_s
        failures = {test: result for test, result in results.items() if result.ratio > 1}
        if reference is not None and not (step.stale_m or step.is_placeholder):
            self._update_offset(step, failures, reference)
        # A jump is no fault if it reverses the offset, or if there is no trusted fix to be offset from.
        if reference is None or (step.is_break and self.offset is not None and self.offset.is_reversed):
            failures = {test: result for test, result in failures.items() if TESTS[test][1] != Domain.OFFSET}
        for test, result in failures.items():
            self._open_hypothesis(test, result, step)
        self._strengthen_offset_hypotheses()
        was_doubted, offset = bool(self.live), self.offset
        for hypothesis in list(self.live.values()):
            if hypothesis.test not in failures:
                hypothesis.rejects = False
                evidence = self._collect_evidence(hypothesis, step, results.get(hypothesis.test), reference)
                self._add_confirmations(hypothesis, confirmations, evidence)
                self._apply_evidence(hypothesis, evidence)
        if not any(each.domain == Domain.OFFSET for each in self.live.values()):
            self.offset = None
        self._remaining_offset_m = offset.measure_offset_m(step) if offset and not self.offset else 0j
        if reference is not None:
            if not self.live and (
                step.is_reacquisition or (was_doubted and not self._is_verified(step, offset))
            ):
                self.add_reacquisition(step.t_s, reference)
            self._last_distance_m = reference.distance_m
        self._was_stale = bool(step.stale_m) or step.is_placeholder

    def accept_fix(self) -> None:
        for hypothesis in list(self.live.values()):
            self._apply_evidence(hypothesis, {"operator"})
        self.offset = None

    def add_reacquisition(self, t_s: float, reference: ReferenceOffset) -> None:
        """Beyond `MAX_REACQUISITION_COUNT`, the one with the smallest bound is dropped."""
        start_s = t_s - self._parameters.tentative_duration_s
        recent = [each for each in self.reacquisitions if each.t_s > start_s]
        recent.append(Reacquisition(t_s, reference.offset_m, reference.bound_m))
        self.reacquisitions = sorted(recent, key=lambda each: -each.bound_m)[:MAX_REACQUISITION_COUNT]

    def _is_verified(self, step: PositionIncrement, offset: OffsetTrack | None) -> bool:
        """Whether the evidence that ended the last hypothesis shows the fix to be the true one."""
        if self.cleared_by == "offset_reversed":
            return offset is not None and abs(offset.measure_offset_m(step)) < step.multipath_m
        return self.cleared_by in ("second_receiver", "reference")

    def _update_offset(
        self, step: PositionIncrement, failures: dict[str, TestResult], reference: ReferenceOffset
    ) -> None:
        offset_failures = [result for test, result in failures.items() if TESTS[test][1] == Domain.OFFSET]
        offset = self.offset
        if offset is None:
            if not offset_failures:
                return
            self.offset = offset = self._create_offset_track(step)
            offset.follows_stored_position |= step.is_break and offset_failures[0].onset_s < inf
            offset.is_reversed = step.is_break and (
                self._completes_reversal(step) or self._undo_reacquisition(step)
            )
            if offset.is_reversed:
                return
        offset.add_increment(step, offset_failures, reference)
        if offset_failures and not offset.is_reversed:
            offset.is_ambiguous = self._is_ambiguous(step, offset, offset_failures[0])

    def _completes_reversal(self, step: PositionIncrement) -> bool:
        """A receiver that filters its position takes several fixes to jump back."""
        remaining_m = self._remaining_offset_m
        return step.follows_jump and abs(
            remaining_m + to_complex(step.jump_m)
        ) < MAX_REMAINING_FRACTION * abs(remaining_m)

    def _undo_reacquisition(self, step: PositionIncrement) -> bool:
        """Whether this jump leads from a fix that returned outside its bound back to the reference track."""
        for each in self.reacquisitions:
            offset_m = abs(each.offset_m)
            is_recent = step.t_s - each.t_s < self._parameters.tentative_duration_s
            if (
                is_recent
                and abs(each.offset_m + to_complex(step.jump_m)) < each.bound_m < offset_m / UNDO_OFFSET_RATIO
            ):
                self.reacquisitions.remove(each)
                return True
        return False

    def _create_offset_track(self, step: PositionIncrement) -> OffsetTrack:
        parameters = self._parameters
        offset = OffsetTrack(parameters, step.start_lat_deg, step.start_lon_deg, step.t_s)
        if step.t_s - self.track_start_s < parameters.first_fix_duration_s:
            offset.benign_offset_m, offset.follows_stored_position = parameters.max_offset_m, True
        elif self._is_cold_start(step):
            offset.benign_offset_m = parameters.cold_start_offset_m
            if step.accuracy_from == "receiver":  # Unlike HDOP, it is large until the solution converges.
                accuracy_m = parameters.cold_start_radii * step.start_radius95_m
                offset.benign_offset_m = min(offset.benign_offset_m, accuracy_m)
        return offset

    def _is_cold_start(self, step: PositionIncrement) -> bool:
        age_s = step.t_s - max(self.track_start_s, self._acquisition_s)
        duration_s = self._parameters.cold_start_duration_s
        return not step.is_gap and age_s < (duration_s if step.follows_degraded else duration_s / 2)

    def _is_ambiguous(self, step: PositionIncrement, offset: OffsetTrack, result: TestResult) -> bool:
        """Whether the reference track, and not the reported track, can be the false one."""
        parameters = self._parameters
        if offset.start_s - self.track_start_s < parameters.cold_start_duration_s:
            return True
        if step.is_break and step.fix.clock_step_s is not None:  # The time that passed is unknown.
            return True
        if step.is_break and result.onset_s < inf and not step.is_velocity_reported:
            return True  # The position was held before the jump, and the vehicle can be under way.
        offset_m = offset.measure_offset_m(step)
        return any(
            abs(each.offset_m + offset_m) < REACQUISITION_BOUND_RATIO * each.bound_m
            for each in self.reacquisitions
            if offset.start_s - each.t_s < parameters.tentative_duration_s
        )

    def _open_hypothesis(self, test: str, result: TestResult, step: PositionIncrement) -> None:
        strength = result.strength
        if strength == Strength.PROBABLE and (
            step.is_degraded or step.follows_degraded or self._is_cold_start(step)
        ):
            strength = Strength.DEGRADED
        hypothesis = self.live.get(test)
        if hypothesis is None:
            hypothesis = self.live[test] = FaultHypothesis(test, strength, result.statistic)
            self.revision += 1
        elif strength == Strength.CONCLUSIVE:
            self._make_conclusive(hypothesis)
        hypothesis.statistic, hypothesis.rejects = result.statistic, result.rejects
        hypothesis.passing_since_s = hypothesis.nominal_since_s = inf

    def _strengthen_offset_hypotheses(self) -> None:
        if self.offset is not None and self.offset.is_conclusive:
            for hypothesis in self.live.values():
                if hypothesis.domain == Domain.OFFSET:
                    self._make_conclusive(hypothesis)

    def _make_conclusive(self, hypothesis: FaultHypothesis) -> None:
        self.revision += hypothesis.strength != Strength.CONCLUSIVE
        hypothesis.strength = Strength.CONCLUSIVE

    def _collect_evidence(
        self,
        hypothesis: FaultHypothesis,
        step: PositionIncrement,
        result: TestResult | None,
        reference: ReferenceOffset | None,
    ) -> set[Evidence]:
        """For a hypothesis whose test did not fail at `step`. `result` is `None` if it was not made."""
        parameters, t_s = self._parameters, step.t_s
        evidence: set[Evidence] = set()
        hypothesis.passing_since_s = min(hypothesis.passing_since_s, t_s) if result else inf
        is_nominal = not (step.is_degraded or step.is_gap)
        hypothesis.nominal_since_s = min(hypothesis.nominal_since_s, t_s) if is_nominal else inf
        if t_s - hypothesis.passing_since_s >= parameters.nominal_signal_duration_s:
            evidence.add("signals_nominal")
        if t_s - hypothesis.nominal_since_s >= parameters.nominal_fix_duration_s:
            evidence.add("fixes_nominal")
        if reference is None or reference.is_within_bound:
            evidence.add("within_bound")
        if (
            hypothesis.domain == Domain.OFFSET
            and self.offset is not None
            and self.offset.can_still_reverse(step)
        ):
            evidence.clear()
        if self._is_reversed(hypothesis, step, result, reference):
            evidence.add("offset_reversed")
        return evidence

    def _is_reversed(
        self,
        hypothesis: FaultHypothesis,
        step: PositionIncrement,
        result: TestResult | None,
        reference: ReferenceOffset | None,
    ) -> bool:
        if hypothesis.domain == Domain.OFFSET:
            return self.offset is not None and self.offset.is_reversed
        if hypothesis.domain == Domain.MEASUREMENT:
            return result is not None and (reference is None or reference.is_within_gate)
        if reference is None or not (step.is_break or self._was_stale):
            return False
        is_closer = reference.distance_m < self._last_distance_m / 2
        return reference.is_within_gate and (is_closer or (result is not None and result.is_reversal))

    def _add_confirmations(
        self, hypothesis: FaultHypothesis, confirmations: dict[Evidence, float], evidence: set[Evidence]
    ) -> None:
        """An independent position is evidence only if it is accurate enough to tell the two tracks apart."""
        if hypothesis.test in CONFIRMABLE_TESTS:
            offset = self.offset if hypothesis.domain == Domain.OFFSET else None
            for source, gate_m in confirmations.items():
                if offset is None or gate_m < offset.peak_m:
                    evidence.add(source)

    def _apply_evidence(self, hypothesis: FaultHypothesis, evidence: set[Evidence]) -> None:
        cleared_by = find_transition(hypothesis.strength, evidence)
        if cleared_by is None:
            return
        del self.live[hypothesis.test]
        self.cleared_by = cleared_by
        self.revision += 1
