"""Progress bars."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

lazy from tqdm import auto as tqdm


@contextmanager
def progress_bar(shown: bool, **style: Any) -> Iterator[Callable[[int], object]]:
    """What to call with each amount done. A quiet run is spared the import of tqdm."""
    if not shown:
        yield lambda amount: None
        return
    with tqdm.tqdm(**style) as bar:
        yield bar.update
