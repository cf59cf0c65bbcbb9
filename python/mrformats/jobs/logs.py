"""What a worker logs, kept for the driver's handlers."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any


def levels() -> dict[str, int]:
    named = logging.root.manager.loggerDict.copy().items()
    found = {name: it.level for name, it in named if isinstance(it, logging.Logger)}
    return found | {"": logging.root.level}


class _Keeper(logging.Handler):
    def __init__(self) -> None:
        super().__init__()
        self.records: list[dict[str, Any]] = []

    def emit(self, record: logging.LogRecord) -> None:
        try:
            self.format(record)  # which sets `message` and `exc_text`
            fields = vars(record) | {"msg": record.message, "args": None, "exc_info": None}
            plain = str | int | float | None
            self.records.append(
                {name: it if isinstance(it, plain) else str(it) for name, it in fields.items()}
            )
        except Exception:
            self.handleError(record)


@contextmanager
def kept(drivers_levels: dict[str, int]) -> Iterator[list[dict[str, Any]]]:
    for name, level in drivers_levels.items():
        if (logger := logging.getLogger(name)).level != level:
            logger.setLevel(level)
    keeper = _Keeper()
    before, logging.root.handlers = logging.root.handlers, [keeper]
    try:
        yield keeper.records
    except BaseException:  # No result will carry them.
        for fields in keeper.records:
            logging.StreamHandler().handle(logging.makeLogRecord(fields))
        raise
    finally:
        logging.root.handlers = before
    for fields in keeper.records:
        fields["was_handled"] = _has_own_handler(logging.getLogger(fields["name"]))


def _has_own_handler(logger: logging.Logger) -> bool:
    if logger.parent is None:
        return False
    is_real = (not isinstance(it, logging.NullHandler) for it in logger.handlers)
    return any(is_real) or _has_own_handler(logger.parent)


def replay(records: list[dict[str, Any]]) -> None:
    """A handler that a module adds when it is imported has had the record in the worker."""
    for fields in records:
        if not fields.pop("was_handled"):
            logging.getLogger(fields["name"]).handle(logging.makeLogRecord(fields))
        elif logging.root.handlers:
            logging.root.handle(logging.makeLogRecord(fields))
