"""The user's SQL, names and keys, through each driver."""

import random

import pytest

import mrformats as mr
from databases import HOSTILE_NAMES, quoted

TEXTS = ["10%", "10%%", "%s", "%(a)s", "it's", "a; -- b", "c /* d */;", "e\\", "# f"]


def ids(fmt):
    found = [row.id for _, row in fmt]
    assert fmt.count() == len(found)
    assert fmt.to_arrow()["id"].to_pylist() == found
    return found


@pytest.mark.parametrize("split_by", [None, "id", "d"])
def test_percent_signs_mean_what_they_say(driven, split_by):
    db, url = driven
    db.create("id INTEGER, d VARCHAR(20)", enumerate(TEXTS))
    for where, expected in [
        ("d = '10%'", [0]),
        ("d IN ('10%%', '%s', '%(a)s', 'e') /* 5% */", [1, 2, 3]),
        ("id % 2 = 0 AND d <> '%s' -- it's 5%", [0, 4, 6, 8]),
        ("d LIKE '%s' OR id > 6", [2, 3, 4, 7, 8]),
    ]:
        for rows in ({"table": "t", "where": where}, {"query": f"SELECT * FROM t WHERE {where}"}):
            fmt = mr.DBInputFormat(url, **rows, split_by=split_by, num_splits=2)
            assert sorted(ids(fmt.shard(0, 1))) == expected


def test_odd_names_and_values_are_written_and_read(driven):
    db, url = driven
    names = [*HOSTILE_NAMES, "5%%"]
    rows = [(text,) * len(names) for text in TEXTS]
    for name in ("%(x)s %s 100% ?", "5%%"):
        db.create(", ".join(f"{quoted(column)} VARCHAR(20)" for column in names), name=name)
        output = mr.DBOutputFormat(url, table=name)
        output.write(rows[:1])
        output.get_output_committer().setup_job()
        with output.get_record_writer(0) as writer:
            writer.write_all(rows[1:])
        output.get_output_committer().commit_task(0)
        output.get_output_committer().commit_job()
        assert sorted(db.rows(name)) == sorted(rows)
        fmt = mr.DBInputFormat(url, table=name, split_by=name, num_splits=3)
        assert len(fmt.get_splits()) == 3
        assert sorted(row for _, row in fmt) == sorted(rows)


def test_a_query_may_end_in_semicolons_and_comments(db):
    db.create("id INTEGER, d VARCHAR(20)", enumerate(TEXTS))
    queries = [
        f"SELECT * FROM t WHERE d IN ('it''s', 'a; -- b', 'c /* d */;'){end}"
        for end in ["", "; -- all", " -- it's\n;;\r\n", "/* ; */ ; /* a\n'b */ -- c;\n", ";--"]
    ]
    queries += {
        "sqlite": ["SELECT id, 'e\\' AS [;--] FROM t WHERE id IN (4, 5, 6); /* it's open"],
        "postgresql": [
            "SELECT id, 'e\\' a, E'\\'; --' b FROM t WHERE id IN (4, 5, 6); -- it's",
            "SELECT id, $a$; -- $$ $a$ a$b FROM t WHERE id # 0 IN (4, 5, 6); /* a /* b */ c */",
        ],
        "mariadb": [
            "SELECT id, '\\'; -- ' AS `;#` FROM t WHERE id--1 IN (5, 6, 7); # it's",
            "SELECT id FROM t /*! WHERE id IN (4, 5, 6) */;",
        ],
    }[db.kind]
    for query in queries:
        for split_by in (None, "id"):
            assert ids(mr.DBInputFormat(db.url, query=query, split_by=split_by)) == [4, 5, 6]
    assert ids(mr.DBInputFormat(db.url, table="t", where="id = 1; -- one")) == [1]


JSON = ["1", "10", "2.5", "-3", '"a"', '"B"', '"10"', "true", "null", "[1]", "[]", '{"a": 1}']
KEYS = {
    "mariadb": {
        "JSON": [f"'{value}'" for value in JSON],
        "FLOAT": [f"{1 + n / 10**7}" for n in range(30)] + ["0.1", "16777217"],
        "BIT(16)": [str(n) for n in (0, 1, 0x3039, 0x3900, 0x3130, 0x3200, 0x2D35, 65535)],
        "ENUM('9', '10', 'b', 'a', '1')": ["1", "2", "3", "4", "5"],
        "SET('z', 'a', 'm')": [str(n) for n in range(8)],
        "POINT": [f"POINT({n}, {-n})" for n in range(9)],
        "TIME(1)": [f"'{sign}0:{n}:00.5'" for sign in ("", "-") for n in range(0, 60, 7)],
        "YEAR": ["0", "1901", "1999", "2155"],
    },
    "postgresql": {
        "JSONB": [f"'{value}'" for value in JSON],
        "FLOAT4": ["0.1", "0.2", "'NaN'", "'-Infinity'", "16777217"],
        "BIT(3)": [f"B'{n:03b}'" for n in range(8)],
        "INTERVAL": ["'1 month'", "'30 days'", "'31 days'", "'-1 hour'", "'1 year'", "'362 days'"],
        "INTEGER[]": ["'{}'", "'{1}'", "'{1, 2}'", "'{2}'"],
    },
    "sqlite": {"NUMERIC": ["1", "2.5", "'a'", "x'31'", "9007199254740993", "9007199254740992.0"]},
}


def test_keys_that_may_not_come_back_as_they_were_read(driven):
    db, url = driven
    for kind, values in KEYS[db.kind].items():
        chance = random.Random(kind)
        rows = ", ".join(f"({n}, {chance.choice([*values, 'NULL'])})" for n in range(200))
        db.sql("DROP TABLE IF EXISTS t", f"CREATE TABLE t (id INTEGER PRIMARY KEY, k {kind})")
        db.sql(f"INSERT INTO t VALUES {rows}")
        fmt = mr.DBInputFormat(url, table="t", columns=["id"], split_by="k", num_splits=7)
        assert sorted(ids(fmt)) == list(range(200)), kind
        shares = [row.id for share in range(3) for _, row in fmt.shard(share, 3)]
        assert sorted(shares) == list(range(200)), kind


def test_an_invisible_primary_key_is_the_key_and_no_column(maria):
    maria.create("hidden BIGINT AUTO_INCREMENT INVISIBLE PRIMARY KEY, id INTEGER")
    mr.DBOutputFormat(maria.url, table="t").write([(7,), (8,)])
    fmt = mr.DBInputFormat(maria.url, table="t", num_splits=2)
    assert fmt.collect() == [(1, (7,)), (2, (8,))]
    assert ids(fmt) == [7, 8]
