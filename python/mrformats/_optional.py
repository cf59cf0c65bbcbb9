"""The packages of extras, which are loaded on first use and may be missing."""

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
    """As `lazy import`, but if the module is missing its error names the extra."""

    def __init__(self, module: str, extra: str) -> None:
        self._module, self._extra = module, extra

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):  # `pickle` and `inspect` probe for these.
            raise AttributeError(name)
        return getattr(require(self._module, self._extra), name)


def is_instance(value: object, module: str, name: str) -> bool:
    """`isinstance` for a class of an optional package, without importing it."""
    return isinstance(value, getattr(sys.modules.get(module), name, ()))
