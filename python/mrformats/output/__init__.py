"""Output formats: `base` is the protocol, `files` the formats, `committer` how files appear."""

from .base import OutputCommitter, OutputFormat, RecordWriter
from .committer import FileOutputCommitter
from .files import FileOutputFormat, MultipleOutputs, SequenceFileOutputFormat, TextOutputFormat

__all__ = [
    "FileOutputCommitter",
    "FileOutputFormat",
    "MultipleOutputs",
    "OutputCommitter",
    "OutputFormat",
    "RecordWriter",
    "SequenceFileOutputFormat",
    "TextOutputFormat",
]
