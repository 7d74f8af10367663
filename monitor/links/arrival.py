"""The timestamped input event that sources pass to the pipeline and that recordings store."""

import time
from typing import Literal, NamedTuple

type Role = Literal["main", "second", "telemetry"]
type ArrivalKind = Literal["data", "read", "idle", "lost", "restored", "end", "accept"]

SECONDARY_ROLES: tuple[Role, ...] = ("telemetry", "second")


class Arrival(NamedTuple):
    kind: ArrivalKind
    """"data" comes from a live link and "read" from a log. Both may be split at any byte.

    "idle" only advances the time, and "accept" means that the operator accepted the fix.
    """
    unix_s: float
    """Monotonic: never decreases, even if the system clock is set."""
    role: Role = "main"
    data: bytes = b""
    source: str = ""
    """For "lost" and "restored": the name of the link. `reason` is the cause of a loss."""
    reason: str = ""
    sender: str = ""
    """The sender's "address:port" if `data` is one complete datagram, otherwise empty."""
    is_complete_epoch: bool = False
    """No more data will arrive for the epoch in `data`, so it is emitted at once."""


class ArrivalClock:
    """Unix time at construction, advanced by the monotonic clock."""

    def __init__(self) -> None:
        self.offset_s = time.time() - time.monotonic()

    def read_unix_s(self) -> float:
        return int((time.monotonic() + self.offset_s) * 1e6) / 1e6  # microseconds, as in a recording
