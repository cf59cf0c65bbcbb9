"""One schema for the parts of tasks that each found their own."""

import hashlib
from collections import defaultdict
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from ..source.fitting import MisfitError, fitted
from ..source.kinds import is_empty_struct, with_leaves
from ..source.tables import pa
from ..source.widening import storable, widen
from .committer import FileOutputCommitter
from .local import LocalCommitter
from .parquet_files import ParquetFiles, Settings, pq
from .writers import FileWriter

# Starts the topic of a note about the schema of some files.
_SCHEMA = "schema-"
# No engine numbers an attempt so high.
_SPARE_ATTEMPT = 2**62


def announce(committer: FileOutputCommitter, schema: Any) -> None:
    """Tells the job a task's schema. Raises at once if the parts could never have one schema."""
    ours = ", ".join(f"{field.name!r}: {field.type}" for field in schema)
    topic = _SCHEMA + hashlib.sha256(ours.encode()).hexdigest()[:32]
    for other, note in committer.add_notes({topic: f"{ours}\n{as_text(schema)}"}).items():
        theirs, _, text = note.partition("\n")
        if other.startswith(_SCHEMA) and other != topic and not _agree(committer, schema, text):
            raise MisfitError(f"one task has the fields ({ours}) and another ({theirs})")


def _agree(committer: FileOutputCommitter, ours: Any, text: str) -> bool:
    # On other stores, what a task has written cannot be read back before the commit.
    can_rewrite = isinstance(committer, LocalCommitter)
    try:
        theirs = from_text(text)
    except ValueError, OSError:  # The note is only half written, so the commit must judge.
        return can_rewrite
    if not can_rewrite:
        return bool(storable(ours) == storable(theirs))
    try:
        widen(_sealed(ours), _sealed(theirs))
    except MisfitError:
        return False
    return True


def _sealed(schema: Any) -> Any:
    """`{}` is stored as null, so it cannot gain fields later. A type that never widens says so."""

    def sealed(kind: Any) -> Any:
        return pa.month_day_nano_interval() if is_empty_struct(kind) else kind

    return pa.schema([field.with_type(with_leaves(field.type, sealed)) for field in schema])


def as_text(schema: Any) -> str:
    return bytes(schema.serialize()).hex()


def from_text(text: str) -> Any:
    return pa.ipc.read_schema(pa.py_buffer(bytes.fromhex(text)))


def schema_count(notes: Mapping[str, str]) -> int:
    return sum(topic.startswith(_SCHEMA) for topic in notes)


def widen_parts(
    committer: LocalCommitter, settings: Settings, open_attempt: Callable[[int, int], FileWriter]
) -> None:
    """Rewrites the committed tasks whose schema is not the widest. No user's code runs again.

    The schemas come from the files, in task order. So neither the timing of tasks nor a stop
    half-way through this changes the result.
    """
    tasks = {task: _by_name(task, it) for task, it in committer.committed_folders().items()}
    schemas = {task: _schema_of(files) for task, files in tasks.items() if files}
    widest = widen(*schemas.values()) if schemas else None
    for task in (task for task, schema in schemas.items() if schema != widest):
        with open_attempt(task, _SPARE_ATTEMPT) as attempt:
            _copy(tasks[task], ParquetFiles(attempt.parts, settings, widest))
        committer.replace_task(task, _SPARE_ATTEMPT)


def _by_name(task: int, folder: Path) -> dict[str, list[Path]]:
    """A task's files, in the order of their rows, under the names that they were written to."""
    files = defaultdict(list)
    for file in sorted(folder.rglob("*"), key=lambda it: (len(it.name), it)):
        name, number, _ = file.relative_to(folder).as_posix().rpartition(f"-r-{task:05d}")
        if number and file.is_file():
            files[name].append(file)
    return files


def _schema_of(files: dict[str, list[Path]]) -> Any:
    with next(iter(files.values()))[0].open("rb") as file:
        return pq.read_schema(file)


def _copy(files: dict[str, list[Path]], target: ParquetFiles) -> None:
    try:
        for name, paths in files.items():
            for path in paths:
                with path.open("rb") as file, pq.ParquetFile(file) as part:
                    for group in range(part.num_row_groups):
                        target.write(name, fitted(part.read_row_group(group), target.schema))
        target.end_file()
    except BaseException:
        target.abort()
        raise
