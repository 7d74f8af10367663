"""The one transition table: which evidence ends a hypothesis of each strength.

Time is no input here. A hypothesis ends only while its own test is not failing.
"""

from enum import Enum, auto
from typing import Final, Literal

from ...records import ClearedBy, EvidenceSets, Reason
from .detectors.base import Strength

type Evidence = Literal[
    "offset_reversed", "second_receiver", "reference", "within_bound", "signals_nominal", "fixes_nominal",
    "operator",
]  # fmt: skip
"""What one fix shows in favour of the reported track.

- "within_bound": it lies within the 95% bound of the reference track.
- "signals_nominal": the hypothesis's own test has passed for `nominal_signal_duration_s`.
- "fixes_nominal": no fix has been degraded, or failed that test, for `nominal_fix_duration_s`.
"""


class Domain(Enum):
    """What a failed test shows to be wrong. It determines what it means for the offset to reverse."""

    OFFSET = auto()
    """The position, by a measured offset."""
    MOTION = auto()
    """The position, by an unknown offset."""
    MEASUREMENT = auto()
    """The time, the altitude or the solution as a whole. The fault has reversed when its test passes."""
    SIGNAL = auto()


TESTS: Final[dict[str, tuple[Reason, Domain]]] = {
    "jump": ("jump", Domain.OFFSET),
    "reacquisition": ("jump", Domain.OFFSET),
    "velocity": ("velocity", Domain.OFFSET),
    "placeholder": ("jump", Domain.MOTION),
    "circle": ("jump", Domain.MOTION),
    "frozen": ("frozen", Domain.MOTION),
    "repeated_solution": ("frozen", Domain.MOTION),
    "acceleration": ("envelope", Domain.MOTION),
    "speed": ("envelope", Domain.MOTION),
    "height": ("envelope", Domain.MOTION),
    "instruments": ("instruments", Domain.MOTION),
    "inertial": ("inertial", Domain.MOTION),
    "second_receiver": ("second_receiver", Domain.MOTION),
    "reference": ("reference", Domain.MOTION),
    "latency": ("late", Domain.MOTION),
    "no_solution": ("receiver", Domain.MEASUREMENT),
    "altitude": ("altitude", Domain.MEASUREMENT),
    "barometer": ("altitude", Domain.MEASUREMENT),
    "clock": ("time", Domain.MEASUREMENT),
    "collapsed_baseline": ("second_receiver", Domain.SIGNAL),
    "jamming": ("signals", Domain.SIGNAL),
    "rf_power": ("signals", Domain.SIGNAL),
    "band_imbalance": ("signals", Domain.SIGNAL),
    "residual_spread": ("signals", Domain.SIGNAL),
    "network_position": ("reference", Domain.SIGNAL),
    "spoofing_flag": ("receiver", Domain.SIGNAL),
    "integrity_flag": ("receiver", Domain.SIGNAL),
}
"""For each detector's name: the entry of `trust.reasons`, and the domain."""

_NOT_SIGNAL: Final = (Strength.DEGRADED, Strength.PROBABLE, Strength.CONCLUSIVE)

TRANSITIONS: Final[tuple[tuple[tuple[Strength, ...], tuple[Evidence, ...], ClearedBy], ...]] = (
    (tuple(Strength), ("operator",), "operator"),
    (_NOT_SIGNAL, ("reference",), "reference"),
    (_NOT_SIGNAL, ("second_receiver",), "second_receiver"),
    (_NOT_SIGNAL, ("offset_reversed",), "offset_reversed"),
    ((Strength.PROBABLE, Strength.DEGRADED), ("within_bound",), "within_bound"),
    ((Strength.DEGRADED,), ("fixes_nominal",), "signals_nominal"),
    ((Strength.SIGNAL,), ("within_bound", "signals_nominal"), "signals_nominal"),
)
"""A hypothesis of one of these strengths ends on all of this evidence, with this `cleared_by`."""


def find_transition(strength: Strength, evidence: set[Evidence]) -> ClearedBy | None:
    """`None` if the hypothesis stays live."""
    for strengths, required, cleared_by in TRANSITIONS:
        if all(each in evidence for each in required) and strength in strengths:
            return cleared_by
    return None


def list_required_evidence(strength: Strength, unobtainable: set[Evidence]) -> EvidenceSets:
    """The evidence of each transition that needs none of `unobtainable`."""
    return tuple(
        required
        for strengths, required, _ in TRANSITIONS
        if strength in strengths and unobtainable.isdisjoint(required)
    )
