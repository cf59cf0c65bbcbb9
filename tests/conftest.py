import os
from contextlib import ExitStack
from pathlib import Path

import pytest

from loopback import confine_to_loopback
from needs import lacking, need_packages, skip_if_quick
from oracle import Oracle, Unavailable
from servers import engines, skip_if_unavailable

pytest_plugins = ["databases", "places", "servers.fixtures"]

ROOT = Path(__file__).parents[1]

# At import, so that it also covers what test modules do while they are collected.
confine_to_loopback()

# These modules cannot even be imported without packages that a quick run does not install.
MODULE_NEEDS = {
    "db/test_hbase.py": ["happybase"],
    "jobs/test_dask.py": ["dask", "distributed"],
    "jobs/test_huggingface.py": ["datasets", "torch"],
    "training/test_accelerate.py": ["accelerate", "torch"],
    "training/test_torch.py": ["torch", "torchdata"],
}


class ModuleWithNeeds(pytest.Module):
    def collect(self):
        need_packages(*MODULE_NEEDS.get(self.path.relative_to(ROOT / "tests").as_posix(), []))
        return super().collect()


def pytest_pycollect_makemodule(module_path, parent):
    return ModuleWithNeeds.from_parent(parent, path=module_path)


@pytest.fixture(scope="session")
def oracle():
    """Real Hadoop, in one JVM for the whole session."""
    skip_if_quick("real Hadoop")
    try:
        hadoop = Oracle()
    except Unavailable as reason:
        lacking(str(reason))
    with hadoop:
        yield hadoop


@pytest.fixture(scope="session")
def public_files():
    """A folder of other projects' test files, which are not ours to ship."""
    folder = Path(os.environ.get("MRFORMATS_PUBLIC_FILES") or ROOT.parent / "shared/public-files")
    if not folder.is_dir():
        pytest.skip("set MRFORMATS_PUBLIC_FILES to a folder of other projects' test files")
    return folder


@pytest.fixture(scope="session")
def spark():
    """A Spark cluster of two executors. A process can have only one session, so share this."""
    with ExitStack() as stack:
        with skip_if_unavailable():
            session = stack.enter_context(engines.spark_cluster())
        yield session


@pytest.fixture(scope="session")
def dask_session():
    with ExitStack() as stack:
        with skip_if_unavailable():
            client = stack.enter_context(engines.dask_cluster())
        yield client


@pytest.fixture
def dask_client(dask_session):
    """A Dask cluster of two worker processes, which is the default scheduler during the test."""
    # Not through `dask.config`, which a killed worker's successor would have to unpickle.
    with dask_session.as_current():
        yield dask_session
