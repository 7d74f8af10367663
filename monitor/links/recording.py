"""Reading logs and recordings. The recording format is in docs/watch.md."""

import logging
import re
from collections.abc import Iterator
from contextlib import suppress
from io import BufferedIOBase, BufferedReader, BytesIO, FileIO
from itertools import chain
from pathlib import Path
from types import TracebackType
from typing import IO, Self, cast

import msgspec
lazy from xopen import xopen

from navwatch.config.errors import InputError
from navwatch.config.reading import build_read_error

from .arrival import SECONDARY_ROLES, Arrival, ArrivalKind, Role

VERSION = 2
CHUNK_BYTES = 1 << 16

HEADER = b"#navwatch-recording "
SIMULATION_MARKER = b"$GPTXT,01,01,02,Simulated by navwatch*1C\r\n"
"""The first sentence that `simulate` writes."""
_MARKER = re.compile(
    rb"^#navwatch (?P<time>[0-9.]{1,20}) (?P<role>main|second|telemetry) "
    rb"(?P<kind>data|read|idle|lost|restored|end|accept)(?P<complete>!?)(?P<unfinished>\+?)"
    rb"(?: from (?P<sender>[!-~]{1,100}))?(?: (?P<link>\[.*\]))?[ \t\r]*\n",
    re.MULTILINE,
)
_MAX_BLOCK_BYTES = 1 << 20


class LogFile:
    """A plain log or a recording, optionally compressed with gzip, bzip2, xz or zstd."""

    def __init__(self, path: Path, stream: IO[bytes] | None = None) -> None:
        self.path = path
        try:
            self._raw_file = cast("BufferedReader[FileIO]", stream or path.open("rb"))
        except OSError as error:
            raise build_read_error(path, error) from None
        self._size_bytes = self._raw_file.seek(0, 2) if self._raw_file.seekable() else 0
        if self._size_bytes:
            self._raw_file.seek(0)
        if stream is None:
            self._raw_file.raw.name = ""  # xopen would trust the suffix before the content.
        self._file = cast(BufferedIOBase, xopen(self._raw_file, "rb", threads=0))
        self._read_bytes = 0
        self._first_chunk = self._read_chunk()
        header = re.match(rb"(?:\xef\xbb\xbf)?%s(\d{1,9})(.*)\n" % HEADER, self._first_chunk)
        labels = header[2].partition(b" series ")[0].split() if header else []
        if header and re.match(rb"#navwatch \S+ telemetry read", self._first_chunk[header.end() :]):
            labels.append(b"telemetry")  # format 1 had no such label
        self.is_recording = header is not None
        self.simulated = b"simulated" in labels or SIMULATION_MARKER.strip() in self._first_chunk
        self.embedded_roles: list[Role] = [role for role in SECONDARY_ROLES if role.encode() in labels]
        """The roles whose file (--telemetry or --second) is embedded at the start of the recording."""
        if header and int(header[1]) > VERSION:
            raise InputError(f"{path} was recorded by a later navwatch. Upgrade navwatch to read it.")

    def get_fraction_read(self) -> float:
        return (
            self._raw_file.tell() / self._size_bytes
            if self._size_bytes and not self._raw_file.closed
            else 0.0
        )

    def read_arrivals(self) -> Iterator[Arrival]:
        """Return a recording's original arrivals, or one "read" arrival for each chunk of a plain log."""
        chunks = chain([self._first_chunk], iter(self._read_chunk, b""))
        return (
            _parse_recording(chunks)
            if self.is_recording
            else (Arrival("read", 0.0, "main", data) for data in chunks)
        )

    def read_chunks(self, role: Role = "main") -> Iterator[bytes]:
        return (arrival.data for arrival in self.read_arrivals() if arrival.role == role and arrival.data)

    def _read_chunk(self) -> bytes:
        try:
            chunk = self._file.read1(CHUNK_BYTES)
        except Exception as error:  # Each decompression library has its own error types.
            chunk, self._file = self._read_until_error(), BytesIO()
            if not (chunk or self._read_bytes):
                raise InputError(f"{self.path} is corrupt or truncated ({error}). Copy it again.") from None
            logging.getLogger(__name__).warning(
                "%s is corrupt or truncated (%s). The part before that is used.", self.path, error
            )
        self._read_bytes += len(chunk)
        return chunk

    def _read_until_error(self) -> bytes:
        """Repeat a failed read byte by byte, since a decompressor discards the output of such a read."""
        chunk = bytearray()
        with suppress(Exception):
            self._file.seek(0)
            self._file.seek(self._read_bytes)
            while len(chunk) < CHUNK_BYTES and (byte := self._file.read1(1)):
                chunk += byte
        return bytes(chunk)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, error_type: object, error: object, traceback: TracebackType | None) -> None:
        self._raw_file.close()


def _parse_recording(chunks: Iterator[bytes]) -> Iterator[Arrival]:
    buffer, marker = b"", None
    for chunk in chain(chunks, [b""]):
        buffer += chunk
        consumed_bytes = 0
        for next_marker in _MARKER.finditer(buffer):
            if marker:
                yield _parse_arrival(marker, buffer[consumed_bytes : next_marker.start()])
            marker, consumed_bytes = next_marker, next_marker.end()
        buffer = buffer[consumed_bytes:]
        if not chunk or len(buffer) > _MAX_BLOCK_BYTES:  # end of file, or a plain log was appended
            end = buffer.rfind(b"\n") + 1 or len(buffer) if chunk else len(buffer)
            if marker:
                yield _parse_arrival(marker, buffer[:end])
            buffer = buffer[end:]


def _parse_arrival(marker: re.Match[bytes], block: bytes) -> Arrival:
    if b"#" in block:
        block = re.sub(rb"(?m)^#navwatch.*\n?|^#(?=#)", b"", block)
    try:
        unix_s = float(marker["time"])
        source, reason = msgspec.json.decode(marker["link"] or b'["",""]', type=tuple[str, str])
    except ValueError:
        raise InputError(
            f"The recording has a corrupt line: {marker[0][:80].decode('latin-1').strip()}. Delete that line."
        ) from None
    data = block.removesuffix(b"\n") if marker["unfinished"] else block
    role, kind = cast(Role, marker["role"].decode()), cast(ArrivalKind, marker["kind"].decode())
    sender = (marker["sender"] or b"").decode()
    return Arrival(kind, unix_s, role, data, source, reason, sender, bool(marker["complete"]))
