"""The model file: one msgpack map that a microcontroller reads in place. See docs/formats.md."""

import math
import zlib
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import msgpack
import numpy as np
from numpy.typing import NDArray

from .errors import ModelError

FORMAT_VERSION = 2  # the format that is written; every earlier one is still read
MAX_FILE_BYTES = 4 << 20
MAX_DEPTH = 8

_MAGIC = b"\xa8navwatch"  # the first key, after the three bytes of a map 16 header
_CHECKSUM_KEY = b"\xa5crc32\xce"  # the last key, and the marker of its four-byte value
_BLOB_TYPES = {"f32": "<f4", "f64": "<f8"}
_REMEDY = "Export or copy it again, as a binary file."


class Float64(NamedTuple):
    """Marks an array to be stored in double precision, for state that only the host reads."""

    array: NDArray[Any]


class Fields(Mapping[str, Any]):
    """A map from a model file. Each accessor validates its field and raises `ModelError` if it is invalid.

    `version` is the format version of the source file, so that a loader can migrate an older one.
    """

    def __init__(
        self, values: Mapping[str, Any], key_prefix: str = "", version: int = FORMAT_VERSION
    ) -> None:
        self._values = values
        self._key_prefix = key_prefix
        self.version = version

    def __getitem__(self, name: str) -> Any:
        return self._values[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._values)

    def __len__(self) -> int:
        return len(self._values)

    def make_field_error(self, name: str, expected: str) -> ModelError:
        return ModelError(f"The model's `{self._key_prefix}{name}` must be {expected}. {_REMEDY}")

    def get_section(self, name: str) -> Fields:
        value = self.get(name)
        if not isinstance(value, Mapping):
            raise self.make_field_error(name, "a map")
        return Fields(value, f"{self._key_prefix}{name}.", self.version)

    def get_text(self, name: str, *choices: str) -> str:
        value = self.get(name)
        if not isinstance(value, str) or (choices and value not in choices):
            raise self.make_field_error(name, " or ".join(choices) or "text")
        return value

    def get_integer(self, name: str, minimum: int = 0, maximum: int = 2**63) -> int:
        value = self.get(name)
        if type(value) is not int or not minimum <= value <= maximum:
            raise self.make_field_error(name, f"a whole number from {minimum} to {maximum}")
        return value

    def get_number(self, name: str, above: float = -math.inf) -> float:
        value: Any = self.get(name)
        if type(value) not in (int, float) or not above < value < math.inf:
            raise self.make_field_error(
                name, "a number" if above == -math.inf else f"a number above {above:g}"
            )
        return float(value)

    def get_array(self, name: str, *shape: int | None) -> NDArray[Any]:
        """A read-only array of `shape`, in which `None` matches any nonzero length."""
        value = self.get(name)
        if not (
            isinstance(value, np.ndarray)
            and value.ndim == len(shape)
            and all(
                n > 0 if expected is None else n == expected
                for n, expected in zip(value.shape, shape, strict=True)
            )
        ):
            raise self.make_field_error(
                name, f"an array of {' × '.join('n' if n is None else str(n) for n in shape)}"
            )
        return value


def pack_model(kind: str, fields: Mapping[str, Any], version: int = FORMAT_VERSION) -> bytes:
    """Serialise `fields`: numbers, strings, `None`, lists, maps and arrays, which are stored as float32."""
    entries = {"navwatch": version, "kind": kind, **fields}
    buffer = bytearray(b"\xde" + (len(entries) + 1).to_bytes(2, "big"))
    _write_entries(buffer, entries)
    buffer += _CHECKSUM_KEY
    buffer += zlib.crc32(buffer).to_bytes(4, "big")
    if len(buffer) > MAX_FILE_BYTES:
        raise ModelError(f"The model is over {MAX_FILE_BYTES >> 20} MiB. Train a smaller one.")
    return bytes(buffer)


def read_checksum(data: bytes) -> int:
    """The stored CRC-32 of a model file, which also identifies the model."""
    return int.from_bytes(data[-4:], "big")


def unpack_model(data: bytes, kind: str | None = None) -> tuple[str, Fields]:
    """The file's kind and fields. Raises `ModelError` if `data` is corrupt or differs from a given `kind`."""
    if data[:1] != b"\xde" or not data.startswith(_MAGIC, 3):
        raise ModelError("This is not a navwatch model file. Write one with `navwatch export`.")
    if len(data) > MAX_FILE_BYTES:
        raise ModelError(f"The file is over {MAX_FILE_BYTES >> 20} MiB, too large for a model. {_REMEDY}")
    body = data[:-4]
    if not body.endswith(_CHECKSUM_KEY) or zlib.crc32(body) != read_checksum(data):
        raise ModelError(
            f"The model file is damaged or truncated: its CRC-32 checksum does not match. {_REMEDY}"
        )
    try:
        values = msgpack.unpackb(data)
        version = values.pop("navwatch")
        if type(version) is not int or not 1 <= version <= FORMAT_VERSION:
            raise ModelError(f"The model file has format {version!r:.20}. Upgrade navwatch to read it.")
        del values["crc32"]
        stored_kind = Fields(values).get_text("kind")
        del values["kind"]
        fields = Fields(_decode_value(values, 1), version=version)
    except ModelError:
        raise
    except ValueError, TypeError, KeyError, OverflowError, msgpack.UnpackException:
        raise ModelError(f"The model file has an invalid msgpack structure. {_REMEDY}") from None
    if kind is not None and stored_kind != kind:
        raise ModelError(f"This file holds a {stored_kind:.20} model. Give a {kind} model instead.")
    return stored_kind, fields


def _write_entries(buffer: bytearray, entries: Mapping[str, Any]) -> None:
    for name, value in entries.items():
        buffer += msgpack.packb(name)
        if isinstance(value, Mapping):
            buffer += msgpack.Packer().pack_map_header(len(value))
            _write_entries(buffer, value)
        elif isinstance(value, Float64):
            _write_array(buffer, name, value.array, "f64")
        elif isinstance(value, np.ndarray):
            _write_array(buffer, name, value, "f32")
        else:
            buffer += msgpack.packb(value.item() if isinstance(value, np.generic) else value)


def _write_array(buffer: bytearray, name: str, array: NDArray[Any], blob_type: str) -> None:
    with np.errstate(over="ignore"):
        stored = array.astype(_BLOB_TYPES[blob_type])
    if not np.isfinite(stored).all():
        raise ModelError(f"The model's `{name}` is not finite as {blob_type}. Train it again.")
    blob = stored.tobytes()
    buffer += b"\x83" + b"".join(map(msgpack.packb, ("shape", array.shape, "pad")))
    tail = msgpack.packb(blob_type) + msgpack.packb(blob)
    start = len(buffer) + len(msgpack.packb(b"")) + len(tail) - len(blob)
    buffer += msgpack.packb(bytes(-start % stored.itemsize)) + tail


def _decode_value(value: Any, depth: int) -> Any:
    if depth > MAX_DEPTH:
        raise ValueError("nesting depth exceeds MAX_DEPTH")
    if isinstance(value, list):
        if any(isinstance(item, list | dict) for item in value):
            raise ValueError("a list contains a list or a map")
        return [_decode_value(item, depth) for item in value]
    if not isinstance(value, dict):
        if not isinstance(value, str | int | float | None) or (
            type(value) is float and not math.isfinite(value)
        ):
            raise ValueError("unsupported type or non-finite number")
        return value
    if not all(isinstance(name, str) for name in value):
        raise ValueError("a map key is not a string")
    for blob_type, dtype in _BLOB_TYPES.items():
        if blob_type in value:
            array = np.frombuffer(value[blob_type], dtype).reshape(value["shape"])
            if list(array.shape) != value["shape"] or not np.isfinite(array).all():
                raise ValueError("an array is non-finite or does not match its `shape`")
            return array
    return {name: _decode_value(item, depth + 1) for name, item in value.items()}
