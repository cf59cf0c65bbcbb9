"""Hadoop's input and output formats for Python, with no JVM."""

from typing import TYPE_CHECKING

from ._native import SPLIT_SLOP as SPLIT_SLOP
from ._native import CombineFileSplit as CombineFileSplit
from ._native import FileSplit as FileSplit
from ._native import __version__ as __version__
from ._native import compute_split_size as compute_split_size
from ._native import plan_splits as plan_splits
from .errors import CorruptInputError as CorruptInputError
from .errors import DatabaseError as DatabaseError
from .errors import DecodeError as DecodeError
from .errors import InputChangedError as InputChangedError
from .errors import InputError as InputError
from .errors import RecordTooLargeError as RecordTooLargeError
from .format import InputFormat as InputFormat
from .formats.files import CombineTextInputFormat as CombineTextInputFormat
from .formats.files import CsvInputFormat as CsvInputFormat
from .formats.files import FileInputFormat as FileInputFormat
from .formats.files import FixedLengthInputFormat as FixedLengthInputFormat
from .formats.files import JsonInputFormat as JsonInputFormat
from .formats.files import KeyValueTextInputFormat as KeyValueTextInputFormat
from .formats.files import NLineInputFormat as NLineInputFormat
from .formats.files import SequenceFileInputFormat as SequenceFileInputFormat
from .formats.files import TextInputFormat as TextInputFormat
from .formats.files import WholeFileInputFormat as WholeFileInputFormat
from .formats.parquet_input import ParquetInputFormat as ParquetInputFormat
from .options.names import hint as _hint
from .output.base import OutputCommitter as OutputCommitter
from .output.base import RecordWriter as RecordWriter
from .output_format import OutputFormat as OutputFormat
from .source.batch import Batch as Batch
from .source.protocol import RecordReader as RecordReader

# Together these take as long to load as NumPy does.
lazy from .counts import WordCounts as WordCounts
lazy from .formats.combined import CompositeInputFormat as CompositeInputFormat
lazy from .formats.combined import MultipleInputs as MultipleInputs
lazy from .formats.db import DBInputFormat as DBInputFormat
lazy from .formats.db import DBOutputFormat as DBOutputFormat
lazy from .formats.db import DBSplit as DBSplit
lazy from .formats.file_outputs import FileOutputFormat as FileOutputFormat
lazy from .formats.file_outputs import MultipleOutputs as MultipleOutputs
lazy from .formats.file_outputs import SequenceFileOutputFormat as SequenceFileOutputFormat
lazy from .formats.file_outputs import TextOutputFormat as TextOutputFormat
lazy from .formats.hbase import TableInputFormat as TableInputFormat
lazy from .formats.hbase import TableOutputFormat as TableOutputFormat
lazy from .formats.hbase import TableSplit as TableSplit
lazy from .formats.parquet_output import ParquetOutputFormat as ParquetOutputFormat
lazy from .formats.row_outputs import JsonOutputFormat as JsonOutputFormat
lazy from .wordcount import word_count as word_count

_ELSEWHERE = {
    "textFile": "TextInputFormat",
    "wholeTextFiles": "WholeFileInputFormat",
    "binaryFiles": "WholeFileInputFormat",
    "sequenceFile": "SequenceFileInputFormat",
    "binaryRecords": "FixedLengthInputFormat",
    "RecordDataset": "mrformats.torch.RecordDataset",
}


if not TYPE_CHECKING:
    __all__ = [name for name in globals() if name[0].isupper() and name != "TYPE_CHECKING"]
    __all__ += ["compute_split_size", "plan_splits", "word_count"]

    def __getattr__(name):
        near = _hint(name, __all__, _ELSEWHERE) if name[0] != "_" else ""
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}{near}")

    def __dir__():
        return __all__
