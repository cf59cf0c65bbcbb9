"""A format as a Hugging Face `datasets.IterableDataset`."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from ._optional import require
from .input import InputFormat

datasets = require("datasets", "huggingface")
pa = require("pyarrow", "huggingface")


def to_huggingface(fmt: InputFormat) -> Any:
    """One shard for each split. Rows are dicts with the format's Arrow columns."""
    # `datasets` shards the arguments that are lists, and passes the others on whole.
    arguments = {"fmt": fmt._for_tasks(), "splits": fmt.get_splits()}
    tables = datasets.iterable_dataset.ArrowExamplesIterable(_tables, arguments)
    info = datasets.DatasetInfo(features=_features(fmt._arrow_schema()))
    return datasets.IterableDataset(tables, info=info)


def _features(schema: Any) -> Any:
    try:
        return datasets.Features.from_arrow_schema(schema)
    except ValueError:  # Arrow has types, such as maps, for which `datasets` has no feature
        return None


def _tables(fmt: InputFormat, splits: list[Any]) -> Iterator[tuple[int, Any]]:
    batches = (batch for split in splits for batch in fmt._split_arrow(split))
    return enumerate(pa.Table.from_batches([batch]) for batch in batches)
