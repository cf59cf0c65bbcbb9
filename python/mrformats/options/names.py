"""The name that someone meant, who misspelt it or knows it from PySpark or Hadoop."""

import re
from collections.abc import Iterable
from typing import Any
lazy import difflib


def plain(name: str) -> str:
    """The same for `max_split_size`, `maxSplitSize` and `max-split-size`."""
    return re.sub("[-_]", "", name).lower()


def hint(typed: str, known: Iterable[str], aliases: dict[str, str]) -> str:
    """The end of a message about `typed`, or nothing if no name is near it."""
    meant = {plain(name): right for name, right in (aliases | {it: it for it in known}).items()}
    near = difflib.get_close_matches(plain(typed), meant, 1, 0.8)
    return f"; did you mean {meant[near[0]]!r}?" if near else ""


def missing_attribute(owner: object, name: str, aliases: dict[str, str]) -> Any:
    """Raises the `AttributeError` for `name`, with the name that was probably meant."""
    if name.startswith("_") or hasattr(type(owner), name):  # A property has its own error.
        return object.__getattribute__(owner, name)
    near = hint(name, (it for it in dir(owner) if not it.startswith("_")), aliases)
    raise AttributeError(f"{type(owner).__name__!r} object has no attribute {name!r}{near}")


def within(edits: int, a: str, b: str) -> bool:
    """Whether so many insertions, deletions, changes or swaps of neighbours turn `a` into `b`."""
    if abs(len(a) - len(b)) > edits:
        return False
    at = next((i for i, (x, y) in enumerate(zip(a, b, strict=False)) if x != y), None)
    if at is None or edits == 0:
        return at is None
    a, b = a[at:], b[at:]
    rests = [(a[1:], b[1:]), (a[1:], b), (a, b[1:])]
    if a[:2] == b[1::-1]:
        rests.append((a[2:], b[2:]))
    return any(within(edits - 1, *rest) for rest in rests)
