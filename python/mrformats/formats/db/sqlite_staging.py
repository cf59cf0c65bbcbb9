"""A job's scratch tables in a SQLite file of their own, beside the database.

A reader of a SQLite file holds up its writers, and tasks may be reading the database. So nothing
writes to it until they have all ended.
"""

import stat
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from ...errors import DatabaseError
from .lazy import sa
from .sqlite import SQLite
from .staging import ENDED, SEGMENT, Staging
from .statements import Bound
from .target import Target


class SQLiteStaging(Staging):
    def __init__(self, target: Target, job_id: str) -> None:
        super().__init__(target, job_id)
        with target.database.connect() as connection:
            query = "SELECT file FROM pragma_database_list WHERE name = 'main'"
            self._target_file = Path(target.database.run(connection, query).scalar_one())
        self._file = Path(f"{self._target_file}-mrformats-{job_id}")
        self.database = _Scratch(self._file, target.database.url)

    def _create_tables(self) -> None:
        # The rows are as private here as in the database.
        self._file.touch(stat.S_IMODE(self._target_file.stat().st_mode))
        super()._create_tables()

    def _rows_definition(self) -> str:
        # With no types, values stay as they are until the target's columns take them.
        columns = self.database.quote_all([*self.target.columns, SEGMENT])
        return f"CREATE TABLE {self.rows.sql} ({columns})"

    @contextmanager
    def _connect_to_publish(self) -> Iterator[sa.Connection]:
        with super()._connect_to_publish(), self.target.database.connect() as connection:
            # SQLite looks there for any table that the database itself lacks.
            self.database.run(connection, "ATTACH ", Bound(str(self._file)), " AS scratch")
            yield connection

    def _forget_attempt(self, task: int, attempt: int) -> None:
        if self._file.exists():
            super()._forget_attempt(task, attempt)

    def _drop_tables(self) -> None:
        with self.target.database.errors(OSError):
            self._file.unlink(missing_ok=True)
            Path(f"{self._file}-journal").unlink(missing_ok=True)


class _Scratch(SQLite):
    """Opening it never makes the file, so a task that outlives its job leaves nothing."""

    def __init__(self, file: Path, target: sa.URL) -> None:
        wait = {name: value for name, value in target.query.items() if name == "timeout"}
        options = {"uri": "true", "mode": "rw", **wait}
        super().__init__(target.set(database=file.as_uri(), query=options))
        self._file, self._target = file, target

    def __str__(self) -> str:
        return str(SQLite(self._target))

    def open(self) -> sa.Connection:
        if not self._file.exists():
            raise DatabaseError(f"{self}: {ENDED}")
        return super().open()
