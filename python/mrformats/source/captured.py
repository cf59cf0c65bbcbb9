"""Digests of functions and of all that they capture, the same in every process as pickles are not.

Every value counts, by the parts that it would be pickled as, unless it changes by itself.
"""

import copyreg
import dataclasses
import os
import pickle
import re
from collections.abc import Iterable
from contextlib import suppress
from functools import cached_property
from hashlib import blake2b
from types import (
    BuiltinMethodType,
    CodeType,
    FunctionType,
    MappingProxyType,
    MethodType,
    ModuleType,
)
from typing import Any

from .inspection import Code, closure_of, is_users, is_users_class, users_members
from .protocol import HasSource, Source, source_of

# Of states, which hold digests. Version 1 saw less of a value, and its states still load.
VERSION = 2
# The attribute in which a user's format keeps its `first_values`.
FIRST_VALUES = "_first_values"
# Keeps the walk within Python's stack.
_MAX_DEPTH = 100
_PLAIN = frozenset({str, bytes, int, float, bool, type(None)})
# The modules whose objects change as they are used, whatever the job computes.
_RESTLESS = re.compile(
    r"_?(asyncio|concurrent|io|logging|loguru|multiprocessing|numpy\.random|queue|random|socket"
    r"|sqlite3|structlog|thread|threading|tqdm|weakref|weakrefset)(\.|$)"
)


def exact_digest(*values: object) -> str:
    return _Walk().text(values)


def without_addresses(value: object) -> str:
    return re.sub(r" at 0x[0-9a-fA-F]+", "", repr(value))


def attributes(value: object) -> dict[str, Any]:
    if dataclasses.is_dataclass(value):
        return {f.name: getattr(value, f.name) for f in dataclasses.fields(value) if f.compare}
    if not hasattr(value, "__dict__"):
        return {name: getattr(value, name) for name in ("path", "chunks") if hasattr(value, name)}
    return _uncached(value, vars(value))


def _uncached(value: object, members: dict[str, Any]) -> dict[str, Any]:
    return {
        name: member
        for name, member in members.items()
        if name != FIRST_VALUES
        and not isinstance(getattr(type(value), name, None), cached_property)
    }


class _Walk:
    def __init__(self) -> None:
        self._seen: dict[int, tuple[str, Any]] = {}  # It holds each, so no other takes its id.
        self._names = {"__call__", "__getitem__"}  # those that the code so far uses
        self._depth = 0

    def text(self, value: Any) -> str:
        if type(value) in _PLAIN:
            return repr(value)
        if id(value) not in self._seen and self._depth == _MAX_DEPTH:
            return _pickle_digest(value)
        if id(value) not in self._seen:
            self._seen[id(value)] = "", value  # for what refers back to it
            self._depth += 1
            whole = ",".join(map(self.text, (type(value).__qualname__, *self._parts(value))))
            self._depth -= 1
            hashed = blake2b(whole.encode(errors="surrogatepass"), digest_size=16)
            self._seen[id(value)] = hashed.hexdigest(), value
        return self._seen[id(value)][0]

    def _parts(self, value: Any) -> Iterable[Any]:
        kind = type(value)
        if kind in (tuple, list):
            return list(value)
        if kind in (dict, MappingProxyType):
            return [it for item in value.items() for it in item]
        match value:
            case type():
                return self._class(value)
            case FunctionType():
                return self._function(value)
            case CodeType():
                return value.co_code, value.co_consts, value.co_names, value.co_exceptiontable
            case ModuleType():  # `Code` finds the members that are used.
                return [value.__name__]
            case MethodType() if isinstance(value.__self__, HasSource):  # It may hold the method.
                self._names.add(value.__name__)
                return value.__func__, self._attributes(value.__self__)
            case MethodType():
                self._names.add(getattr(value, "__name__", ""))
                return value.__func__, value.__self__
            case BuiltinMethodType():
                return value.__qualname__, value.__self__
            case set() | frozenset():
                return sorted(map(self.text, value))
            case os.PathLike():
                return [os.fspath(value)]
            case _ if _changes_by_itself(value):
                return []
            case HasSource():
                return [source_of(value).fingerprint(VERSION)]
            case Source():
                return [value.fingerprint(VERSION)]
        return self._object(value)

    def _function(self, function: FunctionType) -> Iterable[Any]:
        if is_users(function.__globals__):
            return self._code(Code([function]))
        name = function.__module__, function.__qualname__
        return name, function.__code__, function.__defaults__, closure_of(function)

    def _code(self, code: Code) -> Iterable[Any]:
        self._names |= code.names
        bodies = [
            (it.__code__, it.__defaults__, it.__kwdefaults__, code.unchanged(vars(it)))
            for it in code.functions
        ]
        return bodies, code.variables()

    def _class(self, kind: type) -> Iterable[Any]:
        if not is_users_class(kind):
            return kind.__module__, kind.__qualname__
        members = users_members(kind)
        code = Code(members.values(), kind)
        data = {name: it for name, it in members.items() if not hasattr(type(it), "__get__")}
        data = {name: it for name, it in data.items() if not re.match("__|_abc_|_.*_$", name)}
        return kind.__qualname__, kind.__bases__, *self._code(code), code.unchanged(data)

    def _object(self, value: Any) -> Iterable[Any]:
        kind = type(value)
        if kind.__module__.startswith("mrformats.") and not isinstance(value, tuple):
            return [sorted(attributes(value).items()) or without_addresses(value)]
        with suppress(Exception):
            if hasattr(kind, "__array__") and not is_users_class(kind):
                return _array(value)
        try:
            reducer: Any = copyreg.dispatch_table.get(kind)
            reduced = reducer(value) if reducer else value.__reduce_ex__(4)
        except Exception:
            return kind, self._attributes(value), without_addresses(value)
        if isinstance(reduced, str):  # It is pickled by its name, as a cached function is.
            return reduced, getattr(value, "__wrapped__", None)
        make, arguments, state, items, pairs = (*reduced, None, None, None)[:5]
        if make is copyreg.__newobj__ and kind.__getstate__ is object.__getstate__:  # type: ignore[attr-defined, comparison-overlap]
            state = self._attributes(value)
        return kind, make, arguments, state, list(items or ()), list(pairs or ())

    def _attributes(self, value: Any) -> list[tuple[str, Any]]:
        """Less those that the methods in use assign to. What only the others do is an option."""
        names = self._names - {"__init__", "__post_init__"}
        methods = [it for name, it in users_members(type(value)).items() if name in names]
        code = Code(methods, type(value))
        self._names |= code.names
        found = dict(getattr(value, "__dict__", {})) | slots_of(value)
        return code.unchanged(_uncached(value, found))


def slots_of(value: object) -> dict[str, Any]:
    slots = (name for base in type(value).__mro__ for name in vars(base).get("__slots__", ()))
    return {name: getattr(value, name, None) for name in slots if not name.startswith("__")}


def _pickle_digest(value: object) -> str:
    with suppress(Exception):
        return blake2b(pickle.dumps(value, 4)).hexdigest()
    return ""


def _changes_by_itself(value: object) -> bool:
    modules = (str(base.__module__) for base in type(value).__mro__)
    is_iterator = hasattr(type(value), "__next__")
    return is_iterator or value is os.environ or any(map(_RESTLESS.match, modules))


def _array(value: Any) -> Iterable[Any]:
    """An array, a tensor or a frame, whose pickle shows how it happens to lie in memory."""
    for method in ("to_pylist", "to_list"):  # As one array, integers could be rounded.
        if hasattr(type(value), method):
            index = value.index if hasattr(type(value), "iloc") else None
            return getattr(value, method)(), without_addresses(value), index
    if hasattr(type(value), "columns"):
        return [
            value.to_dict("tight") if hasattr(value, "iloc") else value.get_columns(),
            str(value.dtypes),
        ]
    array = (value.detach().cpu() if hasattr(type(value), "detach") else value).__array__()
    cells = array.tolist() if array.dtype.hasobject else blake2b(array.tobytes()).hexdigest()
    mask = value.mask if hasattr(type(value), "filled") else None
    return str(array.dtype), array.shape, cells, mask
