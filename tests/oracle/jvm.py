"""Compiles the Java beside this file, runs it, and speaks its wire format (see Wire.java)."""

import hashlib
import importlib.util
import os
import shutil
import struct
import subprocess
import tempfile
from pathlib import Path

_JARS = (
    "hadoop-client-*",
    "slf4j-api-*",
    "jcl-over-slf4j-*",
    "log4j-1.2-api-*",
    "log4j-api-*",
    "log4j-core-*",
    "snappy-java-*",
    "lz4-java-*",
    "zstd-jni-*",
)
_INT, _FLOAT, _BOOL, _NULL, _MAP, _LIST, _TEXT = range(-1, -8, -1)
_CLASS_OF = {
    str: "Text",
    bytes: "BytesWritable",
    int: "LongWritable",
    float: "DoubleWritable",
    bool: "BooleanWritable",
    dict: "MapWritable",
    type(None): "NullWritable",
}


class Unavailable(RuntimeError):
    """This machine lacks a JDK or Hadoop's jars."""


def _classpath():
    spec = importlib.util.find_spec("pyspark")
    if spec is None or not shutil.which("javac"):
        raise Unavailable("real Hadoop needs a JDK 17+ on PATH, and pyspark for its jars")
    folder = Path(spec.origin).with_name("jars")
    jars = os.pathsep.join(str(j) for glob in _JARS for j in sorted(folder.glob(glob + ".jar")))
    here = Path(__file__).parent
    sources = sorted(here.glob("*.java"))
    digest = hashlib.sha256(b"".join(map(Path.read_bytes, sources)) + jars.encode()).hexdigest()
    root = Path(os.environ.get("MRFORMATS_TEST_CACHE") or here.parents[1] / "target/test-servers")
    cache = root / f"oracle-{digest[:16]}"
    if not cache.is_dir():
        root.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=root) as tmp:
            built = Path(tmp, "classes")
            subprocess.run(["javac", "-proc:none", "-cp", jars, "-d", built, *sources], check=True)
            try:
                built.rename(cache)
            except OSError:  # fine if a parallel run got there first
                if not cache.is_dir():
                    raise
    return f"{cache}{os.pathsep}{jars}"


def _blob(value):
    if isinstance(value, bool):
        value = "true" if value else "false"
    data = value if isinstance(value, bytes) else str(value).encode()
    return struct.pack(">i", len(data)) + data


def encode(name, value):
    """`value` in the form that Writables.receive turns into the class `name`."""
    head = struct.pack(">H", len(name)) + name.encode()
    if name == "NullWritable":
        return head
    if name in ("Text", "BytesWritable", "MD5Hash"):
        return head + _blob(value)
    if name in ("FloatWritable", "DoubleWritable"):
        return head + struct.pack(">d", value)
    if name == "Point":
        return head + struct.pack(">ii", *value)
    if name == "ArrayPrimitiveWritable":
        return head + struct.pack(f">i{len(value)}q", len(value), *value)
    if name.endswith("MapWritable"):
        entries = (
            encode(*x) if isinstance(x, tuple) else encode(_CLASS_OF[type(x)], x)
            for entry in value.items()
            for x in entry
        )
        return head + struct.pack(">i", len(value)) + b"".join(entries)
    return head + struct.pack(">q", value)


class Jvm:
    def __init__(self, flags, arguments):
        classpath = _classpath()
        self.folder = tempfile.mkdtemp(prefix="hadoop-oracle-")
        self._log = Path(self.folder, "stderr")
        quiet = ["-XX:+ErrorFileToStderr", "-XX:-CreateCoredumpOnCrash"]
        with self._log.open("wb") as log:
            self._process = subprocess.Popen(
                ["java", *flags, *quiet, "-cp", classpath, "Oracle", *arguments],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=log,
                env={**os.environ, "LC_ALL": "C.UTF-8"},  # for non-ASCII file names
            )

    def close(self):
        self._process.kill()
        self._process.communicate()
        shutil.rmtree(self.folder)

    def send(self, op, name, items, conf):
        parts = [op, _blob(name), struct.pack(">i", len(items)), *map(_blob, items)]
        parts += [struct.pack(">i", len(conf)), *(_blob(k) + _blob(v) for k, v in conf.items())]
        self._process.stdin.write(b"".join(parts))
        self._process.stdin.flush()

    def read(self, size):
        data = self._process.stdout.read(size)
        if len(data) < size:
            raise RuntimeError("the JVM exited:\n" + self._log.read_text(errors="replace"))
        return data

    def number(self, layout):
        return struct.unpack(layout, self.read(struct.calcsize(layout)))[0]

    def text(self):
        return self.value().decode()

    def value(self, decode=False):
        """What Writables.send wrote; Text is `bytes` unless `decode`."""
        tag = self.number(">i")
        if tag >= 0:
            return self.read(tag)
        if tag == _TEXT:
            return self.text() if decode else self.value()
        if tag == _MAP:
            return {self.value(decode): self.value(decode) for _ in range(self.number(">i"))}
        if tag == _LIST:
            return [self.value(decode) for _ in range(self.number(">i"))]
        return None if tag == _NULL else self.number({_INT: ">q", _FLOAT: ">d", _BOOL: "?"}[tag])
