"""Fields as folders, such as `day=2027-01-04`, as Spark and Hive write them."""

import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from datetime import date, datetime, time
from decimal import Decimal
from enum import Enum
from functools import lru_cache
from typing import Any
from uuid import UUID
lazy from urllib.parse import unquote

from .._native import read_whole
from .._optional import LazyModule, is_instance
from ..source.tables import pa
from .arrow import arrow_batches, python_values
from .committer import SUCCESS, FileOutputCommitter

pc = LazyModule("pyarrow.compute", "arrow")

_NULL = "__HIVE_DEFAULT_PARTITION__"
# What Hive escapes, and then the first and last characters that would make readers skip a name.
_ESCAPED = re.compile(
    r"""[\x00-\x1f"#%'*/:=?\\\x7f{\[\]^]|^[._]|(?<=\._COPYING)_\Z|(?<=_\$folder)\$\Z"""
)
_LONGEST_NAME = 255  # in bytes, on most file systems
_ROWS_AT_ONCE = 1 << 16
_ANY_ROW = "partitioned"
_IN_VALUE = (
    ": it is inside 'value', since a pair becomes the fields 'key' and 'value'. "
    "Write the values alone"
)


class Partitions:
    """Names the file of each row that one writer gets, and takes those fields out of the row."""

    def __init__(self, output: str, fields: Sequence[str]) -> None:
        self._output, self._fields = output, fields
        self._has_rows = False
        self._unseen, self._in_value = set(fields), set[str]()

    def named_row(self, row: Mapping[Any, Any]) -> tuple[str, dict[Any, Any]]:
        """A field that the row lacks counts as `None`."""
        rest, self._has_rows = dict(row), True
        if self._unseen:
            self._unseen.difference_update(rest)
            if isinstance(value := rest.get("value"), Mapping):
                self._in_value.update(field for field in self._unseen if field in value)
        folders = [self._folder(field, rest.pop(field, None)) for field in self._fields]
        return "/".join([*folders, "part"]), rest

    def named_tables(self, stream: Any) -> Iterator[Any]:
        """Batches whose first column is the name. There is one at least, for its schema."""
        batches = arrow_batches(stream)
        names = batches.schema.names
        for field in self._fields:
            if names.count(field) != 1:
                value = batches.schema.field("value").type if names.count("value") == 1 else None
                hint = _IN_VALUE if field in getattr(value, "names", ()) else ""
                cause = f"partition_by needs one {field!r} among {names}{hint}"
                raise ValueError(f"{self._output}: {cause}")
        kept = [at for at, name in enumerate(names) if name not in self._fields]
        yield self._named(_no_rows(batches.schema), kept)
        for batch in batches:
            for start in range(0, len(batch), _ROWS_AT_ONCE):
                yield self._named(batch.slice(start, _ROWS_AT_ONCE), kept)

    def _named(self, batch: Any, kept: list[int]) -> Any:
        folders = [self._folders(field, batch.column(field)) for field in self._fields]
        names = pc.binary_join_element_wise(*folders, "part", "/")
        return batch.select(kept).add_column(0, "name", names)

    def _folders(self, field: str, column: Any) -> Any:
        values, places = _distinct(column)
        folders = pa.array([self._folder(field, it) for it in values], pa.string())
        return folders if places is None else folders.take(places)

    def _folder(self, field: str, value: Any) -> str:
        try:
            return _folder(field, _text(value))
        except (TypeError, ValueError) as error:
            kind = TypeError if isinstance(error, TypeError) else ValueError
            raise kind(f"{self._output}: field {field!r} cannot be a folder: {error}") from None

    def report(self, committer: FileOutputCommitter) -> None:
        """Tells the job which fields were met, since one task's rows may well all lack one."""
        if self._has_rows:
            notes = {_ANY_ROW: "yes"}
            for at, field in enumerate(self._fields):
                if field not in self._unseen:
                    notes[f"field-{at}"] = "yes"
                elif field in self._in_value:
                    notes[f"in-value-{at}"] = "yes"
            committer.add_notes(notes)

    def check_job(self, notes: Mapping[str, str]) -> None:
        for at, field in enumerate(self._fields):
            if _ANY_ROW in notes and f"field-{at}" not in notes:
                hint = _IN_VALUE if f"in-value-{at}" in notes else ""
                cause = f"partition_by names {field!r}, which no row has{hint}"
                raise ValueError(f"{self._output}: {cause}")


class OwnFolders:
    """The partition that an output is of a larger one, whose files leave out those fields."""

    def __init__(self, output: str, values: dict[str, str | None]) -> None:
        self._output, self.values = output, values

    @classmethod
    def of(cls, output: str, storage_options: dict[str, str]) -> OwnFolders | None:
        """Elsewhere a name such as `rate=0.1` is only a name."""
        above, passed, values = output, dict[str, str | None](), dict[str, str | None]()
        while True:
            above, _, name = above.rpartition("/")
            field, equals, text = name.partition("=")
            if not (field and equals and above) or above.endswith(":/"):
                return cls(output, values) if values else None
            passed.setdefault(unquote(field), None if text == _NULL else unquote(text))
            with suppress(PermissionError):
                if read_whole(f"{above}/{SUCCESS}", storage_options) is not None:
                    values = passed.copy()
                    _refuse_unescaped(output, output.removeprefix(above))

    def row(self, row: Mapping[Any, Any]) -> dict[Any, Any]:
        rest = dict(row)
        for field in self.values:
            if field in rest:
                self._check(field, rest.pop(field))
        return rest

    def tables(self, stream: Any, has_names: bool) -> Iterator[Any]:
        """There is one at least, for its schema."""
        batches = arrow_batches(stream)
        names = batches.schema.names
        own = [at for at in range(has_names, len(names)) if names[at] in self.values]
        kept = [at for at in range(len(names)) if at not in own]
        yield _no_rows(batches.schema).select(kept)
        for batch in batches:
            for at in own:
                for value in _distinct(batch.column(at))[0]:
                    self._check(names[at], value)
            yield batch.select(kept)

    def _check(self, field: str, value: Any) -> None:
        with suppress(TypeError):
            if _text(value) == self.values[field]:
                return
        raise ValueError(
            f"{self._output}: field {field!r} holds {value!r:.80}, "
            f"but the folder is for {self.values[field]!r}"
        )


def _refuse_unescaped(output: str, folders: str) -> None:
    """`at=10:00` would be a second folder for the rows of `at=10%3A00`."""
    for field, _, text in (name.partition("=") for name in folders.split("/")):
        if "%" not in text and text != _NULL and _escaped_value(text) != text:
            raise ValueError(f"{output}: that partition's folder is {_folder(field, text)!r}")


def _no_rows(schema: Any) -> Any:
    return pa.record_batch([pa.nulls(0, field.type) for field in schema], schema=schema)


def _distinct(column: Any) -> tuple[list[Any], Any]:
    """The values, and the place of each row's among them, or `None` if there is one for each."""
    try:
        encoded = column.dictionary_encode()
        values, used = encoded.dictionary, pc.unique(encoded.indices)
        if pa.types.is_string_view(values.type):  # Polars' text, which `take` refuses
            values = values.cast(pa.large_string())
        return python_values(values.take(used)), pc.index_in(encoded.indices, used)
    except pa.ArrowNotImplementedError:
        return python_values(column), None


def _text(value: Any) -> str | None:
    if type(value) is str or value is None:
        return value
    if isinstance(value, Enum):
        return _text(value.value)
    if isinstance(value, str):
        return str.__str__(value)
    if isinstance(value, bool):
        return str(value).lower()
    if is_instance(value, "numpy", "datetime64"):
        return None if value != value else str(value).replace("T", " ")
    if is_instance(value, "numpy", "generic") and value.dtype.kind in "biuf":
        return str(value).lower() if value.dtype.kind != "f" else _float_text(float(value))
    if isinstance(value, float):
        return _float_text(value)
    if isinstance(value, datetime) and value != value:  # pandas' NaT
        return None
    if isinstance(value, int | Decimal | date | time | UUID):
        return str(value)
    raise TypeError(f"it holds a {type(value).__name__}")


def _float_text(number: float) -> str:
    text = repr(number)
    return {"nan": "NaN", "inf": "Infinity", "-inf": "-Infinity"}.get(text, text)


@lru_cache(4096)
def _folder(field: str, text: str | None) -> str:
    if text == "":
        raise ValueError("it holds empty text, and Spark refuses such a folder; map it to None")
    name = _escaped(field) + "=" + (_NULL if text is None else _escaped_value(text))
    if len(name.encode()) > _LONGEST_NAME:
        raise ValueError(f"{name[:40]!r}... is longer than {_LONGEST_NAME} bytes")
    return name


def _escaped(text: str) -> str:
    return _ESCAPED.sub(lambda found: f"%{ord(found[0]):02X}", text)


def _escaped_value(text: str) -> str:
    """A value does not start its folder's name. Text that spells the name of `None` is not it."""
    return _escaped(text) if text == _NULL else _escaped(f"x{text}")[1:]
