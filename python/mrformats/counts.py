"""The result of a word count."""

import operator
from collections.abc import ItemsView, Iterable, Iterator, Mapping
from typing import Any

from ._native import Counts, WordCounter


def merged(tables: Iterable[bytes]) -> Counts:
    """The sum of tables that `Counts.serialise` made."""
    counter = WordCounter()
    for table in tables:
        counter.add_serialised(table)
    return counter.finish()


class WordCounts(Mapping[str, int]):
    """How often each word occurs: a read-only mapping that iterates in the order of UTF-8 bytes."""

    def __init__(self, counts: Counts) -> None:
        self._counts = counts

    def __repr__(self) -> str:
        return f"<counts of {len(self)} words, most common {self.most_common(3)}>"

    def __reduce__(self) -> tuple[Any, ...]:
        return _unpickle, (self._counts.serialise(1),)

    def __len__(self) -> int:
        return len(self._counts)

    def __getitem__(self, word: str) -> int:
        count = self._counts.get(word) if isinstance(word, str) else None
        if count is None:
            raise KeyError(word)
        return count

    def __iter__(self) -> Iterator[str]:
        return map(operator.itemgetter(0), self.items())

    def items(self) -> ItemsView[str, int]:
        return _Items(self)

    def most_common(self, n: int | None = None) -> list[tuple[str, int]]:
        """The `n` commonest words, or all, with their counts. Ties are in the words' order."""
        return self._counts.most_common(len(self) if n is None else max(n, 0))

    def total(self) -> int:
        """The number of words, repeats included."""
        return self._counts.total()


class _Items(ItemsView[str, int]):
    """Takes the pairs in one pass, rather than looking each word up again."""

    _mapping: WordCounts

    def __iter__(self) -> Iterator[tuple[str, int]]:
        return iter(self._mapping._counts.partitions(1)[0])


def _unpickle(parts: list[bytes]) -> WordCounts:
    return WordCounts(merged(parts))
