"""The committer for each kind of store."""

from .._native import scheme
from .committer import FileOutputCommitter
from .hdfs import HdfsCommitter
from .local import LocalCommitter
from .objects import ObjectStoreCommitter


def committer_class(path: str) -> type[FileOutputCommitter]:
    store = (scheme(path) or "").lower()
    if store in ("http", "https"):
        raise ValueError(f"{path}: HTTP is read only")
    if store in ("hdfs", "viewfs"):
        return HdfsCommitter
    return ObjectStoreCommitter if store else LocalCommitter
