"""Opening of the sources that the settings name, as one stream of arrivals."""

import os
import stat
import sys
from collections.abc import Iterator
from contextlib import ExitStack, closing
from pathlib import Path
from typing import Final, Literal

from navwatch.config.errors import InputError
from navwatch.config.settings import Settings

from ..decode.unsupported_formats import describe_container_format
from ..links.address import Address, parse_address
from ..links.arrival import SECONDARY_ROLES, Arrival, Role
from ..links.recording import LogFile
from ..links.spool import OutputHealth
from .feed import Feed
from .pipeline import align_log, open_log
lazy from ..injection import Fault, Outage, parse_fault, parse_outage
lazy from ..injection.burst import batch_bursts
lazy from ..links.multiplexer import SourceMultiplexer
lazy from ..links.recorder import Recorder
lazy from ..links.sources import create_link
lazy from ..simulate import load_scenario_feed

MAX_BYTES_BEFORE_FIRST_EPOCH: Final = 32 << 20
"""Reading of a log stops if this many bytes of the main source give no epoch."""
BATCH_EPOCH_COUNT: Final = 64
"""The objects of this many epochs fit in a core's cache. With 300, a busy computer takes a third longer."""
_MIN_BATCH_BYTES: Final = 4096

type CallerFeed = Literal["log", "live"]
"""The kind of feed that the caller passes to `Session.process_arrival`, in place of `settings.source`."""


class Inputs:
    """The main source of a run, and its `--telemetry` and `--second` sources.

    The constructor validates the addresses and opens log files. Live links and the `--record` file are opened
    later, so a run with invalid settings opens no port and creates no recording.
    """

    def __init__(
        self, settings: Settings, resources: ExitStack, caller_feed: CallerFeed | None = None
    ) -> None:
        self._settings, self._resources = settings, resources
        self.source = source = (
            Address("caller", "The feed") if caller_feed else parse_address(settings.source)
        )
        self.live = _is_live(source) or caller_feed == "live"
        self.health = OutputHealth(source.kind in ("stdio", "tcp")) if _is_live(source) else None
        self.simulated = source.kind == "sim"
        self.unit, self.limit_m = settings.unit, settings.limit_m
        """The inertial unit and the radius limit: from `settings`, or else from a `sim` source's scenario."""
        self._secondary_sources = {
            role: parse_address(text) for role in SECONDARY_ROLES if (text := getattr(settings, role))
        }
        self._secondary_logs = {
            role: address for role, address in self._secondary_sources.items() if not _is_live(address)
        }
        self._log: LogFile | None = None
        self._multiplexer: SourceMultiplexer | None = None
        self._accept_pending = False
        self._validate_sources()
        outages, faults = _parse_injections(settings)
        self.feed = Feed(() if self.simulated else outages, faults)
        if self.simulated:
            self._arrivals = self._simulate_arrivals(outages)
        elif not (self.live or caller_feed):
            self._log = (
                open_log(Path(source.name), self.feed, resources, list(self._secondary_sources))
                if source.kind == "file"
                else self._open_log(source)
            )
            self._arrivals, self.simulated = self._log.read_arrivals(), self._log.simulated
        for role, address in self._secondary_logs.items():
            align_log(self.feed, role, self._open_log(address))

    def open_arrivals(self) -> Iterator[Arrival]:
        return self._read_live_sources() if self.live else self._read_log()

    def open_recorder(self) -> Recorder | None:
        if not self._settings.record:
            return None
        logs = self._secondary_logs
        labels = ["simulated"] * self.simulated + sorted(
            {*logs, *(self._log.embedded_roles if self._log else ())}
        )
        embedded_arrivals = (
            Arrival("read", 0.0, role, data)
            for role, address in logs.items()
            for data in self._reread_log(address)
        )
        budget_bytes = self._settings.record_budget_mb * 1e6
        recorder = Recorder(self._settings.record, labels, embedded_arrivals, budget_bytes, self.health)
        return self._resources.enter_context(closing(recorder))

    def interrupt_reading(self) -> None:
        if self._multiplexer:
            self._multiplexer.interrupt_reading()

    def request_fix_acceptance(self) -> None:
        """Insert an "accept" arrival, so that a recording stores it in sequence."""
        if self._multiplexer:
            self._multiplexer.request_fix_acceptance()
        else:
            self._accept_pending = True

    def get_fraction_read(self) -> float:
        return self._log.get_fraction_read() if self._log else 0.0

    def _validate_sources(self) -> None:
        addresses = [self.source, *self._secondary_sources.values()]
        if any(address.kind == "pty" for address in addresses):
            raise InputError(
                "`pty` creates a pseudo-terminal for output, so it is only a target. "
                "To read from a pseudo-terminal, give its device path, such as /dev/pts/3."
            )
        for role, address in self._secondary_sources.items():
            if address.kind == "sim":
                raise InputError(
                    f"--{role} cannot be a scenario. Write it to a file with `navwatch simulate`."
                )
            if address.kind != "file" and addresses.count(address) > 1:
                raise InputError(f"{address.text} is already read as a source. Leave --{role} out.")
            if _is_live(address) and self.source.kind == "caller":
                raise InputError(f"A Monitor opens no link, so `{role}` must be a file. Use navwatch.watch.")
            if _is_live(address) and not self.live:
                raise InputError(
                    f"A live --{role} cannot be aligned with a log. Give both as files, or replay the log."
                )

    def _open_log(self, address: Address) -> LogFile:
        if address.kind == "stdio":
            return LogFile(Path("standard input"), sys.stdin.buffer)
        return self._resources.enter_context(LogFile(Path(address.name)))

    def _reread_log(self, address: Address) -> Iterator[bytes]:
        """Yield a secondary log from its start. Standard input's offset is restored, as `feed` shares it."""
        offset = sys.stdin.buffer.tell() if address.kind == "stdio" else None
        yield from self._open_log(address).read_chunks()
        if offset is not None:
            sys.stdin.buffer.seek(offset)

    def _simulate_arrivals(self, outages: list[Outage]) -> Iterator[Arrival]:
        scenario = load_scenario_feed(self.source.name or None, outages=outages)
        self.unit, self.limit_m = self.unit or scenario.unit, self.limit_m or scenario.limit_m
        return (Arrival("read", 0.0, "main", data) for data in batch_bursts(scenario))

    def _read_log(self) -> Iterator[Arrival]:
        read_bytes, feed = 0, self.feed
        for arrival in _split_into_lines(self._arrivals) if self._settings.speed else self._split_batches():
            if arrival.kind == "read" and arrival.role in self._secondary_sources:  # overridden by an option
                continue
            if self._accept_pending:
                self._accept_pending = False
                yield Arrival("accept", arrival.unix_s)
            yield arrival
            read_bytes += len(arrival.data) * (arrival.role == "main")
            if read_bytes > MAX_BYTES_BEFORE_FIRST_EPOCH and not (feed.epoch_count or feed.reads_whole_file):
                return

    def _split_batches(self) -> Iterator[Arrival]:
        """Split each chunk of the main source into parts of about `BATCH_EPOCH_COUNT` epochs."""
        read_bytes = 0
        for arrival in self._arrivals:
            if arrival.kind != "read" or arrival.role != "main":
                yield arrival
                continue
            data, epoch_count = arrival.data, self.feed.epoch_count
            batch_bytes = BATCH_EPOCH_COUNT * read_bytes // epoch_count if epoch_count else len(data)
            read_bytes += len(data)
            if len(data) <= (batch_bytes := max(batch_bytes, _MIN_BATCH_BYTES)):
                yield arrival
                continue
            for start in range(0, len(data), batch_bytes):
                yield arrival._replace(data=data[start : start + batch_bytes])

    def _read_live_sources(self) -> Iterator[Arrival]:
        assert self.health
        settings = self._settings
        self._multiplexer = multiplexer = self._resources.enter_context(
            closing(SourceMultiplexer(self.health))
        )
        bauds = {"main": settings.baud, "telemetry": settings.telemetry_baud, "second": settings.second_baud}
        addresses: dict[Role, Address] = {"main": self.source, **self._secondary_sources}
        for role, address in addresses.items():
            if role not in self._secondary_logs:
                link = create_link(address, bauds[role], settings.signalk_token_file)
                multiplexer.add_source(role, address.text, link)
        arrivals = multiplexer.read_arrivals(self.feed.get_deadline_s)
        return _reject_unsupported_input(arrivals) if self.source.kind == "stdio" else arrivals


def _reject_unsupported_input(arrivals: Iterator[Arrival]) -> Iterator[Arrival]:
    for arrival in arrivals:
        is_first_data = arrival.role == "main" and bool(arrival.data)
        if is_first_data and (message := describe_container_format(arrival.data)):
            raise InputError(f"Standard input cannot be read. {message}")
        yield arrival
        if is_first_data:
            break
    yield from arrivals


def _split_into_lines(arrivals: Iterator[Arrival]) -> Iterator[Arrival]:
    """Split log chunks into lines, so that with --speed an "accept" applies to the displayed epoch."""
    for arrival in arrivals:
        if arrival.kind == "read":
            yield from (arrival._replace(data=line) for line in arrival.data.splitlines(keepends=True))
        else:
            yield arrival


def _is_live(address: Address) -> bool:
    if address.kind == "stdio":
        return not stat.S_ISREG(os.fstat(0).st_mode)
    return address.kind not in ("file", "sim", "caller")


def _parse_injections(settings: Settings) -> tuple[list[Outage], list[Fault]]:
    # Comprehensions, unlike `map`, do not load the lazy imports for an empty list.
    return [parse_outage(text) for text in settings.outages], [parse_fault(text) for text in settings.faults]
