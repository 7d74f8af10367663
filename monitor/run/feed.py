"""Decoding and merging of the arrivals from all sources into one stream of epochs."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence

from ..decode.decoder import Decoder
from ..decode.lines import DecodeStatistics
from ..decode.merging import MAIN, ReceiverMerger
from ..decode.secondary_log import SecondaryLog
from ..decode.telemetry import TelemetryFeed, TelemetryLog
from ..decode.unsupported_formats import describe_unsupported_format
from ..epoch import Epoch
from ..links.arrival import Arrival
lazy from ..injection import EpochInjector, Fault, Outage

_SECOND_ROLE = "second"


class Feed:
    """Outages and faults are injected into the main source only, so a second receiver can reveal them."""

    def __init__(self, outages: Sequence[Outage] = (), faults: Sequence[Fault] = ()) -> None:
        self.decoder = Decoder()
        self.telemetry = TelemetryFeed(self.decoder.instruments)
        self._telemetry_log: TelemetryLog | None = None
        self._second_decoder: Decoder | None = None
        self._second_log: SecondaryLog | None = None
        self._live_second_decoder: Decoder | None = None  # `_second_decoder`, unless that reads a log.
        self.main_byte_count = 0
        """Received from a live main source, whether or not they could be decoded."""
        self._is_live = False
        self._merger = ReceiverMerger()
        self._last_main_epoch: Epoch | None = None
        self.injector: EpochInjector | None = None
        if outages or faults:
            self.injector = EpochInjector(outages, faults)

    def align_telemetry(self, chunks: Iterable[bytes], name: str) -> None:
        """Read telemetry from a log, aligned by time. Live telemetry needs no call."""
        self._telemetry_log = TelemetryLog(self.telemetry, chunks, name)
        self.decoder.on_before_motion = self._telemetry_log.advance_to_epoch

    def align_second(self, chunks: Iterable[bytes], name: str) -> None:
        """Read a second receiver from a log, aligned by time. A live one needs no call."""
        self._second_decoder, self._merger = Decoder(), ReceiverMerger(has_common_time_scale=True)
        self._second_log = SecondaryLog(self._second_decoder, chunks, name)

    @property
    def epoch_count(self) -> int:
        """The number of epochs decoded from the receivers, excluding those generated during silence."""
        return self.decoder.epoch_count + (
            self._live_second_decoder.epoch_count if self._live_second_decoder else 0
        )

    @property
    def reads_whole_file(self) -> bool:
        """Whether the source is an autopilot log, whose first epoch may be available only at its end."""
        return self.decoder.reader.log_format is not None

    @property
    def line_count(self) -> int:
        return sum(statistics.line_count for statistics in self._collect_statistics())

    @property
    def rejected_counts(self) -> Counter[str]:
        corrupted = Counter(checksum=self.injector.corrupt_epoch_count if self.injector else 0)
        return sum((statistics.rejected_counts for statistics in self._collect_statistics()), corrupted)

    def get_deadline_s(self) -> float | None:
        deadline_s = self.decoder.get_next_deadline_s()
        second_deadline_s = (
            self._live_second_decoder.get_next_deadline_s() if self._live_second_decoder else None
        )
        if deadline_s is None or second_deadline_s is None:
            return deadline_s
        return min(deadline_s, second_deadline_s)

    def process_arrival(self, arrival: Arrival) -> list[Epoch]:
        if arrival.kind != "read":
            self._process_live_arrival(arrival)
        elif arrival.role == "main":
            self.decoder.feed_bytes(arrival.data)
        if arrival.is_complete_epoch:
            self.decoder.flush_receivers()
        epochs = self.decoder.pop_epochs()
        if self._live_second_decoder:
            return self._merge_main_epochs(epochs) + self._merge_second_epochs(
                self._live_second_decoder.pop_epochs()
            )
        return self._merge_main_epochs(epochs)

    def finish(self) -> list[Epoch]:
        epochs = self._merge_main_epochs(list(self.decoder.finish_stream()))
        if self._live_second_decoder:
            epochs += self._merge_second_epochs(self._live_second_decoder.finish_stream())
        return epochs

    def iter_warnings(self) -> Iterator[str]:
        """After the feed has ended, yield a warning for each option that had no effect."""
        if self._telemetry_log and not self._telemetry_log.used_count:
            yield "No telemetry was used: its times never meet those of the fixes. Check that both are UTC."
        if self._second_log and not self._second_log.used_count:
            yield "The second receiver was not used: its times never meet those of the main source."
        if self.injector:
            yield from self.injector.iter_warnings()

    def explain_missing_epochs(self) -> str:
        """Return the reason why the main source gave no epoch, and the remedy."""
        decoder, statistics = self.decoder, self.decoder.reader.statistics
        if message := describe_unsupported_format(decoder.reader.first_bytes):
            return message
        if decoder.text_formats.row_parser.first_error:
            return decoder.text_formats.row_parser.first_error
        if (
            decoder.text_formats.row_parser.keys
            and statistics.rejected_counts.total() > statistics.line_count / 2
        ):
            return "Its rows do not fit its headings. Look for a missing value or a stray separator."
        if decoder.reader.log_format is not None:
            return "It holds no message from a GNSS receiver. Check that the vehicle logged one."
        if statistics.rejected_counts.total() > statistics.line_count / 2:
            return (
                "Most of it is damaged, or is not NMEA, UBX, MAVLink or UTF-8 text. "
                "Check the baud rate, or save a spreadsheet as CSV UTF-8."
            )
        if decoder.instruments.has_input:
            return "It holds only telemetry. Give it with --telemetry, beside a receiver's log."
        return (
            "Give a log with GGA, RMC, GNS or GLL sentences, UBX's NAV-PVT, MAVLink's GPS_RAW_INT, gpsd's "
            "JSON, IWG1, GPX, or CSV rows under headings such as utc, lat_deg and lon_deg."
        )

    def _collect_statistics(self) -> list[DecodeStatistics]:
        return [
            source.reader.statistics
            for source in (self.decoder, self.telemetry, self._second_decoder)
            if source
        ]

    def _process_live_arrival(self, arrival: Arrival) -> None:
        now_s, role = arrival.unix_s, arrival.role
        self._is_live = True
        self.main_byte_count += len(arrival.data) if role == MAIN else 0
        if role == _SECOND_ROLE and self._second_decoder is None:
            self._second_decoder = self._live_second_decoder = Decoder()
            if self._last_main_epoch:
                self._merger.process_epoch(MAIN, self._last_main_epoch)
        for name, decoder in ((MAIN, self.decoder), (_SECOND_ROLE, self._live_second_decoder)):
            if decoder is None:
                continue
            if name == role and arrival.data:
                decoder.receive_bytes(arrival.data, arrival.sender, now_s)
            elif name == role and arrival.kind == "lost":
                decoder.handle_link_loss(now_s)
            else:
                decoder.advance_time(now_s)
        if role == "telemetry":
            self.telemetry.feed_bytes(b"\n" if arrival.kind == "lost" else arrival.data, arrival.sender)

    def _merge_main_epochs(self, epochs: list[Epoch]) -> list[Epoch]:
        """Inject the faults into the main source's epochs, and merge them with the second receiver's."""
        if self.injector is None and self._second_decoder is None:
            self._last_main_epoch = epochs[-1] if epochs else self._last_main_epoch
            return epochs
        merged: list[Epoch] = []
        for original in epochs:
            if self._second_log:
                merged += self._merge_second_epochs(self._second_log.read_epochs_until(original))
            epoch = self.injector.process_epoch(original, self._is_live) if self.injector else original
            if epoch and self._second_decoder:
                epoch = self._merger.process_epoch(MAIN, epoch)
            if epoch:
                merged.append(epoch)
                self._last_main_epoch = epoch
        return merged

    def _merge_second_epochs(self, epochs: Iterable[Epoch]) -> list[Epoch]:
        return [merged for epoch in epochs if (merged := self._merger.process_epoch(_SECOND_ROLE, epoch))]
