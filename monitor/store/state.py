"""`--state`: the monitor's learned parameters, as one model file with a section for each component."""

import logging
import os
import zlib
from collections.abc import Mapping
from itertools import count
from pathlib import Path
from typing import Any

import numpy as np

from navwatch.config.errors import InputError
from navwatch.config.reading import read_bytes
from navwatch.models import modelfile
from navwatch.models.errors import ModelError

from .gdop import upgrade_gdop_fields

_LOG = logging.getLogger(__name__)
_VERSION_OFFSET = len(b"\xde\0\0\xa8navwatch")


class NewerStateError(Exception):
    """The file is intact, but has the format version of a later release."""


def load_state(path: Path) -> modelfile.Fields:
    """Return the file's sections, or none if it does not exist. Raises `ModelError` if it is corrupt."""
    if not path.exists():
        return modelfile.Fields({})
    if not path.is_file():
        raise InputError(f"{path} is not a file. Give --state the name of a file.")
    data = read_bytes(path, modelfile.MAX_FILE_BYTES, "a state")
    is_intact = len(data) > _VERSION_OFFSET and zlib.crc32(data[:-4]) == modelfile.read_checksum(data)
    if is_intact and data[_VERSION_OFFSET] > modelfile.FORMAT_VERSION:
        raise NewerStateError
    kind, fields = modelfile.unpack_model(data)
    if kind == "gdop":  # a state of format 1 was the GDOP model alone
        return modelfile.Fields({"gdop": upgrade_gdop_fields(fields)})
    if kind != "state":
        raise InputError(f"{path} holds a {kind:.20} model, not a state. Give --state a file of its own.")
    return fields


def serialize_state(sections: Mapping[str, Any], loaded_state: modelfile.Fields) -> bytes:
    """Sections of `loaded_state` that this run does not use, such as "inertial" without --unit, are kept."""
    unused_sections = {
        name: _preserve_precision(section) for name, section in loaded_state.items() if name not in sections
    }
    return modelfile.pack_model("state", {**unused_sections, **sections})


def _preserve_precision(value: Any) -> Any:
    if isinstance(value, Mapping):
        return {name: _preserve_precision(item) for name, item in value.items()}
    return modelfile.Float64(value) if isinstance(value, np.ndarray) and value.itemsize == 8 else value


def quarantine_state(path: Path, error: ModelError) -> bool:
    """Rename a corrupt state to NAME.damaged. Returns whether `path` may now be written."""
    path = path.resolve()
    names = (path.with_name(f"{path.name}.damaged{f'-{index}' if index > 1 else ''}") for index in count(1))
    quarantine_path = next(name for name in names if not os.path.lexists(name))
    cause = str(error).partition(". ")[0]
    try:
        path.rename(quarantine_path)
    except OSError as rename_error:
        _LOG.warning(
            f"The state {path} is corrupt and cannot be renamed ({rename_error.strerror}). "
            "This run saves no state."
        )
        return False
    _LOG.warning(
        f"The state {path} is corrupt ({cause}). It is set aside as {quarantine_path.name}, "
        "and this run starts from the defaults."
    )
    return True
