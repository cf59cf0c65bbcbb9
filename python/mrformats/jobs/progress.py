"""Progress bars."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

lazy from tqdm import auto as tqdm

_QUIET_SECONDS = 3


@contextmanager
def progress_bar(shown: bool | None, **style: Any) -> Iterator[Callable[[int], object]]:
    """What to call with each amount done. `None` shows a long job's bar on a screen."""
    if shown is None and ("ipykernel" in sys.modules or (sys.stderr and sys.stderr.isatty())):
        shown, style = True, {"delay": _QUIET_SECONDS, "leave": False, **style}
    if not shown:  # A quiet run is spared the import of tqdm.
        yield lambda amount: None
        return
    with tqdm.tqdm(**style) as bar:
        yield bar.update
