"""How a job's input is cut into tasks. That depends on the input, and never on the workers."""

from collections.abc import Sequence
from typing import Any

from .parted import Selection
from .parts import SplitPart
from .protocol import Source
from .state import Origin

Task = Sequence[Any]  # consecutive splits

_LEAST_WEIGHT = 4 << 20
_MOST_WEIGHT = 128 << 20
# Tasks grow past their least weight only once there are this many, since each makes a part.
_ENOUGH_TASKS = 64


def task_count(source: Source) -> int:
    """How many tasks `source` is worth. It may not be possible to cut it into so many."""
    weight = source.weight()
    by_weight = min(weight // _LEAST_WEIGHT, max(_ENOUGH_TASKS, weight // _MOST_WEIGHT))
    return max(by_weight, min(len(source.splits()), _ENOUGH_TASKS), 1)


def plan_tasks(source: Source, parts: int | None = None) -> list[Task]:
    """At least one task, or exactly `parts` of them."""
    if not source.is_portable():
        return [source.splits(), *[[]] * ((parts or 1) - 1)]
    tasks = source.cut(parts or task_count(source))
    return tasks if parts else [task for task in tasks if task] or [[]]


class TaskSource(Selection):
    """The records of one task."""

    def __init__(self, whole: Source, task: Task) -> None:
        super().__init__(Origin(_Opened(whole)), list(map(SplitPart.of, task)))


class _Opened(Selection):
    """Any source as one that has `records`, as a part needs."""

    def __init__(self, whole: Source) -> None:
        super().__init__(Origin(whole), [])
