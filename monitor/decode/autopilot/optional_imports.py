"""Imports the optional dependencies in the `autopilot` extra."""

from importlib import import_module
from types import ModuleType

from navwatch.config.errors import InputError


def import_extra(module_name: str, format_name: str) -> ModuleType:
    try:
        return import_module(module_name)
    except ImportError:
        raise InputError(
            f"{format_name} needs {module_name.partition('.')[0]}, which is in the autopilot extra. "
            "Install it from the navwatch checkout: pip install '.[autopilot]'"
        ) from None
