"""Waits for a server on a daemon thread, so that a silent one holds up neither Ctrl-C nor exit."""

import sys
from collections.abc import Callable, Generator
from concurrent.futures import CancelledError, Future, wait
from functools import partial
from threading import Event, Thread

# A thread that waits for another wakes this often, since Ctrl-C may be delivered to either.
POLL_SECONDS = 0.1
CANCEL_SECONDS = 0.5  # how long a server has to take a request to cancel


def _started[T](call: Callable[[], T]) -> Future[T]:
    """Python joins an executor's threads at exit, so this starts its own."""
    future: Future[T] = Future()

    def run() -> None:
        try:
            future.set_result(call())
        except BaseException as error:
            future.set_exception(error)

    Thread(target=run, daemon=True).start()
    return future


def interruptibly[T](
    items: Generator[T], stop: Event, cancel: Callable[[], None] = lambda: None
) -> Generator[T]:
    """`items`, until `stop` or Ctrl-C. Then `cancel` is called until the step under way ends."""

    def wind_up() -> None:
        while not step.done():
            cancel()
            wait([step], POLL_SECONDS)
        items.close()

    while True:
        step = _started(partial(next, items, None))
        try:
            while not wait([step], POLL_SECONDS).done:
                if stop.is_set():
                    raise CancelledError
            if (item := step.result()) is None:
                return
            yield item
        except BaseException:
            if step.done():
                items.close()
            else:
                wait([_started(wind_up)], CANCEL_SECONDS)
            raise


def clean_up(call: Callable[[], None], seconds: float) -> None:
    """Calls `call`. While Ctrl-C is being handled, it is waited for only `seconds`."""
    if isinstance(sys.exc_info()[1], KeyboardInterrupt):
        wait([_started(call)], seconds)
    else:
        call()
