"""What each command does."""

import json
import os
import sys
from base64 import b64encode
from contextlib import suppress
from functools import partial
from typing import Any, BinaryIO, cast

lazy import tqdm

from ..errors import InputError
from ..formats.file_outputs import TextOutputFormat
from ..formats.files import SequenceFileInputFormat, TextInputFormat
from ..formats.parquet_input import ParquetInputFormat
from ..options.declared import REQUIRED, FileOptions, JobOptions, options_in
from ..options.hadoop import from_keys
from ..options.registry import INPUTS
from ..output.json_text import json_fields_of, with_json_parsed
from ..source.protocol import RecordReader, Source, source_of
from ..wordcount import word_count
from .grammar import OPTIONS, flag

Arguments = dict[str, Any]  # only those that were given

_BYTES_PER_CORE_AND_STEP = 512 << 20


def wordcount(arguments: Arguments) -> None:
    keys = dict(arguments.get("conf", ()))
    top, folder, output = arguments.get("top", 20), arguments.get("output"), None
    if top < 0:
        raise ValueError(f"--top cannot be {top}")
    if folder == "-":
        raise ValueError("OUTPUT is a folder; leave it out to print the commonest words")
    if folder is not None:
        options = {"overwrite": "overwrite" in arguments} | _storage(arguments, "://" in folder)
        if "output_compression" in arguments:
            options["compression"] = arguments["output_compression"]
        output = TextOutputFormat.from_conf(folder, keys, **options)
    reducers = arguments.get("reducers", from_keys(JobOptions, keys).get("reducers", 1))
    counts = word_count(
        _input(arguments),
        output,
        reducers=reducers,
        lowercase="lowercase" in arguments,
        pattern=arguments.get("pattern"),
        progress=_shows_progress(arguments),
    )
    if output is None and counts is not None:
        for word, times in counts.most_common(top):
            _print(f"{word}\t{times}")


def splits(arguments: Arguments) -> None:
    for split in _input(arguments).get_splits():
        chunks = getattr(split, "chunks", [split])
        _print("\t".join(f"{chunk.path}:{chunk.start}+{chunk.length}" for chunk in chunks))


def cat(arguments: Arguments) -> None:
    source = _input(arguments, sequence_mode="text")
    with iter(source) as reader:
        rows = source_of(source)
        write = partial(_write_rows, rows, reader) if rows.has_rows else reader._write_lines
        if not _shows_progress(arguments) or sys.stdout.isatty():
            write(sys.stdout.buffer)
            return
        with tqdm.tqdm.wrapattr(sys.stdout.buffer, "write", leave=False, delay=1) as counted:
            write(cast(BinaryIO, counted))


def _write_rows(source: Source, reader: RecordReader, file: BinaryIO) -> None:
    encode = json.JSONEncoder(ensure_ascii=False, separators=(",", ":"), default=_as_text).encode
    fields = json_fields_of(source)
    for batch in reader.batches():
        rows = batch.values
        if fields:
            rows = [with_json_parsed(row, fields, json.loads) for row in rows]
        lines = "".join(f"{encode(row)}\n" for row in rows)
        file.write(lines.encode(errors="backslashreplace"))  # as JSON writes a lone surrogate


def _as_text(value: Any) -> str:
    """For a value that JSON has no type for."""
    if isinstance(value, bytes):
        return b64encode(value).decode()
    return str(value.isoformat() if hasattr(value, "isoformat") else value)


def count(arguments: Arguments) -> None:
    source = _input(arguments)
    # Each step is large enough to keep every core busy.
    size = sum(size for _, size in source._listed_files.listing())
    steps = size // (_BYTES_PER_CORE_AND_STEP * (os.cpu_count() or 1))
    if steps < 2 or not _shows_progress(arguments) or source._listed_files.is_stream:
        _print(str(source.count()))
        return
    bar = tqdm.trange(steps, leave=False, bar_format="{l_bar}{bar}| {elapsed}<{remaining}")
    _print(str(sum(source.shard(step, steps).count() for step in bar)))


def _print(line: str) -> None:
    """UTF-8 whatever the locale, as `cat` and the output formats write."""
    sys.stdout.buffer.write(line.encode(errors="surrogateescape") + b"\n")


def _shows_progress(arguments: Arguments) -> bool:
    return "quiet" not in arguments and sys.stderr.isatty()


def _storage(arguments: Arguments, applies: bool = True) -> dict[str, Any]:
    return {"storage_options": dict(arguments.get("storage_option", ())) if applies else None}


def _input(arguments: Arguments, sequence_mode: str = "python") -> Any:
    paths, keys = arguments["inputs"], dict(arguments.get("conf", ()))
    options = {name: value for name, value in arguments.items() if name in OPTIONS}
    cls = arguments.get("format") or _implied_format(paths, keys, options | _storage(arguments))
    name, declared = cls._declaration.name, options_in(cls._declaration.options)
    for option in options.keys() - declared:
        raise ValueError(f"{flag(option)} does not apply to --format {name}")
    for option in declared.keys() - options - from_keys(cls._declaration.options, keys).keys():
        if declared[option].default is REQUIRED:
            raise ValueError(f"--format {name} needs {flag(option)}")
    if cls is SequenceFileInputFormat:
        options.setdefault("mode", sequence_mode)
    return cls.from_conf(paths, keys, **options, **_storage(arguments))


def _implied_format(paths: list[str], keys: dict[str, str], options: dict[str, Any]) -> Any:
    for cls in INPUTS.values():
        if cls._declaration.implied_by in options | from_keys(cls._declaration.options, keys):
            return cls
    listing = {name: options[name] for name in options.keys() & options_in(FileOptions)}
    with suppress(InputError, OSError, ValueError):  # The format that is chosen will tell.
        files = ParquetInputFormat.from_conf(paths, keys, **listing)._listed_files.listing()
        if files and files[0][0].lower().endswith(".parquet"):
            return ParquetInputFormat
    # Like `hadoop fs -text`, know a SequenceFile by its header, since it has no extension.
    try:
        source = SequenceFileInputFormat.from_conf(paths, keys, **listing)
        is_sequence = not source._listed_files.is_stream and source.header()
    except InputError, ValueError:
        is_sequence = False
    return SequenceFileInputFormat if is_sequence else TextInputFormat
