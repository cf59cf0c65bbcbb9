"""How the tasks of one job come to write SequenceFiles of the same key and value classes."""

import json
from collections.abc import Iterable, Mapping
from hashlib import sha256
from itertools import chain
from typing import Any

from .._optional import is_instance
from .arrow import arrow_rows, arrow_stream
from .committer import FileOutputCommitter

_TOPIC = "classes-"
# As the core infers them. A `bool` is also an `int`, so it comes first.
_CLASSES = {
    "NullWritable": type(None),
    "Text": str,
    "BytesWritable": bytes | bytearray | memoryview,
    "BooleanWritable": bool,
    "LongWritable": int,
    "DoubleWritable": float,
    "MapWritable": Mapping,
}
_NUMPY_KINDS = {"b": False, "i": 0, "u": 0, "f": 0.0}


def first_record(pieces: Iterable[Any]) -> tuple[tuple[Any] | None, Iterable[Any]]:
    """The first record, in a tuple, and all the pieces. A piece is records or a `pyarrow.Table`."""
    rest = iter(pieces)
    for piece in rest:
        is_table = arrow_stream(piece) is not None
        records = arrow_rows(piece.slice(0, 1)) if is_table else iter(piece)
        for first in records:
            return (first,), chain([piece if is_table else chain([first], records)], rest)
    return None, []


def agree(committer: FileOutputCommitter, named: Iterable[str | None], record: Any) -> None:
    """Raises if a file that starts with `record` would have other classes than another task's."""
    if not (isinstance(record, tuple | list) and len(record) == 2):
        return  # The writer will refuse it, with better words.
    ours = [name or _class_of(it) for name, it in zip(named, record, strict=True)]
    if None in ours:
        return
    text = json.dumps(ours)
    topic = _TOPIC + sha256(text.encode()).hexdigest()[:32]
    for other, theirs in committer.add_notes({topic: text}).items():
        if other.startswith(_TOPIC) and other != topic:
            raise TypeError(
                f"{committer.path}: one task has the classes {text} and another {theirs}; "
                "pass key_class= and value_class=, or convert the records"
            )


def agreed(committer: FileOutputCommitter) -> list[str] | None:
    notes = (text for topic, text in committer.notes().items() if topic.startswith(_TOPIC))
    return next(map(json.loads, notes), None)


def _class_of(value: Any) -> str | None:
    if is_instance(value, "numpy", "generic"):
        value = _NUMPY_KINDS.get(value.dtype.kind, value)
    kinds: dict[str, Any] = _CLASSES
    return next((name for name, kind in kinds.items() if isinstance(value, kind)), None)
