"""The base class of the data types that the compiled modules create for each message or epoch.

mypyc compiles a class with its own `__init__` to a C struct. A field of a msgspec `Struct` would need a
generic attribute lookup, and the constructor of a dataclass would be interpreted.
"""

from collections.abc import Callable
from typing import Self, cast


class Value:
    """Provides equality, `repr`, copying and pickling. Each attribute must be a parameter of `__init__`."""

    def __eq__(self, other: object) -> bool:
        return type(other) is type(self) and get_fields(self) == get_fields(other)

    def __repr__(self) -> str:
        fields = [f"{name}={value!r}" for name, value in get_fields(self).items()]
        return f"{type(self).__name__}({', '.join(fields)})"

    def __replace__(self, **changes: object) -> Self:
        return type(self)(**(get_fields(self) | changes))

    def __reduce__(self) -> tuple[object, ...]:
        return _construct_value, (type(self), get_fields(self))


def get_fields(value: object) -> dict[str, object]:
    """Return the attributes by name, for reading only. Unlike `vars`, this works in the compiled build."""
    return cast("dict[str, object]", value.__getstate__())


def _construct_value(value_type: Callable[..., Value], fields: dict[str, object]) -> Value:
    return value_type(**fields)
