"""Writing recordings: one file, or a dated series within a disk budget. See docs/watch.md."""

import errno
import glob
import os
import re
import time
import zlib
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Final

import msgspec

from navwatch.config.errors import InputError

from .arrival import Arrival
from .locks import try_lock
from .recording import HEADER, VERSION
from .spool import FileWriter, OutputHealth, Spool, Writer, open_for_writing, translate_open_errors

_STRFTIME_FIELD: Final = re.compile(r"%[-_0^#]?[EO]?[aAbBcCdDeFgGhHIjklmMpPrRsSTuUVwWxXyYzZ]")
_STRFTIME_DIRECTIVE: Final = re.compile(r"%[-_0^#+]*\d*[EO]?[A-Za-z%]")
"""All that `strftime` may replace: the fields, `%%`, and extensions such as a field width."""
_SERIES_HEADER: Final = re.compile(
    HEADER + rb"\d+(?: [a-z]+)*?(?: id=(?P<id>[0-9a-f]{8}))? series (?P<name>.*)\n"
)
_WRITE_INTERVAL_S: Final = 0.25
"""SIGKILL loses under 1 s of data, and the disk is written at most four times per second."""


class Recorder:
    """`labels` go in each file's header line, and `initial_arrivals` are written before any other.

    `health` is given for a live feed. Writes are then queued and never block.
    """

    def __init__(
        self,
        name: str,
        labels: Sequence[str] = (),
        initial_arrivals: Iterable[Arrival] = (),
        budget_bytes: float = float("inf"),
        health: OutputHealth | None = None,
        clock: Callable[[], float] = time.time,
    ) -> None:
        if name.lower().endswith(".gz"):
            raise InputError(
                f"--record {name}: a compressed recording is corrupt if the process is killed. "
                f"Record to {name[:-3]}, then gzip it."
            )
        header = b" ".join([b"%b%d" % (HEADER, VERSION), *map(str.encode, labels)])
        self._writer: Writer
        is_series = _STRFTIME_FIELD.search(name.replace("%%", ""))
        name = name if is_series else name.replace("%%", "%")
        if is_series:
            self._writer = _SeriesWriter(name, header, budget_bytes, clock)
        elif os.path.isfile(name):
            raise InputError(f"{name} exists, and a recording is never overwritten. Give a new name.")
        else:
            self._writer = FileWriter(name, header=header + b"\n", is_live=bool(health))
        with translate_open_errors(name, live=health is not None):
            if not Path(name).is_fifo():  # opening a FIFO blocks until it has a reader
                self._writer.write(b"")
            for arrival in initial_arrivals:
                self.write(arrival)
        if health:
            self._writer = Spool(name, self._writer, health, _WRITE_INTERVAL_S)

    def write(self, arrival: Arrival) -> None:
        data = arrival.data
        if b"#" in data:
            data = re.sub(rb"(?m)^#", b"##", data)
        marker = f"#navwatch {arrival.unix_s:.6f} {arrival.role} {arrival.kind}"
        if arrival.is_complete_epoch:
            marker += "!"
        if data and not data.endswith(b"\n"):
            marker, data = marker + "+", data + b"\n"
        if arrival.sender:
            marker += f" from {arrival.sender}"
        if arrival.source:
            marker += " " + msgspec.json.encode([arrival.source, arrival.reason]).decode()
        self._writer.write(marker.encode() + b"\n" + data)

    def close(self) -> None:
        self._writer.close()


class _SeriesWriter:
    """Files named by a `strftime` pattern and the UTC time. The oldest are deleted to meet `budget_bytes`.

    A name that fits the pattern proves nothing: it may be a user's log, a copy, or a file of another
    series. So a file is continued or deleted only if its first line has its own name and `_compute_file_id`.
    """

    def __init__(self, pattern: str, header: bytes, budget_bytes: float, clock: Callable[[], float]) -> None:
        self._header, self._budget_bytes, self._clock = header, budget_bytes, clock
        self._root = next(parent for parent in Path(pattern).parents if "%" not in str(parent))
        self._pattern = Path(pattern).relative_to(self._root).as_posix()
        self._path: Path | None = None
        self._file: FileWriter | None = None
        self._older_files: list[tuple[float, int, Path]] = []
        """The modification time, size and path of each other file of the series, newest first."""
        self._used_bytes = 0
        self._unwritten = b""

    def write(self, data: bytes) -> None:
        self._unwritten += data
        path = self._format_path(self._clock())
        if self._file is None or path != self._path:
            self.close()
            self._file, self._path = self._open_file(path), path
        while self._used_bytes + len(self._unwritten) > self._budget_bytes:
            if not self._older_files:
                raise OSError(errno.EDQUOT, f"{path.name} alone fills the disk budget", str(path))
            _, size_bytes, oldest = self._older_files.pop()
            if self._is_member(oldest) and not _is_locked(oldest):
                oldest.unlink()
            self._used_bytes -= size_bytes
        data, self._unwritten = self._unwritten, b""
        self._used_bytes += len(data)
        self._file.write(data)

    def close(self) -> None:
        if self._file:
            self._file.close()
            self._file = None

    def _format_path(self, unix_s: float) -> Path:
        return self._root / time.strftime(self._pattern, time.gmtime(unix_s))

    def _open_file(self, path: Path) -> FileWriter:
        size_bytes = path.stat().st_size if path.exists() else 0
        if size_bytes and not self._is_member(path, self._clock()):
            raise OSError(errno.EEXIST, f"{path.name} exists and is not part of this recording", str(path))
        path.parent.mkdir(parents=True, exist_ok=True)
        descriptor = open_for_writing(path)
        if not try_lock(descriptor):
            os.close(descriptor)
            raise OSError(errno.EBUSY, f"another navwatch is recording to {path.name}", str(path))
        self._older_files = sorted(
            ((other.stat().st_mtime, other.stat().st_size, other) for other in self._find_members() - {path}),
            reverse=True,
        )
        self._used_bytes = size_bytes + sum(size for _, size, _ in self._older_files)
        separator = b"\n" if size_bytes and not _ends_with_newline(path) else b""
        labels = b" id=%b series %b\n" % (self._compute_file_id(path), os.fsencode(path.name))
        self._unwritten = separator + self._header + labels + self._unwritten
        return FileWriter(str(path), descriptor)

    def _find_members(self) -> set[Path]:
        wildcards = _STRFTIME_DIRECTIVE.sub(  # one directive, such as %D, may give several path components
            lambda directive: "*/" * time.strftime(directive[0]).count("/") + "*", glob.escape(self._pattern)
        )
        candidates = (self._root / name for name in glob.glob(wildcards, root_dir=self._root))
        return set(filter(self._is_member, candidates))

    def _compute_file_id(self, path: Path) -> bytes:
        """The CRC-32 of the pattern and `path`, both relative to `_root`, so that `_root` may be moved."""
        relative_path = path.relative_to(self._root).as_posix()
        return b"%08x" % zlib.crc32(os.fsencode(f"{self._pattern}\0{relative_path}"))

    def _is_member(self, path: Path, unix_s: float | None = None) -> bool:
        """Whether this series wrote the file, under this path.

        Release 0.2.0 wrote no id. For its files, the pattern must give `path` at `unix_s`, which defaults
        to the file's modification time.
        """
        with suppress(OSError):
            if path.is_file(follow_symlinks=False):
                with path.open("rb") as file:
                    header = _SERIES_HEADER.fullmatch(file.readline(1024))
                if header and header["name"] == os.fsencode(path.name):
                    if header["id"]:
                        return header["id"] == self._compute_file_id(path)
                    return path == self._format_path(path.stat().st_mtime if unix_s is None else unix_s)
        return False


def _is_locked(path: Path) -> bool:
    with path.open("rb") as file:
        return not try_lock(file.fileno())


def _ends_with_newline(path: Path) -> bool:
    with path.open("rb") as file:
        file.seek(-1, os.SEEK_END)
        return file.read() == b"\n"
