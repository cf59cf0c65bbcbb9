"""`OutputFormat`: the public face of an output."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, Unpack

from .jobs import actions, writing
from .jobs.actions import ActionOptions
from .jobs.engines import engine_holding
from .options.names import missing_attribute
from .output.base import Output, running_job
from .source.protocol import HasSource, source_of

_FROM_PYSPARK = {"save": "write", "saveAsTextFile": "write", "saveAsSequenceFile": "write"}


class OutputFormat(Output):
    """Where records go. A subclass defines `get_record_writer` and `get_output_committer`.

    A format pickles, and its copies belong to the same job, so tasks can run anywhere.
    """

    def write(
        self,
        records: Any,
        *,
        parts: int | None = None,
        resume: bool = False,
        **options: Unpack[ActionOptions],
    ) -> None:
        """Run a whole job: all the records appear, or none do.

        `records` is a format, an iterable, an Arrow stream (such as a pyarrow, Polars or pandas
        table), or an RDD, a Spark DataFrame or a Dask Bag, whose partitions are written where they
        are. A format is written in `parts` tasks, with the options of any action. With `resume`,
        the tasks that finish outlive a failure, and the same call then does only the rest.
        """
        if not isinstance(resume, bool):
            raise TypeError(f"resume must be True or False, not {resume!r}")
        source = source_of(records) if isinstance(records, HasSource) else None
        if source and (actions.runs_as_tasks(source, options) or parts is not None or resume):
            return writing.write(self, source, options, parts, resume)
        if resume:
            cause = f"a {type(records).__name__} cannot be told to be unchanged"
            raise TypeError(f"resume=True needs a format, such as TextInputFormat(path): {cause}")
        if not source and (parts is not None or options.keys() - {"progress"}):
            raise TypeError("only a format can be cut into tasks, so leave out those options")
        if isinstance(records, str | bytes | Mapping):
            hint = "; pass its items()" if isinstance(records, Mapping) else ""
            raise TypeError(f"expected records, not a {type(records).__name__}{hint}")
        if (engine := engine_holding(records)) is None:
            self._write_here(records)
        else:
            with running_job(self) as job:
                engine.write(job, records)

    if not TYPE_CHECKING:

        def __getattr__(self, name):
            return missing_attribute(self, name, _FROM_PYSPARK)
