"""The variables of users' modules, which a worker that imports them would find as in the file."""

import gc
import re
import sys
from contextlib import suppress
from datetime import date, time, timedelta
from decimal import Decimal
from functools import reduce
from importlib import import_module
from pathlib import PurePath
from types import FrameType, FunctionType, ModuleType
from typing import Any

from ..source.inspection import Code, closure_of, is_users, is_users_class, users_members

_SCALARS = frozenset(
    {str, bytes, int, float, complex, bool, type(None), range}
    | {re.Pattern, date, time, timedelta, Decimal}
)


class Settings:
    """The plain values that the code behind `root` reads from users' modules and classes."""

    def __init__(self, root: object) -> None:
        self._imports: set[str] = set()
        self._values: dict[tuple[str, ...], Any] = {}  # by module, any classes, and name
        codes, classes = _users_code(root)
        for code in codes:
            for module, name, value in code.module_variables():
                self._add((module, name), value)
            # A lambda is sent whole, and may come from a module that must not run again.
            named = (it.__module__ for it in code.functions if "<" not in it.__qualname__)
            self._imports.update(named, (it.__name__ for it in code.modules))
        for kind in classes:
            for name, value in vars(kind).items():
                is_read = any(name in code.names for code in codes)
                if is_read and not any(name in code.changed for code in codes):
                    self._add((kind.__module__, *kind.__qualname__.split("."), name), value)
        self._imports &= {module for module, *_ in self._values}

    def _add(self, place: tuple[str, ...], value: object) -> None:
        if place[0] != "__main__" and not place[-1].startswith("__") and _is_plain(value):
            self._values[place] = value

    def adopt(self) -> None:
        for module in sorted(self._imports):
            with suppress(ImportError):  # The job will say so, if it needs the module.
                import_module(module)
        for (module, *classes, name), value in self._values.items():
            with suppress(KeyError, AttributeError):
                owner = reduce(getattr, classes, sys.modules[module])
                # An equal one stays, since others may refer to it.
                if repr(getattr(owner, name, ...)) != repr(value):
                    setattr(owner, name, value)


def _is_plain(value: Any, depth: int = 20) -> bool:
    if type(value) in (tuple, list, set, frozenset, dict):
        members = value.items() if type(value) is dict else value
        return depth > 0 and all(_is_plain(it, depth - 1) for it in members)
    return type(value) in _SCALARS or isinstance(value, PurePath | date)


def _users_code(root: object) -> tuple[list[Code], list[type]]:
    codes, waiting = [], [root]
    classes: list[type] = []
    seen: dict[int, object] = {}
    while waiting:
        value = waiting.pop()
        if type(value) in _SCALARS or id(value) in seen:
            continue
        seen[id(value)], kind = value, type(value)
        if isinstance(value, FunctionType) and not is_users(value.__globals__):
            waiting += closure_of(value)
        elif kind is FunctionType:
            codes.append(code := Code([value]))
            waiting += code.variables()
            waiting += [(it.__defaults__, it.__kwdefaults__) for it in code.functions]
        elif isinstance(value, type):
            if is_users_class(value):
                classes += filter(is_users_class, value.__mro__)
                codes.append(code := Code(users_members(value).values(), value))
                waiting += code.variables()
        elif not issubclass(kind, ModuleType | FrameType) and kind.__module__ != "logging":
            waiting += gc.get_referents(value)
    return codes, classes
