"""The receiver's own flags. None rejects a fix: a real receiver claimed spoofing for hours without cause."""

from typing import Final

from ...parameters import Parameters
from ..increment import PositionIncrement
from .base import Detector, Strength, TestResult, create_flag_result

STATUS_PERIOD_S: Final = 5.0
"""Many receivers send their status less often than their fix, so a flag can be this late."""


class FlagDetector(Detector):
    """Tests the field of `ReceiverStatus` that `read_flag` returns."""

    def __init__(self, name: str, parameters: Parameters) -> None:
        super().__init__(name, parameters)
        self._is_set = self._is_accepted = False

    def read_flag(self, step: PositionIncrement) -> bool | None:
        raise NotImplementedError

    def test_fix(self, step: PositionIncrement) -> TestResult | None:
        flag = self.read_flag(step)
        if flag is None:
            return None
        self._is_set = flag
        result = create_flag_result(flag and not self._is_accepted)
        result.strength, result.onset_s = Strength.SIGNAL, step.t_s - STATUS_PERIOD_S
        return result

    def accept_fix(self) -> None:
        """A flag that is set now is ignored for the rest of the run."""
        self._is_accepted |= self._is_set


class SpoofingFlagDetector(FlagDetector):
    def __init__(self, parameters: Parameters) -> None:
        super().__init__("spoofing_flag", parameters)

    def read_flag(self, step: PositionIncrement) -> bool | None:
        status = step.fix.status
        return None if status is None else status.spoofing


class IntegrityFlagDetector(FlagDetector):
    """A receiver reports a failed satellite only while there is one, so the absence of a report is a pass."""

    def __init__(self, parameters: Parameters) -> None:
        super().__init__("integrity_flag", parameters)

    def read_flag(self, step: PositionIncrement) -> bool | None:
        status = step.fix.status
        return status is not None and status.unsafe is True


class NoSolutionDetector(Detector):
    """The receiver gives a position, and also reports that it uses no satellites."""

    def __init__(self, parameters: Parameters) -> None:
        super().__init__("no_solution", parameters)
        self._has_failed = False

    def test_fix(self, step: PositionIncrement) -> TestResult | None:
        status = step.fix.status
        is_set = status is not None and status.no_solution is True
        self._has_failed |= is_set
        return create_flag_result(is_set) if self._has_failed else None
