"""Hadoop's configuration keys, turned into options."""

import os
from collections.abc import Mapping
from typing import Any

from .._native import scheme
from .declared import ALL, JobOptions, options_in
from .names import within
from .text import parsed

_KEYS = {key for it in ALL for option in options_in(it).values() for key in option.hadoop.split()}


def from_keys(declared: type, conf: Mapping[str, Any]) -> dict[str, Any]:
    """Those of the `declared` options that `conf` sets. Other formats' keys are passed over."""
    options, found = options_in(declared), {}
    names = {key: name for name, option in options.items() for key in option.hadoop.split()}
    for key, value in dict(conf).items():
        if key not in _KEYS and (near := [known for known in _KEYS if within(2, key, known)]):
            nearest = max(sorted(near), key=lambda known: within(1, key, known))
            raise ValueError(f"unknown key {key!r}; did you mean {nearest!r}?")
        if key in names and value is not None:
            parse = options[names[key]].parse_hadoop or options[names[key]].parse
            found[names[key]] = (
                value if isinstance(value, bytes) else parsed(key, parse, str(value))
            )
    return found


def input_options(declared: type, paths: Any, conf: Mapping[str, Any]) -> dict[str, Any]:
    found = from_keys(declared, conf)
    typed = paths if isinstance(paths, list | tuple) else [paths]
    texts = (os.fsdecode(path) for path in typed if isinstance(path, str | bytes | os.PathLike))
    if any(scheme(path) not in (None, "file") for path in texts):
        found.pop("block_size", None)  # Its key is for the local file system.
    return found


def output_options(declared: type, conf: Mapping[str, Any]) -> dict[str, Any]:
    """As in Hadoop, a codec counts only with the flag that asks for compression."""
    found = from_keys(declared, conf)
    codec = found.pop("compression", "deflate")
    return found | ({"compression": codec} if from_keys(JobOptions, conf).get("compress") else {})
