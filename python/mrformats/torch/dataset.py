"""`RecordDataset`: which records each rank and worker gets, and where it has got to."""

import operator
import pickle
from collections.abc import Callable, Iterator, Mapping
from copy import deepcopy
from functools import partial
from typing import Any, Literal

import torch
from torch.utils.data import IterableDataset

from ..format import InputFormat
from ..formats.combined import MultipleInputs
from ..source.batch import checked_size
from ..source.files import learn_keys
from ..source.fingerprint import VERSION
from ..source.protocol import RecordReader, Source, source_of
from ..source.sending import dumps
from ..source.state import FOREIGN, checked_version
from ..verbs.union import Union
from .items import Items
from .ranks import ALONE, Ranks, chosen_ranks, is_called_by_accelerate, launched_ranks, this_worker
from .shuffle import Shuffle, ShuffledReader

_UNSET = -1
_OPTIONS = ("rank", "world_size", "shuffle", "seed", "even")


class RecordDataset(IterableDataset[Any]):
    """The records of `format`, each given to one worker of one rank.

    Items are records, or `Batch`es if `batch_size` is given, passed through `transform`.
    `shuffle` mixes the whole input, in an order fixed by `seed` and `set_epoch`. `even="pad"`
    repeats and `"drop"` drops fewer than `world_size` records, so that all ranks get the same
    number of items; `None` does neither. `rank` and `world_size` default to those of
    `torch.distributed`; in a loader that Accelerate has prepared, it deals the items to the ranks.
    `shuffle`, and `even` over several ranks, count the records first.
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
        self._source = source = source_of(format)
        if even not in ("pad", "drop", None):
            raise ValueError(f'even must be "pad", "drop" or None, not {even!r}')
        if not (transform is None or callable(transform)):
            raise TypeError(f"transform must be a function, not {type(transform).__name__}")
        self.format, self.transform = format, transform
        self.batch_size = None if batch_size is None else checked_size(batch_size)
        self.shuffle, self.seed, self.even = bool(shuffle), operator.index(seed), even
        self.rank, self.world_size = chosen_ranks(rank, world_size)
        self._ranks_were_given = (rank, world_size) != (None, None)
        self._is_sent_by_accelerate = False

        # Done here, so that the workers share one pass.
        self._shuffle = Shuffle(source) if shuffle else None
        self._index = source.index(None) if even and self.world_size > 1 and not shuffle else None
        self._fingerprint = source.fingerprint(VERSION)
        if not shuffle:
            learn_keys(source)

        # In shared memory, so that `set_epoch` reaches persistent workers.
        self._epoch = torch.tensor(_UNSET).share_memory_()  # type: ignore[no-untyped-call]
        self._default_epoch = 0
        self._loaded: dict[str, Any] | None = None  # until a pass reads on from it
        self._pass: tuple[Items, Ranks] | None = None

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
        state, ranks, worker = self._next_start(), self._dealing_ranks(), this_worker()
        if state["place"] is not None and state["worker"] != list(worker):
            raise ValueError(
                f"the state is from worker {state['worker']} (number, count), not "
                f"{list(worker)}: resume with StatefulDataLoader and the same num_workers"
            )
        if state["place"] is not None and state.get("shares", self.world_size) != ranks.world_size:
            raise ValueError("resume as the state was saved: with Accelerate's loader, or without")
        open_reader = partial(self._open, state["epoch"], ranks, worker[0], max(worker[1], 1))
        items = Items(open_reader, self.batch_size, self.transform, state)
        self._pass = items, ranks
        return items

    def _dealing_ranks(self) -> Ranks:
        """The ranks that this dataset deals to. If another did too, records would be lost."""
        own, launched = Ranks(self.rank, self.world_size), launched_ranks() or ALONE
        if self._is_sent_by_accelerate or is_called_by_accelerate():
            if self._ranks_were_given and own != ALONE and launched != ALONE:
                raise ValueError("Accelerate deals records to the ranks: pass rank=0, world_size=1")
            return own if launched == ALONE and self._ranks_were_given else ALONE
        if not self._ranks_were_given and own == ALONE != launched:
            raise ValueError(
                "this dataset was made before the process group, so every rank would read all of "
                "it: make it afterwards, or pass rank=0, world_size=1 if that is meant"
            )
        return own

    def state_dict(self) -> dict[str, Any]:
        """Where this process is in its share. After a whole pass, that is the start again."""
        start = self._next_start()
        if self._pass is None or self._loaded:
            return deepcopy(start)
        items, ranks = self._pass
        if items.is_over or items.epoch < self.epoch:
            return start
        place, skip = items.position()
        return start | {"epoch": items.epoch, "place": place, "skip": skip, "shares": ranks[1]}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Makes the next pass go on from `state`, unless `set_epoch` has moved past its epoch."""
        expected = self._first_state()
        if not isinstance(state, Mapping) or not state.keys() >= expected.keys():
            raise ValueError("this is not the state of a RecordDataset")
        version = checked_version(state["version"])
        own = self._fingerprint if version == VERSION else self._source.fingerprint(version)
        if state["format"] != own:
            raise ValueError(FOREIGN)
        for name, value in expected["options"].items():
            if (saved := state["options"].get(name)) != value:
                raise ValueError(f"the state was saved with {name}={saved!r}, not {value!r}")
        self._loaded, self._default_epoch, self._pass = deepcopy(dict(state)), state["epoch"], None

    def _next_start(self) -> dict[str, Any]:
        if self._pass and self._pass[0].is_started:
            self._loaded = None
        loaded = self._loaded
        if loaded and loaded["place"] is not None and loaded["epoch"] >= self.epoch:
            return loaded
        return self._first_state()

    def _first_state(self) -> dict[str, Any]:
        return {
            "version": VERSION,
            "format": self._fingerprint,
            "options": {name: getattr(self, name) for name in _OPTIONS},
            "worker": list(this_worker()),
            "epoch": self.epoch,
            "place": None,
        }

    def _open(self, epoch: int, ranks: Ranks, worker: int, workers: int) -> RecordReader:
        """A reader over a worker's share."""
        if self._shuffle is not None:
            positions = self._positions(len(self._shuffle), ranks, worker, workers)
            return ShuffledReader(self._shuffle, (self.seed, epoch), positions)
        if self._index is None or ranks == ALONE:
            share, shares = ranks.rank * workers + worker, ranks.world_size * workers
            return (self._source.shard(share, shares) if shares > 1 else self._source).reader()
        total = len(self._index)
        positions = self._positions(total, ranks, worker, workers)
        ranges: list[Source] = []
        while positions:
            start = positions.start % total
            length = min(len(positions), total - start)
            ranges.append(self._index._range(start, start + length))
            positions = positions[length:]
        inputs = ((source, None) for source in ranges)
        return (ranges[0] if len(ranges) == 1 else Union(MultipleInputs, inputs)).reader()

    def _positions(self, total: int, ranks: Ranks, worker: int, workers: int) -> range:
        """A worker's places in the epoch's order. Padding runs past `total`, and wraps around."""
        count = ranks.world_size
        dealt = {"pad": total + -total % count, "drop": total - total % count, None: total}
        return _share(_share(range(dealt[self.even]), *ranks), worker, workers)

    def __getstate__(self) -> dict[str, Any]:
        self._next_start()
        return vars(self) | {
            "_pass": None,
            "transform": dumps(self.transform),  # A lambda must reach a worker too.
            "_is_sent_by_accelerate": is_called_by_accelerate(),
        }

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, transform=pickle.loads(state["transform"]))
        self._epoch.share_memory_()


def _share(whole: range, index: int, count: int) -> range:
    return whole[-(-len(whole) * index // count) : -(-len(whole) * (index + 1) // count)]
