"""What would clear each doubt, as text. The alternatives are the engine's, from `trust.clearable_by`."""

from typing import Final

from ..engine.integrity.state_machine import TESTS, Domain
from ..engine.parameters import Parameters
from ..records import Trust
from .integrity_tests import TEST_LABELS

_PARAMETERS: Final = Parameters()
EVIDENCE_TEXTS: Final = {
    "offset_reversed": "the fix returns to the trusted track",
    "second_receiver": "the second receiver confirms the fix",
    "reference": "the fix is at the antenna's reference position",
    "within_bound": "the fix lies within the dead-reckoning radius",
    "signals_nominal": f"the test has passed for {_PARAMETERS.nominal_signal_duration_s:g} s",
    "fixes_nominal": f"the fixes have been of normal quality for {_PARAMETERS.nominal_fix_duration_s:g} s",
    "operator": "you accept the fix",
}
_MEASUREMENT_TEXTS: Final = EVIDENCE_TEXTS | {
    "offset_reversed": "the test passes again near the trusted track"
}


def describe_clearing_conditions(trust: Trust) -> list[tuple[str, str]]:
    """Return (test labels, conditions). Tests with the same conditions share an entry."""
    labels_by_conditions: dict[str, list[str]] = {}
    for test, alternatives in (trust.clearable_by or {}).items():
        texts = _MEASUREMENT_TEXTS if TESTS[test][1] == Domain.MEASUREMENT else EVIDENCE_TEXTS
        conditions = ", or when ".join(
            " and ".join(texts[evidence] for evidence in required)
            for required in sorted(alternatives, key=lambda required: "operator" in required)
        )
        labels_by_conditions.setdefault(f"Clears when {conditions}.", []).append(TEST_LABELS[test])
    return [(" · ".join(labels), conditions) for conditions, labels in labels_by_conditions.items()]
