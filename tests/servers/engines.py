"""Spark and Dask clusters on loopback, with separate worker processes.

Tests take the session fixtures `spark` and `dask_client`.
"""

import os
import shutil
import sys
import tempfile
from contextlib import contextmanager
from pathlib import Path
from unittest import mock

import mrformats

from .install import Unavailable


@contextmanager
def spark_cluster(workers=2):
    """A `local-cluster` session: each executor is its own JVM, and failed tasks are retried."""
    try:
        import pyspark
        from pyspark.sql import SparkSession
    except ImportError as error:
        raise Unavailable(str(error)) from error
    if not shutil.which("java"):
        raise Unavailable("Spark needs Java")
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        # A home of its own, since executors leave their logs in it.
        home = Path(folder, "home")
        home.mkdir()
        for name in ("bin", "jars", "python"):
            (home / name).symlink_to(Path(pyspark.__file__).with_name(name))
        environment = {
            "SPARK_HOME": str(home),
            "SPARK_LOCAL_IP": "127.0.0.1",
            "SPARK_LOCAL_HOSTNAME": "127.0.0.1",
            "SPARK_SCALA_VERSION": "2.13",
            "PYSPARK_PYTHON": sys.executable,
        }
        settings = {
            "spark.master": f"local-cluster[{workers},1,1024]",
            "spark.driver.host": "127.0.0.1",
            "spark.driver.bindAddress": "127.0.0.1",
            "spark.ui.enabled": "false",
            "spark.ui.showConsoleProgress": "false",
            "spark.master.rest.enabled": "false",
            "spark.local.dir": folder,
            "spark.sql.warehouse.dir": f"{folder}/warehouse",
            "spark.sql.shuffle.partitions": workers,
            "spark.task.maxFailures": 3,
            "spark.executorEnv.PYTHONPATH": _import_path(),
        }
        with mock.patch.dict(os.environ, environment):
            session = SparkSession.builder.config(map=settings).getOrCreate()
        session.sparkContext.setLogLevel("OFF")
        try:
            yield session
        finally:
            session.stop()


@contextmanager
def dask_cluster(workers=2):
    """A client of workers that are started again when they die."""
    try:
        from distributed import Client, LocalCluster
    except ImportError as error:
        raise Unavailable(str(error)) from error
    with (
        tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder,
        LocalCluster(
            n_workers=workers,
            threads_per_worker=1,
            processes=True,
            host="127.0.0.1",
            dashboard_address="127.0.0.1:0",
            scheduler_kwargs={"dashboard": False},
            local_directory=folder,
            silence_logs=50,
        ) as cluster,
        Client(cluster, set_as_default=False) as client,
    ):
        yield client


def _import_path():
    """Lets executors import the package under test, and functions defined in test modules."""
    return os.pathsep.join(str(Path(file).parents[1]) for file in (mrformats.__file__, __file__))
