"""The interface of a detector, and the result of its test."""

from enum import IntEnum
from math import inf

from mypy_extensions import mypyc_attr

from ...parameters import Parameters
from ..increment import PositionIncrement

type DetectorState = dict[str, float]


class Strength(IntEnum):
    """The strength of the evidence for a fault. It selects a row of the state machine's transition table."""

    DEGRADED = 0
    """Of the size that multipath or a cold start gives, on fixes of degraded quality."""
    PROBABLE = 1
    SIGNAL = 2
    """From a signal test or a receiver's flag."""
    CONCLUSIVE = 3


@mypyc_attr(acyclic=True, free_list_len=1)
class TestResult:
    """A statistic and its threshold, in one unit. The test fails if `ratio` is above 1."""

    def __init__(self, statistic: float, threshold: float) -> None:
        self.statistic, self.threshold = statistic, threshold
        self.ratio = statistic / threshold
        self.strength = Strength.PROBABLE
        self.onset_s = inf
        """The `t_s` from which fixes can have been false. Infinite if the fault begins at this fix."""
        self.rejects = False
        """The test alone shows that this fix is false."""
        self.is_reversal = False
        """This fix ends a freeze, or jumped back against the direction in which the test had been failing."""
        self.offset_m = 0j
        """For a test that measures an offset: the part of it that no earlier result has reported."""
        self.benign_offset_m = inf
        """For such a test: the largest offset that has a benign explanation. A larger one is conclusive.

        Infinite if this result cannot make an offset conclusive.
        """


def create_flag_result(is_set: bool) -> TestResult:
    """For a test with no magnitude. The ratio is 2 or 0."""
    return TestResult(1.0 if is_set else 0.0, 0.5)


class Detector:
    def __init__(self, name: str, parameters: Parameters) -> None:
        self.name, self.parameters = name, parameters
        self.exclusion: str | None = None
        """While the sensor that this detector compares the fix with is excluded: the cause."""
        self.last_result: TestResult | None = None
        """The integrity monitor stores the result of `test_fix` here."""

    def test_fix(self, step: PositionIncrement) -> TestResult | None:
        """Called once for each GNSS fix. `None` means that the test cannot be made, which is not a pass."""
        raise NotImplementedError

    def accept_fix(self) -> None:
        """The operator confirmed the last fix, so the condition that failed the test is nominal."""

    def restart_track(self) -> None:
        """The next fix is unrelated to the last one."""

    def export_state(self) -> DetectorState:
        """The values that the test needs to continue after a restart."""
        return {}

    def restore_state(self, state: DetectorState) -> None:
        """Raises `LookupError` if `state`, which is not empty, is not one that `export_state` gives."""
