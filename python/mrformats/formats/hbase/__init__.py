"""Formats over HBase tables, through the Thrift gateway (`hbase thrift`) and HappyBase."""

from .input import TableInputFormat as TableInputFormat
from .input import TableSplit as TableSplit
from .output import TableOutputFormat as TableOutputFormat
