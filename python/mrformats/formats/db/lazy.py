"""Packages imported on first use, so that the formats can be named without the `db` extra."""

from typing import TYPE_CHECKING

from ..._optional import LazyModule

if TYPE_CHECKING:
    import sqlalchemy as sa
else:
    sa = LazyModule("sqlalchemy", "db")
pa = LazyModule("pyarrow", "db")

__all__ = ["pa", "sa"]
