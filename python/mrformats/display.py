"""How a format looks in a notebook: its files as bars cut into splits, and a few records."""

import os
import reprlib
import warnings
from collections import defaultdict
from html import escape
from itertools import islice
from typing import Any

from ._native import Files, compute_split_size
from .errors import InputError
from .source.protocol import Source, source_of

_FILES_SHOWN = 8
_RECORDS_SHOWN = 4
_PIECES_PER_BAR = 200
_MOST_SPLITS_PLANNED = 100_000
_MOST_BYTES_SCANNED = 1 << 20  # NLine must read a file to plan it
_COLOURS = ("#4e79a7", "#f28e2b", "#59a14f", "#b07aa1", "#76b7b2", "#edc948")
_NO_COLOUR = "#8888"
# Inline styles survive every notebook front end, and inherited colours suit dark themes too.
_CELL = "text-align:left;padding:2px 10px 2px 0;border:none;"
_CODE = "font-family:monospace;white-space:pre-wrap;overflow-wrap:anywhere;"
_FAINT = "opacity:.65;"

# A split's number, and its start and length within one file.
_Piece = tuple[int, int, int]


def plain_html(fmt: object) -> str:
    """Planning or reading a table, a join or a user's format may cost anything, so none is done."""
    return _tag("div", _CODE, escape(repr(fmt)))


def files_html(fmt: object, files: Files, chosen: dict[str, Any]) -> str:
    """Reads little however large the input is, and nothing at all from a pipe."""
    title = f"<b>{escape(type(fmt).__name__)}</b> "
    if files.is_stream:
        body = title + _tag("span", _FAINT, "a stream, which can be read only once")
    else:
        body = title + _files(source_of(fmt), files, chosen) + _records(source_of(fmt))
    # A file's name may hold bytes that are not UTF-8.
    return _tag("div", "font-size:13px;max-width:900px", body).encode(errors="replace").decode()


def _files(source: Source, listed: Files, chosen: dict[str, Any]) -> str:
    files = listed.listing()
    size = sum(size for _, size in files)
    facts = [_counted(len(files), "file"), _size(size)]
    pieces: dict[str, list[_Piece]] = defaultdict(list)
    try:
        splits = source.splits() if _is_cheap_to_plan(listed.options, len(files), size) else None
    except InputError, OSError:
        splits = None
    facts.append("splits not planned yet" if splits is None else _counted(len(splits), "split"))
    for number, split in enumerate(splits or ()):
        for chunk in getattr(split, "chunks", [split]):
            pieces[chunk.path].append((number, chunk.start, chunk.length))
    facts += [f"{name}={_short(value)}" for name, value in chosen.items()]

    shown = files[:_FILES_SHOWN]
    # Not commonpath, which would fold the two slashes of a URL.
    folder = os.path.commonprefix([path for path, _ in shown]).rpartition("/")[0]  # noqa: RUF071
    widest = max((size for _, size in shown), default=0)
    rows = [
        _tag("td", _CELL + _CODE + "max-width:300px", escape(path.removeprefix(folder + "/")))
        + _tag("td", _CELL + "width:60%", _bar(pieces[path], size, widest))
        + _tag("td", _CELL + _FAINT + "white-space:nowrap", _size(size))
        for path, size in shown
    ]
    more = len(files) - len(shown)
    return (
        _tag("span", _FAINT, escape(" · ".join(facts)))
        + _tag("div", _CODE + _FAINT + "margin-top:6px", escape(folder and folder + "/"))
        + _table(rows, "width:100%")
        + (_tag("div", _FAINT, f"and {_counted(more, 'more file')}") if more else "")
    )


def _is_cheap_to_plan(options: dict[str, Any], files: int, size: int) -> bool:
    if "lines_per_split" in options:
        return size <= _MOST_BYTES_SCANNED
    sizes = options["block_size"] or "128MiB", options["min_split_size"] or 1
    split_size = compute_split_size(*sizes, options["max_split_size"])
    return files + size // split_size <= _MOST_SPLITS_PLANNED


def _bar(pieces: list[_Piece], size: int, widest: int) -> str:
    """A file's bar. What no split covers, as in a shard, stays grey."""
    # Splits of a compressed file may count its uncompressed bytes.
    extent = max(1, size, *(start + length for _, start, length in pieces))
    step = -(-len(pieces) // _PIECES_PER_BAR) or 1
    marks = []
    for at in range(0, len(pieces), step):
        group = pieces[at : at + step]
        (first, start, _), (last, last_start, last_length) = group[0], group[-1]
        length = last_start + last_length - start
        label = f"split {first}" if first == last else f"splits {first} to {last}"
        style = (
            f"position:absolute;height:100%;left:{start / extent:.3%};"
            f"width:max(1px,{length / extent:.3%} - 1px);"
            f"background:{_COLOURS[first // step % len(_COLOURS)]}"
        )
        marks.append(f'<div style="{style}" title="{label}: {start}+{length}"></div>')
    style = f"position:relative;height:14px;min-width:4px;width:{size / (widest or 1):.3%};"
    return _tag("div", style + f"background:{_NO_COLOUR}", "".join(marks))


def _records(source: Source) -> str:
    rows, fault = [], ""
    try:
        with warnings.catch_warnings(), source.reader() as reader:
            warnings.simplefilter("ignore")
            for record in islice(reader, _RECORDS_SHOWN):
                cells = record if isinstance(record, tuple) else [record]
                rows.append("".join(_tag("td", _CELL + _CODE, escape(_short(x))) for x in cells))
    except (InputError, OSError, ValueError) as error:
        fault = _tag("div", "color:#d9534f", escape(f"{type(error).__name__}: {error}"))
    if rows:
        rows.insert(0, "".join(_tag("th", _CELL, escape(name)) for name in source.columns))
    return _table(rows, "margin-top:8px") + fault


def _short(value: object) -> str:
    if isinstance(value, str | bytes):
        return repr(value[:100]) + ("…" if len(value) > 100 else "")
    return reprlib.repr(value)


def _tag(name: str, style: str, html: str) -> str:
    # The classes stop MathJax from typesetting a record that holds dollar signs.
    return f'<{name} class="tex2jax_ignore mathjax_ignore" style="{style}">{html}</{name}>'


def _table(rows: list[str], style: str) -> str:
    body = "".join(f'<tr style="background:none">{row}</tr>' for row in rows)
    plain = "border-collapse:collapse;table-layout:auto;margin:0;color:inherit;font-size:inherit;"
    return _tag("table", plain + style, body)


def _counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def _size(size: int) -> str:
    power = min(max(size.bit_length() - 1, 0) // 10, 5)
    return f"{size / 1024**power:.1f} {'KMGTP'[power - 1]}iB" if power else f"{size} B"
