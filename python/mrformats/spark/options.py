"""Formats from a DataSource's options, whose keys come in lower case and values as strings."""

from __future__ import annotations

import json
from collections.abc import Callable, Mapping
from typing import Any

import mrformats

from ..input import InputFormat
from ..output import MultipleOutputs, OutputFormat

_INPUTS = {
    "text": "TextInputFormat",
    "nline": "NLineInputFormat",
    "keyvalue": "KeyValueTextInputFormat",
    "combine": "CombineTextInputFormat",
    "fixed": "FixedLengthInputFormat",
    "sequence": "SequenceFileInputFormat",
}
_OUTPUTS = {"text": "TextOutputFormat", "sequence": "SequenceFileOutputFormat"}


def _flag(text: str) -> bool:
    if text.lower() not in ("true", "false"):
        raise ValueError(f"expected true or false, not {text!r}")
    return text.lower() == "true"


def _size(text: str) -> int | str:
    return int(text) if text.isdecimal() else text


def _name_or_none(text: str) -> str | None:
    return None if text.lower() == "none" else text


# Options that are not here are passed on as strings.
_PARSERS: dict[str, Callable[[str], Any]] = {
    **dict.fromkeys(("recursive", "growing", "validate", "with_path", "multiple_outputs"), _flag),
    **dict.fromkeys(("threads", "lines_per_split", "record_length", "compression_level"), int),
    **dict.fromkeys(("block_size", "min_split_size", "max_split_size", "max_record_size"), _size),
    **dict.fromkeys(("compression", "encoding"), _name_or_none),
    **dict.fromkeys(("paths", "metadata"), json.loads),
}


def input_format(options: Mapping[str, str]) -> InputFormat:
    make, parsed = _parse(options, _INPUTS)
    paths = parsed.pop("paths", []) + ([parsed.pop("path")] if "path" in parsed else [])
    if not paths:
        raise ValueError("name the input, as in load(path)")
    with_path = parsed.pop("with_path", False)
    fmt: InputFormat = make(paths, **parsed)
    return fmt.with_path() if with_path else fmt


def output_format(options: Mapping[str, str], overwrite: bool) -> OutputFormat:
    make, parsed = _parse(options, _OUTPUTS)
    if "path" not in parsed:
        raise ValueError("name the output, as in save(path)")
    multiple = parsed.pop("multiple_outputs", False)
    output = make(overwrite=overwrite, **parsed)
    return MultipleOutputs(output) if multiple else output


def _parse(options: Mapping[str, str], formats: dict[str, str]) -> tuple[Any, dict[str, Any]]:
    parsed: dict[str, Any] = {}
    for key, text in options.items():
        # One option for each key, so that Spark's redaction can tell which ones are secrets.
        if key.startswith("storage_options."):
            parsed.setdefault("storage_options", {})[key.partition(".")[2]] = text
            continue
        try:
            parsed[key] = None if text is None else _PARSERS.get(key, str)(text)
        except ValueError as cause:
            raise ValueError(f"option {key}: {cause}") from None
    wanted = parsed.pop("format", "text")
    for short, name in formats.items():
        if str(wanted).lower() in (short, name.lower()):
            return getattr(mrformats, name), parsed
    raise ValueError(f"option format must be one of {', '.join(formats)}, not {wanted!r}")
