"""Work side by side that also runs at exit, where the standard thread pool refuses it."""

from __future__ import annotations

import threading
from collections import deque
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import TypeVar

T = TypeVar("T")
R = TypeVar("R")


def map_all(function: Callable[[T], R], items: Sequence[T], threads: int) -> list[R]:
    """The results in order. A failure is raised only after every item has had its turn."""
    remaining = deque(enumerate(items))
    results: dict[int, R] = {}
    failures: list[Exception] = []

    def work() -> None:
        while True:
            try:
                index, item = remaining.popleft()
            except IndexError:
                return
            try:
                results[index] = function(item)
            except Exception as error:
                failures.append(error)

    helpers = []
    # Where Python starts no more threads, the caller's does all the work.
    with suppress(RuntimeError):
        for _ in range(min(threads, len(items)) - 1):
            (helper := threading.Thread(target=work, name="tfwire")).start()
            helpers.append(helper)
    work()
    for helper in helpers:
        helper.join()
    if failures:
        raise failures[0]
    return [results[index] for index in range(len(items))]
