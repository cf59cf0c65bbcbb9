"""What a user's code reads and what it changes, which tells its options from its counters."""

import dis
from collections.abc import Iterable, Iterator
from contextlib import suppress
from types import CodeType, FunctionType, LazyImportType
from typing import Any

PASSED_ON = "(passed on)"

_STORES = ("STORE_ATTR", "STORE_DEREF", "STORE_GLOBAL")
_LOADS_MEMBER = ("LOAD_ATTR", "LOAD_SUPER_ATTR")
_MUTATORS = ("add", "append", "appendleft", "extend", "insert", "put", "setdefault", "update")


class Code:
    """Some functions and all that they call: methods of `cls`, and functions of their modules."""

    def __init__(self, roots: Iterable[Any], cls: type = object) -> None:
        self.functions: list[FunctionType] = []
        self.names: set[str] = set()  # of the attributes and globals that they use
        self.changed: set[str] = set()  # of those that they assign to or add to
        self._variables: list[tuple[str, Any]] = []
        self._class = cls
        for root in roots:
            self._follow(root)

    def variables(self) -> list[tuple[str, Any]]:
        """The captured variables, globals and class attributes that are only read."""
        return [(name, value) for name, value in self._variables if name not in self.changed]

    def _follow(self, function: Any) -> None:
        for wrapped in ("__func__", "fget", "func"):
            function = getattr(function, wrapped, function)
        if not isinstance(function, FunctionType) or function in self.functions:
            return
        if is_ours(function):
            return
        self.functions.append(function)
        steps = list(_steps(function.__code__))
        self.names.update(step.argval for step in steps if step.opcode in dis.hasname)
        self.changed.update(map(_changed_name, steps, steps[1:], steps[2:], strict=False))
        for name, value in dict(self._variables_of(function, steps)).items():
            if isinstance(value, FunctionType | property | classmethod | staticmethod):
                self._follow(value)
            else:
                self._variables.append((name, value))

    def _variables_of(
        self, function: FunctionType, steps: list[dis.Instruction]
    ) -> Iterator[tuple[str, Any]]:
        cells = zip(function.__code__.co_freevars, function.__closure__ or (), strict=True)
        for name, cell in cells:
            with suppress(ValueError):  # not assigned yet
                yield name, cell.cell_contents
        for step in steps:
            name = step.argval
            if step.opname in _LOADS_MEMBER:
                owners = (vars(base) for base in self._class.__mro__[:-1] if name in vars(base))
                yield from [(name, owner[name]) for owner in owners][:1]
                for owner in (vars(base) for base in self._class.__mro__):  # for `super()`
                    self._follow(owner.get(name))
            elif step.opname == "LOAD_GLOBAL" and name in function.__globals__:
                value = function.__globals__[name]
                if isinstance(value, LazyImportType):  # Otherwise its first use would be a change.
                    value = value.resolve()
                if not isinstance(value, FunctionType) or value.__module__ == function.__module__:
                    yield name, value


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
