"""Real servers for the tests: installed into a cache, and run on loopback.

A fixture is written as:

    with skip_if_unavailable():
        programs = conda("postgresql")
    with running([programs / "postgres", ...], folder, ready=listening(port)):
        yield ...
"""

from .install import Unavailable, cached, conda, maven_classpath, npm, program, run
from .process import free_port, listening, running, skip_if_unavailable

__all__ = [
    "Unavailable",
    "cached",
    "conda",
    "free_port",
    "listening",
    "maven_classpath",
    "npm",
    "program",
    "run",
    "running",
    "skip_if_unavailable",
]
