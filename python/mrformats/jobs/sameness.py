"""What must be unchanged for the tasks of a stopped job to count as this one's."""

import sys
from collections.abc import Iterator

from .._native import __version__
from ..output.base import Output
from ..source.captured import exact_digest
from ..source.custom import CustomSource
from ..source.fingerprint import VERSION, digest, options_of
from ..source.protocol import Source


def job_fingerprint(output: Output, source: Source, parts: int | None) -> dict[str, str]:
    """Digests, under the words that name them in an error. Raises if a resume cannot be sound."""
    if (options := output._deciding_options()) is None:
        cause = f"{type(output).__name__} has another committer"
        raise TypeError(f"resume=True works only with the committers of file outputs, and {cause}")
    if not source.is_portable():
        raise ValueError("resume=True cannot work on a pipe, which cannot be read again")
    if _can_change_unseen(source):
        raise ValueError(
            "resume=True cannot tell whether a table's rows have changed: write them to files "
            "first, or subclass the format and define fingerprint()"
        )
    leaves = list(_leaves(source))
    return {
        "the release of mrformats or Python": digest(__version__, sys.version_info[:2]),
        "the input's files or options": digest([it.fingerprint(VERSION) for it in leaves]),
        "the verbs, their functions or the data that those use": digest(
            source.fingerprint(VERSION), list(_own_formats(source))
        ),
        "parts or the size of splits": digest(parts, [it.splits() for it in leaves]),
        "the output's options": exact_digest(options),
    }


def _leaves(source: Source) -> Iterator[Source]:
    if not source.parents:
        yield source
    for parent in source.parents:
        yield from _leaves(parent)


def _can_change_unseen(source: Source) -> bool:
    """A user's own reader is trusted as far as a user's function is."""
    if source.is_tracked():
        return False
    if source.parents:
        return any(map(_can_change_unseen, source.parents))
    return not isinstance(source, CustomSource)


def _own_formats(source: Source) -> Iterator[str]:
    """A state outlives an edit to a format's methods, but parts must come from one version."""
    if isinstance(source, CustomSource) and not source.is_tracked():
        yield exact_digest(type(source.format), options_of(source.format, source._code()))
    for parent in source.parents:
        yield from _own_formats(parent)
