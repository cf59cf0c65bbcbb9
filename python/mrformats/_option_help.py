"""What `help()` and a notebook show of the options that the file formats share."""

from __future__ import annotations

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any, TypeVar

    Class = TypeVar("Class", bound=type)

_PATHS = "a path or a list of them: files, folders, globs, comma lists, URLs, or - for a pipe"
_TEXT_OPTIONS = {
    "delimiter": (None, "what ends a record, as str or bytes; None is LF, CR and CRLF"),
    "record_start": (None, "a regular expression; records run from one matching line to the next"),
    "encoding": ("utf-8", "any of Python's codecs; None gives bytes"),
    "errors": ("strict", "any of Python's error handlers"),
    "max_record_size": ("256MiB", "a longer record is a bad one"),
    "on_bad_record": ("raise", 'or "skip", to drop undecodable and oversized records'),
}
_FILE_OPTIONS = {
    "block_size": (None, 'an int, or a size such as "64MiB"; None is 128 MiB, or HDFS\'s own'),
    "min_split_size": (1, "no split is planned smaller, whatever the other sizes"),
    "max_split_size": (None, "splits are planned at this size, if it is under the block size"),
    "recursive": (False, "read subfolders too"),
    "ignore_subfolders": (False, "pass over subfolders, rather than raise"),
    "compression": ("infer", "by extension; or None, or a codec's name"),
    "storage_options": (None, "the endpoint and credentials for URLs"),
    "threads": (None, "None is every usable core"),
    "growing": (False, "True for live logs, which may be longer than when they were listed"),
}


def documented(*, text: bool, **own_defaults: object) -> Callable[[Class], Class]:
    """Adds the shared options to a class's docstring and signature. A default of `...` is none."""
    shared: dict[str, tuple[object, str]] = {**(_TEXT_OPTIONS if text else {}), **_FILE_OPTIONS}

    def document(cls: Any) -> Any:
        lines = [f"paths: {_PATHS}", *(f"{name}: {shared[name][1]}" for name in shared)]
        cls.__doc__ = "\n        ".join([f"{(cls.__doc__ or '').rstrip()}\n\n    Args:", *lines])
        cls.__signature__ = _Signature(own_defaults | {name: shared[name][0] for name in shared})
        return cls

    return document


class _Signature:
    """Made on demand, since importing `inspect` takes longer than reading a first record."""

    def __init__(self, defaults: dict[str, object]) -> None:
        self._defaults = defaults

    def __get__(self, instance: object, cls: type) -> object:
        from inspect import Parameter, Signature, isfunction

        if instance is not None or isfunction(cls.__init__):  # type: ignore[misc]
            raise AttributeError("__signature__")  # A subclass's own `__init__` speaks for it.
        options = (
            Parameter(name, Parameter.KEYWORD_ONLY, default=Parameter.empty if it is ... else it)
            for name, it in self._defaults.items()
        )
        return Signature([Parameter("paths", Parameter.POSITIONAL_OR_KEYWORD), *options])
