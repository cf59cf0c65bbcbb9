"""Importing packages that only an extra installs."""

from __future__ import annotations

from importlib import import_module

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any


def require(module: str, extra: str) -> Any:
    """Imports `module`, or raises an `ImportError` that names the extra to install."""
    try:
        return import_module(module)
    except ModuleNotFoundError as error:
        raise ModuleNotFoundError(
            f"this needs {module} ({error}): pip install 'mrformats[{extra}]'", name=error.name
        ) from error
