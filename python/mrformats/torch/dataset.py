"""`RecordDataset`: which records each rank and worker gets, and where it has got to."""

from __future__ import annotations

import operator
import os
import pickle
from collections.abc import Callable, Iterator, Mapping
from copy import deepcopy
from functools import cached_property
from typing import Any, Literal

import cloudpickle
import torch
from torch.utils.data import IterableDataset, get_worker_info

from ..generic.batch import checked_size
from ..input import InputFormat, RecordReader
from ..multiple_inputs import MultipleInputs
from .shuffle import Shuffle, ShuffledReader

_STATE_VERSION = 1
_UNSET = -1


class RecordDataset(IterableDataset[Any]):
    """The records of `format`, each given to one worker of one rank.

    Items are records, or `Batch`es if `batch_size` is given, passed through `transform`.
    `shuffle` mixes the whole input, in an order fixed by `seed` and `set_epoch`. `even="pad"`
    repeats and `"drop"` drops fewer than `world_size` records, so that all ranks get the same
    number of items; `None` does neither. `rank` and `world_size` default to those of
    `torch.distributed`. `shuffle`, and `even` over several ranks, count the records first.
    """

    def __init__(
        self,
        format: InputFormat,
        *,
        batch_size: int | None = None,
        transform: Callable[[Any], Any] | None = None,
        shuffle: bool = False,
        seed: int = 0,
        even: Literal["pad", "drop"] | None = "pad",
        rank: int | None = None,
        world_size: int | None = None,
    ) -> None:
        if not isinstance(format, InputFormat):
            raise TypeError(f"expected a format such as TextInputFormat(path), not {format!r:.80}")
        if even not in ("pad", "drop", None):
            raise ValueError(f'even must be "pad", "drop" or None, not {even!r}')
        if not (transform is None or callable(transform)):
            raise TypeError(f"transform must be a function, not {type(transform).__name__}")
        self.format, self.transform = format, transform
        self.batch_size = None if batch_size is None else checked_size(batch_size)
        self.shuffle, self.seed, self.even = bool(shuffle), operator.index(seed), even
        self.rank, self.world_size = _rank_and_world_size(rank, world_size)

        # Counted here, so that the workers share one pass.
        self._shuffle = Shuffle(format) if shuffle else None
        self._index = format.index() if even and self.world_size > 1 and not shuffle else None

        # In shared memory, so that `set_epoch` reaches persistent workers.
        self._epoch = torch.tensor(_UNSET).share_memory_()  # type: ignore[no-untyped-call]
        self._default_epoch = 0
        self._loaded: dict[str, Any] | None = None  # until a pass reads on from it
        self._pass: _Pass | None = None

    @property
    def epoch(self) -> int:
        """The last `set_epoch`, or else the epoch of a loaded state, or else 0."""
        epoch = int(self._epoch)
        return self._default_epoch if epoch == _UNSET else epoch

    def set_epoch(self, epoch: int) -> None:
        """Chooses the shuffled order of the passes that start from now on."""
        if operator.index(epoch) < 0:
            raise ValueError(f"epoch cannot be {epoch}")
        self._epoch.fill_(epoch)

    def __iter__(self) -> Iterator[Any]:
        state = self._next_start()
        if state["place"] is not None and state["worker"] != list(_worker()):
            raise ValueError(
                f"the state is from worker {state['worker']} (number, count), not "
                f"{list(_worker())}: resume with StatefulDataLoader and the same num_workers"
            )
        reader = self._open(state["epoch"])
        if state["place"] is not None:
            reader.load_state_dict(state["place"])
        self._pass = _Pass(reader, state["epoch"])
        return _Items(self, self._pass)

    def state_dict(self) -> dict[str, Any]:
        """Where this process is in its share. After a whole pass, that is the start again."""
        current = self._pass
        if self._loaded or current is None or current.is_over or current.epoch < self.epoch:
            return deepcopy(self._next_start())
        return self._state(current.epoch, current.reader.state_dict())

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Makes the next pass go on from `state`, unless `set_epoch` has moved past its epoch."""
        expected = self._state(0, None)
        if not isinstance(state, Mapping) or not state.keys() >= expected.keys():
            raise ValueError("this is not the state of a RecordDataset")
        if state["version"] != _STATE_VERSION:
            raise ValueError(f"the state has version {state['version']!r}: upgrade mrformats")
        if state["format"] != expected["format"]:
            raise ValueError("the state is from other files or options, or the files have changed")
        for name, value in expected["options"].items():
            if (saved := state["options"].get(name)) != value:
                raise ValueError(f"the state was saved with {name}={saved!r}, not {value!r}")
        self._loaded, self._default_epoch = deepcopy(dict(state)), state["epoch"]

    def _next_start(self) -> dict[str, Any]:
        loaded = self._loaded
        if loaded and loaded["place"] is not None and loaded["epoch"] >= self.epoch:
            return loaded
        return self._state(self.epoch, None)

    def _state(self, epoch: int, place: Any) -> dict[str, Any]:
        options = ("rank", "world_size", "shuffle", "seed", "even")
        return {
            "version": _STATE_VERSION,
            "format": self._fingerprint,
            "options": {name: getattr(self, name) for name in options},
            "worker": list(_worker()),
            "epoch": epoch,
            "place": place,
        }

    @cached_property
    def _fingerprint(self) -> str:
        return self.format._fingerprint()

    def _open(self, epoch: int) -> RecordReader:
        """A reader over this worker's share."""
        worker, workers = _worker()
        workers = max(workers, 1)
        if self._shuffle is not None:
            positions = self._positions(len(self._shuffle), worker, workers)
            return ShuffledReader(self._shuffle, (self.seed, epoch), positions)
        if self._index is None:
            shares = self.world_size * workers
            share = self.rank * workers + worker
            return iter(self.format.shard(share, shares) if shares > 1 else self.format)
        total = len(self._index)
        positions, ranges = self._positions(total, worker, workers), []
        while positions:
            start = positions.start % total
            length = min(len(positions), total - start)
            ranges.append(self._index._range(start, start + length))
            positions = positions[length:]
        return iter(ranges[0] if len(ranges) == 1 else MultipleInputs((r, None) for r in ranges))

    def _positions(self, total: int, worker: int, workers: int) -> range:
        """A worker's places in the epoch's order. Padding runs past `total`, and wraps around."""
        ranks = self.world_size
        dealt = {"pad": total + -total % ranks, "drop": total - total % ranks, None: total}
        return _share(_share(range(dealt[self.even]), self.rank, ranks), worker, workers)

    def __getstate__(self) -> dict[str, Any]:
        # A lambda must reach a spawned worker too.
        return {**vars(self), "_pass": None, "transform": cloudpickle.dumps(self.transform)}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, transform=pickle.loads(state["transform"]))
        self._epoch.share_memory_()


class _Pass:
    """One worker's way through one epoch. The dataset and its iterator both look at it."""

    def __init__(self, reader: RecordReader, epoch: int) -> None:
        self.reader, self.epoch = reader, epoch
        self.is_over = False


class _Items:
    """A dataset's iterator.

    A worker that ends before the others must stay ended after a resume, yet the dataset's state
    has by then returned to the start. So this has a state too, which `StatefulDataLoader` saves.
    """

    def __init__(self, dataset: RecordDataset, current: _Pass) -> None:
        self._dataset, self._pass = dataset, current
        reader, size = current.reader, dataset.batch_size
        self._source: Iterator[Any] = reader if size is None else reader.batches(size)

    def __iter__(self) -> _Items:
        return self

    def __next__(self) -> Any:
        self._dataset._loaded = None
        try:
            item = next(self._source)
        except StopIteration:
            self._end()
            raise
        transform = self._dataset.transform
        try:
            return item if transform is None else transform(item)
        except StopIteration as error:
            raise RuntimeError("the transform raised StopIteration") from error

    def _end(self) -> None:
        self._pass.is_over, self._source = True, iter(())
        self._pass.reader.close()

    def state_dict(self) -> dict[str, Any]:
        return {"ended_epoch": self._pass.epoch if self._pass.is_over else None}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        if state["ended_epoch"] is not None and state["ended_epoch"] >= self._pass.epoch:
            self._end()


def _share(whole: range, index: int, count: int) -> range:
    return whole[-(-len(whole) * index // count) : -(-len(whole) * (index + 1) // count)]


def _worker() -> tuple[int, int]:
    """This worker's number and the loader's `num_workers`."""
    info = get_worker_info()
    return (info.id, info.num_workers) if info else (0, 0)


def _rank_and_world_size(rank: int | None, world_size: int | None) -> tuple[int, int]:
    if torch.distributed.is_available() and torch.distributed.is_initialized():
        found = torch.distributed.get_rank(), torch.distributed.get_world_size()
    elif "RANK" in os.environ and "WORLD_SIZE" in os.environ:  # under torchrun, before the group
        found = int(os.environ["RANK"]), int(os.environ["WORLD_SIZE"])
    elif rank is None and world_size not in (None, 1):
        raise ValueError("world_size needs a rank, since torch.distributed is not initialised")
    else:
        found = 0, 1
    world_size = found[1] if world_size is None else operator.index(world_size)
    if rank is None:
        rank = found[0] if world_size > 1 else 0
    if not 0 <= operator.index(rank) < world_size:
        raise ValueError(f"there is no rank {rank} with world_size={world_size}")
    return operator.index(rank), world_size
