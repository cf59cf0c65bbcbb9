"""Parquet files, which we list, split and fetch, and pyarrow decodes."""
