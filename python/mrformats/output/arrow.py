"""Records to be written that come as Arrow."""

from collections.abc import Iterator
from typing import Any

from .._optional import is_instance
from ..source.protocol import HasSource, RecordReader
from ..source.tables import pa

_ROWS_AT_ONCE = 8192


def arrow_stream(records: Any) -> Any:
    """`records` as an Arrow stream, or `None` if they are to be iterated.

    Our own formats and readers are iterated, because Arrow would turn their errors into strings
    and coerce a user's mixed values to one type.
    """
    if is_instance(records, "pandas", "DataFrame"):
        # Arrow would put an index last, or leave it out, depending on its values.
        named = [name for name in records.index.names if name not in (None, *records.columns)]
        return (records.reset_index(named) if named else records).reset_index(drop=True)
    if is_instance(records, "polars", "DataFrame"):
        for name in (name for name, kind in records.schema.items() if kind.is_object()):
            raise TypeError(f"column {name!r} holds Python objects, which Arrow gives as addresses")
    if isinstance(records, HasSource | RecordReader):
        return None
    if hasattr(records, "__arrow_c_stream__"):
        return records
    if hasattr(type(records), "columns") and hasattr(type(records), "dtypes"):
        # Iterating a data frame gives its columns' names.
        raise TypeError(
            f"this {type(records).__name__} is not an Arrow stream: "
            "pass its to_bag(), compute() or collect()"
        )
    return None


class OpenedStream:
    """Hands on a stream that was already asked for, since some sources give theirs only once."""

    def __init__(self, table: Any) -> None:
        self.capsule = table.__arrow_c_stream__()

    def __arrow_c_stream__(self, requested_schema: object = None) -> object:
        return self.capsule


def arrow_batches(stream: object) -> Any:
    """A `pyarrow.RecordBatchReader` of an Arrow stream."""
    try:
        return pa.RecordBatchReader.from_stream(stream)
    except pa.ArrowInvalid as error:
        raise TypeError(f"an Arrow stream of records must be a table: {error}") from None


def arrow_rows(stream: object) -> Iterator[tuple[Any, ...]]:
    """The rows of an Arrow stream as tuples of Python objects, with maps as dicts."""
    for whole in arrow_batches(stream):
        for start in range(0, len(whole), _ROWS_AT_ONCE):
            columns = whole.slice(start, _ROWS_AT_ONCE).columns
            yield from zip(*map(python_values, columns), strict=True)


def python_values(column: Any) -> list[Any]:
    values: list[Any] = column.to_pylist(maps_as_pydicts="strict")
    if not getattr(column.type, "extension_name", "").startswith("pandas."):
        return values
    # For pandas' periods and intervals, pyarrow gives only the numbers that are stored.
    objects = column.type.to_pandas_dtype().__from_arrow__(column)
    return [None if value is None else it for value, it in zip(values, objects, strict=True)]
