"""A model file's summary, as data and as lines for a terminal."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from navwatch.models import modelfile

from ..outputs.console import escape_unprintable
from .export import create_export_reference


def summarize_model(data: bytes) -> dict[str, Any]:
    """Describe `data`, which `read_model` must have validated."""
    kind, fields = modelfile.unpack_model(data)
    description: dict[str, Any] = {
        "kind": kind,
        "format": fields.version,
        "bytes": len(data),
        "checksum": f"{modelfile.read_checksum(data):08x}",
    }
    if kind == "state":
        return description | {"sections": list(fields)}
    description |= create_export_reference(kind, fields).describe_model()
    description["test_vectors"] = (
        len(fields.get_section("tests").get_array("inputs", None, None)) if "tests" in fields else 0
    )
    description["host_state"] = "host" in fields
    for name in ("unit", "envelope", "accuracy"):
        if fields.get(name):
            section = fields.get_section(name)
            description[name] = {key: value for key, value in section.items() if np.isscalar(value)}
    return description


def format_summary_lines(description: Mapping[str, Any], indent: str = "") -> Iterator[str]:
    width = max(map(len, description), default=0)
    for name, value in description.items():
        if isinstance(value, Mapping):
            yield escape_unprintable(f"{indent}{name}")
            yield from format_summary_lines(value, indent + "  ")
        else:
            yield escape_unprintable(f"{indent}{name:{width}}  {format_value(value)}")


def format_value(value: object) -> str:
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, list):
        return ", ".join(map(str, value))
    return f"{value:.6g}" if isinstance(value, float) else str(value)
