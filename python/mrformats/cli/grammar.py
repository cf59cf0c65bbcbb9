"""The command line's grammar. The formats' flags follow from their declared options."""

import argparse
import re
from collections.abc import Callable
from functools import partial
from typing import Any, NoReturn

from .._native import __version__
from ..options import text
from ..options.declared import options_in
from ..options.registry import INPUTS

_COMMANDS = {
    "wordcount": "count words into a folder of parts, or show the commonest",
    "splits": "list the splits, one a line, as PATH:START+LENGTH",
    "cat": "print the records, decompressed",
    "count": "print the number of records",
}
_ESCAPES = {"n": "\n", "r": "\r", "t": "\t", "0": "\0", "\\": "\\"}
_PLACEHOLDERS: dict[Any, str] = {text.size: "SIZE", text.number: "N", text.name: "NAME"}
# Of two formats' declarations of one option, the first's is shown.
OPTIONS = {
    name: option
    for cls in reversed(INPUTS.values())
    for name, option in options_in(cls._declaration.options).items()
    if name != "storage_options"
}


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(2, f"mrformats: {message} (see --help)\n")


def flag(option: str) -> str:
    return "--" + option.replace("_", "-")


def parse(words: list[str]) -> tuple[str, dict[str, Any]]:
    """The command, and only those arguments that were given. Help and mistakes exit."""
    parser = _Parser(
        prog="mrformats",
        usage="%(prog)s COMMAND [OPTION ...] INPUT",
        description="Hadoop's input and output formats, with no JVM.",
        epilog="commands:\n"
        + "".join(f"  {name:11}{about}\n" for name, about in _COMMANDS.items()),
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("-V", "--version", action="version", version=f"mrformats {__version__}")
    parser.add_argument("command", metavar="COMMAND", choices=_COMMANDS, help="one of those below")
    command = parser.parse_args(words[:1]).command
    # Unlike a subparser, a parser of its own lets flags come between the paths.
    parser = _command_parser(command)
    flags, paths = _sorted_words(parser, words[1:])
    return command, vars(parser.parse_args([*flags, "--", *paths] if paths else flags))


def _sorted_words(parser: _Parser, words: list[str]) -> tuple[list[str], list[str]]:
    """Flags, each joined to its value, which may so start with a hyphen; and then paths."""
    actions, flags, paths, rest = parser._option_string_actions, [], list[str](), iter(words)
    for word in rest:
        if word == "--":
            paths += rest
        elif word in actions and actions[word].nargs != 0:
            value = next(rest, None)
            if value is None or value.partition("=")[0] in actions:
                parser.error(f"{word} needs a value")
            flags.append(f"{word}={value}")
        else:
            (flags if word.startswith("-") and word != "-" else paths).append(word)
    return flags, paths


def _command_parser(command: str) -> _Parser:
    is_job = command == "wordcount"
    parser = _Parser(
        prog=f"mrformats {command}",
        usage="%(prog)s [OPTION ...] " + ("INPUT [OUTPUT]" if is_job else "INPUT ..."),
        description=_COMMANDS[command],
        allow_abbrev=False,
        argument_default=argparse.SUPPRESS,
    )
    add = parser.add_argument
    kinds = "a file, folder, glob, comma list or URL, or - for standard input"
    add("inputs", metavar="INPUT", nargs=1 if is_job else "+", help=kinds)
    if is_job:
        add("output", metavar="OUTPUT", nargs="?", help="a folder to create")
        add("--lowercase", action="store_true", help="turn the text to lower case first")
        add("--pattern", metavar="REGEX", help="each match is a word (default: split at spaces)")
        add("--top", type=int, metavar="N", help="words to show (default: 20)")
        add("--reducers", type=int, metavar="N", help="parts to write (default: 1)")
        add("--output-compression", metavar="CODEC", help="compress the parts")
        add("--overwrite", action="store_true", help="replace an earlier job's output")
    formats = f"{', '.join(INPUTS)} (default: what the options or the first file imply)"
    add("-f", "--format", type=partial(_value, INPUTS.find), metavar="NAME", help=formats)
    pairs: dict[str, Any] = {"type": partial(_value, _pair), "action": "append"}
    add("-D", dest="conf", metavar="KEY=VALUE", help="one of Hadoop's keys", **pairs)
    add("--storage-option", metavar="KEY=VALUE", help="for a remote store", **pairs)
    add("-q", "--quiet", action="store_true", help="draw no progress bar")

    add = parser.add_argument_group("the formats' options").add_argument
    for name, option in OPTIONS.items():
        if option.parse is text.switch and option.default:
            add(flag(name), action=argparse.BooleanOptionalAction, help=option.help)
        elif option.parse is text.switch:
            add(flag(name), action="store_true", help=option.help)
        else:
            parse = partial(_value, _unescaped if option.parse is text.marker else option.parse)
            placeholder = _PLACEHOLDERS.get(option.parse, "TEXT")
            add(flag(name), type=parse, metavar=placeholder, help=option.help)
    return parser


def _value(parse: Callable[[str], Any], typed: str) -> Any:
    try:
        return text.parsed("it", parse, typed)
    except ValueError as error:
        raise argparse.ArgumentTypeError(error) from None


def _pair(typed: str) -> tuple[str, str]:
    key, equals, value = typed.partition("=")
    if not equals:
        raise ValueError("KEY=VALUE")
    return key, value


def _unescaped(typed: str) -> str:
    """A backslash that starts no known escape stands for itself."""
    escape = r"\\([nrt0\\]|x[0-7][0-9a-fA-F])"
    return re.sub(escape, lambda it: _ESCAPES.get(it[1]) or chr(int(it[1][1:], 16)), typed)


def with_flags(message: str) -> str:
    """Rewrite advice such as `pass recursive=True` for someone at a shell."""

    def as_flag(found: re.Match[str]) -> str:
        value = (found[2] or "").strip("=\"'")
        if value == "False":
            return flag(f"no_{found[1]}")
        return flag(found[1]) + ("" if value in ("", "True") else f" {value.lower()}")

    names = "|".join([*OPTIONS, "overwrite"])
    value = r"""=(?:True|False|None|"[\w-]+"|'[\w-]+'|)"""
    return re.sub(rf"(?<= )({names})({value}|(?<=_size))(?![^\s,;.)])", as_flag, message)
