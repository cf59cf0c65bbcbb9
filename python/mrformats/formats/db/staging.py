"""All-or-nothing writes from many processes.

A job has two scratch tables beside the target. *Rows* takes every attempt's rows, each tagged with
a random segment number; a segment is the rows of one writer that fill the same columns. The
*ledger* lists each closed attempt's segments. Its primary key lets only one attempt at a task
commit, and only one call publish the job, in a transaction that copies the committed segments.
"""

import json
import secrets
import warnings
from collections import Counter, defaultdict
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial
from typing import Any

from ...errors import DatabaseError
from ...output.base import OutputCommitter
from ...source.chunks import chunks
from .lazy import pa, sa
from .rows import Columns, Rows
from .statements import Bound
from .target import Target
from .waiting import clean_up
from .writer import RowWriter

SEGMENT = "mrformats_segment"
ENDED = "the job has ended, or was never set up"
_COMMITTED = -1  # in place of an attempt, it marks a task's winner; of a task too, a published job
_SEGMENTS_AT_ONCE = 1000  # Oracle's limit on an IN list


class Staging(OutputCommitter):
    def __init__(self, target: Target, job_id: str) -> None:
        self.target = target
        self.database = target.database  # the one that holds the scratch tables
        schema = target.table.schema
        self.rows = self.database.table(schema, f"mrformats_{job_id}_r")
        self.ledger = self.database.table(schema, f"mrformats_{job_id}_l")

    def setup_job(self) -> None:
        self._drop_tables()
        self._create_tables()

    def _create_tables(self) -> None:
        ledger = sa.Table(
            self.ledger.name,
            sa.MetaData(),
            sa.Column("task", sa.BigInteger, primary_key=True, autoincrement=False),
            sa.Column("attempt", sa.BigInteger, primary_key=True, autoincrement=False),
            sa.Column("segment", sa.BigInteger),
            sa.Column("segments", sa.Text().with_variant(sa.Text(1 << 24), "mysql", "mariadb")),
            schema=self.ledger.schema,
            mysql_engine="InnoDB",
            mariadb_engine="InnoDB",
        )
        with self.database.connect() as connection:
            ledger.create(connection)
            self.database.run(connection, self._rows_definition())
            connection.commit()

    def _rows_definition(self) -> str:
        database = self.database
        columns = ", ".join(f"t.{database.quote(name)}" for name in self.target.columns)
        selected = f"{columns}, l.segment AS {database.quote(SEGMENT)}"
        # The outer join copies the columns' types without their NOT NULL.
        nothing = f"FROM {self.ledger.sql} l LEFT JOIN {self.target.table.sql} t ON 1 = 0"
        return database.create_as(self.rows, selected, nothing)

    def check_running(self, connection: sa.Connection) -> None:
        if not self.database.has_table(connection, self.rows):
            raise DatabaseError(f"{self.database}: {ENDED}")

    def record(self, connection: sa.Connection, task: int, attempt: int, segments: str) -> None:
        into = f"INSERT INTO {self.ledger.sql} (task, attempt, segments)"
        self.database.run(
            connection, f"{into} VALUES ({task:d}, {attempt:d}, ", Bound(segments), ")"
        )

    def forget(self, connection: sa.Connection, task: int, attempt: int) -> None:
        self.database.run(connection, f"DELETE {self._entry(task, attempt)}")

    def _entry(self, task: int, attempt: int) -> str:
        return f"FROM {self.ledger.sql} WHERE task = {task:d} AND attempt = {attempt:d}"

    def _claim(self, connection: sa.Connection, task: int, segments: str) -> bool:
        try:
            self.record(connection, task, _COMMITTED, segments)
        except sa.exc.IntegrityError:
            connection.rollback()
            return False
        return True

    def commit_task(self, task: int, attempt: int = 0) -> None:
        check_attempt(task, attempt)
        with self.database.connect() as connection:
            self.check_running(connection)
            query = f"SELECT segments {self._entry(task, attempt)}"
            segments = self.database.run(connection, query).scalar()
            if segments is None:
                raise ValueError(f"attempt {attempt} of task {task} has no closed writer")
            self._claim(connection, task, segments)
            connection.commit()

    def abort_task(self, task: int, attempt: int = 0) -> None:
        check_attempt(task, attempt)
        clean_up(partial(self._forget_attempt, task, attempt), seconds=0.2)

    def _forget_attempt(self, task: int, attempt: int) -> None:
        with self.database.connect() as connection:
            if self.database.has_table(connection, self.ledger):
                self.forget(connection, task, attempt)
                connection.commit()

    def commit_job(self) -> None:
        try:
            with self._connect_to_publish() as connection:
                if self._claim(connection, _COMMITTED, "[]"):
                    self._publish(connection)
                    connection.commit()
        except BaseException:
            with suppress(DatabaseError):
                self.abort_job()
            raise
        try:
            self.abort_job()
        except DatabaseError as error:  # To raise would invite a rerun, and so the rows twice.
            warnings.warn(f"rows were written, but {self.rows.name} is left: {error}", stacklevel=2)

    @contextmanager
    def _connect_to_publish(self) -> Iterator[sa.Connection]:
        """A connection that sees both the scratch tables and the target."""
        with self.database.connect() as connection:
            self.check_running(connection)
            yield connection

    def _publish(self, connection: sa.Connection) -> None:
        database = self.database
        by_columns: dict[Columns, list[tuple[int, int]]] = defaultdict(list)
        query = f"SELECT segments FROM {self.ledger.sql} WHERE attempt = {_COMMITTED} ORDER BY task"
        for segments in database.run(connection, query).scalars().all():
            for segment, columns, count in json.loads(segments):
                by_columns[tuple(columns)].append((segment, count))
        for columns, all_segments in by_columns.items():
            for some in chunks(all_segments, _SEGMENTS_AT_ONCE):
                self._copy(connection, columns, dict(some))

    def _copy(self, connection: sa.Connection, columns: Columns, counts: dict[int, int]) -> None:
        database = self.database
        numbers = ", ".join(f"{segment:d}" for segment in counts)
        rows = f"FROM {self.rows.sql} WHERE {database.quote(SEGMENT)} IN ({numbers})"
        # PostgreSQL empties an unlogged table when it recovers from a crash.
        found = database.run(connection, f"SELECT COUNT(*) {rows}").scalar()
        if found != (staged := sum(counts.values())):
            raise DatabaseError(f"{database}: {found} of {staged} staged rows are left; run again")
        names = database.quote_all(columns)
        into = f"INSERT INTO {self.target.table.sql} ({names})"
        database.run(connection, f"{into} SELECT {names} {rows}")

    def abort_job(self) -> None:
        clean_up(self._drop_tables, seconds=1.5)

    def _drop_tables(self) -> None:
        with self.database.connect() as connection:
            for table in (self.rows, self.ledger):
                if self.database.has_table(connection, table):
                    self.database.run(connection, f"DROP TABLE {table.sql}")
                connection.commit()


class StagedWriter(RowWriter):
    def __init__(self, staging: Staging, task: int, attempt: int) -> None:
        check_attempt(task, attempt)
        with staging.database.connect() as connection:
            staging.check_running(connection)
            staging.forget(connection, task, attempt)
            connection.commit()
        super().__init__(staging.target, staging.database, staging.rows)
        self._staging = staging
        self._attempt = task, attempt
        self._segments: dict[Columns, int] = defaultdict(lambda: secrets.randbits(63))
        self._counts: Counter[Columns] = Counter()
        with self._aborting(), self._database.errors():
            self._release()

    def _add_rows(self, columns: Columns, rows: Rows) -> None:
        self._counts[columns] += len(rows)
        segment = self._segments[columns]
        super()._add_rows((*columns, SEGMENT), [(*row, segment) for row in rows])
        self._release()

    def _add_arrow(self, columns: Columns, batch: Any) -> None:
        self._counts[columns] += len(batch)
        tags = pa.repeat(self._segments[columns], len(batch))
        super()._add_arrow((*columns, SEGMENT), batch.append_column(SEGMENT, tags))
        self._release()

    def _release(self) -> None:
        """Commits, since a lock held between calls would make `abort_job` wait for this writer."""
        self._loader.pause()
        self._connection.commit()
        self._connection.begin()

    def _before_commit(self) -> None:
        segments = [(self._segments[columns], columns, n) for columns, n in self._counts.items()]
        self._staging.record(self._connection, *self._attempt, json.dumps(segments))


def check_attempt(task: int, attempt: int) -> None:
    if task < 0 or attempt < 0:
        raise ValueError(f"task and attempt must not be negative, not {task} and {attempt}")
