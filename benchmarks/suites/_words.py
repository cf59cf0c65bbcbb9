"""Word count beside Polars and DuckDB."""

import duckdb
import polars as pl

import mrformats as mr
from harness import Peer


def as_dict(counts):
    return dict(counts.iter_rows() if isinstance(counts, pl.DataFrame) else counts.items())


def race_to_count_words(run, path, target):
    """The peers cut only at spaces, which is all that these texts need."""

    def with_polars():
        words = pl.scan_lines(path).select(word=pl.first().str.split(" ")).explode("word")
        return words.filter(pl.col("word") != "").group_by("word").len().collect(engine="streaming")

    def with_duckdb():
        lines = "read_csv($path, columns={'line': 'TEXT'}, auto_detect=false, delim=$none,"
        lines += " quote='', escape='', header=false)"
        words = f"SELECT unnest(string_split(line, ' ')) AS word FROM {lines}"
        query = f"SELECT word, count(*) FROM ({words}) WHERE word <> '' GROUP BY word"
        with duckdb.connect() as database:
            database.execute("SET enable_progress_bar = false")
            return database.sql(query, params={"path": str(path), "none": "\x01"}).pl()

    run.race(
        lambda: mr.word_count(path),
        Peer("Polars", with_polars, target),
        Peer("DuckDB", with_duckdb, target),
        digest=as_dict,
        size=path.stat().st_size,
    )
