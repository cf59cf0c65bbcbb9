"""The formats' options, as someone at a shell knows them."""

from __future__ import annotations

from .._native import COMMAND_LINE_OPTIONS

FILE_OPTIONS, TEXT_OPTIONS = COMMAND_LINE_OPTIONS["files"], COMMAND_LINE_OPTIONS["text"]
OPTIONS = [name for group in COMMAND_LINE_OPTIONS.values() for name in group]


def flag(option: str) -> str:
    return "--" + option.replace("_", "-")


def with_flags(message: str) -> str:
    """Rewrite advice such as `pass recursive=True`."""
    import re  # only now: it would add a fifth to a short run

    def as_flag(found: re.Match[str]) -> str:
        value = (found[2] or "").strip("=\"'")
        return flag(found[1]) + ("" if value in ("", "True") else f" {value.lower()}")

    names = "|".join([*OPTIONS, "overwrite"])
    value = r"""=(?:True|None|"[\w-]+"|'[\w-]+'|)"""
    return re.sub(rf"(?<= )({names})({value}|(?<=_size))(?![^\s,;.)])", as_flag, message)
