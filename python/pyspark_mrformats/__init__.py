"""Spark registers the `DefaultSource` of every installed package whose name starts `pyspark_`."""

from mrformats.spark.source import FormatsDataSource

DefaultSource = FormatsDataSource
