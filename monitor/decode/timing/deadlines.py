"""The deadlines of a live feed: to close a cycle, to release pending cycles and to report silence."""

from collections.abc import Callable
from typing import Final

from ..grouping import CycleGrouper
from .clock import Clock
from .receiver_selector import ReceiverSelector

_IDLE_TIMEOUT_S: Final = 0.3  # A pause this long ends a cycle. One line at 4800 baud takes up to 0.17 s.
_IDLE_TIMEOUT_PERIODS: Final = 0.4  # So does a pause of this fraction of the period, if that is shorter.
_MAX_PAUSE_PERIODS: Final = 0.85  # The longest possible pause inside a cycle.
_PAUSE_MARGIN_FACTOR: Final = 1.3
_MAX_CYCLE_DURATION_S: Final = 1.0
_NEW_CYCLE_PERIODS: Final = 0.6


class Deadlines:
    def __init__(
        self, cycles: CycleGrouper, selector: ReceiverSelector, clock: Clock, on_silence: Callable[[], None]
    ) -> None:
        self._cycles, self._selector, self._clock, self._on_silence = cycles, selector, clock, on_silence
        self._cycle, self._cycle_size = cycles.open_cycle, 0
        self._epoch_count = self._resumption_count = 0
        self._last_append_s = self._cycle_start_s = -1e9
        self._max_inner_pause_s = 0.0

    def is_new_cycle(self, now_s: float) -> bool:
        """Whether an untimed message at `now_s` is too long after the last cycle's start to belong to it."""
        return now_s - self._cycle_start_s > _NEW_CYCLE_PERIODS * self._get_period_s()

    def handle_read(self, now_s: float, may_be_partial: bool) -> None:
        """Update after a read is decoded. `may_be_partial`: it was large enough to be part of a backlog."""
        cycles, cycle = self._cycles, self._cycles.open_cycle
        if cycles.reopen_count != self._resumption_count:
            pause_s = now_s - self._cycle_start_s
            if pause_s < _MAX_PAUSE_PERIODS * self._get_period_s():
                self._max_inner_pause_s = max(self._max_inner_pause_s, pause_s)
        if cycle is not self._cycle or cycle.count_messages() != self._cycle_size:
            self._last_append_s = now_s
            if cycle.arrived_s is not None:
                self._cycle_start_s = cycle.arrived_s
            if not (may_be_partial and self._clock.epoch_count > self._epoch_count + 1):
                cycles.emit_if_complete()
        self._save_snapshot()

    def handle_expired(self, now_s: float) -> None:
        """Handle every deadline up to `now_s`."""
        cycles, selector = self._cycles, self._selector
        while True:
            if cycles.has_pending_cycle or (cycles.open_cycle.fix_message_count and not selector.pending):
                if now_s < self._compute_cycle_deadline_s():
                    return
                cycles.close()
            elif now_s < self.get_next_deadline_s():
                return
            elif selector.pending:
                selector.release_pending()
            else:
                self._on_silence()
            self._save_snapshot()

    def get_next_deadline_s(self) -> float:
        """Return the next time at which there is output even if no input arrives."""
        if self._cycles.has_pending_cycle:
            return self._compute_cycle_deadline_s()
        get_silence_deadline_s = self._clock.get_silence_deadline_s()
        if self._selector.pending and not self._selector.is_drop_expected:
            return min(
                get_silence_deadline_s,
                self._clock.last_arrival_s + _PAUSE_MARGIN_FACTOR * self._get_period_s(),
            )
        return get_silence_deadline_s

    def _compute_cycle_deadline_s(self) -> float:
        period_s = self._get_period_s()
        learned_timeout_s = min(_PAUSE_MARGIN_FACTOR * self._max_inner_pause_s, _MAX_PAUSE_PERIODS * period_s)
        idle_timeout_s = max(min(_IDLE_TIMEOUT_S, _IDLE_TIMEOUT_PERIODS * period_s), learned_timeout_s)
        # Bound the cycle's duration, so that continuous input with no new cycle cannot delay the outage.
        return min(
            self._last_append_s + idle_timeout_s, self._cycle_start_s + max(_MAX_CYCLE_DURATION_S, period_s)
        )

    def _get_period_s(self) -> float:
        return self._clock.period_ms / 1000

    def _save_snapshot(self) -> None:
        self._cycle, self._cycle_size = self._cycles.open_cycle, self._cycles.open_cycle.count_messages()
        self._epoch_count, self._resumption_count = self._clock.epoch_count, self._cycles.reopen_count
