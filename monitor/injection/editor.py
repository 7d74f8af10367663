"""Applies outages and faults to a feed's bytes, one message at a time."""

import re
from collections.abc import Iterable
from random import Random
from typing import Final, Protocol

from ..decode.nmea.fields import LAT_FIELD
from ..decode.nmea.writing import encode_sentence
from ..decode.timing.timestamps import parse_time_of_day_ms
from ..epoch import Epoch
from .changes import Change, ChangeGenerator, NextEpochChange
from .text.envelope import parse_envelope
from .text.nmea import SentenceEditor
from .text.rows import RowEditor
lazy from . import binary

_FIX_TIME_PATTERN: Final = re.compile(rb"(?:GGA|RMC|GNS),((?:[01]\d|2[0-3])[0-5]\d[0-5]\d(?:\.\d*)?),")
_AIS_VDM_PATTERN: Final = re.compile(rb"![A-Z]{2}VDM,\d,\d,\d*,\w?,[0-W`-w]*(?:,\d?)+(?=\*[0-9A-Fa-f]{2})")
"""Another vessel's AIS report. Some plotters add a field. The own-ship report, with the fix, is VDO."""
_ENDING_BY_BARE_TAIL: Final = {
    b"*%02X%b" % (checksum, ending): ending for checksum in range(256) for ending in (b"\r\n", b"\n")
}
"""The keys are the bytes that follow a sentence that is alone on its line."""


class MessageEditor(Protocol):
    def edit_message(
        self,
        frame: bytes,
        true_epoch: Epoch,
        change: Change | None,
        next_epoch_change: NextEpochChange | None,
        /,
    ) -> bytes: ...


class FeedEditor:
    """Call `begin_epoch` with each true epoch, then `edit_message` with each message of that epoch."""

    def __init__(self, change_generator: ChangeGenerator, shift_s: float = 0.0) -> None:
        """`shift_s` is added to every time and date, of every receiver."""
        self.change_generator = change_generator
        self.epoch: Epoch | None = None
        self.change: Change | None = None
        self.csv_header = b""
        """The latest CSV header."""
        self._next_epoch_change: NextEpochChange | None = None
        self._time_shift_change = (
            Change(clock_offset_s=shift_s, date_shift_s=shift_s, affects_all_receivers=True)
            if shift_s
            else None
        )
        self._row_editor = RowEditor()
        self._sentence_editor = SentenceEditor(Change())
        self._binary_editors: dict[str, MessageEditor | None] = {}
        self._random = Random(0)
        self._was_hiding = False
        self._kept_previous_line = True

    @property
    def must_see_sentences(self) -> bool:
        """False if `edit_message` would change neither this epoch's NMEA text nor the editor's state."""
        next_change = self._next_epoch_change[1] if self._next_epoch_change else None
        return bool(self.change or next_change or self._was_hiding or not self._row_editor.has_nmea_receiver)

    def begin_epoch(self, epoch: Epoch, next_epoch: Epoch | None = None) -> None:
        """Pass `next_epoch` if it is known, because some messages contain its fix before it begins."""
        lookahead = self._next_epoch_change
        self.epoch, self.change = (
            lookahead if lookahead and lookahead[0] is epoch else (epoch, self._compute_change(epoch))
        )
        self._next_epoch_change = (next_epoch, self._compute_change(next_epoch)) if next_epoch else None

    def edit_message(
        self, data: bytes, text: str | None, protocol: str, is_secondary_receiver: bool = False
    ) -> bytes:
        """Return the edited bytes. The arguments are the fields of a frame from `decode.timeline`."""
        if text is not None or not protocol:
            return self.edit_lines([(data, text)], is_secondary_receiver)
        if protocol not in self._binary_editors:
            self._binary_editors[protocol] = _create_binary_editor(protocol, self.change_generator)
        change = self.change
        if (editor := self._binary_editors[protocol]) and self.epoch:
            receiver_change = self._get_secondary_change() if is_secondary_receiver else change
            data = editor.edit_message(data, self.epoch, receiver_change, self._next_epoch_change)
        return self.apply_corruption(data, change) if change and change.corrupt_fraction else data

    def edit_lines(
        self, lines: Iterable[tuple[bytes, str | None]], is_secondary_receiver: bool = False
    ) -> bytes:
        """Edit the `data` and `text` of consecutive text frames."""
        change = self._get_secondary_change() if is_secondary_receiver else self.change
        if change and change is not self._sentence_editor.change:
            self._sentence_editor = SentenceEditor(change)
        edit_sentence, is_hiding = self._sentence_editor.edit_sentence, bool(change and change.hides_true_fix)
        only_text_changes = change and not change.corrupt_fraction and self._row_editor.has_nmea_receiver
        edited: list[bytes] = []
        for data, text in lines:
            if text is None:
                edited += map(self._filter_undecoded_line, data.splitlines(keepends=True))
            elif (
                only_text_changes
                and (ending := _ENDING_BY_BARE_TAIL.get(data[len(text) :]))
                and text[0] == "$"
            ):
                new_text = edit_sentence(text)
                self._was_hiding, self._kept_previous_line = is_hiding, new_text is not None
                if new_text is not None:
                    edited.append(data if new_text is text else encode_sentence(new_text[1:], ending))
            else:
                edited.append(self._edit_text_line(data, text, change))
        return b"".join(edited)

    def apply_corruption(self, message: bytes, change: Change | None) -> bytes:
        """Flip one bit of `message` with probability `change.corrupt_fraction`."""
        if not (message and self._should_corrupt(change)):
            return message
        middle = len(message) // 2
        return message[:middle] + bytes([message[middle] ^ 1]) + message[middle + 1 :]

    def _compute_change(self, epoch: Epoch) -> Change | None:
        change = self.change_generator.compute_change(epoch)
        if change and self._time_shift_change:
            change.date_shift_s = self._time_shift_change.date_shift_s
            change.clock_offset_s += change.date_shift_s
        return change or self._time_shift_change

    def _get_secondary_change(self) -> Change | None:
        return self.change if self.change and self.change.affects_all_receivers else self._time_shift_change

    def _should_corrupt(self, change: Change | None) -> bool:
        return bool(change and change.corrupt_fraction and self._random.random() < change.corrupt_fraction)

    def _edit_text_line(self, data: bytes, text: str, change: Change | None) -> bytes:
        is_sentence = text[0] == "$"
        if is_sentence:
            self._row_editor.has_nmea_receiver |= text[3:6] in LAT_FIELD
        elif self._row_editor.is_header(text):
            self.csv_header = data
            return data
        is_hiding, was_hiding = bool(change and change.hides_true_fix), self._was_hiding
        self._was_hiding, self._kept_previous_line = is_hiding, True
        if not change and not was_hiding:
            return data
        junk, prefix, checksum, suffix, ending = parse_envelope(data, text)
        if was_hiding or (is_hiding and _FIX_TIME_PATTERN.search(junk)):  # `junk` may be part of a hidden fix
            data, junk = data.removeprefix(junk), b""
        if not change:
            return data
        new_text = (
            self._sentence_editor.edit_sentence(text)
            if is_sentence
            else self._row_editor.edit_row(text, change)
        )
        if new_text is None:
            self._kept_previous_line = False
            return junk
        should_corrupt = self._should_corrupt(change)
        if new_text == text and not (is_hiding or should_corrupt):
            return data
        # Add no checksum if the source sends none: parsers would then reject its sentences without one.
        line = (
            encode_sentence(new_text[1:], b"")
            if checksum and new_text != text
            else new_text.encode("latin-1") + checksum
        )
        if should_corrupt:
            line = _corrupt_line(line, bool(checksum))
        return junk + prefix + line + suffix + (ending or b"\r\n")

    def _filter_undecoded_line(self, line: bytes) -> bytes:
        """Filter an undecoded line: AIS, corrupt or blank. A blank one is kept if the previous line was."""
        if not line.strip(b"\r\n"):
            return line if self._kept_previous_line else b""
        self._kept_previous_line = True
        if not (self.change and self.change.hides_true_fix) and not self._belongs_to_hidden_epoch(line):
            return line
        if report := _AIS_VDM_PATTERN.search(line):
            _, prefix, checksum, suffix, ending = parse_envelope(line, report[0].decode())
            return prefix + report[0] + checksum + suffix + ending
        self._kept_previous_line = False
        return b""

    def _belongs_to_hidden_epoch(self, corrupt_line: bytes) -> bool:
        """Whether a corrupt fix sentence, which starts no epoch, has the time of a hidden next epoch."""
        change = self._next_epoch_change[1] if self._next_epoch_change else None
        if not (
            change
            and change.hides_true_fix
            and self.epoch
            and (time_match := _FIX_TIME_PATTERN.search(corrupt_line))
        ):
            return False
        return parse_time_of_day_ms(time_match[1].decode()) / 1000 != self.epoch.tod_s


def _corrupt_line(line: bytes, has_checksum: bool) -> bytes:
    """Replace one character, or truncate the line if it has no checksum to reveal the error."""
    middle = len(line) // 2
    if not has_checksum:
        return line[:middle]
    return line[:middle] + (b"7" if line[middle] != ord("7") else b"1") + line[middle + 1 :]


def _create_binary_editor(protocol: str, changes: ChangeGenerator) -> MessageEditor | None:
    """Return `None` for a protocol that contains no fix data, such as RTCM corrections."""
    if protocol not in ("ubx", "mavlink"):
        return None
    return binary.UbxEditor(changes.is_true_fix_hidden_at) if protocol == "ubx" else binary.MavlinkEditor()
