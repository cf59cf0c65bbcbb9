"""Hadoop's input and output formats for Python, with no JVM."""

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
from .files import CombineTextInputFormat as CombineTextInputFormat
from .files import FileInputFormat as FileInputFormat
from .files import FixedLengthInputFormat as FixedLengthInputFormat
from .files import KeyValueTextInputFormat as KeyValueTextInputFormat
from .files import NLineInputFormat as NLineInputFormat
from .files import SequenceFileInputFormat as SequenceFileInputFormat
from .files import TextInputFormat as TextInputFormat
from .input import Batch as Batch
from .input import InputFormat as InputFormat
from .input import RecordReader as RecordReader

TYPE_CHECKING = False
if TYPE_CHECKING:
    from .composite import CompositeInputFormat as CompositeInputFormat
    from .db import DBInputFormat as DBInputFormat
    from .db import DBOutputFormat as DBOutputFormat
    from .db import DBSplit as DBSplit
    from .hbase import TableInputFormat as TableInputFormat
    from .hbase import TableOutputFormat as TableOutputFormat
    from .hbase import TableSplit as TableSplit
    from .multiple_inputs import MultipleInputs as MultipleInputs
    from .output import MultipleOutputs as MultipleOutputs
    from .output import OutputCommitter as OutputCommitter
    from .output import OutputFormat as OutputFormat
    from .output import RecordWriter as RecordWriter
    from .output import SequenceFileOutputFormat as SequenceFileOutputFormat
    from .output import TextOutputFormat as TextOutputFormat
    from .wordcount import WordCounts as WordCounts
    from .wordcount import word_count as word_count

# Names whose modules load on first use, so that reading a file starts quickly.
_LAZY: dict[str, str] = {
    "CompositeInputFormat": "composite",
    "MultipleInputs": "multiple_inputs",
    "DBInputFormat": "db",
    "DBOutputFormat": "db",
    "DBSplit": "db",
    "TableInputFormat": "hbase",
    "TableOutputFormat": "hbase",
    "TableSplit": "hbase",
    "MultipleOutputs": "output",
    "OutputCommitter": "output",
    "OutputFormat": "output",
    "RecordWriter": "output",
    "SequenceFileOutputFormat": "output",
    "TextOutputFormat": "output",
    "WordCounts": "wordcount",
    "word_count": "wordcount",
}

if not TYPE_CHECKING:
    __all__ = [name for name in (*globals(), *_LAZY) if name[0] != "_" and name != "TYPE_CHECKING"]

    def __getattr__(name):
        if name not in _LAZY:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        from importlib import import_module

        return getattr(import_module(f".{_LAZY[name]}", __name__), name)

    def __dir__():
        return __all__
