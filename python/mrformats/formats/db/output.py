"""The output format."""

from collections.abc import Sequence
from typing import Any

from ...output.base import OutputCommitter, RecordWriter
from ...output_format import OutputFormat
from .lazy import sa
from .query import column_names
from .sqlite import SQLite
from .sqlite_staging import SQLiteStaging
from .staging import StagedWriter, Staging
from .target import Target
from .urls import database_at
from .writer import RowWriter


class DBOutputFormat(OutputFormat):
    """Appends rows to an existing table: all of them, or none.

    `url` is a SQLAlchemy URL. Tuples fill `columns` (by default, all the table's) in order.
    Mappings, dataclasses, named tuples and Arrow columns go by name, and the columns that they
    leave out get their defaults.
    """

    def __init__(
        self, url: str | sa.URL, *, table: str, columns: Sequence[str] | None = None
    ) -> None:
        super().__init__()
        if not isinstance(table, str):
            raise TypeError(f"table must be a name, not {table!r}")
        self._database = database_at(url)
        self._table = table
        self._columns = column_names(columns)

    def __repr__(self) -> str:
        columns = f", columns={list(self._columns)}" if self._columns else ""
        return f"DBOutputFormat({str(self._database)!r}, table={self._table!r}{columns})"

    def check_output_specs(self) -> None:
        """Raise unless the table and the columns exist, and a write could be rolled back."""
        self._target()

    def get_output_committer(self) -> OutputCommitter:
        return self._staging()

    def get_record_writer(self, task: int, attempt: int = 0) -> RecordWriter:
        return StagedWriter(self._staging(), task, attempt)

    def _write_here(self, records: Any) -> None:
        # One process needs one transaction, so no staging and no right to create tables.
        target = self._target()
        with RowWriter(target, target.database, target.table) as writer:
            writer.write_all(records)

    def _staging(self) -> Staging:
        kind = SQLiteStaging if isinstance(self._database, SQLite) else Staging
        return kind(self._target(), self._job_id)

    def _target(self) -> Target:
        return Target.find(self._database, self._table, self._columns)
