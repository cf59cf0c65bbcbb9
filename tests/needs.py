"""Decides whether a test that needs a server, a big package or a program runs, skips or fails.

`tests/run` sets `MRFORMATS_TESTS`:

    quick   Skips whatever needs a server or a big package, even one that is installed.
    all     Runs everything, so a test fails if what it needs cannot be had.
    unset   Runs what this machine can, and skips the rest.
"""

import importlib.util
import os
import shutil

import pytest

_SCOPE = os.environ.get("MRFORMATS_TESTS")


def skip_if_quick(need):
    if _SCOPE == "quick":
        pytest.skip(f"needs {need}; use tests/run --all", allow_module_level=True)


def lacking(reason):
    """Ends a test, or a whole module, for want of something."""
    if _SCOPE == "all":
        pytest.fail(reason)
    pytest.skip(reason, allow_module_level=True)


def need_packages(*names):
    """For the packages that the `quick` dependency group leaves out."""
    for name in names:
        skip_if_quick(name)
        if importlib.util.find_spec(name) is None:
            lacking(f"{name} is not installed")


def need_program(name):
    if not shutil.which(name):
        lacking(f"{name} is not installed")
