"""Pickles for other processes: cloudpickle's, mended where it loses something of a script's."""

import sys
from functools import cache, lru_cache
from io import BytesIO
from typing import Any

lazy import cloudpickle

_CachedFunction = type(cache(len))


def dumps(value: object) -> bytes:
    file = BytesIO()
    _pickler()(file).dump(value)
    return file.getvalue()


@cache
def _pickler() -> Any:
    """Made at its first use, since cloudpickle is slow to import."""
    return type("Pickler", (cloudpickle.Pickler,), {"reducer_override": _reduced})


def _reduced(pickler: Any, value: Any) -> Any:
    if type(value) is _CachedFunction and not _is_importable(value):
        return _cached, (value.__wrapped__, value.cache_parameters())
    reduced = cloudpickle.Pickler.reducer_override(pickler, value)
    if isinstance(value, type) and "__slots__" in vars(value) and reduced is not NotImplemented:
        # Without them the copy's objects have a `__dict__`, and the original cannot load those.
        for namespace in (it for it in reduced[1] if type(it) is dict):
            namespace["__slots__"] = vars(value)["__slots__"]
    return reduced


def _is_importable(function: Any) -> bool:
    found = sys.modules.get(function.__module__)
    for name in getattr(function, "__qualname__", "").split("."):
        found = getattr(found, name, None)
    return found is function and function.__module__ != "__main__"


def _cached(function: Any, parameters: dict[str, Any]) -> Any:
    return lru_cache(**parameters)(function)
