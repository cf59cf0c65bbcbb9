"""SQL text: where a statement ends, and how values go with it to each driver.

Statements are built as text, since SQLAlchemy's compiler takes a name such as "%(a)s" for a
parameter. Names always go through `Client.quote`, and values through `Bound`.
"""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from ..._optional import require
from .lazy import sa

_PLACEHOLDERS = {"qmark": "?", "format": "%s", "pyformat": "%s", "numeric_dollar": "${}"}
# What these drivers replace with a value even between quotes. They offer no escape.
_FALSE_PLACEHOLDERS = {"mysqlconnector": ("%s",), "pymssql": ("%s", "%d", "%(")}

_ESCAPED = r"'(?:[^'\\]|\\.|'')*'"
_QUOTED = {
    "postgresql": rf"[eE]{_ESCAPED}|\$(?P<tag>\w*)\$.*?\$(?P=tag)\$",
    "mysql": r"`[^`]*`|/\*M?!.*?\*/",  # The server runs a comment that starts with "!".
    "sqlite": r"`[^`]*`|\[[^]]*]",
    "mssql": r"\[(?:[^]]|]])*]",
    "oracle": r"[nN]?[qQ]'(?:\[.*?]|\(.*?\)|\{.*?}|<.*?>|(?P<tag>.).*?(?P=tag))'",
}


@dataclass(frozen=True)
class Bound:
    """A value in a statement. It travels apart from the text."""

    value: Any


Statement = Sequence[str | Bound]


def trimmed(text: str, dialect: sa.Dialect) -> str:
    """`text` without the semicolons and comments that end it, so that it may be nested."""
    end = length = 0
    for kind, token in _tokens(text, dialect):
        length += len(token)
        if kind != "comment" and token != ";" and not token.isspace():
            end = length
    return text[:end] or text


def _tokens(text: str, dialect: sa.Dialect) -> Iterator[tuple[str | None, str]]:
    """The pieces of `text`, each "quoted", a "comment" or "code". `dialect` has connected."""
    name = "mysql" if dialect.name == "mariadb" else dialect.name
    quoted = [_QUOTED.get(name, "`[^`]*`"), "'[^']*'", '"[^"]*"']
    if getattr(dialect, "_backslash_escapes", False):  # as the server told SQLAlchemy
        quoted[:0] = [_ESCAPED, _ESCAPED.replace("'", '"')] if name == "mysql" else [_ESCAPED]
    line = {"mysql": r"(?:#|--(?!\S))[^\n]*", "postgresql": r"--[^\r\n]*"}.get(name, r"--[^\n]*")
    token = re.compile(
        rf"(?P<quoted>{'|'.join(quoted)})|(?P<comment>{line}|/\*)|(?P<code>\w[\w$]*|.)", re.DOTALL
    )
    marks = re.compile(r"/\*|\*/" if name in ("postgresql", "mssql") else r"\*/")  # Some nest.
    start = 0
    while found := token.match(text, start):
        end, depth = found.end(), int(found[0] == "/*")
        while depth and (mark := marks.search(text, end)):
            end, depth = mark.end(), depth + (1 if mark[0] == "/*" else -1)
        end = len(text) if depth else end
        yield found.lastgroup, text[start:end]
        start = end


def has_false_placeholder(text: str, dialect: sa.Dialect) -> bool:
    return any(mark in text for mark in _FALSE_PLACEHOLDERS.get(dialect.driver, ()))


def rendered(statement: Statement, dialect: sa.Dialect) -> tuple[str, tuple[Any, ...]]:
    """The text and the positional parameters that the driver takes."""
    texts = [part for part in statement if isinstance(part, str)]
    if has_false_placeholder("".join(texts), dialect):  # Without parameters, the text is left be.
        parts = (p if isinstance(p, str) else _literal(p.value, dialect) for p in statement)
        return "".join(parts), ()
    placeholder = _PLACEHOLDERS.get(dialect.paramstyle, ":{}")
    text: list[str] = []
    values: list[Any] = []
    for part in statement:
        if isinstance(part, Bound):
            values.append(part.value)
            text.append(placeholder.format(len(values)))
        elif dialect.driver == "pg8000" and len(texts) < len(statement):
            # It undoes doubled percent signs only in code, and only if there are parameters.
            text += (t.replace("%", "%%") if k == "code" else t for k, t in _tokens(part, dialect))
        else:
            text.append(part.replace("%", "%%") if doubles_percents(dialect) else part)
    return "".join(text), tuple(values)


def doubles_percents(dialect: sa.Dialect) -> bool:
    """Whether the driver reads every %% as one percent sign."""
    return "%%" in dialect.identifier_preparer.quote_identifier("%")


def _literal(value: Any, dialect: sa.Dialect) -> str:
    """The value as its driver would write it."""
    if dialect.driver == "pymssql":
        return str(require("pymssql._mssql", "db").substitute_params("%s", (value,)), "utf-8")
    if isinstance(value, bytes | bytearray):
        return f"X'{value.hex()}'"
    converter = require("mysql.connector.conversion", "db").MySQLConverter("utf8mb4")
    mode = None if getattr(dialect, "_backslash_escapes", True) else "NO_BACKSLASH_ESCAPES"
    return str(converter.quote(converter.escape(converter.to_mysql(value), mode)), "utf-8")
