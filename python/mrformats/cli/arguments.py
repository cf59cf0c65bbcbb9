"""The command line's grammar."""

from __future__ import annotations

import argparse
import re

import mrformats

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, NoReturn

FORMATS = {
    "text": "TextInputFormat",
    "n-line": "NLineInputFormat",
    "key-value": "KeyValueTextInputFormat",
    "combine": "CombineTextInputFormat",
    "fixed": "FixedLengthInputFormat",
    "sequence": "SequenceFileInputFormat",
}
_ESCAPES = {"n": "\n", "r": "\r", "t": "\t", "0": "\0", "\\": "\\"}


def _format(text: str) -> str:
    """A short name or a class's name, in any case, with or without hyphens."""
    typed = text.lower().replace("-", "").replace("_", "")
    for name, class_name in FORMATS.items():
        if len(typed) >= len(name) - name.count("-") and class_name.lower().startswith(typed):
            return name
    return text


def _escaped(text: str) -> str:
    def character(escape: re.Match[str]) -> str:
        return _ESCAPES.get(escape[1]) or chr(int(escape[1][1:], 16))

    return re.sub(r"\\([nrt0\\]|x[0-7][0-9a-fA-F])", character, text)


def _size(text: str) -> int | str:
    return int(text) if text.isdecimal() else text


def _name_or_none(text: str) -> str | None:
    return None if text.lower() == "none" else text


def _pair(text: str) -> tuple[str, str]:
    key, equals, value = text.partition("=")
    if not equals:
        raise argparse.ArgumentTypeError("expected KEY=VALUE")
    return key, value


# The formats' options, each a flag: its parser (`bool` for a switch), placeholder and help.
FILE_OPTIONS: dict[str, tuple[Any, str, str]] = {
    "block_size": (_size, "SIZE", "the split size, such as 64MiB (default: 128MiB)"),
    "min_split_size": (_size, "SIZE", "raise the split size to this"),
    "max_split_size": (_size, "SIZE", "lower the split size to this"),
    "recursive": (bool, "", "read the files in subfolders too"),
    "ignore_subfolders": (bool, "", "pass over subfolders"),
    "compression": (_name_or_none, "CODEC", "a codec, or none (default: by extension)"),
    "threads": (int, "N", "default: every usable core"),
    "growing": (bool, "", "accept files that are still being appended to"),
}
TEXT_OPTIONS: dict[str, tuple[Any, str, str]] = {
    "delimiter": (_escaped, "TEXT", r"what ends a record, such as '\n\n' (default: LF, CR, CRLF)"),
    "record_start": (str, "REGEX", "a record runs from one matching line to the next"),
    "encoding": (_name_or_none, "NAME", "a Python codec, or none for raw bytes (default: utf-8)"),
    "errors": (str, "HANDLER", "for undecodable bytes, such as replace (default: strict)"),
    "max_record_size": (_size, "SIZE", "default: 256MiB"),
    "on_bad_record": (str, "ACTION", "raise (the default) or skip"),
}
OWN_OPTIONS: dict[str, tuple[Any, str, str]] = {
    "lines_per_split": (int, "N", "n-line: the lines in each split (default: 1)"),
    "separator": (_escaped, "TEXT", "key-value: what ends the key (default: tab)"),
    "record_length": (int, "BYTES", "fixed: the length of each record"),
    "mode": (str, "MODE", "sequence: python, text or binary"),
}
OPTIONS = FILE_OPTIONS | TEXT_OPTIONS | OWN_OPTIONS
_COMMANDS = {
    "wordcount": "count words into a folder of parts, or show the commonest",
    "splits": "list the splits, one a line, as PATH:START+LENGTH",
    "cat": "print the records, decompressed",
    "count": "print the number of records",
}
_INPUT_HELP = "a file, folder, glob, comma list or URL, or - for standard input"


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(2, f"{self.prog}: {message} (see {self.prog} --help)\n")


def flag(option: str) -> str:
    return "--" + option.replace("_", "-")


def with_flags(message: str) -> str:
    """Rewrite advice such as `pass recursive=True` for someone at a shell."""

    def as_flag(found: re.Match[str]) -> str:
        value = (found[2] or "").strip("=\"'")
        return flag(found[1]) + ("" if value in ("", "True") else f" {value.lower()}")

    names = "|".join([*OPTIONS, "overwrite"])
    value = r"""=(?:True|None|"[\w-]+"|'[\w-]+'|)"""
    return re.sub(rf"(?<= )({names})({value}|(?<=_size))(?![^\s,;.)])", as_flag, message)


def parse(argv: list[str] | None) -> argparse.Namespace:
    """A format's option is in the result only if it was given."""
    parser = _Parser(
        prog="mrformats",
        description=mrformats.__doc__,
        usage="%(prog)s COMMAND [OPTION ...] INPUT",
        epilog="commands:\n" + "".join(f"  {name:11}{text}\n" for name, text in _COMMANDS.items()),
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("--version", action="version", version=f"mrformats {mrformats.__version__}")
    parser.add_argument("command", metavar="COMMAND", choices=_COMMANDS, help="one of those below")
    parser.add_argument("rest", nargs=argparse.REMAINDER, help=argparse.SUPPRESS).required = False
    chosen = parser.parse_args(argv)
    # Unlike a subparser, a parser of its own lets flags come between the paths.
    return _command_parser(chosen.command).parse_intermixed_args(chosen.rest)


def _command_parser(command: str) -> _Parser:
    is_job = command == "wordcount"
    parser = _Parser(
        prog=f"mrformats {command}",
        usage="%(prog)s [OPTION ...] " + ("INPUT [OUTPUT]" if is_job else "INPUT ..."),
        description=_COMMANDS[command],
        allow_abbrev=False,
    )
    parser.set_defaults(command=command)
    add = parser.add_argument
    add("inputs", metavar="INPUT", nargs=1 if is_job else "+", help=_INPUT_HELP)
    if is_job:
        add("output", metavar="OUTPUT", nargs="?", help="a folder to create")
        add("--top", type=int, default=20, metavar="N", help="words to show (default: 20)")
        add("--reducers", type=int, metavar="N", help="parts to write (default: 1)")
        add("--output-compression", metavar="CODEC", help="compress the parts")
        add("--overwrite", action="store_true", help="replace an earlier job's output")
    add(
        "-f",
        "--format",
        type=_format,
        choices=FORMATS,
        metavar="NAME",
        help=f"{', '.join(FORMATS)} (default: what the options or a SequenceFile's header imply)",
    )
    pairs: dict[str, Any] = {"type": _pair, "action": "append", "metavar": "KEY=VALUE"}
    add("-D", dest="conf", default=[], help="one of Hadoop's keys; flags take precedence", **pairs)
    add("--storage-option", default=[], help="for a remote store, such as region=NAME", **pairs)
    add("-q", "--quiet", action="store_true", help="draw no progress bar")

    groups = {"files": FILE_OPTIONS, "text": TEXT_OPTIONS, "one format": OWN_OPTIONS}
    for title, options in groups.items():
        group = parser.add_argument_group(f"options for {title}")
        for name, (kind, metavar, text) in options.items():
            how: dict[str, Any] = (
                {"action": "store_true"} if kind is bool else {"type": kind, "metavar": metavar}
            )
            group.add_argument(flag(name), default=argparse.SUPPRESS, help=text, **how)
    return parser
