"""The Python API: `watch` reads a source, and `Monitor` takes data from its caller. See docs/records.md."""

import math
from collections.abc import Buffer, Generator, Iterable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from datetime import UTC, datetime
from os import PathLike, fspath
from typing import Self, TypedDict, Unpack

import msgspec

from navwatch.config.errors import InputError
from navwatch.config.settings import Settings, Vehicle
from navwatch.models.errors import ModelError
from navwatch.monitor.links.arrival import Arrival, ArrivalClock, ArrivalKind
from navwatch.monitor.records import Record
lazy from navwatch.monitor.epoch import Fix
lazy from navwatch.monitor.run.pipeline import Batch
lazy from navwatch.monitor.run.session import Session  # defers loading numpy and the models

type PathOrName = str | PathLike[str]


class MonitorSettings(TypedDict, total=False):
    """The settings of `navwatch watch` with the same names. `None` selects the default."""

    name: str | None
    unit: PathOrName | None
    limit_m: float | None
    warn_s: float | None
    telemetry: PathOrName | None
    second: PathOrName | None
    vehicle: Vehicle | None
    reference_position: str | Sequence[float] | None
    restart_on_rewind: bool
    diagnostics: bool
    almanac: PathOrName | None
    outages: Sequence[str]
    faults: Sequence[str]
    gdop_model: PathOrName | None
    coast_model: PathOrName | None
    state: PathOrName | None
    record: PathOrName | None


class WatchSettings(MonitorSettings, total=False):
    baud: int | None
    telemetry_baud: int | None
    second_baud: int | None
    signalk_token_file: PathOrName | None
    speed: float | None


def watch(source: PathOrName = "sim", **settings: Unpack[WatchSettings]) -> Generator[Record]:
    """Yield the records that `navwatch watch --json` prints, as typed objects.

    Unusable input raises `InputError` at the first record.
    A live source is read until the generator is closed.
    """
    _check_keywords(settings, WatchSettings.__optional_keys__)
    return _iter_records({"source": source, **settings})


class Monitor:
    """Monitors the bytes or fixes that the caller passes in. It starts no thread, and is not thread-safe.

    Each method returns the records that its call completed. With `live`, the time of each call is the data's
    arrival time, so an epoch is emitted as soon as it is complete, and silence and latency are detected.
    """

    def __init__(self, *, live: bool = False, **settings: Unpack[MonitorSettings]) -> None:
        _check_keywords(settings, MonitorSettings.__optional_keys__)
        with _translate_errors():
            self._session = Session(_convert_settings(settings), "live" if live else "log")
        self._clock = ArrivalClock() if live else None
        self._is_closed = False

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *details: object) -> None:
        self.close()

    def process_bytes(self, data: Buffer) -> list[Record]:
        """`data` is any supported protocol, split anywhere. With `live`, empty `data` advances the time."""
        return self._process_data(bytes(memoryview(data)), is_complete_epoch=False)

    def process_fix(
        self,
        *,
        unix_s: float,
        lat_deg: float | None = None,
        lon_deg: float | None = None,
        speed_mps: float | None = None,
        course_deg: float | None = None,
        altitude_m: float | None = None,
        accuracy95_m: float | None = None,
        accuracy_m: float | None = None,
        hdop: float | None = None,
        satellites_used: int | None = None,
        heading_deg: float | None = None,
        log_speed_mps: float | None = None,
        fix: Fix = "gnss",
    ) -> list[Record]:
        """Return the records of one epoch. `None` and NaN are unknown, and no position means no fix.

        The keywords are the keys of a row. `speed_mps` and `course_deg` are the receiver's, over the ground.
        `heading_deg` and `log_speed_mps` must be from sensors that are independent of GNSS.
        """
        values = {key: value for key, value in locals().items() if key not in ("self", "unix_s", "fix")}
        return self._process_data(_encode_row(unix_s, fix, values), is_complete_epoch=True)

    def accept_fix(self) -> list[Record]:
        """Accept the latest fix for the operator. Without a fix, this returns no records."""
        return self._process_arrival(Arrival("accept", self._clock.read_unix_s() if self._clock else 0.0))

    def close(self) -> list[Record]:
        """Return the remaining records and the summary, and save `state`. Later calls return no records."""
        if self._is_closed:
            return []
        self._is_closed = True
        with self._session:
            return _collect_records(self._session.finish_run())

    def _process_data(self, data: bytes, is_complete_epoch: bool) -> list[Record]:
        kind: ArrivalKind = "read" if self._clock is None else "data" if data else "idle"
        unix_s = self._clock.read_unix_s() if self._clock else 0.0
        return self._process_arrival(Arrival(kind, unix_s, "main", data, is_complete_epoch=is_complete_epoch))

    def _process_arrival(self, arrival: Arrival) -> list[Record]:
        if self._is_closed:
            raise ValueError("The Monitor is closed. Create a new one.")
        return _collect_records(self._session.process_arrival(arrival))


def _iter_records(settings: Mapping[str, object]) -> Generator[Record]:
    with (
        _translate_errors(),
        Session(_convert_settings(settings)) as session,
        closing(session.iter_buffered_batches()) as batches,
    ):
        for batch in batches:
            yield from batch.records


def _collect_records(batches: Iterable[Batch]) -> list[Record]:
    return [record for batch in batches for record in batch.records]


def _check_keywords(settings: Mapping[str, object], keywords: frozenset[str]) -> None:
    for keyword in settings.keys() - keywords:
        raise TypeError(f"Unknown keyword `{keyword}`. The settings are {', '.join(sorted(keywords))}.")


def _convert_settings(settings: Mapping[str, object]) -> Settings:
    values = {
        name: fspath(value) if isinstance(value, PathLike) else value
        for name, value in settings.items()
        if value is not None
    }
    return msgspec.convert(values, Settings)


@contextmanager
def _translate_errors() -> Iterator[None]:
    try:
        yield
    except (msgspec.ValidationError, ModelError) as error:
        raise InputError(str(error).replace("`$.", "`")) from None


def _encode_row(unix_s: float, fix: Fix, values: Mapping[str, float | None]) -> bytes:
    """Return one line of JSON. A fix is decoded as a row, so a recording of it can be replayed."""
    numbers = {
        key: float(value) for key, value in values.items() if value is not None and not math.isnan(value)
    }
    for key, limit_deg in (("lat_deg", 90), ("lon_deg", 180)):
        if abs(numbers.get(key, 0.0)) > limit_deg:
            raise InputError(f"`{key}` is {numbers[key]:g}. Give degrees from -{limit_deg} to {limit_deg}.")
    if fix not in ("gnss", "dead_reckoning", "none"):
        raise InputError(f"`fix` is {fix!r}. Give 'gnss', 'dead_reckoning' or 'none'.")
    try:
        utc = datetime.fromtimestamp(float(unix_s), UTC)
    except ValueError, OverflowError, OSError:
        raise InputError(f"`unix_s` is {unix_s}. Give the seconds since 1970, in UTC.") from None
    return msgspec.json.encode({"utc": utc, "fix": fix, "lat_deg": None, **numbers}) + b"\n"
