"""Hadoop's configuration keys, turned into options.

Every command loads this module, so `re`, which is slow to import, waits until a key needs it.
"""

from __future__ import annotations

import mrformats

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Mapping
    from typing import Any, TypeVar

    Format = TypeVar("Format")

_UNLIMITED = 2**63 - 1


def _number(text: str) -> int:
    import re

    if not re.fullmatch(r"\s*[-+]?(\d+|0[xX][0-9a-fA-F]+)\s*", text):
        raise ValueError("a whole number")
    return int(text, 16 if "x" in text.lower() else 10)


def _size(text: str) -> int | str:
    import re

    has_unit = re.fullmatch(r"\s*\d+ ?[kmgtp]i?b?\s*", text, re.IGNORECASE)
    return text.strip() if has_unit else _number(text)


def _flag(text: str) -> bool:
    if text.strip().lower() not in ("true", "false"):
        raise ValueError("true or false")
    return text.strip().lower() == "true"


def _codec(text: str) -> str:
    name = text.strip().rpartition(".")[2].removesuffix("Codec").lower()
    return {"default": "deflate", "zstandard": "zstd"}.get(name, name)


_FILES = "mapreduce.input.fileinputformat."
_OUTPUT = "mapreduce.output.fileoutputformat."
# Each setting's parser, then its key and any older name that Hadoop still honours.
_SETTINGS: dict[str, tuple[Callable[[str], Any], str]] = {
    "block_size": (_size, "fs.local.block.size"),
    "max_split_size": (_size, f"{_FILES}split.maxsize mapred.max.split.size"),
    "min_split_size": (_size, f"{_FILES}split.minsize mapred.min.split.size"),
    "min_split_size_per_node": (
        _size,
        f"{_FILES}split.minsize.per.node mapred.min.split.size.per.node",
    ),
    "recursive": (_flag, f"{_FILES}input.dir.recursive mapred.input.dir.recursive"),
    "ignore_subfolders": (_flag, f"{_FILES}input.dir.nonrecursive.ignore.subdirs"),
    "delimiter": (str, "textinputformat.record.delimiter"),
    "max_record_size": (
        _size,
        "mapreduce.input.linerecordreader.line.maxlength mapred.linerecordreader.maxlength",
    ),
    "separator": (
        str,
        "mapreduce.input.keyvaluelinerecordreader.key.value.separator"
        " key.value.separator.in.input.line",
    ),
    "lines_per_split": (
        _number,
        "mapreduce.input.lineinputformat.linespermap mapred.line.input.format.linespermap",
    ),
    "record_length": (_number, "fixedlengthinputformat.record.length"),
}
# Those that only a whole job has a use for.
_JOB_SETTINGS: dict[str, tuple[Callable[[str], Any], str]] = {
    "reducers": (_number, "mapreduce.job.reduces mapred.reduce.tasks"),
    "compress": (_flag, f"{_OUTPUT}compress mapred.output.compress"),
    "codec": (_codec, f"{_OUTPUT}compress.codec mapred.output.compression.codec"),
    "output_separator": (
        str,
        "mapreduce.output.textoutputformat.separator mapred.textoutputformat.separator",
    ),
}
_NAMES = {
    key: name for name, (_, keys) in (_SETTINGS | _JOB_SETTINGS).items() for key in keys.split()
}


def from_conf(cls: type[Format], paths: Any, conf: Mapping[str, Any], **options: Any) -> Format:
    """`cls(paths, ...)` with the options that Hadoop's keys stand for; `options` override them."""
    found = input_settings(conf)
    for name in _not_for(cls, paths):
        found.pop(name, None)
    # Hadoop takes a size below 1 as 1, except that Combine's 0 means no limit.
    if found.get("max_split_size") == 0 and issubclass(cls, mrformats.CombineTextInputFormat):
        found["max_split_size"] = _UNLIMITED
    if found.get("min_split_size_per_node") == 0:
        del found["min_split_size_per_node"]
    for name in ("min_split_size", "max_split_size"):
        if isinstance(found.get(name), int):
            found[name] = max(1, found[name])
    make: Callable[..., Format] = cls
    return make(paths, **found | options)


def input_settings(conf: Mapping[str, Any]) -> dict[str, Any]:
    """The options that `conf` sets, whichever input format they are for."""
    return _parse(conf, _SETTINGS)


def job_settings(conf: Mapping[str, Any]) -> dict[str, Any]:
    """Whichever of `reducers`, `output_compression` and `output_separator` are set."""
    found = _parse(conf, _JOB_SETTINGS)
    codec = found.pop("codec", "deflate")
    if found.pop("compress", False):
        found["output_compression"] = codec
    return found


def _parse(
    conf: Mapping[str, Any], settings: dict[str, tuple[Callable[[str], Any], str]]
) -> dict[str, Any]:
    found = {}
    for key, value in dict(conf).items():
        name = _NAMES.get(key)
        if name is None:
            _refuse_misspelling(key)
        elif name in settings and value is not None:
            parse = settings[name][0]
            try:
                found[name] = value if parse is str else parse(str(value))
            except ValueError as expected:
                raise ValueError(f"{key} must be {expected}, not {value!r}") from None
    return found


def _not_for(cls: type, paths: Any) -> list[str]:
    """One configuration serves every format in Hadoop, and each passes over the others' keys."""
    text = (
        mrformats.TextInputFormat,
        mrformats.NLineInputFormat,
        mrformats.KeyValueTextInputFormat,
        mrformats.CombineTextInputFormat,
    )
    owners: dict[str, type | tuple[type, ...]] = {
        "delimiter": text,
        "max_record_size": text,
        "separator": mrformats.KeyValueTextInputFormat,
        "lines_per_split": mrformats.NLineInputFormat,
        "min_split_size_per_node": mrformats.CombineTextInputFormat,
        "record_length": mrformats.FixedLengthInputFormat,
    }
    unused = [name for name, owner in owners.items() if not issubclass(cls, owner)]
    typed = paths if isinstance(paths, list | tuple) else [paths]
    schemes = (str(path).partition("://")[0] for path in typed if "://" in str(path))
    if any(scheme.isalnum() and scheme != "file" for scheme in schemes):
        unused.append("block_size")
    return unused


def _refuse_misspelling(key: str) -> None:
    if near := [known for known in _NAMES if _within(2, key, known)]:
        nearest = max(near, key=lambda known: _within(1, key, known))
        raise ValueError(f"unknown key {key!r}; did you mean {nearest!r}?")


def _within(edits: int, a: str, b: str) -> bool:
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
    return any(_within(edits - 1, *rest) for rest in rests)
