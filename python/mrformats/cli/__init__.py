"""The `mrformats` command."""

import os
import sys
import warnings

from . import commands
from .grammar import parse, with_flags

_INTERRUPTED = 130  # what a shell reports for SIGINT


def main(argv: list[str] | None = None) -> int:
    """Run one command and return its exit status. A failure is one line on stderr."""
    try:
        if sys.stdout is None:
            raise OSError("standard output is closed")
        with warnings.catch_warnings():
            warnings.showwarning = lambda message, *_, **__: _say(f"warning: {message}")
            try:
                command, arguments = parse(sys.argv[1:] if argv is None else argv)
                getattr(commands, command)(arguments)
            finally:
                _flush()
    except BrokenPipeError:
        return 0  # whoever was reading, such as `head`, has had enough
    except KeyboardInterrupt:
        return _INTERRUPTED
    except Exception as error:
        _say(_describe(error))
        return 1
    return 0


def _flush() -> None:
    try:
        sys.stdout.flush()
    except OSError:
        # Or the interpreter would try again as it exits, and print a traceback.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        raise


def _describe(error: Exception) -> str:
    if isinstance(error, OSError) and error.filename:
        return f"{error.filename}: {error.strerror}"
    return str(error) or repr(error)


def _say(message: str) -> None:
    print("mrformats:", with_flags(" ".join(message.splitlines())), file=sys.stderr)
