"""A standalone HBase with its Thrift gateway, on loopback."""

import itertools
import os
import subprocess
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

from .install import maven_classpath
from .process import free_port, listening, running

VERSION = "2.6.4-hadoop3"
# The Hadoop that HBase names calls `Subject.getSubject`, which Java no longer has.
HADOOP = [f"org.apache.hadoop:hadoop-{part}:3.5.0" for part in ("common", "auth", "client")]
OPENED = "java.io java.nio sun.nio.ch java.lang java.lang.reflect jdk.internal.ref java.util"
EXPORTED = "jdk.internal.misc sun.net.dns sun.net.util"
JAVA_OPTIONS = [
    "-Xmx1g",
    "-XX:TieredStopAtLevel=1",
    "-XX:+UseSerialGC",
    "-Djava.net.preferIPv4Stack=true",
    "-Dorg.apache.hbase.thirdparty.io.netty.tryReflectionSetAccessible=true",
    *(f"--add-opens=java.base/{package}=ALL-UNNAMED" for package in OPENED.split()),
    *(f"--add-exports=java.base/{package}=ALL-UNNAMED" for package in EXPORTED.split()),
    "--add-exports=java.security.jgss/sun.security.krb5=ALL-UNNAMED",
]
LOGGING = """\
log4j.rootLogger=WARN,console
log4j.appender.console=org.apache.log4j.ConsoleAppender
log4j.appender.console.layout=org.apache.log4j.SimpleLayout
"""


class HBase:
    def __init__(self, server, folder, port):
        self.port = port
        self.url = f"hbase://127.0.0.1:{port}"
        self._server = server
        self._folder = folder
        self._numbers = itertools.count()

    def create_table(self, families=("f",), cuts=()):
        """The name of a new table, whose regions meet at the row keys `cuts`."""
        name = f"t{next(self._numbers)}"
        print(name, ",".join(families), *map(bytes.hex, cuts), file=self._server.stdin, flush=True)
        deadline = time.monotonic() + 300
        while not (self._folder / f"{name}.created").exists():
            if self._server.poll() is not None or time.monotonic() > deadline:
                raise RuntimeError((self._folder / "java.log").read_text()[-4000:])
            time.sleep(0.05)
        return name


def _site(folder):
    settings = {
        "tmp.dir": folder,
        "rootdir": (folder / "root").as_uri(),
        "unsafe.stream.capability.enforce": "false",
        "wal.provider": "filesystem",
        "zookeeper.quorum": "127.0.0.1",
        "zookeeper.property.clientPort": free_port(),
        "master.hostname": "localhost",
        "unsafe.regionserver.hostname": "localhost",
        "master.wait.on.regionservers.maxtostart": 1,
        "thrift.info.port": -1,
    }
    for role in ("master", "regionserver"):
        settings[f"{role}.ipc.address"] = "127.0.0.1"
        settings[f"{role}.port"] = 0
        settings[f"{role}.info.port"] = -1
    entry = "<property><name>hbase.{}</name><value>{}</value></property>".format
    return f"<configuration>{''.join(itertools.starmap(entry, settings.items()))}</configuration>"


@contextmanager
def hbase():
    artifacts = [f"org.apache.hbase:hbase-{part}:{VERSION}" for part in ("server", "thrift")]
    jars = maven_classpath("hbase", *HADOOP, *artifacts)
    port = free_port()
    with tempfile.TemporaryDirectory(prefix="mrformats-") as name:
        folder = Path(name)
        (folder / "hbase-site.xml").write_text(_site(folder))
        (folder / "log4j.properties").write_text(LOGGING)
        source = Path(__file__).with_name("StandaloneHBase.java")
        command = ["java", *JAVA_OPTIONS, "-cp", f"{folder}{os.pathsep}{jars}", source, port]
        piped = {"stdin": subprocess.PIPE, "text": True}
        with running(command, folder, ready=listening(port), timeout=400, **piped) as server:
            yield HBase(server, folder, port)
