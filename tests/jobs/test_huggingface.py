"""Formats as `datasets.IterableDataset`s."""

import gzip
from itertools import islice

import datasets
import pytest
from datasets.distributed import split_dataset_by_node
from torch.utils.data import DataLoader

import mrformats as mr
from custom_formats import FORMAT, RECORDS, Squares


@pytest.fixture
def fmt(tmp_path):
    (tmp_path / "a.txt").write_text("".join(f"line {n}\n" for n in range(100)))
    (tmp_path / "b.gz").write_bytes(gzip.compress("é\n\nz\n".encode()))
    return mr.TextInputFormat(tmp_path, max_split_size=200)


def test_rows_are_dicts_of_the_arrow_columns(fmt):
    dataset = fmt.to_huggingface()
    assert isinstance(dataset, datasets.IterableDataset)
    assert dataset.num_shards == len(fmt.get_splits()) == 5
    assert dataset.features == {"offset": datasets.Value("int64"), "line": datasets.Value("string")}
    assert list(dataset) == list(dataset) == [{"offset": k, "line": v} for k, v in fmt]
    assert list(next(iter(fmt.with_path().to_huggingface()))) == ["path", "offset", "line"]


def test_a_custom_format_converts():
    assert [(row["key"], row["value"]) for row in FORMAT.to_huggingface()] == RECORDS
    assert list(Squares().to_huggingface()) == []


def test_map_shuffle_nodes_and_workers_keep_each_row_once(fmt):
    dataset = fmt.to_huggingface().shuffle(seed=1, buffer_size=10)
    dataset = dataset.map(lambda rows: {"loud": [x.upper() for x in rows["line"]]}, batched=True)
    expected = sorted(line.upper() for _, line in fmt)
    nodes = [split_dataset_by_node(dataset, rank, 2) for rank in range(2)]
    assert sorted(row["loud"] for node in nodes for row in node) == expected
    loader = DataLoader(dataset, batch_size=None, num_workers=2, multiprocessing_context="fork")
    assert sorted(row["loud"] for row in loader) == expected


def test_its_own_checkpoints_work(fmt):
    dataset, resumed = fmt.to_huggingface(), fmt.to_huggingface()
    head = list(islice(dataset, 40))
    resumed.load_state_dict(dataset.state_dict())
    assert head + list(resumed) == list(fmt.to_huggingface())
