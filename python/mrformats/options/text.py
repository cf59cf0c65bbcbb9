"""An option's value from text. Each parser raises `ValueError` with what it expected."""

import json
import re
from collections.abc import Callable
from typing import Any

from .._optional import LazyModule

pa = LazyModule("pyarrow", "arrow")


def parsed(what: str, parse: Callable[[str], Any], text: str) -> Any:
    try:
        return parse(text)
    except ValueError as expected:
        raise ValueError(f"{what} must be {expected}, not {text!r}") from None


def number(text: str) -> int:
    if not re.fullmatch(r"\s*[-+]?(\d+|0[xX][0-9a-fA-F]+)\s*", text):
        raise ValueError("a whole number")
    return int(text, 16 if "x" in text.lower() else 10)


def size(text: str) -> int | str:
    """The core reads the unit."""
    has_unit = re.fullmatch(r"\s*[\d.]+ ?([kmgtpe]i?b?|b)\s*", text, re.IGNORECASE)
    try:
        return text.strip() if has_unit else number(text)
    except ValueError:
        raise ValueError("a whole number, or a size such as 64MiB") from None


def switch(text: str) -> bool:
    if text.strip().lower() not in ("true", "false"):
        raise ValueError("true or false")
    return text.strip().lower() == "true"


def name(text: str) -> str | None:
    return None if text.lower() == "none" else text


def marker(text: str) -> str:
    """A delimiter or a separator, in which the command line also takes escapes."""
    return text


def names(text: str) -> list[str]:
    return [it.strip() for it in text.split(",")]


def schema(text: str) -> Any:
    fields = re.split(r",(?! *(?:\d+\)|tz=))", text)  # Some commas belong to a type.
    return pa.schema([_field(it.strip()) for it in fields])


def _field(text: str) -> tuple[str, Any]:
    expected = "names with Arrow's types, such as id:int64,text:string"
    if not (parts := re.fullmatch(r"(.*):(?!\d\d\]$) *(.*)", text)):  # and a colon to a zone
        raise ValueError(f"{expected} ({text!r} has no type)")
    name, kind = parts.groups()
    try:
        if found := re.fullmatch(r"(decimal128|decimal256)\((\d+), *(\d+)\)", kind):
            return name, getattr(pa, found[1])(int(found[2]), int(found[3]))
        if found := re.fullmatch(r"timestamp\[(\w+), *tz=(\S+)\]", kind):
            return name, pa.timestamp(found[1], found[2])
        return name, pa.type_for_alias(kind)
    except ValueError, OverflowError:
        raise ValueError(f"{expected} ({kind!r} is not one that can be given as text)") from None


def mapping(text: str) -> Any:
    try:
        return json.loads(text)
    except ValueError:
        raise ValueError("JSON") from None


def split_size(text: str) -> int | str:
    """Hadoop takes a split size below 1 as 1."""
    found = size(text)
    return max(1, found) if isinstance(found, int) else found


def combined_size(text: str) -> int | str:
    """For Hadoop's combined splits, 0 is no limit."""
    return split_size(text) if size(text) else 2**63 - 1


def codec(text: str) -> str:
    """By its name, or its Java class."""
    found = text.strip().rpartition(".")[2].removesuffix("Codec").lower()
    return {"default": "deflate", "zstandard": "zstd"}.get(found, found)
