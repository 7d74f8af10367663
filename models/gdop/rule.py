"""Deterministic rules for receivers whose used set depends only on an elevation mask.

Simulators, and some receivers under an open sky, use every satellite above a mask. While no fix violates that
rule, there is nothing to estimate, and the forecast is exact.
"""

from math import floor, inf
from typing import Final, NamedTuple

from ..dop import compute_exact_dops
from ..sky import Satellites, Sky, intern_satellite

DEFAULT_MASK_DEG: Final = 5.0
REVALIDATION_DURATION_S: Final = 3600.0
"""After a violation, a rule is valid again once it has matched the fixes for this long."""
_MASK_CONVERGENCE_DURATION_S: Final = 3 * 3600.0
"""After this long several satellites have risen or set, so `lowest_used_deg` approximates the mask."""


class Selection(NamedTuple):
    """The satellites that a rule predicts to be used."""

    certain: Satellites
    ambiguous: Satellites
    """At a rounded elevation that has been observed both used and unused."""
    valid_duration_s: float


class UsageRule(NamedTuple):
    """All the candidates above some elevation are used, and nothing else is."""

    lowest_used_deg: float = inf
    highest_unused_deg: float = -inf
    valid_duration_s: float = 0.0
    was_violated: bool = False

    @property
    def is_valid(self) -> bool:
        return not self.was_violated or self.valid_duration_s >= REVALIDATION_DURATION_S

    def apply_fix(self, sky: Sky, candidates: Satellites, used: Satellites, duration_s: float) -> UsageRule:
        """The rule after one fix. `duration_s` is the time with a fix that this observation represents."""
        lowest_deg, highest_deg = self.lowest_used_deg, self.highest_unused_deg
        for sat, (_, elevation_deg) in sky.directions_deg.items():
            key = intern_satellite(sat)
            if key in used:
                if key not in candidates:
                    return _VIOLATED_RULE
                if elevation_deg < lowest_deg:
                    lowest_deg = elevation_deg
            elif elevation_deg > highest_deg and key in candidates:
                highest_deg = elevation_deg
        if highest_deg > lowest_deg:
            return _VIOLATED_RULE
        return UsageRule(lowest_deg, highest_deg, self.valid_duration_s + duration_s, self.was_violated)

    def select_satellites(self, sky: Sky, candidates: Satellites) -> Selection:
        mask_deg = floor(
            min(
                self.lowest_used_deg,
                DEFAULT_MASK_DEG if self.valid_duration_s < _MASK_CONVERGENCE_DURATION_S else 90.0,
            )
        )
        selected, ambiguous = [], []
        for sat in candidates.intersection(sky.directions_deg):
            elevation_deg = sky.directions_deg[sat][1]
            if elevation_deg == self.highest_unused_deg == self.lowest_used_deg:
                ambiguous.append(sat)
            elif elevation_deg >= mask_deg and elevation_deg > self.highest_unused_deg:
                selected.append(sat)
        return Selection(frozenset(selected), frozenset(ambiguous), self.valid_duration_s)


_VIOLATED_RULE: Final = UsageRule(was_violated=True)


class UsageRules(NamedTuple):
    """The rule among the tracked satellites, and among all those listed."""

    tracked: UsageRule = UsageRule()
    listed: UsageRule = UsageRule()

    @property
    def is_valid(self) -> bool:
        return self.tracked.is_valid or self.listed.is_valid

    def apply_fix(self, sky: Sky, tracked: Satellites, used: Satellites, duration_s: float) -> UsageRules:
        return UsageRules(
            self.tracked.apply_fix(sky, tracked, used, duration_s),
            self.listed.apply_fix(sky, sky.listed, used, duration_s),
        )

    def select_satellites(self, sky: Sky, tracked: Satellites) -> Selection | None:
        """The selection of the first valid rule whose certain satellites determine a position."""
        for rule, candidates in (self.tracked, tracked), (self.listed, sky.listed):
            if rule.is_valid and compute_exact_dops(
                sky, (selection := rule.select_satellites(sky, candidates)).certain
            ):
                return selection
        return None
