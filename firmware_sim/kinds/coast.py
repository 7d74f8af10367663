"""The rows of the `coast` kind, which firmware/coast_driver.c passes to the public calls.

The start row is the vehicle's index. A step is one epoch: a `StepRow`, which can end after `radius95_m` or
`log_speed_mps`. A whole one can be followed by `RF_PATH_COUNT` pairs of noise level and AGC count, and then
by a code and a C/N0 for each signal.
"""

from collections.abc import Sequence
from enum import IntEnum, IntFlag, auto
from math import isnan, nan
from typing import Literal, NamedTuple

from navwatch.models.coasting.planar_estimator import ASSUMED_MAX_SPEED_MPS

type Verdict = Literal["none", "trusted", "suspect", "rejected"]

# As in the runtime, in the order of its enumerations.
VEHICLES = tuple(ASSUMED_MAX_SPEED_MPS)
VERDICTS: tuple[Verdict, ...] = ("none", "trusted", "suspect", "rejected")
REASONS = (
    *("jump", "velocity", "frozen", "envelope", "reference", "instruments"),
    *("altitude", "time", "late", "receiver", "signals"),
)
MODE_BY_VERDICT = {"trusted": 1, "none": 2, "rejected": 3, "suspect": 4}
MAX_SIGNAL_COUNT = 128
UNKNOWN_ELEVATION_DEG = -128
SIGNAL_BYTES = 6
RF_PATH_COUNT = 3
MIN_GAP_MS = 5000
"""A longer step is a gap in the instruments' readings."""
OPTIONAL_CALL_GROUPS = {
    "instruments": ("nw_coast_instruments",),
    "signals": ("nw_coast_set_signals", "nw_coast_set_rf_levels", "nw_coast_is_jamming"),
    "altitude": ("nw_coast_set_altitude",),
    "status": ("nw_coast_set_status",),
    "timing": ("nw_coast_set_timing",),
    "reference": ("nw_coast_set_reference",),
    "reset": ("nw_coast_save", "nw_coast_restore"),
}
OPTIONAL_CALLS = tuple(call for calls in OPTIONAL_CALL_GROUPS.values() for call in calls)

RECEIVER_WIDTH, INSTRUMENT_WIDTH = 8, 10
_E7_PER_HUNDREDTH = 100_000


class StatusFlag(IntFlag):
    OWN_ACCURACY = auto()
    SPOOFING = auto()
    NO_SPOOFING = auto()
    UNSAFE = auto()
    NO_SOLUTION = auto()
    JAMMING = auto()


class Action(IntEnum):
    """What the firmware does before the step."""

    NONE = 0
    ACCEPT = 1
    RESET = 2
    """It saves the state, starts again and restores it."""


class StepRow(NamedTuple):
    step_ms: float
    lat_hundredths: float = nan
    """NaN without a fix. A float32 cannot hold an angle to 1e-7 degrees, so `split_angle` splits each."""
    lat_remainder_e7: float = nan
    lon_hundredths: float = nan
    lon_remainder_e7: float = nan
    speed_mps: float = nan
    course_deg: float = nan
    radius95_m: float = nan
    heading_deg: float = nan
    log_speed_mps: float = nan
    altitude_m: float = nan
    used_count: float = 0
    flags: float = 0
    clock_step_s: float = 0
    late_s: float = 0
    action: float = Action.NONE


STATUS_WIDTH = len(StepRow._fields)
SIGNALS_INDEX = STATUS_WIDTH + 2 * RF_PATH_COUNT


class StepResult(NamedTuple):
    """Each number is NaN where the error cannot be bounded."""

    verdict: Verdict
    reasons: frozenset[str]
    """Of the live hypotheses. Empty without a fix."""
    lat_deg: float
    lon_deg: float
    radius95_m: float


def build_start_row(vehicle: str | None = None) -> list[float]:
    return [VEHICLES.index(vehicle)]


def split_angle(angle_deg: float) -> tuple[int, int]:
    """Return whole hundredths of a degree, and the remainder in 1e-7 degrees."""
    return divmod(round(angle_deg * 1e7), _E7_PER_HUNDREDTH)


def join_angle_deg(hundredths: float, remainder_e7: float) -> float:
    return (hundredths * _E7_PER_HUNDREDTH + remainder_e7) / 1e7


def encode_signal(sat: int, band_index: int, elevation_deg: int) -> int:
    """Return a code below 2**24, which a float32 holds exactly."""
    return sat << 11 | band_index << 8 | elevation_deg + 128


def decode_signal(code: float) -> tuple[int, int, int]:
    """The inverse of `encode_signal`."""
    return int(code) >> 11, int(code) >> 8 & 7, (int(code) & 255) - 128


def decode_outputs(outputs: Sequence[float]) -> StepResult | None:
    """Return the result in a step's outputs, or `None` if the board rejected the step's inputs.

    The position is a float32, so it is good to about a metre.
    """
    radius95_m, _north_m, _east_m, _mode, verdict, reason_bits, lat_e7, lon_e7 = outputs
    if isnan(verdict):
        return None
    reasons = [reason for index, reason in enumerate(REASONS) if verdict and int(reason_bits) >> index & 1]
    return StepResult(VERDICTS[int(verdict)], frozenset(reasons), lat_e7 / 1e7, lon_e7 / 1e7, radius95_m)
