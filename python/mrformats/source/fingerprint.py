"""Digests of Python values that are the same in every process, which pickles are not."""

import dataclasses
import os
from collections.abc import Iterable, Mapping
from functools import partial
from hashlib import blake2b
from types import CodeType, FunctionType, MethodType
from typing import Any

from .captured import FIRST_VALUES, VERSION, attributes, exact_digest, slots_of, without_addresses
from .inspection import Code
from .protocol import HasSource, Source, source_of

__all__ = [
    "FIRST_VALUES",
    "VERSION",
    "attributes",
    "digest",
    "first_values",
    "options_of",
    "options_read_by",
]

# Ends the walk in objects that refer to each other.
_MAX_DEPTH = 12
_PLAIN = str | bytes | int | float
# What splits and options are made of. Stored digests hold these, so every version sees them alike.
_STRUCTURE = (tuple, list, set, frozenset, dict, os.PathLike)
_SHOWN_WHOLE = ("datetime", "decimal", "uuid", "mrformats._native")


def digest(*values: object, version: int = VERSION) -> str:
    text = _describe(values, version, _MAX_DEPTH)
    return blake2b(text.encode(errors="surrogatepass"), digest_size=16).hexdigest()


def options_read_by(code: Code) -> str:
    """A digest of the data that code captures."""
    return exact_digest(code.variables())


def _describe(value: Any, version: int, depth: int) -> str:
    if value is None or isinstance(value, _PLAIN):
        return repr(value)
    if depth == 0:
        return "" if version == 1 else exact_digest(value)
    inner = partial(_describe, version=version, depth=depth - 1)
    match value:
        case HasSource():
            return source_of(value).fingerprint(version)
        case Source():
            return value.fingerprint(version)
        case _ if version > 1 and not _is_structure(value):
            return exact_digest(value)
        case tuple() | list():
            return f"[{','.join(map(inner, value))}]"
        case os.PathLike():
            return repr(os.fspath(value))
        case type():
            return value.__qualname__
    members = _members(value, inner)
    return without_addresses(value) if members is None else inner(members)


def _is_structure(value: object) -> bool:
    return isinstance(value, _STRUCTURE) or type(value).__module__ in _SHOWN_WHOLE


def _members(value: Any, inner: Any) -> Iterable[Any] | None:
    """What `value` is made of, or `None` if its `repr` says it all."""
    match value:
        case set() | frozenset():
            return sorted(map(inner, value))
        case Mapping():
            return sorted(f"{inner(key)}:{inner(item)}" for key, item in value.items())
        case partial():
            return value.func, value.args, value.keywords
        case MethodType():
            return value.__func__, value.__self__
        case FunctionType():
            captured = [cell.cell_contents for cell in value.__closure__ or ()]
            constants = [it for it in captured if isinstance(it, _PLAIN | tuple)]
            return value.__code__, value.__defaults__, constants
        case CodeType():
            return value.co_code, value.co_consts, value.co_names
    if hasattr(value, "__array_interface__") and not value.dtype.hasobject:
        return value.shape, blake2b(value.tobytes()).hexdigest()
    is_plain_object = dataclasses.is_dataclass(value) or repr(value) == object.__repr__(value)
    return (type(value), attributes(value)) if is_plain_object else None


def options_of(value: object, code: Code) -> dict[str, Any]:
    """The attributes of `value`, less those that `code` changes as it runs."""
    return dict(code.unchanged(slots_of(value) | attributes(value)))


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
