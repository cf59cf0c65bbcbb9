"""Arrow from a driver's rows, for databases with no columnar path."""

import datetime
import decimal
import json
from collections.abc import Generator, Sequence
from contextlib import closing, suppress
from typing import Any

from .lazy import pa, sa
from .query import Query
from .splits import DBSplit

_TYPES = {
    bool: "bool",
    int: "int64",
    float: "float64",
    bytes: "binary",
    datetime.date: "date32",
    datetime.datetime: "timestamp[us]",
    datetime.time: "time64[us]",
    datetime.timedelta: "duration[us]",
}


def decimal_type(precision: int, scale: int) -> Any:
    """The narrowest Arrow decimal that holds these digits, or else text."""
    whole, scale = max(precision - scale, 0), max(scale, 0)
    precision = max(whole + scale, 1)
    if precision > 76:
        return pa.string()
    return (pa.decimal128 if precision <= 38 else pa.decimal256)(precision, scale)


def sampled_schema(query: Query) -> Any:
    """Each column's type from its first value, or from its declaration if it has none."""
    database = query.database
    with database.connect() as connection:
        sql = f"SELECT {database.quote_all(query.columns)} "
        description = database.run(connection, sql, *query.rows("1 = 0")).cursor.description
        declared = database.declared_types(connection, query.table) if query.table else {}
    fields = []
    for name, (*_, precision, scale, _) in zip(query.columns, description, strict=True):
        value = _first_value(query, name)
        kind: type = type(value)
        if value is None:
            with suppress(KeyError, NotImplementedError):
                kind = declared[name].python_type
        if kind is decimal.Decimal and precision:
            precision = getattr(declared.get(name), "precision", None) or precision
            arrow_type = decimal_type(precision, scale or 0)
        elif kind is int and _is_unsigned_bigint(declared.get(name)):
            arrow_type = pa.uint64()
        elif isinstance(value, datetime.datetime) and value.tzinfo:
            arrow_type = pa.timestamp("us", "UTC")
        else:
            arrow_type = pa.type_for_alias(_TYPES.get(kind, "string"))
        fields.append((name, arrow_type))
    return pa.schema(fields)


def _is_unsigned_bigint(declared: Any) -> bool:
    return isinstance(declared, sa.BigInteger) and getattr(declared, "unsigned", False)


def _first_value(query: Query, name: str) -> Any:
    column = query.database.quote(name)
    sql = [f"SELECT {column} ", *query.rows(f"{column} IS NOT NULL")]
    with closing(query.database.stream(sql)) as chunks:
        return next(chunks, [[None]])[0][0]


def converted_batches(query: Query, split: DBSplit, schema: Any) -> Generator[Any]:
    with closing(query.database.stream(query.select(split))) as chunks:
        for rows in chunks:
            yield batch_of_rows(rows, schema)


def batch_of_rows(rows: Sequence[Sequence[Any]], schema: Any) -> Any:
    columns = zip(*rows, strict=True) if rows else [()] * len(schema)
    return pa.record_batch(list(map(_array, columns, schema, strict=False)), schema=schema)


def _array(values: Sequence[Any], field: Any) -> Any:
    try:
        if field.type in (pa.string(), pa.binary()):
            with suppress(pa.ArrowTypeError):
                return pa.array(values, field.type)
            values = list(map(_text, values))
        elif field.type == pa.int64():
            # Asked for integers, pyarrow would cut off fractions; a cast refuses to.
            return pa.array(values).cast(field.type)
        return pa.array(values, field.type)
    except (pa.ArrowException, OverflowError) as error:
        raise misfit(field, error) from None


def _text(value: Any) -> str | bytes | None:
    if isinstance(value, dict | list):
        return json.dumps(value, ensure_ascii=False, default=str)
    return value if isinstance(value, bytes | None) else str(value)


def misfit(field: Any, cause: object) -> ValueError:
    return ValueError(
        f"column {field.name!r} has a value that Arrow's {field.type} cannot hold ({cause}): "
        "cast it in a query, or iterate over the rows"
    )
