"""The base class of the mutable state that a checkpoint holds."""

from collections.abc import Callable
from operator import attrgetter
from typing import Any, Final, Self, cast, final

from mypy_extensions import mypyc_attr


# In a compiled class, `serializable` lets `__new__` allocate without `__init__`.
@mypyc_attr(serializable=True, allow_interpreted_subclasses=True)
class Copyable:
    """Copies every attribute. A subclass must not declare `__slots__`.

    A `Copyable`, list, dict or set is copied recursively, once for each reference to it. Any other value,
    such as a tuple, an array or a model, is shared with the copy, so it must be replaced and never mutated.
    """

    def copy(self) -> Self:
        """Return an independent object in the same state."""
        return cast("Self", Snapshot(self).create_instance())


@final
class Snapshot:
    """The state of a `Copyable`. It costs less than a copy, and few checkpoints are ever restored."""

    def __init__(self, source: Any) -> None:
        self._type: Any = type(source)
        self._names, values = _read_attributes(source)
        self._values = values
        self._mutable_values: dict[str, object] = {}
        for index, value in enumerate(values):
            if not isinstance(value, float) and (captured := _capture_value(value)) is not value:
                self._mutable_values[self._names[index]] = captured

    def create_instance(self) -> Any:
        instance = self._type.__new__(self._type)
        for name, value in zip(self._names, self._values, strict=True):
            captured = self._mutable_values.get(name)
            setattr(instance, name, value if captured is None else _restore_value(captured))
        return instance


_COMPILED_READERS: Final[dict[type, tuple[tuple[str, ...], Callable[[object], tuple[object, ...]]]]] = {}
"""For each compiled class: the names of its attributes, and a function that returns their values."""


def _read_attributes(source: Any) -> tuple[tuple[str, ...], tuple[object, ...]]:
    reader = _COMPILED_READERS.get(type(source))
    if reader is None:
        attributes: dict[str, object] | None = getattr(source, "__dict__", None)
        if attributes is not None:
            return tuple(attributes), tuple(attributes.values())
        # A compiled class has no `__dict__`. mypyc generates its `__getstate__`.
        names = tuple(source.__getstate__())
        reader = _COMPILED_READERS[type(source)] = names, attrgetter(*names)
    return reader[0], reader[1](source)


def _capture_value(value: object) -> object:
    if isinstance(value, list):
        return [_capture_value(item) for item in value]
    if isinstance(value, dict):
        return {key: _capture_value(item) for key, item in value.items()}
    if isinstance(value, Copyable):
        return Snapshot(value)
    return set(value) if type(value) is set else value


def _restore_value(value: object) -> object:
    if isinstance(value, list):
        return [_restore_value(item) for item in value]
    if isinstance(value, dict):
        return {key: _restore_value(item) for key, item in value.items()}
    if isinstance(value, Snapshot):
        return value.create_instance()
    return set(value) if type(value) is set else value
