"""States and indexes as version 1 wrote them. Add samples for a new version; never change these."""

import pytest

import mrformats as mr
from engine_support import Squares
from mrformats.source.files import _index_from_bytes
from mrformats.source.protocol import source_of
from needs import need_packages

SEMICOLONS = {"delimiter": ";"}
LENIENT_PAIRS = {**SEMICOLONS, "separator": "c", "encoding": "latin-1", "on_bad_record": "skip"}


@pytest.fixture
def path(tmp_path):
    (tmp_path / "a").write_bytes("é;bb;ccc;dddd".encode())
    return tmp_path / "a"


@pytest.mark.parametrize(
    ("cls", "options", "fingerprint", "offset", "skip"),
    [
        (mr.TextInputFormat, {}, "727cdc398e624e78e14ad20e98c98695", 0, 1),
        (mr.TextInputFormat, SEMICOLONS, "cda3b7620cb502cc1b02b5e52172c101", 3, 0),
        (mr.KeyValueTextInputFormat, LENIENT_PAIRS, "edceb8ed356e69404585a1d69959fa98", 3, 0),
    ],
)
def test_a_file_readers_state(path, cls, options, fingerprint, offset, skip):
    fmt = cls(path, **options)
    position = {"offset": offset, "skip": skip, "anchor": None}
    state = {
        "version": 1,
        # It covers the path, so its sample is in the Rust tests.
        "files": iter(fmt).state_dict()["files"],
        "options": fingerprint,
        "shares": [],
        "bookmark": {"segment": 0, "position": position},
    }
    assert fmt.remaining([state]).collect() == fmt.collect()[1:]


def test_a_record_index(path):
    pages = "01 0000000000000000 030304", "0000000000000000 0c00000000000000"
    segments, footer = "00" * 16, "0400000000000000 0c00000000000000" + "30" * 32 + "0e2bf474"
    saved = bytes.fromhex(" ".join([*pages, segments, footer]))
    index = _index_from_bytes(source_of(mr.TextInputFormat(path, **SEMICOLONS)), saved)
    assert index.take([3, 1]) == [(10, "dddd"), (3, "bb")]


def test_a_custom_formats_state():
    reader = iter(Squares(4).shard(1, 2))
    origin = "b729904deee28b582fbc788ca145eee2"
    reader.load_state_dict(
        {"version": 1, "origin": origin, "share": [[1, 2]], "part": 0, "position": 1}
    )
    assert [key for key, _ in reader] == [7, 8, 9, 10, 11]


def test_a_shuffled_datasets_state():
    need_packages("torch")
    from mrformats.torch import RecordDataset

    dataset = RecordDataset(Squares(3), shuffle=True, seed=7)
    options = {"rank": 0, "world_size": 1, "shuffle": True, "seed": 7, "even": "pad"}
    dataset.load_state_dict(
        {
            "version": 1,
            "format": "cc35555738fafb14ab56cf73cfefda79",
            "options": options,
            "worker": [0, 0],
            "epoch": 0,
            "place": {"handed": 4, "sizes": [9, 1, 9]},
        }
    )
    assert [key for key, _ in dataset] == [1, 5, 8, 2, 6]
