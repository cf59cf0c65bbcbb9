"""PostgreSQL to Arrow through ADBC's binary COPY, and Arrow to the CSV that COPY takes."""

from collections.abc import Callable, Generator
from contextlib import ExitStack, suppress
from functools import cache
from threading import Event
from typing import Any

from ..._optional import require
from .arrow import decimal_type, misfit
from .forks import in_this_process
from .lazy import pa
from .postgres_types import TEXT_CODES
from .query import Query
from .splits import DBSplit
from .statements import Bound, Statement
from .waiting import interruptibly

_BATCH_BYTES = 2 << 20
_CSV_FAMILIES = ("null", "boolean", "integer", "floating", "decimal", "date", "time", "timestamp")


@cache
def _types() -> dict[str, Any]:
    return {
        "bool": pa.bool_(),
        "int2": pa.int16(),
        "int4": pa.int32(),
        "int8": pa.int64(),
        "float4": pa.float32(),
        "float8": pa.float64(),
        "text": pa.string(),
        "varchar": pa.string(),
        "bytea": pa.binary(),
        "date": pa.date32(),
        "time": pa.time64("us"),
        "timestamp": pa.timestamp("us"),
        "timestamptz": pa.timestamp("us", "UTC"),
    }


def schema_of(query: Query) -> Any:
    """Types that Arrow lacks become text. Nothing is rounded or flattened."""
    database = query.database
    with database.connect() as connection:

        def survey(aggregates: str) -> Any:
            return database.run(connection, f"SELECT {aggregates} ", *query.rows()).one()

        sql = f"SELECT {database.quote_all(query.columns)} "
        description: Any = database.run(connection, sql, *query.rows("false")).cursor.description
        return pa.schema(
            (column.name, _arrow_type(column, database.quote(column.name), survey))
            for column in description
        )


def _arrow_type(column: Any, name: str, survey: Callable[[str], Any]) -> Any:
    """Where the declaration does not settle the type, `survey` looks at the values."""
    info = require("psycopg.postgres", "db").types.get(column.type_code)
    if not info or info.name not in (*_types(), "numeric", "interval"):
        return pa.string()
    if info.oid != column.type_code:  # an array
        is_flat = info.name in _types() and survey(f"MAX(array_ndims({name}))")[0] in (1, None)
        return pa.list_(_types()[info.name]) if is_flat else pa.string()
    if info.name == "interval":  # A month has no length.
        has_months = survey(f"bool_or(date_trunc('month', {name}) <> interval '0')")[0]
        return pa.string() if has_months else pa.duration("us")
    if info.name != "numeric":
        return _types()[info.name]
    if column.precision:
        return decimal_type(column.precision, column.scale)
    largest, scale = survey(f"COALESCE(MAX(ABS({name})), 0), COALESCE(MAX(scale({name})), 0)")
    if not largest.is_finite():
        return pa.string()
    return decimal_type(max(38, scale + max(0, largest.adjusted() + 1)), scale)


def batches(query: Query, split: DBSplit, schema: Any, stop: Event) -> Generator[Any]:
    connections: list[Any] = []

    def cancel() -> None:
        for connection in connections:
            connection.cancel()

    read = _batches(query, split, schema, connections)
    return in_this_process(interruptibly(read, stop, cancel))


def _batches(query: Query, split: DBSplit, schema: Any, connections: list[Any]) -> Generator[Any]:
    """Any step may block in libpq. The connection is in `connections` while it is open."""
    manager = require("adbc_driver_manager", "db")
    driver = require("adbc_driver_postgresql", "db")
    database = query.database
    with database.errors(manager.Error, OSError, pa.ArrowException), ExitStack() as stack:
        _, options = database.engine.dialect.create_connect_args(database.url)
        options = {**options, "context": None, "client_encoding": "UTF8"}
        address = require("psycopg.conninfo", "db").make_conninfo(**options)
        server = stack.enter_context(driver.connect(address))
        connection = stack.enter_context(manager.AdbcConnection(server))
        statement = stack.enter_context(manager.AdbcStatement(connection))
        connections.append(connection)
        stack.callback(connections.clear)
        for setup in database.session_setup:
            statement.set_sql_query(setup)
            statement.execute_update()
        statement.set_options(**{"adbc.postgresql.batch_size_hint_bytes": str(_BATCH_BYTES)})
        statement.set_sql_query(_with_literals(query.select(split, _selected(query, schema))))
        stream, _ = statement.execute_query()
        reader = stack.enter_context(pa.RecordBatchReader.from_stream(stream))
        for batch in reader:
            yield pa.record_batch(
                list(map(_fitted, batch.columns, schema, strict=False)), schema=schema
            )


def _selected(query: Query, schema: Any) -> str:
    """The columns, under aliases so that ORDER BY still means the stored ones."""
    expressions: list[str] = []
    for field in schema:
        column = query.database.quote(field.name)
        if field.type == pa.string() and query.type_codes[field.name] not in TEXT_CODES:
            column += "::text"
        elif pa.types.is_duration(field.type):
            column = f"(EXTRACT(EPOCH FROM {column}) * 1000000)::bigint"
        expressions.append(f"{column} AS mrformats_{len(expressions)}")
    return ", ".join(expressions)


def _fitted(array: Any, field: Any) -> Any:
    try:
        # ADBC gives a numeric as text, under an extension type.
        array = getattr(array, "storage", array).cast(field.type)
    except pa.ArrowInvalid as error:
        raise misfit(field, error) from None
    values = array.flatten() if pa.types.is_list(field.type) else array
    if pa.types.is_date(values.type) or pa.types.is_timestamp(values.type):
        # When ADBC moves the epoch, both infinities end up below any real time.
        bits = values.type.bit_width
        least = require("pyarrow.compute", "db").min(values.view(f"int{bits}")).as_py()
        if least is not None and least < -(2 ** (bits - 2)):
            raise misfit(field, "infinity")
    return array


def _with_literals(statement: Statement) -> str:
    """COPY takes no parameters, so psycopg quotes the cuts."""
    literal = require("psycopg.sql", "db").Literal
    return "".join(
        f" {literal(part.value).as_string()}" if isinstance(part, Bound) else part
        for part in statement
    )


def as_csv(batch: Any, are_integers: list[bool]) -> memoryview | None:
    """The batch as COPY reads it, or `None` if a column has no CSV form."""
    csv = require("pyarrow.csv", "db")
    kinds = pa.types
    columns = []
    for column, is_integer in zip(batch.columns, are_integers, strict=True):
        if kinds.is_dictionary(column.type) and column.type.value_type != pa.string_view():
            column = column.dictionary_decode()
        kind = column.type
        if kind in (pa.string(), pa.large_string(), pa.string_view()):
            column = column.cast(pa.string())
        elif is_integer and kinds.is_floating(kind):
            with suppress(pa.ArrowInvalid):  # The server reports a fraction better.
                column = column.cast(pa.int64())
        elif not any(getattr(kinds, f"is_{family}")(kind) for family in _CSV_FAMILIES):
            return None
        columns.append(column)
    sink = pa.BufferOutputStream()
    # Text is always quoted and NULL never is, which is how COPY tells them apart.
    options = csv.WriteOptions(include_header=False)
    csv.write_csv(pa.record_batch(columns, names=batch.schema.names), sink, options)
    return memoryview(sink.getvalue()).cast("B")
