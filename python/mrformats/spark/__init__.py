"""The file formats as a Spark data source: `spark.read.format("mrformats")`."""

from .._optional import require

pyspark = require("pyspark", "spark")

from pyspark.sql import SparkSession  # noqa: E402

from .source import FormatsDataSource  # noqa: E402

__all__ = ["register"]


def register(spark: SparkSession) -> None:
    """Make `format("mrformats")` known to a session that did not find it by itself."""
    try:
        spark.dataSource.register(FormatsDataSource)
    except pyspark.errors.AnalysisException as error:
        if error.getCondition() != "DATA_SOURCE_ALREADY_EXISTS":
            raise
