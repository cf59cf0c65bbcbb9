"""Digests of formats that are the same in every process, which pickles are not."""

from __future__ import annotations

import dataclasses
import os
import re
import stat
from collections.abc import Iterator, Mapping
from functools import cached_property, partial
from hashlib import blake2b
from types import CodeType, FunctionType, MethodType
from typing import Any

from ..input import InputFormat

# Ends the walk in objects that refer to each other.
_MAX_DEPTH = 12
# Where a format keeps its inferred Arrow schema, which is not one of its options.
SCHEMA_ATTRIBUTE = "_inferred_schema"


def digest(*values: object) -> str:
    text = _describe(values, _MAX_DEPTH)
    return blake2b(text.encode(errors="surrogatepass"), digest_size=16).hexdigest()


def of_format(fmt: InputFormat) -> str:
    """Covers the class's name, its attributes, its splits and the local files that they name."""
    splits = fmt.get_splits()
    files = [version for split in splits for version in _file_versions(split)]
    return digest(type(fmt).__qualname__, _attributes(fmt), splits, files)


def names_files(split: object) -> bool:
    return any(_file_versions(split))


def _file_versions(value: object, depth: int = 3) -> Iterator[tuple[int, int]]:
    if isinstance(value, str | os.PathLike):
        try:
            status = os.stat(value)
        except (OSError, ValueError):
            return
        if stat.S_ISREG(status.st_mode):
            yield status.st_size, status.st_mtime_ns
    elif depth:
        members = value if isinstance(value, tuple | list) else _attributes(value).values()
        for member in members:
            yield from _file_versions(member, depth - 1)


def _attributes(value: object) -> dict[str, Any]:
    if dataclasses.is_dataclass(value):
        return {f.name: getattr(value, f.name) for f in dataclasses.fields(value) if f.compare}
    if not hasattr(value, "__dict__"):
        return {name: getattr(value, name) for name in ("path", "chunks") if hasattr(value, name)}
    return {
        name: member
        for name, member in vars(value).items()
        if name != SCHEMA_ATTRIBUTE
        and not isinstance(getattr(type(value), name, None), cached_property)
    }


def _describe(value: Any, depth: int) -> str:
    if value is None or isinstance(value, str | bytes | int | float):
        return repr(value)
    if depth == 0:
        return ""
    inner = partial(_describe, depth=depth - 1)
    match value:
        case InputFormat():
            return value._fingerprint()
        case tuple() | list():
            return f"[{','.join(map(inner, value))}]"
        case set() | frozenset():
            return inner(sorted(map(inner, value)))
        case Mapping():
            return inner(sorted(f"{inner(key)}:{inner(item)}" for key, item in value.items()))
        case os.PathLike():
            return repr(os.fspath(value))
        case partial():
            return inner((value.func, value.args, value.keywords))
        case MethodType():
            return inner((value.__func__, value.__self__))
        case FunctionType():
            # A function may count or collect into what it captures, so only constants are options.
            captured = [cell.cell_contents for cell in value.__closure__ or ()]
            constants = [c for c in captured if isinstance(c, str | bytes | int | float | tuple)]
            return inner((value.__code__, value.__defaults__, constants))
        case CodeType():
            return inner((value.co_code, value.co_consts, value.co_names))
        case type():
            return value.__qualname__
    if hasattr(value, "__array_interface__") and not value.dtype.hasobject:
        return inner((value.shape, blake2b(value.tobytes()).hexdigest()))
    if dataclasses.is_dataclass(value) or repr(value) == object.__repr__(value):
        return inner((type(value), _attributes(value)))
    return re.sub(r" at 0x[0-9a-fA-F]+", "", repr(value))
