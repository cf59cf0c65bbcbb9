"""Which share of the records this process reads."""

import operator
import os
import sys
from types import FrameType
from typing import NamedTuple

import torch
from torch.utils.data import get_worker_info


class Ranks(NamedTuple):
    rank: int
    world_size: int


ALONE = Ranks(0, 1)


def this_worker() -> tuple[int, int]:
    """This worker's number and the loader's `num_workers`."""
    info = get_worker_info()
    return (info.id, info.num_workers) if info else (0, 0)


def launched_ranks() -> Ranks | None:
    if torch.distributed.is_available() and torch.distributed.is_initialized():
        return Ranks(torch.distributed.get_rank(), torch.distributed.get_world_size())
    if "RANK" in os.environ and "WORLD_SIZE" in os.environ:  # under torchrun, before the group
        return Ranks(int(os.environ["RANK"]), int(os.environ["WORLD_SIZE"]))
    return None


def chosen_ranks(rank: int | None, world_size: int | None) -> Ranks:
    found = launched_ranks()
    if found is None and rank is None and world_size not in (None, 1):
        raise ValueError("world_size needs a rank, since torch.distributed is not initialised")
    found = found or ALONE
    world_size = found.world_size if world_size is None else operator.index(world_size)
    if rank is None:
        rank = found.rank if world_size > 1 else 0
    if not 0 <= operator.index(rank) < world_size:
        raise ValueError(f"there is no rank {rank} with world_size={world_size}")
    return Ranks(operator.index(rank), world_size)


def is_called_by_accelerate() -> bool:
    """Accelerate's loaders deal a dataset's items to the ranks, and leave no mark on it.

    A worker that was forked still has the frames of the call that started it.
    """
    frame: FrameType | None = sys._getframe()
    while frame and frame.f_globals.get("__name__") != "accelerate.data_loader":
        frame = frame.f_back
    return frame is not None
