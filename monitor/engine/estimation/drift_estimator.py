"""The interface shared by the coasting and inertial estimators, and the accuracy of a fix."""

from typing import Any, Final, Protocol, Self

from navwatch.models.coasting.path import MaxSpeed
from navwatch.models.dop import CIRCLE_95_SIGMAS
from navwatch.models.modelfile import Fields

from ...epoch import Epoch
from ...records import Accuracy, Drift

HORIZON_S: Final = 3600.0
"""The look-ahead limit of `seconds_to_limit`."""

RANGE_SIGMA_M: Final = 3.0
"""Standard deviation of a single-frequency pseudorange, which converts HDOP to metres."""
ASSUMED_HDOP: Final = 2.0
"""Used when the feed reports no accuracy. Open-sky HDOP is about half of this."""


class DriftEstimator(Protocol):
    """Bounds the error of a position propagated from the last trusted fix.

    It receives only trusted fixes, so it treats an interval of suspect or rejected fixes as an outage.
    """

    max_speed: MaxSpeed
    """The coasting estimator measures it, and `DeadReckoner` assigns that value to the inertial one."""

    def process_fix(self, epoch: Epoch) -> None:
        """Update from a trusted fix, which ends and scores any outage.

        Called for every fix, so it must be fast. Nothing is learned or scored across a clock step.
        """

    def predict_drift(self, epoch: Epoch) -> Drift:
        """Propagate to an epoch without a trusted fix. Requires an earlier call to `process_fix`.

        It is also called with the epoch that ends an outage, with the fix removed, before `process_fix`.
        """

    def compute_reserve_s(self) -> float | None:
        """Return the time to the limit if an outage began at the latest fix, or `None` past `HORIZON_S`.

        It assumes that the motion and the telemetry continue unchanged, and must not exceed the time that
        such an outage gives. Called for every trusted fix.
        """

    def reset_track(self) -> None:
        """Start a new track at the next fix. The step to that fix is neither learned from nor scored."""

    def copy(self) -> Self:
        """Return an independent estimator in the same state. It must be a `Copyable`, for the checkpoints."""

    def export_state(self) -> dict[str, Any]:
        """Return the state that `--state` stores, as values that a model file can hold."""

    def restore_state(self, saved: Fields) -> None:
        """Load the result of `export_state` from an earlier run.

        Raises `ModelError` if `saved` is corrupt.
        """


def compute_fix_accuracy(epoch: Epoch) -> tuple[float, Accuracy]:
    """Return the fix's 95% radius in metres, and the source of that value."""
    if epoch.position_sigma_m is not None:
        return CIRCLE_95_SIGMAS * epoch.position_sigma_m, "receiver"
    hdop = None if epoch.receiver_dop is None else epoch.receiver_dop.hdop
    return CIRCLE_95_SIGMAS * (hdop or ASSUMED_HDOP) * RANGE_SIGMA_M / 2**0.5, "hdop" if hdop else "assumed"


def compute_fix_radius95_m(epoch: Epoch) -> float:
    return compute_fix_accuracy(epoch)[0]
