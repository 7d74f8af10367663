"""The sentences that tell the operator why a fix is doubted, and what ended the doubt."""

from collections.abc import Iterable
from typing import Final

from ...records import ClearedBy
from .hypotheses import FaultHypothesis
from .signals.band_imbalance import BandImbalanceTest
from .signals.monitor import SignalMonitor
from .signals.rf_power import RfPowerTest

_FAULT_TEMPLATES: Final = {
    "jump": "The position jumped {distance}.",
    "reacquisition": "The fix returned {distance} from the reckoned position.",
    "velocity": "The position moved {distance} away from where its own velocity leads.",
    "inertial": "The velocity changed by {value:.0f} m/s, and the accelerometers did not measure it.",
    "placeholder": "The position is exactly 0° N, 0° E.",
    "circle": "The track became a perfect circle.",
    "frozen": "The position has not changed, though the vehicle should have moved {distance}.",
    "repeated_solution": "The position and speed have been exactly the same for {value:.0f} s.",
    "acceleration": "The velocity changed by {value:.0f} m/s at once.",
    "speed": "The speed reached {value:.0f} m/s, too fast for this vehicle.",
    "height": "The height is {distance} from this vessel's mean.",
    "instruments": "The fixes moved {distance} from where the heading and speed lead.",
    "second_receiver": "The two receivers are {distance} apart.",
    "reference": "The fix is {distance} from the antenna's reference position.",
    "latency": "The fix arrived {value:.0f} s late.",
    "no_solution": "The receiver gives a position, but reports no satellites in use.",
    "altitude": "The altitude jumped {distance}.",
    "barometer": "The altitude moved {distance} away from that of the barometer.",
    "clock": "The receiver's clock moved by {value:,.0f} s.",
    "collapsed_baseline": "Both receivers give one position, though their antennas are apart.",
    "jamming": "The fix returned during jamming.",
    "rf_power": "The fix returned during interference on {bands}.",
    "band_imbalance": "The signals on {bands} are far weaker than the others, which can be false.",
    "residual_spread": "The signals on {bands} are too uniform, as from one transmitter.",
    "network_position": "The fix is {distance} from the phone's network position.",
    "spoofing_flag": "The receiver reported spoofing.",
    "integrity_flag": "The receiver's own integrity check failed.",
}

CLEARED_MESSAGES: Final[dict[ClearedBy, str]] = {
    "offset_reversed": "The fix is back on the track that was trusted.",
    "second_receiver": "The second receiver confirms the fix.",
    "reference": "The fix is at the antenna's reference position.",
    "within_bound": "The fix lies within the bound reckoned from the last trusted fix.",
    "signals_nominal": "The signals are normal again.",
    "operator": "The operator accepted the fix.",
}

EXCLUSION_REASONS: Final = {
    "jump": "its own track jumped",
    "frozen": "its reading is frozen",
    "step": "its reading stepped while the fixes did not",
    "stalled": "the log reads no speed under way",
    "disagreement": "it has never agreed with the fixes",
}


def format_distance(distance_m: float) -> str:
    return f"{distance_m:.0f} m" if distance_m < 2000 else f"{distance_m / 1000:.1f} km"


def format_faults(hypotheses: Iterable[FaultHypothesis], signals: SignalMonitor) -> str:
    bands = {test.name: _format_bands(test.bands) for test in signals.tests}
    return " ".join(
        _FAULT_TEMPLATES[each.test].format(
            distance=format_distance(each.statistic), value=each.statistic, bands=bands.get(each.test)
        )
        for each in hypotheses
    )


def format_jamming(signals: SignalMonitor) -> str:
    test = signals.jamming_test
    if test is None:
        return "The receiver reports jamming."
    bands = _format_bands(test.bands)
    if isinstance(test, RfPowerTest):
        change = f"from {test.baseline_value:.0f} to {test.value:.0f}"
        return f"The receiver's {test.quantity} on {bands} has gone {change}."
    if isinstance(test, BandImbalanceTest):
        return f"The signals on {bands} have fallen, by up to {test.loss_db:.0f} dB."
    return f"Every signal on {bands} has fallen, by {signals.cn0_loss.loss_db:.0f} dB for the strongest."


def _format_bands(bands: tuple[str, ...]) -> str:
    """`bands` is empty for a hypothesis from `--state`, until its test fails again."""
    return f"{', '.join(bands[:-1])} and {bands[-1]}" if len(bands) > 1 else "".join(bands) or "some bands"
