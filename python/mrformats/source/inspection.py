"""What a user's code reads and what it changes, which tells its options from its counters."""

import dis
import os
import sys
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import cache, cached_property
from importlib import import_module
from importlib.util import find_spec, resolve_name
from types import CodeType, FunctionType, LazyImportType, ModuleType
from typing import Any

PASSED_ON = "(passed on)"

_STORES = ("STORE_ATTR", "STORE_DEREF", "STORE_GLOBAL")
_LOADS_MEMBER = ("LOAD_ATTR", "LOAD_SUPER_ATTR")
_MUTATORS = ("add", "append", "appendleft", "extend", "insert", "put", "setdefault", "update")
# Code that uses one of these may take any member of a module.
_BY_NAME = frozenset({"getattr", "vars", "__dict__", "attrgetter", "methodcaller"})


class Code:
    """Some functions and all that they call: methods of `cls`, and functions of their modules."""

    def __init__(self, roots: Iterable[Any], cls: type = object) -> None:
        self.functions: list[FunctionType] = []
        self.names: set[str] = set()  # of the attributes and globals that they use
        self.changed: set[str] = set()  # of those that they assign to or add to
        self.modules: list[ModuleType] = []  # the user's own, whose members they use
        self._changed_variables: set[str] = set()  # those of `changed` that are not attributes
        self._variables: list[tuple[str, Any]] = []  # An attribute's name starts with a dot.
        self._globals: list[tuple[str, str, Any]] = []
        self._class = cls
        for root in roots:
            self._follow(root)
        self._follow_modules()

    def variables(self) -> list[tuple[str, Any]]:
        """The captured variables, globals and members of classes and modules that are only read."""
        return [(name, value) for name, value in self._variables if self._is_only_read(name)]

    def module_variables(self) -> list[tuple[str, str, Any]]:
        """Those that belong to a user's module, each after that module's name."""
        return [
            (at, name.lstrip("."), it) for at, name, it in self._globals if self._is_only_read(name)
        ]

    def unchanged(self, members: dict[str, Any]) -> list[tuple[str, Any]]:
        return [(name, members[name]) for name in sorted(members.keys() - self.changed)]

    def _is_only_read(self, name: str) -> bool:
        return (
            name[1:] not in self.changed if name[0] == "." else name not in self._changed_variables
        )

    def _follow(self, function: Any) -> None:
        for wrapped in ("__func__", "fget", "func", "__wrapped__"):
            if not isinstance(function, FunctionType):
                function = getattr(function, wrapped, function)
        if not isinstance(function, FunctionType) or function in self.functions:
            return
        if is_ours(function):
            return
        self.functions.append(function)
        steps = list(_steps(function.__code__))
        self.names.update(step.argval for step in steps if step.opcode in dis.hasname)
        self.changed.update(_changed_names(steps))
        self._changed_variables.update(_changed_names(steps, ("DEREF", "GLOBAL")))
        for name, value in dict(self._variables_of(function, steps)).items():
            self._take(name, value, function.__globals__)

    def _take(self, name: str, value: Any, module: dict[str, Any]) -> None:
        if isinstance(value, ModuleType) and is_users(vars(value)):
            self.modules += [value] * (value not in self.modules)
        elif isinstance(value, property | classmethod | staticmethod | cached_property):
            self._follow(value)
        elif isinstance(value, FunctionType) and (
            value.__globals__ is module or is_users(value.__globals__)
        ):
            self._follow(value)
            if value in self.functions:
                self._variables.append((name, self.functions.index(value)))
        elif not any(value is base for base in self._class.__mro__[:-1]):
            self._variables.append((name, value))

    def _follow_modules(self) -> None:
        """Until no more is found, since a member may be code that uses further members."""
        taken: set[tuple[str, str]] = set()
        while found := [
            (module, name)
            for module in self.modules
            for name in sorted(vars(module))
            if (name in self.names or (self.names & _BY_NAME and not name.startswith("__")))
            and (module.__name__, name) not in taken
        ]:
            for module, name in found:
                taken.add((module.__name__, name))
                value = _resolved(vars(module)[name])
                self._globals.append((module.__name__, f".{name}", value))
                self._take(f".{name}", value, vars(module))

    def _variables_of(
        self, function: FunctionType, steps: list[dis.Instruction]
    ) -> Iterator[tuple[str, Any]]:
        yield from _cells(function)
        module = function.__globals__
        for at, step in enumerate(steps):
            name = step.argval
            if step.opname in _LOADS_MEMBER:
                owners = (vars(base) for base in self._class.__mro__[:-1] if name in vars(base))
                yield from [(f".{name}", owner[name]) for owner in owners][:1]
                for owner in (vars(base) for base in self._class.__mro__):  # for `super()`
                    self._follow(owner.get(name))
            elif step.opname == "LOAD_GLOBAL" and name in module:
                yield name, (value := _resolved(module[name]))
                if is_users(module):
                    self._globals.append((str(module.get("__name__")), name, value))
            elif step.opname == "IMPORT_NAME" and is_users(module):
                with suppress(Exception):  # The function will raise it, if it gets there.
                    name = resolve_name(
                        "." * steps[at - 2].argval + name, module.get("__package__")
                    )
                    spec = find_spec(top := name.partition(".")[0])
                    if spec and is_users({"__name__": top, "__file__": spec.origin}):
                        yield from ((it, import_module(it)) for it in (top, name))


def _resolved(value: Any) -> Any:
    """Otherwise the first use of a lazy import would be a change."""
    return value.resolve() if isinstance(value, LazyImportType) else value


def _cells(function: FunctionType) -> Iterator[tuple[str, Any]]:
    for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
        with suppress(ValueError):  # not assigned yet
            yield name, cell.cell_contents


def closure_of(function: FunctionType) -> list[Any]:
    """What a library's function captures and does not change, such as a user's that it wraps."""
    changed = _changed_names(list(_steps(function.__code__))) if function.__closure__ else set()
    return [value for name, value in _cells(function) if name not in changed]


def is_users(module: dict[str, Any]) -> bool:
    """Whether the module with these globals is neither Python's own nor installed."""
    name = str(module.get("__name__"))
    if name == "__main__":
        return True
    is_known = (
        name.partition(".")[0] in sys.stdlib_module_names or name.partition(".")[0] == "mrformats"
    )
    return not is_known and not _is_installed(name, module.get("__file__"))


@cache
def _is_installed(name: str, path: str | None) -> bool:
    """A module with no file, as a part of an extension is, goes by its package."""
    package = sys.modules.get(name.partition(".")[0])
    path = (
        path
        or getattr(package, "__file__", None)
        or next(iter(getattr(package, "__path__", ())), "")
    )
    return bool({"site-packages", "dist-packages"} & set(path.split(os.sep)))


def is_users_class(kind: type) -> bool:
    module = sys.modules.get(kind.__module__)
    return module is not None and is_users(vars(module))


def users_members(kind: type) -> dict[str, Any]:
    """The methods and attributes that a class has from users' classes."""
    owners = filter(is_users_class, reversed(kind.__mro__))
    members = {name: it for owner in owners for name, it in vars(owner).items()}
    return {name: members[name] for name in sorted(members) if not name.startswith("__annotat")}


def is_ours(function: object) -> bool:
    return str(getattr(function, "__globals__", {}).get("__name__")).startswith("mrformats.")


def uses_of_argument(function: Any, number: int, methods: tuple[str, ...]) -> set[str]:
    """The attributes taken from it, those of `methods` that get it, and else `PASSED_ON`."""
    if not isinstance(function, FunctionType) or function.__code__.co_argcount <= number:
        return {PASSED_ON}
    code, uses = function.__code__, set()
    name = code.co_varnames[number]
    # A variable that inner functions share is also loaded just to be handed to them.
    load = "LOAD_DEREF" if name in code.co_cellvars else "LOAD_FAST"
    steps = [step for step in _steps(code) if step.opname != "EXTENDED_ARG"]
    for before, step, after in zip(steps[-1:] + steps, steps, steps[1:], strict=False):
        loaded = step.argval if isinstance(step.argval, tuple) else (step.argval,)
        if load not in step.opname or name not in loaded:
            continue
        if loaded[-1] == name and after.opname in _LOADS_MEMBER:
            uses.add(after.argval)
        elif before.opcode in dis.hasname and before.argval in methods and "CALL" in after.opname:
            uses.add(before.argval)
        else:
            uses.add(PASSED_ON)
    return uses


def _steps(code: CodeType) -> Iterator[dis.Instruction]:
    yield from dis.get_instructions(code)
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _steps(constant)


def _changed_names(steps: list[dis.Instruction], kinds: tuple[str, ...] = ("",)) -> set[str]:
    """`kinds` are the endings of the instructions that count."""
    runs = zip(steps, steps[1:], steps[2:], strict=False)
    return {_changed_name(*run) for run in runs if run[0].opname.endswith(kinds)}


def _changed_name(step: dis.Instruction, second: dis.Instruction, third: dis.Instruction) -> str:
    """The `name` in `name = x`, `name.append(x)`, `name[key] = x` or `name[key] += x`; or ""."""
    if second.opname in _LOADS_MEMBER:
        is_changed = second.argval in _MUTATORS
    else:
        copies_pair = (third.opname, third.arg) == ("COPY", 2)
        stores_item = copies_pair or third.opname == "STORE_SUBSCR"
        is_changed = stores_item and second.opname.startswith("LOAD_")
    is_named = step.opname in (*_LOADS_MEMBER, "LOAD_DEREF", "LOAD_GLOBAL")
    return str(step.argval) if step.opname in _STORES or (is_named and is_changed) else ""
