"""Reading a user's TOML file into a typed structure, with errors that name the key."""

import difflib
import math
import re
import tomllib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import msgspec
import msgspec.inspect

from .errors import InputError
from .reading import read_text

MAX_FILE_BYTES = 1 << 20
MAX_KEY_PARTS = 32
"""The standard library's parser needs memory that grows as the square of a dotted key's parts."""
_KEY_PART = r"""[\w-]++|"(?:[^"\\\n]|\\.)*+"|'[^'\n]*+'"""
_LONG_KEY = re.compile(rf"(?:\.[ \t]*+(?:{_KEY_PART})[ \t]*+){{{MAX_KEY_PARTS}}}")
_INVISIBLE_CHARACTER = re.compile(r"[\u00a0\u2000-\u200f\u202f]|\r(?!\n)")
"""Special spaces, as copied from a web page, and a carriage return that is not part of CRLF."""


def load_toml[T](path: Path, struct_type: type[T]) -> T:
    """Read `path` into a msgspec Struct of `struct_type`. Raises `InputError` for invalid content."""
    text = read_text(path, MAX_FILE_BYTES, "a TOML file")
    if _LONG_KEY.search(text):
        raise InputError(f"{path} has a key of over {MAX_KEY_PARTS} dotted parts. Check the file's name.")
    try:
        table = tomllib.loads(text)
    except (ValueError, RecursionError) as error:
        invisible = _INVISIBLE_CHARACTER.search(text)
        hint = f" The file has the invisible character U+{ord(invisible[0]):04X}." if invisible else ""
        raise InputError(f"{path} is not valid TOML: {error}.{hint} Correct that line.") from None
    for message in _find_errors(table, msgspec.inspect.type_info(struct_type), ""):
        raise InputError(f"{path}: {message}")
    try:
        return msgspec.convert(table, struct_type)
    except msgspec.ValidationError as error:
        raise InputError(f"{path}: {str(error).replace('`$.', '`')}. Correct that key.") from None


def _find_errors(value: Any, info: msgspec.inspect.Type, key_path: str) -> Iterator[str]:
    """Yield a message for each unknown key, invalid choice and non-finite number under `key_path`."""
    if isinstance(value, float) and not math.isfinite(value):
        yield f"`{key_path}` is {value}. Give a finite number."
    elif isinstance(info, msgspec.inspect.LiteralType) and value not in info.values:
        yield f"`{key_path}` is {value!r}. Give one of {', '.join(map(repr, info.values))}."
    elif isinstance(info, msgspec.inspect.UnionType):
        for option in info.types:
            yield from _find_errors(value, option, key_path)
    elif isinstance(info, msgspec.inspect.CollectionType) and isinstance(value, list):
        for item in value:
            yield from _find_errors(item, info.item_type, key_path)
    elif isinstance(info, msgspec.inspect.StructType) and isinstance(value, dict):
        field_types = {field.encode_name: field.type for field in info.fields}
        for key, item in value.items():
            name = f"{key_path}.{key}" if key_path else key
            if key in field_types:
                yield from _find_errors(item, field_types[key], name)
            elif nearest := difflib.get_close_matches(key.lower(), field_types, 1, 0.5):
                yield f"unknown key `{name}`. Did you mean `{nearest[0]}`?"
            else:
                yield f"unknown key `{name}`. The keys there are {', '.join(field_types)}."
