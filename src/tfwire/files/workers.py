"""Running tasks side by side while taking their results in order."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from itertools import chain, islice
from typing import TypeVar

from tfwire.files.system import THREADS

T = TypeVar("T")
R = TypeVar("R")


def helper_count() -> int:
    return max(1, THREADS // 2)


def helper_threads() -> ThreadPoolExecutor:
    """For the long reads and writes of a caller that stays busy. More threads would take its core away."""
    return ThreadPoolExecutor(helper_count(), "tfwire")


def in_order(executor: Executor, function: Callable[[T], R], tasks: Iterable[T], ahead: int) -> Iterator[R]:
    """Like `map`, with up to `ahead` further tasks under way while the caller has a result or makes a task."""
    pending: deque[Future[R]] = deque()
    try:
        for task in tasks:
            pending.append(executor.submit(function, task))
            if len(pending) > ahead:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        for future in pending:
            future.cancel()


def ordered_map(
    function: Callable[[T], R], tasks: Iterable[T], workers: int, executor: Executor | None = None
) -> Iterator[R]:
    """Like `map`, on `workers` threads or on the executor. Few results wait at a time, so memory stays bounded."""
    tasks = iter(tasks)
    first = list(islice(tasks, 2))
    if executor is not None:
        yield from in_order(executor, function, chain(first, tasks), workers + 2)
    elif workers == 1 or len(first) < 2:
        yield from map(function, chain(first, tasks))
    else:
        with ThreadPoolExecutor(workers, "tfwire") as threads:
            yield from in_order(threads, function, chain(first, tasks), workers + 2)
