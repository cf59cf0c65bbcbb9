"""Database servers from Debian's packages, which refuse to run as root."""

import glob
import os
import shutil
import tempfile
from contextlib import contextmanager
from pathlib import Path

from .install import Unavailable, run

# Options of `subprocess` that drop root's rights.
UNPRIVILEGED = {"user": "nobody"} if os.geteuid() == 0 else {}


def debian(pattern, package):
    """The path that matches `pattern`, once `package` is installed."""
    if not glob.glob(pattern):
        if os.geteuid() != 0:
            raise Unavailable(f"install Debian's {package}")
        apt = ["apt-get", "-q", "-y", "-o", "DPkg::Lock::Timeout=300"]
        silent = {**os.environ, "DEBIAN_FRONTEND": "noninteractive"}
        run(*apt, "update")
        run(*apt, "install", "--no-install-recommends", package, env=silent)
    return Path(max(glob.glob(pattern)))


@contextmanager
def server_folder():
    """A temporary folder that an unprivileged server may write to."""
    with tempfile.TemporaryDirectory(prefix="mrformats-", ignore_cleanup_errors=True) as folder:
        if UNPRIVILEGED:
            shutil.chown(folder, **UNPRIVILEGED)
        yield Path(folder)
