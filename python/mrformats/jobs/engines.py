"""Tells which engine an object belongs to, without importing any."""

from typing import Any

from .._optional import is_instance
from .dask import Dask
from .engine import Engine
from .spark import Spark


def engine_of(session: Any) -> Engine:
    if is_instance(session, "pyspark.sql", "SparkSession"):
        return Spark(session)
    if is_instance(session, "distributed", "Client"):
        return Dask(session)
    raise TypeError(f"engine must be a SparkSession or a Dask Client, not {type(session).__name__}")


def engine_holding(records: Any) -> Engine | None:
    if is_instance(records, "pyspark", "RDD") or is_instance(records, "pyspark.sql", "DataFrame"):
        return Spark(None)
    return Dask(None) if is_instance(records, "dask.bag", "Bag") else None
