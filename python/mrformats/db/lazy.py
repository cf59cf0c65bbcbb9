"""Packages imported on first use, so that the formats can be named without the `db` extra."""

from typing import TYPE_CHECKING, Any

from .._optional import require


class _Lazy:
    def __init__(self, module: str) -> None:
        self._module = module

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):  # Tools that inspect a module probe for such names.
            raise AttributeError(name)
        return getattr(require(self._module, "db"), name)


if TYPE_CHECKING:
    import sqlalchemy as sa
else:
    sa = _Lazy("sqlalchemy")
pa = _Lazy("pyarrow")

__all__ = ["pa", "sa"]
