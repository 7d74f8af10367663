"""Prediction of the next cycle's messages from recent cycles, so that a live epoch is emitted early."""

from typing import Final, final

from .cycle import Cycle
from .nmea.fields import GSV_PART, GSV_PARTS
from .nmea.sentence import GLL, Sentence
from .reports import AccuracyReport, SkyReport, UsedReport

_MAX_PATTERN_CYCLES: Final = 10  # Satellite data at 1 Hz with fixes at 10 Hz.
_HISTORY_CYCLES: Final = 2 * _MAX_PATTERN_CYCLES + 1

type MessageCounts = tuple[int, ...]
"""The number of messages of each type in a cycle, as `_count_messages` gives them."""

_GLL_INDEX: Final = 0


@final
class CyclePattern:
    """Counts messages only in `is_complete`, which is not called during a backlog."""

    def __init__(self) -> None:
        self._uncounted: list[Cycle] = []
        self._history: list[MessageCounts] = []
        self._expected: MessageCounts | None = None
        self._is_steady = False
        """A pattern has held for all of `_HISTORY_CYCLES`."""

    def add_cycle(self, cycle: Cycle) -> None:
        self._uncounted.append(cycle)
        if len(self._uncounted) > _HISTORY_CYCLES:
            self._uncounted.pop(0)

    def remove_last_cycle(self) -> None:
        """Remove the last cycle, which was reopened and will be added again."""
        if self._uncounted:
            self._uncounted.pop()
        else:
            self._history.pop()

    def is_complete(self, cycle: Cycle) -> bool:
        """A GLL is unused beside another fix sentence, so it is awaited only until the pattern is steady.

        A u-blox receiver sends it last, which takes 54 ms at 9600 baud.
        """
        if self._uncounted:
            self._update_prediction()
        expected = self._expected
        if expected is None or (cycle.gsv and not _is_last_gsv_part(cycle.gsv[-1])):
            return False
        counts = _count_messages(cycle)
        is_gll_optional = self._is_steady and len(cycle.fix_sentences) > counts[_GLL_INDEX]
        for index, count in enumerate(counts):
            if count < expected[index] and not (index == _GLL_INDEX and is_gll_optional):
                return False
        return True

    def _update_prediction(self) -> None:
        """Extrapolate the shortest pattern that has occurred twice, else expect the recent maximum counts."""
        history = (self._history + [_count_messages(cycle) for cycle in self._uncounted])[-_HISTORY_CYCLES:]
        self._history, self._uncounted = history, []
        for length in range(1, min(_MAX_PATTERN_CYCLES, len(history) // 2) + 1):
            if history[length:] == history[:-length]:
                self._expected, self._is_steady = history[-length], len(history) == _HISTORY_CYCLES
                return
        recent_counts = zip(*history[-_MAX_PATTERN_CYCLES:], strict=True)
        self._expected, self._is_steady = tuple(map(max, recent_counts)) if len(history) > 1 else None, False


def _count_messages(cycle: Cycle) -> MessageCounts:
    gll_count = 0 if cycle.find_sentence(GLL) is None else 1
    sequence_count = 0
    for gsv in cycle.gsv:
        sequence_count += _is_last_gsv_part(gsv)
    report_type_count = (
        any(isinstance(report, SkyReport) for report in cycle.reports)
        + any(isinstance(report, UsedReport) for report in cycle.reports)
        + any(isinstance(report, AccuracyReport) for report in cycle.reports)
    )
    return (
        gll_count,
        cycle.fix_message_count - gll_count,
        len(cycle.gsa),
        sequence_count,
        int(bool(cycle.vtg)),
        int(bool(cycle.gst)),
        report_type_count,
    )


def _is_last_gsv_part(gsv: bytes) -> bool:
    sentence = Sentence(gsv)
    return sentence.field_count <= GSV_PART or sentence.get_text(GSV_PART) == sentence.get_text(GSV_PARTS)
