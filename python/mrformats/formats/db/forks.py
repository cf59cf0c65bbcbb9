"""A forked child shares its parent's sockets, so it must neither use nor close them."""

import ctypes
import os
import weakref
from collections.abc import Generator
from contextlib import suppress
from typing import Any

from .lazy import sa

_kept: weakref.WeakSet[Any] = weakref.WeakSet()


def keep_in_children[T](holder: T) -> T:
    """No child will finalize `holder`, even as it exits: drivers would say goodbye."""
    _kept.add(holder)
    return holder


def _leak() -> None:
    for holder in _kept:
        ctypes.pythonapi.Py_IncRef(ctypes.py_object(holder))
        if isinstance(holder, sa.Connection) and not (holder.closed or holder.invalidated):
            holder.detach()  # from the pool, which would roll it back at exit
    _kept.clear()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_leak)


def in_this_process[T](items: Generator[T]) -> Generator[T]:
    """`items`, which hold a connection. Only this process advances or closes them."""
    owner, at_exit = os.getpid(), None

    def close() -> None:
        if os.getpid() == owner:
            with suppress(ValueError):  # At exit, a daemon thread may be running them.
                items.close()

    try:
        for item in keep_in_children(items):
            # Newer than the pool's finalizer, so it runs first. It also holds `items`, whose parts
            # the garbage collector would finalize in any order.
            at_exit = at_exit or weakref.finalize(items, close)
            yield item
            if os.getpid() != owner or not at_exit.alive:
                raise RuntimeError("a database reader ends with its process: open a new one")
    finally:
        if at_exit:
            at_exit.detach()
        close()
