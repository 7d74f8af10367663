"""The satellites used in the fix, and the receiver's own DOPs, from GSA sentences or from reports."""

from typing import Final

from mypy_extensions import mypyc_attr

from navwatch.models.sky import NO_SATELLITES, Satellites

from ...epoch import ReceiverDop
from ..cache import Cache
from ..reports import UsedReport
from ..timing.message_timeout import MessageTimeout
from .fields import GSA_FIRST_USED, GSA_MODE, GSA_SYSTEM_ID
from .sentence import Sentence
from .used_numbers import resolve_used_satellites

SATURATED_DOP: Final = 99.0
"""Receivers write 99.9 or 99.99 when the geometry is too poor to compute a DOP."""
MAX_DOP: Final = 10_000.0
_MODE_NO_SOLUTION: Final = "1"
_MODE_2D: Final = "2"
_DOP_FIELD_COUNT: Final = 3
_MAX_PDOP_RISE_FACTOR: Final = 1.05  # A fix that has lost a whole system has a higher PDOP than this allows.
_LOST_SENTENCE_TIMEOUT_S: Final = 10.0  # `car-multiband` loses one system's GSA for several seconds.


@mypyc_attr(acyclic=True)
class _Gsa:
    """Raises `ValueError` if the sentence is malformed."""

    def __init__(self, line: bytes) -> None:
        sentence = Sentence(line)
        end_index = sentence.field_count - (1 if _ends_with_system_id(sentence) else 0)
        dop_index = max(end_index - _DOP_FIELD_COUNT, GSA_FIRST_USED)
        pdop = sentence.parse_float_or(dop_index, 0.0)
        hdop = sentence.parse_float_or(dop_index + 1, 0.0)
        vdop = sentence.parse_float_or(dop_index + 2, 0.0)
        self.dop = build_receiver_dop(pdop, hdop, vdop) if end_index - dop_index == _DOP_FIELD_COUNT else None
        self.talker = sentence.talker
        self.system_id = sentence.get_text(end_index)
        self.numbers = sentence.get_bytes(GSA_FIRST_USED, dop_index - GSA_FIRST_USED)
        self.mode = sentence.get_text(GSA_MODE)

    def has_same_satellites(self, other: _Gsa) -> bool:
        return (
            self.numbers == other.numbers
            and self.talker == other.talker
            and self.system_id == other.system_id
        )


def _ends_with_system_id(sentence: Sentence) -> bool:
    """Receivers send more or fewer than 12 slots, so the field count alone is not sufficient."""
    count = sentence.field_count
    if (
        count <= GSA_FIRST_USED + _DOP_FIELD_COUNT
        or count == GSA_SYSTEM_ID
        or sentence.get_length(count - 1) > 1
    ):
        return False
    return count == GSA_SYSTEM_ID + 1 or b"." in sentence.get_bytes(count - 2)


def build_receiver_dop(pdop: float | None, hdop: float | None, vdop: float | None) -> ReceiverDop | None:
    """A DOP of 0, or a saturated PDOP or VDOP, is unknown. A saturated HDOP is kept to widen the radius."""
    pdop = pdop if pdop is not None and 0 < pdop < SATURATED_DOP else None
    hdop = hdop if hdop is not None and 0 < hdop < MAX_DOP else None
    vdop = vdop if vdop is not None and 0 < vdop < SATURATED_DOP else None
    return ReceiverDop(pdop, hdop, vdop) if pdop or hdop or vdop else None


def is_saturated(dop: ReceiverDop) -> bool:
    return (dop.hdop or 0.0) >= SATURATED_DOP


def _parse_gsa(line: bytes) -> _Gsa | None:
    try:
        return _Gsa(line)
    except ValueError:
        return None


_PARSED_SENTENCES: Final = Cache(_parse_gsa, max_size=128)


def _parse_sentences(lines: list[bytes]) -> list[_Gsa]:
    return [gsa for line in lines if (gsa := _PARSED_SENTENCES.get(line)) is not None]


def _get_pdop(gsa: _Gsa) -> float | None:
    return gsa.dop.pdop if gsa.dop is not None else None


def count_used_satellites(lines: list[bytes]) -> int:
    """Return the number of satellites in these GSA sentences."""
    return sum(bool(number) for gsa in _parse_sentences(lines) for number in gsa.numbers.split(b","))


def _have_same_satellites(first: list[_Gsa], second: list[_Gsa]) -> bool:
    return len(first) == len(second) and all(
        first[index].has_same_satellites(second[index]) for index in range(len(first))
    )


class UsedSatellites:
    """The latest set of used satellites. It is cleared when the fix is lost or the set times out."""

    def __init__(self) -> None:
        self.used = NO_SATELLITES
        self.dop: ReceiverDop | None = None
        self.has_no_solution = False
        """Every GSA has mode 1 and lists no satellite."""
        self.is_2d = False
        self._lines: list[bytes] = []
        self._sentences: list[_Gsa] = []  # The valid ones among `_lines`, unless that is empty.
        self._lost_since_s: dict[bytes, float] = {}  # For each line that is retained from an earlier cycle.
        self._listed = NO_SATELLITES
        self._used_repeats, self._dop_repeats = MessageTimeout(), MessageTimeout()

    def handle_sentences(self, lines: list[bytes], listed: Satellites, t_s: float) -> int:
        """Process one cycle's GSA sentences, and return the number that are malformed."""
        if len(self._lines) > 1 and lines != self._lines:
            lines = lines + self._retain_lost_lines(lines, t_s)
        elif self._lost_since_s:
            self._lost_since_s = {}
        self._used_repeats.record_message(t_s)
        self._dop_repeats.record_message(t_s)
        return (
            0 if listed is self._listed and lines == self._lines else self._update_from_lines(lines, listed)
        )

    def handle_report(self, report: UsedReport, t_s: float) -> None:
        self.has_no_solution = False
        if self._lines:
            self._lines = []
        if report.used is not None:
            self._used_repeats.record_report(t_s)
            if report.used is not self.used and report.used != self.used:
                self.used = report.used
        if (dop := report.dop) is not None:
            if t_s > self._dop_repeats.last_received_s:
                self._dop_repeats.record_message(t_s)
            elif (previous := self.dop) is not None:  # Merge DOPs that have the same timestamp.
                dop = ReceiverDop(
                    dop.pdop or previous.pdop, dop.hdop or previous.hdop, dop.vdop or previous.vdop
                )
            self.dop = build_receiver_dop(dop.pdop, dop.hdop, dop.vdop)

    def expire_stale(self, listed: Satellites, t_s: float) -> None:
        """Apply timeouts for a cycle that has no GSA."""
        if self.dop is not None and self._dop_repeats.is_expired(t_s):
            self.dop = None
        if not (self._lines or len(self.used)):
            return
        if self._used_repeats.is_expired(t_s):
            self.used, self._lines, self.is_2d = NO_SATELLITES, [], False
        # The satellite that a number identifies may depend on `listed`.
        elif self._lines and listed is not self._listed:
            self._update_from_lines(self._lines, listed)

    def clear_satellites(self) -> None:
        self.used, self.dop, self._lines, self.is_2d = NO_SATELLITES, None, [], False

    def _retain_lost_lines(self, lines: list[bytes], t_s: float) -> list[bytes]:
        """Return the previous lines of each system id that `lines` lacks, as on an overloaded serial port.

        A receiver may instead omit a system that it has stopped using. Then its PDOP rises.
        """
        previous_lost_since_s, self._lost_since_s = self._lost_since_s, {}
        sentences = _parse_sentences(lines)
        system_ids = {gsa.system_id for gsa in sentences}
        pdop = _get_pdop(sentences[0]) if sentences else None
        if pdop is None or "" in system_ids:
            return []
        for line in self._lines:
            gsa = _PARSED_SENTENCES.get(line)
            if gsa is None or not (system_id := gsa.system_id) or system_id in system_ids:
                continue
            lost_since_s = previous_lost_since_s.get(line, self._used_repeats.last_received_s)
            if t_s - lost_since_s <= _LOST_SENTENCE_TIMEOUT_S and (
                pdop <= _MAX_PDOP_RISE_FACTOR * (_get_pdop(gsa) or 0.0)
            ):
                self._lost_since_s[line] = lost_since_s
        return list(self._lost_since_s)

    def _update_from_lines(self, lines: list[bytes], listed: Satellites) -> int:
        sentences = _parse_sentences(lines)
        if not (self._lines and listed is self._listed and _have_same_satellites(sentences, self._sentences)):
            numbers = tuple([(gsa.talker, gsa.system_id, gsa.numbers) for gsa in sentences])
            if (used := resolve_used_satellites(numbers, listed)) != self.used:
                self.used = used
        self._lines, self._sentences, self._listed = lines, sentences, listed
        self.dop, best_mode = None, ""
        for gsa in sentences:  # A system that is unused in the fix may report a saturated HDOP.
            if gsa.dop is not None and (self.dop is None or is_saturated(self.dop)):
                self.dop = gsa.dop
            if gsa.mode > best_mode:
                best_mode = gsa.mode
        self.has_no_solution = best_mode == _MODE_NO_SOLUTION and not len(self.used)
        self.is_2d = best_mode == _MODE_2D
        return len(lines) - len(sentences)
