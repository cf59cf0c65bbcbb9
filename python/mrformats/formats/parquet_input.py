"""The format that reads Parquet."""

from collections.abc import Iterable
from functools import cached_property
from os import PathLike
from typing import Any, Self, Unpack

from .._native import Files
from ..options import declared
from ..options.registry import INPUTS
from ..source.parquet.decoder import Decoder
from ..source.parquet.source import ParquetSource, no_column
from ..source.protocol import Source
from ..source.tables import pa
from .files import Paths, _BuiltIn


@INPUTS.declare("parquet", declared.RowOptions)
class ParquetInputFormat(_BuiltIn):
    """The rows of Parquet files, as `(number in the file, dict)`. Splits hold whole row groups."""

    def __init__(self, paths: Paths, **options: Unpack[declared.RowOptions]) -> None:
        values = self._declaration.completed(self, options)
        own = declared.options_in(declared.RowOptions).keys() - declared.FileOptions.__annotations__
        self._row_options = _checked(**{name: values.pop(name) for name in sorted(own)})
        if values["compression"] not in ("infer", None):
            raise ValueError("a Parquet file names its own codec; leave compression out")
        if values["growing"]:
            raise ValueError("a Parquet file ends in its footer, so it cannot be growing")
        self._listed_files = Files("parquet", paths, values | {"compression": None})
        if self._listed_files.is_stream:
            raise ValueError("Parquet is read from its end, so it cannot come from a pipe")
        if self._row_options["schema"] is not None or self._row_options["columns"]:
            self._source_over(self._listed_files).check_names()

    def _source_over(self, files: Files) -> ParquetSource:
        names, schema = self._row_options["columns"], self._row_options["schema"]
        if schema is not None:
            schema = pa.schema([schema.field(name) for name in names or schema.names])
        decoder = Decoder(
            files,
            names=names if schema is None else tuple(schema.names),
            schema=schema,
            adds_partitions=self._row_options["partitions"],
            skips_records=self._row_options["on_bad_record"] == "skip",
            skips_files=files.options["on_bad_file"] == "skip",
            threads=files.options["threads"],
        )
        return ParquetSource(decoder)

    @cached_property
    def _built_in_source(self) -> Source:  # type: ignore[override]
        files = self._listed_files
        # What follows a fault is skipped, which only a reader from the file's start can know.
        may_cut = files.options["on_bad_file"] != "skip"
        flags = [may_cut and bool(self.is_splittable(path)) for path, _ in files.listing()]
        return self._source_over(files.cutting(flags))

    def _chosen_source(self) -> Source:
        source = super()._chosen_source()
        source.columns = self._built_in_source.columns  # A subclass's records are rows too.
        return source

    def splittable(self, path: str | PathLike[str]) -> Self:
        """The format itself: Parquet is cut at its row groups, whatever its codec."""
        return self

    def _chosen_options(self) -> dict[str, Any]:
        options = declared.options_in(declared.RowOptions)
        own = {name: it for name, it in self._row_options.items() if it != options[name].default}
        if "schema" in own:
            own["schema"] = {field.name: str(field.type) for field in own["schema"]}
        return {
            name: it for name, it in super()._chosen_options().items() if name != "compression"
        } | own


def _checked(columns: Any, schema: Any, partitions: Any, on_bad_record: Any) -> dict[str, Any]:
    if not isinstance(partitions, bool):
        raise TypeError(f"partitions must be True or False, not {type(partitions).__name__}")
    if on_bad_record not in ("raise", "skip"):
        raise ValueError(f'on_bad_record must be "raise" or "skip", not {on_bad_record!r}')
    if schema is not None:
        if not hasattr(schema, "__arrow_c_schema__"):
            raise TypeError(f"schema must be an Arrow schema, not {type(schema).__name__}")
        schema = pa.schema(schema).remove_metadata()
        _names("schema", schema.names)
    if columns is not None:
        columns = _names("columns", columns)
        for name in columns if schema is not None else ():
            if name not in schema.names:
                raise ValueError(no_column("the schema", name, schema.names))
    return {
        "columns": columns,
        "schema": schema,
        "partitions": partitions,
        "on_bad_record": on_bad_record,
    }


def _names(option: str, given: Any) -> tuple[str, ...]:
    is_list = isinstance(given, Iterable) and not isinstance(given, str)
    names = tuple(given) if is_list else (None,)
    if not all(isinstance(name, str) for name in names):
        raise TypeError(f"{option} must be a list of names, not {given!r:.80}")
    if not names or len(set(names)) < len(names):
        raise ValueError(f"{option} must name at least one field, and each once")
    return tuple(map(str, names))
