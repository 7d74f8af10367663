"""Selects one receiver from cycles that may come from two, repeat a timestamp or have none.

NMEA does not identify the receiver of a sentence. Only the talker and the spacing of timestamps distinguish
receivers.
"""

from collections import deque
from collections.abc import Callable
from itertools import pairwise
from typing import Final

from ..cycle import Cycle
from ..nmea.fix import get_lat_index
from ..nmea.numbering import GNSS_TALKERS
from .clock import GAP_THRESHOLD_MS, Clock
from .timestamps import compute_tod_step_ms

# A step below this fraction of min(period, 1 s) is too short for the next cycle.
_MIN_STEP_FRACTION: Final = 0.85
_MISSED_CYCLE_PERIODS: Final = 1.2  # A longer step could contain another cycle of the selected receiver.
_MIN_UNIFORM_STEP_RATIO: Final = 0.6  # The minimum ratio of shortest to longest step at a constant rate.
_MAX_PENDING_COUNT: Final = 64
_STARTUP_EPOCH_COUNT: Final = 3
_DROP_HISTORY_LENGTH: Final = 8
_MAX_REPEATER_LAG_FIXES: Final = 4
# A rounded or truncated copy differs by less than one unit in the last place.
_MAX_COPY_ERROR_ULP: Final = 0.99


class ReceiverSelector:
    """Forwards the cycles of the selected receiver.

    A cycle that is not the direct successor of the last one becomes pending. If the selected receiver then
    continues with no missed cycle, the pending cycle is a repeat, a glitch or from another receiver, and is
    dropped. Otherwise it is valid: the clock stepped or froze, the talker changed, or only the other receiver
    remains.
    """

    def __init__(self, clock: Clock, on_cycle: Callable[[Cycle, bool], None]) -> None:
        """The second argument of `on_cycle` is whether the selected receiver has just changed."""
        self.pending: list[Cycle] = []
        self.secondary_cycle: Cycle | None = None
        """The secondary receiver's latest cycle, if it has a GNSS fix."""
        self._clock, self._on_cycle = clock, on_cycle
        self._last_cycle: Cycle | None = None
        self._tod_ms: int | None = None
        self._is_frozen = False
        self._frozen_fix_count = 0
        self._coarse_step_ms = 0  # The last step of the time, if it ended a freeze of GNSS fixes.
        self._lost_fix_tod_ms: int | None = None  # The time of the last fix, while the fix is lost.
        self._drop_counts: deque[int] = deque([0], maxlen=_DROP_HISTORY_LENGTH)
        self._baseline_drop_count = 0  # The number of cycles regularly dropped between two accepted cycles.
        self._switched = False
        self._has_coarse_clock = False  # Timestamps repeat even with a fix, so a repeat is not a freeze.
        self._recent_fixes: list[Cycle | None] = [None] * _MAX_REPEATER_LAG_FIXES  # A ring buffer.
        self._fix_count = 0
        # The talker detected repeating the selected receiver's fixes.
        self._repeater_talker: int | None = None
        self._stale_talker: int | None = None  # A selected repeater that only repeats old fixes.

    @property
    def is_drop_expected(self) -> bool:
        """Whether the pending cycles are probably a secondary receiver's, or repeats of a coarse clock."""
        return self._baseline_drop_count > 0 or all(
            self._compute_step_ms(pending_cycle) == 0
            and (self._has_coarse_clock or pending_cycle.fix == "gnss")
            for pending_cycle in self.pending
        )

    def process_cycle(self, cycle: Cycle) -> None:
        step_ms = self._compute_step_ms(cycle)
        if self._last_cycle is not None and not self._is_successor(cycle, self._last_cycle, step_ms):
            self.pending.append(cycle)
            if len(self.pending) > self._get_max_pending_count():
                self.release_pending()
        elif self.pending or self._baseline_drop_count:
            self._resolve_pending(cycle, step_ms)
        else:
            self._accept_cycle(cycle, step_ms)

    def release_pending(self) -> None:
        """Accept the pending cycles, because the selected receiver has not continued."""
        pending, self.pending = self.pending, []
        if self._baseline_drop_count:
            pending = self._drop_leading_repeats(pending)
        if pending:
            is_other = self._switched or (
                self._last_cycle is not None and not pending[0].has_same_sender(self._last_cycle)
            )
            if is_other and self._is_repeater_copy(pending[0]):
                self._stale_talker, self._switched = pending[0].talker, False
            if self._clock.epoch_count == 1:  # Only later steps distinguish a gap from a slow feed.
                for step_ms in _compute_steps_ms(pending):
                    if step_ms > 0:
                        self._clock.update_period(step_ms)
            self._record_drop_count(0)
            self._accept_cycle(pending[0], self._compute_step_ms(pending[0]))
            for cycle in pending[1:]:
                self.process_cycle(cycle)

    def flush(self) -> None:
        """At the end of the feed, accept the pending cycles if they exceed the baseline drop count."""
        if len(self.pending) <= self._baseline_drop_count:
            _mark_dropped(self.pending)
            self.pending = []
        while self.pending:
            self.release_pending()

    def _drop_leading_repeats(self, pending: list[Cycle]) -> list[Cycle]:
        """Return `pending` from the first cycle with an independent fix, after the regular repeats."""
        candidate_indices = [
            index for index, cycle in enumerate(pending) if not self._is_repeater_copy(cycle)
        ] or [0]
        first_index = next(
            (index for index in candidate_indices if pending and self._is_new_fix(pending[index])),
            candidate_indices[0],
        )
        while first_index < min(self._baseline_drop_count, len(pending)) and self._is_repeated_fix(
            pending[first_index]
        ):
            first_index += 1
        _mark_dropped(pending[:first_index])
        pending = pending[first_index:]
        self._switched = (
            bool(pending) and self._is_new_fix(pending[0]) and not self._is_from_selected_receiver(pending[0])
        )
        return pending

    def _compute_step_ms(self, cycle: Cycle) -> int | None:
        if cycle.tod_ms is None or self._tod_ms is None:
            return None
        return compute_tod_step_ms(self._tod_ms, cycle.tod_ms)

    def _is_successor(self, cycle: Cycle, last_cycle: Cycle, step_ms: int | None) -> bool:
        if not cycle.has_same_sender(last_cycle):
            return False
        if self._baseline_drop_count and last_cycle.fix == "gnss" and cycle.fix != "gnss":
            return False
        if cycle.is_utc != last_cycle.is_utc:
            return True
        if step_ms is None:
            return cycle.tod_ms is not None or last_cycle.tod_ms is None
        clock = self._clock
        if step_ms == clock.period_ms:
            return True
        if step_ms < _MIN_STEP_FRACTION * min(clock.period_ms, 1000):
            return self._is_frozen and step_ms == 0
        if clock.epoch_count == 1 and self.pending and all(map(self._is_repeated_fix, self.pending)):
            return True  # The first step of a coarse clock, which may be longer than a gap.
        return (
            step_ms <= (clock.gap_threshold_ms if clock.epoch_count > 1 else GAP_THRESHOLD_MS)
            or last_cycle.tod_ms is None
        )

    def _is_from_selected_receiver(self, cycle: Cycle) -> bool:
        return (
            self._last_cycle is not None
            and cycle.has_same_sender(self._last_cycle)
            and (self._compute_step_ms(cycle) or 0) > 0
        )

    def _is_faster_rate(self, cycle: Cycle, step_ms: int) -> bool:
        """Whether the pending cycles divide `step_ms` evenly."""
        if not all(
            self._is_from_selected_receiver(pending_cycle) and pending_cycle.fix == cycle.fix
            for pending_cycle in self.pending
        ):
            return False
        times_ms = [
            0,
            *(self._compute_step_ms(pending_cycle) or 0 for pending_cycle in self.pending),
            step_ms,
        ]
        steps_ms = [later - earlier for earlier, later in pairwise(times_ms)]
        return min(steps_ms) > _MIN_UNIFORM_STEP_RATIO * max(steps_ms)

    def _has_stepped_back(self, cycle: Cycle) -> bool:
        """Whether the pending cycles and `cycle` are consecutive, as after a correction of 1 or 2 s."""
        if len(self.pending) < 2 or self._baseline_drop_count:
            return False
        steps_ms = _compute_steps_ms([*self.pending, cycle])
        are_consecutive = steps_ms == [self._clock.period_ms] * len(self.pending)
        return are_consecutive and all(pending_cycle.has_same_sender(cycle) for pending_cycle in self.pending)

    def _can_precede(self, pending_cycle: Cycle, step_ms: int | None) -> bool:
        pending_step_ms = self._compute_step_ms(pending_cycle)
        if pending_step_ms is None or step_ms is None:
            return True
        return (
            not (pending_cycle.fix == "gnss" or self._has_coarse_clock)
            if pending_step_ms == 0
            else 0 < pending_step_ms < step_ms
        )

    def _is_repeated_fix(self, cycle: Cycle) -> bool:
        if cycle.fix != "gnss" or cycle.tod_ms is None:
            return False
        return cycle.tod_ms in (self._tod_ms, self._lost_fix_tod_ms)

    def _is_new_fix(self, cycle: Cycle) -> bool:
        return cycle.fix == "gnss" and cycle.tod_ms is not None and not self._is_repeated_fix(cycle)

    def _is_repeater_copy(self, cycle: Cycle) -> bool:
        return cycle.talker == self._repeater_talker and self._matches_recent_fix(cycle)

    def _matches_recent_fix(self, cycle: Cycle) -> bool:
        """Whether the position of `cycle` equals a recent accepted fix, to its own resolution."""
        lat_deg, lon_deg, sentence = cycle.lat_deg, cycle.lon_deg, cycle.position_sentence
        if lat_deg is None or lon_deg is None or sentence is None:
            return False
        resolution_deg = 0.1 ** len(sentence.get_text(get_lat_index(sentence.kind)).partition(".")[2]) / 60
        for fix in self._recent_fixes:
            if fix is None:
                break
            difference_deg = max(abs((fix.lat_deg or 0.0) - lat_deg), abs((fix.lon_deg or 0.0) - lon_deg))
            if difference_deg < _MAX_COPY_ERROR_ULP * resolution_deg:
                return True
        return False

    def _get_max_pending_count(self) -> int:
        """Return the limit on pending cycles. A clock that is coarser than the fix rate repeats each time."""
        if self._clock.epoch_count <= _STARTUP_EPOCH_COUNT and self._is_repeated_fix(self.pending[-1]):
            return _MAX_PENDING_COUNT
        # Three periods of the selected receiver.
        return min(_MAX_PENDING_COUNT, 3 * self._baseline_drop_count + 2)

    def _resolve_pending(self, cycle: Cycle, step_ms: int | None) -> None:
        """Release or drop the pending cycles, after the selected receiver has sent `cycle`."""
        if self.pending and self._are_pending_valid(cycle, step_ms):
            self.release_pending()
            self.process_cycle(cycle)
            return
        pending, self.pending = self.pending, []
        self._record_drop_count(len(pending))
        _mark_dropped(pending)
        has_fix = cycle.fix == "gnss" or (self._last_cycle is not None and self._last_cycle.fix == "gnss")
        repeater_talker = self._repeater_talker
        fallback: Cycle | None = None
        for other in pending:
            self._has_coarse_clock |= self._is_repeated_fix(other)
            self._update_secondary(other, cycle)
            if other.fix == "gnss" and other.tod_ms not in (None, self._lost_fix_tod_ms):
                is_original = cycle.talker == repeater_talker and other.talker != repeater_talker
                if is_original or not (has_fix or self._is_repeater_copy(other)):
                    fallback = other
        if fallback is None:
            self._accept_cycle(cycle, step_ms)
            return
        self._last_cycle, self._tod_ms, self._switched = fallback, fallback.tod_ms, self._stale_talker is None
        self._repeater_talker, self._stale_talker, self.secondary_cycle = repeater_talker, None, None
        self._record_drop_count(len(pending))
        cycle.dropped = cycle.from_other_receiver = True

    def _are_pending_valid(self, cycle: Cycle, step_ms: int | None) -> bool:
        if step_ms is None or step_ms > self._clock.gap_threshold_ms:
            return True
        has_missed_cycle = (
            self._clock.epoch_count > 1 and step_ms > _MISSED_CYCLE_PERIODS * self._clock.period_ms
        )
        if (
            has_missed_cycle
            and not self._baseline_drop_count
            and any(self._can_precede(pending_cycle, step_ms) for pending_cycle in self.pending)
        ):
            return True
        return self._is_faster_rate(cycle, step_ms) or self._has_stepped_back(cycle)

    def _update_secondary(self, other: Cycle, selected: Cycle) -> None:
        """Record `other` as the secondary receiver's cycle, unless it comes from a repeater.

        A plotter or instrument bus that repeats the selected fixes is neither a secondary receiver nor a
        fallback.
        """
        had_fix = self._last_cycle is not None and self._last_cycle.fix == "gnss"
        is_copy = self._matches_recent_fix(other)
        if is_copy and had_fix:
            self._repeater_talker = other.talker
        is_selected_repeat = other.has_same_sender(selected) and other.tod_ms in (
            self._tod_ms,
            selected.tod_ms,
        )
        if self._baseline_drop_count and not is_selected_repeat:
            is_stale = is_copy and not (had_fix and selected.fix == "gnss")
            is_repeater = other.talker == self._repeater_talker and (
                other.talker not in GNSS_TALKERS or is_stale
            )
            other.from_other_receiver = not is_repeater
            self.secondary_cycle = other if other.fix == "gnss" and not is_repeater else None

    def _record_drop_count(self, drop_count: int) -> None:
        self._drop_counts.append(drop_count)
        # The second largest count, to ignore a single glitch.
        self._baseline_drop_count = sorted(self._drop_counts)[-2]

    def _detect_coarse_clock(self, step_ms: int) -> None:
        """A live feed cannot wait for the next timestamp, so a coarse clock first appears to freeze.

        Two consecutive freezes that end in equal steps show its resolution.
        """
        repeat_count, self._frozen_fix_count = self._frozen_fix_count, 0
        if repeat_count and step_ms == self._coarse_step_ms > 0:
            self._has_coarse_clock = True
            self._clock.set_period(step_ms)
            self._drop_counts.extend([repeat_count] * _DROP_HISTORY_LENGTH)
            self._baseline_drop_count = repeat_count
        self._coarse_step_ms = step_ms if repeat_count else 0

    def _accept_cycle(self, cycle: Cycle, step_ms: int | None) -> None:
        last_cycle = self._last_cycle
        if step_ms and (self._is_frozen or self._coarse_step_ms):
            self._detect_coarse_clock(step_ms)
        self._is_frozen = step_ms is not None and step_ms == 0
        if self._stale_talker is not None and cycle.fix == "gnss":
            if cycle.talker == self._stale_talker and self._matches_recent_fix(cycle):
                cycle.clear_fix()
            else:
                self._switched, self._stale_talker = cycle.talker == self._stale_talker, None
        if cycle.fix == "gnss":
            self._lost_fix_tod_ms = None
            self._recent_fixes[self._fix_count % _MAX_REPEATER_LAG_FIXES] = cycle
            self._fix_count += 1
            if cycle.repeated_by:
                self._repeater_talker = cycle.repeated_by
        elif last_cycle is not None and last_cycle.fix == "gnss":
            self._lost_fix_tod_ms = last_cycle.tod_ms
        switched, self._switched, self._last_cycle = self._switched, False, cycle
        if switched:
            self.secondary_cycle = None
        if self._is_frozen:
            self._frozen_fix_count += cycle.fix == "gnss"
            cycle.mark_frozen()
        elif cycle.tod_ms is not None:
            self._tod_ms = cycle.tod_ms
        self._on_cycle(cycle, switched)


def _mark_dropped(cycles: list[Cycle]) -> None:
    for cycle in cycles:
        cycle.dropped = True


def _compute_steps_ms(cycles: list[Cycle]) -> list[int]:
    times_ms = [cycle.tod_ms for cycle in cycles if cycle.tod_ms is not None]
    return [compute_tod_step_ms(earlier, later) for earlier, later in pairwise(times_ms)]
