"""A job's calls in another process, which act and fail as they would in the driver."""

import copyreg
import pickle
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from types import FunctionType
from typing import Any

from ..source.sending import dumps
from .settings import Settings


class Packed:
    """A function that any engine can send, whatever lambdas and notebook classes are in it."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self.pickled = dumps((function, Settings(function)))

    def __call__(self, *arguments: Any) -> Any:
        function = self.load()
        with as_task():
            return function(*arguments)

    def load(self) -> Any:
        function, settings = pickle.loads(self.pickled)
        settings.adopt()
        return function


@contextmanager
def as_task() -> Iterator[None]:
    """What is raised within is an error, and can be pickled as its own type."""
    try:
        yield
    except SystemExit as error:  # Passed on, it could end the driver as if all were well.
        raise RuntimeError(f"a function of the job called sys.exit({error.code!r})") from error
    except Exception as error:
        kind = type(error)
        reducers = kind.__reduce__, kind.__reduce_ex__
        if isinstance(kind.__init__, FunctionType) and FunctionType not in map(type, reducers):
            copyreg.pickle(kind, _reduced_error)
        raise


def _reduced_error(error: Any) -> Any:
    """Pickle would call the class with the error's `args`, which its `__init__` may not take."""
    kind, arguments, *state = error.__reduce__()
    return _error, (kind, arguments), *state


def _error(kind: Any, arguments: tuple[Any, ...]) -> Any:
    error = kind.__new__(kind, *arguments)
    built_in: Any = next(base for base in kind.__mro__ if base.__module__ == "builtins")
    built_in.__init__(error, *arguments)
    return error
