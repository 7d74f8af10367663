"""Loading of model files, and safe writing of outputs: never over an input, and never partially."""

import gzip
import os
import re
import zlib
from collections.abc import Callable
from pathlib import Path

import msgpack

from navwatch.config.errors import InputError
from navwatch.config.reading import read_bytes
from navwatch.models.errors import ModelError
from navwatch.models.modelfile import MAX_FILE_BYTES

SIGNATURE_BYTES = 4096


def load_model[T](path: Path, parse: Callable[[bytes], T]) -> T:
    try:
        return parse(read_bytes(path, MAX_FILE_BYTES, "a model file"))
    except ModelError as error:
        raise ModelError(f"{path}: {error}") from None


def build_model_signature(kind: str) -> bytes:
    """Return the `signature` that matches a model file of this `kind`, in any format version."""
    return rb"\xde..\xa8navwatch.\xa4kind" + re.escape(bytes(msgpack.packb(kind)))


def check_output_path(
    output: Path, signature: bytes | None, *inputs: Path | str | None, force: bool = False
) -> None:
    """Raise if `output` is an input or, without `force`, any file but an earlier output of the same kind.

    `signature` is a regular expression that matches the start of such an output, after decompression for a
    .gz file. It is `None` for outputs that are indistinguishable from a user's files.
    """
    if output.is_dir() or not output.parent.is_dir():
        raise InputError(f"Cannot write {output}. Give the name of a file, in a directory that exists.")
    if not output.is_file():
        return
    if any(name and os.path.exists(name) and output.samefile(name) for name in inputs):
        raise InputError(f"{output} is an input, and would be overwritten. Write to another file.")
    if (
        force
        or not output.stat().st_size
        or (signature and re.match(signature, _read_signature_bytes(output), re.DOTALL))
    ):
        return
    raise InputError(
        f"{output} exists, and is not known to be an earlier output of this command, so it is left as it is. "
        "Give a new name, or add --force to replace it."
    )


def _read_signature_bytes(path: Path) -> bytes:
    try:
        with gzip.open(path) if path.suffix.lower() == ".gz" else path.open("rb") as file:
            return file.read(SIGNATURE_BYTES)
    except OSError, EOFError, zlib.error:
        return b""


def write_atomically(path: Path, data: bytes) -> None:
    try:
        if path.exists() and not path.is_file():  # a device or a pipe must not be replaced
            path.write_bytes(data)
            return
        target = path.resolve()
        temporary_path = target.with_name(f".{target.name}.{os.getpid()}.tmp")
        try:
            with temporary_path.open("wb") as file:
                file.write(data)
                file.flush()
                os.fsync(file.fileno())
            temporary_path.replace(target)
        finally:
            temporary_path.unlink(missing_ok=True)
    except OSError as error:
        raise InputError(
            f"Cannot write {path}: {error.strerror}. Check the directory, its permissions and its free space."
        ) from error
