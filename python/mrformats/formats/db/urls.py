"""From a URL to the `Database` that serves it."""

import re
from importlib.util import find_spec

from .database import Database
from .jdbc import parsed, translated
from .lazy import sa
from .mysql import MySQL
from .postgres import Postgres
from .sqlite import SQLite


def database_at(address: str | sa.URL) -> Database:
    if not isinstance(address, str | sa.URL):
        raise TypeError(f"url must be a str or a SQLAlchemy URL, not {type(address).__name__}")
    # These messages leave the URL out, since its password cannot be told from the rest.
    try:
        url = parsed(address) if isinstance(address, str) else address
    except sa.exc.ArgumentError, ValueError:
        raise ValueError("url must look like dialect://user:password@host:port/database") from None
    if "@" in (url.host or "") or (url.host and "@" in (url.database or "")):
        raise ValueError("write an @ in a URL's password as %40")
    is_jdbc = isinstance(address, str) and not re.match(r"[\w+]+://", address)
    url = translated(url, is_jdbc=is_jdbc)

    dialect, _, driver = url.drivername.partition("+")
    if dialect == "sqlite":
        return SQLite(url)
    if dialect in ("postgresql", "postgres") and driver in ("", "psycopg", "psycopg2"):
        return Postgres(url.set(drivername="postgresql+psycopg"))
    if dialect in ("mysql", "mariadb"):
        driver = driver or ("mysqldb" if find_spec("MySQLdb") else "pymysql")
        return MySQL(url.set(drivername=f"{dialect}+{driver}"))
    return Database(url)
