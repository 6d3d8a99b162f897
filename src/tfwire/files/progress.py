"""How far a long read has come, for a caller that wants to show it."""

from collections.abc import Callable
from contextvars import ContextVar

listener: ContextVar[Callable[[int, int], None] | None] = ContextVar("listener", default=None)


def report_progress(done: int, total: int) -> None:
    """In bytes. The last call has `done` equal to `total`."""
    if notify := listener.get():
        notify(done, total)
