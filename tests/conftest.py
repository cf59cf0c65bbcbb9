import os
from pathlib import Path

import pytest

from loopback import confine_to_loopback
from oracle import Oracle, Unavailable

ROOT = Path(__file__).parents[1]

# At import, so that it also covers what test modules do while they are collected.
confine_to_loopback()


@pytest.fixture(scope="session")
def oracle():
    """Real Hadoop, in one JVM for the whole session."""
    try:
        hadoop = Oracle()
    except Unavailable as reason:
        if os.environ.get("CI") == "true":
            raise
        pytest.skip(str(reason))
    with hadoop:
        yield hadoop


@pytest.fixture(scope="session")
def public_files():
    """A folder of other projects' test files, which are not ours to ship."""
    folder = Path(os.environ.get("MRFORMATS_PUBLIC_FILES") or ROOT.parent / "shared/public-files")
    if not folder.is_dir():
        pytest.skip("set MRFORMATS_PUBLIC_FILES to a folder of other projects' test files")
    return folder
