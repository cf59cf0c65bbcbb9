"""Archives made by the standard library, and a check that every route reads them alike."""

import io
import json
import pickle
import tarfile
import zipfile
from itertools import islice

from .test_every_route_agrees import CODECS, of_splits

ZIP_METHODS = {"stored": zipfile.ZIP_STORED, "": zipfile.ZIP_DEFLATED, "bz": zipfile.ZIP_BZIP2}


def entry(name, **fields):
    info = tarfile.TarInfo(name)
    for field, value in fields.items():
        setattr(info, field, value)
    return info


def tar_of(members, kind=tarfile.GNU_FORMAT):
    file = io.BytesIO()
    with tarfile.open(fileobj=file, mode="w", format=kind) as archive:
        for name, data in members:
            info = entry(name) if isinstance(name, str) else name
            info.size = len(data)
            archive.addfile(info, io.BytesIO(data))
    return file.getvalue()


def zip_of(members, method=zipfile.ZIP_DEFLATED):
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w", method) as archive:
        for name, data in members:
            archive.writestr(name, data)
    return file.getvalue()


def packed(name, members):
    stem, _, extension = name.replace(".tgz", ".tar.gz").partition(".")
    if extension == "zip":
        return zip_of(members, ZIP_METHODS.get(stem, zipfile.ZIP_DEFLATED))
    return CODECS[extension.removeprefix("tar")](tar_of(members))


def check_routes(fmt, expected):
    assert list(fmt) == expected
    assert fmt.count() == len(expected)
    assert list(pickle.loads(pickle.dumps(fmt))) == expected
    assert list(of_splits(fmt)) == expected
    assert [tuple(row.values()) for row in fmt.to_arrow().to_pylist()] == expected
    assert [record for i in range(3) for record in fmt.shard(i, 3)] == expected
    index = fmt.index()
    places = sorted({0, 1, len(expected) // 2, len(expected) - 1} & set(range(len(expected))))
    assert len(index) == len(expected)
    assert index.take(places[::-1]) == [expected[at] for at in places[::-1]]
    for at in places:
        assert index[at] == expected[at]
        assert list(index[:at]) + list(index[at:]) == expected
        reader = iter(fmt)
        assert list(islice(reader, at + 1)) == expected[: at + 1]
        state, resumed = json.loads(json.dumps(reader.state_dict())), iter(fmt)
        resumed.load_state_dict(state)
        assert list(resumed) == list(fmt.remaining([state])) == expected[at + 1 :]
