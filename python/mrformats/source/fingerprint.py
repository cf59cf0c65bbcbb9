"""Digests of Python values that are the same in every process, which pickles are not."""

import dataclasses
import os
import pickle
import re
from collections.abc import Iterable, Mapping
from contextlib import suppress
from functools import cached_property, partial
from hashlib import blake2b
from types import CodeType, FunctionType, MethodType
from typing import Any

from .inspection import Code
from .protocol import HasSource, Source, source_of

# Of states, which hold digests. Version 1 saw less of a value, and its states still load.
VERSION = 2
# The attribute in which a user's format keeps its `first_values`.
FIRST_VALUES = "_first_values"
# Ends the walk in objects that refer to each other.
_MAX_DEPTH = 12
_PLAIN = str | bytes | int | float
_DATA = (_PLAIN, bytearray, tuple, list, set, frozenset, dict, range, re.Pattern, os.PathLike)
_CODE = (FunctionType, MethodType, partial, HasSource)


def digest(*values: object, version: int = VERSION) -> str:
    text = _Describer(version).describe(values, _MAX_DEPTH)
    return blake2b(text.encode(errors="surrogatepass"), digest_size=16).hexdigest()


def attributes(value: object) -> dict[str, Any]:
    if dataclasses.is_dataclass(value):
        return {f.name: getattr(value, f.name) for f in dataclasses.fields(value) if f.compare}
    if not hasattr(value, "__dict__"):
        return {name: getattr(value, name) for name in ("path", "chunks") if hasattr(value, name)}
    return {
        name: member
        for name, member in vars(value).items()
        if name != FIRST_VALUES
        and not isinstance(getattr(type(value), name, None), cached_property)
    }


def options_read_by(code: Code) -> list[tuple[str, Any]]:
    """The data that code captures. A library's objects, such as loggers, change by themselves."""
    modules = {function.__module__ for function in code.functions}
    return [
        (name, value)
        for name, value in code.variables()
        if isinstance(value, (*_DATA, *_CODE))
        or type(value).__module__ in (*modules, "argparse", "types", "datetime", "decimal")
        or hasattr(type(value), "__array__")
    ]


class _Describer:
    def __init__(self, version: int) -> None:
        self._version = version
        self._within: set[int] = set()

    def describe(self, value: Any, depth: int) -> str:
        if value is None or isinstance(value, _PLAIN):
            return repr(value)
        if self._version > 1 and isinstance(value, FunctionType | CodeType):
            depth = _MAX_DEPTH  # All of a function counts, however deep it lies.
        if depth == 0 or (self._version > 1 and id(value) in self._within):
            return ""
        self._within.add(id(value))
        try:
            return self._composite(value, partial(self.describe, depth=depth - 1))
        finally:
            self._within.discard(id(value))

    def _composite(self, value: Any, inner: Any) -> str:
        match value:
            case HasSource():
                return source_of(value).fingerprint(self._version)
            case Source():
                return value.fingerprint(self._version)
            case tuple() | list():
                return f"[{','.join(map(inner, value))}]"
            case os.PathLike():
                return repr(os.fspath(value))
            case type():
                return value.__qualname__
        members = self._members(value, inner)
        return re.sub(r" at 0x[0-9a-fA-F]+", "", repr(value)) if members is None else inner(members)

    def _members(self, value: Any, inner: Any) -> Iterable[Any] | None:
        """What `value` is made of, or `None` if its `repr` says it all."""
        match value:
            case set() | frozenset():
                return sorted(map(inner, value))
            case Mapping():
                return sorted(f"{inner(key)}:{inner(item)}" for key, item in value.items())
            case partial():
                return value.func, value.args, value.keywords
            case MethodType() if self._version > 1 and not isinstance(value.__self__, type):
                return value.__func__, self._instance(value.__self__, value)
            case MethodType():
                return value.__func__, value.__self__
            case FunctionType():
                return self._function(value)
            case CodeType():
                return value.co_code, value.co_consts, value.co_names
        if hasattr(value, "__array_interface__") and not value.dtype.hasobject:
            return value.shape, blake2b(value.tobytes()).hexdigest()
        is_plain_object = dataclasses.is_dataclass(value) or repr(value) == object.__repr__(value)
        if self._version == 1:
            return (type(value), attributes(value)) if is_plain_object else None
        if is_plain_object:
            return self._instance(value, *[value.__call__] if callable(value) else [])
        return _beyond_repr(value)

    def _function(self, function: FunctionType) -> Iterable[Any]:
        if self._version == 1:
            captured = [cell.cell_contents for cell in function.__closure__ or ()]
            constants = [it for it in captured if isinstance(it, _PLAIN | tuple)]
            return function.__code__, function.__defaults__, constants
        code = Code([function])
        bodies = [(it.__code__, it.__defaults__, it.__kwdefaults__) for it in code.functions]
        return bodies, options_read_by(code)

    def _instance(self, value: object, *methods: Any) -> Iterable[Any]:
        code = Code(methods, type(value))
        return type(value), options_of(value, code), options_read_by(code)


def options_of(value: object, code: Code) -> dict[str, Any]:
    """The attributes of `value`, less those that `code` changes as it runs."""
    slots = (name for base in type(value).__mro__ for name in vars(base).get("__slots__", ()))
    found = {name: getattr(value, name, None) for name in slots if not name.startswith("__")}
    return {
        name: it for name, it in (found | attributes(value)).items() if name not in code.changed
    }


def first_values(value: object, code: Code) -> str:
    """A digest, to take before `code` has run, of the attributes that it changes.

    Any of them may also be an option, as `self.word` is in `self.word = self.word.lower()`.
    """
    changed = {name: it for name, it in attributes(value).items() if name in code.changed}
    return digest({name: texts for name, it in changed.items() if (texts := _texts(it))})


def _texts(value: object) -> Any:
    """Its text alone, since another format may share a count and have advanced it."""
    if isinstance(value, dict):
        return {key: item for key, item in value.items() if isinstance(item, str | bytes)}
    return value if isinstance(value, str | bytes) else None


def _beyond_repr(value: Any) -> Iterable[Any] | None:
    """The whole of a value whose `repr` is cut short, as a long pattern's or a data frame's is."""
    if isinstance(value, re.Pattern):
        return value.pattern, value.flags
    if isinstance(getattr(value, "__self__", None), _DATA):  # such as `pattern.search`
        return value.__name__, value.__self__
    if hasattr(value, "__next__"):  # An iterator is a counter, not an option.
        return (type(value),)
    with suppress(Exception):
        if hasattr(value, "__array__"):
            return repr(value), value.__array__().tolist()
        if "..." in repr(value):
            return (blake2b(pickle.dumps(value, 4)).hexdigest(),)
    return None
