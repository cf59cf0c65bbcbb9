"""Importing packages that only an extra installs."""

from __future__ import annotations

import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any


def require(module: str, extra: str) -> Any:
    """Imports `module`, or raises an `ImportError` that names the extra to install."""
    try:
        __import__(module)  # `importlib` is slower, and one more module to load
        return sys.modules[module]
    except ModuleNotFoundError as error:
        raise ModuleNotFoundError(
            f"this needs {module} ({error}): pip install 'mrformats[{extra}]'", name=error.name
        ) from error
