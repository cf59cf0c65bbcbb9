"""Fixtures for the stores. Each server starts once, when a test first needs it."""

import pytest

from .process import skip_if_unavailable
from .stores import GoogleOnS3, azurite, mini_dfs, minio
from .web import Files, serving


@pytest.fixture(scope="session")
def s3():
    with skip_if_unavailable(), minio() as store:
        yield store


@pytest.fixture(scope="session")
def gs(s3):
    return GoogleOnS3(s3.port)


@pytest.fixture(scope="session")
def az():
    with skip_if_unavailable(), azurite() as store:
        yield store


@pytest.fixture(scope="session")
def hdfs():
    with skip_if_unavailable(), mini_dfs() as store:
        yield store


@pytest.fixture
def http():
    with serving(Files()) as store:
        yield store


@pytest.fixture
def http_without_ranges():
    with serving(Files(ranges=False)) as store:
        yield store


@pytest.fixture
def http_without_sizes():
    with serving(Files(sizes=False)) as store:
        yield store
