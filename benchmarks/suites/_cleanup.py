"""The clean-up job, as each contestant spells it. Workers import this, so it loads little."""

import io
import os
from contextlib import contextmanager

lazy import duckdb
lazy import orjson
lazy import zstandard

import mrformats as mr

SHORTEST = 1200


def is_long(page):
    return len(page["text"]) > SHORTEST


def tidied(page):
    page["text"] = " ".join(page["text"].split())
    return page


def with_verbs(folder, out, distinct=False):
    pages = mr.JsonInputFormat(folder).values().filter(is_long).map(tidied)
    pages = pages.distinct(key=lambda page: page["text"]) if distinct else pages
    mr.JsonOutputFormat(out, compression="zstd").write(pages)


def with_a_loop(folder, out):
    out.mkdir()
    loads, dumps, newline = orjson.loads, orjson.dumps, orjson.OPT_APPEND_NEWLINE
    for path in sorted(folder.iterdir()):
        with zstandard.open(path, "rb") as source, zstandard.open(out / path.name, "wb") as sink:
            for line in io.BufferedReader(source, 1 << 16):
                if is_long(page := loads(line)):
                    sink.write(dumps(tidied(page), option=newline))


@contextmanager
def _without_logs():
    """datatrove's workers log to the standard error that they inherit."""
    with open(os.dup(2), "wb") as saved, open(os.devnull, "wb") as nowhere:
        os.dup2(nowhere.fileno(), 2)
        try:
            yield
        finally:
            os.dup2(saved.fileno(), 2)


@_without_logs()
def with_datatrove(folder, out):
    from datatrove.executor import LocalPipelineExecutor
    from datatrove.pipeline.readers import JsonlReader
    from datatrove.pipeline.writers import JsonlWriter

    def clean(documents, rank, world_size):
        for document in documents:
            if len(document.text) > SHORTEST:
                document.text = " ".join(document.text.split())
                yield document

    def as_page(writer, document):
        return {"id": document.id, "url": document.metadata["url"], "text": document.text}

    steps = [JsonlReader(str(folder)), clean]
    steps.append(JsonlWriter(str(out), compression="zstd", adapter=as_page))
    LocalPipelineExecutor(steps, tasks=2, workers=2, logging_dir=str(out / "logs")).run()


def distinct_with_duckdb(folder, out):
    out.mkdir()
    tidy = r"trim(regexp_replace(text, '\s+', ' ', 'g'))"
    pages = f"SELECT id, url, {tidy} AS text FROM read_ndjson($files) WHERE length(text) > $least"
    firsts = f"SELECT min(id) AS id, arg_min(url, id) AS url, text FROM ({pages}) GROUP BY text"
    with duckdb.connect() as database:
        database.execute("SET enable_progress_bar = false")
        database.execute(
            f"COPY ({firsts}) TO $out (FORMAT json, COMPRESSION zstd, PER_THREAD_OUTPUT)",
            {"files": f"{folder}/*.zst", "least": SHORTEST, "out": str(out)},
        )
