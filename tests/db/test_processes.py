"""Ctrl-C against a server that has gone silent, and forks."""

import select
import signal
import socket
import socketserver
import subprocess
import sys
import threading
from contextlib import contextmanager, suppress

import pytest
import sqlalchemy as sa


@contextmanager
def proxy(url, last_words):
    """Yields a URL, and an event that is set when all forwarding stops, at `last_words`."""
    server, silent, over = sa.make_url(url), threading.Event(), threading.Event()

    class Forward(socketserver.BaseRequestHandler):
        def handle(self):
            with suppress(OSError), socket.create_connection((server.host, server.port)) as far:
                other = {self.request: far, far: self.request}
                while not silent.is_set():
                    for ready in select.select(list(other), [], [], 0.05)[0]:
                        if not (data := ready.recv(1 << 16)):
                            return
                        if last_words in data:
                            silent.set()
                        else:
                            other[ready].sendall(data)
                over.wait()

    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), Forward) as listener:
        threading.Thread(target=listener.serve_forever, args=(0.05,)).start()
        try:
            yield server.set(port=listener.server_address[1]).render_as_string(False), silent
        finally:
            over.set()
            listener.shutdown()


INTERRUPTED = """if True:
    import signal, sys, time, pyarrow as pa, mrformats as mr
    signal.signal(signal.SIGINT, signal.default_int_handler)
    rows, output = (make(sys.argv[1], table="t") for make in (mr.DBInputFormat, mr.DBOutputFormat))
    try:
        {}
    except KeyboardInterrupt:
        print("interrupted")
"""


@pytest.mark.parametrize(
    ("last_words", "action"),
    [
        (b"", "rows.count()"),
        (b"row 5000", "rows.collect()"),
        (b"row 5000", "rows.to_arrow()"),
        (b"COPY", "rows.to_arrow()"),
        (b"new 9", "output.write((-n, f'new {n}') for n in range(1, 99))"),
        (b"new", "output.write(time.sleep(n > 20) or (-n, 'new' * 9999) for n in range(1, 99))"),
        (b"COPY", "open('words', 'w').write('a b'); mr.word_count('words', output)"),
    ],
)
def test_ctrl_c_ends_a_process_whose_server_is_silent(pg, tmp_path, last_words, action):
    pg.create("id INTEGER PRIMARY KEY, s TEXT")
    pg.sql("INSERT INTO t SELECT n, 'row ' || n FROM generate_series(1, 9000) n")
    with proxy(pg.url, last_words) as (url, silent):
        command = [sys.executable, "-c", INTERRUPTED.format(action), url]
        options = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "cwd": tmp_path}
        with subprocess.Popen(command, text=True, **options) as child:
            try:
                assert silent.wait(60)
                child.send_signal(signal.SIGINT)
                assert child.communicate(timeout=60)[0] == "interrupted\n"
            finally:
                child.kill()
    assert pg.sql("SELECT COUNT(*) FROM t") == [(9000,)]


FORKED = """if True:
    import gc, os, sys, pyarrow as pa, mrformats as mr
    gc.disable()
    table = mr.DBInputFormat(sys.argv[1], table="t")
    reader, arrow = iter(table), pa.RecordBatchReader.from_stream(table)
    next(reader), next(iter(table)), table.first()
    seen = len(arrow.read_next_batch())

    def rows():
        yield from ((n,) for n in range(5000))
        for uses_it in (False, True):
            if os.fork() == 0:
                gc.collect()
                try:
                    if uses_it:
                        list(reader)
                except RuntimeError:
                    print(table.count(), end=" ")
                sys.exit()
            assert os.wait()[1] == 0
        print(1 + len(list(reader)), seen + len(arrow.read_all()))
        gc.collect()

    mr.DBOutputFormat(sys.argv[1], table="copy").write(rows())
    next(left_open := iter(table))
"""


def test_a_forked_child_leaves_its_parents_connections_alone(driven):
    db, url = driven
    db.create("id INTEGER PRIMARY KEY, s TEXT", [(n, "x" * 300) for n in range(9000)])
    db.create("n INTEGER", name="copy")
    command = [sys.executable, "-W", "ignore::DeprecationWarning", "-c", FORKED, url]
    done = subprocess.run(command, capture_output=True, text=True)
    assert (done.stdout, done.stderr) == ("9000 9000 9000\n", "")
    assert len(db.rows("copy")) == 5000
