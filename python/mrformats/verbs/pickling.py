"""Pickles of the values that the core cannot pack. A script's classes are kept beside them."""

import pickle
from collections.abc import Mapping
from hashlib import blake2b
from io import BytesIO
from types import FunctionType
from typing import Any
from weakref import WeakValueDictionary

from ..source.sending import dumps

# A pickle of a class that is shorter than this only says where to import it from.
_REFERENCE_BYTES = 160

_classes: WeakValueDictionary[bytes, type] = WeakValueDictionary()


def _class(name: bytes) -> type:
    return _classes[name]


class ValuePickler(pickle.Pickler):
    """What it pickles can be loaded by a `ValueLoader` of its `classes`."""

    def __init__(self) -> None:
        self._file = BytesIO()
        super().__init__(self._file, pickle.HIGHEST_PROTOCOL)
        self.classes: dict[bytes, bytes] = {}
        self._reductions: dict[type, Any] = {}

    def __call__(self, value: object) -> bytes:
        self._file.seek(0)
        self._file.truncate()
        self.clear_memo()
        try:
            self.dump(value)
        except pickle.PicklingError, TypeError, AttributeError:
            return dumps(value)
        return self._file.getvalue()

    def reducer_override(self, value: Any) -> Any:
        if isinstance(value, FunctionType) and value.__module__ == "__main__":
            return pickle.loads, (dumps(value),)
        if not isinstance(value, type):
            return NotImplemented
        if value not in self._reductions:
            self._reductions[value] = NotImplemented
            if len(pickled := dumps(value)) > _REFERENCE_BYTES:
                name = blake2b(pickled, digest_size=16).digest()
                self.classes[name], self._reductions[value] = pickled, (_class, (name,))
        return self._reductions[value]


class ValueLoader:
    def __init__(self, classes: Mapping[bytes, bytes]) -> None:
        self._alive = [
            _classes.get(name) or _classes.setdefault(name, pickle.loads(pickled))
            for name, pickled in classes.items()
        ]

    def __call__(self, pickled: bytes) -> Any:
        return pickle.loads(pickled)
