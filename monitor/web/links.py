"""The state of a run's links, and the reason why no position arrives."""

from collections import deque
from collections.abc import Callable, Mapping
from typing import Final, NamedTuple

from ..epoch import Epoch
from ..links.arrival import Role
from ..outputs.console import escape_unprintable
from ..records import LinkEvent

_COUNT_WINDOW_EPOCHS: Final = 5
"""Silent epochs come once a second, so input within the last four seconds counts as arriving."""


class InputCounts(NamedTuple):
    """Of the main source."""

    byte_count: int
    valid_message_count: int


class LinkStatus:
    def __init__(self, sources: Mapping[Role, str], get_input_counts: Callable[[], InputCounts]) -> None:
        """`sources` has the address of each role that is in use."""
        self.sources, self._get_input_counts = sources, get_input_counts
        self._losses: dict[str, LinkEvent] = {}
        self._silence_counts: deque[InputCounts] = deque(maxlen=_COUNT_WINDOW_EPOCHS)
        self.is_on_second_receiver = self._has_second_fix = False
        self._main_name = "the main receiver" if "second" in sources else "the receiver"

    def add_epoch(self, epoch: Epoch) -> None:
        self.is_on_second_receiver = epoch.receiver == "second" and not epoch.is_silent
        self._has_second_fix = epoch.secondary is not None
        if epoch.is_silent or self.is_on_second_receiver:
            self._silence_counts.append(self._get_input_counts())
        else:
            self._silence_counts.clear()

    def add_event(self, event: LinkEvent) -> None:
        if event.event.endswith("_lost"):
            self._losses[event.source] = event
        elif event.event.endswith("_restored"):
            self._losses.pop(event.source, None)

    def is_lost(self, role: Role) -> bool:
        return self.sources.get(role) in self._losses

    def explain_main_failure(self) -> str:
        """Return why the main source gives no position, as a clause."""
        if self.is_lost("main"):
            reason = self._losses[self.sources["main"]].reason or "no answer"
            return escape_unprintable(f"the link to {self._main_name} is down ({reason})")
        counts = self._silence_counts
        if counts and counts[-1].valid_message_count > counts[0].valid_message_count:
            return f"{self._main_name} sends data, but no fix"
        if counts and counts[-1].byte_count > counts[0].byte_count:
            return f"the bytes from {self._main_name} cannot be read: check the baud rate and the protocol"
        return f"{self._main_name} is silent"

    def explain_second_failure(self) -> str:
        """Return why the second receiver does not check the main one's fix, or "" if it does."""
        if self.is_lost("second"):
            return "the link to the second receiver is down"
        return (
            "the second receiver gives no fix"
            if "second" in self.sources and not self._has_second_fix
            else ""
        )

    def list_losses(self) -> list[str]:
        role_names = {"main": self._main_name, "second": "the second receiver", "telemetry": "the telemetry"}
        names = {address: f"{role_names[role]} on {address}" for role, address in self.sources.items()}
        return [
            escape_unprintable(f"Lost {names.get(source, source)}: {event.reason or 'no answer'}")
            for source, event in self._losses.items()
        ]
