"""The fields of a Parquet file that pyarrow's reader does not give as they are meant."""

import json
from collections.abc import Iterable, Iterator
from typing import Any

from ..kinds import with_leaves
from ..tables import pa

type Steps = tuple[str, ...]


def in_utc(fields: Iterable[Any], is_instant: Iterator[bool]) -> Any:
    """A schema with a zone for the timestamps that are flagged. Each stored column has a flag."""

    def zoned(kind: Any) -> Any:
        if isinstance(kind, pa.BaseExtensionType):
            with_leaves(kind.storage_type, zoned)  # Passes over its flags.
            return kind
        is_flagged = next(is_instant, False) and pa.types.is_timestamp(kind)
        return pa.timestamp(kind.unit, "UTC") if is_flagged else kind

    return pa.schema([field.with_type(with_leaves(field.type, zoned)) for field in fields])


def named_ranges(schema: Any, row_count: int) -> dict[str, range]:
    """pandas stores an index of evenly spaced numbers only as a note of its ends."""
    found = {}
    try:
        for index in json.loads(schema.metadata[b"pandas"])["index_columns"]:
            if isinstance(index, dict) and index["kind"] == "range" and index["name"] is not None:
                numbers, name = range(index["start"], index["stop"], index["step"]), index["name"]
                fits = max(abs(numbers.start), abs(numbers.stop)) < 2**63
                # The pieces of a table inherit its note, which then says nothing about their rows.
                if fits and len(numbers) == row_count and str(name) not in schema.names:
                    found[str(name)] = numbers
    except KeyError, TypeError, ValueError, OverflowError, RecursionError:
        return {}
    return found


def find(fields: Iterable[Any], name: str) -> tuple[Steps, Any] | None:
    """The way to the field that a name such as `meta.n` means, and that field under the name."""
    by_name = {field.name: field for field in fields}
    if name in by_name:
        return (name,), by_name[name]
    for outer, field in by_name.items():
        is_inside = name.startswith(f"{outer}.") and pa.types.is_struct(field.type)
        if is_inside and (found := find(field.type, name[len(outer) + 1 :])):
            return (outer, *found[0]), pa.field(name, found[1].type)
    return None


def column_at(rows: Any, steps: Steps) -> Any:
    column = rows[steps[0]]
    for step in steps[1:]:
        column = column.flatten()[column.type.get_all_field_indices(step)[-1]]
    return column
