"""SQLAlchemy, imported on first use, so that the formats can be named without the `db` extra."""

from typing import TYPE_CHECKING

from .._optional import require

if TYPE_CHECKING:
    import sqlalchemy as sa
else:

    class _SQLAlchemy:
        def __getattr__(self, name):
            return getattr(require("sqlalchemy", "db"), name)

    sa = _SQLAlchemy()

__all__ = ["sa"]
