"""Memoisation for compiled code, in which a call through `lru_cache` takes four times as long."""

from collections.abc import Callable
from typing import Final, cast

_MISSING: Final = object()


class Cache[K, V]:
    """Holds the results of `function`. All of them are discarded when there are `max_size`."""

    def __init__(self, function: Callable[[K], V], max_size: int) -> None:
        self._function, self._max_size = function, max_size
        self._values: dict[K, V] = {}

    def get(self, key: K) -> V:
        value = self._values.get(key, _MISSING)
        if value is _MISSING:
            if len(self._values) >= self._max_size:
                self._values.clear()
            value = self._values[key] = self._function(key)
        return cast("V", value)


class LastResultCache[V]:
    """Holds one result of `function`, for a key that rarely changes. It needs no hash lookup."""

    def __init__(self, function: Callable[[int], V]) -> None:
        self._function = function
        self._entry = 0, function(0)  # One attribute, so that threads may share the cache.

    def get(self, key: int) -> V:
        cached_key, value = self._entry
        if key != cached_key:
            value = self._function(key)
            self._entry = key, value
        return value
