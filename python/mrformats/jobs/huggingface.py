"""A source as a Hugging Face `datasets.IterableDataset`."""

from collections.abc import Iterator
from typing import Any

from .._optional import LazyModule
from ..source.protocol import Source

datasets = LazyModule("datasets", "huggingface")
pa = LazyModule("pyarrow", "huggingface")


def to_dataset(source: Source) -> Any:
    """One shard for each split. Rows are dicts with the source's Arrow columns."""
    schema = source.schema()
    try:
        features = datasets.Features.from_arrow_schema(schema)
    except ValueError:  # Arrow has types, such as maps, for which `datasets` has no feature
        features = None
    # `datasets` shards the arguments that are lists, and passes the others on whole.
    arguments = {"source": source.for_tasks(), "splits": source.splits()}
    tables = datasets.iterable_dataset.ArrowExamplesIterable(_tables, arguments)
    return datasets.IterableDataset(tables, info=datasets.DatasetInfo(features=features))


def _tables(source: Source, splits: list[Any]) -> Iterator[tuple[int, Any]]:
    batches = (batch for split in splits for batch in source.arrow(split))
    return enumerate(pa.Table.from_batches([batch]) for batch in batches)
