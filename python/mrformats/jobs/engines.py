"""Tells which engine an object belongs to, without importing any."""

import operator
from typing import Any

from .._optional import is_instance
from ..source.protocol import Source
from .dask import Dask
from .engine import Cluster, Engine
from .local import Local
from .spark import Spark


def chosen_engine(
    source: Source, workers: int | None = None, engine: Any = None, progress: bool | None = None
) -> Engine:
    if workers is not None and (operator.index(workers) < 1 or engine is not None):
        raise ValueError(f"workers must be at least 1, and left out with an engine, not {workers}")
    if engine is None:
        return Local(workers if source.is_portable() else 1, progress)
    if is_instance(engine, "pyspark.sql", "SparkSession"):
        return Spark(engine.sparkContext)
    if is_instance(engine, "distributed", "Client"):
        return Dask(engine)
    raise TypeError(f"engine must be a SparkSession or a Dask Client, not {type(engine).__name__}")


def engine_holding(records: Any) -> Cluster | None:
    if is_instance(records, "pyspark", "RDD") or is_instance(records, "pyspark.sql", "DataFrame"):
        return Spark(None)
    return Dask(None) if is_instance(records, "dask.bag", "Bag") else None
