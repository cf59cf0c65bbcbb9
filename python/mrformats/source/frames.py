"""An Arrow table as a pandas frame, with every value as it was."""

from typing import Any

from .._optional import LazyModule
from .fitting import family
from .kinds import holds, to_python
from .tables import pa

pandas = LazyModule("pandas", "pandas")
pc = LazyModule("pyarrow.compute", "arrow")


def to_pandas(table: Any) -> Any:
    own = {at: column for at, column in enumerate(table.columns) if _would_change(column)}
    for at in own:
        table = table.set_column(at, table.field(at).name, pa.nulls(len(table)))
    frame = table.to_pandas()
    for at, column in own.items():
        frame.isetitem(at, _exact(column))
    return frame


def _would_change(column: Any) -> bool:
    """pyarrow makes floats of integers beside a null, and nested times lose their zone or type."""
    types = pa.types
    if types.is_integer(column.type):
        return bool(column.null_count)
    if not types.is_nested(column.type):
        return False
    if family(column.type) == "list" and not types.is_map(column.type):
        items = pc.list_flatten(column)
        return family(items.type) == "instant" or _would_change(items)
    return holds(column.type, lambda it: family(it) in ("integer", "timestamp", "instant", "list"))


def _exact(column: Any) -> Any:
    if pa.types.is_integer(column.type):
        nullable = str(column.type).replace("u", "U").replace("i", "I")
        return pandas.api.types.pandas_dtype(nullable).__from_arrow__(column)
    return pandas.Series(to_python(column, column.type), dtype=object)
