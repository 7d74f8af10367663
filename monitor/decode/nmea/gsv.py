"""The satellites in view, from GSV sequences that may be multi-part, alternating or incomplete."""

from collections.abc import Callable
from typing import Final

from librt.vecs import append, vec
from mypy_extensions import i64, mypyc_attr

from navwatch.models.sky import NO_SATELLITES, NO_SKY, Satellites, Sky, intern_satellite

from ...bands import BandTable, get_primary_band
from ...tracked_signals import TrackedSignals
from ..cache import Cache
from ..reports import SignalReport, SkyReport
from ..scanning import COMMA, contains_at, parse_digits, parse_float
from ..timing.message_timeout import MessageTimeout
from .fields import GSV_FIRST_SATELLITE, GSV_PART, GSV_PARTS
from .numbering import BAND_BY_SIGNAL_ID, list_candidate_satellites, resolve_system
from .sentence import Sentence, format_talker

MAX_SNR_DBHZ: Final = 100.0  # NMEA's field has two digits.
_MAX_RETAINED_SENTENCES: Final = 128
_MAX_PARTS: Final = 99
_GROUP_FIELD_COUNT: Final = 4
_BANDS: Final = BandTable(BAND_BY_SIGNAL_ID)
_SIGNAL_IDS: Final = {f"{signal_id:X}": signal_id for signal_id in range(1, 16)}

type _Slot = tuple[str, int, int]
"""(sequence id, part number, occurrence index of that pair within the cycle)."""


@mypyc_attr(acyclic=True)
class _Layout:
    """A GSV sentence without its C/N0 values. Those change every epoch, and the other fields rarely."""

    def __init__(self, sentence: Sentence, previous: _Layout | None) -> None:
        """Raises `ValueError` if `sentence` is malformed. Sets that equal those of `previous` are shared."""
        id_count = (sentence.field_count - GSV_FIRST_SATELLITE) % _GROUP_FIELD_COUNT
        id_index = sentence.field_count - id_count  # A signal id, then Quectel's system id.
        self.part = sentence.parse_int(GSV_PART)
        self.part_count = sentence.parse_int(GSV_PARTS)
        if (
            id_index < GSV_FIRST_SATELLITE
            or id_count > 2
            or not 0 <= self.part <= self.part_count <= _MAX_PARTS
        ):
            raise ValueError(sentence.line)
        talker, signal_id = format_talker(sentence.talker), sentence.get_text(id_index)
        system_id = sentence.get_text(id_index + 1)
        self.sequence_id = talker + signal_id + system_id
        """Identifies one multi-part sequence of sentences."""
        self.signal_id = _SIGNAL_IDS.get(signal_id, 0)
        """0 if the sentence names no signal."""
        self.satellites: list[int] = []
        """One for each group of fields, with 0 for an empty group."""
        self.directions_deg: dict[int, tuple[float, float]] = {}
        self._text_parts: list[bytes] = []
        """The text before the first C/N0, between each two, and after the last."""
        text_start: i64 = 0
        for index in range(GSV_FIRST_SATELLITE, id_index, _GROUP_FIELD_COUNT):
            sat = (
                _SATELLITES.get((talker, system_id, sentence.parse_int(index)))
                if sentence.get_length(index)
                else 0
            )
            self.satellites.append(sat)
            if sat and sentence.get_length(index + 1) and sentence.get_length(index + 2):
                elevation_deg, azimuth_deg = sentence.parse_float(index + 1), sentence.parse_float(index + 2)
                if is_valid_direction(azimuth_deg, elevation_deg):
                    self.directions_deg[intern_satellite(sat)] = azimuth_deg % 360, elevation_deg
            self._text_parts.append(sentence.line[text_start : sentence.get_start(index + 3)])
            text_start = sentence.get_end(index + 3)
        self._text_parts.append(sentence.line[text_start:])
        self.listed: Satellites
        self._tracked_by_mask: dict[int, Satellites]
        if previous is not None and previous.satellites == self.satellites:
            self.listed, self._tracked_by_mask = previous.listed, previous._tracked_by_mask
        else:
            self.listed = frozenset([intern_satellite(sat) for sat in self.satellites if sat])
            self._tracked_by_mask = {}

    def parse_line(self, line: bytes) -> _Gsv | None:
        """Return `None` unless `line` has this layout."""
        parts = self._text_parts
        if not contains_at(line, 0, parts[0]):
            return None
        size: i64 = len(line)
        offset: i64 = len(parts[0])
        cn0_dbhz = vec[float](capacity=_GROUP_FIELD_COUNT)
        untracked_mask = 0
        for index in range(1, len(parts)):
            start, part = offset, parts[index]
            while offset < size and line[offset] != COMMA:
                offset += 1
            if not contains_at(line, offset, part):
                return None
            value = _parse_cn0_dbhz(line, start, offset) if offset > start else 0.0
            cn0_dbhz = append(cn0_dbhz, value)
            untracked_mask = 2 * untracked_mask + (0 if value > 0.0 else 1)
            offset += len(part)
        if offset < size:
            return None
        tracked = self._select_tracked(cn0_dbhz, untracked_mask) if untracked_mask else self.listed
        return _Gsv(line, self, cn0_dbhz, tracked)

    def _select_tracked(self, cn0_dbhz: vec[float], untracked_mask: int) -> Satellites:
        """Return the satellites with nonzero `cn0_dbhz`. Equal sets are returned as the same object."""
        tracked = self._tracked_by_mask.get(untracked_mask)
        if tracked is None:
            tracked = frozenset(
                [
                    intern_satellite(sat)
                    for index, sat in enumerate(self.satellites)
                    if sat and cn0_dbhz[index]
                ]
            )
            if len(cn0_dbhz) <= _GROUP_FIELD_COUNT:  # A longer sentence has too many combinations to cache.
                self._tracked_by_mask[untracked_mask] = tracked
        return tracked


@mypyc_attr(acyclic=True)
class _Gsv:
    def __init__(self, line: bytes, layout: _Layout, cn0_dbhz: vec[float], tracked: Satellites) -> None:
        self.line = line
        self.layout = layout
        self.cn0_dbhz = cn0_dbhz
        """For each of `layout.satellites`, with 0 if it is not tracked."""
        self.tracked = tracked


@mypyc_attr(acyclic=True)
class _Cn0Values:
    """The C/N0 values of one epoch's sentences, which are collected on demand."""

    def __init__(self, sentences: list[_Gsv]) -> None:
        self._sentences = sentences

    def compute_maxima(self) -> dict[int, float]:
        max_cn0_dbhz: dict[int, float] = {}
        for gsv in self._sentences:
            for index, sat in enumerate(gsv.layout.satellites):
                key, cn0_dbhz = intern_satellite(sat), gsv.cn0_dbhz[index]
                if sat and cn0_dbhz > 0.0 and cn0_dbhz > max_cn0_dbhz.get(key, 0.0):
                    max_cn0_dbhz[key] = cn0_dbhz
        return max_cn0_dbhz

    def parse_signals(self) -> TrackedSignals:
        signals = TrackedSignals()
        for gsv in self._sentences:
            for index, sat in enumerate(gsv.layout.satellites):
                if sat and gsv.cn0_dbhz[index] > 0.0:
                    band = _BANDS.find_band(sat, gsv.layout.signal_id) or get_primary_band(sat)
                    signals.add_signal(band, sat, gsv.cn0_dbhz[index])
        return signals


def is_valid_direction(azimuth_deg: float, elevation_deg: float) -> bool:
    """Receivers write an unknown direction as 0 and 0."""
    return (
        (azimuth_deg != 0 or elevation_deg != 0) and -90 <= elevation_deg <= 90 and -180 <= azimuth_deg <= 360
    )


def _parse_cn0_dbhz(line: bytes, start: i64, end: i64) -> float:
    """Return 0 for a satellite that is not tracked."""
    try:
        digits = parse_digits(line, start, end)
        value = parse_float(line, start, end) if digits < 0 else float(digits)
    except ValueError:
        return 0.0
    return value if 0 < value < MAX_SNR_DBHZ else 0.0


def _resolve_satellite(key: tuple[str, str, int]) -> int:
    talker, system_id, number = key
    satellite_ids = list_candidate_satellites(resolve_system(talker, system_id), number)
    return satellite_ids[0] if satellite_ids else 0


_SATELLITES: Final = Cache(_resolve_satellite, max_size=1024)


def _have_same_slots(first: list[_Gsv], second: list[_Gsv]) -> bool:
    if len(first) != len(second):
        return False
    for index, gsv in enumerate(first):
        layout, other = gsv.layout, second[index].layout
        if layout is not other and (layout.part != other.part or layout.sequence_id != other.sequence_id):
            return False
    return True


def _index_by_slot(sentences: list[_Gsv]) -> dict[_Slot, _Gsv]:
    slots: dict[_Slot, _Gsv] = {}
    for gsv in sentences:
        occurrence = 0
        while (gsv.layout.sequence_id, gsv.layout.part, occurrence) in slots:
            occurrence += 1
        slots[gsv.layout.sequence_id, gsv.layout.part, occurrence] = gsv
    return slots


class VisibleSatellites:
    """The satellites in view. A sentence is retained until it is replaced or times out.

    `sky` and `tracked` keep their identity while their contents are unchanged.
    """

    def __init__(self) -> None:
        self.sky = NO_SKY
        self.tracked = NO_SATELLITES
        self.get_cn0_dbhz: Callable[[], dict[int, float]] = dict
        self._repeats = MessageTimeout()
        self._has_signal_ids = False
        self._parse_signals: Callable[[], TrackedSignals] | None = None
        self._signal_report: SignalReport | None = None
        self._signal_repeats = MessageTimeout()
        self._latest: list[_Gsv] = []
        self._retained: dict[_Slot, tuple[_Gsv, float]] = {}
        """From earlier cycles, with the time last received."""
        self._published: list[_Gsv] = []

    def handle_sentences(self, lines: list[bytes], t_s: float) -> int:
        """Process one cycle's GSV sentences, and return the number that are malformed."""
        sentences: list[_Gsv] = []
        for index, line in enumerate(lines):
            if (gsv := self._parse_line(line, index)) is not None:
                sentences.append(gsv)
        if self._retained or not _have_same_slots(sentences, self._latest):
            self._retain_missing_sentences(sentences, t_s)
        self._latest = sentences
        self._publish_sky(
            [gsv for gsv, _ in self._retained.values()] + sentences if self._retained else sentences
        )
        self._repeats.record_message(t_s)
        return len(lines) - len(sentences)

    def handle_report(self, report: SkyReport, t_s: float) -> None:
        self._clear_sentences()
        self._set_sky(report.listed, report.directions_deg)
        self._set_tracked(report.tracked)
        self.get_cn0_dbhz = report.get_cn0_dbhz
        self._repeats.record_report(t_s)

    def handle_signal_report(self, report: SignalReport, t_s: float) -> None:
        self._signal_report = report
        self._signal_repeats.record_report(t_s)

    def select_signal_parser(self, t_s: float) -> Callable[[], TrackedSignals] | None:
        """Return the source of each band's C/N0: a recent `SignalReport`, unless the GSV have signal ids."""
        report = self._signal_report
        if self._has_signal_ids or report is None or self._signal_repeats.is_expired(t_s):
            return self._parse_signals
        return report.parse_signals

    def expire_stale(self, t_s: float) -> None:
        """Apply the timeout for a cycle that has no satellite data."""
        if self.sky is not NO_SKY and self._repeats.is_expired(t_s):
            self._clear_sentences()
            self.sky, self.tracked, self.get_cn0_dbhz = NO_SKY, NO_SATELLITES, dict

    def _parse_line(self, line: bytes, index: int) -> _Gsv | None:
        """The line probably has the layout at `index` in the latest cycle, or else a retained one."""
        expected: _Layout | None = None
        if index < len(self._latest):
            latest = self._latest[index]
            expected = latest.layout
            if (gsv := latest if line == latest.line else expected.parse_line(line)) is not None:
                return gsv
        for retained, _ in self._retained.values():
            if (gsv := retained.layout.parse_line(line)) is not None:
                return gsv
        try:
            return _Layout(Sentence(line), expected).parse_line(line)
        except ValueError:
            return None

    def _clear_sentences(self) -> None:
        if self._published:
            self._latest, self._retained, self._published = [], {}, []
        self._has_signal_ids, self._parse_signals = False, None

    def _retain_missing_sentences(self, sentences: list[_Gsv], t_s: float) -> None:
        """Retain earlier sentences that this cycle does not replace, because they were lost or alternate."""
        earlier, slots = self._retained, _index_by_slot(sentences)
        for slot, gsv in _index_by_slot(self._latest).items():
            earlier[slot] = gsv, self._repeats.last_received_s
        part_counts = {gsv.layout.sequence_id: gsv.layout.part_count for gsv in sentences}
        oldest_s = t_s - self._repeats.get_timeout_s()
        retained = [
            (slot, (gsv, received_s))
            for slot, (gsv, received_s) in earlier.items()
            if slot not in slots
            and gsv.layout.part <= part_counts.get(gsv.layout.sequence_id, _MAX_PARTS)
            and received_s >= oldest_s
        ]
        is_empty_sky = not any(gsv.layout.listed for gsv in sentences)
        self._retained = {} if is_empty_sky else dict(retained[-_MAX_RETAINED_SENTENCES:])

    def _publish_sky(self, sentences: list[_Gsv]) -> None:
        previous, self._published = self._published, sentences
        is_new_layout = is_new_list = is_new_tracked = len(sentences) != len(previous)
        if not is_new_layout:
            for index, gsv in enumerate(sentences):
                other = previous[index]
                is_new_layout = is_new_layout or gsv.layout is not other.layout
                is_new_list = is_new_list or gsv.layout.listed is not other.layout.listed
                is_new_tracked = is_new_tracked or gsv.tracked is not other.tracked
        if is_new_layout:
            self._has_signal_ids = any(gsv.layout.signal_id for gsv in sentences)
            directions_deg: dict[int, tuple[float, float]] = {}
            for gsv in sentences:
                directions_deg.update(gsv.layout.directions_deg)
            listed = self.sky.listed
            if is_new_list:
                listed = NO_SATELLITES.union(*[gsv.layout.listed for gsv in sentences])
            self._set_sky(listed, directions_deg)
        if is_new_tracked:
            self._set_tracked(NO_SATELLITES.union(*[gsv.tracked for gsv in sentences]))
        values = _Cn0Values(sentences)
        self.get_cn0_dbhz, self._parse_signals = values.compute_maxima, values.parse_signals

    def _set_sky(self, listed: Satellites, directions_deg: dict[int, tuple[float, float]]) -> None:
        sky = self.sky
        if sky is NO_SKY or (listed is not sky.listed and listed != sky.listed):
            self.sky = Sky(listed, directions_deg)
        elif directions_deg is not sky.directions_deg and directions_deg != sky.directions_deg:
            self.sky = Sky(sky.listed, directions_deg)

    def _set_tracked(self, tracked: Satellites) -> None:
        if tracked is not self.tracked and tracked != self.tracked:
            self.tracked = tracked
