import json
import pickle
import random
import select
import socket
import socketserver
import threading
from contextlib import closing, contextmanager, suppress
from itertools import islice

import happybase
import pyarrow as pa
import pytest

import mrformats as mr
from servers import free_port

CUTS = [b"\0\x01", b"m", b"\x80", b"\xff\xff"]


def stored(server, table):
    """The table's rows, read without mrformats."""
    with closing(happybase.Connection("127.0.0.1", server.port)) as connection:
        return list(connection.table(table).scan())


@pytest.fixture(scope="module")
def filled(hbase_server):
    """A pre-split table's name and its rows."""
    chance = random.Random(7)
    keys = {*CUTS, *(cut + b"\0" for cut in CUTS), b"\0", b"\xff" * 40}
    keys |= {chance.randbytes(chance.randint(1, 6)) for _ in range(3000)}
    rows = [(key, {b"f:\xff\0:": key * 2, b"f:": b"", b"g:n": b"1"}) for key in sorted(keys)]
    table = hbase_server.create_table(["f", "g"], CUTS)
    mr.TableOutputFormat(hbase_server.url, table=table).write(chance.sample(rows, len(rows)))
    return table, rows


def test_a_pre_split_table_round_trips_binary_keys(hbase_server, filled):
    table, rows = filled
    fmt = pickle.loads(pickle.dumps(mr.TableInputFormat(hbase_server.url, table=table)))
    assert stored(hbase_server, table) == rows
    assert [split.start_row for split in fmt.get_splits()] == [b"", *CUTS]
    assert fmt.collect() == rows
    assert [row for split in fmt.get_splits() for row in fmt.create_record_reader(split)] == rows
    assert [row for share in range(3) for row in fmt.shard(share, 3)] == rows
    assert sum(fmt.map_splits(lambda reader: len(list(reader)))) == fmt.count() == len(rows)


@pytest.mark.parametrize(
    ("start", "stop", "regions"),
    [(b"m", b"\x80", 1), ("a", "z", 2), (b"\xff\xff\0", None, 1), ("m", "m", 0), ("z", "a", 0)],
)
def test_a_row_range_has_a_split_for_each_region_it_meets(
    hbase_server, filled, start, stop, regions
):
    table, rows = filled
    fmt = mr.TableInputFormat(hbase_server.url, table=table, start_row=start, stop_row=stop)
    start, stop = (row.encode() if isinstance(row, str) else row for row in (start, stop))
    assert len(fmt.get_splits()) == regions
    assert fmt.collect() == [r for r in rows if start <= r[0] and (not stop or r[0] < stop)]


def test_columns_pick_families_and_qualifiers(hbase_server, filled):
    for columns, found in [(["g"], {b"g:n"}), ([b"f:\xff\0:", "g:n"], {b"f:\xff\0:", b"g:n"})]:
        fmt = mr.TableInputFormat(hbase_server.url, table=filled[0], columns=columns)
        assert set(fmt.first()[1]) == found


def test_arrow_goes_out_and_back_in(hbase_server, filled):
    fmt = mr.TableInputFormat(hbase_server.url, table=filled[0])
    table = fmt.to_arrow()
    assert pa.Table.from_batches(map(pa.record_batch, fmt.batches(1000))) == table
    copy = hbase_server.create_table(["f", "g"])
    mr.TableOutputFormat(hbase_server.url, table=copy).write(table)
    assert stored(hbase_server, copy) == filled[1]


def test_puts_and_deletes_take_effect_in_order(hbase_server):
    table = hbase_server.create_table(["f", "g"])
    output = mr.TableOutputFormat(hbase_server.url, table=table)
    output.write((key, {"f:x": "old", "g:y": 1.5}) for key in "abcde")
    output.write(
        [
            ("a", None),
            ("b", {"f:x": None, "f:z": "é"}),
            ("c", None),
            ("c", {"f:x": "again"}),
            ("d", {"f:x": None}),
            ("d", {"f:x": "again"}),
            ("e", {"f:x": "doomed"}),
            ("e", None),
            ("f", {}),
        ]
    )
    assert stored(hbase_server, table) == [
        (b"b", {b"f:z": "é".encode(), b"g:y": b"1.5"}),
        (b"c", {b"f:x": b"again"}),
        (b"d", {b"f:x": b"again", b"g:y": b"1.5"}),
    ]


@contextmanager
def flaky_proxy(port, budget, on_cut=lambda: None):
    """Forwards to `port`, but cuts the n-th connection after `budget(n)` bytes."""
    cuts, connections = [], iter(range(10**6))

    class Forward(socketserver.BaseRequestHandler):
        def handle(self):
            left = budget(next(connections))
            with socket.create_connection(("127.0.0.1", port)) as gateway, suppress(OSError):
                other = {gateway: self.request, self.request: gateway}
                while left > 0:
                    ready = select.select(list(other), [], [])[0][0]
                    if not (data := ready.recv(min(left, 65536))):
                        return
                    other[ready].sendall(data)
                    left -= len(data)
                cuts.append(on_cut())

    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), Forward) as proxy:
        threading.Thread(target=proxy.serve_forever, args=(0.02,)).start()
        try:
            yield f"hbase://127.0.0.1:{proxy.server_address[1]}", cuts
        finally:
            proxy.shutdown()


def test_a_broken_scan_resumes_without_losing_or_repeating_a_row(hbase_server, filled):
    table, rows = filled
    with flaky_proxy(hbase_server.port, lambda n: 9000 + 1237 * (n % 9)) as (url, cuts):
        assert mr.TableInputFormat(url, table=table).collect() == rows
    assert len(cuts) > 10


def test_a_resume_survives_the_deletion_of_the_last_row_read(hbase_server):
    table = hbase_server.create_table()
    output = mr.TableOutputFormat(hbase_server.url, table=table)
    rows = [(b"%03d" % i, {b"f:x": b"v" * 200}) for i in range(100)]
    output.write(rows)
    seen = []

    def delete_last():
        output.write([(seen[-1][0], None)])

    with flaky_proxy(hbase_server.port, lambda n: 9000, delete_last) as (url, cuts):
        seen.extend(mr.TableInputFormat(url, table=table))
    assert seen == rows
    assert len(stored(hbase_server, table)) == 100 - len(cuts) < 100

    fmt = mr.TableInputFormat(hbase_server.url, table=table)
    with iter(fmt) as reader:
        seen = list(islice(reader, 5))
        state = json.loads(json.dumps(reader.state_dict()))
    rest = fmt.collect()[5:]
    output.write((key, None) for key, _ in seen)
    assert fmt.remaining([state]).collect() == rest


def test_a_scan_that_cannot_go_on_raises(hbase_server, filled, monkeypatch):
    monkeypatch.setattr("mrformats.formats.hbase.gateway._RETRY_DELAYS", (0, 0))
    with (
        flaky_proxy(hbase_server.port, lambda n: 9000 if n < 3 else 0) as (url, _),
        pytest.raises(mr.DatabaseError, match=filled[0]),
    ):
        mr.TableInputFormat(url, table=filled[0]).collect()


def test_a_broken_batch_is_sent_again(hbase_server, filled):
    table = hbase_server.create_table(["f", "g"])
    with flaky_proxy(hbase_server.port, lambda n: 9000 if n < 4 else 10**9) as (url, cuts):
        mr.TableOutputFormat(url, table=table).write(filled[1])
    assert cuts
    assert stored(hbase_server, table) == filled[1]


def test_mistakes_are_named(hbase_server, filled):
    url, table = hbase_server.url, filled[0]
    with pytest.raises(ValueError, match="no table 'nope'"):
        mr.TableInputFormat(url, table="nope").count()
    with pytest.raises(ValueError, match="no table 'nope'"):
        mr.TableOutputFormat(url, table="nope").write([])
    with pytest.raises(ValueError, match="families"):
        mr.TableInputFormat(url, table=table, columns=["nope:x"]).count()
    for record, error, message in [
        ((b"", {b"f:x": b""}), ValueError, "row key"),
        ((b"k", {b"f": b""}), ValueError, "family:qualifier"),
        ((b"k", {b"nope:x": b""}), ValueError, "families"),
        ((b"k", {b"f:x": [1]}), TypeError, "list"),
        ((b"k", 1), TypeError, "column="),
    ]:
        with pytest.raises(error, match=message):
            mr.TableOutputFormat(url, table=table).write([record])


def test_a_bad_or_dead_address_is_named():
    for url in ("127.0.0.1:9090", "hbase://", "hbase://me:pw@127.0.0.1", "hbase://127.0.0.1?x=1"):
        with pytest.raises(ValueError, match="hbase://host:port"):
            mr.TableInputFormat(url, table="t")
    url = f"hbase://127.0.0.1:{free_port()}"
    with pytest.raises(mr.DatabaseError, match=url):
        mr.TableInputFormat(url, table="t").count()


def test_word_count_writes_a_cell_for_each_word(hbase_server, tmp_path):
    (tmp_path / "in.txt").write_text("b a b\n")
    table = hbase_server.create_table()
    for column in (None, "f:n"):
        output = mr.TableOutputFormat(hbase_server.url, table=table, column=column)
        mr.word_count(tmp_path / "in.txt", output, reducers=2)
    assert stored(hbase_server, table) == [
        (b"a", {b"f:count": b"1", b"f:n": b"1"}),
        (b"b", {b"f:count": b"2", b"f:n": b"2"}),
    ]


def test_spark_copies_a_table(hbase_server, filled, spark):
    frame = mr.TableInputFormat(hbase_server.url, table=filled[0]).to_spark(spark)
    copy = hbase_server.create_table(["f", "g"])
    mr.TableOutputFormat(hbase_server.url, table=copy).write(frame)
    assert stored(hbase_server, copy) == filled[1]
