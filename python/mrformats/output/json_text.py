"""Values of Arrow's JSON type, which come as text, but are to be written as what they spell."""

from collections.abc import Callable, Iterator
from typing import Any

from ..errors import InputError
from ..source.files import FileSource
from ..source.kinds import holds
from ..source.parquet.source import OverFileParts
from ..source.protocol import Source
from ..source.tables import pa
from .rows import is_custom

type Loads = Callable[[str], Any]


def json_fields(schema: Any) -> dict[str, Any]:
    """The types of those fields that hold JSON text somewhere."""
    return {field.name: field.type for field in schema if holds(field.type, _is_json)}


def json_fields_of(source: Source) -> dict[str, Any]:
    """The same, as far as all the inputs of a source state them alike."""
    if not source.has_rows or is_custom(source):
        return {}
    schemas = list(_stated_schemas(source))
    if any(schema is None for schema in schemas):
        return {}
    return {
        name: kind
        for schema in schemas
        for name, kind in json_fields(schema).items()
        if all(name not in other.names or other.field(name).type == kind for other in schemas)
    }


def _stated_schemas(source: Source) -> Iterator[Any]:
    if isinstance(source, FileSource):
        yield None if source.is_sampled else source.schema()
    elif isinstance(source, OverFileParts):
        try:
            yield source.row_schema()
        except TypeError, InputError:  # JSON needs no one schema, and the reader tells of damage.
            yield None
    else:
        for parent in source.parents:
            yield from _stated_schemas(parent)


def with_json_parsed(row: Any, fields: dict[str, Any], loads: Loads) -> Any:
    if not isinstance(row, dict):
        return row
    row = row.copy()
    for name in fields.keys() & row.keys():
        try:
            row[name] = _parsed(row[name], fields[name], loads)
        except (ValueError, RecursionError) as error:
            raise ValueError(f"field {name!r} holds text that is not JSON: {error}") from None
    return row


def _is_json(kind: Any) -> bool:
    return getattr(kind, "extension_name", None) == "arrow.json"


def _parsed(value: Any, kind: Any, loads: Loads) -> Any:
    if value is None or not holds(kind, _is_json):
        return value
    if _is_json(kind):
        return loads(value)
    if pa.types.is_struct(kind):
        kinds = {field.name: field.type for field in kind}
        return {name: _parsed(item, kinds[name], loads) for name, item in value.items()}
    if pa.types.is_map(kind):
        return {key: _parsed(item, kind.item_type, loads) for key, item in value.items()}
    return [_parsed(item, kind.value_type, loads) for item in value]
