"""Merging of several receivers' epochs. One is selected; the others are cross-check and fallback."""

from copy import replace
from typing import Final

from ..epoch import DEFAULT_PERIOD_S, Epoch
from .instruments import READING_TIMEOUT_S
from .timing.clock import compute_silence_timeout_s, compute_time_offset_s, continue_feed, shift_epoch

MAIN: Final = "main"
SECONDARY_FIX_TIMEOUT_S: Final = 5.0
# Hysteresis: the main receiver is selected again after it has had a fix for this long.
_MAIN_RECOVERY_DURATION_S: Final = 10.0
_MIN_MOVING_SPEED_MPS: Final = 0.5  # Above the speed noise of a stationary receiver.


class _ReceiverStream:
    def __init__(self) -> None:
        self.latest: Epoch | None = None
        """The last epoch, on the merged time scale."""
        self.last_received_s = 0.0
        self.fix_since_s: float | None = None
        self.offset_s = 0.0
        """Merged `t_s` minus this receiver's own `t_s`."""
        self.aligned_with: Epoch | None = None

    @property
    def period_s(self) -> float:
        return DEFAULT_PERIOD_S if self.latest is None else self.latest.period_s

    def update_state(self, epoch: Epoch) -> None:
        self.latest = epoch
        if not epoch.is_silent:
            self.last_received_s = epoch.t_s
        if epoch.fix != "gnss":
            self.fix_since_s = None
        elif self.fix_since_s is None or epoch.after_gap:
            self.fix_since_s = epoch.t_s

    def get_recent_fix(self, t_s: float) -> Epoch | None:
        latest = self.latest
        is_recent = latest is not None and t_s - latest.t_s <= max(SECONDARY_FIX_TIMEOUT_S, self.period_s)
        return latest if is_recent and self.fix_since_s is not None else None


class ReceiverMerger:
    """Selects the main receiver while it has a fix, and otherwise another receiver that has one.

    Epochs are processed in arrival order. An epoch is copied before its `t_s` is changed.
    """

    def __init__(self, has_common_time_scale: bool = False) -> None:
        """With `has_common_time_scale`, every receiver's `t_s` is already on the main receiver's scale."""
        self._has_common_time_scale = has_common_time_scale
        self._main = self._selected = _ReceiverStream()
        self._streams = {MAIN: self._main}
        self._last_emitted: Epoch | None = None
        self._last_emitted_fix: Epoch | None = None
        self._last_emitted_stream = self._main
        self._deferred_epoch: Epoch | None = None

    def is_selected(self, name: str) -> bool:
        return self._streams.get(name) is self._selected

    def process_epoch(self, name: str, epoch: Epoch) -> Epoch | None:
        """Process `epoch` from receiver `name`, and return the next merged epoch if there is one."""
        stream = self._streams.get(name)
        if stream is None:
            stream = self._streams[name] = _ReceiverStream()
        if name != MAIN:
            epoch.receiver = name
        if not self._has_common_time_scale:
            epoch = self._align_epoch(stream, epoch)
        stream.update_state(epoch)
        if stream is self._selected:
            return self._emit_epoch(stream, epoch) if epoch.fix == "gnss" else self._select_fallback(epoch)
        if self._should_select(stream, epoch):
            self._selected = stream
            return self._emit_epoch(stream, epoch)
        if self._deferred_epoch is not None and epoch.fix != "gnss":
            return self._emit_epoch(self._selected, self._deferred_epoch)
        return None

    def _select_fallback(self, no_fix_epoch: Epoch) -> Epoch | None:
        """Handle loss of the selected receiver's fix. An outage starts only if no other receiver has one."""
        last_emitted = self._last_emitted
        for other in self._streams.values():
            fix = other.get_recent_fix(no_fix_epoch.t_s)
            if fix is None or self._repeats_last_fix(fix):
                continue
            if last_emitted is None or fix.t_s > last_emitted.t_s:
                self._selected = other
                return self._emit_epoch(other, fix)
            if last_emitted.fix == "gnss" and self._deferred_epoch is None:
                self._deferred_epoch = no_fix_epoch
                return None
        return self._emit_epoch(self._selected, no_fix_epoch)

    def _align_epoch(self, stream: _ReceiverStream, epoch: Epoch) -> Epoch:
        """Convert `epoch.t_s` to the merged scale. Unselected receivers are realigned to the last output."""
        last_emitted = self._last_emitted
        if (
            stream is not self._selected
            and last_emitted is not None
            and stream.aligned_with is not last_emitted
        ):
            stream.aligned_with = last_emitted
            period_s = max(stream.period_s, self._selected.period_s)
            if not epoch.is_silent:
                stream.offset_s = (
                    last_emitted.t_s + compute_time_offset_s(last_emitted, epoch, period_s) - epoch.t_s
                )
        return shift_epoch(epoch, stream.offset_s) if stream.offset_s else epoch

    def _should_select(self, stream: _ReceiverStream, epoch: Epoch) -> bool:
        selected, is_main = self._selected, stream is self._main
        is_silent = (
            epoch.t_s - selected.last_received_s > compute_silence_timeout_s(selected.period_s)
            and not epoch.after_gap
        )
        if stream.fix_since_s is None:
            return is_main and is_silent and not epoch.is_silent
        if is_main and epoch.t_s - stream.fix_since_s >= _MAIN_RECOVERY_DURATION_S:
            return True
        # After an outage of both, the selected receiver has one epoch to recover too.
        has_lost_fix = selected.latest is not None and selected.fix_since_s is None
        is_unavailable = is_silent or (has_lost_fix and epoch.t_s > stream.fix_since_s)
        return is_unavailable and not self._repeats_last_fix(epoch)

    def _repeats_last_fix(self, fix: Epoch) -> bool:
        """Return whether `fix` reports motion at the last emitted position, as a stale repeater does."""
        last = self._last_emitted_fix
        if last is None or fix.t_s <= last.t_s or (fix.speed_mps or 0.0) < _MIN_MOVING_SPEED_MPS:
            return False
        return fix.lat_deg == last.lat_deg and fix.lon_deg == last.lon_deg

    def _emit_epoch(self, stream: _ReceiverStream, epoch: Epoch) -> Epoch | None:
        last_emitted, self._deferred_epoch = self._last_emitted, None
        if stream is not self._last_emitted_stream and last_emitted is not None:
            if epoch.t_s <= last_emitted.t_s:  # An epoch for that time has already been emitted.
                return None
            continue_feed(last_emitted, epoch)
        elif last_emitted is not None and epoch.t_s < last_emitted.t_s:
            epoch = shift_epoch(epoch, last_emitted.t_s - epoch.t_s)
        for other in self._streams.values():
            if other is not stream and (fix := other.get_recent_fix(epoch.t_s)) is not None:
                epoch.secondary = fix if fix.secondary is None else replace(fix, secondary=None)
        main = self._main.latest
        if epoch.motion is None and main is not None and epoch.t_s - main.t_s <= READING_TIMEOUT_S:
            epoch.motion = main.motion  # The instruments are on the main source.
        self._last_emitted, self._last_emitted_stream = epoch, stream
        if epoch.fix == "gnss":
            self._last_emitted_fix = epoch
        return epoch
