"""A MariaDB server on loopback."""

from contextlib import contextmanager

from .debian import UNPRIVILEGED, debian, server_folder
from .install import run
from .process import free_port, running

PASSWORD = "dummy-maria-secret"


@contextmanager
def mariadb():
    """Yields the SQLAlchemy URL of an empty database."""
    server = debian("/usr/sbin/mariadbd", "mariadb-server-core")
    install = debian("/usr/bin/mariadb-install-db", "mariadb-server-core")
    debian("/usr/bin/my_print_defaults", "mariadb-client-core")
    port = free_port()
    with server_folder() as folder:
        options = ["--no-defaults", f"--datadir={folder}/data", "--innodb-log-file-size=16M"]
        run(install, *options, "--skip-test-db", cwd=folder, **UNPRIVILEGED)
        (folder / "init.sql").write_text(
            "CREATE DATABASE tests CHARACTER SET utf8mb4;\n"
            f"CREATE USER tester@'127.0.0.1' IDENTIFIED BY '{PASSWORD}';\n"
            "GRANT ALL ON *.* TO tester@'127.0.0.1';\n"
        )
        options += [
            "--bind-address=127.0.0.1",
            f"--port={port}",
            f"--socket={folder}/socket",
            f"--init-file={folder}/init.sql",
            "--skip-name-resolve",
            "--innodb-flush-log-at-trx-commit=0",
        ]

        def ready():
            return "ready for connections" in (folder / "mariadbd.log").read_text()

        with running([server, *options], folder, ready=ready, **UNPRIVILEGED):
            # Otherwise PyMySQL loads the system's certificates for each connection.
            yield f"mariadb://tester:{PASSWORD}@127.0.0.1:{port}/tests?ssl_disabled=true"
