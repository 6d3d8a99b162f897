"""When to look again."""

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

# A job that mostly waits, as on a network file system, pauses at least this many times as long as it took.
_PAUSE_PER_WAIT = 2


def polls[T](
    poll: Callable[[], T], interval: float, idle_timeout: float | None = None, stop: threading.Event | None = None
) -> Iterator[T]:
    """The one polling loop. It gives what each `poll` returns, which is true if something was new.

    It ends once nothing has been new for `idle_timeout` seconds, or when `stop` is set.
    """
    active, pause = time.monotonic(), interval if idle_timeout is None else min(interval, idle_timeout)
    while True:
        yield (found := poll())
        if found:
            active = time.monotonic()
        elif idle_timeout is not None and time.monotonic() - active >= idle_timeout:
            return
        # On Windows, Ctrl-C ends a sleep but not a wait for an event.
        if stop is None:
            time.sleep(pause)
        elif stop.wait(pause):
            return


class Pace:
    """Spaces out a recurring job so that it takes only a share of a core, however large the folder is."""

    def __init__(self, share: float) -> None:
        self._share, self._next = share, 0.0

    @property
    def due(self) -> bool:
        return time.monotonic() >= self._next

    @contextmanager
    def timed(self) -> Iterator[None]:
        began, worked = time.monotonic(), time.thread_time()
        try:
            yield
        finally:
            now = time.monotonic()
            self._next = now + max((time.thread_time() - worked) / self._share, (now - began) * _PAUSE_PER_WAIT)
