"""The verbs that look at one record, or one batch, at a time."""

import operator
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import accumulate, chain, pairwise
from os import PathLike
from typing import Any

from .._optional import is_instance
from ..output.arrow import arrow_stream
from ..source.batch import Batch, checked_size
from ..source.exchange import Shuffle
from ..source.fingerprint import digest
from ..source.index import RecordIndex
from ..source.parts import PartialSplit
from ..source.protocol import Source
from ..source.row_tables import concatenated
from ..source.tables import pa
from .anything import ANYTHING, HoldsAnything, tables_of
from .steps import Step, Steps, StepsCursor
from .union import FirstRecord, Union
from .with_path import with_path

# A fixed size, so that `fn` sees the same batches after a resume and on any engine.
_BATCH_SIZE = 8192
_CHOOSERS = ("filter", "sample")
_ONE_FOR_ONE = ("map", "map_values", "values")


class PerRecord(HoldsAnything, Union):
    """What `steps` make of the records of `parent`. Verbs in a row are one source."""

    def __init__(self, parent: Source, steps: Steps) -> None:
        super().__init__(PerRecord, [(parent, steps)])
        self._chooses = steps.are_all(*_CHOOSERS)
        self.columns = parent.columns if self._chooses else ANYTHING

    @property
    def _parent(self) -> Source:
        parent: Source = self._inputs[0][0]
        return parent

    @property
    def _steps(self) -> Steps:
        steps: Steps = self._inputs[0][1]
        return steps

    def _over(self, inputs: Iterable[Any]) -> Union:
        return PerRecord(*next(iter(inputs)))

    def holds_verbs(self) -> bool:
        return True

    def fingerprint(self, version: int) -> str:
        return digest("verbs", self._parent, self._steps, version=version)

    def with_path(self) -> Source:
        if self._steps.keeps_path or _has_paths(self):
            return self
        return PerRecord(with_path(self._parent), self._steps.with_path())

    def for_tasks(self, keys: bool = True) -> Source:
        return self

    def for_actions(self) -> Source:
        drops_keys = self._steps.steps[0].verb == "values" and not self._steps.keeps_path
        parent = self._parent
        slim = parent.for_actions() if parent.holds_verbs() else parent.for_tasks(not drops_keys)
        return PerRecord(parent if self._chooses and not parent.is_tracked() else slim, self._steps)

    def index(self, path: str | PathLike[str] | None) -> Any:
        if self._steps.are_all(*_ONE_FOR_ONE):
            return _MappedIndex(self, self._parent.index(path), self._steps)
        return super().index(path)

    def pieces(self, split: Any) -> Iterator[Any]:
        steps = self._steps
        is_whole = not isinstance(split, PartialSplit) and not isinstance(split.split, FirstRecord)
        if is_whole and steps.batch_size and len(steps.steps) == 2:
            # What `map_batches` returns is passed on as it is.
            with self._parent.open(split.split) as reader:
                yield from StepsCursor(reader, replace(steps, steps=steps.steps[:1]))
        elif is_whole:
            with self._parent.open(split.split) as reader:
                yield StepsCursor(reader, steps).records
        else:
            yield from super().pieces(split)

    def tables(self, split: Any) -> Iterator[Any]:
        batch_of = self._parent.batch_of if self._chooses else None
        return chain.from_iterable(tables_of(piece, batch_of) for piece in self.pieces(split))

    def batch_of(self, records: list[Any]) -> Any:
        return self._parent.batch_of(records) if self._chooses else super().batch_of(records)

    def empty_schema(self) -> Any:
        return self._parent.schema() if self._chooses else super().empty_schema()


class _MappedIndex(RecordIndex):
    """The parent's random access, with the functions run on what is fetched."""

    def __init__(self, source: Source, parent: RecordIndex, steps: Steps) -> None:
        self._source, self._parent, self._steps = source, parent, steps

    def __len__(self) -> int:
        return len(self._parent)

    def take(self, indices: Iterable[int]) -> list[Any]:
        return list(self._steps.chain(self._parent.take(indices)))

    def _range(self, start: int, stop: int) -> Source:
        return PerRecord(self._parent._range(start, stop), self._steps)


def without_last_maps(source: Source) -> tuple[Source, Steps]:
    """`source` before the one-for-one verbs that end it, and those verbs."""
    if type(source) is not PerRecord or source._steps.keeps_path:
        return source, Steps(())
    steps = source._steps.steps
    kept = max((n + 1 for n, step in enumerate(steps) if step.verb not in _ONE_FOR_ONE), default=0)
    before = replace(source._steps, steps=steps[:kept])
    return PerRecord(source._parent, before) if kept else source._parent, Steps(steps[kept:])


def then(source: Source, verb: str, function: Any = None, *arguments: Any) -> Source:
    """`source`, with one more step."""
    if verb not in ("values", "sample") and not callable(function):
        raise TypeError(f"{verb} takes a function, not {function!r:.80}")
    if verb in ("values", "map_values"):
        arguments = (3 if _may_have_paths(source) else 2,)
    step = Step(verb, function, arguments)
    if type(source) is not PerRecord or source._steps.keeps_path:
        return PerRecord(source, Steps((step,)))
    return PerRecord(source._parent, replace(source._steps, steps=(*source._steps.steps, step)))


def _has_paths(source: Source) -> bool:
    return len(source.columns) == 3 and source.columns[0] == "path"


def _may_have_paths(source: Source) -> bool:
    keeps_path = isinstance(source, PerRecord) and source._steps.keeps_path
    return keeps_path or _has_paths(source) or any(map(_may_have_paths, source.parents))


def map_batches(source: Source, function: Callable[..., Any], size: int | None) -> Source:
    if not callable(function):
        raise TypeError(f"map_batches takes a function, not {function!r:.80}")
    steps = Step("map", partial(_checked_piece, function)), Step("flat_map", _records_of)
    return PerRecord(source, Steps(steps, _BATCH_SIZE if size is None else checked_size(size)))


def _checked_piece(function: Callable[..., Any], batch: Any) -> Any:
    piece = function(batch)
    if isinstance(piece, Batch):
        return list(piece)
    if is_instance(piece, "pyarrow", "Array") or is_instance(piece, "pyarrow", "ChunkedArray"):
        return piece.to_pylist()
    if is_instance(piece, "polars", "Series") or is_instance(piece, "pandas", "Series"):
        return piece.to_list()
    if (stream := arrow_stream(piece)) is not None:
        return pa.table(stream)
    # A tuple is likelier a batch's columns than its records.
    if isinstance(piece, str | bytes | dict | tuple) or piece is None:
        raise TypeError(f"map_batches needs a list of records or a table, not {piece!r:.80}")
    records = list(piece)
    if records and all(hasattr(record, "__arrow_c_stream__") for record in records):
        return concatenated(map(pa.table, map(arrow_stream, records)), ("key", "row"))
    return records


def _records_of(piece: Any) -> Any:
    return piece.to_pylist() if hasattr(piece, "__arrow_c_stream__") else piece


def sample(source: Source, fraction: float, seed: int) -> Source:
    if not 0 <= fraction <= 1:
        raise ValueError(f"fraction must be from 0 to 1, not {fraction}")
    return _drawn(source, seed, 0.0, fraction)


def random_split(source: Source, weights: Sequence[float], seed: int) -> list[Source]:
    weights = list(weights)
    edges = list(accumulate(weights, initial=0.0))
    if not (all(weight >= 0 for weight in weights) and 0 < edges[-1] < float("inf")):
        raise ValueError(f"weights must not be negative, nor all 0, as {weights} are")
    return [
        _drawn(source, seed, low / edges[-1], high / edges[-1]) for low, high in pairwise(edges)
    ]


def _drawn(source: Source, seed: int, low: float, high: float) -> Source:
    if _follows_batches(source):
        raise TypeError("batches differ from share to share: sample before map_batches()")
    # Two samples in a row, even with one seed, must be independent.
    seed = int(digest(operator.index(seed), _samples_in(source))[:16], 16)
    return then(source, "sample", None, seed, float(low), float(high))


def _follows_batches(source: Source) -> bool:
    """A batch does not tell its records' places, but a shuffle gives them new ones."""
    if isinstance(source, PerRecord) and source._steps.batch_size:
        return True
    return not isinstance(source, Shuffle) and any(map(_follows_batches, source.parents))


def _samples_in(source: Source) -> int:
    steps = source._steps.steps if isinstance(source, PerRecord) else ()
    return sum(step.verb == "sample" for step in steps) + sum(map(_samples_in, source.parents))
