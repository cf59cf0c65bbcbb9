"""Packages that are loaded on first use: those of an extra, and those that are slow to import."""

import sys
from importlib import import_module
from typing import Any


def require(module: str, extra: str) -> Any:
    """Imports `module`, or raises an `ImportError` that names the extra to install."""
    try:
        return import_module(module)
    except ModuleNotFoundError as error:
        raise ModuleNotFoundError(
            f"this needs {module} ({error}): pip install 'mrformats[{extra}]'", name=error.name
        ) from error


class LazyModule:
    """Stands for a module, which is imported when one of its names is first asked for."""

    def __init__(self, module: str, extra: str | None = None) -> None:
        self._module, self._extra = module, extra

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):  # `pickle` and `inspect` probe for these.
            raise AttributeError(name)
        module = require(self._module, self._extra) if self._extra else import_module(self._module)
        return getattr(module, name)


def is_instance(value: object, module: str, name: str) -> bool:
    """`isinstance` for a class of an optional package, without importing it."""
    return isinstance(value, getattr(sys.modules.get(module), name, ()))
