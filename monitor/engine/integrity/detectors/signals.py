"""The signal tests, applied to a fix. Their statistics are in the package `signals`."""

from ...parameters import Parameters
from ..increment import PositionIncrement
from ..signals.base import SignalTest
from ..signals.monitor import SignalMonitor
from .base import Detector, DetectorState, Strength, TestResult


class SignalDetector(Detector):
    """Carries its test's failure over a restart."""

    def __init__(self, parameters: Parameters, test: SignalTest, signals: SignalMonitor) -> None:
        super().__init__(test.name, parameters)
        self._test, self._signals = test, signals

    def export_state(self) -> DetectorState:
        return self._test.export_state()

    def restore_state(self, state: DetectorState) -> None:
        self._signals.resume_failure(self._test, state)


class SpoofingDetector(SignalDetector):
    """The signals that give the fix can be false, from the onset of the test's failure."""

    def test_fix(self, step: PositionIncrement) -> TestResult | None:
        ratio = self._test.ratio
        if ratio is None:
            return None
        result = TestResult(ratio, 1.0)
        result.strength, result.onset_s = Strength.SIGNAL, self._test.onset_s
        return result


class JammingDetector(SignalDetector):
    """A fix that was lost under jamming, and returns before it ends, can have been captured.

    A fix that was held throughout is left to the motion tests, so its ratio is at most 1.
    """

    def test_fix(self, step: PositionIncrement) -> TestResult | None:
        ratio = self._test.ratio
        if ratio is None:
            return None
        result = TestResult(ratio if self._signals.has_lost_fix else min(ratio, 1.0), 1.0)
        result.strength = Strength.SIGNAL
        return result
