"""What each command does."""

from __future__ import annotations

import os
import sys

import mrformats
from mrformats import conf

from .._native import COMMAND_LINE_FORMATS
from .flags import FILE_OPTIONS, OPTIONS, TEXT_OPTIONS, flag

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    Arguments = dict[str, Any]  # only those that were given

_OWN_OPTION = {
    "n-line": "lines_per_split",
    "key-value": "separator",
    "fixed": "record_length",
    "sequence": "mode",
}
_BYTES_PER_CORE_AND_STEP = 512 << 20


def wordcount(arguments: Arguments) -> None:
    job = conf.job_settings(dict(arguments.get("conf", ())))
    top, folder, output = arguments.get("top", 20), arguments.get("output"), None
    if top < 0:
        raise ValueError(f"--top cannot be {top}")
    if folder == "-":
        raise ValueError("OUTPUT is a folder; leave it out to print the commonest words")
    if folder is not None:
        output = mrformats.TextOutputFormat(
            folder,
            separator=job.get("output_separator", "\t"),
            compression=arguments.get("output_compression") or job.get("output_compression"),
            overwrite="overwrite" in arguments,
            storage_options=_storage_options(arguments) if "://" in folder else None,
        )
    reducers = arguments.get("reducers", job.get("reducers", 1))
    counts = mrformats.word_count(
        _input(arguments), output, reducers=reducers, progress=_shows_progress(arguments)
    )
    if output is None and counts is not None:
        for word, times in counts.most_common(top):
            _print(f"{word}\t{times}")


def splits(arguments: Arguments) -> None:
    for split in _input(arguments).get_splits():
        chunks = getattr(split, "chunks", [split])
        _print("\t".join(f"{chunk.path}:{chunk.start}+{chunk.length}" for chunk in chunks))


def cat(arguments: Arguments) -> None:
    with iter(_input(arguments, sequence_mode="text")) as reader:
        if not _shows_progress(arguments) or sys.stdout.isatty():
            reader._write_lines(sys.stdout.buffer)
            return
        from tqdm import tqdm

        with tqdm.wrapattr(sys.stdout.buffer, "write", leave=False, delay=1) as counted:
            reader._write_lines(counted)


def count(arguments: Arguments) -> None:
    source = _input(arguments)
    # Each step is large enough to keep every core busy.
    size = sum(size for _, size in source._files())
    steps = size // (_BYTES_PER_CORE_AND_STEP * (os.cpu_count() or 1))
    if steps < 2 or not _shows_progress(arguments) or source._is_stream():
        _print(str(source.count()))
        return
    from tqdm import trange

    bar = trange(steps, leave=False, bar_format="{l_bar}{bar}| {elapsed}<{remaining}")
    _print(str(sum(source.shard(step, steps).count() for step in bar)))


def _print(line: str) -> None:
    """UTF-8 whatever the locale, as `cat` and the output formats write."""
    sys.stdout.buffer.write(line.encode(errors="surrogateescape") + b"\n")


def _shows_progress(arguments: Arguments) -> bool:
    return "quiet" not in arguments and sys.stderr.isatty()


def _storage_options(arguments: Arguments) -> dict[str, str] | None:
    return dict(arguments.get("storage_option", ())) or None


def _input(arguments: Arguments, sequence_mode: str = "python") -> Any:
    paths, keys = arguments["inputs"], dict(arguments.get("conf", ()))
    options = {name: value for name, value in arguments.items() if name in OPTIONS}
    storage = {"storage_options": _storage_options(arguments)}
    settings = conf.input_settings(keys) | options | storage
    name = arguments.get("format") or _implied_format(paths, settings)

    allowed = {*FILE_OPTIONS, _OWN_OPTION.get(name)}
    allowed.update({"fixed": [], "sequence": ["max_record_size"]}.get(name, TEXT_OPTIONS))
    for option in options:
        if option not in allowed:
            raise ValueError(f"{flag(option)} does not apply to --format {name}")
    if name == "fixed" and "record_length" not in settings:
        raise ValueError("--format fixed needs --record-length")
    if name == "sequence":
        options.setdefault("mode", sequence_mode)
    cls = getattr(mrformats, COMMAND_LINE_FORMATS[name])
    return conf.from_conf(cls, paths, keys, **options, **storage)


def _implied_format(paths: list[str], settings: dict[str, Any]) -> str:
    for name, option in _OWN_OPTION.items():
        if option in settings:
            return name
    # Like `hadoop fs -text`, know a SequenceFile by its header, since it has no extension.
    listing = ("recursive", "ignore_subfolders", "storage_options")
    try:
        source = mrformats.SequenceFileInputFormat(
            paths, **{name: settings[name] for name in listing if name in settings}
        )
        return "sequence" if not source._is_stream() and source.header() else "text"
    except (mrformats.InputError, ValueError):
        return "text"
