"""JDBC's URLs."""

import traceback

import pytest
import sqlalchemy as sa

import mrformats as mr
from needs import need_packages

SECRET = "Hunter" + "2"


def read(url):
    return [row for _, row in mr.DBInputFormat(url, table="t")]


def jdbc(db, scheme, parameters):
    url = sa.make_url(db.url)
    login = f"user={url.username}&password={url.password}"
    return f"{scheme}://{url.host}:{url.port}/{url.database}?{parameters}&{login}"


@pytest.mark.parametrize("scheme", ["jdbc:mysql", "mysql", "jdbc:mariadb", "mariadb"])
def test_mysql_urls(maria, scheme):
    maria.create("s TEXT", [("中😀",)])
    usual = (
        "useUnicode=true&characterEncoding=utf8&serverTimezone=UTC&useSSL=false&connectTimeout=9000"
        "&allowPublicKeyRetrieval=true&rewriteBatchedStatements=true&sessionVariables=@a=7"
    )
    assert read(jdbc(maria, scheme, usual)) == [("中😀",)]
    assert mr.DBInputFormat(jdbc(maria, scheme, usual), query="SELECT @a").first()[1] == (7,)


@pytest.mark.parametrize("scheme", ["jdbc:postgresql", "postgresql"])
def test_postgres_urls(pg, scheme):
    pg.sql("DROP SCHEMA IF EXISTS other CASCADE", "CREATE SCHEMA other")
    pg.sql("CREATE VIEW other.t AS SELECT current_setting('application_name') AS name")
    usual = "currentSchema=other&ApplicationName=a@b&ssl=false&reWriteBatchedInserts=true"
    url = jdbc(pg, scheme, f"{usual}&stringtype=unspecified&targetServerType=master")
    assert read(url) == [("a@b",)]
    assert mr.DBInputFormat(url, table="t").to_arrow()["name"].to_pylist() == ["a@b"]


def test_sqlite_urls(lite, tmp_path, monkeypatch):
    lite.create("n INTEGER", [(1,)])
    monkeypatch.chdir(tmp_path)
    for path in ("test.db", tmp_path / "test.db", "file:test.db?busy_timeout=500&journal_mode=WAL"):
        assert read(f"jdbc:sqlite:{path}") == read(f"sqlite:{path}") == [(1,)]


@pytest.mark.parametrize(
    ("place", "protocol", "sid", "service"),
    [
        ("127.0.0.1:1522:orcl", "tcp", "orcl", None),
        ("//127.0.0.1:1522/a.b", "tcp", None, "a.b"),
        ("127.0.0.1:1522/a.b?defaultRowPrefetch=9", "tcp", None, "a.b"),
        ("tcps://127.0.0.1:1522/a.b", "tcps", None, "a.b"),
        (
            "(DESCRIPTION=(ADDRESS=(PROTOCOL=tcps)(HOST=127.0.0.1)(PORT=1522))"
            "(CONNECT_DATA=(SID=orcl)))",
            "tcps",
            "orcl",
            None,
        ),
    ],
)
def test_oracle_urls_reach_the_driver(monkeypatch, place, protocol, sid, service):
    need_packages("oracledb")
    import oracledb

    def connect(*, user, password, dsn):
        meant = oracledb.ConnectParams()
        meant.parse_connect_string(dsn)
        assert (user, password, meant.host, meant.port) == ("me", f"{SECRET}@", "127.0.0.1", 1522)
        assert (meant.protocol, meant.sid, meant.service_name) == (protocol, sid, service)
        raise oracledb.DatabaseError(f"refused {password}")

    monkeypatch.setattr(oracledb, "connect", connect)
    login = f"{'&' if '?' in place else '?'}user=me&password={SECRET}@"
    for url in (f'jdbc:oracle:thin:me/"{SECRET}@"@{place}', f"oracle:thin:@{place}{login}"):
        with pytest.raises(mr.DatabaseError, match="refused") as caught:
            read(url)
        assert SECRET not in str(caught.value)


def test_a_demand_for_tls_is_never_dropped(pg, maria):
    """Neither server offers TLS."""
    for db, scheme, demands in [
        (pg, "jdbc:postgresql", ["ssl=true", "ssl", "sslmode=require", "sslMode=verify-ca"]),
        (maria, "jdbc:mysql", ["useSSL=true", "requireSSL=true", "sslMode=VERIFY_IDENTITY"]),
        (maria, "mariadb", ["useSsl=true", "ssl=true", "sslMode=trust", "sslMode=verify-ca"]),
    ]:
        for demand in demands:
            with pytest.raises(mr.DatabaseError, match="SSL"):
                read(jdbc(db, scheme, demand))


@pytest.mark.parametrize(
    ("url", "message"),
    [
        ("jdbc:mysql://127.0.0.1:1/d?password={}&trustCertificateKeyStoreUrl=a", "KeyStoreUrl"),
        ("jdbc:mysql://127.0.0.1:1/d?enabledTLSProtocols=TLSv1.3&password={}", "TLSProtocols"),
        ("jdbc:mysql://127.0.0.1:1/d?allowPublicKeyRetrieval=false", "PublicKey"),
        ("jdbc:mysql://127.0.0.1:1/d?password=a&{}=b", "after the password"),
        ("jdbc:mysql://127.0.0.1:1/d?sslMode={}", "sslMode"),
        ("mysql+mysqlconnector://127.0.0.1:1/d?useSSL=true", "useSSL"),
        ("mysql+pymysql://me:{}@127.0.0.1:1/d?typo=1", "typo"),
        ("jdbc:postgresql://127.0.0.1:1/d?sslfactory=a.B&password={}", "sslfactory"),
        ("jdbc:oracle:thin:me/{}@127.0.0.1:1:a?oracle.net.encryption_client=REQUIRED", "encrypt"),
        ("jdbc:oracle:thin:me/a@{}@127.0.0.1:1:a", "@"),
        ("jdbc:oracle:thin:me/{}", "must look like"),
        ("jdbc:sqlserver://127.0.0.1;password={}", "must look like"),
        ("jdbc:sqlite:a.db?password={}", "password"),
    ],
)
def test_what_cannot_be_honoured_is_refused_without_the_password(url, message):
    with pytest.raises(ValueError, match=message) as caught:
        read(url.format(SECRET))
    assert SECRET not in "".join(traceback.format_exception(caught.value))
