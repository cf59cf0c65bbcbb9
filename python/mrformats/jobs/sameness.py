"""What must be unchanged for the tasks of a stopped job to count as this one's."""

import os
import re
import sys
from collections.abc import Iterator
from contextlib import suppress
from functools import cache, partial
from types import CodeType, FunctionType, MethodType, ModuleType
from typing import Any

from .._native import __version__
from ..output.base import Output
from ..source.custom import CustomSource
from ..source.fingerprint import VERSION, attributes, digest, options_of, options_read_by
from ..source.inspection import Code
from ..source.protocol import Source

_PLAIN = (str, bytes, int, float, type(None))
_SETTINGS = (*_PLAIN, tuple, list, dict, set, frozenset, re.Pattern, os.PathLike)


def job_fingerprint(output: Output, source: Source, parts: int | None) -> dict[str, str]:
    """Digests, under the words that name them in an error. Raises if a resume cannot be sound."""
    if (options := output._deciding_options()) is None:
        cause = f"{type(output).__name__} has another committer"
        raise TypeError(f"resume=True works only with the committers of file outputs, and {cause}")
    if not source.is_portable():
        raise ValueError("resume=True cannot work on a pipe, which cannot be read again")
    if _can_change_unseen(source):
        raise ValueError(
            "resume=True cannot tell whether a table's rows have changed: write them to files "
            "first, or subclass the format and define fingerprint()"
        )
    leaves = list(_leaves(source))
    return {
        "the release of mrformats or Python": digest(__version__, sys.version_info[:2]),
        "the input's files or options": digest([it.fingerprint(VERSION) for it in leaves]),
        "the verbs, their functions or the data that those use": digest(
            source.fingerprint(VERSION), list(_UsersCode().digests(source))
        ),
        "parts or the size of splits": digest(parts, [it.splits() for it in leaves]),
        "the output's options": digest(options, list(_UsersCode().digests(options))),
    }


def _leaves(source: Source) -> Iterator[Source]:
    if not source.parents:
        yield source
    for parent in source.parents:
        yield from _leaves(parent)


def _can_change_unseen(source: Source) -> bool:
    """A user's own reader is trusted as far as a user's function is."""
    if source.is_tracked():
        return False
    if source.parents:
        return any(map(_can_change_unseen, source.parents))
    return not isinstance(source, CustomSource)


class _UsersCode:
    """Finds the user's functions and classes behind a value, in any module that is not installed.

    A source's fingerprint stops at a function's own module. A job is often rerun just after a
    helper was edited, and its parts must not then come from two versions of the code.
    """

    def __init__(self) -> None:
        self._seen: dict[int, Any] = {}  # It holds each, so that no other takes its id.
        self._names = {"__call__", "__getitem__"}  # those that the code so far uses
        self._called: dict[type, Code] = {}

    def digests(self, root: Any) -> Iterator[str]:
        waiting = [root]
        while waiting:
            value = waiting.pop()
            if isinstance(value, _PLAIN) or id(value) in self._seen:
                continue
            self._seen[id(value)] = value
            if isinstance(value, FunctionType) and _is_users(value.__globals__):
                yield from self._of_code(Code([value]), waiting)
            elif isinstance(value, FunctionType):  # A library's may wrap a user's.
                yield digest(value.__module__, value.__qualname__, *_bodies(value.__code__))
                waiting += [it for it in _captured(value) if callable(it)]
            elif isinstance(value, type):
                yield from self._of_code(Code(_users_methods(value), value), waiting)
            elif isinstance(value, partial):
                yield digest(*value.args, value.keywords)
                waiting += [value.func, value.args, value.keywords]
            elif _is_users_class(type(value)):
                options = options_of(value, self._called_in(type(value)))
                yield digest(options)
                waiting += [type(value), options]
            elif isinstance(value, MethodType):
                self._names.add(value.__name__)
                waiting += [value.__func__, value.__self__]
            else:
                waiting += _members(value)

    def _called_in(self, kind: type) -> Code:
        """The methods that the job calls. What only the others assign to is an option."""
        if kind not in self._called:
            names = self._names - {"__init__", "__post_init__"}
            called = [it for it in _users_methods(kind) if getattr(it, "__name__", "") in names]
            self._called[kind] = Code(called, kind)
        return self._called[kind]

    def _of_code(self, code: Code, waiting: list[Any]) -> Iterator[str]:
        variables = code.variables()
        self._names |= code.names
        for function in code.functions:
            defaults = function.__defaults__, function.__kwdefaults__
            waiting.append(defaults)
            yield digest(*_bodies(function.__code__), *defaults)
            used = function.__globals__.keys() & code.names - code.changed
            variables += [(name, function.__globals__[name]) for name in sorted(used)]
        yield from map(digest, options_read_by(code))
        modules = set()
        for _, value in variables:  # The list grows, for `package.module.function`.
            if not isinstance(value, ModuleType):
                waiting.append(value)
            elif value not in modules and _is_users(members := vars(value)):
                modules.add(value)
                used = members.keys() & code.names - code.changed
                found = [(name, members[name]) for name in sorted(used)]
                variables += found
                yield from (digest(it) for it in found if isinstance(it[1], _SETTINGS))


def _bodies(code: CodeType) -> Iterator[Any]:
    """Flat, since a digest looks only so deep."""
    yield code.co_code, code.co_names, code.co_exceptiontable
    for constant in code.co_consts:
        yield from _bodies(constant) if isinstance(constant, CodeType) else [constant]


def _captured(function: FunctionType) -> Iterator[Any]:
    for cell in function.__closure__ or ():
        with suppress(ValueError):  # not assigned yet
            yield cell.cell_contents


def _members(value: Any) -> list[Any]:
    """What `value` holds that may lead to a user's code."""
    match value:
        case tuple() | list():
            return list(value)
        case dict():  # Sorted, since its order may be that of a set.
            held = [item for item in value.items() if not isinstance(item[1], _PLAIN)]
            return [it for _, it in sorted(held, key=lambda item: digest(item[0]))]
        case CustomSource() if value.is_tracked():  # Its own `fingerprint` says what counts.
            return []
    if type(value).__module__.startswith("mrformats."):
        return [attributes(value)]
    return [getattr(value, "__wrapped__", None)] if callable(value) else []


def _users_methods(kind: type) -> list[Any]:
    owners = filter(_is_users_class, kind.__mro__)
    return [member for owner in owners for _, member in sorted(vars(owner).items())]


def _is_users_class(kind: type) -> bool:
    module = sys.modules.get(kind.__module__)
    return module is not None and _is_users(vars(module))


def _is_users(module: dict[str, Any]) -> bool:
    """Given its globals."""
    name, path = str(module.get("__name__")), module.get("__file__")
    if name.partition(".")[0] in ("mrformats", *sys.stdlib_module_names):
        return False
    return name == "__main__" or (path is not None and not _is_installed(path))


@cache
def _is_installed(path: str) -> bool:
    return bool({"site-packages", "dist-packages"} & set(path.split(os.sep)))
