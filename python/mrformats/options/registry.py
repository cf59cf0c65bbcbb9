"""Ties a format's class to its short name and its options."""

from collections.abc import Callable, Mapping
from inspect import Parameter, Signature, cleandoc
from typing import Any, NamedTuple

from .declared import REQUIRED, options_in
from .names import hint, plain


class Declaration(NamedTuple):
    name: str  # for the command line, Spark and the core
    options: type
    implied_by: str = ""  # the flag that picks this format on the command line

    def completed(self, owner: object, given: Mapping[str, Any]) -> dict[str, Any]:
        """`given` with the defaults. The core's private options, for tests, start with `_`."""
        options, title = options_in(self.options), type(owner).__name__
        for name in given:
            if name not in options and not name.startswith("_"):
                aliases = {it: own for own in options for it in options[own].spark.split()}
                near = hint(name, options, aliases)
                raise TypeError(f"{title} got an unexpected keyword argument {name!r}{near}")
        values = {name: option.default for name, option in options.items()} | dict(given)
        if missing := [name for name, value in values.items() if value is REQUIRED]:
            raise TypeError(f"{title} needs {missing[0]}")
        return values


class Registry(dict[str, Any]):
    """Classes by their short names."""

    def __init__(self, first_argument: str, meaning: str) -> None:
        self._first = first_argument, meaning

    def declare[Class: type](
        self, name: str, options: type, implied_by: str = ""
    ) -> Callable[[Class], Class]:
        """Registers a class, and gives it what `help()` and a notebook show of its options."""

        def register(cls: Any) -> Any:
            declared = options_in(options)
            lines = [": ".join(self._first), *(f"{it}: {declared[it].help}" for it in declared)]
            cls.__doc__ = "\n    ".join([f"{cleandoc(cls.__doc__ or '')}\n\nArgs:", *lines])
            defaults = ((it, declared[it].default) for it in declared)
            cls.__init__.__signature__ = Signature(
                [Parameter(it, Parameter.POSITIONAL_OR_KEYWORD) for it in ("self", self._first[0])]
                + [_keyword(it, default) for it, default in defaults]
            )
            cls._declaration = Declaration(name, options, implied_by)
            if name:
                self[name] = cls
            return cls

        return register

    def find(self, typed: str) -> Any:
        """By its short name or the start of its own, in any case, with or without hyphens."""
        for name, cls in self.items():
            if len(plain(typed)) >= len(plain(name)) and plain(cls.__name__).startswith(
                plain(typed)
            ):
                return cls
        raise ValueError(f"one of {', '.join(self)}")


def _keyword(name: str, default: object) -> Parameter:
    shown = Parameter.empty if default is REQUIRED else default
    return Parameter(name, Parameter.KEYWORD_ONLY, default=shown)


INPUTS = Registry("paths", "one or a list of files, folders, globs, comma lists, URLs, or -")
OUTPUTS = Registry("path", "the output folder")
