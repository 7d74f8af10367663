"""Grouping of one receiver's sentences and reports into cycles, one per fix time."""

from collections.abc import Callable
from typing import Final

from .cycle import Cycle, select_worse_fix
from .cycle_pattern import CyclePattern
from .lines import DecodeStatistics
from .nmea.fields import GGA_TIME, GGA_USED_COUNT, GLL_TIME
from .nmea.fix import get_lat_index, get_min_field_count, parse_fix
from .nmea.instruments import PARSERS
from .nmea.numbering import GNSS_TALKERS, SINGLE_SYSTEM_TALKERS
from .nmea.satellite_order import SatelliteOrder
from .nmea.sentence import (
    ADDRESS_BYTES,
    GBS,
    GGA,
    GLL,
    GNS,
    GSA,
    GST,
    GSV,
    VTG,
    Sentence,
    get_kind,
    get_talker,
    pack_letters,
)
from .reports import FixReport, Report
from .scanning import DOLLAR
from .timing.receiver_selector import ReceiverSelector
from .timing.timestamps import (
    DAY_MS,
    TIMESTAMP_TOLERANCE_MS,
    WHOLE_SECOND_DIGITS,
    compute_tod_step_ms,
    parse_time_field_ms,
)

_MAX_CYCLE_MESSAGES: Final = 256  # Four systems on two bands send about 40.
_OTHER_KINDS: Final = frozenset([pack_letters(name[-3:]) for name in ("ZDA", *PARSERS)])
_PROPRIETARY_INSTRUMENTS: Final = frozenset([name.encode() for name in PARSERS if name.startswith("$P")])
_PROPRIETARY_LETTER: Final = 0x50  # P
_QUECTEL_TALKER: Final = 0x5051  # PQ


class CycleGrouper:
    """Closes a cycle when the next starts. On a live feed, `emit_if_complete` can emit it earlier."""

    def __init__(self, selector: ReceiverSelector, statistics: DecodeStatistics) -> None:
        self.open_cycle = Cycle()
        """The cycle to which messages are added."""
        self.reopen_count = 0
        """Number of cycles that were reopened after an idle timeout had closed them."""
        self._selector, self._statistics = selector, statistics
        self._satellite_order = SatelliteOrder([])
        self._cycle_pattern = CyclePattern()  # Has only the cycles of a live feed.
        self._last_cycle: Cycle | None = None
        self._parallel_cycle: Cycle | None = None  # Another talker's cycle for the same time.
        # Snapshot of the open cycle, if it has been emitted early.
        self._early_emitted_cycle: Cycle | None = None
        self._leading_gsa_count = 0  # Number of GSA sentences before the open cycle's first fix sentence.
        self._gsa_count_before_fix = self._gsv_count_before_fix = 0  # Counts before the latest fix sentence.
        self._deferred_reports: list[Report] = []
        self._last_fix_line = b""
        self._duplicated_sentence: Sentence | None = None

    @property
    def has_pending_cycle(self) -> bool:
        """Whether the open cycle has started and has not been emitted."""
        return self.open_cycle.fix_message_count > 0 and self._early_emitted_cycle is None

    def handle_lines(self, lines: list[bytes], now_s: float | None, on_other: Callable[[str], None]) -> None:
        """Add `lines` to cycles. Non-NMEA lines, ZDA and instrument sentences go to `on_other`."""
        for line in lines:
            kind = get_kind(line)
            if line[0] != DOLLAR:
                on_other(line.decode("latin-1"))
            elif not kind:
                continue
            elif line[1] == _PROPRIETARY_LETTER and get_talker(line) != _QUECTEL_TALKER:
                if kind in _OTHER_KINDS and line[:ADDRESS_BYTES] in _PROPRIETARY_INSTRUMENTS:
                    on_other(line.decode("latin-1"))
            elif kind == GSV:
                self.open_cycle.gsv.append(line)
            elif kind == GSA:
                self.open_cycle.gsa.append(line)
            elif get_min_field_count(kind):
                self._handle_fix_sentence(Sentence(line), now_s)
            elif kind == VTG:
                self.open_cycle.vtg = line
            elif kind == GST:
                self.open_cycle.gst = line
            elif kind == GBS:
                self.open_cycle.gbs = line
            elif kind in _OTHER_KINDS:
                on_other(line.decode("latin-1"))
        cycle = self.open_cycle
        if len(cycle.gsv) + len(cycle.gsa) > _MAX_CYCLE_MESSAGES:
            del cycle.gsv[: -_MAX_CYCLE_MESSAGES // 2], cycle.gsa[: -_MAX_CYCLE_MESSAGES // 2]

    def handle_report(self, report: Report) -> None:
        """Add any report except a `FixReport`. One that is later than the open cycle goes to the next."""
        cycle, reports = self.open_cycle, self.open_cycle.reports
        if (
            report.tod_ms is not None
            and cycle.tod_ms is not None
            and cycle.is_utc
            and compute_tod_step_ms(cycle.tod_ms, report.tod_ms) > TIMESTAMP_TOLERANCE_MS
        ):
            reports = self._deferred_reports
        reports.append(report)
        if len(reports) > _MAX_CYCLE_MESSAGES:
            del reports[: -_MAX_CYCLE_MESSAGES // 2]

    def handle_fix_report(self, report: FixReport, now_s: float | None, is_revision: bool) -> None:
        """With `is_revision` (gpsd and rows), times must match exactly and `report.fix` replaces the last."""
        tolerance_ms = 0 if is_revision else TIMESTAMP_TOLERANCE_MS
        if self.open_cycle.fix_message_count:
            if not _belongs_to_cycle(report, self.open_cycle, tolerance_ms):
                self.close(is_idle_timeout=False)
        elif (previous := self._last_cycle) is not None:
            is_timed = report.tod_ms is not None and previous.tod_ms is not None
            if is_timed and _belongs_to_cycle(report, previous, tolerance_ms):
                self._reopen_cycle(previous)
        cycle = self.open_cycle
        if not cycle.fix_message_count:
            cycle.arrived_s = now_s
        if cycle.tod_ms is None or not cycle.is_utc:
            if report.tod_ms is not None:
                cycle.tod_ms, cycle.is_utc = report.tod_ms, True
            elif report.uptime_ms is not None:
                cycle.tod_ms, cycle.is_utc = report.uptime_ms % DAY_MS, False
        if (earlier := cycle.fix_report) is not None:
            fix = report.fix if is_revision else select_worse_fix(earlier.fix, report.fix)
            report = report.fill_from(earlier, fix)
        cycle.fix_report = report
        cycle.fix_message_count += 1

    def close(self, is_idle_timeout: bool = True) -> None:
        cycle, emitted_cycle = self.open_cycle, self._early_emitted_cycle
        if not cycle.fix_message_count:
            return
        self.open_cycle = next_cycle = Cycle()
        if emitted_cycle is not None:  # Messages that arrived after the early emission go to the next cycle.
            next_cycle.gsa = cycle.gsa[len(emitted_cycle.gsa) :]
            next_cycle.gsv = cycle.gsv[len(emitted_cycle.gsv) :]
            next_cycle.reports = cycle.reports[len(emitted_cycle.reports) :]
        if self._deferred_reports:
            cycle.deferred = tuple(self._deferred_reports)
            next_cycle.reports += self._deferred_reports
            self._deferred_reports = []
        if self._satellite_order.precedes_fix:
            self._defer_leading_satellites(cycle, is_idle_timeout)
        if emitted_cycle is None:
            self._emit_cycle(cycle)
        self._last_cycle = cycle
        if cycle.arrived_s is not None:
            self._cycle_pattern.add_cycle(cycle)
        next_cycle.repeated_by = cycle.repeated_by
        self._early_emitted_cycle = None
        self._leading_gsa_count = 0

    def emit_if_complete(self) -> None:
        """Emit the open cycle if it contains every message that `CyclePattern` predicts."""
        cycle, previous = self.open_cycle, self._last_cycle
        if previous is None or not self.has_pending_cycle or not self._cycle_pattern.is_complete(cycle):
            return
        _parse_cycle(cycle)
        if cycle.fix != previous.fix:  # Receivers change their message set when the fix is gained or lost.
            return
        self._emit_cycle(cycle)
        self._early_emitted_cycle, self.open_cycle = cycle, cycle.copy_as_open()

    def _handle_fix_sentence(self, sentence: Sentence, now_s: float | None) -> None:
        cycle, kind = self.open_cycle, sentence.kind
        if sentence.field_count < get_min_field_count(kind):
            self._statistics.record_rejection("malformed")
            return
        time = sentence.get_bytes(GLL_TIME if kind == GLL else GGA_TIME)
        if time == cycle.time and sentence.talker == cycle.talker and cycle.find_sentence(kind) is None:
            _add_sentence(cycle, sentence)
        else:
            self._assign_sentence(sentence, time, now_s)
        self._last_fix_line = sentence.line
        if self._satellite_order.precedes_fix:
            self._gsa_count_before_fix, self._gsv_count_before_fix = (
                len(self.open_cycle.gsa),
                len(self.open_cycle.gsv),
            )

    def _assign_sentence(self, sentence: Sentence, time: bytes, now_s: float | None) -> None:
        """Assign a sentence whose time or talker differs from the open cycle's, or whose type repeats."""
        try:
            tod_ms = parse_time_field_ms(time) if len(time) else None
        except ValueError:
            self._statistics.record_rejection("malformed")
            return
        cycle = self.open_cycle
        if not cycle.fix_message_count:
            if (previous := self._last_cycle) is None:
                self._satellite_order = SatelliteOrder(cycle.gsa)
            elif _is_late_sentence(previous, sentence, time, tod_ms):
                self._reopen_cycle(previous)
                _add_sentence(self.open_cycle, sentence)
                return
        elif not (
            _is_same_time(cycle, sentence.kind, time, tod_ms) and self._try_add_same_time_sentence(sentence)
        ):
            self.close(is_idle_timeout=False)
        cycle = self.open_cycle
        if not cycle.fix_message_count:
            cycle.arrived_s, self._leading_gsa_count = now_s, len(cycle.gsa)
        if not cycle.fix_sentences:
            cycle.talker, cycle.time = sentence.talker, time
            _add_sentence(cycle, sentence)
            is_more_precise = True
        else:
            is_more_precise = cycle.tod_ms is None or (_has_fraction(time) and sentence.kind != GLL)
        if tod_ms is not None and is_more_precise:
            cycle.time, cycle.tod_ms, cycle.is_utc = time, tod_ms, True

    def _reopen_cycle(self, previous: Cycle) -> None:
        """Reopen `previous` for a late message. Its epoch has been emitted and does not change."""
        if previous.arrived_s is not None:
            self._cycle_pattern.remove_last_cycle()
        interim_cycle, self.open_cycle = self.open_cycle, previous.copy_as_open()
        self.open_cycle.gsa += interim_cycle.gsa
        self.open_cycle.gsv += interim_cycle.gsv
        self._early_emitted_cycle = self.open_cycle.copy_as_open()
        self.open_cycle.reports += interim_cycle.reports
        self.reopen_count += 1

    def _try_add_same_time_sentence(self, sentence: Sentence) -> bool:
        """Add a sentence with the open cycle's time. Return false if it starts the next cycle instead.

        For another receiver's sentence, open an empty cycle in parallel with the current one.
        """
        talker, kind = sentence.talker, sentence.kind
        if self._parallel_cycle is not None and talker == self._parallel_cycle.talker:
            self.open_cycle, self._parallel_cycle = self._parallel_cycle, self.open_cycle
        cycle = self.open_cycle
        earlier = cycle.find_sentence(kind)
        if not cycle.fix_sentences:
            return True
        if earlier is None:
            if talker == cycle.talker or (talker in GNSS_TALKERS and cycle.talker in GNSS_TALKERS):
                _add_sentence(cycle, sentence)
                return True
        elif earlier.get_bytes(0) == sentence.get_bytes(0):
            return self._is_duplicate(sentence.line, earlier)
        elif kind == GNS or talker in SINGLE_SYSTEM_TALKERS:
            return True  # A per-system sentence from the same receiver.
        elif _get_position_fields(earlier) == _get_position_fields(sentence):
            cycle.repeated_by = talker
            return True
        if self._parallel_cycle is not None or self._early_emitted_cycle is not None:
            return False
        self._parallel_cycle, self.open_cycle = cycle, Cycle()
        return True

    def _is_duplicate(self, line: bytes, earlier: Sentence) -> bool:
        """Detect a multiplexer that sends each line twice. A frozen receiver repeats whole cycles instead."""
        cycle, previous = self.open_cycle, self._last_cycle
        if line != self._last_fix_line or earlier is self._duplicated_sentence:
            return False
        is_partial_cycle = previous is None or (
            previous.time != cycle.time and len(cycle.fix_sentences) < len(previous.fix_sentences)
        )
        if (
            is_partial_cycle
            or cycle.duplicate_count
            or (previous is not None and previous.duplicate_count > 1)
        ):
            self._duplicated_sentence = earlier
            cycle.duplicate_count += 1
        return earlier is self._duplicated_sentence

    def _defer_leading_satellites(self, cycle: Cycle, is_idle_timeout: bool) -> None:
        """Move trailing GSA and GSV to the next cycle, for a receiver that sends them before the fix."""
        gsa_index, gsv_index = self._gsa_count_before_fix, self._gsv_count_before_fix
        if len(cycle.gsa) > gsa_index and (gga := cycle.find_sentence(GGA)) is not None:
            self._satellite_order.update_order(gga.parse_digits(GGA_USED_COUNT), cycle.gsa[gsa_index:])
        if self._satellite_order.precedes_fix and not is_idle_timeout:
            self.open_cycle.gsa, self.open_cycle.gsv = cycle.gsa[gsa_index:], cycle.gsv[gsv_index:]
            cycle.gsa, cycle.gsv = cycle.gsa[:gsa_index], cycle.gsv[:gsv_index]
            cycle.deferred += (*self.open_cycle.gsa, *self.open_cycle.gsv)

    def _emit_cycle(self, cycle: Cycle) -> None:
        if 0 < self._leading_gsa_count < len(cycle.gsa):  # The early GSA belong to the previous cycle.
            del cycle.gsa[: self._leading_gsa_count]
        malformed_count = _parse_cycle(cycle)
        if (parallel_cycle := self._parallel_cycle) is not None:
            self._parallel_cycle = None
            malformed_count += _parse_cycle(parallel_cycle)
            self._selector.process_cycle(parallel_cycle)
        if malformed_count:
            self._statistics.record_rejection("malformed", malformed_count)
        self._selector.process_cycle(cycle)


def _parse_cycle(cycle: Cycle) -> int:
    """Parse the cycle's fix, and return the number of malformed sentences."""
    malformed_count = parse_fix(cycle) if cycle.fix_sentences else 0
    if cycle.fix_report is not None:
        cycle.merge_fix_report(cycle.fix_report)
    return malformed_count


def _add_sentence(cycle: Cycle, sentence: Sentence) -> None:
    cycle.fix_sentences.append(sentence)
    cycle.fix_message_count += 1


def _has_fraction(time: bytes) -> bool:
    return len(time) > WHOLE_SECOND_DIGITS


def _is_same_time(cycle: Cycle, kind: int, time: bytes, tod_ms: int | None) -> bool:
    cycle_ms = cycle.tod_ms
    if tod_ms is None or cycle_ms is None or not cycle.is_utc:
        return True
    if cycle.find_sentence(kind) is not None:
        return tod_ms == cycle_ms
    if cycle.fix_sentences and _has_fraction(time) != _has_fraction(cycle.time):
        return tod_ms // 1000 == cycle_ms // 1000
    return abs(compute_tod_step_ms(cycle_ms, tod_ms)) <= TIMESTAMP_TOLERANCE_MS


def _is_late_sentence(previous: Cycle, sentence: Sentence, time: bytes, tod_ms: int | None) -> bool:
    """Return whether a sentence belongs to `previous`, which an idle timeout has already closed."""
    if not previous.fix_sentences:
        return (
            tod_ms is not None
            and previous.tod_ms is not None
            and _is_same_time(previous, sentence.kind, time, tod_ms)
        )
    return (
        bool(time)
        and time == previous.time
        and previous.find_sentence(sentence.kind) is None
        and sentence.talker == previous.talker
    )


def _belongs_to_cycle(report: FixReport, cycle: Cycle, tolerance_ms: int) -> bool:
    if report.tod_ms is not None and cycle.tod_ms is not None and cycle.is_utc:
        return abs(compute_tod_step_ms(cycle.tod_ms, report.tod_ms)) <= tolerance_ms
    earlier = cycle.fix_report
    return earlier is None or (report.uptime_ms is not None and report.uptime_ms == earlier.uptime_ms)


def _get_position_fields(sentence: Sentence) -> bytes:
    return sentence.get_bytes(get_lat_index(sentence.kind), field_count=4)
