"""The decoder of one source: bytes in, epochs out."""

import logging
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Final

from ..epoch import Epoch
from .cycle import Cycle
from .framing import Frames, Message
from .instruments import InstrumentReadings
from .merging import MAIN, ReceiverMerger
from .nmea.dates import parse_zda
from .nmea.sentence import RMC
from .receiver import Receiver
from .reports import DateReport, FixReport, MotionReport, Report
from .source_reader import SourceReader
from .text_formats import TextParser

if TYPE_CHECKING:
    from .rows import Row

_MAX_RECEIVERS: Final = 16
_BACKLOG_BYTES: Final = 2048  # A larger read may end in the middle of a cycle.
# In a log, an open cycle is closed when another receiver's time has advanced by this much.
_OPEN_CYCLE_TIMEOUT_S: Final = 1.0
# A live run records the time more often, so a longer gap is a boundary between two recordings.
_MAX_IDLE_INTERVAL_S: Final = 3600.0


class Decoder:
    """Call `feed_bytes` for a log, or `receive_bytes` and `advance_time` for a live source.

    Call `finish_stream` at the end of either.
    """

    def __init__(self) -> None:
        self.reader = SourceReader()
        self.statistics = self.reader.statistics
        self.instruments = InstrumentReadings(self.statistics)
        self.text_formats = TextParser(self.statistics)
        self.main = Receiver(MAIN, self.statistics, self._handle_epoch)
        self.last_receiver = self.main
        """The receiver that handled the last line or report."""
        self.on_before_motion: Callable[[Epoch], None] | None = None
        """Called before an epoch's motion is computed, so that a telemetry log can advance to its time."""
        self._receivers = {"": self.main}
        self._merger = ReceiverMerger()
        self._now_s: float | None = None
        # Once true, rows are used only as telemetry, even if they contain a position.
        self._has_receiver = False
        self._open_cycles_since: dict[tuple[str, str], tuple[Cycle, float]] = {}
        self._has_logged_error = False
        self._epochs: list[Epoch] = []

    @property
    def epoch_count(self) -> int:
        return sum(receiver.clock.epoch_count for receiver in self._receivers.values())

    def feed_bytes(self, data: bytes) -> None:
        self._decode_bytes(self.reader.detect_format(data, may_wait=True), "")

    def receive_bytes(self, data: bytes, sender: str, now_s: float) -> None:
        self.advance_time(now_s)
        self._decode_bytes(self.reader.detect_format(data, may_wait=False), sender)
        self._record_read(now_s, may_be_truncated=len(data) >= _BACKLOG_BYTES)

    def handle_link_loss(self, now_s: float) -> None:
        self.advance_time(now_s)
        self.handle_frames(self.reader.flush())
        self._record_read(now_s, may_be_truncated=False)

    def advance_time(self, now_s: float) -> None:
        """Advance the clock of a live source to `now_s`."""
        is_start = self._now_s is None or not 0 <= now_s - self._now_s <= _MAX_IDLE_INTERVAL_S
        self._now_s = now_s
        for receiver in self._receivers.values():
            if is_start:
                receiver.clock.start_live_feed(now_s)
            receiver.deadlines.handle_expired(now_s)

    def get_next_deadline_s(self) -> float | None:
        if self._now_s is None:
            return None
        return min([receiver.deadlines.get_next_deadline_s() for receiver in self._receivers.values()])

    def finish_stream(self) -> Iterator[Epoch]:
        """Yield the remaining epochs.

        A format that is parsed as a whole file yields all of its epochs here.
        """
        self._decode_bytes(self.reader.detect_format(b"", may_wait=False), "")
        if self.reader.log_format is not None:
            for report in self.reader.parse_log_chunk(self.reader.log_format, None):
                self._handle_report(report)
                yield from self.pop_epochs()
        self.handle_frames(self.reader.flush())
        self.flush_receivers()
        self._log_row_error()
        yield from self.pop_epochs()

    def flush_receivers(self) -> None:
        for receiver in self._receivers.values():
            receiver.flush()

    def pop_epochs(self) -> list[Epoch]:
        epochs, self._epochs = self._epochs, []
        return epochs

    def handle_frames(self, frames: Frames) -> None:
        for frame in frames:
            if isinstance(frame, Message):
                self.handle_message(frame.parse_reports(self.statistics))
            else:
                self.last_receiver = self.main
                self.main.cycles.handle_lines(frame, self._now_s, self._handle_other_line)

    def handle_message(self, reports: list[Report]) -> None:
        self.last_receiver = self.main
        for report in reports:
            self._handle_report(report)

    def _handle_report(self, report: Report, from_gpsd: bool = False) -> None:
        if isinstance(report, MotionReport):
            self.instruments.handle_report(report)
            return
        receiver = self._get_receiver(report.receiver) if report.receiver else self.main
        if receiver is None:
            return
        self.last_receiver = receiver
        if isinstance(report, FixReport):
            self._has_receiver = True
            # gpsd also sends a TPV with no time in the course of an ordinary cycle.
            is_untimed = from_gpsd and report.tod_ms is None
            if not is_untimed or self._now_s is None or receiver.deadlines.is_new_cycle(self._now_s):
                receiver.cycles.handle_fix_report(report, self._now_s, is_revision=from_gpsd)
        elif isinstance(report, DateReport):
            receiver.clock.set_date_report(report)
        else:
            receiver.cycles.handle_report(report)

    def _decode_bytes(self, data: bytes, sender: str) -> None:
        if not data:
            return
        if self.reader.log_format is None:
            self.handle_frames(self.reader.split_frames(data, sender))
        else:
            for report in self.reader.parse_log_chunk(self.reader.log_format, data):
                self._handle_report(report)

    def _record_read(self, now_s: float, may_be_truncated: bool) -> None:
        for receiver in self._receivers.values():
            receiver.deadlines.handle_read(now_s, may_be_truncated)
            receiver.deadlines.handle_expired(now_s)

    def _get_receiver(self, name: str) -> Receiver | None:
        """Create the receiver on first use. Return `None` if there are already `_MAX_RECEIVERS`."""
        if name in self._receivers or len(self._receivers) >= _MAX_RECEIVERS:
            return self._receivers.get(name)
        receiver = self._receivers[name] = Receiver(name, self.statistics, self._handle_epoch)
        if self._now_s is not None:
            receiver.clock.start_live_feed(self._now_s)
        if self.main.last_epoch is not None and len(self._receivers) == 2:
            self._merger.process_epoch(MAIN, self.main.last_epoch)
        return receiver

    def _handle_other_line(self, line: str) -> None:
        if line[0] != "$":
            item = self.text_formats.read(line)
            if isinstance(item, list):
                for report in item:
                    self._handle_report(report, from_gpsd=True)
            elif item is not None:
                self._handle_row(item)
        elif line[3:6] != "ZDA":
            self.instruments.handle_sentence(line)
        elif (date := parse_zda(line)) is not None:
            self.main.clock.set_date_report(date)

    def _handle_row(self, row: Row) -> None:
        cycles = self.main.cycles
        if row.has_position_key and not (self._has_receiver or cycles.open_cycle.fix_sentences):
            cycles.handle_fix_report(row.extract_fix_report(), self._now_s, is_revision=True)
            for report in row.build_quality_reports():
                cycles.handle_report(report)
        if (motion := row.build_motion_report()) is not None:
            self.instruments.handle_report(motion)
        self._log_row_error()

    def _log_row_error(self) -> None:
        """Without an epoch, the error is instead the reason why the source is rejected."""
        if self.text_formats.first_error and self.main.clock.epoch_count and not self._has_logged_error:
            self._has_logged_error = True
            logging.getLogger(__name__).warning(self.text_formats.first_error)

    def _handle_epoch(self, receiver: Receiver, epoch: Epoch) -> None:
        cycle = receiver.last_cycle
        if cycle is not None and cycle.fix_sentences:
            self._has_receiver = True
        if len(self._receivers) > 1:
            self._close_stale_cycles(receiver, epoch)
            merged = self._merger.process_epoch(receiver.name, epoch)
            if cycle is not None and merged is not None and self._merger.is_selected(receiver.name):
                cycle.epoch = merged
            elif cycle is not None:
                cycle.from_other_receiver = True
            if merged is None:
                return
            epoch = merged
        if self.on_before_motion is not None:
            self.on_before_motion(epoch)
        if self.instruments.has_input:
            if cycle is not None and (rmc := cycle.find_sentence(RMC)) is not None:
                self.instruments.update_variation(rmc)
            tod_ms = cycle.tod_ms if cycle is not None and cycle.is_utc else None
            epoch.motion = self.instruments.compute_motion(epoch.t_s, tod_ms)
        self._epochs.append(epoch)

    def _close_stale_cycles(self, active_receiver: Receiver, epoch: Epoch) -> None:
        """Close cycles that stopped midway. A log has no arrival times, so `active_receiver` is the clock."""
        if self._now_s is not None:
            return
        for receiver in self._receivers.values():
            if receiver is not active_receiver:
                cycle, since_s = self._open_cycles_since.get(
                    (active_receiver.name, receiver.name), (None, 0.0)
                )
                if cycle is not receiver.cycles.open_cycle or not receiver.cycles.has_pending_cycle:
                    self._open_cycles_since[active_receiver.name, receiver.name] = (
                        receiver.cycles.open_cycle,
                        epoch.t_s,
                    )
                elif epoch.t_s - since_s >= _OPEN_CYCLE_TIMEOUT_S:
                    receiver.cycles.close()
