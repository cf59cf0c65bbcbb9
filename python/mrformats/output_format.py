"""`OutputFormat`: the public face of an output."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from .jobs.engines import engine_holding
from .options.names import missing_attribute
from .output.base import Output, running_job

_FROM_PYSPARK = {"save": "write", "saveAsTextFile": "write", "saveAsSequenceFile": "write"}


class OutputFormat(Output):
    """Where records go. A subclass defines `get_record_writer` and `get_output_committer`.

    A format pickles, and its copies belong to the same job, so tasks can run anywhere.
    """

    def write(self, records: Any) -> None:
        """Run a whole job: all the records appear, or none do.

        `records` is an iterable, an Arrow stream (such as a pyarrow, Polars or pandas table), or
        an RDD, a Spark DataFrame or a Dask Bag, whose partitions are written where they are.
        """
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
