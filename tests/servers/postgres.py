"""A PostgreSQL server on loopback."""

import signal
import subprocess
from contextlib import contextmanager

from .debian import UNPRIVILEGED, debian, server_folder
from .install import run
from .process import free_port, running

PASSWORD = "dummy-pg-secret"


@contextmanager
def postgres():
    """Yields the SQLAlchemy URL of an empty database."""
    programs = debian("/usr/lib/postgresql/*/bin/initdb", "postgresql").parent
    port = free_port()
    with server_folder() as folder:
        (folder / "password").write_text(PASSWORD)
        login = ["-U", "tester", "--auth=password", "--pwfile=password"]
        layout = ["-D", "data", "-E", "UTF8", "--locale=C", "--no-sync"]
        run(programs / "initdb", *login, *layout, cwd=folder, **UNPRIVILEGED)

        def ready():
            probe = [programs / "pg_isready", "-q", "-h", "127.0.0.1", "-p", str(port)]
            return subprocess.run(probe).returncode == 0

        command = [programs / "postgres", "-D", "data", "-h", "127.0.0.1", "-p", port, "-k", ""]
        with running([*command, "-F"], folder, ready=ready, **UNPRIVILEGED) as server:
            try:
                yield f"postgresql://tester:{PASSWORD}@127.0.0.1:{port}/postgres"
            finally:
                # A killed server would leave its shared memory behind.
                server.send_signal(signal.SIGQUIT)
                server.wait()
