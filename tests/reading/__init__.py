"""Black-box tests of the file input formats, and the plain models that they are held to."""

import re
import subprocess
import sys
import textwrap

import mrformats as mr

BOM = b"\xef\xbb\xbf"
TEXT_FORMATS = [
    mr.TextInputFormat,
    mr.NLineInputFormat,
    mr.KeyValueTextInputFormat,
    mr.CombineTextInputFormat,
]


def write(path, data):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(data)
    return path


def sparse(path, size):
    with path.open("wb") as file:
        file.truncate(size)
    return path


def numbered_lines(count):
    return b"".join(b"line %d\n" % number for number in range(count))


def random_join(rng, pieces, most):
    return pieces[0][:0].join(rng.choices(pieces, k=rng.randint(0, most)))


def cut(data, delimiter=None):
    """`(position, piece)` from one left-to-right pass over bytes or text."""
    default = "\r\n|\r|\n" if isinstance(data, str) else b"\r\n|\r|\n"
    found, start = [], 0
    for end in re.finditer(re.escape(delimiter) if delimiter else default, data):
        found.append((start, data[start : end.start()]))
        start = end.end()
    return [*found, (start, data[start:])] if start < len(data) else found


def model(data, delimiter=None):
    """The undecoded records of a file. A BOM is dropped, but counts in the later offsets."""
    skip = len(BOM) if data.startswith(BOM) else 0
    return [(at and at + skip, piece) for at, piece in cut(data[skip:], delimiter)]


def per_split(fmt):
    return [list(fmt.create_record_reader(split)) for split in fmt.get_splits()]


def through_splits(fmt):
    return [record for records in per_split(fmt) for record in records]


def chunks(fmt):
    """For each split, its `(path, start, length)`s."""
    return [
        [(chunk.path, chunk.start, chunk.length) for chunk in getattr(split, "chunks", [split])]
        for split in fmt.get_splits()
    ]


def values(records):
    return [record[-1] for record in records]


def until_error(records):
    """The records delivered, and the InputError that ended them, if any."""
    delivered = []
    try:
        for record in records:
            delivered.append(record)
    except mr.InputError as error:
        return delivered, error
    return delivered, None


def python_command(code, *arguments):
    prelude = "import os, sys, mrformats as mr\n"
    return [sys.executable, "-c", prelude + textwrap.dedent(code), *map(str, arguments)]


def run_python(code, *arguments, stdin=b""):
    """The output of a new interpreter, which must end cleanly and in silence."""
    command = python_command(code, *arguments)
    done = subprocess.run(command, input=stdin, capture_output=True, timeout=120)
    assert (done.returncode, done.stderr.decode()) == (0, "")
    return done.stdout.decode().strip()
