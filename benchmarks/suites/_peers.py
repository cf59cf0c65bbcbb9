"""What a Python user would write without us, shared by several suites."""

import operator
from itertools import islice

import pyarrow

from harness import Skip
from oracle import Oracle, Unavailable


def offsets_and_lines(path, opener=open):
    """`(offset, line)` from a file's bytes."""
    offset = 0
    with opener(path, "rb") as file:
        for raw in file:
            yield offset, raw.rstrip(b"\r\n").decode()
            offset += len(raw)


def last_line(path, opener=open, encoding="utf-8"):
    """The bare loop, which gives no offsets and leaves the line ends on."""
    with opener(path, "rt", encoding=encoding) as file:
        for line in file:  # noqa: B007
            pass
    return line.removesuffix("\n")


def check_start(ours, theirs):
    """A timed loop returns only its last record, so this compares the first ones in full."""
    if not all(islice(map(operator.eq, ours, theirs, strict=False), 200_000)):
        raise AssertionError("our records differ from the peer's")


def hadoop():
    try:
        return Oracle(for_timing=True)
    except Unavailable as reason:
        raise Skip(reason) from None


def arrow_rows(source):
    """Stream a format's Arrow batches, keeping none."""
    return sum(batch.num_rows for batch in pyarrow.RecordBatchReader.from_stream(source))
