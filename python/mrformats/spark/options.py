"""Formats from a DataSource's options, whose keys come in lower case and values as strings."""

import json
from collections.abc import Mapping
from typing import Any

from ..format import InputFormat
from ..formats import parquet_output, row_outputs  # noqa: F401 (they register their formats)
from ..formats.file_outputs import MultipleOutputs
from ..options import text
from ..options.declared import options_in
from ..options.registry import INPUTS, OUTPUTS, Registry
from ..output_format import OutputFormat

# The options that are the data source's own.
_PARSERS = {"paths": json.loads, "with_path": text.switch, "multiple_outputs": text.switch}


def input_format(options: Mapping[str, str]) -> InputFormat:
    make, parsed = _parse(options, INPUTS)
    paths = parsed.pop("paths", []) + ([parsed.pop("path")] if "path" in parsed else [])
    if not paths:
        raise ValueError("name the input, as in load(path)")
    with_path = parsed.pop("with_path", False)
    fmt: InputFormat = make(paths, **parsed)
    return fmt.with_path() if with_path else fmt


def output_format(options: Mapping[str, str], overwrite: bool) -> OutputFormat:
    make, parsed = _parse(options, OUTPUTS)
    if "path" not in parsed:
        raise ValueError("name the output, as in save(path)")
    multiple = parsed.pop("multiple_outputs", False)
    output = make(overwrite=overwrite, **parsed)
    return MultipleOutputs(output) if multiple else output


def _parse(options: Mapping[str, str], formats: Registry) -> tuple[Any, dict[str, Any]]:
    cls = text.parsed("option format", formats.find, options.get("format", "text"))
    declared = options_in(cls._declaration.options)
    parsers: dict[str, Any] = {name: option.parse for name, option in declared.items()} | _PARSERS
    parsed: dict[str, Any] = {}
    for key, given in options.items():
        # One option for each key, so that Spark's redaction can tell which ones are secrets.
        if key.startswith("storage_options."):
            parsed.setdefault("storage_options", {})[key.partition(".")[2]] = given
        elif key != "format":
            parsed[key] = given and text.parsed(f"option {key}", parsers.get(key, str), given)
    return cls, parsed
