"""Installs programs and jars into a cache, once, through each registry's ordinary client."""

import fcntl
import hashlib
import os
import shutil
import subprocess
from pathlib import Path

CACHE = Path(
    os.environ.get("MRFORMATS_TEST_CACHE") or Path(__file__).parents[2] / "target/test-servers"
).absolute()


class Unavailable(Exception):
    """A server cannot be installed on this machine."""


def program(name):
    """The path of a program that must already be installed."""
    if found := shutil.which(name):
        return found
    raise Unavailable(f"{name} is not installed")


def run(*command, **options):
    """Runs one step of an installation."""
    command = [program(str(command[0])), *map(str, command[1:])]
    done = subprocess.run(command, capture_output=True, text=True, **options)
    if done.returncode:
        raise Unavailable(f"{' '.join(command)} failed:\n{(done.stdout + done.stderr)[-2000:]}")


def cached(name, recipe, install):
    """The folder that `install(folder)` fills, once for each `recipe`, even across processes."""
    folder = CACHE / f"{name}-{hashlib.sha256(repr(recipe).encode()).hexdigest()[:8]}"
    CACHE.mkdir(parents=True, exist_ok=True)
    with open(f"{folder}.lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (folder / ".installed").exists():
            shutil.rmtree(folder, ignore_errors=True)
            folder.mkdir()
            install(folder)
            (folder / ".installed").touch()
    return folder


def conda(*packages):
    """The folder of programs from these conda-forge packages."""

    def install(folder):
        channel = ["--override-channels", "-c", "conda-forge"]
        run("micromamba", "create", "-y", "-q", "-p", folder / "env", *channel, *packages)

    return cached(packages[0].partition("=")[0], packages, install) / "env/bin"


def npm(package):
    """The folder of programs from an npm package, given as `name@version`."""

    def install(folder):
        quiet = ["--no-audit", "--no-fund", "--ignore-scripts"]
        run("npm", "install", *quiet, "--prefix", folder, package)

    return cached(package.partition("@")[0], package, install) / "node_modules/.bin"


def maven_classpath(name, *artifacts):
    """A Java classpath of these `group:artifact:version`s and all that they need."""

    def install(folder):
        entry = "<groupId>{}</groupId><artifactId>{}</artifactId><version>{}</version>".format
        needs = "".join(f"<dependency>{entry(*a.split(':'))}</dependency>" for a in artifacts)
        (folder / "pom.xml").write_text(
            f"<project><modelVersion>4.0.0</modelVersion>{entry('tests', name, 1)}"
            f"<dependencies>{needs}</dependencies></project>"
        )
        goal = "org.apache.maven.plugins:maven-dependency-plugin:3.6.1:copy-dependencies"
        run("mvn", "-q", "-B", goal, "-DoutputDirectory=jars", cwd=folder)

    program("java")
    return str(cached(name, artifacts, install) / "jars" / "*")
