"""The formats that read other formats."""

from collections.abc import Callable, Iterable
from typing import Any, Literal

from ..format import InputFormat
from ..source.protocol import source_of
from ..verbs.mapping import Mapper
from ..verbs.merge_join import MergeJoin
from ..verbs.union import Union

_OPS = ("inner", "outer", "override")


class MultipleInputs(InputFormat):
    """The records of each `(format, mapper)` in turn: Hadoop's `DelegatingInputFormat`.

    `mapper(key, value)` yields any number of records; a mapper of `None` passes them on.
    """

    def __init__(
        self, inputs: Iterable[tuple[InputFormat, Callable[..., Iterable[Any]] | None]]
    ) -> None:
        if isinstance(inputs, InputFormat):
            raise TypeError("MultipleInputs takes a list of (format, mapper) pairs")
        entries = list(map(_checked, inputs))
        self._built_in_source = Union(type(self), ((source_of(it), m) for it, m in entries))
        self._arguments = repr(entries)

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self._arguments})"


def _checked(entry: Any) -> tuple[InputFormat, Mapper | None]:
    match entry:
        case (InputFormat() as fmt, mapper) if mapper is None or callable(mapper):
            return fmt, None if mapper is None else Mapper(mapper)
    raise TypeError(f"expected (format, mapper or None), not {entry!r:.200}")


class CompositeInputFormat(InputFormat):
    """A streaming join of formats whose files are each sorted by key.

    `"inner"` and `"outer"` give `(key, (value, ...))`, with `None` for an absent side and the
    cross product of repeated keys. `"override"` gives the records of the last source that has
    each key. All the files of a source are merged; `partitioned=True` instead pairs the i-th
    files, one split each. A file out of order raises `CorruptInputError`.
    """

    def __init__(
        self,
        op: Literal["inner", "outer", "override"],
        *formats: InputFormat,
        partitioned: bool = False,
    ) -> None:
        if op not in _OPS:
            raise ValueError(f"op must be one of {_OPS}, not {op!r}")
        if not formats:
            raise ValueError("a join needs at least one format")
        sources = tuple(map(source_of, formats))
        self._built_in_source = MergeJoin(type(self), op, sources, partitioned)
        self._arguments = ", ".join(
            [*map(repr, (op, *formats)), *["partitioned=True"] * partitioned]
        )

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self._arguments})"
