"""From the URLs and parameters of JDBC's drivers to SQLAlchemy's.

A parameter is translated, or dropped if it is known only to tune a Java driver. Any other is
refused, so that none that affects security can be lost.
"""

import re
from collections.abc import Callable
from typing import Any
from urllib.parse import parse_qsl

from ..._optional import require
from .lazy import sa

Options = dict[str, Any]

_TUNING = re.compile(
    r"""
    characterEncoding | characterSetResults | connectionCollation | useUnicode | charSet
    | (server|connection)Timezone | use(Legacy|JDBCCompliant|Timezone|OldAlias|Local|Affected)\w*
    | forceConnectionTimeZoneToSession | preserveInstants | zeroDateTimeBehavior | tinyInt1isBit
    | yearIsDateType | transformedBitIsBoolean | jdbcCompliantTruncation | stringtype
    | sendFractionalSeconds | autoReconnect\w* | failOverReadOnly | maxReconnects | initialTimeout
    | rewriteBatched\w+ | useBulkStmts\w* | useServerPrepStmts | useCursorFetch | useCompression
    | cache(PrepStmts|CallableStmts|ResultSetMetadata|ServerConfiguration) | prepStmtCache\w+
    | prepareThreshold | preparedStatementCache\w+ | preferQueryMode | binaryTransfer | autosave
    | default(Row)?(FetchSize|Prefetch) | tcp(KeepAlive|NoDelay) | netTimeoutForStreamingResults
    | elideSetAutoCommits | maintainTimeStats | useInformationSchema | databaseTerm | profileSQL
    | null(CatalogMeansCurrent|DatabaseMeansCurrent|NamePatternMatchesAll) | permitMysqlScheme
    | createDatabaseIfNotExist | maxAllowedPacket | connectionAttributes | autoDeserialize
    | log(gerLevel|Level|UnclosedConnections) | assumeMinServerVersion | protocolVersion
    | oracle\.net\.CONNECT_TIMEOUT | oracle\.jdbc\.(ReadTimeout|timezoneAsRegion)
    | journal_mode | synchronous | cache_size | temp_store | date_(class|precision|string_format)
    """,
    re.IGNORECASE | re.VERBOSE,
)
_SECURITY = re.compile("ssl|tls|cert|trust|keystore|auth|crypt|wallet", re.IGNORECASE)
# Python's drivers have options in lower case. JDBC's have capitals, but for these.
_LOWER_CASE = {
    "postgres": ("ssl", "sslfactory", "sslhostnameverifier", "stringtype", "autosave", "loglevel"),
    "mysql": ("sslmode", "usessl"),
}
_ORACLE = re.compile(r'oracle:(?:thin|oci8?):(?:([^/@]*)/("[^"]*"|[^@]*))?@([^?]*)\??(.*)', re.S)
# A server's URL up to its first parameter. SQLAlchemy would end a password at any later "@".
_SERVER = re.compile(r"[\w+]+://([^/?@]*@)?([\w.-]*|\[[\w:]+])(:\d+)?(/[^?@]*)?\?(?=\w+(=|&|$))")
_SSL_MODES = {  # MariaDB's names, and the rest of MySQL's
    **dict.fromkeys(["disable", "false", "0"], "disabled"),
    **dict.fromkeys(["verify_full", "true", "1"], "verify_identity"),
    "trust": "required",
    **{it: it for it in ("disabled", "preferred", "required", "verify_ca", "verify_identity")},
}


def parsed(address: str) -> sa.URL:
    """Raises errors that may quote the address."""
    text = re.sub("^jdbc:", "", address, flags=re.IGNORECASE)
    if oracle := _ORACLE.fullmatch(text):
        user, password, place, query = oracle.groups()
        url = _oracle_at(place.strip()).set(
            username=user or None,
            password=password and password.removeprefix('"').removesuffix('"'),
        )
    elif text.startswith("sqlite:") and (text != address or not text.startswith("sqlite://")):
        path, _, query = re.sub("^sqlite:(file:)?(//(?=/))?", "", text).partition("?")
        url = sa.URL.create("sqlite", database=path)
    else:
        text = re.sub("^postgresql:(?!/)", "postgresql://localhost/", text)
        if text != address and ";" in text.partition("?")[0]:  # as SQL Server's password is
            raise ValueError("parameters after semicolons are not understood")
        end = server.end() if (server := _SERVER.match(text)) else len(text)
        url, query = sa.make_url(text[:end]), text[end:]
    pairs = parse_qsl(query, keep_blank_values=True)
    pairs = [(name, value or "true") for name, value in pairs if value or name == "ssl"]
    return url.update_query_pairs(pairs, append=True)


def _oracle_at(place: str) -> sa.URL:
    plain = re.fullmatch(r"(?:(?:tcp:)?//)?([\w.-]+)(?::(\d+))?([:/])([\w.$#-]+)", place)
    if not plain or (plain[3] == ":" and not plain[2]):
        # The driver reads an alias, a descriptor or a tcps:// address by itself.
        return sa.URL.create("oracle+oracledb", host=place)
    url = sa.URL.create("oracle+oracledb", host=plain[1], port=int(plain[2] or 1521))
    return (
        url.set(database=plain[4]) if plain[3] == ":" else url.set(query={"service_name": plain[4]})
    )


def translated(url: sa.URL, *, is_jdbc: bool) -> sa.URL:
    """`url` with the options of its Python driver in place of JDBC's parameters."""
    backend = url.get_backend_name()
    if backend not in _TRANSLATORS or (backend in ("sqlite", "oracle") and not is_jdbc):
        return url
    given: Options = {}
    kept: Options = {}
    for name, values in url.normalized_query.items():
        if backend in ("sqlite", "oracle"):
            is_native = name in ("user", "password", "service_name") and backend == "oracle"
        else:
            family = "postgres" if backend.startswith("postgres") else "mysql"
            is_native = name.islower() and name not in _LOWER_CASE[family]
        if is_native:
            kept[name] = url.query[name]
        elif not _TUNING.fullmatch(name):
            given[name.lower()] = values[-1]
    url = _TRANSLATORS[backend](url, given, kept)
    after_password = False
    for name in url.query:
        if name.lower() in given:
            # It may be the rest of a password whose "&" was not written as %26.
            is_safe = not after_password or _SECURITY.search(name)
            shown = name if is_safe else "after the password"
            raise ValueError(f"the URL's parameter {shown} has no equivalent in Python's driver")
        after_password |= "password" in name.lower()
    return url.set(query=kept)


def _flag(given: Options, name: str) -> bool | None:
    """Takes a boolean parameter out of `given`."""
    if (value := given.pop(name, None)) is None:
        return None
    if value.lower() not in ("true", "yes", "1", "false", "no", "0"):
        raise ValueError(f"the URL's parameter {name} must be true or false")
    return value.lower() in ("true", "yes", "1")


def _seconds(given: Options, name: str) -> int:
    """Takes a timeout in milliseconds out of `given`. 0 is none."""
    if not (value := given.pop(name, "0")).isdecimal():
        raise ValueError(f"the URL's parameter {name} must be a number")
    return -(-int(value) // 1000)


def _mysql(url: sa.URL, given: Options, kept: Options) -> sa.URL:
    for name, option in [("connecttimeout", "connect_timeout"), ("sockettimeout", "read_timeout")]:
        if seconds := _seconds(given, name):
            kept[option] = str(seconds)
    if variables := given.pop("sessionvariables", None):
        kept["init_command"] = f"SET {variables}"
    backend, _, driver = url.drivername.partition("+")
    if "ssl" in kept and driver in ("", "pymysql"):  # which would take the text for a dict
        given["usessl"] = str(kept.pop("ssl"))
    # The rest is about security, and only PyMySQL's handling of that is known to match.
    if not given or driver not in ("", "pymysql"):
        return url
    mode = _ssl_mode(given, is_mariadb=backend == "mariadb")
    if mode == "disabled":
        kept["ssl_disabled"] = "true"
    elif mode != "preferred":
        _require_tls(mode, given, kept)
    # PyMySQL asks for the server's key if there is no TLS, and allows neither of the others.
    if _flag(given, "allowpublickeyretrieval") is False and mode in ("disabled", "preferred"):
        given["allowpublickeyretrieval"] = "false"
    for name in ("allowmultiqueries", "allowloadlocalinfile", "allowurlinlocalinfile"):
        _flag(given, name)
    return url.set(drivername=f"{backend}+pymysql")


def _ssl_mode(given: Options, *, is_mariadb: bool) -> str:
    """Connector/J's `sslMode`, which overrides the older parameters."""
    use, required, verified = (
        _flag(given, name) for name in ("usessl", "requiressl", "verifyservercertificate")
    )
    trusting = _flag(given, "trustservercertificate")
    any_host = _flag(given, "disablesslhostnameverification")
    if "sslmode" in given:
        if mode := _SSL_MODES.get(given.pop("sslmode").lower().replace("-", "_")):
            return mode
        raise ValueError(f"the URL's sslMode must be one of {list(_SSL_MODES)}")
    if not (use or required or (verified and use is None)):
        return "disabled" if use is False else "preferred"
    if (is_mariadb or trusting is False) and not trusting and verified is not False:
        return "verify_ca" if any_host else "verify_identity"
    return "verify_ca" if verified else "preferred" if required is False else "required"


def _require_tls(mode: str, given: Options, kept: Options) -> None:
    if require("pymysql", "db").VERSION < (1, 2):
        raise ValueError("to insist on TLS, install PyMySQL 1.2 or later")
    if clashing := kept.keys() & {"ssl_disabled", "ssl_verify_cert", "ssl_verify_identity"}:
        raise ValueError(f"the URL has both JDBC's TLS parameters and {clashing.pop()}")
    kept["ssl_check_hostname"] = str(mode == "verify_identity")
    if "serversslcert" in given:
        kept["ssl_ca"] = given.pop("serversslcert")
    if mode != "required" and not kept.keys() & {"ssl_ca", "ssl_capath"}:
        # PyMySQL verifies nothing unless it is told of some authorities.
        system = require("ssl", "db").get_default_verify_paths()  # slow to import
        if not (system.cafile or system.capath):
            raise ValueError("to verify the server, name a file of certificates with ssl_ca")
        kept["ssl_ca" if system.cafile else "ssl_capath"] = system.cafile or system.capath


def _postgres(url: sa.URL, given: Options, kept: Options) -> sa.URL:
    for name, option in {
        "applicationname": "application_name",
        "channelbinding": "channel_binding",
        "connecttimeout": "connect_timeout",
        "gssencmode": "gssencmode",
        "kerberosservername": "krbsrvname",
        "logintimeout": "connect_timeout",
        "sslmode": "sslmode",
        "sslnegotiation": "sslnegotiation",
    }.items():
        if name in given:
            kept[option] = given.pop(name)
    given.pop("sockettimeout", None)  # libpq has no such limit.
    if role := given.pop("targetservertype", None):
        role = re.sub("slave|secondary", "standby", role.lower().replace("master", "primary"))
        kept["target_session_attrs"] = role.replace("prefer", "prefer-")
    is_trusting = given.get("sslfactory") == "org.postgresql.ssl.NonValidatingFactory"
    if is_trusting or given.get("sslfactory") == "org.postgresql.ssl.LibPQFactory":
        del given["sslfactory"]
    if _flag(given, "ssl"):
        kept.setdefault("sslmode", "require" if is_trusting else "verify-full")
    settings = ["default_transaction_read_only=on"] if _flag(given, "readonly") else []
    if schema := given.pop("currentschema", None):
        settings.append("search_path=" + re.sub(r"[\\\s]", r"\\\g<0>", schema))
    for setting in settings:
        kept["options"] = f"{kept.get('options', '')} -c {setting}"
    return url


def _sqlite(url: sa.URL, given: Options, kept: Options) -> sa.URL:
    if "busy_timeout" in given:
        kept["timeout"] = str(_seconds(given, "busy_timeout"))
    return url


def _oracle(url: sa.URL, given: Options, kept: Options) -> sa.URL:
    if "tns_admin" in given:
        kept["config_dir"] = given.pop("tns_admin")
    return url


# Each moves what it can honour from the parameters `given` to the options `kept`.
_TRANSLATORS: dict[str, Callable[[sa.URL, Options, Options], sa.URL]] = {
    "mysql": _mysql,
    "mariadb": _mysql,
    "postgres": _postgres,
    "postgresql": _postgres,
    "sqlite": _sqlite,
    "oracle": _oracle,
}
